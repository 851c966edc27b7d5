"""The parts of the native run time. Each is compiled when it is first needed."""

from typing import Any

from fusile.lowlevel.assemble import Effort, object_code
from fusile.lowlevel.code import PTR, VOID, Code, new_module
from fusile.lowlevel.machines import Machine
from fusile.runtime.native import (
    automata,
    boxing,
    callouts,
    calls,
    cpython,
    entry,
    guards,
    mappings,
    memory,
    pool,
    sources,
)
from fusile.runtime.native.records import null


def _lifetime_hooks(module: Any) -> None:
    code = Code(module, "fusile_after_fork", VOID, [])
    memory.after_fork(code)
    pool.after_fork(code)
    code.ret()

    # The destructor of a capsule that holds a reference to a Python object.
    code = Code(module, "fusile_drop_capsule", VOID, [PTR])
    cpython.decref(code.call("PyCapsule_GetPointer", PTR, code.arguments[0], null(code)))
    code.ret()


def _heap(module: Any) -> None:
    from fusile.runtime.native.heap import routines

    boxing.define_arrays(module)
    guards.define_is_compilable(module)
    routines.define(module)


PARTS = {
    "heap": (_heap,),
    "core": (memory.define, calls.define, pool.define, _lifetime_hooks),
    "automata": (automata.define,),
    "dispatch": (
        sources.define,
        guards.define,
        mappings.define,
        boxing.define,
        entry.define,
        callouts.define,
    ),
}


def source_of(part: str) -> str:
    module = new_module()
    for define in PARTS[part]:
        define(module)
    return str(module)


def compile_part(part: str, machine: Machine) -> bytes:
    # Every first call waits for this. Optimising would double the wait to save 0.1 µs a call.
    # The automata and the heap are where the time of their users goes.
    return object_code(
        source_of(part), machine, Effort.TUNED if part in ("automata", "heap") else Effort.LEAST
    )
