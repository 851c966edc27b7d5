"""Builds the operations of the `heap` dialect, and puts values on the heap when they first need to be."""

from __future__ import annotations

import dataclasses
from collections.abc import Hashable, Iterator, Sequence
from typing import TYPE_CHECKING, Any

from xdsl.dialects.builtin import UnitAttr
from xdsl.ir import Attribute, SSAValue

from fusile.dialects import array, heap
from fusile.dialects.array import Scalar, ScalarType
from fusile.dialects.poly import ZERO, Poly
from fusile.frontends.python.exits import Paused
from fusile.frontends.python.heap import adoption, cells
from fusile.frontends.python.heap.kinds import Class, Holds, Kind, is_named_tuple, is_plain_class
from fusile.frontends.python.heap.values import Character, Ref, class_of
from fusile.frontends.python.limits import GROWS_TOO_MUCH, MOST_UNROLLED, MOST_VALUES_UNROLLED
from fusile.frontends.python.objects import DictValue, ListValue, Opaque
from fusile.frontends.shared.builder import FALSE
from fusile.frontends.shared.facts import LARGEST_EXTENT, Bounds
from fusile.frontends.shared.values import Unsupported, Value
from fusile.operations import BOOL
from fusile.runtime import matching
from fusile.runtime import signature as sig
from fusile.runtime.heap import OBJECT, Tag
from fusile.runtime.suspension import TRIPS

if TYPE_CHECKING:
    from fusile.frontends.python.tracer import Tracer

_LIKELY_LENGTH = 200
_WITNESSED_DEPTH = 4
_READ_IN_PLACE = Tag.INT, Tag.FLOAT, Tag.COMPLEX
_REMOVING = "delete", "remove", "clear", "splice", "may_change"


def _of_fixed_size(trips: Value) -> Iterator[Ref]:
    """The dicts, sets and deques that these loops are going through."""
    match trips:
        case "sized", _, Ref() as owner, *_:
            yield owner
        case tuple():
            for part in trips:
                yield from _of_fixed_size(part)
        case Paused(state):
            yield from _of_fixed_size(
                tuple(each for name, each in state.variables.items() if name.startswith(TRIPS))
            )


class Heap:
    def __init__(self, t: Tracer) -> None:
        self.t, self.b, self.inputs, self.knowledge = t, t.b, t.inputs, t.plan.knowledge
        self.holds_arrays = False
        self.has_unchecked_floats = False  # it has stored some that may be new NaNs
        self.known: dict[int, Value] = {}  # the functions and classes that have been stored, by identity
        self.namespaces: dict[int, Ref] = {}  # by the identity of a module's globals
        self.witnesses: dict[sig.Source, Holds] = {}  # the variables that it reads from the heap
        self._classes: dict[type, int] = {}  # the slot of each, in the order of their tags
        self._given: dict[int, Ref] = {}
        self._changes_containers = False
        self._list_uses: list[tuple[heap.CallOp, Holds]] = []
        self._reads: list[tuple[heap.CallOp, Kind]] = []

    # Operations

    def insist_on_cpu(self) -> None:
        if not self.t.request.native:
            raise Unsupported(
                "random numbers, long lists, and changes to lists, dicts and objects only compile for the CPU"
            )

    def call(self, routine: str, *operands: Scalar | Ref | int, on_entry: bool = False) -> Sequence[SSAValue]:
        self.insist_on_cpu()
        self.knowledge.is_used = True
        if not self.knowledge.is_eager and self.b.facts.now > MOST_VALUES_UNROLLED:
            raise Unsupported(GROWS_TOO_MUCH)
        given = (
            each.pointer if isinstance(each, Ref) else Poly.of(int(each)) if isinstance(each, int) else each
            for each in operands
        )
        op = self.b.add(heap.CallOp.to(routine, *given), on_entry=on_entry)
        if (
            routine in ("item", "length", "set_item")
            and isinstance(owner := operands[0], Ref)
            and owner.of.tag == Tag.LIST
        ):
            self._list_uses.append((op, owner.items))
        if routine in adoption.READING:
            self._reads.append((op, next(each.of for each in operands if isinstance(each, Ref))))
        return op.results

    def count(self, routine: str, *operands: Scalar | Ref | int, most: int = LARGEST_EXTENT) -> Poly:
        (result,) = self.call(routine, *operands)
        return self._sized(result, Bounds(0, most), _LIKELY_LENGTH)

    def word(
        self, owner: Scalar, offset: int, bounds: Bounds | None = None, likely: int = _LIKELY_LENGTH
    ) -> Poly:
        (result,) = self.b.add(heap.WordOp.of(owner, offset, results=[heap.WORD])).results
        return self._sized(result, bounds or Bounds(), likely)

    def _sized(self, value: SSAValue, bounds: Bounds, likely: int) -> Poly:
        self.b.facts.bounds[value] = bounds
        self.b.note_estimate(value, min(likely, bounds.high))
        return Poly.of(value)

    def take(self, bits: Scalar, holder: Ref, kind: Attribute) -> SSAValue:
        return self.b.add(heap.TakeOp.of(bits, holder.pointer, results=[kind])).results[0]

    def made(self, kind: Kind, routine: str, *operands: Scalar | Ref | int) -> Ref:
        return Ref(self.call(routine, *operands)[0], kind, self.knowledge)

    def new(self, tag: int, extra: Scalar | Ref | int = 0) -> Ref:
        """An empty container, whose kind is that of all that are made here."""
        return self.made(self.knowledge.at(self.t.site(), tag), "new", tag, extra)

    def length(self, owner: Ref) -> Poly:
        if owner.of.tag in (Tag.STR, Tag.BYTES):
            return self.word(owner.pointer, OBJECT.offsets["length"], Bounds(0, LARGEST_EXTENT))
        return self.count("length", owner)

    def address(self, owner: Ref) -> Poly:
        return self.word(owner.pointer, -1)

    def read(self, holds: Holds, routine: str, owner: Ref, *operands: Scalar | int) -> Value:
        """The value in the cell that a routine finds. Python takes over if it is absent or of a new kind."""
        tag, bits = self.call(routine, owner, *operands)
        return cells.value_in(self, holds, cells.Cell(tag, bits), owner)

    def is_own(self, owner: Ref) -> bool:
        """Whether the object is known to have been made by the program."""
        return isinstance(maker := owner.pointer.owner, heap.CallOp) and maker.form.routine != "given"

    def change(self, routine: str, owner: Ref, *operands: Scalar | Ref | int, is_sure: bool = False) -> None:
        """Call a routine that changes `owner`. Python takes over if it fails; `is_sure` says it cannot."""
        b = self.b
        if routine in _REMOVING and not is_sure:
            self.leave_if_iterated(owner)
        is_own = self.is_own(owner)
        way_back = None if is_sure or (is_own and routine == "append") else b.way_back()
        (status,) = self.call(routine, owner, *operands)
        if way_back is not None:
            b.leave_unless(b.test("greater_equal", status, ZERO), way_back)
        if not is_own and owner.of.tag != Tag.CLASS:
            self._changes_containers = True
            for identity in owner.items.contents.owners:
                self.promote(identity)
        if routine != "may_change":
            b.spoil(b.facts.timestamps[owner.pointer] if is_own else -1)

    def leave_if_iterated(self, owner: Ref) -> None:
        """Exit before removing from a container that a loop is going through.

        The loop only tests the size, so unlike Python it would miss a removal that an addition makes up for.
        """
        frames = (self.t.frame, *self.t.callers)
        trips = [
            value for frame in frames for name, value in frame.variables.items() if name.startswith(TRIPS)
        ]
        for each in dict.fromkeys(_of_fixed_size(tuple(trips))):
            if each.of.tag == owner.of.tag:
                self.b.exit_unless(self.b.test("not_equal", self.address(each), self.address(owner)))

    def store(
        self,
        holds: Holds,
        value: Value,
        routine: str,
        owner: Ref,
        *before: Scalar | int,
        is_sure: bool = False,
    ) -> None:
        """`change`, with the value's cell as the last operands."""
        cells.with_cell(
            self, holds, value, lambda cell: self.change(routine, owner, *before, *cell, is_sure=is_sure)
        )

    def in_python(
        self,
        function: tuple[str, str],
        result: Holds,
        *arguments: Value,
        settles: bool = False,
        raises: type[Exception] | None = None,
    ) -> Value:
        """Call a Python function that has no side effects, given by module and name, from machine code.

        `settles` must be set if it is given a container, so that Python sees the heap's changes first.
        If `raises` names the only error that it can raise, a handler of that error can be compiled.
        """
        callee = self.given(self.inputs.unguarded(sig.Named(*function)), Kind(Tag.OPAQUE))
        box = self.made(Kind(Tag.TUPLE), "call", callee, cells.tuple_of(self, arguments), settles)
        cell = cells.Cell(*self.call("item", box, 0))
        if raises is not None and self.b.is_in_try:
            self.b.expect(self.b.test("not_equal", cell.tag, Poly.of(int(Tag.UNKNOWN))), raises)
        return cells.value_in(self, result, cell, box)

    def change_in_python(self, function: tuple[str, str], result: Holds, *arguments: Value) -> Value:
        """`in_python`, for a function that changes an argument unless it raises."""
        value = self.in_python(function, result, *arguments, settles=True)
        self.b.spoil()
        return value

    # Inputs and classes

    def given(self, slot: int, kind: Kind | None = None) -> Ref:
        """The object of an input. Like that input, it is there from the start."""
        if slot not in self._given:
            (pointer,) = self.call("given", slot, on_entry=True)
            self.b.facts.hints[pointer] = heap.OBJECT
            if kind is None:
                self.knowledge.look_for_nans(self.inputs.objects[slot])
                kind = self.knowledge.kind_of(self.inputs.objects[slot])
            self._given[slot] = Ref(pointer, kind, self.knowledge)
            if kind.tag == Tag.CLASS and self.inputs.slot_of(kind.detail) is None:
                self.inputs.read(sig.Attribute(slot, "__class__"))
            if kind.tag == Tag.CLASS:
                self.tag_of(kind)
        return self._given[slot]

    def constant(self, value: Any) -> Ref:
        """A string, or a tuple whose items are read at positions that only the run time knows."""
        kind = self.knowledge.of_any_length(Tag.TUPLE, value) if type(value) is tuple else None
        return self.given(self.inputs.unguarded(sig.Given(value)), kind)

    def class_slot(self, kind: type) -> int:
        if self.inputs.slot_of(kind) is None:
            matching.LOCAL_CLASSES[matching.type_fingerprint(kind)] = kind
            if self.inputs.read(sig.Named(kind.__module__, kind.__qualname__)) is not kind:
                raise Unsupported(
                    f"the class `{kind.__name__}` has been defined again since this object was made"
                )
        slot = self.inputs.slot_of(kind)
        assert slot is not None
        return slot

    def inherited(self, kind: type, name: str) -> Value:
        return self.inputs.read(sig.Inherited(self.class_slot(kind), name), name)

    def tag_of(self, kind: Kind) -> int:
        if kind.tag != Tag.CLASS:
            return kind.tag
        if kind.detail not in self._classes:
            self._classes[kind.detail] = self.class_slot(kind.detail)
            for name in kind.detail._fields if is_named_tuple(kind.detail) else ():
                self.knowledge.field(kind.detail, name)
        return Tag.CLASS + list(self._classes).index(kind.detail)

    # Moving values to the heap

    def promote(self, site: Hashable) -> None:
        """Put on the heap, from the next attempt on, what is made at `site` or the input with that id."""
        self.insist_on_cpu()
        if site not in self.knowledge.promoted:
            self.knowledge.promoted.add(site)
            self.knowledge.is_stale |= not isinstance(site, int) or site in self.inputs.unpacked

    def ref(self, value: Value) -> Ref:
        """A container, a string or an instance as an object on the heap, moved there if necessary."""
        match value:
            case Ref():
                return value
            case Opaque(slot):
                return self.given(slot)
            case Character(point):
                return self.made(Kind(Tag.STR), "text_of", point)
            case str() | bytes():
                self.note_text(value)
                return self.constant(value)
            case tuple():
                return cells.tuple_of(self, value, self.knowledge.at(self.t.site(), Tag.TUPLE))
            case ListValue(slot=int(slot)):
                self.promote(id(self.inputs.objects[slot]))
                return self.given(slot)
        assert isinstance(value, ListValue | DictValue)
        if not value.sites:
            raise Unsupported(
                "a list or a dict that a library function has made inside its result is changed"
            )
        for site in value.sites:
            self.promote(site)
        return self._copy(value, next(iter(value.sites)))

    def note_text(self, text: str | bytes) -> None:
        """Note that a string's characters are used as data. An input then goes on the heap, unspecialised."""
        if self.t.request.native and self.knowledge.is_eager and id(text) in self.inputs.unpacked:
            self.promote(id(text))

    def placed(self, value: ListValue | DictValue, site: Hashable) -> Value:
        """A new list or dict, in the form that its site calls for."""
        if site in self.knowledge.promoted:
            return self._copy(value, site)
        return dataclasses.replace(value, sites=frozenset([site]))

    def _copy(self, value: ListValue | DictValue, site: Hashable) -> Ref:
        if isinstance(value, ListValue):
            made = self.made(self.knowledge.at(site, Tag.LIST), "new", Tag.LIST, len(value.items))
            for item in value.items:
                self.store(made.items, item, "append", made)
        else:
            made = self.made(self.knowledge.at(site, Tag.DICT), "new", Tag.DICT, 0)
            for key, item in value.entries.items():
                self.t.on(made, "[]=", key, item)
        return made

    def is_promoted(self) -> bool:
        """Whether what the current expression makes belongs on the heap."""
        return self.t.site() in self.knowledge.promoted

    def unrolls(self, count: Poly, most: int) -> bool:
        """Whether to unroll this many items, which takes a variant for each count."""
        count = self.b.facts.simplify(count)
        hint = self.b.facts.hint(count)
        if not self.t.request.native or self.t.frame.is_prelude or self.is_promoted() or hint is None:
            return not self.t.request.native or (self.t.frame.is_prelude and hint is not None)
        is_few = hint <= most and (self.b.facts.misses < 2 or count.constant is not None)
        self.inputs.was_eager |= not is_few and hint <= MOST_UNROLLED
        return is_few or (hint <= MOST_UNROLLED and not self.knowledge.is_eager)

    def is_identical(self, left: Value, right: Value) -> Scalar:
        if class_of(left) is not class_of(right):
            return FALSE
        return self.b.test("equal", self.address(self.ref(left)), self.address(self.ref(right)))

    def note_float_search(self) -> None:
        """Containers compare floats here. A new NaN has no identity, so only Python may store one."""
        if self.t.nans.are_followed and not self.knowledge.searches_floats:
            self.knowledge.searches_floats = True
            self.knowledge.is_stale |= self.has_unchecked_floats

    # The signature

    def finish(self) -> tuple[sig.Class, ...]:
        for slot, ref in list(self._given.items()):
            self._witness(self._first_items(slot, ref.of, is_input=True), _WITNESSED_DEPTH)
        self._witness(self.witnesses, _WITNESSED_DEPTH)
        for slot in self.inputs.unpacked.values() if self._changes_containers else ():
            if type(self.inputs.objects[slot]) in (list, dict):
                self.call("freeze", slot, on_entry=True)
        for slot, thing in enumerate(self.inputs.objects) if self._given else ():
            if slot in self._given and self._given[slot].of.tag != Tag.CLASS:
                continue
            if is_plain_class(type(thing)) and isinstance(self.inputs.slots[slot].guard, sig.Instance):
                self._insist_on_entry(Poly.of(self.call("is_exposed", slot, on_entry=True)[0]))
        for op, holds in self._list_uses:
            is_plain = any(each.tag in _READ_IN_PLACE for each in holds.contents.kinds.values())
            if op.form.routine == "set_item":
                if all(each.tag < Tag.OPAQUE for each in self.knowledge.classified(holds)):
                    op.attributes[heap.OVER_NUMBER] = UnitAttr()
            elif holds.contents.owners and (is_plain or op.form.routine == "length"):
                op.attributes[heap.FROM_PYTHON] = UnitAttr()
        kept = (each for each in self._reads if self.b.entry.is_ancestor(each[0]))  # not of a wrong guess
        adoption.price_single_passes(self.knowledge, kept)
        return tuple(self._row(*each) for each in list(self._classes.items()))

    def _insist_on_entry(self, fault: Poly) -> None:
        test = array.ApplyOp.of("equal", (fault, ZERO), results=[ScalarType.of(BOOL)])
        self.b.add(test, on_entry=True)
        self.b.add(array.CheckOp.of(test.results[0], int(sig.Status.RESTART), ()), on_entry=True)

    def _row(self, kind: type, slot: int) -> sig.Class:
        known = self.knowledge.classes.get(kind, Class())
        base = tuple if is_named_tuple(kind) else object
        is_key = matching.inherited(kind, "__eq__") is base.__eq__ and kind.__hash__ is not None
        is_key &= base is object or matching.inherited(kind, "__hash__") is tuple.__hash__
        methods = tuple(sorted(known.methods)) if kind.__dictoffset__ else ()
        return sig.Class(slot, tuple(known.fields), methods, base is tuple, is_key)

    def _first_items(self, slot: int, kind: Kind, *, is_input: bool = False) -> dict[sig.Source, Holds]:
        thing = self.inputs.objects[slot]
        if kind.tag == Tag.CLASS:
            fields = self.knowledge.classes.get(kind.detail, Class()).fields if is_input else {}
            present = (
                name for name in fields if matching.plain_attribute(thing, name) is not matching.MISSING
            )
            return {sig.Attribute(slot, name): fields[name] for name in present}
        if kind.tag == Tag.TUPLE and kind.detail is not None:
            return {sig.Item(slot, place): holds for place, holds in enumerate(kind.parts)}
        return {sig.First(slot, bool(side)): holds for side, holds in enumerate(kind.parts[:2])}

    def _witness(self, sources: dict[sig.Source, Holds], depth: int) -> None:
        """Guard the types of these sample items, so that other types get another variant, and not exits."""
        for source, holds in sources.items():
            if depth and self.knowledge.is_read(holds) and (slot := self.inputs.witness(source)) is not None:
                known = holds.contents.kinds.get(self.knowledge.kind_of(self.inputs.objects[slot]).key)
                self._witness({} if known is None else self._first_items(slot, known), depth - 1)
