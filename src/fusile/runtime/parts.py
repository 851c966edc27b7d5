"""Calls the machine code of a part of a host program, on `Buffer`s and scalars. Nothing is copied."""

import enum
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, NoReturn

import numpy as np

from fusile.errors import Position
from fusile.runtime import signature as sig
from fusile.runtime.buffers import Buffer, absent
from fusile.runtime.failures import fail, note_position

_WORD = sig.Number(np.dtype(np.int64), python=True)


class Kind(enum.Enum):
    SCALAR = enum.auto()
    ALLOCATION = enum.auto()  # a buffer that the part has made
    BUFFER = enum.auto()  # one that may point anywhere into any memory


class Interface(NamedTuple):
    signature: sig.Signature
    exits: tuple[sig.Exit, ...]
    results: tuple[tuple[Kind, ...], ...]  # of each way out


class PartCode(NamedTuple):
    """Plain data, to be stored or sent to another process."""

    interface: Interface
    objects: tuple[bytes, ...]
    callbacks: tuple[Any, ...]
    largest_allocation: Position | None  # which is blamed when memory runs out


def number(dtype: np.dtype[Any]) -> sig.Number:
    return sig.Number(dtype, python=dtype == np.int64)


def leaves_of(kind: Kind, dtype: np.dtype[Any]) -> list[sig.Leaf]:
    """A `BUFFER` is passed twice: as a view that keeps its memory alive, and as its three bare words."""
    if kind is Kind.SCALAR:
        return [number(dtype)]
    return (
        [sig.ArrayResult(dtype, 1)] if kind is Kind.ALLOCATION else [sig.ArrayResult(dtype, 0), *[_WORD] * 3]
    )


@dataclass(frozen=True)
class Failing:
    """Finishes the exit of a failed check."""

    finish: Any
    position: Position | None

    def __call__(self, *leaves: Any) -> NoReturn:
        fail(self.finish, leaves, self.position)


@dataclass(frozen=True)
class Located:
    """A callback whose errors say where it was called."""

    callback: Callable[[int], object]
    position: Position | None

    def __call__(self, address: int) -> None:
        try:
            self.callback(address)
        except Exception as error:
            note_position(error, self.position)
            raise


class Part:
    """The variants of one part, which differ in what they assume of their arguments."""

    def __init__(self, threads: int = 0) -> None:
        self._threads = threads
        self._latest: PartCode | None = None

    def add(self, code: PartCode) -> None:
        from fusile.runtime import dispatch, loader  # they load LLVM, which most scripts never need

        if self._latest is None:
            self._dispatcher = dispatch.Dispatcher(None, _miss, _needs_numpy)
        library, (signature, exits, _) = loader.load(code.objects, ["main"]), code.interface
        program = dispatch.Loaded(library, library["main"], exits, code.callbacks, self._threads)
        self._dispatcher.add(signature, [None] * len(signature.slots), program=program)
        self._latest = code._replace(objects=())

    def __call__(self, *arguments: Any) -> list[Any] | None:
        """The number of the way out and its values; or None, with nothing done, if no variant fits."""
        if (code := self._latest) is None:
            return None
        words = flattened(arguments)
        try:
            leaves = self._dispatcher.entry(*words)
        except MemoryError as error:
            note_position(error, code.largest_allocation)
            raise
        if leaves is None:
            return None
        items = iter(leaves)
        values = [way := next(items)]
        for kind in code.interface.results[way]:
            if kind is Kind.SCALAR:
                values.append(next(items))
            else:
                values.append(Buffer(next(items)) if kind is Kind.ALLOCATION else _found(items, words))
        return values


def flattened(arguments: Sequence[Any]) -> list[Any]:
    """One item for each parameter of the part's `main`."""
    words: list[Any] = []
    for argument in arguments:
        if type(argument) is Buffer:
            words += argument.memory, argument.start
        else:
            words.append(argument)
    return words


def _found(items: Iterator[Any], words: Sequence[Any]) -> Buffer:
    view, owner, _, pointer = next(items), next(items), next(items), next(items)
    if view is None:
        return absent(np.dtype(np.uint8))
    memory = words[owner >> 1] if owner & 1 else view.base
    distance = pointer - (memory.ctypes.data if owner & 1 else owner)
    if memory.dtype == view.dtype:
        return Buffer(memory, distance // memory.itemsize)
    return Buffer(memory.view(np.uint8), distance).moved(0, view.dtype)


def _miss(*words: Any) -> None:
    return None


def _needs_numpy(*words: Any) -> NoReturn:
    raise RuntimeError("a part cannot run while `np.errstate` asks to raise, call, print or log")
