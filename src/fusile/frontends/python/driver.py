"""Rewrites a function so that Python runs whatever lies between its compiled regions.

Every local becomes a cell, and each statement is first offered to a *site*, which may run it and any
number of those after it natively:

    at = 0
    if at <= 0 and (hooks[0] is None or (at := hooks[0](cells)) <= 0): statement0
    if at <= 1 and (hooks[1] is None or (at := hooks[1](cells)) <= 1): statement1
    if at == RETURNED: return result

Hooks that find nothing to compile retire, and the next call writes the driver again without them. So
code in which nothing compiles ends up as the user wrote it.
"""

import ast
import contextlib
import copy
import inspect
import types
from collections.abc import Callable
from typing import Any, TypeAlias

from fusile.frontends.python.hooks import CallHook, HelperMaker, Listener, LoopHook, SiteHook
from fusile.frontends.python.liveness import OWN_SCOPE, inner_blocks
from fusile.frontends.python.sites import RETURNED, Site
from fusile.frontends.python.source import Source, own_nodes
from fusile.frontends.python.splitting import Group, Split
from fusile.frontends.python.templates import code_like, statements

_HOOKS, _CELLS, _RESULT = "_fusile_hooks", "_fusile_cells", "_fusile_result"
_STARTS_A_REGION = (
    ast.Assign,
    ast.AnnAssign,
    ast.AugAssign,
    ast.Expr,
    ast.Return,
    ast.If,
    ast.For,
    ast.While,
)
_WORK = (ast.Call, ast.BinOp, ast.UnaryOp, ast.Compare, ast.Subscript, ast.AugAssign)
_OMITTED = object()

SiteMaker: TypeAlias = Callable[[Site, Listener, Listener], Callable[..., int]]


def make_driver(
    function: types.FunctionType,
    source: Source,
    make_site: SiteMaker,
    make_helper: HelperMaker = lambda callee, on_compile: None,
) -> types.FunctionType:
    """`make_site(site, on_compile, on_decline)` gives what takes a frame's cells."""
    return _Driver(function, source, make_site, make_helper).function


def may_start_region(node: ast.stmt) -> bool:
    return isinstance(node, _STARTS_A_REGION) and any(isinstance(each, _WORK) for each in ast.walk(node))


def _span(node: ast.Call) -> tuple[int | None, ...]:
    """The same for a call as the user wrote it and after splitting."""
    return node.lineno, node.col_offset, node.end_lineno, node.end_col_offset


def _forgetting(group: Group) -> str:
    return " = ".join([*group.temporaries, "None"])


class _Driver:
    def __init__(
        self, original: types.FunctionType, source: Source, make_site: SiteMaker, make_helper: HelperMaker
    ) -> None:
        self._original, self._source, self._split = original.__code__, source, Split(source)
        self._make_site, self._make_helper = make_site, make_helper
        self._cells = tuple(sorted({*self._split.source.locals, _RESULT}))  # the order of a closure
        self._table: list[Any] = [self._refreshed, original, _OMITTED]
        self._defaults = self._default_lines(original)
        self._sites: dict[ast.stmt, SiteHook] = {}
        self._loops: dict[ast.stmt, LoopHook] = {}
        self._calls: dict[tuple[int | None, ...], CallHook] = {}
        self._place_hooks(self._split.source.body, [], handled=False)
        closure = dict(zip(self._original.co_freevars, original.__closure__ or ()))
        closure[_HOOKS] = types.CellType(self._table)
        self._free = list(closure)
        (stub,) = statements(f"def _(*_a, **_k): return {_HOOKS}[0]()(*_a, **_k)", source.node)
        assert isinstance(stub, ast.FunctionDef)
        self._stale_code = code_like(self._original, stub.args, stub.body, self._free)
        code = self._latest = self._code()
        cells = tuple(closure[name] for name in code.co_freevars)
        omitted = (_OMITTED,) * len(original.__defaults__ or ())
        self.function = types.FunctionType(code, original.__globals__, None, omitted, cells)
        self.function.__kwdefaults__ = dict.fromkeys(original.__kwdefaults__ or (), _OMITTED)

    def _default_lines(self, original: types.FunctionType) -> str:
        """Defaults are read from the original on each call, since they may be changed."""
        code, count = self._original, len(original.__defaults__ or ())
        last_first = code.co_varnames[: code.co_argcount][::-1][:count]
        places = {name: f"__defaults__[{~place}]" for place, name in enumerate(last_first)}
        places |= {name: f"__kwdefaults__[{name!r}]" for name in original.__kwdefaults__ or ()}
        return "".join(
            f"if {name} is {_HOOKS}[2]: {name} = {_HOOKS}[1].{place}\n" for name, place in places.items()
        )

    def _place_hooks(self, block: list[ast.stmt], loops: list[LoopHook], handled: bool) -> None:
        for position, node in enumerate(block):
            around = self._table, loops, self._mark_stale
            if may_start_region(node):
                hook = self._sites[node] = SiteHook(*around)
                site = Site(
                    hook.number,
                    self._split.source,
                    block,
                    position,
                    self._cells,
                    _RESULT,
                    handled,
                    bool(loops),
                )
                self._table[hook.number] = self._make_site(site, hook.note_compiled, hook.note_declined)
            if isinstance(node, ast.For | ast.While):
                self._loops[node] = LoopHook(*around)
            for inner in inner_blocks(node):
                repeats = [self._loops[node]] if node in self._loops and inner is vars(node)["body"] else []
                catches = isinstance(node, ast.Try | ast.TryStar | ast.With)
                self._place_hooks(inner, loops + repeats, handled or catches)
            for call in own_nodes([node]):
                if isinstance(call, ast.Call) and _span(call) not in self._calls:
                    self._calls[_span(call)] = CallHook(*around, self._make_helper)

    def _mark_stale(self) -> None:
        if not self._latest.co_flags & inspect.CO_GENERATOR:  # Python deprecates changing a function's kind
            self.function.__code__ = self._stale_code

    def _refreshed(self) -> types.FunctionType:
        with contextlib.suppress(RecursionError):  # the last code is only slower
            self._latest = self._code()
        code = self.function.__code__ = self._latest
        # Another thread may mark the function stale again before it is called.
        fresh = types.FunctionType(code, self.function.__globals__, None, None, self.function.__closure__)
        fresh.__defaults__, fresh.__kwdefaults__ = self.function.__defaults__, self.function.__kwdefaults__
        return fresh

    def _code(self) -> types.CodeType:
        source = self._source
        body: list[ast.stmt] = [n for n in own_nodes(source.body) if isinstance(n, ast.Global | ast.Nonlocal)]
        body += statements(self._defaults, source.node)
        if any(not hook.retired for hook in self._sites.values()):
            prologue = f"{_RESULT} = None\n{_CELLS} = (lambda: ({', '.join(self._cells)},)).__closure__"
            # A temporary that no statement uses any more must stay local, to keep its place among the cells.
            body += statements(f"if False:\n {' = '.join(self._cells)} = None\n{prologue}", source.node)
        body += self._block(self._split.source.body, 0)
        return code_like(self._original, source.node.args, body, self._free)

    def _has_site(self, node: ast.stmt) -> bool:
        return node in self._sites and not self._sites[node].retired

    def _is_quiet(self, node: ast.stmt) -> bool:
        """Whether the user's own statement will do."""
        probing = node in self._loops and any(not hook.retired for hook in self._loops[node].inner)
        inner = (each for block in inner_blocks(node) for each in block)
        return not probing and not self._has_site(node) and all(map(self._is_quiet, inner))

    def _block(self, block: list[ast.stmt], depth: int) -> list[ast.stmt]:
        at, position = f"_fusile_at{depth}", 0
        written: list[ast.stmt] = []
        may_skip = False  # a region may already have run what comes next
        for group in (groups := self._split.groups[id(block)]):
            if not all(map(self._is_quiet, group.pieces)):
                if not may_skip:
                    written += statements(f"{at} = 0", group.original)
                written += self._pieces(group, position, depth)
                may_skip = True
            elif may_skip:
                end = position + len(group.pieces)
                text = f"if {at} <= {position}:\n WHOLE"
                rest = self._pieces(group, position, depth) if end > position + 1 else []
                text += f"\nelif {at} < {end}:\n REST" if rest else ""
                written += statements(text, group.original, WHOLE=[self._copy(group.original)], REST=rest)
            else:
                written.append(self._copy(group.original))
            position += len(group.pieces)
        if any(map(self._has_site, block)):
            longest = max(groups, key=lambda group: len(group.temporaries))
            written += statements(
                f"if {at} == {RETURNED}:\n return {_RESULT}\n{_forgetting(longest)}", block[-1]
            )
        return written

    def _pieces(self, group: Group, start: int, depth: int) -> list[ast.stmt]:
        at, written = f"_fusile_at{depth}", list[ast.stmt]()
        for position, piece in enumerate(group.pieces, start):
            test = f"{at} <= {position}"
            if self._has_site(piece):
                site = f"(_fusile_site := {_HOOKS}[{self._sites[piece].number}])"
                test += f" and ({site} is None or ({at} := _fusile_site({_CELLS})) <= {position})"
            written += statements(f"if {test}:\n BODY", piece, BODY=self._statement(piece, group, depth + 1))
        if group.temporaries:  # a region that has run further may have put them to another use
            end = start + len(group.pieces)
            written += statements(f"if {at} <= {end}:\n {_forgetting(group)}", group.original)
        return written

    def _statement(self, node: ast.stmt, group: Group, depth: int) -> list[ast.stmt]:
        hooked = self._copy(
            node, blocks={id(block): self._block(block, depth) for block in inner_blocks(node)}
        )
        loop = self._loops.get(node)
        if loop is None or loop.compiled or not isinstance(hooked, ast.For | ast.While) or hooked.orelse:
            return [hooked]
        plain, share = self._copy(group.original, hooks=False), f"{_HOOKS}[{loop.number}]"
        trips = f"_fusile_trips{depth}"
        if isinstance(hooked, ast.While):
            text = f"for {trips} in {share}()[0]:\n if not TEST: break\n BODY\nelse:\n PLAIN"
            return statements(text, node, TEST=hooked.test, BODY=hooked.body, PLAIN=[plain])
        text = f"for TARGET in {trips}[0]:\n BODY\nelse:\n for TARGET in {trips}[1]:\n  PLAIN"
        text = f"{trips} = {share}(ITEMS)\n{text}\n{trips} = None"
        return statements(
            text, node, ITEMS=hooked.iter, TARGET=hooked.target, BODY=hooked.body, PLAIN=plain.body
        )

    def _copy(self, node: Any, *, hooks: bool = True, blocks: dict[int, list[ast.stmt]] | None = None) -> Any:
        """With other `blocks`, calls going through hooks, and no declarations, which may not be repeated."""
        if blocks and id(node) in blocks:
            return blocks[id(node)]
        if isinstance(node, list):
            return [self._copy(each, hooks=hooks, blocks=blocks) for each in node]
        if isinstance(node, ast.Global | ast.Nonlocal):
            return ast.copy_location(ast.Pass(), node)
        if not isinstance(node, ast.AST) or isinstance(node, OWN_SCOPE):
            return node
        result = copy.copy(node)
        for name, value in ast.iter_fields(node):
            setattr(result, name, self._copy(value, hooks=hooks, blocks=blocks))
        if hooks and isinstance(result, ast.Call) and not (hook := self._calls[_span(result)]).retired:
            (call,) = statements(f"{_HOOKS}[{hook.number}](CALLEE)", result.func, CALLEE=result.func)
            assert isinstance(call, ast.Expr)
            result.func = call.value
        return result
