"""What some built-in and library functions do, in plain Python.

They are compiled like a user's helpers. Unlike the prelude, they also run as they are, which lets Python
finish one after an exit. So these are the ones that take items from generators or call the user's functions.
"""

import sys
from collections.abc import Iterator
from typing import Any

import numpy as np

# Python's `sum` keeps the rounding errors of floats from 3.12 on, and of ints and complex numbers from 3.14.
_COMPENSATES, _COMPENSATES_ALL = sys.version_info >= (3, 12), sys.version_info >= (3, 14)


def call_with_list(function: Any, place: int, arguments: tuple[Any, ...], keywords: dict[str, Any]) -> Any:
    return function(*arguments[:place], list_of(arguments[place]), *arguments[place + 1 :], **keywords)


def new_nan() -> float:
    return float("nan")


# Containers


def list_of(items: Any) -> list[Any]:
    made = []
    for item in items:
        made.append(item)
    return made


def extend(made: list[Any], items: Any) -> None:
    for item in items:
        made.append(item)


def extend_left(queue: Any, items: Any) -> None:
    for item in items:
        queue.appendleft(item)


def list_of_some(items: Any, most: int) -> list[Any]:
    return list_of(islice(items, 0, most, 1))


def sorted_by(items: list[Any], key: Any, reverse: Any) -> list[Any]:
    keys = list_of(mapped(key, items))
    return list_of(mapped(items.__getitem__, sorted(range(len(keys)), key=keys.__getitem__, reverse=reverse)))


def sort_by(items: list[Any], key: Any, reverse: Any) -> None:
    """`items.sort(key=key, reverse=reverse)`. As in CPython, the list is empty while the key runs."""
    saved = items[:]
    items.clear()
    try:
        saved = sorted_by(saved, key, reverse)
    finally:
        is_changed = len(items) > 0
        items[:] = saved
    if is_changed:
        raise ValueError("list modified during sort")


def contains_each(members: set[Any], items: Any, wanted: bool) -> bool:
    for item in items:  # noqa: SIM110
        if (item in members) != wanted:
            return False
    return True


def add_all(made: set[Any], items: Any) -> None:
    for item in items:
        made.add(item)


def added_to(made: set[Any], items: Any) -> set[Any]:
    add_all(made, items)
    return made


def set_of_constants(items: Any) -> set[Any]:
    return {*frozenset(items)}


def update(made: dict[Any, Any], *sources: Any) -> None:
    for source in sources:
        for key, value in source.items() if isinstance(source, dict) else source:
            made[key] = value


def updated(made: dict[Any, Any], *sources: Any) -> dict[Any, Any]:
    update(made, *sources)
    return made


def from_keys(keys: Any, value: Any) -> dict[Any, Any]:
    return {key: value for key in keys}  # noqa: C420


def count(counter: Any, *sources: Any) -> None:
    for source in sources:
        if isinstance(source, dict):
            is_empty = not counter
            for key, value in source.items():
                counter[key] = value if is_empty else value + counter.get(key, 0)
        else:
            for key in source:
                counter[key] = counter.get(key, 0) + 1


def counted(counter: Any, *sources: Any) -> Any:
    count(counter, *sources)
    return counter


def most_common(counter: Any, n: int | None) -> Any:
    pairs = sorted(counter.items(), key=lambda pair: pair[1], reverse=True)
    return pairs if n is None else pairs[: max(n, 0)]


# Folds


def sum_of(items: Any, total: Any) -> Any:
    if not _COMPENSATES:
        for item in items:
            total = total + item
        return total
    lost, lost_imag, is_exact = 0.0, 0.0, True  # exact for as long as there are only Python's own numbers
    for item in items:
        is_integer = type(item) is int or type(item) is bool
        is_real = type(item) is float or (_COMPENSATES_ALL and is_integer)
        joins_complex = is_real or type(item) is complex or type(item) is np.float64  # a subclass of float
        if is_exact and type(total) is float and is_real:
            # The tracer may still take either for complex, and `lost` must stay a float.
            total, lost = _added(float(total.real), float(item.real), lost)
        elif _COMPENSATES_ALL and is_exact and type(total) is complex and joins_complex:
            real, lost = _added(float(total.real), float(item.real), lost)
            imag = float(total.imag)
            if type(item) is complex:
                imag, lost_imag = _added(imag, float(item.imag), lost_imag)
            total = complex(real, imag)
        elif is_integer or is_real:
            total = total + item
        else:
            total, lost, lost_imag = _corrected(total, lost, lost_imag) + item, 0.0, 0.0
            is_exact = _COMPENSATES_ALL and is_exact and type(item) is complex
    return _corrected(total, lost, lost_imag)


def _added(total: float, item: float, lost: float) -> tuple[float, float]:
    """The rounded sum, and `lost` with this rounding's error added."""
    rough = total + item
    return rough, lost + ((total - rough) + item if abs(total) >= abs(item) else (item - rough) + total)


def _corrected(total: Any, lost: float, lost_imag: float) -> Any:
    if _COMPENSATES_ALL and type(total) is complex:
        return complex(_restored(float(total.real), lost), _restored(float(total.imag), lost_imag))
    return _restored(total, lost) if type(total) is float else total


def _restored(total: float, lost: float) -> float:
    return total + lost if lost and lost - lost == 0 else total


def product_of(items: Any, total: Any) -> Any:
    for item in items:
        total = total * item
    return total


def any_of(items: Any) -> bool:
    for item in items:  # noqa: SIM110
        if item:
            return True
    return False


def all_of(items: Any) -> bool:
    for item in items:  # noqa: SIM110
        if not item:
            return False
    return True


def best_among(items: Any, key: Any, least: bool, default: tuple[Any, ...]) -> Any:
    best: Any = None
    for item in items:
        score = item if key is None else key(item)
        if best is None or (score < best[0] if least else score > best[0]):
            best = score, item
    if best is None:
        return default[0] if default else min(()) if least else max(())
    return best[1]


def reduce(function: Any, items: Any, start: Any) -> Any:
    for item in items:
        start = function(start, item)
    return start


def reduce_from_first(function: Any, items: Any) -> Any:
    state: Any = None
    for item in items:
        state = (item if state is None else function(state[0], item),)
    if state is None:
        raise TypeError("reduce() of empty iterable with no initial value")
    return state[0]


def first(items: Any, *default: Any) -> Any:
    for item in items:
        return item
    if default:
        return default[0]
    raise StopIteration


# Iterators


def each(items: Any) -> Iterator[Any]:
    yield from items


def enumerated(items: Any, number: int) -> Iterator[Any]:
    for item in items:
        yield number, item
        number += 1


def zip_before(items: Any, sequence: Any) -> Iterator[Any]:
    for position, item in enumerated(items, 0):
        if position >= len(sequence):
            return
        yield item, sequence[position]


def zip_after(items: Any, sequence: Any) -> Iterator[Any]:
    if len(sequence):
        for position, item in enumerated(items, 0):
            yield sequence[position], item
            if position + 1 >= len(sequence):
                return


def columns(rows: Any) -> Iterator[Any]:
    """`zip(*rows)`, for a private list of sequences."""
    position = 0
    while rows:
        column = []
        for row in rows:
            if position >= len(row):
                return
            column.append(row[position])
        yield tuple(column)
        position += 1


def mapped(function: Any, items: Any) -> Iterator[Any]:
    for item in items:
        yield function(item)


def starmap(function: Any, items: Any) -> Iterator[Any]:
    for item in items:
        yield function(*item)


def filtered(test: Any, items: Any, wanted: bool) -> Iterator[Any]:
    for item in items:
        if bool(item if test is None else test(item)) == wanted:
            yield item


def takewhile(test: Any, items: Any) -> Iterator[Any]:
    for item in items:
        if not test(item):
            return
        yield item


def dropwhile(test: Any, items: Any) -> Iterator[Any]:
    is_dropping = True
    for item in items:
        is_dropping = is_dropping and bool(test(item))
        if not is_dropping:
            yield item


def compress(pairs: Any) -> Iterator[Any]:
    for item, is_wanted in pairs:
        if is_wanted:
            yield item


def counting(number: Any, step: Any) -> Iterator[Any]:
    while True:
        yield number
        number = number + step


def repeat(item: Any, times: int | None) -> Iterator[Any]:
    if times is None:
        while True:
            yield item
    for _ in range(times):
        yield item


def cycle(items: Any) -> Iterator[Any]:
    while len(items):
        yield from items


def chain(iterables: Any) -> Iterator[Any]:
    for items in iterables:
        yield from items


def islice(items: Any, start: int, stop: int | None, step: int) -> Iterator[Any]:
    if stop is None or max(start, stop) > 0:
        for position, item in enumerated(items, 0):
            if position >= start and (stop is None or position < stop) and (position - start) % step == 0:
                yield item
            if stop is not None and position + 1 >= max(start, stop):
                return


def accumulate(items: Any, function: Any, initial: Any) -> Iterator[Any]:
    state: Any = None
    if initial is not None:
        state = (initial,)
        yield initial
    for item in items:
        state = (
            item if state is None else state[0] + item if function is None else function(state[0], item),
        )
        yield state[0]


def pairwise(items: Any) -> Iterator[Any]:
    last: Any = None
    for item in items:
        if last is not None:
            yield last[0], item
        last = (item,)


def product(*pools: Any) -> Iterator[Any]:
    if not pools:
        yield ()
        return
    for head in product(*pools[:-1]):
        for item in pools[-1]:
            yield (*head, item)


def combinations(pool: Any, size: int, start: int, gap: int) -> Iterator[Any]:
    """`itertools.combinations` of `pool[start:]` for a `gap` of 1; for 0, with replacement."""
    if not size:
        yield ()
        return
    for position in range(start, len(pool) - gap * (size - 1)):
        for rest in combinations(pool, size - 1, position + gap, gap):
            yield (pool[position], *rest)


def permutations(pool: Any, size: int) -> Iterator[Any]:
    """`itertools.permutations`.

    Each step finds the next lexicographic order whose first `size` positions differ.
    """
    count = len(pool)
    order = list(range(count))
    while size <= count:
        yield tuple(pool[order[place]] for place in range(size))
        _reverse(order, size, count - 1)
        low, high = count - 2, count - 1
        while low >= 0 and order[low] > order[low + 1]:
            low -= 1
        if low < 0:
            return
        while order[high] < order[low]:
            high -= 1
        order[low], order[high] = order[high], order[low]
        _reverse(order, low + 1, count - 1)


def _reverse(items: list[int], low: int, high: int) -> None:
    while low < high:
        items[low], items[high] = items[high], items[low]
        low, high = low + 1, high - 1


def flat(array: Any) -> Iterator[Any]:
    for _, item in ndenumerate(array):
        yield item


def ndenumerate(array: Any) -> Iterator[Any]:
    for position in product(*[range(extent) for extent in array.shape]):
        yield position, array[position]


# Functions of the user's over arrays


def _is_array(value: Any) -> bool:
    return isinstance(value, np.ndarray)


def vectorized(function: Any, operands: tuple[Any, ...], dtypes: Any, order: Any) -> Any:
    """A call of `np.vectorize(function)`.

    Without `dtypes`, one more call finds them. Only that call gets elements as NumPy's scalars.
    """
    if dtypes is None:
        first = function(*[np.asarray(each)[(0,) * np.ndim(each)] for each in operands])
        dtypes = [np.asarray(each).dtype for each in (first if isinstance(first, tuple) else (first,))]
    shape = np.broadcast_shapes(*[np.shape(each) for each in operands])
    results = [np.empty(shape, each if each.kind in "biufc" else object, order) for each in dtypes]
    sources = [np.broadcast_to(each, shape).ravel(order) if _is_array(each) else each for each in operands]
    targets = [each.ravel(order) for each in results]
    for place in range(len(targets[0])):
        made = function(*[each[place].item() if _is_array(each) else each for each in sources])
        if len(targets) == 1:
            targets[0][place] = made
        elif not isinstance(made, tuple) or len(made) != len(targets):
            raise ValueError(f"the function must give a tuple of {len(targets)} values")
        else:
            for target, value in zip(targets, made):
                target[place] = value
    results = [each.astype(dtype.char, copy=False) for each, dtype in zip(results, dtypes)]
    return results[0] if len(results) == 1 else tuple(results)


def along_axis(function: Any, lines: Any, axis: int, arguments: Any, keywords: Any) -> Any:
    """`np.apply_along_axis`, with the axis already moved to the end of `lines`.

    There is at least one line.
    """
    outer = lines.shape[:-1]
    first = np.asanyarray(function(lines[(0,) * len(outer) + (...,)], *arguments, **keywords))
    result = np.empty_like(first, shape=outer + first.shape)
    result[(0,) * len(outer)] = first
    _fill_lines(function, lines, result, 1, arguments, keywords)
    return np.moveaxis(result, tuple(range(len(outer), result.ndim)), tuple(range(axis, axis + first.ndim)))


def _fill_lines(function: Any, lines: Any, result: Any, start: int, arguments: Any, keywords: Any) -> None:
    if lines.ndim == 2:
        for row in range(start, len(lines)):
            result[row] = np.asanyarray(function(lines[row], *arguments, **keywords))
    elif lines.ndim > 2:
        for row in range(len(lines)):
            _fill_lines(function, lines[row], result[row], start * int(row == 0), arguments, keywords)


def piecewise(x: Any, pieces: Any, arguments: Any, keywords: Any) -> Any:
    result = np.zeros_like(x)
    for mask, piece, is_function in pieces:
        if not is_function:
            result[mask] = piece
        elif mask.any():
            result[mask] = piece(x[mask], *arguments, **keywords)
    return result


def applied(function: Any, arguments: Any, keywords: Any) -> Any:
    return function(*arguments, **keywords)
