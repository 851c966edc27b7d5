"""Decides, for each temporary, between recomputing it inside its readers and storing it.

t = a + b
u = exp(t)                  u = exp(a + b)  # costly, and read twice
v = u[1:] - u[:-1]    ->    v = u[1:] - u[:-1]
"""

import functools
import itertools
import math
from dataclasses import dataclass
from typing import Any

from xdsl.ir import Block, Operation, SSAValue

from fusile.analysis import costs
from fusile.analysis.aliasing import Aliases
from fusile.analysis.effects import effects, is_only_writer
from fusile.analysis.structure import lines_of, source_line
from fusile.dialects import array
from fusile.dialects.array import Access, Operand, Table, View, accesses_in
from fusile.dialects.forms import FormOp, Literal
from fusile.dialects.poly import ONE, ZERO, Poly, at_axes, at_unit_axes, axis, axis_atom
from fusile.operations import identity
from fusile.passes.fusion.expressions import (
    Element,
    Graph,
    Node,
    Statement,
    cost_of,
    moved_element,
    nodes_of,
    reads_of,
)

STATEMENTS = (array.MapOp, array.ReduceOp, array.ScatterOp)
FUSED = (*STATEMENTS, array.PanelsOp, array.PackOp)

_CHEAP = costs.cycles(costs.STORE_AND_LOAD)
_CHEAP_READS = 2
_LARGEST_EXPRESSION = 300  # nodes; keeps compile time linear
_MOST_ARRAYS = 32  # that one expression reads; LLVM's time grows with the cube of a loop's pointers
_MOST_WATCHED = 64  # temporaries that stay available across a write
_MOST_COMPARED = 16  # views
_LONGEST_UNROLLED = 16
_UNROLLED_COST = 160


@dataclass
class _Temporary:
    statement: Statement
    reads: list[Access]
    size: int
    cost: int
    uses: int  # the most views that share an element, over all its readers
    readers: set[Operation]  # still to come
    stored: bool


class Inliner:
    def __init__(self, graph: Graph, aliases: Aliases) -> None:
        self.graph, self.aliases = graph, aliases
        self._temporaries: list[_Temporary] = []
        self._available: dict[SSAValue, _Temporary] = {}
        self._by_buffer: dict[SSAValue, _Temporary] = {}

    def run(self, block: Block) -> list[Statement | Operation]:
        """The block's operations, with statements in place of those that remain after inlining."""
        items: list[Statement | Operation] = []
        for op in block.ops:
            if isinstance(op, array.PanelsOp):
                items.append(self._product(op))
            else:
                items.append(self._statement(op) if isinstance(op, STATEMENTS) else op)
            if not (isinstance(item := items[-1], Statement) and self._note_temporary(item, block)):
                self._invalidate(effects(op).writes if self._available else [])
        dropped = {each.statement for each in self._temporaries if not each.stored}
        return [item for item in items if item not in dropped]

    def _invalidate(self, writes: list[Access]) -> None:
        newest_first = list(self._available.items())[::-1] if writes else []
        for age, (buffer, temporary) in enumerate(newest_first):
            pairs = itertools.product(writes, temporary.reads)
            if age >= _MOST_WATCHED or any(self.aliases.may_overlap(*pair) for pair in pairs):
                del self._available[buffer]

    def _statement(self, op: array.MapOp | array.ReduceOp | array.ScatterOp) -> Statement:
        target = op.form.target
        shape = op.form.offsets.shape if isinstance(op, array.ScatterOp) else op.form[0].shape
        place = Element(target.buffer, target.indices) if isinstance(target, View) else target
        if isinstance(place, Element):
            place = moved_element(place, at_unit_axes(shape))
        if isinstance(place, Element) and isinstance(op, array.MapOp) and place.indices:
            # A slice of a new axis has no stride, yet may be empty. Its position is 0, so any stride will do.
            idle = (
                axis(n)
                for n, extent in enumerate(shape)
                if extent != 1 and all(n not in i.axes() for i in place.indices)
            )
            place = Element(place.buffer, (*place.indices[:-1], sum(idle, place.indices[-1])))
        statement = Statement(op, shape, place, self.graph.value(ZERO), lines=set(lines_of(op)))
        if isinstance(op, array.MapOp):
            _, name, operands = op.form
            table = operands[0].buffer if isinstance(operands[0], Table) else None
            nodes = tuple(self._operand(each, statement) for each in operands if not isinstance(each, Table))
            statement.value = self.graph.node(name, array.dtype_of(target), nodes, table)
        elif isinstance(op, array.ReduceOp):
            statement.value, statement.combine = self._operand(op.form.source, statement), op.form.operation
            statement.reduced = frozenset(op.form.axes)
            self._unroll_short_axes(statement)
        else:
            statement.offset, statement.combine = self._operand(op.form.offsets, statement), op.form.operation
            statement.value = self._operand(op.form.values, statement)
        self._note_reader(op)
        return statement

    def _note_reader(self, op: FormOp[Any]) -> None:
        for access in accesses_in(op.form[1:]):
            if temporary := self._available.get(access.buffer):
                temporary.readers.discard(op)
                if not temporary.readers:
                    del self._available[access.buffer]

    def _product(self, op: array.PanelsOp) -> Statement:
        """Over the axes (batch..., m, n, k). The left operand is always in memory, if only a tile of it."""
        target, left, right, packed = op.form
        shape = (*target.shape, left.shape[-1])
        *batch, m, n, k = map(axis, range(len(shape)))

        def element(view: View, *positions: Poly) -> Element:
            moved = view.through(shape, [*batch, *positions])
            return moved_element(Element(view.buffer, moved.indices), at_unit_axes(shape))

        rows, lines = self.graph.read(element(left, m, k)), set(filter(None, [source_line(op)]))
        reduced = frozenset([len(shape) - 1])
        statement = Statement(op, shape, element(target, m, n), rows, "add", reduced, lines=lines)
        statement.packed = element(packed, ZERO)
        columns = self._operand(right.through(shape, [*batch, k, n]), statement)
        statement.value = self.graph.node("multiply", rows.dtype, (rows, columns))
        self._note_reader(op)
        return statement

    def _operand(self, operand: Operand, reader: Statement) -> Node:
        if not isinstance(operand, View):
            assert not isinstance(operand, Table)
            return self.graph.value(
                operand.substitute(at_unit_axes(reader.shape)) if isinstance(operand, Poly) else operand
            )
        element = moved_element(Element(operand.buffer, operand.indices), at_unit_axes(reader.shape))
        temporary = self._available.get(operand.buffer)
        if temporary is not None and self._worth_inlining(temporary, element, reader):
            written = temporary.statement.target
            assert isinstance(written, Element)
            places = {
                mine.atom: theirs for mine, theirs in zip(written.indices, element.indices) if mine.atom
            }
            inlined = self.graph.moved(temporary.statement.value, places)
            if not self._reads_own_target(inlined, reader):
                reader.lines |= temporary.statement.lines
                return inlined
        if operand.buffer in self._by_buffer:
            self._by_buffer[operand.buffer].stored = True
        return self.graph.read(element)

    def _worth_inlining(self, temporary: _Temporary, element: Element, reader: Statement) -> bool:
        if temporary.cost == 0 and not (temporary.stored and temporary.reads):
            return True
        if reader.packed:  # the microkernel reads the packed copy instead
            return not temporary.stored
        moving = set[int]().union(*(index.axes() for index in element.indices))
        repeats = math.prod(e.constant or 1000 for n, e in enumerate(reader.shape) if n not in moving)
        if (
            temporary.stored
            or temporary.size > _LARGEST_EXPRESSION
            or len({read.buffer for read in temporary.reads}) > _MOST_ARRAYS
            or (repeats > 1 and temporary.cost * repeats > _CHEAP)
        ):
            return False
        if isinstance(reader.target, Table) and temporary.cost > 2 * _CHEAP:  # a scatter is not vectorised
            return False
        rank = sum(extent != 1 for extent in temporary.statement.shape)
        streams = sum(
            isinstance(read, Table)
            or len(set[int]().union(*(index.axes() for index in read.indices))) == rank
            for read in temporary.reads
        )
        return temporary.uses == 1 or (temporary.cost <= _CHEAP and streams <= _CHEAP_READS)

    def _reads_own_target(self, value: Node, reader: Statement) -> bool:
        """Whether the reader would see an element that it has already overwritten."""
        write = reader.write
        if isinstance(write.buffer.owner, array.AllocOp) and is_only_writer(reader.origin, write.buffer):
            return False
        reads = reads_of(nodes_of([value]), reader.shape)
        return any(
            (read != write or isinstance(write, Table)) and self.aliases.may_overlap(write, read)
            for read in reads
        )

    def _unroll_short_axes(self, statement: Statement) -> None:
        """A reduction over a few elements is an expression, and fuses as one."""
        cost, count, short = cost_of(nodes_of([statement.value])) + 1, 1, {}
        for number in sorted(statement.reduced, reverse=True):
            extent = statement.shape[number].constant
            if extent is not None and (
                extent <= 1 or count * extent <= min(_LONGEST_UNROLLED, _UNROLLED_COST // cost)
            ):
                short[number], count = extent, count * extent
        moving = {number for number, extent in enumerate(statement.shape) if extent != 1}
        # One long run is better than many short ones.
        is_one_run = moving <= statement.reduced and not moving <= short.keys()
        if is_one_run or array.ROLLED in statement.origin.attributes:
            short = {number: extent for number, extent in short.items() if extent <= 1}
        combine, dtype = statement.combine, statement.value.dtype
        assert combine is not None
        numbers = sorted(short)
        terms = [
            self.graph.moved(statement.value, {axis_atom(n): Poly.of(i) for n, i in zip(numbers, point)})
            for point in itertools.product(*(range(short[n]) for n in numbers))
        ]
        statement.reduced -= short.keys()
        # A sum is never -0.0.
        if not terms or (not statement.reduced and combine == "add" and dtype.kind in "fc"):
            terms.insert(0, self.graph.value(Literal(identity(combine, dtype))))
        statement.value = functools.reduce(lambda *pair: self.graph.node(combine, dtype, pair), terms)
        statement.shape = tuple(ONE if n in short else extent for n, extent in enumerate(statement.shape))
        statement.combine = combine if statement.reduced else None

    def _overlap(self, views: list[Access]) -> int:
        """The most views that may share an element. Disjoint ones, such as `t[0]` and `t[1]`, count once."""
        if not 1 < len(views) <= _MOST_COMPARED:
            return len(views)
        return max(sum(a is b or self.aliases.may_overlap(a, b) for b in views) for a in views)

    def _note_temporary(self, statement: Statement, block: Block) -> bool:
        """Offer the statement for inlining if it alone writes a whole new buffer."""
        target, op = statement.target, statement.origin
        allocation = target.buffer.owner
        if (
            not isinstance(target, Element)
            or not isinstance(allocation, array.AllocOp)
            or allocation.parent is not block
        ):
            return False
        extents = at_axes(statement.shape)
        covers = all(
            extent == 1 or (index.atom in extents and extents[index.atom] == extent)
            for index, extent in zip(target.indices, allocation.form.shape)
        )
        distinct = len({index for index in target.indices if index.terms}) == sum(
            e != 1 for e in statement.shape
        )
        if statement.combine or not (covers and distinct and is_only_writer(op, target.buffer)):
            return False
        users = {use.operation for use in target.buffer.uses} - {op}
        readers = {user for user in users if user.parent is block and _can_inline(target.buffer, user)}
        views = [
            each for reader in readers for each in set(effects(reader).reads) if each.buffer is target.buffer
        ]
        stored = readers != users or any(isinstance(each, Table) for each in views)
        nodes = nodes_of([statement.value])
        reads = reads_of(nodes, statement.shape)
        temporary = _Temporary(
            statement, reads, len(nodes), cost_of(nodes), self._overlap(views), set(readers), stored
        )
        self._temporaries.append(temporary)
        self._by_buffer[target.buffer] = temporary
        if readers:
            self._available[target.buffer] = temporary
        return True


def _can_inline(buffer: SSAValue, reader: Operation) -> bool:
    if isinstance(reader, array.PanelsOp):
        return buffer is not reader.form.left.buffer
    return isinstance(reader, STATEMENTS)
