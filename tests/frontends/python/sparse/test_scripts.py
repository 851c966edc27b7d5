"""DaphneDSL scripts keep sparse matrices in CSR, and give the results of dense ones."""

import numpy as np
import pytest
import scipy.io
import scipy.sparse as sp
from agreement import assert_same
from scipy.sparse.csgraph import connected_components
from sparse_samples import matrix, numbers

import fusile

HUGE = 1_000_000  # rows and columns, so that any dense intermediate fails

OPERATIONS = """
p = A @ v; q = t(A) @ u; r = A @ M; s = t(N) @ A; rows = A[3:40, ] @ v;
total = sum(A); byRow = sum(A, 0); byColumn = sum(A * A, 1); average = mean(A, 0);
largest = aggMax(A, 0); least = aggMin(t(A), 0); overall = aggMax(abs(A));
scaled = A * 2.0; flipped = A * -1.0; masked = A * t(v); rounded = ceil(A / 8.0); column = A[, 5];
joined = max(A, B) - B; gram = t(A) @ B; loss = sum(A * exp(N @ t(M) / 50.0));
"""


def dense(value):
    return value.toarray() if sp.issparse(value) else np.array(value, order="C")


@np.errstate(invalid="ignore")
@pytest.mark.parametrize(
    ("mode", "kind"), [("python", sp.csr_array), ("python", sp.csc_matrix), ("native", sp.csr_array)]
)
def test_results_are_those_of_dense_inputs_nan_included(mode, kind, monkeypatch):
    monkeypatch.setenv("FUSILE_SCRIPT_MODE", mode)
    shape = 90, 70
    inputs = {"A": matrix(kind, shape, messy=True), "B": matrix(kind, shape, seed=1)}
    inputs |= {"v": numbers(70), "u": numbers(90), "M": numbers((70, 12)), "N": numbers((90, 12))}
    for wild in (1.0, np.inf):
        inputs["v"][7] = inputs["u"][3] = inputs["M"][5, 5] = wild
        got = fusile.run(source=OPERATIONS, inputs=inputs)
        monkeypatch.setenv("FUSILE_SCRIPT_MODE", "python")
        wanted = fusile.run(source=OPERATIONS, inputs={name: dense(each) for name, each in inputs.items()})
        monkeypatch.setenv("FUSILE_SCRIPT_MODE", mode)
        assert sp.issparse(got["scaled"])
        for name in wanted:
            assert_same(dense(wanted[name]), dense(got[name]), True, name)


def test_negative_zeros_print_as_they_do_for_a_dense_matrix(capsys):
    a = sp.csr_array(([-0.5, 2.0], ([0, 1], [1, 4])), shape=(2, 5))
    fusile.run(source="print(ceil(A)); print(A * -1.0);", inputs={"A": a})
    assert capsys.readouterr().out.splitlines()[1::3] == ["0 -0 0 0 0", "-0 0.5 -0 -0 -0"]


def test_an_input_is_never_made_dense_or_copied():
    a = sp.eye_array(HUGE, format="csr") * 2
    found = fusile.run(
        source="p = fill(1.0, nrow(A), 1); for (i in 1:3) p = t(A) @ (A @ p);", inputs={"A": a}
    )
    assert (found["p"] == 64).all()
    assert np.shares_memory(found["A"].data, a.data)


def test_a_bad_input_is_refused():
    a = matrix()
    a.indices[3] = 17
    with pytest.raises(fusile.ScriptError, match="`A` cannot be used"):
        fusile.run(source="s = sum(A);", inputs={"A": a})


def test_connected_components_of_a_huge_random_graph():
    source = f"""
    U = upperTri(rand({HUGE}, {HUGE}, 1.0, 1.0, 4e-7, 5), false, false);
    G = U + t(U);
    c = seq(1.0, nrow(G), 1.0);
    changed = 1.0;
    while (changed > 0.0) {{
        u = max(aggMax(G * t(c), 0), c);
        changed = sum(u != c);
        c = u;
    }}
    """
    found = fusile.run(source=source, outputs=["G", "c"], select_matrix_repr=True)
    assert len(np.unique(found["c"])) == connected_components(found["G"])[0] < HUGE


def test_a_file_stays_sparse_from_reading_to_writing(tmp_path):
    a = sp.random_array((HUGE, HUGE), density=1e-9, format="csr", rng=0)
    scipy.io.mmwrite(tmp_path / "a.mtx", a)
    source = "A = readMatrix($a); writeMatrix(t(A) * 2.0, $b);"
    names = {"a": str(tmp_path / "a.mtx"), "b": str(tmp_path / "b.mtx")}
    fusile.run(source=source, args=names, outputs=[], select_matrix_repr=True)
    assert abs(scipy.io.mmread(names["b"]) - 2 * a.T).max() == 0
