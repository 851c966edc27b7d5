"""Copies a function's statements with hooks in them, and makes *fragments* of them.

A fragment is a function that runs some statements on the cells of a frame: the rest of an interrupted call,
one trip of a loop, or a callout. Where the statements would return, break or continue, it gives a signal.
"""

from __future__ import annotations

import ast
import copy
import types
from collections.abc import Callable, Hashable, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias

from fusile.driver import takers
from fusile.driver.backends.interface import Listener
from fusile.driver.callbacks import CallbackHook, CalleeHook
from fusile.driver.hooks import LoopHook, SiteHook
from fusile.driver.loops import LoopRunner, described
from fusile.driver.templates import Signal, code_like, expression, statements
from fusile.frontends.python.liveness import OWN_SCOPE, inner_blocks
from fusile.frontends.python.outline import Loop, own_nodes, yields
from fusile.frontends.python.sites import BROKE, CONTINUED, EXHAUSTED, RESULT, RETURNED, STALLED, Site
from fusile.frontends.python.source import Source, text_span
from fusile.frontends.python.splitting import Split, callee_name, may_start_region
from fusile.frontends.python.watching import Watched
from fusile.runtime.suspension import HELD

if TYPE_CHECKING:
    from fusile.driver.family import Member

HOOKS, CELLS = "_fusile_hooks", "_fusile_cells"
_DESCRIBED = ("enumerate", "zip", "reversed")

Span: TypeAlias = tuple[int | None, ...]


class Fragment(NamedTuple):
    code: types.CodeType
    picks: tuple[int, ...]  # where `bind` finds each of its free variables


class Rewriter:
    """Holds the hooks of one function, and writes code that calls them.

    Without a `member` there are no hooks, and with `calls_only` there are none for regions and loops.
    """

    def __init__(
        self, code: types.CodeType, source: Source, member: Member | None, *, calls_only: bool = False
    ) -> None:
        self.code, self.source, self.split, self.member = code, source, Split(source), member
        self.table: list[Any] = [described]
        self.on_change: Listener = lambda: None
        self.sites: dict[ast.stmt, SiteHook] = {}
        self.loops: dict[ast.stmt, LoopHook] = {}
        self._runners: dict[Span, LoopRunner] = {}
        self._calls: dict[Span, CalleeHook] = {}
        self._callbacks: dict[Span, CallbackHook] = {}
        self._fragments: dict[Hashable, Fragment] = {}
        self._table_cell = types.CellType(self.table)
        self._kinds = Watched().kinds
        if member is not None and calls_only:
            self._hook_calls(source.body, [], member)
        elif member is not None:
            self._place_hooks(self.split.source.body, [], member)

    def site(self, node: ast.stmt) -> Site:
        return Site(self.split.source, node, self.split.cells)

    def _place_hooks(self, block: list[ast.stmt], loops: list[LoopHook], member: Member) -> None:
        for node in block:
            around = self.table, loops, self._changed
            if may_start_region(node):
                self.sites[node] = SiteHook(*around)
            if isinstance(node, Loop):
                self.loops[node] = LoopHook(*around)
                if member.family.is_native and not yields([node]):
                    site = self.site(node)._replace(watched=Watched(self._kinds))
                    self._runners[text_span(node)] = LoopRunner(*around, self, site)
            for inner in inner_blocks(node):
                repeats = [self.loops[node]] if isinstance(node, Loop) and inner is node.body else []
                self._place_hooks(inner, loops + repeats, member)
            self._hook_calls([node], loops, member)

    def _hook_calls(self, block: list[ast.stmt], loops: list[LoopHook], member: Member) -> None:
        for call in own_nodes(block):
            if isinstance(call, ast.Call) and text_span(call) not in self._calls:
                self._calls[text_span(call)] = CalleeHook(self.table, loops, self._changed, member)
                if callee_name(call) in takers.NAMES and member.family.is_native:
                    self._callbacks[text_span(call)] = CallbackHook(self.table, loops, self._changed, member)

    def _changed(self) -> None:
        self._fragments = {}
        self.on_change()

    def runner(self, node: ast.AST) -> LoopRunner | None:
        """The runner of a loop, unless it has retired."""
        found = self._runners.get(text_span(node)) if isinstance(node, Loop) else None
        return None if found is None or found.retired else found

    # Copying

    def declarations(self) -> list[ast.stmt]:
        return [node for node in own_nodes(self.source.body) if isinstance(node, ast.Global | ast.Nonlocal)]

    def copy(self, node: Any, *, hooks: bool = True, blocks: dict[int, list[ast.stmt]] | None = None) -> Any:
        """A copy of a node, in which calls go through their hooks and `blocks` replace inner blocks, by their
        id.

        `global` and `nonlocal` are dropped, since they may not be repeated.
        """
        if blocks and id(node) in blocks:
            return blocks[id(node)]
        if isinstance(node, list):
            return [self.copy(each, hooks=hooks, blocks=blocks) for each in node]
        if isinstance(node, ast.Global | ast.Nonlocal):
            return ast.copy_location(ast.Pass(), node)
        if not isinstance(node, ast.AST) or isinstance(node, OWN_SCOPE):
            return node
        result = copy.copy(node)
        for name, value in ast.iter_fields(node):
            setattr(result, name, self.copy(value, hooks=hooks, blocks=blocks))
        if isinstance(result, ast.Call):
            self._spell_out_super(result)
            if hooks and (hook := self._calls.get(text_span(result))) and not hook.retired:
                result.func = expression(f"{HOOKS}[{hook.number}](CALLEE)", result.func, CALLEE=result.func)
            if hooks and (taking := self._callbacks.get(text_span(result))) and not taking.retired:
                result.func, result.args = (
                    expression(f"{HOOKS}[{taking.number}]", result),
                    [result.func, *result.args],
                )
                return ast.copy_location(ast.Call(result, [], []), result)
        return result

    def _spell_out_super(self, call: ast.Call) -> None:
        """Gives `super()` its arguments. It would look for its frame's first one, which a fragment lacks."""
        is_method = "__class__" in self.code.co_freevars and self.code.co_argcount
        if is_method and getattr(call.func, "id", "") == "super" and not call.args:
            call.args = [expression(name, call) for name in ("__class__", self.code.co_varnames[0])]

    def through_runner(
        self, node: Loop, in_python: Callable[[ast.expr], list[ast.stmt]], orelse: list[ast.stmt], result: str
    ) -> list[ast.stmt]:
        """Offers a loop to its runner. `in_python` writes the loop over the items that this leaves."""
        items = self.copy(node.iter) if isinstance(node, ast.For) else expression("None", node)
        if (runner := self.runner(node)) is None:
            return in_python(items)
        rest = f"_fusile_rest{runner.number}"
        text = (
            f"_fusile_signal, {rest} = {HOOKS}[{runner.number}](ITEMS, {CELLS})\n"
            f"if _fusile_signal == {STALLED}:\n LOOP\n {rest} = None\n"
            f"elif _fusile_signal == {RETURNED}:\n return {result}\n"
        ) + f"elif _fusile_signal == {EXHAUSTED}:\n ORELSE" * bool(orelse)
        items = _described(node.iter, items) if isinstance(node, ast.For) else items
        return statements(text, node, ITEMS=items, LOOP=in_python(expression(rest, node)), ORELSE=orelse)

    # Fragments

    def fragment(self, key: Hashable, write: Callable[[], tuple[Sequence[str], list[ast.stmt]]]) -> Fragment:
        """The fragment for this key. If it is new, `write` gives its parameters and statements."""
        fragments = self._fragments
        if key not in fragments:
            fragments[key] = self._compiled(*write())
        return fragments[key]

    def _compiled(self, parameters: Sequence[str], block: list[ast.stmt]) -> Fragment:
        body = self._block(block, in_loop=False)
        named = {name for statement in body for node in ast.walk(statement) for name in _names_in(node)}
        available = [*self.split.cells, *self.code.co_freevars, HOOKS, CELLS, HELD]
        free = [name for name in available if name in named and name not in parameters]
        text = f"def _({', '.join(parameters)}): " + (f"nonlocal {', '.join(free)}" if free else "pass")
        (header,) = statements(text, self.source.node)
        assert isinstance(header, ast.FunctionDef)
        declared = [each for each in self.declarations() if isinstance(each, ast.Global)]
        code = code_like(self.code, header.args, [*declared, *header.body, *body], free)
        return Fragment(code, tuple(map(available.index, code.co_freevars)))

    def bind(
        self, fragment: Fragment, function: types.FunctionType, cells: tuple[Any, ...], held: object = None
    ) -> Callable[..., Any]:
        own = self._table_cell, types.CellType(cells), types.CellType(held)
        available = (*cells, *(function.__closure__ or ()), *own)
        closure = tuple(map(available.__getitem__, fragment.picks))
        return types.FunctionType(fragment.code, function.__globals__, None, None, closure)

    def _block(self, block: list[ast.stmt], *, in_loop: bool) -> list[ast.stmt]:
        written: list[ast.stmt] = []
        for node in block:
            written += self._statement(node, in_loop=in_loop)
            if temporaries := self.split.used_up.get(node):
                written += statements(" = ".join([*temporaries, "None"]), node)
        return written

    def _statement(self, node: ast.stmt, *, in_loop: bool) -> list[ast.stmt]:
        match node:
            case Signal(value):
                return statements("return VALUE", node, VALUE=self.copy(value))
            case ast.Return(value):
                given = expression("None", node) if value is None else self.copy(value)
                return statements(f"{RESULT} = VALUE\nreturn {RETURNED}", node, VALUE=given)
            case ast.Break() | ast.Continue() if not in_loop:
                return statements(f"return {BROKE if isinstance(node, ast.Break) else CONTINUED}", node)
            case ast.AnnAssign(target, _, value):  # a `nonlocal` name may not be annotated
                plain = self.copy(ast.Assign([target], value)) if value else ast.Pass()
                return [ast.copy_location(plain, node)]
        blocks = {
            id(block): self._block(block, in_loop=in_loop or (isinstance(node, Loop) and block is node.body))
            for block in inner_blocks(node)
        }
        written = self.copy(node, blocks=blocks)

        def in_python(items: ast.expr) -> list[ast.stmt]:
            written.iter = items
            return [written]

        return (
            self.through_runner(node, in_python, written.orelse, str(RETURNED))
            if isinstance(node, Loop)
            else [written]
        )


def _names_in(node: ast.AST) -> list[str]:
    """Every name that this one node may read or bind, and perhaps some more."""
    found = [getattr(node, field, None) for field in ("id", "name", "asname", "rest")]
    return [each.partition(".")[0] for each in [*found, *getattr(node, "names", ())] if isinstance(each, str)]


def _described(written: ast.expr, hooked: ast.expr) -> ast.expr:
    """`enumerate(x)` becomes `described(enumerate, x)`, whose parts compiled code can see."""
    match written, hooked:
        case ast.Call(ast.Name(name) as function, arguments, []), ast.Call() as call if name in _DESCRIBED:
            parts = [function, *map(_described, arguments, call.args)]
            return ast.copy_location(ast.Call(expression(f"{HOOKS}[0]", written), parts, []), written)
    return hooked
