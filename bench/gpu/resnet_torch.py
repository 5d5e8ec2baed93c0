"""Times torchvision's ResNet-50 at batch 1 on a GPU, eagerly and as a CUDA graph.

It is the peer of resnet.cc, and times the same thing: from an image on the device to logits on the
device, including the wait. PyTorch gets cuDNN's autotuning, batch norm folded into the
convolutions, and the better of its two memory formats.
"""

import argparse
import statistics
import time
from collections.abc import Callable

import torch
import torchvision
from torch.fx.experimental.optimization import fuse


def median_ms(run: Callable[[], object], runs: int = 200) -> float:
    times = []
    for _ in range(20 + runs):
        start = time.perf_counter()
        run()
        torch.cuda.synchronize()
        times.append(time.perf_counter() - start)
    return 1000 * statistics.median(times[-runs:])


def time_both_ways(layout: torch.memory_format) -> tuple[float, float]:
    model = fuse(torchvision.models.resnet50().eval()).to("cuda", memory_format=layout)
    image = torch.randn(1, 3, 224, 224).to("cuda", memory_format=layout)
    with torch.inference_mode():
        eager = median_ms(lambda: model(image))
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph):
            model(image)
        return eager, median_ms(graph.replay)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--precision", choices=["full", "tf32"], nargs="+", default=["full"])
    torch.backends.cudnn.benchmark = True
    for precision in parser.parse_args().precision:
        torch.backends.cudnn.allow_tf32 = precision == "tf32"
        torch.backends.cuda.matmul.allow_tf32 = precision == "tf32"
        times = [
            time_both_ways(layout) for layout in (torch.contiguous_format, torch.channels_last)
        ]
        eager, graphed = map(min, zip(*times, strict=True))
        print(
            f"PyTorch {torch.__version__} on {torch.cuda.get_device_name()}, {precision}: "
            f"eager {eager:.3f} ms, CUDA graph {graphed:.3f} ms"
        )


if __name__ == "__main__":
    main()
