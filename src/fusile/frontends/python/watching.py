"""What Python has seen statements assign. Compiled code expects the same of a callout, and tests it."""

import math
import sys
import types
from dataclasses import dataclass, field
from typing import TypeAlias

import numpy as np

from fusile.runtime import encodings, matching
from fusile.runtime import signature as sig

OBJECT = sig.Anything()  # it stays in its cell
ARRAYS = sig.Foreign()  # it is or holds an array that a region could compile with, but a callout cannot give

_SMALL_INT = 2**59
_REFERENCES = 2  # of an object that only its cell holds, while `_kind` asks

# Some of the shapes that each kind came in; none for a number.
Kinds: TypeAlias = dict[sig.Guard, set[tuple[int, ...]]]


@dataclass
class Watched:
    """What was seen of one loop. A function's loops share `kinds`, keyed by statement number and variable."""

    kinds: dict[tuple[int, str], Kinds] = field(default_factory=dict)
    trips: int = 0  # that Python has watched
    wanted: int = 0  # that the compiler would like it to have watched

    def note(self, statement: int, name: str, cell: types.CellType) -> None:
        try:
            kind = _kind(cell)
        except ValueError:  # it is empty
            return
        shapes = self.kinds.setdefault((statement, name), {}).setdefault(kind, set())
        if isinstance(kind, sig.Array) and len(shapes) < 2:
            shapes.add(cell.cell_contents.shape)


def _kind(cell: types.CellType) -> sig.Guard:
    references = sys.getrefcount(cell.cell_contents)  # not of a local, which only some Pythons would count
    thing = cell.cell_contents
    kind = type(thing)
    if thing is None:
        return sig.Equal(None)
    if isinstance(thing, float) and math.isnan(thing) and references > _REFERENCES:
        return OBJECT  # such as `np.nan`, which must stay that very one
    if kind in matching.PYTHON_NUMBERS and (kind is not int or abs(thing) < _SMALL_INT):
        return sig.Number(matching.PYTHON_NUMBERS[kind], python=True)
    if (
        isinstance(thing, np.generic)
        and thing.dtype in matching.DTYPES
        and kind is np.dtype(thing.dtype.name).type
    ):
        return sig.Number(thing.dtype, python=False)
    if kind is np.ndarray and matching.is_compilable(thing):
        order, strides = matching.layout_of(thing)
        is_plain = thing.dtype in matching.DTYPES and set(strides) <= {sig.Stride.DENSE}
        is_alone = thing.flags.owndata and thing.flags.writeable and references == _REFERENCES
        return sig.Array(thing.dtype, order, strides, written=True) if is_plain and is_alone else ARRAYS
    if kind in encodings.TIME_TYPES:
        return sig.Number(thing.dtype, python=False)
    if kind in encodings.ARRAY_TYPES and encodings.is_encoded(thing):
        is_alone = thing.flags.owndata and thing.flags.writeable and references == _REFERENCES
        return encodings.guard_for(thing, written=True) if is_alone and thing.flags.c_contiguous else ARRAYS
    is_sparse = kind.__module__.startswith("scipy.sparse")
    return ARRAYS if is_sparse or (kind is tuple and np.ndarray in map(type, thing)) else OBJECT
