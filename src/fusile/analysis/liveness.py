"""Which values each operation needs from outside itself, and where each value is needed last.

A `strided` buffer does not count as a value here. Its operands do, since it can be made again from them.
"""

from collections.abc import Iterable, Iterator
from typing import TypeAlias

from xdsl.ir import Block, Operation, SSAValue

from fusile.dialects import array
from fusile.dialects.walking import walk

Values: TypeAlias = dict[SSAValue, None]  # a set that keeps its order


def sources_of(values: Iterable[SSAValue]) -> Iterator[SSAValue]:
    """The values, with those that their layouts use."""
    for value in values:
        if not isinstance(value.owner, array.StridedOp):
            yield value
        if isinstance(value.owner, array.AllocOp | array.StridedOp):
            yield from sources_of(value.owner.operands)


def defined_in(ops: Iterable[Operation]) -> set[SSAValue]:
    nested = [each for op in ops for each in walk(op)]
    arguments = (value for op in nested for region in op.regions for value in region.block.args)
    return {*arguments, *(value for op in nested for value in op.results)}


class Liveness:
    def __init__(self) -> None:
        self._needs: dict[Operation, Values] = {}
        self._last_users: dict[Block, dict[SSAValue, Operation]] = {}

    def needs(self, op: Operation) -> Values:
        if op not in self._needs:
            found = dict.fromkeys(sources_of(op.operands))
            for region in op.regions:
                inner = self.last_users(region.block)
                found |= {value: None for value in inner if _block_of(value) is not region.block}
            self._needs[op] = found
        return self._needs[op]

    def last_users(self, block: Block) -> dict[SSAValue, Operation]:
        """For each value that the block needs, the last of its own operations that does."""
        if block not in self._last_users:
            self._last_users[block] = {value: op for op in block.ops for value in self.needs(op)}
        return self._last_users[block]


def _block_of(value: SSAValue) -> Block | None:
    return value.owner if isinstance(value.owner, Block) else value.owner.parent
