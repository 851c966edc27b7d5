"""Emits a scheduled kernel as LLVM IR: `int32_t name(const int64_t *arguments, int64_t threads, Call *)`.

Each argument of the kernel takes one word, and a complex128 two. The result is 0, or 1 if scratch memory ran
out. Unless the call is null, the kernel polls it, and may stop half done with `Status.RAISED`.
"""

from __future__ import annotations

import functools
import itertools
import operator
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any, NamedTuple, cast

import numpy as np
from xdsl.dialects import arith, func, memref, scf, vector
from xdsl.dialects.builtin import MemRefType, VectorType
from xdsl.ir import Block, Operation, SSAValue
from xdsl.ir.affine import AffineDimExpr

from fusile.codegen import math, microkernels
from fusile.codegen.math import Number
from fusile.dialects import kernel, routine, scalar, upstream
from fusile.dialects.kernel import Size
from fusile.dialects.walking import walk
from fusile.lowlevel.code import I32, I64, PTR, VOID, Code, Value, Variable, new_module
from fusile.lowlevel.machines import Machine
from fusile.operations import DType
from fusile.runtime.signature import Status
from fusile.targets.cpu import folding, memory
from fusile.targets.cpu.emitter import Emitter
from fusile.targets.cpu.loops import Loop
from fusile.targets.cpu.memory import Word
from fusile.targets.cpu.polling import Budget

LEAST_SHARED_TILES = 3  # waking a thread costs about as much as a tile
_STACK_SCRATCH = 1024  # bytes
_THREADS, _CALL, _WIDTHS = "threads", "call", "widths"


class Memory(NamedTuple):
    pointer: Value
    strides: tuple[Word, ...]
    too_large_to_cache: Value | None = None  # known only for a result that the kernel never reads


def _ceiling(left: Any, right: Any) -> Any:
    if isinstance(left, int) and isinstance(right, int):
        return -(-left // right)
    total = left + right - 1
    return total.op("udiv", right)


def _extreme(name: str) -> Callable[[Any, Any], Any]:
    def choose(left: Any, right: Any) -> Any:
        if isinstance(left, int):
            left, right = right, left
        return (
            {"min": min, "max": max}[name](left, right)
            if isinstance(left, int)
            else getattr(left, name)(right)
        )

    return choose


_ON_INDICES: dict[type[Operation], Callable[[Any, Any], Any]] = {
    arith.AddiOp: operator.add,
    arith.SubiOp: operator.sub,
    arith.MuliOp: operator.mul,
    arith.CeilDivUIOp: _ceiling,
    arith.MinSIOp: _extreme("min"),
    arith.MaxSIOp: _extreme("max"),
}


def _times(left: Word, right: Word) -> Word:
    for one, other in ((left, right), (right, left)):
        if isinstance(one, int) and one in (0, 1):
            return other if one else 0
    return left * right


def routine_of(op: routine.CallOp) -> microkernels.Routine:
    dtype = scalar.dtype_of(op.buffers[0].type)
    if op.kind.data == routine.TRANSPOSE:  # only the size matters
        dtype = np.dtype(f"u{dtype.itemsize}") if dtype.itemsize <= 8 else dtype
    return microkernels.Routine(op.kind.data, dtype.name, dtype.name)


def kernel_source(function: func.FuncOp, machine: Machine) -> str:
    module = new_module()
    code = Code(module, function.sym_name.data, I32, [PTR, I64, PTR])
    emitter, word = KernelEmitter(code, machine), 0
    words, emitter.values[_THREADS], emitter.values[_CALL] = code.arguments
    for argument in function.body.block.args:
        if isinstance(argument.type, MemRefType):
            strides = tuple(kernel.static_strides(argument))
            emitter.values[argument], size = Memory(words.at(word, I64).load(PTR), strides), 1
        else:
            dtype = scalar.dtype_of(argument.type)
            emitter.values[argument], size = (
                memory.load(words.at(word, I64), dtype),
                max(1, dtype.itemsize // 8),
            )
        word += size
    emitter.block(function.body.block)
    code.ret(0)
    return str(module)


class KernelEmitter(Emitter):
    """A vector that is the same in every lane stays a scalar until an operation needs it."""

    def __init__(self, code: Code, machine: Machine) -> None:
        super().__init__(code, machine)
        self.vectors: memory.Vectors | None = None  # inside a vector loop
        self._scratch: list[Variable] = []  # null where the stack is enough
        self._kept: dict[
            Operation, tuple[Variable, Variable]
        ] = {}  # from tile to tile: a block, and its size
        self.budget = Budget(code)
        # Whether a store skips the cache; its alignment.
        self.streaming: dict[Operation, tuple[Value, int]] = {}

    # Values

    def index(self, size: Size | Value) -> Word:
        value = size if isinstance(size, int | Value) else self.values[size]
        return int(value) if isinstance(value, np.generic) else value

    def lanes(self, value: SSAValue) -> int:
        if not isinstance(value.type, VectorType):
            return 1
        return self.vectors.lanes if self.vectors else scalar.lanes_of(value.type)

    def number(self, value: SSAValue, dtype: DType | None = None) -> Number:
        item, lanes = self.values[value], self.lanes(value)
        if isinstance(item, np.generic | int):
            dtype = scalar.dtype_of(value.type) if dtype is None else dtype
            return math.constant(self.code, dtype, np.asarray(item).astype(dtype).flat[0], lanes)
        return memory.from_parts([part.splat(lanes) for part in memory.parts_of(item)])

    def address(self, buffer: SSAValue, indices: Iterable[Size | Value]) -> Value:
        pointer, strides, _ = self.values[buffer]
        for index, stride in zip(indices, strides):
            offset = _times(self.index(index), stride)
            if not (isinstance(offset, int) and offset == 0):
                pointer = memory.element_at(pointer, offset, scalar.dtype_of(buffer.type))
        return pointer  # type: ignore[no-any-return]

    def vector_stride(self, op: vector.TransferReadOp | vector.TransferWriteOp) -> Word:
        (dimension,) = op.permutation_map.data.results
        assert isinstance(dimension, AffineDimExpr)
        stride: Word = self.values[op.source].strides[dimension.position]
        return stride

    # Blocks

    @contextmanager
    def _scratch_scope(self) -> Iterator[None]:
        held = len(self._scratch)
        yield
        self._free(self._scratch[held:])
        del self._scratch[held:]

    @contextmanager
    def _keeping_scratch(self, body: Block) -> Iterator[None]:
        """A thread's tiles use the same scratch, which grows if one needs more."""
        with self._scratch_scope():
            for op in body.ops:
                if isinstance(op, memref.AllocaOp):
                    self._kept[op] = self._no_scratch()
            yield

    def _no_scratch(self) -> tuple[Variable, Variable]:
        self._scratch.append(self.code.variable(self.code.const(PTR, 0)))
        return self._scratch[-1], self.code.variable(self.code.word(_STACK_SCRATCH))

    def _free(self, blocks: Sequence[Variable]) -> None:
        for block in (each.get() for each in blocks):
            with self.code.when(block.cast("ptrtoint", I64).ne(0)):
                self.code.call("fusile_free_scratch", VOID, block)

    def _fail_if(self, condition: Value, status: Value | int = 1) -> None:
        with self.code.when(condition, likely=False):
            for block in self._scratch:
                self.code.call("fusile_free_scratch", VOID, block.get())
            self.code.ret(status)

    def poll(self) -> None:
        self._fail_if(self.budget.is_interrupted(self.values[_CALL]), Status.RAISED)

    def block(self, block: Block, skip: Sequence[Operation] = ()) -> None:
        with self._scratch_scope():
            for op in block.ops:
                if op not in skip and (result := self._operation(op)) is not None:
                    self.values[op.results[0]] = result

    def _operation(self, op: Operation) -> Any:
        if op.results and (constant := scalar.constant_value(op.results[0])) is not None:
            return constant
        if type(op) in _ON_INDICES and op.results[0].type == scalar.INDEX:
            return _ON_INDICES[type(op)](*map(self.index, op.operands))
        if (meaning := scalar.meaning_of(op)) is not None:
            if meaning.name == "where" and self.values[op.operands[0]] is np.True_:
                return self.values[op.operands[1]]
            return self.apply(
                meaning.name,
                meaning.operands,
                meaning.result,
                list(map(self.number, op.operands, meaning.operands)),
            )
        match op:
            case vector.BroadcastOp() | upstream.IndexCastOp():
                return self.values[op.operands[0]]
            case memref.ReinterpretCastOp() | memref.SubviewOp() | memref.ExpandShapeOp() | memref.AllocaOp():
                return self._buffer(op)
            case memref.LoadOp():
                return memory.load(self.address(op.memref, op.indices), scalar.dtype_of(op.res.type))
            case memref.StoreOp():
                memory.store(
                    self.address(op.memref, op.indices), self.number(op.value), scalar.dtype_of(op.value.type)
                )
            case vector.ReductionOp():
                name, dtype = kernel.reduction_of(op.kind.data.value, scalar.dtype_of(op.dest.type))
                return folding.narrowed(self, name, dtype, self.number(op.vector, dtype), 1)
            case routine.CallOp() if op.kind.data == routine.TRANSPOSE:
                self._transpose(op)
            case routine.CallOp():
                self._call_routine(op, [])
                self.budget.exhaust()
            case routine.ThreadsOp():
                return self.code.call("fusile_thread_count", I64, self.values[_THREADS])
            case scf.ForOp():
                Loop(self, op).emit()
            case upstream.ForallOp():
                self._parallel_loop(op)
            case scf.YieldOp() | func.ReturnOp():
                pass
            case _:
                return self._on_vectors(op)
        return None

    def _on_vectors(self, op: Operation) -> Any:
        if (vectors := self.vectors) is None:
            raise ValueError(f"`{op.name}` cannot be emitted here")
        match op:
            case vector.CreateMaskOp():
                return (
                    np.True_ if vectors.active is None else memory.first_lanes(vectors.active, vectors.lanes)
                )
            case upstream.StepOp():
                return memory.lane_numbers(self.code, vectors.lanes)
            case upstream.GatherOp():
                offsets = self.number(op.offsets)
                assert isinstance(offsets, Value)
                return vectors.gather(
                    self.address(op.base, [op.start]), offsets, scalar.dtype_of(op.result.type)
                )
            case vector.TransferReadOp() | vector.TransferWriteOp():
                pointer, dtype = self.address(op.source, op.indices), scalar.dtype_of(op.source.type)
                stride = self.vector_stride(op)
                if isinstance(op, vector.TransferReadOp):
                    if vectors.active is None and stride == 1 and (tile := _next_tile(op)):
                        window, cut = tile
                        _, sizes, steps = kernel.window_of(window)
                        ahead = _times(
                            self.index(sizes[cut]) if steps[cut] == 1 else 1,
                            self.values[window.source].strides[cut],
                        )
                        memory.prefetch(
                            memory.element_at(pointer, ahead, dtype), vectors.lanes * dtype.itemsize
                        )
                    return vectors.load(pointer, stride, dtype)
                is_masked = stride == 1 and dtype.kind != "c" and "avx512bw" in self.machine.features
                if is_masked and vectors.lanes > 1 and _changes_only_some(op):
                    mask, new = map(self.number, cast(Operation, op.vector.owner).operands[:2])
                    assert isinstance(mask, Value)
                    return vectors.store_where(mask, pointer, new, dtype)
                if op in self.streaming:
                    return memory.store_or_stream(pointer, self.number(op.vector), dtype, *self.streaming[op])
                return vectors.store(pointer, stride, self.number(op.vector), dtype)
        raise ValueError(f"`{op.name}` cannot be emitted")

    def _dense(self, sizes: Sequence[Size], innermost: Word = 1) -> list[Word]:
        """The strides, after the size of the whole."""
        strides = [innermost]
        for size in reversed(sizes):
            strides.insert(0, _times(strides[0], self.index(size)))
        return strides

    def _buffer(
        self, op: memref.ReinterpretCastOp | memref.SubviewOp | memref.ExpandShapeOp | memref.AllocaOp
    ) -> Memory:
        if isinstance(op, memref.AllocaOp):
            size, *strides = self._dense(kernel.sizes_of(op.results[0]))
            return Memory(
                self._allocate(op, _times(size, scalar.dtype_of(op.results[0].type).itemsize)), tuple(strides)
            )
        source = op.operands[0]
        pointer, old, large = self.values[source]
        if isinstance(op, memref.ExpandShapeOp):
            sizes = kernel.sizes_of(op.results[0])
            groups = zip(kernel.groups_of(op), old)
            return Memory(
                pointer,
                tuple(
                    each
                    for group, stride in groups
                    for each in self._dense([sizes[n] for n in group], stride)[1:]
                ),
            )
        offsets, _, steps = kernel.window_of(op)
        if isinstance(op, memref.ReinterpretCastOp):
            size = _times(self._dense(kernel.sizes_of(op.result))[0], scalar.dtype_of(source.type).itemsize)
            may_stream = self.machine.streaming_bytes and _is_only_written(op.result)
            large = self.code.word(size) >= self.machine.streaming_bytes if may_stream else None
            return Memory(self.address(source, offsets), tuple(map(self.index, steps)), large)
        return Memory(
            self.address(source, offsets),
            tuple(_times(old[n], self.index(steps[n])) for n in kernel.kept_dimensions(op)),
            large,
        )

    def _allocate(self, op: memref.AllocaOp, size: Word) -> Value:
        code, stack = self.code, self.code.stack(I64, _STACK_SCRATCH // 8, 64)
        if isinstance(size, int) and size <= _STACK_SCRATCH:
            return stack
        block, capacity = self._kept.get(op) or self._no_scratch()
        with code.when(capacity.get() < size):
            if op in self._kept:
                self._free([block])
            block.set(code.call("fusile_scratch", PTR, code.word(size)))
            self._fail_if(block.get().eq(0))
            capacity.set(size)
        return block.get().eq(0).select(stack, block.get())

    def _call_routine(self, op: routine.CallOp, position: list[Value]) -> None:
        first, packed = op.buffers[:2]
        batch = kernel.sizes_of(packed)
        if len(position) < len(batch):
            with self.code.range(0, self.index(batch[len(position)])) as index:
                return self._call_routine(op, [*position, index])
        pointers = [self.address(buffer, position) for buffer in op.buffers]
        numbers: list[Size | Value] = [*kernel.sizes_of(first)[-2:], *self.values[first].strides[-2:]]
        if op.kind.data == routine.PANEL:
            result = op.buffers[2]
            numbers = [numbers[0], kernel.sizes_of(result)[-1], *numbers[1:], self.values[result].strides[-2]]
        else:
            pointers.append(self.code.const(PTR, 0))  # pad with zeros
        self.code.call(
            routine_of(op).symbol, VOID, *pointers, *(self.code.word(self.index(each)) for each in numbers)
        )

    def _transpose(self, op: routine.CallOp) -> None:
        source, target = op.buffers
        sizes = [self.code.word(self.index(size)) for size in kernel.sizes_of(source)]
        down, along = (
            max(n for n, step in enumerate(kernel.known_strides(each)) if step == 1) for each in op.buffers
        )
        strides = self.values[source].strides[along], self.values[target].strides[down]
        with ExitStack() as loops:
            position = [
                0 if n in (down, along) else loops.enter_context(self.code.range(0, size))
                for n, size in enumerate(sizes)
            ]
            pointers = [self.address(each, position) for each in op.buffers]
            self.code.call(
                routine_of(op).symbol,
                VOID,
                *pointers,
                sizes[down],
                sizes[along],
                *map(self.code.word, strides),
            )
        self.budget.spend(functools.reduce(operator.mul, sizes))

    def _parallel_loop(self, op: upstream.ForallOp) -> None:
        """Loops that nest directly make one launch, whose tiles are those of the innermost."""
        loops = [op]
        while (nested := _only_loop(loops[-1])) is not None:
            loops.append(nested)
        self.values[_WIDTHS] = widths = self._first_counts(loops)
        count = functools.reduce(operator.mul, widths)
        task, inner = self.task(op, [_THREADS, _CALL, *[_WIDTHS] * (len(loops) > 1)])
        with (
            inner._keeping_scratch(loops[-1].body.block),
            task.code.range(*task.code.arguments[1:]) as number,
        ):
            inner.poll()
            inner._tile(loops, number)
        task.code.ret(0)
        is_large = functools.reduce(operator.mul, widths[1:], self._usual_count(op)) >= LEAST_SHARED_TILES
        status = task.run(count, self.values[_THREADS], is_large)
        self._fail_if(status.ne(0), status)
        self.budget.exhaust()

    def _usual_count(self, op: upstream.ForallOp) -> Value:
        """Of the tiles, had they not shrunk to be more."""
        if isinstance(count := op.count.owner, arith.CeilDivUIOp):
            size = count.rhs.owner
            if isinstance(size, arith.MinSIOp) and kernel.FINER in size.attributes:
                return self.code.word(_ceiling(self.code.word(self.index(count.lhs)), self.index(size.lhs)))
        return self.code.word(self.index(op.count))

    def _first_counts(self, loops: Sequence[upstream.ForallOp]) -> tuple[Value, ...]:
        """The trips of each loop, within the first trip of those around it."""
        counts, outer = [self.code.word(self.index(loops[0].count))], self.values
        self.values = dict(outer)
        for loop, nested in itertools.pairwise(loops):
            self.values[loop.body.block.args[0]] = self.code.word(0)
            self.block(loop.body.block, [nested])
            counts.append(self.code.word(self.index(nested.count)).max(1))
        self.values = outer
        return tuple(counts)

    def _tile(self, loops: Sequence[upstream.ForallOp], number: Value) -> None:
        """A nested loop may have fewer or more trips than it first had. Then a tile has none, or several."""
        places, widths = [number], self.values[_WIDTHS][1:] if len(loops) > 1 else ()
        for width in reversed(widths):
            places[:1] = places[0].op("udiv", width), places[0].op("urem", width)
        self.values[loops[0].body.block.args[0]] = places[0]
        with ExitStack() as trips:
            for (loop, nested), place, width in zip(itertools.pairwise(loops), places[1:], widths):
                self.block(loop.body.block, [nested])
                each = self.code.range(place, self.index(nested.count), width)
                self.values[nested.body.block.args[0]] = trips.enter_context(each)
            self.block(loops[-1].body.block)


def _only_loop(op: upstream.ForallOp) -> upstream.ForallOp | None:
    """The parallel loop inside, if all else only works out its tile."""
    computing = [
        each
        for each in op.body.block.ops
        if not isinstance(
            each, (*_ON_INDICES, arith.ConstantOp, memref.SubviewOp, routine.ThreadsOp, scf.YieldOp)
        )
    ]
    return computing[0] if len(computing) == 1 and isinstance(computing[0], upstream.ForallOp) else None


def _changes_only_some(write: vector.TransferWriteOp) -> bool:
    """Whether it is `x = where(mask, new, x)`, which need not touch the lines in which nothing changes."""
    choice, block = write.vector.owner, write.parent
    if not isinstance(choice, upstream.SelectOp) or not isinstance(choice.condition.type, VectorType):
        return False
    old = choice.if_false.owner
    if not isinstance(old, vector.TransferReadOp) or block is None or old.parent is not block:
        return False
    places = [(each.source, tuple(each.indices), each.permutation_map) for each in (old, write)]
    writes = [op for op in walk(block) if isinstance(op, vector.TransferWriteOp | memref.StoreOp)]
    return places[0] == places[1] and writes == [write]


def _is_only_written(buffer: SSAValue) -> bool:
    return all(
        _is_only_written(op.result)
        if isinstance(op, memref.SubviewOp)
        else isinstance(op, vector.TransferWriteOp)
        for op in (use.operation for use in buffer.uses)
    )


def _next_tile(read: vector.TransferReadOp) -> tuple[memref.SubviewOp, int] | None:
    """The tile, and the dimension along which another follows, if this is its second reading.

    The first waits for memory. The second finds the tile in cache, so memory is free to fetch the next.
    """
    window, loop = read.source.owner, read.parent_op()
    # Out of address order, it only upsets the hardware's own.
    if loop is None or kernel.LANES not in loop.attributes:
        return None
    if not isinstance(window, memref.SubviewOp) or window.parent is None:
        return None
    root = window.source
    while isinstance(root.owner, memref.SubviewOp):
        root = root.owner.source
    cut = [number for number, offset in enumerate(kernel.window_of(window)[0]) if not isinstance(offset, int)]
    readers = {use.operation for use in read.source.uses if isinstance(use.operation, vector.TransferReadOp)}
    if not cut or len(readers) < 2 or not isinstance(root.owner, memref.ReinterpretCastOp):
        return None
    _, second = itertools.islice((op for op in walk(window.parent) if op in readers), 2)
    return (window, cut[0]) if second is read else None
