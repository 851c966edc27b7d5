"""Emits the `timer` dialect. The tallies are Python's, and other threads may be adding to them."""

from fusile.lowlevel.code import I64, PTR, Code, Value
from fusile.runtime.native.host import nanoseconds
from fusile.runtime.native.records import atomically
from fusile.runtime.profile import Tally


class Timers:
    """Those of one function. Only a program's `main` starts and stops; a task just counts."""

    def __init__(self, code: Code) -> None:
        self.code, self._started = code, 0
        self.table, self.from_tasks = code.stack(PTR), code.stack(I64, 2)
        self._since, self._most_bytes, *self._counts = (code.variable(code.word(0)) for _ in range(4))
        self._clear()

    def _clear(self) -> None:
        for place, count in enumerate(self._counts):
            count.set(0)
            self.from_tasks.at(place, I64).store(self.code.word(0))

    def start(self, most_bytes: Value) -> None:
        self._started += 1
        self._most_bytes.set(most_bytes)
        self._since.set(nanoseconds(self.code))

    def count(self, size: Value, operations: Value) -> None:
        for count, amount in zip(self._counts, (size, operations)):
            count.set(count.get() + amount)

    def hand_in(self, totals: Value) -> None:
        """At the end of a task. `totals` is the `from_tasks` of `main`."""
        for place, count in enumerate(self._counts):
            atomically("add", totals.at(place, I64), count.get())

    def stop(self) -> None:
        """Of the step whose start was emitted last."""
        elapsed = nanoseconds(self.code) - self._since.get()
        size, operations = (
            count.get() + self.from_tasks.at(place, I64).load(I64) for place, count in enumerate(self._counts)
        )
        tally = self.table.load(PTR).at((self._started - 1) * len(Tally._fields), I64)
        for place, amount in enumerate(
            [self.code.word(1), elapsed, size.min(self._most_bytes.get()), operations]
        ):
            atomically("add", tally.at(place, I64), amount)
        self._clear()
