"""Writes the models of compare_serving.py, with random weights and requests, in a folder."""

import json
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import keras
import numpy as np
import onnx
import onnxruntime
import tensorflow as tf
from tensorflow.core.protobuf import saved_model_pb2

REQUESTS = 100
BATCHES = (1, 256)
random = np.random.default_rng(0)

# From a number of rows to each input's values.
Rows = Callable[[int], dict[str, Any]]


def words(count: int) -> list[str]:
    letters = random.integers(ord("a"), ord("z") + 1, (count, 9), dtype=np.uint8)
    lengths = random.integers(2, 8, count)
    return [
        f"{row[:n].tobytes().decode()}{i}"
        for i, (row, n) in enumerate(zip(letters, lengths, strict=True))
    ]


def drawn(choices: list[str], shape: tuple[int, ...]) -> Any:
    """By Zipf's law, as words are. A few are in no vocabulary."""
    ranks = np.minimum(random.zipf(1.2, shape) - 1, len(choices))
    return np.array([*choices, "unheard"], "S")[ranks]


def head(features: Any) -> Any:
    return keras.layers.Dense(4, "softmax")(keras.layers.Dense(64, "relu")(features))


def write_requests(folder: Path, rows: Rows) -> None:
    """The arguments of time_serving for each batch size go in requests.json."""
    saved = saved_model_pb2.SavedModel.FromString((folder / "saved_model.pb").read_bytes())
    signature = saved.meta_graphs[0].signature_def["serving_default"]
    arguments = {}
    for batch in BATCHES:
        arguments[batch] = [output.name for output in signature.outputs.values()]
        for key, values in rows(REQUESTS * batch).items():
            path = folder / f"{key}{batch}.npy"
            np.save(path, values.reshape(REQUESTS, batch, *values.shape[1:]))
            arguments[batch].append(f"{signature.inputs[key].name}={path}")
    (folder / "requests.json").write_text(json.dumps(arguments))


def text_classifier(folder: Path) -> None:
    vocabulary = words(20_000)
    text = keras.Input((1,), dtype="string", name="text")
    ids = keras.layers.TextVectorization(vocabulary=vocabulary, output_sequence_length=64)(text)
    embedded = keras.layers.Embedding(len(vocabulary) + 2, 32)(ids)
    keras.Model(text, head(keras.layers.GlobalAveragePooling1D()(embedded))).export(
        folder, verbose=False
    )

    def rows(count: int) -> dict[str, Any]:
        all_words = drawn(vocabulary, (count, 60))
        sentences = [b" ".join(row[: random.integers(5, 60)]) for row in all_words]
        return {
            "text": np.array([[s.capitalize().replace(b"0 ", b"0, ") + b"."] for s in sentences])
        }

    write_requests(folder, rows)


class Table:
    """A model over 6 columns that are looked up, 4 that are hashed, and 8 numbers."""

    def __init__(self) -> None:
        self.values = {f"column{i}": words(1000) for i in range(10)}
        inputs = {name: keras.Input((1,), dtype="string", name=name) for name in self.values}
        parts = []
        for i, (name, values) in enumerate(self.values.items()):
            number = (
                keras.layers.StringLookup(vocabulary=values)
                if i < 6
                else keras.layers.Hashing(1001)
            )
            parts.append(
                keras.layers.Flatten()(keras.layers.Embedding(1001, 8)(number(inputs[name])))
            )
        inputs["numbers"] = keras.Input((8,), name="numbers")
        self.model = keras.Model(
            inputs, head(keras.layers.Concatenate()([*parts, inputs["numbers"]]))
        )

    def rows(self, count: int) -> dict[str, Any]:
        columns = {name: drawn(values, (count, 1)) for name, values in self.values.items()}
        return columns | {"numbers": random.standard_normal((count, 8), np.float32)}


def tabular(folder: Path) -> None:
    table = Table()
    table.model.export(folder, verbose=False)
    write_requests(folder, table.rows)


def examples(folder: Path) -> None:
    table = Table()
    features = {name: tf.io.FixedLenFeature([1], tf.string) for name in table.values}
    features["numbers"] = tf.io.FixedLenFeature([8], tf.float32)
    archive = keras.export.ExportArchive()
    archive.track(table.model)
    archive.add_endpoint(
        "serve",
        lambda records: table.model(tf.io.parse_example(records, features)),
        [tf.TensorSpec([None], tf.string, "records")],
    )
    archive.write_out(folder, verbose=False)

    def rows(count: int) -> dict[str, Any]:
        columns, records = table.rows(count), []
        for row in range(count):
            example = tf.train.Example()
            feature = example.features.feature
            feature["numbers"].float_list.value.extend(columns["numbers"][row])
            for name in table.values:
                feature[name].bytes_list.value.append(bytes(columns[name][row, 0]))
            # A string in an .npy file cannot end in a zero byte, and sorted keys put the floats last.
            feature["unread"].int64_list.value.append(1)
            records.append(example.SerializeToString(deterministic=True))
        return {"records": np.array(records)}

    write_requests(folder, rows)


def million_words(folder: Path) -> None:
    vocabulary = words(1_000_000)
    path = folder.with_suffix(".txt")
    path.write_text("\n".join(vocabulary) + "\n")
    module = tf.Module()
    line = tf.lookup.TextFileIndex
    module.table = tf.lookup.StaticHashTable(
        tf.lookup.TextFileInitializer(
            str(path), tf.string, line.WHOLE_LINE, tf.int64, line.LINE_NUMBER
        ),
        -1,
    )
    look_up = tf.function(lambda word: tf.cast(module.table.lookup(word), tf.float32))
    tf.saved_model.save(
        module, str(folder), look_up.get_concrete_function(tf.TensorSpec([None], tf.string, "word"))
    )
    write_requests(folder, lambda count: {"word": random.choice(np.array(vocabulary, "S"), count)})


def forest(folder: Path, trees: int = 500, depth: int = 8, features: int = 64) -> None:
    """A folder for each number of rows, as time_model reads them."""
    size = 2 ** (depth + 1) - 1
    nodes, owners = np.tile(np.arange(size), trees), np.repeat(np.arange(trees), size)
    leaves = nodes >= size // 2
    ensemble = onnx.helper.make_node(
        "TreeEnsembleRegressor",
        ["x"],
        ["logits"],
        domain="ai.onnx.ml",
        n_targets=1,
        nodes_treeids=owners,
        nodes_nodeids=nodes,
        nodes_modes=["LEAF" if leaf else "BRANCH_LEQ" for leaf in leaves],
        nodes_featureids=random.integers(0, features, len(nodes)),
        nodes_values=random.standard_normal(len(nodes)),
        nodes_truenodeids=np.where(leaves, 0, 2 * nodes + 1),
        nodes_falsenodeids=np.where(leaves, 0, 2 * nodes + 2),
        target_treeids=owners[leaves],
        target_nodeids=nodes[leaves],
        target_ids=0 * nodes[leaves],
        target_weights=random.standard_normal(leaves.sum()),
    )
    x, logits = (
        onnx.helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, ["rows", width])
        for name, width in (("x", features), ("logits", 1))
    )
    opsets = [onnx.helper.make_opsetid("", 17), onnx.helper.make_opsetid("ai.onnx.ml", 3)]
    model = onnx.helper.make_model(
        onnx.helper.make_graph([ensemble], "forest", [x], [logits]),
        opset_imports=opsets,
        ir_version=9,
    )
    session = onnxruntime.InferenceSession(model.SerializeToString())
    for rows in (1, 10_000):
        (folder / str(rows)).mkdir(parents=True)
        onnx.save(model, folder / f"{rows}/model.onnx")
        values = random.standard_normal((rows, features), np.float32)
        np.save(folder / f"{rows}/x.npy", values)
        np.save(folder / f"{rows}/logits.npy", session.run(None, {"x": values})[0])


if __name__ == "__main__":
    keras.utils.set_random_seed(0)
    for write in (text_classifier, tabular, examples, million_words, forest):
        write(Path(sys.argv[1], write.__name__))
