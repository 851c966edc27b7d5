"""Branches, loops and scopes."""

import itertools

import pytest
from daphne import error_of, printed


def visited(first, last, step):
    step = step or (1 if last >= first else -1)
    return "".join(f"{i} " for i in range(first, last + (1 if step > 0 else -1), step)) + "\n"


@pytest.mark.parametrize("form", ["{}", "as.scalar([{}])"], ids=["known", "unknown"])
def test_for_includes_its_end_and_picks_its_direction(form):
    top = 2**63 - 1
    ranges = [*itertools.product([1], [-2, 0, 1, 6], [None, 2, -3]), (top - 1, top, None), (-top, top, top)]
    headers = (":".join(form.format(part) for part in parts if part is not None) for parts in ranges)
    source = "".join(f'for (i in {header}) print(i + " ", false); print("");' for header in headers)
    assert printed(source) == "".join(visited(*parts) for parts in ranges)


def test_the_bounds_are_evaluated_once_and_truncated():
    assert printed("n = 2.9; for (i in 0.5:n) { n = n + 1; print(i); }") == "0\n1\n2\n"


def test_a_visible_variable_keeps_the_counter():
    assert printed("i = 0; for (i in 1:3) {} print(i); for (i in 7:1:1) {} print(i);") == "3\n3\n"


def test_break_and_continue():
    source = """
        total = 0;
        for (i in 1:10) {
            if (i % 2) continue;
            j = 0;
            while (true) {
                j = j + 1;
                if (j > i) break;
                if (j == 2) continue;
                total = total + j;
            }
            if (total > 20) break;
        }
        print(total);
        k = 0;
        do { k = k + 1; if (k < 3) continue; print(k); } while (k < 4)
        do k = k + 1; while (false);
        print(k);
    """
    assert printed(source) == "28\n3\n4\n5\n"


def test_shapes_strings_and_lists_change_in_loops():
    source = """
        A = fill(0, 0, 2); s = ""; L = createList([0]);
        for (i in 1:3) {
            A = rbind(A, t([i, nrow(A)]));
            s = s + i + ",";
            if (i != 2) L = append(L, A);
        }
        while (nrow(A) > 1) A = t(t(A)[, 1:]);
        L, last = remove(L, 2);
        print(A); print(s); print(sum(last));
    """
    assert printed(source) == "DenseMatrix(1x2, int64_t)\n3 2\n1,2,3,\n9\n"


def test_a_first_trip_does_not_decide_what_is_an_error():
    source = (
        "A = [1]; for (i in 1:3) { if (i > 1) print(6 / (nrow(A) - 1) + sum(A[1, ])); A = rbind(A, [i]); }"
    )
    assert printed(source) == "7\n4\n"


def test_straight_code_may_change_a_type():
    source = 'x = 1; { x = "a"; } if (true) x = [2]; if (as.scalar(x)) x = 1.5; else x = 2.5; print(x);'
    assert printed(source) == "1.5\n"


@pytest.mark.parametrize(
    ("source", "status", "words"),
    [
        (
            "x = 1; if (c) x = 1.0; print(x);",
            2,
            "`x` must keep its type across branches, but is f64 and then si64",
        ),
        ("x = [1]; for (i in 1:2) x = x / 2.0; print(x);", 2, "matrix<si64> and then matrix<f64>"),
        ("x = 1; while (c) x = [x]; print(x);", 2, "in a loop"),
        ('if ("yes") print(1);', 2, "must be a number"),
        ("if ([1, 1]) print(1);", 3, "2x1"),
        ("for (i in 1:2:c - 1) print(i);", 3, "step"),
        ("if (c) x = 1; else x = 2; print(x);", 1, "no variable `x`"),
        ("do x = 1; while (x);", 1, "no variable `x`"),
        ("for (i in 1:2) {} print(i);", 1, "no variable `i`"),
        ("if (false) print(missing);", 1, "no variable `missing`"),
        ("for (i in 1:2) { i = 3; }", 1, "counter"),
        ("if (c) break;", 1, "outside any loop"),
        ("return;", 1, "outside any function"),
    ],
)
def test_errors(source, status, words):
    error = error_of(f"c = as.scalar([1]); {source}")
    assert error.status == status
    assert words in error.message
