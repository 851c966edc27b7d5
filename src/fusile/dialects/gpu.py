"""The `gpu` dialect, which is xDSL's with upstream's shuffle, and the `device` dialect of transfers.

A scheduled device kernel is still a `func.func`. Its top level runs on the host: it works out sizes, takes
scratch memory on the device with `memref.alloca`, and holds one `gpu.launch` for each grid. Grids and blocks
have one dimension.
"""

from typing import ClassVar, NamedTuple

from xdsl.dialects import func, gpu
from xdsl.dialects.builtin import IntegerAttr, MemRefType, StringAttr, i1, i32
from xdsl.dialects.gpu import BarrierOp, BlockIdOp, LaunchOp, TerminatorOp, ThreadIdOp
from xdsl.ir import Dialect, Operation, SSAValue
from xdsl.irdl import (
    AnyAttr,
    IRDLOperation,
    VarConstraint,
    irdl_op_definition,
    operand_def,
    prop_def,
    region_def,
    result_def,
    traits_def,
    var_operand_def,
)
from xdsl.traits import NoTerminator

from fusile.dialects.forms import FormOp

__all__ = ["BarrierOp", "BlockIdOp", "LaunchOp", "TerminatorOp", "ThreadIdOp"]

X = gpu.DimensionAttr(gpu.DimensionEnum.X)

DEVICE = "fusile.device"  # on a kernel, and on a load or a store of one element, that the device serves
WHY_HOST = "fusile.why_host"  # on a kernel that stays on the host
ON_DEVICE = "on_device"  # on an argument of the host function that is a device's array
IS_PART = "is_part"  # on a host function whose arguments and results may be on either side
SPACE, WORKGROUP, PRIVATE = "fusile.address_space", "workgroup", "private"  # on a `memref.alloca` in a launch
# On an `scf.for` from 0 by 1: so many trips may run interleaved, and any beyond its end do nothing.
INTERLEAVE = "fusile.interleave"
RESIDENT = "fusile.resident"  # on a count of trips: each value up to this one gets code of its own
CUBLAS_GEMM = "cublas.gemm"


@irdl_op_definition
class ShuffleOp(IRDLOperation):
    """The value in the lane whose number is this one's xor `offset`. Unlike upstream's, it takes any type."""

    name = "gpu.shuffle"
    T: ClassVar = VarConstraint("T", AnyAttr())
    value = operand_def(T)
    offset = operand_def(i32)
    width = operand_def(i32)
    result = result_def(T)
    valid = result_def(i1)
    assembly_format = "`xor` $value `,` $offset `,` $width attr-dict `:` type($value)"


@irdl_op_definition
class LibraryOp(IRDLOperation):
    """Calls a routine of the catalog. Where that is not installed, or declines the strides, the body runs."""

    name = "device.library"
    routine = prop_def(StringAttr)
    buffers = var_operand_def(MemRefType)
    body = region_def("single_block")
    traits = traits_def(NoTerminator())
    assembly_format = "$routine `(` $buffers `:` type($buffers) `)` `otherwise` $body attr-dict"


class Transfer(NamedTuple):
    buffer: SSAValue


@irdl_op_definition
class UploadOp(FormOp[Transfer]):
    """Copies the memory that the buffer points into, unless the device's copy is up to date."""

    name = "device.upload"


@irdl_op_definition
class DownloadOp(FormOp[Transfer]):
    """Likewise, to the host."""

    name = "device.download"


@irdl_op_definition
class DiscardOp(FormOp[Transfer]):
    """Stands in for an upload where the next kernel overwrites all of the buffer."""

    name = "device.discard"


def is_for_device(kernel: func.FuncOp) -> bool:
    return DEVICE in kernel.attributes


def number_on(op: Operation, name: str) -> int:
    """An integer attribute, or 0."""
    return number.value.data if isinstance(number := op.attributes.get(name), IntegerAttr) else 0


def space_of(op: Operation) -> str | None:
    return space.data if isinstance(space := op.attributes.get(SPACE), StringAttr) else None


Gpu = Dialect(
    "gpu", [BarrierOp, BlockIdOp, LaunchOp, ShuffleOp, TerminatorOp, ThreadIdOp], list(gpu.GPU.attributes)
)
Device = Dialect("device", [LibraryOp, UploadOp, DownloadOp, DiscardOp], [])
