"""The `ukernel` dialect: the host program's calls of microkernels, with dispatch apart from execution."""

from typing import NamedTuple

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Dialect
from xdsl.irdl import irdl_op_definition
from xdsl.utils.exceptions import VerifyException

from fusile.dialects.array import Inside, Scalar, Shape, View, dtype_of
from fusile.dialects.forms import FormOp, record
from fusile.dialects.poly import Poly, product
from fusile.operations import FLOAT32, UINT16

GEMM, BRGEMM, MMT4D = "gemm", "brgemm", "mmt4d"
PACK_LHS, PACK_RHS, UNPACK = "pack_lhs", "pack_rhs", "unpack"
BY_STRIPS = "by_strips"  # an attribute of `tiles`: its taps are the strips of a packed left operand
PACKS = (PACK_LHS, PACK_RHS)
# For each kind, the rank of the target, and then of each operand.
_RANKS = {
    GEMM: (3, 3, 3),
    BRGEMM: (3, 3, 3),
    MMT4D: (4, 4, 4),
    PACK_LHS: (4, 2),
    PACK_RHS: (4, 2),
    UNPACK: (2, 4),
}


class Dispatch(NamedTuple):
    handle: str
    kind: str
    operand_dtype: str
    result_dtype: str
    accumulate: bool  # adds to the target; without it, beta is 0 and the target needs no fill


@irdl_op_definition
class DispatchOp(FormOp[Dispatch]):
    """A module's handle for a microkernel. The linker resolves it once, when the program loads."""

    name = "ukernel.dispatch"

    def verify_(self) -> None:
        if self.form.kind not in _RANKS:
            raise VerifyException(f"the kind must be one of {', '.join(_RANKS)}")
        if self.form.accumulate and self.form.kind not in (BRGEMM, MMT4D):
            raise VerifyException(f"only {BRGEMM} and {MMT4D} can accumulate")


class Execute(NamedTuple):
    target: View
    operands: tuple[View, ...]
    handle: str


@irdl_op_definition
class ExecuteOp(FormOp[Execute]):
    """Targets have contiguous rows, and tiled views are dense. Only "gemm" starts threads.

    gemm      [batch, m, n] from [batch, m, k] and [batch, k, n]
    brgemm    the same, but summed into a target that does not move along the batch; all rows are contiguous.
              Several batch axes, of constant extents, select its address-list mode.
    pack_lhs  [M1, K1, M0, K0] from [m, k], padded with a 0-d second operand, or else with zeros
    pack_rhs  [N1, K1, N0, K0] from [k, n], likewise
    mmt4d     [M1, N1, M0, N0] from those two
    unpack    [m, n] from that, without the padding
    """

    name = "ukernel.execute"

    @property
    def dispatch(self) -> Dispatch:
        module = self.parent_op()
        while module is not None and not isinstance(module, ModuleOp):
            module = module.parent_op()
        for each in dispatches_in(module) if module is not None else ():
            if each.handle == self.form.handle:
                return each
        raise VerifyException(f"nothing dispatches the handle {self.form.handle}")

    @property
    def points(self) -> Poly:
        """How many elements it copies, or how many multiplications it does."""
        target, (first, *others), _ = self.form
        depth = first.shape[1::2] if len(first.shape) == 4 else first.shape[-1:]
        return product((*target.shape, *(depth if others and others[0].shape else ())))

    @property
    def lists_addresses(self) -> bool:
        return self.dispatch.kind == BRGEMM and len(self.form.target.shape) > 3

    def verify_(self) -> None:
        (target, operands, _), (_, kind, operand_dtype, result_dtype, _) = self.form, self.dispatch
        if self.lists_addresses and any(extent.constant is None for extent in target.shape[:-2]):
            raise VerifyException("an address list must have a constant length")
        ranks = (len(target.shape),) * 3 if self.lists_addresses else _RANKS.get(kind)
        if kind in PACKS and len(operands) == 2:
            ranks = (*_RANKS[kind], 0)
        if tuple(len(view.shape) for view in (target, *operands)) != ranks:
            raise VerifyException(f"the views do not have the ranks that {kind} takes")
        if dtype_of(target).name != result_dtype or any(
            operand_type(each, target) != operand_dtype for each in operands
        ):
            raise VerifyException("the views must have the dtypes that the handle names")


@record
class Earlier(NamedTuple):
    """In an epilogue: the sums if it is 0, and otherwise the result of that step, counted from 1."""

    number: int


@record
class Step(NamedTuple):
    operation: str
    operands: tuple[Earlier | View | Scalar, ...]
    dtype: str


class Tiles(NamedTuple):
    targets: tuple[View, ...]
    kept: tuple[int, ...]  # what each target takes, numbered as by `Earlier`
    left: View
    packed: View | None  # [batch..., N1, taps * K1, N0, K0], and dense but for the batch
    batch: int
    by_lane: str | None
    inside: tuple[Inside, ...]
    padding: Scalar
    dtype: str  # of the sums
    epilogue: tuple[Step, ...]
    winograd: int  # the side of the squares of outputs for which `packed` is transformed, or 0


@irdl_op_definition
class TilesOp(FormOp[Tiles]):
    """An `array.contract` whose right operand is packed, with the elementwise statements that follow it.

    It is "mmt4d" without taps and "brgemm" with them. Each register tile goes through the epilogue as soon
    as it is complete. The linker gives it a kernel that is specialised to its constant sizes.
    """

    name = "ukernel.tiles"

    @property
    def taps(self) -> Shape:
        return self.form.left.shape[len(self.form.targets[0].shape) - 1 : -1]

    @property
    def kind(self) -> str:
        is_product = product(self.taps) == 1 or BY_STRIPS in self.attributes
        return "window" if self.form.by_lane else MMT4D if is_product else BRGEMM

    @property
    def points(self) -> Poly:
        return product(self.form.left.shape) * (1 if self.form.by_lane else self.form.targets[0].shape[-1])


class Relayout(NamedTuple):
    target: View
    source: View


def _verify_strips(packed: View, matrix: View) -> None:
    if len(packed.shape) != 3 or matrix.shape != (packed.shape[1], packed.shape[0] * packed.shape[2]):
        raise VerifyException("the shapes must be [N1, M, N0] and [M, N1 * N0]")
    if dtype_of(packed) != dtype_of(matrix):
        raise VerifyException("the views must have one dtype")


@irdl_op_definition
class PackOp(FormOp[Relayout]):
    """[N1, M, N0] from [M, N1 * N0]: an activation, as strips of columns. The `fuse` stage removes it."""

    name = "ukernel.pack"

    def verify_(self) -> None:
        _verify_strips(self.form.target, self.form.source)


@irdl_op_definition
class UnpackOp(FormOp[Relayout]):
    """The reverse of `pack`."""

    name = "ukernel.unpack"

    def verify_(self) -> None:
        _verify_strips(self.form.source, self.form.target)


def operand_type(operand: View, target: View) -> str:
    """The name of the type that a microkernel takes the operand's elements for."""
    holds_bits = (dtype_of(operand), dtype_of(target)) == (UINT16, FLOAT32)
    return "bfloat16" if holds_bits else dtype_of(operand).name


def dispatches_in(module: ModuleOp) -> list[Dispatch]:
    return [op.form for op in module.ops if isinstance(op, DispatchOp)]


Ukernel = Dialect("ukernel", [DispatchOp, ExecuteOp, TilesOp, PackOp, UnpackOp], [])
