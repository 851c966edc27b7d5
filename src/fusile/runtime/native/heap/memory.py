"""Makes and frees objects. Small ones come from the call's own chunks, which its end frees at once."""

from fusile.lowlevel.code import I32, I64, PTR, VOID, Value
from fusile.runtime.heap import ARRAY, CELL, CLASS, COLLECTION, FAILED, GRAIN, HEAP, OBJECT, Tag
from fusile.runtime.layouts import VARIANT
from fusile.runtime.native import host
from fusile.runtime.native.heap.routines import (
    Heap,
    between,
    cell_at,
    contents,
    give,
    is_keyed,
    routine,
    tag_of,
    thing,
    widened,
    with_python,
    zero,
)
from fusile.runtime.native.records import Record, as_pointer, as_word, leave_if
from fusile.runtime.native.structs import CALL

SIZES = 40  # of small allocations, in grains
_HEAP_BYTES = -(-(HEAP.size + 8 * SIZES) // GRAIN) * GRAIN
_FIRST_CHUNK, _LARGEST_CHUNK = 4096, 1 << 20
_MOST_BYTES = 1 << 56


def class_of(h: Heap, tag: Value) -> Record:
    return Record(CLASS, Record(VARIANT, Record(CALL, h.call).variant).classes, tag - Tag.CLASS)


def is_tuple(h: Heap, tag: Value) -> Value:
    found = h.code.variable(tag.eq(Tag.TUPLE))
    with h.code.when(tag >= Tag.CLASS):
        found.set(class_of(h, tag).is_tuple.ne(0))
    return found.get()


def bytes_for(count: Value, each: int) -> Value:
    """`count * each`, or more than can be allocated where that product would wrap."""
    return count.min(_MOST_BYTES // each) * each


def _fail_for_memory(call: Value) -> None:
    if host.has_python():
        call.code.call("PyErr_NoMemory", PTR)
    else:
        Record(CALL, call).raised = 1
    call.code.ret(FAILED)


def opened(call: Record) -> Heap:
    """Gives the call a heap with no objects."""
    code = call.pointer.code
    memory = code.call("fusile_alloc", PTR, call.pointer, code.word(_HEAP_BYTES + _FIRST_CHUNK))
    with code.when(memory.eq(0)):
        _fail_for_memory(call.pointer)
    zero(memory, _HEAP_BYTES)
    h = Heap(HEAP, memory)
    h.call, h.chunk_bytes = call.pointer, _FIRST_CHUNK
    h.fresh, h.fresh_end = memory.at(_HEAP_BYTES), memory.at(_HEAP_BYTES + _FIRST_CHUNK)
    Record(CALL, call.pointer).heap = memory
    return h


@routine
def block(h: Heap, size: Value) -> None:
    found = h.code.call("fusile_alloc", PTR, h.call, size)
    with h.code.when(found.eq(0), likely=False):
        h.lock()
        _fail_for_memory(h.call)
    h.code.ret(as_word(found))


@routine
def allocate(h: Heap, tag: Value, size: Value) -> None:
    """An object of so many bytes after its header, to which `items` points."""
    code, grains = h.code, (size + (OBJECT.size + GRAIN - 1)) >> 4
    found = code.variable(h.pointer)
    with code.either(grains < SIZES, likely=True) as (small, large):
        with large:
            found.set(as_pointer(h.must("block", grains * GRAIN)))
        with small:
            first = h.address("free").at(grains, PTR)
            found.set(first.load(PTR))
            with code.either(found.get().ne(0)) as (reused, fresh):
                with reused:
                    first.store(found.get().load(PTR))
                with fresh:
                    with code.when(as_word(h.fresh) + grains * GRAIN > as_word(h.fresh_end), likely=False):
                        h.chunk_bytes = (h.chunk_bytes * 2).min(_LARGEST_CHUNK)
                        h.fresh = as_pointer(h.must("block", h.chunk_bytes))
                        h.fresh_end = h.fresh.at(h.chunk_bytes)
                    found.set(h.fresh)
                    h.fresh = h.fresh.at(grains * GRAIN)
    new = thing(found.get())
    new.references, new.tag, new.size = 1, tag.cast("trunc", I32), grains.min(SIZES).cast("trunc", I32)
    new.length = new.room = new.storage = new.origin = new.uses = 0
    new.items = new.pointer.at(OBJECT.size)
    give(new)


@routine
def new(h: Heap, tag: Value, count: Value) -> None:
    """An empty list with room for `count` items, an empty collection, or a record of absent fields."""
    code = h.code
    with code.when(tag.eq(Tag.LIST)):
        made = h.made("allocate", tag, bytes_for(count, CELL.size))
        made.room = count
        give(made)
    with code.when(between(tag, Tag.DEQUE, Tag.COUNTER)):
        made = h.made("allocate", tag, COLLECTION.size - OBJECT.size)
        made.used = made.table = made.mask = made.saved = 0
        made.extra = count
        with code.when(tag.eq(Tag.DEFAULTDICT) & count.ne(0)):
            thing(count).references += 1
        give(made)
    fields = code.variable(count)
    with code.when(tag >= Tag.CLASS):
        fields.set(class_of(h, tag).field_count)
    made = h.made("allocate", tag, bytes_for(fields.get(), CELL.size))
    made.length = made.room = fields.get()
    with code.range(0, fields.get()) as index:
        cell_at(made, index).pointer.store(code.word(Tag.ABSENT))
    give(made)


@routine
def release(h: Heap, old: Record) -> None:
    old.references = left = old.references - 1
    with h.code.when(left.eq(0)):
        h.run("free", old)


def cell_count(owner: Record) -> Value:
    count = owner.pointer.code.variable(owner.length)
    with owner.pointer.code.when(is_keyed(tag_of(owner))):
        count.set(owner.used * 2)
    return count.get()


@routine
def free(h: Heap, first: Record) -> None:
    """Frees an object, and whatever only it refers to.

    The objects that wait to be freed are linked through their reference counts, so a long chain needs no
    stack.
    """
    code = h.code
    waiting = code.variable(first.pointer)

    def let_go(address: Value) -> None:
        with code.when(address.ne(0)):
            held = thing(address)
            held.references = left = held.references - 1
            with code.when(left.eq(0)):
                held.references = as_word(waiting.get())
                waiting.set(held.pointer)

    with code.forever() as done:
        leave_if(waiting.get().eq(0), done)
        old = thing(waiting.get())
        waiting.set(as_pointer(old.references))
        tag = tag_of(old)
        with code.when(tag >= Tag.TUPLE), code.range(0, cell_count(old)) as index:
            inner, bits = contents(cell_at(old, index))
            let_go((inner >= Tag.OPAQUE).select(bits, 0))
        with code.when(is_keyed(tag)):
            let_go(old.table)
            let_go(tag.eq(Tag.DEFAULTDICT).select(old.extra, 0))
        with code.when(tag.eq(Tag.ARRAY)):
            code.call("fusile_release", VOID, h.call, Record(ARRAY, old.pointer).owner)
        let_go(old.storage)
        with code.when(with_python(old.origin.ne(0)), likely=False):
            h.run("forget", old)
        with code.either(old.size < SIZES, likely=True) as (small, large):
            with small:
                head = h.address("free").at(widened(old.size), PTR)
                old.pointer.store(head.load(PTR))
                head.store(old.pointer)
            with large:
                code.call("fusile_free_scratch", VOID, old.pointer)


@routine
def raw(h: Heap, size: Value) -> None:
    """Memory that holds no references of its own."""
    h.code.ret(h.run("allocate", Tag.OPAQUE, size))


@routine
def zeroed(h: Heap, size: Value) -> None:
    made = h.made("raw", size)
    zero(made.items, size)
    give(made)


def swap_storage(h: Heap, owner: Record, name: str, new: Record | None) -> None:
    old = getattr(owner, name)
    setattr(owner, name, 0 if new is None else new.pointer)
    with h.code.when(old.ne(0)):
        h.run("release", old)


@routine
def unload(h: Heap, owner: Record) -> None:
    """Let go of all the items."""
    code, count = h.code, cell_count(owner)
    owner.length = 0
    with code.when(is_keyed(tag_of(owner))):
        owner.used = owner.mask = owner.saved = 0
        swap_storage(h, owner, "table", None)
    with code.range(0, count) as index:
        cell = cell_at(owner, index)
        h.release(*contents(cell))
        cell.pointer.store(code.const(I64, Tag.ABSENT))
    with code.when((tag_of(owner) < Tag.CLASS) & owner.storage.ne(0)):
        owner.room = 0
        swap_storage(h, owner, "storage", None)
