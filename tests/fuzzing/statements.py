"""Draws whole programs: assignments, writes, loops and branches."""

import re
import warnings
from typing import NamedTuple

import numpy as np
from hypothesis import strategies as st

from fuzzing import contract
from fuzzing.arguments import Arguments, draw_arguments, draw_other_extents, is_affordable
from fuzzing.choices import Choices
from fuzzing.contract import Unjudgeable, value_of
from fuzzing.expressions import Expressions
from fuzzing.operations import MIXTURES, UPDATES, Operation
from fuzzing.programs import Program

_ATTEMPTS = 3
_LENGTHS = [
    0,
    0,
    25,
    25,
    25,
    50,
    50,
    50,
    80,
    120,
    250,
]  # characters: short programs find most, for their cost
_SHIFTS = [
    ("1:", ":-1"),
    (":-1", "1:"),
    ("1:-1", "2:"),
    ("..., 1:", "..., :-1"),
    (":", "::-1"),
    ("::2", "::-2"),
]
_RANGES = "«2¦3¦{n}¦{n}¦1, {n}¦1, {n} - 1¦{n} - 1, -1, -1¦0, {n}, 2¦0»"


class Line(NamedTuple):
    text: str
    twin: str

    def indented(self):
        return Line(*("    " + each.replace("\n", "\n    ") for each in self))


def _joined(lines):
    return Line(*map("\n".join, zip(*lines))) if lines else Line("pass", "pass")


def _same(text):
    return Line(text, text)


def _type_of(value):
    value = value_of(value)
    return type(value), getattr(value, "dtype", None), np.ndim(value)


class Writer:
    """Runs the twin of each statement as it is drawn, and drops those that fail."""

    def __init__(self, choices):
        self.choices, self.mixture = choices, choices.pick(["fusion", "fusion", *MIXTURES])
        self.texts, self.extents = draw_arguments(choices, self.mixture)
        self.expressions = Expressions(choices, MIXTURES[self.mixture])
        self.scope, self.variables = self.expressions.scope, self.expressions.variables
        self.lines, self.names, self.depth = [], 0, 0
        try:
            self.arguments = Arguments(self.texts.values(), self.extents)
        except IndexError:  # a row of an empty array
            self.texts = {name: text.replace("a[0]", "a") for name, text in self.texts.items()}
            self.arguments = Arguments(self.texts.values(), self.extents)
        self.variables += self.texts
        self.replay([])

    def runs(self, line):
        contract.ledger.set(contract.Ledger())
        try:
            exec(re.sub(r"\breturn .*", "pass", line.twin), self.scope)
        except (Exception, Unjudgeable):
            return False
        return True

    def replay(self, lines):
        self.scope.update(zip(self.texts, self.arguments.copy()[0]))
        return self.runs(_joined(lines))

    def expression(self, sparse=False):
        return self.expressions.draw(self.choices.pick([1, 1, 2, 2, 3]), sparse)

    def target(self):
        found = [each for each in self.expressions.candidates() if type(each.value) is np.ndarray]
        found = [each for each in found if each.value.flags.writeable]
        return self.choices.pick(found) if found else None

    def condition(self):
        value = self.expressions.draw(self.choices.below(2))
        if value.rank:
            form = self.choices.pick([Operation("moved", "x[POINT]"), Operation("summed", "x.sum()")])
            value = self.expressions.operation(form, 0, value)
        comparison = self.choices.spelled("(x «>¦<¦!=¦>=» «0¦1¦2»)")
        return value and self.expressions.applied("exact", comparison, x=value)

    # Each kind of statement gives a line that has run, or None.

    def bind(self):
        value, name = self.expression(sparse=None), f"v{self.names}"
        self.names += 1
        self.scope[name] = value.value
        self.variables.append(name)
        return Line(f"{name} = {value.text}", f"{name} = {value.twin}")

    def rebind(self):
        value = self.expression(sparse=None)
        alike = [name for name in self.variables if _type_of(self.scope[name]) == _type_of(value.value)]
        if not alike:
            return None
        name = self.choices.pick(alike)
        self.scope[name] = value.value
        return Line(f"{name} = {value.text}", f"{name} = {value.twin}")

    def swap(self):
        first = self.expressions.variable()
        alike = [name for name in self.variables if _type_of(self.scope[name]) == _type_of(first.value)]
        second = self.choices.pick(alike)
        line = _same(f"{first.text}, {second} = {second}, {first.text}")
        return line if second != first.text and self.runs(line) else None

    def _first_that_runs(self, value, target, write):
        """`write` makes the line from a value, which must fit the target."""
        fitting = filter(None, self.expressions.stand_ins(value, target))
        return next(filter(self.runs, map(write, fitting)), None)

    def _assignment(self, place, twin_place, operator):
        def write(value):
            if operator:
                combination = f"rule.{UPDATES[operator]}, lambda x, y: x {operator} y"
                checked = f"rule.updating({combination}, {twin_place}, {value.twin})"
            else:
                checked = f"rule.stored({twin_place}, {value.twin})"
            return Line(f"{place} {operator}= {value.text}", f"{twin_place} {operator}= {checked}")

        return write

    def _operator(self):
        return self.choices.pick(["", "", "", "+", "+", "-", "*", self.choices.pick(list(UPDATES))])

    def write(self):
        if not (target := self.target()):
            return None
        expressions, rank = self.expressions, target.rank
        is_point = rank and self.choices.one_in(2 if expressions.counters else 8)
        key = expressions.point(rank) if is_point else expressions.key(rank)
        if not (place := expressions.applied("moved", f"x[{key}]", x=target)):
            return None
        # The target's old values make an operand that is sure to fit it.
        family = self.choices.pick(expressions.families)
        value = self.choices.one_in(2) and expressions.operation(self.choices.pick(family), 1, place)
        write = self._assignment(place.text, f"rule.known({target.text})[{key}]", self._operator())
        return self._first_that_runs(value or self.expression(), place, write)

    def stencil(self):
        if not (target := self.target()):
            return None
        key, other = self.choices.pick(_SHIFTS)
        source = self.expressions.variable() if self.choices.one_in(3) else target
        x, y = (self.expressions.applied("moved", f"x[{each}]", x=source) for each in (other, key))
        formula = self.choices.spelled("«x¦(x + y)¦(y - x - x)»")
        if not (x and y and (value := self.expressions.applied("continuous", formula, x=x, y=y))):
            return None
        place = f"{target.text}[{key}]"
        line = self._assignment(place, f"rule.known({target.text})[{key}]", self._operator())(value)
        return line if self.runs(line) else None

    def update(self):
        target = self.expressions.variable()
        write = self._assignment(target.text, target.text, self._operator() or "+")
        return self._first_that_runs(self.expression(), target, write)

    def scatter(self):
        if not (target := self.target()):
            return None
        name, role = target.text, self.choices.pick("mk")
        source = target if role == "m" and not self.choices.one_in(3) else self.expressions.draw(1)
        if not (index := self.expressions.coerced(role, source)):
            return None
        form = (
            "{}"
            if role == "m"
            else self.choices.spelled(f"{{}}.ravel()[:«60¦9»]« % len({name})¦ % len({name})¦»")
        )
        key, twin_key = form.format(index.text), form.format(f"rule.known({index.twin})")
        value = self.expressions.literal() if self.choices.one_in(2) else self.expressions.draw(1)
        twin_place = f"rule.known({name})[{twin_key}]"
        if role == "m" or self.choices.one_in(2):
            write = self._assignment(f"{name}[{key}]", twin_place, self._operator())
        else:
            call = self.choices.spelled(f"np.«add¦subtract».at({name}, {{}}, {{}})")

            def write(value):
                checked = f"rule.stored({twin_place}, {value.twin})"
                return Line(call.format(key, value.text), call.format(twin_key, checked))

        return self._first_that_runs(value, target, write)

    def call(self):
        """Functions that write to an argument."""
        if not (target := self.target()):
            return None
        call = self.choices.spelled(
            "«np.«add¦subtract¦less»({w}, {y}, out={w}«¦, where={w}.real > 0»)"
            "¦np.negative({y}, out={w}[::-1])¦np.copyto({w}, {y}«¦, where={w}.real < 1»)"
            "¦{w}.fill({y})¦np.fill_diagonal({w}, {y})¦{w}.sort(kind='stable')»"
        )

        def write(value):
            checked = {"w": f"rule.known({target.text})", "y": f"rule.stored({target.text}, {value.twin})"}
            return Line(call.format(w=target.text, y=value.text), call.format(**checked))

        return self._first_that_runs(
            self.expressions.literal() if "fill" in call else self.expression(), target, write
        )

    def scale_entries(self):
        line = _same(self.choices.spelled(f"{self.expressions.variable(sparse=True).text}«.data¦» *= 2"))
        return line if self.runs(line) else None

    def leave(self):
        if not (condition := self.condition()):
            return None
        ways = [f"return ({self.expressions.variable().text},)", "raise ValueError('told to')"]
        way = self.choices.pick(["break", "continue"] * 2 * bool(self.expressions.counters) + ways)
        if way.startswith(("return", "raise")) and condition.value and not self.choices.one_in(4):
            condition = self.expressions.applied("exact", "(not x)", x=condition)
        return Line(f"if {condition.text}:\n    {way}", f"if {condition.twin}:\n    {way}")

    def block(self, counter=None, item=None):
        """What it binds is forgotten after it, since it may not run."""
        outer = len(self.variables)
        self.depth += 1
        self.expressions.counters += filter(None, [counter])
        self.variables += filter(None, [item])
        lines = [self.statement() for _ in range(self.choices.pick([1, 1, 1, 1, 2, 2, 3]))]
        if len(self.variables) > outer:  # so that the last result is used
            lines.append(self.choices.pick([self.write, self.update])())
        del self.variables[outer:]
        self.depth -= 1
        if counter:
            self.expressions.counters.pop()
        return _joined([line for line in lines if line]).indented()

    def branch(self):
        if not (condition := self.condition()):
            return None
        lines = [Line(f"if {condition.text}:", f"if {condition.twin}:"), self.block()]
        return _joined(lines + ([_same("else:"), self.block()] if self.choices.one_in(2) else []))

    def loop(self):
        array, level = self.expressions.variable(), len(self.expressions.counters)
        if type(array.value) is not np.ndarray or not array.rank:
            return None
        name, counter, axis = array.text, "ijl"[level], min(level, array.rank - 1)
        length = array.value.shape[axis]
        self.scope[counter] = min(1, max(length - 1, 0))
        extent = f"{name}.shape[{axis}]" if length <= (130, 17, 5)[level] else f"min({name}.shape[{axis}], 9)"
        kind, item = self.choices.pick(["range"] * 5 + ["while", "rows"]), None
        if kind == "rows" and len(array.value):
            item = f"row{level}"
            self.scope[item] = array.value[0]
            head = f"for {counter}, {item} in enumerate({name}[:12]):"
        elif kind == "while":
            head = f"{counter} = -1\nwhile {counter} < {extent} - 1:\n    {counter} += 1"
        else:
            head = f"for {counter} in range({self.choices.spelled(_RANGES).format(n=extent)}):"
        return _joined([Line(head, head.replace(name, f"rule.known({name})")), self.block(counter, item)])

    def statement(self):
        kinds = [self.bind] * (2 if self.depth or self.mixture == "loops" else 14)
        kinds += [self.write] * 4 + [self.rebind, self.update, self.stencil, self.scatter, self.call]
        kinds += [self.rebind, self.update, self.swap, self.leave] * bool(self.depth)
        kinds += [self.scale_entries] * (self.mixture == "sparse")
        if self.depth < 2:
            kinds += [self.loop] * (8 // (1 + self.depth) if self.mixture == "loops" else 1) + [self.branch]
            kinds += [self.leave] * self.choices.one_in(3)
        return self.choices.pick(kinds)()

    def add_statement(self):
        for _ in range(_ATTEMPTS):
            known = len(self.variables)
            line = self.statement()
            # A block was drawn on the values of a single trip, and a write may have failed half way.
            if line and ("\n" not in line.text or self.replay([*self.lines, line])):
                self.lines.append(line)
                return
            del self.variables[known:]
            self.replay(self.lines)

    def program(self):
        length = self.choices.pick(_LENGTHS)
        self.add_statement()
        while len(_joined(self.lines).text) < length and not self.choices.one_in(12):
            self.add_statement()
        body = _joined(self.lines)
        unused = [name for name in self.variables if len(re.findall(rf"\b{name}\b", body.text)) == 1]
        rebound = [name for name in self.variables if re.search(rf"\b{name}(, \w+)? \S*= ", body.text)]
        results = [name for name in rebound if name in unused or name in self.texts or self.choices.one_in(3)]
        body = _joined([*self.lines, _same(f"return ({''.join(f'{name}, ' for name in results).strip()})")])
        other = draw_other_extents(self.choices, self.extents)
        extents = (
            [self.extents, other]
            if other != self.extents and is_affordable(self.texts.values(), other)
            else [self.extents]
        )
        return Program(self.texts, extents, *body)


@st.composite
def programs(draw):
    with warnings.catch_warnings(action="ignore"), np.errstate(all="ignore"):
        return Writer(Choices(draw)).program()
