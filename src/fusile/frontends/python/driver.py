"""Rewrites a function so that Python runs whatever lies between its compiled regions.

Every local becomes a cell, and each statement is first offered to a *site*, which may run it and any
number of those after it natively:

    at = 0
    if at <= 0 and (site0 is None or (at := site0(cells)) <= 0): statement0
    if at <= 1 and (site1 is None or (at := site1(cells)) <= 1): statement1
    if at == RETURNED: return result

A site that declines is set to None. A loop in which no site compiles goes on in an untouched copy.
"""

import ast
import itertools
import types
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from fusile.frontends.python.liveness import inner_blocks
from fusile.frontends.python.sites import RETURNED, Site
from fusile.frontends.python.source import FUTURE_FLAGS, Source

_CELLS, _RESULT = "_fusile_cells", "_fusile_result"
_NEVER_STARTS_A_REGION = (ast.Try, ast.With, ast.Import, ast.ImportFrom, ast.Match, ast.ClassDef, ast.Raise, ast.Break, ast.Continue, ast.Pass, ast.Delete)
_PROBED_TRIPS = 3

SiteMaker = Callable[[Site, Callable[[], None], Callable[[], None]], Callable[..., int]]


class _Loop:
    """Splits a loop's trips between the copy that has sites and the untouched one."""

    def __init__(self) -> None:
        self.compiled = False
        self._trips = 0

    def __call__(self, iterable: Iterable[Any]) -> tuple[Iterable[Any], Iterable[Any]]:
        if self.compiled:
            return iterable, ()
        if self._trips >= _PROBED_TRIPS:
            return (), iterable
        rest: list[Iterator[Any]] = []
        return self._probe(iter(iterable), rest), itertools.chain.from_iterable(rest)

    def _probe(self, items: Iterator[Any], rest: list[Iterator[Any]]) -> Iterator[Any]:
        for item in items:
            self._trips += 1
            yield item
            if self._trips >= _PROBED_TRIPS and not self.compiled:
                rest.append(items)
                return


def _parse(text: str, where: ast.AST, **holes: list[ast.stmt] | ast.expr) -> list[ast.stmt]:
    """Statements from a template. A name in capitals is a hole, for an expression or for statements."""

    class Filler(ast.NodeTransformer):
        def visit_Name(self, node: ast.Name) -> Any:
            return holes.get(node.id, node)

        def visit_Expr(self, node: ast.Expr) -> Any:
            filling = holes.get(getattr(node.value, "id", ""))
            return filling if isinstance(filling, list) else self.generic_visit(node)

    template = ast.parse(text)
    for node in ast.walk(template):
        if hasattr(node, "lineno"):
            ast.copy_location(node, where)
            node.end_lineno, node.end_col_offset = node.lineno, node.col_offset  # type: ignore[attr-defined]
    statements: list[ast.stmt] = Filler().visit(template).body
    return statements


class _Rewriter:
    def __init__(self, source: Source, make_site: SiteMaker) -> None:
        self.source, self.make_site = source, make_site
        self.names = tuple(sorted({*source.locals, _RESULT}))  # the order of a closure's cells
        self.hooks: dict[str, types.CellType] = {}

    def _hook(self, value: Any) -> str:
        self.hooks[name := f"_fusile_hook{len(self.hooks)}"] = types.CellType(value)
        return name

    def _site(self, block: list[ast.stmt], position: int, loops: list[_Loop], handled: bool) -> str:
        name = self._hook(None)
        cell = self.hooks[name]
        compiled = False

        def on_compile() -> None:
            nonlocal compiled
            compiled = True
            for loop in loops:
                loop.compiled = True

        def on_decline() -> None:
            if not compiled:
                cell.cell_contents = None

        site = Site(len(self.hooks), self.source, block, position, self.names, _RESULT, handled)
        cell.cell_contents = self.make_site(site, on_compile, on_decline)
        return name

    def block(self, block: list[ast.stmt], loops: list[_Loop], handled: bool, depth: int = 0) -> list[ast.stmt]:
        at = f"_fusile_at{depth}"
        rewritten = _parse(f"{at} = 0", block[0])
        for position, statement in enumerate(block):
            test = f"{at} <= {position}"
            if not isinstance(statement, _NEVER_STARTS_A_REGION):
                site = self._site(block, position, loops, handled)
                test += f" and ({site} is None or ({at} := {site}({_CELLS})) <= {position})"
            rewritten += _parse(f"if {test}:\n BODY", statement, BODY=self._statement(statement, loops, handled, depth + 1))
        return rewritten + _parse(f"if {at} == {RETURNED}:\n return {_RESULT}", block[-1])

    def _statement(self, node: ast.stmt, loops: list[_Loop], handled: bool, depth: int) -> list[ast.stmt]:
        if isinstance(node, ast.For | ast.While) and not node.orelse:
            loop = _Loop()
            hook, trips = self._hook(loop), f"_fusile_trips{depth}"
            body = self.block(node.body, [*loops, loop], handled, depth)
            if isinstance(node, ast.For):
                text = f"{trips} = {hook}(ITEMS)\nfor TARGET in {trips}[0]:\n BODY\nelse:\n for TARGET in {trips}[1]:\n  PLAIN\n{trips} = None"
                return _parse(text, node, ITEMS=node.iter, TARGET=node.target, BODY=body, PLAIN=node.body)
            text = f"for {trips} in {hook}({self._hook(itertools.repeat(None))})[0]:\n if not TEST: break\n BODY\nelse:\n PLAIN"
            return _parse(text, node, TEST=node.test, BODY=body, PLAIN=[node])
        handled = handled or isinstance(node, ast.Try | ast.TryStar | ast.With)
        blocks = {id(block): self.block(block, loops, handled, depth) for block in inner_blocks(node)}
        return [_with_blocks(node, blocks)] if blocks else [node]


def _with_blocks(node: Any, blocks: dict[int, list[ast.stmt]]) -> Any:
    """A copy of a compound statement; the original belongs to the sites."""
    fields = {
        name: [_with_blocks(part, blocks) for part in value] if name in ("handlers", "cases") else blocks.get(id(value), value)
        for name, value in ast.iter_fields(node)
    }
    copy = type(node)(**fields)
    return ast.copy_location(copy, node) if hasattr(node, "lineno") else copy


def _code_named(name: str, code: types.CodeType) -> types.CodeType:
    return next(each for each in code.co_consts if isinstance(each, types.CodeType) and each.co_name == name)


def make_driver(function: types.FunctionType, source: Source, make_site: SiteMaker) -> types.FunctionType:
    """`make_site(site, on_compile, on_decline)` gives the callable that takes a frame's cells."""
    rewriter, original, where = _Rewriter(source, make_site), function.__code__, source.node
    body = rewriter.block(source.body, [], handled=False)
    prologue = f"{_RESULT} = None\n{_CELLS} = (lambda: ({', '.join(rewriter.names)},)).__closure__"
    spec = source.node.args

    def bare(parameter: ast.arg | None) -> Any:
        return parameter and ast.copy_location(ast.arg(parameter.arg), parameter)

    lists = {name: list(map(bare, getattr(spec, name))) for name in ("posonlyargs", "args", "kwonlyargs")}
    (inner,) = _parse("def driver():\n BODY", where, BODY=_parse(prologue, where) + body)
    assert isinstance(inner, ast.FunctionDef)
    inner.args = ast.arguments(**lists, vararg=bare(spec.vararg), kwarg=bare(spec.kwarg), kw_defaults=[None] * len(spec.kwonlyargs), defaults=[])
    inner.name = "_fusile_driver"
    cells = dict(zip(original.co_freevars, function.__closure__ or ())) | rewriter.hooks
    outer = _parse(f"def outer({', '.join(cells)}):\n BODY", where, BODY=[inner])
    module = compile(ast.Module(outer, []), source.filename, "exec", original.co_flags & FUTURE_FLAGS, dont_inherit=True)
    code = _code_named(inner.name, _code_named("outer", module)).replace(co_name=original.co_name, co_qualname=original.co_qualname)
    return types.FunctionType(code, function.__globals__, None, None, tuple(cells[name] for name in code.co_freevars))
