"""Operations of upstream MLIR that xDSL lacks or restricts, under upstream's names and syntax."""

from collections.abc import Sequence
from typing import Any, ClassVar, Self

from xdsl.dialects import arith, scf, vector
from xdsl.dialects.builtin import ComplexType, IndexType, IntegerAttr, MemRefType, VectorType, i1
from xdsl.dialects.linalg import Linalg as _Linalg
from xdsl.dialects.linalg import ops as linalg
from xdsl.ir import Block, Dialect, Operation, Region, SSAValue
from xdsl.irdl import (
    IRDLOperation,
    irdl_op_definition,
    operand_def,
    prop_def,
    region_def,
    result_def,
    traits_def,
)
from xdsl.parser import Parser
from xdsl.printer import Printer
from xdsl.traits import NoTerminator, Pure

from fusile.dialects.forms import parse_value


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
            count = parser.parse_operand(IndexType())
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


class _Relaxed(Operation):
    """For subclasses of xDSL's operations, whose parsers build the base class."""

    @classmethod
    def parse(cls, parser: Parser) -> Any:
        op = super().parse(parser)
        op.__class__ = cls
        return op


class FillOp(linalg.FillOp):
    """xDSL's refuses a complex value."""

    def verify_(self) -> None:
        pass

    @classmethod
    def body_arg_types(cls, operands: Sequence[SSAValue]) -> Sequence[Any]:
        return [operands[0].type] * len(operands)


class TransferReadOp(_Relaxed, vector.TransferReadOp):
    """xDSL's transfers refuse complex elements."""

    def verify_(self) -> None:
        if not isinstance(self.result.type.element_type, ComplexType):
            super().verify_()  # type: ignore[no-untyped-call]


class TransferWriteOp(_Relaxed, vector.TransferWriteOp):
    def verify_(self) -> None:
        if not isinstance(getattr(self.vector.type, "element_type", None), ComplexType):
            super().verify_()  # type: ignore[no-untyped-call]


@irdl_op_definition
class SelectOp(IRDLOperation):
    """Unlike xDSL's, this and the comparisons also take vectors."""

    name = "arith.select"
    condition = operand_def()
    if_true = operand_def()
    if_false = operand_def()
    result = result_def()
    traits = traits_def(Pure())

    def print(self, printer: Printer) -> None:
        printer.print_string(" ")
        printer.print_list(self.operands, printer.print_operand)
        mask = f"{self.condition.type}, " if isinstance(self.condition.type, VectorType) else ""
        printer.print_string(f" : {mask}{self.result.type}")

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        operands = parser.parse_comma_separated_list(parser.Delimiter.NONE, lambda: parse_value(parser))
        parser.parse_punctuation(":")
        types = parser.parse_comma_separated_list(parser.Delimiter.NONE, parser.parse_type)
        return cls.create(operands=operands, result_types=types[-1:])


class Comparison(IRDLOperation):
    PREDICATES: ClassVar[Sequence[str]]

    left = operand_def()
    right = operand_def()
    result = result_def()
    predicate = prop_def(IntegerAttr)
    traits = traits_def(Pure())

    def print(self, printer: Printer) -> None:
        printer.print_string(f" {self.PREDICATES[self.predicate.value.data]}, ")
        printer.print_list(self.operands, printer.print_operand)
        printer.print_string(f" : {self.left.type}")

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        if (predicate := parser.parse_identifier()) not in cls.PREDICATES:
            parser.raise_error(f"`{predicate}` is not a predicate of {cls.name}")
        parser.parse_punctuation(",")
        operands = parser.parse_comma_separated_list(parser.Delimiter.NONE, lambda: parse_value(parser))
        parser.parse_punctuation(":")
        kind = parser.parse_type()
        result = VectorType(i1, kind.shape) if isinstance(kind, VectorType) else i1
        properties = {"predicate": IntegerAttr(cls.PREDICATES.index(predicate), 64)}
        return cls.create(operands=operands, result_types=[result], properties=properties)


@irdl_op_definition
class CmpiOp(Comparison):
    name = "arith.cmpi"
    PREDICATES: ClassVar[Sequence[str]] = arith.CMPI_COMPARISON_OPERATIONS


@irdl_op_definition
class CmpfOp(Comparison):
    name = "arith.cmpf"
    PREDICATES: ClassVar[Sequence[str]] = arith.CMPF_COMPARISON_OPERATIONS


@irdl_op_definition
class IndexCastOp(IRDLOperation):
    name = "arith.index_cast"
    source = operand_def()
    result = result_def()
    traits = traits_def(Pure())
    assembly_format = "$source attr-dict `:` type($source) `to` type($result)"


def _extended(dialect: Dialect, *ours: type[Operation]) -> Dialect:
    by_name = {op.name: op for op in (*dialect.operations, *ours)}
    return Dialect(dialect.name, list(by_name.values()), list(dialect.attributes))


Arith = _extended(arith.Arith, SelectOp, CmpiOp, CmpfOp, IndexCastOp)
Linalg = _extended(_Linalg, FillOp)
Scf = _extended(scf.Scf, ForallOp)
Vector = _extended(vector.Vector, GatherOp, StepOp, TransferReadOp, TransferWriteOp)
