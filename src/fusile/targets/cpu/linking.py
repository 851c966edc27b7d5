"""Compiles a finished module's host program, kernels and microkernels to object code."""

from collections.abc import Callable, Iterator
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
from fusile.lowlevel.assemble import Effort, assembly, object_code
from fusile.lowlevel.machines import Machine
from fusile.runtime import cache
from fusile.runtime.constants import Recipe
from fusile.targets.cpu.host import HostSource, host_source
from fusile.targets.cpu.kernels import kernel_source, routine_of
from fusile.targets.cpu.products import routine_for
from fusile.targets.cpu.sorting import routines as sorting
from fusile.targets.cpu.sparse import kinds as sparse_kinds
from fusile.targets.cpu.sparse import routine as sparse_routine
from fusile.targets.cpu.tiles.sources import tile_sources


class MachineCode(NamedTuple):
    objects: tuple[bytes, ...]
    callbacks: tuple[Any, ...]


def _effort(host: HostSource) -> Effort:
    return Effort.FULL if host.has_scalar_loops else Effort.GLUE


def kernel_objects(module: ModuleOp, machine: Machine) -> list[bytes]:
    """Equal kernels compile once, in any program."""
    called = [
        routine_of(op) for kernel in kernels_of(module) for op in kernel.walk() if isinstance(op, CallOp)
    ]
    return routine_objects(called, machine) + [
        cache.remember(
            cache.key("kernel", fingerprint(kernel), machine.identity),
            lambda: object_code(kernel_source(kernel, machine), machine, Effort.TUNED),  # noqa: B023
        )
        for kernel in kernels_of(module)
    ]


def routine_objects(routines: list[microkernels.Routine], machine: Machine) -> list[bytes]:
    needed = dict.fromkeys(
        each for routine in routines for each in (routine, *microkernels.dependencies(routine))
    )
    return [
        cache.remember(
            cache.key("routine", routine.symbol, machine.identity),
            lambda: object_code(microkernels.source(routine, machine), machine, Effort.TUNED),  # noqa: B023
        )
        for routine in needed
    ]


def _sparse_routines(module: ModuleOp, machine: Machine) -> list[sparse_routine.Routine]:
    statements = (op for op in module.walk() if isinstance(op, sparse.ComputeOp | sparse.SplitOp))
    return list(dict.fromkeys(sparse_routine.routine_of(op, machine) for op in statements))


def _sparse_object(routine: sparse_routine.Routine, machine: Machine) -> bytes:
    return cache.remember(
        cache.key("routine", routine.symbol, machine.identity),
        lambda: object_code(sparse_kinds.source(routine, machine), machine, Effort.TUNED),
    )


def _routine_sources(module: ModuleOp, machine: Machine) -> dict[str, Callable[[], str]]:
    return {**tile_sources(module, machine), **sorting.sources_in(module, machine)}


def _with_called_functions(module: ModuleOp) -> list[ModuleOp]:
    """They are linked together, so two kernels may share a name only if they are equal."""
    called = called_functions(module)
    known = {kernel.sym_name.data: kernel for kernel in kernels_of(module)}
    for each in called:
        names = {kernel.sym_name.data: enter_kernel(kernel, known) for kernel in kernels_of(each)}
        for launch in (op for op in host_function(each).walk() if isinstance(op, LaunchOp)):
            launch.form = launch.form._replace(kernel=names[launch.form.kernel])
    return [module, *called]


def machine_code(module: ModuleOp, machine: Machine, title: str = "main") -> MachineCode:
    modules = _with_called_functions(module)
    host = host_source(module, machine, title)
    dispatched = [routine_for(dispatch) for each in modules for dispatch in dispatches_in(each)]
    objects = [object_code(host.text, machine, _effort(host))]
    objects += [kernel for each in modules for kernel in kernel_objects(each, machine)]
    objects += [_sparse_object(routine, machine) for routine in _sparse_routines(module, machine)]
    objects += [
        cache.remember(
            cache.key("routine", symbol, machine.identity),
            lambda: object_code(source(), machine, Effort.TUNED),  # noqa: B023
        )
        for symbol, source in _routine_sources(module, machine).items()
    ]
    return MachineCode(
        tuple(dict.fromkeys([*objects, *routine_objects(dispatched, machine)])),
        tuple(host.callbacks),
    )


def recipes(module: ModuleOp) -> tuple[Recipe, ...]:
    return tuple(op.form for op in module.ops if isinstance(op, ConstantOp))


def _sources(module: ModuleOp, machine: Machine) -> Iterator[tuple[str, Effort]]:
    modules = _with_called_functions(module)
    for kernel in {each.sym_name: each for owner in modules for each in kernels_of(owner)}.values():
        yield kernel_source(kernel, machine), Effort.TUNED
    for routine in _sparse_routines(module, machine):
        yield sparse_kinds.source(routine, machine), Effort.TUNED
    for source in _routine_sources(module, machine).values():
        yield source(), Effort.TUNED
    if any(isinstance(op, FuncOp) and op.sym_name.data == "main" for op in module.ops):
        host = host_source(module, machine)
        yield host.text, _effort(host)


def llvm_text(module: ModuleOp, machine: Machine) -> str:
    return "\n".join(source for source, _ in _sources(module, machine))


def assembly_text(module: ModuleOp, machine: Machine) -> str:
    return "\n".join(assembly(source, machine, effort) for source, effort in _sources(module, machine))
