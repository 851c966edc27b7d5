"""What workers run. Until one meets code that is not in its cache, it does not import the compiler."""

import functools
import math
import pickle
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from fusile.cluster.connection import require_version, task_threads
from fusile.cluster.windows import Cells, Number, Ramp, Window, mapped
from fusile.errors import Position
from fusile.library import catalog
from fusile.operations import REDUCTIONS, DType
from fusile.runtime import cache
from fusile.runtime.buffers import Buffer
from fusile.runtime.compiling import compiling
from fusile.runtime.failures import note_position, noted_position
from fusile.runtime.parts import Part, PartCode
from fusile.targets.reference import sparse, statements
from fusile.version import __version__

MAP, REDUCE, MATMUL, SCATTER, SPARSE = "map", "reduce", "matmul", "scatter", "sparse"

_code: dict[str, PartCode] = {}
_parts: dict[tuple[str, int], Part] = {}


@dataclass(frozen=True)
class Program:
    """A part as IR, which each worker compiles for its own CPU."""

    key: str
    snapshot: bytes
    threads: int | None = None  # the most that a task may take
    version: str = __version__

    def part(self, threads: int) -> Part:
        if (self.key, threads) not in _parts:
            require_version(self.version)
            with compiling():
                if (self.key, threads) not in _parts:
                    if self.key not in _code:
                        _code[self.key] = self._machine_code()
                    part = Part(threads)
                    part.add(_code[self.key])
                    _parts[self.key, threads] = part
        return _parts[self.key, threads]

    def _machine_code(self) -> PartCode:
        key = cache.key("cluster", self.key)
        if (stored := cache.read(key)) is not None:
            code: PartCode = pickle.loads(stored)
            return code
        from fusile.cluster.lowering import machine_code

        code = machine_code(self.snapshot)
        cache.write(key, pickle.dumps(code))
        return code

    def __call__(self, partitions: int, arguments: Sequence[Any]) -> list[Any]:
        """The number of the way out, and its values."""
        threads = task_threads(partitions)
        part = self.part(min(threads, self.threads or threads))
        words = [each.item() if type(each) is np.int64 else each for each in arguments]
        left = part(*words)
        if left is None:
            raise SystemError("a pipeline was given arguments that it was not compiled for")
        return left


@contextmanager
def at_line(position: Position | None) -> Iterator[None]:
    """An error reaches the client with the user's line."""
    try:
        with np.errstate(all="ignore"):
            yield
    except Exception as error:
        if position is not None and noted_position(error) is None:
            note_position(error, position)
            error.add_note(f"in a task for {position.filename}, line {position.line}")
        raise


def selected(result: Any, item: int | str | None) -> Any:
    return result if item is None else result[item] if isinstance(item, int) else getattr(result, item)


def flat(block: Any, dtype: DType, shape: tuple[int, ...]) -> Cells:
    """Machine code trusts what a Dask array says of its chunks, and nothing else has checked that."""
    if not (type(block) is np.ndarray or isinstance(block, np.generic | int | float | complex)):
        raise TypeError(f"a chunk is a {type(block).__name__}, but its Dask array announces NumPy arrays")
    if np.size(block) != math.prod(shape) or (np.ndim(block) > 1 and np.shape(block) != shape):
        raise ValueError(f"a chunk has the shape {np.shape(block)}, but its Dask array announces {shape}")
    if (found := np.result_type(block)) != dtype and not np.can_cast(found, dtype):
        raise TypeError(f"a chunk holds {found}, but its Dask array announces {dtype}")
    return Buffer.of(block, dtype).memory


@dataclass(frozen=True)
class Operand:
    """An array among a task's inputs. In its shape, None is the partition's extent number `extent`."""

    source: int | None  # which input; -1 is the shared constants, and None an array that is still blank
    item: int | str | None
    dtype: DType
    shape: tuple[int | None, ...]
    extent: int = 0

    def sized(self, extents: Sequence[int]) -> tuple[int, ...]:
        return tuple(extents[self.extent] if each is None else each for each in self.shape)

    def cells(self, inputs: Sequence[Any], extents: Sequence[int] = ()) -> Cells:
        if self.source is None:
            return np.empty(math.prod(self.sized(extents)), self.dtype)
        return flat(selected(inputs[self.source], self.item), self.dtype, self.sized(extents))


@dataclass(frozen=True)
class Pipeline:
    """All that the tasks of one pipeline have in common. Each worker gets it once."""

    program: Program
    arguments: tuple[Operand | Number | int, ...]  # an int picks one of the partition's extents
    constants: tuple[Cells, ...]
    results: tuple[Operand, ...]
    partials: int  # the first results, which travel as one tuple
    partitions: int
    position: Position | None


def run_pipeline(pipeline: Pipeline, extents: Sequence[int], *inputs: Any) -> Any:
    """A tuple of the partials, if there are any, and each split result; one such thing comes by itself."""

    def argument(each: Operand | Number | int) -> Any:
        if isinstance(each, Operand):
            return Buffer(each.cells((*inputs, pipeline.constants), extents))
        return each.value if isinstance(each, Number) else extents[each]

    with at_line(pipeline.position):
        _, *buffers = pipeline.program(pipeline.partitions, [*map(argument, pipeline.arguments)])
    results = [buffer.memory.reshape(each.sized(extents)) for buffer, each in zip(buffers, pipeline.results)]
    count = pipeline.partials
    parcels = [tuple(results[:count]), *results[count:]] if count else results
    return parcels[0] if len(parcels) == 1 else tuple(parcels)


def combine(operations: Sequence[str], *partials: Sequence[Cells]) -> tuple[Cells, ...]:
    with np.errstate(all="ignore"):
        return tuple(
            np.asarray(functools.reduce(REDUCTIONS[name], each))
            for name, each in zip(operations, zip(*partials))
        )


def perform(kind: str, form: tuple[Any, ...], cells_of: Callable[[Any], Cells]) -> None:
    """One statement, by NumPy."""

    def live(operand: Window | Ramp | Number) -> Any:
        if isinstance(operand, Ramp):
            return statements.ramp(operand.shape, np.int64(operand.offset), [*map(np.int64, operand.strides)])
        return operand.over(cells_of(operand.of)) if isinstance(operand, Window) else operand.value

    target, *rest = mapped(form, live, Window | Ramp | Number)
    if kind == MAP:
        statements.elementwise(target, rest[0], *rest[1])
    elif kind == REDUCE:
        shape = [1 if axis in rest[2] else extent for axis, extent in enumerate(form[0].shape)]
        statements.reduce(live(replace(form[0], shape=tuple(shape))), *rest)
    else:
        routines: dict[str, Any] = {
            MATMUL: statements.matmul,
            SCATTER: statements.scatter,
            SPARSE: sparse.compute,
        }
        routines[kind](target, *rest)


@dataclass(frozen=True)
class Step:
    """A statement whose windows are of numbered arrays. Its target is the next of those."""

    kind: str
    form: tuple[Any, ...]
    earlier: int | None  # the array that the target starts as
    dtype: DType
    shape: tuple[int, ...]
    position: Position | None


@dataclass(frozen=True)
class Stage:
    """The small work between two passes over the partitions."""

    operands: tuple[Operand, ...]
    constants: tuple[Cells, ...]
    steps: tuple[Step, ...]
    results: tuple[tuple[int, tuple[int, ...]], ...]


def run_stage(stage: Stage, *inputs: Any) -> tuple[Cells, ...]:
    arrays = [each.cells((*inputs, stage.constants)) for each in stage.operands]
    for step in stage.steps:
        with at_line(step.position):
            earlier = step.earlier
            arrays.append(
                np.empty(math.prod(step.shape), step.dtype) if earlier is None else arrays[earlier].copy()
            )
            perform(step.kind, step.form, arrays.__getitem__)
    return tuple(arrays[number].reshape(shape) for number, shape in stage.results)


@dataclass(frozen=True)
class Routine:
    """A library call that works along some axes of a block, which it has whole."""

    name: str
    options: str
    extras: tuple[Any, ...]
    dtype: DType
    extents: dict[int, int]  # of the result, along those axes
    in_place: bool
    position: Position | None

    def __call__(self, block: Cells) -> Cells:
        with at_line(self.position):
            shape = [self.extents.get(axis, extent) for axis, extent in enumerate(block.shape)]
            target = block.copy() if self.in_place else np.empty(shape, self.dtype)
            catalog.run(self.name, self.options, [target], [target if self.in_place else block, *self.extras])
        return target
