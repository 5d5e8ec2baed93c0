"""Times PyTorch's counterpart of each named case of planes_bench, and prints a JSON object."""

import json
import sys
import timeit
from collections.abc import Callable

import torch
from torch.nn import functional

WINDOWS = {"3x4": 2, "28x28": 5, "100x100": 10}
SECONDS = 0.1


def counterpart(case: str) -> Callable[[], object]:
    """Each takes the shortest way to PyTorch's kernel, with no autograd."""
    primitive, dtype, size = case.split("/")
    shape = [int(part) for part in size.split("x")]
    x = torch.rand(shape, dtype=getattr(torch, dtype))
    if primitive == "pad":
        return lambda: functional.pad(x, (1, 1, 1, 1))
    if primitive == "crop":
        return lambda: x[..., 1:-1, 1:-1].contiguous()

    window, one, none = [WINDOWS[size]] * 2, [1, 1], [0, 0]
    x = x[None]
    if primitive == "im2col":
        return lambda: functional.unfold(x, window)
    if primitive == "col2im":
        columns = functional.unfold(x, window)
        return lambda: functional.fold(columns, shape, window)
    if primitive == "pool":
        return lambda: torch.max_pool2d(x, window, one)

    gradient = torch.max_pool2d(x, window, one)
    backward = torch.ops.aten.max_pool2d_with_indices_backward.default

    def both() -> object:
        _, indices = functional.max_pool2d_with_indices(x, window, one)
        return backward(gradient, x, window, one, none, one, False, indices)

    return both


def microseconds(run: Callable[[], object]) -> float:
    timer = timeit.Timer(run)
    runs = int(SECONDS / min(timer.repeat(5, 1))) + 1
    return timer.timeit(runs) / runs * 1e6


if __name__ == "__main__":
    torch.set_num_threads(1)
    with torch.inference_mode():
        times = {case: microseconds(counterpart(case)) for case in sys.argv[1:]}
    print(json.dumps({"version": torch.__version__, "times": times}))
