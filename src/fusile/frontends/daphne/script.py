"""Builds the module of a whole script."""

import contextlib
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any

from xdsl.dialects.builtin import FloatAttr, ModuleOp

from fusile.dialects import array, sparse
from fusile.errors import Position, ScriptError
from fusile.frontends.daphne import functions, liveness, resolving, separate, syntax, variables
from fusile.frontends.daphne.building import ScriptBuilder
from fusile.frontends.daphne.flow import Flow
from fusile.frontends.daphne.statements import Tracer
from fusile.frontends.shared import hosting
from fusile.frontends.shared.values import PathEnds
from fusile.library.daphne.spelling import nearest
from fusile.library.scripts.numbers import numbers_in
from fusile.library.scripts.request import Request
from fusile.runtime import signature
from fusile.runtime.compiling import compiling


def build(request: Request) -> tuple[ModuleOp, Sequence[signature.Exit]]:
    """The script's module and exits, with every script argument as a constant."""
    return _build(ScriptBuilder(request), {})


def build_open(
    request: Request, wanted_constant: Callable[[ModuleOp], Iterable[array.Scalar]]
) -> tuple[ModuleOp, Sequence[signature.Exit], set[str]]:
    """As `build`, for any values of the numeric script arguments that decide no type.

    Also gives the names of those arguments. `wanted_constant` gives the scalars on which the later stages'
    choice of a representation depends.
    """
    numbers = numbers_in(request.arguments)
    while True:
        request.warnings.clear()
        found = (b := ScriptBuilder(request)).open_arguments
        try:
            module, exits = _build(b, numbers)
        except ScriptError:
            if not found.values:
                raise
            deciding = found.deciding or found.last_tested or set(numbers)
        else:
            found.decide(*wanted_constant(module) if found.values else ())
            if not (deciding := found.deciding):
                return module, exits, set(found.values)
        numbers = {name: number for name, number in numbers.items() if name not in deciding}


def _build(b: ScriptBuilder, numbers: Mapping[str, Any]) -> tuple[ModuleOp, Sequence[signature.Exit]]:
    request = b.request
    b.position = Position(request.path, 1, 1)
    with _deep_stack(b):
        file = resolving.File(request, request.path)
        wanted = _wanted(request, file)
        liveness.annotate(file.block, frozenset(wanted))
        for function in file.defined:
            liveness.annotate(function.body)
        flow, program = Flow(b), functions.Program(request.select_matrix_repr or _asks_for_properties(file))
        tracer, outputs = Tracer(b, flow, program), None
        flow.variables = variables.inputs(b, {} if program.infers_properties else numbers)
        with contextlib.suppress(PathEnds):
            tracer.run(file.block)
            outputs = variables.outputs(b, {name: flow.variables[name] for name in wanted})
        for function in file.defined:
            if function.at.filename == request.path:
                separate.check_unused(tracer, function)
    if b.complaints:
        raise b.complaints[0]
    module = hosting.finish_script(b, outputs, program.functions())
    for each in module.ops:
        each.attributes[sparse.THRESHOLD] = FloatAttr(request.sparsity_threshold, 64)
    return module, b.exits


@contextlib.contextmanager
def _deep_stack(b: ScriptBuilder) -> Iterator[None]:
    """A stack with room for the deepest nesting and for the deepest calls, though not for both at once."""
    try:
        with compiling():
            yield
    except RecursionError:
        raise b.error("calls and statements are nested too deeply here") from None


def _wanted(request: Request, file: resolving.File) -> Sequence[str]:
    own = [name for name in file.scopes[0] if "." not in name]
    for name in request.outputs or ():
        if name not in own:
            message = f"{request.path} has no variable `{name}` at its top level{nearest(name, own)}"
            raise ScriptError(message, ScriptError.PARSING)
    return own if request.outputs is None else request.outputs


def _asks_for_properties(file: resolving.File) -> bool:
    nodes = (node for root in (file.block, *file.defined) for node in root.walk())
    return any(isinstance(node, syntax.Call) and node.name in ("sparsity", "isSymmetric") for node in nodes)
