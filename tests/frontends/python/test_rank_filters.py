"""SciPy's median and other rank filters."""

import numpy as np
import pytest
from agreement import Native, assert_agrees, assert_raises, assert_refused
from samples import sample
from scipy import ndimage, signal


@pytest.mark.parametrize(
    ("mode", "dtype"),
    [("reflect", "f8"), ("mirror", "u1"), ("nearest", "f4"), ("wrap", "i8"), ("constant", "i2")],
)
def test_windows_of_any_size_at_every_border(mode, dtype):
    def filtered(image, rank, size, origin):
        return ndimage.rank_filter(image, rank, size, mode=mode, cval=3, origin=origin)

    image = np.asfortranarray(sample((23, 150), dtype))
    for rank, size, origin in (
        (4, (3, 3), 0),
        (0, (4, 2), -1),
        (-1, (2, 6), 0),
        (-7, (13, 11), 2),
        (0, (1, 1), 0),
    ):
        filtered = assert_agrees(filtered, image, rank, size, origin)


@pytest.mark.parametrize("dtype", ["u1", "f8"])
def test_signals_with_narrow_and_wide_windows(dtype):
    def filtered(x, percentile, size):
        return ndimage.percentile_filter(x, percentile, size)

    for x in sample(1000, dtype), np.sort(sample(1000, dtype)):
        for percentile, size in (50.0, 5), (100.0, 40), (0.0, 41), (-20.0, 64), (100.0, 333), (50.0, 1000):
            filtered = assert_agrees(filtered, x, percentile, size)


def test_footprints_and_axes():
    def filtered(image, footprint):
        return ndimage.median_filter(image, footprint=footprint, axes=(0, 1)), ndimage.median_filter(image, 3)

    assert_agrees(filtered, sample((9, 40, 3), "u1"), ndimage.generate_binary_structure(2, 1))


def test_medfilt():
    assert_agrees(lambda a: (signal.medfilt(a[0]), signal.medfilt2d(a, (3, 5))), sample((8, 30), "f4"))
    assert_raises(ValueError, lambda a: signal.medfilt(a, 4), sample(9))


def test_scipy_keeps_what_depends_on_its_algorithm():
    def filtered(x, size, cval):
        return ndimage.median_filter(x, size, mode="constant", cval=cval)

    with_nan, huge = np.where(sample((6, 7)) > 1, np.nan, 2.0), 2**60 + sample((6, 7), "i8")
    for arguments in (with_nan, 3, 0.0), (with_nan, 9, 0.0), (huge, 3, 0.0), (huge - 2**60, 3, 1.5):
        assert_agrees(filtered, *arguments, strict=False, native=Native.ANY)


def test_bad_input():
    assert_raises(RuntimeError, lambda a: ndimage.rank_filter(a, 9, 3), sample((5, 5)))
    assert_raises(RuntimeError, lambda a: ndimage.median_filter(a, (3, 3, 3)), sample((5, 5)))
    assert_raises(ValueError, lambda a: ndimage.median_filter(a, 3, origin=2), sample((5, 5)))
    assert_refused("output", lambda a: ndimage.median_filter(a, 3, output=np.float32), sample((5, 5)))
