import os
import subprocess
import sys

import pytest

from fusile import cli


@pytest.fixture
def command(tmp_path, monkeypatch, capsys):
    """Runs `fusile run` in this process, in a new folder. Gives the status, the output and the errors."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(os, "environ", dict(os.environ))  # options set variables

    def run(source, *options, after=(), mode="worthwhile"):
        os.environ["FUSILE_SCRIPT_MODE"] = mode
        (tmp_path / "s.daph").write_bytes(source if isinstance(source, bytes) else source.encode())
        return cli.main(["run", *options, "s.daph", *after]), *capsys.readouterr()

    return run


@pytest.fixture
def process(tmp_path):
    """Starts `fusile run` as a process of its own."""
    started = []

    def start(source, *options, python=(), **streams):
        (tmp_path / "s.daph").write_text(source)
        streams = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, **streams}
        arguments = [sys.executable, *python, "-m", "fusile", "run", *options, "s.daph"]
        started.append(subprocess.Popen(arguments, cwd=tmp_path, text=True, **streams))
        return started[-1]

    yield start
    for each in started:
        with each:
            each.kill()
