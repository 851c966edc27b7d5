"""Finds the patterns that cover the values on several edges, by asking each kind of value for its own.

Numbers, arrays, tuples and unions are here. Every other kind makes its pattern out of theirs.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable, Sequence, Set
from dataclasses import dataclass
from typing import Any, TypeAlias

from xdsl.ir import Attribute, SSAValue

from fusile.dialects.array import BufferType, Scalar, ScalarType, dense_strides
from fusile.dialects.poly import ZERO, Poly
from fusile.frontends.shared import elementwise, integers, views
from fusile.frontends.shared.builder import Builder
from fusile.frontends.shared.facts import CARRIED, CHECKED, LARGEST_EXTENT, SMALL_STEP, Bounds
from fusile.frontends.shared.flow import ControlFlow, Edge, Loop, is_in_sight
from fusile.frontends.shared.patterns import Arrival, Bindings, Choice, Join, Parameter, Pattern, Size
from fusile.frontends.shared.values import (
    Array,
    Number,
    Symbolic,
    Union,
    Unsupported,
    Value,
    is_nan,
    is_number,
    is_sentinel,
    settled,
)
from fusile.frontends.shared.widening import Widened, alternatives_of, common_dtype
from fusile.operations import INT64, DType
from fusile.runtime.matching import is_same_constant

ValuePattern: TypeAlias = Pattern[Builder, Value]

_MOST_ALTERNATIVES = 6
_MOST_ATTEMPTS = 8


class Generaliser:
    """Makes the patterns of one join, and collects their parameters."""

    def __init__(self, b: Builder, since: int, *, loop: bool, widens: bool = False) -> None:
        self.b, self.loop = b, loop
        self.widens = widens  # whether numbers of several types are promoted to one, rather than a union
        self.since = since  # values with this timestamp or a later one cannot be used after the join
        self.in_union = False  # so an edge may bring nothing for the pattern that is being made
        self._parameters: list[Parameter] = []
        self._sizes: dict[tuple[Poly, ...], Parameter] = {}
        self._numbers: dict[DType, Parameter] = {}  # shared by the alternatives of one union

    def join(self, edges: Sequence[Edge[Value]]) -> Join[Builder, Value]:
        columns = zip(*(edge.values.values() for edge in edges))
        return Join([self.pattern(column) for column in columns], self._parameters)

    def parameter(
        self, kind: Attribute, bounds: Bounds | None = None, estimate: int | None = None
    ) -> Parameter:
        self._parameters.append(Parameter(kind, bounds, estimate))
        return self._parameters[-1]

    def sees(self, *parts: object) -> bool:
        """Whether these values, or forms of the IR, can still be used after the join."""
        return all(map(self._sees, parts))

    def _sees(self, part: object) -> bool:
        if isinstance(part, Symbolic):
            return part.is_in_sight(self)
        if isinstance(part, slice):
            return self.sees(part.start, part.stop, part.step)
        return self.sees(*part) if isinstance(part, tuple) else is_in_sight(self.b, part, self.since)

    def pattern(self, samples: Sequence[Value]) -> Pattern[Builder, Any]:
        """The pattern that covers the samples. It is a union only if they are of several kinds."""
        samples = [settled(sample) for sample in samples]
        first = samples[0]
        varies = self.loop and _varies_in_loops(first)
        if not varies and all(_same(first, sample) for sample in samples) and self.sees(first):
            return Fixed(first)
        by_kind: dict[Hashable, list[Value]] = {}
        for value in (each for sample in samples for each in alternatives_of(sample).values()):
            by_kind.setdefault(kind_of(self.b, value), []).append(value)
        if self.widens and len(by_kind) > 1 and (dtype := common_dtype(samples)) is not None:
            return Widened(self.parameter(ScalarType.of(dtype)), dtype)
        if len(by_kind) > _MOST_ALTERNATIVES:
            raise Unsupported("a variable takes too many different types")
        outer = self.in_union, self._numbers
        self.in_union, self._numbers = self.in_union or len(by_kind) > 1, {}
        try:
            if len(by_kind) == 1:
                ((kind, values),) = by_kind.items()
                return OfKind(kind, self._cover(values))
            tag = self.parameter(ScalarType.of(INT64), Bounds(0, len(by_kind) - 1))
            return UnionPattern(tag, {kind: self._cover(values) for kind, values in by_kind.items()})
        finally:
            self.in_union, self._numbers = outer

    def passed(self, samples: Sequence[Value]) -> Pattern[Builder, Any]:
        """A pattern for samples of one kind, with parameters even if all the samples are the same."""
        return OfKind(kind_of(self.b, samples[0]), self._cover(samples))

    def _cover(self, samples: Sequence[Any]) -> Pattern[Builder, Any]:
        """The pattern for samples of one kind. It must only be asked to bind values of that kind."""
        first = samples[0]
        if isinstance(first, Symbolic):
            return first.cover(self, samples)
        if is_number(first) and not is_sentinel(first):
            return self.number(samples)
        return self.items(samples) if isinstance(first, tuple) else self.fixed(first)

    def fixed(self, value: Value, what: str = "a function, slice, range or dict") -> Fixed:
        """The pattern for a value that cannot be an operand of a jump: every edge must have this same one."""
        if not self.sees(value):
            raise Unsupported(f"{what} that is made in a branch or a loop is used after it")
        return Fixed(value)

    def items(self, samples: Sequence[tuple[Value, ...]]) -> TuplePattern:
        return TuplePattern([self.pattern(column) for column in zip(*samples)], type(samples[0]))

    def number(self, samples: Sequence[Number | complex]) -> NumberPattern:
        dtype, python = elementwise.dtype_of(samples[0]), elementwise.is_python(samples[0])
        if dtype == INT64:
            bounds = self._range(samples) if python else None
            return NumberPattern(self.parameter(ScalarType.of(dtype), bounds), dtype, python)
        # A float and a float64 share a register, so that LLVM can merge the code for the two.
        if dtype not in self._numbers:
            self._numbers[dtype] = self.parameter(ScalarType.of(dtype))
        return NumberPattern(self._numbers[dtype], dtype, python)

    def _range(self, samples: Sequence[Value]) -> Bounds:
        if self.loop:
            return Bounds(-CARRIED, CARRIED)
        lows, highs = zip(*(self.b.facts.interval(views.as_index(self.b, sample)) for sample in samples))
        return Bounds(min(lows), max(highs))

    def size(self, samples: Sequence[Poly], low: int = 0) -> Size:
        sizes = tuple(map(self.b.facts.simplify, samples))
        if len(set(sizes)) == 1 and self.sees(sizes[0]):
            return sizes[0]
        key = (*sizes, Poly.of(low))
        if key not in self._sizes:  # sizes that agree on every edge stay equal
            estimate = max((self.b.estimate(sample) for sample in sizes), key=abs)
            self._sizes[key] = self.parameter(ScalarType.of(INT64), Bounds(low, LARGEST_EXTENT), estimate)
        return self._sizes[key]

    def array(self, samples: Sequence[Array]) -> ArrayPattern:
        first, order = samples[0], samples[0].memory_order(self.b)
        shape = [self.size(extents) for extents in zip(*(sample.shape for sample in samples))]
        strides = None
        if not all(views.is_dense(self.b, sample, order) for sample in samples):
            columns = zip(*(sample.view.strides() for sample in samples))
            strides = [self.size(each, -LARGEST_EXTENT) for each in columns]
        return ArrayPattern(
            self.parameter(BufferType.of(first.dtype)), shape, order, strides, first.writeable
        )


def kind_of(b: Builder, value: Value) -> Hashable:
    """Values of one kind can share a pattern."""
    if isinstance(value, Symbolic):
        return value.kind(b)
    if is_sentinel(value):
        return int, value
    if type(value) is str:
        return str, value
    if is_number(value):
        return Number, elementwise.dtype_of(value), True
    return (type(value), len(value)) if isinstance(value, tuple) else id(value)


def _varies_in_loops(value: Value) -> bool:
    if isinstance(value, Symbolic):
        return value.varies_in_loops
    return is_number(value) or isinstance(value, tuple)


def _same(first: Value, second: Value) -> bool:
    if isinstance(first, Symbolic):
        return first.is_same(second)
    plain = type(first) is type(second) and type(first) in (int, float, str, bool) and not is_nan(first)
    return first is second or (plain and is_same_constant(first, second))


# Patterns


@dataclass
class Fixed(Pattern[Builder, Any]):
    value: Value

    def bind(self, value: Value, bindings: Bindings[Builder]) -> bool:
        return _same(self.value, settled(value))

    def instantiate(self, arrival: Arrival[Builder]) -> Value:
        return self.value


@dataclass
class OfKind(ValuePattern):
    """Rejects values of other kinds, so that the inner pattern need not test for them."""

    kind: Hashable
    pattern: Pattern[Builder, Any]

    def bind(self, value: Value, bindings: Bindings[Builder]) -> bool:
        value = settled(value)
        return kind_of(bindings.b, value) == self.kind and self.pattern.bind(value, bindings)

    def instantiate(self, arrival: Arrival[Builder]) -> Value:
        value: Value = self.pattern.instantiate(arrival)
        return value


@dataclass
class UnionPattern(ValuePattern):
    tag: Parameter
    alternatives: dict[Hashable, Pattern[Builder, Any]]  # by kind

    def bind(self, value: Value, bindings: Bindings[Builder]) -> bool:
        b, value, kinds = bindings.b, settled(value), list(self.alternatives)
        tag: Scalar | None = None
        for old, each in alternatives_of(value).items():
            kind = kind_of(b, each)
            if kind not in kinds or not self.alternatives[kind].bind(each, bindings):
                return False
            bindings.choices.add((self.tag, kinds.index(kind)))
            bindings.gains_from_a_trip = True
            new = Poly.of(kinds.index(kind))
            if tag is not None and isinstance(value, Union):
                tag = b.apply("where", [b.test("equal", value.tag, Poly.of(old)), new, tag], INT64)
            else:
                tag = new
        assert tag is not None
        bindings.operands[self.tag] = tag
        return True

    def instantiate(self, arrival: Arrival[Builder]) -> Value:
        possible: dict[int, Value] = {
            number: each.instantiate(arrival)
            for number, each in enumerate(self.alternatives.values())
            if arrival.choices is None or (self.tag, number) in arrival.choices
        }
        return Union(arrival.size(self.tag), possible) if len(possible) > 1 else next(iter(possible.values()))


@dataclass
class TuplePattern(Pattern[Builder, tuple[Value, ...]]):
    items: list[ValuePattern]
    kind: type[tuple[Value, ...]]  # which may be a named one

    def bind(self, value: tuple[Value, ...], bindings: Bindings[Builder]) -> bool:
        return all(item.bind(each, bindings) for item, each in zip(self.items, value))

    def instantiate(self, arrival: Arrival[Builder]) -> tuple[Value, ...]:
        return tuple.__new__(self.kind, (item.instantiate(arrival) for item in self.items))


@dataclass
class NumberPattern(Pattern[Builder, Number]):
    parameter: Parameter
    dtype: DType
    python: bool

    def bind(self, value: Number | complex, bindings: Bindings[Builder]) -> bool:
        b, bounds = bindings.b, self.parameter.bounds
        if bounds is None:
            bindings.operands[self.parameter] = elementwise.scalar_of(b, value, self.dtype)
            return True
        integer = bindings.operands[self.parameter] = views.as_index(b, value)
        if b.facts.magnitude(integer) > max(-bounds.low, bounds.high) + SMALL_STEP:
            bindings.require(integers.is_within(b, integer, CHECKED - 1))
        return True

    def instantiate(self, arrival: Arrival[Builder]) -> Number:
        value = arrival.values[self.parameter]
        return Number(Poly.of(value) if self.python and self.dtype == INT64 else value, self.python)


@dataclass
class ArrayPattern(Pattern[Builder, Array]):
    memory: Parameter
    shape: list[Size]
    order: tuple[int, ...]
    strides: list[Size] | None  # None if dense
    writeable: bool

    def bind(self, value: Array, bindings: Bindings[Builder]) -> bool:
        bindings.operands[self.memory] = handle(bindings.b, value)
        if self.strides is None and not views.is_dense(bindings.b, value, self.order):
            return False
        return bindings.bind_sizes(self.shape + (self.strides or []), value.shape + value.view.strides())

    def instantiate(self, arrival: Arrival[Builder]) -> Array:
        shape = tuple(map(arrival.size, self.shape))
        strides = (
            dense_strides(shape, self.order)
            if self.strides is None
            else tuple(map(arrival.size, self.strides))
        )
        whole = Array.of(
            arrival.b.strided(arrival.values[self.memory], ZERO, shape, strides, same_array=True)
        )
        return Array(whole.view, whole=True, writeable=self.writeable)


def handle(b: Builder, value: Array, *, is_last: bool = False) -> SSAValue:
    """A buffer that points at the array's first element, and knows which object the array is.

    `is_last` says that the program does nothing more with it.
    """
    view = value.view
    if value.whole:
        return view.buffer
    view_id = () if is_last and not b.view_ids.may_have_copies(value) else b.view_ids.of(value)
    return b.strided(view.buffer, view.address().origin(), value.shape, view.strides(), view_id=view_id)


# For `ControlFlow.join` and `ControlFlow.repeat`


def merge(
    flow: ControlFlow[Builder, Value], edges: Sequence[Edge[Value]], generaliser: Generaliser
) -> Join[Builder, Value]:
    join = generaliser.join(edges)
    if any(flow.send(join, edge) is None for edge in edges):
        raise Unsupported("the branches give values that cannot be merged")
    return join


class GeneralisingLoop(Loop[Builder, Value]):
    """Each guess covers the values that enter the loop, and all that earlier attempts passed on."""

    def __init__(
        self,
        flow: ControlFlow[Builder, Value],
        start: Edge[Value],
        trips: Poly | None,
        body: Callable[[Poly, Sequence[Value]], None],
        generaliser: Callable[[], Generaliser],
    ) -> None:
        self._flow, self._trips, self._body, self._generaliser = flow, trips, body, generaliser
        self._samples = [start]
        self._attempts = 0
        self._choices: set[Choice] | None = None

    def guess(self) -> tuple[Join[Builder, Value], Bindings[Builder]]:
        if self._attempts == _MOST_ATTEMPTS:
            raise Unsupported("a variable's type or shape keeps changing from trip to trip")
        self._attempts += 1
        b, start = self._flow.b, self._samples[0]
        join = self._generaliser().join(self._samples)
        with b.inside(start.block, isolated=True):
            initial = self._flow.bind(join, start)
        assert initial is not None
        return join, initial

    def trip(self, counter: Poly, values: Sequence[Value]) -> None:
        self._body(counter, values)

    def confirm(self, join: Join[Builder, Value], edges: Sequence[Edge[Value]]) -> bool:
        sent = [bindings for edge in edges if (bindings := self._flow.send(join, edge)) is not None]
        if len(sent) < len(edges):
            self._samples += edges
            return False
        is_worth_a_test = any(each.gains_from_a_trip for each in sent)
        if is_worth_a_test and self._trips is not None and self._flow.b.facts.nonnegative(self._trips - 1):
            self._choices = {choice for bindings in sent for choice in bindings.choices}
        return True

    def last_choices(self) -> Set[Choice] | None:
        return self._choices
