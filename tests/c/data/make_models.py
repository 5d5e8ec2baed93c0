"""Writes the models beside this file. Their weights are eighths, so that sums are exact."""

import shutil
from pathlib import Path

import numpy as np
import tensorflow as tf
from tensorflow.python.framework.convert_to_constants import convert_variables_to_constants_v2

HERE = Path(__file__).parent
IMAGES = tf.TensorSpec([None, 4, 4, 1], tf.float32, name="images")


def eighths(*shape: int) -> tf.Variable:
    values = (np.arange(np.prod(shape)) * 5 % 13 - 6) / 8
    return tf.Variable(values.reshape(shape), dtype=tf.float32)


class Classifier(tf.Module):
    def __init__(self) -> None:
        self.filter = eighths(3, 3, 1, 2)
        self.weights = eighths(8, 3)
        self.bias = eighths(3)
        self.labels = tf.Variable(["cat", "a label that is too long to lie in its string", "dog"])

    def logits(self, images: tf.Tensor) -> tf.Tensor:
        edges = tf.nn.relu(tf.nn.conv2d(images, self.filter, 1, "SAME"))
        features = tf.reshape(tf.nn.max_pool2d(edges, 2, 2, "VALID"), [-1, 8])
        return tf.identity(features @ self.weights + self.bias, name="logits")

    @tf.function(input_signature=[IMAGES])
    def serve(self, images: tf.Tensor) -> dict[str, tf.Tensor]:
        logits = self.logits(images)
        return {"label": tf.gather(self.labels, tf.argmax(logits, 1)), "logits": logits}

    @tf.function(input_signature=[tf.TensorSpec([], tf.int32, name="steps")])
    def train(self, steps: tf.Tensor) -> tf.Tensor:
        for _ in tf.range(steps):
            self.bias.assign_add([0.0, 4.0, 0.0])
        return self.bias


def write_version_1(folder: Path) -> None:
    v1 = tf.compat.v1
    with tf.Graph().as_default(), v1.Session() as session:
        x = v1.placeholder(tf.float32, [None], name="x")
        scale = v1.Variable([0.5, 2.0], name="scale", use_resource=False)
        session.run(scale.initializer)
        y = tf.multiply(x, scale, name="y")
        v1.saved_model.simple_save(session, str(folder), {"x": x}, {"y": y})


def main() -> None:
    for name in ("version_1", "version_2"):
        shutil.rmtree(HERE / name, ignore_errors=True)
    write_version_1(HERE / "version_1")
    model = Classifier()
    signatures = {"serving_default": model.serve, "train": model.train}
    tf.saved_model.save(model, str(HERE / "version_2"), signatures)
    (HERE / "version_2/fingerprint.pb").unlink()
    frozen = convert_variables_to_constants_v2(
        tf.function(lambda images: tf.nn.softmax(model.logits(images))).get_concrete_function(
            IMAGES
        )
    )
    (HERE / "frozen.pb").write_bytes(frozen.graph.as_graph_def().SerializeToString())


main()
