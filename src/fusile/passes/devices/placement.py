"""The `place` stage for a device: marks each kernel for it or for the host, and inserts the transfers.

launch @add(x, y)           upload x
launch @scatter(y, z)  ->   launch @add(x, y)      # on the device
                            download y
                            launch @scatter(y, z)  # on the host, since it must keep its order

The user has asked for the device, so moving the arguments and the results is not held against it. Kernels
stay on the host only where the device cannot run them, or where its latency would be paid over and over.
"""

import hashlib
import math
from collections.abc import Iterable

from xdsl.dialects import func
from xdsl.dialects.builtin import MemRefType, ModuleOp, StringAttr, UnitAttr
from xdsl.ir import Operation

from fusile.analysis import costs
from fusile.analysis.aliasing import Aliases
from fusile.analysis.effects import effects
from fusile.analysis.sizes import estimate
from fusile.analysis.structure import argument_note, host_function, loops_around
from fusile.analysis.work import UNKNOWN_TRIPS, own_work
from fusile.codegen.gpu.demands import unmet_demand
from fusile.codegen.scripts import stages_of
from fusile.dialects import array, gpu, kernel, scalar, sparse
from fusile.dialects.identity import base_name
from fusile.dialects.poly import Poly, product
from fusile.dialects.walking import walk
from fusile.lowlevel.gpus import Gpu
from fusile.passes.devices.rows import outline_row_sums
from fusile.passes.devices.transfers import insert_transfers

_TOLERATED_LOSS = 2 * costs.MILLISECOND


def place(module: ModuleOp, device: Gpu, *, by_cost: bool = True) -> None:
    main = host_function(module)
    outline_row_sums(module)
    kernels = {each.sym_name.data: each for each in kernel.kernels_of(module)}
    launches = [op for op in walk(main) if isinstance(op, array.LaunchOp)]
    reasons: dict[Operation, str] = {
        op: why for op in launches if (why := _obstacle(kernels[op.form.kernel], device))
    }
    aliases = Aliases(main)
    if by_cost and not any(argument_note(each, gpu.ON_DEVICE) for each in main.args):
        reasons = _too_costly(main, [op for op in launches if op not in reasons], aliases) | reasons
    _mark(module, kernels, launches, reasons)
    insert_transfers(main, {op for op in launches if op not in reasons}, aliases)


def _obstacle(function: func.FuncOp, device: Gpu) -> str | None:
    if any(nest.is_ordered for nest in stages_of(function)):
        return "a scatter must visit its points in order"
    if (
        sum(16 if isinstance(each.type, MemRefType) else 8 for each in function.args)
        > device.parameter_bytes // 2
    ):
        return "it has too many arguments for the device"
    demand = unmet_demand(function, device)
    return demand.value if demand else None


def _repeats(loops: Iterable[array.LoopOp]) -> int:
    return math.prod(
        UNKNOWN_TRIPS if op.form.trips is None else max(1, estimate(op.form.trips)) for op in loops
    )


def _memory_classes(op: Operation, aliases: Aliases) -> set[object]:
    return {key for accesses in effects(op) for each in accesses for key in aliases.classes(each.buffer)}


def _groups(launches: list[array.LaunchOp], aliases: Aliases) -> list[tuple[list[Operation], set[object]]]:
    """Groups of launches that share memory, and so go to the same side, each with its alias classes."""
    groups: list[tuple[list[Operation], set[object]]] = []
    for op in launches:
        members, memory = list[Operation]([op]), _memory_classes(op, aliases)
        for other in [group for group in groups if group[1] & memory]:
            groups.remove(other)
            members, memory = other[0] + members, memory | other[1]
        groups.append((members, memory))
    return groups


def _too_costly(main: func.FuncOp, launches: list[array.LaunchOp], aliases: Aliases) -> dict[Operation, str]:
    """The launches that would be slower on the device, each with the reason."""
    # A part of a script may run any number of times, so it has to gain each time.
    tolerated = 0 if gpu.IS_PART in main.attributes else _TOLERATED_LOSS
    reasons, total_gain = dict[Operation, str](), 0
    others = [op for op in walk(main) if not op.regions and op not in launches]
    touching = [(op, classes) for op in others if (classes := _memory_classes(op, aliases))]
    for members, memory in _groups(launches, aliases):
        gain = sum(_saving(op) * _repeats(loops_around(op)) for op in members)
        shared = {loop for op in members for loop in loops_around(op)}
        for op in (op for op, classes in touching if classes & memory):
            if loops := [loop for loop in loops_around(op) if loop in shared]:
                transfer = costs.ROUND_TRIP + costs.TRANSFERRED_ELEMENT * _elements_moved(op, loops[-1])
                gain -= _repeats(loops) * transfer
        if gain < -tolerated:
            reasons |= dict.fromkeys(members, "launches and transfers would cost more than its work")
        else:
            total_gain += max(gain, 0)
    if sum(_repeats(loops_around(op)) * _python_time(op) for op in others) > total_gain + _TOLERATED_LOSS:
        why = "most of the work is not for a device, and needs a native host program"
        return dict[Operation, str].fromkeys(launches, why) | reasons
    return reasons


def _saving(launch: Operation) -> int:
    return estimate(own_work(launch)) * (costs.CYCLE - costs.DEVICE_POINT) - costs.DEVICE_LAUNCH


def _elements_moved(op: Operation, loop: array.LoopOp) -> int:
    if isinstance(op, array.LoadOp | array.StoreOp) and loops_around(op)[-1] is loop:
        return 1
    buffers = {each.buffer for accesses in effects(op) for each in accesses}
    return sum(max(0, estimate(product(array.layout(each).shape))) for each in buffers)


def _python_time(op: Operation) -> int:
    points = estimate(own_work(op)) if isinstance(op, sparse.ComputeOp) else 0
    return costs.DEVICE_HOST_OPERATION + costs.DEVICE_HOST_SPARSE_POINT * points


def _mark(
    module: ModuleOp,
    kernels: dict[str, func.FuncOp],
    launches: list[array.LaunchOp],
    reasons: dict[Operation, str],
) -> None:
    """Replaces each kernel by copies that are marked for the device or the host.

    A device's strategies need finer likely sizes than a CPU's, so the copies get new names.
    """
    marked: dict[str, func.FuncOp] = {}
    for op in launches:
        original, why = kernels[op.form.kernel], reasons.get(op)
        sizes = [
            abs(estimate(each)) if isinstance(each, Poly) and parameter.type == scalar.INDEX else 0
            for each, parameter in zip(op.form.arguments, original.args)
        ]
        content = repr((base_name(op.form.kernel), why or [size.bit_length() for size in sizes]))
        name = "kernel_" + hashlib.blake2b(content.encode(), digest_size=8).hexdigest()
        name += op.form.kernel.removeprefix(base_name(op.form.kernel))
        op.form = op.form._replace(kernel=name)
        if name not in marked:
            copy = marked[name] = original.clone()
            copy.sym_name = StringAttr(name)
            if why:
                copy.attributes[gpu.WHY_HOST] = StringAttr(why)
            else:
                likely = kernel.integers(*(min(size, 2**40) for size in sizes))
                copy.attributes |= {gpu.DEVICE: UnitAttr(), kernel.LIKELY_SIZES: likely}
    for original in kernels.values():
        module.body.block.erase_op(original)
    module.body.block.insert_ops_after(list(marked.values()), host_function(module))
