"""Users' functions, recursion and `map`."""

import numpy as np
import pytest
from daphne import assert_computes, assert_prints, error_of, module_of, printed

from fusile.dialects import array


def test_overloads_keywords_and_results():
    prelude = """
        def kind(x: si64) { return "integer"; }
        def kind(x: matrix<f64>) { return "floats"; }
        def kind(x: matrix) { return "matrix"; }
        def kind(x) { return "other"; }
        def kind(x, y,) { return kind(x) + " " + kind(y); }
        def divided(a, b) { return a / b, a % b; }
        def sum(x) { return "hidden"; }
        def sgn(x) -> si64 { if (x > 0) return 1; else { if (x == 0) return 0; } return -1; }
        q, r = divided(b=4, a=14);
    """
    cases = {
        "kind(1, [1.0])": "integer floats",
        "kind(y=nrow([1]), x=[1])": "matrix other",
        "kind(createList([1]))": "other",
        "q * 10 + r": "32",
        "sum([1])": "hidden",
        "sgn(0) + sgn(as.scalar([-2.5])) * 10 + sgn(as.scalar([3]))": "-9",
    }
    assert_prints(cases, prelude)


def test_arguments_are_evaluated_as_written():
    source = """
        def say(x) { print(x); return x; }
        def f(a, b) {}
        f(b=say(1), a=say(2));
        x = 0 && say(3) ? say(4) : say(5);
    """
    assert printed(source) == "1\n2\n3\n4\n5\n"


def test_recursion():
    prelude = """
        def fib(n: si64) -> si64 { if (n < 2) return n; return fib(n - 1) + fib(n - 2); }
        def power(M, n) -> matrix { if (n == 1) return M; return M @ power(M, n - 1); }
        def sorted(v: matrix<f64>) -> matrix<f64> {
            if (nrow(v) < 2) return v;
            pivot = as.scalar(v[0, 0]); rest = v[1:, ];
            return rbind(rbind(sorted(rest[[rest < pivot, ]]), [pivot]), sorted(rest[[rest >= pivot, ]]));
        }
        def stars(s: str, n: si64) -> str, si64 {
            if (n == 0) return s, 0;
            s, k = stars(s + "*", n - 1);
            return s, k + 1;
        }
        def halved(x) -> f64 { if (x < 1) return 1.0 * x; return halved(x / 2.0); }
        s, k = stars("", 3);
    """
    cases = {
        "fib(15)": "610",
        "power([1, 1, 1, 0](2, 2), 10)": "DenseMatrix(2x2, int64_t)|89 55|55 34",
        "t(sorted([3.0, 1, 4, 1, 5, 9, 2]))": "DenseMatrix(1x7, double)|1 1 2 3 4 5 9",
        "s + k": "***3",
        "halved(12)": "0.75",
    }
    assert_prints(cases, prelude)


def test_calls_that_double_at_every_level_do_not_double_the_program():
    levels = "".join(f"def g{n + 1}(x, M) {{ return g{n}(x, M) + g{n}(x + 1, M); }}" for n in range(40))
    source = f"def g0(x, M) {{ return x + sum(M); }} {levels}"
    assert sum(1 for _ in module_of(source + "print(g40(1, [1, 2]));").walk()) < 10_000
    assert printed(source + "print(g10(1, [1, 2]));", ["python"]) == f"{1024 * 9}\n"


def test_constants_reach_into_functions_unless_told_not_to():
    source = "def total(M, axis) { return sum(M, axis); } print(total([1, 2], 1));"
    assert printed(source) == "DenseMatrix(1x1, int64_t)\n3\n"
    assert "known at compile time" in error_of(source, config={"use_ipa_const_propa": False}).message


def test_map():
    A = np.arange(-60, 60).reshape(12, 10)
    prelude = """
        def line(x) { return 3 * x - 1; }
        def same(x) { return x; }
        def seven(x) { return 7.0f; }
        def ramp(x: si64) -> f64 { if (x < 0) return 0.0; return sqrt(x); }
        def digits(x) { n = 0; do { x = x / 10; n = n + 1; } while (x); return n; }
        def named(x) { return "#" + x; }
    """
    cases = {
        "map(A, line)": 3 * A - 1,
        "map(udf=line, arg=t(A) / 2.0)": 1.5 * A.T - 1,
        "map(A[0, 0], line)": 3 * A[:1, :1] - 1,
        "map(A, same)": A,
        "map(A, seven)": np.full(A.shape, 7, np.float32),
        "map(t(A), ramp)": np.sqrt(np.maximum(A.T, 0)),
        "map(A, digits)": 1 + (abs(A) > 9),
        "map(map(A[0, :2], named), named)": np.array([["##-60", "##-59"]], object),
    }
    assert_computes(cases, prelude, A=A)


def test_a_mapped_formula_is_no_loop():
    module = module_of("def f(x) { return x > 0 ? x * x : exp(x); } print(map(fill(1.0, 9, 9), f));")
    assert not any(isinstance(op, array.LoopOp) for op in module.walk())


@pytest.mark.parametrize(
    ("source", "status", "words"),
    [
        ("def f(x: f64) {} f(1);", 1, "`f` does not take (si64); there is f(x: f64)"),
        ("def f(x: si64) {} f(nrow([1]));", 1, "does not take (size)"),
        ("g = 1; def f() { print(g); }", 1, "cannot see global variables"),
        ("f(); def f() {}", 1, "no function `f`"),
        ("def f(x) { return f(x); }", 1, "declare its result types"),
        ("def f32() {}", 1, "`f32` is a reserved word"),
        ("def f(x, x) {}", 1, "two parameters"),
        ("def f(x: si64) {} def f(y: f64) {}", 1, "parameter names"),
        ("def f(x: frame) {}", 1, "leave the type out"),
        ("def f(x: scalar) {}", 1, "value type alone"),
        ("def f() { def g() {} }", 1, "top level"),
        ("def f() { for (i in 1:2) return; }", 1, "inside a loop"),
        ("def f() -> si64 { return 1, 2; }", 1, "has 1 result, but this returns 2"),
        ("def f(x) { if (x) return 1; }", 1, "without a `return`"),
        ("def f(x: si64) -> f64 { return x; }", 1, "declared to give f64, but this is si64"),
        ("def f(x) -> f64 { return x; } y = f(1);", 2, "declared to give f64"),
        ('def f(x) { if (x) return 1; return "a"; } y = f(as.scalar([1]));', 2, "across the returns of `f`"),
        ('def f(x) { return x - 1; }\nf("a");', 2, "in the call of `f` at <source>:2"),
        ("def f(x) {} f(y=1);", 1, "no parameter `y`"),
        ("def f(x) {} f::kernel(1);", 1, "no kernel hint"),
        ("def f(x) {} y = map([1], f);", 1, "exactly one result"),
        ("def f(x) { return [x]; } y = map([1], f);", 2, "must give a scalar"),
        ("def f(x) { return sqrt(x); } y = map([1, -1], f);", 3, "negative"),
        ("def f(x) -> si64 { return f(x + 1); } y = f(1);", 3, "recursion"),
    ],
)
def test_errors(source, status, words):
    error = error_of(source)
    assert error.status == status
    assert words in error.message


def test_calls_have_a_greatest_depth():
    chain = "def g0() {}" + "".join(f"def g{n + 1}() {{ g{n}(); }}" for n in range(200))
    assert printed(chain + "g199(); print(1);", ["python"]) == "1\n"
    assert "more than 200 levels" in error_of(chain + "g200();").message


def test_code_after_a_return_is_dropped_with_a_warning():
    with pytest.warns(SyntaxWarning, match="follows a `return`"):
        assert printed("def f() { return 1; print(2); } print(f());", ["python"]) == "1\n"
