"""Python runs what lies between compiled regions: once, in order, and on real objects."""

import array
import contextlib
import sys
import traceback
from collections import UserList

import numpy as np
import pytest
from agreement import Native, assert_agrees, assert_same
from watching import assert_compiled, programs

import fusile

X = np.arange(1.0, 5001.0)
LOG = []
COUNT = 0


def note(label, value=None):
    LOG.append(label)
    return value


def agrees(function, *args, compiles=(), calls=3, **kwargs):
    """Several calls, since the copy with hooks is written again as its hooks retire."""
    compiled = fusile.jit(function)
    for _ in range(calls):
        LOG.clear()
        assert_agrees(compiled, *args, summed=True, native=Native.ANY, **kwargs)
        half = len(LOG) // 2
        assert_same(LOG[:half], LOG[half:], summed=True, where="side effects")
    assert_compiled(compiled, *compiles)
    return compiled


def test_arguments_of_print_compile(capsys):
    def f(x):
        print("total", np.sum(x * x), f"{np.max(x + 1):.1f}", sep="|")

    agrees(f, X, compiles=["print"])
    assert capsys.readouterr().out == "total|41679167500.0|5001.0\n" * 6


def test_random_numbers_are_drawn_once_and_in_order():
    def f(x):
        rng = np.random.default_rng(1)
        y = rng.normal(size=len(x)) * np.exp(x / 5000)
        z = np.sqrt(x + 1) * rng.random() - rng.random(x.shape) * 2
        return y, z, rng.random()

    agrees(f, X, compiles=["y = ", "z = "])


def test_a_loop_that_appends_compiles_what_it_appends():
    def f(x, n):
        out = []
        for i in range(n):
            x = np.sqrt(x * x + i)
            if i == 2:
                continue
            out.append(np.sum(x * 2) + 1)
            if len(out) > 20:
                break
        else:
            out.append(None)
        return out

    for n in (0, 5, 40):
        compiled = agrees(f, X, n, compiles=["x = ", "out.append"] if n else [])
        assert len(programs(compiled)) <= 4


def test_operands_keep_their_order():
    class Loud:
        def __getattr__(self, name):
            return note(name, lambda *args, **kwargs: note("called", len(args)))

        def __format__(self, spec):
            return note("format", "loud")

    def f(x):
        k, items, table = 1, [1], {"a": 1.0}

        def bump():
            nonlocal k
            k += 1
            table["a"] += 100
            return k

        first = k + bump() * np.sum(x * k) + k
        Loud().method(note("a", 1) + np.sum(x * 2), *[note("b")], note("c"), key=note("d", x * x + 1))
        text = f"{items} {Loud()} {items.pop() + np.sum(x * x)} {items}"
        table["a"] += bump() + np.sum(x * x)
        table[note("key", "b")] = note("value", np.sum(x + x))
        k *= bump() + 1
        return first, text, table, k, note("e", 0) and note("never"), 1 > note("f", 2) > note("never")

    agrees(f, X, compiles=["first", "text", 'table["a"] += bump'])


def test_an_operand_is_computed_before_a_later_one_changes_it():
    def f(x):
        return (x * 2 + 1) + [x.fill(0), note("filled", 3)][1] + x

    agrees(f, X, compiles=["return"])


def test_dicts_of_arrays_do_not_compile_once_per_key():
    def f(x):
        table = {f"w{i}": x + i for i in range(12)}
        layers = list(table.values())
        for i, name in enumerate(table):
            table[name] = np.sqrt(table[name] * 2 + layers[i]) - 1
        return table

    assert len(programs(agrees(f, X, compiles=["table[name] ="]))) <= 2


def test_handlers_see_the_variables_and_writes_before_the_error():
    def f(x, where):
        y = stage = None
        try:
            y = x * 2 + 1
            x += 1
            stage = 1
            y = y + x[where[0]] * x
            stage = 2
        except IndexError:
            note("caught")
            return stage, y * 2 + x
        else:
            y = y * y + 1
        finally:
            note(stage)
        return stage, y

    compiled = agrees(f, X, np.array([3]), compiles=["y = x * 2"])
    assert_agrees(compiled, X, np.array([9999]))


def test_return_inside_with_and_finally():
    @contextlib.contextmanager
    def managed():
        note("enter")
        yield 3
        note("exit")

    def f(x):
        try:
            with managed() as k:
                y = x * k + 1
                return np.sum(y * y)
        finally:
            note(y[0])

    agrees(f, X, compiles=["return"])


def test_errstate_inside_the_function_is_obeyed():
    def f(x):
        with np.errstate(divide="raise"):
            return 1 / (x - 1) + x

    with pytest.raises(FloatingPointError):
        fusile.jit(f)(X)


def test_closures_see_the_current_value_of_a_variable():
    def f(x):
        k = 2
        scale = note("made", lambda v: v * k + 1)
        first = scale(x) * 2
        k = 3
        second = scale(x) * 2
        k = np.sum(x * x)
        return first, second, note("late", scale)(1), scale.__qualname__

    agrees(f, X, compiles=["lambda"])


def test_globals_and_nonlocals_are_assigned():
    total = 0.0

    def f(x):
        nonlocal total
        for _ in range(5):
            global COUNT
            COUNT += 1
            total = total + np.sum(x * COUNT)
        return x * COUNT + total

    global COUNT
    COUNT, compiled = 0, fusile.jit(f)
    got = [compiled(X) for _ in range(3)]
    COUNT, total = 0, 0.0
    assert_same([f(X) for _ in range(3)], got)
    assert_compiled(compiled, "total = total", "return")


def test_deleted_variables_are_unbound():
    def f(x, use):
        y = note("y", x)
        z = y * 2 + x * x
        del y
        note("deleted")
        return y if use else z  # noqa: F821

    agrees(f, X, False, compiles=["z ="])
    agrees(f, X, True)


def test_generators_run_lazily():
    def steps(x, n):
        for i in range(n):
            note(i)
            x = np.sqrt(x * x + 1)
            yield np.sum(x * 2)
        return "done"

    compiled = fusile.jit(steps)
    for _ in range(3):
        LOG.clear()
        items = compiled(X, 6)
        assert not LOG
        first = next(items)
        assert LOG == [0]
        assert_same(list(steps(X, 6)), [first, *items], summed=True)
    assert_compiled(compiled, "yield")
    agrees(lambda x: list(steps(x, 0)) + list(steps(x, 2)), X)


def test_helpers_that_cannot_be_inlined_are_compiled_in_turn():
    def helper(x, scale=2):
        note("helper")
        return np.sqrt(x * scale + 1)

    def pure(x):
        return np.sum(x * x - 1)

    def f(x):
        return [helper(x + i) for i in range(3)], {i: pure(x + i) for i in range(2)}

    agrees(f, X, compiles=["np.sqrt", "np.sum"])


def test_recursion():
    def halve(x):
        if len(x) < 700:
            return np.sum(x * x)
        return halve(x[: len(x) // 2]) + halve(x[len(x) // 2 :] * 2)

    @fusile.jit
    def power(x, n):
        return x if n == 0 else np.sqrt(power(x, n - 1) * x + 1)

    agrees(halve, X, compiles=["np.sum"])
    assert_agrees(power, X, 30)


def test_a_helper_may_recurse_as_deeply_as_before():
    def descend(x, depth, step=1):
        note(np.sum(x * x))
        return 0 if depth <= 0 else descend(x, depth - step) + 1

    agrees(lambda x: descend(x, 700), X, compiles=["np.sum"])


def test_a_list_with_two_names_stays_one_list():
    def f(x):
        first = []
        second = first if np.sum(x * x) > 0 else []
        second.append(np.sum(x + 1))
        return first

    agrees(f, X, compiles=["second.append"])


def test_methods_and_super():
    class Base:
        def forward(self, x):
            self.seen = x * self.w + 1
            return np.sqrt(self.seen * 2)

    class Layer(Base):
        def __init__(self):
            self.w = X.copy()

        def forward(self, x):
            y = super().forward(x + 1) * 3 + x
            self.w -= np.sqrt(y) * 0.01
            return y

        compiled = fusile.jit(forward)

    plain, layer = Layer(), Layer()
    for _ in range(3):
        assert_same(plain.forward(X), layer.compiled(X))
        assert_same(vars(plain), vars(layer))
    assert_compiled(Layer.compiled, "self.seen =", "super()", "self.w -=")


def test_a_while_loop_compiles_its_test():
    def f(x):
        while np.max(x * 2) > 3:
            x = np.sqrt(x) * 0.9 + 0.1
            note(x[-1])
        return x

    agrees(f, X, compiles=["while", "x = "])


def test_other_statements():
    def f(x, *rest, scale=2, **named):
        import math

        class Box:
            size = np.sum(x)

        match rest:
            case (first, *_) if extra := first + 1:
                y = np.sqrt(x * first + extra)
            case _:
                y = x
        if y.sum() < 0:
            raise ValueError(note("never"))
        z: np.ndarray = y * scale + math.pi * y
        return z, Box.size, Box.__qualname__, named

    agrees(f, X, 3, 4, other=1, compiles=["np.sqrt", "z: "])
    agrees(f, X, scale=5)


@pytest.mark.parametrize("failing", [0, 1])
def test_tracebacks_show_the_users_line(failing):
    def f(x, where, key):
        note("start")
        y = np.sqrt(x * 2) + x[where[0]]
        return {0: y}[key] * 2

    compiled = fusile.jit(f)
    for _ in range(2):
        with pytest.raises(LookupError) as caught:
            compiled(X, np.array([[10**6, 0][failing]]), failing)
        last = traceback.extract_tb(caught.tb)[-1]
        assert (last.name, last.line[:6]) == ("f", ["y = np", "return"][failing])


def test_a_loop_with_nothing_to_compile_ends_up_as_it_was_written():
    def f(x, here):
        out = UserList()
        for i in range(50):
            out.append(x[i] + 1)
            if i > 100:
                out.append(np.sum(x * x))
        return out.data, here().f_code

    compiled = fusile.jit(f)
    for _ in range(3):
        out, code = compiled(X, sys._getframe)
        assert_same(f(X, sys._getframe)[0], out)
    assert not programs(compiled)
    assert not code.co_cellvars
    assert len(code.co_code) < len(f.__code__.co_code) + 16


def test_regions_still_find_their_variables_after_a_statement_is_put_together_again():
    def f(x, late):
        note(abs(len(x) + len(LOG) * 0) + int(x[0] % 5) + min(len(x) + 1, 2))
        if late:
            return np.sqrt(x * late + 1)
        return None

    compiled = agrees(f, X, 0)
    assert_compiled(assert_agrees(compiled, X, 3), "np.sqrt")


@pytest.mark.parametrize("x", [np.ma.masked_less(X, 3), X.astype(object), array.array("d", X)], ids=type)
def test_other_kinds_of_array_run_in_python(x):
    def f(x):
        y = x * 2
        return y + y

    compiled = fusile.jit(f)
    for _ in range(2):
        assert repr(compiled(x)) == repr(f(x))
    assert not programs(compiled)
    assert_agrees(compiled, X)
    assert programs(compiled)


def binds_a_nonlocal_in_a_region(n):
    items = [1] * n

    def shift():
        nonlocal items
        items = items[1:] + [sum(items) % 7]  # noqa: RUF005

    for _ in range(n):
        shift()
    return repr(items)


def test_a_region_may_start_while_a_nonlocal_is_unbound():
    assert_agrees(binds_a_nonlocal_in_a_region, 200, strict=False)


def test_one_light_pass_over_pythons_objects_is_left_to_python():
    def once(rows):
        total = 0.0
        for name, size in rows:
            total += len(name) * size
        return total

    def often(rows):
        total = 0.0
        for _ in range(50):
            for name, size in rows:
                total += len(name) * size
        return total

    rows = [(str(n), n / 2) for n in range(5000)]
    assert not programs(assert_agrees(once, rows, strict=False, native=Native.ANY))
    assert_agrees(often, rows, strict=False, native=Native.ALL)


@pytest.mark.parametrize(
    "function",
    [lambda table, _: sum(v * k for k, v in table.items()), lambda _, rows: sum(r[1] for r in rows[1:])],
)
def test_so_is_one_over_a_dict_or_a_slice(function):
    table = {n: n / 2 for n in range(5000)}
    rows = [[key, value] for key, value in table.items()]
    assert not programs(assert_agrees(function, table, rows, strict=False, native=Native.ANY))
