"""What happens in Python after a program leaves: raising its error, or assembling its results."""

import builtins
import sys
from dataclasses import dataclass
from typing import Any, NoReturn

import numpy as np

UNBOUND: Any = object()
NAMED_TUPLES = ("EighResult", "QRResult", "SlogdetResult", "SVDResult")  # what `numpy.linalg` returns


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
        code = compile("raise error", self.filename, "exec")
        # A line table with one entry that has no columns, so that no carets mislead.
        table = bytes([0x80 | 13 << 3 | (len(code.co_code) // 2 - 1), 0])
        exec(
            code.replace(co_name=self.function, co_firstlineno=self.line, co_linetable=table),
            {"error": error},
        )
        raise AssertionError


def store_variables(places: tuple[tuple[int, int], ...], *leaves: Any) -> Any:
    """An `Assembly` without parts, in a quarter of the time. The result is first, and the frame last."""
    for cell, leaf in places:
        leaves[-1][cell].cell_contents = leaves[leaf]
    return leaves[0]


@dataclass(frozen=True)
class Part:
    """A container, or a choice by a tag, whose members are earlier parts. The leaves are the first parts."""

    kind: str  # "tuple", "list", "dict", "slice", "choice", "unbound", a named tuple or a class of matrix
    members: tuple[int, ...]


@dataclass(frozen=True)
class Assembly:
    """Builds the result, after storing a region's variables into the cells of its frame."""

    parts: tuple[Part, ...]
    result: int
    frame: int | None = None
    stores: tuple[tuple[int, int], ...] = ()  # (cell, part)

    def __call__(self, *leaves: Any) -> Any:
        if "_build" not in self.__dict__:
            self.__dict__["_build"] = self.builder(len(leaves))
        return self.__dict__["_build"](*leaves)

    def __reduce__(self) -> Any:
        return Assembly, (self.parts, self.result, self.frame, self.stores)

    def builder(self, leaves: int, matrix: Any = None) -> Any:
        """As straight-line Python, which is several times as fast as a walk over the parts."""
        lines = [f"def build({', '.join(f'v{leaf}' for leaf in range(leaves))}):"]
        for number, (kind, members) in enumerate(((part.kind, part.members) for part in self.parts), leaves):
            lines.append(f"v{number} = {_expression(kind, [f'v{member}' for member in members])}")
        for cell, member in self.stores:
            place = f"v{self.frame}[{cell}].cell_contents"
            lines += [f"if v{member} is UNBOUND: del {place}", f"else: {place} = v{member}"]
        namespace = {"UNBOUND": UNBOUND, "linalg": np.linalg._linalg, "matrix": matrix or matrix_of}
        exec("\n ".join([*lines, f"return v{self.result}"]), namespace)
        return namespace["build"]


def matrix_of(class_name: str, data: Any, *rest: Any) -> Any:
    """From a dense array alone, or from values, two index arrays and two extents."""
    if data is None:  # an alternative that was not taken
        return None
    if class_name == "matrix":
        return data.view(np.matrix)
    kind, indices = getattr(sys.modules["scipy.sparse"], class_name), rest[:2]
    if class_name.startswith("dia"):
        return kind((data[None], [0]), shape=data.shape * 2)
    if not rest:
        return kind(data)
    return kind((data, indices) if class_name.startswith("coo") else (data, *indices), shape=rest[2:])


def _expression(kind: str, members: list[str]) -> str:
    listed = "".join(f"{member}, " for member in members)
    if kind == "dict":
        return "{" + ", ".join(map("{}: {}".format, members[::2], members[1::2])) + "}"
    if kind == "choice":
        return f"({listed})[1 + {members[0]}]"
    if kind.endswith(("matrix", "_array")):
        return f"matrix({kind!r}, {listed})"
    if kind in NAMED_TUPLES:
        return f"linalg.{kind}({listed})"
    return {"tuple": f"({listed})", "list": f"[{listed}]", "slice": f"slice({listed})", "unbound": "UNBOUND"}[
        kind
    ]
