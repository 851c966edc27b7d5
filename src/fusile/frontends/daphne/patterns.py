"""How a value passes along a jump or a call: which of its parts are parameters, and what the rest is."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from typing import TypeAlias

from xdsl.ir import Attribute, SSAValue

from fusile.dialects import array
from fusile.dialects.array import View, dense_strides
from fusile.dialects.poly import ZERO, Poly
from fusile.frontends.daphne import layouts
from fusile.frontends.daphne.building import ScriptBuilder
from fusile.frontends.daphne.values import Compound, Handle, Matrix, Scalar, Text, Value
from fusile.frontends.shared.facts import Bounds
from fusile.frontends.shared.values import Array
from fusile.library.daphne.value_types import STR, ValueType


@dataclass(eq=False)
class Parameter:
    type: Attribute
    bounds: Bounds | None = None
    estimate: int | None = None


@dataclass
class Single:
    """A scalar, or a handle if it has no type."""

    parameter: Parameter
    type: ValueType | None


@dataclass
class Cells:
    """A matrix, which is contiguous."""

    memory: Parameter
    shape: tuple[Poly | Parameter, ...]
    type: ValueType
    order: tuple[int, int] = layouts.ROW_MAJOR
    sparsity: float | None = None
    symmetric: bool = False


@dataclass
class Parts:
    kind: Compound
    parts: list[Pattern]


Pattern: TypeAlias = Single | Cells | Parts | Scalar | Text | Matrix | Handle  # a value stands for itself


def parameters_of(patterns: Iterable[Pattern]) -> list[Parameter]:
    found: list[Parameter | Poly] = []
    for pattern in patterns:
        match pattern:
            case Single():
                found.append(pattern.parameter)
            case Cells():
                found += [pattern.memory, *pattern.shape]
            case Parts():
                found += parameters_of(pattern.parts)
    return list(dict.fromkeys(each for each in found if isinstance(each, Parameter)))


def operands(b: ScriptBuilder, patterns: list[Pattern], values: Iterable[Value]) -> tuple[array.Scalar, ...]:
    """What to pass for `parameters_of(patterns)`. Conversions are added to the current block."""
    bound: dict[Parameter, array.Scalar] = {}

    def bind(pattern: Pattern, value: Value) -> None:
        match pattern, value:
            case Single(parameter), Text():
                bound[parameter] = b.string_object(value).value
            case Single(parameter), Scalar() | Handle():
                bound[parameter] = value.value
            case Cells(memory, shape, _, order), Matrix():
                bound[memory] = _pointer(b, layouts.squeezed(layouts.contiguous(b, value.array, order)).view)
                bound.update(
                    (key, extent) for key, extent in zip(shape, value.shape) if isinstance(key, Parameter)
                )
            case Parts(_, parts), Compound():
                for pair in zip(parts, value.parts()):
                    bind(*pair)

    for pair in zip(patterns, values):
        bind(*pair)
    return tuple(bound[parameter] for parameter in parameters_of(patterns))


def _pointer(b: ScriptBuilder, view: View) -> SSAValue:
    start = view.address().origin()
    return view.buffer if start == 0 else b.strided(view.buffer, start, view.shape, view.strides())


def received(b: ScriptBuilder, patterns: list[Pattern], passed: Iterable[SSAValue]) -> list[Value]:
    values = dict(zip(parameters_of(patterns), passed, strict=True))
    for parameter, value in values.items():
        b.facts.born(value)
        if parameter.bounds is not None:
            b.facts.bounds[value] = replace(parameter.bounds)
        if parameter.estimate is not None:
            b.note_estimate(value, parameter.estimate)
    return [_instance(b, pattern, values) for pattern in patterns]


def _instance(b: ScriptBuilder, pattern: Pattern, values: Mapping[Parameter, SSAValue]) -> Value:
    match pattern:
        case Single(parameter, None):
            return Handle(values[parameter])
        case Single(parameter, ValueType() as kind):
            return Text.of(Handle(values[parameter])) if kind is STR else b.scalar(values[parameter], kind)
        case Cells(memory, extents, kind, order, sparsity, symmetric):
            shape = tuple(Poly.of(values[each]) if isinstance(each, Parameter) else each for each in extents)
            strides = tuple(dense_strides(shape, order)[number] for number in layouts.long_axes(shape))
            buffer = b.strided(values[memory], ZERO, layouts.long_extents(shape), strides, same_array=True)
            return Matrix(layouts.unsqueezed(Array.of(buffer), shape), kind, sparsity, symmetric)
        case Parts(compound, parts):
            return compound.with_parts([_instance(b, part, values) for part in parts])
    assert isinstance(pattern, Scalar | Text | Matrix | Handle)
    return pattern
