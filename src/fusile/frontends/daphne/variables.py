"""The variables that Python gives a script, and those that it gets back."""

from collections.abc import Mapping
from typing import Any

from fusile.dialects import array
from fusile.frontends.daphne import storage
from fusile.frontends.daphne.building import MatrixResult, ScriptBuilder
from fusile.frontends.daphne.values import Compound, Handle, Matrix, Scalar, Text, Value
from fusile.frontends.shared import hosting
from fusile.frontends.shared.values import Array
from fusile.library.daphne import strings
from fusile.library.daphne.value_types import STR, ValueType
from fusile.library.scripts.numbers import input_name
from fusile.library.scripts.request import Input, MatrixInput, ObjectInput, ScalarInput

SAVED = "daphneLibResult"  # the output that `saveDaphneLibResult` adds


def inputs(b: ScriptBuilder, numbers: Mapping[str, Any]) -> dict[str, Value]:
    """The variables that the script starts with. `numbers` are the script arguments to leave open."""
    kinds = {**b.request.inputs, **{input_name(name): ScalarInput(n.dtype) for name, n in numbers.items()}}
    given = hosting.read_inputs(b, kinds, skips_zeros=b.request.select_matrix_repr)
    found: dict[str, Any] = {name: _imported(b, kind, given[name]) for name, kind in kinds.items()}
    b.open_arguments.open({name: found.pop(input_name(name)) for name in numbers})
    return found


def _imported(b: ScriptBuilder, kind: Input, given: Any) -> Value:
    if not isinstance(kind, ObjectInput):
        value_type = ValueType.of(kind.dtype)
        assert value_type is not None
        return (
            Matrix(given, value_type, kind.sparsity)
            if isinstance(kind, MatrixInput)
            else b.scalar(given, value_type)
        )
    if kind.kind == "frame":
        from fusile.frontends.daphne import frames

        return frames.adopt(b, given, kind.schema)
    if kind.kind == "str":
        return Text.of(Handle(given))
    matrix: Matrix = b.host(strings.encode_matrix, [MatrixResult(STR)], given, pure=True)[0]
    return matrix


def outputs(b: ScriptBuilder, variables: Mapping[str, Value]) -> dict[str, array.View | array.Scalar]:
    b.settle()
    found = {name: exported(b, value) for name, value in variables.items()}
    if SAVED in b.notes:
        found[SAVED] = b.host("daphne.exchange.saved", [Handle])[0].value
    return {name: each.view if isinstance(each, Array) else each for name, each in found.items()}


def exported(b: ScriptBuilder, value: Value) -> Array | array.Scalar:
    match value:
        case Scalar():
            return b.item(value)
        case Text():
            return b.string_object(value).value
        case Compound():
            return value.exported(b)
        case Matrix() if value.type is not STR:
            return storage.as_csr(b, value).value if storage.leaves_as_csr(b, value) else value.array
    decoded: Handle = b.host(strings.decode, [Handle], value, keeps=False)[0]
    return decoded.value
