"""The table of elementwise operations and of reductions.

One row gives an operation's NumPy function, which is also its type rule and its test oracle, and the
MLIR operation that spells it in a kernel. `fusile.codegen.math` holds machine code and cost by the same name.
"""

import ast
import functools
import importlib
import operator
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeAlias

import numpy as np

DType: TypeAlias = np.dtype[Any]

BOOL, INT32, INT64 = np.dtype(np.bool_), np.dtype(np.int32), np.dtype(np.int64)
FLOAT16, FLOAT32, FLOAT64 = np.dtype(np.float16), np.dtype(np.float32), np.dtype(np.float64)
UINT16, UINT64, COMPLEX128 = np.dtype(np.uint16), np.dtype(np.uint64), np.dtype(np.complex128)
FOREIGN = "special__"

UFUNC_NAMES: dict[type[ast.AST], str] = {
    ast.Add: "add",
    ast.Sub: "subtract",
    ast.Mult: "multiply",
    ast.Div: "divide",
    ast.FloorDiv: "floor_divide",
    ast.Mod: "remainder",
    ast.Pow: "power",
    ast.MatMult: "matmul",
    ast.LShift: "left_shift",
    ast.RShift: "right_shift",
    ast.BitAnd: "bitwise_and",
    ast.BitOr: "bitwise_or",
    ast.BitXor: "bitwise_xor",
    ast.Eq: "equal",
    ast.NotEq: "not_equal",
    ast.Lt: "less",
    ast.LtE: "less_equal",
    ast.Gt: "greater",
    ast.GtE: "greater_equal",
    ast.USub: "negative",
    ast.UAdd: "positive",
    ast.Invert: "invert",
}
# By the name of the matching ufunc.
PYTHON_OPERATORS: dict[str, Callable[..., Any]] = {
    "add": operator.add,
    "subtract": operator.sub,
    "multiply": operator.mul,
    "divide": operator.truediv,
    "floor_divide": operator.floordiv,
    "remainder": operator.mod,
    "power": operator.pow,
    "matmul": operator.matmul,
    "left_shift": operator.lshift,
    "right_shift": operator.rshift,
    "bitwise_and": operator.and_,
    "bitwise_or": operator.or_,
    "bitwise_xor": operator.xor,
    "equal": operator.eq,
    "not_equal": operator.ne,
    "less": operator.lt,
    "less_equal": operator.le,
    "greater": operator.gt,
    "greater_equal": operator.ge,
    "negative": operator.neg,
    "positive": operator.pos,
    "invert": operator.invert,
    "absolute": abs,
}


@dataclass(frozen=True)
class Operation:
    name: str
    on_floats: str | None = None  # float32 and float64; anything unnamed becomes a call
    on_integers: str | None = None
    keeps_zeros: bool = False  # zero operands give zero
    module: str = "numpy"
    part_of: tuple[str, int] | None = None  # one output of a ufunc that has two

    @functools.cached_property
    def ufunc(self) -> np.ufunc:
        # Lazy, because importing scipy.special is slow.
        found: np.ufunc = getattr(
            importlib.import_module(self.module), self.part_of[0] if self.part_of else self.name
        )
        return found


def _rows(names: str, **columns: Any) -> list[Operation]:
    return [Operation(name, **columns) for name in names.split()]


UFUNCS = {
    row.name: row
    for row in [
        Operation("add", "arith.addf", "arith.addi", keeps_zeros=True),
        Operation("subtract", "arith.subf", "arith.subi", keeps_zeros=True),
        Operation("multiply", "arith.mulf", "arith.muli", keeps_zeros=True),
        Operation("divide", "arith.divf"),
        Operation("negative", "arith.negf", keeps_zeros=True),
        Operation("bitwise_and", None, "arith.andi", keeps_zeros=True),
        Operation("bitwise_or", None, "arith.ori", keeps_zeros=True),
        Operation("bitwise_xor", None, "arith.xori", keeps_zeros=True),
        Operation("absolute", "math.absf", keeps_zeros=True),
        Operation("sqrt", "math.sqrt", keeps_zeros=True),
        Operation("floor", "math.floor", keeps_zeros=True),
        Operation("ceil", "math.ceil", keeps_zeros=True),
        Operation("sin", "math.sin", keeps_zeros=True),
        Operation("tan", "math.tan", keeps_zeros=True),
        Operation("tanh", "math.tanh", keeps_zeros=True),
        Operation("expm1", "math.expm1", keeps_zeros=True),
        Operation("log1p", "math.log1p", keeps_zeros=True),
        Operation("cos", "math.cos"),
        Operation("exp", "math.exp"),
        Operation("log", "math.log"),
        Operation("power", "math.powf"),
        *_rows(
            "arcsin arcsinh arctan arctan2 arctanh bitwise_count cbrt conjugate copysign deg2rad degrees "
            "fabs fmax fmin gcd greater hypot isinf isnan lcm ldexp left_shift less logical_and logical_or "
            "logical_xor maximum minimum nextafter not_equal positive rad2deg radians right_shift rint sign "
            "signbit sinh square trunc",
            keeps_zeros=True,
        ),
        *_rows(
            "arccos arccosh cosh equal exp2 float_power floor_divide fmod greater_equal heaviside invert "
            "isfinite less_equal log10 log2 logaddexp logaddexp2 logical_not reciprocal remainder spacing"
        ),
        Operation("modf_fraction", keeps_zeros=True, part_of=("modf", 0)),
        Operation("modf_whole", keeps_zeros=True, part_of=("modf", 1)),
        Operation("frexp_mantissa", keeps_zeros=True, part_of=("frexp", 0)),
        Operation("frexp_exponent", keeps_zeros=True, part_of=("frexp", 1)),
        Operation("clip", keeps_zeros=True, module="numpy._core.umath"),
        *_rows("erf erfinv", keeps_zeros=True, module="scipy.special"),
        *_rows("erfc erfcinv expit gammaln logit ndtr ndtri psi xlogy", module="scipy.special"),
    ]
}


class Foreign(NamedTuple):
    """One output of one inner loop of a ufunc of `scipy.special`, which kernels call as it is."""

    function: str
    inputs: str  # NumPy's letters for the types
    outputs: str
    part: int

    @property
    def name(self) -> str:
        return FOREIGN + "__".join(map(str, self))

    @property
    def ufunc(self) -> np.ufunc:
        found: np.ufunc = getattr(importlib.import_module("scipy.special"), self.function)
        return found

    @staticmethod
    def named(name: str) -> "Foreign | None":
        if not name.startswith(FOREIGN):
            return None
        function, inputs, outputs, part = name.removeprefix(FOREIGN).split("__")
        return Foreign(function, inputs, outputs, int(part))


def _make_complex(real: Any, imaginary: Any) -> Any:
    result = np.empty(np.broadcast(real, imaginary).shape, np.result_type(real, np.complex64))
    result.real, result.imag = real, imaginary
    return result


def from_bfloat16(bits: Any) -> Any:
    """A bfloat16 is held as a uint16: the upper half of a float32."""
    return (bits.astype(np.uint32) << 16).view(np.float32)


def _to_bfloat16(x: Any) -> Any:
    bits = x.view(np.uint32)
    return np.where(np.isnan(x), (bits >> 16) | 0x40, (bits + 0x7FFF + ((bits >> 16) & 1)) >> 16)


# What kernels need beyond the ufuncs, apart from "convert". Their operands are never promoted.
_INTERNAL: dict[str, Callable[..., Any]] = {
    "where": np.where,
    "real": np.real,
    "imag": np.imag,
    "make_complex": _make_complex,
    "from_bfloat16": from_bfloat16,
    "to_bfloat16": _to_bfloat16,
    "reduce_maximum": np.maximum,
    "reduce_minimum": np.minimum,
}


def evaluate(name: str, operands: Sequence[Any], result: DType) -> Any:
    """What the operation gives for NumPy scalars or arrays that already have its loop's types."""
    with np.errstate(all="ignore"):
        if name == "convert":
            value = operands[0].real if result.kind in "iuf" else operands[0]
        elif name in _INTERNAL:
            value = _INTERNAL[name](*operands)
        elif foreign := Foreign.named(name):
            value = foreign.ufunc(*operands)
            value = value[foreign.part] if len(foreign.outputs) > 1 else value
        else:
            row = UFUNCS[name]
            if name == "power" and result.kind == "i":  # a check before it raises the error
                operands = [operands[0], np.maximum(operands[1], 0)]
            value = row.ufunc(*operands)
            value = value[row.part_of[1]] if row.part_of else value
            if name == "power" and result.kind == "f":  # C's pow, where NumPy may take a square root
                base, exponent = operands
                value = np.where((exponent == 0.5) & ((base == 0) | (base == -np.inf)), abs(base), value)
        return np.asarray(value).astype(result, copy=False)[()]


# The operation that combines two partial results, with the ufunc that reduces the same way.
REDUCTIONS: dict[str, np.ufunc] = {
    "add": np.add,
    "multiply": np.multiply,
    "reduce_maximum": np.maximum,
    "reduce_minimum": np.minimum,
    "fmax": np.fmax,
    "fmin": np.fmin,
    "logical_or": np.logical_or,
    "logical_and": np.logical_and,
    "bitwise_or": np.bitwise_or,
    "bitwise_and": np.bitwise_and,
    "bitwise_xor": np.bitwise_xor,
}


def identity(reduction: str, dtype: DType) -> np.generic:
    """The value that changes nothing when it is combined in."""
    value: Any = REDUCTIONS[reduction].identity
    if value is None:
        lowest = reduction in ("reduce_maximum", "fmax")
        if dtype.kind == "b":
            value = not lowest
        elif dtype.kind in "iu":
            value = np.iinfo(dtype).min if lowest else np.iinfo(dtype).max
        else:
            value = np.nan if reduction in ("fmax", "fmin") else -np.inf if lowest else np.inf
            value = complex(value, value) if dtype.kind == "c" else value
    scalar: np.generic = np.asarray(value).astype(dtype).flat[0]
    return scalar
