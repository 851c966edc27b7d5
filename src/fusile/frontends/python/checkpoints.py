"""Keeps track of the points from which Python could take over, while a program is built.

An exit need not resume where it is taken. Python may start again from any earlier *checkpoint*, as long as
nothing that existed there has been written since. So the temporaries in between stay free to fuse, and a
function that writes only to its own arrays needs no state at all:

    y = x * 2           # the checkpoint on entry holds
    out[:] = y + 1      # this spoils it, so a new one follows, with `y` if that is still needed
    k = n * n           # where this overflows, Python runs this line
"""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NoReturn

from xdsl.dialects.builtin import UnitAttr
from xdsl.ir import Block, Operation, SSAValue

from fusile.analysis.aliasing import memory_of
from fusile.dialects import array, sparse
from fusile.dialects.array import Scalar, accesses_in
from fusile.dialects.poly import Poly
from fusile.dialects.walking import walk
from fusile.frontends.shared.builder import Builder, Op, Place
from fusile.frontends.shared.values import Unsupported
from fusile.runtime.finish import Failure
from fusile.runtime.signature import Status

WayOut = tuple[int, tuple[Scalar, ...]]  # an exit, and its words

_WRITERS = (
    *(
        array.StoreOp,
        array.MapOp,
        array.ReduceOp,
        array.ScatterOp,
        array.MatmulOp,
        array.MatmulReduceOp,
        array.ContractOp,
    ),
    *(array.CallOp, sparse.ComputeOp, sparse.SplitOp),
)
_CANNOT_RESUME = "it could fail part-way through a change, at a point from which Python could not take over"


class Unboxable(Unsupported):
    """Python would need an object that compiled code cannot make."""

    variable: str | None = None


@dataclass(eq=False)
class Checkpoint:
    way_out: Callable[[], WayOut]  # builds the words where it is called. It may raise `Unboxable`.
    timestamp: int
    spoiled: bool = False
    last_use: int = -1


class ResumableBuilder(Builder):
    def __init__(self, *, reassociate: bool = True, resumes: bool = True) -> None:
        super().__init__(reassociate=reassociate)
        self.resumes = resumes  # False in an exported library, where every exit is an error
        self.is_watched = False  # a handler or a closure could see the variables after an error here
        self.catch: Callable[[Scalar, type[Exception]], bool] = lambda condition, error: False
        self.array_statements = 0
        self.outside_writes = 0  # counts the writes that a caller could see
        self.is_in_try = False  # inside a `try` or a `with` that is part of this program
        self._checkpoints: list[Checkpoint] = []
        self._spoiled_aside: list[tuple[Checkpoint, array.IfOp]] = []  # on paths that have yet to join
        self._elsewhere: Sequence[Checkpoint] | None = None  # set while building at an earlier point
        self._at_anchor: dict[Operation | None, tuple[Sequence[Checkpoint], int]] = {}
        self.written: list[int] = []  # for each write, the timestamp of the object that it changed
        self._backdated: dict[SSAValue, int] = {}

    # Making and finding checkpoints

    def checkpoint(self, way_out: Callable[[], WayOut]) -> None:
        self._checkpoints = [*self.usable()[::-1], new := Checkpoint(way_out, self.facts.tick())]
        self._shared[new] = None

    def usable(self) -> list[Checkpoint]:
        """The checkpoints from which Python could resume here, the latest first."""
        if self._elsewhere is None:
            return [each for each in reversed(self._checkpoints) if each in self._shared and not each.spoiled]
        loops = list(self._loop_timestamps())
        return [
            each for each in self._elsewhere if not (each.spoiled and any(each.timestamp < n for n in loops))
        ]

    @property
    def is_elsewhere(self) -> bool:
        return self._elsewhere is not None

    def needs_checkpoint(self) -> bool:
        holds = any(latest in self._shared and not latest.spoiled for latest in self._checkpoints[-1:])
        return self._elsewhere is None and not holds

    @contextlib.contextmanager
    def resuming_from(self, checkpoints: Sequence[Checkpoint]) -> Iterator[None]:
        outer, self._elsewhere = self._elsewhere, checkpoints
        try:
            yield
        finally:
            self._elsewhere = outer

    @contextlib.contextmanager
    def in_function(self, body: Block) -> Iterator[None]:
        """A function that is called has checkpoints of its own."""
        outer = self._checkpoints, self._spoiled_aside, self._elsewhere, self.outside_writes
        self._checkpoints, self._spoiled_aside, self._elsewhere = [], [], None
        self.version += 1
        try:
            with super().inside(body, isolated=True), self.view_ids.in_function(body):
                yield
        finally:
            self._checkpoints, self._spoiled_aside, self._elsewhere, self.outside_writes = outer

    def anchor(self) -> Operation | None:
        anchor = super().anchor()
        if anchor is not None:
            self._at_anchor.setdefault(anchor, (self.usable(), self.facts.now))
        return anchor

    @contextlib.contextmanager
    def after(self, anchor: Operation | None, place: Place) -> Iterator[None]:
        checkpoints, timestamp = self._at_anchor.get(anchor) or (self._first, 0)
        with super().after(anchor, place), self.resuming_from(checkpoints):
            block = self.block
            yield
            made = (each for op in block.ops for each in walk(op) if isinstance(each, array.AllocOp))
            self._backdated |= {op.results[0]: timestamp - 1 for op in made}

    def begin(self, way_out: Callable[[], WayOut]) -> None:
        """Make the checkpoint on entry."""
        self.checkpoint(way_out)
        self._first = self.usable()

    # Spoiling them

    def add(self, op: Op, *, on_entry: bool = False) -> Op:
        super().add(op, on_entry=on_entry)
        if isinstance(op, _WRITERS):
            self.array_statements += not isinstance(op, array.StoreOp)
            for memory in (memory_of(each.buffer) for each in accesses_in(op.form[0])):
                is_own = isinstance(memory.owner, array.AllocOp)
                self.spoil(self._backdated.get(memory, self.facts.timestamps[memory]) if is_own else -1)
        elif isinstance(op, array.ScopeOp):
            self._join_paths(op)
        elif isinstance(op, array.CheckOp | array.LeaveOp) and op.form.exit >= 0:
            way_out = self.exits[op.form.exit]
            is_caught = (
                self.is_watched and isinstance(op, array.LeaveOp) and isinstance(way_out.finish, Failure)
            )
            if way_out.suspends or is_caught:
                op.attributes[array.SUSPENDS if way_out.suspends else array.RAISES] = UnitAttr()
        return op

    def spoil(self, timestamp: int = -1) -> None:
        """Note a write to an object with this timestamp, which spoils all checkpoints made since then.

        The default stands for an object from before the call, and so spoils every checkpoint.
        """
        self.outside_writes += timestamp < 0
        self.written.append(timestamp)
        for each in self._checkpoints:
            if timestamp < each.timestamp and not each.spoiled:
                if self.resumes and any(
                    each.timestamp < loop < each.last_use for loop in self._loop_timestamps()
                ):
                    raise Unsupported(_CANNOT_RESUME)  # the next trip would take that exit too late
                each.spoiled = True

    def _loop_timestamps(self) -> Iterator[int]:
        op = self.block.parent_op()
        while op is not None:
            if isinstance(op, array.LoopOp):
                yield self.facts.timestamps[op.body.args[0]]
            op = op.parent_op()

    @contextlib.contextmanager
    def inside(self, block: Block, *, isolated: bool = False) -> Iterator[None]:
        before, holder, is_open = self._checkpoints, block.parent_op(), block.is_ancestor(self.block)
        sound = [each for each in before if not each.spoiled]
        try:
            with super().inside(block, isolated=isolated):
                yield
        finally:
            self._checkpoints = before
            if isinstance(holder, array.IfOp) and not isolated:  # what follows is the other path
                for each in (each for each in sound if each.spoiled):
                    each.spoiled = False
                    self._spoiled_aside.append((each, holder))
            elif isinstance(holder, array.LoopOp) and not is_open:
                self._join_paths(holder)

    def _join_paths(self, around: Operation) -> None:
        """At the end of `around`, a checkpoint that any branch inside it has spoiled is spoiled for all."""
        aside, self._spoiled_aside = self._spoiled_aside, []
        for each, branch in aside:
            if around.is_ancestor(branch):
                each.spoiled = True
            else:
                self._spoiled_aside.append((each, branch))

    # Using them

    def way_back(self) -> WayOut:
        """The exit to the latest checkpoint whose variables can be handed to Python."""
        refusal = Unsupported(_CANNOT_RESUME)
        for each in self.usable():
            try:
                if ("way out", each) not in self._shared:
                    self._shared["way out", each] = each.way_out()
            except Unboxable as error:
                refusal = Unboxable(f"Python could not take over here, since {error}")
                refusal.variable = error.variable
                continue
            each.last_use = self.facts.tick()
            way_out: WayOut = self._shared["way out", each]
            return way_out
        if self.resumes:
            raise refusal
        return int(Status.RESTART), ()

    def exit_unless(self, condition: Scalar) -> None:
        if not self.is_settled(condition):
            self._check(condition, *self.way_back())

    def insist(self, condition: Scalar) -> None:
        """Like `exit_unless`, but the condition is always tested here, never assumed on entry."""
        self._check(condition, *self.way_back())

    def leave_unless(self, condition: Scalar, way_out: WayOut) -> None:
        """Unless the condition holds, take an exit that `way_back` gave earlier."""
        self._check(condition, *way_out)

    def expect(self, condition: Scalar, error: type[Exception]) -> None:
        """Unless the condition holds, jump to a compiled handler of `error`, or let Python raise it."""
        if self.is_watched and self._elsewhere is None and self.catch(condition, error):
            self._note_holding(condition)
        else:
            self.exit_unless(condition)

    def has_looped_since(self, timestamp: int) -> bool:
        return any(each > timestamp for each in self._loop_timestamps())

    def take_exit(self) -> NoReturn:
        self.leave(*self.way_back())

    def require(self, condition: Scalar, error: type[Exception], message: str, *words: Poly) -> None:
        """Where a handler could see the error, prefer an exit, so that Python raises the real exception."""
        if self.is_watched and self._elsewhere is None and not self.is_settled(condition):
            if self.catch(condition, error):
                self._note_holding(condition)
                return
            with contextlib.suppress(Unsupported):
                self.exit_unless(condition)
        self.raise_unless(condition, error, message, *words)

    def raise_unless(self, condition: Scalar, error: type[Exception], message: str, *words: Poly) -> None:
        if self.is_elsewhere and self.is_in_try and not self.is_settled(condition):
            raise Unsupported("an error would be found before the `try` that is to catch it")
        super().raise_unless(condition, error, message, *words)

    def remember(self, key: Any, value: Any) -> None:
        """Keep a value for `recall`, in all the code that the current point dominates."""
        self._shared[key] = value

    def recall(self, key: Any) -> Any:
        return self._shared.get(key)
