"""Indexing, slicing, joining and making lists, tuples and deques that are on the heap."""

from dataclasses import replace

from fusile.dialects.array import Scalar
from fusile.dialects.poly import ZERO, Poly
from fusile.frontends.python import iteration, operators
from fusile.frontends.python.heap.values import Ref, class_of, family_of
from fusile.frontends.python.objects import Delegated, Generator, Iteration, items_of
from fusile.frontends.python.registry import helper, method, prelude_function
from fusile.frontends.python.tracer import Tracer
from fusile.frontends.shared import integers, views
from fusile.frontends.shared.facts import Bounds
from fusile.frontends.shared.values import Raises, Unsupported, Value, narrowed, python_int
from fusile.operations import INT64
from fusile.runtime.heap import COLLECTION, Tag

SEQUENCES = ("list", "tuple", "deque")
CHANGEABLE = ("list", "deque")


def position_in(t: Tracer, owner: Ref, key: Value) -> Poly:
    """The index, with a negative one counted from the end. The heap's routine checks the bounds."""
    if family_of(key) == "instance":
        key = t.call(t.rule("index of object"), key)
    b, index = t.b, views.as_index(t.b, key, for_arithmetic=False)
    if b.facts.nonnegative(index, assume=False):
        return index
    wrapped = index + t.heap.length(owner)
    if b.facts.nonnegative(-index - 1, assume=False):
        return wrapped
    return b.poly(b.apply("where", [b.test("less", index, ZERO), wrapped, index], INT64))


def is_inside(t: Tracer, position: Poly, length: Poly) -> Scalar:
    return t.b.both(t.b.at_least(position, 0), t.b.at_least(length - 1, position))


def _checked_position(t: Tracer, owner: Ref, key: Value) -> Poly:
    """`position_in`, with a bounds check of its own in a `try`, so that a compiled handler can catch it."""
    position = position_in(t, owner, key)
    if t.b.is_in_try:
        t.b.expect(is_inside(t, position, t.heap.length(owner)), IndexError)
    return position


def copy_of(t: Tracer, owner: Ref, tag: int | None = None, key: slice = slice(None)) -> Ref:
    h, tag = t.heap, tag or owner.of.tag
    start, step, count = views.slice_of(t.b, key, h.length(owner))
    made = h.made(h.knowledge.at(t.site(), tag), "part", tag, owner, start, count, step)
    h.knowledge.include(made.items, owner.items)
    return made


@method(SEQUENCES, "[]")
def _get(t: Tracer, sequence: Value, key: Value) -> Value:
    owner = t.heap.ref(sequence)
    if not isinstance(key, slice):
        return t.heap.read(owner.items, "item", owner, _checked_position(t, owner, key))
    if owner.of.tag == Tag.DEQUE:
        raise Raises
    return copy_of(t, owner, key=key)


@method(CHANGEABLE, "[]=")
def _set(t: Tracer, sequence: Value, key: Value, value: Value) -> None:
    h, owner = t.heap, t.heap.ref(sequence)
    if not isinstance(key, slice):
        h.store(owner.items, value, "set_item", owner, _checked_position(t, owner, key))
    elif owner.of.tag == Tag.DEQUE:
        raise Raises
    elif key.step is None:
        t.split_outermost(lambda each: splice(t, owner, key, listed(t, each)), value)
    else:
        start, step, count = map(python_int, views.slice_of(t.b, key, h.length(owner)))
        items = t.split_outermost(lambda each: listed(t, each), value)
        t.call(prelude_function("assign_extended"), owner, start, step, count, items)


def splice(t: Tracer, owner: Ref, key: slice, items: Ref) -> None:
    """`owner[key] = items`, for a list `items` that nothing else refers to."""
    start, _, count = views.slice_of(t.b, key, t.heap.length(owner))
    t.heap.knowledge.include(owner.items, items.items)
    t.heap.change("splice", owner, start, start + count, items)


@method(CHANGEABLE, "del[]")
def delete(t: Tracer, sequence: Value, key: Value) -> None:
    owner = t.heap.ref(sequence)
    if not isinstance(key, slice):
        t.heap.change("delete", owner, _checked_position(t, owner, key))
    elif owner.of.tag == Tag.DEQUE:
        raise Raises
    elif key.step is None:
        splice(t, owner, key, t.heap.new(Tag.LIST))
    else:
        raise Unsupported("`del` of a slice with a step is not compiled")


def listed(t: Tracer, iterable: Value) -> Ref:
    """`list(iterable)`, as a new list that nothing else refers to."""
    h = t.heap
    if family_of(iterable) in SEQUENCES and items_of(iterable) is None:
        return copy_of(t, h.ref(iterable), Tag.LIST)
    if isinstance(iterable, Generator):
        return narrowed(t.delegate(Delegated("list_of", iterable)), Ref)
    items = iteration.iterate(t, iterable)
    room = ZERO if items.more else integers.maximum(t.b, items.length, ZERO)
    t.call(prelude_function("fill"), made := h.new(Tag.LIST, room), items)
    return made


@method((*SEQUENCES, "dict", "set", "text"), "len")
def _length(t: Tracer, container: Value) -> Value:
    return python_int(t.heap.length(t.heap.ref(container)))


@method(SEQUENCES, "iter")
def _iterate(t: Tracer, sequence: Value) -> Iteration:
    h, owner = t.heap, t.heap.ref(sequence)
    items = Iteration(
        h.length(owner), lambda place: h.read(owner.items, "item", owner, place), recipe=("iter", owner)
    )
    if owner.of.tag == Tag.DEQUE:
        return of_fixed_size(t, items, owner, "deque mutated during iteration")
    if owner.of.tag == Tag.LIST:
        return replace(items, more=lambda place: t.b.at_least(h.length(owner) - 1, place))
    return items


def of_fixed_size(t: Tracer, items: Iteration, owner: Ref, message: str) -> Iteration:
    """The same items, with a check before each, and at the end, that the container's size is unchanged."""

    def more(position: Poly) -> Scalar:
        t.b.require(t.b.test("equal", t.heap.length(owner), items.length), RuntimeError, message)
        return t.b.at_least(items.length - 1, position)

    return replace(items, more=more, recipe=("sized", items.recipe, owner, python_int(items.length), message))


@method(SEQUENCES, "unpack")
def _unpack(t: Tracer, sequence: Value, before: int, after: int) -> Value:
    """The values for `a, *rest, z = sequence`, with so many names before and after the star."""
    owner = t.heap.ref(sequence)
    t.b.expect(t.b.at_least(t.heap.length(owner), before + after), ValueError)
    rest = copy_of(t, owner, Tag.LIST, slice(before, -after or None))
    return *(t.item(owner, n) for n in range(before)), rest, *(t.item(owner, n) for n in range(-after, 0))


@method(SEQUENCES, "add")
def _add(t: Tracer, left: Value, right: Value) -> Value:
    if family_of(left) != family_of(right) or family_of(left) == "deque":
        raise Raises
    made = listed(t, left)
    splice(t, made, slice(python_int(t.heap.length(made)), None), listed(t, right))
    return made if class_of(left) is list else copy_of(t, made, Tag.TUPLE)


@method(("list", "tuple"), "multiply")
def _multiply(t: Tracer, left: Value, right: Value) -> Value:
    sequence, times = (left, right) if family_of(left) in SEQUENCES else (right, left)
    h, once = t.heap, listed(t, sequence)
    made = h.made(once.of, "repeat", once, views.as_index(t.b, times))
    return made if class_of(sequence) is list else copy_of(t, made, Tag.TUPLE)


@method(CHANGEABLE, "add=")
def _extend_in_place(t: Tracer, sequence: Value, more: Value) -> Value:
    if isinstance(more, Generator) or family_of(more) is not None or not operators.is_array(more):
        t.on(sequence, ".extend", more)
        return sequence
    return t.binary("add", sequence, more)  # the array's `__radd__` goes first


@method("list", "multiply=")
def _repeat_in_place(t: Tracer, sequence: Value, times: Value) -> Value:
    splice(t, t.heap.ref(sequence), slice(None), narrowed(_multiply(t, sequence, times), Ref))
    return sequence


@method("list", ".append")
def append(t: Tracer, sequence: Value, item: Value, /) -> None:
    owner = t.heap.ref(sequence)
    t.heap.store(owner.items, item, "append", owner)


@method("list", ".extend")
def _extend(t: Tracer, sequence: Value, more: Value, /) -> Value:
    if isinstance(more, Generator):
        return Delegated("extend", sequence, more)
    owner = t.heap.ref(sequence)

    def add(each: Value) -> None:
        items = listed(t, each)
        splice(t, owner, slice(python_int(t.heap.length(owner)), None), items)

    return t.split_outermost(add, more)


@method("list", ".insert")
def _insert(t: Tracer, sequence: Value, index: Value, item: Value, /) -> None:
    owner = t.heap.ref(sequence)
    position = t.split_outermost(lambda each: python_int(position_in(t, owner, each)), index)
    t.heap.store(
        owner.items, item, "insert", owner, integers.maximum(t.b, views.as_index(t.b, position), ZERO)
    )


@method("list", ".pop")
def pop(t: Tracer, sequence: Value, index: Value = -1, /) -> Value:
    owner = t.heap.ref(sequence)
    position = views.as_index(
        t.b, t.split_outermost(lambda i: python_int(_checked_position(t, owner, i)), index)
    )
    item = t.heap.read(owner.items, "item", owner, position)
    t.heap.change("delete", owner, position)
    return item


method("deque", ".pop")(lambda t, queue, /: pop(t, queue))
method("deque", ".popleft")(lambda t, queue, /: pop(t, queue, 0))


@method(CHANGEABLE, ".clear")
def _clear(t: Tracer, sequence: Value, /) -> None:
    splice(t, t.heap.ref(sequence), slice(None), t.heap.new(Tag.LIST))


@method("list", ".copy")
def _copy(t: Tracer, sequence: Value, /) -> Value:
    return listed(t, sequence)


# For the methods that are written in Python. After `may_change`, the changes need no exit.


@helper
def may_change(t: Tracer, sequence: Value) -> Value:
    t.heap.change("may_change", owner := t.heap.ref(sequence))
    return owner


@helper
def surely(t: Tracer, owner: Ref, routine: str, *positions: Value) -> None:
    t.heap.change(routine, owner, *(views.as_index(t.b, each) for each in positions), is_sure=True)


@helper
def surely_put(t: Tracer, owner: Ref, routine: str, item: Value, *position: Value) -> None:
    t.heap.store(
        owner.items, item, routine, owner, *(views.as_index(t.b, each) for each in position), is_sure=True
    )


@helper
def append_item(t: Tracer, owner: Ref, source: Ref, position: Value) -> None:
    """`owner.append(source[position])`, by copying the cell, so the item's type need not be known."""
    t.heap.knowledge.include(owner.items, source.items)
    t.heap.change("append_item", owner, source, views.as_index(t.b, position), is_sure=True)


@helper
def private_list(t: Tracer, iterable: Value = ()) -> Ref:
    return listed(t, iterable)


@helper
def maxlen(t: Tracer, queue: Value) -> Value:
    """A deque's `maxlen`, or -1 if it has none."""
    owner = t.heap.ref(queue)
    return python_int(t.heap.word(owner.pointer, COLLECTION.offsets["extra"], Bounds(-1, 2**60)))


method((*SEQUENCES, "dict"), ".__getitem__")(lambda t, container, key, /: t.item(container, key))
