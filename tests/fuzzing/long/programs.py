"""A long program is a module with `program` and `arguments`, which also gives the globals their values."""

import ast
import contextlib
import hashlib
import linecache
import sys
import traceback
import tracemalloc
import types
import warnings
from dataclasses import dataclass, replace

import numpy as np

from fuzzing.long import idioms
from fuzzing.long.writer import Writer

SIZES = 12, 31  # of the calls
STATEMENTS = range(10, 61)
_LENGTHS = [10] * 4 + [14] * 4 + [20] * 3 + [28, 28, 38, 52]  # compiling takes time in proportion
_MOST_STEPS, _MOST_REPAIRS = 30_000, 6
_MOST_BYTES = 1 << 20  # through an alias, a list or a number may double with each step
_LEAST_SHARE_RUN = 0.8  # of the statements
_NOT_RUN = ast.FunctionDef, ast.Global, ast.Nonlocal


class TooLong(BaseException):
    """It may never end."""


@contextlib.contextmanager
def each_line(filename, action):
    """Calls `action` with each line of that file, before Python runs it."""

    def on_line(frame, event, _):
        if event == "line":
            action(frame.f_lineno)
        return on_line

    before = sys.gettrace()
    sys.settrace(lambda frame, *_: on_line if frame.f_code.co_filename == filename else None)
    try:
        yield
    finally:
        sys.settrace(before)


@contextlib.contextmanager
def _counting_memory():
    tracemalloc.start()
    try:
        yield
    finally:
        tracemalloc.stop()


def _blocks(tree):
    for node in ast.walk(tree):
        for name in "body", "orelse", "finalbody":
            if isinstance(block := getattr(node, name, None), list) and block:
                yield block


@dataclass(frozen=True, repr=False)
class LongProgram:
    source: str
    script: str | None = None  # for the first loop of the function `nest`

    @property
    def digest(self):
        return hashlib.sha256(self.source.encode()).hexdigest()[:12]

    @property
    def schedule(self):
        lines = enumerate(self.source.splitlines(), 1)
        line = next((number + 1 for number, text in lines if text.startswith("def nest(")), None)
        return self.script.replace("@loop_2", f"@loop_{line}") if self.script and line else None

    def _written(self, tree):
        """The functions that were drawn, rather than taken as they are."""
        functions = (each for each in tree.body if isinstance(each, ast.FunctionDef))
        return [each for each in functions if each.name not in ("arguments", *idioms.DEFINITIONS)]

    def lines(self):
        """Of the statements that were drawn."""
        nodes = (node for each in self._written(ast.parse(self.source)) for node in ast.walk(each))
        return {
            node.lineno for node in nodes if isinstance(node, ast.stmt) and not isinstance(node, _NOT_RUN)
        }

    def module(self):
        module, lines = types.ModuleType(f"long_{self.digest}"), self.source.splitlines(keepends=True)
        module.__file__ = filename = f"<program {self.digest}>"
        linecache.cache[filename] = len(self.source), None, lines, filename
        exec(compile(self.source, filename, "exec"), vars(module))
        return module

    def try_in_python(self):
        """The first error that escapes from a call, if any, and the lines that have run. Raises `TooLong`."""
        module, steps, lines = self.module(), iter(range(_MOST_STEPS)), set()

        def count(line):
            lines.add(line)
            if next(steps, None) is None or tracemalloc.get_traced_memory()[0] > _MOST_BYTES:
                raise TooLong

        with warnings.catch_warnings(action="ignore"), np.errstate(all="ignore"):
            for arguments in (list(module.arguments(size)) for size in SIZES):
                try:
                    with _counting_memory(), each_line(module.__file__, count):
                        module.program(*arguments)
                except Exception as error:
                    return error, lines
        return None, lines

    def _with(self, tree):
        return replace(self, source=ast.unparse(tree) + "\n")

    def without_cause_of(self, error):
        tree = ast.parse(self.source)
        lines = [line for _, line in traceback.walk_tb(error.__traceback__)][1:]
        blocks = [block for each in self._written(tree) for block in _blocks(each)]
        places = {node.lineno: (block, place) for block in blocks for place, node in enumerate(block)}
        block, place = next(places[line] for line in reversed(lines) if line in places)
        block[place : place + 1] = [ast.Return(ast.Constant(0))] * isinstance(block[place], ast.Return)
        block += [ast.Pass()] * (not block)
        return self._with(tree)

    def smaller(self):
        """With a statement less, or with a part of a statement or an expression in its place."""
        tree = ast.parse(self.source)
        for block in list(_blocks(tree)):
            for place, node in reversed(list(enumerate(block))):
                is_definition = isinstance(node, ast.FunctionDef | ast.ClassDef)
                if isinstance(node, ast.Import | ast.ImportFrom | ast.Pass | ast.Global):
                    continue
                before = list(block)
                for rest in [], *([getattr(node, "body", None)] * (not is_definition)):
                    if rest is not None:
                        block[:] = [*before[:place], *rest, *before[place + 1 :]] or [ast.Pass()]
                        yield self._with(tree)
                block[:] = before
        for parent in [node for each in self._written(tree) for node in ast.walk(each)]:
            for name, node in ast.iter_fields(parent):
                if isinstance(node, ast.BinOp | ast.IfExp | ast.Call | ast.BoolOp):
                    for part in [*ast.iter_child_nodes(node)][isinstance(node, ast.Call) :]:
                        if isinstance(part, ast.expr):
                            setattr(parent, name, part)
                            yield self._with(tree)
                    setattr(parent, name, node)
                elif isinstance(parent, ast.Return) and isinstance(node, ast.List):
                    for place, item in enumerate(list(node.elts)):
                        del node.elts[place]
                        yield self._with(tree)
                        node.elts.insert(place, item)

    def is_sound(self):
        """Whether it ends, and has all that it names."""
        try:
            return not isinstance(self.try_in_python()[0], NameError) and callable(self.module().program)
        except (Exception, TooLong):
            return False

    def __repr__(self):
        return f"\n# for n in {SIZES}: program(*arguments(n))\n{self.source}{self.schedule or ''}"


def draw(choices):
    """One in eight may end in an error. In the others, each statement that lets one escape is taken out."""
    length, may_raise = choices.pick(_LENGTHS), choices.one_in(8)
    while True:
        writer = Writer(choices, length)
        program = LongProgram(ast.unparse(ast.parse(writer.module())) + "\n", writer.schedule)
        with contextlib.suppress(TooLong):
            for _ in range(_MOST_REPAIRS):
                (error, run), lines = program.try_in_python(), program.lines()
                if error is not None and (not may_raise or isinstance(error, NameError)):
                    program = program.without_cause_of(error)
                elif len(lines) in STATEMENTS and len(run & lines) >= _LEAST_SHARE_RUN * len(lines):
                    return program
                else:
                    break
