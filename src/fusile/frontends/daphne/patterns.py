"""How a value passes along a jump or a call: which of its parts are parameters, and what the rest is."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from xdsl.ir import SSAValue

from fusile.dialects import array
from fusile.dialects.array import View, dense_strides
from fusile.dialects.poly import ZERO
from fusile.frontends.daphne import layouts
from fusile.frontends.daphne.building import ScriptBuilder
from fusile.frontends.daphne.values import Compound, Handle, Matrix, Scalar, Text, Value
from fusile.frontends.shared import patterns
from fusile.frontends.shared.patterns import Arrival, Bindings, Join, Parameter, Size
from fusile.frontends.shared.values import Array
from fusile.library.daphne.value_types import STR, ValueType


class Pattern(patterns.Pattern[ScriptBuilder, Value]):
    """A pattern for a script's value. It is only given values that it was made to cover, so all fit."""

    @abstractmethod
    def parameters(self) -> Iterable[Parameter]: ...


@dataclass
class Fixed(Pattern):
    value: Value

    def parameters(self) -> Iterable[Parameter]:
        return ()

    def bind(self, value: Value, bindings: Bindings[ScriptBuilder]) -> bool:
        return True

    def instantiate(self, arrival: Arrival[ScriptBuilder]) -> Value:
        return self.value


@dataclass
class Single(Pattern):
    """A scalar, or a handle if it has no type."""

    parameter: Parameter
    type: ValueType | None

    def parameters(self) -> Iterable[Parameter]:
        return (self.parameter,)

    def bind(self, value: Value, bindings: Bindings[ScriptBuilder]) -> bool:
        passed = bindings.b.string_object(value) if isinstance(value, Text) else value
        assert isinstance(passed, Scalar | Handle)
        bindings.operands[self.parameter] = passed.value
        return True

    def instantiate(self, arrival: Arrival[ScriptBuilder]) -> Value:
        value = arrival.values[self.parameter]
        if self.type is None:
            return Handle(value)
        return Text.of(Handle(value)) if self.type is STR else arrival.b.scalar(value, self.type)


@dataclass
class Cells(Pattern):
    """A matrix, which is contiguous."""

    memory: Parameter
    shape: tuple[Size, ...]
    type: ValueType
    order: tuple[int, int] = layouts.ROW_MAJOR
    sparsity: float | None = None
    symmetric: bool = False

    def parameters(self) -> Iterable[Parameter]:
        return self.memory, *(extent for extent in self.shape if isinstance(extent, Parameter))

    def bind(self, value: Value, bindings: Bindings[ScriptBuilder]) -> bool:
        assert isinstance(value, Matrix)
        cells = layouts.squeezed(layouts.contiguous(bindings.b, value.array, self.order))
        bindings.operands[self.memory] = _pointer(bindings.b, cells.view)
        bindings.operands.update(
            (key, extent) for key, extent in zip(self.shape, value.shape) if isinstance(key, Parameter)
        )
        return True

    def instantiate(self, arrival: Arrival[ScriptBuilder]) -> Matrix:
        memory, shape = arrival.values[self.memory], tuple(map(arrival.size, self.shape))
        strides = tuple(dense_strides(shape, self.order)[number] for number in layouts.long_axes(shape))
        buffer = arrival.b.strided(memory, ZERO, layouts.long_extents(shape), strides, same_array=True)
        return Matrix(layouts.unsqueezed(Array.of(buffer), shape), self.type, self.sparsity, self.symmetric)


def _pointer(b: ScriptBuilder, view: View) -> SSAValue:
    start = view.address().origin()
    return view.buffer if start == 0 else b.strided(view.buffer, start, view.shape, view.strides())


@dataclass
class Parts(Pattern):
    kind: Compound
    parts: list[Pattern]

    def parameters(self) -> Iterable[Parameter]:
        return join_of(self.parts).parameters

    def bind(self, value: Value, bindings: Bindings[ScriptBuilder]) -> bool:
        assert isinstance(value, Compound)
        return all(part.bind(each, bindings) for part, each in zip(self.parts, value.parts()))

    def instantiate(self, arrival: Arrival[ScriptBuilder]) -> Compound:
        return self.kind.with_parts([part.instantiate(arrival) for part in self.parts])


def join_of(shapes: Sequence[Pattern]) -> Join[ScriptBuilder, Value]:
    return Join(shapes, list(dict.fromkeys(each for shape in shapes for each in shape.parameters())))


def arguments(
    b: ScriptBuilder, shapes: Sequence[Pattern], values: Iterable[Value]
) -> tuple[array.Scalar, ...]:
    """What a call or a return passes. Conversions are added to the current block."""
    join, bindings = join_of(shapes), Bindings(b, b.exit_unless)
    join.bind(values, bindings)
    return tuple(bindings.operands[parameter] for parameter in join.parameters)
