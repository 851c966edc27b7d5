"""The run time of an exported library: the usual threads and memory, with what CPython otherwise provides."""

from collections.abc import Sequence

from fusile.exporting.binding import Status
from fusile.lowlevel import ir
from fusile.lowlevel.code import I8, I32, I64, PTR, VOID, Code, Value
from fusile.lowlevel.machines import AT_HWCAP, DOTPROD_BIT, Machine
from fusile.runtime import stack
from fusile.runtime.layouts import FIRM_SHARE, MAX_POOL_BYTES
from fusile.runtime.native import memory, pool
from fusile.runtime.native.records import function_address, global_memory, null, return_if
from fusile.runtime.native.structs import settings
from fusile.runtime.threads import MAX_THREADS

_MESSAGE_BYTES = 1024
_RECURSION_LIMIT = 1000
_PAGE_SIZE, _PHYSICAL_PAGES, _ONLINE_CPUS = 30, 85, 84  # for sysconf
_MASK_WORDS = 128

# Where `cpuid` reports each feature: the leaf, the register and the bits. Some stand for others too, which
# LLVM takes for granted in a CPU of that level: POPCNT, MOVBE, LZCNT, ADX and AVX-512 CD.
_EBX, _ECX, _EXTENDED = 1, 2, 0x80000001
_X86_FEATURES = {
    "sse4.2": (1, _ECX, (0, 9, 19, 20, 23)),
    "avx": (1, _ECX, (22, 28)),
    "fma": (1, _ECX, (12,)),
    "f16c": (1, _ECX, (29,)),
    "bmi": (7, _EBX, (3,)),
    "bmi2": (7, _EBX, (8,)),
    "avx2": (7, _EBX, (5,)),
    "lzcnt": (_EXTENDED, _ECX, (5,)),
    "avx512f": (7, _EBX, (16, 19, 28)),
    "avx512dq": (7, _EBX, (17,)),
    "avx512bw": (7, _EBX, (30,)),
    "avx512vl": (7, _EBX, (31,)),
    "avx512vnni": (7, _ECX, (11,)),
}
_SAVES_REGISTERS_BIT = 27
_SAVED_STATE = {32: 0x6, 64: 0xE6}  # what the system must save, by the width of vectors


def spelled_global(code: Code, name: str, definition: str) -> Value:
    """A global that `lowlevel` cannot express, defined by LLVM's text, in which `@` stands for its name."""
    if name not in code.module.globals:
        symbol = code.module.globals[name] = ir.Bytes(name, 0, 1)
        symbol.text = definition.replace("@", symbol.reference, 1)
    return code.address_of(code.module.globals[name])


def text(code: Code, words: str) -> Value:
    data = words.encode(errors="replace") + b"\0"
    spelled = "".join(f"\\{byte:02x}" for byte in data)
    return spelled_global(code, f"text.{data.hex()}", f'@ = private constant [{len(data)} x i8] c"{spelled}"')


def message(code: Code) -> Value:
    """The thread's buffer for the message of its last failure."""
    return spelled_global(
        code, "message", f"@ = internal thread_local global [{_MESSAGE_BYTES} x i8] zeroinitializer"
    )


def fail(code: Code, status: Status, words: str | Sequence[str | Value]) -> None:
    """Emits a return of the status, and sets the message, which is made of texts and integers."""
    parts = [words] if isinstance(words, str) else words
    pattern = "".join(each.replace("%", "%%") if isinstance(each, str) else "%lld" for each in parts)
    spelled_global(code, "snprintf", "declare i32 @(ptr, i64, ptr, ...)")
    numbers = (each for each in parts if isinstance(each, Value))
    arguments = message(code), code.word(_MESSAGE_BYTES), text(code, pattern), *numbers
    code.emit(
        I32, "call", f"i32 (ptr, i64, ptr, ...) @snprintf({', '.join(str(each.raw) for each in arguments)})"
    )
    code.ret(int(status))


def level(code: Code) -> Value:
    """The index of the best exported level that this CPU can run, or -1. It starts the run time, once."""
    code.call("pthread_once", I32, global_memory(code, "started", 8), function_address(code, "start"))
    return global_memory(code, "level", 8).load(I64)


def define(module: ir.Module, machines: Sequence[Machine]) -> None:
    memory.define(module)
    pool.define(module)
    _interpreter(module)
    code = Code(module, "after_fork", VOID, [], exported=False)
    memory.after_fork(code)
    pool.after_fork(code)
    code.ret()
    _count_threads(module)
    _choose_level(module, machines)
    _start(module)


def _interpreter(module: ir.Module) -> None:
    """Defines what programs otherwise get from CPython.

    There is no lock to release and no signal to heed. The only callback is `stack.lower_floor`.
    """
    Code(module, "fusile_unlock", VOID, [PTR]).ret()
    Code(module, "fusile_poll", I32, [PTR]).ret(0)
    Code(module, "Py_GetRecursionLimit", I32, []).ret(_RECURSION_LIMIT)
    code = Code(module, "fusile_callback", I32, [PTR, I64, PTR])
    floor, attributes, end = code.arguments[2], code.stack(I8, stack.ATTRIBUTE_BYTES, 16), code.stack(I64)
    return_if(code.call("pthread_getattr_np", I32, code.call("pthread_self", I64), attributes).ne(0), 0)
    code.call("pthread_attr_getstack", I32, attributes, end, code.stack(I64))
    code.call("pthread_attr_destroy", I32, attributes)
    floor.store(floor.load(I64).min(end.load(I64) + stack.RESERVE))
    code.ret(0)


def _sysconf(code: Code, name: int) -> Value:
    return code.call("sysconf", I64, code.const(I32, name))


def _count_threads(module: ir.Module) -> None:
    """Defines the twin of `threads.default_threads`."""
    code = Code(module, "count_threads", I64, [], exported=False)
    chosen = code.call("getenv", PTR, text(code, "FUSILE_NUM_THREADS"))
    with code.when(chosen.ne(0)):
        end = code.stack(PTR)
        count = code.call("strtoll", I64, chosen, end, code.const(I32, 10))
        return_if((count > 0) & end.load(PTR).load(I8).eq(0), count)
    mask, total = code.stack(I64, _MASK_WORDS), code.variable(code.word(0))
    status = code.call("sched_getaffinity", I32, code.const(I32, 0), code.word(8 * _MASK_WORDS), mask)
    return_if(status.ne(0), _sysconf(code, _ONLINE_CPUS).max(1))
    with code.range(0, _MASK_WORDS) as place:
        total.set(total.get() + mask.at(place, I64).load(I64).intrinsic("ctpop"))
    code.ret(total.get())


def _start(module: ir.Module) -> None:
    code = Code(module, "start", VOID, [], exported=False)
    chosen, size = settings(code), _sysconf(code, _PAGE_SIZE) * _sysconf(code, _PHYSICAL_PAGES)
    chosen.default_threads = code.call("count_threads", I64).min(MAX_THREADS)
    chosen.pool_limit = (size / 8).min(MAX_POOL_BYTES)
    chosen.firm_pool_limit = (size / FIRM_SHARE).min(MAX_POOL_BYTES)
    chosen.use_huge_pages = chosen.grain = 1
    global_memory(code, "level", 8).store(code.call("choose_level", I64))
    code.call("pthread_atfork", I32, null(code), null(code), function_address(code, "after_fork"))
    code.ret()


def _choose_level(module: ir.Module, machines: Sequence[Machine]) -> None:
    code = Code(module, "choose_level", I64, [], exported=False)
    for place, machine in enumerate(machines):
        return_if((_runs_on_x86 if machine.architecture == "x86_64" else _runs_on_arm)(code, machine), place)
    code.ret(-1)


def _runs_on_arm(code: Code, machine: Machine) -> Value:
    assert machine.features <= {"neon", "dotprod"}
    wanted = ("dotprod" in machine.features) << DOTPROD_BIT
    return (code.call("getauxval", I64, code.word(AT_HWCAP)) & wanted).eq(wanted)


def _runs_on_x86(code: Code, machine: Machine) -> Value:
    def has(leaf: int, register: int, bits: Sequence[int]) -> Value:
        wanted, last_leaf = sum(1 << bit for bit in bits), _cpuid(code, leaf & ~0xFFFF, 0)
        return last_leaf.compare(">=", leaf, unsigned=True) & (_cpuid(code, leaf, register) & wanted).eq(
            wanted
        )

    runs = code.word(0).eq(0)
    for feature in sorted(machine.features | {"lzcnt"} if machine.features else ()):
        runs &= has(*_X86_FEATURES[feature])
    state, wanted = code.variable(code.const(I32, 0)), _SAVED_STATE.get(machine.vector_bytes, 0)
    with code.when(has(1, _ECX, [_SAVES_REGISTERS_BIT])):
        state.set(code.emit(I32, "call", 'i32 asm sideeffect "xgetbv", "={ax},{cx},~{dx}"(i32 0)'))
    return runs & (state.get() & wanted).eq(wanted)


def _cpuid(code: Code, leaf: int, register: int) -> Value:
    four = ir.Type("{i32, i32, i32, i32}")
    constraints = '"={ax},={bx},={cx},={dx},{ax},{cx}"'
    found = code.emit(four, "call", f'{four} asm "cpuid", {constraints}({code.const(I32, leaf).raw}, i32 0)')
    return code.emit(I32, "extractvalue", f"{found.raw}, {register}")
