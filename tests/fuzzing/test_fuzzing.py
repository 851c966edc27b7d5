import collections

import numpy as np
import pytest

from fusile.targets.reference import statements
from fuzzing.judging import COMPILED, Judge
from fuzzing.search import examine


def compiled_on(targets, seed, count):
    compiled = collections.Counter()

    def check(program):
        compiled.update(
            target for target, each in Judge().verdicts(program, targets).items() if each == COMPILED
        )

    for number in range(count):
        examine(check, seed, number, shrink=True)
    return compiled


@pytest.mark.parametrize("seed", [1, 2, 3])
def test_programs_agree_on_the_interpreter_and_the_cpu(seed):
    compiled = compiled_on(["reference", "cpu"], seed, 25)
    assert min(compiled["reference"], compiled["cpu"]) >= 20


def test_a_fault_is_found_and_shrunk(monkeypatch):
    """The interpreter is made to round products wrongly, by one place."""
    evaluate, failed = statements.evaluate, []

    def faulty(name, operands, dtype):
        value = evaluate(name, operands, dtype)
        return np.nextafter(value, np.inf) if (name, dtype.kind) == ("multiply", "f") else value

    def check(program):
        failed.append(program)
        Judge().verdicts(program, ["reference"])
        failed.pop()

    monkeypatch.setattr("fusile.targets.reference.kernels.evaluate", faulty)
    with pytest.raises(AssertionError, match="differ"):
        for number in range(100):
            examine(check, 4, number, shrink=True)
    first, last = failed[0], failed[-1]
    assert len(repr(last)) < len(repr(first))
    assert len(last.body.splitlines()) == 2, last
