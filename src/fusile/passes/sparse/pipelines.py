"""Finds the statements that can run, tile by tile, together with a sparse one.

A tile is a range of the pattern's rows, with their entries. A dense statement joins if one of its axes runs
over those rows or entries, and each of its tiles touches only what the same tile of the others does.
"""

from collections.abc import Iterator
from typing import NamedTuple, TypeAlias

from xdsl.ir import Operation, SSAValue

from fusile.analysis.aliasing import Aliases
from fusile.analysis.effects import effects
from fusile.analysis.products import producer_of, stay_unchanged
from fusile.analysis.sizes import estimate
from fusile.dialects import array, sparse
from fusile.dialects.array import Access, View, accesses_in
from fusile.dialects.poly import Poly, axis, product
from fusile.dialects.sparse import Role

Statement: TypeAlias = sparse.ComputeOp | array.MapOp | array.ReduceOp | array.MatmulOp

_MOST_MEMBERS = 256
_LOOK_AHEAD = 64  # operations past the last member
_LARGEST_SHARED_FACTOR = 1 << 16  # elements; every tile of a dense product reads all of its right operand
_MOVABLE = (
    *(array.AllocOp, array.StridedOp, array.ApplyOp, array.LoadOp, array.StoreOp, array.ScatterOp),
    *(array.MapOp, array.ReduceOp, array.MatmulOp, array.MatmulReduceOp, sparse.ComputeOp),
)


class Cut(NamedTuple):
    """The axis of a view that runs over the rows or the entries."""

    role: Role
    axis: int


class Tiled(NamedTuple):
    """The dimension of a buffer that tiles cut, and its index for the first row or entry."""

    role: Role
    dimension: int
    origin: Poly


class Touch(NamedTuple):
    """A member's read or write, with the axis that tiles cut, if any."""

    access: Access
    written: bool
    cut: Cut | None

    @property
    def tiled(self) -> Tiled | None:
        if self.cut is None or not isinstance(self.access, View):
            return None
        role, number = self.cut
        moving = [(place, index) for place, index in enumerate(self.access.indices) if number in index.axes()]
        if len(moving) != 1 or moving[0][1] - moving[0][1].origin() != axis(number):
            return None
        return Tiled(role, moving[0][0], moving[0][1].origin())


class Member(NamedTuple):
    op: Statement
    cut: Cut | None  # of a dense statement

    def touches(self) -> list[Touch]:
        op = self.op
        if isinstance(op, sparse.ComputeOp):
            rows, columns, compressed = op.form.pattern
            views = [*op.views, (rows, Role.COLUMN if compressed else Role.ENTRY), (columns, Role.ENTRY)]
            cut_roles = (Role.ENTRY, Role.ROW) if compressed else (Role.ENTRY,)
            return [
                Touch(view, place == 0, Cut(role, 0) if role in cut_roles else None)
                for place, (view, role) in enumerate(views)
            ]
        whole = 2 if isinstance(op, array.MatmulOp) else None
        return [
            Touch(access, place == 0, None if place == whole else self.cut)
            for place, access in enumerate(accesses_in(tuple(op.form)))
        ]

    @property
    def combines_tiles(self) -> bool:
        """Whether its result is a combination of one partial result for each tile."""
        if isinstance(self.op, sparse.ComputeOp):
            return self.op.scatters
        return (
            isinstance(self.op, array.ReduceOp)
            and self.cut is not None
            and self.cut.axis in self.op.form.axes
        )


class Pipeline:
    """Once `members` have become one loop after the last of them, `deferred` must move after that loop."""

    def __init__(self, seed: sparse.ComputeOp, aliases: Aliases) -> None:
        self.pattern, self.aliases = seed.form.pattern, aliases
        self.members = [Member(seed, None)]
        self.deferred: list[Operation] = []
        self._touches = self.members[0].touches()
        self._grow_forwards(seed)
        self._grow_backwards()

    def _ways_to_join(self, op: Operation) -> Iterator[Member]:
        pattern = self.pattern
        extents = {Role.ENTRY: pattern.entries} | ({Role.ROW: pattern.segments} if pattern.compressed else {})
        if isinstance(op, sparse.ComputeOp):
            other = op.form.pattern
            same_rows = other.rows == pattern.rows or not pattern.compressed
            if same_rows and (other.compressed, other.entries) == (pattern.compressed, pattern.entries):
                yield Member(op, None)
        elif isinstance(op, array.MapOp | array.ReduceOp):
            for number, extent in enumerate(op.form.target.shape):
                yield from (Member(op, Cut(role, number)) for role in extents if extents[role] == extent)
        elif (
            isinstance(op, array.MatmulOp)
            and op.form.target.shape[:-1] == (extents.get(Role.ROW),)
            and estimate(product(op.form.right.shape)) <= _LARGEST_SHARED_FACTOR
        ):
            yield Member(op, Cut(Role.ROW, 0))

    def _joining(self, op: Operation) -> Member | None:
        """The way in which the operation can join, if it passes data to or from a member."""
        for member in self._ways_to_join(op) if len(self.members) < _MOST_MEMBERS else ():
            touches = member.touches()
            meetings = [
                (mine, theirs)
                for mine in touches
                for theirs in self._touches
                if (mine.written or theirs.written) and self.aliases.may_overlap(mine.access, theirs.access)
            ]
            aligned = all(
                mine.access.buffer is theirs.access.buffer
                and mine.tiled is not None
                and mine.tiled == theirs.tiled
                for mine, theirs in meetings
            )
            if meetings and aligned and (member.combines_tiles or touches[0].tiled is not None):
                return member
        return None

    def _conflicts(self, op: Operation, touches: list[Touch]) -> bool:
        writes, reads = effects(op)
        return any(
            self.aliases.may_overlap(access, touch.access)
            for touch in touches
            for access in (writes + reads if touch.written else writes)
        )

    def _grow_forwards(self, seed: Operation) -> None:
        waiting: list[Operation] = []
        waiting_touches: list[Touch] = []
        waiting_values: set[SSAValue] = set()
        op, idle = seed.next_op, 0
        while isinstance(op, (*_MOVABLE, array.CheckOp)) and idle < _LOOK_AHEAD:
            waits = not waiting_values.isdisjoint(op.operands) or self._conflicts(op, waiting_touches)
            idle += 1
            if isinstance(op, array.CheckOp):
                written = (each.access for each in self._touches + waiting_touches if each.written)
                waits = waits or self._conflicts(op, self._touches)
                if waits or any(self.aliases.is_visible(access.buffer) for access in written):
                    break
            elif not waits and (member := self._joining(op)) is not None:
                self.members.append(member)
                self._touches += member.touches()
                self.deferred, idle = list(waiting), 0
            elif waits or self._conflicts(op, self._touches):
                writes, reads = effects(op)
                made_for_it = [each.buffer.owner for each in writes if each.buffer.owner is op.prev_op]
                for each in (*made_for_it, op):
                    if isinstance(each, Operation) and each not in waiting:
                        waiting.append(each)
                        waiting_values.update(each.results)
                waiting_touches += [Touch(each, each in writes, None) for each in writes + reads]
            op = op.next_op

    def _grow_backwards(self) -> None:
        """Take in the producers of temporaries that only members read."""
        last, pending = self.members[-1].op, [touch.access.buffer for touch in self._touches]
        while pending:
            ops, producer = {member.op for member in self.members}, producer_of(buffer := pending.pop())
            if (
                producer is None
                or producer in ops
                or producer.parent is not last.parent
                or not {use.operation for use in buffer.uses} <= {producer, *ops}
                or (member := self._joining(producer)) is None
                or member.combines_tiles
            ):
                continue
            touches = member.touches()
            if stay_unchanged([touch.access for touch in touches[1:]], producer, last, self.aliases):
                self.members.append(member)
                self._touches += touches
                pending += [touch.access.buffer for touch in touches[1:]] + pending
        position = {op: place for place, op in enumerate(last.parent.ops)} if last.parent else {}
        self.members.sort(key=lambda member: position[member.op])

    def private_buffers(self) -> dict[SSAValue, Tiled]:
        """The temporaries that only members use, and that so need only be as large as a tile."""
        ops, places = {member.op for member in self.members}, dict[SSAValue, set[Tiled | None]]()
        for touch in self._touches:
            places.setdefault(touch.access.buffer, set()).add(touch.tiled)
        return {
            buffer: tiled
            for buffer, (tiled, *others) in places.items()
            if tiled is not None and tiled.origin == 0 and not others
            if producer_of(buffer) in ops and {use.operation for use in buffer.uses} <= ops
        }
