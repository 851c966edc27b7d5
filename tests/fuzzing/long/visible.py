"""All that a caller could see after a call, as text that is equal only if that is the same."""

import collections
import io
import itertools
import random
import sys
import types

import numpy as np
from agreement import GENERATORS, attributes, memory_order

_NOT_STATE = type, types.ModuleType, types.FunctionType
_DEEPEST = 100_000  # a linked list takes three frames for each link
_ATOMS = {float, bool, str, type(None), np.float64, np.int64, np.int32, np.bool_}


def state_of(module):
    """Its globals, and the generators that everyone shares."""
    named = {name: value for name, value in vars(module).items() if not name.startswith("__")}
    state = {name: value for name, value in sorted(named.items()) if not isinstance(value, _NOT_STATE)}
    return state | {"random": random._inst, "np.random": np.random.mtrand._rand}


def _of_generator(generator):
    if isinstance(generator, random.Random):
        return hash(generator.getstate())
    if isinstance(generator, np.random.RandomState):
        _, words, *rest = generator.get_state()
        return hash(words.tobytes()), rest
    state = generator.bit_generator.state
    return [each.tobytes() if isinstance(each, np.ndarray) else each for each in state["state"].values()], [
        state.get(name) for name in ("has_uint32", "uinteger", "buffer_pos")
    ]


def described(roots):
    """A text for each root. An object that is met again is given by its number."""
    numbers, arrays = {}, []

    def of_array(array):
        first = numbers.get(id(array))
        numbers.setdefault(id(array), len(arrays) + 1)
        shared = [place for place, other in enumerate(arrays[:40]) if np.shares_memory(array, other)]
        arrays.append(array)
        values = array.tolist() if array.size < 50 else hash(np.where(array == array, array, 0).tobytes())
        return f"array({values}, {array.dtype}{array.shape}, {memory_order(array)}, is {first}, on {shared})"

    def listed(items):
        return ", ".join([repr(each) if type(each) in _ATOMS else text(each) for each in items])

    def text(value):
        kind = type(value)
        if kind is int:
            return repr(value) if value.bit_length() < 4000 else hex(value)  # Python limits its decimals
        if kind in _ATOMS or isinstance(value, np.generic | type | types.NoneType):
            return repr(value)
        if isinstance(value, np.ndarray):
            return of_array(value)
        if isinstance(value, tuple):
            return f"{kind.__name__}({listed(value)})"
        if id(value) in numbers:
            return f"{kind.__name__} {numbers[id(value)]}"
        numbers[id(value)] = f"{root}#{next(counter)}"
        if isinstance(value, dict):
            parts = listed([getattr(value, "default_factory", None), *itertools.chain(*value.items())])
        elif isinstance(value, list | set | collections.deque):
            parts = listed([getattr(value, "maxlen", None)] * (kind is collections.deque) + list(value))
        elif isinstance(value, GENERATORS):
            parts = _of_generator(value)
        elif isinstance(value, io.StringIO):
            parts = repr(value.getvalue())
        else:
            parts = listed(itertools.chain(*attributes(value).items()))
        return f"{kind.__name__}[{parts}]"

    texts, limit = {}, sys.getrecursionlimit()
    sys.setrecursionlimit(_DEEPEST)
    try:
        for root, value in roots.items():
            counter = itertools.count()
            texts[root] = text(value)
    finally:
        sys.setrecursionlimit(limit)
    return texts


def assert_same_texts(wanted, got):
    for name in wanted | got:
        want, found = wanted.get(name, "nothing"), got.get(name, "nothing")
        if want != found:
            place = next((n for n, pair in enumerate(zip(want, found)) if pair[0] != pair[1]), 0)
            near = slice(max(0, place - 100), place + 100)
            raise AssertionError(f"`{name}` differs\n  Python: {want[near]}\n  Fusile: {found[near]}")
