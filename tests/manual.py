"""Runs the examples on a page of the manual."""

import re
import shlex
import subprocess
import sys
from pathlib import Path

import fusile
from fusile import cli
from fusile.scripts import command_line

ELSEWHERE = {"--distributed", "--scheduler", "--opencl", "--cuda"}  # the tests of those run the same scripts


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```$", page, re.M | re.S)


def generic(text):
    """Without what depends on the file that an example is in, or on a kernel's hash."""
    text = re.sub(r"kernel_[0-9a-f]+", "kernel", text)
    return re.sub(r" *\d+ \||line \d+|[^\s(]*\.py(:\d+)?", "", text)


def _run_python(source):
    Path("example.py").write_text(source, encoding="utf-8")
    done = subprocess.run([sys.executable, "example.py"], capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")
    print(done.stdout)


def _run_shell(line):
    """Installing, `make` and the benchmarks take too long, so other tests check the names in those."""
    match shlex.split(line, comments=True):
        case ["fusile", "run", *words] if ELSEWHERE.intersection(words):
            command_line.parse(words)
        case ["fusile", *words]:
            assert cli.main(words) == 0, line
        case ["echo" | "cc", *_]:
            subprocess.run(line, shell=True, check=True)


def run_examples(page):
    """In the current folder. The Python blocks are one program."""
    if source := "\n".join(blocks(page, "python")):
        _run_python(source)
    for script in blocks(page, "daphne"):
        fusile.run(source=script)
    for line in "".join(blocks(page, "sh")).splitlines():
        _run_shell(line)
