"""What an explanation says beside each line of source."""

import os
from collections.abc import Sequence
from typing import Any, NamedTuple, TypeAlias

from fusile.analysis.line_notes import NO_KERNEL, Line

Notes: TypeAlias = dict[Line, list[str]]


class Compiled(NamedTuple):
    notes: Notes
    traced: bytes  # a snapshot of the IR; empty where Python runs the code


def described(notes: Notes) -> Notes:
    """The notes, in which each kernel also says which other lines it computes."""

    def describe(note: str, line: Line) -> str:
        others = [other for other, found in sorted(notes.items()) if note in found and other != line]
        if not note.startswith("kernel") or not others:
            return note
        return f"{note}, shared with {', '.join(name_of(other, line) for other in others)}"

    return {line: [describe(note, line) for note in found] or [NO_KERNEL] for line, found in notes.items()}


def place_name(place: Sequence[Any]) -> str:
    return f"{os.path.basename(place[0])}:{place[1]}"


def name_of(line: Line, seen_from: Line) -> str:
    return f"line {line[1]}" if line[0] == seen_from[0] else place_name(line)


def merge(notes: Notes, more: Notes) -> None:
    for line, found in more.items():
        notes[line] = list(dict.fromkeys([*notes.get(line, []), *found]))
