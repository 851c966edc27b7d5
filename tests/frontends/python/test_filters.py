import numpy as np
import pytest
from agreement import Native, assert_agrees, assert_raises
from scipy import ndimage, signal

from fusile.frontends.python.prelude.signals import _FEW_PRODUCTS, _SHORT_KERNEL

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


IMAGE = RNG.standard_normal((12, 10))
SHAPE = IMAGE[:4, :3] > 0
ON_IMAGES = {
    "origins": lambda x: (
        ndimage.convolve1d(x, [1, 2, 3, 5], 1, float, "constant", 0.3, -2),
        ndimage.convolve(x, IMAGE[:3, :4], float, "grid-wrap", origin=(1, -1)),
    ),
    "bells": lambda x: (
        ndimage.gaussian_filter(x, (0, 2), (1, 3), float, ("wrap", "nearest"), radius=5),
        ndimage.gaussian_laplace(x[0], 1.5, float),
        ndimage.gaussian_gradient_magnitude(x[0], 1, float),
    ),
    "edges": lambda x: (
        ndimage.sobel(x),
        ndimage.prewitt(x[0], cval=2.5),
        ndimage.laplace(x, "f8", "constant"),
    ),
    "means": lambda x: (ndimage.uniform_filter(x, (4, 3), origin=(1, 0)), ndimage.uniform_filter1d(x[0], 25)),
    "grey": lambda x: (
        ndimage.grey_dilation(x, footprint=SHAPE, origin=(1, -1), mode="constant"),
        ndimage.white_tophat(x[0], 4),
        ndimage.maximum_filter1d(x, 21, 0, mode="wrap"),
    ),
    "binary": lambda x: (
        ndimage.binary_opening(x > -1),
        ndimage.binary_dilation(x, SHAPE, 2, x > 0, border_value=1),
        ndimage.binary_erosion(x > -2, np.ones((8, 9)), border_value=1),
    ),
    "two_axes": lambda x: (
        signal.convolve2d(x, x[:3, :4], "same", "symm"),
        signal.correlate2d(x, x[:4, :3] * 1j, "same", fillvalue=2),
        signal.convolve2d(x, x[:2, :2]),
    ),
    "direct": lambda x: (
        signal.correlate(x, x[:4, :3], "valid", "direct"),
        signal.correlate(x[0], x[1, :4], "same"),
    ),
}


@pytest.mark.parametrize("name", ON_IMAGES)
def test_more_filters(name):
    assert_agrees(ON_IMAGES[name], np.asfortranarray(IMAGE * 4, np.int16), summed=True)


def test_a_nan_spoils_the_rest_of_a_running_mean():
    assert_agrees(lambda x: ndimage.uniform_filter1d(x, 3), np.array([1, 2, np.nan, *range(9)]))


def test_scipy_casts_what_an_integer_cannot_hold():
    assert_agrees(lambda x: ndimage.sobel(x), RNG.integers(0, 256, (9, 9), np.uint8), native=Native.SOME)


@pytest.mark.parametrize("mode", ["full", "same", "valid"])
def test_vectors_are_convolved_directly_only_where_scipy_does(mode):
    for length in (2**power for power in range(11, 24)):
        width = max(_SHORT_KERNEL, _FEW_PRODUCTS // length)
        assert signal.choose_conv_method(np.empty(length), np.empty(width), mode) == "direct"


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
