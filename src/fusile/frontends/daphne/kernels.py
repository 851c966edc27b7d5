"""Lets a user's kernel, chosen by priority or by a hint, take the place of an operator or a built-in."""

from collections.abc import Mapping, Sequence
from typing import Any

from fusile.errors import ScriptError
from fusile.frontends.daphne import operators
from fusile.frontends.daphne.building import ScriptBuilder
from fusile.frontends.daphne.registry import Builtin
from fusile.frontends.daphne.values import Matrix, Scalar, Value
from fusile.frontends.shared.user_kernels import user_kernel
from fusile.frontends.shared.values import Array, Number
from fusile.library.daphne.value_types import BOOL, STR


def operate(b: ScriptBuilder, operator: str, hint: str | None, left: Value, right: Value) -> Value:
    mnemonic = "matMul" if operator == "@" else f"ew{operators.OPERATORS[operator].mnemonic}"
    (result,) = _dispatch(b, mnemonic, hint, [left, right], (operators.binary(b, operator, left, right),))
    return result


def call(
    b: ScriptBuilder,
    builtin: Builtin,
    hint: str | None,
    arguments: Sequence[Value],
    options: Mapping[str, Value],
) -> tuple[Value, ...]:
    mnemonic, passed = builtin.mnemonic, list(arguments)
    if "{}" in mnemonic:
        axis = passed.pop() if len(passed) > 1 else None
        by_column = isinstance(axis, Scalar) and axis.constant == 1
        mnemonic = mnemonic.format("All" if axis is None else "Col" if by_column else "Row")
        mnemonic += "SkipNan" * bool(options)
    if builtin.name == "print" and (hint is not None or b.request.catalog.kernels):
        passed += [b.constant(True, BOOL), b.constant(False, BOOL)][len(passed) - 1 :]
        if _user_kernel(b, mnemonic, hint, passed, ()) is not None:
            return ()
        return builtin(b, *arguments)
    return _dispatch(b, mnemonic, hint, passed, builtin(b, *arguments, **options))


def _dispatch(
    b: ScriptBuilder, mnemonic: str, hint: str | None, arguments: Sequence[Value], results: tuple[Value, ...]
) -> tuple[Value, ...]:
    """The results of a user's kernel, or else of the built-in.

    The built-in's code gives their types and shapes in either case. It is dead if a kernel replaces it.
    """
    if hint is None and not b.request.catalog.kernels:
        return results
    return _user_kernel(b, mnemonic, hint, arguments, results) or results


def _user_kernel(
    b: ScriptBuilder, mnemonic: str, hint: str | None, arguments: Sequence[Value], results: Sequence[Value]
) -> tuple[Value, ...] | None:
    def plain(value: Value) -> Any:
        if isinstance(value, Scalar):
            return Number(b.item(value))
        return value.array if isinstance(value, Matrix) and value.type is not STR else value

    def typed(new: Array | Number, old: Value) -> Value:
        assert isinstance(old, Scalar | Matrix)
        return Matrix(new, old.type) if isinstance(new, Array) else b.scalar(new.scalar, old.type)

    try:
        replaced = user_kernel(
            b, b.request, mnemonic, hint, list(map(plain, arguments)), list(map(plain, results))
        )
    except ScriptError as error:
        raise b.error(error.message, error.status) from None
    return None if replaced is None else tuple(map(typed, replaced, results))
