"""Draws from the user's own generators, in place."""

from collections.abc import Callable

from fusile.lowlevel.code import F64, I32, I64, Value
from fusile.runtime.heap import BINOMIAL_WORDS, FAILED, IN_PLACE, LEGACY_GENERATOR, Tag
from fusile.runtime.layouts import BYTES_DATA_OFFSET
from fusile.runtime.native import cpython as py
from fusile.runtime.native.heap.routines import Heap, between, cell_at, names, routine, tag_of, thing
from fusile.runtime.native.records import Record, as_pointer, leave_if, return_if

# Of the Mersenne Twister. A `random.Random` has the index of its next word, and then the words.
_WORDS, _MIDDLE, _TWIST, _TOP_BIT = 624, 397, 0x9908B0DF, 1 << 31


def is_generator(tag: Value) -> Value:
    return between(tag, Tag.GENERATOR, Tag.RANDOM_STATE)


def _try_to_hold(h: Heap, source: Record, *, waits: bool) -> None:
    flag = h.python("PyBool_FromLong", h.code.word(waits))
    found = py.call_python(names(h.code).hold, source.origin, flag)
    py.decref(flag)
    return_if(found.eq(0), FAILED)
    source.items = as_pointer(h.code.call("PyLong_AsLongLong", I64, found))
    py.decref(found)


@routine
def hold(h: Heap, source: Record) -> None:
    """Take a generator's lock, until the heap next settles. No thread waits while it holds another."""
    code, mirrors = h.code, thing(h.mirrors)
    h.lock()
    with code.when(h.binomial.eq(0)):
        h.binomial = h.made("zeroed", 8 * BINOMIAL_WORDS).items
        h.distributions = names(code).distributions.at(BYTES_DATA_OFFSET)
    h.must("append", mirrors, tag_of(source), source)
    _try_to_hold(h, source, waits=False)
    with code.when(source.items.eq(0)):
        with code.range(0, mirrors.length) as index, code.when(is_generator(tag_of(cell_at(mirrors, index)))):
            h.must("let_go", cell_at(mirrors, index).bits)
        _try_to_hold(h, source, waits=True)
    source.length = 0


@routine
def let_go(h: Heap, source: Record) -> None:
    return_if(source.length.eq(IN_PLACE), 0)
    source.length = IN_PLACE
    result = py.call_python(names(h.code).let_go, source.origin)
    return_if(result.eq(0), FAILED)
    py.decref(result)


def uniform(bit_generator: Value) -> Value:
    bits = Record(LEGACY_GENERATOR, bit_generator)
    return bit_generator.code.call_pointer(bits.next_double, F64, bits.state)


@routine
def legacy_normal(h: Heap, address: Value) -> None:
    """The bits of a normal draw, by Marsaglia's polar method. That makes two, and the generator keeps one."""
    code, bits = h.code, Record(LEGACY_GENERATOR, as_pointer(address))
    with code.when(bits.has_spare.ne(0)):
        spare, bits.spare, bits.has_spare = bits.spare, 0, 0
        code.ret(spare)
    with code.forever() as inside:
        x, y = (2.0 * uniform(bits.pointer) - 1.0 for _ in range(2))
        square = x * x + y * y
        leave_if((square < 1.0) & square.ne(0.0), inside)
    factor = (-2.0 * code.call("log", F64, square) / square).intrinsic("sqrt")
    bits.spare, bits.has_spare = (factor * x).cast("bitcast", I64), 1
    code.ret((factor * y).cast("bitcast", I64))


def _word_at(state: Value, index: Value | int) -> Value:
    return state.at(index + 1, I32)


@routine
def twist(h: Heap, address: Value) -> None:
    code, state = h.code, as_pointer(address)
    turn = _WORDS - _MIDDLE
    for start, stop, to_next, to_far in (
        (0, turn, 1, _MIDDLE),
        (turn, _WORDS - 1, 1, -turn),
        (_WORDS - 1, _WORDS, 1 - _WORDS, -turn),
    ):
        with code.range(start, stop) as index:
            own, following, far = (_word_at(state, index + step).load(I32) for step in (0, to_next, to_far))
            joined = (own & _TOP_BIT) | (following & (_TOP_BIT - 1))
            _word_at(state, index).store(far ^ joined.op("lshr", 1) ^ (-(joined & 1) & _TWIST))
    state.store(code.const(I32, 0))


def twisted_word(state: Value, refill: Callable[[Value], object]) -> Value:
    """The next 32 bits of a `random.Random`. The caller has the GIL, which is that generator's lock."""
    with state.code.when(state.load(I32) >= _WORDS, likely=False):
        refill(state)
    index = state.load(I32)
    state.store(index + 1)
    word = _word_at(state, index.cast("zext", I64)).load(I32)
    word ^= word.op("lshr", 11)
    word ^= (word << 7) & 0x9D2C5680
    word ^= (word << 15) & 0xEFC60000
    return (word ^ word.op("lshr", 18)).cast("zext", I64)
