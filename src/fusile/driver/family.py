"""A decorated function, its regions and loops, and the helpers that Python calls from between them."""

from __future__ import annotations

import functools
import inspect
import operator
import types
from collections import Counter
from collections.abc import Hashable
from typing import TYPE_CHECKING, Any

from fusile.driver.allowance import Allowance
from fusile.driver.backends.interface import BackendMaker, Code, Entry, Fallbacks, Listener
from fusile.driver.variants import Variants
from fusile.frontends.python import limits
from fusile.frontends.python.sites import Site
from fusile.options import Options
from fusile.runtime.program import Declined, Program
from fusile.runtime.suspension import Comprehension, Frame, Suspension

if TYPE_CHECKING:
    from fusile.driver.hooked_calls import HookedCalls
    from fusile.driver.rewriting import Rewriter

_MOST_HELPERS = 256
_SUSPENDING = inspect.CO_GENERATOR | inspect.CO_COROUTINE | inspect.CO_ASYNC_GENERATOR


class Family:
    def __init__(self, function: types.FunctionType, options: Options, make_backend: BackendMaker) -> None:
        self.root, self.make_backend = function, make_backend
        self.is_native: bool = getattr(make_backend, "is_native", False)
        self.options = options._replace(strict=False)  # for regions, loops and helpers
        self.variants: list[Variants] = []  # the decorated function's first
        self.exits = Counter[tuple[str, int]]()  # by the line from which Python went on
        self.given_up: set[tuple[str, int]] = set()  # loops that ran into debt
        self.allowance = Allowance()
        self._members: dict[Hashable, Member] = {function: Member(self, Code(function, None, options))}
        self._passing: dict[types.CodeType, Rewriter] = {}
        self.entry = self._members[function].entry

    def helper(self, callee: Any) -> Member | None:
        from fusile.frontends.python.source import is_users_helper

        if not (self.is_native and is_users_helper(callee, self.root)):
            return None
        if callee not in self._members and len(self._members) <= _MOST_HELPERS:
            self._members[callee] = Member(self, Code(callee, None, self.options, is_helper=True))
        return self._members.get(callee)

    def callback(self, function: types.FunctionType) -> Member | None:
        from fusile.driver.callbacks import is_made_anew
        from fusile.frontends.python.source import is_users_helper

        code = function.__code__
        if code.co_flags & _SUSPENDING or not is_users_helper(function, self.root):
            return None
        is_inner = is_made_anew(function)
        key = (code if is_inner else function), code.co_filename
        if key not in self._members and len(self._members) <= _MOST_HELPERS:
            if is_inner:  # a model with empty cells keeps nothing alive
                cells = tuple(types.CellType() for _ in code.co_freevars)
                function = types.FunctionType(code, function.__globals__, None, None, cells)
            role = Code(function, None, self.options, is_helper=True, is_callback=True, takes_callee=is_inner)
            self._members[key] = (InnerMember if is_inner else Member)(self, role)
        return self._members.get(key)

    def resume(self, suspension: Suspension, own: Rewriter | None = None) -> Any:
        """Finishes a call in Python.

        If the program was for a site, `own` is the rewriter with that site's hooks.
        """
        from fusile.driver.continuations import resume
        from fusile.frontends.python.rewritten import without_yield_from

        frame = next(each for each in suspension.frames if not isinstance(each.function, Comprehension))
        point, rewriter = frame.point, self._rewriter_for(own, frame)
        source = without_yield_from(rewriter.source) if point.site is None else rewriter.split.source
        if point.when != "raising":
            self.exits[source.filename, source.outline.statements[point.statement].lineno] += 1
        return resume(suspension, functools.partial(self._rewriter_for, own))

    def _rewriter_for(self, own: Rewriter | None, frame: Frame) -> Rewriter:
        """The rewriter that writes a frame's continuation.

        An inner function gets no hooks, since they would keep it, and all that it refers to, alive.
        """
        from fusile.driver.rewriting import Rewriter
        from fusile.frontends.python.source import source_of

        if own is not None and frame.point.site is not None:
            return own
        function, code = frame.function, frame.function.__code__
        is_inner = code.co_flags & inspect.CO_NESTED
        member = self._members.get(function) or (None if is_inner else self.helper(function))
        if member is not None:
            return member.rewriter(frame.point.text)
        if code not in self._passing:
            self._passing[code] = Rewriter(code, source_of(function, text=frame.point.text), None)
        return self._passing[code]


class Member:
    """One function of a family. It makes what the hooks in that function call."""

    def __init__(self, family: Family, code: Code) -> None:
        self.family = family
        self.function = code.function
        self._listeners: list[Listener] = []
        self._compiled = False
        self._rewriters: dict[types.CodeType, Rewriter] = {}
        plain = operator.call if code.takes_callee else code.function
        self._whole = self.add(code, Fallbacks(plain, family.resume, self._in_regions))
        self.entry = self._whole.entry

    def entry_for(self, function: types.FunctionType) -> Entry:
        return self.entry

    def add(self, code: Code, fallbacks: Fallbacks, on_compile: Listener = lambda: None) -> Variants:
        compiled = functools.partial(self._note_compiled, on_compile)
        variants = Variants(code, fallbacks, self.family.make_backend, compiled, self.family.allowance)
        self.family.variants.append(variants)
        return variants

    def _note_compiled(self, also: Listener = lambda: None) -> None:
        also()
        if not self._compiled:
            self._compiled = True
            for listener in list(self._listeners):
                listener()

    def rewriter(self, text: str = "") -> Rewriter:
        """The rewriter that all of this function's continuations share."""
        if (code := self.function.__code__) not in self._rewriters:
            self._rewriters[code] = self._new_rewriter(text)
        return self._rewriters[code]

    def _new_rewriter(self, text: str = "") -> Rewriter:
        from fusile.driver.rewriting import Rewriter
        from fusile.frontends.python.source import source_of

        return Rewriter(self.function.__code__, source_of(self.function, text=text), self)

    def _in_regions(self, declined: Declined) -> Entry:
        """The function with Python running only what does not compile. Each kind of call has its own."""
        from fusile.driver.hooked import hooked
        from fusile.frontends.python.source import NoSource

        plain: Entry = self.function
        if declined.reason in limits.WITHOUT_REGIONS:
            return plain
        try:
            return hooked(self.function, self._new_rewriter())
        except (NoSource, RecursionError):
            return plain

    def helper(self, callee: Any, on_compile: Listener) -> Entry | None:
        """What to call in the callee's place, if it is worth compiling."""
        if (member := self.family.helper(callee)) is None:
            return None
        self._follow(member, on_compile)
        return member.entry

    def callback(self, function: types.FunctionType, on_compile: Listener) -> Member | None:
        """The member for a function that this one hands to a library, if that may be compiled."""
        if (member := self.family.callback(function)) is not None:
            self._follow(member, on_compile)
        return member

    def _follow(self, member: Member, on_compile: Listener) -> None:
        member._listeners.append(listener := functools.partial(self._note_compiled, on_compile))
        if member._compiled:
            listener()

    def region(self, rewriter: Rewriter, site: Site, on_compile: Listener, on_decline: Listener) -> Entry:
        """The entry of a region.

        It takes a frame's cells, and gives the position of the next statement for Python.
        """

        def stay(cells: Any) -> int:
            return site.position

        def declined(_: Declined) -> Entry:
            on_decline()
            return stay

        code = Code(self.function, site, self.family.options)
        return self.add(
            code, Fallbacks(stay, functools.partial(self.family.resume, own=rewriter), declined), on_compile
        ).entry


class InnerMember(Member):
    """All the functions that one `def` or `lambda` inside another makes. Its entry takes one of them first.

    A region is compiled for one closure. So where these do not compile whole, only their calls get hooks.
    """

    def __init__(self, family: Family, code: Code) -> None:
        super().__init__(family, code)
        self._hooked: HookedCalls | None = None

    def entry_for(self, function: types.FunctionType) -> Entry:
        if self._hooked is None or any(isinstance(each, Program) for each in self._whole.records):
            return types.MethodType(self.entry, function)
        return self._hooked.twin_of(function)

    def _in_regions(self, declined: Declined) -> Entry:
        from fusile.driver.hooked_calls import HookedCalls
        from fusile.frontends.python.source import NoSource

        try:
            hooked = self._hooked = self._hooked or HookedCalls(self)
        except (NoSource, RecursionError):
            return operator.call
        return lambda function, /, *args, **kwargs: hooked.twin_of(function)(*args, **kwargs)
