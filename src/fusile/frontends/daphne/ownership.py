"""Which matrices may share memory, and which may be written in place.

Values are immutable, but `A[i, j] = ...` should not copy `A`. So each buffer has *roots*: the allocations
that it may point into. A write goes in place if all those roots are the script's own, were made in the
current trip of the innermost loop, and are not shared with a live value. A loop that updates a variable takes
it over: it gets a new root there, and each edge into the loop must bring a buffer that could be written.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from xdsl.ir import SSAValue

from fusile.analysis.aliasing import memory_of
from fusile.dialects import array
from fusile.frontends.shared.facts import Facts
from fusile.frontends.shared.values import Array


@dataclass(eq=False)
class Root:
    timestamp: int
    frozen: bool = False  # Python may look at it: it is an input, or came from or went into a list or frame
    updated: bool = False  # by a loop that is being built
    sources: frozenset[Root] = frozenset()  # what a loop's variable may point into
    in_use: bool = False  # its loop is being built, so the sources are not all known, and do not matter


def _with_sources(roots: Iterable[Root]) -> frozenset[Root]:
    found, pending = set[Root](), list(roots)
    while pending:
        if (root := pending.pop()) not in found:
            found.add(root)
            pending += () if root.in_use else root.sources
    return frozenset(found)


class Ownership:
    def __init__(self, facts: Facts) -> None:
        self._facts = facts
        self._roots: dict[SSAValue, frozenset[Root]] = {}
        self.trip_start = 0  # the timestamp at which the innermost loop began

    def roots(self, cells: Array) -> frozenset[Root]:
        memory = memory_of(cells.view.buffer)
        if memory not in self._roots:
            own = isinstance(memory.owner, array.AllocOp)
            self._roots[memory] = frozenset([Root(self._facts.timestamps[memory], frozen=not own)])
        return _with_sources(self._roots[memory])

    def set_roots(self, cells: Array, roots: Iterable[Root]) -> None:
        self._roots[memory_of(cells.view.buffer)] = frozenset(roots)

    def freeze(self, cells: Array) -> None:
        for root in self.roots(cells):
            root.frozen = True

    def is_being_updated(self, cells: Array) -> bool:
        return any(root.updated for root in self.roots(cells))

    def is_own(self, cells: Array) -> bool:
        """Whether a write could be seen only through this trip's values, not by Python or an outer loop."""
        return all(not root.frozen and root.timestamp >= self.trip_start for root in self.roots(cells))

    def share(self, first: Array, second: Array) -> bool:
        return not self.roots(first).isdisjoint(self.roots(second))

    # Loops

    def take_over(
        self, before: Sequence[Array], inside: Sequence[Array], owned: Sequence[bool]
    ) -> list[Root | None]:
        """Begins a trip, and gives each matrix its root in it, or None for one that the loop leaves alone.

        Only the `owned` matrices count as made in the trip.
        """
        earlier = self._facts.tick()
        self.trip_start = self._facts.tick()
        roots = [
            Root(
                self.trip_start if is_owned else earlier,
                updated=is_owned,
                sources=self.roots(old),
                in_use=True,
            )
            if is_owned or old.view != new.view
            else None
            for old, new, is_owned in zip(before, inside, owned, strict=True)
        ]
        for cells, root in zip(inside, roots):
            if root is not None:
                self.set_roots(cells, [root])
        return roots

    def hand_back(self, roots: Sequence[Root | None], repeated: Sequence[frozenset[Root]]) -> None:
        """Ends a loop. Each root now stands for what entered it and for what a trip `repeated`."""
        for root, sources in zip(roots, repeated):
            if root is not None:
                root.sources |= sources
        for root in filter(None, roots):
            root.updated = root.in_use = False
        for root in _with_sources(root for root in roots if root is not None and root.frozen):
            root.frozen = True
