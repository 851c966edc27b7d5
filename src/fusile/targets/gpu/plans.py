"""Emits the part of a device kernel that runs on the host, as Python: sizes, scratch and launches.

The function takes the device's queue, and then a pair of a block and a byte offset for each pointer.
"""

import types
from typing import Any

from xdsl.dialects import func, memref
from xdsl.dialects.builtin import DenseArrayBase, MemRefType
from xdsl.ir import Block, Operation, SSAValue

from fusile.dialects import gpu, kernel, scalar
from fusile.dialects.kernel import Size
from fusile.dialects.scalar import INDEX
from fusile.dialects.walking import walk
from fusile.runtime.devices.kernels import Variant, load_plan
from fusile.targets.gpu.launches import (
    INDEX_OPERATIONS,
    MOST_PRIVATE_BYTES,
    Launch,
    is_host_index,
    launches_of,
    residents_of,
)

_NARROW = 2**30  # with every size and every block of memory below this, no index overflows 32 bits
_LARGEST_NARROW_CONSTANT = 2**24


def plan_source(function: func.FuncOp) -> str:
    plan = _Plan(function)
    plan.block(function.body.block, "    ")
    arguments = ", ".join(["queue", *map(plan.text, function.args)])
    return "\n".join([f"def plan({arguments}):", *plan.lines, "    return"]) + "\n"


def likely_variants(function: func.FuncOp) -> list[Variant]:
    """For each launch, at the sizes that the kernel was scheduled for and with aligned pointers."""
    found: dict[int, Variant] = {}
    memory = types.SimpleNamespace(size=0)
    queue = types.SimpleNamespace(allocate=lambda size: memory, call_library=lambda *arguments: False)
    plan = load_plan(plan_source(function), lambda _, number, variant, *rest: found.update({number: variant}))
    sizes = function.attributes.get(kernel.LIKELY_SIZES)
    likely = sizes.get_values() if isinstance(sizes, DenseArrayBase) else [0] * len(function.args)

    def stand_in(argument: SSAValue, size: int) -> Any:
        if isinstance(argument.type, MemRefType):
            return memory, 0
        return size or 256 if argument.type == INDEX else scalar.dtype_of(argument.type).type(0)

    plan(queue, *map(stand_in, function.args, likely))
    return [
        found.get(number, (0,) * (1 + len(launch.facts) + len(launch.residents)))
        for number, launch in enumerate(launches_of(function))
    ]


class _Plan:
    def __init__(self, function: func.FuncOp) -> None:
        self.lines: list[str] = []
        self._launches = {launch.op: (number, launch) for number, launch in enumerate(launches_of(function))}
        self._names: dict[SSAValue, str] = {}

    def text(self, value: Size) -> str:
        if isinstance(value, int) or (value.type == INDEX and scalar.constant_value(value) is not None):
            return str(value if isinstance(value, int) else scalar.constant_value(value))
        return self._names.setdefault(value, f"v{len(self._names)}")

    def _bytes(self, buffer: SSAValue) -> str:
        return " * ".join(map(self.text, [scalar.dtype_of(buffer.type).itemsize, *kernel.sizes_of(buffer)]))

    def block(self, block: Block, indent: str) -> None:
        for op in block.ops:
            if isinstance(op, gpu.LibraryOp):
                dtype = scalar.dtype_of(op.buffers[0].type).name
                operands = ", ".join(self._matrix(each.owner) for each in op.buffers)
                self.lines.append(
                    f"{indent}if not queue.call_library({op.routine.data!r}, {dtype!r}, {operands}):"
                )
                self.block(op.body.block, indent + "    ")
            elif line := self._line(op):
                self.lines.append(indent + line)

    def _matrix(self, op: Any) -> str:
        assert isinstance(op, memref.ReinterpretCastOp)
        sizes, strides = (", ".join(map(self.text, each)) for each in kernel.window_of(op)[1:])
        return f"({self.text(op.source)}, ({sizes}), ({strides}))"

    def _line(self, op: Operation) -> str | None:
        if isinstance(op, gpu.LaunchOp):
            return self._launch(*self._launches[op])
        if isinstance(op, memref.AllocaOp):
            return f"{self.text(op.results[0])} = queue.allocate({self._bytes(op.results[0])}), 0"
        if type(op) in INDEX_OPERATIONS and is_host_index(op.results[0]) and op.results[0].uses:
            formula = INDEX_OPERATIONS[type(op)].python.format(*map(self.text, op.operands))
            return f"{self.text(op.results[0])} = {formula}"
        return None

    def _launch(self, number: int, launch: Launch) -> str:
        blocks, pointers = self.text(launch.op.gridSizeX), list(map(self.text, launch.pointers))
        spills = [f"{self._spilled(each)} * {launch.threads} * {blocks}" for each in launch.privates]
        sizes = [blocks, *spills, *(f"{each}[0].size" for each in pointers)]
        sizes += [self.text(each) for each in launch.numbers if each.type == INDEX]
        variant = [
            "True" if _has_large_constant(launch) else f"max(0, {', '.join(sizes)}) >= {_NARROW}",
            *(
                f"not ({' or '.join(sorted(self._remainder(*term) for term in fact))})"
                for fact in launch.facts
            ),
            *(f"{self.text(each)} * ({self._is_resident(each)})" for each in launch.residents),
        ]
        memory = [*(f"{each}[0]" for each in pointers), *(f"queue.allocate({each})" for each in spills)]
        words = [*(f"{each}[1]" for each in pointers), *map(self._words, launch.numbers)]
        lists = ", ".join(
            "(" + "".join(f"{part}, " for part in each) + ")" for each in (variant, memory, words)
        )
        return f"if {blocks} > 0: launch(queue, {number}, {lists}, {blocks})"

    def _remainder(self, value: SSAValue, number: int) -> str:
        return f"{self.text(value)}{'[1]' if isinstance(value.type, MemRefType) else ''} % {number}"

    def _is_resident(self, count: SSAValue) -> str:
        assert isinstance(count.owner, Operation)
        return f"0 < {self.text(count)} <= {gpu.number_on(count.owner, gpu.RESIDENT)}"

    def _spilled(self, buffer: SSAValue) -> str:
        """The bytes that each thread keeps in global memory instead of in registers."""
        counts, size = list(map(residents_of, kernel.sizes_of(buffer))), self._bytes(buffer)
        if None in counts:
            return size
        tests = [self._is_resident(count) for each in counts for count in each or ()]
        return f"(0 if {' and '.join([*tests, f'{size} <= {MOST_PRIVATE_BYTES}'])} else {size})"

    def _words(self, value: SSAValue) -> str:
        return self.text(value) if value.type == INDEX else f"*words({self.text(value)})"


def _has_large_constant(launch: Launch) -> bool:
    results = (
        each for op in (*launch.repeated, *walk(launch.op)) for each in op.results if each.type == INDEX
    )
    return any(abs(scalar.constant_value(each) or 0) > _LARGEST_NARROW_CONSTANT for each in results)
