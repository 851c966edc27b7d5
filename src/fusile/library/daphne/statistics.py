"""The selection behind `median`."""

from typing import Any

import numpy as np
from numpy.typing import NDArray


def median(target: NDArray[Any], matrix: NDArray[Any], *, along: tuple[int, ...], skips_nan: bool) -> None:
    """The median along the axes. That of no cells is NaN."""
    lines = matrix.reshape(1, -1) if len(along) == 2 else matrix if along == (1,) else matrix.T
    found = np.full(len(lines), np.nan)
    if (has_cells := ~np.isnan(lines).all(axis=1)).any():  # NumPy warns of the others
        with np.errstate(all="ignore"):
            select = np.nanmedian if skips_nan else np.median
            found[has_cells] = select(lines[has_cells], axis=1, overwrite_input=True)
    target[...] = found.reshape(target.shape)
