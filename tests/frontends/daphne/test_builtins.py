"""The built-ins for generation, cells, aggregation, reorganisation, lists and printing."""

import time

import numpy as np
import pytest
from daphne import MODES, Summed, assert_computes, assert_prints, error_of, printed, run_in

import fusile
from fusile.frontends.daphne import registry


def sample(dtype, shape=(11, 13)):
    values = np.random.default_rng(0).uniform(0 if np.dtype(dtype).kind == "u" else -9, 9, shape)
    return values.astype(dtype)


def test_every_listed_name_is_a_built_in():
    assert [name for name in registry.NAMES if registry.lookup(name) is None] == []


@pytest.mark.parametrize("dtype", [np.float32, np.int32])
def test_functions_of_one_cell(dtype):
    A = sample(dtype)
    F = A if A.dtype.kind == "f" else A.astype(np.float64)
    cases = {
        f"{name}(A)": getattr(np, name)(F) for name in ("exp", "sin", "cos", "tan", "sinh", "cosh", "tanh")
    }
    cases |= {f"{name}(A)": getattr(np, name)(A) for name in ("abs", "sign", "floor", "ceil")}
    cases |= {
        "atan(A)": np.arctan(F),
        "asin(sign(A))": np.arcsin(np.sign(F)),
        "acos(sign(A))": np.arccos(np.sign(F)),
        "sqrt(abs(A))": np.sqrt(abs(F)),
        "ln(exp(A))": np.log(np.exp(F)),
        "log(exp(A), 2)": np.log(np.exp(F)) / np.log(F.dtype.type(2)),
        "minus(A)": -A,
        "isNan(A)": A * 0,
        "mod(A, as.si8(4))": np.fmod(A, 4),
        "pow(A, as.si8(2))": A * A,
    }
    assert_computes(cases, A=A)


def test_corner_cases_of_cells():
    cases = {
        "t(round([0.5, -0.5, 2.5, 0.49999999999999994, -0.2]))": "DenseMatrix(1x5, double)|1 -1 3 0 -0",
        "round(as.scalar([4503599627370497.0])) - 4503599627370497": "0",
        "t(sign([nan, -0.0, -3]))": "DenseMatrix(1x3, double)|nan 0 -1",
        "t(ln([0, nan]))": "DenseMatrix(1x2, double)|-inf nan",
        "isNan(log(as.scalar([-1]), 2))": "1",
        "t(replace([nan, 1, 2], nan, 7))": "DenseMatrix(1x3, double)|7 1 2",
        "t(replace([1, 2], 2, 0.5))": "DenseMatrix(1x2, double)|1 0.5",
        't(replace(["a", "b"], "b", "c"))': "DenseMatrix(1x2, std::string)|a c",
        "outerSub([1, 2], t([1.5, 3, 5]))": "DenseMatrix(2x3, double)|-0.5 -2 -4|0.5 -1 -3",
        "outerDiv([7, -7], t([2]))": "DenseMatrix(2x1, int64_t)|3|-3",
        "outerOr([0.5, 1], t([0, 2]))": "DenseMatrix(2x2, uint64_t)|0 1|1 1",
        'outerLt(["a", "c"], t(["b", "d"]))': "DenseMatrix(2x2, int64_t)|1 1|0 1",
    }
    assert_prints(cases)


@pytest.mark.parametrize("dtype", [np.float32, np.int8])
def test_aggregations(dtype):
    A = sample(dtype)
    F = A if A.dtype.kind == "f" else A.astype(np.float64)
    functions = {"aggMin": A.min, "aggMax": A.max, "mean": F.mean, "var": F.var, "stddev": F.std}
    functions["sum"] = lambda **options: A.sum(dtype=dtype, **options)
    cases = {f"as.matrix({name}(A))": np.reshape(function(), (1, 1)) for name, function in functions.items()}
    for axis in (0, 1):
        along = {"axis": 1 - axis, "keepdims": True}
        cases |= {f"{name}(A, {axis})": function(**along) for name, function in functions.items()}
        cases[f"idxMin(A, {axis})"] = A.argmin(**along).astype(np.uint64)
        cases[f"idxMax(t(A), {1 - axis})"] = A.argmax(**along).T.astype(np.uint64)
    for name, ufunc in {
        "cumSum": np.add,
        "cumProd": np.multiply,
        "cumMin": np.minimum,
        "cumMax": np.maximum,
    }.items():
        cases[f"{name}(A)"] = ufunc.accumulate(A, dtype=dtype)
    cases["cumSum(A[, 2])"] = A[:, 2:3].cumsum(0, dtype=dtype)
    for name, axis in {"as.matrix(sum(A))": None, "sum(A, 0)": 1, "sum(A, 1)": 0}.items():
        cases[name] = Summed(cases[name], np.abs(F).sum(axis))
    assert_computes(cases, A=A)


def test_only_a_leading_nan_is_an_extreme():
    A, order = sample(np.float64), np.arange(11)[::-1]
    A[0, 3] = A[5, 0] = A[7, 7] = np.nan

    def greatest(M):
        return np.where(np.isnan(M[:, :1]), np.nan, np.fmax.reduce(M, axis=1, keepdims=True))

    cases = {
        "aggMax(A, 0)": greatest(A),
        "aggMin(A * t(seq(1, 13)), 1)": -greatest(-(A * np.arange(1, 14)).T).T,
        "aggMax(t(exp(A[order, ]))[1:, ], 0)": greatest(np.exp(A[order]).T[1:]),
        "aggMax(A + fill(1.0, 11, 13) @ fill(1.0, 13, 13), 0)": greatest(A + 13),
        "aggMax(changed, 0)": greatest(np.vstack([np.zeros(13), A[1:] + 1])),
    }
    assert_computes(cases, "changed = A + 1; changed[0, ] = fill(0.0, 1, 13);", A=A, order=order)


def test_corner_cases_of_aggregations():
    cases = {
        "aggMin(N) + aggMax(N)": "6",
        "aggMax([nan, nan])": "-inf",
        "t(aggMax(N, 0))": "DenseMatrix(1x2, double)|nan 5",
        "aggMin(N, 1)": "DenseMatrix(1x3, double)|nan 1 2",
        "t(idxMax(N, 0))": "DenseMatrix(1x2, uint64_t)|0 2",
        "idxMin([3, 1, 1], 1)": "DenseMatrix(1x1, uint64_t)|1",
        "t(idxMin([3, 1], 0))": "DenseMatrix(1x2, uint64_t)|0 0",
        "t(var([3, 1], 0))": "DenseMatrix(1x2, double)|0 0",
        "var([3, 1], 1)": "DenseMatrix(1x1, double)|1",
        "t(cumMax([1, nan, 3]))": "DenseMatrix(1x3, double)|1 1 3",
        "sum(none)": "0",
        "sum(none, 1)": "DenseMatrix(1x2, int64_t)|0 0",
        "cumSum(none)": "DenseMatrix(0x2, int64_t)",
        "sum([true, true])": "1",
        "aggMin(S) + aggMax(S)": "ad",
        "aggMax(S, 1)": "DenseMatrix(1x2, std::string)|c d",
        "t(idxMin(S, 0))": "DenseMatrix(1x2, uint64_t)|0 1",
        "cumMin(S)": "DenseMatrix(2x2, std::string)|b d|b a",
    }
    prelude = (
        'N = [nan, 1, 2, 4, nan, 5](2, 3); none = fill(1, as.scalar([0]), 2); S = ["b", "d", "c", "a"](2, 2);'
    )
    assert_prints(cases, prelude)


@pytest.mark.parametrize("dtype", [np.float64, np.uint8])
def test_reorganisation_and_products(dtype):
    A, S = sample(dtype), sample(dtype, (11, 11))
    cases = {
        "reshape(A, 13, 11)": A.reshape(13, 11),
        "reshape(t(A), ncell(A), 1)": A.T.reshape(-1, 1),
        "reshape(A[, 1], 1, 11)": A[:, 1:2].T,
        "cbind(A, A[, 0])": np.hstack([A, A[:, :1]]),
        "rbind(t(S), as.f64(S))": np.vstack([S.T, S]).astype(np.float64),
        "reverse(A)": A[::-1],
        "diagVector(S)": np.diag(S)[:, None],
        "diagMatrix(A[, 3])": np.diag(A[:, 3]),
        "lowerTri(S, true, true)": np.tril(S),
        "upperTri(S, false, true)": np.triu(S, 1),
        "upperTri(S, true, false)": np.triu(S != 0).astype(dtype),
        "S @ A": Summed.of(np.matmul, S, A),
        "A[, 0] @ A[0, ]": A[:, :1] @ A[:1],
        "S[0, ] @ A": Summed.of(np.matmul, S[:1], A),
        "S[0, ] @ S[, 1]": Summed.of(np.matmul, S[:1], S[:, 1:2]),
        "syrk(A)": Summed.of(np.matmul, A.T, A),
        "gemv(A, S[, 0])": Summed.of(np.matmul, A.T, S[:, :1]),
        "isSymmetric(S)": False,
        "isSymmetric(lowerTri(S, 1, 1) + t(lowerTri(S, 1, 1)))": True,
    }
    assert_computes(cases, A=A, S=S)


@pytest.mark.parametrize("one", ["1", "as.scalar([1])"], ids=["known", "unknown"])
def test_sequences(one):
    tenths = np.cumsum([-1.0] + [0.1] * 20)[:, None]
    cases = {
        "seq(one, 7, 3)": [[1], [4], [7]],
        "seq(one, 6, 3)": [[1], [4]],
        "seq(7, one, -4 * one)": [[7], [3]],
        "seq(3, one)": np.zeros((0, 1), int),
        "seq(3.0, one)": np.zeros((0, 1)),
        "seq(one, one, -1)": [[1]],
        "seq(0.0, one, 0.25)": np.arange(5)[:, None] / 4,
        "seq(0.5f, 2 * one)": np.float32([[0.5], [1.5]]),
        "seq(18446744073709551614u, as.ui64(-one))": np.uint64([[2**64 - 2], [2**64 - 1]]),
        "seq(as.ui8(250), as.ui8(255 * one), as.ui8(4))": np.uint8([[250], [254]]),
        "nrow(seq(0, 0.3 * one, 0.1))": np.uint64(4),
        "sum(seq(-one, 1, 0.1) == tenths)": 21.0,
    }
    assert_computes(cases, f"one = {one};", tenths=tenths)


def test_lists():
    source = """
        base = createList([1], [2, 3]);
        first = append(base, [4]);
        second = append(base, [5, 6](1, 2));
        rest, gone = remove(first, 1);
        print(length(base) + length(second));
        print(gone);
        print(rest);
        for (i in 1:3)
            second, gone = remove(second, 0);
        print(gone);
        print(second);
    """
    assert printed(source).split("\n") == [
        *("5", "DenseMatrix(2x1, int64_t)", "2", "3"),
        *(
            "List(2, DenseMatrix, int64_t)",
            "DenseMatrix(1x1, int64_t)",
            "1",
            "DenseMatrix(1x1, int64_t)",
            "4",
        ),
        *("DenseMatrix(1x2, int64_t)", "5 6", "List(0, DenseMatrix, int64_t)", ""),
    ]


def test_printing():
    cases = {
        "t([2, 1.0 / 3, 100000, 1e6])": "DenseMatrix(1x4, double)|2 0.333333 100000 1e+06",
        "t([123456789, 0.0001, -0.0, inf, -nan])": "DenseMatrix(1x5, double)|1.23457e+08 0.0001 -0 inf -nan",
        "0.1f": "0.1",
        "as.si8(65)": "65",
        "t([true, false])": "DenseMatrix(1x2, bool)|1 0",
        "fill(1, 2, 0)": "DenseMatrix(2x0, int64_t)||",
        "typeOf(fill(1.0f, as.scalar([4]), 2))": "DenseMatrix(4x2, float)",
        '"{} %d"': "{} %d",
    }
    assert_prints(cases)


@pytest.mark.parametrize("mode", MODES)
def test_newline_and_err(mode, capsys):
    output, _ = run_in(
        mode, 'print(1, false); print("a", newline=0); print([2], false); print("b", true, true);'
    )
    assert (output, capsys.readouterr().err) == ("1aDenseMatrix(1x1, int64_t)\n2\n", "b\n")


def test_now_is_in_nanoseconds():
    before = time.time_ns()
    found = fusile.run(source='startProfiling("all"); a = now(); b = now(); stopProfiling("all");')
    assert before <= found["a"] <= found["b"] <= time.time_ns()


def test_exchange_by_address():
    data = np.arange(6.0).reshape(2, 3)
    source = "A = receiveFromNumpy($address, 2, 3, 7); A[0, 0] = [9.0]; saveDaphneLibResult(A + 1);"
    found = fusile.run(source=source, args={"address": data.ctypes.data}, outputs=[])
    assert found["daphneLibResult"].tolist() == [[10, 2, 3], [4, 5, 6]]
    assert data[0, 0] == 0


@pytest.mark.parametrize(
    ("expression", "status", "words"),
    [
        ("sqrt(-1)", 3, "`sqrt` is negative"),
        ("ln([1, -1e-300])", 3, "`ln` is negative"),
        ("sum(sqrt([1.0, 2] * [1, -1]))", 3, "`sqrt` is negative"),
        ("asin([0, 1.5])", 3, "outside [-1, 1]"),
        ("acos(-2)", 3, "outside [-1, 1]"),
        ("seq(1, 2, 0)", 3, "must not be 0"),
        ("seq(1, nan)", 3, "NaN"),
        ("seq(0, inf)", 3, "too long"),
        ("fill(1, -1, 1)", 3, "must not be negative"),
        ("fill(1, 4294967296, 4294967296)", 3, "too large"),
        ("reshape([1, 2, 3], 2, 2)", 3, "3x1 matrix do not fit the shape 2x2"),
        ("[1, 2, 3](2,)", 3, "do not fit"),
        ("cbind([1], [1, 2])", 3, "1x1 and 2x1"),
        ("diagMatrix([1, 2](1, 2))", 3, "1x2"),
        ("diagVector([1, 2])", 3, "square"),
        ("isSymmetric([1, 2])", 3, "square"),
        ("outerAdd(t([1, 2]), t([1, 2]))", 3, "one column"),
        ("idxMax(fill(1, 2, 0), 0)", 3, "no cells"),
        ("receiveFromNumpy(0, 1, 1, 7)", 3, "not the address"),
        ("sum([1], 2)", 2, "the axis must be"),
        ("sum([1], as.scalar([0]))", 2, "known at compile time"),
        ("sum(1)", 2, "must be a matrix"),
        ('mean(["a"])', 2, "matrix of numbers"),
        ("lower(1)", 2, "must be a string"),
        ("createList([1], [1.0])", 2, "cannot hold matrix<f64>"),
        ("createList([1])[0, 0]", 2, "cannot be indexed"),
        ("outerXor([1], [1])", 2, "not implemented"),
        ("min([1])", 1, "takes 2 arguments (lhs, rhs)"),
        ("idxMin([1])", 1, "takes 2 arguments"),
        ("fill(1, numRows=1, numColumns=1)", 1, "did you mean `numCols`"),
        ("fill(1, 2, value=3)", 1, "given twice"),
        ("fill(value=1, 2, 3)", 1, "cannot follow"),
        ("createList(first=[1])", 1, "no keyword"),
        ("1, err=true", 1, "needs its parameter `newline`"),
    ],
)
def test_errors(expression, status, words):
    error = error_of(f"print({expression});")
    assert error.status == status
    assert words in error.message
