"""Rewrites a function so that Python runs whatever lies between its compiled regions.

Every local becomes a cell, and each statement is first offered to a *site*, which may run it and any
number of those after it natively:

    at = 0
    if at <= 0 and (hooks[0] is None or (at := hooks[0](cells)) <= 0): statement0
    if at <= 1 and (hooks[1] is None or (at := hooks[1](cells)) <= 1): statement1
    if at == RETURNED: return result

A loop that is left to Python is offered to its runner too. Hooks that find nothing to compile retire, and the
next call writes the function again without them. So code in which nothing compiles ends up as it was written.
"""

import ast
import contextlib
import inspect
import types

from fusile.driver.rewriting import CELLS, HOOKS, Rewriter
from fusile.driver.templates import code_like, statements
from fusile.frontends.python.liveness import inner_blocks
from fusile.frontends.python.outline import Loop, jumps_out
from fusile.frontends.python.sites import BROKE, CONTINUED, RESULT, RETURNED
from fusile.frontends.python.splitting import Group

_OMITTED = object()


def hooked(function: types.FunctionType, rewriter: Rewriter) -> types.FunctionType:
    return _Hooked(function, rewriter).function


def _forgetting(group: Group) -> str:
    """A statement that sets the group's temporaries to None, so that they keep nothing alive."""
    return " = ".join([*group.temporaries, "None"])


class _Hooked:
    def __init__(self, original: types.FunctionType, rewriter: Rewriter) -> None:
        self._original, self._rewriter, self._split = original.__code__, rewriter, rewriter.split
        table, member = rewriter.table, rewriter.member
        assert member is not None
        for node, hook in rewriter.sites.items():
            table[hook.number] = member.region(
                rewriter, rewriter.site(node), hook.note_compiled, hook.note_declined
            )
        refreshed, self._own = len(table), len(table) + 1
        table += [self._refreshed, original, _OMITTED]
        rewriter.on_change = self._mark_stale
        self._defaults = self._default_lines(original)
        closure = dict(zip(self._original.co_freevars, original.__closure__ or ()))
        closure[HOOKS] = types.CellType(table)
        self._free = list(closure)
        (stub,) = statements(
            f"def _(*_a, **_k): return {HOOKS}[{refreshed}]()(*_a, **_k)", rewriter.source.node
        )
        assert isinstance(stub, ast.FunctionDef)
        self._stale_code = code_like(self._original, stub.args, stub.body, self._free)
        code = self._latest = self._code()
        cells = tuple(closure[name] for name in code.co_freevars)
        omitted = (_OMITTED,) * len(original.__defaults__ or ())
        self.function = types.FunctionType(code, original.__globals__, None, omitted, cells)
        self.function.__kwdefaults__ = dict.fromkeys(original.__kwdefaults__ or (), _OMITTED)

    def _default_lines(self, original: types.FunctionType) -> str:
        """Statements that fill in omitted arguments from the original's defaults, which may change."""
        code, count = self._original, len(original.__defaults__ or ())
        last_first = code.co_varnames[: code.co_argcount][::-1][:count]
        places = {name: f"__defaults__[{~place}]" for place, name in enumerate(last_first)}
        places |= {name: f"__kwdefaults__[{name!r}]" for name in original.__kwdefaults__ or ()}
        return "".join(
            f"if {name} is {HOOKS}[{self._own + 1}]: {name} = {HOOKS}[{self._own}].{place}\n"
            for name, place in places.items()
        )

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
        rewriter, where, cells = self._rewriter, self._rewriter.source.node, self._split.cells
        body = rewriter.declarations() + statements(self._defaults, where)
        if any(
            self._has_site(node) or rewriter.runner(node) for node in self._split.source.outline.statements
        ):
            prologue = f"{RESULT} = None\n{CELLS} = (lambda: ({', '.join(cells)},)).__closure__"
            # A temporary that no statement uses any more must stay local, to keep its place among the cells.
            body += statements(f"if False:\n {' = '.join(cells)} = None\n{prologue}", where)
        body += self._block(self._split.source.body, 0)
        return code_like(self._original, where.args, body, self._free)

    def _has_site(self, node: ast.stmt) -> bool:
        return node in self._rewriter.sites and not self._rewriter.sites[node].retired

    def _is_probing(self, node: ast.stmt) -> bool:
        loop = self._rewriter.loops.get(node)
        return loop is not None and any(not hook.retired for hook in loop.inner)

    def _is_quiet(self, node: ast.stmt) -> bool:
        """Whether nothing in the statement needs a hook any more, so that it can stay as it was written."""
        if self._is_probing(node) or self._has_site(node) or self._rewriter.runner(node):
            return False
        return all(self._is_quiet(each) for block in inner_blocks(node) for each in block)

    def _block(self, block: list[ast.stmt], depth: int) -> list[ast.stmt]:
        at, position, copy = f"_fusile_at{depth}", 0, self._rewriter.copy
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
                written += statements(text, group.original, WHOLE=[copy(group.original)], REST=rest)
            else:
                written.append(copy(group.original))
            position += len(group.pieces)
        if any(map(self._has_site, block)):
            longest = max(groups, key=lambda group: len(group.temporaries))
            lines = [f"if {at} == {RETURNED}: return {RESULT}", _forgetting(longest)]
            jumps = {type(each) for each in jumps_out(block)}
            lines += [f"if {at} == {BROKE}: break"] * (ast.Break in jumps)
            lines += [f"if {at} == {CONTINUED}: continue"] * (ast.Continue in jumps)
            written += statements("\n".join(lines), block[-1])
        return written

    def _pieces(self, group: Group, start: int, depth: int) -> list[ast.stmt]:
        at, written = f"_fusile_at{depth}", list[ast.stmt]()
        for position, piece in enumerate(group.pieces, start):
            test = f"{at} <= {position}"
            if self._has_site(piece):
                site = f"(_fusile_site := {HOOKS}[{self._rewriter.sites[piece].number}])"
                test += f" and ({site} is None or ({at} := _fusile_site({CELLS})) <= {position})"
            written += statements(f"if {test}:\n BODY", piece, BODY=self._statement(piece, group, depth + 1))
        if group.temporaries:  # a region that has run further may have put them to another use
            end = start + len(group.pieces)
            written += statements(f"if {at} <= {end}:\n {_forgetting(group)}", group.original)
        return written

    def _statement(self, node: ast.stmt, group: Group, depth: int) -> list[ast.stmt]:
        blocks = {id(block): self._block(block, depth) for block in inner_blocks(node)}
        written = self._rewriter.copy(node, blocks=blocks)
        if not isinstance(node, Loop):
            return [written]

        def in_python(items: ast.expr) -> list[ast.stmt]:
            written.iter, loop = items, self._rewriter.loops[node]
            if loop.compiled or written.orelse:
                return [written]
            plain = self._rewriter.copy(group.original, hooks=False)
            return _probing(written, plain, f"{HOOKS}[{loop.number}]", f"_fusile_trips{depth}")

        return self._rewriter.through_runner(node, in_python, written.orelse, RESULT)


def _probing(written: Loop, plain: Loop, share: str, trips: str) -> list[ast.stmt]:
    """A loop whose first trips have hooks. Unless something then compiles, the others have none."""
    if isinstance(written, ast.While):
        text = f"for {trips} in {share}()[0]:\n if not TEST: break\n BODY\nelse:\n PLAIN"
        return statements(text, written, TEST=written.test, BODY=written.body, PLAIN=[plain])
    text = f"for TARGET in {trips}[0]:\n BODY\nelse:\n for TARGET in {trips}[1]:\n  PLAIN"
    text = f"{trips} = {share}(ITEMS)\n{text}\n{trips} = None"
    return statements(
        text, written, ITEMS=written.iter, TARGET=written.target, BODY=written.body, PLAIN=plain.body
    )
