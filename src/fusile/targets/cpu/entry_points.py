"""Compiles a module's kernels, for a host program that Python runs."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np
from xdsl.dialects.builtin import ModuleOp

from fusile.dialects.kernel import kernels_of
from fusile.lowlevel.machines import Machine
from fusile.runtime.kernel_calls import load_kernels
from fusile.targets.cpu import linking
from fusile.targets.reference.memory import Buffer


def native_kernels(module: ModuleOp, machine: Machine, threads: int = 0) -> dict[str, Callable[..., None]]:
    """The scheduled kernels of a module. Each takes a `Buffer` for a pointer, and NumPy scalars."""
    names = [kernel.sym_name.data for kernel in kernels_of(module)]
    kernels = load_kernels(linking.kernel_objects(module, machine), names, threads)
    return {name: functools.partial(_call, kernel) for name, kernel in kernels.items()}


def _call(kernel: Callable[..., None], *arguments: Any) -> None:
    kernel(*(np.uint64(each.address % 2**64) if isinstance(each, Buffer) else each for each in arguments))
