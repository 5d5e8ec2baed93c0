"""Layers, losses, optimisers and fine-tuning."""

from weir._core.nn import *
