"""The `ukernels` stage: turns each product outside a kernel into loops around microkernel calls.

c = matmul(a, b)    ->    ukernel.dispatch "gemm_float64_float64"  # once, in the module
                          ukernel.execute c, (a, b), "gemm_float64_float64"
"""

from xdsl.dialects.builtin import ModuleOp

from fusile.analysis.aliasing import Aliases
from fusile.analysis.structure import host_function
from fusile.dialects import array, ukernel
from fusile.dialects.walking import walk
from fusile.lowlevel.machines import Machine
from fusile.passes.ukernels.batches import Batches
from fusile.passes.ukernels.calls import Calls, insert_before
from fusile.passes.ukernels.tiling import is_worth_packing, pack_before_loop


def call_microkernels(module: ModuleOp, machine: Machine) -> None:
    main = host_function(module)
    calls, aliases = Calls(main), Aliases(main)
    for op in [op for op in walk(main) if isinstance(op, array.MatmulOp | array.MatmulReduceOp)]:
        if isinstance(op, array.MatmulReduceOp):
            insert_before(op, Batches(op, calls).brgemm(op.form.axes), op)
        elif is_worth_packing(op, machine, aliases):
            pack_before_loop(op, machine, calls)
        else:
            insert_before(op, Batches(op, calls).gemm(), op)
        assert op.parent is not None
        op.parent.erase_op(op)
    known = ukernel.dispatches_in(module)
    handles = [ukernel.DispatchOp.of(*each) for each in calls.dispatched if each not in known]
    module.body.block.insert_ops_before(handles, main)
