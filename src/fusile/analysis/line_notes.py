"""Says what runs each source line of a compiled program."""

from collections.abc import Iterable

from xdsl.dialects.builtin import ArrayAttr, ModuleOp
from xdsl.ir import Operation

from fusile.analysis.products import are_same, transposed
from fusile.analysis.structure import OPERATORS, called_functions, host_function, lines_of
from fusile.dialects import array, sparse, ukernel
from fusile.dialects.walking import walk

Line = tuple[str, int]

NO_KERNEL = "compiled; it needs no kernel"


def line_notes(
    module: ModuleOp, lines: Iterable[Line], remarks: Iterable[tuple[Line, str]] = ()
) -> dict[Line, list[str]]:
    """`lines` are all those that the program covers. One with no note needs no code of its own."""
    notes: dict[Line, dict[str, None]] = {line: {} for line in lines}
    for function in map(host_function, [module, *called_functions(module)]):
        for op in walk(function):
            if (note := note_for(op)) is not None:
                for place in lines_of(op):
                    notes.setdefault(place, {})[note] = None
        operators = function.attributes.get(OPERATORS)
        for location, name in operators if isinstance(operators, ArrayAttr) else ():
            notes.setdefault((location.filename.data, location.line.data), {})[name.data] = None
    for line, remark in remarks:
        notes.setdefault(line, {})[remark] = None
    return {line: list(found) for line, found in notes.items()}


def note_for(op: Operation) -> str | None:
    match op:
        case array.LaunchOp():
            return op.form.kernel
        case ukernel.ExecuteOp():
            return _microkernel_note(op)
        case ukernel.TilesOp():
            dtypes = dict.fromkeys((array.dtype_of(op.form.left).name, op.form.dtype))
            method = ", by Winograd's method" * bool(op.form.winograd)
            return f"microkernel {op.kind} ({' to '.join(dtypes)}){method}"
        case sparse.ComputeOp():
            return f"sparse {op.form.kind} ({array.dtype_of(op.form.target)}), in tiles balanced by entries"
        case array.CallOp() if array.is_masking(op):
            return "native loop"
        case array.CallOp():
            return f"library call {op.form.routine}"
        case array.LoopOp():
            return "parallel native loop" if array.PARALLEL in op.attributes else "native loop"
        case array.InvokeOp():
            return f"native call of {op.form.function.rpartition('.')[0]}"
        case array.LoadOp() | array.StoreOp() | array.IfOp() if array.BOOKKEEPING not in op.attributes:
            return "native code"
    return None


def _microkernel_note(op: ukernel.ExecuteOp) -> str:
    _, kind, *dtypes, _ = op.dispatch
    return f"microkernel {'syrk' if is_symmetric(op) else kind} ({' to '.join(dict.fromkeys(dtypes))})"


def is_symmetric(op: ukernel.ExecuteOp) -> bool:
    """Whether it is `a @ a.T`. The routine notices that too, and computes one triangle."""
    return op.dispatch.kind == ukernel.GEMM and are_same(transposed(op.form.operands[0]), op.form.operands[1])
