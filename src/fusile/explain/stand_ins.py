"""Objects that stand for what a region would leave in its variables, made without running it."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from fusile.analysis.sizes import estimate
from fusile.analysis.steps import is_ending
from fusile.analysis.structure import host_function
from fusile.dialects import array
from fusile.dialects.forms import Literal
from fusile.dialects.poly import Poly
from fusile.dialects.walking import walk
from fusile.frontends.python.regions import Trace
from fusile.frontends.python.sites import RETURNED
from fusile.operations import INT64
from fusile.runtime import signature as sig
from fusile.runtime.finish import Assembly, Failure
from fusile.runtime.matching import live_dtype


def leave_region(region: Trace) -> int:
    """Fill the region's cells with objects of the right types and likely sizes. Gives the next position."""
    position = RETURNED
    for op in walk(host_function(region.module)):
        if is_ending(op):
            way_out = region.exits[op.form.exit]
            if position >= RETURNED and not isinstance(way_out.finish, Failure):
                position = _take_exit(way_out, iter(op.form.words), region.objects)
    return position


def _take_exit(way_out: sig.Exit, words: Iterator[array.Scalar], objects: list[Any]) -> int:
    leaves = [_stand_in(leaf, words, objects) for leaf in way_out.leaves]
    if way_out.finish is None:
        return int(leaves[0])
    for part in way_out.finish.parts if isinstance(way_out.finish, Assembly) else ():
        if part.kind == "choice":  # of a variable's types, the last is the one that a loop settles on
            leaves[part.members[0]] = len(part.members) - 2
    return int(way_out.finish(*leaves))


def _likely(word: array.Scalar) -> Any:
    if isinstance(word, Literal):
        return word.value
    return max(-(2**62), min(estimate(Poly.of(word)), 2**62)) if array.dtype_of(word) == INT64 else 1


def _stand_in(leaf: sig.Leaf, words: Iterator[array.Scalar], objects: list[Any]) -> Any:
    match leaf:
        case sig.Passed(slot):
            return objects[slot]
        case sig.Constant(value):
            return value
        case sig.Number(dtype, python):
            number = np.array(_likely(next(words))).astype(dtype)[()]
            return number.item() if python else number
        case sig.FloatResult(python):
            next(words), next(words)
            return 1.0 if python else np.float64(1)
        case sig.ObjectResult():
            next(words)
            return object()
    next(words)  # the buffer
    shape = [max(0, int(_likely(next(words)))) for _ in range(leaf.rank)]
    strides = [int(_likely(next(words))) * leaf.dtype.itemsize for _ in range(leaf.rank)]
    reaches = [max(0, extent - 1) * stride for extent, stride in zip(shape, strides)]
    # Nothing writes to this memory, so the system never has to provide its pages.
    memory = np.zeros(sum(map(abs, reaches)) + live_dtype(leaf).itemsize, np.uint8)
    result = np.ndarray(shape, live_dtype(leaf), memory, -sum(min(reach, 0) for reach in reaches), strides)
    result.flags.writeable = leaf.writeable
    return result
