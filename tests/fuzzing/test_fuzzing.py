import argparse
import multiprocessing
import os

import numpy as np
import pytest
from agreement import assert_same

from fusile.operations import evaluate
from fuzzing import campaign, contract
from fuzzing.checks import count_compiled
from fuzzing.judging import COMPILED, Judge
from fuzzing.programs import Program
from fuzzing.search import examine
from fuzzing.summary import summary


@pytest.mark.parametrize("seed", [1, 2])
def test_random_programs_agree_with_numpy_on_the_interpreter_and_the_cpu(seed):
    compiled = count_compiled(["reference", "cpu"], seed, count=40)
    assert min(compiled["reference"], compiled["cpu"]) >= 32


def test_an_error_of_one_place_is_found(monkeypatch):
    def faulty(name, operands, dtype):
        value = evaluate(name, operands, dtype)
        return np.nextafter(value, np.inf) if (name, dtype.kind) == ("multiply", "f") else value

    monkeypatch.setattr("fusile.targets.reference.kernels.evaluate", faulty)
    with pytest.raises(AssertionError, match="differ"):
        for number in range(100):
            examine(lambda program: Judge().verdicts(program, ["reference"]), 1, number)


def test_a_failing_program_shrinks():
    failed = []

    def check(program):
        if " * " in program.body:
            failed.append(program)
            raise LookupError

    with pytest.raises(LookupError):
        for number in range(100):
            examine(check, 1, number, shrink=True)
    assert len(failed[-1].body) < len(failed[0].body) / 2, failed[-1]


@pytest.mark.parametrize("target", ["reference", "cpu"])
def test_a_call_that_python_runs_is_not_counted_as_compiled(target):
    def verdict(number):
        body = "return (a + float(p * p * p),)"
        program = Program({"a": "dense('float64', [e0], 'whole')", "p": number}, [(20, 1, 1)], body, body)
        return Judge().verdicts(program, [target])[target]

    assert (verdict("3"), verdict("2**40")) == (COMPILED, "handed to Python")


def test_only_sums_that_round_may_differ():
    contract.ledger.set(contract.Ledger())
    whole = np.arange(1000, dtype=np.float32)
    assert contract.summed(np.sum, whole) == 499_500
    tenths = contract.summed(np.sum, whole / 10)
    assert_same(tenths.value, np.sum(whole[::-1] / 10), radius=tenths.radius)
    with pytest.raises(AssertionError):
        assert_same(tenths.value, np.sum(np.delete(whole, 5) / 10), radius=tenths.radius)


def test_a_campaign_outlives_a_crash_and_goes_on_from_its_log(tmp_path, monkeypatch):
    options = argparse.Namespace(
        kind="short", seed=1, count=3, log=tmp_path / "log", opencl_every=0, guard_every=0
    )

    def verdicts(judge, program, targets):
        return os._exit(9) if campaign.read(options.log)[-1]["number"] == 1 else {"cpu": COMPILED}

    monkeypatch.setattr(Judge, "verdicts", verdicts)
    monkeypatch.setattr(campaign, "_PROCESSES", multiprocessing.get_context("fork"))
    for options.count in 3, 5:
        campaign.run(options)
    text = summary(campaign.read(options.log))
    assert "--seed 1 --shrink 1" in text and "def program(" in text and "ended with status 9" in text
    assert "5 distinct short programs" in text and "4 100.0% compiled" in text
