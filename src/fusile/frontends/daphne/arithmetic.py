"""C's arithmetic on terms of one type."""

from collections.abc import Callable
from typing import TypeAlias

import numpy as np

from fusile.frontends.daphne import cells
from fusile.frontends.daphne.formulas import Term
from fusile.frontends.shared import elementwise
from fusile.frontends.shared.builder import literal
from fusile.operations import BOOL, FLOAT64

Formula: TypeAlias = Callable[[Term, Term], Term]

_UNROLLED_POWERS = (-1, 1, 2, 3, 4)


def ufunc(name: str) -> Formula:
    return lambda left, right: left.apply(name, right)


def _kind(term: Term) -> str:
    return term.value.dtype.kind


def _require_divisor(divisor: Term) -> None:
    if cells.constant(divisor) == 0:
        divisor.b.complaints.append(divisor.b.error("integer division by zero"))
    cells.forbid(divisor.apply("equal", 0), "integer division by zero")


def divide(left: Term, right: Term) -> Term:
    if _kind(left) == "f":
        return left / right
    _require_divisor(right)
    if _kind(left) == "u":
        return left.apply("floor_divide", right)
    if (cells.constant(right) or 0) > 0:
        return (left < 0).choose(left + (right - 1), left).apply("floor_divide", right)
    floor = left.apply("floor_divide", right)
    rounded_down = (floor * right).apply("not_equal", left) & (floor < 0)
    return floor + rounded_down.astype(left.value.dtype)


def remainder(left: Term, right: Term) -> Term:
    if _kind(left) != "f":
        _require_divisor(right)
    return left.apply("fmod", right)


def power(base: Term, exponent: Term) -> Term:
    dtype, known = base.value.dtype, cells.constant(exponent)

    def raised(exponent: Term) -> Term:
        return Term(
            base.b, elementwise.mapped(base.b, "power", [base.value, exponent.value], [dtype] * 2, dtype)
        )

    if dtype.kind == "f":
        if cells.constant(base) is None and known in _UNROLLED_POWERS:
            return base.apply("power", exponent)
        if known == 0.5:  # unlike the root, it is positive at -0 and -inf
            return base.apply("equal", -np.inf).choose(np.inf, (base + 0).apply("sqrt"))
        return raised(exponent)
    if known in _UNROLLED_POWERS[1:]:
        result = base.apply("power", exponent)
    elif dtype.kind == "u" or (known is not None and known >= 0):
        result = raised(exponent)
    else:  # of the negative powers, only those of 1 and -1 do not truncate to zero
        negative = exponent < 0
        result = raised(negative.choose(exponent.apply("bitwise_and", 1), exponent))
        result = (negative & base.apply("absolute").apply("not_equal", 1)).choose(0, result)
    return result.astype(FLOAT64).astype(dtype) if dtype.itemsize == 8 else result  # C's pow has 53 bits


def logarithm(left: Term, right: Term) -> Term:
    return left.apply("log") / right.apply("log")


def minimum(left: Term, right: Term) -> Term:
    return _extreme("minimum", left, right, lambda: right < left)


def maximum(left: Term, right: Term) -> Term:
    return _extreme("maximum", left, right, lambda: left < right)


def _extreme(name: str, left: Term, right: Term, prefers_right: Callable[[], Term]) -> Term:
    """The lesser or the greater of two terms.

    A NaN on either side gives the left, unless both are constants.
    """
    folds = cells.constant(left) is not None and cells.constant(right) is not None
    return left.apply(name, right) if folds or _kind(left) != "f" else prefers_right().choose(right, left)


def truncated_truth(term: Term) -> Term:
    """Whether the term is non-zero once it is an integer."""
    return (term.apply("absolute") < 1).apply("logical_not") if _kind(term) == "f" else term.astype(BOOL)


def rounded(term: Term) -> Term:
    """Rounds halves away from zero. It adds just under a half: a whole one would also raise 0.4999..."""
    dtype = term.value.dtype
    almost_half = cells.scalar_term(term.b, literal(np.nextafter(dtype.type(0.5), dtype.type(0)), dtype))
    return (term + almost_half.apply("copysign", term)).apply("trunc")
