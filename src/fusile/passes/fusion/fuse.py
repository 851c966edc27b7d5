"""The `fuse` stage: replaces every block's statements by launches of kernels.

t = x * x
s = sum(t, axis=1)    ->    launch @kernel(x, y)  # t is recomputed, and s is the kernel's scratch
y = x / s
"""

from collections.abc import Iterable

from xdsl.dialects import func
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Block, Operation, SSAValue

from fusile.analysis.aliasing import Aliases
from fusile.analysis.structure import (
    LINES,
    blocks_in,
    host_function,
    lines_attribute,
    new_labels,
    source_line,
)
from fusile.dialects import array
from fusile.dialects.identity import enter_kernel
from fusile.dialects.poly import Poly
from fusile.dialects.scalar import declare_callees
from fusile.dialects.walking import walk
from fusile.lowlevel.machines import Machine
from fusile.passes.algebra import remove_dead_code
from fusile.passes.fusion.expressions import Graph, Statement
from fusile.passes.fusion.inlining import FUSED, Inliner
from fusile.passes.fusion.nests import AxisNames, nest_of, packed
from fusile.passes.fusion.outlining import Outliner
from fusile.passes.fusion.panels import choose_panels
from fusile.passes.fusion.pipelines import Grouper, Pipeline
from fusile.passes.fusion.scalarising import MOST_POINTS, scalarised
from fusile.passes.fusion.stencils import Item, roll_stencils
from fusile.passes.fusion.still_axes import loop_over_still_axes
from fusile.passes.loops import hoist_invariants
from fusile.passes.sparse.tiling import tile_sparse_statements
from fusile.passes.tiles.cancelling import cancel_packs
from fusile.passes.tiles.stage import tile_data


def fuse(module: ModuleOp, machine: Machine, *, device: bool = False) -> None:
    """For a `device`, it leaves out what only suits a CPU's caches and registers."""
    main = host_function(module)
    loop_over_still_axes(main, new_labels(main))
    if not device:
        if any(isinstance(op, array.ContractOp) for op in walk(main)):  # `fusile opt` may skip `tile`
            tile_data(module, machine)
        if cancel_packs(main):
            remove_dead_code(module)
        tile_sparse_statements(main)
        if choose_panels(main, machine):
            hoist_invariants(main)
    aliases, labels, kernels = Aliases(main), new_labels(main), dict[str, func.FuncOp]()
    for block in blocks_in(main):
        if any(isinstance(op, FUSED) for op in block.ops):
            graph = Graph()
            inlined = Inliner(graph, aliases).run(block)
            items, bodies = (inlined, []) if device else roll_stencils(graph, aliases, inlined, labels)
            for each in (*bodies, (block, items)):
                _fuse_block(*each, graph, aliases, kernels, device)
    module.body.block.add_ops(kernels.values())
    declare_callees(module)


def _fuse_block(
    block: Block,
    inlined: list[Item],
    graph: Graph,
    aliases: Aliases,
    kernels: dict[str, func.FuncOp],
    device: bool,
) -> None:
    names, items = AxisNames(), list[Item]()
    for item in inlined:
        if isinstance(item, Statement):
            ops = scalarised(graph, item, 1 if device else MOST_POINTS)
            items += ops if ops is not None else [item] if device else packed(graph, item)
        else:
            items.append(item)
    # New operations join the block, so that the alias analysis can tell where they stand.
    following = block.last_op
    for op in reversed([item for item in items if isinstance(item, Operation)]):
        if op.parent is None and following is not None:
            block.insert_op_before(op, following)
        following = op
    grouper = Grouper(graph, aliases)
    for item in items:
        if isinstance(item, Statement):
            grouper.add_nest(nest_of(graph, item, names))
        else:
            grouper.add_operation(item)
    for op in list(block.ops):
        if isinstance(op, FUSED) and not isinstance(op, array.PackOp):
            block.erase_op(op)
    private = _private_buffers(block, grouper.pipelines)
    ordered = list(grouper.gaps[0])
    for pipeline, gap in zip(grouper.pipelines, grouper.gaps[1:]):
        ordered += [*_launch(pipeline, names.extents, private, kernels), *gap]
    _arrange(block, ordered)
    for op in [op for op in block.ops if isinstance(op, array.PackOp)]:
        kernel, launch = Outliner(Pipeline(0), [], ()).outline_pack(op)
        block.insert_op_before(_register(kernel, launch, op, filter(None, [source_line(op)]), kernels), op)
        block.erase_op(op)


def _private_buffers(block: Block, pipelines: list[Pipeline]) -> set[SSAValue]:
    """The buffers that one pipeline alone uses, always at one address. They never need to exist whole."""
    uses: dict[SSAValue, set[tuple[Pipeline, Poly | None]]] = {}
    for pipeline in pipelines:
        for access, address in (touch for nest in pipeline.nests for touch in (nest.write, *nest.reads)):
            uses.setdefault(access.buffer, set()).add((pipeline, address))
    return {
        buffer
        for buffer, places in uses.items()
        if isinstance(buffer.owner, array.AllocOp) and buffer.owner.parent is block and not buffer.uses
        if len(places) == 1 and next(iter(places))[1] is not None
    }


def _launch(
    pipeline: Pipeline, extents: list[Poly], private: set[SSAValue], kernels: dict[str, func.FuncOp]
) -> list[Operation]:
    if all(nest.write[0].buffer in private for nest in pipeline.nests):
        return []
    kernel, launch = Outliner(pipeline, extents, private).outline()
    lines = (line for nest in pipeline.nests for line in nest.statement.lines)
    return [_register(kernel, launch, pipeline.nests[-1].statement.origin, lines, kernels)]


def _register(
    kernel: func.FuncOp,
    launch: array.LaunchOp,
    origin: Operation,
    lines: Iterable[tuple[str, int]],
    kernels: dict[str, func.FuncOp],
) -> Operation:
    launch.form = launch.form._replace(kernel=enter_kernel(kernel, kernels))
    launch.attributes[LINES] = lines_attribute(lines)
    launch.location = origin.location
    return launch


def _arrange(block: Block, ordered: Iterable[Operation]) -> None:
    """Refill the block. Buffers are made as late as possible, and not at all if they are unused."""
    unplaced = dict.fromkeys(block.ops)
    for op in unplaced:
        op.detach()

    def place(op: Operation) -> None:
        unplaced.pop(op, None)
        for operand in (operand for nested in walk(op) for operand in nested.operands):
            if operand.owner in unplaced:
                assert isinstance(operand.owner, Operation)
                place(operand.owner)
        block.add_op(op)

    for op in ordered:
        place(op)
    for op in reversed(unplaced):
        op.erase()
