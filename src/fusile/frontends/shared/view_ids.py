"""Tells one view from another that looks the same, so that Python gets one object for each.

Compiled code holds a view as plain words, which joins and lists copy freely. One of them is its *id*:
which expression made it, in which trip of each loop around that, and in which call of a function.

    for i in range(n):
        row = a[i]                  # id (1, i)
        if row[0] > 0: best = row   # `best` takes the id along, and so `best is row`
"""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from typing import TYPE_CHECKING

from xdsl.ir import Block

from fusile.dialects import array
from fusile.dialects.poly import Poly
from fusile.frontends.shared.values import SERIALS, Array
from fusile.operations import INT64

if TYPE_CHECKING:
    from fusile.frontends.shared.builder import Builder


class ViewIds:
    def __init__(self, b: Builder) -> None:
        self._b = b
        self.are_given = False
        self._call: tuple[Poly, ...] = ()  # in a called function, its ticket
        self._numbers: dict[Array, Poly] = {}
        self._counters: dict[Array, tuple[Poly, ...]] = {}
        self._loop_starts: dict[Block, int] = {}

    @contextlib.contextmanager
    def in_function(self, body: Block) -> Iterator[None]:
        query = array.QueryOp.of("ticket", results=[array.ScalarType.of(INT64)])
        self._b.facts.stamp(ticket := query.results[0])
        outer, self._call = self._call, (Poly.of(ticket),)
        try:
            yield
        finally:
            self._call = outer
        if ticket.first_use is not None and body.first_op is not None:
            body.insert_op_before(query, body.first_op)

    def note_loop(self, body: Block) -> None:
        self._loop_starts[body] = next(SERIALS)

    def of(self, view: Array) -> tuple[Poly, ...]:
        """For a copy of the view that is made here."""
        if not self.are_given:
            return ()
        number = self._numbers.setdefault(view, Poly.of(len(self._numbers) + 1))
        self._counters[view] = counters = tuple(
            Poly.of(body.args[0]) for body in self._loops() if self._loop_starts[body] < view.serial
        )
        return number, *counters, *self._call

    def counters_in(self, view: Array) -> tuple[Poly, ...]:
        return self._counters.get(view, ())

    def may_have_copies(self, view: Array) -> bool:
        """One may have been made above, or further down in an earlier trip."""
        return view in self._numbers or any(self._loop_starts[body] > view.serial for body in self._loops())

    def _loops(self) -> Iterator[Block]:
        block: Block | None = self._b.block
        while block is not None:
            if block in self._loop_starts:
                yield block
            block = block.parent_block()
