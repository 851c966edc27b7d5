"""Emits the C function for an entry. It tries each program as the arguments are, and then on copies."""

import math
from collections.abc import Sequence
from dataclasses import replace

from fusile.exporting import values
from fusile.exporting.attempts import Miss, array_guards, check_writes, give_argument
from fusile.exporting.binding import DTYPES, NUMPY_NUMBER, PYTHON_NUMBER, PYTHON_TYPES, Status
from fusile.exporting.programs import Entry, Example
from fusile.exporting.run_time import fail, level
from fusile.exporting.values import LAYOUT, value_at
from fusile.lowlevel import ir
from fusile.lowlevel.code import I32, PTR, VOID, Code, Value
from fusile.runtime.native.heap.routines import zero
from fusile.runtime.native.records import leave_if, null, return_if

_ADVICE = "If they are right, export it with such an example too."
_MISSES = {
    Miss.LAYOUT: (Status.WRONG_LAYOUT, f"it was not compiled for these strides. {_ADVICE}"),
    Miss.SIZE: (Status.WRONG_SIZE, f"it was not compiled for these shapes or values. {_ADVICE}"),
    Miss.OVERLAP: (Status.OVERLAP, "an array that it writes to may overlap itself or another argument"),
    Miss.READ_ONLY: (Status.BAD_ARGUMENT, "an array that it writes to is read-only"),
}


def accepted_kinds(entry: Entry) -> str:
    """The types that it takes, such as `(x: float32[:], steps: int) or (x: float64[:], steps: int)`."""

    def spelled(code: int, rank: int) -> str:
        if not code:
            return "None"
        dtype = DTYPES[code - 1]
        if rank == PYTHON_NUMBER:
            return next(kind.__name__ for kind, scalar in PYTHON_TYPES.items() if scalar is dtype.type)
        return f"numpy.{dtype}" if rank == NUMPY_NUMBER else f"{dtype}[{', '.join(':' * rank)}]"

    def listed(example: Example) -> str:
        pairs = zip(entry.subject.parameters, example.kinds)
        return f"({', '.join(f'{name}: {spelled(*kind)}' for name, kind in pairs)})"

    return " or ".join(dict.fromkeys(map(listed, entry.examples)))


def define_entry(
    module: ir.Module, symbol: str, entry: Entry, attempts: Sequence[Sequence[str]], lowest: str
) -> None:
    """Defines the C function.

    `attempts` has the symbols of each example's attempts. `lowest` names the lowest level, for an error.
    """
    name, parameters = entry.subject.name, entry.subject.parameters
    code = Code(module, symbol, I32, [PTR] * (len(parameters) + 1))
    *given, results = code.arguments
    arguments, is_missing = values.room_for(code, len(given)), [each.eq(0) for each in given]
    for position, pointer in enumerate(given):  # first, since a result may take the place of an argument
        with code.when(pointer.ne(0)):
            values.assign(value_at(arguments, position), value_at(pointer))
    with code.when(results.eq(0)):
        fail(code, Status.BAD_ARGUMENT, f"{name}: the pointer for its results is null")
    zero(results, LAYOUT.size * entry.result_count)
    for parameter, condition in zip(parameters, is_missing):
        with code.when(condition):
            fail(code, Status.BAD_ARGUMENT, f"{name}: {parameter} is a null pointer")
    with code.when(level(code) < 0):
        fail(code, Status.UNSUPPORTED_CPU, f"{name}: this CPU lacks the instructions of the level {lowest}")

    miss = code.variable(code.const(I32, 0))
    tries: list[tuple[float, Example, str]] = []
    for number, (example, names) in enumerate(zip(entry.examples, attempts)):
        _define_copying(module, copying := f"copying.{name}.{number}", entry, example, names)
        tries += [(program.misses, example, each) for program, each in zip(example.programs, names)]
        tries.append((math.inf, example, copying))
    tries.sort(key=lambda each: each[0])
    for kinds in dict.fromkeys(each.kinds for each in entry.examples):
        described = (value_at(arguments, position) for position in range(len(kinds)))
        differences = (
            each.dtype.ne(dtype) | each.rank.ne(rank) & (dtype > 0)
            for each, (dtype, rank) in zip(described, kinds)
        )
        with code.when(~values.any_of(code, differences)):
            _check_arrays(arguments, entry, kinds)
            for attempt in (attempt for _, example, attempt in tries if example.kinds == kinds):
                status = code.call(attempt, I32, arguments, results)
                return_if(status >= 0, status)
                miss.set(miss.get().min(status))
    for kind, (failure, reason) in _MISSES.items():
        with code.when(miss.get().eq(int(kind))):
            fail(code, failure, f"{name}: {reason}")
    fail(code, Status.WRONG_TYPE, f"{name} takes {accepted_kinds(entry)}")


def _check_arrays(arguments: Value, entry: Entry, kinds: Sequence[tuple[int, int]]) -> None:
    """Fails the call for an array that cannot exist, or that lacks an extent which a model declares."""
    code, name, parameters = arguments.code, entry.subject.name, entry.subject.parameters
    for position, (_, rank) in enumerate(kinds):
        if rank >= 0:
            with code.when(values.is_absurd(value_at(arguments, position), rank)):
                reason = "has null data, or an impossible shape or stride"
                fail(code, Status.BAD_ARGUMENT, f"{name}: {parameters[position]} {reason}")
    for (position, axis), wanted in entry.subject.extents.items():
        actual = values.extent(value_at(arguments, position), axis)
        with code.when(actual.ne(wanted)):
            fail(
                code,
                Status.WRONG_SIZE,
                [f"{name}: axis {axis} of {parameters[position]} must have {wanted} items, not ", actual],
            )


def _define_copying(
    module: ir.Module, symbol: str, entry: Entry, example: Example, attempts: Sequence[str]
) -> None:
    """Defines an attempt that runs on dense copies of the arguments, and writes any changes back."""
    code = Code(module, symbol, I32, [PTR, PTR], exported=False)
    (arguments, results), programs = code.arguments, example.programs
    written = {n for each in programs for n, guard in array_guards(each).items() if guard.written}
    guards = {n: replace(guard, group=n, written=n in written) for n, guard in example.layouts.items()}
    copyable = [
        n for n in guards if all(n in each.copyable or n not in array_guards(each) for each in programs)
    ]
    needs_copy = {n: values.checked_strides(value_at(arguments, n), guards[n])[0] for n in copyable}
    return_if(~values.any_of(code, needs_copy.values()), int(Miss.LAYOUT))
    check_writes(arguments, guards)

    copies, done = values.room_for(code, len(example.kinds)), code.block()
    status, memory = (
        code.variable(code.const(I32, int(Miss.LAYOUT))),
        {n: code.variable(null(code)) for n in copyable},
    )
    for position in range(len(example.kinds)):
        values.assign(value_at(copies, position), value_at(arguments, position))
    has_memory = code.variable(code.const(I32, 0))
    for position, is_needed in needs_copy.items():
        with code.when(is_needed):
            values.make_dense(copy := value_at(copies, position), guards[position])
            leave_if(copy.data.eq(0), done)
            memory[position].set(copy.data)
            values.copy_elements(copy, value_at(arguments, position), guards[position])
    has_memory.set(1)
    ran = code.block()
    for attempt in attempts:
        outcome = code.call(attempt, I32, copies, results)
        status.set((outcome >= 0).select(outcome, outcome.min(status.get())))
        leave_if(outcome >= 0, ran)
    code.jump(done)

    code.continue_at(ran)
    for position, is_needed in needs_copy.items():
        with code.when(is_needed):
            if position in written:
                values.copy_elements(
                    value_at(arguments, position), value_at(copies, position), guards[position]
                )
            for result in (value_at(results, place) for place in range(entry.result_count)):
                with code.when(result.argument.eq(position + 1)):
                    give_argument(result, arguments, position)
    code.continue_at(done)
    for each in memory.values():
        code.call("fusile_free_scratch", VOID, each.get())
    with code.when(has_memory.get().eq(0)):
        fail(code, Status.NO_MEMORY, f"{entry.subject.name}: there is not enough memory")
    code.ret(status.get())
