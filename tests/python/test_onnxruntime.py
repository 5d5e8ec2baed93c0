import subprocess
import sys

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from weir import onnxruntime
from weir.onnxruntime.capi.onnxruntime_pybind11_state import InvalidArgument

FLOAT, STRING = 1, 8


def message(*fields):
    """Protobuf's encoding of (number, value) pairs."""

    def varint(n):
        return bytes([n]) if n < 128 else bytes([n % 128 + 128]) + varint(n // 128)

    encoded = b""
    for number, value in fields:
        if isinstance(value, int):
            encoded += varint(8 * number) + varint(value)
        else:
            data = value.encode() if isinstance(value, str) else value
            encoded += varint(8 * number + 2) + varint(len(data)) + data
    return encoded


def declared(name, dtype, *sizes):
    axes = [(1, message((2 if isinstance(s, str) else 1, s)) if s else b"") for s in sizes]
    return message((1, name), (2, message((1, message((1, dtype), (2, message(*axes)))))))


def node(op, inputs, output, *more):
    return message(*((1, name) for name in inputs), (2, output), (4, op), *more)


LABELS = message((1, "classlabels_strings"), (9, "cat"), (9, "dog"), (20, 8))
GRAPH = message(
    (1, node("Add", ["x", "bias"], "sum:0")),
    (1, node("Identity", ["x"], "same")),
    (1, node("Identity", ["words"], "echo")),
    (1, node("ZipMap", ["x"], "odds", (5, LABELS), (7, "ai.onnx.ml"))),
    (2, "main"),
    (5, message((1, 2), (2, FLOAT), (8, "bias"), (9, np.float32([10, 20]).tobytes()))),
    (11, declared("x", FLOAT, "batch", 2)),
    (11, declared("words", STRING, None)),
    (11, declared("bias", FLOAT, 2)),
    (12, declared("sum:0", FLOAT, "batch", 2)),
    (12, declared("same", FLOAT, "batch", 2)),
    (12, declared("echo", STRING, None)),
    (12, message((1, "odds"))),
)
MODEL = message(
    (1, 8),
    (2, "a test"),
    (5, 3),
    (7, GRAPH),
    (8, message((2, 17))),
    (8, message((1, "ai.onnx.ml"), (2, 1))),
    (14, message((1, "domain"), (2, "pets"))),
)
X = np.float32([[1, 2]])


@pytest.fixture(params=["bytes", "path"])
def session(request, tmp_path):
    (tmp_path / "model").write_bytes(MODEL)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_ALL
    source = MODEL if request.param == "bytes" else tmp_path / "model"
    return onnxruntime.InferenceSession(source, options, providers=["CPUExecutionProvider"])


def test_a_model_describes_itself(session):
    assert [(i.name, i.type, i.shape) for i in session.get_inputs()] == [
        ("x", "tensor(float)", ["batch", 2]),
        ("words", "tensor(string)", [None]),
    ]
    assert [i.name for i in session.get_overridable_initializers()] == ["bias"]
    assert [o.name for o in session.get_outputs()] == ["sum:0", "same", "echo", "odds"]
    assert session.get_outputs()[3].type == "seq(map(string,tensor(float)))"
    meta = session.get_modelmeta()
    assert (meta.producer_name, meta.graph_name, meta.version) == ("a test", "main", 3)
    assert (meta.domain, meta.custom_metadata_map) == ("", {"domain": "pets"})
    assert session.get_providers() == ["CPUExecutionProvider"]


def test_results_are_the_callers_own_in_onnx_runtimes_forms(session):
    total, same, echo, odds = session.run(None, {"x": X, "words": ["é"]})
    assert_array_equal(total, X + [10, 20])
    assert same.flags.writeable and not np.shares_memory(same, X)
    assert (echo.tolist(), odds) == (["é"], [{"cat": 1, "dog": 2}])
    assert_array_equal(session.run(["sum:0"], {"x": X, "bias": X[0]})[0], 2 * X)


def test_wrong_feeds_are_named(session):
    for feeds, named in (({}, "'x'"), ({"x": X, "same": X}, "'same'"), ({"x": X.T}, "'x'")):
        with pytest.raises(InvalidArgument, match=named):
            session.run(["sum:0"], feeds)


def test_values_can_be_bound(session):
    binding, out = session.io_binding(), np.zeros((1, 2), np.float32)
    binding.bind_cpu_input("x", X)
    binding.bind_ortvalue_output("sum:0", onnxruntime.OrtValue.ortvalue_from_numpy(out))
    binding.bind_output("same")
    session.run_with_iobinding(binding)
    assert_array_equal(out, X + [10, 20])
    assert_array_equal(binding.copy_outputs_to_cpu(), [out, X])


@pytest.mark.skipif(onnxruntime.get_device() == "GPU", reason="there is a GPU")
def test_the_cpu_stands_in_for_a_missing_gpu():
    with pytest.warns(match="CUDAExecutionProvider is not available"):
        session = onnxruntime.InferenceSession(MODEL, providers=[("CUDAExecutionProvider", {})])
    assert session.get_providers() == onnxruntime.get_available_providers()


def test_a_module_that_imports_onnx_runtime_gets_weir(tmp_path):
    (tmp_path / "theirs.py").write_text(
        "import sys, onnxruntime.capi.onnxruntime_pybind11_state\n"
        "print(__name__, onnxruntime.InferenceSession.__module__, sys.argv[1:])"
    )
    command = [sys.executable, "-m", "weir.onnxruntime", "theirs", "--fast"]
    printed = subprocess.check_output(command, cwd=tmp_path, text=True)
    assert printed == "__main__ weir.onnxruntime.session ['--fast']\n"
