"""Puts timers around the steps of a host program. No pass decides anything by them, so no result changes.

launch @k(a, b)    ->    timer.count bytes, operations
                         timer.start
                         launch @k(a, b)
                         timer.stop
"""

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Block, Operation
from xdsl.rewriter import InsertPoint, Rewriter

from fusile.analysis.aliasing import Aliases
from fusile.analysis.arithmetic import operations_launched, operations_of
from fusile.analysis.steps import step_of, steps_in, ways_out
from fusile.analysis.structure import blocks_in, host_function
from fusile.analysis.traffic import bytes_moved
from fusile.dialects import array, gpu, timer
from fusile.dialects.kernel import kernels_of
from fusile.dialects.poly import ZERO
from fusile.dialects.walking import walk


def count_launches(module: ModuleOp) -> None:
    """Counts each launch's arithmetic. It runs before scheduling, while that is plain to see."""
    kernels = {kernel.sym_name.data: kernel for kernel in kernels_of(module)}
    for op in [op for op in walk(host_function(module)) if isinstance(op, array.LaunchOp)]:
        _insert_before(op, timer.CountOp.of(ZERO, operations_launched(op, kernels[op.form.kernel])))


def device_kernels(module: ModuleOp) -> set[str]:
    return {kernel.sym_name.data for kernel in kernels_of(module) if gpu.is_for_device(kernel)}


def time_steps(module: ModuleOp, *, for_device: bool) -> None:
    """Adds the timers and the other counts. It runs after the last stage."""
    main, on_device = host_function(module), device_kernels(module) if for_device else ()
    aliases = Aliases(main)
    for op in steps_in(main.body.block):
        step, size = step_of(op, on_device), bytes_moved(op, aliases)
        if not op.regions:
            _insert_before(op, timer.CountOp.of(size, operations_of(op)))
        _insert_before(op, timer.StartOp.before(step, size))
        for way_out in ways_out(op):
            _insert_before(way_out, timer.StopOp.of(step.on_device))
        Rewriter.insert_op(timer.StopOp.of(step.on_device), InsertPoint.after(op))
        for block in blocks_in(op):
            _count_in(block, aliases)


def _insert_before(op: Operation, new: Operation) -> None:
    Rewriter.insert_op(new, InsertPoint.before(op))


def _count_in(block: Block, aliases: Aliases) -> None:
    """Adds one count for each straight run of operations in the block."""
    size = operations = ZERO
    for op in list(block.ops):
        if not (op.regions or op.next_op is None or isinstance(op, timer.StopOp)):
            size, operations = size + bytes_moved(op, aliases), operations + operations_of(op)
        elif size.terms or operations.terms:
            _insert_before(op, timer.CountOp.of(size, operations))
            size = operations = ZERO
