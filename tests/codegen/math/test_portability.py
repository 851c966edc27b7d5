"""Machines that cannot run here must at least assemble, and need nothing but C99's math library."""

import re

import pytest
from codegen.math.harness import Target, write_module
from codegen.math.oracle import CASTS, LOOPS

from fusile.lowlevel.assemble import Effort, assembly
from fusile.lowlevel.machines import MACHINES

C_FUNCTIONS = re.compile(r"_?(sin|cos|tan|tanh|pow|fmod|floor|ceil|trunc|rint)f?")


@pytest.mark.parametrize("target", [Target(MACHINES["avx512"], 16), Target(MACHINES["neon"], 4)], ids=str)
def test_assembles_without_compiler_helpers(target):
    # Unsigned and complex64 loops are made of the same pieces as the others.
    loops = [loop for loop in LOOPS if loop.inputs[0] in "?bqefdD"] + list(CASTS)
    text = assembly(write_module(target, loops), target.machine, Effort.TUNED)
    called = set(re.findall(r"^\s*(?:callq|bl)\s+(\w+)", text, re.MULTILINE))
    assert called, "large angles go to the C library"
    assert {name for name in called if not C_FUNCTIONS.fullmatch(name)} == set()
