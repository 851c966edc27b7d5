import pytest
from runtime.programs import run_python

from fuzzing.choices import SeededChoices
from fuzzing.judging import COMPILED
from fuzzing.kinds import SWEPT
from fuzzing.long.judging import LongJudge
from fuzzing.long.programs import STATEMENTS, draw
from fuzzing.long.visible import described
from fuzzing.search import examine_drawn


def short_ones(count, most=20):
    """They take the least time to compile."""
    programs = (draw(SeededChoices(f"2 {number}")) for number in range(1000))
    return [next(each for each in programs if len(each.lines()) <= most) for _ in range(count)]


def test_long_programs_agree_with_python():
    verdicts = [LongJudge().verdicts(program)["cpu"] for program in short_ones(10)]
    assert verdicts.count(COMPILED) >= 4


def sweep_some():
    judge = LongJudge(SWEPT)
    found = [judge.verdicts(program, number) for number, program in enumerate(short_ones(4, most=14))]
    assert all(sum(each[kind] for each in found) >= 30 for kind in ("exits", "allocations")), found


def test_long_programs_outlive_any_exit_and_any_failed_allocation():
    run_python("from fuzzing import test_long; test_long.sweep_some()")


def test_programs_are_long_and_the_same_each_time():
    first, second = ([draw(SeededChoices(number)) for number in range(10)] for _ in range(2))
    assert first == second and all(len(each.lines()) in STATEMENTS for each in first)


def test_identity_and_order_are_visible():
    row = [1]
    assert described({"a": [row, row]}) != described({"a": [[1], [1]]})
    assert described({"a": row, "b": row}) != described({"a": row, "b": [1]})
    assert described({"a": {1: 0, 2: 0}}) != described({"a": {2: 0, 1: 0}})
    assert len({described({"a": [each]})["a"] for each in (1, 1.0, True, 0.0, -0.0)}) == 5


def test_a_failing_program_shrinks():
    failed = []

    def check(program):
        if "% 3" in program.source.partition("def arguments")[0]:
            failed.append(program)
            raise LookupError

    with pytest.raises(LookupError):
        for number in range(100):
            examine_drawn(draw, check, 2, number, shrink=True)
    assert len(failed[-1].lines()) <= 3, failed[-1]
