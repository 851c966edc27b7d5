"""What is asked of a trace, and what earlier attempts at it have found out.

The tracer never takes anything back. Where it finds that a statement needs a callout, or that a helper must
be called, it notes that in the plan and starts again, which costs little beside the stages that follow.
"""

from __future__ import annotations

import ast
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from fusile.frontends.python.heap.kinds import Knowledge
from fusile.frontends.python.sites import Site
from fusile.frontends.python.source import Source
from fusile.options import Options
from fusile.runtime.program import Earlier
from fusile.runtime.suspension import PythonFunction


class Request(NamedTuple):
    function: PythonFunction
    site: Site | None  # None for the whole function
    args: Sequence[Any]
    kwargs: dict[str, Any]
    earlier: Earlier
    options: Options
    native: bool  # the host program will be machine code
    takes_callee: bool = False  # the first argument is the function to run, which has `function`'s code
    standalone: bool = False  # it is for an exported library, which has none of NumPy's routines
    for_python: bool = True  # Python gets its results, and so could tell an object from a copy


@dataclass
class Plan:
    options: Options  # a decorated helper may have made them stricter
    end: int | None = None  # the position in its block at which a region ends
    # These three map statements to the reason why Python runs them. For `headers`, it runs only the header.
    headers: dict[ast.stmt, str] = field(default_factory=dict)
    callouts: dict[ast.stmt, str] = field(default_factory=dict)
    traps: dict[ast.stmt, str] = field(default_factory=dict)  # statements that are an exit
    waiting: set[ast.stmt] = field(default_factory=set)  # loops that test what Python may change meanwhile
    python_handlers: set[ast.stmt] = field(default_factory=set)  # each `try` whose handlers are not compiled
    aperiodic: set[ast.stmt] = field(default_factory=set)  # loops that only seemed to have a period
    untiled: set[ast.stmt] = field(default_factory=set)  # independent loops that Python may have to finish
    called: set[Source] = field(default_factory=set)  # functions that are not inlined
    uncallable: dict[Source, str] = field(default_factory=dict)  # functions that must be inlined, and why
    may_trap: bool = False
    knowledge: Knowledge = field(default_factory=Knowledge)
    general: set[ast.expr] = field(default_factory=set)  # comprehensions that need frames of their own
    unstorable: set[Hashable] = field(default_factory=set)  # sites of tuples that the heap cannot hold
    left_to_python: set[Hashable] = field(default_factory=set)  # alternatives of unions that take an exit


class Retrace(Exception):
    """The plan has changed, so tracing must start again."""
