"""What a running program may ask of its own frame: to hand values to Python, and to take some back.

Each function takes the GIL and keeps it, since the next callout is seldom far away.
"""

from typing import Any

from fusile.lowlevel.code import F64, I1, I32, I64, PTR, VOID, Code, Value
from fusile.runtime.layouts import CALLOUTS, EXIT, LEAF, RECHECK, SLOT, VARIANT
from fusile.runtime.native import cpython as py
from fusile.runtime.native import sources
from fusile.runtime.native.records import Record, add_to, as_word, null, return_if
from fusile.runtime.native.structs import ARRAY_RESULT, CALL, ask_heap, block_of
from fusile.runtime.signature import PENDING


def define(module: Any) -> None:
    for step in (_recheck, _take_exit, _call_out, _probe, _catch):
        step(module)


def _locked(code: Code) -> tuple[Record, Record]:
    call = Record(CALL, code.arguments[0])
    with code.when(call.thread_state.ne(0)):
        code.call("fusile_lock", VOID, call.pointer)
        call.deadline = 0  # so that a poll soon lets go of it again
    return call, Record(VARIANT, call.variant)


def _set_pending(call: Record, thing: Value) -> None:
    earlier = py.item(call.objects, PENDING)
    call.objects.at(PENDING, PTR).store(thing)
    py.decref(earlier)


def _recheck(module: Any) -> None:
    """Sets `changed` unless every slot is as it was on entry."""
    code = Code(module, "recheck", VOID, [PTR])
    call, variant = _locked(code)
    objects, words, spare = call.objects, call.words, call.words.at(variant.first_spare, I64)

    def give_up_if(condition: Value) -> None:
        with code.when(condition):
            code.call("PyErr_Clear", VOID)
            call.changed = 1
            code.ret()

    give_up_if(code.call("needs_numpy", I32).ne(0))
    with code.range(0, variant.recheck_count) as index:
        row = Record(RECHECK, variant.rechecks, index)
        slot, old = Record(SLOT, variant.slots, row.slot), py.item(objects, row.slot)
        with code.when(row.reads.ne(0)):
            new = sources.read(slot, py.item(objects, slot.parent))
            give_up_if(new.eq(0))
            is_same = code.variable(new.eq(old))
            kind = py.type_of(new)
            with code.when(new.ne(old) & kind.eq(py.type_of(old)) & py.is_one_of(kind, "method", "int")):
                verdict = code.call("PyObject_RichCompareBool", I32, new, old, code.const(I32, py.EQUAL))
                is_same.set(verdict.eq(1))  # reading such an attribute makes a new object
            py.decref(new)
            give_up_if(~is_same.get())
        with code.when(row.checks.ne(0)):
            give_up_if(code.call_pointer(slot.check, I32, slot.pointer, old, spare).ne(1))
            with code.range(slot.first_word, slot.first_word + row.word_count) as place:
                give_up_if(py.word(spare, place).ne(py.word(words, place)))
    code.ret()


def _take_exit(module: Any) -> None:
    """Finishes an exit from the result words, and keeps what that gives as pending. Non-zero if it raised."""
    code = Code(module, "take_exit", I32, [PTR, I64])
    call, variant = _locked(code)
    return_if(call.raised.ne(0), 1)
    exit, results = Record(EXIT, variant.exits, code.arguments[1]), call.words.at(variant.first_result, I64)
    leaves, result = call.objects.at(variant.slot_count, PTR), code.variable(null(code))
    is_boxed = code.call("box_leaves", I1, exit.pointer, results, call.pointer, leaves)
    with code.when(is_boxed), code.when(~ask_heap(call, "settle")):
        result.set(code.call("finish", PTR, exit.pointer, leaves))
    with code.range(0, exit.leaf_count) as index:
        leaf, boxed = Record(LEAF, exit.leaves, index), py.item(leaves, index)
        with code.when(leaf.is_array.ne(0) & boxed.ne(0) & boxed.ne(py.environment(code).none)):
            _note_reshaping(call, leaf, Record(py.ARRAY, boxed), results.at(leaf.first_word, I64))
        leaves.at(index, PTR).store(null(code))
        py.decref(boxed)
    _set_pending(call, result.get())
    call.raised = result.get().eq(0).cast("zext", I64)
    code.ret(result.get().eq(0).cast("zext", I32))


def _note_reshaping(call: Record, leaf: Record, array: Record, words: Value) -> None:
    """Sets `changed` if Python has resized an array of ours, or assigned its shape, dtype or flags."""
    code, given = words.code, Record(ARRAY_RESULT, words)
    is_input = given.whole.eq(1) & (given.owner & 1).ne(0)  # which its guard tests again
    is_locked = leaf.writeable.ne(0) & ~is_input & (array.flags & py.WRITEABLE).eq(0)
    is_other = array.rank.cast("zext", I64).ne(leaf.rank) | array.data.ne(given.data) | is_locked
    scalar_types = (Record(py.DTYPE, dtype).scalar_type for dtype in (array.dtype, leaf.value))
    with code.either(is_other | Value.ne(*scalar_types)) as (changed, alike):
        with changed:
            call.changed = 1
        with alike, code.range(0, leaf.rank) as axis:
            call.changed |= (
                py.word(array.shape, axis).ne(py.word(given.address("shape"), axis)).cast("zext", I64)
            )


def _call_out(module: Any) -> None:
    """`take_exit`, where the exit runs a statement. Gives whether that answered True, or -1 if it raised."""
    code = Code(module, "call_out", I32, [PTR, I64])
    return_if(code.call("take_exit", I32, *code.arguments).ne(0), -1)
    call = Record(CALL, code.arguments[0])
    add_to(Record(VARIANT, call.variant).counts, code.arguments[1] + CALLOUTS)
    code.call("recheck", VOID, call.pointer)
    code.ret(py.item(call.objects, PENDING).eq(py.environment(code).true).cast("zext", I32))


def _probe(module: Any) -> None:
    """Reads a source now. If it passes its guard, gives 1 and leaves its words in the results.

    An array passes only if nothing else can reach its memory, so that it aliases nothing. Its owner, a
    block that holds a reference to it, follows its words. Nor may anything else have a NaN, which is
    taken by value and so loses its identity.
    """
    code = Code(module, "probe", I32, [PTR, I64])
    call, variant = _locked(code)
    slot, results = Record(SLOT, variant.probes, code.arguments[1]), call.words.at(variant.first_result, I64)
    thing, passes = sources.read(slot, py.item(call.objects, slot.parent)), code.variable(code.const(I1, 0))
    with code.when(thing.ne(0)):
        passes.set(code.call_pointer(slot.check, I32, slot.pointer, thing, results).eq(1))

    def is_alone() -> Value:
        return Record(py.OBJECT, thing).references.eq(2)  # its source's, and ours

    with code.when(passes.get()), code.when(~is_alone() & results.load(F64).ne(results.load(F64))):
        passes.set(
            code.call("PyType_IsSubtype", I32, py.type_of(thing), py.environment(code).float_type).eq(0)
        )
    with code.when(passes.get() & py.is_one_of(py.type_of(thing), "array")):
        passes.set(is_alone() & (Record(py.ARRAY, thing).flags & py.OWNS_DATA).ne(0))
        with code.when(passes.get()):
            owner = code.call("fusile_alloc", PTR, call.pointer, code.word(0))
            passes.set(owner.ne(0))
            with code.when(passes.get()):
                block = block_of(owner)
                block.array, block.is_flat = py.incref(thing), 0
                results.at(slot.first_bound, I64).store(as_word(owner))
    py.decref(thing)
    with code.when(~passes.get()):
        code.call("PyErr_Clear", VOID)
    code.ret(passes.get().cast("zext", I32))


def _catch(module: Any) -> None:
    """Makes the exception that is set the pending object. If none is, memory has run out."""
    code = Code(module, "catch", VOID, [PTR])
    call, _ = _locked(code)
    with code.when(code.call("PyErr_Occurred", PTR).eq(0)):
        code.call("PyErr_NoMemory", PTR)
    kind, error, traceback = parts = [code.stack(PTR) for _ in range(3)]
    code.call("PyErr_Fetch", VOID, *parts)
    code.call("PyErr_NormalizeException", VOID, *parts)
    with code.when(traceback.load(PTR).ne(0)):
        code.call("PyException_SetTraceback", I32, error.load(PTR), traceback.load(PTR))
    py.decref(kind.load(PTR))
    py.decref(traceback.load(PTR))
    _set_pending(call, error.load(PTR))
    call.raised = 0
    code.ret()
