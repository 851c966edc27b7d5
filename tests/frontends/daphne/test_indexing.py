"""Right indexing, filters and left indexing, against the reference's rules for every small bound."""

import itertools

import numpy as np
import pytest
from daphne import assert_computes, error_of, module_of, printed

import fusile
from fusile.dialects import array

N = 3
BOUNDS = range(-N - 1, N + 2)


def selected(low, high, assigning):
    if low < 0:
        low, high = low + N, low + N + 1 if assigning and high == 0 else high + N if high <= 0 else high
    elif high < 0:
        high += N
    return list(range(low, high)) if 0 <= low < N and low <= high <= N else None


def outcome(source, **inputs):
    try:
        return fusile.run(source=source, inputs=inputs, outputs=["R"])["R"].ravel().tolist()
    except fusile.ScriptError as error:
        assert error.status == 3
        assert "out of bounds" in error.message
        return None


@pytest.mark.parametrize("form", ["{low}:{high}", "low:high", "low:low + ({width})"])
def test_every_range(form):
    for low, high in itertools.product(BOUNDS, repeat=2):
        span, wanted = form.format(low=low, high=high, width=high - low), selected(low, high, assigning=False)
        assert outcome(f"R = seq(0, {N - 1})[{span}, ];", low=low, high=high) == wanted, (low, high)


@pytest.mark.parametrize("form", ["low:high", "low:low + ({width})"])
def test_every_assigned_range(form):
    for low, high in itertools.product(BOUNDS, repeat=2):
        span, places = form.format(width=high - low), selected(low, high, assigning=True)
        source = f"R = fill(0, 1, {N}); R[, {span}] = fill(1, 1, count);"
        found = outcome(source, low=low, high=high, count=len(places or ()))
        assert found == (None if places is None else [int(place in places) for place in range(N)]), (
            low,
            high,
        )


@pytest.mark.parametrize("form", ["p", "[p]", "[p, p]", "p - 1 + 1"])
def test_every_position(form):
    for position in [*BOUNDS, 2**63 - 1, -(2**63)]:
        found = outcome(f"R = seq(0, {N - 1})[ {form} , ][0, ];", p=position)
        assert found == ([position % N] if -N <= position < N else None), position


def test_a_position_that_wraps_is_out_of_bounds():
    assert outcome("R = [1, 2]; if (p >= 0) R = R[p + 1, ];", p=2**63 - 1) is None


def test_selectors_of_every_kind():
    A, bits = np.arange(120.0).reshape(12, 10), np.arange(12) % 3 == 0
    cases = {
        "A[, ]": A,
        "A[:, :]": A,
        "A[2.9, -1.9]": A[2:3, -1:],
        "A[-3:, :2]": A[-3:, :2],
        "A[4:4, ]": A[:0],
        "A[ [3, -1, 3], 1:4]": A[[3, -1, 3], 1:4],
        "t(A)[ [1.5, 0], [2u, 11u] ]": A.T[[1, 0]][:, [2, 11]],
        "reverse(A)[5, [0, 2] ]": A[6:7, [0, 2]],
        "A[fill(0, 0, 1), ]": A[:0],
        "A[[bits, ]]": A[bits],
        "A[[, t(A[0, ]) > 6]]": A[:, 7:],
        "A[[as.f32(bits), t(A[0, ]) < 0]]": A[bits][:, :0],
        "A[0, 0][[ [1], [1] ]]": A[:1, :1],
    }
    assert_computes(cases, A=A, bits=bits)


def test_left_indexing_of_strings_and_of_the_whole():
    source = 'S = fill("a", 2, 2); T = S; S[1, ] = t(["b", "c"]); T[, ] = [1]; print(S); print(T);'
    assert printed(source) == "DenseMatrix(2x2, std::string)\na a\nb c\nDenseMatrix(1x1, int64_t)\n1\n"


@pytest.mark.parametrize(
    ("statement", "status", "words"),
    [
        ("A[0, 0] = 1;", 2, "put a scalar in brackets"),
        ("A[0, 0] = [1.0];", 2, "cannot put matrix<f64> into matrix<si64>"),
        ("A[ [0], ] = A[0, ];", 2, "a number or a range"),
        ("A[0, ] = [1];", 3, "a 1x1 matrix in a 1x2 place"),
        ("x = A[t([0, 1]), ];", 3, "one column"),
        ("x = A[ [nan, 0], ];", 3, "out of bounds"),
        ("x = A[nan * now(), ];", 3, "out of bounds"),
        ("x = A[ [18446744073709551615u, 0u], ];", 3, "out of bounds"),
        ("x = A[[ [1, 2, 0], ]];", 3, "only 0 and 1"),
        ("x = A[[, t([1, 0]) ]];", 3, "1x2, but must be 2x1"),
        ("x = A[0, [[0]]];", 1, "need a space"),
    ],
)
def test_errors(statement, status, words):
    error = error_of(f"A = fill(0, 3, 2); {statement}")
    assert error.status == status
    assert words in error.message


def test_a_loop_of_unknown_direction_needs_checks_only_where_it_counts_down():
    source = "R = fill(0, n, n); for (i in 0:n - 1) for (j in 0:n - 1) R[i, j] = [i - j];"
    assert (outcome(source, n=2), outcome(source, n=0)) == ([0, -1, 1, 0], None)
    module = module_of(f"n = as.scalar([5]); {source}")
    *_, upward = (op for op in next(iter(module.ops)).walk() if isinstance(op, array.LoopOp))
    while (outer := upward.parent_op()) and isinstance(outer, array.LoopOp):
        upward = outer
    assert [type(op) for op in upward.walk()].count(array.LoopOp) == 2
    assert not any(isinstance(op, array.CheckOp) for op in upward.walk())


def test_loops_over_a_matrix_need_no_checks():
    source = """
        A = fill(1.0, 100, 50);
        for (i in 1:nrow(A) - 1) for (j in ncol(A) - 1:0) A[i, j] = A[i - 1, j] + A[i, j / 2];
        for (i in 0:90:10) print(A[i:i + 10, -1]);
    """
    assert not any(isinstance(op, array.CheckOp) for op in module_of(source).walk())
