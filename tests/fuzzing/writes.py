"""Draws statements that change arrays. Each function gives a line that has run, or None."""

import numpy as np

from fuzzing.contract import value_of
from fuzzing.drafts import Line
from fuzzing.operations import UPDATES

_SHIFTS = [("1:", ":-1"), (":-1", "1:"), ("..., 2:", "..., :-2"), (":", "::-1"), ("::2", "::-2")]
_CALLS = (
    "«np.«add¦subtract»({w}, {y}, out={w}«¦, where={w}.real > 0»)¦np.less({w}, {y}, out={w})"
    "¦np.negative({y}, out={w}[::-1])"
    "¦np.copyto({w}, {y}«¦, where={w}.real < 1»)¦{w}.fill({y})¦np.fill_diagonal({w}, {y})"
    "¦{w}.sort(kind='stable')»"
)


def _target(draft):
    arrays = [each for each in draft.expressions.candidates() if type(each.value) is np.ndarray]
    writable = [each for each in arrays if each.value.flags.writeable]
    return draft.choices.pick(writable) if writable else None


def _operator(draft):
    return draft.choices.pick(["", "", "", "+", "+", "-", "*", draft.choices.pick(list(UPDATES))])


def _assignment(place, twin_place, operator):
    """A function from a value to the line that writes it."""

    def line(value):
        rule = f"updating(rule.{UPDATES[operator]}, lambda x, y: x {operator} y, " if operator else "stored("
        checked = f"rule.{rule}{twin_place}, {value.twin})"
        return Line(f"{place} {operator}= {value.text}", f"{twin_place} {operator}= {checked}")

    return line


def _first_that_runs(draft, line, value, target):
    fitting = (each for each in draft.expressions.stand_ins(value, target) if each)
    return next(filter(draft.runs, map(line, fitting)), None)


def _item_assignment(draft, target, key, twin_key=None):
    twin_place = f"rule.known({target.text})[{twin_key or key}]"
    return _assignment(f"{target.text}[{key}]", twin_place, _operator(draft))


def item(draft):
    choices, expressions = draft.choices, draft.expressions
    if not (target := _target(draft)):
        return None
    is_point = target.rank and choices.one_in(2 if expressions.counters else 8)
    key = expressions.point(target.rank) if is_point else expressions.key(target.rank)
    if not (place := expressions.applied("moved", f"x[{key}]", x=target)):
        return None
    # What is computed from the same part of any variable is likely to fit.
    source = expressions.applied("moved", f"x[{key}]", x=expressions.variable()) or place
    value = choices.one_in(2) and expressions.operation(
        choices.pick(choices.pick(expressions.families)), 1, source
    )
    return _first_that_runs(draft, _item_assignment(draft, target, key), value or draft.expression(), place)


def stencil(draft):
    choices, expressions = draft.choices, draft.expressions
    if not (target := _target(draft)) or not target.rank:
        return None
    if choices.one_in(3):
        key, shifted = choices.pick(_SHIFTS)
        keys = [shifted, key][: 1 + choices.below(2)]
    else:
        key = ", ".join(["1:-1"] * target.rank)
        keys = [choices.spelled(key.replace("1:-1", "«1:-1¦:-2¦2:»")) for _ in range(2 + choices.below(3))]
    alike = [each for each in expressions.candidates() if np.shape(each.value) == target.value.shape]
    value = None
    for each in keys:
        term = expressions.applied("moved", f"x[{each}]", x=choices.pick([target, *alike]))
        value = (
            expressions.applied("continuous", choices.spelled("(x «+¦-» y)"), x=value, y=term)
            if value
            else term
        )
    line = value and _item_assignment(draft, target, key)(value)
    return line if line and draft.runs(line) else None


def update(draft, target=None):
    target = target or draft.expressions.variable()
    line = _assignment(target.text, target.text, _operator(draft) or "+")
    return _first_that_runs(draft, line, draft.expression(), target)


def scatter(draft):
    choices, expressions = draft.choices, draft.expressions
    if not (target := _target(draft)) or not target.rank:
        return None
    name, role = target.text, choices.pick("mk")
    source = target if role == "m" and choices.one_in(2) else expressions.draw(choices.below(2))
    if not source.rank or np.size(value_of(source.value)) > 40_000:  # the interpreter would take seconds
        return None
    if not (index := expressions.coerced(role, source)):
        return None
    some = "{0}.ravel()[:«60¦9»]"
    positions = f"«{some} % len({name})¦{some}¦..., {some} % {name}.shape[-1]¦{{0}} % len({name}), -1»"
    form = choices.spelled("«{0}¦{0}¦{0}¦..., {0}»" if role == "m" else positions)
    key, twin_key = form.format(index.text), form.format(f"rule.positions({index.twin})")
    value = expressions.literal() if choices.one_in(3) else expressions.draw(choices.below(2))
    if choices.one_in(2):
        value = expressions.applied("exact", f"x[{form.format('y')}]", x=value, y=index) or value
    if role == "m" or choices.one_in(2):
        assignment = _item_assignment(draft, target, key, twin_key)
        check = f"rule.apart({name}, {{}})" if role == "m" else "{}"
        return _first_that_runs(
            draft, lambda value: assignment(value._replace(twin=check.format(value.twin))), value, target
        )
    call = choices.spelled(f"np.«add¦subtract».at({name}, ({{}}), {{}})")

    def line(value):
        checked = f"rule.stored(rule.known({name})[{twin_key}], {value.twin})"
        return Line(call.format(key, value.text), call.format(twin_key, checked))

    return _first_that_runs(draft, line, value, target)


def call(draft):
    """Of a function that writes to an argument."""
    if not (target := _target(draft)):
        return None
    template, name = draft.choices.spelled(_CALLS), target.text

    def line(value):
        twin = template.format(w=f"rule.known({name})", y=f"rule.stored({name}, {value.twin})")
        return Line(template.format(w=name, y=value.text), twin)

    return _first_that_runs(
        draft, line, draft.expressions.literal() if "fill" in template else draft.expression(), target
    )


def scaled_entries(draft):
    line = Line.of(draft.choices.spelled("{s}«.data¦» *= 2"), s=draft.expressions.variable(sparse=True))
    return line if draft.runs(line) else None
