"""What is known at compile time: shapes, constants, sparsity, symmetry, and checks that are not needed."""

import numpy as np
import pytest
import scipy.sparse
from daphne import assert_prints, error_of, module_of, printed

from fusile.dialects import array
from fusile.frontends.daphne import loops

PYTHON = ["python"]


def count(kind, source):
    return sum(isinstance(op, kind) for op in module_of(source).walk())


def test_sparsity_estimates():
    prelude = """
        A = rand(10, 10, 1.0, 2.0, 0.2, 1); B = rand(10, 10, 1.0, 2.0, 0.5, 2); U = fill(1.0, 10, 10);
        def flipped(M) { return t(M); }
        same = A; other = A; kept = A; grown = A;
        if (as.scalar([1])) { same = t(A); other = B; }
        for (i in 1:3) { kept = flipped(kept) * 2; grown = grown + A; }
    """
    estimates = {
        "[1, 0, 0, 2]": 0.5,
        "seq(0, 3)": 1,
        "A + B": 0.6,
        "A - B": 0.6,
        "A * B": 0.1,
        "A * U": 0.2,
        "3 * A": 0.2,
        "A @ B": 1 - 0.9**10,
        "reshape(A, 100, 1)": 0.2,
        "lowerTri(A, true, true)": 0.1,
        "diagMatrix([1, 0])": 0.25,
        "diagMatrix(U[, 0])": 0.1,
        **dict.fromkeys(["same", "kept"], 0.2),
        **dict.fromkeys(["U", "A + U", "A + 1", "abs(A)", "A[:5, ]", "other", "grown"], -1),
    }
    assert_prints({f"sparsity({text})": f"{value:g}" for text, value in estimates.items()}, prelude, PYTHON)


def test_headers_follow_the_estimate_only_on_request():
    source = "A = [0, 0, 0, 0, 0, 7](2, 3); print(A); print(typeOf(A + 1)); print(typeOf([1, 0, 0, 0]));"
    rest = "(2x3, int64_t)\n0 0 0\n0 0 7\nDenseMatrix(2x3, int64_t)\nDenseMatrix(4x1, int64_t)\n"
    assert printed(source) == "DenseMatrix" + rest
    assert printed(source, select_matrix_repr=True) == "CSRMatrix" + rest


def test_symmetry_is_known_through_loops_and_calls():
    source = """
        def gram(X) { return t(X) @ X; }
        S = gram(rand(9, 9, 0.0, 1.0, 1, 1));
        for (i in 1:3) S = exp(S * 0.5 + t(S));
        if (isSymmetric(S) == false) print("never built");
    """
    assert count(array.CallOp, source) == 1
    assert printed("S = syrk([1, 2](1, 2)); for (i in 1:2) S = S + [1, 2]; print(isSymmetric(S));") == "0\n"


def test_shapes_and_constants_survive_branches_loops_and_calls():
    source = """
        def step(X, w, axis) { return w - t(X) @ (X @ w), axis; }
        X = rand(50, 9, 0.0, 1.0, 1, 1); w = fill(0.0, 9, 1); axis = 1;
        while (sum(w) < 1) {
            for (i in 1:3)
                if (sum(w) > i) w = w + t(sum(X, axis)); else w, axis = step(X, w, axis);
        }
        print(X @ w);
    """
    assert count(array.CheckOp, source) == 0


def test_extents_that_change_together_stay_equal():
    source = """
        A = [1]; B = [2.0];
        for (i in 1:9) { print(A * B + seq(1.0, nrow(A))); A = rbind(A, A); B = rbind(B, B); }
    """
    assert count(array.CheckOp, source) == 0


def test_nested_loops_are_not_built_exponentially_often(monkeypatch):
    attempts, attempt = [], loops._Loop.guess
    monkeypatch.setattr(loops._Loop, "guess", lambda *given: attempts.append(0) or attempt(*given))
    depth = 12
    opened = "".join(f"A{n} = [1]; for (i{n} in 1:2) {{ A{n} = rbind(A{n}, [1]); " for n in range(depth))
    module_of(opened + "}" * depth)
    assert len(attempts) <= depth * (depth + 3) / 2


@pytest.mark.parametrize(
    "argument", ["sum(X ^ 2, 0)", "X * X + 1", "abs(X) / 2", "var(X, 1)", "max(X, 0)", "exp(X) @ exp(X)"]
)
def test_domain_checks_are_proved_away(argument):
    assert count(array.CheckOp, f"X = rand(9, 9, -1.0, 1.0, 1, 1); print(sqrt({argument}));") == 0


def test_a_sampled_product_is_still_checked():
    source, S, U = "print(sum(S * ln(U @ t(V))));", scipy.sparse.eye_array(30, format="csr"), np.ones((30, 2))
    given = {"S": S, "U": U, "V": U * [2, -1]}
    assert printed(source, inputs=given, select_matrix_repr=True) == "0\n"
    assert "negative" in error_of(source, inputs=given | {"V": -U}, select_matrix_repr=True).message
