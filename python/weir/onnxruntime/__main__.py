"""Runs a module that imports ONNX Runtime on Weir: python -m weir.onnxruntime MODULE [ARGS]."""

import runpy
import sys

from weir import onnxruntime

if len(sys.argv) < 2:
    sys.exit(__doc__)
onnxruntime.install()
del sys.argv[0]
runpy.run_module(sys.argv[0], run_name="__main__", alter_sys=True)
