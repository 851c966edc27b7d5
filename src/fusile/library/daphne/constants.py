"""The cells of long matrix literals."""

from typing import Any

import numpy as np
from numpy.typing import NDArray


def copy_to(target: NDArray[Any], *, data: str) -> None:
    """`data` is the cells' bytes in hexadecimal, which unlike decimal text keeps every NaN."""
    target[...] = np.frombuffer(bytes.fromhex(data), target.dtype).reshape(target.shape)
