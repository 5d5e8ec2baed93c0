import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import weir
from weir import nn, ops


@pytest.fixture
def model(graph):
    """Two frozen layers, from "x" to "y"."""
    x = weir.placeholder(graph, "x", np.float32, [None, 64])
    y = nn.Dense("second", 32)(ops.relu(nn.Dense("first", 64)(x)))
    return weir.freeze(weir.Session(graph), [x], {"y": y})


def test_a_step_follows_its_rate(graph):
    w = weir.variable(graph, "w", [1.0, 2.0])
    step = nn.minimize((w * w).sum(), nn.Sgd(lambda step: 0.1 / (step + 1)))
    session = weir.Session(graph)
    for _ in range(2):
        assert session.run(targets=[step]) == []
    assert_allclose(session.store["w"], np.array([1, 2]) * 0.8 * 0.9, rtol=1e-6)


@pytest.mark.parametrize(
    "optimizer",
    [
        nn.Sgd(0.1, momentum=0.9),
        nn.Adam(nn.warmup(2, nn.cosine_decay(0.05, 100))),
        nn.AdamW(nn.step_decay(0.05, 0.5, [20]), weight_decay=0.1),
    ],
)
def test_a_network_learns(optimizer, graph, random):
    images, labels = random(8, 6, 6, 1), np.arange(8) % 2
    x = nn.Conv2D("conv", 4, 3, padding="same")(weir.const(graph, images))
    x = nn.max_pool(ops.relu(nn.BatchNorm("norm")(x)), 2)
    logits = nn.Dense("out", 2)(nn.Dropout("drop", 0.1)(nn.flatten(x)))
    loss = nn.softmax_cross_entropy(logits, weir.const(graph, labels))
    plan = weir.Session(graph).compile([], [loss], [nn.minimize(loss, optimizer, clip_norm=1)])
    losses = [plan.run()[0] for _ in range(40)]
    assert losses[-1] < losses[0] / 4


def test_layers_take_their_options(graph, evaluate, random):
    def counting(graph, name, dtype, shape):
        return weir.const(graph, np.arange(np.prod(shape), dtype=dtype).reshape(shape))

    ids = weir.const(graph, [[2, 0]])
    x = nn.Embedding("words", 3, 4, initializer=counting)(ids)
    assert_array_equal(evaluate(x), [[[8, 9, 10, 11], [0, 1, 2, 3]]])
    assert_array_equal(evaluate(nn.Dense("sum", 1, initializer=nn.filled(1))(x)), [[[38], [6]]])
    attended = nn.Attention("heads", 8, 2, causal=True, rotary_base=100)(nn.RmsNorm("norm")(x))
    outputs, (h, _) = nn.Lstm("lstm", 5)(attended)
    assert_array_equal(evaluate(outputs)[:, -1], evaluate(h))
    images = weir.const(graph, random(1, 4, 6, 2))
    assert nn.Conv2D("c", 3, (1, 3), strides=2, padding=(0, 0, 1, 0))(images).shape == (1, 2, 3, 3)


def test_training_goes_on_from_a_checkpoint(graph, tmp_path):
    w = weir.variable(graph, "w", 3.0)
    step = nn.minimize(w * w, nn.Adam(0.1))
    first, second = weir.Session(graph), weir.Session(graph)
    first.run(targets=[step])
    weir.save_checkpoint(first, tmp_path / "saved", {"epoch": "1"})
    assert weir.restore_checkpoint(second, tmp_path / "saved") == {"epoch": "1"}
    for session in (first, second):
        session.run(targets=[step])
    assert first.store["w"] == second.store["w"] < 2.85


@pytest.mark.parametrize("name", ["model.onnx", "model.pb", "model.pbtxt"])
def test_a_saved_model_loads(name, model, random, tmp_path):
    weir.save(model, tmp_path / name)
    feeds = {"x": random(2, 64)}
    (wanted,) = weir.Session(model).run(feeds)
    kind = name.split(".")[1]
    for loaded in (weir.load(tmp_path / name), weir.loads(weir.dumps(model, kind), kind)):
        assert_allclose(weir.Session(loaded).run(feeds, ["y"])[0], wanted, atol=1e-6)


def test_a_missing_file_is_named(tmp_path):
    with pytest.raises(weir.errors.NotFoundError, match="absent.onnx"):
        weir.load(tmp_path / "absent.onnx")


def test_lora_trains_only_adapters_and_merges_them(model, random, tmp_path):
    assert [w.value.shape for w in nn.weights(model)] == [(64, 64), (64,), (64, 32), (32,)]
    tuned = nn.add_lora(model, exclude="second", rank=2)
    assert [v.shape for v in tuned.trainable_variables] == [(64, 2), (2, 64)]
    loss = (tuned["y"] ** 2).mean()
    step, feeds = nn.minimize(loss, nn.Adam(0.01)), {"x": random(4, 64)}
    session, other = weir.Session(tuned), weir.Session(tuned)
    losses = [session.run(feeds, [loss], [step])[0] for _ in range(20)]
    assert losses[-1] < losses[0] / 2
    nn.save_adapters(session, tmp_path / "adapters")
    nn.restore_adapters(other, tmp_path / "adapters")
    merged = weir.Session(weir.freeze(other, ["x"], ["y"]))
    assert_allclose(merged.run(feeds)[0], session.run(feeds, ["y"])[0], atol=1e-5)
    assert len(nn.make_trainable(model, ["first"]).trainable_variables) == 2


def test_quantising_shrinks_a_model_and_tells_what_it_loses(model, random):
    session, feeds = weir.Session(model), {"x": random(4, 64)}
    quantized = weir.quantize(session, weights="int8", samples=[feeds])
    assert len(weir.dumps(quantized.graph, "pb")) < len(weir.dumps(model, "pb")) / 2
    assert len(quantized.errors) == 2 and all(0 < e < 0.02 for e in quantized.errors.values())
    assert_allclose(weir.Session(quantized.graph).run(feeds)[0], session.run(feeds)[0], atol=0.03)


def test_events_reach_their_file(tmp_path):
    events = weir.EventWriter(tmp_path / "logs")
    events.scalar("the loss", 1, 0.5)
    events.histogram("the weights", 1, [1.0, 2.0])
    assert b"the loss" in events.path.read_bytes() and b"the weights" in events.path.read_bytes()
