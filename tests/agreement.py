"""Judges a compiled function against the same function under NumPy."""

import collections
import contextlib
import copy
import enum
import inspect
import itertools
import json
import os
import random
import sys
import warnings
from typing import Any, NamedTuple
from unittest import mock

import numpy as np
import pytest
import scipy
import scipy.sparse as sp
from identities import held_in, identities, literals_in

import fusile
from fusile.driver import compiler
from fusile.frontends.python.heap.kinds import is_plain_class
from fusile.runtime.program import Program

CONTAINERS = (list, dict, set, collections.deque)
SWEEPS = bool(os.environ.get("FUSILE_FUZZ_SWEEP"))
USUAL = {np.intc: np.int32, np.uintc: np.uint32}  # they differ on Windows; see the guide
ELEMENTWISE_ULPS = 8
SUMMED_ULPS = 32  # of the largest element


GENERATORS = np.random.Generator, np.random.RandomState, random.Random


def state_of(generator):
    if isinstance(generator, random.Random):
        return generator.getstate()
    is_legacy = isinstance(generator, np.random.RandomState)
    state = generator.get_state(legacy=False) if is_legacy else generator.bit_generator.state
    return json.dumps(state, default=np.ndarray.tolist)


def fresh(value, roots):
    """A copy that keeps strides, flags, and which arrays share memory."""
    if type(value) is np.ndarray and value.dtype != object:
        root = value
        while isinstance(root.base, np.ndarray):
            root = root.base
        if not (root.flags.c_contiguous or root.flags.f_contiguous) or not value.size:
            root = value
        if id(root) not in roots:
            roots[id(root)] = root.copy("K")
        if id(value) not in roots:
            memory = roots[id(root)].ravel("K").view(np.uint8)
            roots[id(value)] = np.ndarray(
                value.shape, value.dtype, memory, value.ctypes.data - root.ctypes.data, value.strides
            )
        if not value.flags.writeable:
            roots[id(value)] = roots[id(value)].view()
            roots[id(value)].flags.writeable = False
        return roots[id(value)]
    if isinstance(value, GENERATORS):
        return roots.setdefault(id(value), copy.deepcopy(value))
    if type(value) is np.recarray:
        return fresh(value.view(np.ndarray).copy(), {}).view(np.recarray)
    if sp.issparse(value):
        return roots.setdefault(id(value), copy.deepcopy(value))
    if isinstance(value, tuple):
        if id(value) not in roots:
            roots[id(value)] = tuple.__new__(type(value), (fresh(item, roots) for item in value))
        return roots[id(value)]
    if not (isinstance(value, CONTAINERS) or is_instance(value)):
        return value
    if id(value) not in roots:
        roots[id(value)] = made = copy.copy(value)
        if isinstance(value, list | collections.deque):
            for place, item in enumerate(value):
                made[place] = fresh(item, roots)
        elif isinstance(value, dict):
            for key, item in value.items():
                made[key] = fresh(item, roots)
        elif not isinstance(value, set):
            for name, item in attributes(value).items():
                object.__setattr__(made, name, fresh(item, roots))
    return roots[id(value)]


def is_instance(value):
    """Of a plain class, which is compared by its attributes."""
    return is_plain_class(type(value)) and not isinstance(value, enum.Enum)


def attributes(value):
    slots = (name for kind in type(value).__mro__ for name in getattr(kind, "__slots__", ()))
    return {
        name: getattr(value, name)
        for name in [*slots, *getattr(value, "__dict__", ())]
        if hasattr(value, name)
    }


def flattened(value, seen):
    """Without cycles: an object that has been met before is its number."""
    if isinstance(value, GENERATORS):
        return repr(state_of(value))
    if isinstance(value, tuple):
        return tuple.__new__(type(value), (flattened(item, seen) for item in value))
    if not (isinstance(value, CONTAINERS) or is_instance(value)):
        return value
    if id(value) in seen:
        return f"object {seen[id(value)]}"
    seen[id(value)] = len(seen)
    if type(value) is dict:
        return {
            flattened(key, seen) if is_instance(key) else key: flattened(each, seen)
            for key, each in value.items()
        }
    items = (
        attributes(value).items()
        if is_instance(value)
        else value.items()
        if isinstance(value, dict)
        else value
    )
    parts = [flattened(item, seen) for item in items]
    return parts if type(value) is list else (type(value), getattr(value, "maxlen", None), parts)


def assert_same_numbers(want, got, summed, where, radius=None):
    """`radius` replaces the usual tolerance by each element's own: zero asks for the same bits."""
    want, got = np.ravel(want), np.ravel(got)
    if want.dtype.names is not None:
        for name in want.dtype.names:
            assert_same_numbers(want[name], got[name], summed, f"{where}[{name!r}]", radius)
        return
    if want.dtype.kind in "mM":
        wrong = (want != got) & ~(np.isnat(want) & np.isnat(got))
    elif want.dtype.kind not in "fc":
        wrong = want != got
    else:
        finite, info = np.isfinite(want), np.finfo(want.dtype)
        if radius is None:
            size = np.where(finite, np.abs(want), 0)
            ulp = np.maximum((size.max(initial=0) if summed else size) * info.eps, info.smallest_subnormal)
            close = finite & (np.abs(got - want) <= ulp * (SUMMED_ULPS if summed else ELEMENTWISE_ULPS))
            keeps_signs = not summed
        else:
            radius = np.ravel(radius)
            close, keeps_signs = (np.abs(got - want) <= radius) | (radius == np.inf), radius == 0
        wrong = np.zeros(want.shape, bool)
        for w, g in (want.real, got.real), (want.imag, got.imag):
            wrong |= ~(close | (w == g) | (np.isnan(w) & np.isnan(g)))
            wrong |= keeps_signs & (w == 0) & (g == 0) & (np.signbit(w) != np.signbit(g))
    first = wrong.argmax() if wrong.size else 0
    assert not wrong.any(), (
        f"{where}: {got[first]!r} for {want[first]!r} at {first}; {wrong.sum()} of {wrong.size} differ"
    )


def memory_order(array):
    moving = [axis for axis in range(array.ndim) if array.shape[axis] > 1] if array.size else []
    return sorted(moving, key=lambda axis: -abs(array.strides[axis]))


def stored_arrays(matrix):
    if matrix.format == "coo":
        return [*matrix.coords, matrix.data]
    return (
        [matrix.indptr, matrix.indices, matrix.data]
        if matrix.format in ("csr", "csc")
        else [matrix.toarray()]
    )


def assert_same(want, got, summed=False, where="result", radius=None):
    """`radius` is as for `assert_same_numbers`, or a list with one for each item."""
    if isinstance(want, tuple) and hasattr(want, "_fields"):
        assert getattr(got, "_fields", None) == want._fields, where
    else:
        found, wanted = (USUAL.get(type(each), type(each)) for each in (got, want))
        assert found is wanted, f"{where}: {found.__name__} for {wanted.__name__}"
    if isinstance(want, dict):
        assert_same(list(want.items()), list(got.items()), summed, where, radius)
    elif isinstance(want, tuple | list):
        assert len(got) == len(want), where
        for place, pair in enumerate(zip(want, got)):
            assert_same(*pair, summed, f"{where}[{place}]", radius[place] if type(radius) is list else radius)
    elif sp.issparse(want):
        assert got.shape == want.shape, where
        wanted, found = stored_arrays(want), stored_arrays(got)
        # SciPy narrows indices if there are none, and for a `_matrix` by memory that it has not written.
        if not want.nnz or (isinstance(want, sp.spmatrix) and wanted[0].dtype == np.int64):
            found[:-1] = [each.astype(model.dtype) for each, model in zip(found[:-1], wanted)]
        assert_same(wanted, found, summed, where, radius)
    elif isinstance(want, np.ndarray):
        assert (got.dtype, got.shape) == (want.dtype, want.shape), (
            f"{where}: {got.dtype}{got.shape} for {want.dtype}{want.shape}"
        )
        assert memory_order(got) == memory_order(want), f"{where}: strides {got.strides} for {want.strides}"
        assert got.flags.writeable == want.flags.writeable, f"{where}: writeable is {got.flags.writeable}"
        assert_same_numbers(want, got, summed, where, radius)
    elif isinstance(want, np.void | np.datetime64 | np.timedelta64):
        assert got.dtype == want.dtype, f"{where}: {got.dtype} for {want.dtype}"
        assert_same_numbers(want, got, summed, where, radius)
    elif isinstance(want, float | complex | np.inexact):
        assert_same_numbers(want, got, summed, where, radius)
    else:
        assert got == want, f"{where}: {got!r} for {want!r}"


def arrays_in(value):
    if isinstance(value, dict):
        value = list(value.values())
    if isinstance(value, tuple | list):
        return [array for item in value for array in arrays_in(item)]
    if sp.issparse(value):
        return [value.data[:]]
    if isinstance(value, np.void):
        return [value[...]]
    return [value] if isinstance(value, np.ndarray) else []


def sharing(result, args):
    """Which results are, or overlap, an argument or another result."""
    results = arrays_in(result)
    pairs = itertools.combinations(enumerate(results + arrays_in(args)), 2)
    return {
        (i, j, a is b) for (i, a), (j, b) in pairs if i < len(results) and (a is b or np.shares_memory(a, b))
    }


class Outcome(NamedTuple):
    result: Any
    error: Exception | None
    arguments: tuple  # as the call has left them
    identities: list  # of the tuples, arrays and NaNs in those two


def outcome_of(function, args, kwargs):
    before, result, error = held_in([*args, kwargs]), None, None
    try:
        result = function(*args, **kwargs)
    except (fusile.CompileError, Warning):
        raise
    except Exception as caught:
        error = caught
    code = getattr(inspect.unwrap(function), "__code__", None)
    found = identities(before, [result, *args, kwargs], literals_in(code.co_filename) if code else ())
    return Outcome(result, error, (args, kwargs), found)


def outcome(function, args, kwargs):
    """Of a call on copies."""
    return outcome_of(function, *fresh((args, kwargs), {}))


def _without_cycles(outcome):
    seen = {}
    return outcome._replace(
        result=flattened(outcome.result, seen), arguments=flattened(outcome.arguments, seen)
    )


def assert_same_outcome(want, got, summed=False, radius=None):
    """With a `radius` for the result, the arguments must have the same bits."""
    if got.error is not None and type(got.error) is not type(want.error):
        raise AssertionError(
            f"NumPy {'raises ' + repr(want.error) if want.error else 'returns'}"
        ) from got.error
    assert got.error is not None or want.error is None, f"NumPy raises {want.error!r}"
    want, got = (_without_cycles(each) for each in (want, got))
    assert_same(want.result, got.result, summed, radius=radius)
    assert_same(want.arguments, got.arguments, summed, "arguments", None if radius is None else 0)
    shared = [sharing(each.result, each.arguments) for each in (want, got)]
    assert shared[0] == shared[1], f"{shared[1]} share memory, for {shared[0]}"


def assert_same_identities(want, got):
    for place, pair in enumerate(zip(want.identities, got.identities, strict=True)):
        assert pair[0] == pair[1], f"tuple, array or NaN {place} is {pair[1]}, for {pair[0]}"


@contextlib.contextmanager
def python_runs(function):
    """Lists each time that Python runs the function, or part of it. `strict=True` cannot see an exit."""
    name, runs, compile_call = (
        (function.__code__.co_filename, function.__code__.co_qualname),
        [],
        compiler.compile_call,
    )

    def note(frame, event, _):
        if event == "call" and (frame.f_code.co_filename, frame.f_code.co_qualname) == name:
            runs.append(event)

    def unobserved(*arguments):  # or it would take three times as long
        sys.setprofile(None)
        try:
            return compile_call(*arguments)
        finally:
            sys.setprofile(note)

    with mock.patch.object(compiler, "compile_call", unobserved):
        sys.setprofile(note)
        try:
            yield runs
        finally:
            sys.setprofile(None)


def programs(compiled):
    records = (record for variants in compiled._variants for record in variants.records)
    return [record for record in records if isinstance(record, Program)]


class Native(enum.Enum):
    """How much of a call must be compiled code, unless it raises. Python may word any error."""

    ALL = enum.auto()
    SOME = enum.auto()
    ANY = enum.auto()


def assert_agrees(function, *args, summed=False, strict=True, options=None, native=None, **kwargs):
    """Results, errors, writes to arguments and aliasing are all NumPy's. Gives the compiled function.

    `function` may be compiled already. With `summed`, floats may be added in any accurate order. By default,
    compiled code must run all of a strict function, and some of any other,
    unless a call is left to the installed release of its library.
    """
    compiled = (
        function if hasattr(function, "explain") else fusile.jit(function, strict=strict, **options or {})
    )
    native = native or (Native.ALL if compiled._options.strict else Native.SOME)
    try:
        _compare(compiled, args, kwargs, summed, native)
    except fusile.CompileError as error:
        if not _is_for_another_release(str(error)):
            raise
        _compare(fusile.jit(compiled.__wrapped__), args, kwargs, summed, Native.ANY)
    return compiled


def _is_for_another_release(reason):
    has_later_scipy = np.lib.NumpyVersion(scipy.__version__) >= "1.18.0"
    return "only compiled from NumPy" in reason or (has_later_scipy and "this release of SciPy" in reason)


def _compare(compiled, args, kwargs, summed, native):
    with warnings.catch_warnings(), np.errstate(all="ignore"):
        warnings.simplefilter("ignore")
        warnings.simplefilter("error", fusile.errors.CompilerBugWarning)
        want, given = outcome(compiled.__wrapped__, args, kwargs), fresh((args, kwargs), {})
        with python_runs(compiled.__wrapped__) if native is Native.ALL else contextlib.nullcontext() as runs:
            got = outcome_of(compiled, *given)
        assert_same_outcome(want, got, summed)
        if compiled._options.target is None:
            assert_same_identities(want, got)
        if SWEEPS and compiled._options.target is None and programs(compiled):
            from failures.sweeps import sweep_call

            sweep_call(compiled, args, kwargs, want, summed)
    if want.error is None and native is not Native.ANY:
        assert programs(compiled), "nothing was compiled"
        assert not runs, "Python ran some of it"


def assert_raises(error, function, *args):
    """NumPy raises this error, and the compiled function does the same."""
    with warnings.catch_warnings(action="ignore"):
        assert isinstance(outcome(function, args, {})[1], error)
    assert_agrees(function, *args)


def assert_refused(advice, function, *args):
    """The function is not compiled whole, for a reason that holds `advice`, yet gives NumPy's answer."""
    with pytest.raises(fusile.CompileError, match=advice):
        fusile.jit(function, strict=True)(*args)
    assert_agrees(function, *args, strict=False, native=Native.ANY)
