"""Runs a program under NumPy and on each target, and compares all that a caller could see."""

import contextlib
import functools
import re
import warnings
from typing import Any, NamedTuple
from unittest import mock

import numpy as np
from agreement import assert_same, assert_same_outcome, outcome_of, python_runs, stored_arrays
from devices.checks import Launches
from guard_pages import allocator
from guard_pages.arrays import guarded_copy
from guard_pages.faults import no_page_touched

import fusile
from fusile.driver.backends import reference
from fuzzing.arguments import Arguments
from fuzzing.contract import Unjudgeable, radius_of

COMPILED, ON_THE_HOST = "compiled", "compiled, all for the host"
HANDED_BACK, REFUSED = "handed to Python", "refused"
_THREADED_ELEMENTS = 20_000


class Call(NamedTuple):
    arguments: Arguments
    wanted: Any
    memory: list  # as NumPy leaves it
    radii: list  # of the results
    survives_regrouping: bool


def _outcome(function, arguments):
    """Two names for one view may come out of a branch or a loop as two objects, so there each is made one."""
    outcome = outcome_of(function, arguments, {})
    if outcome.error or not function.has_blocks:
        return outcome

    def is_new_view(each):
        return type(each) is np.ndarray and each.base is not None and not any(each is x for x in arguments)

    return outcome._replace(result=tuple(each[...] if is_new_view(each) else each for each in outcome.result))


def _judgeable_calls(program, function):
    for extents in program.extents:
        with contextlib.suppress(Unjudgeable):
            arguments = Arguments(program.arguments.values(), extents)
            results, ledger = program.run_twin(arguments.copy()[0])
            values, memory = arguments.copy()
            wanted = _outcome(function, values)
            if (results is None) == (wanted.error is not None):
                radii = [radius_of(each) for each in results or ()]
                yield Call(arguments, wanted, memory, radii, ledger.survives_regrouping)


def _bits(results):
    """Without the payloads of NaNs."""
    arrays = (np.asarray(stored_arrays(each)[-1] if hasattr(each, "nnz") else each) for each in results or ())
    return [
        repr(each) if each.dtype == object else np.where(each != each, np.nan, each).tobytes()
        for each in arrays
    ]


class Judge:
    """Arguments always have guard pages. Giving them to scratch too changes the whole process."""

    def __init__(self, guards_scratch=False):
        self._guards_scratch = guards_scratch
        if guards_scratch:
            allocator.install()

    def _run(self, compiled, call, at_end):
        if self._guards_scratch:
            allocator.place_blocks(at_end)
        values, memory = call.arguments.copy(functools.partial(guarded_copy, at_end=at_end))
        with no_page_touched():
            got = _outcome(compiled, values)
        assert_same_outcome(call.wanted, got, radius=call.radii)
        assert_same(call.memory, memory, where="memory around the arguments", radius=0)
        return got

    def _verdict(self, function, target, calls):
        reassociate = all(each.survives_regrouping for each in calls)
        jit = functools.partial(fusile.jit, function, strict=True, target=target, reassociate=reassociate)
        try:
            return self._compare(jit, target, *calls)
        except fusile.CompileError as refusal:
            assert "the compiler failed" not in str(refusal), refusal
            self._run(jit(strict=False), calls[0], at_end=True)  # its regions may compile
            return f"{REFUSED}: {re.sub(r'^<.*?>:[0-9]+: ', '', str(refusal))}"

    def _compare(self, jit, target, first, *others):
        compiled = jit(threads=3)
        is_large = max(np.size(each) for each in first.memory) >= _THREADED_ELEMENTS
        if target == "reference":  # it checks each access itself, and is far too slow under a profiler
            with mock.patch.object(reference, "finished", wraps=reference.finished) as finished:
                self._run(compiled, first, at_end=True)
            is_handed_back = not finished.called or finished.call_args.args[0].suspends
        else:
            got = self._run(compiled, first, at_end=True)
            with python_runs(compiled.__wrapped__) as is_handed_back, Launches() as launches:
                self._run(compiled, first, at_end=False)
        if target == "cpu" and is_large:
            alone = self._run(jit(threads=1), first, at_end=True)
            assert _bits(alone.result) == _bits(got.result), "the bits depend on the number of threads"
        for call in others if target == "cpu" or not is_large else ():
            self._run(compiled, call, at_end=True)
        if is_handed_back:
            return HANDED_BACK + (": it raises" if first.wanted.error else "")
        return ON_THE_HOST if target == "opencl" and not launches else COMPILED

    def verdicts(self, program, targets):
        """What became of the program on each target, if any call can be judged. Raises on a fault."""
        function, verdicts = program.function(), {}
        with warnings.catch_warnings(action="ignore"), np.errstate(all="ignore"):
            warnings.simplefilter("error", fusile.errors.CompilerBugWarning)
            calls = list(_judgeable_calls(program, function))
            for target in targets if calls else ():
                try:
                    verdicts[target] = self._verdict(function, target, calls)
                except Exception as error:
                    error.add_note(f"on the target {target}")
                    raise
        return verdicts
