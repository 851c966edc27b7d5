"""Counts the cycles that a piece of a host program takes, to judge whether threads pay."""

from xdsl.dialects.builtin import IntegerAttr, ModuleOp
from xdsl.ir import Operation, SSAValue

from fusile.analysis import costs
from fusile.analysis.sizes import estimate
from fusile.analysis.structure import is_inside, is_invariant
from fusile.dialects import array, sparse, ukernel
from fusile.dialects.kernel import kernels_of
from fusile.dialects.poly import ONE, ZERO, Poly, product
from fusile.dialects.upstream import ForallOp

WORTH_THREADS = costs.cycles(costs.WORTH_THREADS)
UNKNOWN_TRIPS = 32


def own_work(op: Operation) -> Poly:
    """Roughly the cycles of the operation and all that is in it. Unlike `work`, it may use inner values."""
    match op:
        case array.LaunchOp():
            return op.form.points + costs.cycles(costs.LAUNCH)
        case array.MatmulOp() | array.MatmulReduceOp():
            return product(op.form.target.shape) * op.form.left.shape[-1]
        case ukernel.ExecuteOp() | ukernel.TilesOp():
            return op.points
        case sparse.ComputeOp():  # each entry is a miss in some cache, or a mispredicted branch
            return op.form.pattern.entries * (op.entry_width + 3) + product(op.form.target.shape)
        case array.CallOp(form=(_, _, (array.View() as source, *_), _)) if array.is_sorting(op):
            return product(source.shape) * costs.cycles(costs.SORTED_ELEMENT) + costs.cycles(costs.LAUNCH)
        case array.CallOp(form=(_, _, (array.View() as mask, *_), _)) if array.is_masking(op):
            return product(mask.shape) + costs.cycles(costs.LAUNCH)
        case array.ApplyOp():
            return Poly.of(costs.cost(op.form.operation, array.dtype_of(op.form.operands[-1])))
        case array.LoopOp() if isinstance(given := op.attributes.get(array.TRIP_WORK), IntegerAttr):
            return (op.form.trips or ONE) * given.value.data
    inner = sum((own_work(child) for region in op.regions for child in region.block.ops), ZERO)
    if isinstance(op, array.LoopOp):
        return inner * (UNKNOWN_TRIPS if op.form.trips is None else op.form.trips)
    return inner + ONE


def work(loop: array.LoopOp) -> Poly:
    """Roughly the cycles that the loop takes, in terms of values that exist before it starts."""
    total = own_work(loop)
    inner = [atom for atom in total.atoms() if isinstance(atom, SSAValue) and is_inside(atom, loop)]
    return total.substitute({atom: _seen_from_outside(atom, loop) for atom in inner})


def points_of_each_launch(loop: array.LoopOp) -> Poly | None:
    """The points of a trip's largest parallel kernel, if kernels of that size do nearly all its work."""
    module = loop.parent_op()
    while module is not None and not isinstance(module, ModuleOp):
        module = module.parent_op()
    launched = {op.form.kernel for op in loop.body.ops if isinstance(op, array.LaunchOp)}
    parallel = {
        each.sym_name.data
        for each in (kernels_of(module) if module and launched else ())
        if each.sym_name.data in launched and any(isinstance(op, ForallOp) for op in each.body.block.ops)
    }
    launches = [op for op in loop.body.ops if isinstance(op, array.LaunchOp) and op.form.kernel in parallel]
    largest = max((op.form.points for op in launches), key=estimate, default=ZERO)
    shared = sum(estimate(op.form.points) for op in launches if op.form.points == largest)
    if not is_invariant(largest, loop) or not shared:
        return None
    return largest if 10 * shared >= 9 * sum(estimate(own_work(op)) for op in loop.body.ops) else None


def _seen_from_outside(value: SSAValue, loop: array.LoopOp) -> Poly:
    """A stand-in for a value from inside the loop. For `minimum(tile, what is left)`, the full tile."""
    if isinstance(op := value.owner, array.ApplyOp) and op.form.operation == "minimum":
        for limit in op.form.operands:
            if isinstance(limit, Poly) and is_invariant(limit, loop):
                return limit
    return Poly.of(estimate(Poly.of(value)))
