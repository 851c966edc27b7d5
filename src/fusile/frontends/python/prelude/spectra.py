"""The frequencies of a spectrum, and their order."""

from typing import Any

import numpy as np

from fusile.frontends.python.registry import written_in_numpy
from fusile.frontends.python.rules.primitives import axis_numbers, leave_to_numpy


def _spacing(n: Any, d: Any) -> Any:
    if np.asarray(n).dtype.kind != "i" or n < 1:
        leave_to_numpy()
    return 1.0 / (n * d)


@written_in_numpy("numpy.fft.fftfreq", "scipy.fft.fftfreq")
def fftfreq(n: Any, d: Any = 1.0) -> Any:
    spacing, cycles = _spacing(n, d), np.arange(n)
    return np.where(cycles > (n - 1) // 2, cycles - n, cycles) * spacing


@written_in_numpy("numpy.fft.rfftfreq", "scipy.fft.rfftfreq")
def rfftfreq(n: Any, d: Any = 1.0) -> Any:
    return _spacing(n, d) * np.arange(n // 2 + 1)


def _shifted(x: Any, axes: Any, direction: Any) -> Any:
    axes = axis_numbers(axes, x.ndim)
    return np.roll(x, [x.shape[axis] // 2 * direction for axis in axes], axes)


@written_in_numpy("numpy.fft.fftshift", "scipy.fft.fftshift")
def fftshift(x: Any, axes: Any = None) -> Any:
    return _shifted(np.asarray(x), axes, 1)


@written_in_numpy("numpy.fft.ifftshift", "scipy.fft.ifftshift")
def ifftshift(x: Any, axes: Any = None) -> Any:
    return _shifted(np.asarray(x), axes, -1)
