"""Loads and stores of scalars and vectors: contiguous, reversed, strided, gathered, and cut short."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import NamedTuple, TypeAlias

from fusile.codegen import math
from fusile.codegen.math import Complex, Number
from fusile.lowlevel.code import I1, I8, I32, I64, VOID, Code, Type, Value, suffix, vector
from fusile.lowlevel.machines import CACHE_LINE, Machine
from fusile.operations import BOOL, DType

Word: TypeAlias = Value | int


class Buffer(NamedTuple):
    owner: Value
    whole: Value
    pointer: Value


def stored_type(dtype: DType) -> Type:
    """Of one element in memory, or of one part of a complex element."""
    return I8 if dtype == BOOL else math.register_type(dtype)


def parts_of(number: Number) -> list[Value]:
    return list(number) if isinstance(number, Complex) else [number]


def from_parts(parts: list[Value]) -> Number:
    return Complex(*parts) if len(parts) == 2 else parts[0]


def part_count(dtype: DType) -> int:
    return 2 if dtype.kind == "c" else 1


def element_at(pointer: Value, offset: Word, dtype: DType) -> Value:
    return pointer.at(offset * part_count(dtype) if dtype.kind == "c" else offset, stored_type(dtype))


def lane_numbers(code: Code, lanes: int, element: Type = I64) -> Value:
    return code.constants(element, range(lanes))


def first_lanes(count: Value, lanes: int, element: Type = I32) -> Value:
    """A mask of `count` lanes. Comparing in the data's own width saves converting it."""
    narrow = count if element == I64 else count.cast("trunc", element)
    return lane_numbers(count.code, lanes, element) < narrow.splat(lanes)


def _registers(parts: list[Value], dtype: DType) -> Number:
    return parts[0].ne(0) if dtype == BOOL else from_parts(parts)


def _stored(number: Number, dtype: DType) -> list[Value]:
    return [part.cast("zext", I8) if dtype == BOOL else part for part in parts_of(number)]


def load(pointer: Value, dtype: DType) -> Number:
    kind = stored_type(dtype)
    return _registers(
        [(pointer.at(part, kind) if part else pointer).load(kind) for part in range(part_count(dtype))], dtype
    )


def store(pointer: Value, number: Number, dtype: DType) -> None:
    for place, part in enumerate(_stored(number, dtype)):
        (pointer.at(place, part.type) if place else pointer).store(part)


@contextmanager
def in_class(code: Code, number: int | None) -> Iterator[None]:
    """Puts the accesses written meanwhile in an alias class, by LLVM's type-based alias analysis.

    Each function has classes of its own, which say nothing about those of one that LLVM inlines.
    """
    instructions = code.current.instructions
    first = len(instructions)
    yield
    if number is not None:
        node, label = code.module.metadata, code.module.label
        kind = node(label(f"class {number}"), node(label(f"arrays of {code.function.name}")), "i64 0")
        for instruction in instructions[first:]:
            if instruction.opcode in ("load", "store"):
                instruction.annotate("tbaa", node(kind, kind, "i64 0"))


def prefetch(pointer: Value, size: int) -> None:
    """Fetches these bytes into the second-level cache. It never faults."""
    code = pointer.code
    for offset in range(0, size, CACHE_LINE):
        code.call(
            "llvm.prefetch.p0", VOID, pointer.at(offset), *(code.const(I32, each) for each in (0, 2, 1))
        )


def store_or_stream(pointer: Value, number: Number, dtype: DType, streams: Value, alignment: int) -> None:
    """A streaming store skips the cache, and so does not first read the line that it overwrites."""
    code, (run,) = pointer.code, _stored(number, dtype)
    with code.either(streams) as (past_the_cache, through_it):
        with past_the_cache:
            pointer.store(run, alignment)
            code.last.annotate("nontemporal", code.module.metadata("i32 1"))
        with through_it:
            pointer.store(run, dtype.itemsize)


def _store_prefix(pointer: Value, run: Value, count: Value, least: int, align: int) -> None:
    """Stores `count` lanes in pieces of powers of two. Masked stores are slow on AMD, and absent on Arm."""
    code = pointer.code
    with code.either(count.eq(run.lanes)) as (whole, part):
        with whole:
            pointer.store(run, align)
        with part:
            while (half := run.lanes // 2) >= least:
                low, high, taken = run.shuffle(range(half)), run.shuffle(range(half, 2 * half)), count & half
                with code.when(taken.ne(0)):
                    pointer.store(low, align)
                pointer, run = pointer.at(taken, run.element), taken.ne(0).select(high, low)


class Vectors:
    """Moves vectors of `lanes` elements. With `active`, only that many lanes touch memory."""

    def __init__(self, code: Code, machine: Machine, lanes: int, active: Value | None) -> None:
        self.code, self.machine, self.lanes, self.active = code, machine, lanes, active

    def _has_masks(self, dtype: DType) -> bool:
        wide = dtype.itemsize // part_count(dtype) >= 4
        return "avx512bw" in self.machine.features or (wide and "avx" in self.machine.features)

    def _mask(self, dtype: DType) -> Value:
        assert self.active is not None
        parts = part_count(dtype)
        return first_lanes(
            self.active * parts, self.lanes * parts, I64 if dtype.itemsize == 8 * parts else I32
        )

    def load(self, pointer: Value, stride: Word, dtype: DType) -> Number:
        code, lanes, parts = self.code, self.lanes, part_count(dtype)
        kind, align = vector(stored_type(dtype), lanes * parts), dtype.itemsize // parts
        order = range(lanes)
        if stride == 1 and self.active is None:
            run = pointer.load(kind, align)
        elif stride == 1 and self._has_masks(dtype):
            run = code.call(
                f"llvm.masked.load.{suffix(kind)}.p0",
                kind,
                pointer,
                code.const(I32, align),
                self._mask(dtype),
                code.const(kind, 0),
            )
        elif stride == -1 and self.active is None:
            run, order = element_at(pointer, 1 - lanes, dtype).load(kind, align), order[::-1]
        else:
            return self._by_lane(lambda lane: element_at(pointer, lane * stride, dtype), dtype)
        if parts == 1 and order.step == 1:
            return _registers([run], dtype)
        return _registers(
            [run.shuffle([parts * lane + part for lane in order]) for part in range(parts)], dtype
        )

    def gather(self, table: Value, offsets: Value, dtype: DType) -> Number:
        """Lane by lane: on most CPUs that is no slower than the gather instruction."""
        return self._by_lane(lambda lane: element_at(table, offsets.lane(lane), dtype), dtype)

    def _by_lane(self, address: Callable[[Value], Value], dtype: DType) -> Number:
        code, kind = self.code, stored_type(dtype)
        if self.active is not None and self.lanes > 8:
            slots = [code.stack(kind, self.lanes, 64) for _ in range(part_count(dtype))]
            for slot in slots:
                slot.store(code.const(vector(kind, self.lanes), 0))
            with code.range(0, self.active) as lane:
                for part, slot in enumerate(slots):
                    slot.at(lane, kind).store(address(lane).at(part, kind).load(kind))
            return _registers([slot.load(vector(kind, self.lanes)) for slot in slots], dtype)
        parts = [code.undefined(vector(kind, self.lanes))] * part_count(dtype)
        for number in range(self.lanes):
            # An idle lane repeats the last active one, which needs no branch.
            pointer = address(
                code.word(number) if self.active is None or not number else (self.active - 1).min(number)
            )
            parts = [
                each.with_lane(number, pointer.at(part, kind).load(kind)) for part, each in enumerate(parts)
            ]
        return _registers(parts, dtype)

    def store_where(self, mask: Value, pointer: Value, number: Number, dtype: DType) -> None:
        """A masked store. It would fetch its line even with no lane on, so it then goes to the stack."""
        (run,), code = _stored(number, dtype), self.code
        mask = mask if self.active is None else mask & self._mask(dtype)
        has_any = code.call(f"llvm.vector.reduce.or.{suffix(mask.type)}", I1, mask)
        pointer = has_any.select(pointer, code.stack(stored_type(dtype), self.lanes, 64))
        align = code.const(I32, dtype.itemsize)
        code.call(f"llvm.masked.store.{suffix(run.type)}.p0", VOID, run, pointer, align, mask)

    def store(self, pointer: Value, stride: Word, number: Number, dtype: DType) -> None:
        code, lanes, parts = self.code, self.lanes, _stored(number, dtype)
        kind, align = stored_type(dtype), dtype.itemsize // len(parts)
        if stride == 1:
            interleaved = [lane + half for lane in range(lanes) for half in (0, lanes)]
            run = parts[0] if len(parts) == 1 else parts[0].shuffle(interleaved, parts[1])
            if self.active is None:
                pointer.store(run, align)
            elif "avx512bw" in self.machine.features:
                code.call(
                    f"llvm.masked.store.{suffix(run.type)}.p0",
                    VOID,
                    run,
                    pointer,
                    code.const(I32, align),
                    self._mask(dtype),
                )
            else:
                _store_prefix(pointer, run, self.active * len(parts), len(parts), align)
        elif self.active is None:
            for lane in range(lanes):
                for place, part in enumerate(parts):
                    element_at(pointer, stride * lane, dtype).at(place, kind).store(part.lane(lane))
        else:
            slots = [code.stack(kind, lanes, 64) for _ in parts]
            for slot, part in zip(slots, parts):
                slot.store(part)
            with code.range(0, self.active) as position:
                for place, slot in enumerate(slots):
                    element_at(pointer, position * stride, dtype).at(place, kind).store(
                        slot.at(position, kind).load(kind)
                    )
