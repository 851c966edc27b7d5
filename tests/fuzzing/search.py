"""Gives each program a number, so that any one can be made again, and shrunk.

Hypothesis draws from bytes that depend on the seed and the number alone. Its own search would spend most of
its examples on near copies of earlier ones, and a compilation is too dear for that.
"""

import random

import hypothesis
from hypothesis import HealthCheck, Phase, given, settings
from hypothesis.database import InMemoryExampleDatabase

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
