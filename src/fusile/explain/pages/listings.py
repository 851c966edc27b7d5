"""Chooses the lines of source that an explanation shows."""

import ast
import linecache
import types
from collections.abc import Collection

from fusile.explain.pages.findings import Listing
from fusile.frontends.python.source import MODEL, NoSource, found_text, source_of
from fusile.library.scripts.sources import Sources
from fusile.runtime.profile import Line

_NEAR = 3  # lines


def listings_of(function: types.FunctionType, noted: Collection[Line]) -> list[Listing]:
    """The function itself, and then each helper that has a noted line."""
    function = function.__globals__.get(MODEL, function)
    code = function.__code__
    own = _span(function)
    others: dict[str, set[int]] = {}
    for filename, number in sorted(noted):
        if filename != code.co_filename or number not in own:
            others.setdefault(filename, set()).add(number)
    listings = [_listing(code.co_filename, code.co_filename, own, source_of(function).text)] if own else []
    for filename, numbers in others.items():
        text = "".join(linecache.getlines(filename)) or found_text(filename)
        shown = _with_their_functions(text, numbers) - set(own if filename == code.co_filename else ())
        listings.append(_listing(f"Helpers in {filename}", filename, shown, text))
    return listings


def script_listings(sources: Sources, path: str, noted: Collection[Line]) -> list[Listing]:
    """The whole script, and what lies near the noted lines of the files that it imports."""
    listings = []
    for filename in dict.fromkeys([path, *sorted(filename for filename, _ in noted)]):
        near = {line + step for name, line in noted if name == filename for step in range(-_NEAR, _NEAR + 1)}
        lines = enumerate(sources.texts.get(filename, "").removesuffix("\n").split("\n"), 1)
        shown = {number: text.rstrip() for number, text in lines if filename == path or number in near}
        listings.append(Listing(filename, filename, shown))
    return listings


def _span(function: types.FunctionType) -> range:
    try:
        return range(function.__code__.co_firstlineno, (source_of(function).node.end_lineno or 0) + 1)
    except NoSource:
        return range(0)


def _listing(heading: str, filename: str, numbers: Collection[int], text: str) -> Listing:
    lines = dict(enumerate(text.split("\n"), 1))
    return Listing(heading, filename, {n: lines.get(n, "").rstrip() for n in sorted(numbers)})


def _with_their_functions(text: str, numbers: set[int]) -> set[int]:
    try:
        tree = ast.parse(text)
    except (SyntaxError, ValueError, RecursionError):  # the file has changed, or is a notebook's cell
        return numbers
    definitions = (node for node in ast.walk(tree) if isinstance(node, ast.FunctionDef))
    spans = [range(node.lineno, (node.end_lineno or 0) + 1) for node in definitions]
    return numbers.union(*(min((s for s in spans if n in s), key=len, default=()) for n in numbers))
