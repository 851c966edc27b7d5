"""Products by the BLAS that NumPy has."""

from typing import Any

import numpy as np
from numpy.typing import NDArray


def multiply(target: NDArray[Any], left: NDArray[Any], right: NDArray[Any]) -> None:
    np.matmul(left, right, out=target)
