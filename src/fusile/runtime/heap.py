"""How lists, dicts, sets, strings and instances lie in memory while a program runs. See docs/objects.md."""

import enum

import numpy as np

from fusile.runtime.layouts import INT, POINTER, WORD, Layout


class Tag(enum.IntEnum):
    """What a cell holds. From `OPAQUE` on, that is a counted reference to an object with the same tag."""

    ABSENT = 0
    NONE = 1
    BOOL = 2
    INT = 3
    FLOAT = 4
    SCALAR = 5  # NumPy's, in the order of `SCALARS`
    NAN = 29  # a float that Python has made, by its address: containers find a NaN by its identity alone
    NAN64 = 30  # likewise a `np.float64`
    UNKNOWN = 31  # only Python can say
    OPAQUE = 32
    COMPLEX = 33
    COMPLEX128 = 34
    ARRAY = 35
    GENERATOR = 36  # NumPy's, of random numbers
    RANDOM_STATE = 37
    STR = 38
    BYTES = 39
    TUPLE = 40
    LIST = 41
    DEQUE = 42
    SET = 43
    DICT = 44
    DEFAULTDICT = 45
    COUNTER = 46
    CLASS = 47  # the program's own classes, in the order of its signature


SCALARS = tuple(map(np.dtype, ["i8", "i4", "i2", "i1", "u4", "u2", "u1", "?", "u8", "f8", "f4", "f2", "c8"]))
FLOAT64_TAG = Tag.SCALAR + SCALARS.index(np.dtype("f8"))
LARGEST_INT = 2**60  # a larger one is opaque

# What a routine gives in place of its result.
FAILED = -1  # an exception is set
DECLINED = -2  # it has done nothing, and Python must take over

# `mark` is a key's hash, or says how many of an instance's fields had been assigned before this one.
CELL = Layout(tag=INT, mark=INT, bits=WORD)

IN_PLACE = -1  # as a length: there are no cells, and the origin is read and written instead
FROZEN = -(2**62)  # as `uses`: the program has read the origin on entry, so it must not change it

_OBJECT = {
    "references": WORD,
    "tag": INT,
    "size": INT,  # of the allocation, in units of `GRAIN`
    "length": WORD,
    "items": POINTER,
    "room": WORD,  # for so many items; of a text, the logarithm of the bytes in a character
    "storage": POINTER,  # the object that holds the items, unless they follow this header
    "origin": POINTER,  # the Python object that this stands for, if there is one yet
    "uses": WORD,  # made in place; of an instance, the fields assigned; of a text, its hash
}
OBJECT = Layout(**_OBJECT)
# Of a deque, a set or a dict. The items of the last two are pairs of cells, in the order of insertion.
COLLECTION = Layout(
    **_OBJECT,
    extra=WORD,  # a deque's `maxlen` or -1, or the object that is a defaultdict's factory
    used=WORD,  # pairs, counting those that have been removed
    table=POINTER,  # the object that holds the hash table
    mask=WORD,
    saved=WORD,  # of a set, the pairs that its origin has; of a dict, a `Change`
)
# Of a string that has an origin. `next` is null if it is among the known objects instead.
TEXT = Layout(**_OBJECT, previous=POINTER, next=POINTER)
# Of a tuple that has an origin, but is not among the known objects. It has no use for these two words.
_LINKS = {"room": "previous", "uses": "next"}
TUPLE = Layout(
    **{_LINKS.get(name, name): POINTER if name in _LINKS else kind for name, kind in _OBJECT.items()}
)
# The extents and the strides follow, which makes the words of a `signature.ArrayResult`.
ARRAY = Layout(**_OBJECT, form=WORD, owner=WORD, whole=WORD, data=POINTER, shape=WORD)
GRAIN = 16

# The items of a generator, while the call holds its lock: NumPy's `bitgen_t`.
_BIT_GENERATOR = dict.fromkeys(["state", "next_uint64", "next_uint32", "next_double", "next_raw"], POINTER)
BIT_GENERATOR = Layout(**_BIT_GENERATOR)
LEGACY_GENERATOR = Layout(**_BIT_GENERATOR, itself=POINTER, has_spare=INT, unused=INT, spare=WORD)
BINOMIAL_WORDS = 32  # more than NumPy needs for what it remembers of the last binomial


class Change(enum.IntEnum):
    NOTHING = 0
    STORED = 1
    REMOVED = 2


def array_form(number: int, rank: int, writeable: bool) -> int:
    """The `form` word of an array on the heap. `number` is `dtype.num`."""
    return number | rank << 8 | writeable << 16


HEAP = Layout(
    call=POINTER,
    box=POINTER,  # these three are for the dispatcher, which is not linked with the routines
    settle=POINTER,
    close=POINTER,
    mirrors=POINTER,  # a list of the objects that have both cells and an origin
    borrowed=POINTER,  # a list that keeps alive what has been read in place
    patience=WORD,  # for how many nanoseconds a poll may put off writing the mirrors back
    known=POINTER,  # a hash table of the objects that have an origin
    texts=POINTER,  # the head of a ring of the other strings that have one
    tuples=POINTER,  # and of the other tuples
    known_count=WORD,
    known_mask=WORD,
    fresh=POINTER,
    fresh_end=POINTER,
    chunk_bytes=WORD,
    result_tag=WORD,  # these two are a cell
    result_bits=WORD,
    characters=POINTER,  # the strings of one character that have been needed
    float_type=POINTER,  # these three are for programs, which are not linked with the environment
    int_type=POINTER,
    complex_type=POINTER,
    pair=POINTER,  # the complex number that was last read in place
    distributions=POINTER,  # NumPy's functions, in the order of `randomness.DISTRIBUTIONS`
    binomial=POINTER,
    free=POINTER,  # the first of the lists of free allocations, by size
)

# One of `Signature.classes`.
CLASS = Layout(slot=WORD, fields=POINTER, field_count=WORD, methods=POINTER, is_tuple=WORD, is_key=WORD)

# The Python objects that the routines use, as `heap_library.py` describes them.
_NAMES = "types dtypes numbered_dtypes exception no_memory blank refill insert append maxlen"
_NAMES += " default_factory hold let_go distributions namespace"
NAMES = Layout(**dict.fromkeys(_NAMES.split(), POINTER))
