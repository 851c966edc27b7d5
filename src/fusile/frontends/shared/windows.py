"""Convolution and pooling, over images of any rank: [image, channel, position...]."""

import functools
import itertools
from collections.abc import Sequence
from typing import NamedTuple

from fusile.dialects import array
from fusile.dialects.array import Scalar, Shape, View
from fusile.dialects.poly import ONE, ZERO, Poly, axis, product
from fusile.frontends.shared import elementwise, reductions, regrouping, views
from fusile.frontends.shared.builder import Builder
from fusile.frontends.shared.contractions import Contraction, Factor
from fusile.frontends.shared.values import Array
from fusile.operations import FLOAT16, DType

_MOST_PLACES = 25
_MOST_CHANNELS = 8192  # a kernel keeps a row of padding on its stack
_FEW_CHANNELS = 8
_UFUNCS = {"add": "add", "reduce_maximum": "maximum"}


class Slide(NamedTuple):
    """How a window moves along one axis of an image."""

    window: Poly
    stops: Poly  # how many positions it takes
    stride: Poly
    dilation: Poly = ONE
    before: Poly = ZERO  # padding
    after: Poly = ZERO


def canvas(
    b: Builder,
    like: Array,
    sides: Shape,
    slides: Sequence[Slide],
    value: Scalar,
    order: Sequence[int] | None = None,
) -> Array:
    """Images with room for their padding, full of the value."""
    shape = (*like.shape[:2], *(side + each.before + each.after for side, each in zip(sides, slides)))
    return elementwise.statement(b, "convert", [value], shape, like.dtype, order)


def interior(padded: Array, sides: Shape, slides: Sequence[Slide]) -> Array:
    places = axis(0), axis(1), *(axis(n) + each.before for n, each in enumerate(slides, 2))
    return Array(padded.view.through((*padded.shape[:2], *sides), places))


def slid(padded: Array, slides: Sequence[Slide]) -> View:
    """Every window, as a view of [image, channel, the window's position..., a place within it...]."""
    rank = len(slides)
    places = (axis(n) * each.stride + axis(n + rank) * each.dilation for n, each in enumerate(slides, 2))
    shape = (*padded.shape[:2], *(each.stops for each in slides), *(each.window for each in slides))
    return padded.view.through(shape, (axis(0), axis(1), *places))


def of(
    b: Builder, images: Array, slides: Sequence[Slide], border: Scalar, order: Sequence[int] | None = None
) -> Array:
    if order is not None or any(each.before != 0 or each.after != 0 for each in slides):
        padded = canvas(b, images, images.shape[2:], slides, border, order)
        elementwise.assign(b, interior(padded, images.shape[2:], slides), images)
        images = padded
    return Array(slid(images, slides))


def places_in(windows: Array) -> list[Array] | None:
    """If windows are small, a view of each place in them. Vectors can then run across windows."""
    outer = windows.ndim // 2 + 1
    if (count := product(windows.shape[outer:]).constant) is None or count > _MOST_PLACES:
        return None
    spots = itertools.product(*(map(Poly.of, range(each.constant or 0)) for each in windows.shape[outer:]))
    return [
        Array(windows.view.through(windows.shape[:outer], [*map(axis, range(outer)), *at])) for at in spots
    ]


def combined(b: Builder, windows: Array, reduction: str) -> Array:
    if (views_of_places := places_in(windows)) is None:
        return reductions.reduce(b, reduction, windows, range(windows.ndim // 2 + 1, windows.ndim))
    return functools.reduce(
        lambda *pair: elementwise.as_array(b, elementwise.ufunc(b, _UFUNCS[reduction], *pair)),
        views_of_places,
    )


def pooled(b: Builder, images: Array, slides: Sequence[Slide], border: Scalar, reduction: str) -> Array:
    if (
        _suits_tiles(b, images, slides)
        and images.dtype.kind != "b"
        and _is_channels_last(b, images, _FEW_CHANNELS)
    ):
        return _in_tiles(b, images, None, 1, slides, border, images.dtype, reduction)
    return combined(b, of(b, images, slides, border), reduction)


def convolved(
    b: Builder,
    images: Array,
    filters: Array,
    groups: int,
    slides: Sequence[Slide],
    border: Scalar,
    dtype: DType,
) -> Array:
    """`filters` are [filter, channel of its group, place...], and sums are of `dtype`."""
    depth, width = filters.shape[1], filters.shape[0].divided(Poly.of(groups))
    assert width is not None
    if _suits_tiles(b, images, slides):
        return _convolved_in_tiles(b, images, filters, groups, slides, border, dtype)
    by_group = _split(filters, 0, groups, width)
    stops, within = (tuple((kind, n) for n in range(len(slides))) for kind in ("stop", "within"))
    left = _split(of(b, images, slides, border), 1, groups, depth)
    factors = [Factor(by_group, ("g", "f", "c", *within)), Factor(left, ("n", "g", "c", *stops, *within))]
    result = Contraction(b, factors, ("n", "g", "f", *stops), dtype).result(range(len(slides) + 3))
    return regrouping.merged(b, result, [[0], [1, 2], *([n] for n in range(3, result.ndim))])


def _split(source: Array, number: int, groups: int, size: Poly) -> Array:
    return regrouping.split(
        source, [(Poly.of(groups), size) if n == number else (each,) for n, each in enumerate(source.shape)]
    )


def _suits_tiles(b: Builder, images: Array, slides: Sequence[Slide]) -> bool:
    taps = product(each.window for each in slides).constant
    if not b.is_for_cpu or images.dtype == FLOAT16 or taps is None or taps > array.MOST_TAPS:
        return False
    return 0 < (b.facts.specialise(images.shape[1]) or 0) <= _MOST_CHANNELS


def _is_channels_last(b: Builder, images: Array, least: int = 0) -> bool:
    channels = b.facts.simplify(images.shape[1]).constant or 0
    return channels >= least and (channels == 1 or b.facts.simplify(images.view.strides()[1]) == 1)


def _convolved_in_tiles(
    b: Builder,
    images: Array,
    filters: Array,
    groups: int,
    slides: Sequence[Slide],
    border: Scalar,
    dtype: DType,
) -> Array:
    order, depth, last = (0, *range(2, images.ndim), 1), filters.shape[1], slides[-1]
    if groups == 1 and (depth.constant or 0) < _FEW_CHANNELS and last.dilation == 1 and last.window != 1:
        # So few channels make too short a sum. A window's row is contiguous, so treat it all as channels.
        padded = of(b, images, slides, border, order).view.buffer
        stride, inner = array.layout(padded).strides, last.window * depth
        shape = (images.shape[0], inner, *array.layout(padded).shape[2:-1], last.stops)
        images = Array.of(b.strided(padded, ZERO, shape, (*stride[:-1], stride[-1] * last.stride)))
        by_row = views.transpose(filters, [0, filters.ndim - 1, *range(1, filters.ndim - 1)])
        filters = regrouping.merged(b, by_row, [[0], [1, 2], *([n] for n in range(3, filters.ndim)), []])
        slides = [
            *(each._replace(before=ZERO, after=ZERO) for each in slides[:-1]),
            Slide(ONE, last.stops, ONE),
        ]
    elif not _is_channels_last(b, images):
        images = elementwise.copy(b, images, order=order)
    if groups > 1 and depth == 1 and filters.shape[0] == groups:
        return _in_tiles(b, images, filters, 1, slides, border, dtype, "add")
    return _in_tiles(b, images, filters, groups, slides, border, dtype, None)


def _in_tiles(
    b: Builder,
    images: Array,
    filters: Array | None,
    groups: int,
    slides: Sequence[Slide],
    border: Scalar,
    dtype: DType,
    by_lane: str | None,
) -> Array:
    """An `array.contract`. Its result has channels last, which elementwise operations pass on."""
    rank, count = len(slides), Poly.of(groups)
    stops, window = tuple(each.stops for each in slides), tuple(each.window for each in slides)
    channels = b.facts.simplify(images.shape[1])
    features = channels if filters is None else filters.shape[0]
    depth, width = (Poly.of((each.constant or 0) // groups) for each in (channels, features))
    result = Array.of(b.allocate((images.shape[0], features, *stops), dtype, (0, *range(2, rank + 2), 1)))
    group, image, *at = map(axis, range(2 * rank + 3))
    target = result.view.through(
        (count, images.shape[0], *stops, width), (image, group * width + at[rank], *at[:rank])
    )
    positions = [
        at[n] * each.stride + at[rank + n] * each.dilation - each.before for n, each in enumerate(slides)
    ]
    left = images.view.through(
        (count, images.shape[0], *stops, *window, depth), (image, group * depth + at[-1], *positions)
    )
    inside = tuple(
        array.Inside(position, side)
        for position, side, each in zip(positions, images.shape[2:], slides)
        if each.before != 0 or each.after != 0
    )
    right, taps = None, [axis(n + 1) for n in range(rank)]
    if filters is not None and by_lane:
        right = filters.view.through((count, *window, width), (axis(rank + 1), ZERO, *taps))
    elif filters is not None:
        right = filters.view.through(
            (count, *window, depth, width), (group * width + axis(rank + 2), axis(rank + 1), *taps)
        )
    b.add(array.ContractOp.of(target, left, right, 1, by_lane, inside, border))
    return result
