"""Converts between the tracer's values and the heap's cells: what a store passes, and what a read tests."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from fusile.dialects import heap
from fusile.dialects.array import BufferType, Scalar, ScalarType, dense_strides
from fusile.dialects.poly import ZERO, Poly
from fusile.frontends.python import arithmetic, limits, operators
from fusile.frontends.python.heap.kinds import (
    LONGEST_TUPLE,
    PYTHON_TAGS,
    TAGS,
    Holds,
    Kind,
    is_named_tuple,
)
from fusile.frontends.python.heap.values import Ref, class_of
from fusile.frontends.python.liveness import used
from fusile.frontends.python.objects import Closure, LiveFunction, Opaque
from fusile.frontends.python.source import code_number
from fusile.frontends.shared import elementwise, integers, views
from fusile.frontends.shared.builder import TRUE
from fusile.frontends.shared.facts import CARRIED, LARGEST_EXTENT, SMALL_STEP, Bounds
from fusile.frontends.shared.joining import handle
from fusile.frontends.shared.values import (
    Array,
    Number,
    Unsupported,
    Value,
    is_nan,
    is_number,
    narrowed,
    settled,
)
from fusile.operations import COMPLEX128, FLOAT64
from fusile.runtime import matching
from fusile.runtime import signature as sig
from fusile.runtime.heap import ARRAY, LARGEST_INT, SCALARS, Tag, array_form

if TYPE_CHECKING:
    from fusile.frontends.python.heap.access import Heap

_PYTHON_DTYPES = {tag: matching.PYTHON_NUMBERS.get(kind) for kind, tag in PYTHON_TAGS.items()}
_DEEPEST_TUPLE = 6


class Cell(NamedTuple):
    tag: Scalar
    bits: Scalar


# Storing


def with_cell(h: Heap, holds: Holds, value: Value, use: Callable[[Cell], Value]) -> Value:
    """`use` is built once for each type that the value may have, and `holds` learns of them."""

    def of_one(each: Value) -> Value:
        each = h.t.refined(each, settled)
        if (origin := h.t.nans.origin_of(each)) is None:
            return of_kind(*_kind_and_bits(h, each))
        as_object = functools.partial(
            of_kind, Kind(Tag.NAN if elementwise.is_python(each) else Tag.NAN64), origin
        )
        if is_nan(each):
            return as_object()
        return h.t.choose(h.t.nans.has_origin(each), as_object, lambda: of_kind(*_kind_and_bits(h, each)))

    def of_kind(kind: Kind, bits: Scalar) -> Value:
        h.knowledge.add(holds, kind)
        return use(Cell(Poly.of(int(h.tag_of(kind))), bits))

    return h.t.split_outermost(of_one, value)


def _kind_and_bits(h: Heap, value: Value) -> tuple[Kind, Scalar]:
    if value is None:
        return Kind(Tag.NONE), ZERO
    if is_number(value) and not (type(value) is int and abs(value) >= LARGEST_INT):
        return _of_number(h, value)
    if isinstance(value, Array):
        return _of_array(h, value)
    if isinstance(value, tuple):
        made = h.t.tuples.object_of(value)
    elif isinstance(value, Ref) or class_of(value) is not None:
        made = h.ref(value)
    else:
        made = _known_object(h, value)
    return made.of, made.pointer


def _of_number(h: Heap, value: Number | complex) -> tuple[Kind, Scalar]:
    b, dtype, python = h.b, elementwise.dtype_of(value), elementwise.is_python(value)
    tag = TAGS[type(dtype.type(0).item()) if python else dtype.type]
    if dtype == COMPLEX128:
        pair = h.made(Kind(tag), "new", tag, 2)
        for place, name in enumerate(("real", "imag")):
            part = b.apply(name, [elementwise.scalar_of(b, value, dtype)], FLOAT64)
            h.change("set_item", pair, place, Tag.FLOAT, part, is_sure=True)
        return pair.of, pair.pointer
    if tag == Tag.INT and b.facts.magnitude(views.as_index(b, value)) > CARRIED + SMALL_STEP:
        b.exit_unless(integers.is_within(b, views.as_index(b, value), LARGEST_INT))
    scalar = elementwise.scalar_of(b, value, dtype)
    if dtype.kind == "f" and h.knowledge.searches_floats:
        b.exit_unless(b.test("equal", scalar, scalar))
    h.has_unchecked_floats |= dtype.kind == "f" and (isinstance(value, Number) or is_nan(value))
    return Kind(tag), scalar


def _of_array(h: Heap, value: Array) -> tuple[Kind, Scalar]:
    b, order = h.b, value.memory_order(h.b)
    sizes = (b.facts.simplify(each).constant or 0 for each in value.shape)
    kind = Kind(
        Tag.ARRAY,
        (value.dtype, order, value.writeable),
        extents=tuple(each if 0 < each <= sig.TINY_EXTENT else None for each in sizes),
        likely=tuple(map(b.estimate, value.shape)),
        is_dense=views.is_dense(b, value, order),
    )
    h.insist_on_cpu()
    h.holds_arrays = True
    words = (
        Poly.of(array_form(value.dtype.num, value.ndim, value.writeable)),
        *value.shape,
        *value.view.strides(),
    )
    return kind, b.add(heap.KeepOp.of(handle(b, value), words, results=[heap.OBJECT])).results[0]


def kind_of_tuple(h: Heap, items: Sequence[Value]) -> Kind:
    if is_named_tuple(type(items)):
        return Kind(Tag.CLASS, type(items))
    if len(items) > LONGEST_TUPLE:
        return h.knowledge.at(h.t.site(), Tag.TUPLE)
    return Kind(Tag.TUPLE, len(items), tuple(Holds() for _ in items))


def _parts_of(h: Heap, kind: Kind) -> Sequence[Holds]:
    """What a tuple holds at each position, or at all of them."""
    if kind.tag == Tag.TUPLE:
        return kind.parts
    return [h.knowledge.field(kind.detail, name) for name in kind.detail._fields]


def tuple_of(h: Heap, items: Sequence[Value], kind: Kind | None = None) -> Ref:
    """A new object with these items."""
    kind = kind or kind_of_tuple(h, items)
    parts = itertools.cycle(_parts_of(h, kind))
    made = h.made(kind, "new", h.tag_of(kind), len(items))
    for place, (holds, item) in enumerate(zip(parts, items)):
        h.store(holds, item, "set_item", made, place, is_sure=True)
    return made


def _known_object(h: Heap, value: Value) -> Ref:
    """A function, a class or a huge int as an opaque object, which a read recognises by its address."""
    inputs = h.inputs
    thing: object = value.function if isinstance(value, LiveFunction) else value
    if isinstance(value, Opaque):
        return h.given(value.slot, Kind(Tag.OPAQUE))
    if isinstance(value, Closure):
        slot, thing = _slot_for_closure(h, value), value.source
    elif type(value) is int:
        slot = inputs.unguarded(sig.Given(value))
        thing = h.knowledge.large_ints.setdefault(value, value)
    else:
        slot = value.slot if isinstance(value, LiveFunction) else inputs.slot_of(value)
    if slot is None:
        raise Unsupported(f"{operators.describe(value)} is put in a list, a dict or an attribute")
    h.known[id(thing)] = value
    return Ref(h.given(slot, Kind(Tag.OPAQUE)).pointer, Kind(Tag.OPAQUE, thing), h.knowledge)


def _slot_for_closure(h: Heap, closure: Closure) -> int | None:
    """The slot of an equivalent Python function, if the closure has no captured variables or defaults."""
    owner, outside = closure.frame.owner, used(closure.source.node) - closure.source.locals
    takes = any(frame.owns(name) for frame in closure.frame.with_parents() for name in outside)
    if takes or closure.defaults or closure.keyword_defaults or owner.slot is None:
        return None
    number = code_number(closure.source, owner.function.__code__)
    return None if number is None else h.inputs.unguarded(sig.Inner(owner.slot, number))


# Reading


def value_in(h: Heap, holds: Holds, cell: Cell, holder: Ref, depth: int = 0) -> Value:
    if depth > _DEEPEST_TUPLE:
        raise Unsupported("tuples nest too deeply in a list or a dict")
    h.t.spend(limits.VISITS_PER_TYPE // 2)
    by_tag: dict[int, list[Kind]] = {}
    for kind in h.knowledge.kinds_in(holds):
        if kind.tag != Tag.OPAQUE or kind.detail is None or _known_value(h, kind) is not None:
            by_tag.setdefault(h.tag_of(kind), []).append(kind)

    def of_tag(kinds: list[Kind]) -> Value:
        kinds.sort(key=lambda each: each.detail is None)  # a kind with no detail has no test, so it goes last
        return _first_fitting(h, [functools.partial(_case, h, each, cell, holder, depth) for each in kinds])

    def case(tag: int) -> _Case:
        return h.b.test("equal", cell.tag, Poly.of(int(tag))), lambda: of_tag(by_tag[tag])

    return _first_fitting(h, [functools.partial(case, tag) for tag in by_tag])


_Case = tuple[Scalar, Callable[[], Value]]


def _first_fitting(h: Heap, cases: Sequence[Callable[[], _Case]]) -> Value:
    if not cases:
        h.b.take_exit()
    fits, build = cases[0]()
    if len(cases) > 1:
        return h.t.choose(fits, build, lambda: _first_fitting(h, cases[1:]))
    h.b.exit_unless(fits)
    return build()


def _known_value(h: Heap, kind: Kind) -> Value:
    thing = kind.detail
    if id(thing) not in h.known:
        if type(thing) is int:
            return thing
        module, name = getattr(thing, "__module__", None) or "numpy", getattr(thing, "__qualname__", None)
        source = sig.Named(module, name or getattr(thing, "__name__", ""))
        if h.inputs.peek(source) is not thing:
            return None
        h.known[id(thing)] = h.inputs.read(source)
    return h.known[id(thing)]


def _case(h: Heap, kind: Kind, cell: Cell, holder: Ref, depth: int) -> _Case:
    """What more there is to test, once the tag is right, and how to build the value."""

    def ref() -> Ref:
        return Ref(h.take(cell.bits, holder, heap.OBJECT), kind, h.knowledge)

    def unpacked(owner: Ref, made: type[tuple[Value, ...]]) -> Value:
        found = (Cell(*h.call("item", owner, place)) for place in itertools.count())
        items = [value_in(h, holds, next(found), owner, depth + 1) for holds in _parts_of(h, kind)]
        return h.t.tuples.note_read(tuple.__new__(made, items), owner)

    if kind.tag == Tag.ARRAY:
        return _array_case(h, kind, cell, holder)
    if kind.tag == Tag.OPAQUE and kind.detail is not None:
        known = _known_value(h, kind)
        return h.b.test("equal", cell.bits, h.address(_known_object(h, known))), lambda: known
    if kind.tag == Tag.TUPLE and kind.detail is not None:
        short = ref()
        return h.b.test("equal", h.length(short), Poly.of(kind.detail)), lambda: unpacked(short, tuple)
    if kind.tag == Tag.CLASS and is_named_tuple(kind.detail):
        return TRUE, lambda: unpacked(ref(), kind.detail)
    if kind.tag in (Tag.NAN, Tag.NAN64):
        return TRUE, lambda: _nan(h, kind.tag, cell, holder)
    if kind.tag in (Tag.COMPLEX, Tag.COMPLEX128):
        return TRUE, lambda: _complex(h, ref())
    return TRUE, ref if kind.tag >= Tag.OPAQUE else lambda: _number(h, kind.tag, cell, holder)


def _number(h: Heap, tag: int, cell: Cell, holder: Ref) -> Value:
    dtype: np.dtype[np.generic] | None = (
        SCALARS[tag - Tag.SCALAR] if tag >= Tag.SCALAR else _PYTHON_DTYPES[tag]
    )
    if dtype is None:
        return None
    scalar = h.take(cell.bits, holder, ScalarType.of(dtype))
    if tag == Tag.INT:
        h.b.facts.bounds[scalar] = Bounds(-CARRIED, CARRIED)
    return Number(Poly.of(scalar) if tag == Tag.INT else scalar, python=tag < Tag.SCALAR)


def _nan(h: Heap, tag: int, cell: Cell, holder: Ref) -> Value:
    scalar = h.take(h.word(cell.bits, object.__basicsize__), holder, ScalarType.of(FLOAT64))
    return Number(scalar, python=tag == Tag.NAN, origin=cell.bits)


def _complex(h: Heap, pair: Ref) -> Value:
    parts = [h.take(h.call("item", pair, place)[1], pair, ScalarType.of(FLOAT64)) for place in range(2)]
    whole = narrowed(h.t.call(complex, *(Number(each, python=True) for each in parts)), Number)
    return Number(whole.scalar, python=pair.of.tag == Tag.COMPLEX)


def _array_case(h: Heap, kind: Kind, cell: Cell, holder: Ref) -> _Case:
    b, (dtype, order, writeable), rank = h.b, kind.detail, len(kind.extents)
    first, h.holds_arrays = ARRAY.offsets["shape"], True

    def layout_fits() -> Value:
        """Test extents and strides. Their words exist only if the rank is right, so that is tested first."""
        extents = [h.word(cell.bits, first + 8 * axis, Bounds(0, LARGEST_EXTENT)) for axis in range(rank)]
        strides = [h.word(cell.bits, first + 8 * (rank + axis)) for axis in range(rank)]
        tests: list[Scalar] = [
            b.test("equal", each, Poly.of(tiny)) for each, tiny in zip(extents, kind.extents) if tiny
        ]
        if kind.is_dense:
            for extent, stride, dense in zip(extents, strides, dense_strides(tuple(extents), order)):
                tests.append(
                    b.test("logical_or", b.test("equal", stride, dense), b.test("less", extent, ZERO + 2))
                )
        else:
            steps = [b.apply("absolute", [strides[axis]], heap.WORD.data) for axis in order]
            tests += itertools.starmap(functools.partial(b.test, "greater_equal"), itertools.pairwise(steps))
        return arithmetic.python_number(b, functools.reduce(b.both, [TRUE, *tests]))

    def build() -> Value:
        shape = tuple(
            Poly.of(tiny) if tiny else h.word(cell.bits, first + 8 * axis, Bounds(0, LARGEST_EXTENT), likely)
            for axis, (tiny, likely) in enumerate(zip(kind.extents, kind.likely))
        )
        strides = dense_strides(shape, order)
        if not kind.is_dense:
            reach, offsets = Bounds(-LARGEST_EXTENT, LARGEST_EXTENT), itertools.count(first + 8 * rank, 8)
            strides = tuple(h.word(cell.bits, next(offsets), reach, 2 * b.estimate(each)) for each in strides)
        memory = h.take(cell.bits, holder, BufferType.of(dtype))
        return Array(Array.of(b.strided(memory, ZERO, shape, strides, same_array=True)).view, True, writeable)

    has_form = b.test(
        "equal", h.word(cell.bits, ARRAY.offsets["form"]), Poly.of(array_form(dtype.num, rank, writeable))
    )
    return operators.truth(h.t, h.t.choose(has_form, layout_fits, lambda: False)), build
