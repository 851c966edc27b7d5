"""The places in a function where compiled code may start, and what it tells Python when it ends."""

from __future__ import annotations

from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    import ast

    from fusile.frontends.python.source import Source
    from fusile.frontends.python.watching import Watched

RESULT = "_fusile_result"  # the variable that takes a returned value

# A region gives the position of the next statement for Python, or one of these, which lie past any position.
RETURNED, BROKE, CONTINUED = range(2**30, 2**30 + 3)
EXHAUSTED, STALLED = range(2**30 + 3, 2**30 + 5)  # of a loop's trips: none is left; Python must make the next

# The arguments of a site's program. Only the first is given to a region.
CELLS, CALLOUTS, LEDGER, RECIPE, START = range(5)


class Site(NamedTuple):
    """The start of a region or, if it is `watched`, of the remaining trips of a loop."""

    source: Source
    statement: ast.stmt
    cells: tuple[str, ...]  # the variables, in the order of the frame's cells
    watched: Watched | None = None
    generation: int = 0  # a loop is compiled again after Python has seen more of it
    end: int | None = None  # a position in the statement's block that a region must not pass

    @property
    def number(self) -> int:
        return self.source.outline.numbers[self.statement]

    @property
    def block(self) -> list[ast.stmt]:
        return self.source.outline.positions[self.statement].block

    @property
    def position(self) -> int:
        return self.source.outline.positions[self.statement].place

    @property
    def handled(self) -> bool:
        return self.source.outline.is_handled(self.statement)

    @property
    def repeated(self) -> bool:
        """Whether it is inside a loop that Python runs."""
        return bool(self.source.outline.loops_around(self.statement))

    @property
    def identity(self) -> str:
        """Tells this site from the function's others, in any process."""
        return f"{self.number} {self.cells}" + (f" trips {self.generation}" if self.watched else "")
