"""What a rewritten function calls as it runs. A hook retires once nothing will compile there."""

import itertools
import sys
import traceback
import types
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, TypeAlias

from fusile.driver.backends.interface import Listener

_PROBED_TRIPS = 3
_PROBED_CALLS = 32  # enough for a recursion to reach its leaves
_DEEPEST_HOOKED = 150  # frames; a call through a dispatcher counts twice towards the recursion limit

# Given a callee and what to call once any of it has compiled: what to call in its place, or None.
HelperMaker: TypeAlias = Callable[[Any, Listener], Callable[..., Any] | None]


def is_deeper_than(frames: int) -> bool:
    try:
        sys._getframe(max(frames, 0))
    except ValueError:
        return False
    return True


def _is_running(function: Callable[..., Any]) -> bool:
    """Whether the function, or a rewritten copy of it, is on the stack."""
    start = function.__code__.co_filename, function.__code__.co_qualname
    return any(
        (frame.f_code.co_filename, frame.f_code.co_qualname) == start
        for frame, _ in traceback.walk_stack(sys._getframe())
    )


class Hook:
    """The rewritten function calls `table[number]`.

    `on_change` asks for that function to be written again.
    """

    def __init__(self, table: list[Any], loops: Sequence["LoopHook"], on_change: Listener) -> None:
        self.table, self.number = table, len(table)
        self.compiled = self.retired = False
        self._loops, self._on_change = loops, on_change
        table.append(None)
        for loop in loops:
            loop.inner.append(self)

    def note_compiled(self) -> None:
        for hook in (self, *self._loops):
            hook.compiled = True
        self._on_change()

    def retire(self) -> None:
        self.retired = True
        self._on_change()


class SiteHook(Hook):
    """Takes a frame's cells, and gives the position of the next statement for Python."""

    def note_declined(self) -> None:
        if not self.compiled:
            self.retire()

    def retire(self) -> None:
        self.table[self.number] = None
        super().retire()


class LoopHook(Hook):
    """Splits a loop's trips between a copy of the loop that has hooks and an untouched one."""

    def __init__(self, table: list[Any], loops: Sequence["LoopHook"], on_change: Listener) -> None:
        super().__init__(table, loops, on_change)
        self.inner: list[Hook] = []
        self._trips = 0
        table[self.number] = self._share

    def _share(self, iterable: Iterable[Any] = itertools.repeat(None)) -> tuple[Iterable[Any], Iterable[Any]]:
        if self.compiled or self.retired:
            return ((), iterable) if self.retired else (iterable, ())
        rest: list[Iterable[Any]] = []
        return self._probe(iter(iterable), rest), itertools.chain.from_iterable(rest)

    def _probe(self, items: Iterator[Any], rest: list[Iterable[Any]]) -> Iterator[Any]:
        for item in items:
            self._trips += 1
            yield item
            if self._trips >= _PROBED_TRIPS and not self.compiled:
                for hook in (self, *self.inner):
                    hook.retire()
                rest.append(items)
                return


class CallHook(Hook):
    """Takes what Python is about to call and, if that is the user's own function, compiles it in turn."""

    def __init__(
        self, table: list[Any], loops: Sequence[LoopHook], on_change: Listener, make_helper: HelperMaker
    ) -> None:
        super().__init__(table, loops, on_change)
        self._make_helper = make_helper
        # Only the first callee: a closure that is made anew for each call would be loaded anew as well.
        self._known: tuple[Any, Any] | None = None
        self._calls, self._recursive = 0, False
        table[self.number] = self._swap

    def _swap(self, callee: Any) -> Any:
        if self.retired or (self._recursive and is_deeper_than(_DEEPEST_HOOKED)):
            return callee
        function = callee.__func__ if type(callee) is types.MethodType else callee
        if self._known is None:
            if (entry := self._make_helper(function, self.note_compiled)) is None:
                return self._other(callee)
            self._known, self._recursive = (function, entry), _is_running(function)
        known, entry = self._known
        if function is not known or not self.compiled:
            self._calls += 1
            if self._calls > _PROBED_CALLS:
                self.retire()
            if function is not known:
                return callee
        return entry if function is callee else types.MethodType(entry, callee.__self__)

    def _other(self, callee: Any) -> Any:
        """What to call in place of something that is no function of the user's."""
        self.retire()
        return callee
