"""Binary operators and `?:`: their types, their shapes, and what is known of their results."""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

from fusile.dialects.array import Shape
from fusile.frontends.daphne import arithmetic, casts, cells, products, texts, words
from fusile.frontends.daphne.arithmetic import Formula, ufunc
from fusile.frontends.daphne.building import ScriptBuilder
from fusile.frontends.daphne.formulas import Term
from fusile.frontends.daphne.values import WORDS, Compound, Matrix, Scalar, Text, Value
from fusile.library.daphne.value_types import BOOL, F64, SI32, SIZE, STR, UI64, ValueType

Numeric = Scalar | Matrix


class Operator(NamedTuple):
    mnemonic: str
    formula: Formula


OPERATORS = {
    "+": Operator("Add", ufunc("add")),
    "-": Operator("Sub", ufunc("subtract")),
    "*": Operator("Mul", ufunc("multiply")),
    "/": Operator("Div", arithmetic.divide),
    "%": Operator("Mod", arithmetic.remainder),
    "^": Operator("Pow", arithmetic.power),
    "log": Operator("Log", arithmetic.logarithm),
    "min": Operator("Min", arithmetic.minimum),
    "max": Operator("Max", arithmetic.maximum),
    "&&": Operator("And", ufunc("logical_and")),
    "||": Operator("Or", ufunc("logical_or")),
    "==": Operator("Eq", ufunc("equal")),
    "!=": Operator("Neq", ufunc("not_equal")),
    "<": Operator("Lt", ufunc("less")),
    "<=": Operator("Le", ufunc("less_equal")),
    ">": Operator("Gt", ufunc("greater")),
    ">=": Operator("Ge", ufunc("greater_equal")),
}
COMPARISONS = ("==", "!=", "<", "<=", ">", ">=")
_LOGIC = ("&&", "||")


def binary(b: ScriptBuilder, operator: str, left: Value, right: Value) -> Value:
    """Applies a binary operator: a key of `OPERATORS`, "@" or "concat"."""
    result: Value = NotImplemented
    if isinstance(left, Compound):
        result = left.binary(b, operator, right)
    elif isinstance(right, Compound):
        result = right.binary(b, operator, left, reflected=True)
    elif isinstance(left, Scalar | Text | Matrix) and isinstance(right, Scalar | Text | Matrix):
        if STR in (left.type, right.type) or operator == "concat":
            result = _on_strings(b, operator, left, right)
        elif operator != "@":
            assert not isinstance(left, Text) and not isinstance(right, Text)
            result = on_numbers(b, operator, left, right)
        elif isinstance(left, Matrix) and isinstance(right, Matrix):
            result = products.multiply(b, left, right)
    if result is NotImplemented:
        raise b.error(f"`{operator}` is not defined for {left.describe()} and {right.describe()}")
    return result


def _on_strings(b: ScriptBuilder, operator: str, left: Numeric | Text, right: Numeric | Text) -> Value:
    if operator in ("+", "concat"):
        return texts.concatenated(b, left, right, operator)
    if operator in COMPARISONS:
        return on_numbers(b, operator, *texts.comparable(b, left, right, operator))
    if operator in ("min", "max"):
        left, right = (casts.as_strings(b, side) for side in (left, right))
        return choose(b, _on_strings(b, ">" if operator == "min" else "<", left, right), right, left)
    return NotImplemented  # type: ignore[no-any-return]


def result_type(operator: str, common: ValueType) -> ValueType:
    if operator in _LOGIC:
        return UI64 if common.is_float or common is SIZE else common
    return F64 if operator == "log" and not common.is_float else common


def on_numbers(b: ScriptBuilder, operator: str, left: Numeric, right: Numeric) -> Numeric:
    common = max(left.type, right.type)
    kind = result_type(operator, common)
    if isinstance(left, Scalar) and isinstance(right, Scalar):
        if operator in _LOGIC:
            truths = (
                b.truths.get(x.value) or arithmetic.truncated_truth(Term.of(b, x)).scalar
                for x in (left, right)
            )
            return casts.from_truth(b, (b.every if operator == "&&" else b.either)(*truths), kind)
        if common in WORDS and operator != "log":
            first, second = (b.poly(casts.to_type(b, side, common).value) for side in (left, right))
            if (known := words.operate(b, operator, first, second, common)) is not None:
                return known
    result = compute(b, operator, left, right, lambda x, y: aligned(b, x, y, operator))
    if isinstance(result, Matrix):
        return _with_properties(operator, left, right, result)
    assert isinstance(left, Scalar) and isinstance(right, Scalar)
    if operator in words.RING and kind.is_float:
        wholes = [casts.integer_of(b, casts.to_type(b, side, kind)) for side in (left, right)]
        if wholes[0] is not None and wholes[1] is not None:
            casts.with_integer(b, result, words.exactly(operator, wholes[0], wholes[1]))
    return _without_folded_sign(b, left, right, result)


Alignment = Callable[[Numeric, Numeric], tuple[Shape | None, Term, Term]]


def compute(b: ScriptBuilder, operator: str, left: Numeric, right: Numeric, align: Alignment) -> Numeric:
    """Convert the operands, give them one shape, and apply the operator's formula."""
    common = max(left.type, right.type)
    kind = result_type(operator, common)
    if operator in _LOGIC:
        shape, *terms = align(left, right)
        terms = list(map(arithmetic.truncated_truth, terms))
    else:
        working = SI32 if kind is BOOL and operator not in COMPARISONS else kind
        shape, *terms = align(casts.to_type(b, left, working), casts.to_type(b, right, working))
    result = OPERATORS[operator].formula(*terms)
    if shape is None and operator in COMPARISONS:
        return casts.from_truth(b, result.scalar, kind)
    return cells.value_of(result, shape, kind)


def aligned(
    b: ScriptBuilder, left: Numeric, right: Numeric, operator: str
) -> tuple[Shape | None, Term, Term]:
    if isinstance(left, Matrix) and isinstance(right, Matrix):
        return left.shape, cells.term(b, left), cells.stretched(b, right, left.shape, operator)
    shape = next((side.shape for side in (left, right) if isinstance(side, Matrix)), None)
    return shape, cells.term(b, left), cells.term(b, right)


def _without_folded_sign(b: ScriptBuilder, left: Scalar, right: Scalar, result: Scalar) -> Scalar:
    """The NaN of `0.0 / 0.0` is positive when a compiler folds it, though x86 makes a negative one."""
    known = [side.constant for side in (left, right, result)]
    if all(each is not None for each in known) and list(map(math.isnan, known)) == [False, False, True]:
        return b.constant(math.nan, result.type)
    return result


def _with_properties(operator: str, left: Numeric, right: Numeric, result: Matrix) -> Matrix:
    matrices = [side for side in (left, right) if isinstance(side, Matrix)]
    known = [matrix.sparsity for matrix in matrices if matrix.sparsity is not None]
    sparsity = None
    if operator == "*" and known:
        sparsity = math.prod(known)
    elif operator in ("+", "-") and len(known) == 2:
        sparsity = sum(known) - math.prod(known)
    mirrored = len(matrices) == 2 and operator in ("+", "*") and products.is_transpose(*matrices)
    return replace(
        result,
        sparsity=sparsity,
        symmetric=mirrored or all(matrix.symmetric and matrix.shape == result.shape for matrix in matrices),
        nonnegative=result.type.is_float and _is_nonnegative(operator, left, right),
    )


def _is_nonnegative(operator: str, left: Numeric, right: Numeric) -> bool:
    """Whether no cell of a float result is below zero, so that `sqrt` and `ln` need no check."""

    def plainly(side: Numeric) -> bool:
        if isinstance(side, Matrix):
            return side.nonnegative
        return side.constant is not None and side.constant >= 0

    known = right.constant if isinstance(right, Scalar) else None
    match operator:
        case "+" | "min":
            return plainly(left) and plainly(right)
        case "*":
            same = isinstance(left, Matrix) and isinstance(right, Matrix) and left.view == right.view
            return same or (plainly(left) and plainly(right))
        case "/":
            return plainly(left) and known is not None and known > 0
        case "^":
            return known is not None and (float(known) % 2 == 0 or (known > 0 and plainly(left)))
        case "max":
            return plainly(left) or (known is not None and known >= 0)
    return operator in COMPARISONS


def choose(b: ScriptBuilder, condition: Value, if_true: Value, if_false: Value) -> Value:
    """`?:` with a matrix for a condition, or with scalars for arms."""
    if not isinstance(if_true, Scalar | Text | Matrix) or not isinstance(if_false, Scalar | Text | Matrix):
        raise b.error(f"`?:` cannot choose cells of {if_true.describe()} and {if_false.describe()}")
    kind = if_true.type
    if kind is not if_false.type:
        raise mismatched_arms(b, if_true, if_false)
    if not isinstance(condition, Matrix):
        truth = casts.truth(b, condition, "the condition of `?:`")
        if isinstance(if_true, Text) and isinstance(if_false, Text):
            return texts.chosen(b, truth, if_true, if_false)
        assert isinstance(if_true, Scalar) and isinstance(if_false, Scalar)
        return words.selected(b, truth, if_true, if_false)
    if condition.type is STR:
        raise b.error(f"the condition of `?:` must hold numbers, not {condition.describe()}")

    def arm(value: Numeric | Text) -> Term:
        if not isinstance(value, Matrix):
            return cells.scalar_term(b, casts.as_cell(b, value, kind))
        message = "an arm of `?:` is {}x{}, but the condition is {}x{}"
        return cells.term(b, cells.same_shape(b, value, condition.shape, message))

    chosen = cells.term(b, condition).choose(arm(if_true), arm(if_false))
    return cells.matrix_of(chosen, condition.shape, kind)


def mismatched_arms(b: ScriptBuilder, if_true: Value, if_false: Value) -> Exception:
    types = f"{if_true.describe()} and {if_false.describe()}"
    return b.error(f"the arms of `?:` must have one type, but are {types}")
