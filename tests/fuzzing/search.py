"""Gives each program a number, so that any one can be made again, and shrunk.

Hypothesis draws from bytes that depend on the seed and the number alone. Its own search would spend most of
its examples on near copies of earlier ones, and a compilation is too dear for that.
"""

import itertools
import random

import hypothesis
from hypothesis import HealthCheck, Phase, given, settings
from hypothesis.database import InMemoryExampleDatabase

from fuzzing.choices import SeededChoices
from fuzzing.generator import programs

_BYTES = 8192


def _property(check):
    @settings(
        database=InMemoryExampleDatabase(),
        derandomize=False,
        deadline=None,
        phases=[Phase.reuse, Phase.shrink],
        report_multiple_bugs=False,
        print_blob=False,
        suppress_health_check=list(HealthCheck),
    )
    @hypothesis.seed(0)  # of the shrinker. It drops the database, so it comes before the settings.
    @given(program=programs())
    def holds(program):
        check(program)

    return holds


def examine(check, seed, number, shrink=False):
    """Calls `check` with one program. With `shrink`, an error is that of the smallest program that has it."""
    holds = _property(check)
    try:
        holds.hypothesis.fuzz_one_input(random.Random(f"{seed} {number}").randbytes(_BYTES))
    except Exception:
        if shrink:
            holds()
        raise


def examine_drawn(draw, check, seed, number, shrink=False):
    """Likewise, for a program that lists its own `smaller` ones, which takes far fewer compilations."""
    program = draw(SeededChoices(f"{seed} {number}"))
    try:
        check(program)
    except Exception as error:
        program, error = _shrunk(check, program, error) if shrink else (program, error)
        error.add_note(repr(program) * shrink)
        raise error from None


def _shrunk(check, program, error):
    """It goes on from the last candidate that failed, and ends after a round in which none does."""

    def first_failure(start):
        for place, candidate in itertools.islice(enumerate(program.smaller()), start, None):
            if candidate.digest not in seen and candidate.is_sound():
                seen.add(candidate.digest)
                try:
                    check(candidate)
                except type(error) as again:
                    return place, candidate, again
                except Exception:
                    continue
        return first_failure(0) if start else None

    seen, start = {program.digest}, 0
    while found := first_failure(start):
        start, program, error = found
    return program, error
