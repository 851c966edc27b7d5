"""The table of routines: who writes each kind, and what it calls."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from fusile.codegen.microkernels.arithmetic import Arithmetic
from fusile.codegen.microkernels.block import write_block
from fusile.codegen.microkernels.brgemm import write_brgemm
from fusile.codegen.microkernels.gemm import write_gemm
from fusile.codegen.microkernels.packing import write_pack_lhs, write_pack_rhs
from fusile.codegen.microkernels.routine import Routine
from fusile.codegen.microkernels.serial import write_serial
from fusile.codegen.microkernels.tiled import write_mmt4d, write_panel, write_unpack
from fusile.codegen.microkernels.transposing import write_transpose
from fusile.lowlevel.code import new_module
from fusile.lowlevel.machines import Machine


@dataclass(frozen=True)
class _Kind:
    write: Callable[[Any, Arithmetic], None]
    calls: tuple[str, ...] = ()


_KINDS = {
    "gemm": _Kind(write_gemm, ("serial", "pack_rhs", "block")),
    "brgemm": _Kind(write_brgemm, ("serial",)),
    "panel": _Kind(write_panel, ("pack_lhs", "block")),
    "mmt4d": _Kind(write_mmt4d, ("block",)),
    "unpack": _Kind(write_unpack),
    "pack_lhs": _Kind(write_pack_lhs),
    "pack_rhs": _Kind(write_pack_rhs),
    "transpose": _Kind(write_transpose),
    "serial": _Kind(write_serial, ("pack_lhs", "pack_rhs", "block")),
    "block": _Kind(write_block),
}


def _kind_of(routine: Routine) -> _Kind:
    if routine.kind not in _KINDS:
        raise ValueError(f"no microkernel is called {routine.kind!r}; choose from {', '.join(_KINDS)}")
    return _KINDS[routine.kind]


def source(routine: Routine, machine: Machine) -> str:
    """LLVM IR of a module that exports `routine.symbol`."""
    module = new_module()
    _kind_of(routine).write(module, Arithmetic(routine, machine))
    return str(module)


def dependencies(routine: Routine) -> tuple[Routine, ...]:
    """Every routine that this one calls, directly or not, once each."""
    called = [routine.sibling(kind) for kind in _kind_of(routine).calls]
    return tuple(dict.fromkeys(found for callee in called for found in (callee, *dependencies(callee))))


def tile(routine: Routine, machine: Machine) -> tuple[int, int, int]:
    """(M0, N0, K0), in elements."""
    math = Arithmetic(routine, machine)
    return math.tile_rows, math.tile_columns, math.depth
