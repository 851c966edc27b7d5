"""Prices bringing Python's objects onto the heap, where a loop or a copy reads each of them only once.

That can take longer than Python takes for the whole trip, and the loop is then better left to Python.
"""

from collections.abc import Iterable

from xdsl.dialects.builtin import IntegerAttr

from fusile.analysis import costs
from fusile.analysis.saving import ORDINARY_TRIPS
from fusile.analysis.structure import loops_around
from fusile.dialects import heap
from fusile.dialects.poly import Poly
from fusile.frontends.python.heap.kinds import MAPPINGS, Holds, Kind, Knowledge
from fusile.runtime.heap import Tag

READING = "item", "entry", "part"


def price_single_passes(knowledge: Knowledge, reads: Iterable[tuple[heap.CallOp, Kind]]) -> None:
    """`reads` are the calls of `READING` routines, each with the kind of its container."""
    seen = set[Holds]()
    for op, kind in reads:
        is_pythons = kind.parts and kind.parts[0].contents.owners
        if is_pythons and kind.parts[0].root not in seen and (count := _items_read_in_turn(op)):
            price = sum(_price(knowledge, each, seen) for each in kind.parts[:2])
            price += costs.ADOPTED_PAIR * (kind.tag in MAPPINGS)
            op.attributes |= {heap.ADOPTS: IntegerAttr(price * count, 64)} if price else {}


def _items_read_in_turn(op: heap.CallOp) -> int:
    """How many new items the call reads each time, or 0 if it may come to the same ones again."""
    loops, (routine, operands) = loops_around(op), op.form
    if routine == "part":
        count = operands[3].constant if isinstance(operands[3], Poly) else None
        return 0 if loops else ORDINARY_TRIPS if count is None else count
    return int(
        len(loops) == 1 and isinstance(operands[1], Poly) and loops[0].body.args[0] in operands[1].atoms()
    )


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
