"""Writes the sparse statements that sum along compressed rows as kernels: CSR times a vector, above all.

y = sparse.multiply(a, x)    ->    for row, lane:
                                       for e in range(a.rows[row] + lane, a.rows[row + 1], lanes):
                                           y[row] += a.values[e] * x[a.columns[e]]

A few neighbouring threads share each row. Each walks every so many entries, so that their reads coalesce,
and a reduction over those *lanes* finishes the row. It is then scheduled like any other reduction of rows.
"""

import hashlib

from xdsl.dialects import arith, func, memref
from xdsl.dialects.builtin import DYNAMIC_INDEX, IntegerAttr, ModuleOp, StringAttr
from xdsl.dialects.linalg import ops as linalg
from xdsl.ir import Block, Region, SSAValue

from fusile.analysis.effects import effects
from fusile.analysis.sizes import estimate
from fusile.analysis.structure import LINES, host_function, lines_attribute, source_line
from fusile.codegen.gpu.layouts import power_of_two_above
from fusile.codegen.gpu.threads import ThreadWriter
from fusile.dialects import array, kernel, scalar, sparse, upstream
from fusile.dialects.array import Pointer, Scalar, View, dtype_of
from fusile.dialects.scalar import INDEX, Meaning
from fusile.dialects.walking import walk
from fusile.operations import identity

_MOST_LANES = 32


def outline_row_sums(module: ModuleOp) -> None:
    known = {each.sym_name.data for each in kernel.kernels_of(module)}
    for op in list(walk(host_function(module))):
        if isinstance(op, sparse.ComputeOp) and op.form.kind in (sparse.MULTIPLY, sparse.REDUCE):
            function, launch = _RowSums(op).outline()
            if launch.form.kernel not in known:
                known.add(launch.form.kernel)
                module.body.block.add_op(function)
            launch.attributes[LINES] = lines_attribute(filter(None, [source_line(op)]))
            launch.location = op.location
            assert op.parent is not None
            op.parent.insert_op_before(launch, op)
            op.parent.erase_op(op)
    scalar.declare_callees(module)


class _RowSums:
    def __init__(self, op: sparse.ComputeOp) -> None:
        self.op, self.block, self.dtype = op, Block(), dtype_of(op.form.target)
        self.writer = ThreadWriter(self.block)
        self.arguments: dict[Scalar | Pointer, SSAValue] = {}

    def _argument(self, value: Scalar | Pointer) -> SSAValue:
        if value not in self.arguments:
            kind = INDEX
            if isinstance(value, Pointer):
                kind = kernel.memref_type(dtype_of(value.buffer), (DYNAMIC_INDEX,))
            self.arguments[value] = self.block.insert_arg(kind, len(self.arguments))
        return self.arguments[value]

    def _memref(self, view: View) -> SSAValue:
        pointer = self._argument(Pointer.to(view))
        strides = [1 if each == 1 else self._argument(each) for each in view.strides()]
        return self.writer.shaped(pointer, list(map(self._argument, view.shape)), strides)

    def outline(self) -> tuple[func.FuncOp, array.LaunchOp]:
        (target, _, pattern, _, combine, _), writer = self.op.form, self.writer
        length = estimate(pattern.entries) // max(1, estimate(pattern.segments))
        # Along a second axis of the result, neighbouring threads read neighbours already.
        lanes = min(_MOST_LANES, power_of_two_above(length // 2)) if len(target.shape) == 1 else 1
        result, rank = self._memref(target), len(target.shape)
        assert isinstance(result.owner, memref.ReinterpretCastOp)
        counter = writer.shaped(result.owner.source, [lanes], [writer.index(0)])  # only gives the extent
        body = Block(arg_types=[scalar.type_of(self.dtype)] * 2)
        fold = Meaning(combine, (self.dtype,) * 2, self.dtype)
        total = self._walk(ThreadWriter(body), rank, lanes, fold)
        body.add_op(linalg.YieldOp(ThreadWriter(body).apply(fold, [body.args[1], total])))
        writer.fill(writer.constant(identity(combine, self.dtype)), result)
        writer.generic([(counter, (rank,))], [(result, tuple(range(rank)))], [False] * rank + [True], body)
        self.block.add_op(func.ReturnOp())
        function = func.FuncOp("kernel", (self.block.arg_types, ()), Region(self.block))
        name = "kernel_" + hashlib.blake2b(str(function).encode(), digest_size=8).hexdigest()
        function.sym_name = StringAttr(name)
        writes, reads = map(tuple, effects(self.op))
        points = pattern.entries * self.op.entry_width * 4
        return function, array.LaunchOp.of(name, tuple(self.arguments), writes, reads, points)

    def _walk(self, writer: ThreadWriter, rank: int, lanes: int, fold: Meaning) -> SSAValue:
        """One lane's share of a row."""
        pattern, operands = self.op.form.pattern, list(map(self._memref, self.op.form.operands))
        offsets, columns = self._memref(pattern.rows), self._memref(pattern.columns)
        row, *others, lane = (
            writer.value(linalg.IndexOp, [], INDEX, dim=IntegerAttr(n, 64)) for n in range(rank + 1)
        )

        def position(at: ThreadWriter, table: SSAValue, index: SSAValue) -> SSAValue:
            return at.value(upstream.IndexCastOp, [at.read(table, [index])], INDEX)

        rows = writer.index(0), row, writer.arithmetic(arith.AddiOp, row, 1)
        base, start, stop = (position(writer, offsets, each) for each in rows)
        first = writer.arithmetic(arith.AddiOp, writer.arithmetic(arith.SubiOp, start, base), lane)
        neutral = writer.constant(identity(fold.name, self.dtype))
        loop, inner = writer.loop(
            writer.arithmetic(arith.SubiOp, stop, base), [neutral], [fold], start=first, step=lanes
        )
        entry, total = loop.body.block.args
        term = inner.read(operands[0], [entry])
        if self.op.form.kind == sparse.MULTIPLY:
            factor = inner.read(operands[1], [position(inner, columns, entry), *others])
            term = inner.apply(fold._replace(name="multiply"), [term, factor])
        assert inner.before is not None
        inner.before.operands = [inner.apply(fold, [total, term])]
        return loop.results[0]
