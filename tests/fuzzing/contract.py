"""How far each operation may stray from NumPy, by "Differences from NumPy" in docs/guide.md.

A rule takes an operation and its operands, and gives NumPy's result. Where the contract does not fix every
bit, that result is `Rough`. Where nothing useful can be said, the rule raises `Unjudgeable`.
"""

import contextvars
import functools
import itertools
import math
from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy.sparse as sp
from agreement import ELEMENTWISE_ULPS, SUMMED_ULPS, memory_order

MOST_ELEMENTS = 600_000
_MOST_OPERATIONS, _MOST_WORK = 1200, 6_000_000
_ELIDED_BYTES = 256 << 10  # from here on, NumPy reuses temporaries
_SPARE_BITS = 7  # for the larger sums that a regrouped chain of products may meet
INDEX_OPERANDS = "k", "n", "m"


class Unjudgeable(BaseException):
    """The contract leaves the result open, or it costs too much. Not an error that a program can raise."""


@dataclass(frozen=True)
class Rough:
    value: Any
    radius: Any  # for each element, the largest error allowed; infinite where anything goes


@dataclass
class Ledger:
    """What one run of a program has met so far."""

    operations: int = 0
    work: int = 0
    survives_regrouping: bool = True


ledger = contextvars.ContextVar("ledger")


def require(condition):
    if not condition:
        raise Unjudgeable


def value_of(operand):
    return operand.value if isinstance(operand, Rough) else operand


def radius_of(operand):
    return operand.radius if isinstance(operand, Rough) else 0


def known(operand):
    require(not isinstance(operand, Rough))
    return operand


def _entries(value):
    return np.asarray(value.data if sp.issparse(value) else value)


def _kind(value):
    return _entries(value).dtype.kind


def _run(operation, operands):
    result = operation(*map(value_of, operands))
    entries, spent = _entries(result), ledger.get()
    spent.operations += 1
    spent.work += entries.size
    require(entries.size <= MOST_ELEMENTS and entries.ndim <= 5 and entries.dtype.kind in "biufc")
    require(entries.size or entries.flags.writeable)  # NumPy may give a view where it has nothing to copy
    require(spent.operations <= _MOST_OPERATIONS and spent.work <= _MOST_WORK)
    return result


def _within(result, radius):
    if not np.any(radius):
        return result
    require(_kind(result) in "fc" and not sp.issparse(result))
    return Rough(result, np.broadcast_to(np.where(np.isnan(radius), np.inf, radius), np.shape(result)))


def _size(value):
    """Magnitudes in float64, with zero for what is not finite."""
    entries = _entries(value)
    size = np.abs(entries.astype(np.result_type(entries, np.float64)))
    return np.where(np.isfinite(size), size, 0)


def _ulps(result, count, size):
    """Of `size`, in the result's precision. What may round to infinity is left open."""
    info = np.finfo(_entries(result).dtype)
    radius = count * np.maximum(size * float(info.eps), float(info.smallest_subnormal))
    return np.where(size + radius >= float(info.max), np.inf, radius)


def _are_finite(*operands):
    return all(np.isfinite(_entries(value_of(each))).all() for each in operands)


def _has_complex(*operands):
    return any(_kind(value_of(each)) == "c" for each in operands)


def _spare_bits(result, operands, largest):
    """What is left of the mantissa by a sum of products of the operands. If any is, every order is exact."""
    scale = 1
    for operand in operands:
        entries = _entries(known(operand))
        if entries.dtype.kind in "fc":
            parts = _size(np.stack([entries.real, entries.imag]) if _has_complex(entries) else entries)
            scale *= next((step for step in (1, 4, 64) if not (parts * step % 1).any()), math.inf)
    return np.finfo(_entries(result).dtype).nmant - math.log2(max(largest, 1) * scale)


# Operations that move or choose elements


def exact(operation, *operands):
    return _run(operation, [known(each) for each in operands])


def real(operation, *operands):
    """Exact, so long as nothing is complex."""
    require(not _has_complex(*operands) and math.prod(np.size(known(each)) for each in operands) <= 10**7)
    return exact(operation, *operands)


def outer(operation, x, y):
    require(np.size(known(x)) * np.size(known(y)) <= MOST_ELEMENTS)
    return real(operation, x, y)


def moved(operation, *operands):
    """Each element of the result is an element of an operand, or zero."""
    if not any(isinstance(each, Rough) for each in operands):
        return _run(operation, operands)
    result = _run(operation, operands)
    radii = [
        known(each) if name in INDEX_OPERANDS else np.zeros(np.shape(value_of(each))) + radius_of(each)
        for name, each in zip(operation.__code__.co_varnames, operands)
    ]
    return _within(result, operation(*radii))


def _either_zero(result, operands):
    """The extreme of zeros of both signs may have either."""
    if _kind(result) not in "fc":
        return 0
    entries = [_entries(value_of(each)) for each in operands]
    parts = [part for each in entries for part in (each.real, each.imag)[: 1 + _has_complex(each)]]
    has_negative_zero = any(np.signbit(part[part == 0]).any() for part in parts)
    require(not (has_negative_zero and _has_complex(result)))
    return np.where(has_negative_zero & (_entries(result) == 0), np.finfo(np.float64).smallest_subnormal, 0)


def extreme(operation, x):
    result = _run(operation, [x])
    require(not (_has_complex(x) and (isinstance(x, Rough) or np.isnan(_entries(x)).sum() > 1)))
    return _within(result, np.max(radius_of(x), initial=0) + _either_zero(result, [x]))


# Elementwise operations


def _broadcast(operation, operands):
    values = [value_of(each) for each in operands]
    require(math.prod(np.broadcast_shapes(*map(np.shape, values))) <= MOST_ELEMENTS)
    result = _run(operation, operands)
    if isinstance(result, np.ndarray) and result.nbytes >= _ELIDED_BYTES:
        alike = [each for each in values if np.shape(each) == result.shape]
        require(all(memory_order(each) == memory_order(result) for each in alike if each.flags.owndata))
    return result


def _spread(operation, operands, result):
    """How far the result moves as the operands do. The operation is monotone in each, or nearly."""
    if not any(isinstance(each, Rough) for each in operands):
        return 0
    require(_kind(result) == "f" and not _has_complex(*operands))
    ends = [
        [np.asarray(each.value, float) + side * each.radius for side in (-1, 1)]
        if isinstance(each, Rough)
        else [np.asarray(each, float)]
        for each in operands
    ]
    spread, centre, largest = 0, np.asarray(result, float), float(np.finfo(_entries(result).dtype).max)
    for corner in itertools.product(*ends):
        end = np.asarray(operation(*corner), float)
        end = np.where(np.abs(end) > 2 * largest, end * np.inf, end)
        same = (end == centre) | (np.isnan(end) & np.isnan(centre))
        spread = np.maximum(spread, np.where(same, 0, np.abs(end - centre)))
    blur = sum(map(radius_of, operands))
    return np.where(np.isinf(blur), np.inf, spread + (blur > 0) * _ulps(result, 1, _size(result) + spread))


def elementwise(operation, *operands):
    return _broadcast(operation, [known(each) for each in operands])


def continuous(operation, *operands):
    result = _broadcast(operation, operands)
    return _within(result, _spread(operation, operands, result))


def selected(operation, *operands):
    require(math.prod(np.broadcast_shapes(*(np.shape(value_of(each)) for each in operands))) <= MOST_ELEMENTS)
    return moved(operation, *operands)


def bounded(operation, *operands):
    result = _broadcast(operation, operands)
    return _within(result, _spread(operation, operands, result) + _either_zero(result, operands))


def monotone(operation, *operands):
    """Transcendental, or else any operation on complex numbers that rounds."""
    result = _broadcast(operation, operands)
    if _kind(result) not in "fc":
        return elementwise(operation, *operands)
    radius = _ulps(result, ELEMENTWISE_ULPS, _size(result)) + _spread(operation, operands, result)
    if _has_complex(*operands):  # an error in norm means nothing where a norm is not finite
        for each in (result, *operands):
            radius = np.where(np.isfinite(np.abs(each)), radius, np.inf)
    return _within(result, radius)


def transcendental(operation, *operands):
    return monotone(operation, *map(known, operands))


def underflowing(operation, x):
    """SciPy strays from the true value where the operand or the result is subnormal."""
    result, tiny = transcendental(operation, x), np.finfo(np.float64).tiny
    require(not ((_size(x) > 0) & (_size(x) < tiny)).any())
    return _within(value_of(result), np.maximum(radius_of(result), tiny))


def unbounded(operation, *operands, gain=1):
    """NumPy's own formula loses accuracy as its operands grow, or where its result nears zero."""
    result = transcendental(operation, *operands)
    if not isinstance(result, Rough):
        return result
    size = gain * (1 + sum(map(_size, operands)))
    return _within(result.value, result.radius * size + _ulps(result.value, ELEMENTWISE_ULPS, size))


def shifted(operation, x):
    """NumPy's complex `log1p` adds one first, and so loses what is small. Ours does not."""
    return (unbounded if _has_complex(x) else monotone)(operation, x)


def reflected(operation, x):
    """Below zero, SciPy's formula also loses accuracy as it nears a pole."""
    return unbounded(operation, x, gain=1 + (np.real(known(x)) < 0) * _size(operation(known(x))))


def power(operation, *operands):
    if not _has_complex(*operands):
        return transcendental(operation, *operands)
    return unbounded(operation, *operands, gain=1 + _size(np.log(_size(known(operands[0])))))


def algebraic(operation, *operands):
    """Exact on real numbers."""
    return (transcendental if _has_complex(*operands) else continuous)(operation, *operands)


def sign(operation, x):
    return algebraic(operation, known(x))


def multiplied(operation, *operands):
    if _has_complex(*operands) and _are_finite(*operands):
        result = elementwise(operation, *operands)
        largest = math.prod(float(_size(each).max(initial=1)) for each in (operands * 2)[:2])
        if _spare_bits(result, (operands * 2)[:2], largest) > 0:
            return result
    return algebraic(operation, *operands)


def squared(operation, x):
    """NumPy multiplies arrays, but calls `pow` for a scalar."""
    return (multiplied if np.ndim(value_of(x)) else power)(operation, x)


def divided(operation, *operands):
    result, divisor = algebraic(operation, *operands), operands[-1]
    if not isinstance(divisor, Rough):
        return result
    may_be_zero = (divisor.radius > 0) & (np.abs(divisor.value) <= 2 * divisor.radius)
    return _within(value_of(result), np.where(may_be_zero, np.inf, radius_of(result)))


def signed(operation, *operands):
    """It shows the sign of a NaN, which is not kept."""
    require(not np.isnan(known(operands[-1])).any())
    return elementwise(operation, *operands)


def _check_cast(value, dtype):
    if dtype.kind in "iu" and _kind(value) in "fc":
        real, limits = np.real(_entries(value)).astype(float), np.iinfo(dtype)
        require(((real > limits.min - 1) & (real < limits.max)).all())


def cast(operation, x):
    result = _run(operation, [x])
    _check_cast(value_of(x), _entries(result).dtype)
    return _within(result, _spread(operation, [x], result))


# Sums


def _numpys_error(operation, operands, result):
    """As far as a wider type shows it. Large products in long double would take too long."""
    wider = np.longdouble if np.size(result) <= 1000 else np.float64
    wide = [np.asarray(each, np.result_type(each, wider)) for each in map(value_of, operands)]
    return _size(operation(*wide) - result).astype(float)


def summed(operation, *operands):
    """A sum of products, with one factor from each operand."""
    if len(operands) == 2:
        x, y = (np.shape(value_of(each)) for each in operands)
        depth = max(x[-1], 1) if x else 1
        pairs = math.prod(max(extent, 1) for extent in x + y) // depth
        require(pairs <= 100 * MOST_ELEMENTS and pairs // depth <= 8 * MOST_ELEMENTS)
    result = _run(operation, operands)
    if _kind(result) not in "fc":
        require(not any(_kind(value_of(each)) in "fc" for each in operands))
        return result
    finite, sizes = _are_finite(*operands), [_size(value_of(each)) for each in operands]
    is_scaling = len(sizes) == 2 and not all(size.ndim for size in sizes)
    require(not is_scaling or (finite and np.all(result)))  # BLAS has its own way with zeros
    total = np.asarray(operation(*sizes), float).real
    largest = float(total.max(initial=0))
    require(
        largest < float(np.finfo(_entries(result).dtype).max) / 2 and (finite or not _has_complex(result))
    )
    is_rough = any(isinstance(each, Rough) for each in operands)
    spare = -1 if is_rough else _spare_bits(result, operands, largest)
    ledger.get().survives_regrouping &= finite and spare > _SPARE_BITS
    if spare > 0:  # a BLAS scales a complex sum by one, which may change the sign of a zero
        return _within(result, _has_complex(result) * np.finfo(np.float64).smallest_subnormal)
    require(finite or not is_rough)
    terms = np.asarray(operation(*map(np.ones_like, sizes)), float).real
    widest = np.asarray(
        operation(*(size + radius_of(each) for size, each in zip(sizes, operands))), float
    ).real
    # Running sums stray with the root of their length, and NumPy's may stray further than ours.
    rounding = _ulps(result, ELEMENTWISE_ULPS + np.sqrt(terms), widest)
    return _within(result, widest - total + rounding + _numpys_error(operation, operands, result))


def averaged(operation, x):
    result = _run(operation, [x])
    count = max(np.size(value_of(x)) // max(np.size(result), 1), 1)
    require(_kind(result) in "fc" and (_are_finite(x) or not (_has_complex(x) or isinstance(x, Rough))))
    size = np.asarray(operation(_size(value_of(x))), float)
    largest = count * float(np.nan_to_num(size).max(initial=0))
    require(largest < float(np.finfo(_entries(result).dtype).max) / 2)
    if not isinstance(x, Rough) and not _has_complex(x) and _spare_bits(result, [x], largest) > _SPARE_BITS:
        return result
    ledger.get().survives_regrouping = False
    error = _ulps(result, ELEMENTWISE_ULPS + math.sqrt(count), size)
    return _within(result, error + np.max(radius_of(x), initial=0) + _numpys_error(operation, [x], result))


def accumulated(operation, *operands):
    """Sums of products that are judged only where every order is exact. The operands may be sparse."""
    shapes = [np.shape(known(each)) for each in operands]
    require(math.prod(max(shape, default=1) for shape in shapes[:2]) <= 8 * MOST_ELEMENTS)
    if len(operands) == 2 and all(map(sp.issparse, operands)):  # the interpreter takes each term in turn
        require(operands[0].nnz * operands[1].nnz <= 50_000 * min(shapes[0]))
    result = exact(operation, *operands)
    if _kind(result) in "fc":
        finite = _are_finite(*operands)
        terms = max(_entries(each).size for each in operands) if len(operands) == 1 else max(shapes[0] + (4,))
        largest = terms * math.prod(float(_size(each).max(initial=1)) for each in operands)
        spare = _spare_bits(result, operands, largest)
        require(spare > 0 and (finite or not _has_complex(result)))
        ledger.get().survives_regrouping &= finite and spare > _SPARE_BITS
    return result


def product(operation, x):
    result = exact(operation, x)
    if _kind(result) in "fc":
        size = _size(x)
        require(not _has_complex(x) and _spare_bits(result, [x], 1) == np.finfo(result.dtype).nmant)
        require(_spare_bits(result, [], float(np.max(operation(np.maximum(size, 1)), initial=1))) > 0)
    return result


def _normwise(degree, operation, *operands):
    """A formula with sums in it, whose terms are the operands to this power."""
    result = exact(operation, *operands)
    if _kind(result) not in "fc":
        return result
    largest = max(float(_size(each).max(initial=0)) for each in operands)
    count = max(_entries(each).size for each in operands)
    require(
        _are_finite(*operands) and largest < math.sqrt(np.finfo(_entries(result).dtype).max / (count + 1)) / 2
    )
    ledger.get().survives_regrouping = False
    size = max(largest**degree, float(_size(result).max(initial=0)))
    return _within(result, _ulps(result, SUMMED_ULPS + math.sqrt(count), size))


normwise, quadratic = functools.partial(_normwise, 1), functools.partial(_normwise, 2)


# Writes


def stored(target, value):
    """The value, if assigning it to the target has one meaning."""
    _check_cast(known(value), _entries(known(target)).dtype)
    if np.ndim(target) == 1 and isinstance(value, np.ndarray) and np.may_share_memory(target, value):
        require(value.strides[-1:] == target.strides)
    ledger.get().work += np.size(target)
    return value


def apart(target, value):
    """Through a mask, NumPy may read what it has just written."""
    require(not np.may_share_memory(known(target), known(value)))
    return value


def positions(index):
    """NumPy does not say which of several writes to one element is the last. It follows the memory order."""
    require(known(index).dtype == bool or memory_order(index) == sorted(memory_order(index)))
    return index


def updating(rule, operation, target, value):
    """The value, if combining it with the target is exact."""
    _check_cast(known(rule(operation, known(target), known(value))), _entries(target).dtype)
    return value
