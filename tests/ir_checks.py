"""Runs passes on IR text, and judges the output by the `// CHECK` lines in that text."""

import subprocess
import sys
import tempfile
from pathlib import Path

from fusile.explain.opt import run_passes
from fusile.lowlevel.machines import MACHINES


def opt(text, passes=""):
    """Always for one CPU description, so that the output is the same on any host."""
    return run_passes(text, "test.mlir", [name for name in passes.split(",") if name], MACHINES["avx2"])


def filecheck(output, checks):
    with tempfile.TemporaryDirectory() as folder:
        (path := Path(folder, "checks.mlir")).write_text(checks, encoding="utf-8")
        command = [sys.executable, "-m", "filecheck", path]
        done = subprocess.run(command, input=output, text=True, capture_output=True)
    assert done.returncode == 0, f"{done.stdout}{done.stderr}\n{output}"


def check(passes, text):
    filecheck(opt(text, passes), text)
