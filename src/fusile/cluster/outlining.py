"""Turns the statements of one pipeline into a part, which computes one partition.

A partition's size is a parameter, as are other extents that are not tiny, offsets and scalars. So one
compilation serves every partition and every trip.
"""

import hashlib
import math
import zlib
from collections import Counter
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from xdsl.dialects import func
from xdsl.dialects.builtin import ArrayAttr, DictionaryAttr, IntegerAttr, ModuleOp
from xdsl.ir import Attribute, Block, Region, SSAValue

from fusile.analysis.aliasing import Aliases
from fusile.cluster import tasks
from fusile.cluster.values import Rows, Value
from fusile.cluster.windows import Number, Ramp, Window, mapped
from fusile.dialects import array, snapshot, sparse
from fusile.dialects.array import BufferType, ScalarType, Table, View
from fusile.dialects.forms import Literal, form_text
from fusile.dialects.poly import ONE, ZERO, Poly, axis, product
from fusile.frontends.shared.facts import SMALL_EXTENT
from fusile.operations import INT64, identity
from fusile.passes.split.outlining import Boundary, WayOut, outline
from fusile.runtime.parts import Interface
from fusile.runtime.signature import TINY_EXTENT

_FEWEST_LIKELY_ROWS = 1 << 14  # so that code for tiny partitions suits large ones too
_snapshots: dict[str, bytes] = {}


class Extent(NamedTuple):
    """A number that differs between partitions."""

    rows: Rows
    is_start: bool = False

    def at(self, partition: int) -> int:
        return (self.rows.starts if self.is_start else self.rows.counts)[partition]


def program_of(
    text: str, make: Callable[[], tuple[ModuleOp, Interface]], threads: int | None
) -> tasks.Program:
    """`text` stands for all that the part is made of."""
    if (key := hashlib.blake2b(text.encode(), digest_size=16).hexdigest()) not in _snapshots:
        _snapshots[key] = zlib.compress(snapshot.dumps(*make()))
    return tasks.Program(key, _snapshots[key], threads)


class Outliner:
    """`members` are in the order of their statements, and `results` are among them."""

    def __init__(self, members: Sequence[Value], results: Sequence[Value]) -> None:
        self.arguments: list[Value | Number | Extent] = []
        self._entry, self._notes = Block(), list[dict[str, int]]()
        self._ops: list[Any] = []
        self._shapes: list[Any] = []  # of the arguments
        self._symbols: dict[Any, Poly] = {}
        self._buffers: dict[Value, SSAValue] = {}
        self._results = results
        self._uses = Counter(
            [*results, *(each for m in members if m.statement for each in m.statement.inputs)]
        )
        for member in members:
            self._statement(member)

    def _module(self) -> tuple[ModuleOp, Interface]:
        self._entry.add_ops([*self._shapes, *self._ops])
        notes = (DictionaryAttr({key: IntegerAttr(n, 64) for key, n in note.items()}) for note in self._notes)
        main = func.FuncOp(
            "main", (self._entry.arg_types, ()), Region(self._entry), arg_attrs=ArrayAttr(notes)
        )
        way_out = WayOut(None, tuple(self._buffers[each] for each in self._results))
        return outline(Boundary(tuple(self._ops), tuple(self._entry.args), (way_out,)), (), Aliases(main))

    def program(self, threads: int | None) -> tasks.Program:
        return program_of(self._text(), self._module, threads)

    def _text(self) -> str:
        ops = [*self._shapes, *self._ops]
        values = [*self._entry.args, *(result for op in ops for result in op.results)]
        names = {value: f"%{number}" for number, value in enumerate(values)}
        results = tuple(self._buffers[each] for each in self._results)
        forms = form_text((*(op.form for op in ops), results), names.__getitem__)
        small = [note.get("hint", 0) < SMALL_EXTENT for note in self._notes]
        return f"{forms}{[(each.type.name, array.dtype_of(each).name) for each in values]}{small}"

    # Parameters

    def _parameter(self, given: Value | Number | Extent, kind: Attribute, **notes: int) -> SSAValue:
        self.arguments.append(given)
        self._notes.append(notes)
        return self._entry.insert_arg(kind, len(self._entry.args))

    def _symbol(self, key: Any, given: Number | Extent, hint: int) -> Poly:
        if key not in self._symbols:
            self._symbols[key] = Poly.of(self._parameter(given, ScalarType.of(INT64), hint=hint))
        return self._symbols[key]

    def _size(self, number: int) -> Poly:
        """Equal numbers are one symbol, so that the statements which share an axis fuse."""
        is_tiny = abs(number) <= TINY_EXTENT
        return Poly.of(number) if is_tiny else self._symbol(number, Number(np.int64(number)), number)

    def _offset(self, number: int) -> Poly:
        return self._symbol(("offset", number), Number(np.int64(number)), 0) if number else ZERO

    def _count(self, rows: Rows) -> Poly:
        if rows.are_offsets:
            return self._count(rows.family) + 1
        return self._symbol(Extent(rows), Extent(rows), max(*rows.counts, _FEWEST_LIKELY_ROWS))

    def _start(self, rows: Rows) -> Poly:
        return self._symbol(Extent(rows, True), Extent(rows, True), 0)

    # Buffers, which leave out the axes of extent one

    def _add(self, op: Any) -> Any:
        self._ops.append(op)
        return op

    def _shape(self, value: Value) -> array.Shape:
        split = value.split
        return tuple(
            self._count(split.rows) if split and number == split.axis else self._size(value.shape[number])
            for number in _dimensions(value)
        )

    def _buffer(self, value: Value) -> SSAValue:
        if value not in self._buffers:
            kind, shape = BufferType.of(value.dtype), self._shape(value)
            memory = self._parameter(value, kind, group=len(self.arguments))
            strides = array.dense_strides(shape, range(len(shape)))
            self._shapes.append(array.StridedOp.of(memory, ZERO, shape, strides, False, results=[kind]))
            self._buffers[value] = self._shapes[-1].results[0]
        return self._buffers[value]

    def _target(self, value: Value, earlier: Value, fill: Literal | None) -> SSAValue:
        is_private = earlier in self._buffers and isinstance(self._buffers[earlier].owner, array.AllocOp)
        if is_private and self._uses[earlier] == 1:
            return self._buffers[earlier]
        source = fill if earlier.is_blank else View.whole(self._buffer(earlier))
        shape, kind = self._shape(value), BufferType.of(value.dtype)
        buffer: SSAValue = self._add(
            array.AllocOp.of(shape, tuple(range(len(shape))), results=[kind])
        ).results[0]
        if source is not None:
            self._add(array.MapOp.of(View.whole(buffer), "convert", (source,)))
        return buffer

    def _strided(self, buffer: SSAValue, offset: Poly, shape: array.Shape, strides: array.Shape) -> SSAValue:
        shaped: SSAValue = self._add(
            array.StridedOp.of(buffer, offset, shape, strides, False, results=[buffer.type])
        ).results[0]
        return shaped

    def _access(self, window: Window, buffer: SSAValue, rows: Rows) -> View | Table:
        value: Value = window.of
        split = value.split
        if window.is_table:
            if not split and not window.offset:
                return Table(buffer)
            before = (
                self._start(split.rows) * self._size(math.prod(value.shape[split.axis + 1 :])) if split else 0
            )
            size = product(array.layout(buffer).shape)
            return Table(self._strided(buffer, self._offset(window.offset) - before, (size,), (ONE,)))
        count = self._count(split.rows if split else rows)
        shape = tuple(
            count if n == window.cut else self._size(extent) for n, extent in enumerate(window.shape)
        )
        if (places := window.places(value.shape)) is None:
            strides = tuple(map(self._size, window.strides))
            return View.whole(self._strided(buffer, self._offset(window.offset), shape, strides))
        indices = [self._offset(index) for index in places.origin]
        for number, step in enumerate(places.steps):
            if step is not None:
                indices[step[0]] += axis(number) * self._size(step[1])
        return View(buffer, shape, tuple(indices[number] for number in _dimensions(value)))

    # Statements

    def _operand(self, operand: Any, rows: Rows) -> array.Operand:
        if isinstance(operand, Window):
            return self._access(operand, self._buffer(operand.of), rows)
        if isinstance(operand, Number):
            return self._parameter(operand, ScalarType.of(operand.value.dtype))
        if not isinstance(operand, Ramp):
            return Literal(operand)
        positions = (
            axis(n) + (self._start(rows) if n == operand.cut else 0) for n in range(len(operand.shape))
        )
        terms = (
            position * self._size(stride) for position, stride in zip(positions, operand.strides) if stride
        )
        return sum(terms, self._offset(operand.offset))

    def _statement(self, value: Value) -> None:
        assert value.statement is not None
        kind, (window, *rest), rows, combine = value.statement
        assert rows is not None
        kinds = Window | Ramp | Number | np.generic
        operands = mapped(tuple(rest), lambda each: self._operand(each, rows), kinds)
        fill = Literal(identity(combine, value.dtype)) if kind == tasks.SCATTER and combine else None
        buffer = self._buffers[value] = self._target(value, window.of, fill)
        target = self._access(window, buffer, rows)
        if kind == tasks.SPARSE:
            self._add(sparse.ComputeOp.of(target, operands[0], sparse.Pattern(*operands[1]), *operands[2:]))
        elif kind == tasks.MATMUL and not operands[2]:
            self._add(array.MatmulOp.of(target, *operands[:2]))
        else:
            self._add(_OPERATIONS[kind].of(target, *operands))


_OPERATIONS: dict[str, Any] = {
    tasks.MAP: array.MapOp,
    tasks.REDUCE: array.ReduceOp,
    tasks.MATMUL: array.MatmulReduceOp,
    tasks.SCATTER: array.ScatterOp,
}


def _dimensions(value: Value) -> list[int]:
    split = value.split
    return [n for n, extent in enumerate(value.shape) if extent != 1 or (split and n == split.axis)]
