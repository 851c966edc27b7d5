"""The short, seeded search that the tests run."""

import collections

from fuzzing.judging import COMPILED, Judge
from fuzzing.search import examine


def count_compiled(targets, seed, count):
    """How many of the programs each target compiles. One with a fault is shrunk, and its error raised."""
    compiled = collections.Counter()

    def check(program):
        verdicts = Judge().verdicts(program, targets)
        compiled.update(target for target in verdicts if verdicts[target] == COMPILED)

    for number in range(count):
        examine(check, seed, number, shrink=True)
    return compiled
