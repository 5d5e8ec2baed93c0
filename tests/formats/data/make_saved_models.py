"""Writes the SavedModels beside this file. They are from TensorFlow 2.22."""

import contextlib
import shutil
import tempfile
from pathlib import Path

import numpy as np
import tensorflow as tf

HERE = Path(__file__).resolve().parent
VECTOR = tf.TensorSpec([None], tf.float32)


class Module(tf.Module):
    def __init__(self):
        self.scale = tf.Variable([1.0, 2.0, 3.0], name="scale")
        self.words = tf.Variable(["one", "", "three"], name="words")
        self.table = tf.Variable(np.arange(5000, dtype=np.float32), name="table")

    @tf.function
    def scaled(self, x):
        return x * (self.scale * self.scale)

    @tf.function(input_signature=[VECTOR])
    def serve(self, x):
        best = tf.math.top_k(self.scaled(x))
        return {"best": best.values, "word": tf.gather(self.words, best.indices)}

    @tf.function(input_signature=[VECTOR])
    def train(self, x):
        self.scale.assign_add(x)
        return {"x": self.scaled(x)}

    @tf.function(input_signature=[tf.TensorSpec([], tf.int32)])
    def look_up(self, i):
        return {"value": tf.gather(self.table, i)}


def write_version_2(folder):
    module = Module()
    signatures = {"serving_default": module.serve, "train": module.train, "look_up": module.look_up}
    tf.saved_model.save(module, str(folder), signatures)
    (folder / "fingerprint.pb").unlink()


def write_version_1(folder):
    v1 = tf.compat.v1
    with tf.Graph().as_default(), v1.Session() as session:
        fed = v1.placeholder(tf.float32, [None], name="y") + 0
        parts = v1.get_variable(
            "parts",
            shape=[5],
            partitioner=v1.fixed_size_partitioner(2),
            use_resource=False,
        )
        local = v1.Variable(10.0, collections=[v1.GraphKeys.LOCAL_VARIABLES], use_resource=False)
        session.run(
            [part.assign(value) for part, value in zip(parts, [[1, 2, 3], [4, 5]], strict=True)]
        )
        outputs = {"y": fed * parts + local}
        v1.saved_model.simple_save(session, str(folder), {"x": fed}, outputs, local.initializer)


@tf.custom_gradient
def against_sine(x):
    sine = tf.sin(x)
    return tf.identity(x), lambda dy: -dy * sine


class Customised(tf.Module):
    def __init__(self):
        # Their names do not tell them apart.
        self.frozen = tf.Variable(5.0, trainable=False, name="w")
        self.weight = tf.Variable(2.0, name="w")
        self.matrix = tf.Variable(np.arange(60, dtype=np.float32).reshape(6, 10), trainable=False)

    def scaled(self, x, factor):
        """Its gradient reads a variable and a tensor that the function itself does not."""

        @tf.custom_gradient
        def forward(x):
            def backward(dy, variables):
                return dy * self.frozen * factor, [dy * x * 10 for _ in variables]

            return x * self.weight, backward

        return forward(x)

    @tf.function(input_signature=[tf.TensorSpec([], tf.float32)], autograph=False)
    def serve(self, x):
        called, cosine = tf.function(against_sine), tf.cos(x)
        _, looped = tf.while_loop(
            lambda i, _: i < 2, lambda i, y: (i + 1, self.scaled(y, cosine)), (0, x)
        )
        return {
            "called": called(x) + called(2 * x),
            "chosen": tf.cond(x > 0, lambda: self.scaled(x, cosine), lambda: x),
            "looped": looped,
            "matrix": tf.identity(self.matrix),
        }


def write_customised(folder):
    module = Customised()
    shards = tf.train.experimental.MaxShardSizePolicy(max_shard_size=150)
    options = tf.saved_model.SaveOptions(experimental_sharding_callback=shards)
    tf.saved_model.save(module, str(folder), module.serve, options)
    (folder / "fingerprint.pb").unlink()


def write_init_op(folder):
    v1 = tf.compat.v1
    with tf.Graph().as_default(), v1.Session() as session:
        x = v1.placeholder(tf.float32, [])
        weight = v1.Variable(3.0, name="weight")
        total = v1.Variable(100.0, name="total", trainable=False, use_resource=False)
        session.run(v1.global_variables_initializer())
        a, b = (
            tf.raw_ops.VarHandleOp(dtype=tf.float32, shape=[], container=name, shared_name="v")
            for name in "ab"
        )
        before = weight.read_value()
        with tf.control_dependencies([before]):
            writes = [weight.assign(before * 2), total.assign_add(1.0)]
        writes.append(tf.raw_ops.AssignVariableOp(resource=a, value=before))
        writes.append(tf.raw_ops.AssignVariableOp(resource=b, value=1000.0))
        a, b = (tf.raw_ops.ReadVariableOp(resource=v, dtype=tf.float32) for v in (a, b))
        outputs = {"y": x * weight + a + b, "total": v1.assign_add(total, x)}
        signature = v1.saved_model.predict_signature_def({"x": x}, outputs)
        builder = v1.saved_model.Builder(str(folder))
        builder.add_meta_graph_and_variables(
            session, ["serve"], {"serving_default": signature}, main_op=tf.group(writes)
        )
        builder.save(as_text=True)


class Preprocessing(tf.Module):
    def __init__(self, words):
        line = tf.lookup.TextFileIndex
        self.ids = tf.lookup.StaticHashTable(
            tf.lookup.TextFileInitializer(
                words, tf.string, line.WHOLE_LINE, tf.int64, line.LINE_NUMBER
            ),
            -1,
        )
        self.prices = tf.lookup.experimental.MutableHashTable(tf.int64, tf.float32, 0.0)
        self.prices.insert(np.int64([0, 1, 2]), [0.5, 20.0, 300.0])
        self.stock = tf.Variable([0, 0, 0], name="stock")

    @tf.function(input_signature=[tf.TensorSpec([None], tf.string, "records")])
    def serve(self, records):
        wanted = {
            "tags": tf.io.VarLenFeature(tf.int64),
            "more": tf.io.VarLenFeature(tf.int64),
            "text": tf.io.FixedLenFeature([], tf.string),
        }
        text = tf.cond(
            tf.size(records) > 0,
            lambda: tf.io.parse_example(records, wanted)["text"],
            lambda: records,
        )
        ids = self.ids.lookup(tf.strings.split(text).to_tensor(), name="ids")
        return {"total": tf.reduce_sum(self.prices.lookup(ids), 1)}

    @tf.function(input_signature=[tf.TensorSpec([None], tf.string, "text")])
    def by_rows(self, text):
        ids = self.ids.lookup(tf.strings.split(text))
        sums = tf.map_fn(
            lambda row: tf.cumsum(row)[1:],
            ids,
            fn_output_signature=tf.RaggedTensorSpec([None], tf.int64, 0),
        )
        return {"sums": sums.to_tensor(-9)}

    @tf.function(input_signature=[tf.TensorSpec([], tf.int32, "at")])
    def restock(self, at):
        self.stock[1:].assign([5, 6])
        return {"stock": tf.identity(self.stock.scatter_nd_add([[at]], [10]))}


def write_preprocessing(folder):
    with tempfile.TemporaryDirectory() as scratch:
        Path(scratch, "words.txt").write_text("bread\nwine\ngold\n")
        with contextlib.chdir(scratch):  # The model keeps the path.
            module = Preprocessing("words.txt")
            signatures = {
                "serving_default": module.serve,
                "by_rows": module.by_rows,
                "restock": module.restock,
            }
            tf.saved_model.save(module, str(folder), signatures)
    (folder / "fingerprint.pb").unlink()


for name, write in [
    ("preprocessing", write_preprocessing),
    ("version_1", write_version_1),
    ("version_2", write_version_2),
    ("customised", write_customised),
    ("init_op", write_init_op),
]:
    shutil.rmtree(HERE / name, ignore_errors=True)
    write(HERE / name)
