"""Convolution and pooling, and their gradients.

Axes go by letter: image n, channel c, filter f, a window's position y and x, and a place r and s within it.
"""

import inspect
import math

from fusile.dialects.poly import Poly, axis, product
from fusile.frontends.daphne.building import ScriptBuilder
from fusile.frontends.daphne.builtins.layers import in_one_type, per_channel
from fusile.frontends.daphne.formulas import Term
from fusile.frontends.daphne.images import Side, Sliding, folded, unfolded
from fusile.frontends.daphne.parameters import Count, Floats
from fusile.frontends.daphne.registry import builtin
from fusile.frontends.daphne.values import Matrix, Scalar
from fusile.frontends.shared import reductions, views
from fusile.frontends.shared.builder import literal
from fusile.frontends.shared.contractions import Contraction, Factor
from fusile.frontends.shared.values import Array, Number
from fusile.frontends.shared.windows import combined, convolved, places_in
from fusile.library.daphne.value_types import SIZE

_WITHIN = 4, 5


def _contracted(b: ScriptBuilder, output: str, **factors: Array) -> Array:
    """An einsum, in which each factor's keyword names its axes."""
    labelled = [Factor(factor, tuple(labels)) for labels, factor in factors.items()]
    return Contraction(b, labelled, output, labelled[0].array.dtype).result(range(len(output)))


def _with_size(images: Matrix, sliding: Sliding) -> tuple[Matrix, Scalar, Scalar]:
    return images, Scalar(sliding.stops[0], SIZE), Scalar(sliding.stops[1], SIZE)


@builtin("conv2d", results=3)
def _conv2d(
    b: ScriptBuilder,
    input: Floats,
    filter: Floats,
    numImages: Count,
    numChannels: Count,
    imgHeight: Count,
    imgWidth: Count,
    filterH: Count,
    filterW: Count,
    strideH: Count,
    strideW: Count,
    paddingH: Count,
    paddingW: Count,
    bias: Floats | None = None,
) -> tuple[Matrix, Scalar, Scalar]:
    input, filter, *biases = in_one_type(b, input, filter, *([] if bias is None else [bias]))
    sliding = Sliding(
        b, Side(imgHeight, filterH, strideH, paddingH), Side(imgWidth, filterW, strideW, paddingW)
    )
    images = unfolded(b, input, (numImages, numChannels, *sliding.image), "`input` of `conv2d`")
    filters = unfolded(b, filter, (filter.rows, numChannels, *sliding.window), "`filter` of `conv2d`")
    result = Term(b, convolved(b, images, filters, 1, sliding.slides, literal(0, images.dtype), images.dtype))
    for each in biases:
        result += per_channel(b, each, filter.rows, "`bias` of `conv2d`", rank=4)
    return _with_size(folded(b, result.array, input.type), sliding)


def _define_convolution_gradient(name: str, first: str) -> None:
    @builtin(name)
    def gradient(
        b: ScriptBuilder,
        operand: Floats,
        output: Floats,
        strideH: Count,
        strideW: Count,
        padH: Count,
        padW: Count,
        inputBatchSize: Count,
        inputNumChannels: Count,
        inputH: Count,
        inputW: Count,
        filterNumFilters: Count,
        filterNumChannels: Count,
        filterH: Count,
        filterW: Count,
    ) -> Matrix:
        channels, role = (inputNumChannels, filterNumChannels), f"`{first}` of `{name}`"
        b.check(b.equal(*channels), "the input has {} channels, but the filters have {}", *channels)
        operand, output = in_one_type(b, operand, output)
        sliding = Sliding(b, Side(inputH, filterH, strideH, padH), Side(inputW, filterW, strideW, padW))
        upstream = unfolded(
            b, output, (inputBatchSize, filterNumFilters, *sliding.stops), f"`output` of `{name}`"
        )
        if first == "input":
            images = unfolded(b, operand, (inputBatchSize, inputNumChannels, *sliding.image), role)
            result = _contracted(b, "fcrs", nfyx=upstream, ncyxrs=sliding.windows(images, 0))
        else:
            filters = unfolded(b, operand, (filterNumFilters, inputNumChannels, *sliding.window), role)
            shares = _contracted(b, "crsnyx", fcrs=filters, nfyx=upstream)
            result = sliding.overlap_added(views.transpose(shares, [*map("crsnyx".index, "ncyxrs")]))
        return folded(b, result, output.type)

    signature = inspect.signature(gradient)  # the two differ in one keyword
    renamed = (
        each.replace(name=first) if key == "operand" else each for key, each in signature.parameters.items()
    )
    gradient.__signature__ = signature.replace(parameters=list(renamed))  # type: ignore[attr-defined]


def _first_maxima(sliding: Sliding, windows: Array) -> Array:
    """Where each window's first maximum lies in it, counted row by row."""
    b, places = sliding.b, places_in(windows)
    if places is None or len(places) == 1:
        return reductions.arg_extreme(b, "reduce_maximum", windows, _WITHIN, keepdims=False)
    best = Term(b, combined(b, windows, "reduce_maximum"))
    winner = Term(b, Number(Poly.of(len(places) - 1)))
    for number, place in reversed(list(enumerate(places[:-1]))):
        winner = (best.apply("equal", place) | Term(b, place).apply("isnan")).choose(number, winner)
    return winner.array


def _define_pooling(name: str, *, average: bool) -> None:
    @builtin(name, results=3)
    def forward(
        b: ScriptBuilder,
        input: Floats,
        numImages: Count,
        numChannels: Count,
        imgHeight: Count,
        imgWidth: Count,
        poolH: Count,
        poolW: Count,
        strideH: Count,
        strideW: Count,
        paddingH: Count,
        paddingW: Count,
    ) -> tuple[Matrix, Scalar, Scalar]:
        sliding = Sliding(
            b, Side(imgHeight, poolH, strideH, paddingH), Side(imgWidth, poolW, strideW, paddingW)
        )
        images = unfolded(b, input, (numImages, numChannels, *sliding.image), f"`input` of `{name}`")
        if average:
            pooled = Term(b, combined(b, sliding.windows(images, 0), "add")) / product(sliding.window)
        else:
            pooled = Term(b, combined(b, sliding.windows(images, -math.inf), "reduce_maximum"))
        return _with_size(folded(b, pooled.array, input.type), sliding)

    @builtin(f"{name}_backward")
    def backward(
        b: ScriptBuilder,
        input: Floats,
        dOut: Floats,
        batchSize: Count,
        numChannels: Count,
        imgH: Count,
        imgW: Count,
        poolH: Count,
        poolW: Count,
        strideH: Count,
        strideW: Count,
        padH: Count,
        padW: Count,
    ) -> Matrix:
        input, dOut = in_one_type(b, input, dOut)
        sliding = Sliding(b, Side(imgH, poolH, strideH, padH), Side(imgW, poolW, strideW, padW))
        images = unfolded(b, input, (batchSize, numChannels, *sliding.image), f"`input` of `{name}_backward`")
        upstream = unfolded(b, dOut, (batchSize, numChannels, *sliding.stops), f"`dOut` of `{name}_backward`")

        def spread(each: Array) -> Array:
            return Array(each.view.through((*each.shape, *sliding.window), map(axis, range(4))))

        if average:
            shares = spread((Term(b, upstream) / product(sliding.window)).array)
        else:
            windows = sliding.windows(images, -math.inf)
            winners = spread(_first_maxima(sliding, windows))
            places = Term(b, reductions.positions(b, windows.shape, axis(4) * poolW + axis(5)))
            shares = places.apply("equal", winners).choose(spread(upstream), 0).array
        return folded(b, sliding.overlap_added(shares), input.type)


_define_convolution_gradient("conv2d_backward_filter", "input")
_define_convolution_gradient("conv2d_backward_data", "filter")
_define_pooling("avg_pool2d", average=True)
_define_pooling("max_pool2d", average=False)
