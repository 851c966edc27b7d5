"""Compiles a finished module's host program, kernels and microkernels to object code."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NamedTuple

from xdsl.dialects.builtin import ModuleOp
from xdsl.dialects.func import FuncOp

from fusile.analysis.structure import called_functions, host_function
from fusile.codegen import microkernels
from fusile.dialects import sparse
from fusile.dialects.array import ConstantOp, LaunchOp
from fusile.dialects.identity import enter_kernel, fingerprint
from fusile.dialects.kernel import kernels_of
from fusile.dialects.routine import CallOp
from fusile.dialects.ukernel import dispatches_in
from fusile.dialects.walking import walk
from fusile.lowlevel.assemble import Effort, Unit, assembly, object_codes
from fusile.lowlevel.machines import Machine
from fusile.runtime import cache, stopwatch, system
from fusile.runtime.constants import Recipe
from fusile.runtime.threads import default_threads
from fusile.targets.cpu import masks
from fusile.targets.cpu.host import host_source
from fusile.targets.cpu.kernels import kernel_source, routine_of
from fusile.targets.cpu.products import routine_for
from fusile.targets.cpu.sorting import routines as sorting
from fusile.targets.cpu.sparse import kinds as sparse_kinds
from fusile.targets.cpu.sparse import routine as sparse_routine
from fusile.targets.cpu.tiles.sources import tile_sources

_Sources = dict[str, Callable[[], str]]  # what writes each object file's IR, by a name for its contents


class MachineCode(NamedTuple):
    objects: tuple[bytes, ...]
    callbacks: tuple[Any, ...]


def kernel_objects(module: ModuleOp, machine: Machine) -> list[bytes]:
    return _objects(_kernel_sources(module, machine), machine)


def _objects(sources: _Sources, machine: Machine, *uncached: Unit) -> list[bytes]:
    """Equal kernels and routines compile once, in any program."""
    keys = {cache.key("object", name, machine.identity): write for name, write in sources.items()}
    found = {key: cache.recall(key) for key in keys}
    missing = [key for key, image in found.items() if image is None]
    units = [*uncached, *(Unit(stopwatch.step("llvm")(keys[key]), Effort.TUNED) for key in missing)]
    with stopwatch.step("asm"):
        made = object_codes(units, machine, 1 if system.refuses_overcommit() else default_threads())
    found |= {key: cache.keep(key, image) for key, image in zip(missing, made[len(uncached) :])}
    return [*made[: len(uncached)], *filter(None, found.values())]


def _kernel_sources(module: ModuleOp, machine: Machine) -> _Sources:
    kernels = kernels_of(module)
    called = [routine_of(op) for kernel in kernels for op in walk(kernel) if type(op) is CallOp]
    return _microkernel_sources(called, machine) | {
        fingerprint(kernel): partial(kernel_source, kernel, machine) for kernel in kernels
    }


def _microkernel_sources(routines: list[microkernels.Routine], machine: Machine) -> _Sources:
    needed = (each for routine in routines for each in (routine, *microkernels.dependencies(routine)))
    return {routine.symbol: partial(microkernels.source, routine, machine) for routine in needed}


def _sparse_routines(module: ModuleOp, machine: Machine) -> list[sparse_routine.Routine]:
    statements = (op for op in walk(module) if isinstance(op, sparse.ComputeOp | sparse.SplitOp))
    return list(dict.fromkeys(sparse_routine.routine_of(op, machine) for op in statements))


def _routine_sources(module: ModuleOp, machine: Machine) -> _Sources:
    routines = _sparse_routines(module, machine)
    return {
        **{routine.symbol: partial(sparse_kinds.source, routine, machine) for routine in routines},
        **tile_sources(module, machine),
        **sorting.sources_in(module, machine),
        **masks.sources_in(module, machine),
    }


def _with_called_functions(module: ModuleOp) -> list[ModuleOp]:
    """The module and its called functions. They link together, so clashing kernels are renamed."""
    called = called_functions(module)
    known = {kernel.sym_name.data: kernel for kernel in kernels_of(module)}
    for each in called:
        names = {kernel.sym_name.data: enter_kernel(kernel, known) for kernel in kernels_of(each)}
        for launch in (op for op in walk(host_function(each)) if isinstance(op, LaunchOp)):
            launch.form = launch.form._replace(kernel=names[launch.form.kernel])
    return [module, *called]


def machine_code(module: ModuleOp, machine: Machine, title: str = "main") -> MachineCode:
    modules = _with_called_functions(module)
    with stopwatch.step("llvm"):
        host = host_source(module, machine, title)
    dispatched = [routine_for(dispatch) for each in modules for dispatch in dispatches_in(each)]
    sources = _microkernel_sources(dispatched, machine) | _routine_sources(module, machine)
    for each in modules:
        sources |= _kernel_sources(each, machine)
    objects = _objects(sources, machine, *(Unit(partial(str, text), effort) for text, effort in host.units))
    return MachineCode(tuple(objects), tuple(host.callbacks))


def recipes(module: ModuleOp) -> tuple[Recipe, ...]:
    return tuple(op.form for op in module.ops if isinstance(op, ConstantOp))


def _sources(module: ModuleOp, machine: Machine) -> Iterator[tuple[str, Effort]]:
    modules = _with_called_functions(module)
    for kernel in {each.sym_name: each for owner in modules for each in kernels_of(owner)}.values():
        yield kernel_source(kernel, machine), Effort.TUNED
    for source in _routine_sources(module, machine).values():
        yield source(), Effort.TUNED
    if any(isinstance(op, FuncOp) and op.sym_name.data == "main" for op in module.ops):
        yield from host_source(module, machine).units


def llvm_text(module: ModuleOp, machine: Machine) -> str:
    return "\n".join(source for source, _ in _sources(module, machine))


def assembly_text(module: ModuleOp, machine: Machine) -> str:
    return "\n".join(assembly(source, machine, effort) for source, effort in _sources(module, machine))
