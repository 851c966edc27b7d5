"""Hashing and equality of keys. Keys that are equal in Python are equal here, whatever their types."""

import numpy as np

from fusile.lowlevel.code import F32, F64, I32, I64, Value
from fusile.runtime.heap import DECLINED, SCALARS, Tag
from fusile.runtime.native import cpython as py
from fusile.runtime.native.heap.memory import class_of, is_tuple
from fusile.runtime.native.heap.routines import (
    Heap,
    between,
    cell_at,
    contents,
    routine,
    thing,
    type_for,
    with_python,
)
from fusile.runtime.native.records import Record, return_if

_UINT64, _FLOAT32 = (Tag.SCALAR + SCALARS.index(np.dtype(name)) for name in ("u8", "f4"))
_GOLDEN = 0x9E3779B97F4A7C15
_DEEPEST = 32


def mixed(word: Value) -> Value:
    """31 bits, each of which depends on the whole word."""
    product = word * _GOLDEN
    return ((product ^ product.op("lshr", 32)) * _GOLDEN).op("lshr", 33)


def is_integer(tag: Value) -> Value:
    return between(tag, Tag.BOOL, _UINT64 - 1) & tag.ne(Tag.FLOAT)


def _canonical(h: Heap, tag: Value, bits: Value) -> tuple[Value, Value]:
    """A number as a Python int if it is whole, and otherwise as a float. Other keys stay as they are."""
    code = h.code
    kind, word = code.variable(is_integer(tag).select(Tag.INT, tag)), code.variable(bits)
    with code.when(tag.eq(Tag.FLOAT) | between(tag, _UINT64, Tag.NAN - 1), likely=False):
        return_if((tag > _FLOAT32) | (tag.eq(_UINT64) & (bits < 0)), DECLINED)
        single = bits.cast("trunc", I32).cast("bitcast", F32).cast("fpext", F64)
        real = tag.eq(_FLOAT32).select(single, bits.cast("bitcast", F64))
        return_if(tag.ne(_UINT64) & real.ne(real), DECLINED)  # this NaN has no identity yet
        whole = (real.intrinsic("fabs") < 2.0**63).select(real, 0.5).cast("fptosi", I64)
        is_whole = whole.cast("sitofp", F64).eq(real)
        kind.set((is_whole | tag.eq(_UINT64)).select(code.word(Tag.INT), Tag.FLOAT))
        word.set(tag.eq(_UINT64).select(bits, is_whole.select(whole, real.cast("bitcast", I64))))
    return kind.get(), word.get()


@routine
def hash_of(h: Heap, tag: Value, bits: Value, depth: Value) -> None:
    code = h.code
    kind, word = _canonical(h, tag, bits)
    return_if(kind < Tag.OPAQUE, mixed(word))
    key = thing(bits)
    with code.when(between(tag, Tag.STR, Tag.BYTES)):
        code.ret(h.run("hash_of_text", key))
    with code.when(tag >= Tag.CLASS):
        return_if(class_of(h, tag).is_key.eq(0), DECLINED)
    with code.when(is_tuple(h, tag)):
        return_if(depth > _DEEPEST, DECLINED)
        h.must("mirror", key)
        total = code.variable(key.length)
        with code.range(0, key.length) as index:
            inner, payload = contents(cell_at(key, index))
            own = code.variable(mixed(payload))
            with code.when(~is_integer(inner)):
                own.set(h.must("hash_of", inner, payload, depth + 1))
            total.set((total.get() + own.get()) * _GOLDEN)
        code.ret(mixed(total.get()))
    return_if((tag < Tag.CLASS) & tag.ne(Tag.OPAQUE), DECLINED)
    with code.when(with_python(tag.eq(Tag.OPAQUE))):
        actual, plain = Record(py.TYPE, py.type_of(key.origin)), Record(py.TYPE, type_for(tag))
        return_if(actual.compare.ne(plain.compare), DECLINED)
    code.ret(mixed(bits))


@routine
def is_same_key(h: Heap, tag: Value, bits: Value, other_tag: Value, other_bits: Value) -> None:
    """Whether two keys are equal. Both must have been hashed, which gives tuples their cells."""
    code = h.code
    (kind, word), (other_kind, other_word) = _canonical(h, tag, bits), _canonical(h, other_tag, other_bits)
    return_if(kind.eq(other_kind) & word.eq(other_word), 1)
    return_if((kind < Tag.STR) | (other_kind < Tag.STR), 0)
    first, second = thing(bits), thing(other_bits)
    return_if(first.length.ne(second.length), 0)
    with code.when((kind <= Tag.BYTES) & kind.eq(other_kind)):
        code.ret(h.run("is_same_text", first, second))
    return_if(~(is_tuple(h, kind) & is_tuple(h, other_kind)), 0)
    with code.range(0, first.length) as index:
        left, right = contents(cell_at(first, index)), contents(cell_at(second, index))
        with code.when(left[0].ne(right[0]) | left[1].ne(right[1])):
            return_if(h.run("is_same_key", *left, *right).ne(1), 0)
    code.ret(1)
