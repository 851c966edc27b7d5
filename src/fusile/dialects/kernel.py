"""Builds and reads the upstream operations that kernels are made of.

A kernel is a `func.func` of pointers, sizes and scalars. It gives each pointer a shape with
`memref.reinterpret_cast`, keeps intermediates in `memref.alloca`, and computes with `linalg.generic`
and `linalg.fill`, whose indexing maps only permute and drop axes. Two of its memrefs never overlap if
either is written.
"""

from __future__ import annotations

import functools
import struct
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias, TypeVar

import numpy as np
from xdsl.dialects import func, memref
from xdsl.dialects.builtin import (
    DYNAMIC_INDEX,
    AffineMapAttr,
    ArrayAttr,
    DenseArrayBase,
    MemRefType,
    ModuleOp,
    NoneAttr,
    StridedLayoutAttr,
    StringAttr,
    i32,
    i64,
)
from xdsl.dialects.linalg import ops as linalg
from xdsl.dialects.linalg.attrs import IteratorType, IteratorTypeAttr
from xdsl.ir import Attribute, Block, Operation, Region, SSAValue
from xdsl.ir.affine import AffineDimExpr, AffineExpr, AffineMap

from fusile.dialects import scalar, upstream
from fusile.dialects.scalar import INDEX, Meaning
from fusile.operations import REDUCTIONS, DType

Size: TypeAlias = int | SSAValue
Axes: TypeAlias = tuple[int, ...]  # for each dimension of an operand, the loop axis that indexes it
Op = TypeVar("Op", bound=Operation)

LIKELY_SIZES = "fusile.likely_sizes"  # on a kernel: a rough size for each argument that is an extent
LIKELY_UNIT = 1  # there, for a stride that is 1 unless its operand turns out to be broadcast
LANES, UNROLL = "fusile.lanes", "fusile.unroll"  # on the `scf.for` that steps by vectors
JAM = "fusile.jam"  # on the `scf.for` just outside it: how many of its trips share one vector loop
FINER = "fusile.finer"  # on the `arith.minsi` of a tile's usual size and a smaller one that gives more tiles
COMBINERS = "fusile.combiners"  # on an `scf.for`: how each carried value folds, in any grouping

# The kinds of `vector.reduction`; where there are three, for floats, signed and unsigned integers.
REDUCTION_KINDS: dict[str, str | tuple[str, str, str]] = {
    "add": "add",
    "multiply": "mul",
    "reduce_maximum": ("maximumf", "maxsi", "maxui"),
    "reduce_minimum": ("minimumf", "minsi", "minui"),
    "fmax": ("maxnumf", "maxsi", "maxui"),
    "fmin": ("minnumf", "minsi", "minui"),
    "bitwise_or": "or",
    "bitwise_and": "and",
    "bitwise_xor": "xor",
    "logical_or": "or",
    "logical_and": "and",
}


def reduction_of(kind: str, dtype: DType) -> tuple[str, DType]:
    """The operation and the dtype that a kind of `vector.reduction` means."""
    name = next(
        name
        for name, kinds in REDUCTION_KINDS.items()
        if kind in ([kinds] if isinstance(kinds, str) else kinds)
    )
    return name, np.dtype(f"u{dtype.itemsize}") if kind.endswith("ui") and dtype.kind == "i" else dtype


def kernels_of(module: ModuleOp) -> list[func.FuncOp]:
    functions = (op for op in module.ops if isinstance(op, func.FuncOp))
    return [op for op in functions if op.sym_name.data != "main" and not op.is_declaration]


@functools.lru_cache(maxsize=512)
def integers(*values: int) -> DenseArrayBase[Any]:
    return DenseArrayBase.from_list(i64, values)


@functools.cache
def segments(*counts: int) -> dict[str, Attribute]:
    return {"operandSegmentSizes": DenseArrayBase.from_list(i32, counts)}


@functools.cache
def axes_map(rank: int, axes: Axes) -> AffineMapAttr:
    return AffineMapAttr(AffineMap(rank, 0, tuple(map(AffineExpr.dimension, axes))))


@functools.lru_cache(maxsize=512)
def memref_type(
    dtype: DType, shape: tuple[int, ...], strides: tuple[int, ...] | None = None, offset: int | None = 0
) -> Any:
    if strides is None:
        return MemRefType(scalar.type_of(dtype), shape)
    layout = StridedLayoutAttr([None if stride == DYNAMIC_INDEX else stride for stride in strides], offset)
    return MemRefType(scalar.type_of(dtype), shape, layout)


def _static(sizes: Sequence[Size]) -> tuple[int, ...]:
    return tuple(size if isinstance(size, int) else DYNAMIC_INDEX for size in sizes)


@functools.lru_cache(maxsize=512)
def _unpacked(data: bytes) -> tuple[int, ...]:
    return struct.unpack(f"<{len(data) // 8}q", data)


def _words(attribute: DenseArrayBase[Any]) -> tuple[int, ...]:
    """As `get_values`, which is slow, for an array of `i64`."""
    return _unpacked(attribute.data.data)


def _mixed(static: Sequence[int], dynamic: Sequence[SSAValue]) -> list[Size]:
    values = iter(dynamic)
    return [next(values) if size == DYNAMIC_INDEX else size for size in static]


def window_of(op: memref.SubviewOp | memref.ReinterpretCastOp) -> tuple[list[Size], list[Size], list[Size]]:
    """The offsets, sizes and strides."""
    dynamic = iter(op.operands[1:])  # in this order, after the source
    offsets, sizes, strides = (
        [next(dynamic) if each == DYNAMIC_INDEX else each for each in _words(static)]
        for static in (op.static_offsets, op.static_sizes, op.static_strides)
    )
    return offsets, sizes, strides


def kept_dimensions(op: memref.SubviewOp) -> list[int]:
    """A subview may drop dimensions of size one."""
    sizes = _words(op.static_sizes)
    units = [dimension for dimension, size in enumerate(sizes) if size == 1]
    dropped = units[: len(sizes) - len(op.result.type.shape.data)]
    return [dimension for dimension in range(len(sizes)) if dimension not in dropped]


def sizes_of(buffer: SSAValue) -> list[Size]:
    op, kind = buffer.owner, buffer.type
    assert isinstance(kind, MemRefType)
    if isinstance(op, memref.SubviewOp):
        sizes = window_of(op)[1]
        return [sizes[dimension] for dimension in kept_dimensions(op)]
    if isinstance(op, memref.ReinterpretCastOp):
        return window_of(op)[1]
    if isinstance(op, memref.ExpandShapeOp):
        return _mixed(op.static_output_shape.get_values(), op.output_shape)
    if isinstance(op, memref.AllocaOp):
        return _mixed(kind.get_shape(), op.dynamic_sizes)
    if DYNAMIC_INDEX in kind.get_shape():
        raise ValueError("a memref of dynamic shape must come from reinterpret_cast, alloca or subview")
    return list(kind.get_shape())


def static_strides(buffer: SSAValue) -> list[int]:
    """DYNAMIC_INDEX where the type does not say."""
    kind = buffer.type
    assert isinstance(kind, MemRefType)
    if isinstance(kind.layout, StridedLayoutAttr):
        return [DYNAMIC_INDEX if isinstance(each, NoneAttr) else each.data for each in kind.layout.strides]
    strides, stride = list[int](), 1
    for size in reversed(kind.get_shape()):
        strides.insert(0, stride)
        stride = DYNAMIC_INDEX if DYNAMIC_INDEX in (size, stride) else stride * size
    return strides


def known_strides(buffer: SSAValue) -> list[int | None]:
    """The constant strides, with None for the others. Unlike a type, it has zero and negative ones too."""
    op = buffer.owner
    if isinstance(op, memref.ReinterpretCastOp):
        values = [each if isinstance(each, int) else scalar.constant_value(each) for each in window_of(op)[2]]
        return [None if value is None else int(value) for value in values]
    if isinstance(op, memref.SubviewOp) and set(_words(op.static_strides)) <= {1}:
        strides = known_strides(op.source)
        return [strides[dimension] for dimension in kept_dimensions(op)]
    return [None if stride == DYNAMIC_INDEX else stride for stride in static_strides(buffer)]


def groups_of(op: memref.ExpandShapeOp) -> list[list[int]]:
    """The new dimensions that each old one becomes."""
    return [[each.value.data for each in group] for group in op.reassociation]


class Writer:
    """Adds operations to a block: before a given one, or else at its end."""

    def __init__(self, block: Block, before: Operation | None = None) -> None:
        self.block, self.before = block, before

    @staticmethod
    def at(op: Operation) -> Writer:
        assert op.parent is not None
        return Writer(op.parent, op)

    @staticmethod
    def after(op: Operation) -> Writer:
        assert op.parent is not None
        return Writer(op.parent, op.next_op)

    def add(self, op: Op) -> Op:
        if self.before is None:
            self.block.add_op(op)
        else:
            self.block.insert_op_before(op, self.before)
        return op

    def value(
        self,
        kind: type[Operation],
        operands: Sequence[SSAValue],
        result: Attribute,
        /,
        **properties: Attribute,
    ) -> SSAValue:
        return self.add(kind.create(operands=operands, result_types=[result], properties=properties)).results[
            0
        ]

    def index(self, size: Size) -> SSAValue:
        return self.add(scalar.index_constant(size)).results[0] if isinstance(size, int) else size

    def arithmetic(self, kind: type[Operation], left: Size, right: Size) -> SSAValue:
        return self.value(kind, [self.index(left), self.index(right)], INDEX)

    def constant(self, value: np.generic) -> SSAValue:
        return [self.add(op) for op in scalar.constant(value)][-1].results[0]

    def apply(self, meaning: Meaning, operands: Sequence[SSAValue], lanes: int = 1) -> SSAValue:
        return self.add(scalar.spell(meaning, operands, lanes)).results[0]

    def _window(
        self, kind: type[Operation], source: SSAValue, result: Attribute, *lists: Sequence[Size]
    ) -> SSAValue:
        dynamic = [[size for size in sizes if not isinstance(size, int)] for sizes in lists]
        names = ("static_offsets", "static_sizes", "static_strides")
        properties = {name: integers(*_static(sizes)) for name, sizes in zip(names, lists)}
        operands = [source, *(value for values in dynamic for value in values)]
        return self.value(kind, operands, result, **properties, **segments(1, *map(len, dynamic)))

    def shaped(self, pointer: SSAValue, sizes: Sequence[Size], strides: Sequence[Size]) -> SSAValue:
        kind = memref_type(scalar.dtype_of(pointer.type), _static(sizes), _static(strides))
        return self._window(memref.ReinterpretCastOp, pointer, kind, [0], sizes, strides)

    def slice(
        self,
        source: SSAValue,
        dimension: int,
        offset: Size,
        size: Size,
        *,
        step: Size = 1,
        drop: bool = False,
    ) -> SSAValue:
        """A subview that narrows one dimension; with `drop`, to one position that is no longer indexed."""
        sizes, strides = sizes_of(source), static_strides(source)
        offsets: list[Size] = [0] * len(sizes)
        offsets[dimension], sizes[dimension] = self.index(offset), size
        steps = [step if each == dimension else 1 for each in range(len(sizes))]
        strides[dimension] = strides[dimension] if step == 1 else DYNAMIC_INDEX
        kept = [each for each in range(len(sizes)) if not (drop and each == dimension)]
        kind = memref_type(
            scalar.dtype_of(source.type),
            _static([sizes[k] for k in kept]),
            tuple(strides[k] for k in kept),
            None,
        )
        return self._window(memref.SubviewOp, source, kind, offsets, sizes, steps)

    def scratch(self, dtype: DType, sizes: Sequence[Size]) -> SSAValue:
        dynamic = [size for size in sizes if not isinstance(size, int)]
        return self.value(
            memref.AllocaOp, dynamic, memref_type(dtype, _static(sizes)), **segments(len(dynamic), 0)
        )

    def fill(self, value: SSAValue, target: SSAValue) -> Operation:
        body = Block(arg_types=[value.type] * 2)
        body.add_op(linalg.YieldOp.create(operands=body.args[:1]))
        return self.add(
            upstream.FillOp.create(
                operands=[value, target], properties=segments(1, 1), regions=[Region(body)]
            )
        )

    def copy(self, source: tuple[SSAValue, Axes], target: tuple[SSAValue, Axes]) -> linalg.GenericOp:
        body = Block(arg_types=[scalar.type_of(scalar.dtype_of(source[0].type))] * 2)
        body.add_op(linalg.YieldOp(body.args[0]))
        return self.generic([source], [target], [False] * len(source[1]), body)

    def generic(
        self,
        inputs: Sequence[tuple[SSAValue, Axes]],
        outputs: Sequence[tuple[SSAValue, Axes]],
        reduced: Sequence[bool],
        body: Block,
    ) -> linalg.GenericOp:
        operands = [*inputs, *outputs]
        properties = {
            "indexing_maps": ArrayAttr(axes_map(len(reduced), axes) for _, axes in operands),
            "iterator_types": _iterators(tuple(reduced)),
            **segments(len(inputs), len(outputs)),
        }
        return self.add(
            linalg.GenericOp.create(
                operands=[each for each, _ in operands], properties=properties, regions=[Region(body)]
            )
        )


@functools.cache
def _iterators(reduced: tuple[bool, ...]) -> Attribute:
    return ArrayAttr(
        IteratorTypeAttr(IteratorType.REDUCTION if each else IteratorType.PARALLEL) for each in reduced
    )


@dataclass
class Structured:
    """A `linalg.generic` or a `linalg.fill`, seen as a loop nest."""

    op: linalg.GenericOp | linalg.FillOp
    maps: list[Axes]
    reduced: list[bool]
    first_output: int

    @staticmethod
    def of(op: Operation) -> Structured | None:
        if not op.regions:
            return None
        if isinstance(op, linalg.FillOp):
            rank = len(sizes_of(op.operands[1]))
            return Structured(op, [(), tuple(range(rank))], [False] * rank, 1)
        if not isinstance(op, linalg.GenericOp):
            return None
        results = [each.data.results for each in op.indexing_maps]
        if not all(isinstance(result, AffineDimExpr) for row in results for result in row):
            raise ValueError("indexing maps may only permute and drop axes")
        maps = [
            tuple(result.position for result in row if isinstance(result, AffineDimExpr)) for row in results
        ]
        return Structured(
            op, maps, [each.data != IteratorType.PARALLEL for each in op.iterator_types], len(op.inputs)
        )

    @property
    def rank(self) -> int:
        return len(self.reduced)

    @property
    def body(self) -> Block:
        return self.op.regions[0].block

    @property
    def outputs(self) -> range:
        return range(self.first_output, len(self.maps))

    @property
    def accumulators(self) -> list[int]:
        """The outputs that do not move along the reduced axes."""
        return [place for place in self.outputs if len(self.maps[place]) < self.rank]

    @property
    def is_ordered(self) -> bool:
        """It stores at computed addresses, so it must visit its points one by one."""
        return any(isinstance(op, memref.StoreOp) for op in self.body.ops)

    @property
    def has_loops(self) -> bool:
        """Its body walks the entries of a sparse row, so it cannot be vectorised."""
        return any(op.regions for op in self.body.ops)

    @property
    def routine(self) -> str | None:
        """The microkernel that can compute it, as long as tiles take whole rows."""
        name = self.op.properties.get("library_call")
        return name.data if isinstance(name, StringAttr) else None

    def extent(self, axis: int) -> Size:
        operand, axes = next(pair for pair in zip(self.op.operands, self.maps) if axis in pair[1])
        return sizes_of(operand)[axes.index(axis)]

    def combiner(self, place: int) -> tuple[Meaning, Operation]:
        """The operation that folds a new value into this accumulator."""
        terminator = self.body.last_op
        assert terminator is not None
        op = terminator.operands[place - self.first_output].owner
        meaning = scalar.meaning_of(op) if isinstance(op, Operation) else None
        if (
            not isinstance(op, Operation)
            or not meaning
            or meaning.name not in REDUCTIONS
            or self.body.args[place] not in op.operands
        ):
            raise ValueError("a reduction must yield its accumulator combined with one value")
        return meaning, op

    def initialiser(self, place: int) -> linalg.FillOp | None:
        """The fill that sets this accumulator, if nothing else uses the buffer before this operation."""
        buffer, earlier = self.op.operands[place], self.op.prev_op
        users = {
            self.op.parent.find_ancestor_op_in_block(use.operation) for use in buffer.uses if self.op.parent
        }
        while earlier is not None and earlier not in users:
            earlier = earlier.prev_op
        return earlier if isinstance(earlier, linalg.FillOp) else None
