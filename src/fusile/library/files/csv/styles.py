"""How a file writes its numbers: with decimal points or commas, and with what between the thousands."""

import itertools
import re
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from fusile.library.files.csv.layout import Layout
from fusile.library.frames.schema import FLOATS, NUMBERS

_SPACES = " '\xa0\u202f\u2019"


class Style(NamedTuple):
    """A way of writing numbers. Its patterns suit both Python's and Arrow's regular expressions."""

    decimal: str = "."
    is_certain: bool = False  # so that the other mark can be taken to part thousands

    @property
    def group_marks(self) -> str:
        return _SPACES + ("" if not self.is_certain else "," if self.decimal == "." else ".")

    @property
    def pattern(self) -> str:
        digits, mark = rf"[1-9]\d{{0,2}}(?:[{self.group_marks}]\d{{3}})+|\d+", f"[{self.decimal}]"
        number = rf"(?:(?:{digits})(?:{mark}\d*)?|{mark}\d+)(?:e[-+]?\d+)?"
        return f"(?i)^[ \t]*[-+\u2212]?(?:{number}|nan|inf|infinity)[ \t]*$"

    @staticmethod
    def by_votes(points: int, commas: int) -> "Style":
        return Style("," if commas > points else ".", points + commas > 0)

    @staticmethod
    def of(cells: Iterable[str]) -> "Style":
        return Style.by_votes(*_votes(cells))


def _votes(cells: Iterable[str]) -> tuple[int, int]:
    """How many numbers can be read only with a decimal point, and how many only with a comma."""
    with_point, with_comma = (re.compile(Style(mark, True).pattern, re.ASCII).match for mark in ".,")
    points = commas = 0
    for cell in cells:
        if "." in cell or "," in cell:
            points += bool(with_point(cell) and not with_comma(cell))
            commas += bool(with_comma(cell) and not with_point(cell))
    return points, commas


def ambiguous(layout: Layout) -> str:
    """The pattern of a number such as 1,234. Only semicolons cast doubt on 1.234."""
    marks = ".," if layout.delimiter == ";" else ","
    return f"^[-+\u2212]?[1-9][0-9]{{0,2}}[{marks}][0-9]{{3}}$"


def sample_style(layout: Layout, types: Sequence[str]) -> Style | None:
    """The one style of all the columns, or None if it takes the whole file to tell."""
    if decimal := layout.source.options.decimal:
        return Style(decimal, True)
    if layout.is_plain:
        return Style()
    is_number = [kind in NUMBERS for kind in types]
    cells = [cell for row in layout.sample for cell in itertools.compress(row.cells, is_number)]
    if layout.delimiter != ";" and "," not in "".join(cells):
        return Style()
    points, commas = _votes(cells)
    is_open = not points + commas and ("," in "".join(cells) or not {*types}.isdisjoint(FLOATS))
    return None if is_open or (points and commas) else Style.by_votes(points, commas)
