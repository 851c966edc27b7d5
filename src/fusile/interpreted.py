"""`target="reference"`: traces a function as usual, but runs the IR in Python instead of as machine code."""

import functools
import types
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from xdsl.dialects.linalg import ops as linalg

from fusile import compiler, pipeline
from fusile.dialects.analysis import host_function
from fusile.errors import CompileError
from fusile.frontends.python.driver import make_driver
from fusile.frontends.python.regions import Refusal, WillRaise
from fusile.frontends.python.sites import Site
from fusile.frontends.python.source import NoSource, source_of
from fusile.operations import INT64
from fusile.options import Options
from fusile.runtime import matching
from fusile.runtime import signature as sig
from fusile.specialiser import MOST_VARIANTS
from fusile.targets.cpu.entry_points import native_kernels
from fusile.targets.python_host import Host, load_host
from fusile.targets.reference.kernels import interpreted_kernels
from fusile.targets.reference.memory import Buffer, InvalidAccess

_MISSED: Any = object()


def interpreted(function: types.FunctionType, options: Options, stage: str = "fuse") -> Callable[..., Any]:
    """Runs the IR as it is after `stage`. From `schedule` on, the kernels themselves are machine code."""
    if stage not in pipeline.STAGES:
        raise ValueError(f"there is no IR to run after {stage!r}; choose from {', '.join(pipeline.STAGES)}")

    def region(
        site: Site, on_compile: Callable[[], None], on_decline: Callable[[], None]
    ) -> Callable[..., int]:
        def stay(cells: Any) -> int:
            return site.position

        return _Interpreter(function, options, stage, site, stay, stay, on_compile)

    @functools.cache
    def driver() -> types.FunctionType:
        try:
            return make_driver(function, source_of(function), region)
        except (NoSource, SyntaxError, RecursionError):
            return function

    def in_regions(*args: Any, **kwargs: Any) -> Any:
        driver().__defaults__, driver().__kwdefaults__ = function.__defaults__, function.__kwdefaults__
        return driver()(*args, **kwargs)

    return _Interpreter(function, options, stage, None, function, in_regions)


class _Program(NamedTuple):
    signature: sig.Signature
    exits: tuple[sig.Exit, ...] = ()
    host: Host | None = None  # None where the code was refused


class _Interpreter:
    """`plain` runs the code in Python, and `refused` where it does not compile."""

    def __init__(
        self,
        function: types.FunctionType,
        options: Options,
        stage: str,
        site: Site | None,
        plain: Callable[..., Any],
        refused: Callable[..., Any],
        on_program: Callable[[], None] = lambda: None,
    ) -> None:
        self._function, self._options, self._stage, self._site = function, options, stage, site
        self._plain, self._refused, self._on_program = plain, refused, on_program
        self._programs: list[_Program] = []
        self._shapes: list[dict[str, Any]] = []

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        if not set(np.geterr().values()) <= {"ignore", "warn"}:
            return self._plain(*args, **kwargs)
        for program in self._programs:
            if (result := self._attempt(program, args, kwargs)) is not _MISSED:
                return result
        if len(self._programs) >= MOST_VARIANTS and not self._options.strict:
            return self._plain(*args, **kwargs)
        if (fresh := self._compile(args, kwargs)) is None:
            result = self._plain(*args, **kwargs)
            if self._options.strict:
                raise CompileError(
                    f"Fusile does not compile a use of an operation in {self._function.__qualname__}"
                )
            return result
        self._programs.append(fresh)
        result = self._attempt(fresh, args, kwargs)
        return self._plain(*args, **kwargs) if result is _MISSED else result

    def _compile(self, args: Sequence[Any], kwargs: dict[str, Any]) -> _Program | None:
        """None if the call is going to raise."""
        try:
            traced = compiler.trace(self._function, self._site, args, kwargs, self._shapes, self._options)
        except WillRaise:
            return None
        except Refusal as refusal:
            if self._options.strict:
                raise CompileError(f"{refusal.place[0]}:{refusal.place[1]}: {refusal}") from None
            return _Program(refusal.signature)
        module, settings = traced.module, compiler.settings_for(self._options)
        pipeline.run(module, settings, self._stage)
        if any(isinstance(op, linalg.GenericOp) for op in module.walk()):
            kernels = interpreted_kernels(module)
        else:
            kernels = native_kernels(module, settings.machine, self._options.threads or 0)
        self._shapes.append(traced.shapes)
        self._on_program()
        return _Program(traced.signature, traced.exits, load_host(host_function(module), kernels))

    def _attempt(self, program: _Program, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
        if (objects := matching.match(program.signature, self._function, args, kwargs)) is None:
            return _MISSED
        if program.host is None:
            return self._refused(*args, **kwargs)
        guarded = [(slot.guard, thing) for slot, thing in zip(program.signature.slots, objects)]
        saved = [
            (thing, thing.copy()) for guard, thing in guarded if isinstance(guard, sig.Array) and guard.undo
        ]
        with np.errstate(all="ignore"):
            status, results = program.host([word for pair in guarded for word in _words(*pair)])
        if status == sig.Status.MISS:
            return _MISSED
        if status == sig.Status.RESTART:
            for thing, copy in saved:
                thing[...] = copy
            return self._plain(*args, **kwargs)
        if status < 0:
            raise InvalidAccess("control reached a place that the compiler took to be unreachable")
        way_out, items = program.exits[status], iter(results)
        leaves = [_boxed(leaf, items, objects) for leaf in way_out.leaves]
        if way_out.finish is not None:
            return way_out.finish(*leaves)
        return tuple(leaves) if way_out.as_tuple else leaves[0]


def _words(guard: sig.Guard, thing: Any) -> list[Any]:
    if isinstance(guard, sig.Array):
        return [Buffer.of(thing), *thing.shape, *(matching.checked_strides(guard, thing) or ())]
    if isinstance(guard, sig.Number):
        return [int(thing) if guard.dtype == INT64 else guard.dtype.type(thing)] * sig.word_count(guard)
    return []


def _boxed(leaf: sig.Leaf, items: Iterator[Any], objects: Sequence[Any]) -> Any:
    match leaf:
        case sig.Passed(slot):
            return objects[slot]
        case sig.Constant(value):
            return value
        case sig.Number(dtype, python):
            number = dtype.type(next(items))
            return number.item() if python else number
    buffer: Buffer = next(items)
    shape, strides = (tuple(next(items) for _ in range(leaf.rank)) for _ in range(2))
    if buffer.memory is None:
        return None
    view, owner = buffer.view(0, shape, strides), buffer.memory.owner
    dtype = matching.live_dtype(leaf)
    if leaf.bfloat16:
        view = view.view(dtype)
    if buffer.whole and (owner.shape, owner.dtype) == (shape, dtype):
        if buffer.memory.counted:  # the program's own, not an argument
            owner.flags.writeable = leaf.writeable
        return owner
    view.flags.writeable = leaf.writeable and owner.flags.writeable
    return view
