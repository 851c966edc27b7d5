"""Operations of upstream MLIR that xDSL lacks, under upstream's names and syntax."""

from typing import Self

from xdsl.dialects import scf, vector
from xdsl.dialects.builtin import IndexType, MemRefType, VectorType
from xdsl.ir import Block, Dialect, Region, SSAValue
from xdsl.irdl import IRDLOperation, irdl_op_definition, operand_def, region_def, result_def, traits_def
from xdsl.parser import Parser
from xdsl.printer import Printer
from xdsl.traits import NoTerminator, Pure


@irdl_op_definition
class ForallOp(IRDLOperation):
    """Runs its body for each number below `count`, in any order and on any thread."""

    name = "scf.forall"
    count = operand_def(IndexType)
    body = region_def("single_block")
    traits = traits_def(NoTerminator())

    @classmethod
    def over(cls, count: SSAValue) -> Self:
        return cls.create(operands=[count], regions=[Region(Block(arg_types=[count.type]))])

    def print(self, printer: Printer) -> None:
        for prefix, value in ((" (", self.body.block.args[0]), (") in (", self.count)):
            printer.print_string(prefix)
            printer.print_ssa_value(value)
        printer.print_string(") ")
        printer.print_region(self.body, print_entry_block_args=False)
        printer.print_op_attributes(self.attributes)

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        with parser.in_parens():
            tile = parser.parse_argument(expect_type=False).resolve(IndexType())
        parser.parse_keyword("in")
        with parser.in_parens():
            count = parser.parse_operand()
        body = parser.parse_region([tile])
        return cls.create(operands=[count], regions=[body], attributes=parser.parse_optional_attr_dict())


@irdl_op_definition
class GatherOp(IRDLOperation):
    name = "vector.gather"
    base = operand_def(MemRefType)
    start = operand_def(IndexType)
    offsets = operand_def(VectorType)
    mask = operand_def(VectorType)
    pass_through = operand_def(VectorType)
    result = result_def(VectorType)
    assembly_format = (
        "$base `[` $start `]` `[` $offsets `]` `,` $mask `,` $pass_through attr-dict `:` "
        "type($base) `,` type($offsets) `,` type($mask) `,` type($pass_through) `into` type($result)"
    )


@irdl_op_definition
class StepOp(IRDLOperation):
    """The vector 0, 1, 2, ..."""

    name = "vector.step"
    result = result_def(VectorType)
    traits = traits_def(Pure())
    assembly_format = "attr-dict `:` type($result)"


Scf = Dialect("scf", [*scf.Scf.operations, ForallOp], list(scf.Scf.attributes))
Vector = Dialect("vector", [*vector.Vector.operations, GatherOp, StepOp], list(vector.Vector.attributes))
