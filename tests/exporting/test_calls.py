"""An exported package does what NumPy does, or raises."""

import concurrent.futures
import gc
import sys
from typing import NamedTuple

import numpy as np
import pytest
from models import floats, model_of

import fusile

pytestmark = pytest.mark.needs("cc", "ar")

RNG = np.random.default_rng(0)
TABLE, SCALE = np.arange(24.0).reshape(3, 8)[::-1, ::2], 2.5
LAYOUTS = {
    "dense": lambda x: x,
    "transposed": lambda x: x.T,
    "backwards": lambda x: x[::-1, ::-2],
    "part": lambda x: x[1:, 1:],
}


def centre(x, bias):
    return x - x.sum(axis=0) / 4 + bias


def blur(u, steps):
    for _ in range(steps):
        u[1:] = 0.5 * (u[1:] + u[:-1])
    return u


def add_into(out, x):
    out += x


def tail(x):
    y = x * 2
    return x[1:], y, y[::-1]


def mark_first(x):
    x.ravel()[0] = -1


def total(x):
    result = 0
    for each in x:
        result += each
    return result


def pick(x, i):
    return x[i]


def power(a, n):
    result = 1
    for _ in range(n):
        result *= a
    return result


def fibonacci(n):
    if n < 0:
        raise ValueError("n is negative")
    return n if n < 2 else fibonacci(n - 1) + fibonacci(n - 2)


def describe(x, negate, nothing):
    return {"x": -x if negate else +x, "rest": [len(x), 1.5, nothing]}


def project(x):
    return x @ TABLE * SCALE, TABLE


class Line(NamedTuple):
    slope: float
    cut: float


def fit(y, scale=2.0, shift=None):
    return Line((y[-1] - y[0]) * scale, y[0])


def numbers(half, wide, flag, whole):
    return half + half, wide * 1j, not flag, whole


def depth(n):
    return 0 if n == 0 else depth(n - 1) + np.full((8, 8), n)[n % 8, n % 7]


def square(n):
    return np.ones((n, n))


@pytest.fixture(scope="module")
def library(exported):
    matrix, row = np.ones((3, 3)), np.ones(3)
    return exported(
        {
            centre: [(matrix, row)],
            blur: [(matrix, 2)],
            add_into: [(row, row.copy())],
            tail: [(matrix,)],
            mark_first: [(matrix,)],
            total: [(row,), (row.astype(np.int8),)],
            pick: [(row, 0)],
            power: [(2, 3)],
            fibonacci: [(3,)],
            describe: [(row, False, None)],
            fusile.jit(project, threads=1): [(matrix,)],
            fit: [(row, 1.0, None)],
            numbers: [(np.float16(1), 1j, True, np.ones(()))],
            depth: [(3,)],
            square: [(2,)],
        }
    )


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("shape", [(3, 3), (1, 1), (0, 4), (4, 0), (2, 9), (500, 300)])
def test_sizes_and_strides_are_free(library, shape, layout):
    whole = RNG.random(shape)
    x = LAYOUTS[layout](whole)
    for bias in (RNG.random(x.shape[1]), RNG.random(1)):
        np.testing.assert_allclose(library.centre(x, bias=bias), centre(x, bias), atol=1e-11, strict=True)
    wanted = whole.copy()
    blur(LAYOUTS[layout](wanted), 3)
    assert library.blur(x, 3) is x
    np.testing.assert_array_equal(whole, wanted)


def test_broadcast_and_unaligned_arguments(library):
    unaligned = np.zeros(33, np.uint8)[1:].view(np.float64)
    library.add_into(unaligned, np.broadcast_to(2.0, 4))
    assert unaligned.tolist() == [2, 2, 2, 2]


@pytest.mark.parametrize("layout", LAYOUTS)
def test_views_share_memory_and_keep_it(library, layout):
    x = LAYOUTS[layout](RNG.random((200, 120)))
    wanted, (view, doubled, reverse) = tail(x.copy()), library.tail(x)
    assert np.shares_memory(view, x) and np.shares_memory(doubled, reverse)
    del x, doubled
    gc.collect()
    library.tail(np.zeros(reverse.shape))  # which would take the freed memory
    np.testing.assert_array_equal(view, wanted[0])
    np.testing.assert_array_equal(reverse, wanted[2])


@pytest.mark.parametrize("layout", LAYOUTS)
def test_no_copy_stands_in_where_the_function_could_tell(library, layout):
    got, wanted = np.zeros((4, 4)), np.zeros((4, 4))
    mark_first(LAYOUTS[layout](wanted))
    library.mark_first(LAYOUTS[layout](got))
    np.testing.assert_array_equal(got, wanted)


@pytest.mark.parametrize(
    "function, arguments",
    [
        (total, [np.arange(5.0)]),
        (total, [np.zeros(0)]),
        (total, [np.arange(5, dtype=np.int8)]),
        (pick, [np.arange(9.0), -2]),
        (power, [3, 30]),
        (power, [2**40, 1]),
        (fibonacci, [20]),
        (describe, [np.arange(5.0), True, None]),
        (describe, [np.arange(5.0), False, None]),
        (fit, [np.arange(3.0)]),
        (numbers, [np.float16(1.5), 2 - 1j, False, np.array(3.0)]),
        (depth, [700]),
        (project, [np.arange(15.0).reshape(5, 3)]),
    ],
)
def test_results_have_pythons_types(library, function, arguments):
    assert repr(getattr(library, function.__name__)(*arguments)) == repr(function(*arguments))


def test_no_reference_is_lost_or_kept(library, tmp_path):
    things = np.ones((3, 3)), np.memmap(tmp_path / "x", float, "w+", shape=(3, 3)), np.dtype(float)
    gc.collect()
    before = [*map(sys.getrefcount, things)]
    for place in 0, 1:
        library.tail(things[place])
        library.blur(things[place], 1)
        with pytest.raises(TypeError):
            library.total(things[place])
    gc.collect()
    assert [*map(sys.getrefcount, things)] == before


def test_the_librarys_own_arrays_are_read_only(library):
    assert not library.project(np.ones((2, 3)))[1].flags.writeable


@pytest.mark.parametrize(
    "name, arguments, error, words",
    [
        ("total", [np.ones(3, np.float32)], TypeError, r"takes \(x: float64\[:\]\) or \(x: int8\[:\]\)"),
        ("total", [np.ones((3, 3))], TypeError, "takes"),
        ("total", [np.ones(3, ">f8")], TypeError, "dtype >f8"),
        ("total", [np.ma.ones(3)], TypeError, "MaskedArray"),
        ("total", [[1.0]], TypeError, "list"),
        ("power", [2.0, 3], TypeError, r"takes \(a: int, n: int\)"),
        ("power", [2**70, 1], OverflowError, None),
        ("power", [3, 50], RuntimeError, r"test_calls.py:\d+: only Python could go on"),
        ("centre", [np.ones((2, 3)), np.ones(2)], ValueError, "broadcast"),
        ("pick", [np.ones(4), 7], IndexError, "index 7 is out of bounds for axis 0 with size 4"),
        ("fibonacci", [-1], ValueError, "n is negative"),
        ("fibonacci", [10**6], RuntimeError, "recursion depth|only Python"),
        ("square", [2**27], MemoryError, "not enough memory"),
        ("centre", [np.broadcast_to(1.0, (2**27, 2**27)), np.ones(1)], MemoryError, "not enough memory"),
        ("add_into", [np.broadcast_to(1.0, 3), np.ones(3)], ValueError, "read-only"),
    ],
)
def test_bad_input_raises(library, name, arguments, error, words):
    with pytest.raises(error, match=words):
        getattr(library, name)(*arguments)


def test_overlap_is_refused_before_any_write(library):
    x = np.arange(8.0)
    itself = np.lib.stride_tricks.as_strided(x, (4,), (0,))
    for arguments in [(x[1:], x[:-1]), (x, x[::-1]), (x[::2], x[:4]), (itself, np.ones(4))]:
        with pytest.raises(ValueError, match="overlap"):
            library.add_into(*arguments)
    assert x.tolist() == list(range(8))


def test_threads_call_at_once(library):
    arrays, bias = [RNG.random((600, 400)) for _ in range(4)], np.ones(400)
    wanted = [library.centre(each, bias) for each in arrays]
    with concurrent.futures.ThreadPoolExecutor(4) as pool:
        got = list(pool.map(library.centre, arrays * 10, [bias] * 40))
    assert all(map(np.array_equal, got, wanted * 10))


def test_a_model(exported, tmp_path):
    weights, feed = {"w": floats(40, 50), "b": floats(50)}, {"x": floats(1, 40)}
    model = model_of("p = MatMul(x, w) s = Add(p, b) y = Relu(s)", feed, weights)
    model.graph.input[0].type.tensor_type.shape.dim[0].dim_param = "batch"
    (path := tmp_path / "one-layer.onnx").write_bytes(model.SerializeToString())
    layer = exported({path: [feed]}).one_layer
    for x in (floats(1, 40), floats(300, 40), floats(40, 7).T):
        (y,) = layer(x=x)
        np.testing.assert_allclose(y, np.maximum(x @ weights["w"] + weights["b"], 0), atol=1e-4, strict=True)
    with pytest.raises(ValueError, match="axis 1 of x must have 40 items, not 41"):
        layer(floats(2, 41))
