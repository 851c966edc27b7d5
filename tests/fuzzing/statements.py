"""Draws assignments, branches and loops. Each function gives a line, or None if what it drew does not run."""

import numpy as np

from fuzzing import writes
from fuzzing.contract import value_of
from fuzzing.drafts import Line
from fuzzing.operations import Operation

_ATTEMPTS = 3
_RANGES = "«2¦3¦{n}¦{n}¦{n}¦1, {n}¦1, {n} - 1¦{n} - 1, -1, -1¦0, {n}, 2¦0»"
_TRIANGLES = "«i¦i + 1¦i + 1, {n}»"
_RECURRENCES = (
    "for r in range(«1, len({w})¦2, len({w})¦len({w}) - 1, 0, -1»):\n    {w}[r{rest}] «=¦+=¦-=» "
    "«{w}¦{w}¦{x}»[r - «1¦1¦2»{rest}] «+¦-¦* 3 +¦// 2 -» {x}[«r¦r¦-r¦r // 2¦0¦int({x}[r{rest}] > 0)»{rest}]"
)
_MOST_TRIPS = 140, 17  # of an outer loop and of an inner one


def _alike(draft, value):
    """The variables that can take this value without changing their type."""

    def type_of(each):
        return type(value_of(each)), getattr(value_of(each), "dtype", None), np.ndim(value_of(each))

    return [name for name in draft.variables if type_of(draft.scope[name]) == type_of(value)]


def _bind(draft):
    return draft.assign(draft.expression(sparse=None))


def _rebind(draft):
    value = draft.expressions.draw(draft.choices.below(3), sparse=None)
    names = [name for name in _alike(draft, value.value) if name != value.text]
    return draft.assign(value, draft.choices.pick(names)) if names else None


def _swap(draft):
    first = draft.expressions.variable().text
    second = draft.choices.pick(_alike(draft, draft.scope[first]))
    line = Line.of(f"{first}, {second} = {second}, {first}")
    return line if first != second and draft.runs(line) else None


def _condition(draft):
    choices, expressions = draft.choices, draft.expressions
    value = (
        expressions.literal()
        if expressions.counters and choices.one_in(4)
        else expressions.draw(choices.below(2))
    )
    if value.rank:
        number = choices.pick([Operation("moved", "x[POINT]")] * 2 + [Operation("summed", "x.sum()")])
        value = expressions.operation(number, 0, value)
    return value and expressions.applied("exact", choices.spelled("(x «>¦<¦!=¦>=» «0¦1¦2»)"), x=value)


def _leave(draft):
    if not (condition := _condition(draft)):
        return None
    ways = [f"return ({draft.expressions.variable().text},)", "raise ValueError('told to')"]
    way = draft.choices.pick(["break", "continue"] * 3 * bool(draft.expressions.counters) + ways)
    if way in ways and condition.value:  # so that the rest runs, at least for these arguments
        condition = draft.expressions.applied("exact", "(not x)", x=condition)
    return Line.of("if {condition}:\n    " + way, condition=condition)


def _block(draft, item=None, total=None):
    """What it binds is forgotten after it, since it may not run. It ends by updating `total`."""
    outer = len(draft.variables)
    draft.depth += 1
    draft.variables += filter(None, [item])
    lines = [statement(draft) for _ in range(draft.choices.pick([1, 1, 1, 2, 2, 3]) - bool(total))]
    if total:
        lines.append(writes.update(draft, draft.expressions.named(total)))
    elif len(draft.variables) > outer:  # so that the last result is used
        lines.append(writes.item(draft) or writes.update(draft))
    del draft.variables[outer:]
    draft.depth -= 1
    return Line.joined(lines).indented() if (lines := list(filter(None, lines))) else None


def _branch(draft):
    if not (condition := _condition(draft)) or not (body := _block(draft)):
        return None
    otherwise = draft.choices.one_in(2) and _block(draft)
    head = Line.of("if {condition}:", condition=condition)
    return Line.joined([head, body, *([Line.of("else:"), otherwise] if otherwise else [])])


def _loop_head(draft, array, counter, level):
    """With the name of the item, if the loop has one."""
    name, axis = array.text, min(level, array.rank - 1)
    length, extent = array.value.shape[axis], f"{name}.shape[{axis}]"
    extent = extent if length <= _MOST_TRIPS[level] else f"min({extent}, 9)"
    draft.scope[counter] = min(1, max(length - 1, 0))
    match draft.choices.pick(["range"] * 5 + ["while", "rows"]):
        case "rows" if len(array.value):
            draft.scope[item := f"row{level}"] = array.value[0]
            return f"for {counter}, {item} in enumerate({name}[:12]):", item
        case "while":
            return f"{counter} = -1\nwhile {counter} < {extent} - 1:\n    {counter} += 1", None
    limits = draft.choices.spelled(f"«{_RANGES}¦{_TRIANGLES}»" if level else _RANGES)
    return f"for {counter} in range({limits.format(n=extent)}):", None


def _loop(draft):
    choices, expressions, counters = draft.choices, draft.expressions, draft.expressions.counters
    array = expressions.variable()
    if type(array.value) is not np.ndarray or not array.rank:
        return None
    lines, total = [], None
    if choices.one_in(3):
        start = choices.spelled("«0.0¦0¦1¦x.dtype.type(0)¦np.zeros(x.shape[1:], x.dtype)¦np.ones_like(x)»")
        lines.append(draft.assign(expressions.applied("exact", start, x=array)))
        total = draft.variables[-1]
    counter = "ij"[len(counters)]
    head, item = _loop_head(draft, array, counter, len(counters))
    counters.append(counter)
    body = _block(draft, item, total)
    counters.pop()
    return body and Line.joined([*lines, Line.of(head), body])


def _recurrence(draft):
    """A scalar loop too long to check trip by trip. Real arithmetic in one type has nothing to check."""
    choices, target = draft.choices, draft.expressions.variable()
    if type(target.value) is not np.ndarray or target.kind not in "iuf" or not target.rank:
        return None
    alike = [
        name for name in _alike(draft, target.value) if np.shape(draft.scope[name]) == target.value.shape
    ]
    rest = choices.spelled(", «0¦-1»" * (target.rank - 1))
    line = Line.of(choices.spelled(_RECURRENCES).format(w=target.text, x=choices.pick(alike), rest=rest))
    return line if len(target.value) < 10_000 and draft.runs(line) else None


def _kinds(draft):
    loops = draft.mixture == "loops"
    kinds = [_bind] * (3 if draft.depth or loops else 16) + [writes.item] * 4
    kinds += [_rebind, writes.update, writes.stencil, writes.scatter, writes.call]
    kinds += [_rebind, _rebind, writes.update, _swap, _leave] * bool(draft.depth)
    kinds += [writes.scaled_entries] * (draft.mixture == "sparse")
    kinds += [_recurrence] * (0 if draft.depth else 6 if loops else 1)
    if draft.depth < 2:
        kinds += [_loop] * ((24, 6)[draft.depth] if loops else 2) + [_branch]
        kinds += [_leave] * draft.choices.one_in(3)
    return kinds


def statement(draft):
    for _ in range(_ATTEMPTS):
        known = len(draft.variables)
        if line := draft.choices.pick(_kinds(draft))(draft):
            return line
        del draft.variables[known:]
    return None
