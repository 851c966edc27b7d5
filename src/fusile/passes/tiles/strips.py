"""The packed layout of an activation: [N1, M, N0], or one strip of N0 columns after another.

An *activation* is a matrix that one product writes and another reads. For M = 2 rows and N0 = 2:

    a b c d
    e f g h    ->    a b e f   c d g h
"""

from collections.abc import Sequence
from typing import NamedTuple

from xdsl.ir import Operation, SSAValue

from fusile.analysis.aliasing import escapes, memory_of, users_of
from fusile.analysis.effects import effects
from fusile.dialects import array, ukernel
from fusile.dialects.array import Shape, View, dtype_of
from fusile.dialects.poly import ONE, ZERO, Poly, at_unit_axes, axis, product
from fusile.passes.writing import Inserter


def flat_address(view: View) -> Poly:
    """The view's address in elements, from the start of the memory that its buffer points into."""
    address, buffer = view.address(), view.buffer
    while isinstance(reshape := buffer.owner, array.StridedOp):
        address, buffer = address + reshape.form.offset, reshape.form.memory
    return address.substitute(at_unit_axes(view.shape))


def uses_of(buffer: SSAValue) -> tuple[Operation, list[Operation]] | None:
    """The writer and the readers of a temporary. None if it escapes, or is used outside its block."""
    block = buffer.owner.parent if isinstance(buffer.owner, array.AllocOp) else None
    users = dict.fromkeys(users_of(buffer))
    if block is None or escapes(buffer) or any(op.parent is not block for op in users):
        return None
    if any(op.results[0].type != buffer.type for op in users if isinstance(op, array.StridedOp)):
        return None
    ordered = [op for op in block.ops if op in users and not isinstance(op, array.StridedOp)]
    writers = [op for op in ordered if any(memory_of(each.buffer) is buffer for each in effects(op).writes)]
    if not ordered or writers != ordered[:1] or accesses_to(buffer, effects(ordered[0]).reads):
        return None
    return ordered[0], ordered[1:]


def accesses_to(buffer: SSAValue, accesses: Sequence[array.Access]) -> list[array.Access]:
    return [each for each in accesses if memory_of(each.buffer) is buffer]


class Strips(NamedTuple):
    number: Poly
    rows: Poly
    width: Poly

    @property
    def columns(self) -> Poly:
        return self.number * self.width

    def covers(self, buffer: SSAValue) -> bool:
        return product(array.layout(buffer).shape) == product(self)

    def column_axis(self, access: array.Access) -> int | None:
        """The axis that runs along whole rows, if the others only choose a row."""
        if not isinstance(access, View):
            return None
        address = flat_address(access)
        whole = (n for n, extent in enumerate(access.shape) if extent == self.columns)
        return next((n for n in whole if (address - axis(n)).divided(self.columns) is not None), None)

    def cut(self, shape: Shape, column: int, place: int) -> tuple[Shape, Shape]:
        """The shape with a new axis for the strips, and each old axis in terms of the new ones."""
        positions = [axis(n + (n >= place)) for n in range(len(shape))]
        positions[column] += axis(place) * self.width
        extents = [self.width if n == column else extent for n, extent in enumerate(shape)]
        return (*extents[:place], self.number, *extents[place:]), tuple(positions)

    def position(self, view: View) -> Shape | None:
        """Where a packed copy has the elements of a view, if that is cut into these strips."""
        address, axes = flat_address(view), list(enumerate(view.shape))
        for strip in (axis(n) for n, extent in axes if extent == self.number):
            for lane in (axis(n) for n, extent in axes if extent == self.width):
                if (row := (address - strip * self.width - lane).divided(self.columns)) is not None:
                    return strip, row, lane
        return None

    def within(self, packed: SSAValue, view: View) -> View:
        position = self.position(view)
        assert position is not None
        return View(packed, view.shape, position)

    def _matrix(self, before: Inserter, buffer: SSAValue) -> View:
        shape = self.rows, self.columns
        op = array.StridedOp.of(buffer, ZERO, shape, (self.columns, ONE), False, results=[buffer.type])
        return View.whole(before.add(op).results[0])

    def read_packed(self, reader: Operation, view: View) -> View:
        """The same elements in a copy, which a new `pack` makes just before the reader."""
        before = Inserter(reader)
        matrix = self._matrix(before, memory_of(view.buffer))
        packed = before.allocate(tuple(self), dtype_of(view))
        before.add(ukernel.PackOp.of(packed, matrix))
        return self.within(packed.buffer, view)

    def write_packed(self, writer: Operation, view: View) -> View:
        """The same elements in a copy, which a new `unpack` puts in their place just after the writer."""
        assert writer.next_op is not None
        packed, after = Inserter(writer).allocate(tuple(self), dtype_of(view)), Inserter(writer.next_op)
        unpack = after.add(ukernel.UnpackOp.of(self._matrix(after, memory_of(view.buffer)), packed))
        unpack.location = writer.location
        return self.within(packed.buffer, view)

    def passes_through(self, op: array.MapOp, read: View) -> bool:
        """Whether the result is a temporary that is laid out like this operand."""
        target = op.form.target
        result = memory_of(target.buffer)
        return flat_address(target) == flat_address(read) and bool(uses_of(result)) and self.covers(result)
