"""Reads IR from text, with every dialect that Fusile uses."""

import functools

from xdsl.context import Context
from xdsl.dialects import builtin, func, math, memref
from xdsl.parser import Parser
from xdsl.utils.exceptions import DiagnosticException, ParseError, VerifyException

from fusile.dialects import (
    array,
    frame,
    gpu,
    heap,
    host,
    routine,
    sparse,
    timer,
    transform,
    ukernel,
    upstream,
)
from fusile.dialects.kernel import kernels_of
from fusile.dialects.walking import walk
from fusile.errors import CompileError


@functools.cache
def context() -> Context:
    found = Context()
    standard = (builtin.Builtin, upstream.Arith, func.Func, upstream.Linalg, math.Math, memref.MemRef)
    for dialect in (
        *standard,
        upstream.Scf,
        upstream.Vector,
        transform.Transform,
        routine.Routine,
        array.Array,
        heap.Heap,
        host.Host,
        gpu.Gpu,
        gpu.Device,
        frame.Frame,
        sparse.Sparse,
        timer.Timer,
        ukernel.Ukernel,
    ):
        found.load_dialect(dialect)
    return found


def parse_module(text: str, name: str = "<text>") -> builtin.ModuleOp:
    """Raises `CompileError` unless the text is IR that verifies."""
    try:
        module = Parser(context(), text, name).parse_module()
        module.verify()
        _check_references(module)
    except ParseError as error:
        raise CompileError(str(error).rstrip()) from error
    except DiagnosticException as error:
        raise CompileError(f"{name} does not verify: {error}") from error
    except Exception as error:  # xDSL reports some malformed text by an assertion or a failed look-up
        raise CompileError(f"{name} is malformed ({type(error).__name__}: {error})") from error
    return module


def _check_references(module: builtin.ModuleOp) -> None:
    """What no operation can verify alone: that jumps and launches fit what they name."""
    kernels = {kernel.sym_name.data: kernel for kernel in kernels_of(module)}
    for op in walk(module):
        if isinstance(op, array.LaunchOp):
            kernel = kernels.get(op.form.kernel)
            if kernel is None or len(kernel.args) != len(op.form.arguments):
                raise VerifyException(f"there is no @{op.form.kernel} of {len(op.form.arguments)} arguments")
        elif isinstance(op, array.JumpOp):
            target = op.parent_op()
            while target and not (
                isinstance(target, array.ScopeOp | array.LoopOp) and target.form.label == op.form.label
            ):
                target = target.parent_op()
            if target is None or len(target.results) != len(op.form.values):
                raise VerifyException(
                    f"no enclosing scope or loop has the label {op.form.label} and takes the jump's values"
                )
