import subprocess
import sys
from dataclasses import replace

import pytest

from fusile.lowlevel.assemble import Effort, assembly
from fusile.lowlevel.machines import MACHINES
from fusile.runtime import trust

HARDENED = """
import ctypes, sys, warnings
import numpy as np, fusile

SET_MDWE, REFUSE_EXEC_GAIN = 65, 1
if ctypes.CDLL(None).prctl(SET_MDWE, REFUSE_EXEC_GAIN, 0, 0, 0):
    sys.exit(77)
with warnings.catch_warnings(record=True) as seen:
    warnings.simplefilter("always")
    print(fusile.jit(lambda a: (a + 1).sum())(np.ones(9)), fusile.jit(lambda a: a.max())(np.ones(9)))
print([str(each.message) for each in seen])
"""


@pytest.mark.skipif(sys.platform != "linux", reason="PR_SET_MDWE is Linux's")
def test_without_executable_memory_numpy_runs():
    done = subprocess.run([sys.executable, "-c", HARDENED], capture_output=True, text=True)
    if done.returncode == 77:
        pytest.skip("this kernel has no PR_SET_MDWE")
    warning = "Fusile lets NumPy run everything, because this process may not make memory executable"
    assert done.stdout == f"18.0 1.0\n{[warning]}\n", done.stderr


def test_an_unproven_platform_is_tested_once(monkeypatch, tmp_path):
    monkeypatch.setattr(trust, "_PROVEN", set())
    monkeypatch.delenv(trust._UNDER_TEST)
    assert trust._obstacle() is None
    monkeypatch.setattr(trust, "_SELF_TEST", "import os; os.abort()")
    assert trust._obstacle() is None
    monkeypatch.setattr(trust.cache, "key", lambda *parts: tmp_path.name)
    assert "its self-test failed here" in trust._obstacle()


def test_a_cpu_whose_name_implies_sve_gets_none_unless_it_has_it():
    source = """
        define void @double(ptr %a, i64 %n) {
        start:
          br label %loop
        loop:
          %i = phi i64 [0, %start], [%next, %loop]
          %p = getelementptr i64, ptr %a, i64 %i
          %x = load i64, ptr %p
          %y = sdiv i64 %x, %n
          store i64 %y, ptr %p
          %next = add i64 %i, 1
          %done = icmp eq i64 %next, %n
          br i1 %done, label %end, label %loop
        end:
          ret void
        }"""
    machine = replace(MACHINES["neon"], cpu="neoverse-v2")
    with_sve = replace(machine, features=machine.features | {"sve", "sve2"})
    assert ["ptrue" in assembly(source, each, Effort.FULL) for each in (machine, with_sve)] == [False, True]
