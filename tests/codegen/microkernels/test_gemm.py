import numpy as np
import pytest
from codegen.microkernels.harness import (
    HOST,
    TYPES,
    UNTOUCHED,
    check_ragged_products,
    exact_values,
    expected,
    gemm,
    gemm_sizes,
    laid_out,
    native,
)
from guard_pages.arrays import guarded

from fusile.codegen.microkernels import Routine, source, supports
from fusile.lowlevel import assemble
from fusile.lowlevel.code import I32, I64, PTR, Code, new_module

# (m, n, k): each takes another way through the cost model and the cache blocks.
LARGE_SHAPES = [
    (210, 1100, 300),
    (3100, 40, 33),
    (8, 4999, 301),
    (1, 3001, 2100),
    (2, 700, 5000),
    (5000, 1, 300),
    (20, 21, 30000),
    (40, 600, 1024),
    (3, 60000, 9),
]
ORDERS = "CC", "CF", "FC", "FF"


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.mark.parametrize(("operand", "result"), TYPES)
def test_ragged_shapes_and_strides_stay_inside_their_operands(operand, result):
    check_ragged_products(operand, result, HOST, 400 if operand == "float32" else 120)


@pytest.mark.parametrize("shape", LARGE_SHAPES, ids=str)
@pytest.mark.parametrize("dtype", ["float32", "complex128"])
def test_large_shapes(rng, dtype, shape):
    m, n, k = shape
    a, b = exact_values(rng, (m, k), dtype), exact_values(rng, (k, n), dtype)
    want = a @ b
    for a_layout, b_layout, threads in (
        ("rows", "rows", 1),
        ("columns", "columns", 3),
        ("rows", "columns", 2),
    ):
        got = gemm(laid_out(a, a_layout)[0], laid_out(b, b_layout)[0], threads=threads)
        np.testing.assert_array_equal(got, want)


@pytest.mark.parametrize("shape", [*LARGE_SHAPES, (64, 64, 64), (11, 2500, 60)], ids=str)
@pytest.mark.parametrize("orders", ORDERS)
def test_any_number_of_threads_gives_the_same_bits(rng, shape, orders):
    m, n, k = shape
    a = np.asarray(rng.standard_normal((m, k), np.float32), order=orders[0])
    b = np.asarray(rng.standard_normal((k, n), np.float32), order=orders[1])
    alone = gemm(a, b)
    for threads in (0, 2, 3, 7):
        assert gemm(a, b, threads=threads).tobytes() == alone.tobytes()


@pytest.mark.parametrize(
    "shape", [(100, 100, 2000), (8, 2000, 4000), (8, 2000, 1000), (16, 16, 100_000), (500, 1, 4000)], ids=str
)
def test_error_is_that_of_a_blocked_sum(rng, shape):
    """BLAS libraries sum blocks of 256 terms or more, and then the blocks."""
    m, n, k = shape
    a, b = rng.random((m, k), np.float32), rng.random((k, n), np.float32)
    blocked = np.zeros((m, n), np.float32)
    for first in range(0, k, 256):
        block = np.zeros_like(blocked)
        for term in range(first, min(first + 256, k)):
            block += a[:, term, None] * b[term]
        blocked += block
    exact = expected(a, b, np.float64)
    assert np.linalg.norm(gemm(a, b) - exact) < 1.25 * np.linalg.norm(blocked - exact)


@pytest.mark.parametrize(
    "shape", [(300, 5, 7, 3), (50, 24, 24, 24), (3, 70, 90, 110), (3, 9, 10, 4000)], ids=str
)
@pytest.mark.parametrize(("operand", "result"), [("float64",) * 2, ("complex64",) * 2, ("int8", "int32")])
def test_batches_with_broadcasting(rng, shape, operand, result):
    batch, m, n, k = shape
    a, b = exact_values(rng, (batch, m, k), operand), exact_values(rng, (batch, k, n), operand)
    for left, right in (
        (a, b),
        (a[::-1], np.broadcast_to(b[0], b.shape)),
        (np.broadcast_to(a[:, :1], a.shape), np.broadcast_to(b[:, :, :1], b.shape)),
        (np.broadcast_to(a[:, :, :1], a.shape), np.broadcast_to(b[:, :1], b.shape)),
    ):
        np.testing.assert_array_equal(gemm(left, right, result, threads=2), expected(left, right, result))


@pytest.mark.parametrize(
    "shape", [(5, 3), (40, 50), (9000, 37), (70, 333), (300, 620), (2, 2200, 45)], ids=str
)
@pytest.mark.parametrize("dtype", ["float32", "float64", "complex64"])
def test_a_matrix_times_its_own_transpose(rng, shape, dtype):
    x = exact_values(rng, shape, dtype)
    for a in (x.mT, x) if shape[-2] < 1000 else (x.mT,):
        for threads in (1, 3):
            np.testing.assert_array_equal(gemm(a, a.mT, threads=threads), a @ a.mT.copy())
    inexact = x / 7
    product = gemm(inexact.mT, inexact)
    np.testing.assert_array_equal(product, product.mT)
    np.testing.assert_array_equal(product, gemm(inexact.mT, inexact, threads=5))


def test_operands_that_only_start_at_the_same_address_are_not_mirrored(rng):
    x = exact_values(rng, (2, 80, 80), "float32")
    for a, b in ((x, x), (x, x[:, :70].mT), (x, np.broadcast_to(x[0].T, x.shape))):
        np.testing.assert_array_equal(gemm(a, b), a @ b)


@pytest.mark.parametrize("shape", [(0, 2, 3, 4), (2, 0, 3, 4), (2, 3, 0, 4), (2, 3, 5, 0)], ids=str)
def test_empty_dimensions(shape):
    batch, m, n, k = shape
    nothing, c = guarded(0, "float64"), np.full((2, 3, 8), UNTOUCHED, "float64")
    assert (
        native("gemm", "float64", "float64")(nothing, nothing, c, *shape, m * k, k, 1, k * n, n, 1, 24, 8, 0)
        == 0
    )
    want = np.full_like(c, UNTOUCHED)
    want[:batch, :m, :n] = 0
    np.testing.assert_array_equal(c, want)


@pytest.mark.parametrize("orders", ORDERS)
@pytest.mark.parametrize("shape", [(7, 19, 5), (70, 75, 301), (2, 9, 35)], ids=str)
def test_nan_and_infinity_reach_their_own_rows_and_columns_only(rng, shape, orders):
    m, n, k = shape
    a = np.asarray(exact_values(rng, (m, k), "float32"), order=orders[0])
    b = np.asarray(exact_values(rng, (k, n), "float32"), order=orders[1])
    a[-1, -1], b[0, -1], b[-1, 0], b[1, 3] = np.inf, -np.inf, 0, np.nan
    with np.errstate(invalid="ignore"):
        want = (a[:, :, None] * b).sum(axis=1)
    np.testing.assert_array_equal(gemm(a, b), want)


@pytest.mark.parametrize(("dtype", "extreme"), [("int8", -128), ("int16", -32768)])
def test_narrow_integers_do_not_saturate(dtype, extreme):
    a, b = np.full((9, 1001), extreme, dtype), np.full((1001, 20), extreme, dtype)
    np.testing.assert_array_equal(gemm(a, b, "int32"), expected(a, b, "int32"))


def test_bfloat16(rng):
    a, b = exact_values(rng, (33, 301), "float32") / 4, exact_values(rng, (21, 301), "float32").T
    a_bits, b_bits = ((each.view(np.uint32) >> 16).astype(np.uint16) for each in (a, b))
    c = np.empty((33, 21), np.float32)
    assert native("gemm", "bfloat16", "float32")(a_bits, b_bits, c, *gemm_sizes(a_bits, b_bits, c), 1, 0) == 0
    np.testing.assert_array_equal(c, a @ b)


def _run_time_with(function, result, parameters, returning):
    module = new_module()
    Code(module, function, result, parameters).ret(returning)
    return assemble.object_code(str(module), HOST, assemble.Effort.GLUE)


@pytest.mark.parametrize("shape", [(300, 300, 300), (8, 8, 5000)], ids=["packing", "partial sums"])
@pytest.mark.parametrize("threads", [1, 2])
def test_running_out_of_memory_is_reported(shape, threads):
    m, n, k = shape
    a, b, c = np.ones((m, k)), np.ones((k, n)), np.empty((m, n))
    call = native("gemm", "float64", "float64", run_time=_run_time_with("fusile_scratch", PTR, [I64], 0))
    assert call(a, b, c, *gemm_sizes(a, b, c), threads, 0) == 1


def test_one_thread_never_touches_the_pool():
    refusing = _run_time_with("fusile_parallel_for", I32, [PTR, PTR, I64, I64], 42)
    call = native("gemm", "float64", "float64", run_time=refusing)
    a, c = np.ones((100, 5000)), np.empty((100, 100))
    assert call(a, a.T, c, *gemm_sizes(a, a.T, c), 2, 0) == 42
    assert call(a, a.T, c, *gemm_sizes(a, a.T, c), 1, 0) == 0
    assert (c == 5000).all()


def test_routines_are_named_by_their_parameters():
    routine = Routine("gemm", np.dtype(np.int8), np.dtype(np.int32))
    assert routine == Routine("gemm", "int8", "int32")
    assert routine.symbol == "fusile_gemm_int8_int32"


@pytest.mark.parametrize(
    "dtypes",
    [("bool", "bool"), ("int32", "int8"), ("int8", "float32"), ("float16", "float16"), (">f4", ">f4")],
)
def test_unsupported_types_are_refused(dtypes):
    assert not supports(*map(np.dtype, dtypes))
    with pytest.raises(ValueError, match="no microkernel multiplies"):
        Routine("gemm", *dtypes)


def test_an_unknown_kind_is_refused():
    with pytest.raises(ValueError, match="no microkernel is called 'trsm'"):
        source(Routine("trsm", "float32", "float32"), HOST)
