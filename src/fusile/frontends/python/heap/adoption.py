"""Prices bringing Python's objects onto the heap, where a loop reads each of them only once.

That can take longer than Python takes for the whole trip, and the loop is then better left to Python.
"""

from collections.abc import Iterable

from xdsl.dialects.builtin import IntegerAttr

from fusile.analysis import costs
from fusile.analysis.structure import loops_around
from fusile.dialects import heap
from fusile.dialects.poly import Poly
from fusile.frontends.python.heap.kinds import Holds, Kind, Knowledge
from fusile.runtime.heap import Tag


def price_single_passes(knowledge: Knowledge, uses: Iterable[tuple[heap.CallOp, Holds]]) -> None:
    """`uses` are the operations on lists, each with what its list holds."""
    seen = set[Holds]()
    for op, holds in uses:
        if holds.contents.owners and _reads_in_turn(op) and (price := _price(knowledge, holds, seen)):
            op.attributes[heap.ADOPTS] = IntegerAttr(price, 64)


def _reads_in_turn(op: heap.CallOp) -> bool:
    loops, index = loops_around(op), op.form.operands[-1]
    is_item = op.form.routine == "item" and len(loops) == 1
    return is_item and isinstance(index, Poly) and loops[0].body.args[0] in index.atoms()


def _price(knowledge: Knowledge, holds: Holds, seen: set[Holds]) -> int:
    """Of one item, with what the program reads inside it. Each is paid for once."""
    if holds.root in seen:
        return 0
    seen.add(holds.root)
    return max((_price_of(knowledge, each, seen) for each in knowledge.classified(holds)), default=0)


def _price_of(knowledge: Knowledge, kind: Kind, seen: set[Holds]) -> int:
    if kind.tag < Tag.STR:  # a number, or an array, whose operations dwarf this
        return 0
    parts = knowledge.classes[kind.detail].fields.values() if kind.tag == Tag.CLASS else kind.parts
    inside = sum(_price(knowledge, each, seen) for each in parts if knowledge.is_read(each))
    return inside + (costs.ADOPTED_TUPLE if kind.tag == Tag.TUPLE and not inside else costs.ADOPTED_OBJECT)
