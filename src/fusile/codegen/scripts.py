"""What the strategies for CPUs and for devices share: writing `transform` steps, and reading a kernel."""

from collections.abc import Sequence

from xdsl.dialects import func
from xdsl.dialects.builtin import ArrayAttr, IntegerAttr, StringAttr
from xdsl.dialects.linalg import ops as linalg
from xdsl.dialects.transform import MatchOp, NamedSequenceOp, YieldOp
from xdsl.ir import Attribute, Block, Operation, Region, SSAValue

from fusile.dialects import kernel, transform
from fusile.dialects.kernel import Structured
from fusile.dialects.transform import HANDLE


class Script:
    def __init__(self, subject: str = "kernel") -> None:
        self.block = Block(arg_types=[HANDLE])
        self.root = self.block.args[0]
        self.root.name_hint = subject
        self.loops: list[SSAValue] = []  # what `tile` has made
        self.combiners: list[SSAValue] = []

    def finish(self, function: func.FuncOp) -> NamedSequenceOp:
        return self.named(function.sym_name.data)

    def named(self, name: str) -> NamedSequenceOp:
        self.block.add_op(YieldOp())
        return NamedSequenceOp(name, ([HANDLE], []), Region(self.block))

    def step(
        self,
        kind: type[Operation],
        operands: Sequence[SSAValue],
        names: Sequence[str] = (),
        numbers: dict[str, int] | None = None,
        **properties: Attribute,
    ) -> list[SSAValue]:
        attributes: dict[str, Attribute] = {
            key: IntegerAttr(number, 64) for key, number in (numbers or {}).items() if number
        }
        op = kind.create(
            operands=operands,
            result_types=[HANDLE] * len(names),
            properties=properties,
            attributes=attributes,
        )
        self.block.add_op(op)
        for result, name in zip(op.results, names):
            result.name_hint = name
        return list(op.results)

    def match(self, name: str, *kinds: type[Operation]) -> SSAValue:
        return self.step(
            MatchOp, [self.root], [name], ops=ArrayAttr(StringAttr(kind.name) for kind in kinds)
        )[0]

    def split(self, handle: SSAValue, count: int) -> list[SSAValue]:
        return [handle] if count == 1 else self.step(transform.SplitHandleOp, [handle], ["stage"] * count)

    def tile(
        self, kind: type[Operation], stages: list[SSAValue], sizes: Sequence[int], **numbers: int
    ) -> list[SSAValue]:
        """Put one loop around all the stages."""
        names = ["tiled", "loop", "combiners"][: 3 if kind is transform.SplitReductionOp else 2]
        last, loop, *rest = self.step(kind, stages[-1:], names, numbers, tile_sizes=kernel.integers(*sizes))
        self.loops.append(loop)
        self.combiners += rest
        if len(stages) == 1:
            return [last]
        (producers,) = (
            stages[:1]
            if len(stages) == 2
            else self.step(transform.MergeHandlesOp, stages[:-1], ["producers"])
        )
        fused, _ = self.step(transform.FuseIntoContainingOp, [producers, loop], ["fused", "loop"])
        return [*self.split(fused, len(stages) - 1), last]


def stages_of(function: func.FuncOp) -> list[Structured]:
    generics = (op for op in function.body.block.ops if isinstance(op, linalg.GenericOp))
    return [nest for op in generics if (nest := Structured.of(op))]


def is_shared(nests: Sequence[Structured], axis: int) -> bool:
    """Whether every stage has this parallel axis, and they all mean the same by it."""
    if any(axis >= nest.rank - 2 * bool(nest.routine) or any(nest.reduced[: axis + 1]) for nest in nests):
        return False
    written = {nest.op.operands[place] for nest in nests for place in nest.outputs}
    dimensions = {
        (buffer, axes.index(axis) if axis in axes else None)
        for nest in nests
        for buffer, axes in zip(nest.op.operands, nest.maps)
        if buffer in written
    }
    return len({nest.extent(axis) for nest in nests}) == 1 and len(dimensions) == len(written)
