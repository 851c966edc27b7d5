"""Finds things in a host program: its function, blocks, loops and source lines."""

import itertools
from collections.abc import Iterable, Iterator

from xdsl.dialects import func
from xdsl.dialects.builtin import ArrayAttr, DictionaryAttr, FileLineColLoc, IntegerAttr, ModuleOp, StringAttr
from xdsl.ir import Attribute, Block, BlockArgument, Operation, SSAValue

from fusile.dialects import array
from fusile.dialects.forms import values_in
from fusile.dialects.poly import Atom
from fusile.dialects.walking import walk

LINES = "lines"  # on a launch: the "file:line" of every statement that its kernel computes
CALLED = "array.called"  # on the module of a function that is called, and on its host function
OPERATORS = "operators"  # on the host function: pairs of a location and the operator of a fused product there


def host_function(module: ModuleOp) -> func.FuncOp:
    return next(op for op in module.ops if isinstance(op, func.FuncOp) and op.sym_name.data == "main")


def called_functions(module: ModuleOp) -> list[ModuleOp]:
    """Each is a module of its own, under the name that `array.invoke` gives, with its own host function."""
    return [op for op in module.ops if isinstance(op, ModuleOp) and CALLED in op.attributes]


def source_line(op: Operation) -> tuple[str, int] | None:
    location = op.location
    return (location.filename.data, location.line.data) if isinstance(location, FileLineColLoc) else None


def lines_attribute(lines: Iterable[tuple[str, int]]) -> Attribute:
    return ArrayAttr(StringAttr(f"{filename}:{line}") for filename, line in sorted(set(lines)))


def lines_of(op: Operation) -> list[tuple[str, int]]:
    """The source lines of the statements that the operation computes."""
    named = op.attributes.get(LINES)
    if isinstance(named, ArrayAttr):
        return [(name, int(number)) for name, _, number in (each.data.rpartition(":") for each in named)]
    return [line] if (line := source_line(op)) else []


def note_operators(function: func.FuncOp, names: Iterable[tuple[Operation, str]]) -> None:
    """Notes how each of these products is computed, for `explain`. Fusion leaves no other sign of them."""
    earlier = function.attributes.get(OPERATORS)
    notes = [ArrayAttr([op.location, StringAttr(name)]) for op, name in names if source_line(op)]
    if notes:
        function.attributes[OPERATORS] = ArrayAttr(
            [*(earlier if isinstance(earlier, ArrayAttr) else ()), *notes]
        )


def blocks_in(op: Operation) -> Iterator[Block]:
    """Innermost first, so that a pass may rewrite each block as it gets it."""
    for region in op.regions:
        for child in [each for each in region.block.ops if each.regions]:
            yield from blocks_in(child)
        yield region.block


def is_inside(value: SSAValue, op: Operation) -> bool:
    return value.owner is not op and op.is_ancestor(value.owner)


def new_labels(function: func.FuncOp) -> Iterator[int]:
    return itertools.count(max(labels_in(function), default=0) + 1)


def argument_note(argument: SSAValue, name: str) -> int | None:
    """A number that the front end noted on an argument of the host function."""
    if isinstance(argument, BlockArgument) and isinstance(owner := argument.block.parent_op(), func.FuncOp):
        notes = owner.properties.get("arg_attrs")
        if isinstance(notes, ArrayAttr) and isinstance(note := notes.data[argument.index], DictionaryAttr):
            return number_in(note.data.get(name))
    return None


def number_in(attribute: Attribute | None) -> int | None:
    return attribute.value.data if isinstance(attribute, IntegerAttr) else None


def counted_loop(atom: Atom) -> array.LoopOp | None:
    """The loop whose counter this is."""
    if (
        isinstance(atom, BlockArgument)
        and atom.index == 0
        and isinstance(op := atom.block.parent_op(), array.LoopOp)
    ):
        return op
    return None


def is_invariant(form: object, op: Operation) -> bool:
    """Whether every value in the form is defined outside `op`."""
    return not any(is_inside(value, op) for value in values_in(form, {}))


def jumps_to(loop: array.LoopOp) -> list[array.JumpOp]:
    return [op for op in walk(loop) if isinstance(op, array.JumpOp) and op.form.label == loop.form.label]


def labels_in(root: Operation) -> set[int]:
    """The labels of the scopes and loops in `root`, itself included. A jump to any other leaves it."""
    return {op.form.label for op in walk(root) if isinstance(op, array.ScopeOp | array.LoopOp)}


def jumps_out_of(root: Operation) -> list[array.JumpOp]:
    """The jumps in `root` that go to a scope or a loop around it."""
    labels = labels_in(root)
    return [op for op in walk(root) if isinstance(op, array.JumpOp) and op.form.label not in labels]


def loops_around(op: Operation, outermost: Operation | None = None) -> list[array.LoopOp]:
    """The loops that enclose `op`, from the outside in. With `outermost`, none that lie around that."""
    parent = None if op is outermost else op.parent_op()
    if parent is None:
        return []
    return loops_around(parent, outermost) + ([parent] if isinstance(parent, array.LoopOp) else [])


def function_of(op: Operation) -> func.FuncOp:
    parent = op.parent_op()
    assert parent is not None
    return parent if isinstance(parent, func.FuncOp) else function_of(parent)
