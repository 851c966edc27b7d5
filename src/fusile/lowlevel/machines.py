"""One description per CPU family, and the choice of the one that fits the host."""

import ctypes
import functools
import os
import platform
import sys
from dataclasses import dataclass, replace
from typing import Any

KIB = 1024
CACHE_LINE = 64  # bytes
AT_HWCAP, DOTPROD_BIT = 16, 20  # where Linux says that an Arm CPU has dot products


@dataclass(frozen=True)
class ProductTile:
    """The part of a matrix product that is summed in registers."""

    rows: int
    vectors: int  # per row; a power of two
    few_rows: int  # the height of the narrow tile: still enough sums to hide the latency of one
    byte_depth: int  # how many 8-bit products one instruction adds into a 32-bit lane
    k_block: int = 256  # terms summed before the tile goes back to memory
    unrolling: int = 4  # terms in one trip of the innermost loop; a power of two


@dataclass(frozen=True)
class Machine:
    name: str
    architecture: str  # "x86_64" or "aarch64"
    cpu: str  # LLVM's name for the processor
    features: frozenset[str]  # LLVM's names for the instruction set extensions
    vector_bytes: int
    vector_registers: int
    l1_bytes: int
    l2_bytes: int
    product_tile: ProductTile

    @property
    def triple(self) -> str:
        if self.architecture == host_architecture():
            # Our linker for Windows reads ELF. The calling convention is still that of Windows.
            return str(_llvm().get_process_triple()) + "-elf" * (sys.platform == "win32")
        return f"{self.architecture}-unknown-linux-gnu"

    @property
    def identity(self) -> str:
        """Everything that machine code for this description depends on."""
        return " ".join([self.name, self.triple, self.cpu, *sorted(self.features)])

    @property
    def streaming_bytes(self) -> int:
        """Results from this size on are written past the caches; 0 for never. Arm's CPUs do that unasked."""
        return 24 * KIB * KIB if self.architecture == "x86_64" else 0

    @property
    def has_fma(self) -> bool:
        return self.architecture == "aarch64" or "fma" in self.features


_AVX2 = frozenset({"sse4.2", "avx", "avx2", "fma", "f16c", "bmi", "bmi2"})
_AVX512 = _AVX2 | {"avx512f", "avx512bw", "avx512dq", "avx512vl"}
_VNNI = _AVX512 | {"avx512vnni"}
_NEON = frozenset({"neon"})
_DOTPROD = _NEON | {"dotprod"}

_SSE2_TILE = ProductTile(rows=4, vectors=2, few_rows=2, byte_depth=2)
_AVX2_TILE = ProductTile(rows=6, vectors=2, few_rows=4, byte_depth=2)
_AVX512_TILE = ProductTile(rows=6, vectors=4, few_rows=3, byte_depth=2)
_NEON_TILE = ProductTile(rows=5, vectors=4, few_rows=3, byte_depth=1)  # with six rows, LLVM spills
_DOTPROD_TILE = replace(_NEON_TILE, byte_depth=4)

# Within an architecture, the most capable first.
MACHINES = {
    machine.name: machine
    for machine in (
        Machine("vnni", "x86_64", "cascadelake", _VNNI, 64, 32, 32 * KIB, 1024 * KIB, _AVX512_TILE),
        Machine("avx512", "x86_64", "skylake-avx512", _AVX512, 64, 32, 32 * KIB, 1024 * KIB, _AVX512_TILE),
        Machine("avx2", "x86_64", "haswell", _AVX2, 32, 16, 32 * KIB, 512 * KIB, _AVX2_TILE),
        Machine("sse2", "x86_64", "x86-64", frozenset(), 16, 16, 32 * KIB, 256 * KIB, _SSE2_TILE),
        Machine("dotprod", "aarch64", "generic", _DOTPROD, 16, 32, 64 * KIB, 1024 * KIB, _DOTPROD_TILE),
        Machine("neon", "aarch64", "generic", _NEON, 16, 32, 32 * KIB, 512 * KIB, _NEON_TILE),
    )
}


def _llvm() -> Any:
    import llvmlite.binding  # 70 ms and 40 MB, which a script without machine code does not need

    return llvmlite.binding


def host_architecture() -> str:
    if sys.platform == "win32":  # where `platform` is slow, and names the CPU even if it emulates another
        return "aarch64" if "(ARM64)" in sys.version else "x86_64"
    name = platform.machine().lower()
    return {"amd64": "x86_64", "arm64": "aarch64"}.get(name, name)


@functools.cache
def _host_features() -> frozenset[str]:
    try:
        found = {name for name, present in _llvm().get_host_cpu_features().items() if present}
    except RuntimeError:  # LLVM cannot ask on every operating system
        found = set()
    if host_architecture() == "aarch64":
        found |= _DOTPROD if _has_dot_products() else _NEON
    return frozenset(found)


def _has_dot_products() -> bool:
    """Whether this AArch64 host has the dot product instructions. LLVM does not look on Linux or macOS."""
    if sys.platform == "linux":
        return bool(ctypes.CDLL(None).getauxval(ctypes.c_ulong(AT_HWCAP)) >> DOTPROD_BIT & 1)
    return sys.platform == "darwin"  # every Mac with an Arm CPU has them


def runs_here(machine: Machine) -> bool:
    return machine.architecture == host_architecture() and machine.features <= _host_features()


@functools.cache
def host_machine() -> Machine | None:
    """The best description that this CPU can run, tuned for it; None on an unsupported CPU."""
    for machine in MACHINES.values():
        if runs_here(machine):
            return replace(machine, cpu=_llvm().get_host_cpu_name(), features=_host_features())
    return None


def current_machine() -> Machine | None:
    """The description that `FUSILE_CPU` names, or else the host's."""
    name = os.environ.get("FUSILE_CPU")
    if not name:
        return host_machine()
    if name not in MACHINES:
        raise ValueError(f"FUSILE_CPU is {name!r}; choose from {', '.join(MACHINES)}")
    return MACHINES[name]
