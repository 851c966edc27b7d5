"""The `place` stage on a CPU: finds the user's loops whose trips may run on different threads."""

from xdsl.dialects.builtin import ModuleOp, UnitAttr
from xdsl.ir import Block, Operation, SSAValue

from fusile.codegen import math
from fusile.dialects import array
from fusile.dialects.analysis import Aliases, effects, estimate, host_function, index_span, is_inside
from fusile.dialects.array import PARALLEL, Access, BufferType, View
from fusile.dialects.forms import values_in
from fusile.dialects.poly import ONE, ZERO, Poly, product

WORTH_THREADS = 60_000  # units of `work`: some tens of microseconds
_LAUNCH_WORK = 60
_UNKNOWN_TRIPS = 32
_THREADS_ITSELF = 200_000  # points of a kernel


def parallelise(module: ModuleOp) -> None:
    main = host_function(module)
    _visit(main.body.block, Aliases(main), nested=False)


def _visit(block: Block, aliases: Aliases, *, nested: bool) -> None:
    for op in block.ops:
        if isinstance(op, array.LoopOp) and _is_worthwhile(op, nested) and _is_independent(op, aliases):
            op.attributes[PARALLEL] = UnitAttr()
        else:
            for region in op.regions:
                _visit(region.block, aliases, nested=nested or isinstance(op, array.LoopOp))


def _own_work(op: Operation) -> Poly:
    match op:
        case array.LaunchOp():
            return op.form.points + _LAUNCH_WORK
        case array.MatmulOp():
            return product(op.form.target.shape) * op.form.left.shape[-1]
        case array.ApplyOp():
            return Poly.of(math.cost(op.form.operation, array.dtype_of(op.form.operands[-1])))
    inner = sum((_own_work(child) for region in op.regions for child in region.block.ops), ZERO)
    if isinstance(op, array.LoopOp):
        return inner * (_UNKNOWN_TRIPS if op.form.trips is None else op.form.trips)
    return inner + ONE


def work(loop: array.LoopOp) -> Poly:
    """Roughly the cycles that the loop takes, in terms of values that exist before it starts."""
    total = _own_work(loop)
    inner = [atom for atom in total.atoms() if isinstance(atom, SSAValue) and is_inside(atom, loop)]
    return total.substitute({atom: Poly.of(estimate(Poly.of(atom))) for atom in inner})


def _is_worthwhile(loop: array.LoopOp, nested: bool) -> bool:
    trips = loop.form.trips
    if trips is None or loop.form.initial or (trips.constant is not None and trips.constant < 2):
        return False
    if any(
        isinstance(op, array.LaunchOp | array.MatmulOp) and estimate(_own_work(op)) > _THREADS_ITSELF
        for op in loop.walk()
    ):
        return False
    return not nested or estimate(work(loop)) >= WORTH_THREADS


def _is_independent(loop: array.LoopOp, aliases: Aliases) -> bool:
    ops = list(loop.walk())
    labels = {op.form.label for op in ops if isinstance(op, array.ScopeOp | array.LoopOp)}
    for op in ops:
        if isinstance(op, array.CheckOp | array.CallOp) or (
            isinstance(op, array.LeaveOp) and op.form.exit != array.UNREACHABLE
        ):
            return False
        if isinstance(op, array.JumpOp) and op.form.label not in labels:
            return False
        merges = isinstance(op, array.ScopeOp | array.LoopOp)
        if merges and any(isinstance(result.type, BufferType) for result in op.results):
            shared = (
                origin
                for result in op.results
                if isinstance(result.type, BufferType)
                for origin in aliases.origins(result)
            )
            if not all(is_inside(origin, loop) for origin in shared):
                return False  # reference counts are not atomic
    writes, reads = (
        [
            access
            for access in dict.fromkeys(accesses)
            if not all(is_inside(origin, loop) for origin in aliases.origins(access.buffer))
        ]
        for accesses in effects(loop)
    )
    return bool(writes) and all(
        _never_meet(loop, write, other, aliases) for write in writes for other in writes + reads
    )


def _never_meet(loop: array.LoopOp, write: Access, other: Access, aliases: Aliases) -> bool:
    """Whether no trip touches, through `other`, what a different trip writes."""
    if not aliases.may_alias(write.buffer, other.buffer):
        return True
    if (
        write.buffer is not other.buffer
        or not isinstance(write, View)
        or not isinstance(other, View)
        or is_inside(write.buffer, loop)
    ):
        return False
    counter = loop.body.args[0]

    def is_fixed(form: object) -> bool:
        return not any(is_inside(value, loop) for value in values_in(form, {}))

    for mine, theirs in zip(write.indices, other.indices):
        step, rest = mine.split(counter)
        other_step, other_rest = theirs.split(counter)
        if step.constant and step == other_step:
            spans = [index_span(each, view) for each, view in ((rest, write), (other_rest, other))]
            if all(span and is_fixed(span) for span in spans):
                # Both stay within one window that is no wider than the step.
                widths = [(a[1] - b[0]).constant for a in spans for b in spans if a and b]
                if all(width is not None and width < abs(step.constant) for width in widths):
                    return True
    return is_fixed(other) and not aliases.may_overlap(write, other)
