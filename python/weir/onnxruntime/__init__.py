"""ONNX Runtime's interface, on Weir: `import weir.onnxruntime as onnxruntime`.

For a package that imports ONNX Runtime itself, call `install()` first.
"""

import importlib
import sys
from typing import Any

from weir import _core
from weir.onnxruntime.binding import IOBinding as IOBinding
from weir.onnxruntime.binding import OrtValue as OrtValue
from weir.onnxruntime.options import CPU_PROVIDER, GPU_PROVIDER
from weir.onnxruntime.options import ExecutionMode as ExecutionMode
from weir.onnxruntime.options import ExecutionOrder as ExecutionOrder
from weir.onnxruntime.options import GraphOptimizationLevel as GraphOptimizationLevel
from weir.onnxruntime.options import RunOptions as RunOptions
from weir.onnxruntime.options import SessionOptions as SessionOptions
from weir.onnxruntime.session import InferenceSession as InferenceSession
from weir.onnxruntime.session import ModelMetadata as ModelMetadata
from weir.onnxruntime.session import NodeArg as NodeArg

# Packages compare it with the oldest ONNX Runtime that they accept.
__version__ = "1.22.0"


def install() -> None:
    """Makes `import onnxruntime` give this module, for the rest of the process."""
    if sys.modules.get("onnxruntime", sys.modules[__name__]) is not sys.modules[__name__]:
        raise ImportError("onnxruntime has been imported already, so call install() earlier")
    for part in ("", ".capi", ".capi.onnxruntime_pybind11_state"):
        sys.modules["onnxruntime" + part] = importlib.import_module(__name__ + part)


def get_all_providers() -> list[str]:
    return [GPU_PROVIDER, CPU_PROVIDER]


def get_available_providers() -> list[str]:
    return get_all_providers() if _core._has_gpu() else [CPU_PROVIDER]


def get_device() -> str:
    return "GPU" if _core._has_gpu() else "CPU"


def _ignore(*arguments: Any, **keywords: Any) -> None:
    """Weir keeps no log, sends no telemetry, and finds its libraries by itself."""


set_default_logger_severity = set_default_logger_verbosity = _ignore
disable_telemetry_events = enable_telemetry_events = preload_dlls = _ignore
