"""NumPy's sorts for records and times, which a program holds as integers."""

from typing import Any

import numpy as np
from numpy.typing import NDArray


def _decoded(bits: NDArray[Any], description: Any) -> NDArray[Any]:
    dtype = np.lib.format.descr_to_dtype(description)
    return bits.view(dtype) if dtype.names is None else bits.view(dtype)[..., 0]


def argsort(target: NDArray[Any], bits: NDArray[Any], *, dtype: Any, **options: Any) -> None:
    target[...] = _decoded(bits, dtype).argsort(**options)


def sort(target: NDArray[Any], bits: NDArray[Any], *, dtype: Any, **options: Any) -> None:
    """Sorts in place: `target` and `bits` are the same array."""
    _decoded(target, dtype).sort(**options)
