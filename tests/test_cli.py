import io
import re
import subprocess
import sys
import tempfile

import numpy as np
import pytest
from ir_programs import heat, softmax
from samples import sample

import fusile
from fusile import pipeline
from fusile.cli import main
from fusile.errors import CompilerBugWarning
from fusile.runtime import cache


@pytest.fixture
def fusile_command(capsys):
    def run(*arguments):
        status = main(list(map(str, arguments)))
        return status, *capsys.readouterr()

    return run


@pytest.fixture
def saved(tmp_path):
    def save(stage):
        (path := tmp_path / f"{stage}.mlir").write_text(
            fusile.jit(softmax).ir(sample((130, 150)), stage=stage)
        )
        return path

    return save


def without_lines(text):
    """Text has no source locations."""
    return re.sub(r"lines = \[.*\]", "", text).strip()


@pytest.mark.parametrize(
    ("start", "passes", "end"),
    [
        ("parse", "infer,algebra,fuse", "fuse"),
        ("fuse", "place,schedule,buffers", "buffers"),
        ("schedule", "schedule", "schedule"),
    ],
)
def test_opt_continues_from_any_stage(fusile_command, saved, start, passes, end):
    status, out, _ = fusile_command("opt", saved(start), "-p", passes)
    assert (status, without_lines(out)) == (0, without_lines(saved(end).read_text()))


@pytest.mark.parametrize(
    ("emitter", "pattern"), [("llvm", r'define i32 @"?kernel_'), ("asm", r"kernel_\w+:")]
)
def test_opt_emits_a_kernel_alone_from_standard_input(fusile_command, saved, monkeypatch, emitter, pattern):
    text = saved("fuse").read_text()
    monkeypatch.setattr(
        sys, "stdin", io.StringIO("builtin.module {\n" + text[text.index("  func.func @kernel") :])
    )
    status, out, _ = fusile_command("opt", "-", "-p", f"fuse,schedule,buffers,{emitter}")
    assert status == 0
    assert re.search(pattern, out)


@pytest.mark.parametrize(
    ("stage", "passes", "message"),
    [
        ("parse", "fuze", "there is no stage 'fuze'; choose from parse"),
        ("parse", "schedule", "through `fuse`"),
        ("fuse", "llvm", "through `schedule`"),
        ("buffers", "llvm,asm", "must be the last"),
    ],
)
def test_opt_rejects_passes_that_make_no_sense(fusile_command, saved, stage, passes, message):
    status, out, err = fusile_command("opt", saved(stage), "-p", passes)
    assert (status, out) == (1, "")
    assert err.startswith("fusile: error: ") and message in err


@pytest.mark.parametrize(
    ("content", "message"), [(None, "bad.mlir"), (b"\xff\xfe", "utf-8"), (b"\nfunc.func @f(", "bad.mlir:2")]
)
def test_opt_reports_a_bad_file(fusile_command, tmp_path, content, message):
    if content is not None:
        (tmp_path / "bad.mlir").write_bytes(content)
    status, _, err = fusile_command("opt", tmp_path / "bad.mlir")
    assert status == 1 and message in err


def test_a_compiler_failure_warns_once_runs_numpy_and_leaves_a_reproducer(
    fusile_command, monkeypatch, tmp_path
):
    def broken(module, settings):
        raise KeyError("a planted fault")

    x = sample(5000)
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    monkeypatch.setenv("FUSILE_CACHE_DIR", str(tmp_path / "cache"))
    with monkeypatch.context() as patch:
        patch.setitem(pipeline.STAGES, "place", broken)
        with pytest.warns(CompilerBugWarning, match="a planted fault") as warned:
            for _ in range(2):
                np.testing.assert_array_equal(fusile.jit(heat)(x.copy(), 2), heat(x.copy(), 2))
        (reproducer,) = tmp_path.glob("*.mlir")
        assert len(warned) == 1 and str(reproducer) in str(warned[0].message)
        command = re.search(r"RUN: fusile (.*)", reproducer.read_text())[1].split()
        command = [reproducer if word == "%s" else word for word in command]
        status, _, err = fusile_command(*command)
        assert status == 1 and "`place` failed" in err and "a planted fault" in err
        with pytest.raises(fusile.CompileError):
            fusile_command(*command, "--traceback")
        assert "a planted fault" in fusile.jit(heat).explain(x, 2)
    assert fusile_command(*command)[0] == 0


def test_info_names_the_cpu_and_says_when_numpy_runs(fusile_command, monkeypatch):
    assert "machine code" in fusile_command("info")[1]
    monkeypatch.setenv("FUSILE_CPU", "avx512")
    monkeypatch.setenv("FUSILE_DISABLE", "1")
    assert re.search(r"avx512 .* 512 bits\n.*FUSILE_DISABLE", fusile_command("info")[1])
    monkeypatch.setenv("FUSILE_CPU", "z80")
    assert fusile_command("info")[0] == 1


def test_cache_is_described_and_cleared(fusile_command, monkeypatch, tmp_path):
    monkeypatch.setenv("FUSILE_CACHE_DIR", str(tmp_path))
    cache.write(cache.key("anything"), b"code")
    assert re.search(r"entries +1\n", fusile_command("cache", "info")[1])
    assert fusile_command("cache", "clear")[1] == f"removed 1 entries from {tmp_path}\n"
    assert not list(tmp_path.iterdir())


def test_the_package_runs_as_a_module():
    done = subprocess.run(
        [sys.executable, "-m", "fusile", "opt", "-"], input="nonsense", text=True, capture_output=True
    )
    assert done.returncode == 1
    assert done.stderr.startswith("fusile: error: ") and "Traceback" not in done.stderr
