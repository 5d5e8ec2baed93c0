"""The models that are raced, with random weights. As a program it exports one of them.

It writes model.onnx, the PyTorch module as model.pt, and for one example input.npy and logits.npy.
"""

import argparse
import traceback
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import nn
from torch.nn import functional

Tensor = Any
Module: Any = nn.Module


class BertLayer(Module):  # type: ignore[misc]
    def __init__(self, width: int, heads: int) -> None:
        super().__init__()
        self.heads, self.head_size = heads, width // heads
        self.query, self.key, self.value, self.mix = (nn.Linear(width, width) for _ in range(4))
        self.up, self.down = nn.Linear(width, 4 * width), nn.Linear(4 * width, width)
        self.norm1, self.norm2 = (nn.LayerNorm(width, eps=1e-12) for _ in range(2))

    def forward(self, x: Tensor) -> Tensor:
        shape = (x.shape[0], x.shape[1], self.heads, self.head_size)
        q, k, v = (f(x).view(shape).transpose(1, 2) for f in (self.query, self.key, self.value))
        heads = functional.scaled_dot_product_attention(q, k, v).transpose(1, 2)
        x = self.norm1(x + self.mix(heads.reshape(x.shape)))
        return self.norm2(x + self.down(functional.gelu(self.up(x))))


class Bert(Module):  # type: ignore[misc]
    """The encoder, for sequences with no padding. That lets PyTorch use its fastest attention."""

    def __init__(self, words: int, length: int, width: int, heads: int, layers: int) -> None:
        super().__init__()
        self.words = nn.Embedding(words, width)
        self.positions = nn.Parameter(torch.randn(length, width))
        self.norm = nn.LayerNorm(width, eps=1e-12)
        self.layers = nn.Sequential(*(BertLayer(width, heads) for _ in range(layers)))

    def forward(self, ids: Tensor) -> Tensor:
        return self.layers(self.norm(self.words(ids) + self.positions))


def random_input(name: str, batch: int, tiny: bool) -> Tensor:
    generator = torch.Generator().manual_seed(batch)
    if name == "BERT-base":
        return torch.randint(
            100 if tiny else 30522, (batch, 8 if tiny else 128), generator=generator
        )
    side = 32 if tiny else 224
    return torch.randn(batch, 3, side, side, generator=generator)


def build(name: str, tiny: bool) -> Any:
    if name == "BERT-base":
        return Bert(100, 8, 32, 2, 1) if tiny else Bert(30522, 128, 768, 12, 12)
    from torchvision import models

    if name == "ViT-B/16":
        model = models.VisionTransformer(32, 16, 1, 2, 32, 64) if tiny else models.vit_b_16()
        nn.init.normal_(model.heads.head.weight, std=0.02)  # Or it gives zeros.
        return model
    if name == "MobileNetV2":
        return models.mobilenet_v2(width_mult=0.25 if tiny else 1.0)
    blocks = [1, 1, 1, 1] if tiny else [3, 4, 6, 3]
    return models.ResNet(models.resnet.Bottleneck, blocks, width_per_group=8 if tiny else 64)


def calibrate(model: Any, images: Tensor) -> None:
    """Gives the batch norms statistics under which the activations neither die out nor overflow.

    Positive offsets keep the network from amplifying its rounding errors, which would hide others.
    """
    norms = [module for module in model.modules() if isinstance(module, nn.BatchNorm2d)]
    for norm in norms:
        norm.momentum = 1.0
        nn.init.uniform_(norm.weight, 0.3, 0.6)
        nn.init.uniform_(norm.bias, 0.2, 0.8)
    if norms:
        model.train()(images)
    model.eval()


def export(model: Any, example: Tensor, path: Path) -> None:
    torch.backends.mha.set_fastpath_enabled(False)  # ONNX has no such op.
    names = {"input_names": ["input"], "output_names": ["logits"]}
    try:
        axes = {"input": {0: "batch"}, "logits": {0: "batch"}}
        torch.onnx.export(
            model, (example,), path, dynamo=False, opset_version=17, dynamic_axes=axes, **names
        )
    except Exception:  # noqa: BLE001, as it has many ways to fail.
        # The tracing exporter is several times faster, but is on its way out of PyTorch.
        traceback.print_exc()
        shapes = ({0: torch.export.Dim.DYNAMIC},)
        torch.onnx.export(model, (example,), path, dynamo=True, dynamic_shapes=shapes, **names)


def main() -> None:
    import networks  # A pickle must name the classes by this module, and not by __main__.

    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("name")
    parser.add_argument("folder", type=Path)
    parser.add_argument("--rehearse", action="store_true")
    args = parser.parse_args()
    args.folder.mkdir(parents=True, exist_ok=True)
    torch.manual_seed(1)
    torch.set_num_threads(min(torch.get_num_threads(), 4))  # The others are being made too.
    with torch.no_grad():
        model = networks.build(args.name, args.rehearse)
        calibrate(model, random_input(args.name, 8, args.rehearse))
        example = random_input(args.name, 1, args.rehearse)
        np.save(args.folder / "input.npy", example.numpy())
        np.save(args.folder / "logits.npy", model(example).numpy())
        export(model, random_input(args.name, 2, args.rehearse), args.folder / "model.onnx")
    torch.save(model, args.folder / "model.pt")


if __name__ == "__main__":
    main()
