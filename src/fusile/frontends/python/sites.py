"""The places in a function where a compiled region may start."""

import ast
from dataclasses import dataclass

from fusile.frontends.python.source import Source

RETURNED = 2**30  # as the position of the next statement: the region has returned from the function


@dataclass(frozen=True, eq=False)
class Site:
    number: int
    source: Source
    block: list[ast.stmt]
    position: int
    cells: tuple[str, ...]  # the variables, in the order of the frame's cells
    result: str  # the variable among them that takes a returned value
    handled: bool  # inside `try` or `with`
    in_loop: bool
