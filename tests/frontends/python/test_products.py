"""`@`, `dot` and its relatives, `einsum`, convolution and covariance."""

import numpy as np
import pytest
from agreement import assert_agrees, assert_raises, assert_refused
from samples import DTYPES, layouts, sample

import fusile


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_matmul_of_every_dtype(dtype):
    def multiply(a, b):
        return a @ b, a @ b[:, 0], a[0] @ b, a[0] @ b[:, 0]

    assert_agrees(multiply, sample((13, 17), dtype), sample((17, 11), dtype, 1), summed=True)


@pytest.mark.parametrize("layout", ["c", "fortran", "permuted", "reversed", "broadcast"])
def test_matmul_of_every_shape(layout):
    def multiply(a, b, v):
        return (
            a @ b,
            b.T @ a[0].mT,
            a[:, :1] @ a[0].mT,
            a @ v,
            v @ a.mT,
            a[..., :1, :] @ b,
            a[0, 0, :2, :3] @ b[:3, :2],
        )

    assert_agrees(multiply, layouts((2, 3, 9, 10))[layout], sample((10, 11)), sample(10), summed=True)


def test_matmul_promotes_and_may_be_empty():
    def multiply(a, b):
        return a @ b, a[:0] @ b, a[:, :0] @ b[:0], a[0, :0] @ b[:0, 0]

    assert_agrees(multiply, sample((9, 10), "i2"), sample((10, 11), "f4"), summed=True)


def test_matmul_into_its_own_operand():
    def square(a, b):
        a @= a
        np.matmul(b, a, out=b)
        np.dot(a, b, out=a)

    assert_agrees(square, sample((12, 12), "i8"), sample((12, 12), "i8", 1))


@pytest.mark.parametrize("layout", ["c", "fortran"])
def test_dot_and_its_relatives(layout):
    def multiply(a, m, v):
        return (
            *(
                np.dot(m, m.T),
                m.dot(v),
                np.dot(v, v),
                np.dot(a, v),
                np.dot(a, m.T),
                np.dot(m, a.mT),
                np.dot(v, a.mT),
            ),
            *(np.dot(m, 2), np.dot(2.5, a), np.dot(2, 3), np.inner(a, m), np.inner(v, v), np.inner(m, 3)),
            *(np.vdot(a, a), np.vdot(m, m.T), np.outer(m[:2], v)),
        )

    arrays = layouts((3, 9, 10), "c16")[layout], layouts((11, 10), "f4")[layout], sample(10)
    assert_agrees(multiply, *arrays, summed=True)


def test_tensordot_kron_and_cross():
    def multiply(a, b, p, q):
        return (
            *(np.tensordot(a, b), np.tensordot(a, b, ([2, 1], [1, 0])), np.tensordot(a, b, (1, 0))),
            *(np.tensordot(p, q[0], 0), np.tensordot(p, p, ((0, 1), (0, 1)))),
            *(np.kron(p, q), np.kron(p[0], a), np.kron(p.T, 2), np.kron(2, q.T)),
            *(np.cross(p, q), np.cross(p[0], q[1]), np.cross(p.T, q.T, axis=0), np.cross(p, [1, 0, 2])),
        )

    arrays = sample((4, 9, 10)), sample((9, 10, 11), "f4"), sample((12, 3)), sample((12, 3), "i4")
    assert_agrees(multiply, *arrays, summed=True)


def test_chains_and_powers():
    def multiply(a, b, v):
        power = np.linalg.matrix_power
        return (
            *(
                np.linalg.multi_dot([a, b, b.T, a]),
                np.linalg.multi_dot((v, a, b)),
                np.linalg.multi_dot([v, a, a, v]),
            ),
            *(np.linalg.multi_dot([a, v]), power(a, 0), power(a, 1), power(a, 3), power(a, 6)),
        )

    assert_agrees(multiply, sample((10, 10), "i8"), sample((10, 30), "i8"), sample(10, "i8"))
    assert_agrees(lambda a: np.linalg.matrix_power(a, -2), sample((2, 9, 9)) + 9 * np.eye(9), summed=True)


@pytest.mark.parametrize("layout", ["c", "fortran", "permuted"])
def test_einsum(layout):
    def contract(a, m, v):
        return (
            *(np.einsum("bii->bi", a), np.einsum("cba", a), np.einsum("...ii", a), np.einsum("bij->j", a)),
            *(np.einsum("bij,jk", a, m), np.einsum("bij,bjk->bik", a, a), np.einsum("bij,bkj->kib", a, a)),
            *(np.einsum("...j,j", a, v), np.einsum("i,j->ji", v, m[0]), np.einsum("bij,bij->", a, a)),
            *(np.einsum("i,bij,jk,k->b", v, a, m, m[0]), np.einsum("bij,bij->bij", a, a[:1, :, :1])),
            *(
                np.einsum(a, [0, 1, 2], m, [2, 3], [3, ..., 0]),
                np.einsum(",i->i", 2, v),
                np.einsum("i,i", v, v, optimize=True),
            ),
            *(np.einsum("bij,jk->bik", a, m, optimize=True), np.einsum("bij,jk->kbi", a, m, order="F")),
        )

    assert_agrees(contract, layouts((3, 10, 10))[layout], layouts((10, 11))[layout], sample(10), summed=True)


def test_a_reversed_axis_stays_innermost():
    assert_agrees(lambda a: np.einsum("bed->de", a), layouts((3, 10, 2), "i8")["reversed"])


def test_einsum_types_and_outputs():
    def contract(a, b, out):
        np.einsum("ii->i", a)[:] = 1
        np.einsum("ij,jk", a, a, out=out)
        return (
            np.einsum("ij,jk", a, a),
            np.einsum("ij->i", a, dtype="f4"),
            np.einsum("ij,kj", b, b),
            np.einsum("ij->", b),
        )

    assert_agrees(contract, sample((12, 12), "i1"), sample((9, 4), bool), np.zeros((12, 12)))


def test_einsum_of_many_operands_never_builds_their_outer_product():
    def ring(a):
        return np.einsum("ab,cd,ef,gh,ij,bc,de,fg,hi,ja", a, a, a, a, a, a, a, a, a, a)

    def chain(a):
        return np.einsum("ab,cd,ef,bc,de->af", a, a, a, a, a)

    a = sample((200, 200), "i8")
    assert fusile.jit(ring, strict=True)(a) == np.trace(np.linalg.matrix_power(a, 10))
    assert np.array_equal(fusile.jit(chain, strict=True)(a), np.linalg.matrix_power(a, 5))


def test_einsum_over_sliding_windows():
    def convolve(image, weights):
        windows = np.lib.stride_tricks.sliding_window_view(image, (3, 3), axis=(1, 2))
        return np.einsum("nhwcij,ijco->nhwo", windows, weights), np.tensordot(
            windows, weights, ((4, 5, 3), (0, 1, 2))
        )

    assert_agrees(convolve, sample((2, 11, 12, 4), "f4"), sample((3, 3, 4, 10), "f4"), summed=True)


@pytest.mark.parametrize(
    "subscripts",
    ["ij,jk", "ij", "ij,kl->iz", "ij,kl->ii", "i,jk", "ii,jk", "i1,jk", "i...,jk->i", "i.j,kl", "ij,kl-"],
)
def test_bad_subscripts_raise(subscripts):
    assert_raises(ValueError, lambda s, a: np.einsum(s, a, a), subscripts, sample((9, 10)))


@pytest.mark.parametrize(
    "function",
    [
        lambda a: a @ a,
        lambda a: a @ 2,
        lambda a: np.dot(a, a[:, 0]),
        lambda a: np.dot(a, a.T, out=a),
        lambda a: np.vdot(a, a[1:]),
        lambda a: np.inner(a, a.T),
        lambda a: np.tensordot(a, a, 1),
        lambda a: np.linalg.multi_dot([a, a.T, a.T]),
        lambda a: np.convolve(a[0], a[0, :0]),
        lambda a: np.correlate(a, a),
    ],
)
def test_mismatched_extents_raise(function):
    assert_raises(ValueError, function, sample((9, 10)))


@pytest.mark.parametrize(("first", "second", "dtype"), [(40, 5, "f4"), (10, 33, "c16"), (12, 12, "i2")])
def test_convolve_and_correlate(first, second, dtype):
    def slide(a, v):
        return np.convolve(a, v), np.convolve(a, v, "same"), np.correlate(a, v), np.correlate(a, v, "same")

    assert_agrees(slide, sample(first, dtype), sample(second, dtype, 1), summed=True)


def test_an_infinite_weight_does_not_reach_past_the_ends():
    assert_agrees(lambda a, v: np.convolve(a, v), sample(20), np.array([1, 2, np.inf]), summed=True)


@pytest.mark.parametrize("dtype", ["i4", "c16"])
def test_covariance(dtype):
    def measure(x):
        return (
            *(np.cov(x), np.cov(x, rowvar=False, bias=True), np.cov(x[0], x[1], ddof=3), np.cov(x[0])),
            *(np.cov(x[:, :1]), np.corrcoef(x.T), np.corrcoef(x[0], x[1])),
        )

    assert_agrees(measure, sample((9, 30), dtype), summed=True)


def test_what_is_refused():
    assert_refused("one dtype", lambda a, b: np.linalg.multi_dot([a, b, a]), np.eye(9), np.eye(9, dtype="f4"))


@pytest.mark.parametrize(
    ("scalar", "dtype"), [(np.int64(2), "i2"), (np.float64(2), "f4"), (np.int8(2), "i2")]
)
def test_a_broadcast_array_is_converted_before_a_scalar_multiplies_it(scalar, dtype):
    def scaled(scalar, a):
        rows, layers = np.broadcast_to(a[0], (10, 30)), np.broadcast_to(a, (10, 20, 30))
        return np.dot(scalar, rows), np.inner(layers, scalar)

    assert_agrees(scaled, scalar, np.arange(600).reshape(20, 30).astype(dtype))
