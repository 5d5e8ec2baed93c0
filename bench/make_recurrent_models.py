"""Exports streaming recurrent models with PyTorch, for compare_onnx.py.

Each gets a folder with model.onnx, some frames of input, the initial state, and PyTorch's outputs.
"""

import argparse
import itertools
import warnings
from pathlib import Path
from typing import Any

import numpy as np
import torch

FEATURES, HIDDEN, CLASSES, FRAMES = 40, 64, 10, 1000


class Streaming(torch.nn.Module):  # type: ignore[misc]
    def __init__(self, cell: str, layers: int) -> None:
        super().__init__()
        self.recurrent = getattr(torch.nn, cell)(FEATURES, HIDDEN, layers)
        self.head = torch.nn.Linear(HIDDEN, CLASSES)

    def forward(self, x: Any, *state: Any) -> tuple[Any, ...]:
        y, after = self.recurrent(x, state if len(state) == 2 else state[0])
        return self.head(y), *(after if len(state) == 2 else [after])


def export(cell: str, layers: int, symbolic: bool, folder: Path) -> None:
    model = Streaming(cell, layers).eval()
    names = ["h", "c"] if cell == "LSTM" else ["h"]
    frames = torch.randn(FRAMES, 1, FEATURES)
    state = [torch.randn(layers, 1, HIDDEN) for _ in names]
    folder.mkdir(parents=True, exist_ok=True)
    torch.onnx.export(
        model,
        (frames[:1], *state),
        folder / "model.onnx",
        input_names=["x", *names],
        output_names=["y", *(f"next_{name}" for name in names)],
        dynamic_axes={"x": {0: "steps"}, "y": {0: "steps"}} if symbolic else None,
        dynamo=False,
    )
    arrays = {"x": frames, "y": model(frames, *state)[0], **dict(zip(names, state, strict=True))}
    for name, array in arrays.items():
        np.save(folder / f"{name}.npy", array.detach().numpy())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    args = parser.parse_args()
    warnings.simplefilter("ignore")
    torch.manual_seed(0)
    for cell, layers, symbolic in itertools.product(["LSTM", "GRU"], [1, 2], [False, True]):
        name = f"{cell}_{layers}_{'symbolic' if symbolic else 'fixed'}"
        export(cell, layers, symbolic, args.folder / name)


if __name__ == "__main__":
    main()
