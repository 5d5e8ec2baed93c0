import gc
import resource

import ml_dtypes
import numpy as np
import pytest
from numpy.testing import assert_array_equal

import weir
from weir.errors import InvalidArgumentError

DTYPES = [
    *("bool", "int8", "int16", "int32", "int64", "uint8", "uint16", "uint32", "uint64"),
    *("float16", "float32", "float64", "complex64", ml_dtypes.bfloat16, np.longlong),
]


def echo(value, dtype):
    graph = weir.Graph()
    x = weir.placeholder(graph, "x", dtype)
    return weir.Session(graph).run({"x": value}, [weir.ops.identity(x)])[0]


class Foreign:
    """Another library's array, which has nothing but DLPack."""

    def __init__(self, array):
        self.__dlpack__ = array.__dlpack__
        self.__dlpack_device__ = array.__dlpack_device__


class OldForeign:
    def __init__(self, array):
        self.__dlpack__ = lambda stream=None: array.__dlpack__()
        self.__dlpack_device__ = array.__dlpack_device__


@pytest.mark.parametrize("dtype", DTYPES)
def test_an_array_of_any_dtype_passes_with_no_copy(dtype):
    array = np.arange(6).reshape(2, 3).astype(dtype)
    result = echo(array, dtype)
    assert result.dtype == array.dtype
    assert_array_equal(result, array)
    assert np.shares_memory(result, array)
    assert not result.flags.writeable


@pytest.mark.parametrize("wrap", [Foreign, OldForeign])
def test_dlpack_passes_with_no_copy(wrap, random):
    array = random(2, 3)
    assert np.shares_memory(echo(wrap(array), np.float32), array)


@pytest.mark.parametrize("wrap", [np.asarray, Foreign])
def test_a_strided_array_is_converted(wrap, random):
    array = random(4, 6)
    for view in (array.T, array[::-1, 1::2], np.broadcast_to(array[0], (3, 6)), array[:0].T):
        assert_array_equal(echo(wrap(view), np.float32), view)


def test_other_byte_orders_and_alignments_are_converted():
    assert_array_equal(echo(np.array([1, 2], ">i4"), np.int32), [1, 2])
    unaligned = np.frombuffer(b"\0" + np.float64([1.5, 2.5]).tobytes(), np.float64, offset=1)
    assert_array_equal(echo(unaligned, np.float64), [1.5, 2.5])


def test_pythons_own_numbers_take_the_dtype_of_the_input():
    assert_array_equal(echo([[1, 2.5]], np.float32), np.float32([[1, 2.5]]), strict=True)
    assert_array_equal(echo(200, np.uint8), np.uint8(200), strict=True)
    assert_array_equal(echo([], np.int64), np.int64([]), strict=True)
    assert_array_equal(echo(np.float32(2), np.float32), np.float32(2), strict=True)


@pytest.mark.parametrize(
    ("value", "dtype", "cause"),
    [
        (np.zeros(2), np.float32, "float64"),
        (Foreign(np.zeros(2, np.int32)), np.int64, "int32"),
        ([1.5], np.int32, "float64"),
        ([300], np.uint8, "300"),
        (-1, np.uint32, "-1"),
        ([np.int64([1, 1 << 40])], np.int32, str(1 << 40)),
        ([[1], [2, 3]], np.float32, "inhomogeneous"),
        (["a"], np.float32, "string"),
        ([1], "string", "1"),
        (None, np.float32, "None"),
        (np.zeros(2, np.complex128), np.complex64, "complex128"),
    ],
)
def test_a_wrong_value_is_an_error_that_names_the_input(value, dtype, cause):
    with pytest.raises(InvalidArgumentError, match=f"'x'.*{cause}"):
        echo(value, dtype)


def test_strings_go_in_as_text_or_bytes_and_come_out_as_bytes():
    wanted = ["é".encode(), b"ab"]
    for value in (["é", b"ab"], np.array(["é", "ab"]), np.array(wanted), np.array(wanted, object)):
        assert echo(value, "string").tolist() == wanted
    assert echo([b"a\0"], str).tolist() == [b"a\0"]


def test_a_fetch_is_writable_unless_something_else_sees_it(graph, random):
    y = weir.placeholder(graph, "x", np.float32) * 2
    session, feeds = weir.Session(graph), {"x": random(3)}
    assert session.run(feeds, [y])[0].flags.writeable
    constant = weir.const(graph, [1.0])
    assert not any(a.flags.writeable for a in session.run(feeds, [y, y.reshape(-1), constant]))


def test_results_outlive_their_feeds_and_their_session():
    graph = weir.Graph()
    x = weir.placeholder(graph, "x", np.float32)
    session = weir.Session(graph)
    results = [
        session.run({x: wrap(np.full(1 << 20, 3, np.float32))}, [x.reshape(2, -1), x * 2])
        for wrap in (np.asarray, Foreign)
    ]
    del graph, x, session
    gc.collect()
    litter = [np.zeros(1 << 20, np.float32) + 9 for _ in range(4)]
    assert all((view == 3).all() and (made == 6).all() for view, made in results) and litter


def test_fetches_can_be_written_into_the_callers_arrays(graph, random):
    x = weir.placeholder(graph, "x", np.float32)
    plan, fed = weir.Session(graph).compile([x], [x + 1]), random(2, 2)
    for runner, wrap in ((plan, np.asarray), (plan.bind([(2, 2)]), Foreign)):
        out = np.zeros((2, 2), np.float32)
        runner.run(fed, out=[wrap(out)])
        assert_array_equal(out, fed + 1)
        with pytest.raises(InvalidArgumentError, match="contiguous"):
            runner.run(fed, out=[wrap(out.T)])
    with pytest.raises(InvalidArgumentError, match="takes 1 array, not 2"):
        plan.run(fed, fed)


def test_many_runs_leak_nothing(graph):
    x, text = weir.placeholder(graph, "x", np.float32), weir.placeholder(graph, "text", str)
    session, fetches = weir.Session(graph, threads=1), [x * 2, x, text]
    array = np.ones((8, 8), np.float32)
    values = [array, array.T, Foreign(array), [1.0], [1, [2]]]

    def resident_after(runs):
        for run in range(runs):
            try:
                session.run({x: values[run % 5], "text": ["a" * 40]}, fetches)
            except InvalidArgumentError:
                assert run % 5 == 4
        with open("/proc/self/statm") as status:
            return int(status.read().split()[1]) * resource.getpagesize()

    before = resident_after(5000)
    # The least that could leak, 16 bytes in every fifth run, would come to more.
    assert resident_after(100_000) - before < 300_000
