"""`If`, `Loop` and `Scan` become Python's own statements."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import onnx

from fusile.frontends.onnx.operators import loops, shapes
from fusile.frontends.onnx.primitives import decided
from fusile.frontends.onnx.values import (
    Known,
    Sizes,
    Value,
    Variable,
    dtype_in,
    is_compiled,
    item_text,
    literal,
    shape_in,
    type_of,
)
from fusile.frontends.onnx.writing import Writer

if TYPE_CHECKING:
    from fusile.frontends.onnx.translating import Scope


def _holds(writer: Writer, condition: Value) -> str:
    if isinstance(condition, Sizes) and condition.items.size == 1:
        return writer.call(decided, item_text(condition.items.flat[0]))
    return writer.call(loops.holds, writer.tensor(condition))


def _common_type(values: Sequence[Value], *, keeps_rank: bool = True) -> onnx.TypeProto:
    """The type of a variable that holds each of these values.

    Its extents are unknown, since they may differ.
    """
    kind = onnx.TypeProto()
    kind.CopyFrom(type_of(values[0]))
    shapes_seen = [shape_in(type_of(each)) for each in values]
    if kind.HasField("tensor_type"):
        for dimension in kind.tensor_type.shape.dim:
            dimension.Clear()
        if not keeps_rank or None in shapes_seen or len({len(each or ()) for each in shapes_seen}) > 1:
            kind.tensor_type.ClearField("shape")
    return kind


def _assign(writer: Writer, names: Sequence[str], values: Sequence[Value | None]) -> None:
    def passed(value: Value | None) -> str:
        """A value's text. A scalar becomes an array, so that the variable has one type on every path."""
        if value is None:
            return "None"
        is_scalar = is_compiled(kind := type_of(value)) and shape_in(kind) == ()
        return f"np.asarray({writer.tensor(value)})" if is_scalar else writer.tensor(value)

    if len(names) != len(values):
        raise ValueError("its graph has the wrong number of outputs")
    writer.write(f"{', '.join(names)} = {', '.join(map(passed, values))}" if names else "pass")


def _if(scope: Scope, inputs: list[Any], attributes: dict[str, Any]) -> Sequence[Value]:
    writer, (condition,), branches = (
        scope.writer,
        inputs,
        (attributes["then_branch"], attributes["else_branch"]),
    )
    if isinstance(condition, Known):
        return scope.inner(branches[not loops.holds(condition.array)], [])
    names, results = [writer.fresh() for _ in branches[0].output], []
    for header, graph in zip((f"if {_holds(writer, condition)}", "else"), branches):
        with writer.under(header):
            results.append(scope.inner(graph, []))
            _assign(writer, names, results[-1])
    return [Variable(name, _common_type(each)) for name, each in zip(names, zip(*results))]


def _repeat(
    scope: Scope,
    header: Callable[[str], str],
    body: onnx.GraphProto,
    initial: Sequence[Value],
    arguments: Callable[[str, list[Variable]], list[Value]],
    names: Sequence[str],
) -> list[Variable]:
    """Writes the loop of a `Loop` or a `Scan`, which carries its values in the variables `names`.

    Gives their last values, and then the stacked scan outputs.
    """
    writer = scope.writer
    _assign(writer, names, initial)
    declared = body.output[: len(names)]
    carried = [
        Variable(name, _common_type([each], keeps_rank=_has_rank_of(each, output)))
        for name, each, output in zip(names, initial, declared)
    ]
    stacks = [writer.assigned("None") for _ in body.output[len(names) :]]
    trip = writer.assigned("0", "n")
    with writer.under(header(trip)):
        results = scope.inner(body, arguments(trip, carried))
        rows = results[len(names) :]
        for stack, row in zip(stacks, rows):
            writer.write(f"{stack} = {writer.call(loops.collected, stack, trip, writer.tensor(row))}")
        _assign(writer, names, results[: len(names)])
        writer.write(f"{trip} += 1")
    for stack, row in zip(stacks, rows):
        shape, dtype = shape_in(kind := type_of(row)), dtype_in(kind) or np.dtype(np.float32)
        empty = (
            literal([each or 0 for each in shape or ()]),
            literal(dtype.type if is_compiled(kind) else None),
        )
        stacked = onnx.helper.make_tensor_type_proto(
            kind.tensor_type.elem_type, None if shape is None else (None, *shape)
        )
        name = writer.assigned(writer.call(loops.stacked, stack, trip, *empty))
        carried.append(Variable(name, stacked if kind.tensor_type.elem_type else onnx.TypeProto()))
    return carried


def _has_rank_of(value: Value, output: onnx.ValueInfoProto) -> bool:
    before, after = shape_in(type_of(value)), shape_in(output.type)
    return before is not None and after is not None and len(before) == len(after)


def _loop(scope: Scope, inputs: list[Any], attributes: dict[str, Any]) -> Sequence[Value]:
    writer, (most, condition), initial = scope.writer, [*inputs, None, None][:2], inputs[2:]
    names = [writer.fresh() for _ in range(1 + len(initial))]
    limit = None if most is None else writer.assigned(writer.call(shapes.only, writer.numbers(most)), "n")

    def header(trip: str) -> str:
        tests = [f"{trip} < {limit}"] * (most is not None)
        return "while " + (
            " and ".join(tests + [writer.call(loops.holds, names[0])] * (condition is not None)) or "True"
        )

    def arguments(trip: str, carried: list[Variable]) -> list[Value]:
        return [Sizes(np.array(trip, object), np.dtype(np.int64)), *carried]

    return _repeat(
        scope, header, attributes["body"], [condition or Known(np.array(True)), *initial], arguments, names
    )[1:]


def _scan(scope: Scope, inputs: list[Any], attributes: dict[str, Any]) -> Sequence[Value]:
    writer, states = scope.writer, len(inputs) - attributes["num_scan_inputs"]

    def option(name: str, number: int) -> int:
        return int(attributes[name][number]) if name in attributes else 0

    sequences, kinds = list[str](), list[onnx.TypeProto]()
    for number, each in enumerate(inputs[states:]):
        axis, backwards = option("scan_input_axes", number), option("scan_input_directions", number)
        sequences.append(
            writer.assigned(f"np.moveaxis({writer.tensor(each)}, {axis}, 0){'[::-1]' * bool(backwards)}")
        )
        kinds.append(kind := _common_type([each]))
        del kind.tensor_type.shape.dim[:1]
    for each in sequences[1:]:
        with writer.under(f"if len({each}) != len({sequences[0]})"):
            writer.write('raise ValueError("the scan inputs differ in length")')

    def arguments(trip: str, carried: list[Variable]) -> list[Value]:
        return [
            *carried,
            *(Variable(writer.assigned(f"{each}[{trip}]"), kind) for each, kind in zip(sequences, kinds)),
        ]

    names = [writer.fresh() for _ in range(states)]
    results = _repeat(
        scope,
        lambda trip: f"while {trip} < len({sequences[0]})",
        attributes["body"],
        inputs[:states],
        arguments,
        names,
    )
    for number, each in enumerate(results[states:]):
        axis, backwards = option("scan_output_axes", number), option("scan_output_directions", number)
        if axis or backwards:
            moved = writer.assigned(f"np.moveaxis({each.name}{'[::-1]' * bool(backwards)}, 0, {axis})")
            results[states + number] = Variable(moved, _common_type([each]))
    return results


def optional(writer: Writer, name: str, value: Value | None = None) -> Value:
    text, kind = ("None", onnx.TypeProto()) if value is None else (writer.tensor(value), type_of(value))
    if name == "Optional":
        return Variable(writer.assigned(text), onnx.helper.make_optional_type_proto(kind))
    if name == "OptionalHasElement":
        flag = onnx.helper.make_tensor_type_proto(onnx.TensorProto.BOOL, ())
        return Variable(writer.assigned(f"np.bool_({text} is not None)"), flag)
    element = kind.optional_type.elem_type if kind.HasField("optional_type") else kind
    return Variable(writer.assigned(writer.call(loops.present, text)), element)


# By name: the first opset, and the translation.
STATEMENTS = {"If": (1, _if), "Loop": (1, _loop), "Scan": (9, _scan)}
