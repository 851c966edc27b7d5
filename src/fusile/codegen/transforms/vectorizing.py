"""Lowers a `linalg` operation to `scf.for` loops, one of which steps by whole vectors.

linalg.generic y = x * 2    ->    for i in range(0, n, 8):
                                      mask = create_mask(n - i)
                                      write(y, i, read(x, i, mask) * 2, mask)

That loop has a single masked body. The emitter peels and unrolls it.
"""

import functools
from typing import NamedTuple

from xdsl.dialects import arith, memref, scf, vector
from xdsl.dialects.builtin import ArrayAttr, BoolAttr, IntegerAttr, MemRefType, StringAttr, VectorType
from xdsl.dialects.linalg import ops as linalg
from xdsl.ir import Attribute, Block, Operation, Region, SSAValue

from fusile.analysis.structure import is_inside
from fusile.codegen.transforms.tiling import Declined
from fusile.dialects import kernel, routine, scalar, upstream
from fusile.dialects.kernel import COMBINERS, JAM, LANES, REDUCTION_KINDS, UNROLL, Structured, Writer
from fusile.dialects.scalar import INDEX, Meaning
from fusile.dialects.walking import walk
from fusile.operations import BOOL, INT64, DType, identity

_MASKED = ArrayAttr([BoolAttr.from_bool(False)])


class Vectors(NamedTuple):
    axis: int | None = None
    lanes: int = 1
    unroll: int = 1
    rows: int = 1  # that one vector loop reduces side by side


def row_axis(nest: Structured, axis: int) -> int | None:
    """The axis of the loop just outside the vector loop, if that alone reduces."""
    parallel = [each for each in range(nest.rank) if not nest.reduced[each]]
    return parallel[-1] if parallel and nest.reduced[axis] and len(parallel) == nest.rank - 1 else None


class _Item(NamedTuple):
    """A value of the body. If `counts`, it is a scalar standing for the vector `value + (0, 1, 2, ...)`."""

    value: SSAValue
    depth: int  # the number of loops that it depends on
    counts: bool = False


def lower(nest: Structured, vectors: Vectors) -> None:
    if vectors.axis is not None and nest.is_ordered:
        raise Declined("a scatter must visit its points in order")
    if nest.routine == routine.PANEL and _call_panel(nest):
        return
    if nest.routine == routine.TRANSPOSE:
        Writer.at(nest.op).add(routine.CallOp.of(routine.TRANSPOSE, nest.op.operands))
        assert nest.op.parent is not None
        nest.op.parent.erase_op(nest.op)
        return
    _Lowering(nest, vectors).run()


def _call_panel(nest: Structured) -> bool:
    """Replace a product, and the zero fill before it, by its microkernel."""
    *batch, m, n, k = range(nest.rank)
    expected = [(*batch, m, k), tuple(batch), (*batch, m, n)]
    if [nest.maps[0], *nest.maps[-2:]] != expected or (fill := nest.initialiser(len(nest.maps) - 1)) is None:
        return False
    left, *_, packed, result = nest.op.operands
    if scalar.constant_value(fill.operands[0]) != 0 or kernel.known_strides(result)[-1] != 1:
        return False
    Writer.at(nest.op).add(routine.CallOp.of(routine.PANEL, [left, packed, result]))
    for op in (nest.op, fill):
        assert op.parent is not None
        op.parent.erase_op(op)
    return True


@functools.cache
def reduction_kind(meaning: Meaning) -> Attribute:
    kinds = REDUCTION_KINDS[meaning.name]
    name = (
        kinds
        if isinstance(kinds, str)
        else kinds["fiu".index(meaning.result.kind.replace("c", "f").replace("b", "u"))]
    )
    return vector.CombiningKindAttr(vector.CombiningKindFlag(name))


class _Lowering:
    def __init__(self, nest: Structured, vectors: Vectors) -> None:
        self.nest, (self.axis, self.lanes, self.unroll, self.rows) = nest, vectors
        self.order = sorted(range(nest.rank), key=lambda axis: (nest.reduced[axis], axis == self.axis))
        self.parallel = nest.reduced.count(False)
        self.combiners = {place: nest.combiner(place) for place in nest.accumulators}
        carried = [scalar.type_of(meaning.result, self.lanes) for meaning, _ in self.combiners.values()]
        self.blocks = [
            Block(arg_types=[INDEX, *(carried if nest.reduced[axis] else [])]) for axis in self.order
        ]
        self.writers = [Writer.at(nest.op), *map(Writer, self.blocks)]
        self.positions = {axis: block.args[0] for axis, block in zip(self.order, self.blocks)}
        self.extents = {axis: self.writers[0].index(nest.extent(axis)) for axis in self.order}
        self.zero = self.writers[0].index(0)
        self.items: dict[SSAValue, _Item] = {}
        self.zeros: dict[DType, SSAValue] = {}
        if self.axis is not None:
            writer = self.writers[self._depth([self.axis])]
            rest = writer.arithmetic(arith.SubiOp, self.extents[self.axis], self.positions[self.axis])
            self.mask = writer.value(vector.CreateMaskOp, [rest], scalar.type_of(BOOL, self.lanes))

    def _depth(self, axes: kernel.Axes | list[int]) -> int:
        return max((self.order.index(axis) + 1 for axis in axes), default=0)

    def run(self) -> None:
        nest, innermost = self.nest, self.writers[-1]
        fills = {place: nest.initialiser(place) for place in self.combiners}
        folds = {op for _, op in self.combiners.values()}
        *ops, terminator = nest.body.ops
        for op in ops:
            if op not in folds:
                self._operation(op)
        for place, result in zip(nest.outputs, terminator.operands):
            if place not in self.combiners:
                self._write(innermost, place, self._item(result))
        updated = [self._accumulate(place, number) for number, place in enumerate(self.combiners)]
        for depth in reversed(range(len(self.blocks))):
            self.blocks[depth].add_op(scf.YieldOp(*updated))
            updated = self._loop(depth)
            if depth == self.parallel:
                for place, total in zip(self.combiners, updated):
                    self._finish(place, total, fills[place])
                updated = []
        for op in (nest.op, *filter(None, fills.values())):
            assert op.parent is not None
            op.parent.erase_op(op)

    def _loop(self, depth: int) -> list[SSAValue]:
        axis, writer = self.order[depth], self.writers[depth]
        initial: list[SSAValue] = []
        attributes: dict[str, Attribute] = {}
        if self.nest.reduced[axis] and self.combiners:
            meanings = [meaning for meaning, _ in self.combiners.values()]
            attributes[COMBINERS] = ArrayAttr(StringAttr(f"{each.name} {each.result}") for each in meanings)
            initial = (
                [self._neutral(writer, each) for each in meanings]
                if depth == self.parallel
                else list(self.blocks[depth - 1].args[1:])
            )
        if axis == self.axis:
            attributes |= {LANES: IntegerAttr(self.lanes, 64), UNROLL: IntegerAttr(self.unroll, 64)}
        elif self.rows > 1 and depth == self.parallel - 1:
            attributes[JAM] = IntegerAttr(self.rows, 64)
        operands = [
            self.zero,
            self.extents[axis],
            self.writers[0].index(self.lanes if axis == self.axis else 1),
            *initial,
        ]
        loop = scf.ForOp.create(
            operands=operands,
            result_types=[each.type for each in initial],
            attributes=attributes,
            regions=[Region(self.blocks[depth])],
        )
        return list(writer.add(loop).results)

    def _neutral(self, writer: Writer, meaning: Meaning) -> SSAValue:
        return self._vector(writer, _Item(writer.constant(identity(meaning.name, meaning.result)), 0))

    def _accumulate(self, place: int, number: int) -> SSAValue:
        (meaning, op), writer = self.combiners[place], self.writers[-1]
        (term,) = [operand for operand in op.operands if operand is not self.nest.body.args[place]]
        value = self._vector(writer, self._item(term))
        if self.axis is not None and self.nest.reduced[self.axis]:
            masking = Meaning("where", (BOOL, meaning.result, meaning.result), meaning.result)
            value = writer.apply(masking, [self.mask, value, self._neutral(writer, meaning)], self.lanes)
        return writer.apply(meaning, [self.blocks[-1].args[1 + number], value], self.lanes)

    def _finish(self, place: int, total: SSAValue, fill: linalg.FillOp | None) -> None:
        (meaning, _), writer = self.combiners[place], self.writers[self.parallel]
        if self.axis is not None and self.nest.reduced[self.axis]:
            total = writer.value(
                vector.ReductionOp, [total], scalar.type_of(meaning.result), kind=reduction_kind(meaning)
            )
        start = None if fill is None else scalar.constant_value(fill.operands[0])
        if start is None or start.tobytes() != identity(meaning.name, meaning.result).tobytes():
            old = self._read(writer, place) if fill is None else _Item(fill.operands[0], 0)
            lanes = scalar.lanes_of(total.type)
            total = writer.apply(
                meaning, [self._vector(writer, old) if lanes > 1 else old.value, total], lanes
            )
        self._write(writer, place, _Item(total, self.parallel))

    def _item(self, value: SSAValue) -> _Item:
        if value not in self.items and value.owner is self.nest.body:
            place = self.nest.body.args.index(value)
            self.items[value] = self._read(self.writers[self._depth(self.nest.maps[place])], place)
        return self.items.get(value) or _Item(value, 0)

    def _transfer(self, place: int) -> tuple[list[SSAValue], dict[str, Attribute] | None]:
        axes = self.nest.maps[place]
        operands = [self.nest.op.operands[place], *(self.positions[axis] for axis in axes)]
        if self.axis is None or self.axis not in axes:
            return operands, None
        return operands, {
            "in_bounds": _MASKED,
            "permutation_map": kernel.axes_map(len(axes), (axes.index(self.axis),)),
        }

    def _read(self, writer: Writer, place: int) -> _Item:
        (operands, properties), depth = self._transfer(place), self._depth(self.nest.maps[place])
        if not isinstance(operands[0].type, MemRefType):
            return _Item(operands[0], 0)
        dtype = scalar.dtype_of(operands[0].type)
        if properties is None:
            return _Item(writer.value(memref.LoadOp, operands, scalar.type_of(dtype)), depth)
        properties |= kernel.segments(1, len(operands) - 1, 1, 1)
        operands += [self._zero(dtype), self.mask]
        return _Item(
            writer.value(upstream.TransferReadOp, operands, scalar.type_of(dtype, self.lanes), **properties),
            depth,
        )

    def _zero(self, dtype: DType) -> SSAValue:
        if dtype not in self.zeros:
            self.zeros[dtype] = self.writers[0].constant(dtype.type(0))
        return self.zeros[dtype]

    def _write(self, writer: Writer, place: int, item: _Item) -> None:
        operands, properties = self._transfer(place)
        if properties is None:
            writer.add(memref.StoreOp.create(operands=[item.value, *operands]))
        else:
            properties |= kernel.segments(1, 1, len(operands) - 1, 1)
            writer.add(
                upstream.TransferWriteOp.create(
                    operands=[self._vector(writer, item), *operands, self.mask], properties=properties
                )
            )

    def _vector(self, writer: Writer, item: _Item) -> SSAValue:
        if self.lanes == 1 or isinstance(item.value.type, VectorType):
            return item.value
        value = (
            writer.value(upstream.IndexCastOp, [item.value], scalar.type_of(INT64))
            if item.value.type == INDEX
            else item.value
        )
        kind = scalar.type_of(scalar.dtype_of(value.type), self.lanes)
        spread = writer.value(vector.BroadcastOp, [value], kind)
        if not item.counts:
            return spread
        steps = writer.value(upstream.StepOp, [], VectorType(INDEX, [self.lanes]))
        return writer.value(arith.AddiOp, [spread, writer.value(upstream.IndexCastOp, [steps], kind)], kind)

    def _operation(self, op: Operation) -> None:
        if isinstance(op, linalg.IndexOp):
            axis = op.dim.value.data
            self.items[op.result] = _Item(self.positions[axis], self._depth([axis]), counts=axis == self.axis)
            return
        if op.regions:
            outer = (each for inner in walk(op) for each in inner.operands if not is_inside(each, op))
            copy = self.writers[-1].add(op.clone({each: self._item(each).value for each in outer}))
            self.items[op.results[0]] = _Item(copy.results[0], len(self.blocks))
            return
        items = [self._item(operand) for operand in op.operands]
        in_order = isinstance(op, memref.StoreOp | memref.LoadOp) and self.nest.is_ordered
        depth = len(self.blocks) if in_order else max((item.depth for item in items), default=0)
        writer, counting = self.writers[depth], sum(item.counts for item in items)
        wide = any(isinstance(item.value.type, VectorType) for item in items)
        if not wide and (
            not counting or (counting == 1 and isinstance(op, arith.AddiOp | upstream.IndexCastOp))
        ):
            copy = op.create(
                operands=[item.value for item in items],
                result_types=op.result_types,
                properties=op.properties,
            )
            self.items.update(
                (old, _Item(new, depth, bool(counting)))
                for old, new in zip(op.results, writer.add(copy).results)
            )
            return
        if isinstance(op, upstream.IndexCastOp):
            result = items[0].value  # vectors of offsets stay i64
        elif isinstance(op, memref.LoadOp):
            result = self._gather(writer, *items)
        elif (meaning := scalar.meaning_of(op)) is not None:
            result = writer.apply(meaning, [self._vector(writer, item) for item in items], self.lanes)
        else:
            raise ValueError(f"`{op.name}` cannot be vectorised")
        self.items[op.results[0]] = _Item(result, depth)

    def _gather(self, writer: Writer, table: _Item, offsets: _Item) -> SSAValue:
        dtype = scalar.dtype_of(table.value.type)
        kind, padding = scalar.type_of(dtype, self.lanes), self._zero(dtype)
        if offsets.counts:  # neighbours, as in a gather of whole rows
            properties = {
                "in_bounds": _MASKED,
                "permutation_map": kernel.axes_map(1, (0,)),
                **kernel.segments(1, 1, 1, 1),
            }
            return writer.value(
                upstream.TransferReadOp, [table.value, offsets.value, padding, self.mask], kind, **properties
            )
        operands = [table.value, self.zero, offsets.value, self.mask, self._vector(writer, _Item(padding, 0))]
        return writer.value(upstream.GatherOp, operands, kind)
