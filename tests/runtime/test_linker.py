"""The linker that Windows uses, on any system whose objects are ELF for x86-64."""

import ctypes
import mmap
import sys

import numpy as np
import pytest
from runtime.programs import compiled

from fusile.lowlevel.machines import host_architecture
from fusile.runtime.linker import Block

pytestmark = pytest.mark.skipif(
    sys.platform != "linux" or host_architecture() != "x86_64", reason="on Windows, every test uses it"
)

MAIN = """
declare double @outside(double)
declare double @scaled(double)
@total = global double 0.0, align 128
@pointers = constant [2 x ptr] [ptr @outside, ptr @scaled]
@calls = internal global i64 0

define double @main(double %x) uwtable {
  %a = call double @outside(double %x)
  %b = call double @scaled(double %a)
  %calls = atomicrmw add ptr @calls, i64 1 monotonic
  %earlier = sitofp i64 %calls to double
  %sum = fadd double %b, %earlier
  ret double %sum
}"""
SCALED = """
define double @scaled(double %x) {
  %product = fmul double %x, 1.5
  ret double %product
}"""
Function = ctypes.CFUNCTYPE(ctypes.c_double, ctypes.c_double)


def test_objects_reach_each_other_their_data_and_the_outside():
    outside = Function(lambda x: x + 1)
    address, block = ctypes.cast(outside, ctypes.c_void_p).value, Block([compiled(MAIN), compiled(SCALED)])
    pages = mmap.mmap(-1, block.size, flags=mmap.MAP_PRIVATE)
    base = np.frombuffer(pages, "u1").ctypes.data
    pages[:] = block.contents(base, {"outside": address}.__getitem__)
    protection = mmap.PROT_READ | mmap.PROT_EXEC
    assert ctypes.CDLL(None).mprotect(ctypes.c_void_p(base), block.code_bytes, protection) == 0

    main = Function(base + block.offsets["main"])
    assert [main(3), main(3)] == [6, 7]
    pointers = np.frombuffer(pages, "u8", 2, block.offsets["pointers"])
    assert pointers.tolist() == [address, base + block.offsets["scaled"]]
    assert block.offsets["total"] % 128 == 0 and block.offsets["total"] >= block.code_bytes


def test_a_near_reference_to_the_outside_is_refused():
    block = Block([compiled("@far = external dso_local global i64\ndefine ptr @main() { ret ptr @far }")])
    with pytest.raises(RuntimeError, match="far may lie out of reach"):
        block.contents(0, lambda name: 1 << 40)
