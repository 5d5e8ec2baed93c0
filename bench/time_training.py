"""Times a training step on one of Weir's peers, and prints a JSON object.

It trains a network of training_networks.cc, from the weights and batches that training_bench saved.
compare_training.py runs this for each turn.
"""

import argparse
import itertools
import json
import os
import resource
import statistics
from abc import ABC, abstractmethod
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from time_model import time_runs

WARM_UP_RUNS, WARM_UP_SECONDS = 2, 0.2
LEAST_RUNS, TIMED_SECONDS = 5, 2.0

CHECKED_STEPS = 10
ADAM_RATE, BETAS, ADAM_EPSILON = 0.001, (0.9, 0.999), 1e-8
SGD_RATE, MOMENTUM = 0.01, 0.9
NORM_UPDATE, NORM_EPSILON = 0.1, 1e-5

Tensor = Any
Weights = dict[str, Any]  # By Weir's names, such as "hidden.kernel", and in its layouts.
Step = Callable[[Tensor, Tensor], Tensor]  # From images and labels to the loss.


class Engine(ABC):
    """The layers of the networks. Each finds its weights by its name."""

    version: str
    relu: Callable[[Tensor], Tensor]

    @abstractmethod
    def dense(self, name: str, x: Tensor) -> Tensor: ...

    @abstractmethod
    def conv(self, name: str, x: Tensor, stride: int = 1, padding: int = 0) -> Tensor: ...

    @abstractmethod
    def norm(self, name: str, x: Tensor) -> Tensor: ...

    @abstractmethod
    def pool(self, x: Tensor) -> Tensor: ...

    @abstractmethod
    def flatten(self, x: Tensor) -> Tensor: ...

    @abstractmethod
    def average(self, x: Tensor) -> Tensor: ...

    @abstractmethod
    def batch(self, images: Any, labels: Any) -> tuple[Tensor, Tensor]: ...

    @abstractmethod
    def trainer(self, network: Callable[["Engine", Tensor], Tensor], adam: bool) -> Step: ...


def perceptron(nn: Engine, x: Tensor) -> Tensor:
    return nn.dense("logits", nn.relu(nn.dense("hidden", x)))


def convnet(nn: Engine, x: Tensor) -> Tensor:
    for name in ("first", "second"):
        x = nn.pool(nn.relu(nn.conv(name, x)))
    return perceptron(nn, nn.flatten(x))


def resnet20(nn: Engine, x: Tensor) -> Tensor:
    def conv_and_norm(name: str, x: Tensor, stride: int = 1, padding: int = 1) -> Tensor:
        return nn.norm(f"{name}_norm", nn.conv(name, x, stride, padding))

    x = nn.relu(conv_and_norm("stem", x))
    for block in range(9):
        stride = 2 if block in (3, 6) else 1
        hidden = nn.relu(conv_and_norm(f"block{block}a", x, stride))
        shortcut = x if stride == 1 else conv_and_norm(f"block{block}c", x, stride, padding=0)
        x = nn.relu(conv_and_norm(f"block{block}b", hidden) + shortcut)
    return nn.dense("logits", nn.average(x))


def is_trained(name: str) -> bool:
    return not name.endswith((".mean", ".variance"))


class PyTorch(Engine):
    """Eager, with a fused optimiser and ReLU in place."""

    def __init__(self, weights: Weights, threads: int, channels_last: bool) -> None:
        import torch

        torch.set_num_threads(threads)
        self.torch, self.functional, self.version = torch, torch.nn.functional, torch.__version__
        self.relu = torch.relu_
        self.format = torch.channels_last if channels_last else torch.contiguous_format
        self.weights = {
            name: self.laid_out(value, (3, 2, 0, 1) if value.ndim == 4 else None)
            for name, value in weights.items()
        }
        for name, weight in self.weights.items():
            weight.requires_grad_(is_trained(name))

    def laid_out(self, value: Any, axes: tuple[int, ...] | None) -> Tensor:
        tensor = self.torch.from_numpy(value.transpose(axes).copy())
        return tensor.to(memory_format=self.format) if value.ndim == 4 else tensor

    def dense(self, name: str, x: Tensor) -> Tensor:
        kernel, bias = self.weights[f"{name}.kernel"], self.weights[f"{name}.bias"]
        return self.functional.linear(x, kernel, bias)

    def conv(self, name: str, x: Tensor, stride: int = 1, padding: int = 0) -> Tensor:
        kernel, bias = self.weights[f"{name}.kernel"], self.weights.get(f"{name}.bias")
        return self.functional.conv2d(x, kernel, bias, stride, padding)

    def norm(self, name: str, x: Tensor) -> Tensor:
        parts = (self.weights[f"{name}.{part}"] for part in ("mean", "variance", "scale", "offset"))
        return self.functional.batch_norm(x, *parts, True, NORM_UPDATE, NORM_EPSILON)

    def pool(self, x: Tensor) -> Tensor:
        return self.functional.max_pool2d(x, 2)

    def flatten(self, x: Tensor) -> Tensor:
        return x.permute(0, 2, 3, 1).flatten(1)

    def average(self, x: Tensor) -> Tensor:
        return self.functional.adaptive_avg_pool2d(x, 1).flatten(1)

    def batch(self, images: Any, labels: Any) -> tuple[Tensor, Tensor]:
        axes = (0, 3, 1, 2) if images.ndim == 4 else (0, 1)
        return self.laid_out(images, axes), self.torch.from_numpy(labels).long()

    def trainer(self, network: Callable[[Engine, Tensor], Tensor], adam: bool) -> Step:
        trained = [weight for weight in self.weights.values() if weight.requires_grad]
        if adam:
            optimizer = self.torch.optim.Adam(trained, ADAM_RATE, BETAS, ADAM_EPSILON, fused=True)
        else:
            optimizer = self.torch.optim.SGD(trained, SGD_RATE, MOMENTUM, fused=True)

        def step(images: Tensor, labels: Tensor) -> Tensor:
            optimizer.zero_grad()
            loss = self.functional.cross_entropy(network(self, images), labels)
            loss.backward()
            optimizer.step()
            return loss.detach()

        return step


class TensorFlow(Engine):
    """One tf.function with oneDNN, fixed shapes and the fused update ops."""

    def __init__(self, weights: Weights, threads: int, xla: bool) -> None:
        os.environ.update(TF_ENABLE_ONEDNN_OPTS="1", TF_CPP_MIN_LOG_LEVEL="3")
        import tensorflow as tf

        tf.config.threading.set_intra_op_parallelism_threads(threads)
        tf.config.threading.set_inter_op_parallelism_threads(1)
        self.tf, self.version, self.xla = tf, tf.__version__, xla
        self.relu = tf.nn.relu
        self.weights = {name: tf.Variable(value) for name, value in weights.items()}

    def biased(self, name: str, x: Tensor) -> Tensor:
        bias = self.weights.get(f"{name}.bias")
        return x if bias is None else self.tf.nn.bias_add(x, bias)

    def dense(self, name: str, x: Tensor) -> Tensor:
        return self.biased(name, x @ self.weights[f"{name}.kernel"])

    def conv(self, name: str, x: Tensor, stride: int = 1, padding: int = 0) -> Tensor:
        sides = [[0, 0], [padding] * 2, [padding] * 2, [0, 0]]
        rule = "VALID" if padding == 0 else "SAME" if stride == 1 else sides
        return self.biased(name, self.tf.nn.conv2d(x, self.weights[f"{name}.kernel"], stride, rule))

    def norm(self, name: str, x: Tensor) -> Tensor:
        parts = [self.weights[f"{name}.{part}"] for part in ("scale", "offset", "mean", "variance")]
        y, *statistics = self.tf.compat.v1.nn.fused_batch_norm(
            x, *parts, NORM_EPSILON, exponential_avg_factor=NORM_UPDATE
        )
        for moving, latest in zip(parts[2:], statistics, strict=True):
            moving.assign(latest)
        return y

    def pool(self, x: Tensor) -> Tensor:
        return self.tf.nn.max_pool2d(x, 2, 2, "VALID")

    def flatten(self, x: Tensor) -> Tensor:
        return self.tf.reshape(x, [x.shape[0], -1])

    def average(self, x: Tensor) -> Tensor:
        return self.tf.reduce_mean(x, [1, 2])

    def batch(self, images: Any, labels: Any) -> tuple[Tensor, Tensor]:
        return self.tf.constant(images), self.tf.constant(labels)

    def trainer(self, network: Callable[[Engine, Tensor], Tensor], adam: bool) -> Step:
        tf = self.tf
        trained = [weight for name, weight in self.weights.items() if is_trained(name)]
        if adam:
            optimizer = tf.compat.v1.train.AdamOptimizer(ADAM_RATE, *BETAS, ADAM_EPSILON)
        else:
            optimizer = tf.compat.v1.train.MomentumOptimizer(SGD_RATE, MOMENTUM)

        def step(images: Tensor, labels: Tensor) -> Tensor:
            with tf.GradientTape() as tape:
                logits = network(self, images)
                loss = tf.reduce_mean(
                    tf.nn.sparse_softmax_cross_entropy_with_logits(labels, logits)
                )
            optimizer.apply_gradients(zip(tape.gradient(loss, trained), trained, strict=True))
            return loss

        compiled: Step = tf.function(step, jit_compile=self.xla)
        return compiled


NETWORKS = {network.__name__: network for network in (perceptron, convnet, resnet20)}
ENGINES: dict[str, Callable[[Weights, int], Engine]] = {
    "PyTorch": lambda weights, threads: PyTorch(weights, threads, channels_last=False),
    "PyTorch, channels last": lambda weights, threads: PyTorch(
        weights, threads, channels_last=True
    ),
    "TensorFlow": lambda weights, threads: TensorFlow(weights, threads, xla=False),
    "TensorFlow, XLA": lambda weights, threads: TensorFlow(weights, threads, xla=True),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("engine", choices=ENGINES)
    parser.add_argument("network", choices=NETWORKS)
    parser.add_argument("folder", type=Path)
    parser.add_argument("threads", type=int)
    args = parser.parse_args()

    def load(kind: str) -> dict[str, Any]:
        paths = sorted(args.folder.glob(f"{kind}.*.npy"))
        return {path.stem.partition(".")[2]: np.load(path) for path in paths}

    engine = ENGINES[args.engine](load("weight"), args.threads)
    batches = itertools.cycle(
        list(map(engine.batch, load("images").values(), load("labels").values()))
    )
    train = engine.trainer(NETWORKS[args.network], adam=args.network != "resnet20")

    def step() -> Tensor:
        return train(*next(batches))

    losses = [float(step()) for _ in range(CHECKED_STEPS)]
    time_runs(step, WARM_UP_RUNS, WARM_UP_SECONDS)
    figures = {
        "median_ms": 1000 * statistics.median(time_runs(step, LEAST_RUNS, TIMED_SECONDS)),
        "peak_rss_mb": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024,
        "losses": losses,
        "version": engine.version,
    }
    print(json.dumps(figures))


if __name__ == "__main__":
    main()
