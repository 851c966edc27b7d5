"""Makes all the object files of a library. Only the functions of its header are visible outside it."""

import hashlib
from collections.abc import Sequence
from typing import NamedTuple

import llvmlite.binding as llvm

from fusile.errors import CompileError
from fusile.exporting import attempts, heaps, python_calls, run_time, sorts, values
from fusile.exporting.data import MOST_BYTES, Data
from fusile.exporting.entries import define_entry
from fusile.exporting.programs import Build, Entry
from fusile.lowlevel import ir
from fusile.lowlevel.assemble import Effort, object_code
from fusile.lowlevel.code import PTR, Code, new_module
from fusile.lowlevel.machines import MACHINES, Machine
from fusile.runtime.elf import Image
from fusile.runtime.native import host
from fusile.runtime.native.records import return_if
from fusile.targets.cpu.host import PROGRAM_PREFIX

SERVICES = "free", "error", "cpu", "build"  # the functions that every library has
_PUBLIC = "public."


class Objects(NamedTuple):
    images: list[bytes]
    build: str  # tells this export from any other


def _baseline(machines: Sequence[Machine]) -> Machine:
    """The lowest level of the architecture, whose code any of its CPUs can run."""
    return [each for each in MACHINES.values() if each.architecture == machines[0].architecture][-1]


def python_calls_for(entries: Sequence[Entry], machines: Sequence[Machine]) -> bytes:
    return object_code(python_calls.source(entries), _baseline(machines), Effort.GLUE)


def objects_for(name: str, entries: Sequence[Entry], machines: Sequence[Machine]) -> Objects:
    baseline, module, data, programs = _baseline(machines), new_module(), Data(), dict[str, Image]()
    with host.standalone(baseline.architecture):
        run_time.define(module, machines)
    attempts.define_exit_handlers(module)
    for entry in entries:
        title, names = entry.subject.name, [list[str]() for _ in entry.examples]
        for number, example in enumerate(entry.examples):
            for program in example.programs:
                names[number].append(symbol := f"attempt.{title}.{number}.{len(names[number])}")
                mains = [_add_program(name, *each, programs) for each in zip(program.builds, machines)]
                attempts.Attempt(module, symbol, program, title).emit(mains, data)
        define_entry(module, _PUBLIC + title, entry, names, machines[-1].name)
    if data.size > MOST_BYTES:
        raise CompileError(f"cannot export {data.size >> 20} MiB of constants; fewer levels of CPU need less")
    constants = data.image(baseline)
    build = _digest(str(module).encode(), constants, *(each.data for each in programs.values()))
    _define_services(module, machines, build)
    llvm.initialize_native_asmparser()  # for `cpuid`
    images = [Image(object_code(str(module), baseline, Effort.GLUE)), Image(constants)]
    images += _routines({symbol for each in programs.values() for symbol in each.needed}, baseline)
    own = {symbol: f"{name}.{symbol}" for each in images for symbol in each.defined}
    public = {each: f"{name}_{each.removeprefix(_PUBLIC)}" for each in own if each.startswith(_PUBLIC)}
    images += programs.values()
    for symbol in {symbol for each in images for symbol in each.needed} - own.keys():
        if symbol.startswith(("fusile_", "Py", "_Py")) and "." not in symbol:
            raise CompileError(f"cannot export code that calls {symbol}, which needs the interpreter")
    return Objects([each.renamed(own | public, public.values()) for each in images], build)


def _routines(needed: set[str], machine: Machine) -> list[Image]:
    """The object file with the sorts and the heap's routines, if any program needs them."""
    module = new_module()
    sorts.define(module, needed)
    if any(each.startswith("fusile_heap_") for each in needed):
        with host.standalone(machine.architecture):
            heaps.define(module)
    return [Image(object_code(str(module), machine, Effort.FULL))] if module.globals else []


def _digest(*parts: bytes) -> str:
    return hashlib.sha256(b"".join(hashlib.sha256(each).digest() for each in parts)).hexdigest()[:16]


def _add_program(library: str, build: Build, machine: Machine, known: dict[str, Image]) -> str:
    """Adds a program's object files to `known`, and gives the new name of its `main`.

    Symbols are renamed by a digest of their code, so that programs share equal kernels and routines.
    """
    digests = [_digest(machine.name.encode(), each.data) for each in build.images]
    whole = _digest(*(each.encode() for each in digests))
    for place, image in enumerate(build.images):
        if any(symbol.startswith(PROGRAM_PREFIX) for symbol in image.defined):
            digests[place] = _digest(whole.encode(), digests[place].encode())
    names = {
        symbol: f"{library}.{symbol}.{digest}"
        for image, digest in zip(build.images, digests)
        for symbol in image.defined
    }
    for image, digest in zip(build.images, digests):
        known.setdefault(digest, Image(image.renamed(names)))
    return names["main"]


def _define_services(module: ir.Module, machines: Sequence[Machine], build: str) -> None:
    """Defines the functions that `SERVICES` lists."""
    values.define_free(module, f"{_PUBLIC}free")
    code = Code(module, f"{_PUBLIC}error", PTR, [])
    code.ret(run_time.message(code))
    code = Code(module, f"{_PUBLIC}build", PTR, [])
    code.ret(run_time.text(code, build))
    code = Code(module, f"{_PUBLIC}cpu", PTR, [])
    for place, machine in enumerate(machines):
        return_if(run_time.level(code).eq(place), run_time.text(code, machine.name))
    code.ret(0)
