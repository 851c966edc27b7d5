"""What happens in Python after a program leaves: raising its error, or assembling its results."""

import builtins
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

    kind: str  # "tuple", "list", "dict", "slice", "choice", "unbound" or a named tuple
    members: tuple[int, ...]


@dataclass(frozen=True)
class Assembly:
    """Builds the result, after storing a region's variables into the cells of its frame."""

    parts: tuple[Part, ...]
    result: int
    frame: int | None = None
    stores: tuple[tuple[int, int], ...] = ()  # (cell, part)

    def __call__(self, *leaves: Any) -> Any:
        built = list(leaves)
        for part in self.parts:
            built.append(_BUILDERS[part.kind]([built[member] for member in part.members]))
        if self.frame is not None:
            cells = built[self.frame]
            for cell, member in self.stores:
                if built[member] is UNBOUND:
                    del cells[cell].cell_contents
                else:
                    cells[cell].cell_contents = built[member]
        return built[self.result]


_BUILDERS: dict[str, Any] = {
    "tuple": tuple,
    "list": list,
    "dict": lambda members: dict(zip(members[::2], members[1::2])),
    "slice": lambda members: slice(*members),
    "choice": lambda members: members[1 + members[0]],
    "unbound": lambda members: UNBOUND,
    **{name: getattr(np.linalg._linalg, name)._make for name in NAMED_TUPLES},
}
