"""Running totals. Each element is combined with the one before, in order, so the bits are NumPy's."""

from typing import Any

from fusile.frontends.python.registry import written_in_numpy


@written_in_numpy("scan_lines")
def scan_lines(combine: Any, source: Any, target: Any) -> None:
    """Along the last axis, which is innermost in memory: the total stays in a register."""
    if source.ndim > 1:
        for line in range(len(source)):
            scan_lines(combine, source[line], target[line])
    elif len(source) > 0:
        total = source[0].astype(target.dtype)
        target[0] = total
        for place in range(1, len(source)):
            total = combine(total, source[place].astype(target.dtype))
            target[place] = total


@written_in_numpy("scan_rows")
def scan_rows(combine: Any, source: Any, target: Any) -> None:
    """Along the first axis, which is not innermost in memory: whole rows at a time, in vectors."""
    if len(source) > 0:
        target[0] = source[0]
        for row in range(1, len(source)):
            target[row] = combine(target[row - 1], source[row].astype(target.dtype, copy=False))
