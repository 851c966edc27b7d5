"""LLVM IR to object code or assembly."""

import ctypes
import enum
import functools
import gc
import queue
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any, NamedTuple

import llvmlite.binding as llvm

from fusile.lowlevel.machines import Machine, host_architecture, host_machine


class Effort(enum.Enum):
    """How hard LLVM works. Compile time is the price, so ask for what the code needs."""

    LEAST = enum.auto()  # compiles five times as fast as GLUE, but keeps few values in registers
    GLUE = enum.auto()  # calls and branches
    TUNED = enum.auto()  # loops that we have already vectorised and unrolled
    FULL = enum.auto()  # users' scalar loops


class Unit(NamedTuple):
    """What becomes one object file."""

    write: Callable[[], str]
    effort: Effort


_LEVELS = {Effort.LEAST: 0, Effort.GLUE: 1, Effort.TUNED: 2, Effort.FULL: 2}
_MOST_HELPERS = 4  # one thread writes all the IR, and cannot keep more busy


_idle_targets: dict[tuple[Machine, int], list[Any]] = {}
_open_contexts: set[Any] = set()  # after an error, the cycle collector might free one before its module
_open_jobs: set["_Job"] = set()  # one whose closing is interrupted stays, as its thread may be at work


@contextmanager
def _target_machine(machine: Machine, effort: Effort) -> Iterator[Any]:
    """A target machine that no other module is using. The caller holds llvmlite's lock."""
    idle = _idle_targets.setdefault((machine, _LEVELS[effort]), [])
    target = idle.pop() if idle else _new_target_machine(machine, _LEVELS[effort])
    yield target
    idle.append(target)


def _new_target_machine(machine: Machine, level: int) -> Any:
    if machine.architecture == host_architecture():  # the others would take 9 MB
        llvm.initialize_native_target()
        llvm.initialize_native_asmprinter()
    else:
        llvm.initialize_all_targets()
        llvm.initialize_all_asmprinters()
    features = [f"+{name}" for name in sorted(machine.features)]
    if machine.architecture == "aarch64":  # the CPU's name implies these, but the system may not offer them
        features += [f"-{name}" for name in ("sve", "sve2", "sme") if name not in machine.features]
    elif machine == host_machine():
        # A virtual machine may hide features that the CPU's name implies.
        features = llvm.get_host_cpu_features().flatten().split(",")
    return llvm.Target.from_triple(machine.triple).create_target_machine(
        cpu=machine.cpu, features=",".join(features), opt=level, reloc="pic", codemodel="small"
    )


@contextmanager
def _context() -> Iterator[Any]:
    _open_contexts.add(context := llvm.create_context())
    try:
        yield context
    finally:
        _open_contexts.discard(context)


@functools.cache
def _triple_and_layout(target: Any) -> tuple[str, str]:
    return target.triple, str(target.target_data)


def _unlocked(name: str) -> Any:
    """A function of llvmlite's, without its lock."""
    return getattr(llvm.ffi.lib, f"LLVMPY_{name}")._cfn


def _fault_in(module: Any) -> str:
    """The verifier's complaint, if any. `module.verify` may free its message twice after Ctrl-C."""
    message = ctypes.c_char_p()
    is_wrong = _unlocked("VerifyModule")(module, ctypes.byref(message))
    text = (message.value or b"").decode(errors="replace")
    _unlocked("DisposeString")(message)
    return text if is_wrong else ""


def run_passes(module: Any, target: Any, effort: Effort, *, vectorises: bool = True) -> None:
    module.triple, module.data_layout = _triple_and_layout(target)
    with llvm.ffi.lib._lock, _passes(target, effort, vectorises) as (passes, builder):
        if fault := _fault_in(module):
            raise RuntimeError(fault)
        passes.run(module, builder)


@contextmanager
def _passes(target: Any, effort: Effort, vectorises: bool = True) -> Iterator[tuple[Any, Any]]:
    tuning = llvm.create_pipeline_tuning_options(speed_level=2)
    if not vectorises:
        tuning.loop_vectorization = tuning.slp_vectorization = False
    builder = llvm.create_pass_builder(target, tuning)
    if effort is Effort.FULL:
        passes = builder.getModulePassManager()
    else:
        passes = llvm.create_new_module_pass_manager()
        passes.add_always_inliner_pass()
        passes.add_sroa_pass()
        if effort is Effort.TUNED:
            passes.add_instruction_combine_pass()
            passes.add_loop_rotate_pass()
        passes.add_simplify_cfg_pass()
    try:
        yield passes, builder
    finally:
        # llvmlite's own clean-up never reaches this method, and so leaks 60 KB per full pipeline.
        llvm.newpassmanagers.NewPassManager._dispose(passes)
        passes.detach()
        builder.close()


# LLVM's options that we change, each with our value and the default.
_OPTIONS = {
    "x86-cmov-converter": ("false", "true"),  # it turns selects into branches, which data often mispredicts
    # A short loop across two cache lines may run at half speed.
    "x86-experimental-pref-innermost-loop-alignment": ("6", "4"),
    "unroll-runtime-multi-exit": ("true", "false"),  # each check that is left in a loop is an exit
}


@contextmanager
def _our_options() -> Iterator[None]:
    """Sets `_OPTIONS`, only while we hold llvmlite's lock: the process's other users of LLVM share them."""

    def choose(side: int) -> None:
        for name, values in _OPTIONS.items():
            llvm.set_option("fusile", f"-{name}={values[side]}")

    with llvm.ffi.lib._lock:
        choose(0)
        try:
            yield
        finally:
            choose(1)


class _Job:
    """One module's way to an object file. Only `work` may run on another thread.

    llvmlite makes one call at a time, but LLVM can work on several modules if each has its own context and
    target machine. So `work` goes round llvmlite's lock, which the thread that made the job holds for it.
    """

    def __init__(self, source: str, machine: Machine, effort: Effort) -> None:
        with ExitStack() as held:
            self._target = held.enter_context(_target_machine(machine, effort))
            self._context = held.enter_context(_context())
            self._passes, self._builder = held.enter_context(_passes(self._target, effort))
            self._error = held.enter_context(llvm.ffi.OutputString())
            self._held = held.pop_all()
        header = 'target triple = "{}"\ntarget datalayout = "{}"\n'.format(*_triple_and_layout(self._target))
        self._source, self._fault = (header + source).encode(), ""
        self._module = self._buffer = None
        self._thread: threading.Thread | None = None
        self._in_use = threading.Lock()  # after Ctrl-C, a `Thread` may be wrong about whether it runs
        _open_jobs.add(self)

    def work(self) -> None:
        with self._in_use:
            if self in _open_jobs:
                self._module = module = _unlocked("ParseAssembly")(self._context, self._source, self._error)
                self._fault = _fault_in(module) if module else ""
                if module and not self._fault:
                    _unlocked("RunNewModulePassManager")(self._passes, module, self._builder)
                    self._buffer = _unlocked("TargetMachineEmitToMemory")(
                        self._target, module, 1, self._error
                    )

    def start(self, when_done: Callable[[], None]) -> None:
        def run() -> None:
            try:
                self.work()
            finally:
                when_done()

        self._thread = threading.Thread(target=run, name="fusile-llvm")
        try:
            self._thread.start()
        except RuntimeError:  # the process may have no more threads
            run()

    def _wait(self) -> None:
        if self._thread is not None and self._thread.is_alive():
            self._thread.join()

    def result(self) -> bytes:
        self._wait()
        if not self._buffer:
            raise RuntimeError(self._fault or str(self._error))
        library = llvm.ffi.lib
        return ctypes.string_at(
            library.LLVMPY_GetBufferStart(self._buffer), library.LLVMPY_GetBufferSize(self._buffer)
        )

    def close(self) -> None:
        with self._in_use:
            _open_jobs.discard(self)
            buffer, self._buffer = self._buffer, None
            if buffer:
                llvm.ffi.lib.LLVMPY_DisposeMemoryBuffer(buffer)
            module, self._module = self._module, None
            if module:
                llvm.ffi.lib.LLVMPY_DisposeModule(module)
            self._held.close()
        self._wait()


def object_codes(units: Sequence[Unit], machine: Machine, threads: int = 1) -> list[bytes]:
    """With several threads, LLVM works on earlier units while this thread writes the next."""
    # A collection on a helper's thread could free something of llvmlite's, and wait for our lock for ever.
    helpers = min(threads, _MOST_HELPERS) if threads > 1 and not gc.isenabled() else 0
    done, jobs, objects = queue.SimpleQueue[int](), dict[int, _Job](), [b""] * len(units)

    def collect_until(most: int) -> None:
        while len(jobs) > most:
            place = done.get()
            objects[place] = jobs[place].result()
            jobs.pop(place).close()

    with _our_options():
        try:
            for place, (write, effort) in enumerate(units):
                source = write()
                collect_until(helpers)
                jobs[place] = job = _Job(source, machine, effort)
                if helpers and place + 1 < len(units):
                    job.start(functools.partial(done.put, place))
                else:
                    job.work()
                    done.put(place)
            collect_until(0)
        finally:
            for job in jobs.values():
                job.close()
    return objects


def object_code(source: str, machine: Machine, effort: Effort) -> bytes:
    return object_codes([Unit(lambda: source, effort)], machine)[0]


def assembly(source: str, machine: Machine, effort: Effort) -> str:
    with (
        _our_options(),
        _target_machine(machine, effort) as target,
        _context() as context,
        llvm.parse_assembly(source, context) as module,
    ):
        run_passes(module, target, effort)
        return str(target.emit_assembly(module))
