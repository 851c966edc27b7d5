"""Checks a signature for a call that may hold arrays on a device, and remembers what it has seen pass."""

import types
from collections.abc import Callable, Sequence
from typing import Any

from fusile.lowlevel.gpus import CUDA
from fusile.runtime import matching
from fusile.runtime import signature as sig
from fusile.runtime.devices import foreign
from fusile.runtime.devices.calls import Arrangement

_MOST_VERDICTS = 256


class Guards:
    """`suits` is a further test, of the objects as the compiler sees them and the slots of device arrays."""

    def __init__(
        self,
        signature: sig.Signature,
        callee: Any,
        target: str,
        suits: Callable[[Sequence[Any], frozenset[int]], bool],
    ) -> None:
        self._signature, self._callee, self._target, self._suits = signature, callee, target, suits
        self._takes_arrays = target.startswith(CUDA)
        self.guards = [slot.guard for slot in signature.slots]
        self.with_words = [(slot, guard) for slot, guard in enumerate(self.guards) if sig.word_count(guard)]
        # By the identities of what decides a verdict. Holding those objects keeps their identities theirs.
        self._passed: dict[tuple[int, ...], tuple[Arrangement, list[Any]]] = {}

    def match(self, args: Sequence[Any], kwargs: dict[str, Any]) -> tuple[list[Any], Arrangement] | None:
        """The objects of the slots, with a `Foreign` for each array on the device."""
        signature, arguments = self._signature, [*args, *kwargs.values()]
        if len(args) != signature.positional or tuple(kwargs) != signature.keywords:
            return None
        objects, marks, is_memorable = list[Any](), list[Any](), True
        for slot in signature.slots:
            thing, kind = matching.read(slot.source, objects, self._callee, arguments), type(slot.guard)
            if kind is sig.Array and self._takes_arrays and (found := foreign.foreign(thing)):
                thing = found
                marks.append(found.layout)
            elif kind is sig.Function and type(thing) is types.FunctionType:
                marks.append(thing.__code__)
            elif kind is sig.Same and (callable(thing) or type(thing) is types.ModuleType):
                marks.append(thing)
            elif kind is sig.Array or not matching.passes(slot.guard, thing):
                if kind is not sig.Array and not (self._takes_arrays and foreign.foreign(thing)):
                    return None
                is_memorable = False
            elif kind is sig.Instance and self._takes_arrays and foreign.foreign(thing):
                return None  # the guard is for an object of this type that Fusile could not take
            objects.append(thing)
        key = tuple(map(id, marks))
        if is_memorable and (known := self._passed.get(key)):
            return objects, known[0]
        with foreign.seen_as_ndarrays(self._takes_arrays):
            seen = matching.match(signature, self._callee, args, kwargs)
        on_device = frozenset(slot for slot, each in enumerate(objects) if type(each) is foreign.Foreign)
        if seen is None or not self._suits(seen, on_device):
            return None
        arrangement = Arrangement(self._target, self.guards, objects)
        if is_memorable:
            if len(self._passed) >= _MOST_VERDICTS:
                self._passed.clear()
            self._passed[key] = arrangement, marks
        return objects, arrangement
