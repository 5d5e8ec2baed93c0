#!/usr/bin/env python3
"""Writes cases.txt: single nodes, with TensorFlow's answers. A seed on the command line gives others.

Each line is an op, a tab, some words of the error if it must fail, a tab, and a GraphDef in text
format. The node is named "op", and the constants want0, want1 and so on are what it must give.
"""

import io
import itertools
import sys
import wave
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf
from google.protobuf import text_format

RANDOM = np.random.default_rng(int(sys.argv[1]) if len(sys.argv) > 1 else 1)
WORDS = ["", "a", "Weir", " two  words\t", "straße", "ΟΔΟΣ ΟΔΟΣ.", "İ ǅ ﬁ", "日本語", "a,b,,c"]


def reals(*shape: int, low: float = -2, high: float = 2) -> Any:
    return (np.round(RANDOM.uniform(low, high, shape) * 64) / 64).astype(np.float32)


def whole(high: int, *shape: int, dtype: Any = np.int64) -> Any:
    return RANDOM.integers(0, high, shape).astype(dtype)


def words(*shape: int) -> Any:
    return RANDOM.choice(np.array(WORDS, object), shape)


def numbers(*shape: int) -> Any:
    return (reals(*shape) + 1j * reals(*shape)).astype(np.complex64)


def i64(values: Any) -> Any:
    return np.array(values, np.int64)


def splits(rows: int, values: int) -> Any:
    return i64([0, *sorted(whole(values + 1, rows - 1)), values])


def sparse(*shape: int, values: Any = reals) -> list[Any]:
    kept = RANDOM.random(shape) < 0.4
    kept.flat[-2] = True
    return [i64(np.argwhere(kept)), values(kept.sum()), i64(shape)]


def case(op: str, *inputs: Any, fails: str = "", **attributes: Any) -> str:
    """The inputs are in the op's order, and a tuple is a list of tensors."""
    with tf.Graph().as_default() as graph:
        names = (f"in{i}" for i in itertools.count())
        arguments = {
            argument.name: [tf.constant(item, name=next(names)) for item in value]
            if isinstance(value, tuple)
            else tf.constant(value, name=next(names))
            for argument, value in zip(graph.op_def_for_type(op).input_arg, inputs, strict=True)
        }
        if fails:  # With its shapes hidden, TensorFlow fails only when it runs.
            arguments = {
                name: tf.nest.map_structure(
                    lambda x: tf.compat.v1.placeholder_with_default(x, None), value
                )
                for name, value in arguments.items()
            }
        renamed = (
            {"reduction_indices": "axis"}
            if op == "Sum"
            else {"t": "x", "e": "y"}
            if op == "Select"
            else {}
        )
        getattr(tf.raw_ops, op)(
            **{renamed.get(k, k): v for k, v in arguments.items()}, **attributes, name="op"
        )
        config = tf.compat.v1.ConfigProto()
        config.graph_options.rewrite_options.disable_meta_optimizer = True
        try:
            results = tf.compat.v1.Session(config=config).run(
                graph.get_operation_by_name("op").outputs
            )
        except tf.errors.OpError:
            if not fails:
                raise
        else:
            assert not fails, f"{op} did not fail"
            for i, result in enumerate(results):
                tf.constant(result, name=f"want{i}")
    text = text_format.MessageToString(
        graph.as_graph_def(), as_one_line=True, as_utf8=False, use_short_repeated_primitives=True
    )
    return f"{op}\t{fails}\t{text}\n"


def strings() -> Iterator[str]:
    texts = [*map(str.encode, WORDS), b"\xe2\x82 \xf0\x9f\x98 \xed\xa0\x80 \xc0\xaf\xff"]
    every_length = [
        RANDOM.bytes(length) for length in (*range(10), 16, 17, 32, 33, 64, 65, 128, 129, 200)
    ]
    for op in ("StringToHashBucket", "StringToHashBucketFast"):
        yield case(op, every_length, num_buckets=2**62 + 1)
    yield case("StringToHashBucketStrong", every_length, num_buckets=2**62 + 1, key=[7, 2**40])
    for op, encoding in itertools.product(("StringLower", "StringUpper"), ("", "utf-8")):
        yield case(op, texts, encoding=encoding)
    yield case("StringStrip", words(2, 3))
    for unit in ("BYTE", "UTF8_CHAR"):
        yield case("StringLength", WORDS, unit=unit)
        yield case("Substr", WORDS[2:5], [0, 3, 4], [2, -1, 9], unit=unit)
        yield case("Substr", WORDS[2:], -2, 1, unit=unit)
        yield case("Substr", WORDS[4:], [[0], [2]], [[2], [9]], unit=unit)
    yield case("Substr", ["abc", "a"], 2, 1, fails="string 1, 'a', has no position 2")
    yield case("EncodeBase64", every_length[:5], pad=True)
    yield case("DecodeBase64", ["", "_-8", "YQ=="])
    yield case("StringJoin", (words(2, 2), "+", words(2, 2)), separator=" ")
    yield case("ReduceJoin", words(2, 3, 2), [-1, 0], separator="|", keep_dims=True)
    yield case("UnsortedSegmentJoin", words(4, 2), whole(3, 4), 4, separator="|")
    for padding, short in ((0, True), (1, False), (-1, False)):
        yield case(
            "StringNGrams",
            words(6),
            splits(4, 6),
            separator="_",
            ngram_widths=[3, 2],
            left_pad="<",
            right_pad=">",
            pad_width=padding,
            preserve_short_sequences=short,
        )
    long = "ab " * 84 + "crossing the\nblock " + "c" * 300
    for separator, limit in (("", -1), ("", 2), ("", 0), (",", 2), ("  ", -1)):
        yield case(
            "StringSplitV2",
            [*WORDS, "x y ", *([long] if limit < 0 and not separator else [])],
            separator,
            maxsplit=limit,
        )
    for delimiter, skips in ((", ", True), (",", False), ("", True)):
        yield case("StringSplit", WORDS[:5] + WORDS[-1:], delimiter, skip_empty=skips)
    for pattern, rewrite in (
        (r"[,.\]a-c]", ""),
        (r"[ \-\\]", "_"),
        (r"[^a]", "-"),
        (r"[\pL]", ""),
        (r"(\w)(\w)", r"\2\1"),
        ("x*", "-"),
    ):
        yield case("StaticRegexReplace", [*WORDS, "[a]-\\"], pattern=pattern, rewrite=rewrite)
    yield case("RegexReplace", WORDS, "[a-z]", "?", replace_global=False)
    yield case("RegexReplace", WORDS, "(a", "", fails="the pattern '(a' is malformed")
    yield case("StaticRegexFullMatch", WORDS, pattern="...")
    yield case("RegexFullMatch", WORDS, r"\w*")
    for errors in ("replace", "ignore"):
        yield case("UnicodeDecodeWithOffsets", texts, input_encoding="UTF-8", errors=errors)
        yield case(
            "UnicodeEncode",
            [97, 0xD800, 0x1F600, -1, 0xFFFF, 223],
            splits(3, 6),
            output_encoding="UTF-8",
            errors=errors,
        )
    yield case(
        "UnicodeDecode", words(2, 2), input_encoding="UTF-8", replace_control_characters=True
    )
    yield case(
        "UnicodeDecode",
        texts,
        input_encoding="UTF-8",
        errors="strict",
        fails="string 9 is not UTF-8 at byte 0",
    )
    yield case("AsString", reals(4), precision=2, width=7, fill="0")
    yield case("AsString", np.float64([1e-7, 1e20, np.nan, -np.inf]), shortest=True)
    yield case("AsString", np.int8([-128, 65]))
    yield case("AsString", i64([-5, 2**62]), width=4, fill="+")
    yield case("AsString", [True, False])
    yield case("StringToNumber", [" 1.5", "-inf", "2e3 ", "1e60"])
    yield case(
        "StringToNumber", ["7", "1.0"], out_type=tf.int32, fails="string 1: '1.0' is no number"
    )
    yield case("StringFormat", (reals(3, 4), words(2), 7), template="%s, %s and %s", summarize=1)


def records() -> Iterator[str]:
    def feature(values: list[Any]) -> dict[str, Any]:
        kind = {str: "bytes_list", float: "float_list", int: "int64_list"}[type(values[0])]
        return {kind: {"value": [v.encode() if isinstance(v, str) else v for v in values]}}

    def features(**named: list[Any]) -> dict[str, Any]:
        return {"feature": {key: feature(values) for key, values in named.items()}}

    def example(**named: list[Any]) -> bytes:
        return bytes(
            tf.train.Example(features=features(**named)).SerializeToString(deterministic=True)
        )

    def sequence(**lists: list[list[Any]]) -> bytes:
        steps = {key: {"feature": [feature(step) for step in each]} for key, each in lists.items()}
        message = tf.train.SequenceExample(
            context=features(n=[len(lists)]), feature_lists={"feature_list": steps}
        )
        return bytes(message.SerializeToString(deterministic=True))

    none, no_floats = np.array([], "S"), np.float32([])
    batch = [
        example(x=[1.5, 2.5], s=["a", "b"], n=[-1, 2**40, 3, 4]),
        example(n=[5, 6]) + example(n=[7, 8], other=["?"]),
        b"",
    ]
    kinds = {
        "num_sparse": 1,
        "sparse_types": [tf.string],
        "ragged_value_types": [tf.int64],
        "ragged_split_types": [tf.int32],
        "dense_shapes": [[2], [None, 2]],
    }

    def parse(serialized: Any, x: Any, fails: str = "") -> str:
        return case(
            "ParseExampleV2",
            serialized,
            none,
            ["s"],
            ["x", "m"],
            ["n"],
            (x, i64(9)),
            fails=fails,
            **kinds,
        )

    yield parse([*batch, example(m=[1, 2, 3, 4])], reals(2))
    yield parse([batch[0]] * 2, no_floats)
    yield parse(batch, no_floats, "the feature 'x' of row 1: it is missing")
    yield parse([b"", example(x=[1.0])], reals(2), "the feature 'x' of row 1: it has 1 value")
    yield parse([b"", example(s=[1])], reals(2), "the feature 's' of row 1: it is int64")
    yield parse([b"", example(s=["cut"])[:-1]], reals(2), "row 1 is no serialised example")
    yield case(
        "ParseExample",
        batch,
        none,
        ("n",),
        ("s",),
        (["?", "!"],),
        sparse_types=[tf.int64],
        dense_shapes=[[2]],
    )
    yield case(
        "ParseSingleExample",
        batch[0],
        (no_floats,),
        num_sparse=1,
        sparse_keys=["s"],
        dense_keys=["x"],
        sparse_types=[tf.string],
        dense_shapes=[[2, 1]],
    )
    sequences = [
        sequence(x=[[1.0, 2.0], [3.0, 4.0]], s=[["a"], ["b", "c"]], r=[[1], [2, 3]]),
        sequence(s=[["d"]]),
    ]
    for serialized, may_lack in ((sequences, True), (sequences[0], False), (sequences, False)):
        ragged = int(serialized is sequences)  # TensorFlow leaves the splits of one record unset.
        yield case(
            "ParseSequenceExampleV2",
            serialized,
            none,
            none,
            ["n"],
            none,
            ["s"],
            ["x"],
            ["r"] if ragged else none,
            [may_lack],
            (i64([]),),
            context_dense_shapes=[[]],
            Nfeature_list_sparse=1,
            Nfeature_list_dense=1,
            feature_list_sparse_types=[tf.string],
            feature_list_dense_types=[tf.float32],
            feature_list_dense_shapes=[[2]],
            feature_list_ragged_value_types=[tf.int64] * ragged,
            feature_list_ragged_split_types=[tf.int64] * ragged,
            fails="the feature 'x' of row 1" if serialized is sequences and not may_lack else "",
        )
    defaults = ([0], [0.5], ["none"])
    yield case("DecodeCSV", ['1, 2.5,"a,""b"""', ",NA,", '"3",,x'], defaults, na_value="NA")
    yield case("DecodeCSV", ["1;x;2;y;z"], defaults, field_delim=";", select_cols=[0, 2, 4])
    yield case("DecodeCSV", ["1,2,a", "1,x,a"], defaults, fails="row 1: field 1: 'x' is no number")
    yield case(
        "DecodeRaw", [RANDOM.bytes(8), RANDOM.bytes(8)], out_type=tf.int32, little_endian=False
    )
    yield case("DecodePaddedRaw", [b"ab", b"abcdefgh"], 4, out_type=tf.uint16)


def sparse_and_ragged() -> Iterator[str]:
    indices, values, shape = sparse(3, 2, 4)
    order = RANDOM.permutation(len(values))
    yield case("SparseToDense", indices, shape, values, 0.5)
    yield case("SparseToDense", [3, 1], [4], "x", "", validate_indices=False)
    yield case(
        "SparseToDense", [1, 1], [4], 1, 0, fails="entry 1 has the index [1], which is repeated"
    )
    yield case("SparseReorder", indices[order], values[order], shape)
    yield case("SparseReshape", indices, shape, i64([4, -1]))
    yield case("SparseSlice", indices, values, shape, i64([1, 0, 1]), i64([5, 2, 2]))
    yield case("SparseFillEmptyRows", i64([[3, 1], [0, 2], [3, 0]]), words(3), i64([5, 3]), "empty")
    yield case(
        "SparseConcat",
        *zip(sparse(2, 3, values=words), sparse(2, 2, values=words), strict=True),
        concat_dim=-1,
    )
    for keeps in (False, True):
        yield case("SparseReduceSum", indices, values, shape, [-1, 0], keep_dims=keeps)
        yield case(
            "SparseTensorDenseMatMul",
            *sparse(3, 3),
            reals(3, 3),
            adjoint_a=keeps,
            adjoint_b=not keeps,
        )
    for kind in ("Sum", "Mean", "SqrtN"):
        yield case(
            f"SparseSegment{kind}WithNumSegments", reals(4, 2), whole(4, 5), np.sort(whole(3, 5)), 5
        )
    crossed = tuple(
        zip(sparse(3, 3, values=words), sparse(3, 2, values=lambda n: whole(9, n)), strict=True)
    )
    for hashed in (False, True):
        out, key = (
            tf.int64 if hashed else tf.string,
            {"hashed_output": hashed, "num_buckets": 0, "hash_key": 956888297470},
        )
        yield case(
            "SparseCross", *crossed, (words(3, 2),), out_type=out, internal_type=tf.int64, **key
        )
        yield case(
            "RaggedCross",
            (words(4),),
            (splits(3, 4),),
            *crossed,
            (whole(9, 3, 1),),
            input_order="SDRS",
            out_values_type=out,
            out_row_splits_type=tf.int64,
            **key,
        )
    yield case("SparseCrossV2", *crossed, (), "+")

    levels, items = (splits(3, 4), splits(4, 7)), reals(7, 2)
    yield case("RaggedRange", reals(3), 1.0, [0.25, -0.5, 1.0])
    yield case("RaggedRange", whole(9, 4), whole(9, 4), i64(2), Tsplits=tf.int32)
    for rows in (whole(3), whole(3, 4), whole(3, 2, 2)):
        yield case("RaggedGather", levels, items, rows, OUTPUT_RAGGED_RANK=1 + rows.ndim)
    yield case("RaggedTensorToSparse", levels, items)
    for size in (-1, [4, 1, 3, 2], [2, -1, -1, -1]):
        yield case(
            "RaggedTensorToTensor",
            i64(size),
            items,
            reals(2),
            levels,
            row_partition_types=["ROW_SPLITS"] * 2,
        )
    yield case(
        "RaggedTensorToTensor",
        i64(-1),
        words(4),
        "?",
        (i64(4), np.sort(whole(3, 4))),
        row_partition_types=["FIRST_DIM_SIZE", "VALUE_ROWIDS"],
    )

    yield case("Bucketize", [-1, 0, 0.5, 1, np.nan, np.inf], boundaries=[0.0, 1.0, 1.0])
    for op in ("LowerBound", "UpperBound"):
        yield case(op, np.sort(whole(5, 2, 6)), whole(6, 2, 4), out_type=tf.int64)
    yield case("Bincount", whole(6, 9, dtype=np.int32), 4, reals(9))
    yield case("Bincount", [1, -1], 4, np.float32([]), fails="value 1 is -1")
    yield case("DenseBincount", whole(5, 2, 6), i64(4), np.float32([]), binary_output=True)
    yield case("RaggedBincount", splits(3, 7), whole(5, 7), i64(4), whole(9, 7))
    yield case("SparseBincount", *sparse(3, 4, values=lambda n: whole(5, n)), i64(4), np.int32([]))


def images() -> Iterator[str]:
    def file(encode: Any, *shape: int, dtype: Any = np.uint8) -> bytes:
        return bytes(encode(whole(np.iinfo(dtype).max, *shape, dtype=dtype)).numpy())

    jpeg, png = file(tf.io.encode_jpeg, 8, 9, 3), file(tf.io.encode_png, 3, 2, 4)
    yield case("DecodeJpeg", jpeg, dct_method="INTEGER_ACCURATE")
    yield case("DecodeJpeg", jpeg, ratio=2, channels=1)
    yield case("DecodeJpeg", jpeg[:-40], fails="the JPEG is truncated")
    yield from (case("DecodePng", png, channels=channels) for channels in (0, 1, 3))
    yield case("DecodePng", file(tf.io.encode_png, 2, 2, 1), channels=4, dtype=tf.uint16)
    yield case("DecodePng", png[:-30], fails="the PNG is damaged")
    yield case("DecodeImage", file(tf.io.encode_png, 2, 2, 3, dtype=np.uint16), dtype=tf.float32)
    yield case("DecodeImage", b"<html>", fails="neither a JPEG nor a PNG: it starts with '<html>'")

    x = reals(2, 4, 5, 2)
    for corners, half in ((False, False), (True, False), (False, True)):
        yield case("ResizeBicubic", x, [7, 3], align_corners=corners, half_pixel_centers=half)
    yield from (
        case("ResizeArea", whole(255, 1, 5, 4, 2, dtype=np.uint8), [2, 7], align_corners=corners)
        for corners in (False, True)
    )
    for kernel in (
        "lanczos1",
        "lanczos3",
        "lanczos5",
        "gaussian",
        "box",
        "triangle",
        "keyscubic",
        "mitchellcubic",
    ):
        yield case("ScaleAndTranslate", x[:1], [3, 6], [0.6, 1.3], [0.2, -0.7], kernel_type=kernel)
    for method in ("bilinear", "nearest"):
        yield case(
            "CropAndResize",
            x,
            reals(3, 4, low=-0.2, high=1.2),
            [1, 0, 1],
            [3, 2],
            method=method,
            extrapolation_value=7,
        )
    transform = np.float32([[1, 0, 0, 0, 1, 0, 0, 0]]) + reals(1, 8) * np.float32(
        [0.7, 0.3, 2.1, 0.3, 0.7, 2.1, 0.01, 0.01]
    )
    for mode in ("CONSTANT", "REFLECT", "WRAP", "NEAREST"):
        yield case(
            "ImageProjectiveTransformV3",
            x[:1],
            transform,
            [5, 6],
            7.0,
            interpolation="BILINEAR",
            fill_mode=mode,
        )
    yield case("ImageProjectiveTransformV2", x, transform, [3, 3], interpolation="NEAREST")
    yield case("RGBToHSV", np.float32([*reals(5, 3, low=0, high=1), [0, 0, 0], [0.5, 0.5, 0.5]]))
    yield case("HSVToRGB", reals(6, 3, low=0, high=1))
    yield case(
        "Dilation2D", x, reals(2, 2, 2), strides=[1, 2, 1, 1], rates=[1, 1, 2, 1], padding="SAME"
    )
    for counted in (False, True):
        yield case(
            "MaxPoolWithArgmax",
            x,
            ksize=[1, 2, 3, 1],
            strides=[1, 2, 2, 1],
            padding="SAME",
            include_batch_in_index=counted,
        )

    boxes, scores = reals(12, 4), RANDOM.permutation(12).astype(np.float32) / 12
    yield case("NonMaxSuppression", boxes, scores, 9, iou_threshold=0.2)
    yield case("NonMaxSuppressionV2", boxes, scores, 9, 0.1)
    yield case("NonMaxSuppressionV3", boxes, scores, 9, 0.1, 0.25)
    yield case("NonMaxSuppressionV4", boxes, scores, 11, 0.1, 0.25, pad_to_max_output_size=True)
    yield case("NonMaxSuppressionV5", boxes, scores, 9, 0.1, 0.2, 0.1)
    yield case("NonMaxSuppressionWithOverlaps", reals(12, 12), scores, 9, 1.0, 0.1)
    for kinds in (1, 2):
        yield case(
            "CombinedNonMaxSuppression",
            reals(2, 3, kinds, 4),
            scores.reshape(2, 3, 2),
            2,
            5,
            0.1,
            0.2,
            pad_per_class=kinds == 1,
        )


def signals() -> Iterator[str]:
    yield from (
        case(op, numbers(4))
        for op in ("Real", "Imag", "Conj", "Angle", "ComplexAbs", "Exp", "Neg", "Square")
    )
    yield case("Complex", reals(3), 1.0)
    yield from (
        case(op, numbers(2, 1), numbers(3) + 3) for op in ("AddV2", "Sub", "Mul", "RealDiv")
    )
    yield case("BatchMatMulV2", numbers(1, 3, 2), numbers(1, 3, 2), adj_x=True)
    yield case("Sum", numbers(2, 3), -1)
    yield case("Cast", whole(9, 3), DstT=tf.complex64)
    yield case("SelectV2", [[True], [False]], numbers(3), numbers())
    yield case("Select", [True, False], words(2, 2), words(2, 2))
    yield case("Add", words(2, 1), words(3))
    for axes, suffix in enumerate(("", "2D", "3D"), 1):
        lengths = [3, 4, 5][-axes:]
        yield from (case(op + suffix, numbers(2, 3, 2)) for op in ("FFT", "IFFT"))
        yield case("RFFT" + suffix, reals(3, 5, 6), lengths)
        yield case(
            "IRFFT" + suffix,
            np.fft.rfftn(reals(3, 4, 5), lengths, range(-axes, 0)).astype(np.complex64),
            lengths,
        )
    for length in (1, 8, 29, 62):
        yield case("FFT", numbers(length))
        yield case("RFFT", reals(length), [length])
        yield case("IRFFT", numbers(length // 2 + 1), [length])
    yield case("AudioSpectrogram", reals(20, 2), window_size=6, stride=5)
    yield case(
        "Mfcc",
        reals(1, 2, 65, low=0.1),
        8000,
        filterbank_channel_count=8,
        dct_coefficient_count=5,
        upper_frequency_limit=3800,
    )
    sound = io.BytesIO()
    with wave.open(sound, "wb") as writer:
        writer.setparams((2, 2, 8000, 0, "NONE", ""))
        writer.writeframes(RANDOM.bytes(12))
    yield case("DecodeWav", sound.getvalue(), desired_channels=3, desired_samples=5)
    yield case("DecodeWav", sound.getvalue()[:-2], fails="the WAV file is truncated")
    yield case("CTCGreedyDecoder", reals(7, 2, 3), [7, 4], merge_repeated=True)


def matrices() -> Iterator[str]:
    square = reals(2, 3, 3) + 7 * np.eye(3, dtype=np.float32)
    yield from (
        case(op, square)
        for op in ("Cholesky", "MatrixInverse", "MatrixDeterminant", "MatrixDiagPart")
    )
    yield case(
        "MatrixInverse",
        np.float64([np.eye(2), np.ones((2, 2))]),
        fails="matrix 1: it has no inverse",
    )
    yield case("MatrixSolve", np.float64(square), np.float64(reals(2, 3, 2)), adjoint=True)
    for lower, adjoint in ((True, True), (False, False)):
        yield case("MatrixTriangularSolve", square, reals(2, 1, 3, 1), lower=lower, adjoint=adjoint)
    yield case("MatrixDiag", reals(2, 2))
    yield case("MatrixSetDiag", reals(2, 3), reals(2))
    for align in ("LEFT_LEFT", "LEFT_RIGHT", "RIGHT_LEFT", "RIGHT_RIGHT"):
        yield case("MatrixDiagPartV3", reals(3, 4), [-1, 2], 9.0, align=align)
    yield case("MatrixDiagV3", whole(9, 2, 2, 3), [-2, -1], -1, -1, i64(-1))
    yield case("MatrixDiagV3", reals(2), 1, 2, -1, 0.0)
    yield case("MatrixSetDiagV3", reals(3, 4), reals(3, 3), [-1, 1])

    cell = [reals(2, 2), reals(2, 2), reals(5, 8), reals(2), reals(2), reals(2), reals(8)]
    yield case("LSTMBlockCell", reals(2, 3), *cell, cell_clip=0.5)
    yield from (
        case(op, i64(3), reals(3, 2, 3), *cell, use_peephole=True)
        for op in ("BlockLSTM", "BlockLSTMV2")
    )
    yield from (case("LinSpace", 1.0, -2.0, count) for count in (1, 7))
    yield case("Lgamma", [0.5, 1, 7.25, -2.5, -1])
    yield case("FakeQuantWithMinMaxArgs", reals(9), min=-0.3, max=1.1, num_bits=4)
    yield case("FakeQuantWithMinMaxVars", reals(9), 0.2, 1.7, narrow_range=True)
    yield case("FakeQuantWithMinMaxVarsPerChannel", reals(3, 3), [-1.1, 0, -2], [0.7, 0, -0.5])


def main() -> None:
    families = (strings, records, sparse_and_ragged, images, signals, matrices)
    lines = [line for family in families for line in family()]
    Path(__file__).with_name("cases.txt").write_text("".join(lines))


if __name__ == "__main__":
    main()
