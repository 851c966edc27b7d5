"""Finds the one object that stands for a tuple, and makes it as late as it can.

A tuple is held as its items. If it is an input or was read from the heap it has an object too, which joins
carry along. A new one gets its object where it is first stored, and later code that this dominates shares it:

    step = (x + 1, y)
    seen.add(step)          # makes the object
    queue.append(step)      # shares it

That fails if the first store is in a branch or a loop, or if a join has given the tuple a second name. Where
two objects could then be seen for one tuple, the next attempt makes the object with the tuple.
"""

from __future__ import annotations

import enum
from collections.abc import Hashable, Iterable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, NamedTuple

from xdsl.ir import Block, Operation, SSAValue

from fusile.dialects import array
from fusile.dialects.array import Scalar
from fusile.dialects.poly import ZERO, Poly
from fusile.frontends.python.heap import cells
from fusile.frontends.python.heap.values import Ref
from fusile.frontends.python.objects import DictValue, ListValue, items_of
from fusile.frontends.shared.values import Value

if TYPE_CHECKING:
    from fusile.frontends.python.tracer import Tracer

Items = tuple[Value, ...]


class Sight(enum.Enum):
    """How a tuple is shown."""

    LAST = enum.auto()  # by an exit, after which the program does nothing more
    ON_ERROR = enum.auto()  # by the exit that an error in some later statement would take
    LASTING = enum.auto()  # by a store or a callout


@dataclass(eq=False)
class Lineage:
    """The tuples that are made at one site, or that one join gives."""

    site: Hashable = None
    sources: set[Lineage] = field(default_factory=set)  # whose tuples may have come here with no object


class _Use(NamedTuple):
    """A use of a tuple that may have no object there."""

    taker: Sight | Lineage
    block: Block
    timestamp: int
    edge: object = None


@dataclass(eq=False)
class _Identity:
    lineage: Lineage
    timestamp: int
    slot: int | None = None
    own: Ref | None = None  # its object, if it has had one from the start
    carried: SSAValue | None = None  # its object or null, if a join has given it
    made: list[Ref] = field(default_factory=list)  # the objects that stores have made for it
    uses: list[_Use] = field(default_factory=list)


class Tuples:
    def __init__(self, t: Tracer) -> None:
        self._t, self._b, self._knowledge = t, t.b, t.plan.knowledge
        self.are_followed = t.inputs.keeps_identity and t.request.native
        self._identities: dict[int, _Identity] = {}
        self._noted: dict[int, Value] = {}  # kept alive, so that their ids are not reused
        self._shown: set[Lineage] = set()
        self._clashes: list[tuple[Lineage, Sight | Lineage, Sight | Lineage]] = []

    # Where they come from

    def note(self, value: Value) -> None:
        """Any tuple in the value that has not been met yet is made here."""
        if not isinstance(value, tuple | ListValue | DictValue) or id(value) in self._noted:
            return
        self._noted[id(value)] = value
        for part in (
            (*value.entries, *value.entries.values())
            if isinstance(value, DictValue)
            else items_of(value) or ()
        ):
            self.note(part)
        if isinstance(value, tuple) and self.follows(value) and self._t.inputs.slot_with(value) is None:
            site = self._t.site(), len(value)
            identity = self._enter(value, Lineage(site))
            if site in self._knowledge.promoted:
                identity.own = cells.tuple_of(self._t.heap, value)

    def note_read(self, items: Items, own: Ref) -> Items:
        if self.follows(items):
            self._enter(items, Lineage()).own = own
        return items

    def note_joined(self, items: Items, lineage: Lineage, carried: SSAValue | None) -> None:
        self._enter(items, lineage).carried = carried

    def note_same(self, old: Value, new: Value) -> None:
        """`new` is the same value, rebuilt with some of its parts settled or narrowed."""
        if new is not old:
            if id(old) in self._identities:
                self._noted[id(new)], self._identities[id(new)] = new, self._identities[id(old)]
            for pair in zip(items_of(old) or (), items_of(new) or ()):
                self.note_same(*pair)

    def follows(self, items: Items) -> bool:
        return self.are_followed and len(items) > 0

    def _enter(self, items: Items, lineage: Lineage) -> _Identity:
        self._noted[id(items)] = items
        self._identities[id(items)] = identity = _Identity(lineage, self._b.facts.tick())
        return identity

    def _identity(self, items: Items) -> _Identity:
        if id(items) not in self._identities:
            slot = self._t.inputs.slot_with(items)
            site = None if slot is None else (id(self._t.inputs.objects[slot]), len(items))
            self._enter(items, Lineage(site)).slot = slot
        return self._identities[id(items)]

    # Their objects

    def object_of(self, items: Items) -> Ref:
        h = self._t.heap
        if not self.follows(items):
            return cells.tuple_of(h, items)
        identity = self._identity(items)
        found = (
            self._object_at(identity, self._b.facts.now) if identity.slot is None else h.given(identity.slot)
        )
        if found is not None:
            return Ref(found.pointer, self._knowledge.apart(found.of), self._knowledge)
        self._note_use(identity, Sight.LASTING, self._b.facts.now)
        kind = cells.kind_of_tuple(h, items)
        if identity.carried is None:
            made = cells.tuple_of(h, items, kind)
        else:
            carried = Ref(identity.carried, kind, self._knowledge)
            is_null = self._b.test("equal", h.address(carried), ZERO)
            made = h.ref(self._t.choose(is_null, lambda: cells.tuple_of(h, items, kind), lambda: carried))
        identity.made.append(made)
        return made

    def is_identical(self, left: Value, right: Value) -> Scalar:
        h = self._t.heap
        objects = (self.object_of(each) if isinstance(each, tuple) else h.ref(each) for each in (left, right))
        return self._b.test("not_equal", Poly.of(h.call("is_same_tuple", *objects)[0]), ZERO)

    def shown(self, items: Items, sight: Sight, timestamp: int) -> tuple[SSAValue | None, bool]:
        """Python gets a tuple that is no input, as of that time. Gives its object, and if that is sure."""
        if (identity := self._identities.get(id(items))) is None:
            return None, False
        if (found := self._object_at(identity, timestamp)) is not None:
            return found.pointer, True
        self._note_use(identity, sight, timestamp)
        return identity.carried, False

    def passed(self, items: Items, taker: Lineage, timestamp: int, edge: object) -> SSAValue | None:
        """The object, if any, for the edge that was made at that time to bring to a join."""
        identity = self._identity(items)
        if (found := self._object_at(identity, timestamp)) is not None:
            return found.pointer
        taker.sources.add(identity.lineage)
        self._note_use(identity, taker, timestamp, edge)
        return identity.carried

    def may_have_object(self, items: Items) -> bool:
        identity = self._identity(items)
        return bool(identity.own or identity.carried or identity.made) or self._is_given(identity)

    def pointer_from_start(self, items: Items) -> SSAValue | None:
        if (identity := self._identities.get(id(items))) is None:
            return None
        return identity.own.pointer if identity.own else identity.carried

    def _is_given(self, identity: _Identity) -> bool:
        """An input goes on the heap only where that is needed, so most programs can do without a heap."""
        return identity.slot is not None and identity.lineage.site in self._knowledge.promoted

    def _object_at(self, identity: _Identity, timestamp: int) -> Ref | None:
        if identity.slot is not None and self._is_given(identity):
            return self._t.heap.given(identity.slot)
        earlier = (each for each in identity.made if self._b.facts.timestamps[each.pointer] < timestamp)
        return identity.own or next((each for each in earlier if self._encloses(each.pointer.owner)), None)

    def _encloses(self, maker: Operation | Block) -> bool:
        return maker.parent is not None and maker.parent.is_ancestor(self._b.block)

    # Clashes

    def _note_use(
        self, identity: _Identity, taker: Sight | Lineage, timestamp: int, edge: object = None
    ) -> None:
        """Note each other use of the same tuple that may have come before this one."""
        if isinstance(taker, Sight):
            self._shown.add(identity.lineage)
        others = [
            each.taker
            for each in identity.uses
            if (each.timestamp < timestamp and self._may_lead_here(each.block))
            or (edge and each.edge is edge)
        ]
        if taker in (Sight.LAST, Sight.ON_ERROR):
            others = [each for each in others if each is not Sight.ON_ERROR]
        elif self._b.has_looped_since(identity.timestamp):
            others.append(taker)
        if identity.slot is not None or identity.timestamp < self._t.function_start:
            others.append(Sight.LASTING)  # whoever has passed it here may have kept it
        self._clashes += [(identity.lineage, taker, each) for each in dict.fromkeys(others)]
        if taker is not Sight.LAST:
            identity.uses.append(_Use(taker, self._b.block, self._b.facts.tick(), edge))

    def _may_lead_here(self, block: Block) -> bool:
        """It may, unless it is in a branch that has yet to join the current path."""
        outermost = None
        while not block.is_ancestor(self._b.block):
            if (outermost := block.parent_op()) is None or outermost.parent is None:
                return True
            block = outermost.parent
        return not isinstance(outermost, array.IfOp)

    def promote_clashing(self) -> None:
        """Plan an object from the start for each tuple that could be shown twice."""
        shown = {*Sight, *_with_sources(self._shown)}
        clashing = (lineage for lineage, *takers in self._clashes if shown.issuperset(takers))
        for site in filter(None, (each.site for each in _with_sources(clashing))):
            self._t.heap.promote(site)


def _with_sources(lineages: Iterable[Lineage]) -> set[Lineage]:
    found, pending = set[Lineage](), list(lineages)
    while pending:
        if (lineage := pending.pop()) not in found:
            found.add(lineage)
            pending += lineage.sources
    return found
