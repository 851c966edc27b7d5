"""The `place` stage on a CPU: finds the user's loops whose trips may run on different threads.

for i in range(n):             ->    parallel for i in range(n):
    y[i] = f(x[i], x[i + 1])             y[i] = f(x[i], x[i + 1])
"""

from xdsl.dialects.builtin import ModuleOp, UnitAttr
from xdsl.ir import Block, SSAValue

from fusile.analysis import costs
from fusile.analysis.aliasing import Aliases
from fusile.analysis.dependence import runs_to_its_end, trips_never_meet
from fusile.analysis.effects import effects
from fusile.analysis.sizes import estimate
from fusile.analysis.structure import host_function, is_inside
from fusile.analysis.work import WORTH_THREADS, own_work, work
from fusile.dialects import array, ukernel
from fusile.dialects.array import PARALLEL, BufferType
from fusile.dialects.walking import walk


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


def _is_worthwhile(loop: array.LoopOp, nested: bool) -> bool:
    trips = loop.form.trips
    if trips is None or loop.form.initial or (trips.constant is not None and trips.constant < 2):
        return False
    if array.INDEPENDENT in loop.attributes:
        return True
    if any(
        isinstance(op, array.LaunchOp | ukernel.TilesOp | array.MatmulOp | array.MatmulReduceOp)
        and estimate(own_work(op)) * costs.CYCLE > costs.KERNEL_WORTH_THREADS
        for op in walk(loop)
    ):
        return False
    return not nested or estimate(work(loop)) >= WORTH_THREADS


def _is_independent(loop: array.LoopOp, aliases: Aliases) -> bool:
    def is_shared(buffer: SSAValue) -> bool:
        return not all(is_inside(origin, loop) for origin in aliases.origins(buffer))

    merges = (op for op in walk(loop) if isinstance(op, array.ScopeOp | array.LoopOp))
    counted = (result for op in merges for result in op.results if isinstance(result.type, BufferType))
    if any(map(is_shared, counted)):  # reference counts are not atomic
        return False
    is_promised = array.INDEPENDENT in loop.attributes
    if is_promised or not runs_to_its_end(loop):
        return is_promised and runs_to_its_end(loop, unless_it_raises=True)
    writes, reads = (
        [each for each in dict.fromkeys(accesses) if is_shared(each.buffer)] for accesses in effects(loop)
    )
    return bool(writes) and all(
        trips_never_meet([loop], write, other, aliases) for write in writes for other in writes + reads
    )
