"""Grids, repetition, padding, splits, diagonals and windows."""

import numpy as np
import pytest
from agreement import assert_agrees, assert_raises, assert_refused
from numpy.lib.stride_tricks import sliding_window_view
from samples import layouts, sample

SOME_LAYOUTS = ["c", "fortran", "reversed"]


def test_grids():
    def grids(n, x, v):
        rows, columns = np.mgrid[0:n, 2 : n + 3]
        return (
            *(rows * columns, np.mgrid[:n], np.mgrid[-1:x:7j], np.mgrid[0:1:0.3, n:0:-4, 1:2:1j]),
            *(np.ogrid[0:n, 0:x:5j], np.ogrid[n:0, 1:4]),
            *(
                np.meshgrid(v, v[:9], [1, 2]),
                np.meshgrid(v, v[:9], indexing="ij", sparse=True),
                np.meshgrid(v),
            ),
        )

    assert_agrees(grids, 11, 2.5, sample(10, "f4"))
    assert_raises(ValueError, lambda n: np.mgrid[n:0, 1:4], 3)


@pytest.mark.parametrize("layout", SOME_LAYOUTS)
def test_repeat_and_tile(layout):
    def repeat(a, n, counts):
        return (
            *(np.repeat(a, 2), a.repeat(n, 0), np.repeat(a, [3], -1), np.repeat(a, 0, 1), np.repeat(1.5, n)),
            *(np.repeat(a[0], counts), np.repeat(a, counts, 1)),
            *(np.tile(a, n), np.tile(a, (2, 1, n)), np.tile(a[0], (n, 1)), np.tile(a, 1), np.tile(a, (2, 1))),
        )

    assert_agrees(repeat, layouts((9, 10), "f4")[layout], 3, sample(10, "u1"))


@pytest.mark.parametrize("layout", SOME_LAYOUTS)
def test_roll(layout):
    def roll(a, n):
        return (
            np.roll(a, n),
            np.roll(a, -1, 0) + np.roll(a, n, 1),
            np.roll(a, (n, 2), (0, 1)),
            np.roll(a, (1, n), 1),
        )

    compiled = assert_agrees(roll, layouts((9, 10))[layout], 3)
    if layout == "c":
        assert_agrees(compiled, sample((9, 10)), -127)
        assert_agrees(compiled, sample((0, 10)), 5)


@pytest.mark.parametrize("mode", ["constant", "edge", "wrap", "reflect", "symmetric"])
def test_pad(mode):
    def pad(a, n, mode):
        return (
            np.pad(a, 1, mode),
            np.pad(a.T, ((0, n), (2, 0)), mode),
            np.pad(a[0], (n, 3), mode),
            np.pad(a[0, :1], 2, mode),
        )

    assert_agrees(pad, sample((9, 10), "i2"), 31, mode)


def test_pad_with_constants():
    def pad(a):
        return np.pad(a, (1, 2), constant_values=2.7), np.pad(a, [[1], [2]], constant_values=((1, 2), (3, 4)))

    assert_agrees(pad, sample((9, 10), "i4"))


def test_splits_are_views():
    def split(a, n):
        first, second = np.split(a, 2, axis=-1)
        first += second
        return (
            np.split(a, [2, n, -1, 99]),
            np.array_split(a, 4),
            np.hsplit(a, 5),
            np.vsplit(a, 3),
            np.hsplit(a[0], [n]),
        )

    assert_agrees(split, sample((9, 10)), 5)


@pytest.mark.parametrize("layout", SOME_LAYOUTS)
def test_diagonals(layout):
    def diagonals(a, k):
        return (
            *(np.diagonal(a), a.diagonal(k, 2, 1), np.diag(a[0], -k), np.diag(a[0], 50), np.diag(a[0, 0])),
            *(
                np.diag(a[0, 0], k),
                np.diag(a[0, 0], -1),
                np.trace(a[0]),
                a.trace(k, 1, 2),
                np.trace(a, dtype="f4"),
            ),
        )

    assert_agrees(diagonals, layouts((3, 9, 10), "i2")[layout], 2)


def test_fill_diagonal():
    def fill(a, cube):
        np.fill_diagonal(a, 1.5)
        np.fill_diagonal(a[1:].T, a[0, :8])
        np.fill_diagonal(a[:, 3:], [1, 2, 3])
        np.fill_diagonal(cube, 7)

    assert_agrees(fill, sample((9, 10)), sample((3, 3, 3), "i1"))


@pytest.mark.parametrize("target", ["cpu", "reference"])
def test_fill_diagonal_reads_what_it_has_written(target):
    def fill(a, b, c):
        np.fill_diagonal(a, a.diagonal()[::-1])
        np.fill_diagonal(b, c)
        np.fill_diagonal(b, c[:0])

    b = sample((5, 3))
    assert_agrees(fill, sample((9, 10)), b, b[:, 1:], options={"target": target})


def test_sliding_windows_are_read_only_views():
    def windows(a, n):
        return (
            sliding_window_view(a, (2, n)),
            sliding_window_view(a, n, 0).max(-1),
            sliding_window_view(a, (2, 3), (1, 1)),
        )

    assert_agrees(windows, sample((12, 10)), 4)
    assert_agrees(lambda a: sliding_window_view(a, 2, 1).sum(-1), layouts((9, 10), "u1")["broadcast"])


@pytest.mark.parametrize("layout", ["c", "fortran"])
def test_diff_append_and_select(layout):
    def combine(a, v):
        return (
            *(
                np.diff(a),
                np.diff(a, 3, 0),
                np.diff(a > 0),
                np.diff(v, 0),
                np.diff(a, prepend=0, append=a[:, :2]),
            ),
            *(np.append(a, v), np.append(v, 1), np.append(a, [v], 0)),
            *(np.select([a > 1, v > 0], [a, 2], -1), np.select([v > 0], [1])),
        )

    assert_agrees(combine, layouts((9, 10), "f4")[layout], sample(10, "i1"))


@pytest.mark.parametrize(
    ("error", "function"),
    [
        (ValueError, lambda a, n: np.repeat(a, -n)),
        (ValueError, lambda a, n: np.repeat(a, [1, n], 0)),
        (ValueError, lambda a, n: np.repeat(a[0], np.arange(10) - n)),
        (ValueError, lambda a, n: np.tile(a, -n)),
        (ValueError, lambda a, n: np.roll(a, (1, 2, n), (0, 1))),
        (ValueError, lambda a, n: np.pad(a, -n)),
        (TypeError, lambda a, n: np.pad(a, n / 2)),
        (ValueError, lambda a, n: np.pad(a[:0], n, "edge")),
        (ValueError, lambda a, n: np.split(a, n)),
        (ValueError, lambda a, n: np.diag(a[None])),
        (ValueError, lambda a, n: np.diagonal(a).fill(n)),
        (ValueError, lambda a, n: sliding_window_view(a, 3 * n, 0)),
        (ValueError, lambda a, n: np.diff(a, -n)),
        (np.exceptions.AxisError, lambda a, n: np.diff(a, axis=n)),
        (TypeError, lambda a, n: np.select([a], [n])),
    ],
)
def test_bad_arguments_raise(error, function):
    assert_raises(error, function, sample((9, 10)), 4)


def test_what_is_refused():
    assert_refused("modes", lambda a: np.pad(a, 1, "mean"), sample(9))
    assert_refused("reflect_type", lambda a: np.pad(a, 1, "reflect", reflect_type="odd"), sample(9))
    assert_refused("reshape", lambda a: np.split(a, 100)[3], sample(200))
