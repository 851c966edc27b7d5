"""Reads a live SciPy matrix as an input, without copying any of it."""

from __future__ import annotations

import sys
from typing import TYPE_CHECKING, Any

import numpy as np

from fusile.frontends.python.sparse.values import CLASSES, Sparse, Structure
from fusile.frontends.shared import views
from fusile.frontends.shared.values import Array
from fusile.operations import INT32, INT64
from fusile.runtime import matching
from fusile.runtime import signature as sig

if TYPE_CHECKING:
    from fusile.frontends.python.inputs import Inputs


def is_sparse(thing: Any) -> bool:
    name = type(thing).__name__
    return name in CLASSES and getattr(sys.modules.get("scipy.sparse"), name, None) is type(thing)


def _is_in_order(rows: Any, columns: Any) -> bool:
    if len(rows) != len(columns):
        return False
    return bool(np.all((rows[1:] > rows[:-1]) | ((rows[1:] == rows[:-1]) & (columns[1:] > columns[:-1]))))


def _canonical_orientations(thing: Any) -> frozenset[bool]:
    """The orders that the entries are in. SciPy's flags may be stale, and its routines trust the arrays."""
    if thing.format == "coo":
        rows, columns = thing.coords
        orders = {False: (rows, columns), True: (columns, rows)}
        return frozenset(transposed for transposed, pair in orders.items() if _is_in_order(*pair))
    falls = np.flatnonzero(thing.indices[1:] <= thing.indices[:-1]) + 1
    return frozenset([False] if np.isin(falls, thing.indptr).all() else [])


def read_sparse(inputs: Inputs, slot: int, thing: Any, name: str) -> Sparse | None:
    """The input as a `Sparse`. None if Python must handle it, as with a single axis or long doubles."""

    def attribute(key: str) -> Any:
        return inputs.read(sig.Attribute(slot, key), f"{name}_{key.lstrip('_')}")

    layout, _, flavour = type(thing).__name__.partition("_")
    shape, data = attribute("_shape"), attribute("data")
    arrays = attribute("coords") if layout == "coo" else (attribute("indices"), attribute("indptr"))
    if not (
        type(shape) is tuple
        and type(arrays) is tuple
        and len(shape) == len(arrays) == 2
        and all(matching.PYTHON_NUMBERS.get(type(extent)) == INT64 for extent in thing.shape)
        and all(isinstance(each, Array) and each.ndim == 1 for each in (data, *arrays))
        and all(each.dtype in (INT32, INT64) for each in arrays)
        and data.dtype != np.float16
    ):
        return None
    b, transposed = inputs.b, layout == "csc"
    height, width = (views.as_index(b, extent) for extent in (shape[::-1] if transposed else shape))
    if not (b.facts.nonnegative(height) and b.facts.nonnegative(width)):
        return None
    rows, columns = arrays if layout == "coo" else arrays[::-1]
    # Where the lengths agree, they become one symbol. Where not, the check of the structure will say so.
    b.facts.equal(data.shape[0], columns.shape[0])
    b.facts.equal(rows.shape[0], columns.shape[0] if layout == "coo" else height + 1)
    is_vouched = matching.VOUCHED in vars(thing)
    likely = frozenset([False]) if is_vouched else _canonical_orientations(thing)
    unchecked, known = (None, {False}) if is_vouched else (data, set[bool]())
    structure = Structure(
        rows, columns, (height, width), layout != "coo", None, b.place, unchecked, known, likely, True
    )
    inputs.freeze(rows, columns)
    return Sparse(layout, flavour == "matrix", structure, transposed, data, arrays, slot).share()


def claims_order(inputs: Inputs, matrix: Sparse) -> bool:
    """Whether an input's flags make SciPy take it for canonical, and so neither look nor sort."""
    flags = (
        ["has_canonical_format"]
        if matrix.format == "coo"
        else ["_has_canonical_format", "_has_sorted_indices"]
    )
    slot = matrix.slot
    return slot is not None and all(inputs.read(sig.Attribute(slot, flag)) is True for flag in flags)
