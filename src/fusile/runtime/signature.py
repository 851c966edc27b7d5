"""What a compiled program assumes of a call, and how its results become Python objects.

All of this is plain data, so it is stored in the code cache beside the machine code.

A program's inputs form a list of *slots*. Each slot names where its object comes from and a guard
that the object must pass. Numbers and arrays are then flattened, in slot order, into 64-bit *words*.
Results come back as words too, and an `Exit` says how to box them.
"""

import enum
import itertools
from collections.abc import Iterable
from types import EllipsisType
from typing import Any, TypeAlias

import numpy as np

from fusile.runtime.frozen import frozen

TINY_EXTENT = 8  # an extent up to this becomes a constant of the program, so that its loops unroll

# Sources. `parent` is an earlier slot.


@frozen
class Callee:
    """The function that was decorated."""


@frozen
class Argument:
    """An argument of the call. Positional ones come first, and then the values of the keywords."""

    position: int


@frozen
class Global:
    """A global of the function in `parent`, or else a built-in."""

    parent: int
    name: str


@frozen
class Attribute:
    """An attribute of the object in `parent`, if reading it runs no user code: see `plain_attribute`."""

    parent: int
    name: str


@frozen
class Item:
    """An item of an exact tuple, list or dict, or `row[...]` of a record."""

    parent: int
    key: int | str | EllipsisType


@frozen
class Cell:
    """The contents of a cell, in the tuple of cells in `parent`."""

    parent: int
    position: int


@frozen
class Inherited:
    """What the class in `parent`, or one of its bases, defines under this name. No descriptor is called."""

    parent: int
    name: str


@frozen
class First:
    """The first item of a container, or with `value`, what a dict has for that."""

    parent: int
    value: bool = False


@frozen
class Keys:
    """The keys of the dict in `parent`, as a tuple."""

    parent: int


@frozen
class Namespace:
    """An object whose attributes are the globals of the function in `parent`."""

    parent: int


@frozen
class Inner:
    """A new function of one of the code objects inside that of the function in `parent`."""

    parent: int
    number: int


@frozen
class Made:
    """`module.maker(parent, name)`, for a function of Fusile's.

    It may keep its result as the attribute `name`.
    """

    parent: int
    module: str
    maker: str
    name: str


@frozen
class Called:
    """What the function in `parent`, one of Fusile's, returns when it is called with no arguments."""

    parent: int


@frozen
class Again:
    """The object in `parent` itself, for another guard."""

    parent: int


@frozen
class Address:
    """The address that the `ctypes` function in `parent` has when the program is loaded.

    That slot's guard is `Same`, so the address holds.
    """

    parent: int


@frozen
class Given:
    """A constant of the program."""

    value: Any


@frozen
class Named:
    """What a module has under a dotted name when the program is loaded."""

    module: str
    name: str


Derived: TypeAlias = (
    Global | Attribute | Item | Cell | Inherited | First | Keys | Namespace | Inner | Made | Called | Again
)
Source: TypeAlias = Callee | Argument | Derived | Address | Given | Named

# Guards. A source that cannot be read fails every guard but `Missing`.


@frozen
class Anything:
    pass


@frozen
class Missing:
    pass


@frozen
class Same:
    """The very object that had this `fingerprint` when the program was loaded."""

    fingerprint: str


@frozen
class Equal:
    """An immutable value of exactly this type that equals this one; floats and complex bit for bit."""

    value: Any


@frozen
class Instance:
    """An object of exactly the type with this `fingerprint`, and for containers, of this length."""

    fingerprint: str
    length: int | None = None
    plain_setter: bool = False  # its type has no `__setattr__` of its own


@frozen
class Function:
    """A plain Python function whose code has this `fingerprint`."""

    fingerprint: str


@frozen
class Alias:
    """The very object that an earlier slot has."""

    slot: int


@frozen
class Number:
    """A NumPy scalar of this dtype or, if `python`, exactly a bool, int (within int64), float or complex.

    Takes one word, or two for complex128, with the value's bytes at the start.
    """

    dtype: np.dtype[Any]
    python: bool


@frozen
class Origin:
    """Any object. Takes one word: its address."""


class Stride(enum.IntEnum):
    DENSE = 0  # the next inner axis's stride times its extent; the item size if innermost
    FREE = 1  # a non-zero multiple of the item size, no smaller in magnitude than the next inner one
    ZERO = 2  # broadcast; skipped when looking for the next inner axis


@frozen
class Array:
    """An exact, aligned ndarray of this dtype. Strides are not checked where they cannot matter.

    Takes a word for the data pointer, one per extent, and one per stride, counted in elements.
    An axis of extent 1 passes any check, and counts as having the stride that DENSE would give it.
    """

    dtype: np.dtype[Any]
    order: tuple[int, ...]  # the axes, outermost first
    strides: tuple[Stride, ...]  # by axis
    group: int = 0  # arrays of different groups do not overlap, if either is written
    written: bool = False  # must be writeable, and must not overlap itself
    bfloat16: bool = False  # `dtype` is then uint16, because unpickling the real one would import `ml_dtypes`
    encoded: np.dtype[Any] | None = None  # the real dtype, where `dtype` is only a unit: see `encodings.py`
    recarray: bool = False


@frozen
class Foreign:
    """An exact ndarray that no `Array` guard accepts: unaligned, byte-swapped or not numeric."""


Guard: TypeAlias = (
    Anything | Missing | Same | Equal | Instance | Function | Alias | Number | Origin | Array | Foreign
)


@frozen
class Slot:
    source: Source
    guard: Guard
    steady: bool = False  # the source need not be read again after Python has run in the middle of a call


@frozen
class Class:
    """A class whose instances the heap knows."""

    slot: int
    fields: tuple[str, ...]
    methods: tuple[str, ...] = ()  # an instance that has an attribute of such a name is opaque
    is_tuple: bool = False
    is_key: bool = False  # it hashes and compares as `object` or `tuple` does


@frozen
class Signature:
    positional: int
    keywords: tuple[str, ...]
    slots: tuple[Slot, ...]
    probes: tuple[Slot, ...] = ()  # read and checked when the running program asks, not on entry
    watches: bool = False  # a poll checks the slots again, because a loop waits for one to change
    calls_out: bool = False
    uses_heap: bool = False
    classes: tuple[Class, ...] = ()

    @property
    def is_rechecked(self) -> bool:
        return self.watches or self.calls_out


# Leaves of a result. They read the result words in order; `Number` is one of them.


PENDING = -1  # as a slot: the exception that was caught last, or what a called function's exit gave


@frozen
class Passed:
    """The object in an input slot. Takes no words."""

    slot: int


@frozen
class Constant:
    """A value that is known when compiling. Takes no words."""

    value: Any


@frozen
class ArrayResult:
    """Takes the words: owner, whole, data pointer, extents, strides in elements.

    The owner is `2 * slot + 1` for an input's memory, or the address that `fusile_alloc` returned.
    If `whole` is 1 the result is the input object itself, or the array that owns the allocation. Otherwise
    it is a view of that, and any value but 0 is the hash of its id. An owner of 0 gives None.
    """

    dtype: np.dtype[Any]
    rank: int
    writeable: bool = True
    bfloat16: bool = False  # as in the guard
    encoded: np.dtype[Any] | None = None  # likewise


@frozen
class FloatResult:
    """Takes a word for a float or a `np.float64`, and one for the address of the NaN that it is, or 0."""

    python: bool


@frozen
class ObjectResult:
    """Takes the three words of a buffer that is an object of the heap. An owner of 0 gives None."""


Leaf: TypeAlias = Passed | Constant | Number | FloatResult | ArrayResult | ObjectResult


@frozen
class Exit:
    """One way out of a program, or one callout. It gives `finish(*leaves)`, which may raise.

    Without `finish` it returns the only leaf or, if `as_tuple`, a tuple of the leaves.
    """

    leaves: tuple[Leaf, ...]
    as_tuple: bool = False
    finish: Any = None
    suspends: bool = False  # it gives a `Suspension`, and Python goes on from there


class Status(enum.IntEnum):
    """What `int32 main(Call *, int64 *inputs, int64 *results)` returns, if not the index of an exit."""

    MISS = -1  # an assumption about the inputs is false, and nothing has been done
    RAISED = -2  # a Python exception is set
    NO_MEMORY = -3
    RESTART = -4  # Python must run the code, and nothing that it could see has been done


def word_count(item: Guard | Leaf) -> int:
    match item:
        case Number():
            return max(1, item.dtype.itemsize // 8)
        case Origin():
            return 1
        case FloatResult():
            return 2
        case Array():
            return 1 + 2 * len(item.order)
        case ArrayResult():
            return 3 + 2 * item.rank
        case ObjectResult():
            return 3
    return 0


def first_words(items: Iterable[Guard | Leaf]) -> list[int]:
    """Where the words of each item start, and then where they end."""
    return list(itertools.accumulate(map(word_count, items), initial=0))
