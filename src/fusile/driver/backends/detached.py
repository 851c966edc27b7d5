"""Programs that C calls directly: on any thread, with no GIL and no dispatcher."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

from fusile.driver.backends.cpu import Cpu
from fusile.driver.backends.interface import Entry
from fusile.runtime import loader
from fusile.runtime import signature as sig
from fusile.runtime.program import Declined, Program

if TYPE_CHECKING:
    from fusile.frontends.python.regions import Trace


class Prepared(NamedTuple):
    program: Program
    objects: list[Any]
    library: loader.Library


class Detached(Cpu):
    """A back end whose entry runs nothing.

    It gives the `Prepared` program, or None if that would need Python.
    """

    identity = "detached cpu"
    is_for_python = False
    misses = 2  # no other variant can follow, so it must not assume that a branch goes as for the samples

    def lower(self, trace: Trace) -> Any:
        from fusile.dialects import array
        from fusile.dialects.walking import walk

        signature = trace.signature
        # A call that the program cannot finish is made again, so it must have changed nothing.
        writes = any(isinstance(each.guard, sig.Array) and each.guard.written for each in signature.slots)
        calls = any(
            isinstance(op, array.CallOp | array.InvokeOp) and not array.is_native_call(op)
            for op in walk(trace.module)
        )
        if writes or calls or signature.uses_heap or signature.is_rechecked:
            return None
        images, callbacks, recipes = super().lower(trace)
        return None if callbacks or recipes else images

    def add(self, record: Program | Declined, objects: list[Any], fallback: Entry | None = None) -> object:
        if isinstance(record, Declined) or record.code is None:
            return None
        return Prepared(record, objects, loader.load(record.code, ["main"]))

    def attempt(self, variant: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
        return variant
