"""The `place` stage on a CPU: finds the user's loops whose trips may run on different threads."""

from xdsl.dialects.builtin import ModuleOp, UnitAttr
from xdsl.ir import Block, Operation, SSAValue

from fusile.codegen import math
from fusile.dialects import array
from fusile.dialects.analysis import Aliases, effects, estimate, host_function, is_inside
from fusile.dialects.array import PARALLEL, BufferType
from fusile.dialects.poly import ONE, ZERO, Poly, product
from fusile.passes.dependence import runs_to_its_end, trips_never_meet

WORTH_THREADS = 60_000  # units of `work`: some tens of microseconds
_LAUNCH_WORK = 60
_UNKNOWN_TRIPS = 32
_THREADS_ITSELF = 200_000  # points of a kernel


def parallelise(module: ModuleOp) -> None:
    main = host_function(module)
    _visit(main.body.block, Aliases(main), nested=False)


def _visit(block: Block, aliases: Aliases, *, nested: bool) -> None:
    for op in (op for op in block.ops if PARALLEL not in op.attributes):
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
    def is_shared(buffer: SSAValue) -> bool:
        return not all(is_inside(origin, loop) for origin in aliases.origins(buffer))

    merges = (op for op in loop.walk() if isinstance(op, array.ScopeOp | array.LoopOp))
    counted = (result for op in merges for result in op.results if isinstance(result.type, BufferType))
    if not runs_to_its_end(loop) or any(map(is_shared, counted)):  # reference counts are not atomic
        return False
    writes, reads = ([each for each in dict.fromkeys(accesses) if is_shared(each.buffer)] for accesses in effects(loop))
    return bool(writes) and all(trips_never_meet([loop], write, other, aliases) for write in writes for other in writes + reads)
