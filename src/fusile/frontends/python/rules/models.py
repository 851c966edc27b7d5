"""The primitives of `frontends/onnx`, whose operators are otherwise traced like any NumPy code."""

import numpy as np

from fusile.dialects.poly import Poly
from fusile.frontends.python import operators
from fusile.frontends.python.registry import rule
from fusile.frontends.python.rules.arguments import shape_argument
from fusile.frontends.python.tracer import Tracer
from fusile.frontends.shared import elementwise, integers, regrouping, reshaping, views, windows
from fusile.frontends.shared.builder import Builder
from fusile.frontends.shared.values import Array, Number, Raises, Value, narrowed
from fusile.operations import INT32

_MODULE = "fusile.frontends.onnx.primitives"

rule(f"{_MODULE}.erf")(lambda t, x: elementwise.ufunc(t.b, "erf", x))
rule(f"{_MODULE}.expit")(lambda t, x: elementwise.ufunc(t.b, "expit", x))
rule(f"{_MODULE}.fixed")(lambda t, number: views.static_int(t.b, number, "an axis, a step or a length"))


@rule(f"{_MODULE}.decided")
def _decided(t: Tracer, condition: Value) -> Value:
    if isinstance(condition, Number):
        for outcome, test in ((True, condition.scalar), (False, t.b.negation(condition.scalar))):
            if t.b.assume(test):
                t.b.facts.path += t.b.implied.get((condition.scalar, outcome), [])
                return outcome
    return condition


@rule(f"{_MODULE}.reshaped")
def _reshaped(t: Tracer, x: Value, shape: Value) -> Value:
    source = operators.as_array(t, x)
    extents = reshaping.resolve_shape(t.b, source, shape_argument(t, shape))
    return regrouping.reshaped(t.b, source, extents) or t.call(np.reshape, source, shape)


def _slides(b: Builder, images: Array, window: tuple[Poly, ...], steps: Value) -> list[windows.Slide]:
    slides = []
    for side, size, step in zip(images.shape[2:], window, narrowed(steps, tuple)):
        stride, dilation, before, after = (Poly.of(views.static_int(b, each, "a padding")) for each in step)
        slack = b.facts.simplify(side + before + after - (size - 1) * dilation - 1)
        if not b.facts.nonnegative(slack):
            b.require(b.at_least(slack, 0), ValueError, "the window is larger than the input")
        slides.append(
            windows.Slide(size, integers.floor_divide(b, slack, stride) + 1, stride, dilation, before, after)
        )
    return slides


def _simplified(b: Builder, source: Array) -> Array:
    return Array(source.view._replace(shape=tuple(map(b.facts.simplify, source.shape))))


@rule(f"{_MODULE}.convolved")
def _convolved(t: Tracer, images: Array, filters: Array, groups: int, steps: Value, padding: Value) -> Value:
    b = t.b
    for extent in filters.shape:
        b.facts.specialise(extent)
    filters, message = _simplified(b, filters), "the input has {} channels, but the filters take {}"
    if groups < 1 or filters.shape[0].divided(Poly.of(groups)) is None:
        raise Raises
    views.same_extent(b, images.shape[1], filters.shape[1] * groups, ValueError, message)
    images, border = _simplified(b, images), elementwise.scalar_of(b, padding, images.dtype)
    dtype = images.dtype if images.dtype.kind == "f" else INT32
    return windows.convolved(
        b, images, filters, groups, _slides(b, images, filters.shape[2:], steps), border, dtype
    )


@rule(f"{_MODULE}.pooled")
def _pooled(
    t: Tracer, images: Array, window: tuple[int, ...], steps: Value, padding: Value, greatest: bool
) -> Value:
    images, border = _simplified(t.b, images), elementwise.scalar_of(t.b, padding, images.dtype)
    slides = _slides(t.b, images, tuple(map(Poly.of, window)), steps)
    return windows.pooled(t.b, images, slides, border, "reduce_maximum" if greatest else "add")
