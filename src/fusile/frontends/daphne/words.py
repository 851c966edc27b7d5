"""Arithmetic on 64-bit integer scalars as polynomials, so that shapes and bounds can be proved."""

from fusile.dialects import array
from fusile.dialects.poly import Poly
from fusile.frontends import integers
from fusile.frontends.daphne import casts
from fusile.frontends.daphne.building import ScriptBuilder
from fusile.frontends.daphne.values import Scalar
from fusile.frontends.facts import SAFE, WORD
from fusile.operations import INT64
from fusile.runtime.daphne.value_types import SI64, ValueType

_MOST_TERMS = 8
_HIGHEST_DEGREE = 3


def combined(b: ScriptBuilder, name: str, left: Poly, right: Poly) -> Poly:
    """The wrapping result of "add", "subtract" or "multiply".

    It stays a polynomial if it could wrap at most into the outer half of the range, where no position lies.
    """
    exact = {"add": left.__add__, "subtract": left.__sub__, "multiply": left.__mul__}[name](right)
    simple = len(exact.terms) <= _MOST_TERMS and all(len(each) <= _HIGHEST_DEGREE for each in exact.terms)
    small = all(abs(factor) < SAFE for factor in exact.terms.values())
    if simple and small and b.facts.magnitude(exact) < WORD + SAFE:
        return exact
    return b.poly(b.apply(name, [left, right], INT64))


def operate(b: ScriptBuilder, operator: str, left: Poly, right: Poly, kind: ValueType) -> Scalar | None:
    """None where polynomials tell no more than the general formula."""
    if operator in ("+", "-", "*"):
        return Scalar(
            combined(b, {"+": "add", "-": "subtract", "*": "multiply"}[operator], left, right), kind
        )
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
