"""Turns each sparse pipeline into a parallel loop over tiles that hold about equal work.

t = sparse.multiply(a, x)          parallel for rows in tiles:
y = maximum(t, 0)            ->        t = sparse.multiply(a[rows], x)
                                       y[rows] = maximum(t, 0)

What the loop holds is fused as any other block is. Tiles, and the groups of them that share a partial result,
depend on the pattern and the shapes alone, so that the number of threads cannot change a bit of the result.
"""

from collections.abc import Iterator
from typing import Any, NamedTuple

from xdsl.dialects import func
from xdsl.dialects.builtin import UnitAttr
from xdsl.ir import Operation, SSAValue

from fusile.analysis.aliasing import Aliases
from fusile.analysis.sizes import estimate
from fusile.analysis.structure import new_labels
from fusile.dialects import array, sparse
from fusile.dialects.array import PARALLEL, View, dtype_of
from fusile.dialects.forms import Literal, renamed
from fusile.dialects.poly import ONE, ZERO, Poly, axis, axis_atom, product
from fusile.dialects.sparse import Role
from fusile.dialects.walking import walk
from fusile.operations import INT64, identity
from fusile.passes.sparse.pipelines import Cut, Member, Pipeline
from fusile.passes.writing import Writer

# A tile's weight counts vector lanes. This one keeps its scratch in the second-level cache.
_TILE_WEIGHT = 1 << 17
_ELEMENT_WEIGHT = 8
_TILES_PER_ROUND = 4  # a few tiles are shared more evenly if their number is a multiple of this
# Each group clears and sums a result of its own, which takes this many entries per column to repay.
_GROUPS_BY_ENTRIES = {2: 2, 4: 12, 8: 64, 16: 256, 32: 1024}
_PRODUCTS = (sparse.MULTIPLY, sparse.MULTIPLY_TRANSPOSED, sparse.SAMPLED_PRODUCT)


def tile_sparse_statements(function: func.FuncOp) -> None:
    statements = [op for op in walk(function) if isinstance(op, sparse.ComputeOp)]
    if not statements:
        return
    for op in statements:
        _make_rows_contiguous(op)
    aliases, labels = Aliases(function), new_labels(function)
    for op in statements:
        if op.parent is not None:
            _Tiler(Pipeline(op, aliases), labels).replace_members()


def _make_rows_contiguous(op: sparse.ComputeOp) -> None:
    def contiguous(view: View) -> View:
        if len(view.shape) < 2 or view.strides()[1] == 1:
            return view
        return w.mapped("convert", view, shape=view.shape)

    if op.form.kind in _PRODUCTS:
        w, target = Writer(op, dtype_of(op.form.target)), op.form.target.buffer
        op.form = op.form._replace(operands=tuple(map(contiguous, op.form.operands)))
        w.insert_before(op.prev_op if op.prev_op and op.prev_op is target.owner else op)


class _Span(NamedTuple):
    first: Poly
    length: Poly


def _resized(shape: array.Shape, number: int, extent: Poly) -> array.Shape:
    return (*shape[:number], extent, *shape[number + 1 :])


class _Tiler:
    def __init__(self, pipeline: Pipeline, labels: Iterator[int]) -> None:
        self.pipeline, self.labels, self.pattern = pipeline, labels, pipeline.pattern
        self.private = pipeline.private_buffers()
        self.partials: dict[Operation, View] = {}
        self.bounds: View | None = None
        seed = next(each.op for each in pipeline.members if isinstance(each.op, sparse.ComputeOp))
        self.w = Writer(seed, INT64)

    def replace_members(self) -> None:
        members, w = self.pipeline.members, self.w
        scatters = [each.op for each in members if isinstance(each.op, sparse.ComputeOp) and each.op.scatters]
        weights = self._weights()
        self.tiles = groups = self._tile_count(*weights)
        if scatters:
            groups = self._group_count(scatters[0].form.target.shape[0])
            likely = max(1, estimate(self.tiles) // estimate(groups))
            per_group = w.integer("floor_divide", self.tiles + groups - 1, groups, likely=likely)
            self.tiles = groups * per_group
        if self.pattern.compressed:
            self.bounds = w.allocate((self.tiles + 1,))
            w.add(sparse.SplitOp.of(self.bounds, self.pattern.rows, *weights))
        for member in (each for each in members if each.combines_tiles):
            self._allocate_partials(member, groups)

        def group(inner: Writer, number: Poly) -> None:
            for op in scatters:
                nothing = Literal(identity(op.form.combine, dtype_of(op.form.target)))
                inner.add(array.MapOp.of(self._own_partial(op, number), "convert", (nothing,)))
            inner.loop(
                next(self.labels), per_group, lambda w, n: self._tile(w, number * per_group + n, number)
            )

        loop = w.loop(next(self.labels), groups, group if scatters else lambda w, n: self._tile(w, n, n))
        loop.attributes[PARALLEL] = UnitAttr()
        for member in (each for each in members if each.combines_tiles):
            self._combine_partials(member)
        self._take_their_place()

    def _take_their_place(self) -> None:
        last = self.pipeline.members[-1].op
        block = last.parent
        assert block is not None
        block.insert_ops_after([*self.w.ops, *map(block.detach_op, self.pipeline.deferred)], last)
        for op in (*(each.op for each in self.pipeline.members), *(each.owner for each in self.private)):
            assert isinstance(op, Operation) and op.parent is not None
            op.parent.erase_op(op)

    # How many tiles

    def _weights(self) -> tuple[Poly, Poly]:
        """The weights of an entry and of a row, from the widest view along each and the widest product."""
        widths = {Role.ENTRY: [ONE], Role.ROW: [ONE]}
        work = [ZERO]
        for member in self.pipeline.members:
            if isinstance(member.op, sparse.ComputeOp):
                work.append(member.op.entry_width)
            for access, written, cut in member.touches():
                if cut and isinstance(access, View) and (written or member.cut):
                    widths[cut.role].append(product(_resized(access.shape, cut.axis, ONE)))
        entry, row, terms = (max(each, key=estimate) for each in (widths[Role.ENTRY], widths[Role.ROW], work))
        return entry * _ELEMENT_WEIGHT + terms + 1, (row + 1) * _ELEMENT_WEIGHT

    def _tile_count(self, entry_weight: Poly, row_weight: Poly) -> Poly:
        w, pattern = self.w, self.pattern
        weight = pattern.entries * entry_weight + (pattern.segments * row_weight if pattern.compressed else 0)
        rounds = w.integer("floor_divide", weight, Poly.of(_TILE_WEIGHT * _TILES_PER_ROUND))
        several = w.test("greater", weight, Poly.of(_TILE_WEIGHT))
        likely = estimate(weight) // _TILE_WEIGHT + 1
        return w.integer("where", several, (rounds + 1) * _TILES_PER_ROUND, ONE, likely=likely)

    def _group_count(self, columns: Poly) -> Poly:
        w, entries, groups, likely = self.w, self.pattern.entries, ONE, 1
        for count, least in _GROUPS_BY_ENTRIES.items():
            groups = w.integer(
                "where", w.test("greater_equal", entries, columns * least), Poly.of(count), groups
            )
            likely = count if estimate(entries - columns * least) >= 0 else likely
        return w.integer("minimum", groups, self.tiles, likely=min(likely, estimate(self.tiles)))

    # Partial results, which have one more axis, outermost

    def _allocate_partials(self, member: Member, groups: Poly) -> None:
        op, target = member.op, member.op.form.target
        summed = op.form.axes if isinstance(op, array.ReduceOp) else ()
        kept = [ONE if number in summed else extent for number, extent in enumerate(target.shape)]
        self.partials[op] = self.w.allocate((self.tiles if summed else groups, *kept), dtype_of(target))

    def _own_partial(self, op: Any, number: Poly) -> View:
        summed, shape = op.form.axes if isinstance(op, array.ReduceOp) else (), op.form.target.shape
        positions = (ZERO if each in summed else axis(each) for each in range(len(shape)))
        return self.partials[op].through(shape, [number, *positions])

    def _combine_partials(self, member: Member) -> None:
        op, partials = member.op, self.partials[member.op]
        assert isinstance(op, array.ReduceOp | sparse.ComputeOp)
        target = op.form.target.through(partials.shape, map(axis, range(1, len(partials.shape))))
        combine = op.form.operation if isinstance(op, array.ReduceOp) else op.form.combine
        self.w.add(array.ReduceOp.of(target, combine, partials, (0,))).location = op.location

    # One tile

    def _spans(self, w: Writer, tile: Poly) -> dict[Role, _Span]:
        pattern, tiles = self.pattern, estimate(self.tiles)

        def span(first: Poly, end: Poly, total: Poly) -> _Span:
            return _Span(first, w.integer("subtract", end, first, likely=max(1, estimate(total) // tiles)))

        if self.bounds is None:
            size = w.integer("floor_divide", pattern.entries + self.tiles - 1, self.tiles)
            first, end = (w.integer("minimum", size * each, pattern.entries) for each in (tile, tile + 1))
            return {Role.ENTRY: span(first, end, pattern.entries)}
        top, bottom = (Poly.of(w.load(self.bounds, each)) for each in (tile, tile + 1))
        base, first, end = (w.integer("convert", w.load(pattern.rows, row)) for row in (ZERO, top, bottom))
        return {
            Role.ROW: span(top, bottom, pattern.segments),
            Role.ENTRY: span(first - base, end - base, pattern.entries),
        }

    def _tile(self, w: Writer, tile: Poly, group: Poly) -> None:
        spans, scratch = self._spans(w, tile), dict[SSAValue, SSAValue]()

        def part(operand: Any, cut: Cut | None, *, extra: int = 0) -> Any:
            if cut is None or cut.role not in spans or not isinstance(operand, View | Poly):
                return operand
            first, count = spans[cut.role]
            if isinstance(operand, Poly):
                return operand.substitute({axis_atom(cut.axis): axis(cut.axis) + first})
            positions = [axis(number) for number in range(len(operand.shape))]
            positions[cut.axis] += ZERO if operand.buffer in self.private else first
            return operand.through(_resized(operand.shape, cut.axis, count + extra), positions)

        for op, cut in self.pipeline.members:
            w.origin, buffer = op, op.form.target.buffer
            if (tiled := self.private.get(buffer)) is not None:
                assert isinstance(buffer.owner, array.AllocOp)
                shape, order = buffer.owner.form
                shape = _resized(shape, tiled.dimension, spans[tiled.role].length)
                scratch[buffer] = w.add(array.AllocOp.of(shape, order, results=[buffer.type])).results[0]
            form: tuple[Any, ...]
            if isinstance(op, sparse.ComputeOp):
                (rows, columns, compressed), entries = op.form.pattern, Cut(Role.ENTRY, 0)
                rows = part(rows, Cut(Role.ROW, 0), extra=1) if compressed else part(rows, entries)
                target, *operands = (part(view, Cut(role, 0)) for view, role in op.views)
                form = op.form._replace(
                    target=self._own_partial(op, group) if op.scatters else target,
                    pattern=sparse.Pattern(rows, part(columns, entries), compressed),
                    operands=tuple(operands),
                    accumulate=op.scatters,
                )
            elif isinstance(op, array.MapOp):
                target, name, inputs = op.form
                form = part(target, cut), name, tuple(part(each, cut) for each in inputs)
            elif isinstance(op, array.ReduceOp):
                target, name, source, axes = op.form
                target = self._own_partial(op, tile) if op in self.partials else target
                form = part(target, cut), name, part(source, cut), axes
            else:
                form = part(op.form.target, cut), part(op.form.left, cut), op.form.right
            w.add(type(op).of(*renamed(tuple(form), scratch)))
