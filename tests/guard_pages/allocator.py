"""Puts all that compiled code allocates against guard pages: temporaries, results, scratch and packed tiles.

An overrun could otherwise hide in three places, so each is taken away. Blocks are neither rounded nor pooled.
Their headers move beyond the first guard. Buffers on the stack become blocks too.
This changes the run time, so it needs a process of its own.
"""

import contextlib
import mmap
from pathlib import Path

from fusile.codegen.microkernels import serial
from fusile.lowlevel.code import I32, I64, PTR, VOID, Code
from fusile.runtime import cache, loader
from fusile.runtime.layouts import WORD, Layout
from fusile.runtime.native import parts
from fusile.runtime.native.records import Record, as_word, global_memory, null, return_if
from fusile.runtime.native.structs import BLOCK, CALL, block_of, blocks_of, link_after, make_ring, unlink
from fusile.targets.cpu import scratch

_PAGE = mmap.PAGESIZE
_BEFORE_DATA = 3 * _PAGE  # two pages in which the header may lie, and a guard
_PLACEMENT, _SYMBOL = Layout(at_end=WORD, shift=WORD), "guard_placement"
_UNWRITTEN = 0xA5  # fresh pages hold zeros, which would hide a read of what was never written


def _rewritten(module, name, result, parameters):
    module.globals[name].blocks.clear()
    return Code(module, name, result, parameters)


def _define_allocator(module):
    code = Code(module, "guarded_block", PTR, [PTR, I64, I64], exported=False)
    call, size, slack = code.arguments
    return_if(size.compare(">", 1 << 40, unsigned=True), 0)
    inner = (size + (_PAGE - 1)) & -_PAGE
    total = inner + (_BEFORE_DATA + _PAGE)
    details = (0, mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS, -1)
    mapping = code.call(
        "mmap", PTR, null(code), total, *(code.const(I32, each) for each in details), code.word(0)
    )
    return_if(as_word(mapping).eq(-1), 0)
    for offset, length in (0, code.word(2 * _PAGE)), (_BEFORE_DATA, inner):
        code.call(
            "mprotect", I32, mapping.at(offset), length, code.const(I32, mmap.PROT_READ | mmap.PROT_WRITE)
        )
    placement = Record(_PLACEMENT, global_memory(code, _SYMBOL, _PLACEMENT.size, exported=True))
    data = mapping.at(placement.at_end.ne(0).select(inner - size - slack, 0) + _BEFORE_DATA)
    code.call("memset", PTR, data, code.const(I32, _UNWRITTEN), size)
    data = data.at(placement.shift)
    block = block_of(data)
    block.allocation, block.capacity, block.references, block.size = mapping, total, 1, size
    make_ring(block)
    with code.when(call.ne(0)):
        link_after(blocks_of(Record(CALL, call)), block)
    code.ret(data)

    code = _rewritten(module, "fusile_alloc", PTR, [PTR, I64])
    call, size = code.arguments
    code.ret(code.call("guarded_block", PTR, call, size, size & 1))  # an odd address would name an argument

    code = _rewritten(module, "fusile_scratch", PTR, [I64])
    code.ret(code.call("guarded_block", PTR, null(code), *code.arguments, code.word(0)))

    code = _rewritten(module, "fusile_free_scratch", VOID, [PTR])
    return_if(code.arguments[0].eq(0))
    unlink(block := block_of(code.arguments[0]))
    code.call("munmap", I32, block.allocation, block.capacity)
    code.ret()


@contextlib.contextmanager
def _before_the_end(code, block):
    earlier, code.current, last = code.current, block, block.instructions.pop()
    yield
    block.instructions.append(last)
    code.current = earlier


def _move_buffers_off_the_stack():
    """A buffer is told from a mere variable by asking for an alignment."""
    stack, ret = Code.stack, Code.ret

    def free(code, buffer):
        code.call("fusile_free_scratch", VOID, buffer)

    def guarded_stack(code, type, count=1, align=None):
        if align is None:
            return stack(code, type, count)
        with _before_the_end(code, code._locals):
            buffer = code.call("fusile_scratch", PTR, as_word(null(code).at(count, type)))
        for block in code.function.blocks:
            if block.is_terminated and block.instructions[-1].opcode == "ret":
                with _before_the_end(code, block):
                    free(code, buffer)
        vars(code).setdefault("buffers", []).append(buffer)
        return buffer

    def freeing_ret(code, value=None):
        for buffer in vars(code).get("buffers", ()):
            free(code, buffer)
        ret(code, value)

    Code.stack, Code.ret = guarded_stack, freeing_ret
    for module, limit in (scratch, "_STACK_SCRATCH"), (serial, "STACK_BYTES"):
        assert getattr(module, limit)
        setattr(module, limit, 0)  # scratch then has the very size that it needs


def install():
    assert not loader._core.cache_info().currsize, "the run time is loaded already"
    identity = cache._installation() + Path(__file__).read_bytes()
    cache._installation = lambda: identity  # so that this code never mixes with the ordinary in a cache
    BLOCK.size = _BEFORE_DATA - _PAGE // 2
    parts.PARTS["core"] += (_define_allocator,)
    loader._CORE_EXPORTS += (_SYMBOL,)
    _move_buffers_off_the_stack()


def place_blocks(at_end, overlap=0):
    """Chooses the end at which later blocks meet their guard. With `overlap`, that many bytes lie in it."""
    placement = _PLACEMENT.pack(at_end=at_end, shift=overlap if at_end else -overlap)
    loader.store(loader.core_address(_SYMBOL), placement)
