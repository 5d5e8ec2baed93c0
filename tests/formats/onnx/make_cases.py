#!/usr/bin/env python3
"""Writes cases.txt: small models, with the answers of ONNX Runtime or of ONNX's reference.

Each line is a name, a tab, and a ModelProto in text format. Its inputs are the initialisers named
in0, in1 and so on, and the initialiser want0 is what the output out0 must be.
"""

import itertools
import struct
import zlib
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnxruntime
from google.protobuf import text_format
from onnx import helper
from onnx.reference import ReferenceEvaluator
from onnxruntime.capi import onnxruntime_pybind11_state as errors

RANDOM = np.random.default_rng(1)
OPSET = 22


def reals(*shape: int, low: float = -2, high: float = 2) -> Any:
    return (np.round(RANDOM.uniform(low, high, shape) * 8) / 8).astype(np.float32)


def positive(*shape: int) -> Any:
    return reals(*shape, low=0.2, high=0.9)


def whole(dtype: Any, *shape: int) -> Any:
    limits = np.iinfo(dtype)
    return RANDOM.integers(max(limits.min, -999), min(limits.max, 999), shape).astype(dtype)


def bools(*shape: int) -> Any:
    return RANDOM.random(shape) < 0.6


def f32(values: Any) -> Any:
    return np.array(values, np.float32)


def tensor(name: str, values: Any) -> Any:
    array = np.asarray(values)
    dtype = helper.np_dtype_to_tensor_dtype(array.dtype)
    return helper.make_tensor(name, dtype, array.shape, array.flatten())


def answers(model: Any, by_reference: bool) -> Any:
    if not by_reference:
        try:
            return onnxruntime.InferenceSession(model.SerializeToString()).run(None, {})
        except (errors.Fail, errors.NotImplemented) as error:  # It lacks the newest ops.
            print(f"Using the reference for {model.graph.node[0].op_type}: {str(error)[:150]}")
    results = ReferenceEvaluator(model).run(None, {})
    return [f32(y) for y in results] if model.graph.node[0].op_type == "Adam" else results


def case(
    op: str, *inputs: Any, opset: int = OPSET, outputs: int = 1, note: str = "", **attributes: Any
) -> str:
    """The note "reference" chooses the judge, and "constant" says that inputs cannot all be fed."""
    names = ["" if value is None else f"in{i}" for i, value in enumerate(inputs)]
    results = [f"out{i}" for i in range(outputs)]
    domain, _, own = op.rpartition(".")
    graph = helper.make_graph(
        [helper.make_node(own, names, results, domain=domain or None, **attributes)],
        "case",
        [],
        [onnx.ValueInfoProto(name=name) for name in results],
        [tensor(name, value) for name, value in zip(names, inputs, strict=True) if name],
    )
    version = (5 if own == "TreeEnsemble" else 3) if domain == "ai.onnx.ml" else 1
    opsets = [
        helper.make_opsetid("", opset),
        *([helper.make_opsetid(domain, version)] if domain else []),
    ]
    model = helper.make_model(graph, opset_imports=opsets, ir_version=10)
    wanted = answers(model, "reference" in note)
    model.graph.initializer.extend(tensor(f"want{i}", value) for i, value in enumerate(wanted))
    text = text_format.MessageToString(model, as_one_line=True, use_short_repeated_primitives=True)
    return f"{op} {note}".strip() + f"\t{text}\n"


def each(ops: str, *inputs: Any, **settings: Any) -> Sequence[str]:
    return [case(op, *inputs, **settings) for op in ops.split()]


def elementwise() -> Iterator[str]:
    x, y = reals(2, 3), f32([0.5, -1.5, 2])
    yield from each("Abs Asinh Atan Ceil Celu Cos Cosh Elu Erf Exp Floor Gelu HardSigmoid", x)
    yield from each("HardSwish Identity LeakyRelu Mish Neg Relu Round Selu Shrink Sigmoid Sign", x)
    yield from each("Sin Sinh Softplus Softsign Tan Tanh ThresholdedRelu", x)
    yield from each("Acos Asin Atanh Log Reciprocal Sqrt", positive(3))
    yield from each("Expm1 Log1p", positive(3), opset=29)
    yield from each("Add Div Equal Greater GreaterOrEqual Less LessOrEqual Mul PRelu Sub", x, y)
    yield from each("Max Mean Min Sum", x, y, reals(2, 1))
    yield from each("And Or Xor", bools(2, 3), bools(3))
    yield from each("BitwiseAnd BitwiseOr BitwiseXor Div Mod", whole(np.int32, 4), np.int32([7]))
    yield from each("Abs BitwiseNot Sign", np.uint8([0, 1, 200]))
    yield from each("Celu Elu LeakyRelu Selu Swish", x, opset=24, alpha=0.5)
    yield from each("GeGLU SwiGLU", x, reals(2, 3), opset=29)
    yield from each("IsInf IsNaN", f32([np.inf, -np.inf, np.nan, 0]))
    yield case("IsInf", f32([np.inf, -np.inf, 1]), detect_negative=0)
    yield case("Acosh", f32([1, 2.5]))
    yield case("Not", bools(3))
    yield case("Gelu", x, approximate="tanh")
    yield case("Mod", x, y, fmod=1)
    yield case("Pow", x, np.int64(3))
    yield case("Pow", np.int32([4, 9]), f32([0.5, 2]))
    yield case("Clip", x * 4, f32(0), f32(6))
    yield case("Clip", x, f32(1), f32(-1))
    yield case("Clip", x, opset=7, max=0.5)
    yield case("BitShift", np.int8([-8, 8, 8]), np.int8([9, 2, -1]), opset=28, direction="RIGHT")
    yield case("BitShift", np.uint8([1, 129]), np.uint8([7, 1]), direction="LEFT")
    yield case("Where", bools(2, 1), x, y)
    yield case("Cast", x, to=onnx.TensorProto.INT32)
    yield case("CastLike", x, bools(1))
    yield case("BitCast", x, opset=26, to=onnx.TensorProto.INT32)
    yield case("Dropout", x, f32(0.5), np.bool_(False), outputs=2, note="constant")


def movement() -> Iterator[str]:
    x, m = reals(2, 3, 2), reals(2, 3)
    yield case("Constant", value_ints=[1, 2])
    yield case("ConstantOfShape", [2, 1], value=tensor("value", np.int32([7])))
    yield case("EyeLike", m, k=1)
    yield case("Range", np.int64(5), np.int64(0), np.int64(-2))
    yield case("Range", f32(5), f32(0), f32(1))
    yield from each("Flatten Shape Size Transpose Trilu", x)
    yield case("Flatten", x, axis=-1)
    yield case("Shape", x, start=-2, end=9)
    yield case("Trilu", m, np.int64(-1), upper=0)
    yield case("Reshape", x, [0, -1])
    yield case("Reshape", reals(0, 3), [3, 0], allowzero=1)
    yield case("Squeeze", reals(1, 2, 1), [-1])
    yield case("Unsqueeze", m, [-1, 0])
    yield case("Unsqueeze", m, opset=11, axes=[1])
    yield case("Concat", m, reals(2, 1), axis=-1)
    yield case("Expand", reals(3, 1), [2, 1, 2])
    yield case("Tile", m, [2, 1])
    yield case("Slice", x, [-1, 0], [-(2**63), 2**63 - 1], [-2, 0], [-2, 1])
    yield case("Slice", m, [-9], [-99], [1], [-1])
    yield case("Slice", m, opset=9, starts=[1], ends=[99], axes=[1])
    yield case("Split", reals(7), outputs=3, num_outputs=3)
    yield case("Split", m, [1, 2], outputs=2, axis=1)
    yield case("Pad", m, [0, -1, 1, 2], f32(9))
    yield case("Pad", m, opset=7, pads=[1, 0, 0, 1], value=3.0)
    yield case("Pad", m, [2, 1], None, [-1], mode="reflect")
    yield case("Pad", m, [1, -1, 0, 2], mode="edge")
    yield case("Pad", m, [0, 2, 1, 1], mode="wrap")
    yield case("CenterCropPad", reals(2, 5), [5, 2])
    for mode in ("DCR", "CRD"):
        yield case("DepthToSpace", reals(1, 8, 1, 2), blocksize=2, mode=mode)
        yield case("SpaceToDepth", reals(1, 2, 2, 4), opset=28, blocksize=2, mode=mode)
    yield case("ReverseSequence", m, [2, 1, 2])


def indexing() -> Iterator[str]:
    x, m, places = reals(2, 3, 2), reals(2, 3), [[-1, 0], [1, 1]]
    yield from each("Gather GatherElements", m, places, axis=1)
    yield case("GatherND", x, [[-1], [1]], batch_dims=1)
    yield case("Scatter", m, [[2], [0]], reals(2, 1), opset=10, axis=1)
    for reduction in ("add", "mul", "max", "min"):
        yield case("ScatterElements", m, places, reals(2, 2), axis=1, reduction=reduction)
    yield case("ScatterND", x, [[-1, 1]], reals(1, 2))
    yield case("TensorScatter", x, reals(2, 2, 2), [2, 0], opset=24, mode="circular")
    yield case("Compress", m, [True, False, True], axis=1)
    yield case("NonZero", bools(2, 3))
    yield case("OneHot", [0, -1, 5], np.int64(3), f32([2, 7]), axis=0)
    yield case("TopK", m, [1], outputs=2, axis=0)
    yield case("TopK", np.int32([3, -(2**31), 3, 9]), [3], outputs=2, largest=0)
    yield case("Unique", f32([2, 1, 1, 3, 2]), outputs=4)
    yield case("Unique", f32([2, 1, 1, 3, 2]), outputs=4, sorted=0)


def reductions() -> Iterator[str]:
    x, channels = reals(2, 4, 2), [reals(4), reals(4)]
    yield from each("ReduceL1 ReduceL2 ReduceLogSumExp ReduceMax ReduceMean", x, [-1, 0])
    yield from each("ReduceLogSum ReduceMin ReduceProd ReduceSumSquare", positive(2, 2), keepdims=0)
    yield case("ReduceSum", x, opset=11, axes=[1], keepdims=0)
    yield case("ReduceSum", x, np.int64([]), noop_with_empty_axes=1)
    yield case("ReduceMax", bools(2, 3), [1])
    yield from each("ArgMax ArgMin", f32([[1, 1, 0, 0]]), axis=1, select_last_index=1)
    yield from each("CumProd CumSum", x, np.int64(1), opset=26, exclusive=1, reverse=1)
    yield from each("Hardmax LogSoftmax Softmax", x, axis=1)
    yield from each("Hardmax LogSoftmax Softmax", x, opset=11)
    labels = [[0, 3], [1, 2]]
    yield case("NegativeLogLikelihoodLoss", x, labels, positive(4), ignore_index=3)
    yield case("SoftmaxCrossEntropyLoss", x, labels, outputs=2, reduction="none")
    statistics = [*channels, reals(4), positive(4)]
    yield case("BatchNormalization", x, *statistics)
    yield case("BatchNormalization", x, *statistics, outputs=3, training_mode=1)
    yield case("InstanceNormalization", x, *channels)
    yield case("GroupNormalization", x, *channels, num_groups=2)
    yield case("LayerNormalization", x, reals(4, 2), reals(2), outputs=3, axis=1)
    yield case("RMSNormalization", x, reals(2), opset=23)
    yield case("LpNormalization", x, p=1, axis=1)
    yield case("MeanVarianceNormalization", x, axes=[1])
    yield case("LRN", reals(1, 4, 1, 2), size=3, alpha=0.5)


def products() -> Iterator[str]:
    for a, b in (((2, 1, 3), (3, 2)), ((3,), (2, 3, 1)), ((2, 3), (3,))):
        yield case("MatMul", reals(*a), reals(*b))
    yield case("Gemm", reals(3, 2), reals(2, 3), reals(2), transA=1, transB=1, alpha=2.0, beta=0.5)
    yield case("Gemm", reals(2, 3, 1), reals(2, 3), opset=29, transA=1, transB=1)
    yield case("Einsum", reals(2, 3), reals(3, 2), reals(2, 2), equation="ij, jk, kl")
    x, line, volume = reals(1, 4, 3, 4), reals(2, 2, 5), reals(1, 1, 2, 3, 3)
    yield case("Conv", x, reals(2, 2, 2, 2), reals(2), group=2, pads=[1, 0, 0, 2], strides=[2, 1])
    yield case("Conv", x, reals(8, 1, 2, 2), group=4, auto_pad="SAME_LOWER", strides=[2, 3])
    yield case("Conv", line, reals(1, 2, 2), dilations=[2], pads=[1, 3])
    yield case("Conv", line, reals(2, 1, 2), group=2, auto_pad="SAME_UPPER", strides=[2])
    yield case("Conv", volume, reals(2, 1, 2, 2, 2), pads=[1, 0, 0, 0, 0, 1])
    yield case("ConvTranspose", line, reals(2, 1, 3), reals(2), group=2, pads=[2, 0], strides=[2])
    yield case("ConvTranspose", line, reals(2, 1, 2), strides=[3], output_padding=[2])
    yield case("ConvTranspose", line, reals(2, 1, 3), strides=[2], auto_pad="SAME_LOWER")
    yield case("ConvTranspose", x, reals(4, 1, 2, 2), output_shape=[3, 4])
    yield case("ConvTranspose", volume, reals(1, 1, 2, 1, 2))
    offsets, mask = reals(1, 16, 2, 3), positive(1, 8, 2, 3)
    yield case("DeformConv", x, reals(2, 2, 2, 2), offsets, reals(2), mask, group=2, offset_group=2)
    yield case("Col2Im", reals(1, 4, 6), [3, 3], [2, 2], pads=[0, 1, 0, 0])
    ceiling: dict[str, Any] = {"kernel_shape": [2, 3], "strides": [2, 2], "ceil_mode": 1}
    yield from each("AveragePool LpPool MaxPool", x, pads=[1, 0, 1, 0], **ceiling)
    yield case("AveragePool", x, pads=[1, 0, 1, 0], count_include_pad=1, **ceiling)
    yield from each("AveragePool MaxPool", line, kernel_shape=[2], dilations=[2], pads=[1, 1])
    yield from each("AveragePool MaxPool", volume, kernel_shape=[2, 2, 2], auto_pad="SAME_LOWER")
    yield case("AveragePool", x, kernel_shape=[3, 2], pads=[1, 0, 1, 1])
    yield case("MaxPool", x, outputs=2, kernel_shape=[2, 2], pads=[1, 0, 0, 0], strides=[2, 2])
    yield case("MaxPool", x, outputs=2, kernel_shape=[2, 3], storage_order=1)
    yield from each("GlobalAveragePool GlobalLpPool GlobalMaxPool", x, opset=13)
    yield case("MaxUnpool", reals(1, 1, 2), [[[1, 2]]], kernel_shape=[2], strides=[2])


def resampling() -> Iterator[str]:
    x, scales, sizes = reals(1, 1, 3, 4), f32([1, 1, 1.5, 0.75]), [1, 1, 2, 6]
    alignments = ["half_pixel", "pytorch_half_pixel", "asymmetric", "align_corners"]
    for mode, alignment in itertools.product(["nearest", "linear", "cubic"], alignments):
        settings: dict[str, Any] = {"mode": mode, "coordinate_transformation_mode": alignment}
        yield case("Resize", x, None, None, sizes, **settings)
    settings = {"coordinate_transformation_mode": "half_pixel_symmetric"}
    yield case("Resize", x, None, scales, mode="linear", **settings)
    yield case(
        "Resize", x, None, None, [1, 1, 1, 9], note="reference", nearest_mode="floor", **settings
    )
    for rounding in ("round_prefer_ceil", "floor", "ceil"):
        yield case("Resize", x, None, scales, nearest_mode=rounding)
    settings = {"coordinate_transformation_mode": "asymmetric", "nearest_mode": "floor"}
    yield case("Resize", f32([[list(range(12))]]), None, f32([1, 1, 1 / 3]), **settings)
    yield case("Resize", f32([[list(range(28))]]), None, None, [1, 1, 36], **settings)
    yield case("Resize", x, None, scales, mode="linear", antialias=1, note="reference")
    yield case("Resize", x, None, scales, mode="cubic", exclude_outside=1, cubic_coeff_a=-0.5)
    yield case("Resize", x, None, None, [2, 2], axes=[3, 2], keep_aspect_ratio_policy="not_smaller")
    settings = {"coordinate_transformation_mode": "tf_crop_and_resize", "extrapolation_value": 9.0}
    yield case("Resize", x, f32([0, 0, 0, 0.5, 1, 1, 1, 1.2]), None, sizes, **settings)
    yield case("Resize", x, f32([1, 1, 2, 1]), opset=10, mode="linear")
    yield case("Upsample", x, opset=7, scales=[1.0, 1.0, 1.0, 2.0])
    paddings = ["zeros", "border", "reflection"]
    for mode, padding in itertools.product(["nearest", "linear", "cubic"], paddings):
        settings = {"mode": mode, "padding_mode": padding, "align_corners": int(mode == "linear")}
        yield case("GridSample", x, reals(1, 2, 3, 2) * 0.7, **settings)
    yield case("AffineGrid", reals(1, 2, 3), [1, 1, 2, 3])
    regions = f32([[0, 0, 3, 2], [0.5, 1, 5, 1.5]])
    yield case("RoiAlign", x, regions, [0, 0], output_width=2)
    yield case("RoiAlign", x, regions, [0, 0], opset=10, mode="max", sampling_ratio=2)
    boxes = f32([[[1, 1, 2, 2], [1.2, 1, 2, 2], [5, 5, 1, 1]]])
    scores, limits = f32([[[0.5, 0.9, 0.3], [0.8, 0.1, 0.2]]]), [[5], f32([0.5]), f32([0.25])]
    yield case("NonMaxSuppression", boxes, scores, *limits, center_point_box=1)
    yield from each("BlackmanWindow HammingWindow HannWindow", np.int64(5), periodic=0)
    yield case("HammingWindow", np.int64(4), opset=29)
    yield case("DFT", reals(1, 4, 2), np.int64(3), inverse=1)
    yield case("DFT", reals(1, 3, 2, 1), np.int64(4), opset=17, onesided=1)
    yield case("STFT", reals(1, 9, 1), np.int64(2), positive(4))


def quantised() -> Iterator[str]:
    x, scale, zero = reals(2, 4) * 40, f32(0.25), np.uint8(100)
    yield case("QuantizeLinear", x, scale, zero)
    yield case("QuantizeLinear", x, positive(2, 2), whole(np.int8, 2, 2), block_size=2)
    yield case("DequantizeLinear", whole(np.int8, 2, 3), positive(2), np.int8([1, -9]), axis=0)
    yield case("DynamicQuantizeLinear", x, outputs=3)
    a, b = whole(np.uint8, 2, 3), whole(np.uint8, 3, 2)
    yield case("MatMulInteger", a, b, zero, np.uint8([3, 200]))
    yield case("QLinearMatMul", a, scale, zero, b, scale, zero, f32(7), zero)
    image, taps = whole(np.uint8, 1, 2, 2, 3), whole(np.uint8, 2, 2, 2, 2)
    yield case("ConvInteger", image, taps, zero, zero, pads=[1, 0, 0, 0])
    factors = [image, scale, zero, taps, positive(2), np.uint8([100, 100])]
    yield case("QLinearConv", *factors, f32(37), zero, np.int32([900, -50]))


def attention() -> Iterator[str]:
    query, keys, values = reals(1, 2, 2, 2), reals(1, 1, 3, 2), reals(1, 1, 3, 2)
    mask, past = [[True, False, True], [False] * 3], [reals(1, 1, 1, 2), reals(1, 1, 1, 2)]
    judge: dict[str, Any] = {"opset": 25, "note": "reference"}
    yield case("Attention", query, keys, values, left_window_size=-1, **judge)
    yield case("Attention", query, keys, values, mask, softcap=2.0, **judge)
    yield case("Attention", query, keys, values, None, *past, outputs=4, is_causal=1, **judge)
    yield case("Attention", query, keys, values, reals(2, 2), None, None, [2], **judge)
    heads: dict[str, Any] = {"q_num_heads": 2, "kv_num_heads": 1}
    packed = [reals(1, 3, 4), reals(1, 3, 2), reals(1, 3, 2)]
    yield case("Attention", *packed, left_window_size=1, right_window_size=0, **heads, **judge)
    tables = [reals(3, 2), reals(3, 2), [[2, 0]]]
    yield case("RotaryEmbedding", reals(1, 1, 2, 4), *tables, opset=23, interleaved=1)
    yield case("RotaryEmbedding", reals(1, 1, 2, 6), *tables, opset=23, rotary_embedding_dim=4)
    gates = [reals(1, 1, 2, 2), -positive(1, 3, 2), positive(1, 3, 1)]
    yield case("LinearAttention", *packed, *gates, opset=29, outputs=3, **heads)
    yield case("LinearAttention", *packed, opset=27, outputs=2, update_rule="linear", **heads)
    layer = [reals(1, 2, 3), reals(2, 1, 2), reals(2), reals(1, 2, 2)]
    yield case("CausalConvWithState", *layer, opset=29, outputs=2, dilation=2, activation="silu")


def recurrent() -> Iterator[str]:
    def layer(gates: int, directions: int) -> list[Any]:
        shapes = [(2 * gates, 3), (2 * gates, 2), (4 * gates,)]
        return [reals(3, 2, 3), *(reals(directions, *shape) / 2 for shape in shapes)]

    both: dict[str, Any] = {"hidden_size": 2, "direction": "bidirectional"}
    lengths, states = np.int32([2, 3]), [reals(2, 2, 2), reals(2, 2, 2)]
    yield case("LSTM", *layer(4, 2), lengths, *states, reals(2, 6), outputs=3, clip=0.8, **both)
    yield case("LSTM", *layer(4, 1)[:3], outputs=3, hidden_size=2, input_forget=1)
    yield case("LSTM", *layer(4, 1), outputs=2, hidden_size=2, layout=1, note="reference")
    yield case("GRU", *layer(3, 2), np.int32([0, 2]), states[0], outputs=2, **both)
    yield case("GRU", *layer(3, 1), hidden_size=2, direction="reverse", linear_before_reset=1)
    numbers: dict[str, Any] = {"activation_alpha": [0.3], "activation_beta": [0.6]}
    yield case("GRU", *layer(3, 1), hidden_size=2, activations=["HardSigmoid", "Tanh"], **numbers)
    yield case("RNN", *layer(1, 2), lengths, outputs=2, activations=["Relu", "Softsign"], **both)


def fused() -> Iterator[str]:
    def own(op: str, *inputs: Any, **settings: Any) -> str:
        return case(f"com.microsoft.{op}", *inputs, **settings)

    x, row = reals(2, 3, 4), reals(4)
    yield from (own(op, x) for op in ("Gelu", "FastGelu", "QuickGelu"))
    yield from (own(op, x, row) for op in ("BiasGelu", "FastGelu"))
    yield case("SimplifiedLayerNormalization", x, row, opset=16, epsilon=0.1)
    yield own("SkipLayerNormalization", x, reals(1, 3, 4), row, reals(4), reals(4))
    yield own("SkipSimplifiedLayerNormalization", x, reals(2, 3, 4), row, reals(4), epsilon=0.1)
    ids, kept = np.int32([[1, 0, 2], [2, 2, 1]]), np.int32([[1, 1, 0], [1, 1, 1]])
    tables = [reals(3, 4), reals(5, 4), reals(2, 4), row, reals(4)]
    yield own("EmbedLayerNormalization", ids, kept, *tables, kept, outputs=2)
    image, clip = [reals(1, 2, 3, 3), reals(2, 2, 2, 2), reals(2)], [-0.5, 1.5]
    yield own("FusedConv", *image, reals(1, 2, 2, 2), activation="Clip", activation_params=clip)
    yield own("FusedGemm", reals(2, 3), reals(4, 3), row, activation="Tanh", transB=1)
    yield own(
        "FusedMatMul",
        reals(2, 3, 4),
        reals(5, 3, 4),
        alpha=0.5,
        transB=1,
        transBatchA=1,
        transBatchB=1,
    )
    angles = [reals(8, 2), reals(8, 2)]
    yield own("RotaryEmbedding", x, [2], *angles, interleaved=1)
    yield own(
        "RotaryEmbedding", reals(1, 1, 2, 6), [[3, 1]], *angles, num_heads=1, rotary_embedding_dim=4
    )

    layer, past = [x, reals(4, 12) / 2, reals(12)], [reals(2, 2, 1, 2), reals(2, 2, 1, 2)]
    yield own("Attention", *layer, np.int32([3, 2, 1, 0]), num_heads=2, mask_filter_value=-2.0)
    yield own("Attention", *layer, None, np.stack(past), outputs=2, num_heads=2, unidirectional=1)
    three = [x, reals(2, 3, 4), reals(2, 3, 4)]
    yield own("MultiHeadAttention", *three, reals(12), kept, reals(1, 2, 3, 3), num_heads=2)
    yield own(
        "MultiHeadAttention", *three, *[None] * 3, *past, outputs=3, num_heads=2, unidirectional=1
    )

    groups: dict[str, Any] = {"outputs": 3, "num_heads": 2, "kv_num_heads": 1}
    cache, lengths = [reals(1, 1, 3, 16), reals(1, 1, 3, 16)], [np.int32([4]), np.int32(5)]
    turned = [reals(1, 2, 64) / 2, None, None, *cache, *lengths, reals(5, 8), reals(5, 8)]
    yield own("GroupQueryAttention", *turned, do_rotary=1, local_window_size=3, **groups)
    three = [reals(1, 2, 32), reals(1, 2, 16), reals(1, 2, 16)]
    more = [None, None, None, reals(1, 2, 2, 5), reals(2)]
    yield own("GroupQueryAttention", *three, *cache, *lengths, *more, softcap=2.0, **groups)


def classical() -> Iterator[str]:
    def own(op: str, *inputs: Any, **settings: Any) -> str:
        return case(f"ai.onnx.ml.{op}", *inputs, **settings)

    x, names = reals(11, 3), np.array(["b", "z", "a"], object)
    gaps = np.where(bools(11, 3), x, np.float32("nan"))
    yield own("ArrayFeatureExtractor", x, [2, 0])
    yield own("Binarizer", x, threshold=0.5)
    yield own("CategoryMapper", names, cats_strings=["a", "b"], cats_int64s=[7, 8])
    yield own("FeatureVectorizer", x, reals(11, 1), inputdimensions=[2, 2])
    yield own("Imputer", gaps, imputed_value_floats=[7.0, 8.0, 9.0], replaced_value_float=np.nan)
    yield own("LabelEncoder", [3, 1, 2], keys_int64s=[1, 3], values_strings=["one", "three"])
    yield from (own("Normalizer", x, norm=norm) for norm in ("MAX", "L1", "L2"))
    yield own("OneHotEncoder", names, cats_strings=["a", "b"])
    yield own("Scaler", x, offset=reals(3), scale=reals(3))
    labels: dict[str, Any] = {"outputs": 2, "classlabels_strings": ["x", "y", "z"]}
    yield own(
        "LinearClassifier",
        x,
        coefficients=reals(9),
        intercepts=reals(3),
        post_transform="SOFTMAX",
        **labels,
    )
    yield own("LinearRegressor", x, coefficients=reals(6), intercepts=reals(2), targets=2)
    kernel = {"kernel_type": "RBF", "kernel_params": [0.3, 0.0, 3.0], "support_vectors": reals(12)}
    yield own("SVMRegressor", x, coefficients=reals(4), n_supports=4, rho=[0.5], **kernel)
    pairs = {"vectors_per_class": [1, 2, 1], "coefficients": reals(8), "rho": reals(3)}
    yield own("SVMClassifier", x, **pairs, **kernel, **labels)

    # Six trees of two splits, one tree for each kind of test.
    tests = [f"BRANCH_{test}" for test in ("LEQ", "LT", "GTE", "GT", "EQ", "NEQ")]
    nodes = {
        "nodes_treeids": np.repeat(range(6), 5),
        "nodes_nodeids": [*range(5)] * 6,
        "nodes_modes": [mode for test in tests for mode in (test, "LEAF", test, "LEAF", "LEAF")],
        "nodes_featureids": [0, 0, 2, 0, 0] * 6,
        "nodes_values": [x[i % 11, i % 5 // 2 * 2 % 4] for i in range(30)],
        "nodes_truenodeids": [1, 0, 3, 0, 0] * 6,
        "nodes_falsenodeids": [2, 0, 4, 0, 0] * 6,
        "nodes_missing_value_tracks_true": bools(30).astype(int),
    }
    votes = {
        "treeids": np.repeat(range(6), 3),
        "nodeids": [1, 3, 4] * 6,
        "ids": RANDOM.integers(0, 3, 18),
        "weights": positive(18),
    }
    for merge in ("SUM", "AVERAGE", "MAX"):
        targets = {f"target_{name}": values for name, values in votes.items()}
        yield own(
            "TreeEnsembleRegressor", gaps, n_targets=3, aggregate_function=merge, **nodes, **targets
        )
    classes = {f"class_{name}": values for name, values in votes.items()}
    yield own(
        "TreeEnsembleClassifier", gaps, post_transform="SOFTMAX", **nodes, **classes, **labels
    )
    yield own(
        "TreeEnsemble",
        x,
        n_targets=2,
        tree_roots=[0],
        nodes_featureids=[1, 0],
        nodes_modes=tensor("", np.uint8([0, 3])),
        nodes_splits=tensor("", f32([0.25, -0.5])),
        nodes_trueleafs=[1, 1],
        nodes_truenodeids=[0, 1],
        nodes_falseleafs=[0, 1],
        nodes_falsenodeids=[1, 2],
        leaf_targetids=[0, 1, 0],
        leaf_weights=tensor("", reals(3)),
    )


def serving() -> Iterator[str]:
    words = np.array(["The", "cat", "the", "Cat", "sat"], object)
    yield case("StringConcat", words, np.array(["!"], object))
    yield case("RegexFullMatch", words, pattern="[cs]at")
    yield case(
        "StringNormalizer", words, stopwords=["the"], case_change_action="UPPER", note="reference"
    )
    grams = {"ngram_counts": [0, 2], "ngram_indexes": [2, 0, 1], "max_skip_count": 1}
    yield case(
        "TfIdfVectorizer",
        [[1, 2, 5, 2], [2, 1, 1, 2]],
        mode="TF",
        min_gram_length=1,
        max_gram_length=2,
        pool_int64s=[1, 2, 1, 2],
        **grams,
    )
    yield case("Det", reals(2, 3, 3))
    yield case("DFT", reals(1, 31, 2), inverse=1)
    yield case("MelWeightMatrix", 4, 16, 8192, f32(0), f32(4096))
    rows = zlib.compress(b"\0" + bytes([255, 0, 0, 10, 200, 30]))
    chunks = (b"IHDR" + struct.pack(">2I5B", 2, 1, 8, 2, 0, 0, 0), b"IDAT" + rows, b"IEND")
    png = b"".join(struct.pack(f">I{len(c)}sI", len(c) - 4, c, zlib.crc32(c)) for c in chunks)
    file = np.frombuffer(b"\x89PNG\r\n\x1a\n" + png, np.uint8)
    yield case("ImageDecoder", file, pixel_format="BGR", note="reference")
    step = [f32(0.1), 2, reals(3), reals(3), positive(3)]
    settings: dict[str, Any] = {"norm_coefficient": 0.1, "note": "reference"}
    training = "ai.onnx.preview.training"
    yield case(f"{training}.Adagrad", *step, outputs=2, decay_factor=0.5, epsilon=0.01, **settings)
    yield case(
        f"{training}.Adam",
        *step,
        positive(3),
        outputs=3,
        epsilon=0.01,
        norm_coefficient_post=0.1,
        **settings,
    )
    yield case(
        f"{training}.Momentum", *step, outputs=2, alpha=0.9, beta=0.5, mode="nesterov", **settings
    )


def main() -> None:
    onnxruntime.set_default_logger_severity(3)
    families = [elementwise, movement, indexing, reductions, products, resampling, quantised]
    lines = [
        line
        for family in [*families, attention, recurrent, fused, classical, serving]
        for line in family()
    ]
    Path(__file__).with_name("cases.txt").write_text("".join(lines))


if __name__ == "__main__":
    main()
