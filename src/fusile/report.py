"""Says what runs each source line of a compiled program."""

from collections.abc import Iterable

from xdsl.dialects.builtin import ArrayAttr, ModuleOp

from fusile.dialects import array, ukernel
from fusile.dialects.analysis import LINES, OPERATORS, host_function, source_line
from fusile.passes.products.finding import are_same, transposed

Line = tuple[str, int]


def line_notes(module: ModuleOp, lines: Iterable[Line]) -> dict[Line, list[str]]:
    """`lines` are all those that the program covers. One with no note needs no code of its own."""
    notes: dict[Line, dict[str, None]] = {line: {} for line in lines}
    for op in host_function(module).walk():
        places = [line] if (line := source_line(op)) else []
        match op:
            case array.LaunchOp():
                note, named = op.form.kernel, op.attributes[LINES]
                assert isinstance(named, ArrayAttr)
                places = [
                    (name, int(number)) for name, _, number in (each.data.rpartition(":") for each in named)
                ]
            case ukernel.ExecuteOp():
                note = _microkernel_note(op)
            case array.CallOp():
                note = f"library call {op.form.routine}"
            case array.LoopOp():
                note = "parallel native loop" if array.PARALLEL in op.attributes else "native loop"
            case array.LoadOp() | array.StoreOp() | array.IfOp():
                note = "native code"
            case _:
                continue
        for place in places:
            notes.setdefault(place, {})[note] = None
    operators = host_function(module).attributes.get(OPERATORS)
    for location, name in operators if isinstance(operators, ArrayAttr) else ():
        notes.setdefault((location.filename.data, location.line.data), {})[name.data] = None
    return {line: list(found) for line, found in notes.items()}


def _microkernel_note(op: ukernel.ExecuteOp) -> str:
    _, kind, *dtypes, _ = op.dispatch
    if kind == ukernel.GEMM and are_same(transposed(op.form.operands[0]), op.form.operands[1]):
        kind = "syrk"  # the routine sees this too, and computes one triangle
    return f"microkernel {kind} ({' to '.join(dict.fromkeys(dtypes))})"
