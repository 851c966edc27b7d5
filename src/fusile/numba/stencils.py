"""`stencil`: loops around a kernel whose indices are relative to the element that it computes."""

from __future__ import annotations

import ast
import types
from typing import Any

from fusile.frontends.python.source import NoSource
from fusile.library.numba.helpers import PREFIX
from fusile.numba import generating, translating
from fusile.numba.functions import Body, Decorated, result_dtype
from fusile.numba.translating import Settings
from fusile.numba.types import Array, Type

Reach = tuple[tuple[int, int], ...]  # the least and the greatest offset on each axis
_SAMPLE_EXTENT = 100
_CENTRE = f"{PREFIX}centre"


def _indices(tree: ast.AST, relative: list[str]) -> dict[ast.Subscript, list[ast.expr]]:
    return {
        node: node.slice.elts if isinstance(node.slice, ast.Tuple) else [node.slice]
        for node in ast.walk(tree)
        if isinstance(node, ast.Subscript) and getattr(node.value, "id", None) in relative
    }


def _shifted(index: ast.expr, axis: int) -> ast.expr:
    if isinstance(index, ast.Slice):
        lower, upper = (end and _shifted(end, axis) for end in (index.lower, index.upper))
        return ast.Slice(lower, upper, index.step)
    centre = ast.Subscript(ast.Name(_CENTRE, ast.Load()), ast.Constant(axis), ast.Load())
    return ast.BinOp(centre, ast.Add(), index)


class _Kernel(Body):
    """The user's function, with the element's index as a new first argument that shifts relative indices."""

    def __init__(self, function: types.FunctionType, relative: list[str]) -> None:
        super().__init__(function, Settings())
        self.relative = relative

    def make(self, given: list[Type], named: dict[str, Type]) -> types.FunctionType:
        definition = translating.definition_of(self.function)
        definition.args.args.insert(0, ast.arg(_CENTRE))
        for node, parts in _indices(definition, self.relative).items():
            node.slice = ast.Tuple([_shifted(part, axis) for axis, part in enumerate(parts)], ast.Load())
        return translating.translated(self.function, self.settings, definition)


class Stencil(Decorated):
    """Gives an array like its first argument, with `cval` wherever the kernel would reach past an edge."""

    goes_by_types = True

    def __init__(
        self, function: types.FunctionType, neighborhood: Reach | None, cval: Any, absolute: tuple[str, ...]
    ) -> None:
        options = neighborhood, cval, absolute
        line = f"{repr(options)!r}; return $call($own, *args, **kwargs)"
        super().__init__(function, "*args, **kwargs", line)
        self.neighborhood, self._cval, self._absolute = options

    @property
    def ingredients(self) -> tuple[Any, ...]:
        return self.py_func, self.neighborhood, self._cval, self._absolute

    def make(self, given: list[Type], named: dict[str, Type]) -> types.FunctionType:
        try:
            return self._loops(given, named)
        except (TypeError, ValueError, NoSource) as failure:
            return generating.raising(self.py_func, failure)

    def _loops(self, given: list[Type], named: dict[str, Type]) -> types.FunctionType:
        names = [each.name for each in generating.parameters_of(self.py_func)]
        if len(given) != len(names) or named.keys() - {"out"} or not isinstance(given[0], Array):
            raise TypeError(f"the stencil takes {len(names)} arguments, of which the first is an array")
        arrays = {name: n for n, name in enumerate(names) if isinstance(given[n], Array)}
        kernel = _Kernel(self.py_func, [name for name in arrays if name not in self._absolute])
        reach = self.neighborhood or self._reach(kernel.relative, given[0].ndim)
        if len(reach) != given[0].ndim:
            raise ValueError(f"the stencil has {len(reach)} axes, but the array has {given[0].ndim}")
        passed = ", ".join(f"a{n}" for n in range(len(given)))
        lines = [] if self._cval is None or not named else ["out[...] = $cval"]
        if not named:
            extent = _SAMPLE_EXTENT + 2 * max(abs(each) for ends in reach for each in ends)
            dtype = result_dtype(kernel, given, f"{(extent // 2,) * len(reach)}, ", extent)
            lines = [f"out = $numpy.full(a0.shape, $cval, $numpy.{dtype.name})"]
        for axis, (low, high) in enumerate(reach):
            trips = f"range({max(-low, 0)}, a0.shape[{axis}] - {max(high, 0)})"
            lines.append(f"{'    ' * axis}for i{axis} in {trips}:")
        at = "".join(f"i{axis}, " for axis in range(len(reach)))
        lines += [
            f"{'    ' * len(reach)}out[{at}] = $stored(out, $call($body, ({at}), {passed}))",
            "return out",
        ]
        parameters = ", ".join([passed, *named])
        cval = 0 if self._cval is None else self._cval
        return generating.defined(self.py_func, parameters, lines, body=kernel, cval=cval)

    def _reach(self, relative: list[str], rank: int) -> Reach:
        found = _indices(translating.definition_of(self.py_func), relative).values()
        try:
            offsets = [[ast.literal_eval(part) for part in parts] for parts in found]
        except ValueError:
            raise ValueError("a stencil whose indices are not constants needs a `neighborhood`") from None
        return tuple((min(each), max(each)) for each in zip(*offsets)) or ((0, 0),) * rank
