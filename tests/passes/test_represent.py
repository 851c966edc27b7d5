"""The `represent` stage: narrow operands, the order of chains, and products that are never formed."""

import re
from itertools import pairwise

import numpy as np
import pytest
from agreement import assert_agrees, assert_raises
from ir_checks import filecheck
from samples import layouts, sample

import fusile


def ir(function, *args, **options):
    return fusile.jit(function, strict=True, **options).ir(*args, stage="represent")


def count_products(function, *args, **options):
    return ir(function, *args, **options).count("array.matmul ")


def matrices(*extents, dtype="i8"):
    return [sample(shape, dtype, seed) for seed, shape in enumerate(pairwise(extents))]


# Narrow operands


@pytest.mark.parametrize(("narrow", "wide"), [("i1", "i4"), ("u1", "i4"), ("i1", "u8"), ("i2", "i4")])
def test_narrow_integers_never_saturate(narrow, wide):
    def multiply(a, b):
        return a.astype(wide)[::-1] @ b.astype(wide).T

    a = (
        np.random.default_rng(0)
        .choice([np.iinfo(narrow).min, np.iinfo(narrow).max], (20, 301))
        .astype(narrow)
    )
    assert "array.map" not in ir(multiply, a, a[:11].copy())
    assert_agrees(multiply, a, a[:11].copy())
    assert_agrees(multiply, a, a[:11].copy(), options={"target": "reference"})


def test_a_widened_copy_keeps_its_values():
    def source_changes(a):
        wide = a.astype(np.int32)
        a[0] = 5
        return wide @ wide

    def source_changes_in_a_later_trip(a):
        wide, total = a.astype(np.int32), np.zeros(a.shape, np.int32)
        for i in range(len(a)):
            total += wide[::-1] @ wide * i
            a[i] = 5
        return total

    def copy_changes(a):
        wide = a.astype(np.int32)
        wide[0] = 1000
        return wide @ wide

    for function in (source_changes, source_changes_in_a_later_trip, copy_changes):
        assert_agrees(function, sample((12, 12), "i1"))


def test_other_conversions_stay():
    def multiply(a, b):
        return (
            a.astype("i4") @ b.astype("i4"),
            (a * 300.5).astype("i4") @ a.astype("i4"),
            a.astype("f4") @ a.astype("f4"),
        )

    assert_agrees(multiply, sample((12, 12), "i1"), sample((12, 12), "u1") + 200)


@pytest.mark.parametrize("layout", ["c", "permuted", "strided", "broadcast"])
def test_float16_is_summed_in_float32(layout):
    a, b = layouts((2, 11, 40), "f2")[layout], sample((40, 13), "f2")
    compiled = assert_agrees(lambda a, b: (a @ b, np.einsum("bij,jk", a, b)), a, b, summed=True)
    assert "@fusile_gemm_float16_float32" in compiled.ir(a, b, stage="llvm").replace('"', "")


def test_a_long_float16_sum_does_not_stall():
    ones = np.ones((9, 5000), "f2")
    assert (fusile.jit(lambda a: a @ a.T, strict=True)(ones) == 5000).all()


# Chains


def test_vectors_at_the_ends_leave_no_matrix_product():
    def multiply(a, b, c, u, v):
        return a @ b @ c @ v, u @ (a @ -b), u @ (a * 2 @ b @ c) @ v, (b @ c).T @ a[0]

    args = *matrices(30, 40, 50, 20), sample(30, "i8"), sample(20, "i8")
    assert count_products(multiply, *args) == 0
    assert_agrees(multiply, *args)


def test_batched_and_transposed_chains():
    def attend(q, k, v):
        return q @ k.mT @ v, (k @ v.mT).mT @ q

    args = [sample((2, 90, 9), "i8", seed) for seed in range(3)]
    square = re.compile(r"alloc shape = \[<2>, <%._extent1>, <%._extent1>\]")
    assert square.search(ir(attend, *args, reassociate=False))
    assert not square.search(ir(attend, *args))
    assert_agrees(attend, *args)


def overflowing(*extents):
    """`(a @ b) @ c` is finite, and `a @ (b @ c)` is not."""
    return [np.full(shape, value) for shape, value in zip(pairwise(extents), (1e-200, 1e200, 1e200))]


def is_regrouped(function, *args):
    return bool(np.isinf(function(*args)).all())


def test_each_call_gets_an_order_no_worse_than_the_written_one():
    chain = fusile.jit(lambda a, b, c: a @ b @ c, strict=True)
    assert is_regrouped(chain, *overflowing(90, 10, 80, 9))
    assert not is_regrouped(chain, *overflowing(10, 90, 9, 80))
    assert is_regrouped(chain, *overflowing(80, 9, 90, 10))


def test_sizes_that_come_from_data_choose_at_run_time():
    def chain(a, b, c, rows):
        return a[: rows[0]] @ b @ c

    compiled, operands = fusile.jit(chain, strict=True), overflowing(400, 20, 90, 20)
    assert is_regrouped(compiled, *operands, np.array([400]))
    assert not is_regrouped(compiled, *operands, np.array([2]))
    for rows in (0, 1, 400):
        assert_agrees(chain, *matrices(400, 20, 90, 20), np.array([rows]))


def test_reassociate_false_keeps_the_written_grouping():
    chain = fusile.jit(lambda a, b, c: a @ b @ c, strict=True, reassociate=False)
    assert not is_regrouped(chain, *overflowing(90, 10, 80, 9))
    assert "array.scope" not in ir(
        lambda a, b: (a @ b).sum(), *matrices(20, 30, 40, dtype="f8"), reassociate=False
    )


def test_a_chain_stops_at_a_write_or_a_shared_result():
    def written_between(a, b, v):
        first = a @ b
        b[0] = 7
        return first @ v

    def shared(a, b, v):
        first = a @ b
        return first @ v, first

    for function in (written_between, shared):
        assert_agrees(function, *matrices(30, 40, 50), sample(50, "i8"))
    assert count_products(shared, *matrices(30, 40, 50), sample(50, "i8")) == 1


def test_a_mismatch_late_in_a_chain_raises():
    assert_raises(ValueError, lambda a, b, v: a @ b @ v, *matrices(30, 40, 50), sample(49, "i8"))


# Products that are never formed


@pytest.mark.parametrize("extents", [(20, 30, 20), (20, 30, 25), (25, 0, 20)], ids=str)
def test_diagonals_and_traces(extents):
    def parts(a, b):
        return np.diag(a @ b), np.trace(a @ -b, 2), np.diag(-a @ b, -1)[:, None] * b[:, 0], (a * 2 @ b)[3] + 1

    args = matrices(*extents, dtype="f8")
    if extents[1]:
        args[0][4, 2], args[1][3, 5] = np.inf, np.nan
    assert count_products(parts, *args, reassociate=False) == 0
    assert_agrees(parts, *args, summed=True)


def test_a_diagonal_of_operands_that_change():
    def trace(a, b):
        whole = a @ b
        a[:] = 0
        return np.trace(whole)

    assert_agrees(trace, *matrices(20, 30, 20))


@pytest.mark.parametrize("layout", ["c", "permuted", "reversed", "broadcast"])
def test_sums_over_any_axes(layout):
    def sums(a, b):
        return (
            (a @ b).sum(),
            (a[0] @ b).sum(0),
            (a @ -b).sum(-1, keepdims=True),
            (a[1] @ b).T.sum(0),
            (-a @ b).sum((0, 1)),
        )

    args = layouts((3, 20, 30), "i8")[layout], sample((30, 25), "i8")
    assert count_products(sums, *args) == 0
    assert_agrees(sums, *args)


@pytest.mark.parametrize("dtype", ["f4", "c16"])
def test_sums_keep_infinities_and_nans_apart(dtype):
    @fusile.jit(strict=True)
    def sums(a, b):
        return (a @ b).sum(0), (b.T @ a.T).mean()

    a, b = matrices(20, 30, 25, dtype=dtype)
    assert_agrees(sums, a, b, summed=True)
    b[3, 4] = np.inf
    assert np.isnan(sums(a, b)[0][4])
    assert_agrees(sums, a, b, summed=True)
    assert_agrees(sums, a[:0], b, summed=True)


def test_the_text_of_the_rewrites():
    def program(a, b, v, p):
        return a @ b @ v, (b.T @ b).sum(0), p.astype(np.int32) @ p.astype(np.int32)

    checks = """
        CHECK: %[[P:[0-9]+]] = array.strided memory = %p,
        CHECK: array.check condition = {{.*}}, exit = -1
        CHECK-NOT: array.matmul
        CHECK: operation = "isfinite"
        CHECK-NEXT: array.scope
        CHECK-NEXT: array.if
        CHECK-NEXT: array.jump
        CHECK: array.matmul
        CHECK: array.jump
        CHECK-NOT: "convert"
        CHECK: array.matmul {{.*}} left = view(%[[P]], {{.*}} right = view(%[[P]],
    """
    text = ir(program, *matrices(30, 40, 50, dtype="f8"), sample(50), sample((20, 20), "i1"))
    filecheck(text, checks)


def test_explain_names_the_products_that_loops_compute():
    def explained(function, *args):
        return str(fusile.jit(function, strict=True).explain(*args))

    def multiply(a, b):
        return a @ b

    def squared_lengths(a):
        return (a * a).sum(1)

    assert "gemv" in explained(multiply, sample((20, 30)), sample(30))
    assert "no microkernel multiplies bool" in explained(multiply, *matrices(20, 30, 20, dtype=bool))
    assert "too small" in explained(multiply, *matrices(3, 3, 3))
    assert "in generated loops" not in explained(squared_lengths, sample((20, 30)))


def test_temporaries_do_not_inherit_a_short_innermost_axis_from_einsum():
    def weights(x):
        heads = x.reshape(len(x), 4, -1).transpose(1, 0, 2)
        scores = np.exp(np.einsum("htd,hsd->hts", heads, heads) / 8)
        return scores / scores.sum(axis=-1, keepdims=True)

    x = np.random.default_rng(0).random((40, 64))
    text = assert_agrees(weights, x, summed=True).ir(x, stage="represent")
    assert text.count("order = [1, 2, 0]") == 1  # the result keeps NumPy's order
