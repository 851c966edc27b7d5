"""Collects the lines of the translated function, and the objects that they name."""

import contextlib
import itertools
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from fusile.frontends.onnx.operators import shapes
from fusile.frontends.onnx.values import Known, Sizes, Value, Variable, item_text, literal, tuple_text
from fusile.runtime import constants
from fusile.runtime.matching import DTYPES

_LONGEST_COMMENT = 120


class Writer:
    def __init__(self) -> None:
        self.lines: list[tuple[str, str]] = []  # each with the node that it is for
        self.node = ""
        self.globals: dict[str, Any] = {"np": np}
        self.inputs: list[Variable] = []
        self.listed_inputs: dict[Variable, str] = {}  # those that are also passed as tuples of numbers
        self._depth, self._numbers = 1, itertools.count()
        self._names: dict[object, str] = {}

    def write(self, statement: str) -> None:
        self.lines.append((f"{'    ' * self._depth}{statement}", self.node))

    @contextlib.contextmanager
    def under(self, header: str) -> Iterator[None]:
        self.write(f"{header}:")
        self._depth += 1
        yield
        self._depth -= 1

    def fresh(self, prefix: str = "v") -> str:
        return f"{prefix}{next(self._numbers)}"

    def assigned(self, expression: str, prefix: str = "v") -> str:
        self.write(f"{(name := self.fresh(prefix))} = {expression}")
        return name

    def call(self, function: Callable[..., Any], *arguments: str) -> str:
        if isinstance(function, np.ufunc):
            return f"np.{function.__name__}({', '.join(arguments)})"
        known = self.globals.setdefault(function.__name__, function)
        assert known is function
        return f"{function.__name__}({', '.join(arguments)})"

    def named(self, key: object, make: Callable[[], Any], prefix: str) -> str:
        if key not in self._names:
            self._names[key] = self.fresh(prefix)
            self.globals[self._names[key]] = make()
        return self._names[key]

    def tensor(self, value: Value) -> str:
        if isinstance(value, Variable):
            return value.name
        if isinstance(value, Sizes):
            if not value.items.ndim:
                return f"np.{value.dtype.name}({item_text(value.items[()])})"
            return f"np.array({tuple_text(map(item_text, value.items))}, np.{value.dtype.name})"
        array = value.array
        if array.dtype not in DTYPES:
            return self.named(value, lambda: array, "w")
        if array.ndim:
            return self.named(value, lambda: constants.adopted(array), "w")
        if array.dtype.kind in "biu" or (array.dtype.kind == "f" and float(array) * 2 % 1 == 0):
            return literal(array[()])
        # As arguments, scales let layers that differ in nothing else share their code.
        return self.named((array.dtype, array.tobytes()), lambda: array[()], "c")

    def numbers(self, value: Value) -> str:
        if isinstance(value, Known):
            return literal(value.array.ravel().tolist())
        if isinstance(value, Sizes):
            return tuple_text(map(item_text, value.items.ravel()))
        if value in self.inputs:
            return self.listed_inputs.setdefault(value, f"{value.name}_numbers")
        return self.call(shapes.numbers, value.name)

    def text(self) -> str:
        parameters = [*(each.name for each in self.inputs), *self.listed_inputs.values()]
        lines = (
            f"{code}  # {ascii(node)[1:-1][:_LONGEST_COMMENT]}" if node else code for code, node in self.lines
        )
        return "\n".join([f"def model({', '.join(parameters)}):", *lines, ""])
