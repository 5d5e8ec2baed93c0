"""Races one model that networks.py has exported against PyTorch, at each batch size.

PyTorch has channels-last, folded batch norms and a CUDA graph, and its model and its input are in
the race's dtype. Weir has the float32 model and input, and that precision as an option.
"""

import argparse
import copy
import itertools
from typing import Any

import numpy as np
import torch
from networks import random_input
from racing import RACER, Local, compete, new_parser, recorded, set_times
from report import MEAN_TARGETS, Row, inference_work
from torch_device import Device
from turns import Resident

DTYPES = {
    "full": torch.float32,
    "tf32": torch.float32,
    "f16": torch.float16,
    "bf16": torch.bfloat16,
}
# Weir may be this far from PyTorch's float32, or else three times as far as PyTorch is.
TOLERANCES = {"full": 1e-4, "tf32": 2e-3, "f16": 2e-3, "bf16": 1e-2}


def fold_batch_norms(model: Any) -> None:
    for parent in list(model.modules()):
        for (first, conv), (second, norm) in itertools.pairwise(list(parent.named_children())):
            if isinstance(conv, torch.nn.Conv2d) and isinstance(norm, torch.nn.BatchNorm2d):
                setattr(parent, first, torch.nn.utils.fuse_conv_bn_eval(conv, norm))
                setattr(parent, second, torch.nn.Identity())


def distance(actual: Any, expected: Any) -> float:
    if actual.shape != expected.shape:
        raise ValueError(f"the output is {actual.shape}, not {expected.shape}")
    return float(np.linalg.norm(actual - expected) / np.linalg.norm(expected))


def race(args: argparse.Namespace, model: Any, batch: int, precision: str, row: Row) -> None:
    device = Device(args.rehearse)
    given = random_input(args.name, min(batch, 3) if args.rehearse else batch, args.rehearse)
    folder = args.folder / f"batch{batch}"
    folder.mkdir(exist_ok=True)
    np.save(folder / "input.npy", given.numpy())
    given = given.to(device.name)
    device.allow_tf32(False)
    expected = model(given).cpu().numpy()

    device.allow_tf32(precision == "tf32")
    peer = copy.deepcopy(model)
    fold_batch_norms(peer)
    peer.to(DTYPES[precision])
    if given.is_floating_point():
        peer.to(memory_format=torch.channels_last)
        given = given.to(DTYPES[precision]).contiguous(memory_format=torch.channels_last)
    replay, output = device.capture(lambda: peer(given))
    peer_error = distance(output.float().cpu().numpy(), expected)

    options = [f"--model={args.folder / 'model.onnx'}", f"--precision={precision}"]
    with Resident([RACER, folder, *options, f"--gpu={device.is_gpu}"]) as weir:
        error = distance(np.load(folder / "output.npy"), expected)
        row.note = f"error {error:.1e}, PyTorch's {peer_error:.1e}"
        if not error <= max(TOLERANCES[precision], 3 * peer_error):
            row.fault = "a wrong answer"
        pytorch = Local(replay)
        compete([weir, pytorch], args.rehearse)
        set_times(row, weir, pytorch)


def main() -> None:
    parser = new_parser(__doc__)
    parser.add_argument("--precisions", nargs="+", choices=DTYPES, required=True)
    args = parser.parse_args()
    torch.set_grad_enabled(False)
    model = torch.load(args.folder / "model.pt", weights_only=False).to(Device(args.rehearse).name)
    for precision, batch in itertools.product(args.precisions, MEAN_TARGETS):
        row = Row(inference_work(args.name, batch, precision), target=1.0)
        with recorded(args.results, row):
            race(args, model, batch, precision, row)


if __name__ == "__main__":
    main()
