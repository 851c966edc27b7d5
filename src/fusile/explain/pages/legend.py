"""Gives each step the number and the colour that it has throughout a page."""

from collections.abc import Mapping
from xml.etree.ElementTree import Element

from fusile.explain.pages.markup import tag
from fusile.runtime.profile import Line, Step

_COLOURS = "#3b82f6 #10a37f #a855f7 #e5487f #0ea5c6 #84a813 #e2553b #6366f1 #c2843a".split()  # noqa: SIM905
LIBRARY, PYTHON = "#7c8aa0", "#e0a100"


def colour_of_words(words: str) -> str | None:
    """The colour for a step's name or a note that is about Python or a library; None for compiled code."""
    if words.startswith(("Python", "NumPy", "undecided")):
        return PYTHON
    return LIBRARY if words.startswith("library call") else None


class Legend:
    def __init__(self, sizes: Mapping[Step, int]) -> None:
        """`sizes` are the bytes that each step moves."""
        self._numbers = {step: number for number, step in enumerate(sizes, 1)}
        self._colours: dict[str, str] = {}
        self._on_line: dict[Line, list[Step]] = {}
        for step in self._numbers:
            if colour_of_words(step.name) is None:
                self._colours.setdefault(step.title, _COLOURS[len(self._colours) % len(_COLOURS)])
        for step in sorted(sizes, key=sizes.__getitem__, reverse=True):
            for line in step.lines:
                self._on_line.setdefault(line, []).append(step)

    def number(self, step: Step) -> str:
        return str(self._numbers[step])

    def colour(self, step: Step) -> str:
        return colour_of_words(step.name) or self._colours[step.title]

    def steps_on(self, line: Line) -> list[Step]:
        """The steps that compute a line, the largest first."""
        return self._on_line.get(line, [])

    def badge(self, step: Step) -> Element:
        return tag("span.badge", self.number(step), style=f"--hue:{self.colour(step)}")
