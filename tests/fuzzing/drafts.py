"""A program that is being drawn. The twin of each statement runs at once, so the next can fit its values."""

import re
from typing import NamedTuple

from fuzzing import contract
from fuzzing.arguments import Arguments, draw_arguments
from fuzzing.contract import Unjudgeable
from fuzzing.expressions import Expressions
from fuzzing.operations import MIXTURES

# Sparse programs take five times as long to compile as the others.
_MIXTURE_NAMES = (
    ["fusion"] * 3 + ["elementwise"] + [name for name in MIXTURES if name != "sparse"] * 2 + ["sparse"]
)


class Line(NamedTuple):
    """One statement or several, as the program has them and as its twin does."""

    text: str
    twin: str

    @staticmethod
    def of(template, **expressions):
        return Line(
            template.format(**{name: each.text for name, each in expressions.items()}),
            template.format(**{name: each.twin for name, each in expressions.items()}),
        )

    @staticmethod
    def joined(lines):
        return Line(*map("\n".join, zip(*lines))) if lines else Line.of("pass")

    def indented(self):
        return Line(*("    " + each.replace("\n", "\n    ") for each in self))


class Draft:
    def __init__(self, choices):
        self.choices, self.mixture = choices, choices.pick(_MIXTURE_NAMES)
        self.texts, self.extents = draw_arguments(choices, self.mixture)
        self.arguments = Arguments(self.texts.values(), self.extents)
        self.expressions = Expressions(choices, MIXTURES[self.mixture])
        self.scope, self.variables = self.expressions.scope, self.expressions.variables
        self.variables += self.texts
        self.depth = self._names = 0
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
        return self.runs(Line.joined(lines))

    def expression(self, sparse=False):
        return self.expressions.draw(self.choices.pick([1, 1, 2] if self.depth else [1, 1, 2, 2, 3]), sparse)

    def assign(self, value, name=None):
        """To a new variable, unless one is named."""
        if name is None:
            name, self._names = f"v{self._names}", self._names + 1
            self.variables.append(name)
        self.scope[name] = value.value
        return Line.of(name + " = {value}", value=value)
