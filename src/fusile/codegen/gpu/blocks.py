"""Turns a kernel whose loops and operations have been mapped into launches of grids.

scf.forall tile:            gpu.launch, with a block for each tile:
    t = f(x[tile])    ->        this thread's share of t = f(x[block_id])
    y[tile] = g(t)              gpu.barrier  # if it reads what other threads wrote
                                this thread's share of y[block_id] = g(t)
"""

import itertools
import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

from xdsl.dialects import arith, func, memref, scf
from xdsl.dialects.linalg import ops as linalg
from xdsl.ir import Block, Operation, SSAValue

from fusile.analysis.structure import is_inside
from fusile.codegen.gpu import layouts
from fusile.codegen.gpu.distributing import Distribution
from fusile.codegen.gpu.grids import Grid, flatten, hoist, is_computation, move
from fusile.codegen.gpu.layouts import Layout, Share
from fusile.codegen.gpu.threads import ThreadWriter
from fusile.codegen.transforms import vectorizing
from fusile.codegen.transforms.tiling import Declined, root_of, touched
from fusile.dialects import gpu, kernel, scalar
from fusile.dialects.kernel import Structured, Writer
from fusile.dialects.upstream import ForallOp
from fusile.dialects.walking import walk
from fusile.lowlevel.gpus import Gpu

DEFAULT_THREADS = 256
Touched = tuple[set[SSAValue], set[SSAValue]]  # what is written, and what is used at all


@dataclass
class Mapping:
    """What a script has asked for. Nothing changes until it ends, so its steps may come in any order."""

    grids: dict[Operation, int | None] = field(default_factory=dict)  # with the threads of a block, if given
    joined: set[Operation] = field(default_factory=set)  # further dimensions of the loop around them
    layouts: dict[Operation, Layout | None] = field(default_factory=dict)


def make_launches(block: Block, mapping: Mapping, device: Gpu) -> None:
    """One thread runs whatever is neither in a grid nor distributed."""
    for op in list(block.ops):
        if isinstance(op, gpu.LibraryOp):
            make_launches(op.body.block, mapping, device)
        elif isinstance(op, ForallOp) and op in mapping.grids:
            flatten(op, mapping.joined)
            grid = Grid(op, op.count, mapping.grids[op] or _threads_for(op, mapping, device), device)
            op.body.block.args[0].replace_all_uses_with(grid.block_id)
            move(list(op.body.block.ops), grid.end)
            block.erase_op(op)
            _Cooperation(grid, mapping, maps_loops=mapping.grids[op] is not None).run()
        elif op in mapping.layouts and (nest := Structured.of(op)):
            grid = Grid(op, 1, _threads_for(op, mapping, device), device)
            move([*filter(None, map(nest.initialiser, nest.accumulators)), op], grid.end)
            _Cooperation(grid, mapping, maps_loops=False).run()
    for run in _runs(block, lambda op: isinstance(op, gpu.LaunchOp | gpu.LibraryOp | func.ReturnOp)):
        grid = Grid(run[0], 1, 1, device)
        move(run, grid.end)
        _Cooperation(grid, mapping, maps_loops=False).run()


def _threads_for(root: Operation, mapping: Mapping, device: Gpu) -> int:
    given = [mapping.layouts[op] for op in walk(root) if op in mapping.layouts]
    counts = [math.prod(layout.threads) for layout in given if layout]
    return max(counts, default=min(DEFAULT_THREADS, device.most_threads) if given else 1)


def _runs(block: Block, is_boundary: Callable[[Operation], bool]) -> Iterator[list[Operation]]:
    """The computations between boundaries, each run with nothing in it that later code may need."""
    for boundary, group in itertools.groupby(list(block.ops), is_boundary):
        if not boundary and (ops := list(itertools.dropwhile(lambda op: not is_computation(op), group))):
            yield hoist(ops, ops[0])


class _Cooperation:
    """Makes the body of a launch, which says what a block does, into what each of its threads does."""

    def __init__(self, grid: Grid, mapping: Mapping, *, maps_loops: bool) -> None:
        self.grid, self.mapping, self.maps_loops = grid, mapping, maps_loops
        self.layouts: dict[Operation, Layout] = {}
        self.shares: dict[Operation, list[Share]] = {}
        self.private: dict[SSAValue, SSAValue] = {}
        self.thread_loops: list[Operation] = []

    def run(self) -> None:
        grid = self.grid
        self._survey(grid.body)
        if any(op in self.mapping.layouts and op not in self.layouts for op in walk(grid.launch)):
            raise Declined("an operation cannot be distributed inside a loop whose trips go to threads")
        self._choose_private()
        self._synchronise(grid.body, (set(), set()))
        for op in reversed(list(walk(grid.launch))):  # a reduction takes its fill with it
            if op.parent is not None and (nest := Structured.of(op)):
                if op in self.layouts:
                    Distribution(nest, self.shares[op], self.layouts[op], grid, self.private).run()
                else:
                    vectorizing.lower(nest, vectorizing.Vectors())
        for op in list(walk(grid.launch)):
            if isinstance(op, memref.AllocaOp) and gpu.space_of(op) is None:
                grid.house(op, per_thread=any(loop.is_ancestor(op) for loop in self.thread_loops))
        for op in [op for op in walk(grid.launch) if isinstance(op, ForallOp)]:
            self._count_through(op)

    def _is_collective(self, op: Operation) -> bool:
        return any(
            each in self.mapping.layouts or (self.maps_loops and isinstance(each, ForallOp))
            for each in walk(op)
        )

    def _survey(self, block: Block) -> None:
        """Find who runs each computation: all the threads, each its own trips, or the first alone."""
        for op in list(block.ops):
            if isinstance(op, ForallOp) and self.maps_loops:
                flatten(op, self.mapping.joined)
                self.thread_loops.append(op)
            elif (nest := Structured.of(op)) and op in self.mapping.layouts:
                self._lay_out(nest, self.mapping.layouts[op])
            elif self._is_collective(op):
                self._survey(op.regions[0].block)
        for op in block.ops:
            if isinstance(op, linalg.FillOp) and op not in self.layouts and (nest := Structured.of(op)):
                users = (use.operation for use in op.operands[1].uses)
                if any(user in self.mapping.layouts for user in users):
                    self._lay_out(nest, None)
        ends = scf.YieldOp | gpu.TerminatorOp
        for run in _runs(
            block, lambda op: op in self.layouts or self._is_collective(op) or isinstance(op, ends)
        ):
            if self.grid.threads > 1:
                writer = ThreadWriter.ahead_of(run[0])
                move(run, writer.when(writer.compare("equal", self.grid.thread_id, 0)))

    def _lay_out(self, nest: Structured, given: Layout | None) -> None:
        layout = self.layouts[nest.op] = given or layouts.coalesced(nest, self.grid.threads)
        if len(layout.threads) != nest.rank or math.prod(layout.threads) > self.grid.threads:
            raise Declined(f"{list(layout.threads)} threads do not fit a block of {self.grid.threads}")
        self.shares[nest.op] = layout.shares(self.grid.threads)

    def _choose_private(self) -> None:
        """An intermediate stays in registers if each element is only used by the threads that made it."""
        buffers = dict.fromkeys(each for op in self.layouts for each in op.operands)
        for buffer in filter(self._is_tile_of_its_own, buffers):
            users = [use.operation for use in buffer.uses]
            if not all(user in self.layouts and not self._may_race(user) for user in users):
                continue
            fills = [op for op in users if isinstance(op, linalg.FillOp) and not self.mapping.layouts.get(op)]
            uses = [use for use in buffer.uses if use.operation not in fills]
            ways = {
                (
                    tuple(self.shares[nest.op][axis] for axis in nest.maps[use.index]),
                    self.layouts[nest.op].resident,
                )
                for use in uses
                if (nest := Structured.of(use.operation))
            }
            if len(ways) == 1:
                ((shares, resident),) = ways
                for fill in fills:
                    self.shares[fill] = list(shares)
                    self.layouts[fill] = self.layouts[fill]._replace(resident=resident)
                sizes = list(map(self._slots, kernel.sizes_of(buffer), shares, [resident] * len(shares)))
                self.private[buffer] = self.grid.allocate(gpu.PRIVATE, scalar.dtype_of(buffer.type), sizes)

    def _slots(self, extent: kernel.Size, share: Share, resident: int) -> kernel.Size:
        trips = self.grid.trips(extent, share.span, resident)
        if isinstance(trips, int) or share.width == 1:
            return trips * share.width if isinstance(trips, int) else trips
        return self.grid.host.arithmetic(arith.MuliOp, trips, share.width)

    def _is_tile_of_its_own(self, buffer: SSAValue) -> bool:
        while isinstance(op := buffer.owner, memref.SubviewOp) and op.source.has_one_use():
            if any(not isinstance(each, int) and scalar.constant_value(each) != 0 for each in op.offsets):
                return False
            buffer = op.source
        return isinstance(buffer.owner, memref.AllocaOp) and is_inside(buffer, self.grid.launch)

    def _may_race(self, op: Operation) -> bool:
        """A thread that repeats another's update in place may read the new value, so it must keep nothing."""
        repeats = math.prod(self.layouts[op].threads) < self.grid.threads
        return repeats and isinstance(op, linalg.GenericOp) and any(each in op.inputs for each in op.outputs)

    def _synchronise(self, block: Block, pending: Touched) -> Touched:
        """Put a barrier before each computation that meets what other threads did since the last one."""
        for op in list(filter(is_computation, block.ops)):
            if isinstance(op, linalg.FillOp) and self._is_initialiser(op):
                continue
            if self._clash(pending, own := self._touched(op)):
                Writer.at(op).add(gpu.BarrierOp())
                pending = set(), set()
            if op not in self.layouts and op not in self.thread_loops and self._is_sequence(op):
                body = op.regions[0].block
                if self._clash(self._synchronise(body, (set(), set())), own):
                    Writer(body, body.last_op if isinstance(op, scf.ForOp) else None).add(gpu.BarrierOp())
            pending = pending[0] | own[0], pending[1] | own[1]
        return pending

    def _is_sequence(self, op: Operation) -> bool:
        return isinstance(op, scf.ForOp | ForallOp) and self._is_collective(op)

    def _is_initialiser(self, fill: Operation) -> bool:
        nests = (
            Structured.of(use.operation) for use in fill.operands[1].uses if use.operation in self.layouts
        )
        return any(nest and fill in list(map(nest.initialiser, nest.accumulators)) for nest in nests)

    def _touched(self, op: Operation) -> Touched:
        written, used = touched(op)
        registers = set(map(root_of, self.private))
        return written - registers, used - registers

    def _clash(self, earlier: Touched, later: Touched) -> bool:
        return self.grid.threads > 1 and bool(earlier[0] & later[1] or earlier[1] & later[0])

    def _count_through(self, op: ForallOp) -> None:
        start, step = (self.grid.thread_id, self.grid.threads) if op in self.thread_loops else (0, 1)
        loop, inner = ThreadWriter.ahead_of(op).loop(op.count, start=start, step=step)
        op.body.block.args[0].replace_all_uses_with(loop.body.block.args[0])
        move(list(op.body.block.ops), inner)
        assert op.parent is not None
        op.parent.erase_op(op)
