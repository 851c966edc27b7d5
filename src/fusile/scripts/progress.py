"""A line on the terminal that says where a long run is. It is wiped before anything else is written."""

import contextlib
import itertools
import os
import sys
import threading
import time
import traceback
from collections.abc import Iterator
from typing import Any, TextIO

from fusile.library.scripts.timing import PHASES
from fusile.scripts.running import position_in

_QUIET_SECONDS, _SECONDS_BETWEEN_FRAMES = 2.0, 0.2


class _Line:
    def __init__(self, terminal: TextIO) -> None:
        self.terminal, self.lock = terminal, threading.RLock()
        self.width = 0  # of what is shown
        self.at_margin = True  # the cursor is, so that no output would be overwritten

    def show(self, text: str) -> None:
        with self.lock:
            if self.at_margin and (text or self.width):
                self.terminal.write(f"\r{text:{self.width}}" + ("" if text else "\r"))
                self.terminal.flush()
                self.width = len(text)


class _Shared:
    """A stream that goes to the same terminal."""

    def __init__(self, stream: TextIO, line: _Line) -> None:
        self._stream, self._line = stream, line

    def write(self, text: str) -> int:
        with self._line.lock:
            self._line.show("")
            self._line.at_margin = text.endswith("\n") if text else self._line.at_margin
            return self._stream.write(text)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)


@contextlib.contextmanager
def showing_progress(script: str) -> Iterator[None]:
    if not sys.stderr.isatty():
        yield
        return
    streams, line, done = (sys.stdout, sys.stderr), _Line(sys.stderr), threading.Event()
    sys.stdout, sys.stderr = (_Shared(each, line) if each.isatty() else each for each in streams)
    painter = threading.Thread(target=_paint, args=(line, script, threading.get_ident(), done), daemon=True)
    painter.start()
    try:
        yield
    finally:
        done.set()
        painter.join()
        line.show("")
        sys.stdout, sys.stderr = streams


def _paint(line: _Line, script: str, thread: int, done: threading.Event) -> None:
    start = time.monotonic()
    done.wait(_QUIET_SECONDS)
    with contextlib.suppress(OSError):
        for mark in itertools.cycle("|/-\\"):
            if done.is_set():
                return
            position = position_in(traceback.walk_stack(sys._current_frames()[thread]))
            place = script if position is None else f"{position.filename}:{position.line}"
            minutes, seconds = divmod(int(time.monotonic() - start), 60)
            doing = "running" if PHASES.account == "execution" else "compiling"
            text = f"{mark} {minutes}:{seconds:02} {doing} {place}"
            line.show(text[: (os.get_terminal_size(line.terminal.fileno()).columns or 80) - 1])
            done.wait(_SECONDS_BETWEEN_FRAMES)
