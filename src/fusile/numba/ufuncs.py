"""`vectorize` and `guvectorize`: loops around the user's function, for each mix of types and ranks."""

from __future__ import annotations

import functools
import itertools
import re
from abc import abstractmethod
from collections.abc import Callable, Sequence
from types import FunctionType
from typing import Any

import numpy as np

from fusile.numba import generating, ufunc_calls
from fusile.numba import types as numba_types
from fusile.numba.functions import Body, Decorated, converted, result_dtype
from fusile.numba.translating import Settings
from fusile.numba.types import Array, Signature, Type

_KINDS = {"b": 0, "i": 1, "u": 1, "f": 2, "c": 2}
_LAYOUT = re.compile(r"\(([\w,]*)\)")


def _element(kind: Any) -> Type:
    return kind.dtype if isinstance(kind, Array) else kind


def _rank(kind: Type) -> int:
    return kind.ndim if isinstance(kind, Array) else 0


def _fits(actual: Type, wanted: Type, widest: int) -> bool:
    """Whether `actual` casts safely to `wanted`.

    A lone number is most likely Python's, which takes any width beside an array of its kind.
    """
    source, target = (numba_types.dtype_of(_element(each)) for each in (actual, wanted))
    if source is None or target is None:
        return False
    is_weak = not isinstance(actual, Array) and source.itemsize >= 8 and _KINDS[source.kind] <= widest
    return np.can_cast(source, target) or (
        is_weak and np.result_type(source.type(0).item(), target) == target
    )


def _spread(array: Any, shape: tuple[int, ...]) -> Any:
    """Broadcasts only if it must, since a function may write to an input that has the full shape."""
    return array if array.shape == shape else np.broadcast_to(array, shape)


class _Looping(Decorated):
    goes_by_types = True

    def __init__(
        self,
        function: FunctionType,
        settings: Settings,
        declared: list[Signature],
        layout: str = "",
        identity: Any = None,
    ) -> None:
        super().__init__(function, "*args, **kwargs", "return $call($own, *args, **kwargs)")
        self._body, self._declared, self.signature = Body(function, settings), declared, layout or None
        if declared:
            self._body.freeze()
        count = function.__code__.co_argcount
        inputs, _, outputs = (layout.replace(" ", "") or "()" * count + "->()").partition("->")
        self._cores = [[*filter(None, each.split(","))] for each in _LAYOUT.findall(inputs + outputs)]
        self.nin, self.nout = inputs.count("("), outputs.count("(")
        self.nargs, self.identity = self.nin + self.nout, identity
        if layout and self.nargs != count:
            raise TypeError(f"`{function.__name__}` takes {count} arguments, but {layout!r} has {self.nargs}")

    @property
    def ingredients(self) -> tuple[Any, ...]:
        return self.py_func, self._body.settings, self._declared, self.signature or "", self.identity

    @property
    def types(self) -> list[str]:
        """The declared loops, as NumPy spells them."""
        loops = ([*each.args, each.return_type][: self.nargs] for each in self._declared)
        codes = ("".join(np.dtype(numba_types.dtype_of(_element(k))).char for k in kinds) for kinds in loops)
        return [f"{each[: self.nin]}->{each[self.nin :]}" for each in codes]

    def _entry_elsewhere(self, args: Sequence[Any], kwargs: dict[str, Any]) -> Callable[..., Any] | None:
        if (other := ufunc_calls.overrider(args)) is not None:
            return functools.partial(other.__array_ufunc__, self, "__call__")
        if any(map(ufunc_calls.is_unusual, args[: self.nin])):
            return functools.partial(ufunc_calls.on_usual, self)
        if kwargs.keys() & ufunc_calls.OPTIONS:
            return self._with_options
        return super()._entry_elsewhere(args, kwargs)

    def _with_options(
        self,
        *args: Any,
        out: Any = None,
        axis: Any = None,
        axes: Any = None,
        keepdims: bool = False,
        dtype: Any = None,
        casting: Any = "same_kind",
    ) -> Any:
        operands = [*args, *(() if out is None else out if isinstance(out, tuple) else (out,))]
        if dtype is not None:
            codes = [each[: self.nin] for each in self.types if each[-1] == np.dtype(dtype).char]
            if not codes:
                raise TypeError(f"`{self.py_func.__name__}` has no signature that gives {np.dtype(dtype)}")
            inputs = zip(operands, codes[0])
            operands[: self.nin] = [np.asarray(x).astype(c, casting=casting, copy=False) for x, c in inputs]
        return ufunc_calls.along_axes(self, list(map(len, self._cores)), operands, axis, axes, keepdims)

    def make(self, given: list[Type], named: dict[str, Type]) -> FunctionType:
        names = [f"a{n}" for n in range(len(given))]
        try:
            lines = self._lines(given, named, names)
        except TypeError as error:
            lines = [f"raise TypeError({f'`{self.py_func.__name__}` {error}'!r})"]
        return generating.defined(
            self.py_func, ", ".join([*names, *named]), lines, body=self._body, own=self, spread=_spread
        )

    def _lines(self, given: list[Type], named: dict[str, Type], names: list[str]) -> list[str]:
        if named.keys() - {"out"}:
            raise TypeError(f"takes no `{min(named.keys() - {'out'})}` in fusile.numba")
        if isinstance(out := named.get("out"), numba_types.NoneType | Array | numba_types.BaseTuple):
            passed = (
                "" if isinstance(out, numba_types.NoneType) else "out" if isinstance(out, Array) else "*out"
            )
            return [f"return $call($own, {', '.join(names)}, {passed})"]
        if len(given) not in (self.nin, self.nargs) or named:
            raise TypeError(f"takes {self.nin} inputs and {self.nout} arrays for outputs")
        is_other = [not isinstance(each, Array) and numba_types.dtype_of(each) is None for each in given]
        if any(is_other):
            arrays = (f"$numpy.asarray({name})" if other else name for name, other in zip(names, is_other))
            return [f"return $call($own, {', '.join(arrays)})"]
        inputs = given[: self.nin]
        dtypes = (numba_types.dtype_of(each.dtype) for each in inputs if isinstance(each, Array))
        widest = max((_KINDS[each.kind] for each in dtypes if each is not None), default=-1)
        fitting = [
            each
            for limit in (widest, max(_KINDS.values()))
            for each in self._declared
            if all(_fits(*pair, limit) for pair in zip(inputs, each.args))
        ]
        if self._declared and not fitting:
            raise TypeError(f"is not supported for the input types {', '.join(map(str, given))}")
        return self._loops(given, fitting[0] if fitting else None)

    @abstractmethod
    def _loops(self, given: list[Type], chosen: Signature | None) -> list[str]:
        """The function's lines, for arguments that are numbers or arrays."""

    def _broadcasting(self, given: list[Type], made: Sequence[str]) -> tuple[list[str], list[str]]:
        """The lines that come before the loops, and the names of the loops' counters.

        The lines check the core extents, broadcast the inputs and allocate outputs of the `made` dtypes.
        """
        lines, extents, outer = list[str](), dict[str, str](), list[str]()
        ranks = [_rank(kind) - len(core) for kind, core in zip(given, self._cores)]
        if min(ranks) < 0:
            return [f"raise ValueError('an operand has too few dimensions for {self.signature}')"], []
        for n, (kind, core) in enumerate(zip(given, self._cores)):
            outer += [f"a{n}.shape[:{ranks[n]}]"] * isinstance(kind, Array)
            for axis, name in enumerate(core, ranks[n]):
                if (first := extents.setdefault(name, own := f"a{n}.shape[{axis}]")) != own:
                    lines.append(
                        f"if {first} != {own}: raise ValueError('the extents `{name}` do not match')"
                    )
        lines.append(f"shape = $numpy.broadcast_shapes({', '.join(outer)})")
        for n, core in enumerate(self._cores):
            if unknown := [name for name in core if name not in extents]:
                raise TypeError(f"cannot tell the extent `{unknown[0]}`; pass the output")
            whole = f"(*shape, {''.join(extents[name] + ', ' for name in core)})"
            if n >= len(given):
                lines.append(f"a{n} = $numpy.empty({whole}, $numpy.{made[n - self.nin]})")
            elif n >= self.nin:
                lines.append(f"if a{n}.shape != {whole}: raise ValueError('an output has the wrong shape')")
            elif ranks[n]:
                lines.append(f"b{n} = $spread(a{n}, {whole})")
        return lines, [f"i{axis}" for axis in range(max(ranks))]

    @staticmethod
    def _nested(counters: list[str], body: str, *, parallel: bool) -> list[str]:
        trips = [f"range(shape[{axis}])" for axis in range(len(counters))]
        trips[:1] = [f"$independent({each})" if parallel else each for each in trips[:1]]
        headers = [
            f"{'    ' * n}for {name} in {each}:" for n, (name, each) in enumerate(zip(counters, trips))
        ]
        return [*headers, "    " * len(counters) + body]


class Ufunc(_Looping):
    """A function of numbers that broadcasts over arrays."""

    def _loops(self, given: list[Type], chosen: Signature | None) -> list[str]:
        inputs = given[: self.nin]
        forms = {(kind.ndim, kind.layout) for kind in given if isinstance(kind, Array) and kind.ndim}
        if len(forms) == 1 and min(forms)[1] == "F" and len(given) == self.nin:
            transposed = (f"a{n}.T" if _rank(kind) else f"a{n}" for n, kind in enumerate(given))
            return [f"return $call($own, {', '.join(transposed)}).T"]
        wanted = chosen.args if chosen else list(map(_element, inputs))
        result = numba_types.dtype_of(chosen and chosen.return_type) or result_dtype(self._body, wanted)
        lines, counters = self._broadcasting(given, [result.name])
        at = f"[{', '.join(counters) or '()'}]"
        items = (
            f"b{n}{at}" if _rank(kind) else f"a{n}[()]" if isinstance(kind, Array) else f"a{n}"
            for n, kind in enumerate(inputs)
        )
        value = f"$cast($numpy.{result.name}, $call($body, {', '.join(map(converted, items, wanted))}))"
        if not counters and len(given) == self.nin:
            return [f"return $numpy.{result.name}({value})"]
        store = f"a{self.nin}{at} = {value}"
        return [
            *lines,
            *self._nested(counters, store, parallel=len(given) == self.nin),
            f"return a{self.nin}",
        ]

    def reduce(
        self,
        array: Any,
        axis: Any = 0,
        dtype: Any = None,
        out: Any = None,
        keepdims: bool = False,
        initial: Any = None,
    ) -> Any:
        items, axes = ufunc_calls.axes_first(array, axis)
        if initial is None and not len(items) and self.identity is None:
            name = self.py_func.__name__
            raise ValueError(f"zero-size array to reduction operation {name} which has no identity")
        items = self._in_own_type(items, dtype)
        if initial is None and len(items):
            first, items = items[0].copy(), items[1:]
        else:
            first = np.full(items.shape[1:], self.identity if initial is None else initial, items.dtype)[()]
        result = ufunc_calls.folded(self, first, items)
        return ufunc_calls.given_back(np.expand_dims(result, axes) if keepdims else result, out)

    def accumulate(self, array: Any, axis: int = 0, dtype: Any = None, out: Any = None) -> Any:
        result = self._in_own_type(np.array(array), dtype)
        ufunc_calls.accumulate(self, np.moveaxis(result, axis, 0))
        return ufunc_calls.given_back(result, out)

    def reduceat(self, array: Any, indices: Any, axis: int = 0, dtype: Any = None, out: Any = None) -> Any:
        items = np.moveaxis(np.asarray(array), axis, 0)
        if not all(0 <= each < len(items) for each in indices):
            raise IndexError("an index of `reduceat` is out of bounds")
        spans = itertools.pairwise([*indices, len(items)])
        parts = [self.reduce(items[first : max(end, first + 1)], 0, dtype) for first, end in spans]
        return ufunc_calls.given_back(np.stack(parts, axis), out)

    def at(self, array: Any, indices: Any, *others: Any) -> None:
        places = np.arange(array.size).reshape(array.shape)[indices]
        items, spread = (
            np.asarray(array).flatten(),
            (np.broadcast_to(x, places.shape).flatten() for x in others),
        )
        ufunc_calls.update_at(self, items, np.ravel(places), *spread)
        np.asarray(array)[...] = items.reshape(array.shape)

    def _in_own_type(self, items: Any, dtype: Any) -> Any:
        none = np.empty(0, dtype or items.dtype)
        return items.astype(self(none, none).dtype, copy=False)

    def outer(self, first: Any, second: Any, **options: Any) -> Any:
        return self(np.reshape(first, np.shape(first) + (1,) * np.ndim(second)), second, **options)


class GeneralisedUfunc(_Looping):
    """A function that writes to its last arguments, applied along the leading axes of arrays."""

    def _loops(self, given: list[Type], chosen: Signature | None) -> list[str]:
        if chosen is None and len(given) < self.nargs:
            raise TypeError("has no signature, so it must be given its outputs")
        wanted = (
            chosen.args
            if chosen
            else [kind if core else _element(kind) for kind, core in zip(given, self._cores)]
        )
        casts = [
            f"a{n} = $numpy.asarray(a{n}, $numpy.{numba_types.dtype_of(_element(wanted[n]))})"
            for n in range(self.nin)
        ]
        given = [kind if isinstance(kind, Array) else Array(kind, 0, "C") for kind in given]
        made = [str(numba_types.dtype_of(_element(each))) for each in wanted[self.nin :]]
        lines, counters = self._broadcasting(given, made)
        items = []
        for n, core in enumerate(self._cores):
            is_spread = n < self.nin and _rank(given[n]) > len(core)
            places = [*counters] if is_spread or n >= self.nin else []
            is_number = n < self.nin and not isinstance(wanted[n], Array)
            places += ["..."] if core else [] if is_number else ["None"]  # a number is passed in an array
            items.append(f"{'b' if is_spread else 'a'}{n}[{', '.join(places) or '()'}]")
        loops = self._nested(
            counters, f"$call($body, {', '.join(items)})", parallel=self._body.settings.parallel
        )
        results = (f"a{n}{'' if counters or self._cores[n] else '[()]'}" for n in range(self.nin, self.nargs))
        return [*casts, *lines, *loops, f"return {', '.join(results)}"]
