"""A test mode that forces any chosen exit to Python, at any chosen visit.

Code that is compiled within `forcible` counts down a word of its own at each exit's test, and leaves when
that reaches zero. So one compilation serves for all of them.
"""

import contextlib
import ctypes
from typing import NamedTuple
from unittest import mock

from xdsl.dialects.builtin import UnitAttr

from fusile.analysis.structure import source_line
from fusile.dialects import array
from fusile.driver import variants
from fusile.driver.backends.cpu import Cpu
from fusile.frontends.python.checkpoints import ResumableBuilder
from fusile.frontends.python.heap.access import Heap
from fusile.frontends.python.tracer import Tracer
from fusile.frontends.shared.values import Unsupported
from fusile.operations import BOOL
from fusile.runtime.native.records import as_pointer, atomically
from fusile.runtime.signature import Status
from fusile.targets.cpu.boundary import Boundary

_TRUE = "true"  # a query that no pass can answer
_REPORTS = "test.reports"
_ALL = []  # a decorated helper keeps its code, and so needs its countdowns, after the test


class Exit(NamedTuple):
    line: int
    countdown: ctypes.c_int64


class Exits(list):
    """All that have been compiled."""

    def visits_in(self, action):
        """Each exit that is passed, and how often."""
        with self.forcing([]):
            action()
            return [(each, -each.countdown.value) for each in self if each.countdown.value]

    @contextlib.contextmanager
    def forcing(self, choices):
        """Each choice is an exit, and the visit at which it is taken, counting from 1."""
        for each in self:
            each.countdown.value = 0
        for each, visit in choices:
            each.countdown.value = visit
        try:
            yield
        finally:
            for each, _ in choices:
                each.countdown.value = 0


def _can_be_forced(op):
    """Some tests only report what has happened: that a callee took an exit, or that a change was not made."""
    if not isinstance(op, array.CheckOp) or _REPORTS in op.attributes:
        return False
    if isinstance(getattr(op.form.condition, "owner", None), array.InvokeOp):
        return False
    return array.SUSPENDS in op.attributes or op.form.exit == Status.RESTART


@contextlib.contextmanager
def forcible(*, at_each_statement):
    """Without an exit `at_each_statement`, the passes see the very program that a user would get."""
    exits, emit, query, arrive_at = Exits(), Boundary.emit, Boundary.query, Tracer.arrive_at
    _ALL.append(exits)
    leave_unless, change_in_python = ResumableBuilder.leave_unless, Heap.change_in_python

    def emit_with_countdown(boundary, op):
        if _can_be_forced(op):
            exits.append(new := Exit((source_line(op) or ("", 0))[1], ctypes.c_int64()))
            word = as_pointer(boundary.code.word(ctypes.addressof(new.countdown)))
            with boundary.code.when(atomically("add", word, -1).eq(1), likely=False):
                boundary.leave(*op.form[1:], raises=False)
        emit(boundary, op)

    def answer(boundary, what):
        return boundary.code.word(0).eq(0) if what == _TRUE else query(boundary, what)

    def arrive_with_exit(t, node, *, head=False, checkpoints=True):
        arrive_at(t, node, head=head, checkpoints=checkpoints)
        if at_each_statement and checkpoints and not t.frame.is_prelude:
            with contextlib.suppress(Unsupported):  # Python could not take over here
                way_out = t.b.way_back()
                leave_unless(t.b, t.query(_TRUE, BOOL), way_out)

    def leave_unless_done(b, condition, way_out):
        leave_unless(b, condition, way_out)
        b.block.last_op.attributes[_REPORTS] = UnitAttr()

    def change_unless_it_raises(h, *arguments):
        before = set(h.b.block.ops)
        value = change_in_python(h, *arguments)
        for op in set(h.b.block.ops) - before:
            op.attributes[_REPORTS] = UnitAttr()
        return value

    with (
        mock.patch.object(Heap, "change_in_python", change_unless_it_raises),
        mock.patch.object(ResumableBuilder, "leave_unless", leave_unless_done),
        mock.patch.multiple(Boundary, emit=emit_with_countdown, query=answer),
        mock.patch.object(Tracer, "arrive_at", arrive_with_exit),
        mock.patch.object(Cpu, "identity", None),  # this code holds addresses, so it must not be stored
    ):
        yield exits


@contextlib.contextmanager
def compiling_at_most(count):
    """Python goes on after each exit at another place, and would have new regions compiled for each."""
    compile_, left = variants.Variants._compile, iter(range(count))

    def compile_if_allowed(self, args, kwargs):
        if next(left, None) is not None:
            return compile_(self, args, kwargs)
        with mock.patch.multiple(variants, MOST_VARIANTS=0, _MOST_VARIANTS_IN_A_LOOP=0):
            return compile_(self, args, kwargs)

    with mock.patch.object(variants.Variants, "_compile", compile_if_allowed):
        yield
