"""Texts that may define a function whose file has none: what its host keeps of the code that it was given.

Nothing says which of them is the right one, so the caller compiles each and compares the bytecode.
"""

import ast
import contextlib
import importlib.util
import itertools
import linecache
import os
import re
import stat
import sys
import textwrap
import types
import warnings
from collections.abc import Iterator
from typing import Any

_MOST_LINES = 5000  # of a prompt's history


def candidates(code: types.CodeType) -> Iterator[str]:
    """The texts that may define this code, the latest first."""
    name = code.co_filename
    texts = itertools.chain(
        _registered(code),
        _of_magics() if name.startswith("<") else (),
        _of_command_line() if name == "<string>" else (),
        _of_standard_input() if name == "<stdin>" else (),
        _of_prompt(code) if name in ("<stdin>", "<console>") else (),
    )
    return (text for text in texts if _may_start(text.split("\n")[code.co_firstlineno - 1 :], code))


def _may_start(lines: list[str], code: types.CodeType) -> bool:
    first = lines[0] if lines else ""
    return first.lstrip().startswith("@") or code.co_name.strip("<>") in first


def _registered(code: types.CodeType) -> Iterator[str]:
    """The text that `linecache` has for this code.

    Since 3.13 it keeps a prompt's input by code, not by name.
    """
    if (lines_of := getattr(linecache, "_getlines_from_code", None)) is not None:
        yield "".join(lines_of(code))


def parsed(text: str) -> ast.Module | None:
    """None if it is not Python. It shows no warnings, since the user has seen those."""
    with (
        warnings.catch_warnings(action="ignore"),
        contextlib.suppress(SyntaxError, ValueError, RecursionError),
    ):
        return ast.parse(text)
    return None


def _of_magics() -> Iterator[str]:
    """The bodies of IPython's magics.

    It turns a `%%time` cell into a call with the cell's text as an argument.
    """
    shell: Any = getattr(sys.modules.get("IPython"), "get_ipython", lambda: None)()
    pending = list(shell.history_manager.input_hist_parsed) if shell and shell.history_manager else []
    while pending:
        tree = parsed(cell) if "_magic(" in (cell := pending.pop()) else None
        for node in ast.walk(tree) if tree else ():
            match node:
                case ast.Call(
                    ast.Attribute(_, "run_cell_magic" | "run_line_magic"), [*_, ast.Constant(str(body))]
                ):
                    pending.append(text := shell.transform_cell(body))  # which may be a magic in turn
                    yield text


def _of_command_line() -> Iterator[str]:
    for before, argument in itertools.pairwise(sys.orig_argv):
        if attached := re.match(r"-[A-Za-z]*?c(.+)", argument, re.DOTALL):
            yield attached[1]
        elif re.fullmatch(r"-[A-Za-z]*c", before):
            yield from (argument, textwrap.dedent(argument))  # as Python 3.14 runs it


def _of_standard_input() -> Iterator[str]:
    """The script of `python < script.py`. What came through a pipe is gone."""
    with contextlib.suppress(OSError, SyntaxError, ValueError):
        if stat.S_ISREG((found := os.fstat(0)).st_mode):
            position = os.lseek(0, 0, os.SEEK_CUR)  # Windows has no `pread`
            os.lseek(0, 0, os.SEEK_SET)
            data = os.read(0, found.st_size)
            os.lseek(0, position, os.SEEK_SET)
            yield importlib.util.decode_source(data)


def _of_prompt(code: types.CodeType) -> Iterator[str]:
    """Statements from a prompt's history, which leaves out empty lines.

    A prompt compiles each from line 1.
    """
    if (readline := sys.modules.get("readline")) is None:
        return
    count = readline.get_current_history_length()
    items = (readline.get_history_item(number + 1) for number in range(max(0, count - _MOST_LINES), count))
    lines = [line for item in items if item for line in item.split("\n")]
    starts = [number for number, line in enumerate(lines) if line[:1].strip()]
    for start in reversed(starts):
        if _may_start(lines[start + code.co_firstlineno - 1 :], code):
            # A decorator, an `else` or a closing bracket starts a line too.
            ends = [*(each for each in starts if each >= start + code.co_firstlineno), len(lines)]
            texts = ("\n".join(lines[start:end]) + "\n" for end in ends[:20])
            yield from itertools.islice(filter(parsed, texts), 1)
