import inspect
import operator
import pickle
from xml.etree import ElementTree

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import weir
from weir import ops
from weir.errors import InvalidArgumentError, NotFoundError

ARITHMETIC = ["add", "sub", "mul", "truediv", "floordiv", "mod", "pow", "matmul", "lt", "ge"]


@pytest.mark.parametrize("name", ARITHMETIC)
def test_operators_compute_what_numpys_do(name, graph, evaluate, random):
    apply, a, b = getattr(operator, name), abs(random(3, 3)), random(3, 3)
    x, y = weir.const(graph, a), weir.const(graph, b)
    for result in (apply(x, y), apply(x, b), apply(a, y), apply(x, b.tolist())):
        assert_allclose(evaluate(result), apply(a, b), rtol=1e-5, atol=1e-6, strict=True)


@pytest.mark.parametrize("dtype", [bool, np.int32, np.uint8])
def test_bitwise_operators_take_bools_and_integers(dtype, graph, evaluate):
    a, b = np.array([0, 1, 6, 0]).astype(dtype), np.array([1, 1, 3, 0]).astype(dtype)
    x = weir.const(graph, a)
    assert_array_equal(evaluate((x & b) | (b ^ ~x)), (a & b) | (b ^ ~a), strict=True)


@pytest.mark.parametrize(
    "compute",
    [
        lambda x: x[1],
        lambda x: x[-1, ::-2],
        lambda x: x[None, ..., 1:3],
        lambda x: x[:, np.int64(1), None],
        lambda x: x[()],
        lambda x: x.sum(),
        lambda x: x.mean(1, keepdims=True),
        lambda x: x.max((0, -1)),
        lambda x: x.reshape(4, -1).T,
        lambda x: x.reshape((6, 4)) @ x[0, 0],
        lambda x: x[0, :, 0] @ x,
        lambda x: x.transpose(1, 0, 2),
        lambda x: (2 - abs(-x)).astype(np.int32),
    ],
)
def test_indexing_and_methods_follow_numpy(compute, graph, evaluate, random):
    array = random(2, 3, 4)
    result = compute(weir.const(graph, array))
    assert result.shape == compute(array).shape
    assert_allclose(evaluate(result), compute(array), rtol=1e-5, atol=1e-6, strict=True)


def test_an_index_or_a_size_may_be_computed(graph, random):
    x, i = weir.placeholder(graph, "x", np.float32), weir.placeholder(graph, "i", np.int32, [])
    array = random(3, 4)
    row, folded = weir.Session(graph).run({x: array, i: 2}, [x[i, 1:i], x.reshape(i, -1)])
    assert_array_equal(row, array[2, 1:2])
    assert_array_equal(folded, array.reshape(2, -1))
    filled, scalar = weir.Session(graph).run({i: 2}, [ops.fill([i, 3], 7), ops.reshape([i], [])])
    assert (filled.tolist(), scalar.shape) == ([[7] * 3] * 2, ())


def test_an_output_is_a_key_and_has_no_value(graph):
    x = weir.placeholder(graph, "x", "float32", [None, 3])
    assert {x: 1}[graph["x"]] == 1 and x != x + 0 and x.graph == graph
    assert (x.name, x.dtype, x.shape) == ("x", np.float32, (None, 3))
    for use in (bool, list):
        with pytest.raises(TypeError, match="no value"):
            use(x)


def test_builders_follow_the_schemas(graph, evaluate, random):
    array = random(1, 4, 4, 2)
    x = weir.const(graph, array)
    pooled = ops.max_pool(x, ksize=[1, 2, 2, 1], strides=[1, 2, 2, 1], padding="VALID", name="p")
    assert_array_equal(evaluate(pooled), array.reshape(1, 2, 2, 2, 2, 2).max((2, 4)))
    assert (pooled.node.op, pooled.node.attrs["data_format"]) == ("MaxPoolV2", "NHWC")
    assert_array_equal(evaluate(ops.concat([x, array], -1)), np.concatenate([array] * 2, -1))
    values, indices = ops.top_k(weir.const(graph, [3.0, 9.0, 5.0]), 2)
    assert (evaluate(values).tolist(), evaluate(indices).tolist()) == ([9, 5], [1, 2])
    assert evaluate(ops.random_uniform([5], dtype=np.float64, graph=graph)).shape == (5,)
    assert evaluate(ops.string_lower(weir.const(graph, "Ab"))) == b"ab"


def test_every_builder_has_defaults_that_its_op_takes():
    builders = [f for f in vars(ops).values() if inspect.isfunction(f)]
    assert len(builders) > 300
    graph = weir.Graph()
    given = {"Operand": weir.placeholder(graph, "x", "float32"), "DTypeLike": "float32"}
    given |= {"int": 1, "float": 1.0, "bool": False, "str": "", "Shape": None, "ArrayLike": 1}
    for builder in builders:
        needed = {
            name: [] if parameter.annotation.startswith("Sequence") else given[parameter.annotation]
            for name, parameter in inspect.signature(builder).parameters.items()
            if parameter.default is parameter.empty
        }
        try:
            builder(**needed)
        except InvalidArgumentError as error:
            assert "is of the kind" not in str(error) and "has no attribute" not in str(error)


def test_a_builders_error_is_raised_at_once_and_leaves_the_graph_usable(graph):
    x = weir.placeholder(graph, "x", np.float32, [2, 3])
    with pytest.raises(InvalidArgumentError, match=r"test_graphs.py:\d+.*\[2,3\]"):
        x @ x
    with pytest.raises(InvalidArgumentError, match="'alpha' is of the kind float"):
        ops.leaky_relu(x, alpha="steep")
    with pytest.raises(NotFoundError, match="No tensor 'y'"):
        graph["y"]
    assert "x" in pickle.loads(pickle.dumps(graph))


def test_an_error_in_a_run_names_the_line_that_made_the_node(graph):
    ids = weir.placeholder(graph, "ids", np.int32, [None])
    line = inspect.currentframe().f_lineno + 1
    rows = weir.nn.Embedding("words", 3, 2)(ids)
    with pytest.raises(InvalidArgumentError, match=rf"\(test_graphs.py:{line}\)") as raised:
        weir.Session(graph).run({ids: [7]}, [rows])
    assert pickle.loads(pickle.dumps(raised.value)).args == raised.value.args


def test_scopes_name_and_order_nodes(graph):
    counter = weir.variable(graph, "counter", 0)
    with graph.name_scope("outer"), graph.after([weir.assign_add(counter, 5)]):
        read = ops.identity(counter, name="read")
    session = weir.Session(graph)
    assert (read.name, session.run({}, [read])[0], (counter + 0).name) == ("outer/read", 5, "AddV2")
    session.set_variable(counter, 2)
    assert session.store["counter"] == 2 and session.store.names() == ["counter"]


def test_branches_and_loops(graph):
    n = weir.placeholder(graph, "n", np.int32, [])
    one = weir.const(graph, 1)
    _, factorial = weir.while_loop([one, one], lambda i, f: i <= n, lambda i, f: (i + 1, f * i))
    (sign,) = weir.cond(n > 3, lambda: n * 0 + 1, lambda: [-one])
    (picked,) = weir.case(n, [lambda: one, lambda: n * 10])
    assert weir.Session(graph).run({n: 5}, [factorial, sign, picked]) == [120, 1, 50]
    with pytest.raises(ZeroDivisionError):
        weir.cond(n > 0, lambda: n, lambda: 1 / 0)
    assert weir.Session(graph).run({n: 2}, [n + sign]) == [1]


def test_gradients_and_replacement(graph, random):
    x, array = weir.placeholder(graph, "x", np.float32, [3]), random(3)
    y = ops.identity(ops.sin(x, name="sine") * x, name="y")
    (slope,) = weir.Session(graph).run({x: array}, weir.gradients(y, [x]))
    assert_allclose(slope, np.cos(array) * array + np.sin(array), rtol=1e-5)
    changed = graph.replace([(graph["sine"], x + 1)])
    assert_allclose(weir.Session(changed).run({"x": array}, ["y"])[0], (array + 1) * array)


def test_graphs_and_profiles_draw_themselves(graph, random, tmp_path):
    x = weir.placeholder(graph, "x", np.float32, [None, 4])
    y = ops.softmax(x @ random(4, 4) + x, name="odds")
    profile = weir.Session(graph).compile([x], [y]).profile(random(2, 4), runs=2)
    for drawn in (graph, profile):
        svg = ElementTree.fromstring(drawn._repr_svg_())
        assert "Softmax" in "".join(svg.itertext())
    assert [step.node for step in profile.steps][-1] == "odds"
    profile.save_trace(tmp_path / "trace.json")
    assert "odds" in (tmp_path / "trace.json").read_text()
