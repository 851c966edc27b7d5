"""What to write for a function that R, NumPy, MATLAB or pandas has under another name."""

from collections.abc import Iterable

from fusile.library.daphne.spelling import nearest

_CLOSE = 0.78  # so that `foo` is not taken for `floor`

_SYNONYMS = {
    "sum(X, 1)": "colSums colSum",
    "sum(X, 0)": "rowSums rowSum",
    "mean(X, 1)": "colMeans colMean",
    "mean(X, 0)": "rowMeans rowMean",
    "aggMin(X, 1)": "colMins colMin",
    "aggMin(X, 0)": "rowMins rowMin",
    "aggMax(X, 1)": "colMaxs colMax",
    "aggMax(X, 0)": "rowMaxs rowMax",
    "var(X, 1)": "colVars",
    "stddev(X, 1)": "colSds",
    "sum(X, skipNan=true)": "nansum",
    "mean(X, skipNan=true)": "nanmean",
    "median(X, skipNan=true)": "nanmedian",
    "stddev(X, skipNan=true)": "nanstd",
    "aggMin(X, skipNan=true)": "nanmin",
    "aggMax(X, skipNan=true)": "nanmax",
    "aggMin": "amin",
    "aggMax": "amax",
    "min": "minimum pmin",
    "max": "maximum pmax",
    "idxMin": "argmin which.min rowIndexMin",
    "idxMax": "argmax which.max rowIndexMax",
    "mean": "avg average",
    "stddev": "std sd",
    "var": "variance",
    "median": "quantile percentile",
    "solve(A, B)": "inv inverse linsolve",
    "eigen": "eig eigh",
    "A @ B": "dot matmul",
    "syrk": "crossprod",
    "fill(0.0, rows, columns)": "zeros",
    "fill(1.0, rows, columns)": "ones",
    "fill": "full rep",
    "diagMatrix(fill(1.0, n, 1))": "eye identity",
    "diagMatrix": "diag",
    "seq": "range arange linspace",
    "rand": "random runif uniform",
    "cbind": "hstack",
    "rbind": "vstack",
    "order": "sort argsort",
    "recode": "unique",
    "nrow": "len nrows shape dim size",
    "isNan": "isna is.na is.nan isnull",
    "condition ? a : b": "ifelse where",
    "log(x, 10)": "log10",
    "log(x, 2)": "log2",
    "ceil": "ceiling",
    "getColLabels": "colnames names columns labels",
    "readFrame": "read read_csv read.csv read_parquet",
    "print": "println printf cat disp",
}
_BY_NAME = {name.lower(): ours for ours, names in _SYNONYMS.items() for name in names.split()}
_OF_ONE_OPERAND = {"max": "aggMax", "min": "aggMin", "log": "ln"}


def for_unknown(name: str, known: Iterable[str]) -> str:
    """The end of a message about a function that does not exist."""
    ours = _BY_NAME.get(name.lower())
    return f"; did you mean `{ours}`?" if ours else nearest(name, known, _CLOSE)


def for_one_operand(name: str) -> str:
    """The end of a message about a built-in that needs two operands and got one."""
    return f"; did you mean `{_OF_ONE_OPERAND[name]}`?" if name in _OF_ONE_OPERAND else ""
