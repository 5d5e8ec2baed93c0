"""Weir, a dataflow graph engine.

graph = weir.load("model.onnx")
session = weir.Session(graph, threads=2)
(logits,) = session.run({"input": image}, ["logits"])
"""

from weir._core import *
from weir._core import __version__ as __version__

# isort: split
from weir import errors as errors
from weir import ops as ops
from weir.errors import Error as Error
