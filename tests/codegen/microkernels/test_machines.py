"""The variants for machines other than the host."""

import re
import subprocess

import numpy as np
import pytest
from codegen.microkernels.harness import (
    HOST,
    check_ragged_products,
    exact_values,
    expected,
    gemm,
    gemm_sizes,
    objects_for,
    ragged_products,
    shaped_like,
)

from fusile.codegen.microkernels import Routine, source
from fusile.lowlevel import assemble
from fusile.lowlevel.code import I32, I64, PTR, Code, new_module
from fusile.lowlevel.machines import MACHINES, runs_here

FLOAT32, FLOAT64, BYTES = ("float32", "float32"), ("float64", "float64"), ("int8", "int32")
COMPLEX64, HALF = ("complex64", "complex64"), ("float16", "float32")


@pytest.mark.parametrize(
    ("name", "dtypes", "instruction"),
    [
        ("vnni", BYTES, r"vpdpwssd.*zmm"),
        ("avx512", BYTES, r"vpmaddwd.*zmm"),
        ("avx512", FLOAT32, r"vfmadd\d+ps.*zmm"),
        ("avx512", FLOAT64, r"vfmadd\d+pd.*zmm"),
        ("avx2", BYTES, r"vpmaddwd.*ymm"),
        ("avx2", FLOAT32, r"vfmadd\d+ps.*ymm"),
        ("sse2", BYTES, r"pmaddwd"),
        ("sse2", FLOAT64, r"mulpd"),
        ("dotprod", BYTES, r"sdot"),
        ("neon", BYTES, r"smlal"),
        ("neon", FLOAT32, r"fmla.*\.4s"),
        ("neon", FLOAT64, r"fmla.*\.2d"),
    ],
)
def test_a_whole_tile_stays_in_registers(name, dtypes, instruction):
    machine = MACHINES[name]
    text = assemble.assembly(source(Routine("block", *dtypes), machine), machine, assemble.Effort.TUNED)
    loops = [body for _, body in re.findall(r"^(\.?LBB\w+):.*\n((?:\t.*\n)+?)\t.*\s\1\n", text, re.MULTILINE)]
    products = {body: len(re.findall(instruction, body)) for body in loops}
    assert machine.product_tile.rows * machine.product_tile.vectors in products.values()
    for body in filter(products.get, loops):
        assert not re.search(r"%rsp|\[sp", body), body


@pytest.mark.parametrize(
    ("name", "dtypes"),
    [
        *(("avx512", dtypes) for dtypes in (FLOAT32, FLOAT64, COMPLEX64, BYTES)),
        *(("dotprod", dtypes) for dtypes in (FLOAT32, BYTES)),
        ("neon", BYTES),
    ],
)
def test_tile_shapes_as_host_code(name, dtypes):
    check_ragged_products(*dtypes, shaped_like(name), 100)


@pytest.mark.skipif(not runs_here(MACHINES["sse2"]), reason="needs an x86-64 host")
class TestPortable:
    @pytest.mark.parametrize("dtypes", [FLOAT32, BYTES, ("complex128", "complex128")])
    def test_products(self, dtypes):
        check_ragged_products(*dtypes, MACHINES["sse2"], 100)

    @pytest.mark.parametrize("machine", [MACHINES["sse2"], HOST], ids=["in software", "on the host"])
    def test_every_half_precision_number_is_widened_exactly(self, machine):
        halves = np.arange(1 << 16, dtype=np.uint16).view(np.float16)[None]
        got = gemm(np.ones((1, 1), np.float16), halves, "float32", machine=machine)
        np.testing.assert_array_equal(got, halves.astype(np.float32))


# A program with no C library. It maps its standard input, which is a file, and hands that to `run`.
_START = """
    .globl _start, memset
_start:
    mov x0, #0; mov x1, #1 << 28; mov x2, #3; mov x3, #1; mov x4, #0; mov x5, #0
    mov x8, #222; svc #0    // mmap
    bl run
    mov x8, #93; svc #0     // exit
memset:
    cbz x2, 1f
    sub x2, x2, #1; strb w1, [x0, x2]; b memset
1:  ret
"""
_TOOLS = "aarch64-linux-gnu-as", "aarch64-linux-gnu-ld", "qemu-aarch64-static"
_ARGUMENTS = 17
_SCRATCH_BYTES = 1 << 20


def _driver(routine, machine):
    """`run` makes the calls that the mapped file lists. The run time is the least that "gemm" needs."""
    module = new_module()
    code = Code(module, "run", I32, [PTR])
    (image,) = code.arguments
    status = code.variable(code.const(I32, 0))
    with code.range(0, image.load(I64)) as number:
        words = [image.at(number * _ARGUMENTS + (1 + index), I64).load(I64) for index in range(_ARGUMENTS)]
        status.set(status.get() | code.call(routine.symbol, I32, *map(image.at, words[:3]), *words[3:]))
    code.ret(status.get())

    code = Code(module, "fusile_parallel_for", I32, [PTR, PTR, I64, I64])
    task, environment, tiles, _ = code.arguments
    code.ret(code.call_pointer(task, I32, environment, code.word(0), tiles))
    code = Code(module, "fusile_thread_count", I64, [I64])
    code.ret(code.arguments[0])
    Code(module, "fusile_poll", I32, [PTR]).ret(0)
    scratch = f"""
        @slots = internal global [2 x [{_SCRATCH_BYTES} x i8]] zeroinitializer, align 64
        @taken = internal global i64 0
        define ptr @fusile_scratch(i64 %bytes) {{
          %index = atomicrmw add ptr @taken, i64 1 monotonic
          %slot = getelementptr [{_SCRATCH_BYTES} x i8], ptr @slots, i64 %index
          ret ptr %slot
        }}
        define void @fusile_free_scratch(ptr %slot) {{
          atomicrmw sub ptr @taken, i64 1 monotonic
          ret void
        }}
    """
    return assemble.object_code(str(module) + scratch, machine, assemble.Effort.GLUE)


def _link(routine, machine, folder):
    assembler, linker, _ = _TOOLS
    subprocess.run([assembler, "-o", "start.o"], input=_START, text=True, cwd=folder, check=True)
    for number, image in enumerate([*objects_for(routine, machine), _driver(routine, machine)]):
        (folder / f"{number}.o").write_bytes(image)
    subprocess.run([linker, "-o", "program", *folder.glob("*.o")], cwd=folder, check=True)
    return folder / "program"


@pytest.mark.needs(*_TOOLS)
@pytest.mark.parametrize(
    ("name", "dtypes"),
    [*(("neon", dtypes) for dtypes in (FLOAT32, FLOAT64, COMPLEX64, HALF, BYTES)), ("dotprod", BYTES)],
)
def test_aarch64_under_emulation(name, dtypes, tmp_path):
    operand, result = dtypes
    x = exact_values(np.random.default_rng(0), (2100, 35), operand)
    pairs = [(np.copy(a), np.copy(b)) for a, b in ragged_products(operand, 40)] + [(x.T, x)]
    wanted = [expected(a, b, result) for a, b in pairs]

    image, offsets = bytearray(8 * (1 + _ARGUMENTS * len(pairs))), {}

    def place(array):
        """Arrays that are views of the same memory stay so."""
        if array.ctypes.data not in offsets:
            image.extend(bytes(-len(image) % 16))
            offsets[array.ctypes.data] = len(image)
            image.extend(array.ravel("K").tobytes())
        return offsets[array.ctypes.data]

    results = [np.ones_like(want, order="C") for want in wanted]
    calls = [[*map(place, (a, b, c)), *gemm_sizes(a, b, c), 2, 0] for (a, b), c in zip(pairs, results)]
    header = np.append(len(calls), calls).astype(np.int64).tobytes()
    image[: len(header)] = header
    (file := tmp_path / "image").write_bytes(image)

    program = _link(Routine("gemm", *dtypes), MACHINES[name], tmp_path)
    with file.open("r+b") as mapped:
        subprocess.run([_TOOLS[2], "-cpu", "max", program], stdin=mapped, check=True, timeout=120)
    after = file.read_bytes()
    for want, c in zip(wanted, results):
        np.testing.assert_array_equal(np.frombuffer(after, result, c.size, place(c)).reshape(c.shape), want)
