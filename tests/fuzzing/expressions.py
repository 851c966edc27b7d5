"""Draws expressions. NumPy evaluates each part as it is drawn, so only what can be judged is kept."""

import re
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp

from fuzzing import contract
from fuzzing.arguments import DTYPE_NAMES
from fuzzing.contract import Unjudgeable, value_of
from fuzzing.operations import ARITHMETIC, REDUCING, Operation
from fuzzing.programs import twin_globals

_OPERAND = re.compile(r"(?<![\w.'])[xyzknmst](?![\w'])")
_PARAMETER = re.compile(r"\b(AXIS|ALONG|KEY|DTYPE|SMALL)\b|(\w)\[POINT\]")
_LITERALS = "«1¦2¦(-1)¦0¦3¦0.5¦2.0¦(-0.25)¦0.1¦0.0¦True¦1j¦200¦np.float32(2)»"
_SLICES = "«:¦:¦:¦1:¦:-1¦1:-1¦2:¦:-2¦::2¦::-1¦1::3¦-2::-2¦0¦-1¦:1¦:5¦3:3¦2¦-3:¦«None, :¦[0, -1]¦5:1:-1¦:200»»"
_MOVING_SLICES = "«{0}¦{0}¦{0}¦{0} - 1¦{0}:¦:{0} + 1¦{0}:{0} + 2¦:{0}¦{0} + 1:¦{0}::-1¦-{0}:¦{0}::{0} + 1»"
_MOVING_POINTS = "«{0}¦{0}¦{0}¦{0} - 1¦-1 - {0}¦{0} // 2¦0¦{0} % 2¦«{0} + 1¦max({0} - 2, 0)»»"
_FORMULAS = "«{0}¦{0}¦({0} + 1)¦({0} % 3)¦(1 - 2 * {0})¦({0} * {0} // 3)¦({0} / 4)¦({0} << 58)»"
_ATTEMPTS = 4


class Expression(NamedTuple):
    text: str
    twin: str
    value: Any

    @property
    def rank(self):
        return np.ndim(value_of(self.value))

    @property
    def kind(self):
        value = value_of(self.value)
        return "sparse" if sp.issparse(value) else np.asarray(value).dtype.kind


class Expressions:
    def __init__(self, choices, families):
        self.choices, self.families = choices, families
        self.scope = twin_globals()
        self.variables = []  # the names in scope, oldest first
        self.counters = []  # of the loops that are open

    def named(self, name):
        return Expression(name, name, self.scope[name])

    def candidates(self, sparse=False):
        found = map(self.named, self.variables)
        return [each for each in found if (each.kind == "sparse") == sparse]

    def variable(self, sparse=False):
        """The latest are the likeliest, so that statements build on each other."""
        found = self.candidates(sparse)
        latest = [each for each in found[-2:] if each.text[0] == "v"]
        return self.choices.pick(found + [each for each in found + latest if each.rank] * 2)

    def literal(self):
        text = self.choices.spelled("«" + "¦".join([_LITERALS, *map(_FORMULAS.format, self.counters)]) + "»")
        return Expression(text, text, eval(text, self.scope))

    def key(self, rank):
        if self.counters and not self.choices.one_in(4):
            slices = f"«{_MOVING_SLICES.format(self.choices.pick(self.counters))}¦:»"
        else:
            slices = _SLICES
        parts = [self.choices.spelled(slices) for _ in range(rank - self.choices.below(min(rank, 2)))]
        return ", ".join(["..."] * (len(parts) < rank and self.choices.one_in(2)) + parts) or "..."

    def point(self, rank):
        counters = [self.choices.pick(self.counters) for _ in range(rank if self.counters else 0)]
        counters = self.counters if len(self.counters) == rank and not self.choices.one_in(3) else counters
        parts = [_MOVING_POINTS.format(each) for each in counters] + ["«0¦-1¦1»"] * (rank - len(counters))
        return self.choices.spelled(", ".join(parts))

    def _parameter(self, found, operands):
        choices, rank = self.choices, next(iter(operands.values())).rank
        if found[2]:
            return f"{found[2]}[{self.point(rank)}]" if (rank := operands[found[2]].rank) else found[2]
        axis = f"«{'¦'.join(map(str, [0, -1, *range(1, rank)]))}»"
        match found[1]:
            case "AXIS":
                return choices.spelled(axis)
            case "ALONG":
                several = "¦(0, -1)¦(-2, -1)" * (rank > 2)
                return choices.spelled(f"axis=«{axis}¦{axis}¦{axis}¦None{several}»«¦, keepdims=True»")
            case "KEY":
                return self.key(rank)
            case "DTYPE":
                return f"np.{choices.pick(DTYPE_NAMES)}"
        return choices.spelled("«1¦0¦-1¦2¦-3»")

    def applied(self, rule, template, **operands):
        """None if NumPy raises, or if the result cannot be judged."""
        function = f"lambda {', '.join(operands)}: {template}"
        contract.ledger.set(contract.Ledger())
        try:
            value = getattr(contract, rule)(
                eval(function, self.scope), *(each.value for each in operands.values())
            )
        except (Exception, Unjudgeable):
            return None
        twin = f"rule.{rule}({function}, {', '.join(each.twin for each in operands.values())})"
        return Expression(_OPERAND.sub(lambda found: operands[found[0]].text, template), twin, value)

    def coerced(self, role, operand):
        """As an integer or as a mask, if the role asks for one."""
        if (
            operand is None
            or role not in contract.INDEX_OPERANDS
            or operand.kind in ("b" if role == "m" else "iu")
        ):
            return operand
        if role == "m":
            return self.applied(
                "elementwise", "(x.real > 0)" if operand.kind == "c" else "(x > 0)", x=operand
            )
        return self.applied("cast", "x.astype(np.int64)" if operand.rank else "int(x)", x=operand)

    def stand_ins(self, drawn, first):
        """What to try in turn as a later operand, since the one that was drawn may not fit the first."""
        yield drawn
        if drawn.rank > 1 and drawn.kind != "sparse":
            yield self.applied("moved", "x.T", x=drawn)
        others = [each for each in self.candidates(drawn.kind == "sparse") if each.text != first.text]
        yield from sorted(others, key=lambda each: each.rank > 0)[::-1]
        if drawn.kind == "sparse":
            yield self.applied("exact", "s.T", s=drawn)
        elif first.kind != "sparse":
            yield self.applied("moved", "x[::-1]", x=first)
            yield self.applied("moved", "x.T", x=first)

    def _later_operand(self, first, depth, is_elementwise):
        if is_elementwise and first.kind != "sparse":
            if self.choices.one_in(4):
                return self.literal()
            if first.rank and REDUCING in self.families and self.choices.one_in(5):  # as in softmax
                return self.operation(self.choices.pick(REDUCING), 0, first) or first
        drawn = self.draw(self.choices.below(depth + 1))
        return self.draw(self.choices.below(depth + 1)) if drawn.text == first.text else drawn

    def operation(self, operation, depth, first=None):
        template = self.choices.spelled(operation.template)
        roles = list(dict.fromkeys(_OPERAND.findall(template)))
        operands = {}
        for role in roles:
            if role in "st":
                operands[role] = self.draw(self.choices.below(depth + 1), sparse=True)
            elif operands:
                is_elementwise = operation.rule not in ("summed", "moved", "outer")
                operands[role] = self._later_operand(operands[roles[0]], depth, is_elementwise)
            else:
                operands[role] = first or self.draw(depth)
        is_for_arrays = re.search(r"x\[(?!POINT)|AXIS|ALONG", template)
        if is_for_arrays and not operands[roles[0]].rank and not self.choices.one_in(6):
            return None  # NumPy may take a number, but few programs give it one
        template = _PARAMETER.sub(lambda found: self._parameter(found, operands), template)
        if len(roles) == 2 and operation in ARITHMETIC and self.choices.one_in(4):
            operands = dict(zip(roles, reversed(operands.values())))
        lasts = self.stand_ins(operands[roles[-1]], operands[roles[0]]) if roles[1:] else operands.values()
        earlier = {role: self.coerced(role, operands[role]) for role in roles[:-1]}
        for last in lasts:
            fitted = {**earlier, roles[-1]: self.coerced(roles[-1], last)}
            if all(fitted.values()) and (result := self.applied(operation.rule, template, **fitted)):
                return result
        return None

    def draw(self, depth, sparse=False):
        """With `sparse=None`, of either kind."""
        if depth:
            first = None if sparse else self.draw(depth - 1)
            for _ in range(_ATTEMPTS):
                result = self.operation(self.choices.pick(self.choices.pick(self.families)), depth - 1, first)
                if result and sparse in (None, result.kind == "sparse"):
                    return result
            if first:
                return first
        variable = self.variable(bool(sparse))
        if sparse or not variable.rank or self.choices.below(5) < (1 if self.counters else 4):
            return variable
        index = "x[POINT]" if self.counters and self.choices.one_in(2) else "x[KEY]"
        return self.operation(Operation("moved", index), 0, variable) or variable
