"""The routines of `targets/cpu/masks.py` in NumPy, for host programs that Python runs."""

from typing import Any

import numpy as np
from numpy.typing import NDArray


def compress(target: NDArray[Any], mask: NDArray[np.bool_], source: NDArray[Any]) -> None:
    target[...] = source[mask]


def places(target: NDArray[np.int64], mask: NDArray[np.bool_]) -> None:
    target[...] = np.flatnonzero(mask)
