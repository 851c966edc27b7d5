"""Outlines a loop as a part that can start and stop at any trip."""

import functools
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from xdsl.ir import Block, SSAValue

from fusile.analysis.aliasing import Aliases
from fusile.analysis.effects import effects
from fusile.analysis.liveness import Liveness, defined_in, sources_of
from fusile.analysis.structure import host_function
from fusile.cluster import trips
from fusile.cluster.frames import Frame
from fusile.cluster.outlining import program_of
from fusile.cluster.tasks import Program
from fusile.cluster.values import Memory
from fusile.dialects import array
from fusile.dialects.array import BufferType, ScalarType, dtype_of
from fusile.dialects.poly import Poly
from fusile.dialects.walking import walk
from fusile.operations import INT64
from fusile.passes.split.outlining import Boundary, WayOut, boundary_of_trips, outline
from fusile.runtime import signature as sig
from fusile.runtime.buffers import absent


class LoopPart(NamedTuple):
    boundary: Boundary
    written: tuple[SSAValue, ...]  # the arguments whose memory it may write to
    program: Program  # of a counted loop, it takes the trip at which to stop last


def boundary_of(op: array.LoopOp, liveness: Liveness) -> Boundary:
    """The client takes each exit itself, because only it can box the results."""
    boundary, inner = boundary_of_trips(op, liveness), defined_in([op])
    leaves = (each for each in walk(op) if isinstance(each, array.LeaveOp))
    ways = (
        WayOut(each, tuple({v: None for v in sources_of(each.operands) if v in inner})) for each in leaves
    )
    return boundary._replace(ways_out=(*boundary.ways_out, *ways))


def loop_part(
    op: array.LoopOp, exits: Sequence[sig.Exit], liveness: Liveness, threads: int | None
) -> LoopPart:
    boundary = boundary_of(op, liveness)
    function: Any = op
    while function.parent_op().parent_op() is not None:
        function = function.parent_op()
    aliases, writes = Aliases(function), effects(op).writes
    buffers = (each for each in boundary.arguments if isinstance(each.type, BufferType))
    written = tuple(each for each in buffers if any(aliases.may_alias(each, w.buffer) for w in writes))
    stop = Block(arg_types=[ScalarType.of(INT64)]).args
    raising = [
        replace(each, finish=functools.partial(trips.take_exit, number)) for number, each in enumerate(exits)
    ]
    module, interface = outline(boundary._replace(arguments=(*boundary.arguments, *stop)), raising, aliases)
    entry = host_function(module).body.block
    copy = next(each for each in entry.ops if isinstance(each, array.LoopOp))
    if copy.form.trips is not None:
        copy.form = copy.form._replace(trips=Poly.of(entry.args[-1]) - Poly.of(entry.args[0]))
    for check in (each for each in walk(copy) if isinstance(each, array.CheckOp) and each.form.exit < 0):
        way_out = sig.Exit((), finish=functools.partial(trips.take_exit, check.form.exit))
        check.form = check.form._replace(exit=len(interface.exits))
        interface = interface._replace(exits=(*interface.exits, way_out))
    return LoopPart(
        boundary, written, program_of(f"{module}{interface}", lambda: (module, interface), threads)
    )


def placeholder(value: SSAValue) -> Any:
    return absent(dtype_of(value)) if isinstance(value.type, BufferType) else dtype_of(value).type(0)


def written_memories(frame: Frame, part: LoopPart) -> list[Memory]:
    return list({pointer.memory: None for pointer in map(frame.item, part.written) if pointer is not None})
