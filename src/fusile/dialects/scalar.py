"""Spells the rows of the operation table in MLIR's own dialects, and reads them back.

What `arith` or `math` cannot say with NumPy's exact meaning is a call to `@np.<name>.<types>`.
"""

import functools
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from xdsl.dialects import arith, builtin, func, get_all_dialects
from xdsl.dialects.builtin import FloatAttr, IntegerAttr, IntegerType, ModuleOp, SymbolRefAttr, VectorType
from xdsl.ir import Attribute, Operation, SSAValue

from fusile.dialects import upstream
from fusile.dialects.walking import walk
from fusile.operations import BOOL, FLOAT32, FLOAT64, INT64, UFUNCS, DType

INDEX = builtin.IndexType()
_FLOATS = {2: builtin.f16, 4: builtin.f32, 8: builtin.f64}
_FIXED: dict[type, DType] = {
    builtin.Float32Type: FLOAT32,
    builtin.Float64Type: FLOAT64,
    builtin.IndexType: INT64,
}
_NAMES = {
    spelling: row.name for row in UFUNCS.values() for spelling in (row.on_floats, row.on_integers) if spelling
}
# The predicates of `arith.cmpf`, and of `arith.cmpi` for signed and unsigned integers.
_PREDICATES = {
    "equal": (1, 0, 0),
    "not_equal": (13, 1, 1),
    "less": (4, 2, 6),
    "less_equal": (5, 3, 7),
    "greater": (2, 4, 8),
    "greater_equal": (3, 5, 9),
}


class Meaning(NamedTuple):
    name: str
    operands: tuple[DType, ...]
    result: DType


@functools.cache
def type_of(dtype: DType, lanes: int = 1) -> Any:
    if lanes > 1:
        return VectorType(type_of(dtype), [lanes])
    if dtype.kind == "c":
        return builtin.ComplexType(_FLOATS[dtype.itemsize // 2])
    return (
        _FLOATS[dtype.itemsize]
        if dtype.kind == "f"
        else IntegerType(1 if dtype == BOOL else 8 * dtype.itemsize)
    )


def dtype_of(kind: Attribute) -> DType:
    """MLIR's integers have no sign, so this says signed; an operation that cares says so itself."""
    if type(kind) is VectorType or type(kind) is builtin.MemRefType:
        kind = kind.element_type
    if (known := _FIXED.get(type(kind))) is not None:
        return known
    if isinstance(kind, IntegerType):
        return BOOL if kind.width.data == 1 else np.dtype(f"i{kind.width.data // 8}")
    if isinstance(kind, builtin.ComplexType):
        return np.dtype(f"c{2 * dtype_of(kind.element_type).itemsize}")
    return np.dtype(f"f{kind.bitwidth // 8}")  # type: ignore[attr-defined]


def lanes_of(kind: Attribute) -> int:
    return kind.shape.data[0].data if isinstance(kind, VectorType) else 1


def _operation_named(name: str) -> type[Operation]:
    """Importing a dialect is slow, and many programs need no `math`."""
    dialect = get_all_dialects()[name.partition(".")[0]]()
    return next(op for op in dialect.operations if op.name == name)


@functools.cache
def _spelling(meaning: Meaning, lanes: int) -> tuple[type[Operation], dict[str, Attribute]]:
    name, dtypes, result = meaning
    row, first = UFUNCS.get(name), dtypes[0]
    is_float, is_integer = first in (FLOAT32, FLOAT64), first.kind in "iu"
    kind: type[Operation] = func.CallOp
    properties: dict[str, Attribute] = {}
    if name == "where":
        kind = upstream.SelectOp
    elif name in _PREDICATES and (is_float or is_integer) and first == dtypes[1]:
        kind = upstream.CmpfOp if is_float else upstream.CmpiOp
        properties["predicate"] = IntegerAttr(_PREDICATES[name]["fiu".index(first.kind)], 64)
    elif row and (spelling := row.on_floats if is_float else row.on_integers if is_integer else None):
        kind = _operation_named(spelling)
    else:
        width = [f"x{lanes}"] if lanes > 1 else []
        properties["callee"] = SymbolRefAttr(
            ".".join(["np", name, *(each.name for each in (*dtypes, result)), *width])
        )
    return kind, properties


def spell(meaning: Meaning, operands: Sequence[SSAValue], lanes: int = 1) -> Operation:
    kind, properties = _spelling(meaning, lanes)
    return kind.create(
        operands=operands, result_types=[type_of(meaning.result, lanes)], properties=properties
    )


@functools.cache
def _called(symbol: str) -> Meaning | None:
    prefix, name, *types = [*symbol.split("."), ""][:-1] if "." in symbol else ("", "")
    dtypes = [np.dtype(each) for each in types if not each.startswith("x")]
    return Meaning(name, tuple(dtypes[:-1]), dtypes[-1]) if prefix == "np" else None


def meaning_of(op: Operation) -> Meaning | None:
    if type(op) is func.CallOp:
        return _called(op.callee.root_reference.data)
    name = "where" if type(op) is upstream.SelectOp else _NAMES.get(op.name)
    if name is None and type(op) not in (upstream.CmpfOp, upstream.CmpiOp):
        return None
    dtypes = tuple(dtype_of(operand.type) for operand in op.operands)
    if type(op) is upstream.CmpfOp or type(op) is upstream.CmpiOp:
        columns = (0,) if isinstance(op, upstream.CmpfOp) else (1, 2)
        matches = [
            (key, c)
            for key, codes in _PREDICATES.items()
            for c in columns
            if codes[c] == op.predicate.value.data
        ]
        if not matches:
            return None
        name, column = matches[0]
        dtypes = tuple(np.dtype(f"u{each.itemsize}") if column == 2 else each for each in dtypes)
    assert name is not None
    return Meaning(name, dtypes, dtype_of(op.results[0].type))


def constant(value: np.generic) -> list[Operation]:
    """The last operation gives the value."""
    dtype = value.dtype
    if dtype.kind == "c":
        (real,), (imaginary,) = constant(value.real), constant(value.imag)
        meaning = Meaning("make_complex", (value.real.dtype,) * 2, dtype)
        return [real, imaginary, spell(meaning, [real.results[0], imaginary.results[0]])]
    attribute = _constant_attribute(dtype, value.tobytes())
    return [arith.ConstantOp.create(result_types=[type_of(dtype)], properties={"value": attribute})]


@functools.lru_cache(maxsize=256)
def _constant_attribute(dtype: DType, bits: bytes) -> Attribute:
    if dtype.kind == "f":
        return FloatAttr(float(np.frombuffer(bits, dtype)[0]), type_of(dtype))
    return IntegerAttr(int(np.frombuffer(bits, f"i{dtype.itemsize}")[0]), type_of(dtype))


@functools.lru_cache(maxsize=256)
def _index_attribute(number: int) -> Attribute:
    return IntegerAttr(number, INDEX)


def index_constant(number: int) -> Operation:
    return arith.ConstantOp.create(result_types=[INDEX], properties={"value": _index_attribute(number)})


def constant_value(value: SSAValue) -> Any:
    """The NumPy scalar behind a value, or None."""
    op = value.owner
    if type(op) is arith.ConstantOp and isinstance(held := op.value, IntegerAttr | FloatAttr):
        if type(value.type) is builtin.IndexType:
            return np.int64(held.value.data)
        return np.asarray(held.value.data).astype(dtype_of(value.type))[()]
    if type(op) is func.CallOp and (meaning := meaning_of(op)) and meaning.name == "make_complex":
        parts = [constant_value(part) for part in op.operands]
        return None if any(part is None for part in parts) else meaning.result.type(complex(*parts))
    return None


def declare_callees(module: ModuleOp) -> None:
    """Make the declarations at the end of the module match the calls in it."""
    for op in list(module.ops):
        if isinstance(op, func.FuncOp) and op.is_declaration:
            module.body.block.erase_op(op)
    calls = {op.callee.root_reference.data: op for op in walk(module) if type(op) is func.CallOp}
    module.body.block.add_ops(
        func.FuncOp.external(name, op.operand_types, op.result_types) for name, op in calls.items()
    )
