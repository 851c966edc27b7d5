"""`sort`, `sorted`, `heapq` and `bisect`.

Each compares first and moves items afterwards, so that Python can take over from any comparison.
"""

from typing import Any

import numpy as np

from fusile.frontends.python.heap.leads import leads
from fusile.frontends.python.heap.sequences import (
    append_item,
    listed,
    may_change,
    private_list,
    surely,
    surely_put,
)
from fusile.frontends.python.heap.values import family_of
from fusile.frontends.python.objects import Delegated, Method
from fusile.frontends.python.registry import Rule, helper, in_python, method, rule
from fusile.frontends.python.rules.primitives import leave_to_numpy, read_at, within, write_at
from fusile.frontends.python.tracer import Tracer
from fusile.frontends.shared import elementwise
from fusile.frontends.shared.values import Union, Value, is_number


def _has_no_nan(t: Tracer, key: Value) -> None:
    """Exit on a NaN in a key: the result would depend on which pairs Python's sort happens to compare."""
    if isinstance(key, tuple):
        for part in key:
            t.split_outermost(lambda each: _has_no_nan(t, each), part)
    elif is_number(key) and elementwise.dtype_of(key).kind == "f":
        t.b.exit_unless(t.truth(t.binary("equal", key, key)))


refuse_nan = helper(_has_no_nan)


def _note_leads(keys: Any, firsts: Any, seconds: Any) -> Any:
    """Gives whether the leads say all about the keys."""
    family, says_all = 0, True
    for position in range(len(keys)):
        refuse_nan(key := keys[position])
        own, first, second, is_whole = leads(key)
        if own and family and own != family:
            leave_to_numpy()
        write_at(firsts, position, first)
        write_at(seconds, position, second)
        family, says_all = own or family, says_all and is_whole
    return says_all


def _ranks(keys: Any, descending: Any) -> Any:
    """A stable merge sort. Two halves of `order` and of `firsts` take turns at being read and written."""
    count = len(keys)
    order, firsts = np.empty(2 * count, np.int64), np.empty(3 * count)
    says_all = _note_leads(keys, firsts[count:], seconds := firsts[2 * count :])
    for position in range(count):
        write_at(order, position, own := count - 1 - position if descending else position)
        write_at(firsts, position, read_at(firsts, count + own))
    width, source = 1, 0
    while width < count:
        for first in range(0, count, 2 * width):
            middle, end = source + min(first + width, count), source + min(first + 2 * width, count)
            left, right = source + first, middle
            for place in range(count - source + first, count - 2 * source + end):
                takes_right = left == middle
                if left < middle and right < end:
                    lead, other = read_at(firsts, right), read_at(firsts, left)
                    takes_right = bool(lead < other)
                    if not abs(lead - other) > 0:
                        ahead, behind = (
                            within(read_at(order, right), count),
                            within(read_at(order, left), count),
                        )
                        second, rival = read_at(seconds, ahead), read_at(seconds, behind)
                        is_decided = lead == other and (says_all or abs(second - rival) > 0)
                        takes_right = bool(second < rival) if is_decided else bool(keys[ahead] < keys[behind])
                write_at(order, place, read_at(order, taken := right if takes_right else left))
                write_at(firsts, place, read_at(firsts, taken))
                left, right = left + 1 - takes_right, right + takes_right
        width, source = min(2 * width, count), count - source
    return order[source:]


def _is_plain_key(t: Tracer, key: Value) -> bool:
    parts = key.alternatives.values() if isinstance(key, Union) else key if isinstance(key, tuple) else None
    if parts is not None:
        return all(_is_plain_key(t, each) for each in parts)
    return is_number(key) or family_of(key) == "text"


is_plain_key = helper(_is_plain_key, splits=0)


def _insist_on_order(keys: Any, order: Any) -> None:
    """Leave the sort to Python unless `<` behaves as a consistent order, since only then do all sorts agree.

    Each sorted key must exceed both ends of the previous run of ties, and tie with both ends of its own.
    """
    count, run, earlier = len(keys), 0, 0
    for place in range(count):
        own = keys[within(read_at(order, place), count)]
        if is_plain_key(own):
            return
        if place and keys[within(read_at(order, place - 1), count)] < own:
            earlier, run = run, place
        for turn in range(4):
            position = (
                earlier
                if turn == 0
                else run
                if turn == 1
                else max(run - 1, 0)
                if turn == 2
                else max(place - 1, 0)
            )
            other = keys[within(read_at(order, position), count)]
            if bool(other < own) != (position < run) or own < other:
                leave_to_numpy()


@rule("builtins.sorted", collects=True, splits=1)
def _sorted(t: Tracer, iterable: Value, /, *, key: Value = None, reverse: Value = False) -> Value:
    if _is_the_users(key):
        return Delegated("sorted_by", listed(t, iterable), key, reverse)
    return t.call(t.rule("sorted"), iterable, key=key, reverse=reverse)


def _is_the_users(key: Value) -> bool:
    """Whether the user wrote the key function. It may have effects, so Python must be able to resume it."""
    return key is not None and not isinstance(key.function if isinstance(key, Method) else key, Rule)


@method("list", ".sort")
def _sort(t: Tracer, items: Value, /, *, key: Value = None, reverse: Value = False) -> Value:
    if key is not None:
        return Delegated("sort_by", t.heap.ref(items), key, reverse)
    t.on(items, "[]=", slice(None), t.call(t.rule("sorted"), items, reverse=reverse))
    return None


@in_python("sorted")
def sorted_list(iterable: Any, /, *, key: Any = None, reverse: Any = False) -> Any:
    items = keys = private_list(iterable)
    if key is not None:
        keys = private_list()
        for item in items:
            keys.append(key(item))
    order, result, count = _ranks(keys, reverse), private_list(), len(items)
    _insist_on_order(keys, order)
    for position in range(count):
        append_item(result, items, read_at(order, count - 1 - position if reverse else position))
    return result


@in_python("heapq.heappush")
def _push(heap: Any, item: Any, /) -> None:
    last = place = len(heap)
    while place > 0 and item < heap[(place - 1) >> 1]:
        place = (place - 1) >> 1
    heap = may_change(heap)
    surely_put(heap, "append", item)
    while last > place:
        surely(heap, "swap", last, (last - 1) >> 1)
        last = (last - 1) >> 1


def _place_below(heap: Any, top: int, count: int, item: Any) -> int:
    """Where the new item at `top` ends up. It goes down to a leaf and back, as in `heapq`."""
    place = top
    while 2 * place + 1 < count:
        place = 2 * place + 1
        if place + 1 < count and not heap[place] < heap[place + 1]:
            place += 1
    while place > top and item < heap[place]:
        place = (place - 1) >> 1
    return place


def _sink(heap: Any, top: int, place: int) -> None:
    while place > top:
        surely(heap, "swap", top, place)
        place = (place - 1) >> 1


@in_python("heapq.heappop")
def _pop(heap: Any, /) -> Any:
    least, last = heap[0], len(heap) - 1
    place = _place_below(heap, 0, last, heap[last])
    heap = may_change(heap)
    surely(heap, "swap", 0, last)
    surely(heap, "delete", last)
    _sink(heap, 0, place)
    return least


@in_python("heapq.heapreplace")
def _replace(heap: Any, item: Any, /) -> Any:
    least, place = heap[0], _place_below(heap, 0, len(heap), item)
    heap = may_change(heap)
    surely_put(heap, "set_item", item, 0)
    _sink(heap, 0, place)
    return least


@in_python("heapq.heappushpop")
def _push_pop(heap: Any, item: Any, /) -> Any:
    return _replace(heap, item) if len(heap) and heap[0] < item else item


@in_python("heapq.heapify")
def _heapify(heap: Any, /) -> None:
    items = private_list(heap)
    for top in range(len(items) // 2 - 1, -1, -1):
        _sink(items, top, _place_below(items, top, len(items), items[top]))
    heap[:] = items


@in_python("heapq.nsmallest", collects=True)
def _smallest(n: int, iterable: Any, key: Any = None) -> Any:
    return sorted_list(iterable, key=key)[: max(n, 0)]


@in_python("heapq.nlargest", collects=True)
def _largest(n: int, iterable: Any, key: Any = None) -> Any:
    return sorted_list(iterable, key=key, reverse=True)[: max(n, 0)]


def _bisect(items: Any, wanted: Any, low: int, high: Any, key: Any, right: bool) -> int:
    if low < 0:
        leave_to_numpy()
    low, high = int(low), len(items) if high is None else int(high)
    while low < high:
        middle = (low + high) >> 1
        found = items[middle] if key is None else key(items[middle])
        if not wanted < found if right else found < wanted:
            low = middle + 1
        else:
            high = middle
    return low


@in_python("bisect.bisect_left")
def _bisect_left(a: Any, x: Any, lo: int = 0, hi: Any = None, *, key: Any = None) -> int:
    return _bisect(a, x, lo, hi, key, False)


@in_python("bisect.bisect_right")
def _bisect_right(a: Any, x: Any, lo: int = 0, hi: Any = None, *, key: Any = None) -> int:
    return _bisect(a, x, lo, hi, key, True)


@in_python("bisect.insort_left")
def _insort_left(a: Any, x: Any, lo: int = 0, hi: Any = None, *, key: Any = None) -> None:
    a.insert(_bisect(a, x if key is None else key(x), lo, hi, key, False), x)


@in_python("bisect.insort_right")
def _insort_right(a: Any, x: Any, lo: int = 0, hi: Any = None, *, key: Any = None) -> None:
    a.insert(_bisect(a, x if key is None else key(x), lo, hi, key, True), x)
