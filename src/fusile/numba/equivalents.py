"""Functions of Python's that compute with operators. Translated, these do what Numba's versions do."""

import cmath
import math
from collections.abc import Callable
from typing import Any

import numpy as np


def _sum(items: Any, start: Any = 0) -> Any:
    for item in items:
        start = start + item
    return start


def _of_complex(ufunc: np.ufunc) -> Callable[[Any], Any]:
    return lambda z: ufunc(z + np.complex64(0))


_ALIKE = "sqrt", "exp", "log10", "sin", "cos", "tan", "sinh", "cosh", "tanh"
EQUIVALENTS: dict[Any, Any] = {
    sum: _sum,
    pow: lambda base, exponent: base**exponent,
    math.ldexp: lambda x, exponent: np.ldexp(x, exponent),
    divmod: lambda x, y: (x // y, x % y),
    **{getattr(cmath, name): _of_complex(getattr(np, name)) for name in _ALIKE},
}
