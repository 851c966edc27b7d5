"""`fusile.run`."""

import operator
import os
import sys
import warnings
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from fusile.library.frames import exchange
from fusile.library.scripts.extensions import C_TYPES, Catalog, Kernel, kernel_of, read_catalog
from fusile.library.scripts.request import Input, MatrixInput, ObjectInput, Request, ScalarInput
from fusile.library.scripts.sources import Sources, normalised
from fusile.runtime.signature import TINY_EXTENT
from fusile.scripts.config import Config, applied, bad_option, read_config, request_fields, settings_of
from fusile.scripts.running import run_script

Path = str | os.PathLike[str]

_SOURCE_NAME = "<source>"
_VALUE_TYPES = {dtype.name: dtype for dtype in C_TYPES.values()}
_WIDENED = {"int16": np.dtype(np.int32), "uint16": np.dtype(np.uint32), "float16": np.dtype(np.float32)}
_ESCAPES = str.maketrans({'"': '\\"', "\\": "\\\\"})


def run(
    path: Path | None = None,
    /,
    *,
    source: str | None = None,
    inputs: Mapping[str, Any] | None = None,
    outputs: Iterable[str] | None = None,
    args: Mapping[str, Any] | None = None,
    kernels: Iterable[Path | Mapping[str, Any]] = (),
    config: Path | Config | None = None,
    threads: int | None = None,
    target: str | None = None,
    frames: str | None = None,
    select_matrix_repr: bool = False,
) -> dict[str, Any]:
    """Compile and run a DaphneDSL script. What it prints goes to `sys.stdout`.

    path, source: the script's file, or else its text.
    inputs: variables that exist from the start: numbers, strings, NumPy arrays, SciPy sparse matrices, and
        tables of pandas, Polars or Arrow. They are never modified.
    outputs: the variables to return; by default all those of the top level. The others need not be stored.
    args: the number, bool or string for each `$name`.
    kernels: your own replacements for built-in operations. Each is the path of a JSON catalog, or one entry
        as a dict, whose "function" may be a Python callable. docs/scripts.md has the keys.
    config: DAPHNE's configuration, as a dict or the path of a JSON file.
    threads: the most threads to use, also in BLAS and SQL.
    target: "cpu", which is the default; "cuda" or "opencl"; or "reference", to run all of it with NumPy.
    frames: "arrow", "pandas" or "polars", for the frames among the results. By default that of the first
        table among the inputs, or "arrow".
    select_matrix_repr: follow DAPHNE's rules for sparse matrices, in which an absent entry times anything,
        even NaN, is zero.

    Returns a dict of the variables by name. They are not copied, so one may be a read-only view of an input.

    Raises `ScriptError` for any error in the script, its inputs, its kernels or its configuration;
    `TypeError` unless just one of `path` and `source` is given; and `ValueError` for a bad `threads`,
    `target` or `frames`.
    """
    if (path is None) == (source is None):
        raise TypeError("give either the path of a script or its `source`")
    if frames not in (None, *exchange.LIBRARIES):
        raise ValueError(f"frames is {frames!r}; choose from {', '.join(map(repr, exchange.LIBRARIES))}")
    if threads is not None and operator.index(threads) < 1:
        raise ValueError("threads must be at least 1")
    chosen = read_config(config) | ({} if threads is None else {"numberOfThreads": int(threads)})
    given, extents = inputs or {}, dict[int, int]()
    prepared = {name: _prepared(name, value, extents) for name, value in given.items()}
    request = Request(
        _SOURCE_NAME if path is None else os.fspath(path),
        {name: _literal(name, value) for name, value in (args or {}).items()},
        {name: kind for name, (_, kind) in prepared.items()},
        None if outputs is None else (outputs,) if isinstance(outputs, str) else tuple(outputs),
        catalog=_catalog([kernels] if isinstance(kernels, str | os.PathLike | Mapping) else kernels),
        sources=Sources({} if source is None else {_SOURCE_NAME: normalised(source)}),
        select_matrix_repr=select_matrix_repr,
        **request_fields(chosen),
    )
    values = {name: value for name, (value, _) in prepared.items()}
    with applied(chosen):
        variables = run_script(request, settings_of(chosen, target), values, _warn)
    tables = (value for value in given.values() if exchange.is_table(value))
    library = frames or exchange.library_of(next(tables, None))
    return {name: _exported(value, library) for name, value in variables.items()}


def _warn(warning: Exception) -> None:
    warnings.warn(str(warning), SyntaxWarning, stacklevel=4)


def _catalog(entries: Iterable[Path | Mapping[str, Any]]) -> Catalog:
    kernels: list[Kernel] = []
    for number, entry in enumerate(entries, 1):
        is_kernel = isinstance(entry, Mapping)
        kernels += (
            [kernel_of(entry, f"kernel {number}", os.getcwd(), 1)] if is_kernel else read_catalog(str(entry))
        )
    return Catalog(tuple(kernels))


def _literal(name: str, value: Any) -> str:
    if isinstance(value, str):
        return f'"{value.translate(_ESCAPES)}"'
    if isinstance(value, bool | np.bool_):
        return str(bool(value)).lower()
    if isinstance(value, int | np.integer):
        return f"{value}u" if isinstance(value, np.uint64) or value >= 2**63 else str(value)
    if isinstance(value, float | np.floating):
        return repr(float(value)) + ("f" if isinstance(value, np.float32) else "")
    raise bad_option(
        f"the argument `{name}` must be a number, a bool or a string, not {type(value).__name__}"
    )


def _prepared(name: str, value: Any, extents: dict[int, int]) -> tuple[Any, Input]:
    """An input as the script reads it, and a description of all that its code may depend on."""
    if not (isinstance(name, str) and name.isascii() and name.isidentifier()):
        raise bad_option(f"{name!r} cannot be the name of a variable")
    try:
        if isinstance(value, str):
            return str(value), ObjectInput("str")
        if exchange.is_table(value):
            table, schema = exchange.import_table(value)
            return table, ObjectInput("frame", schema)
        sparse = sys.modules.get("scipy.sparse")
        return _matrix(value if sparse and sparse.issparse(value) else _array(value), extents)
    except (TypeError, ValueError) as error:
        raise bad_option(f"the input `{name}` cannot be used: {error}") from error


def _array(value: Any) -> Any:
    if np.ma.is_masked(value) if "numpy.ma" in sys.modules else False:
        raise ValueError("a matrix cannot have masked cells")
    return np.asarray(value)


def _matrix(value: Any, extents: dict[int, int]) -> tuple[Any, Input]:
    """`_prepared`, for an array or a sparse matrix. A vector is one column."""
    if value.ndim > 2:
        raise ValueError(f"it has {value.ndim} dimensions")
    value = value.reshape(-1, 1) if value.ndim == 1 else value
    if value.dtype.kind in "OUT" and value.ndim and all(isinstance(cell, str) for cell in value.flat):
        return value.astype(object), ObjectInput("strings")
    if (dtype := _VALUE_TYPES.get(value.dtype.name, _WIDENED.get(value.dtype.name))) is None:
        raise TypeError(f"DaphneDSL has no value type for {value.dtype}")
    if not value.ndim:
        return dtype.type(value), ScalarInput(dtype)
    rows, columns = (n if n <= TINY_EXTENT else extents.setdefault(n, -1 - len(extents)) for n in value.shape)
    if not isinstance(value, np.ndarray):
        from fusile.library import patterns

        value = patterns.canonical(value).astype(dtype, copy=False)
        if min(value.shape) > 1:
            sparsity = float(f"{value.nnz / (value.shape[0] * value.shape[1]):.1g}")
            return value, MatrixInput(dtype, value.format, (rows, columns), value.indices.dtype, sparsity)
        value = value.toarray()
    value = value.astype(dtype, copy=False)
    if not value.flags.aligned or any(stride % value.itemsize for stride in value.strides):
        value = value.copy()
    value = value.view()
    value.flags.writeable = False  # so a result that is a view of it is read-only too
    layout = "C" if value.flags.c_contiguous else "F" if value.flags.f_contiguous else "strided"
    return value, MatrixInput(dtype, layout, (rows, columns))


def _exported(value: Any, library: str) -> Any:
    if type(value).__module__.startswith(("pyarrow", "fusile.library.files")):
        return exchange.export_table(value, library)
    if isinstance(value, str):
        return str(value)
    return value.item() if type(value) in (np.bool_, np.float64) else value
