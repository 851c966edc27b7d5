"""Attributes of arrays, views that rearrange them, and joins."""

import re

import numpy as np
import pytest
from agreement import assert_agrees, assert_raises
from samples import LAYOUTS, layouts, sample

import fusile


def test_attributes():
    def read(values):
        return [(x.shape, x.ndim, x.size, x.dtype, x.itemsize, x.nbytes, x.T, x.real, x.imag) for x in values]

    assert_agrees(
        read, (sample((9, 10), "c8"), sample(0, "i2"), np.array(1j), np.float32(2), np.complex64(1j))
    )


def test_attributes_of_a_selection():
    def read(a):
        chosen = a[a[:, 0] > 0]
        return chosen.shape, chosen.size, chosen.ndim, chosen.dtype, len(chosen), chosen.nbytes

    assert_agrees(read, sample((20, 9)))


def test_functions_of_shape_and_type():
    def ask(a, n):
        sizes = np.shape(a), np.ndim(n), np.size(a, -1), np.size([[1, n]]), np.shape(n)
        kinds = np.result_type(a, n), np.result_type(a, 1j), np.dtype("i2"), np.iscomplexobj(a)
        return sizes, kinds, np.finfo(a.dtype).eps, np.iinfo(np.int8).min, np.issubdtype(a.dtype, np.floating)

    assert_agrees(ask, sample((9, 10), "f4"), 3)


def test_parts_of_complex_arrays_are_views():
    def update(z, x):
        z.real[::2] = 1
        np.imag(z)[1] += 2
        return z.conj(), x.conj(), z[0].conjugate(), complex(z[1]).conjugate(), np.real([1j]), np.imag(2.5)

    assert_agrees(update, sample(10, "c16"), sample(3))


def test_item():
    def items(a, flags):
        return a[0, 0].item(), a[:1, :1].item(), a.item(13), a.item(2, -1), a.item((1, 1)), flags[0].item()

    assert_agrees(items, sample((9, 10), "f4").T, sample(3, "?"))


@pytest.mark.parametrize("layout", LAYOUTS)
def test_reshapes_are_views_where_numpys_are(layout):
    def reshapes(a):
        n = len(a)
        shaped = a.reshape(-1), a.reshape(n, -1), a.reshape((-1, 2, 6)), np.reshape(a, (-1, n), order="F")
        flat = a.ravel(), a.ravel("F"), a.flatten(), np.ravel(a[0, 0]), a.flatten("F")
        return shaped, flat, a.reshape(a.shape, copy=True), a[:0].reshape(3, 0), a[:1, :1, :1].reshape(())

    assert_agrees(reshapes, layouts((9, 10, 12))[layout])


def test_moving_axes():
    def move(a):
        transposed = a.transpose(), a.transpose(1, 0, 2), np.transpose(a, [2, 0, -2]), a.mT, a.swapaxes(0, -1)
        moved = np.moveaxis(a, 0, -1), np.moveaxis(a, (0, 1), (2, 0)), a.T.ravel("K")
        return transposed, moved, np.flip(a), np.flip(a, (0, 2)), np.fliplr(a), np.flipud(a)

    assert_agrees(move, sample((9, 10, 11)))


def test_shapes_broadcast():
    def shapes(a, v):
        found = v[v == v].shape
        return np.broadcast_shapes(a.shape, (1, 1, 1), 10), np.broadcast_shapes(a.shape, found)

    for length in (1, 10):
        assert_agrees(shapes, sample((9, 10)), np.ones(length))


def test_adding_and_dropping_axes():
    def change(a, v, x):
        dropped = a.squeeze(), np.squeeze(a, 0), v.squeeze(), v[:1].squeeze()
        added = np.expand_dims(v, -1), np.expand_dims(v, (0, 2)), np.broadcast_to(v, (3, len(v)))
        least = [(np.atleast_1d(each), np.atleast_2d(each), np.atleast_3d(each)) for each in (x, v, a[0], a)]
        return dropped, added, least, np.atleast_1d(x, v)

    assert_agrees(change, sample((1, 10, 1)), sample(12), 2.5)


def test_methods_of_scalars():
    def use(x):
        same = x.reshape(()), x.squeeze(), x.transpose(), x.copy(), np.flip(x), np.transpose(2.5)
        return same, x.reshape(1, 1), x.ravel(), x.flatten(), x.clip(0, 1), x.round()

    assert_agrees(use, np.float32(2.5))


@pytest.mark.parametrize("layout", LAYOUTS)
def test_joins(layout):
    def join(a, f):
        along = np.concatenate([a, a[:2] * 2]), np.concatenate((a, f), -1), np.concatenate([a, f], None)
        return along, np.stack([a, -a]), np.stack((a, a), 2), np.vstack([a[0], a[1, 0]]), np.hstack([a, a])

    arrays = layouts((9, 10, 11))
    assert_agrees(join, arrays[layout], arrays["fortran"].astype("f4"))


def test_joins_of_vectors_and_numbers():
    def join(v, w, out):
        columns = np.column_stack([v, w, np.stack([v, v], 1)]), np.dstack([v, w]), np.stack([v[0], 2])
        np.concatenate([v, v], out=out)
        return (
            columns,
            np.hstack([0, v, [1, 2]]),
            np.concatenate([w[:0], w], dtype="f4"),
            np.concatenate([[1]]),
        )

    assert_agrees(join, sample(10), sample(10, "i1"), np.zeros(20))


@pytest.mark.parametrize(
    ("function", "error"),
    [
        (lambda a: a.reshape(7, -1), ValueError),
        (lambda a: a.reshape(-1, -1), ValueError),
        (lambda a: a.T.reshape(-1, copy=False), ValueError),
        (lambda a: a.transpose(0, 0), ValueError),
        (lambda a: a.transpose(0), ValueError),
        (lambda a: a.squeeze(0), ValueError),
        (lambda a: a[0].mT, ValueError),
        (lambda a: a.item(), ValueError),
        (lambda a: a.item(90), IndexError),
        (lambda a: np.expand_dims(a, 3), np.exceptions.AxisError),
        (lambda a: np.broadcast_to(a, (9, 11)), ValueError),
        (lambda a: np.broadcast_shapes(a.shape, a.T.shape), ValueError),
        (lambda a: np.broadcast_shapes(a.shape, a[a == a].shape), ValueError),
        (lambda a: np.broadcast_to(a, a.shape).fill(0), ValueError),
        (lambda a: a.imag.fill(1), ValueError),
        (lambda a: np.concatenate([a, a.T]), ValueError),
        (lambda a: np.concatenate([a, a[0]]), ValueError),
        (lambda a: np.concatenate([]), ValueError),
        (lambda a: np.concatenate([a], dtype=int), TypeError),
        (lambda a: np.stack([a, a[:1]]), ValueError),
    ],
)
def test_bad_input_raises(function, error):
    assert_raises(error, function, sample((9, 10)))


@pytest.mark.parametrize("join", [np.concatenate, np.stack, np.vstack])
def test_joining_a_long_list_obeys_casting(join):
    def joined(a):
        rows = []
        for row in a:
            rows.append(row * 2)
        return join(rows, casting="nonsense")

    with pytest.raises(ValueError, match="casting"):
        fusile.jit(joined)(sample((100, 3)))


def test_none_is_a_value_to_prepend_to_differences():
    with pytest.raises(TypeError):
        fusile.jit(lambda a: np.diff(a, prepend=None))(sample(10))


@pytest.mark.parametrize(
    "function",
    [
        lambda a: (a.ravel(), a.reshape(-1), a.squeeze(), np.ascontiguousarray(a)),
        lambda a: (np.concatenate([a, a], -1), a.ravel("A")),
    ],
)
def test_one_function_on_arrays_that_differ_only_in_their_extents(function):
    """An extent of one changes what is contiguous, so earlier programs must not be reused for it."""
    compiled = fusile.jit(function, strict=True)
    for shape in [(4, 6), (12, 18), (6, 1), (1, 6)]:
        for layout in ("fortran", "strided"):
            assert_agrees(compiled, layouts(shape)[layout])


def shrinking(x, y, cut):
    for _ in range(3):
        x += y
        np.multiply(y, 2, out=x)
        x, y = x[x < cut], y[y < cut]
    return x


@pytest.mark.parametrize("y", [[1, 2, 3], [1, 90, 90], [1, 2, 60], [1, 20, 60], [200, 200, 200]])
def test_an_update_whose_extents_are_only_known_at_run_time(y):
    assert_agrees(shrinking, np.arange(3.0), np.array(y, float), 100)


def trimmed(x):
    y = x[x > 0]
    y[1:] += y[:-1]
    return y[2:] - 2 * y[1:-1] + y[:-2], y[2:-3] * y[5:]


def test_slices_that_leave_out_as_many_elements_have_one_length():
    compiled = assert_agrees(trimmed, np.arange(50.0))
    assert '"equal"' not in compiled.ir(np.arange(50.0), stage="infer")
    for length in range(8):
        assert_agrees(compiled, np.arange(50.0) - 49 + length)


@pytest.mark.parametrize("kept", [1, 40_000])
def test_operands_that_may_be_broadcast_are_read_as_vectors_unless_they_are(kept):
    def function(x, y):
        a, b = x[x > 0], y[y > 0]
        return a * b, (a - b).sum()

    x, y = np.arange(1.0, 40_001), np.arange(40_000.0) - 39_999 + kept
    compiled = assert_agrees(function, x, y)
    assert_agrees(compiled, y, x)
    if kept > 1:
        assert re.search(r"likely_sizes = array<i64: [^>]*\b1\b", compiled.ir(x, y, stage="fuse"))
