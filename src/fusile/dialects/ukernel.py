"""The `ukernel` dialect: the host program's calls of microkernels, with dispatch apart from execution."""

from typing import NamedTuple

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Dialect, Operation
from xdsl.irdl import irdl_op_definition
from xdsl.utils.exceptions import VerifyException

from fusile.dialects.array import View, dtype_of
from fusile.dialects.forms import FormOp

GEMM, BRGEMM = "gemm", "brgemm"


class Dispatch(NamedTuple):
    handle: str
    kind: str
    operand_dtype: str
    result_dtype: str
    beta_0: bool  # overwrites the target, where the default is to add to it

    @staticmethod
    def of(kind: str, operand_dtype: str, result_dtype: str, *, beta_0: bool) -> "Dispatch":
        handle = f"{kind}_{operand_dtype}_{result_dtype}" + ("_beta_0" if beta_0 else "")
        return Dispatch(handle, kind, operand_dtype, result_dtype, beta_0)


@irdl_op_definition
class DispatchOp(FormOp[Dispatch]):
    """A module's handle for a microkernel. The linker resolves it once, when the program loads."""

    name = "ukernel.dispatch"

    def verify_(self) -> None:
        if self.form.kind != BRGEMM and (self.form.kind, self.form.beta_0) != (GEMM, True):
            raise VerifyException(f'the kind must be "{BRGEMM}", or "{GEMM}" with `beta_0`')


class Execute(NamedTuple):
    target: View  # [batch, m, n], with contiguous rows
    left: View  # [batch, m, k]
    right: View  # [batch, k, n]
    handle: str


@irdl_op_definition
class ExecuteOp(FormOp[Execute]):
    """A "gemm" computes a product for each place in the batch, on any number of threads.

    A "brgemm" sums those products into one matrix, on the calling thread. Its operands have contiguous rows.
    """

    name = "ukernel.execute"

    @property
    def dispatch(self) -> Dispatch:
        for each in dispatches_in(self.get_toplevel_object()):  # type: ignore[arg-type]
            if each.handle == self.form.handle:
                return each
        raise VerifyException(f"nothing dispatches the handle {self.form.handle}")

    def verify_(self) -> None:
        views, (_, _, operand, result, _) = self.form[:3], self.dispatch
        if [(len(view.shape), dtype_of(view).name) for view in views] != [
            (3, result),
            (3, operand),
            (3, operand),
        ]:
            raise VerifyException("the views must have three axes, and the dtypes that the handle names")


def dispatches_in(module: Operation) -> list[Dispatch]:
    ops = module.ops if isinstance(module, ModuleOp) else ()
    return [op.form for op in ops if isinstance(op, DispatchOp)]


Ukernel = Dialect("ukernel", [DispatchOp, ExecuteOp], [])
