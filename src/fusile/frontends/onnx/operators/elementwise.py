"""Operators that treat each element alone."""

import math
from typing import Any

import numpy as np

from fusile.frontends.onnx.primitives import erf, expit
from fusile.frontends.onnx.table import ElementType, Tensor, operator

for _name, _ufunc in {
    **{"Abs": np.absolute, "Neg": np.negative, "Sign": np.sign, "Reciprocal": np.reciprocal, "Sqrt": np.sqrt},
    **{"Ceil": np.ceil, "Floor": np.floor, "Round": np.rint, "IsNaN": np.isnan},
    **{"Exp": np.exp, "Expm1": np.expm1, "Log": np.log, "Log1p": np.log1p},
    **{"Sin": np.sin, "Cos": np.cos, "Tan": np.tan, "Asin": np.arcsin, "Acos": np.arccos, "Atan": np.arctan},
    **{"Sinh": np.sinh, "Cosh": np.cosh, "Tanh": np.tanh},
    **{"Asinh": np.arcsinh, "Acosh": np.arccosh, "Atanh": np.arctanh},
    **{"Add": np.add, "Sub": np.subtract, "Mul": np.multiply},
    **{"Equal": np.equal, "Less": np.less, "Greater": np.greater},
    **{"LessOrEqual": np.less_equal, "GreaterOrEqual": np.greater_equal},
    **{"Not": np.logical_not, "And": np.logical_and, "Or": np.logical_or, "Xor": np.logical_xor},
    **{"BitwiseNot": np.invert, "BitwiseAnd": np.bitwise_and},
    **{"BitwiseOr": np.bitwise_or, "BitwiseXor": np.bitwise_xor},
}.items():
    operator(_name)(_ufunc)


def converted(x: Tensor, dtype: Any) -> Tensor:
    return x if x.dtype == dtype else x.astype(dtype)


def widened(x: Tensor) -> Tensor:
    """float16 as float32, since half precision is only for storage. Other types stay as they are."""
    return x.astype(np.float32) if x.dtype == np.float16 else x


@operator("Cast", since=6)
def cast(x: Tensor, *, to: ElementType, saturate: int = 1, round_mode: str = "up") -> Tensor:
    return converted(x, to)


@operator("CastLike")
def cast_like(x: Tensor, like: Tensor, *, saturate: int = 1, round_mode: str = "up") -> Tensor:
    return converted(x, like.dtype)


@operator("Div")
def div(a: Tensor, b: Tensor) -> Tensor:
    return a / b if a.dtype.kind == "f" else (a - np.fmod(a, b)) // b


@operator("Mod")
def mod(a: Tensor, b: Tensor, *, fmod: int = 0) -> Tensor:
    return np.fmod(a, b) if fmod else a % b


@operator("Pow")
def power(x: Tensor, y: Tensor) -> Tensor:
    if x.dtype.kind in "iu" and y.dtype.kind == "i":  # NumPy refuses a negative power, which truncates
        powers = converted(x ** np.where(y < 0, y & 1, y), x.dtype)
        return np.where((y < 0) & (np.abs(x) != 1), 0, powers)
    return converted(x**y, x.dtype)


@operator("BitShift")
def bit_shift(x: Tensor, y: Tensor, *, direction: str) -> Tensor:
    return x << y if direction == "LEFT" else x >> y


def _folded(combine: Any, terms: tuple[Tensor, ...]) -> Tensor:
    result = terms[0]
    for term in terms[1:]:
        result = combine(result, term)
    return result


@operator("Sum")
def total(*terms: Tensor) -> Tensor:
    return _folded(np.add, terms)


@operator("Mean")
def mean(*terms: Tensor) -> Tensor:
    return _folded(np.add, terms) / len(terms)


@operator("Max")
def greatest(*terms: Tensor) -> Tensor:
    return _folded(np.maximum, terms)


@operator("Min")
def least(*terms: Tensor) -> Tensor:
    return _folded(np.minimum, terms)


@operator("Where")
def where(condition: Tensor, x: Tensor, y: Tensor) -> Tensor:
    return np.where(condition, x, y)


@operator("Clip")
def clip(x: Tensor, min: Tensor = None, max: Tensor = None) -> Tensor:
    x = x if min is None else np.maximum(x, min)
    return x if max is None else np.minimum(x, max)


@operator("IsInf")
def is_inf(x: Tensor, *, detect_negative: int = 1, detect_positive: int = 1) -> Tensor:
    return ((x == np.inf) & bool(detect_positive)) | ((x == -np.inf) & bool(detect_negative))


@operator("Erf")
def error_function(x: Tensor) -> Tensor:
    return converted(erf(widened(x)), x.dtype)


@operator("Sigmoid")
def sigmoid(x: Tensor) -> Tensor:
    return converted(expit(widened(x)), x.dtype)


@operator("Relu")
def relu(x: Tensor) -> Tensor:
    return np.maximum(x, 0)


@operator("LeakyRelu")
def leaky_relu(x: Tensor, *, alpha: float = 0.01) -> Tensor:
    return np.where(x < 0, x * alpha, x)


@operator("PRelu", since=7)
def prelu(x: Tensor, slope: Tensor) -> Tensor:
    return np.where(x < 0, x * slope, x)


@operator("ThresholdedRelu")
def thresholded_relu(x: Tensor, *, alpha: float = 1.0) -> Tensor:
    return np.where(x > alpha, x, 0)


@operator("Elu")
def elu(x: Tensor, *, alpha: float = 1.0) -> Tensor:
    return np.where(x < 0, alpha * np.expm1(x), x)


@operator("Selu", since=6)
def selu(x: Tensor, *, alpha: float = 1.6732631921768188, gamma: float = 1.0507010221481323) -> Tensor:
    return gamma * elu(x, alpha=alpha)


@operator("HardSigmoid")
def hard_sigmoid(x: Tensor, *, alpha: float = 0.2, beta: float = 0.5) -> Tensor:
    return clip(x * alpha + beta, 0, 1)


@operator("HardSwish")
def hard_swish(x: Tensor) -> Tensor:
    return x * hard_sigmoid(x, alpha=1 / 6)


@operator("Softplus")
def softplus(x: Tensor) -> Tensor:
    return np.logaddexp(x, 0)


@operator("Softsign")
def softsign(x: Tensor) -> Tensor:
    return x / (1 + np.abs(x))


@operator("Gelu")
def gelu(x: Tensor, *, approximate: str = "none") -> Tensor:
    wide = widened(x)
    if approximate == "tanh":
        gate = np.tanh(math.sqrt(2 / math.pi) * (wide + 0.044715 * wide * wide * wide))
    else:
        gate = erf(wide * math.sqrt(0.5))
    return converted(0.5 * wide * (1 + gate), x.dtype)


@operator("Dropout", since=7, applies=lambda node: node["inputs"] < 3)
def dropout(x: Tensor, ratio: Tensor = None, *, seed: int = 0, outputs: int) -> Any:
    """Without `training_mode`, nothing is dropped."""
    return x if outputs == 1 else (x, np.ones(x.shape, np.bool_))
