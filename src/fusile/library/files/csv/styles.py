"""How a file writes its numbers: with decimal points or commas, and with what between the thousands."""

import re
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from fusile.library.files.csv.layout import Layout

_SPACES = " '\xa0\u202f\u2019"


class Style(NamedTuple):
    """Its patterns suit both Python and Arrow."""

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


def ambiguous(layout: Layout) -> str:
    """The pattern of a number such as 1,234. Only semicolons cast doubt on 1.234."""
    marks = ".," if layout.delimiter == ";" else ","
    return f"^[-+\u2212]?[1-9][0-9]{{0,2}}[{marks}][0-9]{{3}}$"


def style_of(layout: Layout, cells: Iterable[str]) -> Style:
    """Goes by the numbers that can be read in only one way."""
    if decimal := layout.source.options.decimal:
        return Style(decimal, True)
    with_point, with_comma = (re.compile(Style(mark, True).pattern, re.ASCII).match for mark in ".,")
    points = commas = 0
    for cell in cells:
        points += bool("." in cell and with_point(cell) and not with_comma(cell))
        commas += bool("," in cell and with_comma(cell) and not with_point(cell))
    if commas > points and not (points and layout.delimiter == ","):
        return Style(",", True)
    return Style(".", points > 0)


def sample_style(layout: Layout, types: Sequence[str | None]) -> Style | None:
    """None if it takes the whole file to tell."""
    if layout.is_plain:
        return style_of(layout, ())
    cells = [cell for row in layout.sample for cell, kind in zip(row.cells, types) if kind != "str"]
    style = style_of(layout, cells)
    return style if style.is_certain or not any(map(re.compile(ambiguous(layout)).match, cells)) else None
