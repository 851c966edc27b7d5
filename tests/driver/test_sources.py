"""Functions that are in no file."""

import os
import subprocess
import sys
import warnings

import numpy as np
import pytest

import fusile
from fusile.errors import NoSourceWarning

PROGRAM = """\
import numpy as np
import fusile
def helper(x):
    if x.ndim:
        return x + 1
    else:
        return x

def helper(x):
    return np.sqrt(
        x
)

class Model:
    @fusile.jit(strict=True)
    def total(self, x):
        return helper(x).sum()

print("total", Model().total(np.full(300, 4.0)), "return helper(x)" in Model().total.explain(np.ones(300)))
"""
PRINTED = "total 600.0 True"


def python(*arguments, **options):
    done = subprocess.run(
        [sys.executable, *arguments], capture_output=True, text=True, timeout=120, **options
    )
    return done.stdout + done.stderr


def test_a_command():
    assert PRINTED in python("-W", "error", "-Bc", PROGRAM, "argument")


def test_a_file_as_standard_input(tmp_path):
    (script := tmp_path / "script.py").write_text(PROGRAM)
    with script.open() as file:
        assert PRINTED in python(stdin=file)


def test_the_prompt(tmp_path):
    pytest.importorskip("readline")
    pty = pytest.importorskip("pty")
    terminal, side = pty.openpty()
    environment = os.environ | {"HOME": str(tmp_path), "PYTHON_BASIC_REPL": "1", "TERM": "dumb"}
    with subprocess.Popen([sys.executable, "-q"], stdin=side, stdout=side, stderr=side, env=environment):
        os.close(side)
        shown = b""
        for count, line in enumerate([*PROGRAM.splitlines(), "exit()"]):
            while shown.count(b">>> ") + shown.count(b"... ") <= count:
                shown += os.read(terminal, 4096)
            os.write(terminal, line.encode() + b"\n")
    os.close(terminal)
    assert PRINTED in shown.decode()


@pytest.mark.parametrize("magic", ["%%time", "%%capture --no-stdout\n%%time"])
def test_a_timed_cell(magic, tmp_path):
    pytest.importorskip("IPython")
    (cell := tmp_path / "cell.txt").write_text(f"{magic}\n\n{PROGRAM}")
    host = f"import IPython; IPython.InteractiveShell.instance().run_cell(open({str(cell)!r}).read(), True)"
    assert PRINTED in python("-c", host, env=os.environ | {"IPYTHONDIR": str(tmp_path)})


def test_a_function_with_no_source_warns_once_in_every_process():
    piped = "import fusile, numpy\nf = fusile.jit(lambda x: x + 1)\nprint(f(numpy.ones(2)), f(1), f(2.0))"
    for _ in range(2):
        said = python("-W", "always", input=piped)
        assert (
            said.count("NoSourceWarning") == 1 and "Define it in a file" in said and "[2. 2.] 2 3.0" in said
        )


def test_a_generated_helper_is_not_worth_a_warning():
    helper = eval("lambda x: x * 2")
    with warnings.catch_warnings(action="error", category=NoSourceWarning):
        assert fusile.jit(lambda x: helper(x) + 1)(np.ones(3)).tolist() == [3, 3, 3]
