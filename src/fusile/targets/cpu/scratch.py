"""A kernel's scratch memory: on the stack where that is enough, and otherwise from the pool."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from xdsl.dialects import memref
from xdsl.ir import Block, Operation

from fusile.lowlevel.code import I64, PTR, VOID, Code, Value, Variable
from fusile.targets.cpu.memory import Word

_STACK_SCRATCH = 1024  # bytes


class Scratch:
    """The blocks that one function holds, which every way out of it must free."""

    def __init__(self, code: Code) -> None:
        self.code = code
        self._blocks: list[Variable] = []  # null where the stack is enough
        self._kept: dict[Operation, tuple[Variable, Variable]] = {}  # across tiles: a block, and its size

    @contextmanager
    def scope(self) -> Iterator[None]:
        held = len(self._blocks)
        yield
        self._free(self._blocks[held:])
        del self._blocks[held:]

    @contextmanager
    def kept_across_tiles(self, body: Block) -> Iterator[None]:
        """A thread's tiles use the same scratch, which grows if one needs more."""
        with self.scope():
            for op in body.ops:
                if isinstance(op, memref.AllocaOp):
                    self._kept[op] = self._new_block()
            yield

    def _new_block(self) -> tuple[Variable, Variable]:
        self._blocks.append(self.code.variable(self.code.const(PTR, 0)))
        return self._blocks[-1], self.code.variable(self.code.word(_STACK_SCRATCH))

    def allocate(self, op: memref.AllocaOp, size: Word) -> Value:
        code, stack = self.code, self.code.stack(I64, _STACK_SCRATCH // 8, 64)
        if isinstance(size, int) and size <= _STACK_SCRATCH:
            return stack
        block, capacity = self._kept.get(op) or self._new_block()
        with code.when(capacity.get() < size):
            if op in self._kept:
                self._free([block])
            block.set(code.call("fusile_scratch", PTR, code.word(size)))
            self.fail_if(block.get().eq(0))
            capacity.set(size)
        return block.get().eq(0).select(stack, block.get())

    def _free(self, blocks: Sequence[Variable]) -> None:
        for block in (each.get() for each in blocks):
            with self.code.when(block.cast("ptrtoint", I64).ne(0)):
                self.code.call("fusile_free_scratch", VOID, block)

    def fail_if(self, condition: Value, status: Value | int = 1) -> None:
        with self.code.when(condition, likely=False):
            for block in self._blocks:
                self.code.call("fusile_free_scratch", VOID, block.get())
            self.code.ret(status)
