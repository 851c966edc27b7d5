"""What the timers of profiled code measure. They charge the profile that the caller has made current."""

import ctypes
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, NamedTuple, TypeAlias

import numpy as np

Line: TypeAlias = tuple[str, int]


class Step(NamedTuple):
    """What is timed as one: a kernel, a product, a library call, a parallel loop or scalar loops."""

    name: str
    lines: tuple[Line, ...]
    members: tuple[str, ...] = ()  # the kernels and routines inside a parallel loop
    on_device: bool = False

    @property
    def title(self) -> str:
        return " + ".join(self.members) or self.name


class Tally(NamedTuple):
    """Machine code adds to these words, in this order."""

    runs: int
    nanoseconds: int
    bytes: int
    operations: int

    @property
    def seconds(self) -> float:
        return self.nanoseconds / 1e9


class Profile:
    def __init__(self) -> None:
        self._tables: dict[tuple[Step, ...], np.ndarray] = {}
        self._built: set[Step] = set()
        self.calls, self.seconds = 0, 0.0

    def table(self, steps: tuple[Step, ...]) -> np.ndarray:
        """A `Tally` for each step. It never moves."""
        if (table := self._tables.get(steps)) is None:
            table = self._tables.setdefault(steps, np.zeros((len(steps), len(Tally._fields)), np.int64))
        return table

    def add(self, step: Step, tally: Tally) -> None:
        """A device builds a kernel in its first run, so the second replaces that."""
        row = self.table((step,))[0]
        if step.on_device and row[0] == 1 and step not in self._built:
            self._built.add(step)
            row[:] = 0
        row += tally

    def tallies(self) -> dict[Step, Tally]:
        """Of the steps that have run, the slowest first."""
        sums: dict[Step, Any] = {}
        for steps, table in list(self._tables.items()):
            for step, row in zip(steps, table):
                sums[step] = sums.get(step, 0) + row
        found = ((step, Tally(*row.tolist())) for step, row in sums.items() if row[0])
        return dict(sorted(found, key=lambda item: -item[1].nanoseconds))

    @contextmanager
    def recording(self) -> Iterator[None]:
        token, start = _RUN.set(_Run(self)), time.perf_counter()
        try:
            yield
        finally:
            self.calls, self.seconds = self.calls + 1, self.seconds + time.perf_counter() - start
            _RUN.reset(token)

    def around(self, entry: Callable[..., Any]) -> Callable[..., Any]:
        def profiled(*args: Any, **kwargs: Any) -> Any:
            with self.recording():
                return entry(*args, **kwargs)

        return profiled


class _Run:
    def __init__(self, profile: Profile) -> None:
        self.profile = profile
        self.step: Step | None = None
        self.since = self.most_bytes = self.bytes = self.operations = 0


# The default is for code that outlives its call, as a generator's does. Nobody reads it.
_RUN: ContextVar[_Run] = ContextVar("profiled run", default=_Run(Profile()))  # noqa: B039


class Table:
    """The callback by which machine code finds its tallies, once in each call."""

    def __init__(self, steps: Sequence[Step]) -> None:
        self._steps = tuple(steps)

    def __call__(self, pointer: int) -> None:
        ctypes.c_void_p.from_address(pointer).value = _RUN.get().profile.table(self._steps).ctypes.data


# The timers of a host program that Python runs; see `dialects/timer.py`.


def start(step: Step, most_bytes: int) -> None:
    run = _RUN.get()
    run.step, run.most_bytes, run.since = step, most_bytes, time.perf_counter_ns()


def count(size: int, operations: int) -> None:
    run = _RUN.get()
    run.bytes += size
    run.operations += operations


def stop() -> None:
    now, run = time.perf_counter_ns(), _RUN.get()
    if run.step is not None:
        run.profile.add(run.step, Tally(1, now - run.since, min(run.bytes, run.most_bytes), run.operations))
    run.step, run.bytes, run.operations = None, 0, 0
