"""Sets. Adding and testing are native. Whatever depends on the order is left to Python's own set."""

from collections.abc import Callable
from dataclasses import replace

from fusile.frontends.python import iteration, operators
from fusile.frontends.python.heap.kinds import Kind
from fusile.frontends.python.heap.mappings import contains, remove, with_key
from fusile.frontends.python.heap.sequences import listed, of_fixed_size
from fusile.frontends.python.heap.values import family_of
from fusile.frontends.python.objects import EQUIVALENTS, Delegated, Generator, Iteration
from fusile.frontends.python.registry import method, rule
from fusile.frontends.python.tracer import Tracer
from fusile.frontends.shared.elementwise import COMPARISONS
from fusile.frontends.shared.values import Raises, Unsupported, Value
from fusile.operations import PYTHON_OPERATORS
from fusile.runtime.heap import Tag

_COMBINING = ("union", "intersection", "difference", "symmetric_difference", "copy")
_STOPPING_EARLY = {"set.isdisjoint": False, "set.issuperset": True}
_OPERATORS = {"bitwise_or": "or_", "bitwise_and": "and_", "subtract": "sub", "bitwise_xor": "xor"}


def _in_python(t: Tracer, function: tuple[str, str], tag: Tag, *arguments: Value) -> Value:
    """Call one of Python's functions of sets. Any items of its result must come from the arguments."""
    h = t.heap
    given = [h.ref(each) if family_of(each) in ("set", "dict") else listed(t, each) for each in arguments]
    kind = h.knowledge.at((t.site(), function), tag) if tag >= Tag.TUPLE else Kind(tag)
    for each in given if kind.parts else ():
        h.knowledge.include(kind.parts[0], each.items)
    return h.in_python(function, h.knowledge.holding(kind), *given, settles=True)


@rule("builtins.set", splits=1)
def _set(t: Tracer, iterable: Value = (), /) -> Value:
    if family_of(iterable) in ("set", "dict"):  # Python sizes the table for those first
        return _in_python(t, ("builtins", "set"), Tag.SET, iterable)
    made = t.heap.new(Tag.SET)
    return made if iterable == () else Delegated("added_to", made, iterable)


@rule("set display", splits=0)
def _display(t: Tracer, *items: Value) -> Value:
    if len(items) > 2 and operators.is_constant(items):  # Python makes it from a frozen one
        return _in_python(t, (EQUIVALENTS, "set_of_constants"), Tag.SET, items)
    made = t.heap.new(Tag.SET)
    for item in items:
        _add(t, made, item)
    return made


@method("set", ".add")
def _add(t: Tracer, container: Value, key: Value, /) -> None:
    owner = t.heap.ref(container)
    with_key(t, owner.items, key, lambda cell: t.heap.change("store", owner, *cell, Tag.NONE, 0))


@method("set", ".discard")
def _discard(t: Tracer, container: Value, key: Value, /) -> Value:
    owner = t.heap.ref(container)
    return t.choose(t.truth(contains(t, owner, key)), lambda: remove(t, owner, key), lambda: None)


@method("set", ".remove")
def _remove(t: Tracer, container: Value, key: Value, /) -> None:
    owner = t.heap.ref(container)
    t.b.expect(t.truth(contains(t, owner, key)), KeyError)
    remove(t, owner, key)


def _changed_in_python(t: Tracer, name: str, container: Value, *others: Value) -> None:
    h, owner = t.heap, t.heap.ref(container)
    given = [h.ref(each) if family_of(each) in ("set", "dict") else listed(t, each) for each in others]
    for each in given:
        h.knowledge.include(owner.items, each.items)
    h.leave_if_iterated(owner)
    h.change_in_python(("builtins", f"set.{name}"), h.knowledge.holding(Kind(Tag.NONE)), owner, *given)


@method("set", ".update")
def _update(t: Tracer, container: Value, other: Value, /) -> Value:
    if family_of(other) in ("set", "dict"):
        _changed_in_python(t, "update", container, other)
        return None
    return Delegated("add_all", container, other)


@method("set", "iter")
def _iterate(t: Tracer, container: Value) -> Iteration:
    owner = t.heap.ref(container)
    items = iteration.iterate(t, _in_python(t, ("builtins", "tuple"), Tag.TUPLE, owner))
    return of_fixed_size(
        t, replace(items, recipe=("iter", owner)), owner, "Set changed size during iteration"
    )


def _named(function: tuple[str, str], tag: Tag) -> Callable[..., Value]:
    def build(t: Tracer, /, *arguments: Value) -> Value:
        if not any(isinstance(each, Generator) for each in arguments):
            return _in_python(t, function, tag, *arguments)
        if function[1] not in _STOPPING_EARLY or len(arguments) != 2:
            raise Unsupported(f"`{function[1]}` of a generator is not compiled; make a list of it")
        return Delegated("contains_each", *arguments, _STOPPING_EARLY[function[1]])

    return build


def _operator(name: str, tag: Tag) -> Callable[..., Value]:
    def build(t: Tracer, left: Value, right: Value) -> Value:
        if family_of(left) != family_of(right):
            raise Raises
        return _in_python(t, ("operator", name), tag, left, right)

    return build


def _in_place(name: str) -> Callable[..., Value]:
    def build(t: Tracer, left: Value, right: Value) -> Value:
        if family_of(right) != "set":
            raise Raises
        _changed_in_python(t, name, left, right)
        return left

    return build


for _name in _COMBINING:
    method("set", f".{_name}", collects=_name != "intersection")(
        _named(("builtins", f"set.{_name}"), Tag.SET)
    )
for _name in ("issubset", "issuperset", "isdisjoint"):
    method("set", f".{_name}", collects=_name == "issubset")(_named(("builtins", f"set.{_name}"), Tag.BOOL))
for (_name, _function), _method in zip(_OPERATORS.items(), _COMBINING):
    method("set", _name)(_operator(_function, Tag.SET))
    method("set", f"{_name}=")(_in_place(f"{_method}_update".removeprefix("union_")))
for _name in COMPARISONS:
    method("set", _name)(_operator(PYTHON_OPERATORS[_name].__name__, Tag.BOOL))
