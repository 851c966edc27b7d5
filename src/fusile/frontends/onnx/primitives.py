"""What the operators need beyond NumPy's functions. `frontends/python/rules/models.py` compiles these."""

from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from fusile.frontends.onnx.table import Tensor

# How a window moves along one axis: its stride, its dilation, and the padding before and after.
Steps = tuple[tuple[Any, Any, Any, Any], ...]


def fixed(number: Any) -> Any:
    """Gives the integer back. The compiler makes it a constant, and compiles again for another value."""
    return number


def decided(condition: Any) -> Any:
    """Gives a test of sizes back. Where the inputs decide it, each outcome gets code of its own."""
    return condition


def erf(x: Tensor) -> Tensor:
    import scipy.special  # slow to import, and machine code does without it

    return scipy.special.erf(x)


def expit(x: Tensor) -> Tensor:
    import scipy.special

    return scipy.special.expit(x)


def reshaped(x: Tensor, shape: tuple[Any, ...]) -> Tensor:
    """`np.reshape`, for a result that is only read, and so may have any memory order."""
    return np.reshape(x, shape)


def _windows(images: Tensor, window: tuple[int, ...], steps: Steps, padding: Any) -> Tensor:
    padded = np.pad(images, [(0, 0), (0, 0), *(step[2:] for step in steps)], constant_values=padding)
    spans = tuple((size - 1) * step[1] + 1 for size, step in zip(window, steps, strict=True))
    slid = sliding_window_view(padded, spans, tuple(range(2, images.ndim)))
    return slid[:, :, *(slice(None, None, step[part]) for part in (0, 1) for step in steps)]


def convolved(images: Tensor, filters: Tensor, groups: int, steps: Steps, padding: Any) -> Tensor:
    """[n, c, ...] by [f, c / groups, ...] gives [n, f, ...]. Bytes are summed in int32."""
    rank, wide = len(steps), np.result_type(images, np.float32) if images.dtype.kind == "f" else np.int32
    if images.shape[1] != groups * filters.shape[1]:
        taken = groups * filters.shape[1]
        raise ValueError(f"the input has {images.shape[1]} channels, but the filters take {taken}")
    windows = _windows(images, filters.shape[2:], steps, padding).astype(wide)
    parts = [
        np.tensordot(each, own, ([1, *range(-rank, 0)], range(1, rank + 2)))
        for each, own in zip(np.split(windows, groups, 1), np.split(filters.astype(wide), groups))
    ]
    return np.moveaxis(np.concatenate(parts, -1), -1, 1)


def pooled(images: Tensor, window: tuple[int, ...], steps: Steps, padding: Any, greatest: bool) -> Tensor:
    """The greatest element of each window, or else their sum."""
    windows, within = _windows(images, window, steps, padding), tuple(range(-len(window), 0))
    return windows.max(within) if greatest else windows.sum(within, images.dtype)
