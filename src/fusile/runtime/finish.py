"""What happens in Python after a program leaves: raising its error, or assembling its results."""

import builtins
import collections
import operator
import sys
from dataclasses import dataclass
from typing import Any, NoReturn

import numpy as np

from fusile.runtime import suspension

UNBOUND: Any = object()
IN_CELL: Any = object()  # as the value of a variable: whatever Python has left in its cell
NAMED_TUPLES = ("EigResult", "EighResult", "QRResult", "SlogdetResult", "SVDResult")  # of `numpy.linalg`
_UNIQUE_TUPLES = ("UniqueAllResult", "UniqueCountsResult", "UniqueInverseResult")


@dataclass(frozen=True)
class Failure:
    """Raises a built-in or NumPy exception as if from the user's line."""

    exception: str
    message: str  # a format string for the leaves
    filename: str
    function: str
    line: int

    def __call__(self, *leaves: Any) -> NoReturn:
        kind = getattr(builtins, self.exception, None) or getattr(np.linalg, self.exception)
        error = kind(self.message.format(*leaves)) if self.message else kind()
        raise_at(error, self.filename, self.function, self.line)


def raise_at(error: BaseException, filename: str, function: str, line: int) -> NoReturn:
    code = compile("raise error", filename, "exec")
    # A line table with one entry that has no columns, so that no carets mislead.
    table = bytes([0x80 | 13 << 3 | (len(code.co_code) // 2 - 1), 0])
    exec(code.replace(co_name=function, co_firstlineno=line, co_linetable=table), {"error": error})
    raise AssertionError


def store_variables(places: tuple[tuple[int, int], ...], *leaves: Any) -> Any:
    """Does what an `Assembly` without parts does, in a quarter of the time.

    The first leaf is the result, and the last is the frame's cells.
    """
    for cell, leaf in places:
        leaves[-1][cell].cell_contents = leaves[leaf]
    return leaves[0]


@dataclass(frozen=True)
class Part:
    """A container, or a choice by a tag, whose members are earlier parts. The leaves are the first parts."""

    kind: str  # "dict", "choice", a key of `_SPELLINGS`, a named tuple or a class of matrix
    members: tuple[int, ...]


@dataclass(frozen=True)
class Assembly:
    """Builds the result, after storing variables into cells. If it `calls`, that is a function to call."""

    parts: tuple[Part, ...]
    result: int
    stores: tuple[tuple[int, int | str, int], ...] = ()  # the part with the cells, a key there, the value
    calls: bool = False

    def __call__(self, *leaves: Any) -> Any:
        if "_build" not in self.__dict__:
            self.__dict__["_build"] = self.builder(len(leaves))
        return self.__dict__["_build"](*leaves)

    def __reduce__(self) -> Any:
        return Assembly, (self.parts, self.result, self.stores, self.calls)

    def builder(self, leaves: int, matrix: Any = None) -> Any:
        """The assembly as a generated function, which is several times as fast as a walk over the parts."""
        lines = [f"def build({', '.join(f'v{leaf}' for leaf in range(leaves))}):"]
        conditions = self._conditions(leaves)
        lines += [f"needs{number} = {' or '.join(each)}" for number, each in conditions.items()]
        for number, part in enumerate(self.parts, leaves):
            value = _expression(part.kind, [f"v{member}" for member in part.members])
            guard = f" if needs{number} else None" if number in conditions else ""
            lines.append(f"v{number} = ({value}){guard}")
        for cells, key, member in self.stores:
            place = f"v{cells}[{key!r}].cell_contents"
            lines.append(f"if v{member} is UNBOUND: del {place}")
            lines.append(f"elif v{member} is not IN_CELL: {place} = v{member}")
        namespace = {"UNBOUND": UNBOUND, "IN_CELL": IN_CELL, "suspension": suspension, "operator": operator}
        namespace |= {"linalg": np.linalg._linalg, "matrix": matrix or matrix_of, "recarray": np.recarray}
        namespace["lib"] = np.lib
        exec("\n ".join([*lines, f"return v{self.result}" + "()" * self.calls]), namespace)
        return namespace["build"]

    def _conditions(self, leaves: int) -> dict[int, list[str]]:
        """When each part is needed, from the last to the first. Those that are always needed are left out.

        An alternative that a choice has not taken holds any words, of which nothing can be built.
        """
        always = {self.result, *(each for cells, _, member in self.stores for each in (cells, member))}
        asked, conditions = collections.defaultdict[int, list[str]](list), dict[int, list[str]]()
        for number, part in reversed(list(enumerate(self.parts, leaves))):
            if number in asked and number not in always:
                conditions[number] = asked[number]
            for place, member in enumerate(part.members):
                tests = [f"needs{number}"] if number in conditions else []
                tests += [f"v{part.members[0]} == {place - 1}"] if part.kind == "choice" and place else []
                if tests:
                    asked[member].append(" and ".join(tests))
                else:
                    always.add(member)
        return conditions


def matrix_of(class_name: str, data: Any, *rest: Any) -> Any:
    """A sparse matrix or `np.matrix`, from a dense array or from values, two index arrays and extents."""
    if class_name == "matrix":
        return data.view(np.matrix)
    kind, indices = getattr(sys.modules["scipy.sparse"], class_name), rest[:2]
    if class_name.startswith("dia"):
        return kind((data[None], [0]), shape=data.shape * 2)
    if not rest:
        return kind(data)
    if class_name.startswith("coo"):
        return kind((data, indices), shape=rest[2:])
    made = kind((data, *indices), shape=rest[2:])
    if made.data.base is None:  # the program has already decided whether SciPy would copy them
        made.data = data[: made.nnz]
    return made


_SPELLINGS = {
    "tuple": "({})",
    "list": "[{}]",
    "slice": "slice({})",
    "range": "range({})",
    "int": "int({})",
    **{name: f"operator.{name}({{}})" for name in ("add", "sub", "mul", "and_", "or_", "xor")},
    "attribute": "getattr({})",
    "view": "suspension.view({})",
    "character": "chr({})",
    "named tuple": "tuple.__new__({})",
    "share": "operator.setitem({})",
    "generator": "suspension.Generator({})",
    "comprehension": "suspension.Comprehension({})",
    "unbound": "UNBOUND",
    "in cell": "IN_CELL",
    "cells": "suspension.Cells()",
    "named cells": "dict(zip({}))",
    "function": "suspension.inner_function({})",
    "trips": "suspension.trips({})",
    "frame": "suspension.Frame({})",
    "suspension": "suspension.Suspension({})",
}
_OF_ARRAYS = {"row": "{}[()]", "recarray": "{0} if type({0}) is recarray else {0}.view(recarray)"}


def _expression(kind: str, members: list[str]) -> str:
    listed = "".join(f"{member}, " for member in members)
    if kind == "dict":
        return "{" + ", ".join(map("{}: {}".format, members[::2], members[1::2])) + "}"
    if kind == "choice":
        return f"({listed})[1 + {members[0]}]"
    if kind == "unless none":
        return "{1} if {0} is None else {0}".format(*members)
    if kind in _OF_ARRAYS:
        return _OF_ARRAYS[kind].format(members[0])
    if kind.endswith(("matrix", "_array")):
        return f"matrix({kind!r}, {listed})"
    if kind in NAMED_TUPLES:
        return f"linalg.{kind}({listed})"
    if kind in _UNIQUE_TUPLES:
        return f"lib._arraysetops_impl.{kind}({listed})"
    return _SPELLINGS[kind].format(listed)
