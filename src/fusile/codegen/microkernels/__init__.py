"""Matrix products, written straight in LLVM IR from the machine descriptions.

Each routine is compiled once per machine and called by its symbol. The module that writes a kind
gives its signature: `gemm`, `brgemm`, `packing`, `transposing`, and `tiled` for
"panel", "mmt4d" and "unpack".
"""

from fusile.codegen.microkernels.brgemm import BrgemmFlag
from fusile.codegen.microkernels.kinds import dependencies, source, tile
from fusile.codegen.microkernels.routine import Routine, supports

__all__ = ["BrgemmFlag", "Routine", "dependencies", "source", "supports", "tile"]
