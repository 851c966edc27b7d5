"""Rewrites an inner function with hooks at its calls alone, once for all its closures."""

from __future__ import annotations

import types
from typing import TYPE_CHECKING

from fusile.driver.rewriting import HOOKS, Rewriter
from fusile.driver.templates import code_like
from fusile.frontends.python.source import source_of

if TYPE_CHECKING:
    from fusile.driver.family import Member


class HookedCalls:
    def __init__(self, member: Member) -> None:
        function = member.function
        self._rewriter = Rewriter(function.__code__, source_of(function), member, calls_only=True)
        self._rewriter.on_change = self._mark_stale
        self._table = types.CellType(self._rewriter.table)
        self._code: types.CodeType | None = self._written()

    def _mark_stale(self) -> None:
        self._code = None

    def _written(self) -> types.CodeType:
        rewriter = self._rewriter
        body = rewriter.declarations() + rewriter.copy(rewriter.source.body)
        return code_like(rewriter.code, rewriter.source.node.args, body, [*rewriter.code.co_freevars, HOOKS])

    def twin_of(self, function: types.FunctionType) -> types.FunctionType:
        """A copy of the function with hooks at its calls. It shares the original's cells."""
        code = self._code = self._code or self._written()
        cells = dict(zip(function.__code__.co_freevars, function.__closure__ or ())) | {HOOKS: self._table}
        closure = tuple(cells[name] for name in code.co_freevars)
        twin = types.FunctionType(code, function.__globals__, None, function.__defaults__, closure)
        twin.__kwdefaults__ = function.__kwdefaults__
        return twin
