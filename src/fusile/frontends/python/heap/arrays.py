"""Arrays from lists that are on the heap, and lists from arrays."""

import ast
from collections.abc import Iterator
from typing import Any

import numpy as np

from fusile.dialects.poly import ZERO, Poly, axis
from fusile.frontends.python import iteration
from fusile.frontends.python.heap.kinds import PYTHON_TAGS, Holds, is_named_tuple
from fusile.frontends.python.heap.sequences import SEQUENCES, private_list
from fusile.frontends.python.heap.values import family_of
from fusile.frontends.python.registry import helper, in_python, method
from fusile.frontends.python.rules.primitives import leave_to_numpy
from fusile.frontends.python.tracer import Tracer
from fusile.frontends.shared import elementwise, views
from fusile.frontends.shared.values import Array, Raises, Unsupported, Value, is_number, narrowed, python_int
from fusile.operations import BOOL, COMPLEX128, FLOAT64, DType
from fusile.runtime import matching
from fusile.runtime.heap import SCALARS, Tag

_DTYPES: dict[int, DType] = {
    **{tag: matching.PYTHON_NUMBERS[kind] for kind, tag in PYTHON_TAGS.items() if tag != Tag.NONE},
    **dict(enumerate(SCALARS, Tag.SCALAR)),
    **dict.fromkeys((Tag.NAN, Tag.NAN64), FLOAT64),
    **dict.fromkeys((Tag.COMPLEX, Tag.COMPLEX128), COMPLEX128),
}
_DEEPEST = 8


def _leaves(t: Tracer, holds: Holds, depth: int) -> Iterator[tuple[DType, int]]:
    """The dtype of each kind of number that may be inside, and the rank of an array of those."""
    knowledge = t.heap.knowledge
    for kind in knowledge.kinds_in(holds):
        if kind.tag in _DTYPES:
            yield _DTYPES[kind.tag], depth
        elif kind.tag == Tag.ARRAY:
            yield kind.detail[0], depth + len(kind.extents)
        elif kind.tag in (Tag.TUPLE, Tag.LIST, Tag.DEQUE) and depth < _DEEPEST:
            for part in kind.parts:
                yield from _leaves(t, part, depth + 1)
        elif kind.tag == Tag.CLASS and is_named_tuple(kind.detail) and depth < _DEEPEST:
            for name in kind.detail._fields:
                yield from _leaves(t, knowledge.field(kind.detail, name), depth + 1)
        elif kind.tag != Tag.NONE:  # which is often there only until the list is filled
            raise Unsupported("an array is made of a list that holds more than numbers")


def _shape(t: Tracer, value: Value, rank: int) -> Value:
    def of_one(each: Value) -> Value:
        if is_number(each) or isinstance(each, Array):
            shape = each.shape if isinstance(each, Array) else ()
            if len(shape) != rank:
                raise Raises
            return tuple(map(python_int, shape))
        if not rank or family_of(each) not in SEQUENCES:
            raise Raises
        inner = _shape(t, t.item(each, 0), rank - 1) if rank > 1 else ()
        return t.call(len, each), *narrowed(inner, tuple)

    return t.split_outermost(of_one, value)


def _fill(t: Tracer, target: Array, value: Value, seen: Array | None) -> None:
    """Copy nested sequences into the target. The flag `seen` is set if an item has exactly its dtype."""
    b = t.b

    def row(position: Poly) -> Array:
        return Array(target.view.through(target.shape[1:], [position, *map(axis, range(target.ndim - 1))]))

    def of_one(each: Value) -> None:
        if is_number(each) or isinstance(each, Array):
            shape = each.shape if isinstance(each, Array) else ()
            if len(shape) != target.ndim:
                raise Raises
            for pair in zip(shape, target.shape):
                b.exit_unless(b.test("equal", *pair))
            same = each.viewed(each.view._replace(shape=target.shape)) if isinstance(each, Array) else each
            elementwise.assign(b, target, same)
            if seen is not None and elementwise.dtype_of(each) == target.dtype:
                elementwise.assign(b, seen, True)
            return
        if not target.ndim or family_of(each) not in SEQUENCES:
            raise Raises
        items = iteration.iterate(t, each)
        b.exit_unless(b.test("equal", items.length, target.shape[0]))
        if items.unrolled:
            for position in map(Poly.of, range(iteration.count_of(t, items))):
                _fill(t, row(position), items.item(position), seen)
        else:
            nothing = frozenset[str]()
            t.loop(target.shape[0], lambda at, _: _fill(t, row(at), items.item(at), seen), nothing, nothing)

    t.split_outermost(of_one, value)


@method(SEQUENCES, "array")
def to_array(t: Tracer, sequence: Value, dtype: DType | None) -> Value:
    """An array of the widest dtype that the items may have. Python takes over if no item has that dtype."""
    b, owner = t.b, t.heap.ref(sequence)
    leaves = list(_leaves(t, owner.items, 1))
    dtypes, rank = {each for each, _ in leaves} or {FLOAT64}, max((each for _, each in leaves), default=1)
    widest = dtype or np.result_type(*dtypes)

    def of_some() -> Value:
        shape = tuple(_extent(t, each) for each in narrowed(_shape(t, owner, rank), tuple))
        result, seen = Array.of(b.allocate(shape, widest)), None
        if dtype is None and (len(dtypes) > 1 or rank > 1):
            elementwise.assign(b, seen := Array.of(b.allocate((), BOOL)), False)
        _fill(t, result, owner, seen)
        if seen is not None:
            b.exit_unless(views.load(b, seen).scalar)
        return result

    if rank == 1 and (dtype is not None or dtypes == {FLOAT64}):
        return of_some()
    return t.choose(b.at_least(t.heap.length(owner), 1), of_some, lambda: _empty(t, dtype))


def _empty(t: Tracer, dtype: DType | None) -> Value:
    """The array of an empty list, only in a `return`. Elsewhere its other type would double later code."""
    if not t.frame.is_prelude and isinstance(t.frame.statement, ast.Return):
        return Array.of(t.b.allocate((ZERO,), dtype or FLOAT64))
    raise Raises


def _extent(t: Tracer, value: Value) -> Poly:
    return t.b.facts.simplify(views.as_index(t.b, value))


@helper
def _one_dtype(t: Tracer, first: Array, other: Array) -> None:
    if (other.dtype, other.ndim) != (first.dtype, first.ndim) or not first.ndim:
        raise Raises
    _in_c_order(t, other)


def _in_c_order(t: Tracer, part: Array) -> None:
    if part.memory_order(t.b) != tuple(range(part.ndim)):
        raise Unsupported("a long list of arrays that are not in C order is joined")


@in_python("concatenated")
def concatenated(parts: Any, convert: Any) -> Any:
    """`np.concatenate` of a list on the heap, along the first axis."""
    first, total = convert(parts[0]), 0
    for part in parts:
        each = convert(part)
        _one_dtype(first, each)
        if each.shape[1:] != first.shape[1:]:
            leave_to_numpy()
        total += len(each)
    result, start = np.empty((total, *first.shape[1:]), first.dtype), 0
    for part in parts:
        each = convert(part)
        _one_dtype(first, each)
        result[start : start + len(each)] = each
        start += len(each)
    return result


@in_python("stacked")
def stacked(parts: Any) -> Any:
    _insist_on_c_order(np.asarray(parts[0]))
    return np.array(parts)


_insist_on_c_order = helper(_in_c_order)


@in_python(".tolist")
def to_list(source: Any, /) -> Any:
    if not source.ndim:
        return source.item()
    result = private_list()
    for row in source:
        result.append(to_list(row))
    return result
