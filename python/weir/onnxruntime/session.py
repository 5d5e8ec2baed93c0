"""ONNX Runtime's InferenceSession."""

import os
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

import weir
from weir import _core
from weir.onnxruntime.binding import IOBinding, OrtValue
from weir.onnxruntime.options import (
    CPU_PROVIDER,
    GPU_PROVIDER,
    Providers,
    RunOptions,
    SessionOptions,
    wanted_gpu,
)


@dataclass
class NodeArg:
    """An input or an output. An open size is its name, or None if it has none."""

    name: str
    type: str
    shape: list[int | str | None]


@dataclass
class ModelMetadata:
    producer_name: str
    graph_name: str
    domain: str
    description: str
    graph_description: str
    version: int
    custom_metadata_map: dict[str, str]


def _node_arg(value: dict[str, Any]) -> NodeArg:
    if labels := value["labels"]:
        key = "string" if isinstance(labels[0], str) else "int64"
        return NodeArg(value["name"], f"seq(map({key},tensor(float)))", [])
    element = {"float32": "float", "float64": "double"}.get(value["dtype"], value["dtype"])
    if value["is_sequence"]:
        return NodeArg(value["name"], f"seq(tensor({element}))", [])
    return NodeArg(value["name"], f"tensor({element})", value["shape"])


class InferenceSession:
    """Runs an ONNX model, which is given by its path or as bytes."""

    def __init__(
        self,
        path_or_bytes: str | bytes | os.PathLike[str],
        sess_options: SessionOptions | None = None,
        providers: Providers | None = None,
        provider_options: Sequence[Mapping[str, Any]] | None = None,
        **ignored: Any,
    ) -> None:
        self._model_path = None if isinstance(path_or_bytes, bytes) else os.fspath(path_or_bytes)
        if isinstance(path_or_bytes, bytes):
            self._graph = weir.loads(path_or_bytes, "onnx")
        else:
            self._graph = weir.load(path_or_bytes)
        metadata, self._inputs, self._outputs = _core._describe_onnx(path_or_bytes)
        self._metadata = ModelMetadata(**metadata)
        self._input_names = {value["name"] for value in self._inputs}
        self._labels = {value["name"]: value["labels"] for value in self._outputs}
        self._options = sess_options or SessionOptions()
        if self._options.enable_profiling or self._options.optimized_model_filepath:
            warnings.warn("Weir writes no profile and no optimised model here", stacklevel=2)
        self.set_providers(providers, provider_options)

    def set_providers(
        self,
        providers: Providers | None = None,
        provider_options: Sequence[Mapping[str, Any]] | None = None,
    ) -> None:
        """As in ONNX Runtime, the CPU stands in for a GPU that is missing."""
        self._gpu = wanted_gpu(providers or (), provider_options or ())
        if self._gpu is not None and not _core._has_gpu():
            warnings.warn(f"{GPU_PROVIDER} is not available, so the CPU is used", stacklevel=2)
            self._gpu = None
        self._session = weir.Session(
            self._graph,
            threads=max(self._options.intra_op_num_threads, 0),
            device="cpu" if self._gpu is None else "gpu",
            gpu=self._gpu,
            flush_denormals=self._options._entries.get("session.set_denormal_as_zero") == "1",
        )

    def run(
        self,
        output_names: Sequence[str] | None,
        input_feed: Mapping[str, Any],
        run_options: RunOptions | None = None,
    ) -> list[Any]:
        """Gives the named outputs, or all. Each is the caller's own, to keep or to change."""
        if run_options is not None and run_options.terminate:
            raise weir.errors.CancelledError("the run's options say to terminate")
        if not self._input_names.issuperset(input_feed):
            unknown = sorted(set(input_feed) - self._input_names)
            raise weir.errors.InvalidArgumentError(f"the model has no input named {unknown}")
        names = list(output_names or self._labels)
        return list(map(self._present, names, self._session.run(input_feed, names)))

    def _present(self, name: str, result: Any) -> Any:
        array = np.asarray(result)
        if labels := self._labels.get(name):
            return [dict(zip(labels, row, strict=True)) for row in np.atleast_2d(array).tolist()]
        if array.dtype.hasobject:
            return np.array([text.decode() for text in array.flat], object).reshape(array.shape)
        return array if array.flags.writeable else array.copy()

    def run_with_ort_values(
        self,
        output_names: Sequence[str] | None,
        input_dict_ort_values: Mapping[str, OrtValue],
        run_options: RunOptions | None = None,
    ) -> list[OrtValue]:
        return list(map(OrtValue, self.run(output_names, input_dict_ort_values, run_options)))

    def io_binding(self) -> IOBinding:
        return IOBinding()

    def run_with_iobinding(
        self, iobinding: IOBinding, run_options: RunOptions | None = None
    ) -> None:
        if not iobinding._places:
            raise weir.errors.InvalidArgumentError("no output has been bound")
        iobinding._deliver(self.run(list(iobinding._places), iobinding._inputs, run_options))

    def get_inputs(self) -> list[NodeArg]:
        return [_node_arg(value) for value in self._inputs if not value["has_default"]]

    def get_overridable_initializers(self) -> list[NodeArg]:
        return [_node_arg(value) for value in self._inputs if value["has_default"]]

    def get_outputs(self) -> list[NodeArg]:
        return [_node_arg(value) for value in self._outputs]

    def get_modelmeta(self) -> ModelMetadata:
        return self._metadata

    def get_session_options(self) -> SessionOptions:
        return self._options

    def get_providers(self) -> list[str]:
        return list(self.get_provider_options())

    def get_provider_options(self) -> dict[str, dict[str, str]]:
        gpu = {} if self._gpu is None else {GPU_PROVIDER: {"device_id": str(self._gpu)}}
        return gpu | {CPU_PROVIDER: {}}

    def disable_fallback(self) -> None:
        """A run that fails is never tried again on another device."""

    enable_fallback = disable_fallback
