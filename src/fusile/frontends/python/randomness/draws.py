"""The primitives of which the distributions are made, and the functions that make and seed generators."""

import random
from collections.abc import Callable
from typing import Any

import numpy as np

from fusile.dialects import heap
from fusile.dialects.poly import Poly
from fusile.frontends.python import wide
from fusile.frontends.python.heap.kinds import Kind
from fusile.frontends.python.heap.values import class_of
from fusile.frontends.python.objects import items_of
from fusile.frontends.python.registry import rule
from fusile.frontends.python.rules.primitives import primitive
from fusile.frontends.python.tracer import Tracer
from fusile.frontends.shared import elementwise, integers
from fusile.frontends.shared.facts import CARRIED, Bounds
from fusile.frontends.shared.values import Number, Unsupported, Value, python_int
from fusile.operations import FLOAT64, INT64, UINT64
from fusile.runtime import randomness
from fusile.runtime import signature as sig
from fusile.runtime.heap import Tag

BOTH = "Generator", "RandomState"
_LIKELY_EXTENT = 100


def is_known(source: Value) -> bool:
    """Whether machine code can draw from such a generator of NumPy's."""
    kind = class_of(source)
    return kind in (np.random.Generator, np.random.RandomState) and randomness.has_usual_algorithms(kind)


@primitive
def draw(t: Tracer, source: Value, how: Value, *parameters: Value) -> Value:
    """Draw one number. That changes the generator, so Python cannot run the statement again afterwards.

    `how` is a name in `heap.DRAWS`, or a function of the generator and the parameters.
    """
    if not isinstance(how, str):
        return t.call(how, source, *parameters)
    if how != "twisted_word" and not is_known(source):
        raise Unsupported("this generator of random numbers does not work as the usual ones do")
    dtypes = [FLOAT64 if each == "d" else INT64 for each in randomness.DISTRIBUTIONS.get(how, "")[1:]]
    operands = (
        t.b.convert(elementwise.number(t.b, each).scalar, dtype) for each, dtype in zip(parameters, dtypes)
    )
    (result,) = t.heap.call(how, t.heap.ref(source), *operands)
    t.b.spoil()
    if heap.DRAWS[how] is not heap.Gives.COUNT:
        return Number(t.b.convert(result, FLOAT64), python=True)
    return _bounded(t, result, 2**32 - 1) if how == "twisted_word" else Number(result)


def _bounded(t: Tracer, value: Any, most: int) -> Value:
    t.b.facts.bounds[value] = Bounds(0, most)
    return python_int(Poly.of(value))


@primitive
def as_count(t: Tracer, number: Number) -> Value:
    """As a Python int, where the caller knows it to be far from overflowing."""
    result = t.b.apply("positive", [number.scalar], INT64)
    return python_int(integers.bounded(t.b, result, Bounds(-CARRIED, CARRIED)))


@primitive
def as_unsigned(t: Tracer, number: Number) -> Value:
    """As a Python int, where the caller knows it not to be negative."""
    return wide.Unsigned(t.b.convert(number.scalar, UINT64))


@primitive
def libm(t: Tracer, name: str, *operands: Value) -> Value:
    """An operation on floats as C does it, with no exception."""
    scalars = [elementwise.scalar_of(t.b, each, FLOAT64) for each in operands]
    return Number(t.b.apply(name, scalars, FLOAT64), python=True)


@primitive
def is_legacy(t: Tracer, source: Value) -> Value:
    return class_of(source) is np.random.RandomState


@primitive
def integers_of(t: Tracer, source: Value) -> type[np.signedinteger[Any]]:
    """The type of a generator's integers. For `RandomState` it is C's `long`, of 32 bits on Windows."""
    return np.long if class_of(source) is np.random.RandomState else np.int64


@primitive
def by_numpy(t: Tracer, source: Value, method: str, dtype: Any, rank: int, /, **arguments: Value) -> Value:
    """The array that NumPy's own method gives, called from machine code. A number comes as a vector."""
    rank = max(rank, 1)
    form = np.dtype(dtype), tuple(range(rank)), True
    holds = t.heap.knowledge.holding(Kind(Tag.ARRAY, form, (), (None,) * rank, (_LIKELY_EXTENT,) * rank))
    given = (source, method, np.dtype(dtype).name, tuple(arguments), *map(_as_data, arguments.values()))
    return t.heap.change_in_python((randomness.__name__, "drawn"), holds, *given)


def _as_data(value: Value) -> Value:
    """The value with short lists as tuples, so that passing them does not move them to the heap."""
    items = items_of(value)
    return value if items is None else tuple(map(_as_data, items))


def _maker(module: str, name: str, kind: Kind, *parameters: str) -> Callable[..., Value]:
    @rule(f"{module}.{name}", splits=1)
    def build(t: Tracer, /, *arguments: Value, **keywords: Value) -> Value:
        if tuple(keywords) != parameters[len(arguments) :][: len(keywords)]:
            raise Unsupported(f"`{name}` is not compiled with these arguments")
        given = map(_as_data, (*arguments, *keywords.values()))
        return t.heap.in_python((module, name), t.heap.knowledge.holding(kind), *given, settles=True)

    return build


_maker("numpy.random", "default_rng", Kind(Tag.GENERATOR), "seed")
_maker("numpy.random", "Generator", Kind(Tag.GENERATOR), "bit_generator")
_maker("numpy.random", "RandomState", Kind(Tag.RANDOM_STATE), "seed")
_maker("random", "Random", Kind(Tag.CLASS, random.Random), "x")
for _name in ("PCG64", "PCG64DXSM", "MT19937", "Philox", "SFC64"):
    _maker("numpy.random", _name, Kind(Tag.OPAQUE), "seed")
_maker("numpy.random", "SeedSequence", Kind(Tag.OPAQUE), "entropy")


def _seed(t: Tracer, function: tuple[str, str], *arguments: Value) -> Value:
    return t.heap.change_in_python(
        function, t.heap.knowledge.holding(Kind(Tag.NONE)), *map(_as_data, arguments)
    )


@rule("numpy.random.seed", splits=1)
def _seed_numpy(t: Tracer, seed: Value = None) -> Value:
    return _seed(t, ("numpy.random", "seed"), seed)


@rule("RandomState .seed", splits=2)
def _seed_legacy(t: Tracer, source: Value, seed: Value = None) -> Value:
    return _seed(t, ("numpy.random", "RandomState.seed"), source, seed)


@rule("Random .seed", splits=2)
def _seed_python(t: Tracer, source: Value, a: Value = None, version: Value = 2) -> Value:
    return _seed(t, ("random", "Random.seed"), source, a, version)


@rule("numpy.random.ranf", "numpy.random.sample")
def _of_global_state(t: Tracer, size: Value = None) -> Value:
    return t.on(t.inputs.read(sig.Named("numpy.random.mtrand", "_rand")), ".random", size)
