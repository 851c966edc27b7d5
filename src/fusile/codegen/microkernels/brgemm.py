"""The batch-reduce product, C = beta * C + the sum of A[i] @ B[i], on the calling thread.

    i32 brgemm(a, b, c, batch, m, n, k, lda, ldb, ldc, stride_a, stride_b, flags)

The blocks are row-major, with leading dimensions in elements. They lie `stride_*` elements apart,
unless `ADDRESS_LIST` says that `a` and `b` are arrays of pointers to them. Beta is 1 unless `BETA_0`
is set. The result is 0, or 1 if memory ran out.
"""

import enum
from typing import Any

from fusile.codegen.microkernels.arithmetic import Arithmetic
from fusile.codegen.microkernels.strips import NO_DIAGONAL
from fusile.codegen.microkernels.writing import call, choose, even_share, function, zero_rows
from fusile.lowlevel.code import I32, PTR


class BrgemmFlag(enum.IntFlag):
    BETA_0 = 1
    ADDRESS_LIST = 4


def write_brgemm(module: Any, math: Arithmetic) -> None:
    code = function(module, math.routine.symbol, I32, 3, 10)
    a, b, c, batch, m, n, k, lda, ldb, ldc, stride_a, stride_b, flags = code.arguments
    overwrite = (flags & BrgemmFlag.BETA_0).ne(0)
    with code.when(batch.min(m).min(n).min(k) <= 0, likely=False):
        with code.when(overwrite):
            zero_rows(c, m, n, ldc, math.result_bytes)
        code.ret(0)
    k_block = even_share(k, math.k_block, math.depth)
    with code.range(0, batch) as index:
        a_block = code.variable(a.at(index * stride_a * math.operand_bytes))
        b_block = code.variable(b.at(index * stride_b * math.operand_bytes))
        with code.when((flags & BrgemmFlag.ADDRESS_LIST).ne(0)):
            a_block.set(a.at(index, PTR).load(PTR))
            b_block.set(b.at(index, PTR).load(PTR))
        status = call(
            code, math.routine.sibling("serial").symbol, I32, a_block.get(), b_block.get(), c, m, n, k,
            lda, 1, ldb, 1, ldc, k_block, choose(overwrite, index, 1), NO_DIAGONAL, 0,
        )  # fmt: skip
        with code.when(status.ne(0), likely=False):
            code.ret(status)
    code.ret(0)
