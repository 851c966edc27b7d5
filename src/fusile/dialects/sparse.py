"""The `sparse` dialect: statements that walk the stored positions of a matrix.

A sparse matrix is a *pattern*, and a plain vector with an element for each *entry*, so that elementwise
work on it is ordinary dense code. A matrix stored by columns is the transpose of one stored by rows.
Patterns are valid: the front end has checked them. Entries may be unsorted and repeated.
"""

import enum
from typing import NamedTuple

from xdsl.ir import Dialect
from xdsl.irdl import irdl_op_definition
from xdsl.utils.exceptions import VerifyException

from fusile.dialects.array import View
from fusile.dialects.forms import FormOp, record
from fusile.dialects.poly import ONE, Poly, product


@record
class Pattern(NamedTuple):
    """If `compressed`, row i has the entries from `rows[i] - rows[0]` up to `rows[i + 1] - rows[0]`.

    Otherwise `rows` gives the row of each entry.
    """

    rows: View
    columns: View
    compressed: bool

    @property
    def entries(self) -> Poly:
        return self.columns.shape[0]

    @property
    def segments(self) -> Poly:
        """How many runs of entries there are that each lie in one row."""
        return self.rows.shape[0] - self.compressed


class Role(enum.Enum):
    """What indexes the first axis of a view."""

    ROW = enum.auto()
    COLUMN = enum.auto()
    ENTRY = enum.auto()


MULTIPLY, MULTIPLY_TRANSPOSED = "multiply", "multiply_transposed"
REDUCE, REDUCE_TRANSPOSED = "reduce", "reduce_transposed"
SAMPLE, SAMPLED_PRODUCT, REPEAT, DENSIFY = "sample", "sampled_product", "repeat", "densify"
REPLACE = "replace"  # how `densify` may combine, besides adding
TO_SCIPY = "patterns.from_dense"  # a routine of `host.call` that `represent` can spare the dense matrix

# Attributes of a `densify` over zeros, with no repeated entries, whose users may read the entries instead.
SPARSITY = "sparsity"  # the estimated fraction of non-zeros
SKIPS_ZEROS = "skips_zeros"  # the language lets an absent entry times infinity or NaN be zero
THRESHOLD = "sparsity_threshold"  # on the host function: the estimate below which CSR is chosen

# Of the target, and then of each operand.
ROLES = {
    MULTIPLY: (Role.ROW, Role.ENTRY, Role.COLUMN),
    MULTIPLY_TRANSPOSED: (Role.COLUMN, Role.ENTRY, Role.ROW),
    REDUCE: (Role.ROW, Role.ENTRY),
    REDUCE_TRANSPOSED: (Role.COLUMN, Role.ENTRY),
    SAMPLE: (Role.ENTRY, Role.ROW),
    SAMPLED_PRODUCT: (Role.ENTRY, Role.ROW, Role.COLUMN),
    REPEAT: (Role.ENTRY, Role.ROW),
    DENSIFY: (Role.ROW, Role.ENTRY, Role.ROW),
}


class Compute(NamedTuple):
    target: View
    kind: str
    pattern: Pattern
    operands: tuple[View, ...]
    combine: str  # a reduction of `fusile.operations`
    accumulate: bool  # a target that columns index is combined into, not overwritten


@irdl_op_definition
class ComputeOp(FormOp[Compute]):
    """With entry e at row i and column j, and `...` for at most one more axis:

    multiply             target[i, ...] = the sum of values[e] * dense[j, ...]
    multiply_transposed  target[j, ...] = the sum of values[e] * dense[i, ...]
    reduce               target[i] = values[e], combined
    reduce_transposed    target[j] = values[e], combined
    sample               target[e, ...] = dense[i, j, ...]
    sampled_product      target[e] = the sum over k of left[i, k] * right[j, k]
    repeat               target[e] = vector[i]; the columns are not read
    densify              target[i, j] = base[i, j] + the sum of values[e]

    The target and the operands have one dtype. Only a compressed pattern gives a target that rows index.
    """

    name = "sparse.compute"

    @property
    def views(self) -> list[tuple[View, Role]]:
        return list(zip((self.form.target, *self.form.operands), ROLES[self.form.kind]))

    @property
    def scatters(self) -> bool:
        return ROLES[self.form.kind][0] is Role.COLUMN

    @property
    def entry_width(self) -> Poly:
        """The elements that it touches for each entry."""
        if self.form.kind == DENSIFY:
            return ONE
        return product(self.form.operands[-1].shape[2 if self.form.kind == SAMPLE else 1 :])

    def verify_(self) -> None:
        _, kind, pattern, operands, _, accumulate = self.form
        if kind not in ROLES:
            raise VerifyException(f"the kind must be one of {', '.join(ROLES)}")
        if len(operands) != len(ROLES[kind]) - 1:
            raise VerifyException(f"{kind} takes {len(ROLES[kind]) - 1} operands")
        if ROLES[kind][0] is Role.ROW and not pattern.compressed:
            raise VerifyException(f"{kind} needs a compressed pattern")
        if accumulate and not self.scatters:
            raise VerifyException(f"{kind} cannot accumulate")


def compute(kind: str, target: View, pattern: Pattern, *operands: View, combine: str = "add") -> ComputeOp:
    return ComputeOp.of(target, kind, pattern, operands, combine, False)


class Split(NamedTuple):
    target: View  # of int64; it starts at 0, and ends at the number of rows
    offsets: View  # the `rows` of a compressed pattern
    entry_weight: Poly
    row_weight: Poly


@irdl_op_definition
class SplitOp(FormOp[Split]):
    """Finds the rows at which to cut a pattern into tiles of about equal weight."""

    name = "sparse.split"


Sparse = Dialect("sparse", [ComputeOp, SplitOp], [])
