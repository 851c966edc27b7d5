"""Runs a long program in Python and compiled, and compares all that is visible afterwards."""

import contextlib
import functools
import itertools
import re
import warnings
from unittest import mock

import numpy as np
from agreement import python_runs
from failures import allocations
from failures.exits import forcible
from failures.sweeps import CATCHES_ANYTHING, sweep
from guard_pages import allocator
from guard_pages.faults import no_page_touched
from identities import held_in, identities, literals_in

import fusile
from fusile.errors import CompilerBugWarning, ScheduleError
from fusile.frontends.python import profit
from fusile.passes.nests import stage
from fuzzing.judging import COMPILED, REFUSED
from fuzzing.kinds import GUARDED, SWEPT
from fuzzing.long.programs import SIZES, each_line
from fuzzing.long.visible import assert_same_texts, described, state_of

WITH_EXITS, RAISES = "compiled, and left for Python", "compiled, and raised"


def _visible(module, arguments, **outcome):
    return described(state_of(module) | {f"argument {n}": each for n, each in enumerate(arguments)} | outcome)


def _after_call(module, function, size, allowed=Exception):
    arguments = module.arguments(size)
    before = held_in([state_of(module), arguments])
    try:
        outcome = {"result": function(*arguments)}
    except fusile.CompileError:
        raise
    except allowed as error:
        outcome = {"error": type(error)}
    found = identities(before, [state_of(module), arguments, outcome], literals_in(module.__file__))
    return _visible(module, arguments, **outcome) | {"identities": repr(found)}


def _history(module, size):
    """What is visible before each line that Python runs, and at the end."""
    arguments, states = module.arguments(size), []

    def note(_=None):
        state = _visible(module, arguments)
        states.extend([state] * (states[-1:] != [state]))

    with each_line(module.__file__, note), contextlib.suppress(Exception):
        module.program(*arguments)
    note()
    return [*states, states[-1]]


@contextlib.contextmanager
def _tiling_where_allowed(tiled):
    """A nest stays as it is if its script is refused."""
    apply = stage._apply

    def apply_if_allowed(*arguments):
        with contextlib.suppress(ScheduleError):
            apply(*arguments)
            tiled.append(True)

    with mock.patch.object(stage, "_apply", apply_if_allowed):
        yield


def _compiling_loops_at_a_loss():
    """Most of these loops do so little between their callouts that Python would get them."""
    loss = profit.loss
    return mock.patch.object(
        profit, "loss", lambda trace, **given: loss(trace, **given) if trace.trip_gain is None else None
    )


def _parts_of(compiled):
    counts = [each for variants in compiled._variants for _, each in variants.counts()]
    if any(any(each.callouts) for each in counts):
        return "in loops with callouts"
    return "in regions" if any(each.runs for each in counts) else "all in Python"


class LongJudge:
    """Guarding scratch and failing allocations each change the whole process."""

    def __init__(self, mode=None):
        self._mode = mode
        if mode == GUARDED:
            allocator.install()
        elif mode == SWEPT and not allocations.is_installed():
            allocations.install()

    def verdicts(self, program, number=0):
        """What became of the program. Raises on a fault."""
        tiled, is_swept = [], self._mode == SWEPT
        with (
            warnings.catch_warnings(record=True, action="ignore") as bugs,
            np.errstate(all="ignore"),
            _tiling_where_allowed(tiled),
            _compiling_loops_at_a_loss() if number % 4 else contextlib.nullcontext(),
            forcible(at_each_statement=number % 3 > 0) if is_swept else contextlib.nullcontext() as exits,
        ):
            warnings.simplefilter("always", CompilerBugWarning)  # as an error, the program might catch it
            try:
                verdicts = self._verdicts(program, exits)
            finally:
                assert not bugs, bugs[0].message
        return verdicts | ({"nest": "tiled" if tiled else "as written"} if program.schedule else {})

    def _verdicts(self, program, exits):
        module = program.module()
        wanted = {size: _after_call(module, module.program, size) for size in SIZES}
        jit = functools.partial(fusile.jit, module.program, threads=2, schedule=program.schedule)

        def check(size=SIZES[0]):
            if self._mode == GUARDED:
                allocator.place_blocks(at_end=size == SIZES[0])
            with no_page_touched() if self._mode == GUARDED else contextlib.nullcontext():
                allowed = Exception if "error" in wanted[size] else ()
                assert_same_texts(wanted[size], _after_call(module, compiled, size, allowed))

        try:
            compiled = jit(strict=True)
            check()
            with python_runs(module.program) as runs:
                check(SIZES[1])
            verdicts = {"cpu": RAISES if "error" in wanted[SIZES[1]] else WITH_EXITS if runs else COMPILED}
        except fusile.CompileError as refusal:
            assert "the compiler failed" not in str(refusal), refusal
            compiled = jit()
            for size in SIZES:
                check(size)
            reason = re.sub(r"^<.*?>:[0-9]+: ", "", str(refusal))
            verdicts = {"cpu": f"{REFUSED}: {reason}", REFUSED: _parts_of(compiled)}
        if exits is not None:
            check_without_memory = _check_without_memory(program, module, compiled, wanted[SIZES[0]])
            verdicts |= sweep(module.program, exits, check, check_without_memory)._asdict()
        return verdicts


def _check_without_memory(program, module, compiled, wanted):
    history = functools.cache(lambda: _history(module, SIZES[0]))

    def check():
        got = _after_call(module, compiled, SIZES[0])
        if CATCHES_ANYTHING.search(program.source):
            return
        if "MemoryError" not in got.get("error", ""):
            assert_same_texts(wanted, got)
        elif "finally:" not in program.source and not allocations.has_failed_while_closing():
            _assert_stopped_at_a_line(history(), got)

    return check


def _assert_stopped_at_a_line(history, got):
    """Python could have left things so: only what that line changes may be half done."""

    def misfits(before, after):
        return [name for name in before if before[name] == after[name] != got[name]]

    before, after = min(itertools.pairwise(history), key=lambda pair: len(misfits(*pair)))
    assert_same_texts(*({name: each[name] for name in misfits(before, after)} for each in (before, got)))
