import numpy as np
import pytest
from agreement import Native, assert_agrees, assert_raises
from scipy import ndimage, signal

RNG = np.random.default_rng(0)


@pytest.mark.parametrize("dtype", ["f8", "f4"])
@pytest.mark.parametrize("mode", ["reflect", "mirror", "nearest", "constant", "wrap"])
def test_images(mode, dtype):
    def filtered(image, weights):
        return (
            (
                ndimage.correlate(image, weights, mode=mode, cval=0.3),
                ndimage.convolve(image, weights, mode=mode),
            ),
            (
                ndimage.correlate1d(image, weights[0], 0, mode=mode),
                ndimage.convolve1d(image, weights[0], mode=mode),
            ),
            (
                ndimage.gaussian_filter(image, 3.5, mode=mode),
                ndimage.gaussian_filter(image, (0, 1), truncate=2),
            ),
        )

    image = np.asfortranarray(RNG.standard_normal((11, 30)), dtype)
    assert_agrees(filtered, image, RNG.standard_normal((3, 4)), summed=True)


@pytest.mark.parametrize("mode", ["reflect", "mirror", "nearest", "constant", "wrap"])
def test_extremes(mode):
    def filtered(image):
        return ndimage.maximum_filter(image, 4, mode=mode, cval=0.3), ndimage.minimum_filter(
            image, size=(9, 1), mode=mode
        )

    image = RNG.standard_normal((3, 30), "f4")
    compiled = assert_agrees(filtered, image)
    image[1, 7] = np.nan
    assert_agrees(compiled, image, native=Native.ANY)


def test_recursive_filters():
    def filtered(b, a, sos, x):
        return (
            (signal.lfilter(b, a, x), signal.lfilter([0.1], [2, -1.5], x, zi=[3.0])),
            (signal.sosfilt(sos, x), signal.sosfilt(sos, x, zi=sos[:, :2])),
        )

    arguments = *signal.butter(4, 0.2), signal.butter(6, 0.1, output="sos"), RNG.standard_normal(500)
    assert_agrees(filtered, *arguments, summed=True)
    assert_agrees(lambda b, x: signal.lfilter(b, 2, x), arguments[0], arguments[-1], summed=True)


def test_bad_coefficients():
    assert_raises(ValueError, lambda a, x: signal.lfilter([1], a, x), np.array([0.0, 1]), np.ones(9))
    assert_raises(ValueError, lambda sos, x: signal.sosfilt(sos, x), np.full((1, 6), 2.0), np.ones(9))


@pytest.mark.parametrize("dtype", ["f8", "i4", "f2"])
def test_medians_of_windows(dtype):
    def rolling(x):
        return [(np.median(x[n // 2 : n]), np.quantile(x[:n], 0.9, method="lower")) for n in range(1, len(x))]

    x = np.round(RNG.standard_normal(420) * 4).astype(dtype)
    x[300] = 7 if dtype == "i4" else np.nan
    assert_agrees(rolling, x + x.dtype.type(100))
