"""The `heap` dialect: lists, dicts, sets, strings and instances. See docs/objects.md.

An object is a buffer of dtype `object`, so it passes through jumps and calls, and is counted, as an array is.
What an object holds is in *cells*, each a tag and a word of bits:

    %tag, %bits = heap.call "item", (%list, %i)
    array.check %tag == FLOAT
    %x = heap.take %bits, %list -> float64
"""

import enum
from typing import NamedTuple

import numpy as np
from xdsl.ir import Attribute, Dialect, SSAValue
from xdsl.irdl import irdl_op_definition

from fusile.dialects.array import BufferType, Scalar, ScalarType
from fusile.dialects.forms import FormOp
from fusile.operations import FLOAT32, FLOAT64, INT64
from fusile.runtime.randomness import DISTRIBUTIONS

OBJECT = BufferType.of(np.dtype(object))
WORD = ScalarType.of(INT64)
BORROWED = "borrowed"  # an attribute of `take`: its holder keeps it alive, so it is not counted
FROM_PYTHON = "from_python"  # an attribute of `call`: the list is likely to be read in place
# An attribute of "set_item": the old item is likely a number, so it is neither read nor released.
# If it is an object after all, that stays alive until the call ends.
OVER_NUMBER = "over_number"
ADOPTS = "adopts"  # an attribute of `call`: the time that it takes to bring Python's objects onto the heap


class Gives(enum.Enum):
    COUNT = (WORD,)  # or a status, which is negative if the routine has declined
    CELL = (WORD, WORD)
    REFERENCE = (OBJECT,)
    DOUBLE = (ScalarType.of(FLOAT64),)
    SINGLE = (ScalarType.of(FLOAT32),)


def _rows(gives: Gives, names: str) -> dict[str, Gives]:
    return dict.fromkeys(names.split(), gives)


# They are in `runtime/native/heap`. Those that may change an object that exists are `CHANGING`.
CHANGING = "set_item set_field append append_item insert delete swap splice store remove clear"
_BY_LETTER = {"d": Gives.DOUBLE, "f": Gives.SINGLE, "q": Gives.COUNT}
# These take a generator of random numbers.
DRAWS = {
    **{name: _BY_LETTER[signature[0]] for name, signature in DISTRIBUTIONS.items()},
    **_rows(Gives.DOUBLE, "uniform legacy_normal"),
    **_rows(Gives.COUNT, "twisted_word"),
}
ROUTINES = {
    **DRAWS,
    **_rows(Gives.REFERENCE, "given new part repeat text_of text_part repeat_text recased concatenate call"),
    **_rows(Gives.CELL, "item field find entry"),
    **_rows(Gives.COUNT, f"length may_change order character freeze is_exposed is_same_tuple {CHANGING}"),
}
DROPPING = frozenset([*CHANGING.split(), "call"])  # they may let go of what an object holds


def is_object(value: SSAValue) -> bool:
    return value.type == OBJECT


class Call(NamedTuple):
    routine: str
    operands: tuple[Scalar, ...]  # each goes as one word; an object is only lent


@irdl_op_definition
class CallOp(FormOp[Call]):
    """One of the `ROUTINES`. It may raise, if only for lack of memory."""

    name = "heap.call"

    @classmethod
    def to(cls, routine: str, *operands: Scalar) -> "CallOp":
        results: tuple[Attribute, ...] = ROUTINES[routine].value
        return cls.of(routine, operands, results=results)


class Take(NamedTuple):
    bits: Scalar
    holder: SSAValue


@irdl_op_definition
class TakeOp(FormOp[Take]):
    """The bits of the holder's cell that has just been read, as a number, an object or an array's memory."""

    name = "heap.take"


class Word(NamedTuple):
    owner: Scalar  # an object, or the bits of a cell that holds one
    offset: int


@irdl_op_definition
class WordOp(FormOp[Word]):
    """A word of an object's header that never changes. At offset -1 it is the object's own address."""

    name = "heap.word"


class Keep(NamedTuple):
    buffer: SSAValue
    words: tuple[Scalar, ...]  # the array's form, extents and strides


@irdl_op_definition
class KeepOp(FormOp[Keep]):
    """An object that holds an array."""

    name = "heap.keep"


OPERATIONS = (CallOp, TakeOp, WordOp, KeepOp)
Heap = Dialect("heap", list(OPERATIONS))
