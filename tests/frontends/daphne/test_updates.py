"""Left indexing writes in place, and no other value ever sees it."""

import numpy as np
import pytest
from daphne import MODES, module_of, printed, run_in
from random_scripts import script_and_output

from fusile.dialects import array
from fusile.dialects.poly import product

PRELUDE = "A = rand(100, 100, 1.0, 2.0, 1, 1); def poke(M, i) { M[i, 0] = [1.0]; return M; }"


def whole_copies(source):
    """For each, the number of loops around it."""

    def depth(op):
        return 0 if op is None else isinstance(op, array.LoopOp) + depth(op.parent_op())

    maps = (op for op in module_of(f"{PRELUDE} {source} print(A);").walk() if isinstance(op, array.MapOp))
    return [
        depth(op) for op in maps if op.form.operation == "convert" and product(op.form.target.shape) == 10_000
    ]


@pytest.mark.parametrize(
    ("source", "depths"),
    [
        ("for (i in 0:99) for (j in 0:99) A[i, j] = A[j, i] + 1;", []),
        ("B = A; for (i in 0:99) B[i, 0] = [0.0]; print(B);", [0]),
        ("B = A; for (i in 0:99) B[i, 0] = [0.0]; A = B;", []),
        ("for (i in 0:98) { row = A[i, ]; A[i, ] = A[i + 1, ]; A[i + 1, ] = row; }", []),
        ("for (i in 0:99) A = poke(A, i);", []),
        ("i = 0; while (i < 99) { if (i % 2) A[i, ] = A[0, ]; else A = A * 2; i = i + 1; }", []),
        ("L = createList(A); for (i in 0:99) A[i, 0] = [0.0]; print(L);", [0]),
        ("for (k in 1:5) { B = A * 2; for (i in 0:99) B[i, i] = [0.0]; A = A + B; }", []),
        ("B = A * 2; for (k in 1:5) { for (i in 0:99) B[i, 0] = A[0, i]; T = A; A = B; B = T; }", []),
        ("for (k in 1:5) { old = A; for (i in 0:99) A[i, 0] = old[0, i]; }", [1]),
    ],
)
def test_a_matrix_is_copied_only_if_it_is_shared(source, depths):
    assert whole_copies(source) == depths


@pytest.mark.parametrize("mode", MODES)
def test_inputs_are_never_written(mode):
    A = np.ones((20, 20))
    _, found = run_in(
        mode, "B = t(A); for (i in 0:19) { A[i, 0] = [2.0]; B[i, 1] = [3.0]; }", inputs={"A": A}
    )
    assert (A.sum(), found["A"].sum(), found["B"].sum()) == (400, 420, 440)


def test_values_that_a_loop_or_a_list_still_holds():
    source = """
        W = seq(1, 3); Y = W + 0; L = createList([0]);
        for (i in 1:3) { L = append(L, Y); Y = W; }
        W[0, 0] = [100];
        L, last = remove(L, 3);
        print(sum(last) + sum(Y));
        V = seq(1, 3); Z = V + 0;
        for (i in 1:3) { if (i == 2) { T = V; T[0, 0] = [100]; print(sum(Z) + sum(T)); break; } Z = V; }
        F = createFrame(V); V[1, 0] = [0]; print(sum(as.matrix(F)));
    """
    assert printed(source) == "12\n111\n6\n"


@pytest.mark.parametrize(("mode", "seeds"), [("python", range(12)), ("native", range(40, 42))])
def test_random_scripts_agree_with_twins_that_copy(mode, seeds):
    for seed in seeds:
        source, wanted = script_and_output(seed)
        assert run_in(mode, source, outputs=[])[0] == wanted, source
