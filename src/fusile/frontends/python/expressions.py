"""Evaluates expressions to values, adding the operations that compute them."""

from __future__ import annotations

import ast
import functools
import operator
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

from fusile.dialects.array import Scalar
from fusile.dialects.poly import Poly
from fusile.frontends.python import (
    arithmetic,
    attributes,
    calls,
    comprehensions,
    exits,
    iteration,
    operators,
    subscripts,
    wide,
)
from fusile.frontends.python.heap import variables
from fusile.frontends.python.heap.values import family_of, is_on_heap
from fusile.frontends.python.liveness import TEMPORARY, assigned
from fusile.frontends.python.objects import (
    Closure,
    DictValue,
    DictView,
    ListValue,
    Opaque,
    Range,
    items_of,
)
from fusile.frontends.python.source import Definition, NoSource, nested_source
from fusile.frontends.python.splitting import callee_text
from fusile.frontends.shared import views
from fusile.frontends.shared.builder import literal
from fusile.frontends.shared.values import (
    SERIALS,
    Number,
    Raises,
    Union,
    Unsupported,
    Value,
    is_nan,
    is_number,
    narrowed,
)
from fusile.library.numba.helpers import HELPERS
from fusile.operations import BOOL, UFUNC_NAMES
from fusile.runtime import signature as sig
from fusile.runtime.finish import IN_CELL, UNBOUND
from fusile.runtime.heap import Tag

if TYPE_CHECKING:
    from fusile.frontends.python.tracer import Tracer

_CONSTRUCTS = {
    ast.JoinedStr: "an f-string",
    ast.NamedExpr: "`:=` inside a conditional expression or a comprehension",
    ast.Yield: "`yield`",
    ast.YieldFrom: "`yield`",
    ast.Dict: "`**` in a dict",
}
_CONVERSIONS: dict[str, Callable[[object], str]] = {"a": ascii, "r": repr, "s": str}
_MAKERS = (ast.List, ast.ListComp, ast.Dict, ast.Call, ast.BinOp, ast.Subscript)


def evaluate(t: Tracer, node: ast.expr) -> Value:
    if isinstance(node, ast.Constant):
        return node.value
    t.spend(not t.frame.is_prelude)
    return step(t, node, lambda: _value_of(t, node))


def step(t: Tracer, node: ast.expr, compute: Callable[[], Value]) -> Value:
    t.path.append(node)
    try:
        first = next(SERIALS)
        value = compute()
        if isinstance(value, ListValue | DictValue) and isinstance(node, _MAKERS) and _is_new(value, first):
            if _is_to_be_filled(t, node):
                t.heap.knowledge.promoted.add(t.site())
            value = t.heap.placed(value, t.site())
        t.note_identity(value)
    finally:
        t.path.pop()
    if not t.frame.is_prelude:
        exits.note_done(t, node, value)
    return value


def _is_new(value: ListValue | DictValue, first: int) -> bool:
    return value.serial > first and not value.sites and getattr(value, "slot", None) is None


def _is_to_be_filled(t: Tracer, node: ast.expr) -> bool:
    """Guesses that `x = []` or `x = {}` will be changed. Starting it on the heap saves tracing again."""
    is_empty = isinstance(node, ast.List | ast.Dict) and not (
        node.elts if isinstance(node, ast.List) else node.keys
    )
    return is_empty and t.request.native and not t.frame.is_prelude and isinstance(t.path[-2], ast.Assign)


def _value_of(t: Tracer, node: ast.expr) -> Value:
    match node:
        case ast.Name(name):
            return read_name(t, name)
        case ast.BinOp():
            return _chain(t, node)
        case ast.UnaryOp(ast.Not()):
            return arithmetic.python_number(t.b, condition(t, node))
        case ast.UnaryOp(op, operand):
            return t.each_type(
                lambda value: operators.unary(t, UFUNC_NAMES[type(op)], value), evaluate(t, operand)
            )
        case ast.Compare() if node in t.settled_tests:
            return t.settled_tests[node]
        case ast.Compare(left, ops, rest):
            return _compare(t, evaluate(t, left), list(zip(ops, rest)))
        case ast.BoolOp(op, operands):
            return _short_circuit(t, isinstance(op, ast.And), operands)
        case ast.IfExp(test, then, otherwise):
            return t.choose(condition(t, test), lambda: evaluate(t, then), lambda: evaluate(t, otherwise))
        case ast.Attribute(owner, name):
            return t.split_outermost(lambda value: attributes.read(t, value, name), evaluate(t, owner))
        case ast.Subscript(source, key):
            return get_item(t, evaluate(t, source), evaluate(t, key))
        case ast.Slice(start, stop, step):
            return slice(*(None if part is None else evaluate(t, part) for part in (start, stop, step)))
        case ast.Tuple(items):
            return t.kept(_items(t, items))
        case ast.List(items):
            return ListValue(t.kept(_items(t, items)))
        case ast.Dict(keys, values) if all(isinstance(key, ast.Constant) for key in keys):
            return DictValue(dict(zip(_items(t, [key for key in keys if key]), t.kept(_items(t, values)))))
        case ast.Dict(keys, values) if None not in keys:
            parts = _items(t, [each for pair in zip(keys, values) for each in pair if each])
            made = t.heap.new(Tag.DICT)
            for pair in zip(parts[::2], parts[1::2]):
                t.on(made, "[]=", *pair)
            return made
        case ast.Set(items):
            return t.call(t.rule("set display"), *_items(t, items))
        case ast.JoinedStr(pieces) if not _is_for_a_callout(t):
            text: Value = ""
            for piece in pieces:
                text = t.binary("add", text, evaluate(t, piece))
            return text
        case ast.FormattedValue(piece, conversion, form):
            given = evaluate(t, piece)
            converted = given if conversion < 0 else t.call(_CONVERSIONS[chr(conversion)], given)
            return t.call(format, converted, evaluate(t, form) if form else "")
        case ast.NamedExpr(target, source) if node not in t.frame.source.conditional_bindings:
            t.assign(target, named := evaluate(t, source))
            return named
        case ast.Call():
            return _call(t, node)
        case ast.Lambda():
            return define(t, node)
        case ast.ListComp() | ast.GeneratorExp() | ast.SetComp() | ast.DictComp():
            return comprehensions.evaluate(t, node)
    raise Unsupported(f"{_CONSTRUCTS.get(type(node), 'this kind of expression')} is not compiled")


def _is_for_a_callout(t: Tracer) -> bool:
    """Whether an f-string is only part of a statement: most likely a message, best left to Python."""
    statement = t.frame.statement
    return statement is not None and any(name.startswith(TEMPORARY) for name in assigned(statement))


def get_item(t: Tracer, source: Value, key: Value) -> Value:
    def of_one(each: Value) -> Value:
        if t.inputs.picks_anew(each, key) and not (t.request.native and is_on_heap(each)):
            if not (t.request.native and isinstance(each, ListValue) and iteration.can_go_on_heap(each)):
                raise Unsupported(
                    "Python picks this item, since its container or its key may change on every trip"
                )
            each = t.heap.ref(each)
        split = t.split_outermost if family_of(each) == "dict" else t.each_type
        return split(lambda one: subscripts.get_item(t, each, one), key)

    return t.split_outermost(of_one, source)


def _chain(t: Tracer, node: ast.BinOp) -> Value:
    """Evaluate `a + b + c ...` without recursion, because a long sum nests deeply on its left."""
    chain = [node]
    while isinstance(chain[-1].left, ast.BinOp):
        chain.append(chain[-1].left)
    value = evaluate(t, chain[-1].left)
    for link in reversed(chain):
        value = step(t, link, functools.partial(binary, t, link.op, value, evaluate(t, link.right)))
    return value


def binary(t: Tracer, op: ast.AST, left: Value, right: Value) -> Value:
    return wide.operate(t, UFUNC_NAMES[type(op)], left, right, operators.binary)


def truth(t: Tracer, value: Value) -> Scalar:
    if isinstance(value, wide.KINDS):
        value = binary(t, ast.NotEq(), value, 0)
    if isinstance(value, Union):
        value = t.split(value, lambda each: arithmetic.python_number(t.b, truth(t, each)))
    return operators.truth(t, value)


def condition(t: Tracer, node: ast.expr) -> Scalar:
    """The truth of an expression, with what each outcome implies about integers."""
    b = t.b
    if isinstance(node, ast.UnaryOp) and isinstance(node.op, ast.Not):
        return b.negation(condition(t, node.operand))
    if not isinstance(node, ast.BoolOp):
        return truth(t, evaluate(t, node))
    goes_on, (first, *rest) = isinstance(node.op, ast.And), node.values
    parts = [condition(t, first)]
    since = b.facts.now

    def others() -> Value:
        parts.append(condition(t, rest[0] if len(rest) == 1 else ast.BoolOp(node.op, rest)))
        return arithmetic.python_number(b, parts[-1])

    paths: list[Callable[[], Value]] = [others, lambda: not goes_on]
    then, otherwise = paths if goes_on else paths[::-1]
    result = truth(t, t.choose(parts[0], then, otherwise))
    exits.note_done(t, node, arithmetic.python_number(b, result))
    if result not in parts and b.hint(result) is None:
        facts = (fact for part in parts for fact in b.implied.get((part, goes_on), []))
        b.implied[result, goes_on] = [
            f
            for f in facts
            if all(b.facts.timestamps[atom] < since or atom in b.facts.hints for atom in f.atoms())
        ]
    return result


def _short_circuit(t: Tracer, goes_on: bool, operands: Sequence[ast.expr]) -> Value:
    first = evaluate(t, operands[0])
    if len(operands) == 1:
        return first
    paths: list[Callable[[], Value]] = [lambda: _short_circuit(t, goes_on, operands[1:]), lambda: first]
    then, otherwise = paths if goes_on else paths[::-1]
    return t.choose(truth(t, first), then, otherwise)


def _compare(t: Tracer, left: Value, links: list[tuple[ast.cmpop, ast.expr]]) -> Value:
    (op, node), *rest = links
    is_display = isinstance(op, ast.In | ast.NotIn) and isinstance(node, ast.Set) and not rest
    if is_display and all(isinstance(each, ast.Constant) for each in ast.iter_child_nodes(node)):
        right: Value = tuple(ast.literal_eval(node))
    else:
        right = evaluate(t, node)
    if isinstance(op, ast.Is | ast.IsNot) and isinstance(left, Union) and right is None:
        found = t.is_none(left)
        result = arithmetic.python_number(t.b, found if isinstance(op, ast.Is) else t.b.negation(found))
    elif isinstance(op, ast.Is | ast.IsNot):
        found = truth(t, t.split_outermost(lambda *pair: operators.is_identical(t, *pair), left, right))
        result = arithmetic.python_number(t.b, found if isinstance(op, ast.Is) else t.b.negation(found))
    elif isinstance(op, ast.In | ast.NotIn):
        found = truth(t, t.split_outermost(lambda each: _contains(t, each, left), right))
        result = arithmetic.python_number(
            t.b, found if isinstance(op, ast.In) else t.b.test("logical_not", found)
        )
    else:
        result = binary(t, op, left, right)
    return t.choose(truth(t, result), lambda: _compare(t, right, rest), lambda: result) if rest else result


def _contains(t: Tracer, container: Value, item: Value) -> Value:
    if operators.is_constant(container) and operators.is_constant(item):
        if isinstance(container, str):
            t.heap.note_text(container)
        return operators.fold(operator.contains, container, item)
    if isinstance(container, DictView) and container.name == "keys":
        container = container.mapping
    if (
        isinstance(container, Range)
        and container.step == 1
        and isinstance(item, Number)
        and item.dtype.kind in "iu"
    ):
        number = views.as_index(t.b, item)
        inside = t.b.both(t.b.at_least(number, container.start), t.b.at_least(container.stop - 1, number))
        return arithmetic.python_number(t.b, inside)
    items = items_of(container)
    if items is None or not (operators.is_constant(items) and is_number(item)) or any(map(is_nan, items)):
        return t.call(
            t.rule_for(() if isinstance(container, DictView | Range) else container, "in"), container, item
        )
    found: Scalar = literal(False, BOOL)
    for each in items:
        found = t.b.test("logical_or", found, truth(t, binary(t, ast.Eq(), item, each)))
    return arithmetic.python_number(t.b, found)


def read_name(t: Tracer, name: str) -> Value:
    frame = t.frame.owner_of(name)
    if not t.frame.is_prelude and (variable := variables.find(t, frame, name)) is not None:
        return variable.read(t)
    owner = t.frame.owner
    if frame is not None:
        value = t.variable(frame, name)
    elif owner.slot is None:
        return calls.prelude_global(owner.function, name)
    elif name in (free := owner.function.__code__.co_freevars):
        if name in t.inputs.rebound:
            raise Unsupported(f"`{name}` is read by a function that Python made, and assigned just before")
        cells = t.inputs.container(sig.Attribute(owner.slot, "__closure__"))
        value = t.inputs.read(sig.Cell(cells, free.index(name)), name)
    elif t.frame.follows_numba and (home := HELPERS.get(name)) is not None:  # which nothing can rebind
        value = t.inputs.read(sig.Named(*home))
    else:
        value = t.inputs.read(sig.Global(owner.slot, name), name)
    if any(
        each is IN_CELL for each in (value.alternatives.values() if isinstance(value, Union) else [value])
    ):
        raise Unsupported("it uses an object that Python has just made")
    if isinstance(value, Union) and any(each is UNBOUND for each in value.alternatives.values()):
        bound = {tag: each for tag, each in value.alternatives.items() if each is not UNBOUND}
        (missing,) = value.alternatives.keys() - bound.keys()
        message = f"cannot access local variable '{name}' where it is not associated with a value"
        t.b.require(t.b.test("not_equal", value.tag, Poly.of(missing)), UnboundLocalError, message)
        return Union(value.tag, bound) if len(bound) > 1 else next(iter(bound.values()))
    if value is UNBOUND:
        raise Raises
    return value


def _items(t: Tracer, nodes: Sequence[ast.expr]) -> tuple[Value, ...]:
    items: list[Value] = []
    for node in nodes:
        items += (
            iteration.unpack(t, evaluate(t, node.value), node=node.value)
            if isinstance(node, ast.Starred)
            else [evaluate(t, node)]
        )
    return tuple(items)


def _call(t: Tracer, node: ast.Call) -> Value:
    function = evaluate(t, node.func)
    match node:
        case ast.Call(_, [ast.ListComp() | ast.GeneratorExp() as only], []) if (
            comprehensions.is_taken_in_turn(t, function, only)
        ):
            return comprehensions.passed_to(t, function, only, node)
        case ast.Call(_, [ast.Starred(rows)], []) if function is zip and t.request.native:
            return t.call(t.rule("transposed"), evaluate(t, rows))
    arguments, keywords = _items(t, node.args), dict[str, Value]()
    for keyword in node.keywords:
        value = evaluate(t, keyword.value)
        named = _entries(t, value) if keyword.arg is None else {keyword.arg: value}
        if named.keys() & keywords.keys():
            raise Raises
        keywords |= named
    try:
        return calls.call(t, function, arguments, keywords, node)
    except calls.UnknownCallee as refusal:
        if t.frame.is_prelude:
            raise
        raise Unsupported(f"`{callee_text(node)}` {refusal}") from None


def _entries(t: Tracer, mapping: Value) -> dict[str, Value]:
    """The keyword arguments that `**mapping` gives."""
    if isinstance(mapping, DictValue):
        return mapping.entries
    is_unchanged = isinstance(mapping, Opaque) and id(mapping.thing) not in t.heap.knowledge.promoted
    if (
        is_unchanged
        and type(thing := narrowed(mapping, Opaque).thing) is dict
        and {*map(type, thing)} <= {str}
    ):
        return t.inputs.entries(narrowed(mapping, Opaque))
    raise Unsupported("`**` of a dict that is changed, or that has other keys than names, is not compiled")


def define(t: Tracer, node: Definition) -> Closure:
    try:
        source = nested_source(node, t.frame.source.filename, t.frame.source.text)
    except NoSource as reason:
        raise Unsupported(f"an inner function cannot be inlined: {reason}") from None
    spec = node.args
    defaults = tuple(evaluate(t, default) for default in spec.defaults)
    named = {
        name.arg: evaluate(t, default) for name, default in zip(spec.kwonlyargs, spec.kw_defaults) if default
    }
    t.kept((*defaults, *named.values()))
    return Closure(source, t.frame, defaults, named, t.b.facts.tick())
