"""Code for macOS, cross-compiled. None of this needs a Mac."""

import ctypes
import os
import re
from unittest import mock

import numpy as np
import pytest
from runtime.programs import linux_only, run_python
from targets import mach_o

import fusile
from fusile.lowlevel.assemble import Effort, assembly, object_code
from fusile.lowlevel.code import I8, I16, I64, PTR, VOID, Code, new_module
from fusile.lowlevel.machines import MACHINES
from fusile.runtime.native import host, parts


def mac(cpu):
    return mach_o.Mac(**vars(MACHINES[cpu]))


def assembly_of(function, cpu, *arguments):
    with mock.patch.dict(MACHINES, mac=mac(cpu)), mock.patch.dict(os.environ, FUSILE_CPU="mac"):
        return fusile.jit(function).ir(*arguments, stage="asm")


@linux_only
def test_objects_link_and_run():
    script = """
        from targets import mach_o
        mach_o.run_as_on_macos()
        import linecache
        from fusile.runtime import trust
        source = trust._SELF_TEST
        linecache.cache["self-test.py"] = len(source), None, source.splitlines(True), "self-test.py"
        exec(compile(source, "self-test.py", "exec"))
        print("agrees")
    """
    assert run_python(script) == "agrees"


@pytest.mark.parametrize("cpu", ["sse2", "neon"])
def test_the_run_time_needs_only_what_macos_has(cpu, monkeypatch):
    machine = mac(cpu)
    mach_o.write_for_macos(monkeypatch.setattr)
    monkeypatch.setattr(host, "host_architecture", lambda: machine.architecture)
    image = object_code(parts.source_of("core"), machine, Effort.LEAST)
    needed = {name for name in mach_o.imports(image) if not name.startswith(("Py", "_Py"))}
    assert {"malloc", "pthread_create"} <= needed <= mach_o.LIBSYSTEM
    assert mach_o.sections(image) <= mach_o.PLAIN_SECTIONS


def test_a_program_leaves_apples_register_alone():
    def crowded(a, m):
        v0, v1, v2, v3, v4, v5, v6, v7, v8, v9, va, vb, vc, vd, ve, vf = a[:16]
        for x in a:
            v0, v1, v2, v3, v4, v5, v6, v7 = (
                v1 * x,
                v2 ^ v0,
                v3 * v1,
                v4 ^ v2,
                v5 * v3,
                v6 ^ v4,
                v7 * v5,
                v8 ^ v6,
            )
            v8, v9, va, vb, vc, vd, ve, vf = (
                v9 * x,
                va ^ v8,
                vb * v9,
                vc ^ va,
                vd * vb,
                ve ^ vc,
                vf * vd,
                v0 ^ ve,
            )
        return v0, v1, v2, v3, v4, v5, v6, v7, v8, v9, va, vb, vc, vd, ve, vf, np.sin(m) % 3.0

    text = assembly_of(crowded, "dotprod", np.arange(99), np.ones(99))
    registers = set(re.findall(r"\b[xw](\d+)\b", text))
    assert {"17", "19"} <= registers and "18" not in registers
    assert "__TEXT,__text" in text


def test_narrow_arguments_are_widened_in_registers_and_packed_on_the_stack():
    code = Code(new_module(), "caller", VOID, [PTR, PTR])
    function, data = code.arguments
    narrow = [(data.at(place, kind).load(kind), True) for place, kind in enumerate((I8, I8, I16))]
    words = [(code.const(I64, 0), True)] * 7
    code.call_c(function, VOID, [narrow[0], *words, *narrow[1:]], dots=False)
    code.ret()
    text = assembly(str(code.module), mac("neon"), Effort.TUNED)
    assert "ldrsb" in text
    assert re.search(r"strb\s+w\d+, \[sp\]", text) and re.search(r"strh\s+w\d+, \[sp, #2\]", text)


@linux_only
def test_a_call_of_c_says_how_many_floats_it_passes():
    function = ctypes.CDLL(None)["snprintf"]
    function.argtypes = [ctypes.c_void_p, ctypes.c_size_t, ctypes.c_void_p, ctypes.c_double, ctypes.c_double]
    text = assembly_of(lambda x: function(None, 0, None, x, x), "sse2", 1.5)
    assert re.search(r"movb\s+\$2, %al", text)
