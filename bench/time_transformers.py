"""Times a transformer's training step on PyTorch, and prints a JSON object.

It trains a network of transformer_bench.cc, from the weights and batches that program saved.
compare_transformers.py runs this for each turn.
"""

import argparse
import itertools
import json
import resource
import statistics
from pathlib import Path
from typing import Any

import numpy as np
import torch
from time_model import time_runs
from torch.nn import functional

Tensor = Any
BATCHES, FEWEST_TIMED, TIMED_SECONDS = 4, 5, 2.0
LORA_SCALE = 16 / 8


class Network:
    """Layers that find their weights by name."""

    def __init__(self, folder: Path) -> None:
        self.weights: dict[str, Tensor] = {}
        for kind in ("trained", "frozen"):
            for file in folder.glob(f"{kind}.*.npy"):
                name = file.stem.removeprefix(f"{kind}.")
                value = torch.from_numpy(np.load(file))
                if name.endswith(("kernel", "MatMul", "lora_a", "lora_b")):
                    value = value.T.contiguous()
                self.weights[name] = value.requires_grad_(kind == "trained")

    def join(self, name: str, parts: list[str]) -> None:
        """Makes one dense layer of several, as PyTorch's own attention has it."""
        for kind in ("kernel", "bias"):
            joined = torch.cat([self.weights.pop(f"{part}.{kind}") for part in parts])
            self.weights[f"{name}.{kind}"] = joined.detach().requires_grad_()

    def dense(self, name: str, x: Tensor, kernel: str = "kernel") -> Tensor:
        y = functional.linear(x, self.weights[f"{name}.{kernel}"], self.weights[f"{name}.bias"])
        if f"{name}.{kernel}.lora_a" not in self.weights:
            return y
        a, b = (self.weights[f"{name}.{kernel}.lora_{part}"] for part in "ab")
        return y + functional.linear(functional.linear(x, a) * LORA_SCALE, b)

    def norm(self, x: Tensor, scale: str, offset: str, epsilon: float) -> Tensor:
        return functional.layer_norm(
            x, x.shape[-1:], self.weights[scale], self.weights[offset], epsilon
        )


def attend(factors: list[Tensor], heads: int, **masking: Any) -> Tensor:
    q, k, v = (x.unflatten(-1, (heads, -1)).transpose(1, 2) for x in factors)
    return functional.scaled_dot_product_attention(q, k, v, **masking).transpose(1, 2).flatten(2)


def gpt(nn: Network, ids: Tensor) -> Tensor:
    def norm(name: str, x: Tensor) -> Tensor:
        return nn.norm(x, f"{name}.scale", f"{name}.offset", 1e-5)

    x = functional.embedding(ids, nn.weights["words"]) + nn.weights["positions"]
    for block in (f"block{i}" for i in range(4)):
        factors = nn.dense(f"{block}.attention", norm(f"{block}.first_norm", x)).chunk(3, -1)
        x = x + nn.dense(f"{block}.attention.output", attend(factors, 4, is_causal=True))
        hidden = functional.gelu(nn.dense(f"{block}.up", norm(f"{block}.second_norm", x)))
        x = x + nn.dense(f"{block}.down", hidden)
    return functional.linear(norm("norm", x), nn.weights["words"]).flatten(0, 1)


def minilm(nn: Network, ids: Tensor) -> Tensor:
    def norm(name: str, x: Tensor) -> Tensor:
        return nn.norm(x, f"{name}.LayerNorm.weight", f"{name}.LayerNorm.bias", 1e-12)

    def dense(name: str, x: Tensor) -> Tensor:
        return nn.dense(name, x, "MatMul")

    kinds = ("word", "token_type", "position")
    words, types, places = (nn.weights[f"embeddings.{kind}_embeddings.weight"] for kind in kinds)
    x = norm("embeddings", functional.embedding(ids, words) + types[0] + places[: ids.shape[1]])
    for layer in (f"encoder.layer.{i}" for i in range(6)):
        factors = [dense(f"{layer}.attention.self.{part}", x) for part in ("query", "key", "value")]
        x = x + dense(f"{layer}.attention.output.dense", attend(factors, 12))
        x = norm(f"{layer}.attention.output", x)
        hidden = functional.gelu(dense(f"{layer}.intermediate.dense", x))
        x = norm(f"{layer}.output", x + dense(f"{layer}.output.dense", hidden))
    return nn.dense("head", x.mean(1))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("threads", type=int)
    parser.add_argument("checked_steps", type=int)
    args = parser.parse_args()
    torch.set_num_threads(args.threads)
    nn = Network(args.folder)
    network = gpt if "words" in nn.weights else minilm
    for block in range(4 if network is gpt else 0):
        name = f"block{block}.attention"
        nn.join(name, [f"{name}.{part}" for part in ("query", "key", "value")])
    trained = [weight for weight in nn.weights.values() if weight.requires_grad]
    rate = 2e-5 if network is minilm and len(trained) == len(nn.weights) else 1e-3
    optimizer = torch.optim.AdamW(trained, rate, fused=True)

    def load(name: str, number: int) -> Tensor:
        return torch.from_numpy(np.load(args.folder / f"{name}.{number}.npy"))

    batches = itertools.cycle([(load("input_ids", i), load("labels", i)) for i in range(BATCHES)])

    def step() -> float:
        ids, labels = next(batches)
        optimizer.zero_grad()
        loss = functional.cross_entropy(network(nn, ids), labels.flatten())
        loss.backward()
        optimizer.step()
        return float(loss.detach())

    losses = [step() for _ in range(args.checked_steps)]
    median = 1e3 * statistics.median(time_runs(step, FEWEST_TIMED, TIMED_SECONDS))
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
    figures = {"median_ms": median, "peak_rss_mb": peak, "losses": losses}
    print(json.dumps(figures | {"version": torch.__version__}))


if __name__ == "__main__":
    main()
