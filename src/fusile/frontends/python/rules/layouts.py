"""Memory order and contiguity, which decide whether NumPy gives a view or a copy."""

from collections.abc import Callable, Sequence

from fusile.dialects.array import Scalar, dense_strides
from fusile.dialects.poly import ONE, ZERO
from fusile.frontends.python.tracer import Tracer
from fusile.frontends.shared import views
from fusile.frontends.shared.builder import TRUE, Builder
from fusile.frontends.shared.values import Array, Unsupported, Value


def contiguous(b: Builder, source: Array, order: Sequence[int]) -> Scalar:
    """NumPy's contiguity flag, which overlooks axes of one element and is set for every empty array."""
    if views.is_dense(b, source, order):
        return TRUE
    result: Scalar = TRUE
    for extent, actual, dense in zip(source.shape, source.view.strides(), dense_strides(source.shape, order)):
        if b.facts.simplify(actual - dense) != 0:
            fits = b.test("logical_or", b.test("equal", extent, ONE), b.test("equal", actual, dense))
            result = b.both(result, fits)
    return b.test("logical_or", result, b.test("equal", source.size, ZERO))


def either(t: Tracer, condition: Scalar, then: Callable[[], Value], otherwise: Callable[[], Value]) -> Value:
    """A choice that is made on entry wherever it can be, because a branch would stop fusion."""
    if t.b.assume(condition):
        return then()
    if t.b.assume(t.b.test("logical_not", condition)):
        return otherwise()
    return t.choose(condition, then, otherwise)


def order_letter(t: Tracer, order: Value, default: str, source: Array | None = None) -> str:
    """One of "C", "F" and, given a source, "K"."""
    letter = default if order is None else order.upper() if type(order) is str else None
    if letter == "A" and source is not None:
        b, axes = t.b, range(source.ndim)
        not_c = b.test("logical_not", contiguous(b, source, axes))
        only_fortran = b.both(contiguous(b, source, axes[::-1]), not_c)
        if b.assume(only_fortran):
            return "F"
        b.exit_unless(b.test("logical_not", only_fortran))
        return "C"
    if letter is None or letter not in (("C", "F") if source is None else ("C", "F", "K")):
        raise Unsupported('this `order` is not compiled; use "C" or "F"')
    return letter


def axis_order(t: Tracer, order: Value, default: str, source: Array) -> tuple[int, ...]:
    """The axes of a copy, outermost first."""
    return views.named_order(t.b, order_letter(t, order, default, source), source, source.ndim)


def joined_order(b: Builder, parts: Sequence[Array]) -> tuple[int, ...]:
    """The memory order that `concatenate` gives: that of the parts, or C order where they disagree."""
    if all(views.is_dense(b, part, range(part.ndim)) for part in parts):
        return tuple(range(parts[0].ndim))
    # NumPy ignores axes of one element here, so a variant for longer ones must not be used for those.
    long = [[b.facts.nonnegative(n - 2) or not b.facts.equal(n, 1) for n in part.shape] for part in parts]
    strides = [views.stride_sizes(b, part.view) for part in parts]
    order: list[int] = []
    for new in range(parts[0].ndim):
        place = len(order)
        for candidate in reversed(range(place)):
            old = order[candidate]
            votes = [
                sizes[new] > sizes[old] for sizes, counts in zip(strides, long) if counts[new] and counts[old]
            ]
            if not all(votes):
                break
            if votes:
                place = candidate
        order.insert(place, new)
    return tuple(order)
