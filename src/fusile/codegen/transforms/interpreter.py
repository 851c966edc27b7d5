"""Applies a `transform` script to a kernel.

A handle is a list of the kernel's operations. A step that changes them consumes the handle, and every
other handle to them goes stale. A step either succeeds, or *declines* and leaves the kernel as it was.
"""

from collections.abc import Callable, Iterable, Sequence

from xdsl.dialects import func
from xdsl.dialects.transform import MatchOp, NamedSequenceOp, YieldOp
from xdsl.ir import Block, Operation, SSAValue

from fusile.codegen import vector_choice
from fusile.codegen.transforms import bufferizing, patterns, promoting, tiling, vectorizing
from fusile.codegen.transforms.tiling import Declined, Tiles, TileSize
from fusile.codegen.transforms.vectorizing import Vectors
from fusile.dialects import transform
from fusile.dialects.kernel import Structured
from fusile.dialects.walking import walk
from fusile.errors import ScheduleError
from fusile.lowlevel.machines import Machine

Payload = list[Operation]

_LARGEST_TILE, _MOST_LANES, _MOST_UNROLL = 2**40, 64, 8
_PATTERNS: dict[type[Operation], Callable[[Operation], dict[Operation, Operation] | None]] = {
    transform.CanonicalizationOp: patterns.canonicalize,
    transform.FoldUnitExtentDimsOp: patterns.fold_unit_extent_dims,
    transform.BubbleUpReshapesOp: lambda root: None,  # stored scripts may name it; no kernel has a reshape
}


def nests_in(payload: Iterable[Operation]) -> list[Structured]:
    nests = [Structured.of(op) for op in payload]
    if None in nests:
        raise Declined("the handle holds something other than linalg.generic and linalg.fill")
    return [nest for nest in nests if nest is not None]


class Interpreter:
    def __init__(self, kernel: func.FuncOp, machine: Machine) -> None:
        self.kernel, self.machine = kernel, machine
        self.handles: dict[SSAValue, Payload] = {}
        self.stale: dict[SSAValue, str] = {}

    def apply(self, script: NamedSequenceOp) -> None:
        if len(script.body.blocks) != 1 or len(script.body.block.args) != 1:
            raise ScheduleError(f"@{script.sym_name.data} must take one handle, the kernel")
        try:
            self.run(script.body.block, [self.kernel])
            self._finish()
        except (Declined, ScheduleError) as reason:
            raise ScheduleError(f"in @{script.sym_name.data}: {reason}") from None

    def _finish(self) -> None:
        """Whatever the script leaves in `linalg` form becomes scalar loops."""
        for op in reversed(list(walk(self.kernel))):
            if op.parent is not None and (nest := Structured.of(op)) is not None:
                vectorizing.lower(nest, Vectors())

    def run(self, block: Block, root: Payload, *, suppress: bool = False, tidy: bool = False) -> None:
        if len(block.args) != 1:
            raise ScheduleError("the body of a sequence must take one handle")
        self.handles[block.args[0]] = root
        for step in block.ops:
            if not all(handle in self.handles for handle in step.operands):
                raise ScheduleError(f"`{step.name}` uses a handle before the step that makes it")
            if culprit := next(
                (self.stale[handle] for handle in step.operands if handle in self.stale), None
            ):
                raise ScheduleError(f"`{step.name}` uses a stale handle: `{culprit}` consumed its operations")
            try:
                results = self._step(step, *(self.handles[handle] for handle in step.operands))
            except Declined as reason:
                if not suppress:
                    raise Declined(
                        reason if isinstance(step, transform.SequenceOp) else f"`{step.name}`: {reason}"
                    ) from None
                results = [[] for _ in step.results]
            self.handles.update(zip(step.results, results))
            if tidy:
                patterns.canonicalize(self.kernel)

    def _consume(self, step: Operation, payload: Payload) -> None:
        consumed = set(payload)
        self.stale |= {
            handle: step.name for handle, held in self.handles.items() if not consumed.isdisjoint(held)
        }

    def _step(self, step: Operation, *operands: Payload) -> Sequence[Payload]:
        # Some operations go away with others, as a fill does with its reduction.
        operands = tuple([op for op in payload if self.kernel.is_ancestor(op)] for payload in operands)
        match step:
            case MatchOp():
                if step.interface or step.filter_result_type or step.filter_operand_types or step.op_attrs:
                    raise ScheduleError("`transform.structured.match` selects by `ops` alone")
                found = dict.fromkeys(op for root in operands[0] for op in walk(root))
                names = None if step.ops is None else {name.data for name in step.ops}
                return [[op for op in found if names is None or op.name in names]]
            case transform.SplitHandleOp():
                if operands[0] and len(operands[0]) != len(step.results):
                    raise Declined(f"the handle holds {len(operands[0])} operations, not {len(step.results)}")
                return [operands[0][place : place + 1] for place in range(len(step.results))]
            case transform.MergeHandlesOp():
                return [list(dict.fromkeys(op for payload in operands for op in payload))]
            case transform.TileUsingForallOp() | transform.TileUsingForOp() | transform.SplitReductionOp():
                return self._tile(step, operands[0])
            case transform.FuseIntoContainingOp():
                return self._fuse(step, *operands)
            case transform.VectorizeOp():
                self._vectorize(step, operands[0])
            case transform.BufferizeOp():
                for op in operands[0]:
                    bufferizing.bufferize(op)
                return operands
            case transform.ApplyPatternsOp():
                self._apply_patterns(step, operands[0])
            case transform.SequenceOp():
                self.run(
                    step.body.block,
                    operands[0],
                    suppress=step.failures.data == "suppress",
                    tidy="canonicalize" in step.attributes,
                )
            case transform.PrintOp():
                title = f"// {step.title.data}\n" if step.title else ""
                print(title + "\n".join(map(str, operands[0] if operands else [self.kernel])))
            case YieldOp():
                pass
            case _:
                return self._step_for_target(step, *operands)
        return []

    def _step_for_target(self, step: Operation, *operands: Payload) -> Sequence[Payload]:
        if not isinstance(step, transform.PromoteOp):
            raise ScheduleError(f"`{step.name}` is not a step that Fusile interprets for this target")
        places = dict.fromkeys(step.positions.get_values())
        pairs = [(nest, place) for nest in nests_in(operands[0]) for place in places]
        for pair in pairs:
            promoting.check(*pair)
        copies = list(dict.fromkeys(copy for pair in pairs for copy in promoting.promote(*pair)))
        return [[op for op in operands[0] if op not in copies], copies]

    def _tile(self, step: transform.Tiling, payload: Payload) -> Sequence[Payload]:
        if (given := step.tile_sizes or step.num_threads) is None or (step.tile_sizes and step.num_threads):
            raise ScheduleError(f"`{step.name}` needs either `tile_sizes` or `num_threads`")
        numbers = {axis: number for axis, number in enumerate(given.get_values()) if number}
        bounds = step.min_points, step.max_tiles, step.max_size, step.min_tiles, step.tiles_per_thread
        limits = [each.value.data if each else 0 for each in bounds]
        if not all(0 <= number < _LARGEST_TILE for number in (*numbers.values(), *limits)):
            raise ScheduleError(f"`{step.name}` has a size that is negative or too large")
        nests, splits = nests_in(payload), isinstance(step, transform.SplitReductionOp)
        parallel = not isinstance(step, transform.TileUsingForOp)
        interleaved = isinstance(step, transform.TileUsingForOp) and bool(step.interleaved)
        for nest in nests:
            if not numbers or max(numbers) >= nest.rank:
                raise Declined(
                    f"the sizes must name at least one of the operation's {nest.rank} axes, and no others"
                )
            if nest.is_ordered and (
                parallel or interleaved or any(nest.extent(axis) != 1 for axis in range(max(numbers)))
            ):
                raise Declined(
                    "a scatter must visit its points in order, "
                    "so only `tile_using_for` can cut it, along its first axis"
                )
            if parallel and any(nest.reduced[axis] for axis in numbers) != splits:
                raise Declined(
                    "no reduced axis is named"
                    if splits
                    else "a reduced axis needs `split_reduction` or `tile_using_for`"
                )
        if step.tiles_per_thread and (splits or not parallel):
            raise Declined("only `tile_using_forall` takes `tiles_per_thread`")
        self._consume(step, payload)
        loops, combiners = Payload(), Payload()
        for nest in nests:
            for axis, number in numbers.items():
                size = TileSize(number, *limits) if step.tile_sizes else TileSize(max_tiles=number)
                tiles, made = tiling.tile(nest, axis, size, parallel=parallel, interleaved=interleaved)
                combiners += made
                loops += [tiles.loop] if axis == min(numbers) else []
        return [payload, loops, combiners]

    def _fuse(self, step: Operation, producers: Payload, loops: Payload) -> Sequence[Payload]:
        if len(loops) != 1:
            raise Declined(f"the handle holds {len(loops)} loops, not one")
        tiles, place = Tiles.of(loops[0]), {op: number for number, op in enumerate(walk(self.kernel))}
        fused = Payload()
        # The last first, so that each producer's readers are in the loop before it is.
        for nest in nests_in(sorted(producers, key=place.__getitem__, reverse=True)):
            if not tiles.loop.is_ancestor(nest.op):
                tiling.fuse(nest, tiles)
            self._consume(step, [nest.op])
            fused.insert(0, nest.op)
        return [fused, loops]

    def _vectorize(self, step: transform.VectorizeOp, payload: Payload) -> None:
        unroll = step.unroll.value.data if step.unroll else 1
        wide = (
            {axis: lanes for axis, lanes in enumerate(step.vector_sizes.get_values()) if lanes not in (0, 1)}
            if step.vector_sizes
            else {}
        )
        if (
            len(wide) > 2
            or not 1 <= unroll <= _MOST_UNROLL
            or any(n & (n - 1) or n > _MOST_LANES for n in (unroll, *wide.values()))
        ):
            raise ScheduleError(
                f"`{step.name}` takes one or two vector sizes, up to {_MOST_LANES}, "
                f"and `unroll` up to {_MOST_UNROLL}; both powers of two"
            )
        nests = nests_in(payload)
        if any(nest.is_ordered or nest.has_loops or max(wide) >= nest.rank for nest in nests if wide):
            raise Declined("the operation scatters, or has no such axis")
        given = Vectors(max(wide), wide[max(wide)], unroll) if wide else Vectors()
        if len(wide) == 2:
            given = given._replace(rows=wide[min(wide)])
            if any(vectorizing.row_axis(nest, max(wide)) != min(wide) for nest in nests):
                raise Declined("two sizes need the last parallel axis, and then the only reduced one")
        self._consume(step, payload)
        for nest in reversed(nests):  # a reduction takes its fill with it
            if nest.op.parent is not None:
                vectorizing.lower(
                    nest, given if step.vector_sizes else vector_choice.choose(nest, self.machine)
                )

    def _apply_patterns(self, step: transform.ApplyPatternsOp, payload: Payload) -> None:
        for pattern in step.patterns.block.ops:
            if type(pattern) not in _PATTERNS:
                raise ScheduleError(f"`{pattern.name}` is not a pattern")
            for root in payload:
                if replaced := _PATTERNS[type(pattern)](root):
                    self.handles = {
                        handle: [replaced.get(op, op) for op in held] for handle, held in self.handles.items()
                    }
