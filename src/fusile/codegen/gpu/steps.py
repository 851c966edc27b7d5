"""Interprets a `transform` script for a device: the steps of any target, and those for blocks and threads."""

import math
from collections.abc import Sequence

from xdsl.dialects import func
from xdsl.dialects.builtin import UnitAttr
from xdsl.ir import Operation

from fusile.codegen.gpu import products
from fusile.codegen.gpu.blocks import Mapping, make_launches
from fusile.codegen.gpu.layouts import Layout
from fusile.codegen.transforms.interpreter import Interpreter, Payload, nests_in
from fusile.codegen.transforms.tiling import Declined
from fusile.dialects import gpu, transform
from fusile.dialects.upstream import ForallOp
from fusile.dialects.walking import walk
from fusile.errors import ScheduleError
from fusile.lowlevel.gpus import CUDA, Gpu

_MOST_LANES, _MOST_UNROLL, _MOST_RESIDENT = 16, 8, 32


def _is_power_of_two(number: int) -> bool:
    return number > 0 and not number & (number - 1)


def _is_outermost(op: Operation) -> bool:
    return isinstance(op.parent_op(), func.FuncOp | gpu.LibraryOp)


class DeviceInterpreter(Interpreter):
    def __init__(self, kernel: func.FuncOp, device: Gpu) -> None:
        super().__init__(kernel, device.thread)
        self.device, self.mapping = device, Mapping()

    def _finish(self) -> None:
        self.kernel.attributes[gpu.DEVICE] = UnitAttr()
        make_launches(self.kernel.body.block, self.mapping, self.device)

    def _tile(self, step: transform.Tiling, payload: Payload) -> Sequence[Payload]:
        results = super()._tile(step, payload)
        self.mapping.joined.update(op for loop in results[1] for op in walk(loop) if op is not loop)
        return results

    def _step_for_target(self, step: Operation, *operands: Payload) -> Sequence[Payload]:
        match step:
            case transform.MapForallToBlocksOp():
                return [self._map_to_blocks(operands[0])]
            case transform.MapNestedForallToThreadsOp():
                self._map_to_threads(step, operands[0])
                return operands
            case transform.WarpDistributeOp():
                self._distribute(step, operands[0])
                return []
            case transform.PromoteOp():
                places = list(dict.fromkeys(step.positions.get_values()))
                pairs = [(nest, place) for nest in nests_in(operands[0]) for place in places]
                for pair in pairs:
                    products.check_promotion(*pair)
                return [operands[0], [products.promote(*pair) for pair in pairs]]
            case transform.CallLibraryOp():
                self._offer(operands[0])
                return operands
        return super()._step_for_target(step, *operands)

    def _map_to_blocks(self, loops: Payload) -> Payload:
        if not all(isinstance(loop, ForallOp) for loop in loops):
            raise Declined("the handle holds something other than scf.forall")
        grids = [loop for loop in loops if loop.parent_op() not in loops]
        if not all(map(_is_outermost, grids)):
            raise Declined("a grid cannot be inside another loop")
        self.mapping.grids = dict.fromkeys(grids) | self.mapping.grids
        self.mapping.joined.update(loop for loop in loops if loop not in grids)
        return grids

    def _check_threads(self, step: Operation, counts: Sequence[int]) -> None:
        if not all(map(_is_power_of_two, counts)) or math.prod(counts) > self.device.most_threads:
            raise ScheduleError(
                f"`{step.name}` takes powers of two, for at most {self.device.most_threads} threads in all"
            )

    def _map_to_threads(self, step: transform.MapNestedForallToThreadsOp, grids: Payload) -> None:
        self._check_threads(step, counts := step.block_dims.get_values())
        if not all(grid in self.mapping.grids for grid in grids):
            raise Declined("the handle must come from `transform.gpu.map_forall_to_blocks`")
        self.mapping.grids |= dict.fromkeys(grids, math.prod(counts))

    def _distribute(self, step: transform.WarpDistributeOp, payload: Payload) -> None:
        threads, widths = (
            tuple(number or 1 for number in each.get_values()) if each else ()
            for each in (step.num_threads, step.vector_sizes)
        )
        unroll, resident = (each.value.data if each else 0 for each in (step.unroll, step.resident))
        self._check_threads(step, threads)
        wide = [width for width in widths if width != 1]
        if len(wide) > 1 or not all(_is_power_of_two(width) and width <= _MOST_LANES for width in wide):
            raise ScheduleError(f"`{step.name}` takes one vector size, a power of two up to {_MOST_LANES}")
        if not (0 <= unroll <= _MOST_UNROLL and 0 <= resident <= _MOST_RESIDENT):
            raise ScheduleError(
                f"`{step.name}` takes `unroll` up to {_MOST_UNROLL}, and `resident` up to {_MOST_RESIDENT}"
            )
        if not threads and (widths or unroll or resident):
            raise ScheduleError(f"`{step.name}` needs `num_threads` if anything else is given")
        nests = nests_in(payload)
        if any(nest.is_ordered or max(len(threads), len(widths)) > nest.rank for nest in nests):
            raise Declined("the operation scatters, or has no such axis")
        if any(nest.has_loops and (wide or not threads) for nest in nests):
            raise Declined("a walk over sparse rows needs `num_threads`, and cannot have vectors")
        for nest in nests:
            counts, sizes = (each + (1,) * (nest.rank - len(each)) for each in (threads, widths))
            self.mapping.layouts[nest.op] = Layout(counts, sizes, unroll or 1, resident) if threads else None

    def _offer(self, payload: Payload) -> None:
        nests = nests_in(payload)
        whole = all(isinstance(op.parent_op(), func.FuncOp) for op in payload)
        if self.device.api != CUDA or not whole or not all(map(products.is_plain_product, nests)):
            raise Declined("only CUDA has a library, and only for a whole, plain product of floats")
        for nest in nests:
            products.offer_to_library(nest)
