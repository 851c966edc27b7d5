"""Merges the values that several control-flow edges bring.

`Generaliser` makes a pattern that covers sample values, with a parameter wherever they differ.
`bind` gives the operands that one edge passes for those parameters, and `instantiate` gives the value
that the code after the merge sees.
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

from xdsl.ir import Attribute, SSAValue

from fusile.dialects.array import BufferType, Scalar, ScalarType, dense_strides
from fusile.dialects.forms import values_in
from fusile.dialects.poly import ZERO, Poly
from fusile.frontends.python import objects
from fusile.frontends.python.objects import ListValue, Union
from fusile.frontends.python.patterns import (
    ArrayPattern,
    Bindings,
    DressedPattern,
    Fixed,
    NumberPattern,
    Parameter,
    Pattern,
    SequencePattern,
    Size,
    SparsePattern,
    UnionPattern,
    index_arrays,
    kind_of,
)
from fusile.frontends.python.selection import settled
from fusile.frontends.python.sparse import checking
from fusile.frontends.python.sparse.values import Dressed, Line, Sparse, Structure, new_matrix
from fusile.frontends.shared import elementwise, views
from fusile.frontends.shared.builder import Builder
from fusile.frontends.shared.facts import CARRIED, CHECKED, LARGEST_EXTENT, SMALL_STEP, Bounds
from fusile.frontends.shared.values import Array, Bfloat16Array, Number, Unsupported, Value, is_number
from fusile.operations import INT64, DType

_MOST_ALTERNATIVES = 6


def _same(first: Value, second: Value) -> bool:
    if isinstance(first, Number) and isinstance(second, Number):
        return first.scalar == second.scalar and first.python == second.python and first.dtype == second.dtype
    plain = type(first) is type(second) and type(first) in (int, float, str, bool)
    return first is second or (plain and repr(first) == repr(second))


def _alternatives(value: Value) -> list[Value]:
    return list(value.alternatives.values()) if isinstance(value, Union) else [value]


class Generaliser:
    def __init__(self, b: Builder, since: int, *, loop: bool) -> None:
        self.b, self.loop = b, loop
        self.since = since  # values born from here on are out of sight after the merge
        self.parameters: list[Parameter] = []
        self._open_unions = 0
        self._sizes: dict[tuple[Poly, ...], Parameter] = {}

    def _new(self, kind: Attribute, bounds: Bounds | None = None, hint: int | None = None) -> Parameter:
        self.parameters.append(Parameter(kind, bounds, hint))
        return self.parameters[-1]

    def _in_sight(self, value: Value) -> bool:
        form: Any = value
        match value:
            case Number():
                form = value.scalar
            case Array(view) | Bfloat16Array(Array(view)) | Dressed(Array(view)):
                form = view
            case Sparse():
                return self._in_sight((value.data, *value.index_arrays, value.structure))
            case Line(row):
                return self._in_sight(row)
            case Structure():
                form = value.pattern, value.shape
            case Union():
                return self._in_sight((value.tag, *value.alternatives.values()))
            case ListValue():
                return self._in_sight(value.items)
            case tuple():
                return all(map(self._in_sight, value))
            case slice() | objects.Range():
                return self._in_sight((value.start, value.stop, value.step))
            case objects.DictValue():
                return self._in_sight(tuple(value.entries.values()))
            case objects.Method():
                return self._in_sight((value.function, value.receiver))
            case objects.Closure():
                return value.birth < self.since
            case objects.Iteration():
                return False
        facts = self.b.facts
        return all(ssa in facts.hints or facts.births[ssa] < self.since for ssa in values_in(form, {}))

    def pattern(self, samples: Sequence[Value]) -> Pattern:
        samples = [settled(sample) for sample in samples]
        first = samples[0]
        varies = self.loop and (is_number(first) or isinstance(first, Array | tuple | ListValue | Union))
        if not varies and all(_same(first, sample) for sample in samples) and self._in_sight(first):
            return Fixed(first)
        by_kind: dict[Any, list[Value]] = {}
        for value in (each for sample in samples for each in _alternatives(sample)):
            by_kind.setdefault(kind_of(self.b, value), []).append(value)
        if len(by_kind) > _MOST_ALTERNATIVES:
            raise Unsupported("a variable takes too many different types")
        if len(by_kind) > 1:
            tag = self._new(ScalarType.of(INT64), Bounds(0, len(by_kind) - 1))
            numbers: dict[DType, Parameter] = {}
            self._open_unions += 1
            alternatives = {kind: self._of_kind(kind, values, numbers) for kind, values in by_kind.items()}
            self._open_unions -= 1
            return UnionPattern(tag, alternatives)
        ((kind, values),) = by_kind.items()
        return self._of_kind(kind, values, {})

    def _of_kind(self, kind: Any, samples: list[Value], numbers: dict[DType, Parameter]) -> Pattern:
        if kind[0] == "number":
            _, dtype, python = kind
            if dtype == INT64:
                return NumberPattern(
                    self._new(ScalarType.of(dtype), self._range(samples) if python else None), dtype, python
                )
            # A float and a float64 share a register, so that LLVM can merge the code for the two.
            if dtype not in numbers:
                numbers[dtype] = self._new(ScalarType.of(dtype))
            return NumberPattern(numbers[dtype], dtype, python)
        if kind[0] == "array":
            return self._array(samples, kind[2])
        if kind[0] == "dressed":
            return DressedPattern(self.pattern([sample.array for sample in samples]), kind[1])
        if kind[0] == "sparse":
            return self._sparse(samples)
        if kind[0] in (tuple, ListValue):
            columns = zip(*(objects.items_of(sample) or () for sample in samples))
            return SequencePattern([self.pattern(column) for column in columns], kind[0] is ListValue)
        if not self._in_sight(samples[0]):
            if isinstance(samples[0], Bfloat16Array | Line):
                what = "a sparse array of one axis" if isinstance(samples[0], Line) else "a bfloat16 array"
                raise Unsupported(f"{what} that is made in a branch or a loop is used after it")
            raise Unsupported(
                "a function, slice, range or dict that is made in a branch or a loop is used after it"
            )
        return Fixed(samples[0])

    def _sparse(self, samples: list[Sparse]) -> SparsePattern:
        structures = [checking.observed(self.b, sample).structure for sample in samples]
        values = [sample.data for sample in samples]
        data = self._array(values, (0,)) if self._open_unions else self.pattern(values)
        held = self.pattern([sample.index_arrays for sample in samples]) if self._open_unions else None
        if all(each is structures[0] for each in structures) and self._in_sight(structures[0]):
            return SparsePattern(samples[0], data, held=held)
        return SparsePattern(
            samples[0],
            data,
            [self.pattern(arrays) for arrays in zip(*map(index_arrays, samples))],
            [self._size(extents, 0) for extents in zip(*(each.shape for each in structures))],
            frozenset(set.intersection(*(each.canonical for each in structures))),
            frozenset.intersection(*(each.likely_canonical for each in structures)),
            held,
        )

    def _range(self, samples: list[Value]) -> Bounds:
        if self.loop:
            return Bounds(-CARRIED, CARRIED)
        lows, highs = zip(*(self.b.facts.interval(views.as_index(self.b, sample)) for sample in samples))
        return Bounds(min(lows), max(highs))

    def _size(self, samples: Sequence[Poly], low: int) -> Size:
        sizes = tuple(map(self.b.facts.simplify, samples))
        if len(set(sizes)) == 1 and self._in_sight(sizes[0]):
            return sizes[0]
        key = (*sizes, Poly.of(low))
        if key not in self._sizes:  # sizes that agree on every edge stay equal
            hint = max((self.b.estimate(sample) for sample in sizes), key=abs)
            self._sizes[key] = self._new(ScalarType.of(INT64), Bounds(low, LARGEST_EXTENT), hint)
        return self._sizes[key]

    def _array(self, samples: list[Array], order: tuple[int, ...]) -> ArrayPattern:
        shape = [self._size(extents, 0) for extents in zip(*(sample.shape for sample in samples))]
        strides = None
        if not all(views.is_dense(self.b, sample, order) for sample in samples):
            strides = [
                self._size(each, -LARGEST_EXTENT)
                for each in zip(*(sample.view.strides() for sample in samples))
            ]
        return ArrayPattern(
            self._new(BufferType.of(samples[0].dtype)), shape, order, strides, samples[0].writeable
        )


def handle(b: Builder, value: Array) -> SSAValue:
    """A buffer that points at the array's first element, and knows whether the array is whole."""
    return (
        value.view.buffer
        if value.whole
        else b.strided(value.view.buffer, value.view.address().origin(), value.shape, value.view.strides())
    )


def _bind_size(b: Builder, size: Size, actual: Poly, bindings: Bindings) -> bool:
    expected = bindings.setdefault(size, actual) if isinstance(size, Parameter) else size
    assert isinstance(expected, Poly)
    return b.facts.equal(expected, actual)


def bind(b: Builder, pattern: Pattern, value: Value, bindings: Bindings) -> bool:
    """Whether the value fits the pattern. What it needs is added to the current block."""
    value = settled(value)
    if isinstance(pattern, Fixed):
        return _same(pattern.value, value)
    if isinstance(pattern, UnionPattern):
        return _bind_union(b, pattern, value, bindings)
    if isinstance(value, Union):
        return False
    if isinstance(pattern, DressedPattern):
        fits = isinstance(value, Dressed) and value.class_name == pattern.class_name
        return fits and bind(b, pattern.array, value.array, bindings)
    if isinstance(pattern, SparsePattern):
        return kind_of(b, value) == kind_of(b, pattern.sample) and _bind_sparse(b, pattern, value, bindings)
    if isinstance(pattern, SequencePattern):
        if kind_of(b, value) != (ListValue if pattern.is_list else tuple, len(pattern.items)):
            return False
        return all(
            bind(b, item, each, bindings) for item, each in zip(pattern.items, objects.items_of(value) or ())
        )
    if isinstance(pattern, NumberPattern):
        if kind_of(b, value) != ("number", pattern.dtype, pattern.python):
            return False
        bounds = pattern.parameter.bounds
        if bounds is None:
            bindings[pattern.parameter] = elementwise.scalar_of(b, value, pattern.dtype)
            return True
        integer = bindings[pattern.parameter] = views.as_index(b, value)
        if b.facts.magnitude(integer) > max(-bounds.low, bounds.high) + SMALL_STEP:
            b.restart_unless(
                b.both(
                    b.test("less", integer, Poly.of(CHECKED)), b.test("greater", integer, Poly.of(-CHECKED))
                )
            )
        return True
    dtype = pattern.memory.type.data  # type: ignore[attr-defined]
    if kind_of(b, value) != ("array", dtype, pattern.order, pattern.writeable):
        return False
    bindings[pattern.memory] = handle(b, value)
    sizes = zip(pattern.shape + (pattern.strides or []), value.shape + value.view.strides())
    dense_enough = pattern.strides is not None or views.is_dense(b, value, pattern.order)
    return dense_enough and all(_bind_size(b, size, actual, bindings) for size, actual in sizes)


def _bind_sparse(b: Builder, pattern: SparsePattern, value: Sparse, bindings: Bindings) -> bool:
    structure = checking.observed(b, value).share().structure
    value.home = None  # the merged value is another name for it
    if pattern.held is not None and not bind(b, pattern.held, value.index_arrays, bindings):
        return False
    if pattern.indices is None:
        return structure is pattern.sample.structure and bind(b, pattern.data, value.data, bindings)
    parts = zip([pattern.data, *pattern.indices], [value.data, *index_arrays(value)])
    return (
        pattern.canonical <= structure.canonical
        and pattern.likely_canonical <= structure.likely_canonical
        and all(bind(b, part, each, bindings) for part, each in parts)
        and all(_bind_size(b, size, actual, bindings) for size, actual in zip(pattern.shape, structure.shape))
    )


def _bind_union(b: Builder, pattern: UnionPattern, value: Value, bindings: Bindings) -> bool:
    kinds = list(pattern.alternatives)
    tag: Scalar | None = None
    for old_tag, each in value.alternatives.items() if isinstance(value, Union) else [(0, value)]:
        kind = kind_of(b, each)
        if kind not in kinds or not bind(b, pattern.alternatives[kind], each, bindings):
            return False
        pattern.repeated.add(kinds.index(kind))
        new_tag = Poly.of(kinds.index(kind))
        tag = (
            new_tag
            if tag is None
            else b.apply("where", [b.test("equal", value.tag, Poly.of(old_tag)), new_tag, tag], INT64)
        )
    assert tag is not None
    bindings[pattern.tag] = tag
    return True


def forget_edges(patterns: Iterable[Pattern]) -> None:
    """Start counting `repeated` alternatives from the next edge."""
    for pattern in patterns:
        if isinstance(pattern, UnionPattern):
            pattern.repeated.clear()
            forget_edges(pattern.alternatives.values())
        elif isinstance(pattern, SequencePattern):
            forget_edges(pattern.items)


def instantiate(
    b: Builder, pattern: Pattern, values: Mapping[Parameter, SSAValue], *, repeated: bool = False
) -> Value:
    """If `repeated`, control has come by an edge other than the first."""

    def size(each: Size) -> Poly:
        return Poly.of(values[each]) if isinstance(each, Parameter) else each

    match pattern:
        case Fixed(value):
            return value
        case NumberPattern(parameter, dtype, python):
            return Number(size(parameter) if python and dtype == INT64 else values[parameter], python)
        case SequencePattern(items, is_list):
            built = tuple(instantiate(b, item, values, repeated=repeated) for item in items)
            return ListValue(built, merged=True) if is_list else built
        case DressedPattern(dense, class_name):
            return Dressed(instantiate(b, dense, values), class_name)
        case SparsePattern(sample, data, indices):
            structure = sample.structure
            if indices is not None:
                rows, columns = (instantiate(b, each, values) for each in indices)
                height, width = map(size, pattern.shape)
                structure = Structure(
                    rows, columns, (height, width), structure.compressed, b.anchor(), b.place
                )
                structure.canonical, structure.may_be_absent = (
                    set(pattern.canonical),
                    pattern.held is not None,
                )
                structure.likely_canonical = pattern.likely_canonical
            parts = (
                sample.format,
                sample.is_matrix,
                structure,
                sample.transposed,
                instantiate(b, data, values),
            )
            matrix = (
                new_matrix(b, *parts)
                if pattern.held is None
                else Sparse(*parts, instantiate(b, pattern.held, values))
            )
            return replace(matrix.share(), home=None, is_merged=True)
        case UnionPattern(tag, alternatives):
            possible = {
                number: instantiate(b, each, values, repeated=repeated)
                for number, each in enumerate(alternatives.values())
                if not repeated or number in pattern.repeated
            }
            return Union(size(tag), possible) if len(possible) > 1 else next(iter(possible.values()))
    shape = tuple(map(size, pattern.shape))
    strides = (
        dense_strides(shape, pattern.order) if pattern.strides is None else tuple(map(size, pattern.strides))
    )
    whole = Array.of(b.strided(values[pattern.memory], ZERO, shape, strides, same_array=True))
    return Array(whole.view, whole=True, writeable=pattern.writeable)
