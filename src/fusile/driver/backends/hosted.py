"""What the back ends whose host programs are Python have in common."""

import abc
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import numpy as np

from fusile.driver.backends.interface import Backend, Entry
from fusile.runtime import signature as sig
from fusile.runtime.dispatch import MISSED
from fusile.runtime.program import Declined, Program
from fusile.runtime.suspension import Suspension

# Gives the result of a call, a `Suspension`, or the status MISS or RESTART. No result is a `Status`.
Runner: TypeAlias = Callable[[Sequence[Any], dict[str, Any]], Any]


class Hosted(Backend):
    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self.variants: list[Runner] = []
        self.entry = self._dispatch

    @abc.abstractmethod
    def runner(self, program: Program) -> Runner:
        """A function that checks the program's guards and, if they pass, runs it."""

    def _dispatch(self, /, *args: Any, **kwargs: Any) -> Any:
        if not set(np.geterr().values()) <= {"ignore", "warn"}:
            return self.fallbacks.plain(*args, **kwargs)
        for variant in self.variants:
            if (result := self.attempt(variant, args, kwargs)) is not MISSED:
                return result
        return self.miss(*args, **kwargs)

    def add(self, record: Program | Declined, objects: list[Any], fallback: Entry | None = None) -> object:
        def declining(args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
            assert fallback is not None
            return sig.Status.MISS if self.match(record, args, kwargs) is None else fallback(*args, **kwargs)

        self.variants.append(variant := self.runner(record) if isinstance(record, Program) else declining)
        return variant

    def attempt(self, variant: Runner, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
        result = variant(args, kwargs)
        if result is sig.Status.MISS:
            return MISSED
        if result is sig.Status.RESTART:
            return self.fallbacks.plain(*args, **kwargs)
        return self.fallbacks.resume(result) if type(result) is Suspension else result


def number_words(guard: sig.Guard, thing: Any) -> list[Any]:
    if not isinstance(guard, sig.Number):
        return []
    return [int(thing) if guard.dtype == np.int64 else guard.dtype.type(thing)] * sig.word_count(guard)


def finished(
    way_out: sig.Exit, results: tuple[Any, ...], objects: Sequence[Any], array: Callable[..., Any]
) -> Any:
    """What a call gives at this exit. `array(leaf, buffer, shape, strides)` makes each array in it."""
    leaves, place = list[Any](), 0
    for leaf in way_out.leaves:
        if isinstance(leaf, sig.ArrayResult):
            middle, end = place + 1 + leaf.rank, place + 1 + 2 * leaf.rank
            leaves.append(array(leaf, results[place], results[place + 1 : middle], results[middle:end]))
            place = end
        elif isinstance(leaf, sig.Number):
            number, place = leaf.dtype.type(results[place]), place + 1
            leaves.append(number.item() if leaf.python else number)
        else:
            assert not isinstance(leaf, sig.ObjectResult | sig.FloatResult), "only the CPU follows objects"
            leaves.append(objects[leaf.slot] if isinstance(leaf, sig.Passed) else leaf.value)
    if way_out.finish is not None:
        return way_out.finish(*leaves)
    return tuple(leaves) if way_out.as_tuple else leaves[0]
