"""Compiles the parts of a stored script, with the options that scripts have and `jit` has not."""

import dataclasses
import functools
import warnings
from collections.abc import Sequence
from typing import Any

from xdsl.dialects import func
from xdsl.dialects.builtin import ModuleOp, UnitAttr
from xdsl.ir import Operation
from xdsl.rewriter import Rewriter

from fusile import pipeline
from fusile.analysis.aliasing import Aliases
from fusile.analysis.placement import written_slots
from fusile.analysis.structure import function_of, host_function
from fusile.dialects import array, gpu, snapshot
from fusile.dialects.walking import walk
from fusile.errors import CompilerBugWarning, DeviceError
from fusile.frontends.shared.replay import specialised
from fusile.lowlevel.assemble import Effort, object_code
from fusile.lowlevel.machines import MACHINES, Machine, ProductTile, current_machine
from fusile.passes.algebra import remove_dead_code
from fusile.passes.split import products
from fusile.passes.split.outlining import Boundary, outline
from fusile.passes.split.sinking import sink_temporaries
from fusile.runtime.devices.kernels import DeviceCode
from fusile.runtime.parts import Interface, PartCode
from fusile.scripts.devices import ForDevice, ForHost
from fusile.scripts.explaining import explain, explains
from fusile.scripts.settings import ProductOptions, Settings
from fusile.targets.cpu import recursion
from fusile.targets.cpu.parts import part_code

_LOWEST_TILE, _TALLEST_TILE, _WIDEST_TILE, _MOST_UNROLLING, _DEEPEST_BLOCK = 3, 16, 8, 16, 1024


def pipeline_settings(settings: Settings) -> pipeline.Settings:
    machine = current_machine() or MACHINES["sse2"]  # without one, no part is compiled
    return pipeline.Settings(_tuned(machine, settings.products), settings.options)


def _power_of_two(number: int, most: int) -> int:
    return 1 << max(1, min(number, most)).bit_length() - 1


def _tuned(machine: Machine, options: ProductOptions) -> Machine:
    """The machine with the user's tile for products, rounded to one that its microkernels can have."""
    if options._replace(invert_loops=False) == ProductOptions():
        return machine
    usual = machine.product_tile
    width = max(16, _power_of_two((options.vec_size_bits or 2**16) // 8, machine.vector_bytes))
    lanes, rows, vectors, depth = width // 8, usual.rows, usual.vectors, usual.k_block
    if options.tile or options.num_vec_registers:
        # One register holds an element of the left operand, and one row of them the right operand.
        rows = ((options.num_vec_registers or machine.vector_registers) - 1) // vectors - 1
        depth = machine.l1_bytes // (8 * (max(rows, 1) + vectors * lanes))
    rows, columns, depth = (
        *options.fixed_tile_sizes,
        *(rows, vectors * lanes, depth)[len(options.fixed_tile_sizes) :],
    )[:3]
    rows = max(_LOWEST_TILE, min(options.unroll_jam_factor or rows, _TALLEST_TILE))
    tile = ProductTile(
        rows,
        _power_of_two(columns // lanes, _WIDEST_TILE),
        min(usual.few_rows, rows - 1),
        usual.byte_depth,
        max(16, min(depth, _DEEPEST_BLOCK) // 16 * 16),
        _power_of_two(options.unroll_factor or usual.unrolling, _MOST_UNROLLING),
    )
    # The name is part of the key under which kernels are stored.
    return dataclasses.replace(
        machine, name=f"{machine.name} {width} {tile}", vector_bytes=width, product_tile=tile
    )


def prepare_for_split(module: ModuleOp, settings: Settings) -> None:
    function = host_function(module)
    if settings.products_by_blas:
        products.call_blas(function)
        remove_dead_code(module)
    elif settings.products.invert_loops:
        products.transpose(function)
    sink_temporaries(function)


class PartCompiler:
    def __init__(self, stored: bytes | tuple[ModuleOp, Any], settings: Settings) -> None:
        self._settings = settings
        self._module, (self._boundaries, self._exits) = (
            snapshot.loads(stored) if isinstance(stored, bytes) else stored
        )
        self._aliases = functools.cache(Aliases)

    def __call__(self, number: int, calls: Sequence[Sequence[Any]]) -> PartCode | ForDevice | ForHost | None:
        """The code of a part, for calls like these; or None, after a warning, if the compiler fails."""
        boundary: Boundary = self._boundaries[number]
        place = ":".join(map(str, (boundary.position or ())[:2]))
        title = f"part {number}, from {place}"
        try:
            code = self._compile(boundary, calls, title)
        except (DeviceError, MemoryError):
            raise
        except Exception as error:
            reason = f"{type(error).__name__}: {str(error).partition(chr(10))[0][:200]}"
            message = f"NumPy runs the code at {place}, because the compiler failed ({reason})"
            warnings.warn(message, CompilerBugWarning, stacklevel=1)
            return None
        if self._settings.recorder is not None:
            self._settings.recorder.taken_over(boundary.ops, title)
        return code

    def _compile(
        self, boundary: Boundary, calls: Sequence[Sequence[Any]], title: str
    ) -> PartCode | ForDevice | ForHost:
        if functions := [op for op in boundary.ops if isinstance(op, func.FuncOp)]:
            return self._recursion(functions, title)
        module, interface = outline(boundary, self._exits, self._aliases(function_of(boundary.ops[0])))
        module, settings = specialised(module, calls), pipeline_settings(self._settings)
        pipeline.run(module, settings, pipeline.PART_AGAIN, functools.partial(self._record, title))
        if not settings.options.is_for_device:
            return self._for_cpu(module, interface, settings, title)
        placed, code = _for_device(module, settings, functools.partial(self._after, title))
        if code is None:
            settings = settings._replace(options=settings.options._replace(target="cpu"))
            written = written_slots(module)
            return ForHost(self._for_cpu(module, interface, settings, title), written)
        self._explain_code(placed, settings, title)
        return ForDevice(interface, code)

    def _recursion(self, functions: Sequence[func.FuncOp], title: str) -> PartCode | ForHost:
        machine = pipeline_settings(self._settings).machine
        explain(self._settings, "llvm", text := recursion.source(functions, machine), title)
        code = PartCode(
            recursion.interface_of(functions[0]), (object_code(text, machine, Effort.FULL),), (), None
        )
        return ForHost(code, frozenset()) if self._settings.options.is_for_device else code

    def _explain_code(self, module: ModuleOp, settings: pipeline.Settings, title: str) -> None:
        for stage in pipeline.EMITTERS:
            if explains(self._settings, stage):
                explain(self._settings, stage, pipeline.emit(module, settings, stage), title)

    def _for_cpu(
        self, module: ModuleOp, interface: Interface, settings: pipeline.Settings, title: str
    ) -> PartCode:
        pipeline.run(module, settings, pipeline.PART, functools.partial(self._after, title))
        self._explain_code(module, settings, title)
        return part_code(module, interface, settings.machine)

    def _record(self, title: str, stage: str, module: ModuleOp) -> None:
        """Keeps a stage for `--report` alone, since `--explain` has shown it for the whole script."""
        if self._settings.recorder is not None:
            self._settings.recorder.after(stage, module, title)

    def _after(self, title: str, stage: str, module: ModuleOp) -> None:
        if stage == "buffers" and not self._settings.releases:
            for op in [op for op in walk(module) if isinstance(op, array.ReleaseOp) and not _in_parallel(op)]:
                Rewriter.erase_op(op)
        explain(self._settings, stage, module, title)


def _in_parallel(op: Operation | None) -> bool:
    """Whether it is in a parallel loop. Its releases must stay: a worker's memory outlasts the part."""
    return op is not None and (array.PARALLEL in op.attributes or _in_parallel(op.parent_op()))


def _for_device(
    module: ModuleOp, settings: pipeline.Settings, after: pipeline.Observer
) -> tuple[ModuleOp, DeviceCode | None]:
    """A copy of a part that has been through `represent`, lowered for a device, and its code."""
    module, _ = snapshot.loads(snapshot.dumps(module))
    host_function(module).attributes[gpu.IS_PART] = UnitAttr()
    return module, pipeline.device_code(module, settings, pipeline.PART, after)
