"""Integer arithmetic on polynomials that goes beyond sums and products, with the bounds of each result."""

from xdsl.ir import SSAValue

from fusile.dialects.array import ApplyOp, Scalar
from fusile.dialects.poly import ZERO, Poly
from fusile.frontends.shared.builder import Builder, literal
from fusile.frontends.shared.facts import Bounds
from fusile.operations import INT64, UINT64


def bounded(b: Builder, scalar: Scalar, bounds: Bounds) -> Poly:
    """The result of an operation, with bounds that hold from here on, in this branch."""
    if isinstance(scalar, SSAValue) and scalar not in b.facts.bounds:
        if scalar in b.facts.hints:  # it is shared with other branches, where these facts may not hold
            hint = int(b.facts.hints[scalar])
            bounds = Bounds(min(bounds.low, hint), max(bounds.high, hint))
            value = Poly.of(scalar)
            b.assume(
                b.both(
                    b.test("greater_equal", value, Poly.of(bounds.low)),
                    b.test("less_equal", value, Poly.of(bounds.high)),
                )
            )
        elif isinstance(scalar.owner, ApplyOp) and scalar.owner is not b.block.last_op:
            # It was made earlier, so it is also used where what is known here does not hold.
            return bounded(b, b.apply("positive", [scalar], INT64), bounds)
        b.facts.bounds[scalar] = bounds
    return b.poly(scalar)


def is_within(b: Builder, value: Poly, limit: int) -> Scalar:
    """`abs(value) <= limit`, in one unsigned comparison."""
    shifted = b.convert(b.apply("add", [value, Poly.of(limit)], INT64), UINT64)
    return b.test("less_equal", shifted, literal(2 * limit, UINT64))


def _intervals(b: Builder, *values: Poly) -> tuple[tuple[int, ...], tuple[int, ...]]:
    lows, highs = zip(*(b.facts.interval(b.facts.simplify(value)) for value in values))
    return lows, highs


def minimum(b: Builder, left: Poly, right: Poly) -> Poly:
    if b.facts.evidently(right - left):
        return left
    if b.facts.evidently(left - right):
        return right
    lows, highs = _intervals(b, left, right)
    low = 0 if b.facts.evidently(left) and b.facts.evidently(right) else min(lows)
    return bounded(
        b,
        b.apply("minimum", [left, right], INT64),
        Bounds(max(low, min(lows)), min(highs), upper=[left, right]),
    )


def maximum(b: Builder, left: Poly, right: Poly) -> Poly:
    if b.facts.evidently(left - right):
        return left
    if b.facts.evidently(right - left):
        return right
    lows, highs = _intervals(b, left, right)
    return bounded(
        b, b.apply("maximum", [left, right], INT64), Bounds(max(lows), max(highs), lower=[left, right])
    )


def select(
    b: Builder, condition: Scalar, if_true: Poly, if_false: Poly, bounds: Bounds | None = None
) -> Poly:
    lows, highs = _intervals(b, if_true, if_false)
    return bounded(
        b, b.apply("where", [condition, if_true, if_false], INT64), bounds or Bounds(min(lows), max(highs))
    )


def floor_divide(b: Builder, value: Poly, divisor: Poly) -> Poly:
    """The divisor is not zero."""
    value, divisor = b.facts.simplify(value), b.facts.simplify(divisor)
    offset, step = value.terms.get((), 0), divisor.constant
    if step and (quotient := (value - offset).divided(divisor)) is not None:
        return quotient + offset // step
    if (quotient := value.divided(divisor)) is not None:
        return quotient
    size = b.facts.magnitude(value)
    bounds = Bounds(-size, size)
    if b.facts.evidently(value) and b.facts.nonnegative(divisor):
        if step and step & (step - 1) == 0:
            shifted = b.apply("right_shift", [value, Poly.of(step.bit_length() - 1)], INT64)
            return bounded(b, shifted, Bounds(0, size // step, upper=[value]))
        bounds = Bounds(0, size // (step or 1), upper=[value])
    return bounded(b, b.apply("floor_divide", [value, divisor], INT64), bounds)


def remainder(b: Builder, value: Poly, divisor: Poly) -> Poly:
    """The divisor is not zero. An index that wraps at most once needs no division."""
    size = b.facts.magnitude(divisor)
    if not b.facts.nonnegative(divisor):
        return bounded(b, b.apply("remainder", [value, divisor], INT64), Bounds(-size, size))
    bounds = Bounds(0, size, upper=[divisor - 1])
    if divisor.constant is None and b.facts.hint(value) is None:
        if b.facts.within(value, 0, 2 * divisor - 1):
            return select(b, b.at_least(value, divisor), value - divisor, value, bounds)
        if b.facts.within(value, -divisor, divisor - 1):
            return select(b, b.at_least(value, 0), value, value + divisor, bounds)
    return bounded(b, b.apply("remainder", [value, divisor], INT64), bounds)


def range_length(b: Builder, start: Poly, stop: Poly, step: Poly, *, clamped: bool = True) -> Poly:
    """`len(range(start, stop, step))`; unless `clamped`, it may be negative where that is zero."""
    if b.facts.nonnegative(step):
        length = floor_divide(b, stop - start + step - 1, step)
    elif b.facts.nonnegative(-step):
        length = floor_divide(b, start - stop - step - 1, -step)
    else:
        upward = b.at_least(step, 0)
        stride = select(b, upward, step, -step)
        length = floor_divide(b, select(b, upward, stop - start, start - stop) + stride - 1, stride)
    return maximum(b, length, ZERO) if clamped else length
