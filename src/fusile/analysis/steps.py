"""Cuts a host program, at any stage, into the steps that are timed, counted and drawn."""

from collections.abc import Collection, Iterator
from typing import TypeGuard

from xdsl.dialects import func
from xdsl.ir import Block, Operation

from fusile.analysis.line_notes import note_for
from fusile.analysis.structure import jumps_out_of, lines_of
from fusile.dialects import array, host, sparse, ukernel
from fusile.dialects.poly import Poly
from fusile.dialects.walking import walk
from fusile.runtime.profile import Step

_SINGLE = (
    *(*array.STATEMENTS, array.ContractOp, array.LaunchOp, ukernel.ExecuteOp, ukernel.TilesOp),
    *(sparse.ComputeOp, array.CallOp, host.CallOp),
)


def is_step(op: Operation) -> bool:
    """A nest of scalar loops is one step, and so is a parallel loop, such as a sparse pipeline."""
    if not isinstance(op, array.LoopOp):
        return isinstance(op, _SINGLE)
    return array.PARALLEL in op.attributes or not any(
        isinstance(each, (*_SINGLE, host.InvokeOp, array.InvokeOp)) or array.PARALLEL in each.attributes
        for each in walk(op)
    )


def steps_in(block: Block) -> Iterator[Operation]:
    for op in list(block.ops):
        if is_step(op):
            yield op
        else:
            for region in op.regions:
                yield from steps_in(region.block)


def is_ending(op: Operation) -> TypeGuard[array.LeaveOp]:
    """Whether the program ends there by itself, and leaves Python nothing to do."""
    return isinstance(op, array.LeaveOp) and op.form.exit >= 0 and array.SUSPENDS not in op.attributes


def ways_out(loop: Operation) -> list[Operation]:
    """The operations that may end the loop early, apart from failed checks."""
    return [*filter(is_ending, walk(loop)), *jumps_out_of(loop)]


def sure_trips(loop: array.LoopOp) -> Poly | None:
    return None if ways_out(loop) else loop.form.trips


def step_of(op: Operation, on_device: Collection[str] = ()) -> Step:
    """Describes a step for a profile. `on_device` are the names of the kernels that a device runs."""
    working = (
        each for each in walk(op) if note_for(each) or is_step(each) or isinstance(each, array.ApplyOp)
    )
    lines = sorted({line for each in working for line in lines_of(each)})
    members = dict.fromkeys(_name(each) for each in walk(op) if each is not op and isinstance(each, _SINGLE))
    return Step(_name(op), tuple(lines), tuple(members), _name(op) in on_device)


def _name(op: Operation) -> str:
    return (note_for(op) or "").partition(", ")[0]


def step_in_python(op: Operation) -> Step | None:
    """What the Python code of a script times: an operation, or the call of a compiled function."""
    match op:
        case func.FuncOp():
            return step_of(op)._replace(name="native function")
        case array.CallOp() | host.CallOp():
            name = f"library call {op.form.routine}"
        case array.MapOp() | array.ReduceOp():
            name = f"NumPy {op.name.removeprefix('array.')} {op.form.operation}"
        case _ if isinstance(op, _SINGLE):
            name = f"NumPy {op.name.removeprefix('array.')}"
        case _:
            return None
    return Step(name, tuple(lines_of(op)))
