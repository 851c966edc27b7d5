"""Turns the live objects that a region reads into values, noting the guard that each one needs."""

import functools
import math
import types
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray
from xdsl.ir import Operation, SSAValue

from fusile.analysis.aliasing import memory_of, users_of
from fusile.dialects.array import WORLD, BufferType, ScalarType, dense_strides
from fusile.dialects.poly import ONE, ZERO, Poly
from fusile.frontends.python.encoded import boundary
from fusile.frontends.python.heap.kinds import Knowledge, is_named_tuple
from fusile.frontends.python.objects import ListValue, LiveFunction, Method, Opaque, Range, tuple_like
from fusile.frontends.python.source import is_library_function
from fusile.frontends.python.sparse.reading import is_sparse, read_sparse
from fusile.frontends.python.sparse.values import Sparse
from fusile.frontends.shared import elementwise, views
from fusile.frontends.shared.builder import Builder
from fusile.frontends.shared.facts import CHECKED, LARGEST_EXTENT, ORDINARY, SMALL_EXTENT, Bounds
from fusile.frontends.shared.values import Array, Bfloat16Array, Number, Symbolic, Unsupported, Value, is_nan
from fusile.operations import BOOL, INT64, UINT16
from fusile.runtime import constants, encodings, matching
from fusile.runtime import signature as sig
from fusile.runtime.bound_methods import BoundMethod
from fusile.runtime.finish import UNBOUND
from fusile.runtime.program import Earlier
from fusile.runtime.signature import TINY_EXTENT

HOPELESS = 1000  # after so many misses, the sizes and numbers of a call are not even hints
_LONGEST_SEQUENCE, _MOST_UNPACKED = 64, 500
# In a loop that Python runs, a list may grow and a string or slice may change on every trip.
_VARIANTS_BEFORE_GIVING_UP: dict[type, int] = {list: 1, slice: 2, str: 3}
_VARIANTS_BEFORE_HEAP = 2
_IMMUTABLE = tuple, range, types.MethodType
_STEADY = sig.Given, sig.Named, sig.Namespace, sig.Inner, sig.Keys, sig.Made, sig.Address, sig.Again
_RANGE_PARTS = "start", "stop", "step"


def _count_items(things: Sequence[Any], most: int) -> int:
    """How many items there are, with those of nested lists and tuples. Counting stops soon after `most`."""
    found = list(things[: most + 1])
    for each in found:  # which grows meanwhile
        found += each[: most + 1] if type(each) in (list, tuple) else ()
        if len(found) > most:
            break
    return len(found)


def _as_flag(value: Value) -> list[type]:
    if isinstance(value, Number):
        return [int if value.dtype.kind in "biu" else float]
    return [bool] if value is None or type(value) in (bool, str) else []


def _has_same_types(first: sig.Source, second: sig.Source) -> bool:
    """Equal constants may differ, as `(0, 1)` and `(0.0, True)` do."""
    return not isinstance(first, sig.Given) or matching.is_same_constant(
        first.value, getattr(second, "value", None)
    )


def _is_constant(thing: Any) -> bool:
    if type(thing) is slice:
        return all(part is None or type(part) is int for part in (thing.start, thing.stop, thing.step))
    return thing is None or thing is Ellipsis or type(thing) in (bool, str) or isinstance(thing, np.dtype)


class Inputs:
    def __init__(
        self,
        b: Builder,
        callee: Any,
        arguments: Sequence[Any],
        earlier: Earlier,
        heap: Knowledge | None = None,
    ) -> None:
        self.b, self.callee, self.arguments, self._heap = b, callee, arguments, heap
        self.unpacked: dict[int, int] = {}  # the slots of the lists, dicts and strings that are read on entry
        self.attributes: set[str] = set()  # the names of the attributes that are read on entry
        self.was_eager = False  # something is on the heap that could have been a constant
        self.earlier = earlier
        b.facts.misses = sum(shapes is not None for shapes in earlier)
        self.shapes: dict[str, Any] = {}
        self.slots: list[sig.Slot] = []
        self.objects: list[Any] = []
        self.buffers: dict[Any, int] = {}  # the slot of each array argument
        self.probes: list[sig.Slot] = []
        self.is_strict = False  # as in the options
        self.keeps_identity = False  # a tuple or a NaN that Python gets back must be the very object
        self.repeated = False  # a loop that Python runs calls this code on every trip
        self.takes_encoded = False  # records and times, which only the CPU has
        self.reentered = False  # it is a loop, which Python may enter again after any trip
        self.volatile: frozenset[str] = frozenset()  # the variables whose lists callouts may change
        self.steady: set[sig.Source] = set()  # no callout changes what these give
        self.flags: list[type] = []  # the type of each value that has been read, and that others could change
        self.rebound: set[str] = set()  # variables whose cells are out of date until the region ends
        self.frozen: dict[SSAValue, set[Operation]] = {}  # memory -> the ops allowed to write to it
        self.index_owners: dict[tuple[Array, ...], Sparse] = {}
        self._values: dict[sig.Source, Value] = {}
        self._slot_of: dict[int, int] = {}
        self._functions: dict[types.FunctionType, LiveFunction] = {}
        self._read_as: dict[int, int] = {}  # the slot of each value that was read, by its identity
        self._words = 0

    def guard(self, source: sig.Source, guard: sig.Guard) -> int:
        self.objects.append(self.peek(source))
        self.slots.append(sig.Slot(source, guard, self._is_steady(source) or isinstance(guard, sig.Anything)))
        self._words += sig.word_count(guard)
        return len(self.slots) - 1

    def _is_steady(self, source: sig.Source) -> bool:
        if isinstance(source, sig.Item | sig.Attribute) and type(self.objects[source.parent]) in _IMMUTABLE:
            return True
        if isinstance(source, _STEADY):
            return True
        return source in self.steady or getattr(source, "name", "") == "__closure__"

    def unguarded(self, source: sig.Source) -> int:
        """The slot of an object that is only handed back to Python."""
        known = (
            number
            for number, slot in enumerate(self.slots)
            if (slot.source, slot.guard) == (source, sig.Anything()) and _has_same_types(slot.source, source)
        )
        return next(known, None) or self.guard(source, sig.Anything())

    def pinned(self, source: sig.Source) -> None:
        """Guard that the input equals its value in this call."""
        if all(slot.source != source for slot in self.slots):
            self.guard(source, sig.Equal(self.peek(source)))

    def pin_scipy(self) -> None:
        """The program follows this release of SciPy, so another must not load it from the cache."""
        self.pinned(sig.Named("scipy", "__version__"))

    def slot_with(self, value: Value) -> int | None:
        return self._read_as.get(id(value))

    def address(self, slot: int) -> SSAValue:
        """The address of a slot's object. Its hint only tells the objects of this call apart."""
        twin = next(number for number, each in enumerate(self.objects) if each is self.objects[slot])
        word = self._words
        self.guard(sig.Again(slot), sig.Origin())
        return self.b.argument(ScalarType.of(INT64), np.int64(twin + 1), "address", word=word)

    def probe(self, source: sig.Source, guard: sig.Guard) -> int:
        self.probes.append(sig.Slot(source, guard))
        return len(self.probes) - 1

    @functools.cached_property
    def world(self) -> SSAValue:
        return self.b.argument(BufferType.of(BOOL), BOOL, WORLD, **{WORLD: 1})

    @property
    def uses_heap(self) -> bool:
        """Whether this attempt or an earlier one has used the heap."""
        return self._heap is not None and self._heap.is_used

    def rechecked(self) -> int:
        """How many guards must be tested again after each callout."""
        return sum(not slot.steady or isinstance(slot.guard, sig.Array) for slot in self.slots)

    def peek(self, source: sig.Source) -> Any:
        return matching.read(source, self.objects, self.callee, self.arguments)

    def slot_of(self, thing: Any) -> int | None:
        """The slot of a module or a library object that was read as itself."""
        return self._slot_of.get(id(thing))

    def container(self, source: sig.Source) -> int:
        """The slot of a tuple, dict or None that only leads to other inputs."""
        for number, slot in enumerate(self.slots):
            if slot.source == source:
                return number
        thing = self.peek(source)
        return self.guard(
            source,
            sig.Instance(
                matching.type_fingerprint(type(thing)), len(thing) if type(thing) is tuple else None
            ),
        )

    def guard_type(self, source: sig.Source) -> None:
        if source not in self._values:
            self.guard(source, matching.type_guard(self.peek(source)))

    def entries(self, mapping: Opaque) -> dict[str, Value]:
        """Read every entry of a dict, and guard its keys."""
        self.pinned(sig.Keys(mapping.slot))
        self.slots[mapping.slot] = replace(
            self.slots[mapping.slot], guard=sig.Instance("builtins.dict", len(mapping.thing))
        )
        self.unpacked[id(mapping.thing)] = mapping.slot
        return {key: self.read(sig.Item(mapping.slot, key), key) for key in mapping.thing}

    def witness(self, source: sig.Source) -> int | None:
        """Guards a type on entry alone, and gives the slot if there is an object."""
        thing, count = self.peek(source), len(self.slots)
        if source in self._values or self.repeated or self.reentered:
            return None
        if type(thing) is np.ndarray and matching.is_compilable(thing):
            self.read(source)
        else:
            self.guard(source, sig.Missing() if thing is matching.MISSING else matching.type_guard(thing))
        self.slots[count] = replace(self.slots[count], steady=True)
        return None if thing is matching.MISSING else count

    def freeze(self, *arrays: Array) -> None:
        """Refuse the program if it goes on to change these, such as the index arrays that kernels trust."""
        for memory in (memory_of(each.view.buffer) for each in arrays):
            self.frozen.setdefault(memory, set() if memory in self.buffers else set(users_of(memory)))

    def may_overlap(self, first: Array, second: Array) -> bool:
        slots = (self.buffers.get(memory_of(each.view.buffer)) for each in (first, second))
        guards = (self.slots[slot].guard for slot in slots if slot is not None)
        groups = {guard.group for guard in guards if isinstance(guard, sig.Array)}
        return len(groups) < 2 and not elementwise.is_separate(self.b, first, second)

    def holds(self, container: Value, key: Value, value: Value) -> bool:
        """Whether `container[key]` is an item of a list or dict that was read as this very array."""
        if not isinstance(value, Array) or not (type(key) is int or type(key) is str):
            return False
        if isinstance(container, Opaque):
            return self._values.get(sig.Item(container.slot, key)) is value
        items = container.items if isinstance(container, ListValue) else ()
        return isinstance(key, int) and -len(items) <= key < len(items) and items[key] is value

    def picks_anew(self, container: Value, key: Value) -> bool:
        """Whether `container[key]` would need another program for each trip of the caller's loop."""
        if not self.repeated or not isinstance(container, ListValue | Opaque | tuple):
            return False
        if isinstance(container, Opaque) and type(container.thing) not in (list, tuple, dict):
            return False
        if isinstance(container, ListValue) and container.slot is not None:
            return True
        if isinstance(key, Number):
            return self.b.hint(key.scalar) is not None
        return type(key) is str and any(slot.guard == sig.Equal(key) for slot in self.slots)

    def read(self, source: sig.Source, name: str = "", *, constant: bool = False) -> Value:
        if source not in self._values:
            slot = len(self.slots)
            self._values[source] = value = self._classify(source, self.peek(source), name, constant)
            if (isinstance(value, Symbolic | tuple) and value != ()) or is_nan(value):
                self._read_as.setdefault(id(value), slot)
        value = self._values[source]
        if not (constant or isinstance(source, sig.Argument) or self._is_steady(source)):
            self.flags += _as_flag(value)
        return value

    def _classify(self, source: sig.Source, thing: Any, name: str, constant: bool) -> Value:
        kind = type(thing)
        itself: Value = UNBOUND if thing is matching.MISSING else thing
        if thing is matching.MISSING:
            if not isinstance(source, sig.Attribute):  # reading that natively could run a property
                self.guard(source, sig.Missing())
            return itself
        varies = (self.repeated or self.reentered) and len(self.earlier) >= _VARIANTS_BEFORE_GIVING_UP.get(
            kind, math.inf
        )
        if varies or (kind is list and name in self.volatile) or self._is_for_heap(source, thing):
            return Opaque(self.guard(source, sig.Instance(matching.type_fingerprint(kind))), thing)
        if _is_constant(thing) or (constant and kind in matching.PYTHON_NUMBERS):
            slot = self.guard(source, sig.Equal(thing))
            self.unpacked |= {id(thing): slot} if kind is str else {}
            return itself
        if self.takes_encoded and boundary.is_encoded(thing):
            return self._encoded(source, thing, name)
        if kind is np.ndarray:
            if matching.is_compilable(thing):
                found = self._array(source, thing, name)
                return Bfloat16Array(found) if matching.is_bfloat16(thing.dtype) else found
            return Opaque(self.guard(source, sig.Foreign()), thing)
        if kind in matching.PYTHON_NUMBERS and (kind is not int or abs(thing) < CHECKED):
            return self._number(source, matching.PYTHON_NUMBERS[kind].type(thing), name, python=True)
        if (
            isinstance(thing, np.generic)
            and matching.is_compilable(np.asarray(thing))
            and kind is thing.dtype.type
            and not matching.is_bfloat16(thing.dtype)
        ):
            return self._number(source, thing, name, python=False)
        if kind is int:
            self.guard(source, sig.Equal(thing))
            return itself
        if kind is types.FunctionType and not is_library_function(thing):
            return self.function(source)
        if (library_name := matching.library_name(thing)) is not None:
            twin = self._slot_of.get(id(thing)) if " " in library_name else None  # its name may not be unique
            slot = self.guard(source, sig.Same(library_name) if twin is None else sig.Alias(twin))
            self._slot_of.setdefault(id(thing), slot)
            return itself
        sized = (kind in (tuple, list) or is_named_tuple(kind)) and len(thing) <= _LONGEST_SEQUENCE
        slot = self.guard(
            source, sig.Instance(matching.type_fingerprint(kind), len(thing) if sized else None)
        )
        if sized and self._depth(source) < 8:  # a list may hold itself
            if is_named_tuple(kind):
                self.read(sig.Attribute(slot, "__class__"))
                return tuple_like(
                    thing, (self.read(sig.Attribute(slot, each), each) for each in kind._fields)
                )
            items = tuple(self.read(sig.Item(slot, place), name) for place in range(len(thing)))
            self.unpacked |= {id(thing): slot} if kind is list else {}
            return items if kind is tuple else ListValue(items, slot)
        if kind is range and all(abs(each) < CHECKED for each in (thing.start, thing.stop, thing.step)):
            parts = (
                self.read(sig.Attribute(slot, part), part, constant=part == "step") for part in _RANGE_PARTS
            )
            return Range(*(views.as_index(self.b, each) for each in parts))
        if is_sparse(thing) and (matrix := read_sparse(self, slot, thing, name)) is not None:
            return matrix
        if kind is types.MethodType or kind is BoundMethod:
            return Method(
                self.read(sig.Attribute(slot, "__func__")), self.read(sig.Attribute(slot, "__self__")), slot
            )
        return Opaque(slot, thing)

    def _is_for_heap(self, source: sig.Source, thing: Any) -> bool:
        """Whether a list or a string is data, for which one program should serve whatever its items are."""
        if self._heap is None or type(thing) not in (list, str):
            return False
        if type(thing) is list and (id(thing) in self._heap.promoted or len(thing) > _LONGEST_SEQUENCE):
            return True
        has_varied = len(self.earlier) >= _VARIANTS_BEFORE_HEAP and isinstance(
            source, sig.Argument | sig.Cell
        )
        is_large = (
            _count_items(thing, _LONGEST_SEQUENCE) if type(thing) is list else len(thing)
        ) > _LONGEST_SEQUENCE
        if is_large and not self.is_strict and _count_items(thing, _MOST_UNPACKED) > _MOST_UNPACKED:
            return True  # taking it apart would cost more time than it could save
        is_eager = self._heap.is_eager and (has_varied or is_large or id(thing) in self._heap.promoted)
        self.was_eager |= is_eager
        return is_eager

    def function(self, source: sig.Source) -> LiveFunction:
        """Read a function. However it is reached, it is the same value, so that recursion comes to an end."""
        thing = self.peek(source)
        if (known := self._functions.get(thing)) is not None:
            assert known.slot is not None
            self.guard(source, sig.Alias(known.slot))
            return known
        guard = sig.Function(matching.code_fingerprint(thing.__code__))
        return self._functions.setdefault(thing, LiveFunction(thing, self.guard(source, guard)))

    def insist_on_plain_setter(self, slot: int) -> None:
        guard = self.slots[slot].guard
        assert isinstance(guard, sig.Instance)
        self.slots[slot] = replace(self.slots[slot], guard=replace(guard, plain_setter=True))

    def _depth(self, source: sig.Source) -> int:
        return 1 + self._depth(self.slots[source.parent].source) if isinstance(source, sig.Item) else 0

    def _integer(self, value: int, name: str, word: int, limits: Bounds) -> Poly:
        argument = self.b.argument(ScalarType.of(INT64), np.int64(value), name, word=word)
        facts, poly = self.b.facts, Poly.of(argument)
        facts.bounds[argument] = limits
        bound = ORDINARY if abs(value) < ORDINARY and facts.misses < HOPELESS else CHECKED
        if facts.within(poly, -bound, bound):
            facts.bounds[argument] = Bounds(max(limits.low, -bound), min(limits.high, bound))
        return Poly.of(self._hinted(argument))

    def _hinted(self, argument: SSAValue) -> SSAValue:
        if self.b.facts.misses >= HOPELESS:
            del self.b.facts.hints[argument]
        return argument

    def _number(self, source: sig.Source, value: np.generic, name: str, *, python: bool) -> Number:
        word = self._words
        self.guard(source, sig.Number(value.dtype, python))
        if python and value.dtype == INT64:
            return Number(self._integer(int(value.item()), name, word, Bounds()), python=True)
        argument = self.b.argument(ScalarType.of(value.dtype), value, name, word=word)
        return Number(self._hinted(argument), python)

    def _encoded(self, source: sig.Source, thing: Any, name: str) -> Value:
        if isinstance(thing, np.void):
            return boundary.read_row(self, source, thing, name)
        word, slot = self._words, len(self.slots)
        if isinstance(thing, np.ndarray):
            bits = self._array(source, thing, name)
            return boundary.decoded(self.slots[slot].guard, bits)
        self.guard(source, guard := sig.Number(thing.dtype, python=False))
        ticks = self.b.argument(ScalarType.of(INT64), thing.view(np.int64), name, word=word)
        return boundary.decoded(guard, Number(ticks))

    def _array(self, source: sig.Source, thing: NDArray[Any], name: str) -> Array:
        order, kinds = matching.layout_of(thing)
        arrays = [
            (slot.guard, other)
            for slot, other in zip(self.slots, self.objects)
            if isinstance(slot.guard, sig.Array)
        ]
        groups = {guard.group for guard, other in arrays if np.may_share_memory(thing, other)}
        word, group = self._words, min(groups, default=len(self.slots))
        for place, each in enumerate(self.slots):
            if isinstance(each.guard, sig.Array) and each.guard.group in groups:
                self.slots[place] = replace(each, guard=replace(each.guard, group=group))
        bfloat16 = matching.is_bfloat16(thing.dtype)
        guard = sig.Array(UINT16 if bfloat16 else thing.dtype, order, kinds, group, bfloat16=bfloat16)
        guard = encodings.guard_for(thing, group) if encodings.is_encoded(thing) else guard
        slot = self.guard(source, guard)
        memory = self.b.argument(BufferType.of(guard.dtype), guard.dtype, name, word=word, slot=slot)
        self.buffers[memory] = slot
        if self.b.is_for_cpu and constants.is_constant(thing):
            self.guard(source, sig.Same(constants.fingerprint(thing)))
            self.b.constants.add(memory)
            known = tuple(map(Poly.of, thing.shape))
            return Array.of(self.b.strided(memory, ZERO, known, dense_strides(known, order), same_array=True))
        key = f"{name} {source} {guard.dtype} {thing.ndim}"
        self.shapes[key] = thing.shape
        shape = []
        for number, extent in enumerate(thing.shape):
            size = self._integer(
                extent, f"{name}_extent{number}", word + 1 + number, Bounds(0, LARGEST_EXTENT)
            )
            unchanged = all(
                shapes.get(key, thing.shape)[number] == extent for shapes in self.earlier if shapes
            )
            if 0 < extent <= TINY_EXTENT and unchanged:
                self.b.facts.specialise(size)
            elif extent < SMALL_EXTENT and self.b.facts.misses < 2:
                self.b.facts.nonnegative(SMALL_EXTENT - 1 - size)
            if kinds[number] is sig.Stride.ZERO:  # if this axis were empty, the others would have no memory
                self.b.facts.nonnegative(size - 1)
            shape.append(self.b.facts.simplify(size))
        actual = matching.checked_strides(guard, thing)
        if actual is None:
            raise Unsupported("an array has strides that overlap in an irregular way")
        strides, dense = [ZERO] * thing.ndim, Poly.of(encodings.width(guard))
        for number in reversed(order):
            if kinds[number] is sig.Stride.FREE:
                at = word + 1 + thing.ndim + number
                dense = self._integer(
                    actual[number], f"{name}_stride{number}", at, Bounds(-LARGEST_EXTENT, LARGEST_EXTENT)
                )
            if kinds[number] is not sig.Stride.ZERO:
                strides[number], dense = dense, dense * shape[number]
        if encodings.is_packed(guard):
            shape, strides = [*shape, Poly.of(encodings.width(guard))], [*strides, ONE]
        return Array.of(self.b.strided(memory, ZERO, tuple(shape), tuple(strides), same_array=True))
