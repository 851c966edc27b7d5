"""Makes each called function a module of its own, and tells its callers what it does to their memory.

main(%a) { invoke @f(%i) }                main(%a) { invoke @f(%i, %a), writes %a }
f(%i) { store %a[%i] }              ->    module @f { main(%i, %a) { store %a[%i] } }
"""

import itertools
from collections.abc import Mapping, Sequence

from xdsl.dialects import func
from xdsl.dialects.builtin import ArrayAttr, DictionaryAttr, IntegerAttr, ModuleOp, StringAttr, UnitAttr
from xdsl.ir import Operation, Region, SSAValue

from fusile.analysis.aliasing import Aliases, buffers_among
from fusile.analysis.effects import effects
from fusile.analysis.sizes import estimate
from fusile.analysis.structure import CALLED, host_function, is_inside
from fusile.dialects import array
from fusile.dialects.array import BufferType, ScalarType, Table
from fusile.dialects.forms import FormOp, renamed
from fusile.dialects.poly import Poly
from fusile.dialects.walking import walk
from fusile.operations import INT64

_LARGEST_HINT = 2**62


def lift(module: ModuleOp, bodies: Mapping[str, Operation], world: SSAValue | None) -> None:
    """Each of `bodies` is a detached operation that holds one. `world` is given if the heap has arrays."""
    main = host_function(module)
    captured = {name: [*values, *filter(None, [world])] for name, values in _captured(bodies).items()}
    for holder in (main, *bodies.values()):
        for op in _invokes(holder):
            op.form = op.form._replace(operands=(*op.form.operands, *captured[op.form.function]))
            op.attributes |= {array.SHARES: UnitAttr()} if world else {}
    functions = {name: _closed(holder, captured[name]) for name, holder in bodies.items()}
    for name, function in functions.items():
        module.body.block.add_op(ModuleOp([function], {CALLED: UnitAttr()}, StringAttr(name)))
    _find_effects(main, functions)


def _invokes(holder: Operation) -> list[array.InvokeOp]:
    return [op for op in walk(holder) if isinstance(op, array.InvokeOp)]


def _outside(holder: Operation) -> list[SSAValue]:
    return list({value: None for op in walk(holder) for value in op.operands if not is_inside(value, holder)})


def _unshaped(value: SSAValue) -> Sequence[SSAValue]:
    """An input array is passed as its memory and sizes, and given its shape again."""
    return value.owner.operands if isinstance(value.owner, array.StridedOp) else [value]


def _captured(bodies: Mapping[str, Operation]) -> dict[str, list[SSAValue]]:
    """The values of `main` that each function uses, itself or through the functions that it calls."""
    found = {
        name: {each: None for value in _outside(body) for each in _unshaped(value)}
        for name, body in bodies.items()
    }
    for _ in bodies:
        for name, body in bodies.items():
            for op in _invokes(body):
                found[name] |= found[op.form.function]
    return {name: list(values) for name, values in found.items()}


def _closed(holder: Operation, captured: Sequence[SSAValue]) -> func.FuncOp:
    body = holder.regions[0].block
    hints = [_hint(value) for value in (*body.args, *captured)]
    names: dict[SSAValue, SSAValue] = {each: body.insert_arg(each.type, len(body.args)) for each in captured}
    users, first = list(walk(holder)), body.first_op
    assert first is not None
    for value in _outside(holder):
        if isinstance(shaped := value.owner, array.StridedOp):
            body.insert_op_before(
                again := array.StridedOp.of(*renamed(shaped.form, names), results=[value.type]), first
            )
            names[value] = again.results[0]
    for op in users:
        if isinstance(op, FormOp) and not names.keys().isdisjoint(op.operands):
            op.form = renamed(op.form, names)
    function = func.FuncOp("main", (body.arg_types, ()), Region(holder.regions[0].detach_block(0)))
    function.attributes[CALLED] = UnitAttr()
    _note(function, [{"group": number, **hint} for number, hint in enumerate(hints)])
    return function


def _hint(value: SSAValue) -> dict[str, int]:
    is_integer = value.type == ScalarType.of(INT64)
    return {"hint": max(-_LARGEST_HINT, min(estimate(Poly.of(value)), _LARGEST_HINT))} if is_integer else {}


def _note(function: func.FuncOp, notes: Sequence[Mapping[str, int]]) -> None:
    attributes = (
        DictionaryAttr({key: IntegerAttr(number, 64) for key, number in each.items()}) for each in notes
    )
    function.properties["arg_attrs"] = ArrayAttr(attributes)


def _find_effects(main: func.FuncOp, functions: Mapping[str, func.FuncOp]) -> None:
    """Find which parameters may share memory, and which are written, as a least fixed point."""
    _mark_fresh_results(main, functions)
    groups = {name: list(range(len(function.args))) for name, function in functions.items()}
    hints = {name: [_hint(each) for each in function.args] for name, function in functions.items()}
    has_grown = True
    while has_grown:
        has_grown, written = False, {name: _written(function) for name, function in functions.items()}
        for caller in (main, *functions.values()):
            aliases = Aliases(caller)
            for op in _invokes(caller):
                name, operands, before = op.form
                buffers = {
                    n: each
                    for n, each in enumerate(operands)
                    if isinstance(each, SSAValue) and isinstance(each.type, BufferType)
                }
                op.form = op.form._replace(
                    writes=tuple(Table(each) for n, each in buffers.items() if n in written[name])
                )
                has_grown |= op.form.writes != before
                for first, second in itertools.combinations(buffers, 2):
                    old, new = groups[name][first], groups[name][second]
                    if old != new and aliases.may_alias(buffers[first], buffers[second]):
                        groups[name], has_grown = (
                            [new if each == old else each for each in groups[name]],
                            True,
                        )
        for name, function in functions.items():
            _note(function, [{"group": group, **hint} for group, hint in zip(groups[name], hints[name])])


def _written(function: func.FuncOp) -> set[int]:
    aliases = Aliases(function)
    buffers = [write.buffer for write in effects(function).writes]
    origins = {origin for each in buffers for origin in aliases.origins(each)}
    origins |= {function.args[-1]} if any(map(aliases.is_from_heap, buffers)) else set()
    return {each.index for each in function.args if each in origins}


def _mark_fresh_results(main: func.FuncOp, functions: Mapping[str, func.FuncOp]) -> None:
    """Mark every call's results as new memory, and then unmark those that may be an argument's."""
    fresh = [op for each in (main, *functions.values()) for op in _invokes(each)]
    for op in fresh:
        op.attributes[array.FRESH] = UnitAttr()
    while stale := [op for op in fresh if _returns_an_argument(functions[op.form.function])]:
        for op in stale:
            del op.attributes[array.FRESH]
            fresh.remove(op)


def _returns_an_argument(function: func.FuncOp) -> bool:
    aliases, returns = Aliases(function), (op for op in walk(function) if isinstance(op, array.ReturnOp))
    buffers = (each for op in returns for each in buffers_among(op.operands))
    return any(origin.owner is aliases.entry for each in buffers for origin in aliases.origins(each))
