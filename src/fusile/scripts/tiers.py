"""Decides when a part of a running script becomes machine code, and then finds or compiles that code.

Times are a model's picoseconds, never the clock's. So a script takes the same path, and gives the same bits,
on a busy machine and whatever is in the cache.
"""

import functools
import logging
import pickle
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from fusile.analysis import costs
from fusile.errors import Position
from fusile.library.scripts import timing
from fusile.lowlevel.machines import current_machine, runs_here
from fusile.runtime import cache, stopwatch, trust
from fusile.runtime.compiling import compiling
from fusile.runtime.parts import Part, flattened
from fusile.scripts.settings import Mode, Settings

# For code that runs once in a script, even if Python runs that script again and again.
NEVER_WORTHWHILE = costs.LOADING_LLVM // 50
_ALLOWANCE = 4000 * costs.MILLISECOND  # for compiling what only later runs repay
_MOST_VARIANTS = 12

_log = logging.getLogger("fusile.compiler")


class Plan(NamedTuple):
    compile_time: int
    position: Position | None


class Tiers:
    """The parts of one stored script."""

    def __init__(self, plans: Sequence[Plan], identity: str, snapshot: Any, settings: Settings) -> None:
        self.identity, self.settings, self._snapshot = identity, settings, snapshot
        self.allowance, self.least_gain = _ALLOWANCE, costs.LOADING_LLVM
        self.parts = [Tier(self, number, plan) for number, plan in enumerate(plans)]

    def renew_allowance(self, spent: int) -> None:
        """Starts a run's allowance for compiling, less what was `spent` on the script as a whole."""
        self.allowance = max(_ALLOWANCE - spent, 0)

    @functools.cached_property
    def compiler(self) -> Callable[[int, Sequence[Sequence[Any]]], Any]:
        from fusile.scripts.lowering import PartCompiler

        return PartCompiler(self._snapshot, self.settings)


class Tier:
    """One part: *hot* if machine code runs it, *cold* while Python does, and neither if it cannot compile."""

    def __init__(self, tiers: Tiers, number: int, plan: Plan) -> None:
        self.is_hot = tiers.settings.mode is Mode.NATIVE
        self.is_cold = not self.is_hot
        self._tiers, self._number, self._plan = tiers, number, plan
        self._spent, self._least_gain = 0, plan.compile_time // costs.REPAID_OVER_RUNS
        self._variants = 0
        self._words: Callable[[Sequence[Any]], list[Any]] = flattened
        self._part: Any = Part(tiers.settings.options.threads or 0)
        if tiers.settings.options.is_for_device:
            from fusile.scripts import devices

            self._part, self._words = devices.DevicePart(tiers.settings.options), devices.scalars
        self._calls: list[list[Any]] = []  # the scalars of those for which a variant was compiled

    def warm(self, time: int, times: int) -> None:
        """Notes that Python is about to spend this time on the part, so many times in a row.

        It may turn hot.
        """
        gain = self._spent + time * times
        self._spent += max(time, 0)
        tiers = self._tiers
        if gain < tiers.least_gain or gain < self._least_gain:
            return
        if (debt := self._plan.compile_time - gain) <= tiers.allowance:
            tiers.allowance -= max(debt, 0)
            tiers.least_gain = min(tiers.least_gain, costs.LOADING_LLVM // 10)
            self.is_hot, self.is_cold = True, False

    def __call__(self, *arguments: Any) -> list[Any] | None:
        """As `Part`, except that None means that Python must run the code."""
        while self.is_hot:
            tried = self._variants
            left: list[Any] | None = self._part(*arguments)
            if left is not None:
                return left
            with compiling(), timing.spending("compilation"), stopwatch.step(f"part {self._number}"):
                if tried == self._variants:  # or another thread has just added one
                    self._add_variant(arguments)
        return None

    @functools.cached_property
    def _key(self) -> str:
        return cache.key("part", self._tiers.identity, str(self._number))

    @functools.cached_property
    def _stored(self) -> list[bytes]:
        return [] if self._tiers.settings.is_watched else cache.read_all(self._key)[-_MOST_VARIANTS:]

    def _add_variant(self, arguments: Sequence[Any]) -> None:
        code = self._next_code(arguments) if _runs_machine_code() else None
        if code is None:
            self.is_hot = False
        else:
            self._part.add(code)
            self._variants += 1

    def _next_code(self, arguments: Sequence[Any]) -> Any:
        place = ":".join(map(str, (self._plan.position or ())[:2]))
        if self._stored:
            _log.info("loading machine code for %s", place)
            return pickle.loads(self._stored.pop(0))
        if len(self._calls) >= _MOST_VARIANTS:
            return None
        _log.info("compiling machine code for %s", place)
        self._calls.append([None if type(each) is np.ndarray else each for each in self._words(arguments)])
        if (code := self._tiers.compiler(self._number, self._calls)) is not None:
            cache.append(self._key, pickle.dumps(code))
        return code


def _runs_machine_code() -> bool:
    machine = current_machine() if trust.can_run() else None
    return machine is not None and runs_here(machine)
