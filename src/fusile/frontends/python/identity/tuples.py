"""Finds the one object that stands for a tuple, and makes it as late as it can.

A tuple is held as its items. If it is an input or was read from the heap it has an object too. A new one gets
its object where it is first stored, and joins carry that along, or null from the paths that made none:

    step = (x + 1, y)
    if is_open: seen.add(step)      # makes the object
    queue.append(step)              # makes it unless it is there

That is too late for a store in a loop, or for a tuple to which a join has given a second name. If two objects
could then be shown for one tuple, they *clash*, and the next attempt makes the object earlier.
"""

from __future__ import annotations

import enum
import itertools
from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, NamedTuple

from xdsl.ir import Block, SSAValue

from fusile.dialects import array
from fusile.dialects.array import Scalar
from fusile.dialects.poly import ZERO, Poly
from fusile.frontends.python.heap import cells
from fusile.frontends.python.heap.kinds import Kind
from fusile.frontends.python.heap.values import Ref
from fusile.frontends.python.objects import DictValue, ListValue, items_of
from fusile.frontends.python.plans import Retrace
from fusile.frontends.shared.values import Unsupported, Value

if TYPE_CHECKING:
    from fusile.frontends.python.tracer import Tracer

Items = tuple[Value, ...]


class Sight(enum.Enum):
    """How a tuple is shown."""

    LAST = enum.auto()  # by an exit, after which the program does nothing more
    ON_ERROR = enum.auto()  # by the exit that an error in some later statement would take
    CALLOUT = enum.auto()
    STORE = enum.auto()


@dataclass(eq=False)
class Lineage:
    """The tuples that are made at one site, or that one join takes or gives."""

    site: Hashable = None
    sources: set[Lineage] = field(default_factory=set)  # whose tuples may have come here with no object


class Pointer(NamedTuple):
    value: SSAValue
    kind: Kind | None = None  # None if it may be null


class _Use(NamedTuple):
    """A use of a tuple that may have no object there."""

    taker: Sight | Lineage
    block: Block
    timestamp: int
    edge: object = None
    site: Hashable = None  # of the edge, if the object could be made there


@dataclass(eq=False)
class Identity:
    """What is known of one tuple, apart from its items."""

    lineage: Lineage
    timestamp: int
    slot: int | None = None
    first: Pointer | None = None  # to the object that it has from the start
    later: list[Pointer] = field(default_factory=list)  # each holds in the code that it dominates
    uses: list[_Use] = field(default_factory=list)
    jumps: dict[Block, Hashable] = field(default_factory=dict)


class Tuples:
    def __init__(self, t: Tracer) -> None:
        self._t, self._b, self._knowledge = t, t.b, t.plan.knowledge
        self.are_followed = t.inputs.keeps_identity and t.request.native
        self._identities: dict[int, Identity] = {}
        self._noted: dict[int, Value] = {}  # kept alive, so that their ids are not reused
        self._stored: list[tuple[int, Identity]] = []  # with the timestamp of each later pointer
        self._shown: set[Lineage] = set()
        self._clashes: list[tuple[Lineage, Sight | Lineage, _Use]] = []

    # Where they come from

    def note(self, value: Value) -> None:
        """Any tuple in the value that has not been met yet is made here."""
        if not isinstance(value, tuple | ListValue | DictValue) or id(value) in self._noted:
            return
        self._noted[id(value)] = value
        for part in value.entries.values() if isinstance(value, DictValue) else items_of(value) or ():
            self.note(part)
        if isinstance(value, tuple) and self.follows(value) and self._t.inputs.slot_with(value) is None:
            identity = self._enter(value, Lineage(site := (self._t.site(), len(value))))
            if (made := self._if_promoted(site, lambda: cells.tuple_of(self._t.heap, value))) is not None:
                identity.first = Pointer(made.pointer, made.of)

    def note_read(self, items: Items, owner: Ref) -> Items:
        if self.follows(items):
            self._enter(items, Lineage()).first = Pointer(owner.pointer, owner.of)
        return items

    def note_joined(self, items: Items, pointer: Pointer | None, lineage: Lineage) -> None:
        self._enter(items, lineage).first = pointer

    def note_same(self, old: Value, new: Value) -> None:
        """`new` is the same value, rebuilt with some of its parts settled or narrowed."""
        if new is not old:
            if id(old) in self._identities:
                self._noted[id(new)], self._identities[id(new)] = new, self._identities[id(old)]
            for pair in zip(items_of(old) or (), items_of(new) or ()):
                self.note_same(*pair)

    def follows(self, items: Items) -> bool:
        return self.are_followed and len(items) > 0

    def identity(self, items: Items) -> Identity:
        if id(items) not in self._identities:
            slot = self._t.inputs.slot_with(items)
            site = None if slot is None else (id(self._t.inputs.objects[slot]), len(items))
            self._enter(items, Lineage(site)).slot = slot
        return self._identities[id(items)]

    def _enter(self, items: Items, lineage: Lineage) -> Identity:
        self._noted[id(items)] = items
        self._identities[id(items)] = identity = Identity(lineage, self._b.facts.tick())
        return identity

    # Their objects

    def object_of(self, items: Items) -> Ref:
        h, knowledge = self._t.heap, self._knowledge
        if not self.follows(items):
            return cells.tuple_of(h, items)
        identity = self.identity(items)
        found = (
            self.pointer_at(identity, self._b.facts.now)
            if identity.slot is None
            else self._given(identity.slot)
        )
        if found is not None and found.kind is not None:
            return Ref(found.value, knowledge.apart(found.kind), knowledge)
        self._note_use(identity, Sight.STORE, self._b.facts.now)
        kind = cells.kind_of_tuple(h, items)
        if found is None:
            made = cells.tuple_of(h, items, kind)
        else:
            carried = Ref(found.value, kind, knowledge)
            is_null = self._b.test("equal", h.address(carried), ZERO)
            made = h.ref(self._t.choose(is_null, lambda: cells.tuple_of(h, items, kind), lambda: carried))
        self.note_pointer(identity, Pointer(made.pointer, kind))
        return Ref(made.pointer, knowledge.apart(kind), knowledge)

    def is_identical(self, left: Value, right: Value) -> Scalar:
        h = self._t.heap
        objects = (self.object_of(each) if isinstance(each, tuple) else h.ref(each) for each in (left, right))
        return self._b.test("not_equal", Poly.of(h.call("is_same_tuple", *objects)[0]), ZERO)

    def shown(self, items: Items, sight: Sight, timestamp: int) -> Pointer | None:
        """Python gets a tuple that is no input, as it was at that time."""
        if (identity := self._identities.get(id(items))) is None:
            return None
        if (found := self.pointer_at(identity, timestamp)) is None or found.kind is None:
            self._note_use(identity, sight, timestamp)
        return found

    def pointer_at(self, identity: Identity, timestamp: int) -> Pointer | None:
        """The latest that dominates the current block, and is older than the timestamp."""
        if identity.slot is not None:  # most programs do without a heap, so it is not put there for nothing
            return self._given(identity.slot) if identity.lineage.site in self._knowledge.promoted else None
        for each in reversed(identity.later):
            block = each.value.owner.parent
            is_older = self._b.facts.timestamps[each.value] < timestamp
            if is_older and block is not None and block.is_ancestor(self._b.block):
                return each
        return identity.first

    def note_pointer(self, identity: Identity, pointer: Pointer) -> None:
        identity.later.append(pointer)
        self._stored.append((self._b.facts.tick(), identity))

    def _if_promoted(self, site: Hashable, make: Callable[[], Ref]) -> Ref | None:
        if site not in self._knowledge.promoted or site in self._t.plan.unstorable:
            return None
        try:
            return make()
        except Unsupported:
            self._t.plan.unstorable.add(site)
            raise Retrace from None

    def _given(self, slot: int) -> Pointer:
        given = self._t.heap.given(slot)
        return Pointer(given.pointer, given.of)

    # Joins

    def before_jump(self, value: Value, name: str) -> None:
        self.note(value)
        if isinstance(value, tuple) and self.follows(value):
            self.identity(value).jumps[self._b.block] = site = self._t.site(), self._t.frame.statement, name
            self._if_promoted(site, lambda: self.object_of(value))

    def first_pointer(self, items: Items) -> SSAValue | None:
        identity = self._identities.get(id(items))
        return identity.first.value if identity and identity.first else None

    def may_have_object(self, items: Items) -> bool:
        identity = self.identity(items)
        return bool(identity.later or self.pointer_at(identity, self._b.facts.now))

    def stored_since(self, timestamp: int) -> list[Identity]:
        """The tuples from before that time that may have got their objects after it."""
        recent = itertools.takewhile(lambda each: each[0] >= timestamp, reversed(self._stored))
        return list(dict.fromkeys(each for _, each in recent if each.timestamp < timestamp))

    def passed(self, items: Items, taker: Lineage, timestamp: int, edge: object) -> Pointer | None:
        """An edge that was made at that time brings the tuple to a join."""
        identity = self.identity(items)
        if (found := self.pointer_at(identity, timestamp)) is None or found.kind is None:
            taker.sources.add(identity.lineage)
            self._note_use(identity, taker, timestamp, edge)
        return found

    # Clashes

    def _note_use(
        self, identity: Identity, taker: Sight | Lineage, timestamp: int, edge: object = None
    ) -> None:
        """Note each other use of the same tuple that may have come before this one."""
        b = self._b
        use = _Use(taker, b.block, b.facts.tick(), edge, identity.jumps.get(b.block) if edge else None)
        others = [
            each
            for each in identity.uses
            if (each.timestamp < timestamp and self._may_lead_here(each.block))
            or (edge and each.edge is edge)
        ]
        if taker in (Sight.LAST, Sight.ON_ERROR):
            others = [each for each in others if each.taker is not Sight.ON_ERROR]
        elif b.has_looped_since(identity.timestamp):
            others = [use._replace(site=None), *others]
        is_foreign = identity.slot is not None or identity.timestamp < self._t.function_start
        if is_foreign or (
            b.is_elsewhere and identity.later
        ):  # so there may be an object that is out of reach
            others = [use._replace(taker=Sight.STORE, site=None)]
        self._clashes += [(identity.lineage, taker, each) for each in others]
        if isinstance(taker, Sight):
            self._shown.add(identity.lineage)
        if taker not in (Sight.LAST, Sight.STORE):
            identity.uses.append(use)

    def _may_lead_here(self, block: Block) -> bool:
        """It may, unless it is in a branch that has yet to join the current path."""
        outermost = None
        while not block.is_ancestor(self._b.block):
            if (outermost := block.parent_op()) is None or outermost.parent is None:
                return True
            block = outermost.parent
        return not isinstance(outermost, array.IfOp)

    def promote_clashing(self) -> None:
        """Plan to make each such object before the edge that gave a second name, or else with its tuple."""
        shown, promoted = {*Sight, *_with_sources(self._shown)}, self._knowledge.promoted
        clashes = [
            (lineage, use.site) for lineage, taker, use in self._clashes if {taker, use.taker} <= shown
        ]
        at_edges = {site for _, site in clashes if site is not None and site not in promoted}
        from_start = _with_sources(lineage for lineage, site in clashes if site not in at_edges)
        for site in filter(None, [*at_edges, *(each.site for each in from_start)]):
            self._t.heap.promote(site)


def _with_sources(lineages: Iterable[Lineage]) -> set[Lineage]:
    found, pending = set[Lineage](), list(lineages)
    while pending:
        if (lineage := pending.pop()) not in found:
            found.add(lineage)
            pending += lineage.sources
    return found
