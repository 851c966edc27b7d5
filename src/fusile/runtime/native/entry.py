"""The one function behind every `Dispatcher.entry`. Its `self` is (callee, miss, plain, variants, resume)."""

from typing import Any

from fusile.lowlevel.code import I1, I32, I64, PTR, VOID, Code, Value
from fusile.runtime.layouts import (
    BOUNDS,
    BYTES_DATA_OFFSET,
    CALLEE,
    DISJOINT,
    EXIT,
    RESTARTS,
    RUNS,
    SLOT,
    VARIANT,
)
from fusile.runtime.native import cpython as py
from fusile.runtime.native import host, sources
from fusile.runtime.native.records import Record, add_to, leave_if, null, return_if
from fusile.runtime.native.structs import CALL, ask_heap, blocks_of, make_ring
from fusile.runtime.signature import PENDING, Status

_CALLEE, _MISS, _PLAIN, _VARIANTS, _RESUME = range(5)

# What came of trying a variant. After _RETURN, a null result means that an exception is set.
_RETURN, _TRY_NEXT, _RUN_PLAIN, _RUN_FALLBACK = range(4)

_STACK_FRAME_WORDS = 256


def define(module: Any) -> None:
    for step in (_match, _run, _try_variant, _needs_numpy, _fits_arguments, _entry):
        step(module)


def _match(module: Any) -> None:
    """Reads and checks the slots. Gives 1, 0 or -1, as a guard does."""
    code = Code(module, "match", I32, [PTR] * 5, exported=False)
    pointer, callee, arguments, objects, words = code.arguments
    variant = Record(VARIANT, pointer)
    with code.range(0, variant.slot_count) as index:
        slot = Record(SLOT, variant.slots, index)
        thing = _read(slot, callee, arguments, objects)
        objects.at(index, PTR).store(thing)
        return_if(thing.eq(py.environment(code).missing) ^ slot.must_be_missing.ne(0), 0)
        with code.when(slot.twin.ne(0)):
            return_if(thing.ne(py.item(objects, slot.twin - 1)), 0)
        with code.when(slot.check.ne(0)):
            verdict = code.call_pointer(slot.check, I32, slot.pointer, thing, words)
            return_if(verdict.ne(1), verdict)
    with code.range(0, variant.disjoint_count) as index:
        pair = Record(DISJOINT, variant.disjoint, index)
        first, second = (Record(BOUNDS, words.at(offset, I64)) for offset in (pair.first, pair.second))
        return_if((first.low < second.high) & (second.low < first.high), 0)
    code.ret(1)


def _read(slot: Record, callee: Value, arguments: Value, objects: Value) -> Value:
    code, position = callee.code, slot.parent
    thing = code.variable(callee)
    with code.either(slot.read.eq(0)) as (given, derived):
        with given:
            with code.when(position.ne(CALLEE)):
                thing.set(py.item(arguments, position))
            py.incref(thing.get())
        with derived:
            thing.set(sources.read(slot, py.item(objects, position)))
            return_if(thing.get().eq(0), -1)
    return thing.get()


def _run(module: Any) -> None:
    """Runs a program whose guards have passed."""
    code = Code(module, "run", I32, [PTR] * 4, exported=False)
    pointer, objects, words, result = code.arguments
    with code.when(Record(VARIANT, pointer).writes_inputs.ne(0)):
        twins = code.call("writes_a_twin", I32, pointer, objects)
        return_if(twins.ne(0), (twins < 0).select(code.const(I32, _RETURN), _RUN_PLAIN))
    variant, call = Record(VARIANT, pointer), Record(CALL, code.stack(I64, CALL.size // 8))
    call.threads, call.thread, call.callbacks = variant.threads, host.thread_identity(code), variant.callbacks
    call.variant, call.objects, call.words = pointer, objects, words
    call.thread_state = call.raised = call.deadline = call.changed = call.heap = call.tickets = call.views = 0
    make_ring(blocks_of(call))
    results = words.at(variant.first_result, I64)
    status = code.call_pointer(variant.main, I32, call.pointer, words, results).cast("sext", I64)
    code.call("fusile_lock", VOID, call.pointer)
    add_to(variant.counts, RUNS, status.ne(Status.MISS).cast("zext", I64))
    add_to(variant.counts, RESTARTS, status.eq(Status.RESTART).cast("zext", I64))
    # A signal may have arrived after the program's last poll. A handler must still find the variables.
    is_interrupted, signal = call.raised.ne(0), [code.stack(PTR) for _ in range(3)]
    with code.when(is_interrupted):
        code.call("PyErr_Fetch", VOID, *signal)

    exit, leaves = Record(EXIT, variant.exits, status), objects.at(variant.slot_count, PTR)
    is_exit, is_boxed = (
        status.compare("<", variant.exit_count, unsigned=True),
        code.variable(code.const(I1, 0)),
    )
    with code.when(is_exit):
        is_boxed.set(code.call("box_leaves", I1, exit.pointer, results, call.pointer, leaves))
    with code.when(call.heap.ne(0)):
        is_boxed.set(is_boxed.get() & _close_heap(call))
    with code.when(call.views.ne(0)):
        code.call("close_views", VOID, call.views)
    code.call("fusile_free_blocks", VOID, call.pointer)
    with code.when(is_boxed.get()):
        result.store(code.call("finish", PTR, exit.pointer, leaves))
    with code.when(is_interrupted):
        py.decref(result.load(PTR))
        result.store(null(code))
        code.call("PyErr_Restore", VOID, *(part.load(PTR) for part in signal))
    return_if(is_exit | is_interrupted | status.eq(Status.RAISED), _RETURN)
    return_if(status.eq(Status.MISS), _TRY_NEXT)
    return_if(status.eq(Status.RESTART), _RUN_PLAIN)
    with code.when(status.eq(Status.NO_MEMORY)):
        code.call("PyErr_NoMemory", PTR)
        code.ret(_RETURN)
    py.call_python(py.environment(code).reject_status)
    code.ret(_RETURN)


def _close_heap(call: Record) -> Value:
    """Closes the call's heap, and gives whether that went well.

    An exception that was set before stays set.
    """
    code = call.pointer.code
    error = [code.stack(PTR) for _ in range(3)]
    code.call("PyErr_Fetch", VOID, *error)
    has_raised = ask_heap(call, "close")
    with code.when(error[0].load(PTR).ne(0)):
        code.call("PyErr_Restore", VOID, *(part.load(PTR) for part in error))
    return ~has_raised


def _try_variant(module: Any) -> None:
    """Checks a variant's guards and runs it, in a frame of its own.

    The frame is gone before Python takes over, since that may recurse deeply.
    """
    code = Code(module, "try_variant", I32, [PTR] * 4, exported=False)
    pointer, callee, arguments, result = code.arguments
    variant = Record(VARIANT, pointer)
    frame = code.variable(code.stack(I64, _STACK_FRAME_WORDS))
    is_on_heap = variant.frame_bytes > 8 * _STACK_FRAME_WORDS
    with code.when(is_on_heap):
        frame.set(code.call("malloc", PTR, variant.frame_bytes))
        with code.when(frame.get().eq(0)):
            code.call("PyErr_NoMemory", PTR)
            code.ret(_RETURN)
    objects = code.call("memset", PTR, frame.get(), code.const(I32, 0), variant.frame_bytes).at(1, PTR)
    words = objects.at(variant.object_count, PTR)

    verdict = code.call("match", I32, pointer, callee, arguments, objects, words)
    outcome = code.variable((verdict < 0).select(code.const(I32, _RETURN), _TRY_NEXT))
    with code.when(verdict > 0):
        outcome.set(_RUN_FALLBACK)
        with code.when(variant.fallback.eq(0)):
            outcome.set(code.call("run", I32, pointer, objects, words, result))

    with code.range(PENDING, variant.object_count) as index:
        py.decref(py.item(objects, index))
    with code.when(is_on_heap):
        code.call("free", VOID, frame.get())
    code.ret(outcome.get())


def _needs_numpy(module: Any) -> None:
    """Whether `np.errstate` rules out compiled code, or -1 on an error.

    A state is immutable, so the verdicts on the last ones are kept by their identity.
    """
    code = Code(module, "needs_numpy", I32, [], exported=False)
    numpy, value = py.environment(code), code.variable(null(code))
    return_if(code.call("PyContextVar_Get", I32, numpy.error_state, null(code), value.address) < 0, -1)
    py.decref(value.get())  # the context holds it
    for verdict in (0, 1):
        return_if(value.get().eq(py.item(py.list_items(numpy.judged_error_states), verdict)), verdict)
    code.ret(py.ask_python(numpy.judge_error_state))


def _fits_arguments(module: Any) -> None:
    code = Code(module, "fits_arguments", I1, [PTR, I64, PTR], exported=False)
    pointer, positional, keywords = code.arguments
    variant = Record(VARIANT, pointer)
    return_if(positional.ne(variant.positional), 0)
    count = py.length(variant.keywords)
    return_if(keywords.eq(0), count.eq(0))
    return_if(py.length(keywords).ne(count), 0)
    with code.range(0, count) as index:
        names = (py.item(py.tuple_items(side), index) for side in (keywords, variant.keywords))
        return_if(code.call("PyUnicode_Compare", I32, *names).ne(0), 0)
    code.ret(1)


def _resumed(result: Value, resume: Value) -> Value:
    """The call's result, after Python has finished whatever the program has left undone."""
    return_if(result.eq(0), 0)
    return_if(~py.is_one_of(py.type_of(result), "suspension"), result)
    finished = py.call_python(resume, result)
    py.decref(result)
    return finished


def _entry(module: Any) -> None:
    code = Code(module, "entry", PTR, [PTR, PTR, I64, PTR])
    owner, arguments, positional, keywords = code.arguments
    state, hand_over = py.tuple_items(owner), code.block()
    successor, result = code.variable(py.item(state, _PLAIN)), code.variable(null(code))
    needs_numpy = code.call("needs_numpy", I32)
    return_if(needs_numpy < 0, 0)
    leave_if(needs_numpy > 0, hand_over)

    # The list may grow, and its items move, whenever Python code runs.
    variants, index = py.item(state, _VARIANTS), code.variable(code.word(0))
    with code.forever() as exhausted:
        leave_if(index.get() >= py.length(variants), exhausted)
        variant = py.item(py.tuple_items(py.item(py.list_items(variants), index.get())), 0).at(
            BYTES_DATA_OFFSET
        )
        index.set(index.get() + 1)
        with code.when(code.call("fits_arguments", I1, variant, positional, keywords)):
            outcome = code.call(
                "try_variant", I32, variant, py.item(state, _CALLEE), arguments, result.address
            )
            with code.when(outcome.eq(_RETURN)):
                code.ret(_resumed(result.get(), py.item(state, _RESUME)))
            leave_if(outcome.eq(_RUN_PLAIN), hand_over)
            with code.when(outcome.eq(_RUN_FALLBACK)):
                successor.set(Record(VARIANT, variant).fallback)
                code.jump(hand_over)
    successor.set(py.item(state, _MISS))

    code.continue_at(hand_over)
    code.ret(code.call("PyObject_Vectorcall", PTR, successor.get(), arguments, positional, keywords))
