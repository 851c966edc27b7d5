"""Writes a pipeline as a kernel of `linalg` operations.

y = x * a    ->    launch @kernel(n, x, y, a)
                   func @kernel(n, x, y, a): linalg.generic ins(x[:n]) outs(y[:n]) {mulf}

A kernel's name is a hash of `Outliner._outline`, a list that describes it. Users' stored schedules rely on
the name, so what goes into that list must not change. Equal kernels are found, and cached, by their IR.
"""

import hashlib
import itertools
from collections.abc import Collection
from typing import Any

import numpy as np
from xdsl.dialects import arith, func, memref
from xdsl.dialects.builtin import DYNAMIC_INDEX, IntegerAttr, StringAttr
from xdsl.dialects.linalg import ops as linalg
from xdsl.ir import Attribute, Block, Region, SSAValue

from fusile.analysis.sizes import estimate
from fusile.dialects import array, kernel, routine, scalar, upstream
from fusile.dialects.array import Access, Pointer, Scalar
from fusile.dialects.forms import Literal
from fusile.dialects.kernel import Axes, Size, Writer
from fusile.dialects.poly import ZERO, Atom, Poly, axis, axis_atom, product
from fusile.dialects.scalar import INDEX, Meaning
from fusile.operations import BOOL, INT64, DType, identity
from fusile.passes.fusion.expressions import Element, Node, nodes_of
from fusile.passes.fusion.nests import Nest
from fusile.passes.fusion.pipelines import Pipeline, Stage

# Kernels know only which of these is nearest to each extent, so that most sizes share one kernel.
_SIZE_CLASSES = (2, 6, 24, 256, 8192)


def _size_class(extent: Poly) -> int:
    likely = max(1, estimate(extent))
    return min(_SIZE_CLASSES, key=lambda size: max(size / likely, likely / size))


def _is_unit_or_broadcast(stride: Poly) -> bool:
    """A product of conditions, which is what extents that may differ at run time make of a stride of 1."""
    owners = (atom.owner if isinstance(atom, SSAValue) else None for atom in stride.atoms())
    return list(stride.terms.values()) == [1] and all(
        isinstance(op, array.ApplyOp)
        and op.form.operation == "convert"
        and array.dtype_of(op.form.operands[0]) == BOOL
        for op in owners
    )


def _formulas(stage: Stage) -> list[Poly]:
    """Every polynomial that moves along the stage's axes."""
    leaves = [node.leaf for node in nodes_of(stage.roots) if node.name in ("read", "value")] + list(
        stage.outputs
    )
    return [
        leaf.indices[0] if isinstance(leaf, Element) else leaf
        for leaf in leaves
        if isinstance(leaf, Element | Poly)
    ]


class Outliner:
    def __init__(self, pipeline: Pipeline, extents: list[Poly], private: Collection[SSAValue]) -> None:
        """`private` are the buffers that nothing outside the pipeline uses."""
        self.pipeline, self.private = pipeline, private
        self.extents = {number: extents[number] for stage in pipeline.stages for number in stage.axes}
        self.extents |= {nest.depth: extents[nest.depth] for nest in pipeline.nests if nest.depth is not None}
        self.removed: dict[Atom, Poly] = {}
        self.block = Block()
        self.arguments: list[Scalar | Pointer] = []
        self.likely_sizes: list[int] = []
        self._likely_units: set[SSAValue] = set()
        self._parameters: dict[tuple[Any, Attribute], SSAValue] = {}
        self._memrefs: dict[Element, tuple[SSAValue, list[int]]] = {}
        self._outline: list[Any] = []

    def outline(self) -> tuple[func.FuncOp, array.LaunchOp]:
        self._drop_unread_outputs()
        self._collapse_axes()
        for stage in self.pipeline.stages:
            self._product(stage, stage.product) if stage.product else self._stage(stage)
        nests = self.pipeline.nests
        writes, reads = (
            tuple(dict.fromkeys(access for access, _ in touches if access.buffer not in self.private))
            for touches in ([nest.write for nest in nests], [read for nest in nests for read in nest.reads])
        )
        points = sum(
            (product(self.extents[n] for n in self._axes(stage)) for stage in self.pipeline.stages), ZERO
        )
        return self._finish(writes, reads, points)

    def outline_pack(self, op: array.PackOp) -> tuple[func.FuncOp, array.LaunchOp]:
        target, source = op.form
        self.extents = dict(enumerate(source.shape))
        axes = list(self.extents)
        start = target.through(source.shape, [*map(axis, axes[:-2]), ZERO])
        operands = [
            self._operand(Element(view.buffer, (view.address(),)), own, own)[0]
            for view, own in ((source, axes), (start, axes[:-2]))
        ]
        self.block.add_op(routine.CallOp.of(routine.PACK, operands))
        self._outline.append(routine.PACK)
        return self._finish((target,), (source,), product(source.shape))

    def _finish(
        self, writes: tuple[Access, ...], reads: tuple[Access, ...], points: Poly
    ) -> tuple[func.FuncOp, array.LaunchOp]:
        self.block.add_op(func.ReturnOp())
        content = repr((self._outline, self.likely_sizes)).encode()
        name = "kernel_" + hashlib.blake2b(content, digest_size=8).hexdigest()
        function = func.FuncOp(name, (self.block.arg_types, ()), Region(self.block))
        for parameter in self._likely_units:
            self.likely_sizes[self._number(parameter)] = kernel.LIKELY_UNIT
        function.attributes[kernel.LIKELY_SIZES] = kernel.integers(*self.likely_sizes)
        return function, array.LaunchOp.of(name, tuple(self.arguments), writes, reads, points)

    def _drop_unread_outputs(self) -> None:
        read: set[SSAValue] = set()
        for stage in reversed(self.pipeline.stages):
            stage.outputs = {
                element: output
                for element, output in stage.outputs.items()
                if element.buffer not in self.private or element.buffer in read
            }
            read |= {node.leaf.buffer for node in nodes_of(stage.roots) if node.name == "read"}
        self.pipeline.stages = [stage for stage in self.pipeline.stages if stage.roots]

    def _axes(self, stage: Stage) -> list[int]:
        return [number for number in stage.axes if axis_atom(number) not in self.removed]

    def _collapse_axes(self) -> None:
        """Make one loop of two wherever every stage walks them as one run of memory."""
        stages, extents = self.pipeline.stages, dict(self.extents)
        formulas = [formula for stage in stages for formula in _formulas(stage)]
        products = [stage.product for stage in stages if stage.product]
        formulas += [nest.packed.indices[0] for nest in products if nest.packed]
        fixed = {number for nest in products for number in (*nest.axes[-2:], nest.depth)}
        merged: dict[int, int] = {}
        for outer, inner in dict.fromkeys(
            pair for stage in stages for pair in itertools.pairwise(stage.axes)
        ):
            together = fixed.isdisjoint((outer, inner)) and all(
                (outer, inner) in itertools.pairwise(stage.axes)
                and (outer in stage.reduced) == (inner in stage.reduced)
                for stage in stages
                if outer in stage.axes or inner in stage.axes
            )
            if together and all(each.slope(outer) == each.slope(inner) * extents[inner] for each in formulas):
                self.removed[axis_atom(outer)] = ZERO
                merged[outer] = inner
        for outer in merged:
            survivor = outer
            while survivor in merged:
                survivor = merged[survivor]
            self.extents[survivor] *= extents[outer]

    def _parameter(self, argument: Scalar | Pointer, kind: Attribute) -> SSAValue:
        if (argument, kind) not in self._parameters:
            self._parameters[argument, kind] = self.block.insert_arg(kind, len(self.arguments))
            self.arguments.append(argument)
            self.likely_sizes.append(0)
        return self._parameters[argument, kind]

    def _size(self, value: Poly, *, is_extent: bool = False) -> Size:
        if value.constant is not None and (value.constant > 0 or is_extent):
            return value.constant
        if value.constant is not None:  # memref types have no negative or zero strides
            return Writer(self.block).index(value.constant)
        parameter = self._parameter(value, INDEX)
        if is_extent:
            self.likely_sizes[self._number(parameter)] = _size_class(value)
        elif _is_unit_or_broadcast(value):
            self._likely_units.add(parameter)
        return parameter

    def _number(self, parameter: SSAValue) -> int:
        return self.block.args.index(parameter)

    def _pointer(self, buffer: SSAValue, offset: Poly) -> SSAValue:
        return self._parameter(
            Pointer(buffer, offset), kernel.memref_type(array.dtype_of(buffer), (DYNAMIC_INDEX,))
        )

    def _describe(self, value: Size | Poly) -> Any:
        if isinstance(value, SSAValue):
            return (
                ("argument", self._number(value))
                if value.owner is self.block
                else scalar.constant_value(value)
            )
        return value

    def _operand(
        self, element: Element, axes: list[int], own: list[int] | None = None
    ) -> tuple[SSAValue, Axes]:
        if own is not None and all(
            nest.write[0].buffer is not element.buffer for nest in self.pipeline.nests
        ):
            # A memref with just these axes.
            element = Element(element.buffer, (*element.indices, *map(Poly.of, own)))
        if element not in self._memrefs:
            address, dtype = element.indices[0].substitute(self.removed), array.dtype_of(element.buffer)
            own = [number for number in axes if number in address.axes()] if own is None else own
            sizes = [self._size(self.extents[number], is_extent=True) for number in own]
            if element.buffer in self.private:
                buffer, layout = Writer(self.block).scratch(dtype, sizes), []
            else:
                layout = [
                    self._pointer(element.buffer, address.origin()),
                    *(self._size(address.slope(n)) for n in own),
                ]
                buffer = Writer(self.block).shaped(layout[0], sizes, layout[1:])  # type: ignore[arg-type]
            self._memrefs[element] = buffer, own
            self._outline.append((dtype, len(sizes), *map(self._describe, sizes + layout)))
        buffer, own = self._memrefs[element]
        mapping = tuple(map(axes.index, own))
        self._outline.append((list(self._memrefs).index(element), mapping))
        return buffer, mapping

    def _stage(self, stage: Stage) -> None:
        axes, nodes = self._axes(stage), nodes_of(stage.roots)
        reads = [node for node in nodes if node.name == "read"]
        inputs = [self._operand(node.leaf, axes) for node in reads]
        outputs = [self._operand(element, axes) for element in stage.outputs]
        dtypes = [node.dtype for node in reads]
        if len({number for _, mapping in inputs + outputs for number in mapping}) < len(axes):
            # Loop bounds come from operands, so one that is never read supplies the rest.
            anchor = next(
                n.write[0].buffer for n in self.pipeline.nests[::-1] if n.write[0].buffer not in self.private
            )
            inputs.append(self._operand(Element(anchor, (ZERO, *map(Poly.of, axes))), axes, axes))
            dtypes.append(array.dtype_of(anchor))
        body = Block(
            arg_types=[
                scalar.type_of(dtype) for dtype in dtypes + [v.dtype for v, _ in stage.outputs.values()]
            ]
        )
        writer, (values, numbers) = Writer(body), self._body(body, reads, nodes, axes)
        self._outline.append([(numbers[value], combine) for value, combine in stage.outputs.values()])
        results = []
        for (value, combine), old, (buffer, _) in zip(
            stage.outputs.values(), body.args[len(inputs) :], outputs
        ):
            results.append(_combined(writer, combine, old, values[value], value.dtype))
            if combine is not None:
                Writer(self.block).fill(Writer(self.block).constant(identity(combine, value.dtype)), buffer)
        if (nest := stage.scatter) and nest.offset:
            table, combine = self._pointer(nest.write[0].buffer, ZERO), nest.statement.combine
            offset = writer.value(upstream.IndexCastOp, [values[nest.offset]], INDEX)
            kept = (
                writer.value(memref.LoadOp, [table, offset], values[nest.value].type) if combine else offset
            )
            new = _combined(writer, combine, kept, values[nest.value], nest.value.dtype)
            writer.add(memref.StoreOp.create(operands=[new, table, offset]))
            self._outline.append((self._describe(table), combine, numbers[nest.value], numbers[nest.offset]))
        writer.add(linalg.YieldOp(*results))
        reduced = [number in stage.reduced for number in axes]
        self._outline.append(reduced)
        Writer(self.block).generic(inputs, outputs, reduced, body)

    def _product(self, stage: Stage, nest: Nest) -> None:
        """An ordinary contraction, with the packed operand beside it for the microkernel that it names."""
        assert nest.packed is not None and nest.depth is not None
        axes, ((target, (value, _)),) = self._axes(stage), stage.outputs.items()
        *batch, m, n, k = axes
        nodes, left = nodes_of([value]), value.operands[0]
        reads = [left, *(node for node in nodes_of(value.operands[1:]) if node.name == "read")]
        rows, mapping = self._operand(left.leaf, [*batch, m, nest.depth], [*batch, m, nest.depth])
        inputs = [
            (rows, tuple(place + (place == len(batch) + 1) for place in mapping)),
            *(self._operand(node.leaf, axes, [*batch, k, n]) for node in reads[1:]),
            self._operand(nest.packed, axes, batch),
        ]
        output, dtype = self._operand(target, axes, [*batch, m, n]), value.dtype
        body = Block(
            arg_types=[scalar.type_of(each) for each in (*(node.dtype for node in reads), dtype, dtype)]
        )
        values, _ = self._body(body, reads, nodes, axes)
        body.add_op(linalg.YieldOp(_combined(Writer(body), "add", body.args[-1], values[value], dtype)))
        writer = Writer(self.block)
        writer.fill(writer.constant(dtype.type(0)), output[0])
        generic = writer.generic(inputs, [output], [number == k for number in axes], body)
        generic.properties["library_call"] = StringAttr(routine.PANEL)
        self._outline.append(routine.PANEL)

    def _body(
        self, body: Block, reads: list[Node], nodes: list[Node], axes: list[int]
    ) -> tuple[dict[Node, SSAValue], dict[Node, int]]:
        """Compute the nodes from the block's first arguments. Gives each one's value and number."""
        writer, values = Writer(body), dict[Node, SSAValue](zip(reads, body.args))
        for node in nodes:
            if node not in values:
                values[node] = self._node(writer, node, [values[operand] for operand in node.operands], axes)
        numbers = {node: number for number, node in enumerate(nodes)}
        self._outline += [
            (node.name, node.dtype, *(numbers[each] for each in node.operands)) for node in nodes
        ]
        return values, numbers

    def _node(self, writer: Writer, node: Node, operands: list[SSAValue], axes: list[int]) -> SSAValue:
        if node.name == "gather":
            table = self._pointer(node.leaf, ZERO)
            self._outline.append(self._describe(table))
            offset = writer.value(upstream.IndexCastOp, operands, INDEX)
            return writer.value(memref.LoadOp, [table, offset], scalar.type_of(node.dtype))
        if operands:
            return writer.apply(
                Meaning(node.name, tuple(each.dtype for each in node.operands), node.dtype), operands
            )
        if not isinstance(node.leaf, Poly):
            return self._scalar(writer, node.leaf)
        formula, wide = node.leaf.substitute(self.removed), scalar.type_of(INT64)
        terms = (
            [self._scalar(writer, formula.origin())] if formula.origin().terms or not formula.axes() else []
        )
        for place, number in enumerate(axes):
            if (slope := formula.slope(number)).terms:
                self._outline.append(("index", place))
                position = writer.value(linalg.IndexOp, [], INDEX, dim=IntegerAttr(place, 64))
                term = writer.value(upstream.IndexCastOp, [position], wide)
                terms.append(
                    term
                    if slope == 1
                    else writer.value(arith.MuliOp, [term, self._scalar(writer, slope)], wide)
                )
        self._outline.append("end of formula")
        total = terms[0]
        for term in terms[1:]:
            total = writer.value(arith.AddiOp, [total, term], wide)
        return total

    def _scalar(self, writer: Writer, value: Scalar) -> SSAValue:
        if isinstance(value, Poly) and value.constant is not None:
            value = Literal(np.int64(value.constant))
        if isinstance(value, Literal):
            self._outline.append((value.dtype, value.value.tobytes()))
            return writer.constant(value.value)
        parameter = self._parameter(value, scalar.type_of(array.dtype_of(value)))
        self._outline.append(self._describe(parameter))
        return parameter


def _combined(writer: Writer, combine: str | None, old: SSAValue, new: SSAValue, dtype: DType) -> SSAValue:
    return new if combine is None else writer.apply(Meaning(combine, (dtype, dtype), dtype), [old, new])
