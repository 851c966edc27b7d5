"""Emits a host program's calls of kernels, microkernels, routines and the library."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

from xdsl.ir import Operation

from fusile.analysis.freshness import is_atomic, writes_only_fresh_memory
from fusile.analysis.structure import source_line
from fusile.analysis.work import own_work
from fusile.dialects import array, sparse, ukernel
from fusile.dialects.array import Scalar, View, dtype_of
from fusile.dialects.poly import ONE
from fusile.lowlevel.code import I32, PTR, VOID, Value
from fusile.runtime.native.structs import block_of
from fusile.runtime.signature import Status
from fusile.targets.cpu import masks, pointer_calls, products, zeros
from fusile.targets.cpu.sorting import routines as sorting
from fusile.targets.cpu.sparse.routine import arguments_of, routine_of
from fusile.targets.cpu.tiles import describing as tiles

if TYPE_CHECKING:
    from fusile.targets.cpu.host import HostEmitter

OPERATIONS = (
    array.LaunchOp,
    array.CallOp,
    ukernel.TilesOp,
    ukernel.ExecuteOp,
    sparse.ComputeOp,
    sparse.SplitOp,
)


def emit(emitter: HostEmitter, op: Operation) -> None:
    code = emitter.code
    match op:
        case array.LaunchOp() if (cleared := zeros.cleared_by(op)) is not None:
            with code.when(block_of(emitter.values[cleared.results[0]].pointer).capacity.ne(0)):
                _launch(emitter, op)
        case array.LaunchOp():
            _launch(emitter, op)
        case ukernel.TilesOp():
            emitter.spend(op.points)
            kernel, arguments = tiles.kernel_for(op)
            _leave_on_failure(
                emitter, code.call(kernel.symbol, I32, emitter.arguments(arguments), emitter.threads())
            )
        case ukernel.ExecuteOp():
            _execute(emitter, op)
        case sparse.ComputeOp() | sparse.SplitOp():
            code.call(routine_of(op, emitter.machine).symbol, VOID, emitter.arguments(arguments_of(op)))
        case array.CallOp() if pointer_calls.is_one(op.form):
            pointer_calls.emit(emitter, op.form)
        case array.CallOp() if array.is_sorting(op):
            _sort(emitter, op)
        case array.CallOp() if array.is_masking(op):
            emitter.spend(own_work(op))
            words = emitter.arguments([*op.form.targets, *op.form.operands])
            code.call(masks.routine_of(op).symbol, VOID, words, _free_threads(emitter))
        case array.CallOp():
            _call(emitter, op)


def _launch(emitter: HostEmitter, op: array.LaunchOp) -> None:
    emitter.spend(op.form.points)
    words, threads = emitter.arguments(op.form.arguments), emitter.threads()
    _leave_on_failure(
        emitter, emitter.code.call(op.form.kernel, I32, words, threads, _polled_by(emitter, op))
    )


def _execute(emitter: HostEmitter, op: ukernel.ExecuteOp) -> None:
    target, operands, _ = op.form
    emitter.spend(op.points)
    pointers = [emitter.pointer(view.buffer, view.address().origin()) for view in (*operands, target)]
    if op.lists_addresses:
        pointers[:2] = (_address_list(emitter, each) for each in operands)
    pointers = products.in_order(op, pointers[:-1], pointers[-1])
    integers = map(emitter.integer, products.integers_for(op))
    status = products.call(
        emitter.code, op.dispatch, [*pointers, *integers], emitter.allowed_threads, _polled_by(emitter, op)
    )
    if status is not None:
        _leave_on_failure(emitter, status)


def _address_list(emitter: HostEmitter, blocks: View) -> Value:
    offsets = products.block_offsets(blocks)
    addresses = emitter.code.stack(PTR, len(offsets))
    for place, offset in enumerate(offsets):
        addresses.at(place, PTR).store(emitter.pointer(blocks.buffer, offset))
    return addresses


def _sort(emitter: HostEmitter, op: array.CallOp) -> None:
    routine, items = sorting.call_of(op)
    emitter.spend(own_work(op))
    words = emitter.arguments([ONE, *items])
    words.store(_free_threads(emitter))
    _leave_on_failure(emitter, emitter.code.call(routine.symbol, I32, words))


def _call(emitter: HostEmitter, op: array.CallOp) -> None:
    def describe(items: Iterable[View | Scalar]) -> tuple[Any, ...]:
        return tuple((dtype_of(item), len(item.shape) if isinstance(item, View) else None) for item in items)

    from fusile.library import catalog

    form, (filename, line) = op.form, source_line(op) or ("", 0)
    place = (filename, emitter.source.title.partition(" ")[0], line) if line else None
    callback = catalog.Callback(
        form.routine, form.options, describe(form.targets), describe(form.operands), place
    )
    emitter.call_back(callback, emitter.arguments([*form.targets, *form.operands]))


def _free_threads(emitter: HostEmitter) -> Value:
    """The threads that a routine may use: one in a task, since the others are busy."""
    return emitter.allowed_threads if emitter.tracker.known is None else emitter.code.word(1)


def _leave_on_failure(emitter: HostEmitter, status: Value) -> None:
    """Leaves the program if a kernel or a routine has run out of memory, or was interrupted."""
    with emitter.code.when(status.ne(0), likely=False):
        emitter.boundary.fail(status.eq(Status.RAISED).select(status, Status.NO_MEMORY))
    if emitter.boundary.checkpoint is not None:  # a signal may have come while it waited for its workers
        emitter.fail_if(emitter.boundary.call.raised.ne(0), Status.RAISED)


def _polled_by(emitter: HostEmitter, op: Operation) -> Value:
    """The call for the operation to poll, or null if it must not be left half done. Null in a task."""
    may_stop = writes_only_fresh_memory(op) and not is_atomic(op)
    return emitter.tracker if may_stop else emitter.code.const(PTR, 0)
