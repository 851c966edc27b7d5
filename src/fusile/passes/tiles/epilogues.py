"""Finds the elementwise statements that can be computed on a product's tiles, while those are in cache.

t = contract(x, w)
u = t + bias          ->   joined[:, :64] = tiles(x, w, epilogue = [add bias, maximum 0])
v = maximum(u, 0)
joined[:, :64] = v
"""

from dataclasses import dataclass, field

from xdsl.ir import Operation, SSAValue

from fusile.analysis.aliasing import Aliases, memory_of, users_of
from fusile.analysis.effects import effects, is_only_writer
from fusile.dialects import array, ukernel
from fusile.dialects.array import Operand, Table, View, dtype_of
from fusile.dialects.poly import ZERO, Poly, at_unit_axes, axis_atom
from fusile.dialects.ukernel import Earlier, Step

_MOST_STEPS, _LOOK_AHEAD = 48, 160
_PASSED = (
    *(array.AllocOp, array.StridedOp, array.ApplyOp, array.LoadOp, array.CheckOp),
    *(array.MapOp, array.ReduceOp, array.MatmulOp, array.ContractOp, ukernel.TilesOp),
)


def _normal(view: View) -> View:
    ones = at_unit_axes(view.shape)
    return view._replace(indices=tuple(index.substitute(ones) for index in view.indices))


@dataclass
class Epilogue:
    """A product and the statements that follow it, its `members`. All views have the product's shape."""

    members: list[Operation]
    targets: list[View]  # of each member
    steps: list[Step] = field(default_factory=list)

    def outputs(self) -> list[int]:
        """The members whose targets anything else may read."""
        return [
            number
            for number, (op, target) in enumerate(zip(self.members, self.targets))
            if not _is_temporary(op, target) or not set(users_of(target.buffer)) <= set(self.members)
        ] or [len(self.members) - 1]


def _is_temporary(op: Operation, target: View) -> bool:
    return isinstance(target.buffer.owner, array.AllocOp) and is_only_writer(op, target.buffer)


def epilogue_of(product: array.ContractOp, aliases: Aliases) -> Epilogue:
    """The longest run of statements that can join the product, which is then put off until the last."""
    found = Epilogue([product], [_normal(product.form.target)])
    reads, op = effects(product).reads, product.next_op
    numbers = {product.form.target.buffer: 0} if _is_temporary(product, product.form.target) else {}
    for _ in range(_LOOK_AHEAD if numbers else 0):
        if not isinstance(op, _PASSED) or len(found.steps) >= _MOST_STEPS:
            break
        writes, own_reads = effects(op)
        if any(memory_of(each.buffer) in numbers for each in (*writes, *own_reads)):
            if not isinstance(op, array.MapOp) or (joined := _joined(op, found, numbers)) is None:
                break
            target, step = joined
            reads += [each for each in step.operands if isinstance(each, View)]
            is_last = (
                not _is_temporary(op, target) or op.form.target.indices != View.whole(target.buffer).indices
            )
            if is_last and (
                memory_of(target.buffer) in numbers
                or any(aliases.may_overlap(target, each) for each in reads)
            ):
                break
            found.members.append(op)
            found.targets.append(target)
            found.steps.append(step)
            if is_last or op.form.target.shape != array.layout(target.buffer).shape:
                break
            numbers[target.buffer] = len(found.steps)
        elif any(aliases.may_overlap(write, read) for write in writes for read in reads):
            break
        op = op.next_op
    return found


def _joined(op: array.MapOp, found: Epilogue, numbers: dict[SSAValue, int]) -> tuple[View, Step] | None:
    """The statement over the product's axes, if it reads each earlier member at its own position."""
    target, operation, operands = op.form
    shape = found.targets[0].shape
    first = next((each for each in operands if isinstance(each, View) and each.buffer in numbers), None)
    if first is None or (places := _places(first, found.targets[numbers[first.buffer]])) is None:
        return None

    def moved(operand: Operand) -> Earlier | View | array.Scalar | None:
        if not isinstance(operand, View):
            return (
                None
                if isinstance(operand, Table) or (isinstance(operand, Poly) and operand.axes())
                else operand
            )
        view = _normal(operand.through(shape, places))
        if (number := numbers.get(view.buffer)) is not None:
            return Earlier(number) if view == found.targets[number] else None
        is_apart = memory_of(view.buffer) not in numbers
        return view if is_apart and view.strides()[-1] in (0, 1) else None

    written, parts = _normal(target.through(shape, places)), [moved(each) for each in operands]
    is_contiguous = written.strides()[-1] == 1 or shape[-1] == 1
    if (
        any(each is None for each in parts)
        or not is_contiguous
        or any(dtype_of(each).kind == "c" for each in (target, *operands))
    ):
        return None
    return written, Step(operation, tuple(each for each in parts if each is not None), dtype_of(target).name)


def _places(read: View, written: View) -> list[Poly] | None:
    """Each of the reader's axes in terms of the product's, if it reads every element once."""
    places = {number: ZERO for number, extent in enumerate(read.shape) if extent == 1}
    for theirs, ours, extent in zip(read.indices, written.indices, array.layout(read.buffer).shape):
        if extent != 1:
            number = next((n for n in theirs.axes() if theirs.atom is axis_atom(n)), None)
            if number is None or number in places or read.shape[number] != extent:
                return None
            places[number] = ours
    return [places[n] for n in range(len(read.shape))] if len(places) == len(read.shape) else None
