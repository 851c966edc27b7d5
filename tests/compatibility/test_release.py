"""What version 0.1.0 documented or wrote still works. Everything in `released/` is from that version.

Its data files are tested in `library/files/test_released.py`, and its IR for frames in `passes/`.
"""

import os
import re
import shutil
from pathlib import Path

import numpy as np
import pytest
from agreement import assert_agrees
from ir_checks import opt
from ir_programs import softmax
from manual import blocks, generic, run_examples
from samples import sample

import fusile
from fusile import cli
from fusile.analysis.structure import host_function
from fusile.dialects.text import parse_module
from fusile.explain.opt import run_passes
from fusile.lowlevel.machines import MACHINES, current_machine, runs_here
from fusile.targets.cpu.entry_points import native_kernels
from fusile.targets.python_host import load_host
from fusile.targets.reference.memory import Buffer

pytestmark = pytest.mark.filterwarnings("error::fusile.errors.ScheduleWarning")

FOLDER = Path(__file__).with_name("released")
STAGES = "parse sql queries infer algebra represent fuse place schedule buffers ukernels".split()  # noqa: SIM905


def released(name):
    return (FOLDER / name).read_text(encoding="utf-8")


PAGES = dict(page.split("\n", 1) for page in re.split("^## ", released("manual.md"), flags=re.M)[1:])


@pytest.fixture
def in_new_folder(tmp_path, monkeypatch):
    shutil.copytree(FOLDER / "examples", tmp_path / "examples")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(os, "environ", dict(os.environ))  # the command's options set variables


@pytest.mark.parametrize(
    "name", [pytest.param(name, marks=[pytest.mark.needs("cc")] * ("\ncc " in PAGES[name])) for name in PAGES]
)
def test_the_manuals_examples(name, in_new_folder, capsys):
    run_examples(PAGES[name])
    printed = generic(capsys.readouterr().out)
    for shown in blocks(PAGES[name], "text"):
        remaining = iter(printed.splitlines())  # `explain` may say more than it did
        assert all(line in remaining for line in generic(shown).splitlines()), printed


@pytest.mark.needs("cc")
def test_a_catalog_of_kernels(in_new_folder):
    run_examples(f"```sh\n{re.search('^cc .*', PAGES['scripts'], re.M)[0]}\n```")
    found = fusile.run(
        source="total = sum::compensatedSum([1e16, 1.0, -1e16]); scaled = [1, 2] *::checkedProduct 1000;",
        kernels=["examples/kernels/catalog.json"],
    )
    assert (found["total"], found["scaled"].tolist()) == (1, [[1000], [2000]])


def test_a_configuration_with_every_key(in_new_folder, capsys):
    Path("library").mkdir()
    Path("library/numbers.daph").write_text("answer = 42;")
    Path("script.daph").write_text('import "numbers.daph"; print(numbers.answer);')
    assert cli.main(["run", "--config", str(FOLDER / "config.json"), "script.daph"]) == 0
    printed = capsys.readouterr()
    assert printed.out == "42\n" and "IR after parsing" in printed.err
    assert Path("compiler.log").read_text().startswith("I fusile.compiler: ")


def test_the_manuals_schedules():
    for_cpu, for_device = blocks(PAGES["schedules"], "mlir")
    x = sample((130, 150))
    compiled = assert_agrees(softmax, x, summed=True, options={"schedule": for_cpu})
    assert "tile_sizes [16]" in compiled.ir(x, stage="schedule")
    on_device = fusile.jit(softmax, schedule=for_device, target="cuda:sm_90")
    assert "gpu.shuffle" in on_device.ir(x, stage="schedule")


def descend(X, y, w, steps):
    """`descend.STAGE.mlir` is what `ir` gave for this with `FUSILE_CPU=avx2`, less the folder in its path."""
    for _ in range(steps):
        w -= 0.01 * (X.T @ np.tanh(X @ w - y))


def arguments():
    return sample((300, 100)) / 10, sample((300, 100)), sample((100, 100)) / 10, 3


def test_a_stored_schedule_finds_its_kernels(monkeypatch):
    monkeypatch.setenv("FUSILE_CPU", "avx2")
    stored = released("descend.schedule.mlir").replace("unroll = 4", "unroll = 2")
    text = fusile.jit(descend, schedule=stored).ir(*arguments(), stage="schedule")
    names = "named_sequence @kernel_[0-9a-f]+"
    assert sorted(re.findall(names, text)) == sorted(re.findall(names, stored))
    assert "unroll = 2" in text and "unroll = 4" not in text


@pytest.mark.parametrize("stage", ["parse", "fuse", "schedule", "ukernels"])
def test_ir_text_goes_through_the_later_stages(stage):
    later = ",".join([*STAGES[STAGES.index(stage) + 1 :], "llvm"])
    assert "define i32 @program_main" in opt(released(f"descend.{stage}.mlir"), later)


@pytest.mark.parametrize("stage", ["parse", "fuse", "schedule"])
def test_ir_text_has_kept_its_meaning(stage):
    machine = current_machine() if stage == "parse" else MACHINES["avx2"]  # `fuse` packs for one CPU
    if not runs_here(machine):
        pytest.skip("needs AVX2")
    later = STAGES[STAGES.index(stage) + 1 : STAGES.index("buffers")]
    module = parse_module(run_passes(released(f"descend.{stage}.mlir"), "descend.mlir", later, machine))
    X, y, w, steps = arguments()
    descend(X, y, wanted := w.copy(), steps)
    words = [
        steps,
        *(word for each in (w, X, y) for word in (Buffer.of(each), *each.shape, each.shape[1], 1)),
    ]
    assert load_host(host_function(module), native_kernels(module, machine, 1))(words)[0] == 0
    np.testing.assert_allclose(w, wanted, atol=1e-12)
