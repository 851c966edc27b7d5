"""Ufuncs, casts and assignment, with NumPy's promotion rules."""

import functools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from fusile.analysis.aliasing import memory_of
from fusile.dialects import array
from fusile.dialects.array import Operand, Scalar, Shape
from fusile.dialects.forms import Literal
from fusile.dialects.poly import ZERO, Poly, axis
from fusile.frontends.shared import views
from fusile.frontends.shared.builder import Builder, constant_of, literal
from fusile.frontends.shared.values import Array, Number, Raises, Unsupported, Value, is_number
from fusile.operations import BOOL, FLOAT64, INT64, UFUNCS, DType
from fusile.runtime.matching import PYTHON_NUMBERS, is_compiled

COMPARISONS = ("equal", "not_equal", "less", "less_equal", "greater", "greater_equal")
# Each comparison as (sign, least): it holds where `sign * (left - right) >= least`.
ORDERS = {"greater": (1, 1), "greater_equal": (1, 0), "less": (-1, 1), "less_equal": (-1, 0)}
_PYTHON_TYPES = {"i": int, "f": float, "c": complex}
_MISMATCH = "operands could not be broadcast together: extents {} and {}"
_LARGEST_UNROLLED_POWER = 4


def is_python(value: Value) -> bool:
    return value.python if isinstance(value, Number) else type(value) in PYTHON_NUMBERS


def dtype_of(value: Value) -> DType:
    if isinstance(value, Array | Number):
        return value.dtype
    if type(value) not in PYTHON_NUMBERS:
        raise Unsupported("an operand is not a number or a numeric array")
    return PYTHON_NUMBERS[type(value)]


def promotion_type(value: Value) -> Any:
    """A dtype or, for a Python number that adopts the other operand's precision, its class."""
    dtype = dtype_of(value)
    return _PYTHON_TYPES.get(dtype.kind, dtype) if is_python(value) else dtype


def common_dtype(values: Sequence[Value]) -> DType:
    return np.result_type(
        *(kind() if isinstance(kind, type) else kind for kind in map(promotion_type, values))
    )


@functools.cache
def _usual(dtype: DType) -> DType:
    """The canonical one of several dtypes that compare equal, as `long` and `longlong` may."""
    return np.dtype(dtype.name)


def supported(dtype: DType) -> DType:
    if not is_compiled(dtype):
        raise Unsupported(
            f"the dtype {dtype} is not compiled; use a native bool, integer, float or complex type"
        )
    return _usual(dtype) if dtype.char in "iI" else dtype


def scalar_of(b: Builder, value: Value, dtype: DType) -> Scalar:
    """A number in the given type. A Python int that does not fit is an OverflowError."""
    if isinstance(value, Array):
        value = views.load(b, value)
    if not isinstance(value, Number):
        dtype_of(value)
        try:
            return literal(value, dtype)
        except (OverflowError, TypeError, ValueError):
            raise Raises from None
    scalar = value.scalar
    if value.python and isinstance(scalar, Poly):
        if dtype.kind in "iu":
            _require_fits(b, scalar, dtype)
        elif dtype.kind in "fc":
            scalar = b.convert(scalar, FLOAT64)
    return b.convert(scalar, dtype)


def _fits(b: Builder, value: Poly, dtype: DType) -> bool:
    return dtype == INT64 or b.facts.within(value, np.iinfo(dtype).min, min(np.iinfo(dtype).max, 2**62))


def _require_fits(b: Builder, value: Poly, dtype: DType) -> None:
    if not _fits(b, value, dtype):
        low, high = np.iinfo(dtype).min, min(np.iinfo(dtype).max, 2**63 - 1)
        inside = b.both(b.at_least(value, low), b.at_least(Poly.of(high), value))
        b.require(inside, OverflowError, f"Python integer {{}} out of bounds for {dtype}", value)


def number(b: Builder, value: Value, dtype: DType | None = None) -> Number:
    """The value as a NumPy scalar, of its own dtype by default."""
    return Number(scalar_of(b, value, dtype_of(value) if dtype is None else dtype))


def statement(
    b: Builder,
    name: str,
    operands: Sequence[Operand],
    shape: Shape,
    dtype: DType,
    order: Sequence[int] | None = None,
) -> Array:
    """A new array, computed from operands that already have its shape and the operation's types."""
    result = Array.of(b.allocate(shape, dtype, order))
    op = b.add(array.MapOp.of(result.view, name, tuple(operands)))
    b.recipes[result.view.buffer] = b.version, op.form
    return result


def copy(b: Builder, source: Array, dtype: DType | None = None, order: Sequence[int] | None = None) -> Array:
    order = views.kept_order(b, source) if order is None else order
    return statement(
        b, "convert", [source.view], source.shape, source.dtype if dtype is None else dtype, order
    )


def cast(b: Builder, value: Value, dtype: DType) -> Array | Number:
    """The value in another type, not copied if it has that type already."""
    if isinstance(value, Array):
        return value if value.dtype == dtype else copy(b, value, dtype)
    return number(b, value, dtype)


def as_array(b: Builder, value: Value, dtype: DType | None = None) -> Array:
    if isinstance(value, Array):
        return value
    scalar = number(b, value, dtype)
    return statement(b, "convert", [scalar.scalar], (), scalar.dtype)


def mapped(
    b: Builder, name: str, operands: Sequence[Value], dtypes: Sequence[DType], result: DType
) -> Array | Number:
    """Broadcast the operands, convert each to its dtype, and apply the operation."""
    arrays = {id(each): each for each in operands if isinstance(each, Array) and each.ndim}
    if not arrays:
        return Number(b.apply(name, [scalar_of(b, *pair) for pair in zip(operands, dtypes)], result))
    scalars = [
        None if id(each) in arrays else scalar_of(b, each, dtype) for each, dtype in zip(operands, dtypes)
    ]
    shape = views.broadcast_shape(b, [each.shape for each in arrays.values()])
    spread = {key: views.broadcast_to(b, each, shape, _MISMATCH) for key, each in arrays.items()}
    converted: list[Operand] = []
    for each, dtype, scalar in zip(operands, dtypes, scalars):
        if scalar is not None:
            converted.append(scalar)
        elif arrays[id(each)].dtype == dtype:
            converted.append(spread[id(each)])
        else:
            converted.append(views.broadcast_to(b, copy(b, arrays[id(each)], dtype), shape, _MISMATCH))
    return statement(
        b, name, converted, shape, result, views.result_order(b, list(spread.values()), len(shape))
    )


def loop_of(name: str, operands: Sequence[Value], dtype: DType | None = None) -> tuple[DType, ...]:
    """The dtypes of the ufunc loop that NumPy would choose: those of the inputs, then the result's."""
    row = UFUNCS[name]
    kinds = [promotion_type(operand) for operand in operands]
    if len(kinds) == 1 or all(map(is_python, operands)):
        if any(type(operand) is int and not -(2**63) <= operand < 2**63 for operand in operands):
            raise Unsupported("an integer this large does not fit a machine word")
        kinds = [dtype_of(operand) for operand in operands]
    options: dict[str, Any] = (
        {} if dtype is None else {"signature": (None,) * len(kinds) + (dtype,) * row.ufunc.nout}
    )
    try:
        loop = row.ufunc.resolve_dtypes((*kinds, *[None] * row.ufunc.nout), **options)
    except (TypeError, ValueError):
        raise Raises from None
    if row.module == "scipy.special" and loop[0].kind == "c":
        raise Unsupported(f"{name} of complex numbers is not compiled")
    output = loop[len(kinds) + (row.part_of[1] if row.part_of else 0)]
    return (
        *(supported(_usual(each)) for each in loop[: len(kinds)]),
        supported(output),
    )


def ufunc(b: Builder, name: str, *operands: Value, dtype: DType | None = None) -> Array | Number:
    *inputs, result = loop_of(name, operands, dtype)
    if name in COMPARISONS and inputs[0].kind in "iu":
        return _compare_integers(b, name, list(operands), inputs)
    if name == "power":
        return _power(b, operands[0], operands[1], result)
    if name.startswith("logical_"):
        inputs = [BOOL] * len(inputs)
    return mapped(b, name, operands, inputs, result)


def _compare_integers(b: Builder, name: str, operands: list[Value], inputs: list[DType]) -> Array | Number:
    """A Python int compares by its value, even where it does not fit the other operand's type."""
    for place, operand in enumerate(operands):
        if is_python(operand) and dtype_of(operand) == INT64:
            if type(operand) is int and np.iinfo(inputs[place]).min <= operand <= np.iinfo(inputs[place]).max:
                continue
            if type(operand) is int and dtype_of(operands[1 - place]).kind in "iu":
                operands[place] = math.inf if operand > 0 else -math.inf  # beyond all that the type holds
                return mapped(b, name, operands, [FLOAT64, FLOAT64], BOOL)
            if not _fits(b, views.as_index(b, operand), inputs[place]):
                inputs = [each if each == np.uint64 else INT64 for each in inputs]
                inputs[place] = INT64
    result = mapped(b, name, operands, inputs, BOOL)
    is_open = (
        isinstance(result, Number) and constant_of(result.scalar) is None and all(map(is_number, operands))
    )
    if is_open and isinstance(result, Number) and name in ORDERS and inputs == [INT64, INT64]:
        sign, least = ORDERS[name]
        left, right = (b.poly(scalar_of(b, each, INT64)) for each in operands)
        gap = (left - right) * sign - least
        b.implied[result.scalar, True], b.implied[result.scalar, False] = [gap], [-gap - 1]
    return result


def _power(b: Builder, base: Value, exponent: Value, dtype: DType) -> Array | Number:
    def apply(name: str, *operands: Value) -> Array | Number:
        return mapped(b, name, operands, [dtype] * len(operands), dtype)

    if isinstance(exponent, Array) and exponent.ndim:
        if dtype.kind == "i" and exponent.dtype.kind == "i":
            from fusile.frontends.shared.reductions import reduce

            negative = reduce(
                b, "logical_or", as_array(b, ufunc(b, "less", exponent, 0)), range(exponent.ndim)
            )
            _require_natural(b, base, b.test("logical_not", scalar_of(b, negative, BOOL)))
        return apply("power", base, exponent)
    scalar = scalar_of(b, exponent, dtype)
    known, hint = constant_of(scalar), b.hint(scalar)
    if known is None and hint in (-1, 0.5, 1, 2, 3, 4) and b.assume(b.test("equal", scalar, Literal(hint))):
        known = hint
    if dtype.kind == "i":
        _require_natural(b, base, b.test("greater_equal", scalar, literal(0, dtype)))
    on_array = isinstance(base, Array)
    largest = 2 if dtype.kind == "c" or dtype == np.float16 else _LARGEST_UNROLLED_POWER
    if known is not None and known in range(1, largest + 1) and (on_array or dtype.kind != "c"):
        base = cast(b, base, dtype)
        if known == 1:
            return apply("positive", base)
        square = apply("multiply", base, base)
        return square if known == 2 else apply("multiply", square, base if known == 3 else square)
    if dtype.kind == "f" and known == -1:
        return apply("divide", 1, base)
    if on_array and dtype.kind == "f":  # NumPy takes a square root here, which differs at -0.0 and -inf
        is_root = b.test("equal", scalar, literal(0.5, dtype))
        if b.assume(is_root):
            return apply("sqrt", base)
        if not b.assume(b.test("logical_not", is_root)):
            return where(b, Number(is_root), apply("sqrt", base), apply("power", base, Number(scalar)))
    return apply("power", base, Number(scalar))


def _require_natural(b: Builder, base: Value, condition: Scalar) -> None:
    if isinstance(base, Array) and not constant_of(condition):  # NumPy looks only at exponents that it uses
        condition = b.test("logical_or", condition, b.test("equal", base.size, ZERO))
    b.require(condition, ValueError, "Integers to negative integer powers are not allowed.")


def where(b: Builder, condition: Value, if_true: Value, if_false: Value) -> Array | Number:
    dtype = supported(common_dtype([if_true, if_false]))
    # Unlike a ufunc, np.where wraps a Python int that does not fit.
    sides = [
        number(b, side) if is_python(side) and dtype.kind in "iu" and dtype != np.uint64 else side
        for side in (if_true, if_false)
    ]
    if dtype == np.uint64 and any(is_python(s) and not (type(s) is int and s >= 0) for s in sides):
        sides = [number(b, side) if is_python(side) else side for side in sides]
    return mapped(b, "where", [condition, *sides], [BOOL, dtype, dtype], dtype)


def stored_scalar(b: Builder, value: Value, dtype: DType) -> Scalar:
    """A number as assignment converts it, which checks ranges that a cast would not."""
    source = dtype_of(value)
    if source.kind == "c" and dtype.kind in "iuf":
        raise Raises
    checked = is_python(value) or dtype.kind == "i"
    if isinstance(value, Number) and dtype.kind in "iu" and checked and not np.can_cast(source, dtype):
        if source.kind == "f":
            real, limits = b.convert(value.scalar, FLOAT64), np.iinfo(dtype)
            b.require(b.test("equal", real, real), ValueError, "cannot convert float NaN to integer")
            whole = b.apply("trunc", [real], FLOAT64)
            low, high = literal(limits.min, FLOAT64), literal(limits.max + 1, FLOAT64)
            inside = b.both(b.test("greater_equal", whole, low), b.test("less", whole, high))
            b.require(inside, OverflowError, f"float out of bounds for {dtype}")
        else:
            if source == np.uint64:
                b.require(
                    b.at_least(b.poly(value.scalar), 0), OverflowError, f"integer out of bounds for {dtype}"
                )
            _require_fits(b, b.poly(value.scalar), dtype)
        return b.convert(value.scalar, dtype)
    return scalar_of(b, value, dtype)


def is_separate(b: Builder, fresh: Array, other: Array) -> bool:
    """Whether it is plain, without following control flow, that the two share no memory."""
    first, second = memory_of(fresh.view.buffer), memory_of(other.view.buffer)
    newest = max(first, second, key=b.facts.timestamps.__getitem__)
    arguments = [memory for memory in (first, second) if memory in b.facts.hints]
    if len(arguments) == 1:
        newest = second if arguments[0] is first else first
    return first is not second and isinstance(newest.owner, array.AllocOp)


def assign(b: Builder, target: Array, value: Value) -> None:
    """`target[...] = value`"""
    if not target.writeable:
        raise Raises
    operand: Operand
    if is_number(value):
        operand = stored_scalar(b, value, target.dtype)
    elif not isinstance(value, Array):
        raise Unsupported("the assigned value is not a number or a numeric array")
    elif value.view == target.view:
        return
    else:
        if value.ndim > target.ndim:
            extra = value.ndim - target.ndim
            for extent in value.shape[:extra]:
                views.same_extent(
                    b, extent, Poly.of(1), ValueError, "could not broadcast an extent of {} into {}"
                )
            positions = [ZERO] * extra + [axis(n) for n in range(target.ndim)]
            value = value.viewed(value.view.through(value.shape[extra:], positions))
        if not is_separate(b, value, target):
            value = copy(b, value)
        operand = views.broadcast_to(
            b, value, target.shape, "could not broadcast input array from extent {} into {}"
        )
    b.version += 1
    if target.ndim or isinstance(operand, array.View):
        b.add(array.MapOp.of(target.view, "convert", (operand,)))
    else:
        b.add(array.StoreOp.of(target.view, operand))


def fitted_to(b: Builder, target: Value, operand: Value) -> Value:
    """An operand of a ufunc, given the extents of its `out` wherever they may differ at run time.

    The result then plainly has the target's shape, so it needs no array of its own.
    """
    if type(target) is not Array or type(operand) is not Array or operand.ndim > target.ndim:
        return operand
    wanted = target.shape[target.ndim - operand.ndim :]
    is_undecided = [
        b.facts.hint(b.facts.simplify(own - its)) is None for own, its in zip(operand.shape, wanted)
    ]
    shape = tuple(
        its if undecided and own != 1 else own
        for own, its, undecided in zip(operand.shape, wanted, is_undecided)
    )
    return (
        operand
        if shape == operand.shape
        else operand.viewed(views.broadcast_to(b, operand, shape, _MISMATCH))
    )


def write_result(b: Builder, target: Value, result: Value) -> Array:
    """Put a ufunc's result in its `out`."""
    assert isinstance(result, Array | Number)
    if not isinstance(target, Array) or not np.can_cast(result.dtype, target.dtype, "same_kind"):
        raise Raises
    if isinstance(result, Array) and result.ndim > target.ndim:
        raise Raises
    assign(b, target, result if isinstance(result, Array) else cast(b, result, target.dtype))
    return target
