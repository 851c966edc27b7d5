"""What a kernel's arithmetic asks of a device, beyond what every OpenCL device has."""

import enum
import functools

from xdsl.dialects import func

from fusile.codegen import math
from fusile.dialects import scalar
from fusile.dialects.scalar import Meaning
from fusile.dialects.walking import walk
from fusile.lowlevel import ir
from fusile.lowlevel.code import F32, F64, VOID, Code, new_module
from fusile.lowlevel.gpus import Gpu
from fusile.lowlevel.machines import Machine


class Demand(enum.Enum):
    """Each value says what is wrong with a device that does not meet it."""

    FLOAT64 = "the device has no float64"
    SUBNORMALS = "the device does not round float32 as NumPy does"
    DIVISION = "the device does not round float32 division and square roots as NumPy does"


def unmet_demand(kernel: func.FuncOp, device: Gpu) -> Demand | None:
    met = device.has_float64, device.has_subnormals, device.has_exact_division
    if all(met):
        return None
    demands = {Demand.FLOAT64 for each in kernel.args if scalar.dtype_of(each.type).char in "dD"}
    for meaning in filter(None, map(scalar.meaning_of, walk(kernel))):
        demands |= _demands_of(meaning, device.thread)
    return next((each for each, is_met in zip(Demand, met) if each in demands and not is_met), None)


@functools.cache
def _demands_of(meaning: Meaning, thread: Machine) -> frozenset[Demand]:
    """Writes the operation's code to find out: `tanh` divides, and `power` of float32 uses float64."""
    widths = [2 if dtype.kind == "c" else 1 for dtype in meaning.operands]
    parameters = [math.register_type(dtype) for dtype, n in zip(meaning.operands, widths) for _ in range(n)]
    code = Code(new_module(), "sample", VOID, parameters)
    parts = iter(code.arguments)
    operands = [math.Complex(next(parts), next(parts)) if n == 2 else next(parts) for n in widths]
    if meaning.name == "convert":
        math.convert(code, thread, operands[0], meaning.operands[0], meaning.result)
    elif meaning.name != "where":
        math.apply(code, thread, meaning.name, meaning.operands, operands)
    functions = (each for each in code.module.globals.values() if isinstance(each, ir.Function))
    instructions = [
        each for function in functions for block in function.blocks for each in block.instructions
    ]
    chars = {dtype.char for dtype in (*meaning.operands, meaning.result)}
    types = {each.type for each in instructions}
    is_demanded = {
        Demand.FLOAT64: F64 in types or chars & set("dD"),
        Demand.SUBNORMALS: chars & set("efF"),
        Demand.DIVISION: any(
            each.type == F32 and (each.opcode == "fdiv" or each.detail == "llvm.sqrt.f32")
            for each in instructions
        ),
    }
    return frozenset(filter(is_demanded.get, Demand))
