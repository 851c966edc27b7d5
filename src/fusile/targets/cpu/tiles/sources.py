"""The kernels and register tiles that a module needs."""

import functools
from collections.abc import Callable

from xdsl.dialects.builtin import ModuleOp

from fusile.codegen.microkernels import addressed, winograd
from fusile.dialects import ukernel
from fusile.dialects.walking import walk
from fusile.lowlevel.code import new_module
from fusile.lowlevel.machines import Machine
from fusile.targets.cpu.tiles.describing import Kernel, kernel_for
from fusile.targets.cpu.tiles.products import Products, tiles_of
from fusile.targets.cpu.tiles.squares import Squares
from fusile.targets.cpu.tiles.windows import Windows


def _source(kernel: Kernel, machine: Machine) -> str:
    module = new_module()
    (Windows if kernel.by_lane else Squares if kernel.winograd else Products)(module, kernel, machine).write()
    return str(module)


def tile_sources(module: ModuleOp, machine: Machine) -> dict[str, Callable[[], str]]:
    """By symbol, a way to get the LLVM IR of each."""
    sources: dict[str, Callable[[], str]] = {}
    for kernel, _ in (kernel_for(op) for op in walk(module) if isinstance(op, ukernel.TilesOp)):
        sources[kernel.symbol] = functools.partial(_source, kernel, machine)
        sources |= {
            tile.symbol: functools.partial(addressed.source, tile, machine)
            for tile in tiles_of(kernel, machine)
        }
        if kernel.winograd:
            sources[winograd.symbols(kernel.winograd)[0]] = functools.partial(
                winograd.source, kernel.winograd, machine
            )
    return sources
