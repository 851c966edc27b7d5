"""A kernel's index arithmetic, which is folded where both operands are Python integers."""

from __future__ import annotations

import operator
from collections.abc import Callable
from typing import Any

from xdsl.dialects import arith
from xdsl.ir import Operation

from fusile.targets.cpu.memory import Word


def ceiling(left: Any, right: Any) -> Any:
    if isinstance(left, int) and isinstance(right, int):
        return -(-left // right)
    total = left + right - 1
    return total.op("udiv", right)


def _extreme(name: str) -> Callable[[Any, Any], Any]:
    def choose(left: Any, right: Any) -> Any:
        if isinstance(left, int):
            left, right = right, left
        return (
            {"min": min, "max": max}[name](left, right)
            if isinstance(left, int)
            else getattr(left, name)(right)
        )

    return choose


ON_INDICES: dict[type[Operation], Callable[[Any, Any], Any]] = {
    arith.AddiOp: operator.add,
    arith.SubiOp: operator.sub,
    arith.MuliOp: operator.mul,
    arith.CeilDivUIOp: ceiling,
    arith.MinSIOp: _extreme("min"),
    arith.MaxSIOp: _extreme("max"),
}


def times(left: Word, right: Word) -> Word:
    for one, other in ((left, right), (right, left)):
        if isinstance(one, int) and one in (0, 1):
            return other if one else 0
    return left * right
