"""Races a training step of one of trained_networks.cc's networks against PyTorch, in bfloat16.

Both keep float32 weights, and start from the same ones. PyTorch has autocast, channels-last and a
fused optimiser, and runs both eagerly and as a CUDA graph.
"""

import argparse
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
from racing import RACER, Local, compete, new_parser, recorded, set_times
from report import Row
from torch.nn import functional
from torch_device import Device
from turns import Resident

Tensor = Any

LAYERS, HEADS = 4, 8
# Between the two engines' losses, as a share of the first. Rounding alone can make 0.03.
LARGEST_DRIFT = 0.06


@dataclass
class Sizes:
    input: tuple[int, ...]
    width: int
    classes: int


# The real sizes, and those for a rehearsal.
SIZES = {
    "resnet18": (Sizes((64, 224, 224, 3), 64, 1000), Sizes((8, 64, 64, 3), 4, 10)),
    "transformer": (Sizes((32, 256), 512, 8192), Sizes((2, 8), 32, 50)),
}


def save_batch(sizes: Sizes, folder: Path) -> None:
    random = np.random.default_rng(1)
    has_images = len(sizes.input) == 4
    labelled = sizes.input[:1] if has_images else sizes.input
    if has_images:
        np.save(folder / "input.npy", random.standard_normal(sizes.input, np.float32))
    else:
        np.save(folder / "input.npy", random.integers(sizes.classes, size=labelled, dtype=np.int32))
    np.save(folder / "labels.npy", random.integers(sizes.classes, size=labelled, dtype=np.int32))


class Trainer:
    """The network in PyTorch, with the weights and the batch that are in a folder."""

    def __init__(self, name: str, folder: Path, device: Device, captured: bool) -> None:
        def load(path: Path, order: tuple[int, ...]) -> Tensor:
            tensor = torch.from_numpy(np.load(path)).to(device.name)
            if tensor.ndim == 4:
                return tensor.permute(order).contiguous(memory_format=torch.channels_last)
            return tensor.T.contiguous() if path.stem.endswith(".kernel") else tensor

        self.device = device
        self.input = load(folder / "input.npy", (0, 3, 1, 2))
        self.labels = load(folder / "labels.npy", ()).long().flatten()
        self.weights = {
            path.stem.partition(".")[2]: load(path, (3, 2, 0, 1))
            for path in folder.glob("weight.*.npy")
        }
        trained = [
            weight.requires_grad_()
            for key, weight in self.weights.items()
            if not key.endswith((".mean", ".variance"))
        ]
        if name == "resnet18":
            self.network = self.resnet18
            self.optimizer = torch.optim.SGD(trained, 0.003, momentum=0.9, fused=True)
        else:
            self.network = self.transformer
            capturable = captured and device.is_gpu
            self.optimizer = torch.optim.Adam(trained, 0.0003, fused=True, capturable=capturable)

    def step(self) -> Tensor:
        self.optimizer.zero_grad()
        # No weight is used twice, so the cache, which a capture cannot have, would save nothing.
        with torch.autocast(self.device.name, torch.bfloat16, cache_enabled=False):
            logits = self.dense("logits", self.network(self.input))
            loss = functional.cross_entropy(logits.flatten(0, -2), self.labels)
        loss.backward()
        self.optimizer.step()
        return loss.detach()

    def parts(self, name: str, *parts: str) -> list[Tensor]:
        return [self.weights[f"{name}.{part}"] for part in parts]

    def dense(self, name: str, x: Tensor) -> Tensor:
        return functional.linear(x, *self.parts(name, "kernel", "bias"))

    def conv_and_norm(self, name: str, x: Tensor, stride: int = 1) -> Tensor:
        [kernel] = self.parts(name, "kernel")
        x = functional.conv2d(x, kernel, None, stride, kernel.shape[-1] // 2)
        norm = self.parts(f"{name}_norm", "mean", "variance", "scale", "offset")
        return functional.batch_norm(x, *norm, training=True)

    def layer_norm(self, name: str, x: Tensor) -> Tensor:
        return functional.layer_norm(x, x.shape[-1:], *self.parts(name, "scale", "offset"))

    def resnet18(self, x: Tensor) -> Tensor:
        x = functional.max_pool2d(self.conv_and_norm("stem", x, 2).relu_(), 3, 2, 1)
        for block in range(8):
            name, stride = f"block{block}", 2 if block in (2, 4, 6) else 1
            hidden = self.conv_and_norm(f"{name}a", x, stride).relu_()
            shortcut = x if stride == 1 else self.conv_and_norm(f"{name}c", x, stride)
            x = self.conv_and_norm(f"{name}b", hidden).add_(shortcut).relu_()
        return functional.adaptive_avg_pool2d(x, 1).flatten(1)

    def attention(self, name: str, x: Tensor) -> Tensor:
        q, k, v = (
            self.dense(f"{name}.{part}", x).unflatten(2, (HEADS, -1)).transpose(1, 2)
            for part in ("query", "key", "value")
        )
        heads = functional.scaled_dot_product_attention(q, k, v, is_causal=True)
        return self.dense(f"{name}.output", heads.transpose(1, 2).flatten(2))

    def transformer(self, x: Tensor) -> Tensor:
        x = functional.embedding(x, self.weights["words.table"]) + self.weights["positions"]
        for name in (f"layer{layer}" for layer in range(LAYERS)):
            x = x + self.attention(f"{name}_attention", self.layer_norm(f"{name}_norm1", x))
            wide = self.dense(f"{name}_up", self.layer_norm(f"{name}_norm2", x))
            x = x + self.dense(f"{name}_down", functional.gelu(wide))
        return self.layer_norm("norm", x)


def race(args: argparse.Namespace, graph_row: Row, eager_row: Row) -> None:
    device, sizes = Device(args.rehearse), SIZES[args.name][args.rehearse]
    args.folder.mkdir(parents=True, exist_ok=True)
    save_batch(sizes, args.folder)
    options = [f"--train={args.name}", f"--width={sizes.width}", f"--classes={sizes.classes}"]
    options += ["--precision=bf16", f"--gpu={device.is_gpu}"]
    with Resident([RACER, args.folder, *options]) as weir:
        losses = np.array(weir.figures["losses"].split(), float)
        eager = Trainer(args.name, args.folder, device, captured=False)
        expected = np.array([float(eager.step()) for _ in losses])
        print("Weir's losses:", losses, "\nPyTorch's:", expected)
        captured = Trainer(args.name, args.folder, device, captured=True)
        peers = [Local(device.capture(captured.step)[0]), Local(device.awaited(eager.step))]
        compete([weir, *peers], args.rehearse)

    # A step that changed nothing could stay within the drift, but would not fall as far.
    fall, expected_fall = losses[0] - losses[-1], expected[0] - expected[-1]
    near = np.abs(losses - expected).max() <= LARGEST_DRIFT * expected[0]
    for row, peer in zip((graph_row, eager_row), peers, strict=True):
        row.note = f"the loss fell by {fall:.3f}, PyTorch's by {expected_fall:.3f}"
        if not (near and abs(fall - expected_fall) <= abs(expected_fall) / 4):
            row.fault = "the losses differ"
        set_times(row, weir, peer)


def main() -> None:
    args = new_parser(__doc__).parse_args()
    graph_row = Row(f"Training {args.name}, bf16, beside a CUDA graph", target=1.1)
    eager_row = Row(f"Training {args.name}, bf16, beside eager PyTorch", target=1.5)
    with recorded(args.results, graph_row, eager_row):
        race(args, graph_row, eager_row)


if __name__ == "__main__":
    main()
