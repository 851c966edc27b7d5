"""Brings together the forecast and the history of a function that does not compile whole."""

import itertools
import os
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

from fusile.analysis.line_notes import NO_KERNEL, Line
from fusile.explain.forecast import Event, InPython, Undecided, Unprofitable, Visited
from fusile.explain.heat import UNKNOWN_TRIPS
from fusile.explain.history import History
from fusile.explain.notes import Compiled, Notes, described, merge, name_of, place_name
from fusile.frontends.python import limits
from fusile.frontends.python.liveness import inner_blocks
from fusile.frontends.python.regions import Trace
from fusile.runtime.program import Program

_PYTHON, _REMARKS = "Python: ", ("callout: ", "exit to Python: ")
_INSIDE = " inside it does not compile"
_CONSEQUENCE = "that Python has just made"  # in the reason of a statement that another one holds back


class Obstacle(NamedTuple):
    place: Line
    reason: str
    heat: float  # about how often a call comes to it


class Regional:
    """The notes, regions and obstacles of such a function. What calls have shown overrides the forecast."""

    def __init__(
        self, events: Iterable[Event], history: History, compiled: Callable[[Trace], Compiled]
    ) -> None:
        self.notes, self.regions = Notes(), list[Compiled]()
        self._slight, self._undecided = set[Line](), Notes()
        self._is_uncalled = history.is_empty
        self._heats: dict[Line, float] = {}
        self._reasons: dict[Line, str] = {}
        for event in events:
            self._foresee(event, compiled)
        self._add_history(history)
        self._slight -= self.notes.keys()

    def _warm(self, line: Line, heat: float) -> None:
        self._heats[line] = max(heat, self._heats.get(line, 0))

    def _foresee(self, event: Event, compiled: Callable[[Trace], Compiled]) -> None:
        match event:
            case Trace():
                self.regions.append(compiled(event))
                merge(self.notes, self.regions[-1].notes)
            case InPython():
                merge(self.notes, self._refused(event))
            case Unprofitable(lines):
                self._slight |= lines
            case Undecided(line):
                self._undecided.setdefault(line, [_undecided_note(event)])
            case Visited(line, heat):
                self._warm(line, heat)

    def _refused(self, event: InPython) -> Notes:
        statement, filename, reason, place = event
        line = filename, statement.lineno
        inside = place[0] == filename and statement.lineno <= place[1] <= (statement.end_lineno or 0)
        if place == line or (inside and not inner_blocks(statement)):
            self._reasons.setdefault(line, reason)
            return {line: [_PYTHON + reason]}
        if inside:
            return {line: [f"{_PYTHON}{name_of(place, line)}{_INSIDE}"]}
        self._reasons.setdefault(place, reason)
        self._warm(place, self._heats.get(line, 1))
        return {
            line: [f"{_PYTHON}it calls code that does not compile, at {name_of(place, line)}"],
            place: [_PYTHON + reason],
        }

    def _recorded(self, history: History) -> Iterator[Compiled]:
        """What real calls have shown of regions, loops and helpers, where the forecast did not know it."""
        for variants in history.variants:
            code, is_of_helper = variants.code, history.is_of_helper(variants)
            for record in variants.records:
                is_news = is_of_helper or code.place in self._undecided
                if isinstance(record, Program):
                    if is_news or record.signature.calls_out or record.notes.keys() & self._undecided.keys():
                        yield Compiled(described(record.notes), record.traced)
                elif not is_news or code.site is None or code.site.watched is not None:
                    continue
                elif record.reason == limits.TOO_SLIGHT:
                    self._slight.add(code.place)
                else:
                    loops = len(code.site.source.outline.loops_around(code.site.statement))
                    self._heats.setdefault(code.place, UNKNOWN_TRIPS**loops)
                    refused = InPython(code.site.statement, code.place[0], record.reason, record.place)
                    yield Compiled(self._refused(refused), b"")

    def _add_history(self, history: History) -> None:
        foreseen_slight, self._slight = self._slight, set()
        seen = list(self._recorded(history))
        covered = {line for each in seen for line in each.notes}
        notes = {line: found for line, found in self.notes.items() if line not in covered}
        self.regions = [each for each in self.regions if not each.notes.keys() <= covered]
        self.regions += {frozenset(each.notes): each for each in seen if each.traced}.values()  # the latest
        settled = covered | self._slight
        self._undecided = {line: found for line, found in self._undecided.items() if line not in settled}
        self._slight |= foreseen_slight
        for more in (*(each.notes for each in seen), self._undecided):
            merge(notes, more)
        self.notes = {line: _pruned(found) for line, found in notes.items()}

    def doubt(self, known_heat: float) -> str | None:
        """Advice to make a call, if only that can judge a line that is hotter than any known obstacle."""
        line = max(sorted(self._undecided), key=self._heats.__getitem__, default=None)
        if line is None or self._heats[line] <= known_heat or not self._is_uncalled:
            return None
        advice = "Call the function, and explain it again."
        return f"The loop around {place_name(line)} uses what Python computes. {advice}"

    def hottest(self) -> Obstacle | None:
        """The obstacle that a call comes to most often; the first, if several are as hot."""
        return max(self._obstacles(), key=_weight, default=None)

    def _obstacles(self) -> Iterator[Obstacle]:
        for line, found in sorted(self.notes.items()):
            reasons = [note.partition(": ")[2] for note in found if note.startswith(_REMARKS)]
            if line in self._reasons and any(note.startswith(_PYTHON) for note in found):
                reasons.append(self._reasons[line])
            yield from (Obstacle(line, reason, self._heats.get(line, 1)) for reason in reasons)

    def remarks(self, filename: str) -> Iterator[str]:
        if self._slight:
            lines = _listed(self._slight, filename)
            yield f"Python also runs {lines}, with too little work to gain from compiling."


def _pruned(notes: list[str]) -> list[str]:
    """Without the notes that others contradict. A loop with callouts is compiled, though in no region."""
    is_compiled = any(each.endswith("native loop") for each in notes)
    return [
        each for each in notes if each != NO_KERNEL and not (is_compiled and each.endswith(_INSIDE))
    ] or notes


def _weight(obstacle: Obstacle) -> tuple[bool, float]:
    return _CONSEQUENCE not in obstacle.reason, obstacle.heat


def _undecided_note(event: Undecided) -> str:
    origins = ", ".join(name_of(origin, event.line) for origin in sorted(event.origins))
    outlook = f"; for arrays and numbers {event.outlook}" if event.outlook else ""
    return f"undecided until a call shows the types that come from {origins}{outlook}"


def _listed(lines: set[Line], own: str) -> str:
    """Lines in words, such as "lines 3, 5-7, util.py:12". Those of the file `own` need no name."""
    runs = itertools.groupby(enumerate(sorted(lines)), lambda each: (each[1][0], each[1][1] - each[0]))
    words = []
    for (filename, _), run in runs:
        first, *rest = (number for _, (_, number) in run)
        prefix = f"{os.path.basename(filename)}:" * (filename != own)
        words.append(f"{prefix}{first}-{rest[-1]}" if rest else f"{prefix}{first}")
    return f"line{'s' * (len(lines) > 1)} {', '.join(words)}"
