"""A decorated function, its regions, and the helpers that Python calls from between them."""

from __future__ import annotations

import functools
import types
from collections.abc import Callable
from typing import Any

from fusile.driver.specialiser import Specialiser
from fusile.frontends.python import limits
from fusile.frontends.python.hooks import Listener
from fusile.frontends.python.sites import Site
from fusile.options import Options
from fusile.runtime.program import Declined

_MOST_HELPERS = 256


class Family:
    """Every specialiser that it makes goes in `specialisers`, the decorated function's first."""

    def __init__(
        self, function: types.FunctionType, options: Options, specialisers: list[Specialiser]
    ) -> None:
        self.options, self.specialisers = options, specialisers
        self._root = function
        self._members = {function: _Member(self, function, helper=False)}
        self.entry = self._members[function].entry

    def helper(self, callee: Any, on_compile: Listener) -> Callable[..., Any] | None:
        from fusile.frontends.python.source import is_users_helper

        if not is_users_helper(callee, self._root):
            return None
        if callee not in self._members:
            if len(self._members) > _MOST_HELPERS:
                return None
            self._members[callee] = _Member(self, callee, helper=True)
        self._members[callee].listen(on_compile)
        return self._members[callee].entry


class _Member:
    def __init__(self, family: Family, function: types.FunctionType, *, helper: bool) -> None:
        self._family, self._function = family, function
        self._listeners: list[Listener] = []
        self._compiled = False
        whole = Specialiser(
            function, family.options, function, self._in_regions, None, self._note_compiled, helper=helper
        )
        family.specialisers.append(whole)
        self.entry = whole.entry

    def listen(self, on_compile: Listener) -> None:
        self._listeners.append(on_compile)
        if self._compiled:
            on_compile()

    def _note_compiled(self, also: Listener = lambda: None) -> None:
        also()
        if not self._compiled:
            self._compiled = True
            for listener in list(self._listeners):
                listener()

    def _in_regions(self, declined: Declined) -> Callable[..., Any]:
        """The function with Python running only what does not compile."""
        from fusile.frontends.python.driver import make_driver
        from fusile.frontends.python.source import NoSource, source_of

        function = self._function
        if declined.reason in limits.EXCEEDED:
            return function
        try:
            return make_driver(function, source_of(function), self._site, self._helper)
        except (NoSource, RecursionError):
            return function

    def _helper(self, callee: Any, on_compile: Listener) -> Callable[..., Any] | None:
        return self._family.helper(callee, functools.partial(self._note_compiled, on_compile))

    def _site(self, site: Site, on_compile: Listener, on_decline: Listener) -> Callable[..., int]:
        def stay(cells: Any) -> int:
            return site.position

        def declined(_: Declined) -> Callable[..., int]:
            on_decline()
            return stay

        compiled = functools.partial(self._note_compiled, on_compile)
        specialiser = Specialiser(self._function, self._family.options, stay, declined, site, compiled)
        self._family.specialisers.append(specialiser)
        return specialiser.entry
