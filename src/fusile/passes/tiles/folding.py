"""Moves the statements that depend only on constants to the time when the program loads.

t = scale / sqrt(variance)        array.constant root = sqrt(variance)
y = x * t                    ->   array.constant t = scale / root  # a new input of the program
                                  y = x * t
"""

from collections.abc import Iterable, Sequence

from xdsl.dialects.builtin import ArrayAttr, DictionaryAttr, IntegerAttr, ModuleOp
from xdsl.ir import Operation, SSAValue

from fusile.analysis.aliasing import escapes, users_of
from fusile.analysis.effects import effects
from fusile.analysis.products import producer_of
from fusile.analysis.structure import argument_note, host_function
from fusile.dialects import array
from fusile.dialects.array import CONSTANT, BufferType, Operand, Shape, Table, View, dense_strides, dtype_of
from fusile.dialects.forms import Literal
from fusile.dialects.poly import ONE, ZERO, Poly, product
from fusile.dialects.walking import walk
from fusile.operations import INT64, DType
from fusile.runtime import signature as sig
from fusile.runtime.constants import MATMUL, Bits, Elements, Formula, Recipe

_FREE_GROWTH = 1 << 16  # bytes; beyond this, a broadcast or a widening is cheaper where it is used
_WORDS = sig.word_count(sig.Array(INT64, (0,), (sig.Stride.DENSE,)))


def integers(values: Iterable[Poly]) -> tuple[int, ...] | None:
    constants = [each.constant for each in values]
    return None if None in constants else tuple(each or 0 for each in constants)


class Constants:
    """Knows a recipe for each buffer that has one. Those that the program still reads become inputs."""

    def __init__(self, module: ModuleOp) -> None:
        self.module, self.main = module, host_function(module)
        self.recipes: list[Recipe] = []
        self._sources: dict[SSAValue, int] = {
            each: ~(argument_note(each, "slot") or 0)
            for each in self.main.args
            if argument_note(each, CONSTANT)
        }
        self._words = max((argument_note(each, CONSTANT) or 0 for each in self._sources), default=0)
        self._inputs: dict[SSAValue, int] = {}
        self._statements: list[array.MapOp | array.ReduceOp | array.MatmulOp] = []
        for op in walk(self.main) if self._sources else ():
            self.note(op)

    def note(self, op: Operation) -> None:
        """Records a recipe for the operation, if it is a statement that fills a temporary from constants."""
        if not isinstance(op, array.MapOp | array.ReduceOp | array.MatmulOp) or not self._sources:
            return
        target = op.form.target
        if isinstance(op, array.MapOp):
            operation, given = op.form.operation, op.form.operands
        else:
            operation, given = (
                (MATMUL, op.form[1:])
                if isinstance(op, array.MatmulOp)
                else (op.form.operation, (op.form.source,))
            )
        operands = [self._operand(each, len(target.shape)) for each in given]
        if None in operands or producer_of(target.buffer) is not op or escapes(target.buffer):
            return
        shape, strides = integers(target.shape), integers(target.strides())
        every = product(array.layout(target.buffer).shape)
        is_whole = target.address().origin() == 0 and target.footprint() == every
        is_plain = operation != MATMUL or all(
            dtype_of(each) == dtype_of(target) or dtype_of(target).kind in "iu" for each in given
        )
        if shape is not None and strides is not None and 0 not in shape and is_whole and is_plain:
            self._statements.append(op)
            self._sources[target.buffer] = self._add(
                operation, filter(None, operands), shape, strides, dtype_of(target)
            )

    def _add(
        self,
        operation: str,
        operands: Iterable[Elements | Formula | Bits],
        shape: tuple[int, ...],
        strides: tuple[int, ...],
        dtype: DType,
    ) -> int:
        number = len(self.recipes)
        self.recipes.append(
            Recipe(Elements(number, 0, shape, strides), operation, tuple(operands), dtype.name, False)
        )
        return number

    def _operand(self, operand: Operand, rank: int) -> Elements | Formula | Bits | None:
        if isinstance(operand, Literal):
            return Bits(operand.dtype.name, operand.value.tobytes().hex())
        if isinstance(operand, Poly):
            terms = integers([operand.origin(), *map(operand.slope, range(rank))])
            return None if terms is None else Formula(terms[0], terms[1:])
        if isinstance(operand, Table):
            start = self.elements(View(operand.buffer, (), (ZERO,) * len(array.layout(operand.buffer).shape)))
            is_dense = (
                start is not None
                and start.offset == 0
                and min(integers(array.layout(operand.buffer).strides) or [-1]) >= 0
            )
            last = sum(
                ((extent - 1) * stride for extent, stride in zip(*array.layout(operand.buffer))), ONE
            ).constant
            return start._replace(shape=(last,), strides=(1,)) if start and is_dense and last else None
        return self.elements(operand) if isinstance(operand, View) else None

    def elements(self, view: View) -> Elements | None:
        """None unless the view is of a constant, at a constant place."""
        memory, offset = view.buffer, ZERO
        while isinstance(reshape := memory.owner, array.StridedOp):
            memory, offset = reshape.form.memory, offset + reshape.form.offset
        if memory not in self._sources or memory.type != view.buffer.type:
            return None
        parts = [integers(each) for each in ([offset + view.address().origin()], view.shape, view.strides())]
        start, shape, strides = parts
        if start is None or shape is None or strides is None or 0 in shape:
            return None
        return Elements(self._sources[memory], start[0], shape, strides)

    def derived(
        self, operation: str, operands: Sequence[Elements], shape: Shape, strides: Shape, dtype: DType
    ) -> View:
        """A new input of the program, which is computed from these constants when it loads."""
        number = self._add(operation, operands, integers(shape) or (), integers(strides) or (), dtype)
        return View.whole(self._input(number, shape, strides, dtype))

    def between(self, operation: str, source: Elements, shape: Shape, dtype: DType) -> Elements:
        """A dense array that only later recipes read."""
        extents, strides = (integers(each) or () for each in (shape, dense_strides(shape, range(len(shape)))))
        return self.recipes[self._add(operation, [source], extents, strides, dtype)].target

    def _input(self, number: int, shape: Shape, strides: Shape, dtype: DType) -> SSAValue:
        block, kind = self.main.body.block, BufferType.of(dtype)
        argument = block.insert_arg(kind, len(block.args))
        argument.name_hint = "folded"
        self._inputs[argument] = self._sources[argument] = number
        shaped = array.StridedOp.of(argument, ZERO, shape, strides, False, results=[kind])
        assert block.first_op is not None
        block.insert_op_before(shaped, block.first_op)
        return shaped.results[0]

    def finish(self) -> None:
        """Replaces the statements whose results are still read, and drops the others."""
        if not self.recipes:
            return
        for op in reversed(self._statements):
            buffer, block = op.form.target.buffer, op.parent
            assert block is not None and isinstance(buffer.owner, array.AllocOp)
            if any(user is not op and not isinstance(user, array.StridedOp) for user in users_of(buffer)):
                if self._grows(op):
                    continue
                block.erase_op(op)
                buffer.replace_all_uses_with(
                    self._input(self._sources[buffer], *array.layout(buffer), dtype_of(buffer))
                )
            else:
                block.erase_op(op)
        self._declare()

    def _grows(self, op: array.MapOp | array.ReduceOp | array.MatmulOp) -> bool:
        def size(view: View) -> int:
            return (view.footprint().constant or 1) * dtype_of(view).itemsize

        read = sum(size(each) for each in effects(op).reads if isinstance(each, View))
        return isinstance(op, array.MapOp) and size(op.form.target) > read + _FREE_GROWTH

    def _declare(self) -> None:
        places = {number: place for place, number in enumerate(sorted(self._inputs.values()))}
        needed = set(places)
        for number in reversed(range(len(self.recipes))):
            if number in needed:
                needed |= {
                    each.source for each in self.recipes[number].operands if isinstance(each, Elements)
                }
        numbers = {old: new for new, old in enumerate(sorted(each for each in needed if each >= 0))}

        def renumbered(part: Elements) -> Elements:
            return part._replace(source=numbers.get(part.source, part.source))

        for number in numbers:
            target, operation, operands, dtype, _ = self.recipes[number]
            operands = tuple(renumbered(each) if isinstance(each, Elements) else each for each in operands)
            op = array.ConstantOp.of(renumbered(target), operation, operands, dtype, number in places)
            self.module.body.block.insert_op_before(op, self.main)
        notes = (
            {"word": self._words + _WORDS * places[number], "slot": 0, "group": -1}
            for number in self._inputs.values()
        )
        added = (DictionaryAttr({key: IntegerAttr(n, 64) for key, n in note.items()}) for note in notes)
        self.main.arg_attrs = ArrayAttr([*(self.main.arg_attrs or ()), *added])
        self.main.update_function_type()
