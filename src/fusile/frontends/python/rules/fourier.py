"""The transforms of `numpy.fft` and `scipy.fft`, which are calls of their own routines."""

import importlib
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from fusile.dialects import array
from fusile.dialects.poly import ZERO, Poly
from fusile.frontends.python import iteration, operators
from fusile.frontends.python.registry import prelude_function, rule
from fusile.frontends.python.rules.arguments import shape_argument
from fusile.frontends.python.rules.lapack_calls import call_numpys_loop
from fusile.frontends.python.rules.layouts import either
from fusile.frontends.python.rules.probing import allocated_like, stand_in
from fusile.frontends.python.tracer import Tracer
from fusile.frontends.shared import elementwise, integers, views
from fusile.frontends.shared.values import Array, Raises, Unsupported, Value, is_number, python_int
from fusile.library import linalg_loops

_TO_HALF, _FROM_HALF = ("rfft", "ihfft"), ("irfft", "hfft")  # of a spectrum, along the last axis
_COSINES = ("dct", "idct", "dst", "idst")
# The types of NumPy's loops, and their names. Two are for an even length and an odd one.
_LOOPS = {
    "fft": ("Dd->D", ["fft"]),
    "ifft": ("Dd->D", ["ifft"]),
    "rfft": ("dd->D", ["rfft_n_even", "rfft_n_odd"]),
    "irfft": ("Dd->d", ["irfft"]),
}
_MOST_DIRECT = Poly.of(1 << 16)  # elements; a loop has no way to tell compiled code that memory ran out


def _transform(
    t: Tracer,
    routine: str,
    source: Array,
    lengths: Sequence[Poly] | None,
    axes: Sequence[int],
    options: dict[str, Any],
) -> Array:
    """Call a transform. The routine's operands are the array, and then the `lengths` if they are given."""
    b, (module, _, name) = t.b, routine.rpartition(".")
    family, one_axis = name.rstrip("2n"), name[-1] not in "2n"
    if not operators.is_constant(tuple(options.values())):
        raise Unsupported("the options of a transform must be constants")
    if not axes or len(set(axes)) < len(axes):
        raise Unsupported("a transform is only compiled along one or more different axes")
    given = lengths or ()
    if lengths is None:
        lengths = [source.shape[number] for number in axes]
        if family in _FROM_HALF:
            lengths[-1] = 2 * lengths[-1] - 2
    if len(lengths) != len(axes):
        raise Raises
    for length in lengths:
        if not b.facts.nonnegative(length - 1):
            b.exit_unless(b.at_least(length, 1))
    shape = [dict(zip(axes, lengths)).get(number, extent) for number, extent in enumerate(source.shape)]
    if family in _TO_HALF:
        shape[axes[-1]] = integers.floor_divide(b, lengths[-1], Poly.of(2)) + 1
    options = options | ({"axis": axes[0]} if one_axis else {"axes": tuple(axes)})
    sizes = {"n": 2} if one_axis else {"s": (2,) * len(axes)}
    function = getattr(importlib.import_module(module), name)
    result = allocated_like(
        b, operators.run_now(function, stand_in(b, source), **sizes, **options), tuple(shape)
    )

    def through_python() -> None:
        b.add(array.CallOp.of((result.view,), routine, (source.view, *given), repr(options)))

    if t.request.standalone and family not in _COSINES:
        details = family, tuple(axes), tuple(map(python_int, lengths)), options["norm"]
        t.call(prelude_function("standalone fft"), result, source, *details)
    elif module == "numpy.fft" and _has_loops(t, name, source, result) and options["norm"] is None:
        is_small = b.both(b.at_least(_MOST_DIRECT, source.size + result.size), b.at_least(source.size, 1))
        either(t, is_small, lambda: _by_loop(t, name, source, result, axes[0], lengths[0]), through_python)
    else:
        through_python()
    return result


def _has_loops(t: Tracer, name: str, source: Array, result: Array) -> bool:
    if not t.request.native or name not in _LOOPS or source.ndim > 2 or result.dtype.char not in "dD":
        return False
    types, names = _LOOPS[name]
    return all(linalg_loops.is_transform_callable(each, types) for each in names)


def _by_loop(t: Tracer, name: str, source: Array, result: Array, axis: int, length: Poly) -> None:
    """Call NumPy's inner loop directly. Going through Python would take longer than a short transform."""
    b, (types, names) = t.b, _LOOPS[name]
    source = elementwise.as_array(b, elementwise.cast(b, source, np.dtype(types[0])))
    lines, out = (
        views.transpose(each, [1 - axis, axis]) if each.ndim == 2 else views.basic_index(b, each, [None])
        for each in (source, result)
    )
    scale = t.call(np.full, 1, t.binary("divide", 1.0, python_int(length)) if name[0] == "i" else 1.0)
    scales = t.call(np.broadcast_to, scale, python_int(lines.shape[0]))

    def run(loop: str) -> None:
        t.call(call_numpys_loop, loop, (lines, scales), (out,), False)

    if len(names) == 1:
        run(names[0])
    else:
        is_even = b.test("equal", integers.remainder(b, length, Poly.of(2)), ZERO)
        t.choose(is_even, lambda: run(names[0]), lambda: run(names[1]))


def _along_one_axis(routine: str) -> Callable[..., Value]:
    def run(t: Tracer, a: Value, n: Value, axis: Value, **options: Value) -> Value:
        source = operators.as_array(t, a)
        lengths = None if n is None else [views.as_index(t.b, n)]
        return _transform(t, routine, source, lengths, [views.normal_axis(t.b, axis, source.ndim)], options)

    def fourier(t: Tracer, a: Value, /, n: Value = None, axis: Value = -1, norm: Value = None) -> Value:
        return run(t, a, n, axis, norm=norm)

    def cosine(
        t: Tracer, x: Value, type: Value = 2, n: Value = None, axis: Value = -1, norm: Value = None
    ) -> Value:
        return run(t, x, n, axis, norm=norm, type=views.static_int(t.b, type, "the type of a transform"))

    return cosine if routine.endswith(_COSINES) else fourier


def _along_several_axes(routine: str) -> Callable[..., Value]:
    usual = (-2, -1) if routine.endswith("2") else None

    def build(t: Tracer, a: Value, /, s: Value = None, axes: Value = usual, norm: Value = None) -> Value:
        source = operators.as_array(t, a)
        lengths = None if s is None else shape_argument(t, s)
        if routine.startswith("numpy") and (is_number(s) or is_number(axes) or (lengths and axes is None)):
            raise Raises  # or warns
        if axes is None:
            axes = tuple(range(-(source.ndim if lengths is None else len(lengths)), 0))
        given = [axes] if is_number(axes) else iteration.unpack(t, axes)
        numbers = [views.normal_axis(t.b, each, source.ndim) for each in given]
        if lengths is not None and len(lengths) == len(numbers):
            lengths = tuple(
                source.shape[n] if length == -1 else length for length, n in zip(lengths, numbers)
            )
        return _transform(t, routine, source, lengths, numbers, {"norm": norm})

    return build


for _module in ("numpy.fft", "scipy.fft"):
    for _name in ("fft", "ifft", *_TO_HALF, *_FROM_HALF, *(_COSINES if _module == "scipy.fft" else ())):
        rule(f"{_module}.{_name}")(_along_one_axis(f"{_module}.{_name}"))
    for _name in ("fft2", "ifft2", "rfft2", "irfft2", "fftn", "ifftn", "rfftn", "irfftn"):
        rule(f"{_module}.{_name}")(_along_several_axes(f"{_module}.{_name}"))
