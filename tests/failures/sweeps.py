"""Forces each exit of a compiled function in turn, and fails each allocation. Nothing may change, or leak."""

import contextlib
import gc
import inspect
import io
import re
import sys
import types
from typing import NamedTuple

from agreement import assert_same_outcome, outcome

from failures import allocations
from failures.exits import compiling_at_most, forcible
from fusile.errors import CompileError
from fusile.jit import Jitted

_MOST_EXITS, _MOST_ALLOCATIONS = 150, 60
_REENTRIES = 1  # compilations of loops and regions that Python reaches after an exit
_RUNS_OF_A_LEAK = 12  # caches grow for a while too
CATCHES_ANYTHING = re.compile(r"except( (Base)?Exception| MemoryError|:)")
_clear_caches = getattr(sys, "_clear_internal_caches", None) or sys._clear_type_cache  # they keep names alive


class Swept(NamedTuple):
    exits: int
    allocations: int


def _spread(items, most):
    items = list(items)
    return items if len(items) <= most else [items[place * len(items) // most] for place in range(most)]


def _usage(lasting):
    """A reference to anything that one call makes or is given keeps Python's blocks alive."""
    _clear_caches()
    gc.collect()
    return [allocations.live_blocks(), sys.getallocatedblocks(), *map(sys.getrefcount, lasting)]


def _run_without_leaks(run, fault, lasting):
    names = ["native blocks", "Python's blocks", *(f"references to {each!r}" for each in lasting)]
    growing, usage = set(range(len(names))), [[0] * len(names) for _ in range(2)]
    gc.freeze()  # or each collection would go through all that has been compiled
    usage[0][:] = usage[1][:] = _usage(lasting)
    for _ in range(_RUNS_OF_A_LEAK):
        with fault():
            run()
        usage.reverse()
        usage[1][:] = _usage(lasting)
        if not (growing := {place for place in growing if usage[1][place] > usage[0][place]}):
            return
    raise AssertionError(f"each call leaks {', '.join(names[place] for place in sorted(growing))}")


def sweep(function, exits, check, check_without_memory):
    """`check` calls the compiled `function` and judges it. The other also accepts a `MemoryError`.

    Each exit is taken at its first, second and last visit, and then all are armed at once.
    """
    kinds = type, types.FunctionType, types.ModuleType
    lasting = [function, *(each for each in function.__globals__.values() if isinstance(each, kinds))]
    visits = exits.visits_in(check)
    choices = [[(each, visit)] for each, last in visits for visit in sorted({1, min(2, last), last})]
    choices = _spread(choices, _MOST_EXITS)
    choices += [[(each, 1 + last // part) for each, last in visits] for part in (2, 3) if visits]
    faults = [
        (
            f"(line, visit) of the exits: {[(each.line, n) for each, n in choice]}",
            check,
            exits.forcing,
            choice,
        )
        for choice in choices
    ]
    count = allocations.count_in(check) if allocations.is_installed() else 0
    numbers = _spread(range(1, count + 1), _MOST_ALLOCATIONS)
    faults[:0] = [(f"allocation {n} fails", check_without_memory, allocations.failing, n) for n in numbers]
    with compiling_at_most(_REENTRIES), contextlib.ExitStack() as afterwards:
        afterwards.callback(gc.unfreeze)
        for note, run, mode, choice in faults:
            try:
                _run_without_leaks(run, lambda: mode(choice), lasting)  # noqa: B023
            except Exception as error:
                error.add_note(note)
                raise
    return Swept(len(choices), len(numbers))


def sweep_call(model, args, kwargs, wanted, summed=False):
    """Compiles a function like `model`, and sweeps a call that has the outcome `wanted` in Python."""
    function = model.__wrapped__

    logs = [(each, len(each)) for each in function.__globals__.values() if type(each) is list]

    def quietly(run):
        """What a test's function prints or logs is for the test to count."""
        with contextlib.redirect_stdout(io.StringIO()):
            got = outcome(run, args, kwargs)
        for log, length in logs:
            del log[length:]
        return got

    def check():
        assert_same_outcome(wanted, quietly(compiled), summed)

    def check_without_memory():
        got = quietly(compiled)
        errors = got.error, getattr(got.error, "__context__", None)  # a `finally` may raise another
        if not (MemoryError in map(type, errors) or CATCHES_ANYTHING.search(inspect.getsource(function))):
            assert_same_outcome(wanted, got, summed)

    try:
        _run_without_leaks(lambda: quietly(function), contextlib.nullcontext, [])
    except AssertionError:  # a library leaks by itself, as SciPy's `solve` does when it raises
        return Swept(0, 0)
    finally:
        gc.unfreeze()
    with forcible(at_each_statement=True) as exits:
        compiled = Jitted(function, model._options)
        try:
            return sweep(function, exits, check, check_without_memory)
        except CompileError as refusal:  # the model may have been compiled for other arguments
            assert "the compiler failed" not in str(refusal), refusal
            return Swept(0, 0)
