"""Fourier transforms for an exported library, which has none of NumPy's. They work in double precision."""

from typing import Any

import numpy as np

from fusile.frontends.python.registry import written_in_numpy
from fusile.frontends.python.rules.primitives import as_extent, read_at, span_of, write_at


def _by_halves(line: Any, spare: Any, roots: Any) -> None:
    """Stockham's FFT, in place, for a length `2**k`. `roots` are the first half of the roots of unity."""
    half, run, source, target, is_spare = len(roots), 1, line, spare, False
    while run <= half:
        for start in range(0, half, run):
            root = read_at(roots, start)
            for k in span_of(start, start + run):
                a, b = read_at(source, k), read_at(source, k + half)
                write_at(target, start + k, a + b)
                write_at(target, start + k + run, (a - b) * root)
        run, source, target = as_extent(2 * run), target, source
        is_spare = not is_spare
    if is_spare:
        line[:] = spare


def _transform_rows(lines: Any) -> None:
    """Any length but a power of two becomes a convolution with a chirp, as Bluestein showed."""
    count, length, size = lines.shape[0], lines.shape[1], 1
    is_power = length & (length - 1) == 0
    while size < (length if is_power else 2 * length - 1):
        size *= 2
    roots, spare = np.exp(np.arange(size // 2) * (-2j * np.pi / size)), np.empty(size, np.complex128)
    if is_power:
        for row in range(count):
            _by_halves(lines[row], spare, roots)
        return
    steps = np.arange(length)
    chirp = np.exp(steps * steps % (2 * length) * (-1j * np.pi / length))
    kernel, work = np.zeros(size, np.complex128), np.empty(size, np.complex128)
    for k in range(length):
        kernel[k] = kernel[-k] = np.conj(chirp[k]) / size
    _by_halves(kernel, spare, roots)
    for row in range(count):
        work[:length], work[length:] = lines[row] * chirp, 0
        _by_halves(work, spare, roots)
        work[:] = np.conj(work * kernel)
        _by_halves(work, spare, roots)
        lines[row] = np.conj(work[:length]) * chirp


def _along(source: Any, axis: Any, length: Any, is_half: Any) -> Any:
    """The forward transform. If `is_half`, the source is half of a Hermitian sequence."""
    moved = np.moveaxis(source, axis, -1)
    lines = np.zeros((*moved.shape[:-1], length), np.complex128)
    kept = min(moved.shape[-1], length // 2 + 1 if is_half else length)
    lines[..., :kept] = moved[..., :kept]
    rows = lines.reshape(lines.size // length, length)
    if is_half:
        for row in range(rows.shape[0]):
            for k in range(kept):
                own = rows[row, k]
                rows[row, -k] = np.conj(own) if 0 < 2 * k < length else np.complex128(own.real)
    _transform_rows(rows)
    return np.moveaxis(lines, -1, axis)


@written_in_numpy("standalone fft")
def transform(result: Any, source: Any, family: Any, axes: Any, lengths: Any, norm: Any) -> None:
    """An inverse is the conjugate of the conjugate's forward transform."""
    is_inverse, points = family[0] == "i", 1.0
    work = np.conj(source) if is_inverse and source.dtype.kind == "c" else source
    for axis, length in zip(axes, lengths):
        work = _along(work, axis, length, family in ("irfft", "hfft") and axis == axes[-1])
        points *= length
    scale = (
        1 / np.sqrt(points) if norm == "ortho" else 1 / points if is_inverse != (norm == "forward") else 1.0
    )
    kept = np.moveaxis(np.moveaxis(work, axes[-1], -1)[..., : result.shape[axes[-1]]], -1, axes[-1])
    result[...] = scale * (kept.real if result.dtype.kind == "f" else np.conj(kept) if is_inverse else kept)
