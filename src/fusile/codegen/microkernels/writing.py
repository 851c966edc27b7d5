"""Small idioms that the generators share."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from fusile.lowlevel.code import I1, I8, I32, I64, PTR, VOID, Code, Type, Value


def function(
    module: Any, name: str, result: Type, pointers: int, integers: int, *, exported: bool = True
) -> Code:
    """Start a function that takes some pointers and then some 64-bit integers."""
    return Code(module, name, result, [PTR] * pointers + [I64] * integers, exported=exported)


def compile_hastily(code: Code) -> None:
    """Spare LLVM most of its time on a function that only does the bookkeeping around loops elsewhere."""
    code.function.attributes.add("noinline")
    code.function.attributes.add("optnone")


def call(code: Code, name: str, result: Type, *arguments: Value | int) -> Value:
    return code.call(name, result, *map(code.word, arguments))


@contextmanager
def while_(code: Code, condition: Callable[[], Value]) -> Iterator[None]:
    with code.forever() as after:
        with code.when(~condition()):
            code.jump(after)
        yield


def quotient(dividend: Value, divisor: Value | int) -> Value:
    return dividend.op("udiv", divisor)


def remainder(dividend: Value, divisor: Value | int) -> Value:
    return dividend.op("urem", divisor)


def ceiling_quotient(dividend: Value, divisor: Value | int) -> Value:
    return quotient(dividend + divisor - 1, divisor)


def round_down(value: Value, multiple: Value | int) -> Value:
    return quotient(value, multiple) * multiple


def round_up(value: Value, multiple: Value | int) -> Value:
    return ceiling_quotient(value, multiple) * multiple


def even_share(extent: Value, limit: Value | int, multiple: Value | int) -> Value:
    """The size of the fewest equal blocks of at most `limit` that cover `extent`: none is a sliver."""
    return round_up(ceiling_quotient(extent, ceiling_quotient(extent, limit)), multiple)


def choose(condition: Value, if_true: Value | int, if_false: Value | int) -> Value:
    return condition.select(condition.code.word(if_true), condition.code.word(if_false))


def magnitude(value: Value) -> Value:
    return value.max(-value)


def concatenate(pieces: Sequence[Value]) -> Value:
    """Join a power of two of scalars or equal vectors."""
    if len(pieces) == 1:
        return pieces[0]
    middle = len(pieces) // 2
    low, high = concatenate(pieces[:middle]), concatenate(pieces[middle:])
    if low.lanes == 1:
        return low.splat(2).with_lane(1, high)
    return low.shuffle(range(2 * low.lanes), high)


def prefetch(address: Value, *, near: bool = True) -> None:
    """Ask for a cache line, into L1 or else L2. Any address will do: a prefetch never faults."""
    code = address.code
    read, data, locality = (code.const(I32, number) for number in (0, 1, 3 if near else 2))
    code.call("llvm.prefetch.p0", VOID, address, read, locality, data)


def zero_rows(matrix: Value, rows: Value, columns: Value, row_stride: Value, element_bytes: int) -> None:
    code = matrix.code
    with code.range(0, rows) as row:
        start = matrix.at(row * row_stride * element_bytes)
        code.call(
            "llvm.memset.p0.i64", VOID, start, code.const(I8, 0), columns * element_bytes, code.const(I1, 0)
        )
