"""Views are held as plain words, and yet Python gets one object for each that NumPy would make."""

import weakref

import numpy as np
from agreement import Native, assert_agrees
from programs import Programs

import fusile

TABLE = np.arange(1200.0).reshape(300, 4) % 97
WIDE = np.arange(2e6).reshape(100, -1) * 37 % 101
programs, partly_compiled = Programs(), Programs()


@programs.on(TABLE, 3)
@programs.on(TABLE, 4)
def swapped(buffers, steps):
    first = buffers[0]
    old, new = first, buffers[1]
    for _ in range(steps):
        new[:] = old * 2 + 1
        old, new = new, old
    return first, old, new


@programs.on(TABLE, 1)
@programs.on(TABLE, 99)
def one_or_its_twin(a, limit):
    view = a[1:]
    return view, view if a[0, 3] < limit else a[1:]


@programs.on(TABLE)
def stored_twice(a):
    rows = []
    for row in a:
        rows.append(row)
        rows.append(row)
    return rows, row, rows[::7] * 2


@programs.on(TABLE)
def twins_from_each_trip(a):
    history, before = [], a[0]
    for i in range(len(a) // 20):
        outer = a[0]
        for j in range(i):
            inner = a[0]
            history.append((outer, inner, before))
            before = inner if j % 2 else outer
    return history


@programs.on(TABLE)
def left_by_a_break(a):
    seen, found = [], a[0]
    for i in range(len(a)):
        view = a[1:]
        seen.append(view)
        if a[i, 0] > 50:
            found = view
            break
    return seen, found


@programs.on(TABLE)
def returned_from_a_later_trip(a):
    seen, view = [], a[1:]
    for i in range(len(a)):
        if a[i, 0] > 50:
            return seen, view
        seen.append(view)
    return None


def _twins(a, depth, found):
    view = a[:]
    found.append(view)
    if depth:
        _twins(a, depth - 1, found)
        _twins(a, depth - 1, found)
    found.append(view)


@programs.on(TABLE, 4)
def twins_from_each_call(a, depth):
    found = []
    _twins(a, depth, found)
    return found


@programs.on(np.arange(12).astype("M8[s]"))
@programs.on(np.zeros(12, [("x", "f8"), ("n", "i4")]))
def encoded(a):
    first = last = a[1:]
    for i in range(len(a)):
        if i > 20:
            last = a[i:]
    return first, last


@partly_compiled.on(TABLE)
def records_counted(a):
    best, count = a[0], 0
    for row in a:
        if row.sum() > best.sum():
            best = row
        if best is row:
            count += 1
    return count


@partly_compiled.on(TABLE, 3)
@partly_compiled.on(TABLE, 4)
def ends_where_it_began(buffers, steps):
    first = buffers[0]
    old, new = first, buffers[1]
    for _ in range(steps):
        new[:] = old * 2 + 1
        old, new = new, old
    return old is first


@partly_compiled.on(np.tile(TABLE, (4, 100)))
def shown_to_python(a):
    shown, head = [], a[0]
    for row in a:
        row *= np.sin(row).sum()
        list.extend(shown, (row, head, a[0]))
    return shown, head, row


@partly_compiled.on(WIDE)
def locked_by_python(a):
    best = a[0]
    for row in a:
        row += np.sqrt(row)
        if row[0] > best[0]:
            best = row
        row.setflags(write=False)
    return best.flags.writeable


@partly_compiled.on(WIDE)
def written_once_locked(a):
    for row in a:
        row += np.sqrt(row)
        row.flags.writeable = False
        row[0] = -1


@programs.each()
def test_views_are_pythons(function, args):
    assert_agrees(function, *args)


@partly_compiled.each()
def test_views_pass_between_python_and_compiled_code(function, args):
    compiled = fusile.jit(function)
    for _ in range(3):
        assert_agrees(compiled, *args, summed=True, native=Native.SOME)


def test_a_view_that_python_has_dropped_holds_no_memory():
    references, alive = [], []

    def watch(view):
        references.append(weakref.ref(view))
        alive.append(sum(each() is not None for each in references))

    @fusile.jit
    def shown(a):
        for i in range(600):
            watch(np.sin(a + i)[1:])

    shown(np.ones(50_000))
    assert len(alive) == 600
    assert max(alive) <= 2
