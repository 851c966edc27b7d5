"""What the values on several edges have in common, with a parameter wherever they differ.

    x = 1 on one edge, x = n on another  ->  a pattern "a Python int", with one parameter

Each edge *binds* the parameters to its own operands. The code after the join sees the pattern *instantiated*
with the block's arguments or the operation's results. `B` is a front end's builder, and `V` its values.
"""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence, Set
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Generic, TypeAlias, TypeVar

from xdsl.ir import Attribute, SSAValue

from fusile.dialects.array import Scalar
from fusile.dialects.poly import Poly
from fusile.frontends.shared.facts import Bounds

if TYPE_CHECKING:
    from fusile.frontends.shared.builder import Builder

B = TypeVar("B", bound="Builder")
V = TypeVar("V")


@dataclass(eq=False)
class Parameter:
    type: Attribute
    bounds: Bounds | None = None
    estimate: int | None = None


Size: TypeAlias = Poly | Parameter
Choice: TypeAlias = tuple[Parameter, int]  # a union's tag, and one of its values


@dataclass
class Bindings(Generic[B]):
    """What one edge passes."""

    b: B
    require: Callable[[Scalar], None]  # for a value that fits only if a condition holds at run time
    timestamp: int = 0  # of the edge
    operands: dict[Parameter, Scalar] = field(default_factory=dict)
    choices: set[Choice] = field(default_factory=set)
    gains_from_a_trip: bool = False  # what leaves the loop is simpler if this edge is sure to be taken once

    def bind_sizes(self, sizes: Iterable[Size], actual: Iterable[Poly]) -> bool:
        return all(self._bind_size(*pair) for pair in zip(sizes, actual))

    def _bind_size(self, size: Size, actual: Poly) -> bool:
        expected = self.operands.setdefault(size, actual) if isinstance(size, Parameter) else size
        assert isinstance(expected, Poly)
        return self.b.facts.equal(expected, actual)


@dataclass
class Arrival(Generic[B]):
    """The SSA values of a join's parameters, from which its patterns are instantiated."""

    b: B
    values: Mapping[Parameter, SSAValue]
    choices: Set[Choice] | None = None  # the alternatives that can leave a loop, if it is known to have run

    def size(self, size: Size) -> Poly:
        return Poly.of(self.values[size]) if isinstance(size, Parameter) else size


class Pattern(Generic[B, V]):
    @abstractmethod
    def bind(self, value: V, bindings: Bindings[B]) -> bool:
        """Whether the value fits. Any code needed to pass it is added to the current block."""

    @abstractmethod
    def instantiate(self, arrival: Arrival[B]) -> V: ...


@dataclass
class Join(Generic[B, V]):
    """A pattern for each value that edges bring, and the parameters of them all."""

    patterns: Sequence[Pattern[B, V]]
    parameters: Sequence[Parameter]

    @property
    def types(self) -> list[Attribute]:
        return [parameter.type for parameter in self.parameters]

    def bind(self, values: Iterable[V], bindings: Bindings[B]) -> bool:
        return all(pattern.bind(value, bindings) for pattern, value in zip(self.patterns, values))

    def operands(self, bindings: Bindings[B]) -> tuple[Scalar | None, ...]:
        """None where an edge has nothing to pass, as for the other alternatives of a union."""
        return tuple(map(bindings.operands.get, self.parameters))

    def receive(self, b: B, passed: Iterable[SSAValue], choices: Set[Choice] | None = None) -> list[V]:
        values = dict(zip(self.parameters, passed, strict=True))
        for parameter, value in values.items():
            b.facts.stamp(value)
            if parameter.bounds is not None:
                b.facts.bounds[value] = replace(parameter.bounds)
            if parameter.estimate is not None:
                b.note_estimate(value, parameter.estimate)
        arrival = Arrival(b, values, choices)
        return [pattern.instantiate(arrival) for pattern in self.patterns]
