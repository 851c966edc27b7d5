"""The meaning of every elementwise operation, as inline LLVM IR for any number of lanes.

No operation traps or hangs on any input, and no lane's result depends on another lane. Some add
basic blocks. See docs/math.md.
"""

from fusile.analysis.costs import cost
from fusile.codegen.math.conversion import convert
from fusile.codegen.math.number import Complex, Number, constant, register_type
from fusile.codegen.math.operations import apply, supports

__all__ = ["Complex", "Number", "apply", "constant", "convert", "cost", "register_type", "supports"]
