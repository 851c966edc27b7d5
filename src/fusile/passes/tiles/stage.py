"""The `tile` stage: turns products with a constant, convolutions and poolings into `ukernel.tiles`.

t = matmul(x, w)  # a constant w          array.constant p = pack(w)
y = maximum(t, 0)                   ->    y = tiles(x, p, epilogue = [maximum 0])
"""

import numpy as np
from xdsl.dialects.builtin import ModuleOp

from fusile.analysis.aliasing import Aliases
from fusile.analysis.products import producer_of
from fusile.analysis.sizes import estimate
from fusile.analysis.structure import LINES, host_function, lines_attribute, new_labels, source_line
from fusile.codegen.microkernels import addressed
from fusile.dialects import array, ukernel
from fusile.dialects.array import dtype_of
from fusile.dialects.forms import Literal
from fusile.dialects.poly import ONE, ZERO, axis
from fusile.dialects.walking import walk
from fusile.lowlevel.machines import Machine
from fusile.operations import FLOAT32, FLOAT64, INT32
from fusile.passes.algebra import remove_dead_code
from fusile.passes.fusion.still_axes import loop_over_still_axes
from fusile.passes.products.narrowing import before_conversion
from fusile.passes.tiles import packing
from fusile.passes.tiles.activations import pack_activations
from fusile.passes.tiles.epilogues import Epilogue, epilogue_of
from fusile.passes.tiles.folding import Constants
from fusile.passes.tiles.winograd import winograd_side
from fusile.passes.writing import Inserter


def tile_data(module: ModuleOp, machine: Machine) -> None:
    main = host_function(module)
    loop_over_still_axes(main, new_labels(main))
    constants, aliases = Constants(module), Aliases(main)
    for op in [op for op in walk(main) if isinstance(op, array.MatmulOp)]:
        _as_contraction(op, constants, aliases)
    contractions = [op for op in walk(main) if isinstance(op, array.ContractOp)]
    for contraction in contractions:
        _as_tiles(contraction, epilogue_of(contraction, aliases), constants, machine)
    if contractions or constants.recipes:
        constants.finish()
        remove_dead_code(module)
        pack_activations(main, machine)


def _as_contraction(op: array.MatmulOp, constants: Constants, aliases: Aliases) -> None:
    target, left, right = op.form
    rank, moving = len(target.shape), right.address().axes()
    batch = max(
        (number + 1 for number in moving if number < rank - 2 and target.shape[number] != 1), default=0
    )
    shape = (*right.shape[:batch], *right.shape[-2:])
    matrices = right.through(
        shape, [*map(axis, range(batch)), *[ZERO] * (rank - 2 - batch), axis(batch), axis(batch + 1)]
    )
    if constants.elements(matrices) is None or constants.elements(target) is not None:
        return
    if dtype_of(target) == INT32:
        left, matrices = (before_conversion(each, op, aliases) or each for each in (left, matrices))
        if not all(
            np.can_cast(dtype_of(each), np.int16) and dtype_of(each).kind != "b" for each in (left, matrices)
        ):
            return
    elif dtype_of(target) not in (FLOAT32, FLOAT64) or {dtype_of(left), dtype_of(right)} != {
        dtype_of(target)
    }:
        return
    if left.strides()[-1] != 1 and left.shape[-1] != 1:
        first = op.prev_op if producer_of(target.buffer) is op else op  # a temporary follows its allocation
        left = Inserter(first or op).copy(left, dtype_of(left))
    new = Inserter(op).add(
        array.ContractOp.of(target, left, matrices, batch, None, (), Literal(dtype_of(left).type(0)))
    )
    assert new.parent is not None
    new.parent.erase_op(op)


def _as_tiles(op: array.ContractOp, epilogue: Epilogue, constants: Constants, machine: Machine) -> None:
    target, left, right, batch, by_lane, inside, padding = op.form
    before, dtype, packed = Inserter(epilogue.members[-1]), dtype_of(target), None
    side, kept = winograd_side(op, constants, machine), epilogue.outputs()
    if right is not None and by_lane:
        by_tap = right.through(
            (*right.shape[:-1], ONE, right.shape[-1]),
            [*map(axis, range(len(right.shape) - 1)), axis(len(right.shape))],
        )
        lanes = machine.vector_bytes // dtype.itemsize
        packed = packing.packed(before, constants, by_tap, batch, lanes, 1, dtype)
    elif right is not None:
        factors = addressed.factors_for(dtype_of(left), dtype_of(right), dtype, machine)
        left = packing.widened(before, left, factors.left)
        width = addressed.strip_width(estimate(target.shape[-1]), dtype, machine)
        packed = packing.packed(before, constants, right, batch, width, factors.depth, factors.right, side)
    targets = tuple(epilogue.targets[number] for number in kept)
    tiles = before.add(
        ukernel.TilesOp.of(
            targets,
            tuple(kept),
            left,
            packed,
            batch,
            by_lane,
            inside,
            padding,
            dtype.name,
            tuple(epilogue.steps),
            side,
        )
    )
    tiles.attributes[LINES] = lines_attribute(filter(None, map(source_line, epilogue.members)))
    tiles.location = op.location
    for member in epilogue.members:
        assert member.parent is not None
        member.parent.erase_op(member)
