"""How a function serves arguments whose strides are not its example's.

Mostly it runs on dense copies. That will not do for an argument of which it returns a view, or where it can
tell one layout from another. Such functions get further programs, with free strides.
"""

import types
from collections import Counter
from collections.abc import Iterator
from typing import Any

import numpy as np

from fusile.analysis.aliasing import Aliases, buffers_among
from fusile.analysis.effects import effects
from fusile.analysis.structure import argument_note, host_function
from fusile.dialects import array
from fusile.dialects.walking import walk
from fusile.frontends.python.regions import Trace
from fusile.runtime import signature as sig

# Words by which a function may see a layout. Single letters are values of `order`.
_OBSERVERS = {"strides", "flags", "base", "view", "as_strided", "isfortran", "nditer", "tobytes", "K", "A"}
_OBSERVERS |= {"k", "a", "shares_memory", "may_share_memory", "ctypes"}
# These give a view for some layouts and a copy for others.
_VIEWS_OR_COPIES = {"ravel", "reshape", "ascontiguousarray", "asfortranarray", "require", "order"}


def copyable(trace: Trace, *, is_model: bool) -> frozenset[int]:
    """The positions of the arguments that can be replaced by dense copies with no change in the results.

    Whether the function can tell layouts apart is judged cautiously, by the names and strings in its code.
    """
    slots, main = trace.signature.slots, host_function(trace.module)
    positions = {  # of each slot; an argument may have several
        n: each.source.position for n, each in enumerate(slots) if isinstance(each.source, sig.Argument)
    }
    aliases, returned, viewed = Aliases(main), set[int](), set[int]()
    for op in walk(main):
        if isinstance(op, array.LeaveOp) and array.SUSPENDS not in op.attributes:
            for buffer in buffers_among(op.form.words):
                while isinstance(buffer.owner, array.StridedOp) and buffer.owner.form.same_array:
                    buffer = buffer.owner.form.memory
                origins = {argument_note(each, "slot") for each in aliases.origins(buffer)}
                found = (position for slot, position in positions.items() if slot in origins)
                (returned if buffer in main.args else viewed).update(found)
    functions = [] if is_model else [each for each in trace.objects if isinstance(each, types.FunctionType)]
    words = {word for each in functions for word in _words(each.__code__)}
    words |= {getattr(each, "__name__", "") for each in trace.objects if callable(each)}
    words |= {each for each in trace.objects if isinstance(each, str)}
    if words & _OBSERVERS or (words & _VIEWS_OR_COPIES and (returned or _updates(trace, aliases))):
        return frozenset()
    return frozenset(positions.values()) - viewed


def _words(code: types.CodeType) -> Iterator[str]:
    """The names, strings and keywords in a function's code, and in that of the functions inside it."""
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, types.CodeType):
            yield from _words(constant)
        yield from (
            each for each in (constant if type(constant) is tuple else [constant]) if type(each) is str
        )


def _updates(trace: Trace, aliases: Aliases) -> bool:
    """Whether the program writes to an input, or more than once to any other buffer."""
    main = host_function(trace.module)
    writes = (each for op in walk(main) if not op.regions for each in effects(op).writes)
    counts = Counter(origin for each in writes for origin in aliases.origins(each.buffer))
    return any(count > 1 or origin in main.args for origin, count in counts.items())


def dense(thing: Any) -> Any:
    """A stand-in with the same order of axes and no gaps. Compiling reads no elements."""
    return np.empty_like(thing) if isinstance(thing, np.ndarray) else thing


def spread(thing: Any, *, backwards: bool) -> Any:
    """A stand-in with gaps along every axis, in C's order or in Fortran's."""
    if not isinstance(thing, np.ndarray) or not thing.ndim:
        return thing
    *outer, inner = thing.shape[::-1] if backwards else thing.shape
    roomy = np.empty([*(extent + 1 for extent in outer), 2 * inner + 1], thing.dtype)
    gapped = roomy[(*map(slice, outer), slice(0, 2 * inner, 2))]
    return gapped.T if backwards else gapped
