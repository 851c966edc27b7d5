"""Which matrices may share memory, and which may be written in place.

Values are immutable, but `A[i, j] = ...` should not copy `A`. So each buffer has *roots*: the allocations
that it may point into. A write goes in place if all those roots are the script's own, were made in the
current trip of the innermost loop, and are not shared with a live value. A loop that updates a variable takes
it over: it gets a new root there, and each edge into the loop must bring a buffer that could be written.
"""

from collections.abc import Iterable
from dataclasses import dataclass, field

from xdsl.ir import SSAValue

from fusile.dialects import array
from fusile.dialects.analysis import memory_of
from fusile.frontends.facts import Facts
from fusile.frontends.values import Array


@dataclass(eq=False)
class Root:
    birth: int
    frozen: bool  # Python may look at it: it is an input, or came from or went into a list, frame or file
    updated: bool = False  # by a loop that is being built
    sources: frozenset["Root"] = field(default_factory=frozenset)  # of a finished loop's variable


class Ownership:
    def __init__(self, facts: Facts) -> None:
        self._facts = facts
        self._roots: dict[SSAValue, frozenset[Root]] = {}
        self.trip_start = 0  # the first birth in the innermost loop

    def roots(self, cells: Array) -> frozenset[Root]:
        memory = memory_of(cells.view.buffer)
        if memory not in self._roots:
            own = isinstance(memory.owner, array.AllocOp)
            self._roots[memory] = frozenset([Root(self._facts.births[memory], frozen=not own)])
        found, pending = set[Root](), list(self._roots[memory])
        while pending:
            if (root := pending.pop()) not in found:
                found.add(root)
                pending += root.sources
        return frozenset(found)

    def set_roots(self, cells: Array, roots: Iterable[Root]) -> None:
        self._roots[memory_of(cells.view.buffer)] = frozenset(roots)

    def new_root(self, *, updated: bool = False) -> Root:
        return Root(self._facts.tick(), frozen=False, updated=updated)

    def freeze(self, cells: Array) -> None:
        for root in self.roots(cells):
            root.frozen = True

    def is_being_updated(self, cells: Array) -> bool:
        return any(root.updated for root in self.roots(cells))

    def is_own(self, cells: Array) -> bool:
        """Whether only values in sight can tell if it is written."""
        return all(not root.frozen and root.birth >= self.trip_start for root in self.roots(cells))

    def share(self, first: Array, second: Array) -> bool:
        return not self.roots(first).isdisjoint(self.roots(second))
