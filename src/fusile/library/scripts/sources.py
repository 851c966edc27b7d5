"""Reads files for a front end, and remembers what it saw, which is what the stored program depends on."""

import contextlib
import hashlib
import os
from collections.abc import Callable, Mapping
from typing import Any, TypeAlias, TypeVar

from fusile.errors import Position, ScriptError

T = TypeVar("T")
Question: TypeAlias = tuple[Callable[[str], Any], str]  # a function of the module's top level, and a path


class Sources:
    def __init__(self, texts: Mapping[str, str] | None = None) -> None:
        """`texts` stand in for files of those names."""
        self.texts = dict(texts or {})
        self.seen: dict[Question, bytes] = {}

    def probe(self, question: Callable[[str], T], path: str) -> T:
        """`question(path)`. A stored program is used only while the answer has the same `repr`."""
        try:
            answer = question(path)
        except Exception as error:
            self.seen[question, path] = _digest(type(error))
            raise
        self.seen[question, path] = _digest(answer)
        return answer

    def text(self, path: str) -> str:
        """Without a byte-order mark, and with line feeds alone. Raises `OSError` or `ScriptError`."""
        if path not in self.texts:
            self.texts[path] = self.probe(read_text, path)
        return self.texts[path]

    def is_file(self, path: str) -> bool:
        return self.probe(os.path.isfile, path)

    def names_in(self, folder: str) -> list[str]:
        return self.probe(_sorted_names, folder)

    def real_path(self, path: str) -> str:
        return self.probe(os.path.realpath, path)

    def still_answer(self, seen: Mapping[Question, bytes]) -> bool:
        for (question, path), digest in seen.items():
            if (question, path) not in self.seen:
                with contextlib.suppress(Exception):
                    self.text(path) if question is read_text else self.probe(question, path)
            if self.seen.get((question, path)) != digest:
                return False
        return True

    def line(self, position: Position) -> str | None:
        lines = self.texts.get(position.filename, "").split("\n")
        return (
            lines[position.line - 1]
            if position.filename in self.texts and 0 < position.line <= len(lines)
            else None
        )


def normalised(text: str) -> str:
    return text.removeprefix("\ufeff").replace("\r\n", "\n")


def read_text(path: str) -> str:
    with open(path, "rb") as file:
        data = file.read()
    try:
        return normalised(data.decode("utf-16" if data[:2] in (b"\xff\xfe", b"\xfe\xff") else "utf-8"))
    except UnicodeDecodeError as error:
        before = data[: error.start]
        position = Position(path, before.count(b"\n") + 1, len(before.rpartition(b"\n")[2]) + 1)
        raise ScriptError("the file is not UTF-8 text", ScriptError.PARSING, position) from None


def read_json(path: str, title: str) -> Any:
    import json  # most runs need no JSON

    try:
        text = read_text(path)
        return json.loads(text)
    except json.JSONDecodeError as cause:
        position = Position(path, cause.lineno, cause.colno)
        error = ScriptError(f"the {title} is not valid JSON: {cause.msg}", ScriptError.PARSING, position)
        error.source_line = text.split("\n")[cause.lineno - 1]
        raise error from None
    except (OSError, ValueError, RecursionError) as cause:
        reason = cause.strerror if isinstance(cause, OSError) else "it is too deeply nested or too long"
        raise ScriptError(f"cannot read the {title} {path}: {reason}", ScriptError.PARSING) from None


def _sorted_names(folder: str) -> list[str]:
    return sorted(os.listdir(folder))


def _digest(answer: object) -> bytes:
    return hashlib.blake2b(ascii(answer).encode(), digest_size=16).digest()
