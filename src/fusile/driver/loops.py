"""Runs the trips of a loop as machine code, with callouts, and takes them up again after each exit.

A *ledger* tracks whether that pays. The program credits it with the time that each trip saves, and charges it
for each callout. A loop that runs into debt is watched and compiled again, in case its types have changed or
a trap is not rare after all. In the end it is left to Python and to the regions inside it.
"""

from __future__ import annotations

import ast
import itertools
import types
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from fusile.analysis import costs
from fusile.driver.allowance import NOT_REPAID
from fusile.driver.backends.interface import Code, Entry, Fallbacks, Listener
from fusile.driver.callouts import Callouts, raise_as_in_a_frame
from fusile.driver.hooks import LoopHook, SiteHook
from fusile.driver.templates import Signal, statements
from fusile.frontends.python.liveness import assigned, inner_blocks
from fusile.frontends.python.sites import CONTINUED, EXHAUSTED, STALLED, Site
from fusile.frontends.python.splitting import with_blocks
from fusile.runtime.encodings import ARRAY_TYPES
from fusile.runtime.program import Declined, Program
from fusile.runtime.suspension import TRIPS, Suspension, Trips

if TYPE_CHECKING:
    from fusile.driver.rewriting import Rewriter

_DECLINED = -1
_MOST_GENERATIONS = 3
_TRIPS_TO_RELEARN = 16


def _can_be_indexed(recipe: tuple[Any, ...]) -> bool:
    kind, *parts = recipe
    if kind == "iter":
        return type(parts[0]) in (range, list) or (type(parts[0]) in ARRAY_TYPES and parts[0].ndim > 0)
    if kind == "reversed":
        return type(parts[0][1]) is not list and _can_be_indexed(parts[0])
    return kind in ("zip", "enumerate") and all(
        _can_be_indexed(part) for part in parts if type(part) is tuple
    )


def described(function: Any, *arguments: Any) -> Any:
    """`function(*arguments)`; but for `zip`, `enumerate` or `reversed` of what can be indexed, as `Trips`."""
    counted = arguments[:1] if function is enumerate else arguments
    recipes = [Trips.of(each).recipe for each in counted]
    if recipes and all(map(_can_be_indexed, recipes)):
        if function is zip:
            return Trips(("zip", *recipes))
        if function is enumerate and [*map(type, arguments[1:])] in ([], [int]):
            return Trips(("enumerate", recipes[0], (*arguments, 0)[1]))
        if (
            function is reversed
            and len(recipes) == 1
            and recipes[0][0] == "iter"
            and type(recipes[0][1]) is not list
        ):
            return Trips(("reversed", recipes[0]))
    return function(*(iter(each) if type(each) is Trips else each for each in arguments))


class LoopRunner(SiteHook):
    """Takes a loop's items and a frame's cells. Gives a signal, and with STALLED the items left."""

    def __init__(
        self, table: list[Any], loops: Sequence[LoopHook], on_change: Listener, rewriter: Rewriter, site: Site
    ) -> None:
        super().__init__(table, loops, on_change)
        assert rewriter.member is not None and site.watched is not None
        self._rewriter, self._member, self._site, self._watched = (
            rewriter,
            rewriter.member,
            site,
            site.watched,
        )
        self._entry: Entry | None = None
        self._ledger = np.zeros(1, np.int64)
        self._balance = self._ledger.data
        self._records: Sequence[Program | Declined] = ()
        self._known = ""  # the kinds that the programs were compiled for
        self._entry_cost = costs.ENTERING_LOOP * bool(loops)
        table[self.number] = self._run

    def retire(self) -> None:
        super().retire()
        self.table[self.number] = lambda items, cells: (STALLED, items)

    def _compiled(self) -> Entry:
        def declined(record: Declined) -> Entry:
            if record.reason == NOT_REPAID:  # no variant stands for it, so every such run misses
                self._balance[0] -= costs.MISS
            else:
                self.note_declined()
            return lambda *_: _DECLINED

        def compiled() -> None:
            self._known = repr(self._watched.kinds)
            self.note_compiled()

        code = Code(self._member.function, self._site, self._member.family.options)
        variants = self._member.add(
            code, Fallbacks(lambda *_: STALLED, lambda left: left, declined), compiled
        )
        self._records = variants.records
        return variants.entry

    def _run(self, items: Any, cells: tuple[types.CellType, ...]) -> tuple[int, Any]:
        run = _Run(self._rewriter, self._site, items, cells)
        self._balance[0] = min(self._balance[0], costs.MOST_CREDIT) - self._entry_cost
        try:
            while (signal := self._step(run)) == CONTINUED:
                pass
            return signal, run.rest() if signal == STALLED else None
        except NameError as error:
            raise_as_in_a_frame(error, self._site.cells)
            raise
        finally:
            run.callouts.held.clear()  # a traceback may keep this frame

    def _step(self, run: _Run) -> int:
        balance = self._balance
        if balance[0] < -costs.MOST_DEBT:
            return self._reconsider(run)
        self._entry, before = self._entry or self._compiled(), balance[0]
        outcome = self._entry(run.cells, run.callouts, self._ledger, run.recipe, run.start)
        if type(outcome) is Suspension:
            uses_heap = any(each.signature.uses_heap for each in self._records)
            price = costs.EXIT_WITH_HEAP if uses_heap else costs.EXIT
            balance[0] += costs.PYTHON_TRIP * run.go_on_after(outcome) - price
            return int(self._member.family.resume(outcome, self._rewriter))
        if outcome == STALLED:
            balance[0] = before - costs.EXIT
            return run.watch(max(1, self._watched.wanted - self._watched.trips))
        return STALLED if outcome == _DECLINED else int(outcome)

    def _reconsider(self, run: _Run) -> int:
        """For a loop in debt: watches some trips, and then compiles it again or leaves it to Python."""
        signal = run.watch(_TRIPS_TO_RELEARN)
        has_traps = any(isinstance(each, Program) and each.has_traps for each in self._records)
        if (
            self._known == repr(self._watched.kinds) and not has_traps
        ) or self._site.generation + 1 == _MOST_GENERATIONS:
            self._member.family.given_up.add((self._site.source.filename, self._site.statement.lineno))
            self.retire()
            return STALLED if signal == CONTINUED else signal
        self._site, self._entry = self._site._replace(generation=self._site.generation + 1), None
        self._balance[0] = 0
        return signal


class _Run:
    """How far one run of a loop has got. Items that cannot be indexed come from an iterator, by callouts."""

    def __init__(self, rewriter: Rewriter, site: Site, items: Any, cells: tuple[types.CellType, ...]) -> None:
        assert rewriter.member is not None
        self._rewriter, self._site, self._function = rewriter, site, rewriter.member.function
        self.cells, self.callouts = cells, Callouts(rewriter, self._function, cells)
        self.recipe: tuple[Any, ...] | None = None
        self.start = 0
        if isinstance(site.statement, ast.For):
            trips = Trips.of(items)
            if _can_be_indexed(trips.recipe):
                self.recipe, self.start = trips.recipe, trips.start
            else:
                self.callouts.held.iterate(site.number, items)

    def rest(self) -> Any:
        if self.recipe is not None:
            return Trips(self.recipe, self.start)
        return self.callouts.held.get(self._site.number, itertools.repeat(None))

    def go_on_after(self, suspension: Suspension) -> int:
        """Moves past the trips that the program made before its exit.

        Gives their number, or 0 if it is unknown.
        """
        (point, _, _, extras), start = suspension.frames[-1], self.start
        if (name := f"{TRIPS}{self._site.number}") in point.extras:
            self.start = extras[point.extras.index(name)].start
        return self.start - start

    def watch(self, count: int) -> int:
        """Python makes some trips, and notes what their statements assign."""
        site, rewriter = self._site, self._rewriter
        fragment = rewriter.fragment(
            site.number, lambda: (("_fusile_item", "_fusile_note"), _watched_trip(site))
        )
        trip, items = rewriter.bind(fragment, self._function, self.cells), iter(self.rest())
        assert site.watched is not None
        for _ in range(count):
            if not (box := list(itertools.islice(items, 1))):  # which hands it over, so that it has one owner
                return EXHAUSTED
            self.start += self.recipe is not None
            site.watched.trips += 1
            if (signal := trip(box.pop, self._note)) != CONTINUED:
                return int(signal)
        return CONTINUED

    def _note(self, number: int, *names: str) -> None:
        assert self._site.watched is not None
        for name in names:
            self._site.watched.note(number, name, self.cells[self._site.cells.index(name)])


def _watched_trip(site: Site) -> list[ast.stmt]:
    """One trip of the loop, with a call after each assignment that notes what was assigned."""
    numbers, loop = site.source.outline.numbers, site.statement

    def note(node: ast.stmt, binder: ast.AST | None) -> list[ast.stmt]:
        names = sorted(assigned(binder) & site.source.locals) if binder else []
        return statements(f"_fusile_note({numbers[node]}, *{names})", node) if names else []

    def noting(block: list[ast.stmt]) -> list[ast.stmt]:
        written: list[ast.stmt] = []
        for node in block:
            if not inner_blocks(node):
                written += [node, *note(node, node)]
                continue
            written.append(compound := with_blocks(node, noting))
            if isinstance(compound, ast.For | ast.With):
                binder = compound.target if isinstance(compound, ast.For) else compound.items[0].optional_vars
                compound.body = note(node, binder) + compound.body
        return written

    if isinstance(loop, ast.For):
        head = statements("TARGET = _fusile_item()", loop, TARGET=loop.target) + note(loop, loop.target)
    else:
        assert isinstance(loop, ast.While)
        head = statements("if not TEST:\n ENDED", loop, TEST=loop.test, ENDED=[Signal.of(EXHAUSTED, loop)])
    return [*head, *noting(loop.body), Signal.of(CONTINUED, loop)]
