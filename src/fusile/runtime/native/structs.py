"""The records that several parts of the native run time share."""

from fusile.lowlevel.code import I64, Code, Value
from fusile.runtime.heap import HEAP, OBJECT
from fusile.runtime.layouts import INT, POINTER, SETTINGS, WORD, Layout
from fusile.runtime.native.records import Record, global_memory

# The header before every allocation. It is a link in one ring: its call's, the pool's or its own.
BLOCK = Layout(
    next=POINTER,
    previous=POINTER,
    references=WORD,
    size=WORD,
    capacity=WORD,
    allocation=POINTER,  # what malloc returned
    array=POINTER,  # once Python has seen the block: its ndarray, of which the program holds one reference
    is_flat=INT,  # that ndarray is only there to own the memory
    freed_at=INT,  # in the pool: how many sweeps there had been
)

CALL = Layout(
    threads=WORD,
    thread=WORD,  # the calling thread's identity
    thread_state=POINTER,  # null while the call holds the GIL
    raised=WORD,
    deadline=WORD,  # when polling next has work to do; 0 before the first poll
    callbacks=POINTER,
    variant=POINTER,
    objects=POINTER,
    words=POINTER,
    heap=POINTER,  # null unless the program has opened one
    changed=WORD,  # Python code has changed something that the program assumed on entry
    calls_until_poll=WORD,
    stack_floor=WORD,
    tickets=WORD,  # how many have been given out
    views=POINTER,  # null until one with an id is boxed; see views.py
    next=POINTER,  # these two head the ring of the call's blocks
    previous=POINTER,
)

ARRAY_RESULT = Layout(owner=WORD, whole=WORD, data=POINTER, shape=WORD)


def settings(code: Code) -> Record:
    return Record(SETTINGS, global_memory(code, "fusile_settings", SETTINGS.size, exported=True))


def block_of(data: Value) -> Record:
    return Record(BLOCK, data, -1)


def data_of(block: Record) -> Value:
    return block.pointer.at(BLOCK.size)


def blocks_of(call: Record) -> Record:
    return Record(BLOCK, call.address("next"))


def make_ring(link: Record) -> None:
    link.next = link.previous = link.pointer


def link_after(head: Record, block: Record) -> None:
    following = head.next
    block.next, block.previous = following, head.pointer
    head.next = Record(BLOCK, following).previous = block.pointer


def unlink(block: Record) -> None:
    following, preceding = block.next, block.previous
    Record(BLOCK, preceding).next, Record(BLOCK, following).previous = following, preceding


def ask_heap(call: Record, service: str) -> Value:
    """Runs the heap's "settle" or "close", and gives whether that raised. Without a heap it does nothing."""
    code = call.pointer.code
    status = code.variable(code.word(0))
    with code.when(call.heap.ne(0)):
        status.set(code.call_pointer(getattr(Record(HEAP, call.heap), service), I64, call.heap))
    return status.get() < 0


def has_mirrors(call: Record) -> Value:
    """Whether the heap has copies of Python's objects. Other threads would then find those out of date."""
    code = call.pointer.code
    count = code.variable(code.word(0))
    with code.when(call.heap.ne(0)):
        count.set(Record(OBJECT, Record(HEAP, call.heap).mirrors).length)
    return count.get().ne(0)
