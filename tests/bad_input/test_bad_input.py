"""`FUSILE_FUZZ_TRIALS=5000 FUSILE_FUZZ_SEED=1000 pytest -s tests/bad_input` runs more cases, and others."""

import os
import signal

import pytest
from daphne import printed

from bad_input import files, scripts
from bad_input.judging import assert_clean, verdict

FIRST_SEED = int(os.environ.get("FUSILE_FUZZ_SEED", 0))
SEEDS = range(FIRST_SEED, FIRST_SEED + int(os.environ.get("FUSILE_FUZZ_TRIALS", 60)))

pytestmark = pytest.mark.skipif(
    not hasattr(signal, "setitimer"), reason="needs a timer to stop endless loops"
)


@pytest.fixture(autouse=True)
def _in_a_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_the_scripts_that_get_damaged_are_valid():
    for body in scripts.VALID:
        assert verdict(scripts.with_variables(body)) == ("ran", None)


@pytest.mark.parametrize("make", [scripts.generated, scripts.mutated])
def test_a_script_runs_or_gives_a_clean_error(make):
    def judge(source):
        return verdict(source, "native" if len(source) % 10 == 0 else "python")

    assert_clean(map(make, SEEDS), judge, least_run=0.05)


@pytest.mark.parametrize("make", [files.bad_dbdf, files.bad_meta])
def test_a_file_is_read_or_gives_a_clean_error(make):
    def judge(case):
        case.save()
        return verdict(case.script, select_matrix_repr=len(case.data) % 2 == 0)

    assert_clean(map(make, SEEDS), judge, least_run=0.05)


def test_a_small_file_cannot_ask_for_a_million_columns():
    meta = b'{"numRows": 1, "numCols": 1000000, "valueType": "f64"}'
    files.Case("m.csv", b"1,2\n", meta, "").save()
    kind, error = verdict('print(readFrame("m.csv"));')
    assert kind == "refused" and "4 bytes cannot hold a frame of 1000000 columns" in error.message


def test_the_least_step_of_a_loop():
    source = "for (i in sum([5]):-1:-9223372036854775807 - 1) print(i);"
    assert printed(source) == "5\n"
