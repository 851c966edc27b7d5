"""Arithmetic on 64-bit integer scalars as polynomials, so that shapes and bounds can be proved."""

from fusile.dialects import array
from fusile.dialects.poly import Poly
from fusile.frontends.daphne import casts
from fusile.frontends.daphne.building import ScriptBuilder
from fusile.frontends.daphne.values import Scalar
from fusile.frontends.shared import integers
from fusile.frontends.shared.facts import SAFE, WORD
from fusile.library.daphne.value_types import SI64, ValueType
from fusile.operations import INT64

RING = {"+": "add", "-": "subtract", "*": "multiply"}

_MOST_TERMS = 8
_HIGHEST_DEGREE = 3


def exactly(operator: str, left: Poly, right: Poly) -> Poly | None:
    """The true result of an operator of the `RING`, unless it is too unwieldy to be of use."""
    result = left * right if operator == "*" else left + right if operator == "+" else left - right
    simple = all(
        len(atoms) <= _HIGHEST_DEGREE and abs(factor) < SAFE for atoms, factor in result.terms.items()
    )
    return result if simple and len(result.terms) <= _MOST_TERMS else None


def combined(b: ScriptBuilder, operator: str, left: Poly, right: Poly) -> Poly:
    """The result of an operator of the `RING`, which wraps.

    It stays a polynomial if it could wrap at most into the outer half of the range, where no position lies.
    """
    exact = exactly(operator, left, right)
    if exact is not None and b.facts.magnitude(exact) < WORD + SAFE:
        return exact
    return b.poly(b.apply(RING[operator], [left, right], INT64))


def operate(b: ScriptBuilder, operator: str, left: Poly, right: Poly, kind: ValueType) -> Scalar | None:
    """A binary operator's result, or None where polynomials tell no more than the general formula."""
    if operator in RING:
        return Scalar(combined(b, operator, left, right), kind)
    if operator in ("==", "!="):
        same = b.equal(left, right)
        return casts.from_truth(b, same if operator == "==" else b.negation(same), kind)
    if not (b.is_exact(left) and b.is_exact(right)):
        return None
    natural = b.facts.nonnegative(left) and b.facts.nonnegative(right)
    if operator in ("/", "%") and natural and b.facts.nonnegative(right - 1):
        return Scalar(
            (integers.floor_divide if operator == "/" else integers.remainder)(b, left, right), kind
        )
    if kind is not SI64 and not natural:
        return None
    if operator in ("min", "max"):
        return Scalar((integers.minimum if operator == "min" else integers.maximum)(b, left, right), kind)
    if operator in (">=", "<", "<=", ">"):
        holds = b.at_least(left, right) if operator in (">=", "<") else b.at_least(right, left)
        return casts.from_truth(b, holds if "=" in operator else b.negation(holds), kind)
    return None


def selected(b: ScriptBuilder, condition: array.Scalar, if_true: Scalar, if_false: Scalar) -> Scalar:
    first, second, kind = if_true.value, if_false.value, if_true.type
    if not isinstance(first, Poly) or not isinstance(second, Poly):
        return Scalar(b.apply("where", [condition, first, second], kind.dtype), kind)
    if b.is_exact(first) and b.is_exact(second):
        return Scalar(integers.select(b, condition, first, second), kind)
    return b.scalar(b.apply("where", [condition, first, second], INT64), kind)
