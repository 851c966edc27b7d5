"""The ufuncs of `scipy.special` for which we have no code of our own. They fuse like any other."""

import importlib
import sys
from collections.abc import Sequence
from typing import Any

import numpy as np

from fusile.dialects import array
from fusile.frontends.python import operators
from fusile.frontends.python.registry import Rule
from fusile.frontends.python.tracer import Tracer
from fusile.frontends.shared import elementwise
from fusile.frontends.shared.builder import FALSE
from fusile.frontends.shared.values import Raises, Unsupported, Value, settled
from fusile.operations import UFUNCS, DType, Foreign
from fusile.runtime import foreign_loops
from fusile.runtime import signature as sig


def public_name(t: Tracer, ufunc: np.ufunc, operands: Sequence[Value]) -> str | None:
    """The ufunc's name in `scipy.special`, if these operands need SciPy's own loop. Otherwise None."""
    module = sys.modules.get("scipy.special")
    name = next((name for name, each in vars(module).items() if each is ufunc), None) if module else None
    if name is None or ufunc.signature is not None:
        return None
    _obey_errstate(t)
    if ufunc.__name__ in UFUNCS and UFUNCS[ufunc.__name__].ufunc is ufunc:
        dtypes = (elementwise.dtype_of(operators.numeric(t, settled(each))) for each in operands)
        return name if any(each.kind == "c" for each in dtypes) else None
    return name


def _obey_errstate(t: Tracer) -> None:
    """While SciPy is to report errors, the program hands every call to Python."""
    if not t.request.standalone:
        asks = t.inputs.unguarded(sig.Named(foreign_loops.__name__, foreign_loops.reports_errors.__name__))
        if t.inputs.read(sig.Called(asks), constant=True):
            t.b.add(array.CheckOp.of(FALSE, int(sig.Status.RESTART), ()), on_entry=True)


def call(t: Tracer, name: str, ufunc: np.ufunc, given: Sequence[Value], dtype: DType | None) -> list[Value]:
    if not t.request.native or dtype is not None:
        raise Unsupported(f"`{name}` is only compiled for the CPU, and without `dtype`")
    operands = [operators.numeric(t, settled(each)) for each in given]
    are_weak = len(operands) > 1 and not all(map(elementwise.is_python, operands))
    kinds = map(elementwise.promotion_type if are_weak else elementwise.dtype_of, operands)
    try:
        loop = ufunc.resolve_dtypes((*kinds, *[None] * ufunc.nout))
    except (TypeError, ValueError):
        raise Raises from None
    letters, dtypes = (
        "".join(each.char for each in loop),
        [elementwise.supported(np.dtype(each.name)) for each in loop],
    )
    parts = [Foreign(name, letters[: ufunc.nin], letters[ufunc.nin :], part) for part in range(ufunc.nout)]
    if any(foreign_loops.binding(each) is None for each in parts) or "?" in letters:
        raise Unsupported(f"this release of SciPy has no loop of `{name}` that machine code can call")
    t.inputs.pin_scipy()
    inputs, results = dtypes[: ufunc.nin], dtypes[ufunc.nin :]
    return [
        elementwise.mapped(t.b, each.name, operands, inputs, result) for each, result in zip(parts, results)
    ]


def _scipys(t: Tracer, name: str, *operands: Value) -> Value:
    """Call a function of `scipy.special` by name, so that the prelude need not import SciPy."""
    return t.call(getattr(importlib.import_module("scipy.special"), name), *operands)


scipys: Any = Rule(_scipys)
