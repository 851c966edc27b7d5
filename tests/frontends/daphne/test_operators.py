"""Operators and casts: their types, C's arithmetic, broadcasting and strings."""

import itertools

import numpy as np
import pytest
from daphne import assert_computes, assert_prints, error_of

TYPES = ["bool", "si8", "ui8", "si32", "ui32", "si64", "ui64", "f32", "f64"]
NAMES = ["bool", "int8_t", "uint8_t", "int32_t", "uint32_t", "int64_t", "uint64_t", "float", "double"]

# (left, operator, right): what it prints
ARITHMETIC = {
    ("7", "/", "2"): "3",
    ("-7", "/", "2"): "-3",
    ("7", "/", "-2"): "-3",
    ("-7", "/", "-2"): "3",
    ("-1", "/", "2"): "0",
    ("-6", "/", "3"): "-2",
    ("9223372036854775808", "/", "-1"): "-9223372036854775808",
    ("18446744073709551615u", "/", "2"): "9223372036854775807",
    ("-7", "%", "3"): "-1",
    ("7", "%", "-3"): "1",
    ("-7.5", "%", "2"): "-1.5",
    ("2u", "-", "3"): "18446744073709551615",
    ("9223372036854775807", "+", "1"): "-9223372036854775808",
    ("4294967296", "*", "4294967297"): "4294967296",
    ("as.si8(127)", "+", "as.si8(1)"): "-128",
    ("true", "+", "true"): "1",
    ("false", "-", "true"): "1",
    ("2", "^", "-1"): "0",
    ("-1", "^", "-3"): "-1",
    ("-1", "^", "-2"): "1",
    ("2", "^", "62"): str(2**62),
    ("3", "^", "39"): str(int(3.0**39)),
    ("-2.0", "^", "3"): "-8",
    ("1.0", "/", "0"): "inf",
    ("0.5", "&&", "1"): "0",
    ("-1.5", "&&", "2"): "1",
    ("0.9", "||", "0"): "0",
    ("-1", "<", "1u"): "0",
    ("16777217", "==", "16777216.0f"): "1",
    ("nan", "!=", "nan"): "1",
    ("nan", ">=", "1"): "0",
}


@pytest.mark.parametrize(
    "form",
    [
        "({}) {} ({})",
        "as.scalar([{}]) {} as.scalar([{}])",
        "as.scalar([{}]) {} ({})",
        "as.scalar((fill({}, 2, 1) {} fill({}, 2, 1))[1, 0])",
        "as.scalar((({}) {} fill({}, 2, 1))[1, 0])",
    ],
    ids=["constants", "variables", "by a constant", "matrices", "scalar on the left"],
)
def test_arithmetic_is_that_of_c(form):
    assert_prints({form.format(*parts): text for parts, text in ARITHMETIC.items()})


def test_a_power_of_one_half_is_not_quite_a_root():
    assert_prints({"t([-inf, -0.0, 9] ^ 0.5)": "DenseMatrix(1x3, double)|inf 0 3"})


def test_results_have_the_most_general_type():
    cases = {}
    for (i, left), (j, right) in itertools.product(enumerate(TYPES), repeat=2):
        general = NAMES[max(i, j)]
        logical = "uint64_t" if general in ("float", "double") else general
        x, y = f"as.{left}(1)", f"as.{right}(1)"
        cases |= {f"typeOf({x} {operator} {y})": general for operator in ("+", "/", "%", "^", "<")}
        cases |= {f"typeOf({x} && {y})": logical, f"typeOf([{x}, {x}] * {y})": f"DenseMatrix(2x1, {general})"}
    assert_prints(cases, modes=["python"])


def test_size_ranks_below_si64():
    cases = {
        "n - 9": "-6",
        "n - as.ui8(4)": "18446744073709551615",
        "n - as.ui8(4) > n": "1",
        "as.f64(n - as.ui8(4))": "1.84467e+19",
        "typeOf(n && n)": "uint64_t",
        "t(idxMax([1, 2](1, 2), 0) - 2)": "DenseMatrix(1x1, int64_t)|-1",
    }
    assert_prints(cases, "n = nrow([1, 2, 3]);")


def test_minimum_and_maximum_give_the_left_side_of_a_nan():
    cases = {
        "max(one, nan)": "1",
        "min(one, nan)": "1",
        "max(nan, one)": "nan",
        "max(1.0, nan)": "nan",
        "t(min([nan, 3, 1], [1, nan, 0]))": "DenseMatrix(1x3, double)|nan 3 0",
        "0.0 / 0.0": "nan",
    }
    assert_prints(cases, "one = as.scalar([1.0]);")


def test_broadcasting():
    A, row, column = np.arange(120.0).reshape(12, 10), np.arange(1.0, 11)[None], np.arange(1.0, 13)[:, None]
    cases = {
        "A - row": A - row,
        "A / column": A / column,
        "t(A) * t(column)": A.T * column.T,
        "column + [2.0]": column + 2,
        "2 - A": 2 - A,
        "60 < A": (A > 60) * 1.0,
        "2 ^ row": 2**row,
        "7 % column": 7 % column,
        "A - A[:k, ]": A - A[:1],
        "A - A[, :k]": A - A[:, :1],
        "A - A[:12 * k, :10 * k]": A * 0,
        "A > 50 ? A : -1.0": np.where(A > 50, A, -1),
        "as.si64(A) % 2 ? 1 : 2": np.where(A % 2, 1, 2),
    }
    assert_computes(cases, A=A, row=row, column=column, k=1)


@pytest.mark.parametrize("k", ["1", "as.scalar([1])"], ids=["known", "unknown"])
@pytest.mark.parametrize(
    ("expression", "shapes"),
    [
        ("A + A[:k, :k]", "3x2 and 1x1"),
        ("A[:k, ] + A", "1x2 and 3x2"),
        ("A * A[k:, ]", "3x2 and 2x2"),
        ("A @ A[:k, ]", "3x2 and 1x2"),
    ],
)
def test_shapes_that_do_not_match(expression, shapes, k):
    error = error_of(f"A = fill(1, 3, 2); k = {k}; print({expression});")
    assert (error.status, error.message.rpartition(": ")[2]) == (3, shapes)


def test_casts():
    cases = {
        "as.si64(-2.9 * one)": "-2",
        "as.ui8(300.7 * one)": "44",
        "as.si8(200 * one)": "-56",
        "as.ui32(-one)": "4294967295",
        "as.ui64(1e19 * one)": "10000000000000000000",
        "as.bool(0.1 * one)": "1",
        "as.f32(16777217 * one) - 16777216": "0",
        "as.si64(as.f32(nrow(fill(0, 16777217, 0)) * one))": "16777216",
        "t(as.ui8([300.7, -1]))": "DenseMatrix(1x2, uint8_t)|44 255",
        "as.matrix<f32>(one)": "DenseMatrix(1x1, float)|1",
        "as.scalar<si64>([2.5])": "2",
        "as.str(0.5 * one) + as.str(true) + as.str(1e10) + as.str(-inf)": "0.500000110000000000.000000-inf",
        "t(as.str([1.5, 2]))": "DenseMatrix(1x2, std::string)|1.500000 2.000000",
        't(as.f64([" 1.5e1x", "-inf"]))': "DenseMatrix(1x2, double)|15 -inf",
        't(as.si32(["12.9", "-3 apples"]))': "DenseMatrix(1x2, int32_t)|12 -3",
    }
    assert_prints(cases, "one = as.scalar([1]);")


def test_strings():
    cases = {
        '"v" + 0.5 + one + true': "v0.50000011",
        "concat(1, 2)": "12",
        's < "b"': "1",
        's == "a" + one': "1",
        '"Z" < "a"': "1",
        "typeOf(s != s)": "int64_t",
        'one ? s : "no"': "a1",
        'max(s, "B")': "a1",
        'upper(s + "é")': "A1é",
        "t(S + s)": "DenseMatrix(1x3, std::string)|ba1 a1a1 Ca1",
        "t(one + lower(S))": "DenseMatrix(1x3, std::string)|1b 1a1 1c",
        "t(S == s)": "DenseMatrix(1x3, int64_t)|0 1 0",
        "t(S >= reverse(S))": "DenseMatrix(1x3, int64_t)|1 1 0",
        't(min(S, "a"))': "DenseMatrix(1x3, std::string)|a a C",
        'cbind(S, S) + t(["x", "y"])': "DenseMatrix(3x2, std::string)|bx by|a1x a1y|Cx Cy",
        't([1, 0, 1] ? S : "-")': "DenseMatrix(1x3, std::string)|b - C",
        'as.scalar(S[2, 0]) + "!"': "C!",
    }
    assert_prints(cases, 'one = as.scalar([1]); s = "a" + one; S = ["b", "a1", "C"];')


@pytest.mark.parametrize(
    ("expression", "status", "words"),
    [
        ("one / 0", 2, "division by zero"),
        ("[1, 2] % (1 - 1)", 2, "division by zero"),
        ("1 / (one - one)", 2, "division by zero"),
        ("1 / as.scalar([0])", 3, "division by zero"),
        ("[1, 2] / [1, 0]", 3, "division by zero"),
        ('"a" - 1', 2, "`-` is not defined for str and si64"),
        ('-"a"', 2, "not defined for str"),
        ("2 @ [1]", 2, "si64 and matrix<si64>"),
        ("true ? 1 : 2.0", 2, "are si64 and f64"),
        ("[1] ? 1 : [2.0]", 2, "are si64 and matrix<f64>"),
        ("[1, 0] ? [1, 2, 3] : 0", 3, "3x1, but the condition is 2x1"),
        ("true ? 1 : as.scalar([1, 2])", 3, "2x1"),
        ('as.f64(["x"])', 3, '"x" does not start with a number'),
        ("as.frame<f64>([1])", 2, "cannot be cast"),
    ],
)
def test_errors(expression, status, words):
    error = error_of(f"one = as.scalar([1]); print({expression});")
    assert error.status == status
    assert words in error.message
