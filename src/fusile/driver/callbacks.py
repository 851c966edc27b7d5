"""Gives a library a compiled stand-in for the user's function that it is to call.

    minimize(loss, x0)    ->    hooks[0](minimize, loss, x0)()

The hook only binds the arguments, so the library's caller is still the user's frame.
"""

from __future__ import annotations

import copy
import functools
import inspect
import operator
import types
from collections.abc import Callable, Hashable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from fusile.driver.backends.interface import Entry, Listener
from fusile.driver.hooks import CallHook, Hook, LoopHook
from fusile.driver.takers import taker_of

if TYPE_CHECKING:
    from fusile.driver.family import Member

_PROBED_USES = 3


class StandIn:
    """Calls `entry`. For any other purpose it is the function, and it is pickled or copied as that."""

    __slots__ = ("__call__", "__wrapped__")

    def __init__(self, function: Any, entry: Entry) -> None:
        self.__wrapped__, self.__call__ = function, entry

    def __getattribute__(self, name: str) -> Any:
        is_own = name in ("__call__", "__class__", "__wrapped__", "__reduce_ex__")
        return object.__getattribute__(self, name) if is_own else getattr(self.__wrapped__, name)

    def __eq__(self, other: object) -> bool:
        return bool(self.__wrapped__ == (other.__wrapped__ if type(other) is StandIn else other))

    def __hash__(self) -> int:
        return hash(self.__wrapped__)

    def __repr__(self) -> str:
        return repr(self.__wrapped__)

    def __reduce_ex__(self, protocol: Any) -> Any:
        return operator.getitem, ((self.__wrapped__,), 0)


def is_made_anew(function: types.FunctionType) -> bool:
    """Whether it is an inner function or a lambda.

    Each run of the outer one makes it anew, so its programs are kept by its code object.
    """
    return bool(function.__code__.co_flags & inspect.CO_NESTED)


class _StandIns:
    """The stand-ins for one call in the source.

    Its hook retires once it is clear that none of them compiles.
    """

    def __init__(self, hook: Hook, owner: Member) -> None:
        self._hook, self._owner, self._uses = hook, owner, 0
        self._members: dict[Hashable, Member] = {}

    def count_use(self) -> None:
        self._uses += 1
        if self._uses > _PROBED_USES and not self._hook.compiled:
            self._hook.retire()

    def of(self, thing: Any) -> Any:
        """A stand-in for a user's function, or for a method or `partial` of one.

        Anything else is given back.
        """
        if type(thing) is types.MethodType and (inner := self.of(thing.__func__)) is not thing.__func__:
            return StandIn(thing, types.MethodType(inner.__call__, thing.__self__))
        if type(thing) is functools.partial and (inner := self.of(thing.func)) is not thing.func:
            return StandIn(thing, functools.partial(inner.__call__, *thing.args, **thing.keywords))
        if type(thing) is not types.FunctionType or self._hook.retired:
            return thing
        key = (thing.__code__, thing.__code__.co_filename) if is_made_anew(thing) else thing
        if key not in self._members:
            if (member := self._owner.callback(thing, self._hook.note_compiled)) is None:
                return thing
            self._members[key] = member
        return StandIn(thing, self._members[key].entry_for(thing))


class CallbackHook(Hook):
    """Takes what Python is about to call, with its arguments. Gives a function that makes that call."""

    def __init__(
        self, table: list[Any], loops: Sequence[LoopHook], on_change: Listener, owner: Member
    ) -> None:
        super().__init__(table, loops, on_change)
        self._stand_ins = _StandIns(self, owner)
        table[self.number] = self._prepare

    def _prepare(self, callee: Any, /, *args: Any, **kwargs: Any) -> Callable[[], Any]:
        if not self.retired:
            self._stand_ins.count_use()
            if (taker := taker_of(callee)) is not None:
                args, kwargs = taker.swapped(args, kwargs, self._stand_ins.of)
        return functools.partial(operator.call, callee, *args, **kwargs)


class CalleeHook(CallHook):
    """A `CallHook` that also handles an `np.vectorize`.

    The user may keep that, so a copy gets the stand-in.
    """

    def __init__(
        self, table: list[Any], loops: Sequence[LoopHook], on_change: Listener, owner: Member
    ) -> None:
        super().__init__(table, loops, on_change, owner.helper)
        self._stand_ins = _StandIns(self, owner)

    def _other(self, callee: Any) -> Any:
        if type(callee) is not np.vectorize:
            return super()._other(callee)
        self._stand_ins.count_use()
        if (stand_in := self._stand_ins.of(callee.pyfunc)) is callee.pyfunc:
            return callee
        twin = copy.copy(callee)
        vars(twin).update(pyfunc=stand_in, _ufunc={})
        # It looks at the CPU's flags afterwards, which compiled code raises for values that it then discards.
        return np.errstate(all="ignore")(twin) if set(np.geterr().values()) <= {"ignore", "warn"} else callee
