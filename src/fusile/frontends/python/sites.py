"""The places in a function where a compiled region may start."""

from __future__ import annotations

from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    import ast

    from fusile.frontends.python.source import Source

RETURNED = 2**30  # as the position of the next statement: the region has returned from the function


class Site(NamedTuple):
    number: int
    source: Source
    block: list[ast.stmt]
    position: int
    cells: tuple[str, ...]  # the variables, in the order of the frame's cells
    result: str  # the variable among them that takes a returned value
    handled: bool  # inside `try` or `with`
    repeated: bool  # inside a loop that Python runs

    @property
    def identity(self) -> str:
        """Tells this site from the function's others, in any process."""
        return f"{self.number} {self.cells}"
