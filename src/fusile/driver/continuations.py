"""Finishes in Python what a program has left undone.

A *continuation* is a fragment that does the rest of one frame. From inside a loop, it makes the rest of the
trip, and then offers the other trips to the loop's runner. After `h(i)`:

    for i in range(n):               for _ in (None,):
        a[i] = f(i)                      b[i] = done * g(i)
        b[i] = h(i) * g(i)    ->     else:
    return b                             for i in trips: ...
                                     return b
"""

import ast
import copy
import functools
import inspect
import types
from collections.abc import Callable
from typing import Any

from fusile.driver.callouts import raise_as_in_a_frame
from fusile.driver.rewriting import Rewriter
from fusile.driver.templates import Signal, code_like, expression, statements
from fusile.frontends.python import rewritten
from fusile.frontends.python.liveness import inner_blocks, used
from fusile.frontends.python.outline import Loop
from fusile.frontends.python.sites import CONTINUED, EXHAUSTED, RESULT, RETURNED
from fusile.frontends.python.source import Source, source_of
from fusile.runtime.suspension import (
    DONE,
    HELD,
    LEAVING,
    MADE,
    OUTCOME,
    RUNNING,
    TRIPS,
    Comprehension,
    Frame,
    Point,
    Suspension,
    closed,
)


def resume(suspension: Suspension, rewriter_for: Callable[[Frame], Rewriter]) -> Any:
    """Finishes the suspended frames, from the innermost.

    It does not recurse, so their depth does not matter.
    """
    frames, outcome = suspension.frames[::-1], _raising(suspension.error)
    for generator in suspension.generators:
        generator.items = _finish(generator.frame, outcome, rewriter_for)
    suspension.frames, suspension.error, suspension.generators = [], None, ()
    while len(frames) > 1:
        try:
            outcome = [_finish(frames.pop(), outcome, rewriter_for)].pop
        except BaseException as error:
            outcome = _raising(error)
    return _finish(frames.pop(), outcome, rewriter_for)


def _raising(error: BaseException | None) -> Callable[[], Any]:
    """A function that raises the error.

    It does so through a finished generator, which adds no line to the traceback.
    """
    finished = (None for _ in ())
    finished.close()
    return functools.partial(finished.throw, error or SystemError)


def _finish(frame: Frame, outcome: Callable[[], Any], rewriter_for: Callable[[Frame], Rewriter]) -> Any:
    """Runs the rest of one frame, and gives the function's result or a site's signal.

    `outcome` returns or raises what the interrupted call did.
    """
    point, function, cells, extras = frame
    is_site = point.site is not None
    if isinstance(function, Comprehension):
        outer = frozenset[str]().union(*(names for names, _ in function.scopes))
        rewriter = _for_comprehension(function.owner.__code__, function.span, outer, point.text)
        function = closed(rewriter.code, function.owner, function.scopes)
    elif function.__code__.co_flags & inspect.CO_GENERATOR and not is_site:
        rewriter = _for_generator(function.__code__, source_of(function, text=point.text))
    else:
        rewriter = rewriter_for(frame)
    names, source = rewriter.split.cells, rewriter.split.source if is_site else rewriter.source
    is_generator = source.is_generator and not is_site

    def write() -> tuple[tuple[str, ...], list[ast.stmt]]:
        start = statements("yield from ()" * is_generator, source.node)
        return (OUTCOME, *point.extras), start + _Rest(source, point).block()

    fragment = rewriter.fragment(point[:-1], write)
    extras = tuple(
        outcome() if each is RUNNING and name.startswith(TRIPS) else each
        for name, each in zip(point.extras, extras)
    )
    cells = cells if is_site else tuple(cells[name] for name in names)
    try:
        signal = rewriter.bind(fragment, function, cells)(outcome, *extras)
    except NameError as error:
        raise_as_in_a_frame(error, names)
        raise
    if is_site or is_generator:
        return signal
    if MADE in point.extras:
        return extras[point.extras.index(MADE)]
    return cells[names.index(RESULT)].cell_contents if signal == RETURNED else None


@functools.lru_cache(maxsize=256)
def _for_comprehension(
    owner: types.CodeType, span: tuple[int | None, ...], outer: frozenset[str], text: str
) -> Rewriter:
    source = rewritten.comprehension_at(span, owner.co_filename, text)
    free = sorted((used(source.node) - source.locals) & {*outer, *owner.co_freevars})
    return Rewriter(code_like(owner, source.node.args, [], free).replace(co_name=source.name), source, None)


@functools.lru_cache(maxsize=256)
def _for_generator(code: types.CodeType, source: Source) -> Rewriter:
    return Rewriter(code, rewritten.without_yield_from(source), None)


class _Rest:
    """Writes the statements that remain to be run after a point."""

    def __init__(self, source: Source, point: Point) -> None:
        self._outline, self._point = source.outline, point
        self._root = None if point.site is None else self._outline.statements[point.site]
        self._root_loop = self._root if point.end is None else None

    def block(self) -> list[ast.stmt]:
        node = self._outline.statements[self._point.statement]
        top = self._root and self._outline.positions[self._root].block
        body = self._interrupted(node)
        while node is not self._root_loop:
            block, place, parent = self._outline.positions[node]
            end = self._point.end if block is top else None
            body = body + (self._leaving(node) or block[place + 1 : end]) or statements("pass", node)
            if block is top:
                return [*body, Signal.of(end, node)]
            if parent is None:
                return body
            body, node = self._inside(parent, block, body), parent
        return [*body, Signal.of(CONTINUED, node)]

    def _leaving(self, node: ast.stmt) -> list[ast.stmt]:
        """The `break`, `continue` or `return` that a `finally` or a `with` was holding up."""
        prefix = f"{LEAVING}{self._outline.numbers[node]}_"
        name = next((each for each in self._point.extras if each.startswith(prefix)), "")
        return statements(name.removeprefix(prefix).replace("return", f"return {name}"), node)

    def _inside(self, node: ast.stmt, block: list[ast.stmt], rest: list[ast.stmt]) -> list[ast.stmt]:
        """The rest of a compound statement, given that of one of its blocks."""
        number = self._outline.numbers[node]
        if isinstance(node, Loop) and block is node.body and node is not self._root_loop:
            trips = copy.copy(node)
            if isinstance(trips, ast.For):
                name = f"{TRIPS}{number}"
                trips.iter = expression(
                    name if name in self._point.extras else f"{HELD}.pop({number})", _beside(node)
                )
            return statements(
                "for _fusile_once in (None,):\n REST\nelse:\n TRIPS", _beside(node), REST=rest, TRIPS=[trips]
            )
        if isinstance(node, ast.Try) and block is node.body:
            return [ast.copy_location(ast.Try(rest, node.handlers, node.orelse, node.finalbody), node)]
        if isinstance(node, ast.Try) and node.finalbody and block is not node.finalbody:
            return [ast.copy_location(ast.Try(rest, [], [], node.finalbody), node)]
        if isinstance(node, ast.With):
            return statements(f"with {HELD}.pop({number}):\n REST", node, REST=rest)
        return rest

    def _interrupted(self, node: ast.stmt) -> list[ast.stmt]:
        """The statement, with values in place of the parts that are done."""
        point = self._point
        if point.when != "at":
            return statements(f"{OUTCOME}()" if point.when == "raising" else "", _beside(node))
        parts = list(ast.walk(node))
        done = {parts[int(name.removeprefix(DONE))]: name for name in point.extras if name.startswith(DONE)}
        done |= {} if point.call is None else {parts[point.call]: f"{OUTCOME}()"}
        blocks = set(map(id, inner_blocks(node)))

        def rest_of(part: Any) -> Any:
            if isinstance(part, list):
                return part if id(part) in blocks else list(map(rest_of, part))
            if not isinstance(part, ast.AST):
                return part
            if part not in done:
                return with_rest_inside(part)
            if isinstance(getattr(part, "ctx", None), ast.Store):
                return ast.copy_location(ast.Name("_fusile_assigned", ast.Store()), part)
            return expression(done[part], _beside(part))

        def with_rest_inside(part: ast.AST) -> Any:
            result = copy.copy(part)
            for name, value in ast.iter_fields(part):
                setattr(result, name, rest_of(value))
            return result

        match node:
            case ast.AugAssign(target, operator, value) if target in done or node in done:
                name = done.get(node) or done[target]
                update = ast.AugAssign(ast.Name(name, ast.Store()), operator, rest_of(value))
                store = ast.Assign([with_rest_inside(target)], expression(name, node))
                steps: list[ast.stmt] = [store] if node in done else [update, store]
                return [ast.fix_missing_locations(ast.copy_location(step, node)) for step in steps]
            case ast.While(test, body, orelse):  # Python makes this trip, or the loop might never get past it
                ended: list[ast.stmt] = [Signal.of(EXHAUSTED, node)] if node is self._root_loop else orelse
                return [ast.copy_location(ast.If(rest_of(test), self._inside(node, body, body), ended), node)]
        return [with_rest_inside(node)] if done else [node]


def _beside(node: Any) -> ast.stmt:
    """A location on the node's line, with a span that matches no hook."""
    return ast.Pass(lineno=node.lineno, col_offset=0, end_lineno=node.lineno, end_col_offset=0)
