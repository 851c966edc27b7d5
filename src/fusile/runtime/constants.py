"""Arrays that never change, and what a program computes from them when it loads.

NumPy follows the recipes, so that a program from the cache needs no compiler. The results are further inputs.
"""

import dataclasses
import hashlib
import itertools
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from fusile import operations
from fusile.runtime import signature as sig
from fusile.runtime import weight_files, winograd

PACK, MATMUL, WINOGRAD = "pack", "matmul", "winograd"
_ALIGNMENT = 64
_serials = itertools.count()


class _Frozen:
    """The `base` of a constant. NumPy refuses to make an array on such memory writeable."""

    def __init__(self, elements: NDArray[Any]) -> None:
        self.elements, self.serial = elements, next(_serials)
        interface = elements.__array_interface__
        self.__array_interface__ = interface | {"data": (interface["data"][0], True)}
        self.derived: dict[str, NDArray[Any]] = {}  # by recipe, so that a function's programs share them


def constant(array: ArrayLike) -> NDArray[Any]:
    """Return a C-ordered copy of an array that can never be written, such as a model's weights.

    A `fusile.jit` function that reads it does the work that depends only on constants once, and not in every
    call: packing it for matrix products, for example. An array that is a constant already is not copied.

    Raises `TypeError` unless the array holds booleans or numbers of NumPy's own dtypes.
    """
    return array if is_constant(array) else adopted(np.array(array, order="C"))  # type: ignore[return-value]


def adopted(array: NDArray[Any]) -> NDArray[Any]:
    """`constant`, for an array that nothing else will write to."""
    if array.dtype.kind not in "biufc":
        raise TypeError(f"a constant holds NumPy's own numbers, not {array.dtype}")
    return np.asarray(_Frozen(np.require(array, requirements=["C", "A"])))


def is_constant(thing: Any) -> bool:
    return type(thing) is np.ndarray and isinstance(thing.base, _Frozen) and thing.flags.c_contiguous


def fingerprint(thing: Any) -> str:
    """What a stored program requires of a constant: its dtype and shape. Empty for anything else."""
    return f"constant {thing.dtype} {thing.shape}" if is_constant(thing) else ""


class Elements(NamedTuple):
    """A strided view, counted in elements."""

    source: int  # a recipe's number or, if negative, the complement of a slot
    offset: int
    shape: tuple[int, ...]
    strides: tuple[int, ...]


class Formula(NamedTuple):
    """An integer that is linear in the position."""

    origin: int
    slopes: tuple[int, ...]


class Bits(NamedTuple):
    dtype: str
    hexadecimal: str


class Recipe(NamedTuple):
    target: Elements  # the whole of a new array
    operation: str  # elementwise, a reduction along the target's still axes, MATMUL, PACK or WINOGRAD
    operands: tuple[Elements | Formula | Bits, ...]
    dtype: str
    is_input: bool  # otherwise it only serves later recipes


def _view(memory: NDArray[Any], elements: Elements) -> NDArray[Any]:
    size = memory.itemsize
    strides = tuple(stride * size for stride in elements.strides)
    return np.ndarray(elements.shape, memory.dtype, memory, elements.offset * size, strides)


def _aligned(count: int, dtype: np.dtype[Any]) -> NDArray[Any]:
    raw = np.empty(count * dtype.itemsize + _ALIGNMENT, np.uint8)
    first = -raw.ctypes.data % _ALIGNMENT
    return raw[first : first + count * dtype.itemsize].view(dtype)


def _pack(tiles: NDArray[Any], source: NDArray[Any]) -> None:
    """[..., N1, K1, N0, K0] from [..., k, n], padded with zeros. A strip at a time stays in cache."""
    *outer, _, steps, width, depth = tiles.shape
    for number, first in enumerate(range(0, source.shape[-1], width)):
        strip = source[..., first : first + width]
        if strip.shape[-2:] != (steps * depth, width):
            missing = [(0, steps * depth - strip.shape[-2]), (0, width - strip.shape[-1])]
            strip = np.pad(strip, [(0, 0)] * len(outer) + missing)
        tiles[..., number, :, :, :] = strip.reshape(*outer, steps, depth, width).swapaxes(-1, -2)


def _follow(recipe: Recipe, operands: list[Any]) -> NDArray[Any]:
    dtype, (_, _, shape, strides) = np.dtype(recipe.dtype), recipe.target
    still = tuple(number for number, stride in enumerate(strides) if not stride)
    kept = tuple(extent if stride else 1 for extent, stride in zip(shape, strides))
    memory = _aligned(1 + sum((extent - 1) * stride for extent, stride in zip(kept, strides)), dtype)
    target = _view(memory, recipe.target._replace(shape=kept))
    if recipe.operation == PACK:
        _pack(target, *operands)
    elif recipe.operation == WINOGRAD:
        winograd.transform_filters(target, *operands)
    elif recipe.operation == MATMUL:
        np.matmul(operands[0], operands[1], out=target, dtype=dtype)
    elif recipe.operation == "gather":
        target[...] = operands[0].take(operands[1], mode="clip")  # a check in the program raises the error
    elif recipe.operation in operations.REDUCTIONS and len(operands) == 1:
        operations.REDUCTIONS[recipe.operation].reduce(operands[0], still, dtype, out=target, keepdims=True)
    else:
        target[...] = operations.evaluate(recipe.operation, operands, dtype)
    return memory


class _Maker:
    def __init__(self, recipes: Sequence[Recipe], objects: Sequence[Any]) -> None:
        self.recipes, self.objects = recipes, objects
        self.names: list[str] = []  # the same for the same work on the same constants, in any program
        self.holders: list[int | None] = []  # the slot of the first constant that each depends on
        for recipe in recipes:
            views = [each for each in recipe.operands if isinstance(each, Elements)]
            sources = [self.names[n] if n >= 0 else objects[~n].base.serial for n, *_ in views]
            rest = [
                each[1:] if isinstance(each, Elements) else each for each in (recipe.target, *recipe.operands)
            ]
            self.names.append(
                hashlib.blake2b(
                    repr((recipe.operation, recipe.dtype, sources, rest)).encode(), digest_size=16
                ).hexdigest()
            )
            slots = (self.holders[n] if n >= 0 else ~n for n, *_ in views)
            self.holders.append(next((slot for slot in slots if slot is not None), None))

    def made(self, number: int, done: dict[int, NDArray[Any]]) -> NDArray[Any]:
        """Follows one recipe, after those that it needs and that are not `done`."""
        needed, pending = set[int](), [number]
        while pending:
            if (each := pending.pop()) not in needed and each not in done:
                needed.add(each)
                pending += [
                    part.source
                    for part in self.recipes[each].operands
                    if isinstance(part, Elements) and part.source >= 0
                ]
        arrays = dict(done)
        with np.errstate(all="ignore"):
            for each in sorted(needed):
                recipe = self.recipes[each]
                arrays[each] = _follow(
                    recipe, [self._operand(part, recipe.target.shape, arrays) for part in recipe.operands]
                )
                for slot in (~part.source for part in recipe.operands if isinstance(part, Elements)):
                    if slot >= 0:
                        weight_files.set_aside(self.objects[slot].base.elements)
        return arrays[number]

    def _operand(
        self, part: Elements | Formula | Bits, shape: tuple[int, ...], arrays: dict[int, NDArray[Any]]
    ) -> Any:
        if isinstance(part, Bits):
            return np.frombuffer(bytes.fromhex(part.hexadecimal), part.dtype)[0]
        if isinstance(part, Formula):
            terms = (places * slope for places, slope in zip(np.indices(shape, sparse=True), part.slopes))
            return sum(terms, np.int64(part.origin))
        return _view(arrays[part.source] if part.source >= 0 else self.objects[~part.source], part)


def extended(
    signature: sig.Signature, objects: list[Any], recipes: Sequence[Recipe]
) -> tuple[sig.Signature, list[Any]]:
    """With slots for the arrays that the recipes give. Each is kept by a constant that it comes from."""
    maker, slots, objects = _Maker(recipes, objects), list(signature.slots), list(objects)
    done: dict[int, NDArray[Any]] = {}
    for number in (n for n, recipe in enumerate(recipes) if recipe.is_input):
        holder, name = maker.holders[number], maker.names[number]
        holder = next(n for n, each in enumerate(objects) if is_constant(each)) if holder is None else holder
        derived = objects[holder].base.derived
        done[number] = array = (
            derived[name] if name in derived else derived.setdefault(name, maker.made(number, done))
        )
        slots.append(
            sig.Slot(sig.Given(array), sig.Array(array.dtype, (0,), (sig.Stride.DENSE,), -1), steady=True)
        )
        objects.append(array)
    return dataclasses.replace(signature, slots=tuple(slots)), objects
