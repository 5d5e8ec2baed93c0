"""Writes the SavedModels beside this file. They are from TensorFlow 2.22."""

import shutil
from pathlib import Path

import numpy as np
import tensorflow as tf

HERE = Path(__file__).parent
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


for name, write in [("version_1", write_version_1), ("version_2", write_version_2)]:
    shutil.rmtree(HERE / name, ignore_errors=True)
    write(HERE / name)
