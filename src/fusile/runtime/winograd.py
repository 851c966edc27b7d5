"""Winograd's method: a square of outputs of a 3-by-3 convolution, from one product for each input.

It evaluates filter and image as polynomials at some points, multiplies, and interpolates. The points are
zero, infinity, and `PAIRS` with either sign. For a side of 4 those round less than 1 and 2 do.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

PAIRS = {2: (1.0,), 4: (0.625, 1.5)}  # by the side of the square


def points(side: int) -> list[float]:
    return [0.0, *(sign * each for each in PAIRS[side] for sign in (1, -1))]


def for_images(side: int) -> NDArray[np.float64]:
    """The images' transform.

    Each row is the polynomial that vanishes at all other points, lowest power first.
    """
    finite = points(side)
    others = ([each for each in finite if each != own] for own in [*finite, None])
    return np.array([np.pad(np.poly(roots)[::-1], (0, len(finite) - len(roots))) for roots in others])


def for_filters(side: int) -> NDArray[np.float64]:
    finite = np.array(points(side))
    scales = np.prod(finite[:, None] - finite + np.eye(len(finite)), axis=1)
    return np.vstack([np.vander(finite, 3, increasing=True) / scales[:, None], [0, 0, 1]])


def transform_filters(target: NDArray[Any], filters: NDArray[Any]) -> None:
    """Transforms filters of the shape [..., 3, 3, k, n] into a dense [..., side + 2, side + 2, k, n]."""
    *batch, span, _, _, _ = target.shape
    matrix = np.kron(*[for_filters(span - 2)] * 2).astype(target.dtype)
    np.matmul(matrix, filters.reshape(*batch, 9, -1), out=target.reshape(*batch, span * span, -1))
