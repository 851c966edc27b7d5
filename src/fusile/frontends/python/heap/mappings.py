"""Dicts, with `defaultdict` and `Counter`, and the views of their keys, values and items."""

import contextlib
from collections.abc import Callable
from typing import Any

from fusile.dialects.array import Scalar
from fusile.dialects.poly import ZERO, Poly
from fusile.frontends.python import arithmetic, operators
from fusile.frontends.python.heap import cells
from fusile.frontends.python.heap.kinds import Holds, is_named_tuple
from fusile.frontends.python.heap.searching import same
from fusile.frontends.python.heap.sequences import of_fixed_size
from fusile.frontends.python.heap.values import Ref, class_of, family_of
from fusile.frontends.python.objects import Delegated, DictValue, DictView, Iteration, Opaque
from fusile.frontends.python.registry import ABSENT, helper, in_python, method, rule
from fusile.frontends.python.tracer import Tracer
from fusile.frontends.shared import elementwise, views
from fusile.frontends.shared.builder import FALSE
from fusile.frontends.shared.values import Raises, Union, Unsupported, Value, is_number
from fusile.runtime import matching
from fusile.runtime import signature as sig
from fusile.runtime.finish import UNBOUND
from fusile.runtime.heap import COLLECTION, Tag
from fusile.runtime.heap_library import TYPES


def _insist_on_key(t: Tracer, key: Value) -> None:
    kind = class_of(key)
    if operators.is_array(key) or (kind is not None and kind.__hash__ is None):
        raise Raises
    if kind is not None and (family_of(key) == "instance" or is_named_tuple(kind)):
        if matching.inherited(kind, "__eq__") not in (object.__eq__, tuple.__eq__):
            raise Unsupported(f"a `{kind.__name__}` is a key, but has an `__eq__` of its own")
        t.heap.inherited(kind, "__eq__")
    if is_number(key) and elementwise.dtype_of(key).kind == "f":
        t.heap.note_float_search()
    for part in (
        key.alternatives.values() if isinstance(key, Union) else key if isinstance(key, tuple) else ()
    ):
        with contextlib.suppress(*[Raises] * isinstance(key, Union)):  # the routine declines that one
            _insist_on_key(t, part)


def with_key(t: Tracer, holds: Holds, key: Value, use: Callable[[cells.Cell], Value]) -> Value:
    def of_one(each: Value) -> Value:
        _insist_on_key(t, each)
        return cells.with_cell(t.heap, holds, each, use)

    return t.split_outermost(of_one, key)


def looked_up(
    t: Tracer, owner: Ref, key: Value, found: Callable[[cells.Cell], Value], absent: Callable[[], Value]
) -> Value:
    def look(cell: cells.Cell) -> Value:
        value = cells.Cell(*t.heap.call("find", owner, *cell))
        return t.choose(_has_tag(t, value, Tag.ABSENT), absent, lambda: found(value))

    return with_key(t, Holds(), key, look)


def _has_tag(t: Tracer, cell: cells.Cell, tag: Tag) -> Scalar:
    return t.b.test("equal", cell.tag, Poly.of(int(tag)))


def _value_or(t: Tracer, owner: Ref, key: Value, absent: Callable[[], Value]) -> Value:
    return looked_up(t, owner, key, lambda cell: cells.value_in(t.heap, owner.values, cell, owner), absent)


def _read_on_entry(t: Tracer, mapping: Value, key: Value) -> Value:
    """Look a key up while tracing. Gives UNBOUND for a missing key, and ABSENT if the heap is needed."""
    if isinstance(mapping, DictValue) and operators.is_constant(key):
        return mapping.entries.get(key, UNBOUND)
    if not isinstance(mapping, Opaque) or type(mapping.thing) is not dict:
        return ABSENT
    is_native = t.request.native
    if is_native and (id(mapping.thing) in t.heap.knowledge.promoted or t.inputs.picks_anew(mapping, key)):
        return ABSENT
    if not is_native and is_number(key) and elementwise.dtype_of(key).kind in "iu":
        key = views.static_int(t.b, key, "the key of a dict")
    if not (type(key) is str or type(key) is int):
        return ABSENT
    t.inputs.unpacked[id(mapping.thing)] = mapping.slot
    return t.inputs.read(sig.Item(mapping.slot, key), str(key))


def _raise_key_error(t: Tracer) -> Value:
    t.b.expect(FALSE, KeyError)
    raise Raises


@method("dict", "[]")
def _get_item(t: Tracer, mapping: Value, key: Value) -> Value:
    if (found := _read_on_entry(t, mapping, key)) is not ABSENT:
        return _raise_key_error(t) if found is UNBOUND else found
    h, owner = t.heap, t.heap.ref(mapping)

    def absent() -> Value:
        if owner.of.tag != Tag.DEFAULTDICT:
            return 0 if owner.of.tag == Tag.COUNTER else _raise_key_error(t)
        factory = cells.Cell(Poly.of(int(Tag.OPAQUE)), h.word(owner.pointer, COLLECTION.offsets["extra"]))
        made = t.placed(t.call(cells.value_in(h, owner.of.parts[2], factory, owner)), "factory")
        set_item(t, owner, key, made)
        return made

    return _value_or(t, owner, key, absent)


@method("dict", "[]=")
def set_item(t: Tracer, mapping: Value, key: Value, value: Value) -> None:
    owner = t.heap.ref(mapping)
    with_key(t, owner.items, key, lambda cell: t.heap.store(owner.values, value, "store", owner, *cell))


def remove(t: Tracer, owner: Ref, key: Value) -> None:
    with_key(t, Holds(), key, lambda cell: t.heap.change("remove", owner, *cell))


@method("dict", "del[]")
def _delete(t: Tracer, mapping: Value, key: Value) -> Value:
    owner = t.heap.ref(mapping)

    def absent() -> Value:
        return None if owner.of.tag == Tag.COUNTER else _raise_key_error(t)

    return t.choose(t.truth(contains(t, owner, key)), lambda: remove(t, owner, key), absent)


@method(("dict", "set"), "in")
def contains(t: Tracer, container: Value, key: Value) -> Value:
    if (found := _read_on_entry(t, container, key)) is not ABSENT:
        return found is not UNBOUND
    owner = t.heap.ref(container)

    def look(key: cells.Cell) -> Value:
        cell = cells.Cell(*t.heap.call("find", owner, *key))
        t.b.exit_unless(t.b.negation(_has_tag(t, cell, Tag.UNKNOWN)))
        return arithmetic.python_number(t.b, t.b.negation(_has_tag(t, cell, Tag.ABSENT)))

    return with_key(t, Holds(), key, look)


@method("dict", ".get")
def _get(t: Tracer, mapping: Value, key: Value, default: Value = None, /) -> Value:
    if (found := _read_on_entry(t, mapping, key)) is not ABSENT:
        return default if found is UNBOUND else found
    return _value_or(t, t.heap.ref(mapping), key, lambda: default)


@method("dict", ".setdefault")
def _set_default(t: Tracer, mapping: Value, key: Value, default: Value = None, /) -> Value:
    owner = t.heap.ref(mapping)

    def absent() -> Value:
        set_item(t, owner, key, default)
        return default

    return _value_or(t, owner, key, absent)


@method("dict", ".pop")
def _pop(t: Tracer, mapping: Value, key: Value, default: Value = ABSENT, /) -> Value:
    owner = t.heap.ref(mapping)

    def found(cell: cells.Cell) -> Value:
        value = cells.value_in(t.heap, owner.values, cell, owner)
        remove(t, owner, key)
        return value

    return looked_up(t, owner, key, found, lambda: _raise_key_error(t) if default is ABSENT else default)


@method("dict", ".popitem")
def _pop_item(t: Tracer, mapping: Value, /) -> Value:
    owner = t.heap.ref(mapping)
    last = t.heap.length(owner) - 1
    key, value = (t.heap.read(owner.of.parts[side], "entry", owner, last, side) for side in range(2))
    remove(t, owner, key)
    return key, value


@method(("dict", "set"), ".clear")
def _clear(t: Tracer, container: Value, /) -> None:
    t.heap.change("clear", t.heap.ref(container))


for _name in ("keys", "values", "items"):
    method("dict", f".{_name}")(lambda t, mapping, /, name=_name: DictView(mapping, name))


@method("dict", "iter")
def _iterate(t: Tracer, mapping: Value, name: str = "keys") -> Value:
    if isinstance(mapping, DictValue):
        return tuple(getattr(mapping.entries, name)())
    h, owner = t.heap, t.heap.ref(mapping)
    if isinstance(mapping, Opaque):
        h.promote(id(mapping.thing))

    def item(position: Poly) -> Value:
        sides = {"keys": [0], "values": [1], "items": [0, 1]}[name]
        found = tuple(h.read(owner.of.parts[side], "entry", owner, position, side) for side in sides)
        return found if name == "items" else found[0]

    items = Iteration(h.length(owner), item, recipe=("iter", DictView(owner, name)))
    return of_fixed_size(t, items, owner, "dictionary changed size during iteration")


def _filled(t: Tracer, made: Ref, function: str, given: tuple[Value, ...], named: dict[str, Value]) -> Value:
    return Delegated(function, made, *_sources(given, named)) if given or named else made


def _sources(given: tuple[Value, ...], named: dict[str, Value]) -> tuple[Value, ...]:
    if len(given) > 1:
        raise Raises
    if any(family_of(each) == "instance" or each is None for each in given):
        raise Unsupported(f"a dict is filled from {operators.describe(given[0])}")
    return *given, *([DictValue(named)] if named else [])


@rule("builtins.dict", splits=1)
def _dict(t: Tracer, /, *given: Value, **named: Value) -> Value:
    return _filled(t, t.heap.new(Tag.DICT), "updated", given, named) if given else DictValue(named)


@rule("collections.defaultdict", splits=1)
def _defaultdict(t: Tracer, factory: Value, /, *given: Value, **named: Value) -> Value:
    h = t.heap
    if factory is None or class_of(factory) is not None:
        raise Unsupported("the factory of a `defaultdict` is not a class or a function")
    kind = h.knowledge.at(t.site(), Tag.DEFAULTDICT)
    made = cells.with_cell(h, kind.parts[2], factory, lambda cell: h.made(kind, "new", kind.tag, cell.bits))
    assert isinstance(made, Ref)
    return _filled(t, made, "updated", given, named)


@rule("collections.Counter", splits=1)
def _counter(t: Tracer, /, *given: Value, **named: Value) -> Value:
    return _filled(t, t.heap.new(Tag.COUNTER), "counted", given, named)


@method("dict", ".update")
def _update(t: Tracer, mapping: Value, /, *given: Value, **named: Value) -> Value:
    owner = t.heap.ref(mapping)
    return Delegated("count" if owner.of.tag == Tag.COUNTER else "update", owner, *_sources(given, named))


@method("dict", ".copy")
def _copy(t: Tracer, mapping: Value, /) -> Value:
    if isinstance(mapping, DictValue):
        return DictValue(dict(mapping.entries))
    h, owner = t.heap, t.heap.ref(mapping)
    factory = h.word(owner.pointer, COLLECTION.offsets["extra"]) if owner.of.tag == Tag.DEFAULTDICT else ZERO
    return Delegated("updated", h.made(owner.of, "new", owner.of.tag, factory), owner)


@method("dict", ".most_common")
def _most_common(t: Tracer, counter: Value, /, n: Value = None) -> Value:
    if t.heap.ref(counter).of.tag != Tag.COUNTER:
        raise Raises
    return Delegated("most_common", counter, n)


@rule("dict.fromkeys", splits=0)
def _from_keys(t: Tracer, keys: Value, value: Value = None, /) -> Value:
    return Delegated("from_keys", keys, value)


@in_python("dict", "equal")
def _equal(left: Any, right: Any) -> bool:
    _insist_on_plain(left, right)
    if len(left) != len(right):
        return False
    for key, value in left.items():  # noqa: SIM110
        if key not in right or not same(value, right[key]):
            return False
    return True


@in_python("dict", "not_equal")
def _not_equal(left: Any, right: Any) -> bool:
    return not _equal(left, right)


@helper
def _insist_on_plain(t: Tracer, *dicts: Value) -> None:
    if all(class_of(each) is TYPES[Tag.COUNTER] for each in dicts):
        raise Unsupported("comparing two counters is not compiled")
