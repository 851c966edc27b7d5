"""From an outlined part of a host program to the code that `runtime/parts.py` calls."""

import os

from xdsl.dialects.builtin import ModuleOp

from fusile.analysis.sizes import estimate
from fusile.analysis.structure import host_function, source_line
from fusile.dialects import array
from fusile.dialects.host import position_of
from fusile.dialects.poly import product
from fusile.dialects.walking import walk
from fusile.library import catalog, lapack
from fusile.lowlevel.machines import Machine
from fusile.runtime.parts import Interface, Located, PartCode
from fusile.targets.cpu import linking


def part_code(module: ModuleOp, interface: Interface, machine: Machine) -> PartCode:
    """The module has been through every stage."""
    ops = list(walk(host_function(module)))
    start = min(filter(None, map(source_line, ops)), default=("part", ""))
    title = f"{os.path.basename(start[0])} {start[1]}"
    objects, callbacks = linking.machine_code(module, machine, title)
    positions = (position_of(op) for op in ops if isinstance(op, array.CallOp))
    located = tuple(
        Located(each, next(positions, None)) if isinstance(each, catalog.Callback | lapack.Lookup) else each
        for each in callbacks
    )
    allocations = (op for op in ops if isinstance(op, array.AllocOp))
    largest = max(allocations, key=lambda op: estimate(product(op.form.shape)), default=None)
    return PartCode(interface, objects, located, None if largest is None else position_of(largest))
