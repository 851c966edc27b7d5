"""A call's Dask arrays: as stand-ins for the tracer, and as memories for the program."""

import functools
import math
import types
from typing import Any, NamedTuple

import dask
import dask.array as da
import numpy as np
import scipy.sparse
from numpy.lib.array_utils import byte_bounds
from numpy.lib.stride_tricks import as_strided

from fusile.cluster import arrays
from fusile.cluster.detecting import is_dask_array
from fusile.cluster.frames import Pointer
from fusile.cluster.session import Session
from fusile.cluster.values import SMALL, Memory, Rows, Split, Value
from fusile.cluster.workers import partitions
from fusile.operations import DType
from fusile.runtime import matching, system

_MOST_SURVEYS = 16
_surveys: dict[str, Any] = {}


def _hollow(shape: tuple[int, ...], dtype: DType) -> Any:
    """An ndarray whose pages are never provided, since nothing reads or writes them."""
    pages, address = system.unused_pages(max(1, math.prod(shape) * dtype.itemsize))
    interface = {"version": 3, "typestr": f"V{dtype.itemsize}", "shape": shape, "data": (address, False)}
    return np.asarray(types.SimpleNamespace(__array_interface__=interface, pages=pages)).view(dtype)


def _survey(array: Any) -> Any:
    """The size of each chunk. That takes a pass, so it is remembered under the array's name."""
    if array.name not in _surveys:
        found = np.empty(array.numblocks, object)
        found.flat[:] = dask.compute(*map(dask.delayed(partitions.survey), array.to_delayed().flat))
        _surveys[array.name] = found
        for stale in list(_surveys)[:-_MOST_SURVEYS]:
            del _surveys[stale]
    return _surveys[array.name]


def _measured(array: Any) -> Any:
    """The array with known chunks."""
    surveys = _survey(array)
    chunks = tuple(
        tuple(each.shape[axis] for each in np.moveaxis(surveys, axis, 0).reshape(count, -1)[:, 0])
        for axis, count in enumerate(array.numblocks)
    )
    return da.Array(array.dask, array.name, chunks, meta=array._meta)


class _Input(NamedTuple):
    original: Any  # the Dask array that a write must reach
    stand_in: Any
    contents: Any  # a Dask array with known chunks, or a `Value`


class Inputs:
    """Of one call. `seen_as` is for `matching.SEEN_AS`."""

    def __init__(self) -> None:
        self._stand_ins: dict[int, tuple[Any, Any]] = {}
        self._inputs: dict[int, _Input] = {}  # by their stand-ins

    def seen_as(self, thing: Any) -> Any:
        if not is_dask_array(thing):
            return thing
        if id(thing) not in self._stand_ins:
            self._stand_ins[id(thing)] = thing, self._stand_in(thing)
        return self._stand_ins[id(thing)][1]

    def original(self, seen: Any) -> Any:
        return next((thing for thing, stand_in in self._stand_ins.values() if stand_in is seen), seen)

    def _stand_in(self, array: Any) -> Any:
        meta = array._meta
        if array.dtype not in matching.DTYPES and not matching.is_bfloat16(array.dtype):
            return array
        if isinstance(meta, scipy.sparse.csr_array | scipy.sparse.csr_matrix) and array.ndim == 2:
            return self._sparse(array)
        if type(meta) is not np.ndarray and not isinstance(meta, np.generic):
            return array
        known = _measured(array) if math.isnan(array.size) else array.copy()
        if matching.is_bfloat16(array.dtype):
            known = known.view(np.uint16)
        return self._add(array, known.shape, array.dtype, known)

    def _add(self, original: Any, shape: tuple[int, ...], dtype: DType, contents: Any) -> Any:
        stand_in = _hollow(shape, dtype)
        self._inputs[id(stand_in)] = _Input(original, stand_in, contents)
        return stand_in

    def _sparse(self, array: Any) -> Any:
        known = _measured(array)
        entries = [sum(each.entries for each in row) for row in _survey(array)]
        filled = np.flatnonzero(known.chunks[0]).tolist()
        if min(known.shape[0], sum(entries)) < 2:  # there is nothing to split
            return array.compute()
        rows = Rows(tuple(known.chunks[0][number] for number in filled))
        cut = Rows(tuple(entries[number] for number in filled), rows)
        index = np.dtype(np.int32 if max(cut.total, *known.shape) < 2**31 else np.int64)
        tidy = functools.partial(partitions.tidied, columns=known.shape[1], dtype=array.dtype, index=index)
        meta = type(array._meta)((0, 0), dtype=array.dtype)
        tidied = da.blockwise(tidy, "i", known, "ij", concatenate=False, meta=np.empty(0, object)).blocks[
            filled
        ]
        blocks = arrays.blocks_of(tidied)

        def field(name: str, dtype: DType, rows: Rows) -> Value:
            return Value(dtype, (rows.total,), Split(0, rows), blocks=blocks._replace(item=name))

        ends = Rows((*rows.counts[:-1], rows.counts[-1] + 1))
        joined = functools.partial(partitions.global_offsets, starts=cut.starts)
        indptr = arrays.arranged(
            tidied.map_blocks(joined, chunks=(ends.counts,), meta=np.empty(0, index)), Split(0, ends)
        )
        indptr.offsets = field("indptr", index, Rows(tuple(count + 1 for count in rows.counts), rows, True))
        meta._shape = known.shape
        setattr(meta, matching.VOUCHED, True)
        for name, value in (
            ("data", field("data", array.dtype, cut)),
            ("indices", field("indices", index, cut)),
            ("indptr", indptr),
        ):
            setattr(meta, name, self._add(None, value.shape, value.dtype, value))
        return meta


class Bound:
    """The memories of a call's arrays."""

    def __init__(self, inputs: Inputs, session: Session) -> None:
        self._inputs, self._session = inputs._inputs, session
        self._pointers: dict[int, Pointer] = {}
        self._originals: dict[Memory, Any] = {}
        # The largest comes first, so that arrays of its height are cut where it is.
        for each in sorted(self._inputs.values(), key=lambda each: -each.stand_in.nbytes):
            self._add(each)

    def _add(self, given: _Input) -> None:
        session, value = self._session, given.contents
        if not isinstance(value, Value):
            totals = session.partitionings
            is_operand = bool(totals) and value.nbytes <= SMALL and totals.keys().isdisjoint(value.shape)
            value = arrays.adopted(value, replicated=is_operand)
        elif value.split and value.split.rows.of:
            session.partitionings.setdefault(value.split.rows.family.total, value.split.rows.family)
        memory = session.holding(value)
        self._pointers[id(given.stand_in)], self._originals[memory] = Pointer(memory), given.original

    def pointer(self, seen: Any, dtype: DType, name: str | None) -> Pointer:
        if id(seen) not in self._pointers:
            self._pointers[id(seen)] = self._local(seen, seen.view(dtype))
        memory = self._pointers[id(seen)].memory
        memory.name, memory.is_argument = name, True
        if memory.value is not None:
            (memory.value.offsets or memory.value).name = name
        return self._pointers[id(seen)]

    def _local(self, original: Any, array: Any) -> Pointer:
        """The memory that an ndarray spans."""
        low, high = byte_bounds(array) if array.size else (array.ctypes.data,) * 2
        ascending = array[(*(slice(None, None, -1 if stride < 0 else 1) for stride in array.strides), ...)]
        span = as_strided(ascending, ((high - low) // array.itemsize,), (array.itemsize,))
        shape = array.shape if array.flags.c_contiguous else span.shape
        cells = span if self._session.cluster else span.copy()
        memory = self._session.memory(array.dtype, shape, cells=cells, is_visible=True)
        self._originals[memory] = original
        return Pointer(memory, array.ctypes.data - low)

    def original(self, memory: Memory) -> Any:
        """The caller's object, if the memory is an input's."""
        return self._originals.get(memory)

    def changed(self) -> dict[Memory, Any]:
        """The Dask arrays that the program has written to."""
        return {
            each: given for each, given in self._originals.items() if each.is_written and not each.is_visible
        }
