"""Compiles the programs for each example, and refuses whatever would need Python.

There is no compiler when a call comes. So an example gets the program that `jit` would make for it, then one
for other sizes and values, and last a slower one that tests everything as it goes.
"""

import itertools
import warnings
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from xdsl.dialects.builtin import ArrayAttr, DictionaryAttr, ModuleOp
from xdsl.ir import Operation

from fusile import pipeline
from fusile.analysis.structure import argument_note, host_function, source_line
from fusile.dialects import array, snapshot
from fusile.dialects.walking import walk
from fusile.errors import CompileError
from fusile.exporting import heaps, layouts, results
from fusile.exporting.binding import kind_of
from fusile.exporting.subjects import Subject
from fusile.frontends.python import regions
from fusile.frontends.python.inputs import HOPELESS
from fusile.frontends.python.plans import Request
from fusile.frontends.python.regions import Refusal, Trace
from fusile.frontends.shared.facts import SMALL_EXTENT
from fusile.lowlevel.machines import Machine
from fusile.operations import FOREIGN
from fusile.runtime import constants, matching, stack
from fusile.runtime import signature as sig
from fusile.runtime.compiling import collect_garbage
from fusile.runtime.elf import Image
from fusile.runtime.finish import Assembly, Failure
from fusile.targets.cpu import linking, pointer_calls

_MISSES = 3  # the front end is told that so many calls have missed, and then assumes only what it must
_MOST_FLAGS = 3  # arguments of type `bool` for which both values are compiled
_SAME_FORM = "it must return the same number of values on every path, in the same form"


class Build(NamedTuple):
    """A program's code for one level of CPU."""

    images: tuple[Image, ...]
    frozen: dict[int, tuple[sig.Array | sig.Number, Any]]  # other inputs than arguments, by first word
    word_count: int


class Program(NamedTuple):
    signature: sig.Signature
    exits: tuple[sig.Exit, ...]
    returns: dict[int, results.Returned]  # by exit
    places: dict[int, str]  # the file and line of each exit, for messages
    copyable: frozenset[int]  # see `layouts.copyable`
    threads: int
    misses: int  # as for `_MISSES`; programs with fewer assume more, and are tried first
    builds: tuple[Build, ...]  # for each level
    heap: heaps.Constants | None

    def arguments(self) -> Iterator[tuple[int, int, sig.Guard, int]]:
        """The position, slot, guard and first input word of each argument."""
        for slot, (each, word) in enumerate(zip(self.signature.slots, _first_words(self.signature))):
            if isinstance(each.source, sig.Argument):
                yield each.source.position, slot, each.guard, word


class Example(NamedTuple):
    kinds: tuple[tuple[int, int], ...]  # of each argument: the code of its dtype, and its rank
    layouts: dict[int, sig.Array]  # by position: the layout that a copy of the argument gets
    programs: list[Program]


class Entry(NamedTuple):
    subject: Subject
    examples: list[Example]
    expression: str  # see `results.Returned`
    result_count: int


def _first_words(signature: sig.Signature) -> list[int]:
    return sig.first_words(each.guard for each in signature.slots)


def compile_subject(subject: Subject, machines: Sequence[Machine]) -> Entry:
    examples = [_example(subject, each, machines) for each in subject.examples]
    programs = (program for example in examples for program in example.programs)
    forms = {each.expression: len(each.results) for program in programs for each in program.returns.values()}
    if len(forms) != 1:
        raise subject.refusal(_SAME_FORM)
    return Entry(subject, examples, *forms.popitem())


def _example(subject: Subject, given: tuple[Any, ...], machines: Sequence[Machine]) -> Example:
    """Compiles the program for the example itself, and then those for other sizes, flags and strides."""
    programs = [_compile(subject, _trace(subject, given, []), 0, machines)]
    expressions = {each.expression for each in programs[0].returns.values()}
    dense = tuple(map(layouts.dense, given))

    def add_general(arguments: tuple[Any, ...], misses: int = _MISSES) -> CompileError | None:
        """Adds a program that assumes little. Gives the error if it cannot leave all extents free."""
        refusal = None
        for frees_extents in (True, False):  # some functions compile only while tiny extents are constants
            try:
                shapes = _trace(subject, arguments, []).shapes if frees_extents else {}
                earlier = [{key: (-1,) * len(shape) for key, shape in shapes.items()}] * misses
                trace = _trace(subject, arguments, earlier)
                _forget_small_extents(trace)
                program = _compile(subject, trace, misses, machines)
                if {each.expression for each in program.returns.values()} != expressions:
                    raise subject.refusal(_SAME_FORM)
            except CompileError as error:
                refusal = refusal or error
            else:
                programs.append(program)
                break
        return refusal

    for arguments in _with_each_flag(dense):
        refusal = add_general(arguments)
        if subject.nodes is None:
            refusal = add_general(arguments, HOPELESS) and refusal
        if refusal:
            warnings.warn(
                f"{subject.name} takes only some sizes or values; for others, {refusal}", stacklevel=1
            )
    arrays = {n: each for n, each in enumerate(dense) if isinstance(each, np.ndarray)}
    used = {n for each in programs for n, _, guard, _ in each.arguments() if isinstance(guard, sig.Array)}
    in_place = {n for each in programs for n in used - each.copyable}
    for backwards in (False, True)[: max((arrays[n].ndim for n in in_place), default=0)]:
        spread = {n: layouts.spread(arrays[n], backwards=backwards) for n in in_place}
        add_general(tuple(spread.get(n, each) for n, each in enumerate(dense)))
    copies = {n: sig.Array(arrays[n].dtype, *matching.layout_of(arrays[n])) for n in sorted(used)}
    return Example(tuple(map(kind_of, given)), copies, programs)


def _with_each_flag(arguments: tuple[Any, ...]) -> Iterator[tuple[Any, ...]]:
    """The arguments with every combination of their bools, since a program takes a bool for a constant."""
    flags = [n for n, each in enumerate(arguments) if type(each) is bool][:_MOST_FLAGS]
    return itertools.product(
        *((each, not each) if n in flags else (each,) for n, each in enumerate(arguments))
    )


def _trace(subject: Subject, arguments: Sequence[Any], earlier: Sequence[dict[str, Any]]) -> Trace:
    try:
        request = Request(subject.function, None, arguments, {}, earlier, subject.options, native=True)
        return regions.trace(request._replace(standalone=True, for_python=False))
    except Refusal as refusal:
        raise subject.refusal(f"{subject.place(*refusal.place)}: {refusal}") from None


def _forget_small_extents(trace: Trace) -> None:
    """Drops the hints of small extents, since an example is often far smaller than the real work."""
    extents = set[int]()
    for slot, word in zip(trace.signature.slots, _first_words(trace.signature)):
        if isinstance(slot.guard, sig.Array) and isinstance(slot.source, sig.Argument):
            extents.update(range(word + 1, word + 1 + len(slot.guard.order)))
    main, kept = host_function(trace.module), []
    for argument, notes in zip(main.args, main.arg_attrs or ()):
        is_small = (argument_note(argument, "hint") or 0) < SMALL_EXTENT
        forgets = is_small and argument_note(argument, "word") in extents
        kept.append(
            DictionaryAttr({name: n for name, n in notes.data.items() if name != "hint" or not forgets})
        )
    main.arg_attrs = ArrayAttr(kept) if kept else None


def _compile(subject: Subject, trace: Trace, misses: int, machines: Sequence[Machine]) -> Program:
    on_heap = _heap_constants(subject, trace)
    _check_inputs(subject, trace)
    _check_operations(subject, trace)
    returns, places = {}, {}
    for op in walk(trace.module):
        if isinstance(op, array.LeaveOp | array.CheckOp | array.CheckpointOp):
            if (number := op.form.exit) is None or number < 0:
                continue
            way_out, line = trace.exits[number], source_line(op)
            places[number] = subject.place(*line) if line else subject.name
            if _returns(way_out):
                try:
                    returns[number] = results.flattened(way_out, trace)
                except results.NotPlain as reason:
                    raise subject.refusal(f"{places[number]}: {reason}") from None
    copyable = layouts.copyable(trace, is_model=subject.nodes is not None)
    kept = snapshot.dumps(trace.module)
    builds = tuple(_build(subject, trace, snapshot.loads(kept)[0], machine) for machine in machines)
    return Program(
        trace.signature,
        trace.exits,
        returns,
        places,
        copyable,
        trace.options.threads or 0,
        misses,
        builds,
        on_heap,
    )


def _returns(way_out: sig.Exit) -> bool:
    """Whether an exit returns a result, and leaves Python nothing else to do."""
    if way_out.suspends or isinstance(way_out.finish, Failure):
        return False
    finish = way_out.finish
    return finish is None or (isinstance(finish, Assembly) and not finish.calls and not finish.stores)


def _check_inputs(subject: Subject, trace: Trace) -> None:
    slots = trace.signature.slots
    for each in slots:
        source, guard = each.source, each.guard
        if isinstance(source, sig.Address):
            raise subject.refusal("it calls a C function through its address in this process")
        if isinstance(source, sig.Argument):
            is_checkable = isinstance(guard, sig.Array | sig.Number | sig.Equal | sig.Instance | sig.Anything)
            if not is_checkable or (
                isinstance(guard, sig.Equal) and type(guard.value) is int and abs(guard.value) >= 2**63
            ):
                raise subject.refusal(f"C cannot describe its argument {subject.parameters[source.position]}")
        elif hasattr(source, "parent") and isinstance(slots[source.parent].source, sig.Argument):
            raise subject.refusal("it looks inside an argument in a way that only Python can")
        elif isinstance(guard, sig.Array) and guard.written:
            raise subject.refusal(f"it writes to {getattr(source, 'name', 'an array')}, which is no argument")


def _check_operations(subject: Subject, trace: Trace) -> None:
    for op in walk(trace.module):
        if isinstance(op, array.CalloutOp | array.ProbeOp):
            reason = "Python would have to run this"
        elif isinstance(op, array.CallOp) and pointer_calls.is_one(op.form):
            reason = f"it calls {op.form.routine}, which only NumPy and SciPy have"
        else:
            continue
        raise _refusal_at(op, subject, reason)
    if trace.signature.is_rechecked or trace.signature.probes:
        raise subject.refusal("it waits for Python to change something")


def _refusal_at(op: Operation, subject: Subject, reason: str) -> CompileError:
    line = source_line(op)
    return subject.refusal(f"{subject.place(*line)}: {reason}" if line else reason)


def _heap_constants(subject: Subject, trace: Trace) -> heaps.Constants | None:
    try:
        return heaps.constants_of(trace) if trace.signature.uses_heap else None
    except heaps.NeedsPython as need:
        raise _refusal_at(need.op, subject, need.reason) from None


def _build(subject: Subject, trace: Trace, module: ModuleOp, machine: Machine) -> Build:
    pipeline.run(
        module, pipeline.Settings(machine, trace.options), pipeline.CPU, lambda *_: collect_garbage()
    )
    code = linking.machine_code(module, machine, subject.name)
    for callback in code.callbacks:
        if callback is not stack.lower_floor:
            place = getattr(callback, "place", None)
            where = f"{subject.place(place[0], place[2])}: " if place else ""
            raise subject.refusal(
                f"{where}Python would have to run {getattr(callback, 'routine', 'a part of it')}"
            )
    images = tuple(map(Image, code.objects))
    for symbol in (symbol for each in images for symbol in each.needed):
        if symbol.startswith(f"fusile_{FOREIGN}"):
            raise subject.refusal("it calls a special function that only SciPy has")
    signature, objects = constants.extended(trace.signature, trace.objects, linking.recipes(module))
    used = {argument_note(each, "word") for each in host_function(module).args if each.uses}
    frozen, words = {}, _first_words(signature)
    for slot, thing, first, stop in zip(signature.slots, objects, words, words[1:]):
        is_needed = not isinstance(slot.source, sig.Argument) and used.intersection(range(first, stop))
        if is_needed and isinstance(slot.guard, sig.Array | sig.Number):
            frozen[first] = slot.guard, thing
    return Build(images, frozen, words[-1])
