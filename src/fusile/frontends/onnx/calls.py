"""Turns a node into a call of its row in the table: made now on constants, or written as text."""

import inspect
import typing
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from onnx import helper

from fusile.frontends.onnx.operators import shapes
from fusile.frontends.onnx.primitives import fixed
from fusile.frontends.onnx.table import Row
from fusile.frontends.onnx.values import (
    Known,
    Sizes,
    Value,
    item_text,
    literal,
)
from fusile.frontends.onnx.writing import Writer


class Argument(NamedTuple):
    keyword: str  # empty for a positional one
    role: str  # the parameter's annotation in `table.py`, such as "axes"; empty for a plain tensor
    given: Any  # a value of the graph, or a Python constant


class Call(NamedTuple):
    function: Callable[..., Any]
    arguments: list[Argument]

    def made(self, arrays: dict[Value, Any]) -> Any:
        """Makes the call now. `arrays` has the elements of every value among the arguments."""

        def actual(role: str, given: Any) -> Any:
            if not isinstance(given, Value):
                return given
            if role in ("", "zero point"):
                return arrays[given]
            listed = tuple(arrays[given].ravel().tolist())
            return listed if role in ("numbers", "axes") else shapes.only(listed)

        positional = [actual(role, given) for keyword, role, given in self.arguments if not keyword]
        with np.errstate(all="ignore"):
            return self.function(*positional, **{key: actual(*rest) for key, *rest in self.arguments if key})

    def text(self, writer: Writer) -> str:
        texts = (f"{key}{'=' * bool(key)}{_text(role, given, writer)}" for key, role, given in self.arguments)
        return writer.call(self.function, *texts)


def _text(role: str, given: Any, writer: Writer) -> str:
    if not isinstance(given, Value):
        return literal(given)
    if role in ("", "zero point"):
        return writer.tensor(given)
    if role in ("numbers", "axes"):
        numbers = writer.numbers(given)
        return (
            numbers
            if role == "numbers" or isinstance(given, Known)
            else writer.call(shapes.axes_from, numbers)
        )
    if isinstance(given, Known):
        return literal(shapes.only(given.array.ravel().tolist()))
    is_listed = isinstance(given, Sizes) and given.items.size == 1
    number = item_text(given.items.flat[0]) if is_listed else writer.call(shapes.only, writer.numbers(given))  # type: ignore[union-attr]
    return number if role == "number" else writer.call(fixed, number)


def _argument(parameter: inspect.Parameter, given: Any, *, by_name: bool) -> Argument:
    role = (
        "".join(typing.get_args(parameter.annotation)[1:])
        if hasattr(parameter.annotation, "__metadata__")
        else ""
    )
    if role == "zero point" and isinstance(given, Known) and not given.array.any():
        given = None
    elif role == "element type":
        given = helper.tensor_dtype_to_np_dtype(given).type if given else parameter.default
    elif isinstance(given, np.ndarray):
        given = given.reshape(())[()]
    elif given is None and parameter.default is not parameter.empty:
        given = parameter.default
    return Argument(parameter.name if by_name else "", role, given)


def call_of(
    row: Row, inputs: Sequence[Value | None], attributes: dict[str, Any], outputs: int
) -> Call | None:
    """The call of a row's function that computes a node, or None if the row does not cover that node."""
    if isinstance(row.function, np.ufunc):
        return None if attributes else Call(row.function, [Argument("", "", each) for each in inputs])
    parameters = row.parameters
    if attributes.keys() - parameters.keys() or not row.applies(
        attributes | {"inputs": len(inputs), "outputs": outputs}
    ):
        return None
    positional = [each for each in parameters.values() if each.kind is not each.KEYWORD_ONLY]
    if positional[-1].kind is inspect.Parameter.VAR_POSITIONAL:
        positional *= len(inputs)
    if len(inputs) > len(positional):
        return None
    named = attributes | ({"outputs": outputs} if "outputs" in parameters else {})
    arguments = [_argument(parameter, each, by_name=False) for parameter, each in zip(positional, inputs)]
    arguments += [_argument(parameters[name], each, by_name=True) for name, each in named.items()]
    return Call(row.function, arguments)
