"""Built-ins that work cell by cell."""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

from fusile.dialects.array import Shape
from fusile.dialects.poly import ONE, ZERO, axis
from fusile.frontends.daphne import arithmetic, casts, cells, operators, products, texts, words
from fusile.frontends.daphne.building import ScriptBuilder
from fusile.frontends.daphne.formulas import Term
from fusile.frontends.daphne.operators import OPERATORS, Numeric
from fusile.frontends.daphne.registry import builtin
from fusile.frontends.daphne.values import WORDS, Matrix, Scalar, Text, Value
from fusile.frontends.shared.values import Array
from fusile.library.daphne.value_types import BOOL, F64, STR

Formula = Callable[[Term], Term]


def _ufunc(name: str) -> Formula:
    return lambda x: x.apply(name)


def _unchanged(x: Term) -> Term:
    return x


class Unary(NamedTuple):
    on_floats: Formula
    on_integers: Formula | None = None  # None converts them to f64
    check: Callable[[ScriptBuilder, Numeric, str], None] | None = None  # of the domain
    nonnegative: bool = False


def _not_negative(b: ScriptBuilder, arg: Numeric, name: str) -> None:
    if not (arg.type.dtype.kind in "bu" or (isinstance(arg, Matrix) and arg.nonnegative)):
        products.forbid_negative(b, arg, f"the argument of `{name}` is negative")


def _within_one(b: ScriptBuilder, arg: Numeric, name: str) -> None:
    x = cells.term(b, arg if arg.type.is_float else casts.to_type(b, arg, F64))
    cells.forbid(x.apply("absolute") > 1, f"the argument of `{name}` is outside [-1, 1]")


UNARY = {
    "minus": Unary(_ufunc("negative"), _ufunc("negative")),
    "abs": Unary(_ufunc("absolute"), _ufunc("absolute"), nonnegative=True),
    "sign": Unary(_ufunc("sign"), _ufunc("sign")),
    "round": Unary(arithmetic.rounded, _unchanged),
    "floor": Unary(_ufunc("floor"), _unchanged),
    "ceil": Unary(_ufunc("ceil"), _unchanged),
    "isNan": Unary(_ufunc("isnan"), lambda x: x.apply("not_equal", x), nonnegative=True),
    "exp": Unary(_ufunc("exp"), nonnegative=True),
    "sqrt": Unary(_ufunc("sqrt"), check=_not_negative, nonnegative=True),
    "ln": Unary(_ufunc("log"), check=_not_negative),
    "asin": Unary(_ufunc("arcsin"), check=_within_one),
    "acos": Unary(_ufunc("arccos"), check=_within_one),
    "atan": Unary(_ufunc("arctan")),
    **{name: Unary(_ufunc(name)) for name in ("sin", "cos", "tan", "sinh", "cosh", "tanh")},
}


def _unary(name: str, row: Unary) -> None:
    @builtin(name, mnemonic=f"ew{name[0].upper()}{name[1:]}")
    def build(b: ScriptBuilder, arg: Scalar | Matrix) -> Numeric:
        if arg.type is STR:
            raise b.error(f"`{name}` is not defined for {arg.describe()}")
        if name == "minus" and isinstance(arg, Scalar) and arg.type in WORDS:
            return Scalar(words.combined(b, "-", ZERO, b.poly(arg.value)), arg.type)
        if arg.type is BOOL and row.on_integers and name != "isNan":
            return arg
        kind = arg.type if arg.type.is_float or row.on_integers else F64
        x = cells.term(b, casts.to_type(b, arg, kind))
        if row.check is not None:
            row.check(b, arg, name)
        result = row.on_floats(x) if kind.is_float or row.on_integers is None else row.on_integers(x)
        if isinstance(arg, Scalar):
            return cells.value_of(result, None, kind)
        matrix = cells.matrix_of(result, arg.shape, kind)
        return replace(matrix, symmetric=arg.symmetric, nonnegative=kind.is_float and row.nonnegative)


def _binary(name: str, operator: str) -> None:
    @builtin(name, mnemonic=f"ew{name.capitalize()}")
    def build(b: ScriptBuilder, lhs: Value, rhs: Value) -> Value:
        return operators.binary(b, operator, lhs, rhs)


def _outer(name: str, operator: str) -> None:
    @builtin(name)
    def build(b: ScriptBuilder, lhs: Matrix, rhs: Matrix) -> Value:
        column = cells.same_shape(
            b, lhs, (lhs.rows, ONE), f"`lhs` of `{name}` must be one column, but is {{}}x{{}}"
        )
        row = cells.same_shape(
            b, rhs, (ONE, rhs.columns), f"`rhs` of `{name}` must be one row, but is {{}}x{{}}"
        )
        shape = column.rows, row.columns
        b.check_size(*shape)

        def spread(side: Numeric, number: int) -> Matrix:
            assert isinstance(side, Matrix)
            places = (axis(0), ZERO) if number == 0 else (ZERO, axis(1))
            return Matrix(Array(side.view.through(shape, places)), side.type)

        def aligned(left: Numeric, right: Numeric) -> tuple[Shape, Term, Term]:
            return shape, cells.term(b, spread(left, 0)), cells.term(b, spread(right, 1))

        if STR in (lhs.type, rhs.type):
            return operators.binary(b, operator, spread(column, 0), spread(row, 1))
        return operators.compute(b, operator, column, row, aligned)


for _name, _row in UNARY.items():
    _unary(_name, _row)
for _name, _operator in {
    "pow": "^",
    "mod": "%",
    **{name: name for name in ("concat", "log", "min", "max")},
}.items():
    _binary(_name, _operator)
for _operator, _entry in OPERATORS.items():
    _outer(f"outer{_entry.mnemonic}", _operator)


def _strings(b: ScriptBuilder, arg: Text | Matrix, name: str) -> Text | Matrix:
    if arg.type is not STR:
        raise b.error(f"`{name}` is not defined for {arg.describe()}")
    return arg


@builtin("lower", mnemonic="ewLower")
def _lower(b: ScriptBuilder, arg: Text | Matrix) -> Value:
    return texts.with_case(b, _strings(b, arg, "lower"), upper=False)


@builtin("upper", mnemonic="ewUpper")
def _upper(b: ScriptBuilder, arg: Text | Matrix) -> Value:
    return texts.with_case(b, _strings(b, arg, "upper"), upper=True)


@builtin("replace")
def _replace(b: ScriptBuilder, arg: Matrix, pattern: Scalar | Text, replacement: Scalar | Text) -> Matrix:
    kind = max(arg.type, pattern.type, replacement.type)
    x = cells.term(b, casts.to_type(b, arg, kind))
    old, new = (cells.scalar_term(b, casts.as_cell(b, each, kind)) for each in (pattern, replacement))
    matches = x.apply("equal", old)
    if kind.is_float and cells.constant(old.apply("isnan")) != 0:
        matches |= x.apply("isnan") & old.apply("isnan")
    return cells.matrix_of(matches.choose(new, x), arg.shape, kind)
