"""Errors of a host program that is partly Python: where each arose, and how a failed check becomes one."""

from collections.abc import Sequence
from typing import Any, NoReturn

from fusile.errors import Position, ScriptError
from fusile.runtime.finish import Failure

_POSITION = "fusile_position"


def fail(finish: Any, leaves: Sequence[Any], position: Position | None = None) -> NoReturn:
    """Take the exit that has this `finish`."""
    if isinstance(finish, Failure):
        raise ScriptError(finish.message.format(*leaves) or finish.exception, position=position)
    try:
        finish(*leaves)
    except Exception as error:
        note_position(error, position)
        raise
    raise SystemError("a failed check raised nothing")


def note_position(error: BaseException, position: Position | None) -> None:
    """The first note stays, because it is the innermost."""
    vars(error).setdefault(_POSITION, position)


def noted_position(error: BaseException) -> Position | None:
    position: Position | None = vars(error).get(_POSITION)
    return position
