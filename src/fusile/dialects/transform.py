"""The `transform` dialect as Fusile interprets it: xDSL's operations, and those that xDSL lacks."""

from typing import Self

from xdsl.dialects import transform
from xdsl.dialects.builtin import DenseArrayBase, IntegerAttr, StringAttr, i64
from xdsl.dialects.transform import AnyOpType, MatchOp, NamedSequenceOp, YieldOp
from xdsl.ir import Dialect
from xdsl.irdl import (
    IRDLOperation,
    irdl_op_definition,
    operand_def,
    opt_attr_def,
    opt_operand_def,
    opt_prop_def,
    prop_def,
    region_def,
    result_def,
    traits_def,
    var_operand_def,
    var_result_def,
)
from xdsl.parser import Parser
from xdsl.printer import Printer
from xdsl.traits import NoTerminator

HANDLE = AnyOpType()
_TYPES = "attr-dict `:` functional-type(operands, results)"


@irdl_op_definition
class SplitHandleOp(IRDLOperation):
    name = "transform.split_handle"
    handle = operand_def(AnyOpType)
    parts = var_result_def(AnyOpType)
    assembly_format = f"$handle {_TYPES}"


@irdl_op_definition
class MergeHandlesOp(IRDLOperation):
    name = "transform.merge_handles"
    handles = var_operand_def(AnyOpType)
    merged = result_def(AnyOpType)
    assembly_format = "$handles attr-dict `:` type($merged)"


class Tiling(IRDLOperation):
    """`min_points` and `max_tiles` make the size a granule: a tile takes as many as it needs to meet both.

    It stops growing once it reaches `max_size`. It shrinks again, to as little as a quarter, until there are
    `min_tiles`, or `tiles_per_thread` for each thread.
    """

    target = operand_def(AnyOpType)
    tile_sizes = opt_prop_def(DenseArrayBase.constr(i64))
    num_threads = opt_prop_def(DenseArrayBase.constr(i64))
    min_points = opt_attr_def(IntegerAttr)
    max_tiles = opt_attr_def(IntegerAttr)
    max_size = opt_attr_def(IntegerAttr)
    min_tiles = opt_attr_def(IntegerAttr)
    tiles_per_thread = opt_attr_def(IntegerAttr)


_SIZES = f"$target (`tile_sizes` $tile_sizes^)? (`num_threads` $num_threads^)? {_TYPES}"


@irdl_op_definition
class TileUsingForallOp(Tiling):
    name = "transform.structured.tile_using_forall"
    tiled = result_def(AnyOpType)
    loop = result_def(AnyOpType)
    assembly_format = _SIZES


@irdl_op_definition
class TileUsingForOp(Tiling):
    """With `interleaved`, tile i of n takes the positions i, i + n, i + 2n and so on."""

    name = "transform.structured.tile_using_for"
    interleaved = opt_attr_def(IntegerAttr)
    tiled = result_def(AnyOpType)
    loop = result_def(AnyOpType)
    assembly_format = _SIZES


@irdl_op_definition
class SplitReductionOp(Tiling):
    """Tiles a reduced axis to a parallel loop over partial results, which `combiners` then fold."""

    name = "transform.structured.split_reduction"
    tiled = result_def(AnyOpType)
    loop = result_def(AnyOpType)
    combiners = result_def(AnyOpType)
    assembly_format = _SIZES


@irdl_op_definition
class FuseIntoContainingOp(IRDLOperation):
    name = "transform.structured.fuse_into_containing_op"
    producers = operand_def(AnyOpType)
    container = operand_def(AnyOpType)
    fused = result_def(AnyOpType)
    loop = result_def(AnyOpType)
    assembly_format = f"$producers `into` $container {_TYPES}"


@irdl_op_definition
class VectorizeOp(IRDLOperation):
    """Without sizes, the axis and the width follow from the strides and the machine."""

    name = "transform.structured.vectorize"
    target = operand_def(AnyOpType)
    vector_sizes = opt_prop_def(DenseArrayBase.constr(i64))
    unroll = opt_attr_def(IntegerAttr)
    assembly_format = "$target (`vector_sizes` $vector_sizes^)? attr-dict `:` type($target)"


@irdl_op_definition
class BufferizeOp(IRDLOperation):
    """Gives each intermediate its final memory: a tile's worth, in the loop that uses it."""

    name = "transform.bufferization.one_shot_bufferize"
    target = operand_def(AnyOpType)
    result = result_def(AnyOpType)
    assembly_format = f"$target {_TYPES}"


@irdl_op_definition
class MapForallToBlocksOp(IRDLOperation):
    """Gives each trip to a block. Loops that nest directly make one grid."""

    name = "transform.gpu.map_forall_to_blocks"
    target = operand_def(AnyOpType)
    grids = result_def(AnyOpType)
    assembly_format = f"$target {_TYPES}"


@irdl_op_definition
class MapNestedForallToThreadsOp(IRDLOperation):
    """Sets the size of a grid's blocks, whose threads share the trips of each `scf.forall` in it."""

    name = "transform.gpu.map_nested_forall_to_threads"
    target = operand_def(AnyOpType)
    block_dims = prop_def(DenseArrayBase.constr(i64))
    grids = result_def(AnyOpType)
    assembly_format = f"$target `block_dims` `=` $block_dims {_TYPES}"


@irdl_op_definition
class WarpDistributeOp(IRDLOperation):
    """Deals vectors to a block's threads in turn. Shuffles, and then shared memory, finish a reduction."""

    name = "transform.vector.warp_distribute"
    target = operand_def(AnyOpType)
    num_threads = opt_prop_def(DenseArrayBase.constr(i64))
    vector_sizes = opt_prop_def(DenseArrayBase.constr(i64))
    unroll = opt_attr_def(IntegerAttr)
    resident = opt_attr_def(IntegerAttr)
    assembly_format = (
        "$target (`num_threads` $num_threads^)? (`vector_sizes` $vector_sizes^)? attr-dict `:` type($target)"
    )


@irdl_op_definition
class PromoteOp(IRDLOperation):
    """Gives operands a tile of their own, in shared memory or registers, which `copies` fill or drain."""

    name = "transform.structured.promote"
    target = operand_def(AnyOpType)
    positions = prop_def(DenseArrayBase.constr(i64), prop_name="operands_to_promote")
    promoted = result_def(AnyOpType)
    copies = result_def(AnyOpType)
    assembly_format = f"$target `operands_to_promote` `=` $operands_to_promote {_TYPES}"


@irdl_op_definition
class CallLibraryOp(IRDLOperation):
    """Offers a plain product to cuBLAS. The rest of the script says what runs where that declines."""

    name = "transform.device.call_library"
    target = operand_def(AnyOpType)
    fallback = result_def(AnyOpType)
    assembly_format = f"$target {_TYPES}"


@irdl_op_definition
class ApplyPatternsOp(IRDLOperation):
    name = "transform.apply_patterns"
    target = operand_def(AnyOpType)
    patterns = region_def("single_block")
    traits = traits_def(NoTerminator())
    assembly_format = "`to` $target $patterns attr-dict `:` type($target)"


@irdl_op_definition
class CanonicalizationOp(IRDLOperation):
    name = "transform.apply_patterns.canonicalization"
    assembly_format = "attr-dict"


@irdl_op_definition
class FoldUnitExtentDimsOp(IRDLOperation):
    name = "transform.apply_patterns.linalg.fold_unit_extent_dims_via_slices"
    assembly_format = "attr-dict"


@irdl_op_definition
class BubbleUpReshapesOp(IRDLOperation):
    name = "transform.apply_patterns.linalg.bubble_up_reshapes"
    assembly_format = "attr-dict"


class LoopStep(IRDLOperation):
    """For one of the user's loops. See `passes/nests/`."""

    target = operand_def(AnyOpType)


_OF_LOOP = "$target attr-dict `:` type($target)"


@irdl_op_definition
class InterchangeOp(LoopStep):
    name = "transform.loop.interchange"
    assembly_format = _OF_LOOP


@irdl_op_definition
class UnrollOp(LoopStep):
    name = "transform.loop.unroll"
    factor = opt_attr_def(IntegerAttr)
    assembly_format = _OF_LOOP


@irdl_op_definition
class UnrollAndJamOp(LoopStep):
    name = "transform.loop.unroll_and_jam"
    factor = opt_attr_def(IntegerAttr)
    assembly_format = _OF_LOOP


@irdl_op_definition
class WavefrontOp(LoopStep):
    name = "transform.loop.wavefront"
    rows = opt_attr_def(IntegerAttr)
    columns = opt_attr_def(IntegerAttr)
    assembly_format = _OF_LOOP


@irdl_op_definition
class TileTimeOp(LoopStep):
    name = "transform.loop.tile_time"
    steps = opt_attr_def(IntegerAttr)
    rows = opt_attr_def(IntegerAttr)
    assembly_format = _OF_LOOP


@irdl_op_definition
class PrintOp(IRDLOperation):
    name = "transform.print"
    target = opt_operand_def(AnyOpType)
    title = opt_attr_def(StringAttr, attr_name="name")
    assembly_format = "$target attr-dict (`:` type($target)^)?"


@irdl_op_definition
class SequenceOp(IRDLOperation):
    """`failures(suppress)` skips a step that declines. With `canonicalize`, each step is followed by that."""

    name = "transform.sequence"
    root = operand_def(AnyOpType)
    failures = prop_def(StringAttr)
    body = region_def("single_block")
    traits = traits_def(NoTerminator())

    def print(self, printer: Printer) -> None:
        printer.print_string(" ")
        printer.print_operand(self.root)
        printer.print_string(f" : {HANDLE} failures({self.failures.data})")
        printer.print_op_attributes(self.attributes, print_keyword=True)
        printer.print_string(" ")
        printer.print_region(self.body)

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        root = parser.parse_operand(HANDLE)
        parser.parse_punctuation(":")
        parser.parse_type()
        parser.parse_keyword("failures")
        with parser.in_parens():
            mode = parser.parse_optional_keyword("propagate") or parser.parse_keyword("suppress")
        attributes = parser.parse_optional_attr_dict_with_keyword()
        return cls.create(
            operands=[root],
            properties={"failures": StringAttr(mode)},
            attributes=attributes.data if attributes else {},
            regions=[parser.parse_region()],
        )


Transform = Dialect(
    "transform",
    [
        *(NamedSequenceOp, SequenceOp, YieldOp, MatchOp, SplitHandleOp, MergeHandlesOp, PrintOp),
        *(
            TileUsingForallOp,
            TileUsingForOp,
            SplitReductionOp,
            FuseIntoContainingOp,
            VectorizeOp,
            BufferizeOp,
        ),
        *(MapForallToBlocksOp, MapNestedForallToThreadsOp, WarpDistributeOp, PromoteOp, CallLibraryOp),
        *(InterchangeOp, UnrollOp, UnrollAndJamOp, WavefrontOp, TileTimeOp),
        *(ApplyPatternsOp, CanonicalizationOp, FoldUnitExtentDimsOp, BubbleUpReshapesOp),
    ],
    list(transform.Transform.attributes),
)
