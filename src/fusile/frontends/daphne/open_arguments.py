"""Finds out which numeric script arguments must be constants, because they decide a type.

The others stay *open*: the program takes them as it runs, and so serves for any values.
"""

from collections.abc import Iterable, Mapping

from xdsl.ir import SSAValue

from fusile.analysis.aliasing import users_of
from fusile.dialects import array, host
from fusile.dialects.forms import values_in
from fusile.dialects.walking import walk
from fusile.frontends.daphne.values import Matrix, Scalar, Text, Value


class OpenArguments:
    def __init__(self) -> None:
        self.values: dict[str, Scalar] = {}
        self.deciding: set[str] = set()  # the script must be built again, with these as constants
        self.last_tested: set[str] = set()  # in the latest condition: as constants they may skip an error
        self._tested: set[str] = set()
        self._sources: dict[SSAValue, frozenset[str] | None] = {}

    def open(self, values: Mapping[str, Scalar]) -> None:
        self.values = dict(values)
        for name, scalar in values.items():
            self._sources |= dict.fromkeys(values_in(scalar.value, {}), frozenset([name]))

    def decide(self, *values: Value | array.Scalar) -> None:
        """Notes that a type depends on these values, so the arguments behind them must be constants."""
        for value in values if self.values else ():
            self.deciding |= self._behind(_parts(value)) or set()

    def test(self, condition: array.Scalar) -> None:
        """Notes a branch's condition. Were that a constant, only one side would be built."""
        if self.values and (names := self._behind(values_in(condition, {}))):
            self.last_tested = set(names)
            self._tested |= names

    def decide_branches(self) -> None:
        """Notes that paths with different types have met, so the tested arguments must be constants."""
        self.deciding |= self._tested

    def _behind(self, values: Iterable[SSAValue]) -> frozenset[str] | None:
        """The open arguments that, as constants, would make these values constants. None if none would."""
        pending = list(values := list(values))
        while pending:
            operands = () if pending[-1] in self._sources else _operands(pending[-1])
            if unknown := [each for each in operands or () if each not in self._sources]:
                pending += unknown
            elif (value := pending.pop()) not in self._sources:
                tested = self._tested if isinstance(value.owner, array.ScopeOp) else ()
                self._sources[value] = None if operands is None else self._joined(operands, tested)
        return self._joined(values, ())

    def _joined(self, values: Iterable[SSAValue], names: Iterable[str]) -> frozenset[str] | None:
        found = [self._sources[value] for value in values]
        return None if None in found else frozenset(names).union(*filter(None, found))


def _operands(value: SSAValue) -> list[SSAValue] | None:
    """The values from which this one could be folded to a constant, or None if it cannot be."""
    op = value.owner
    if isinstance(op, array.ScopeOp):
        jumps = (each for each in walk(op) if isinstance(each, array.JumpOp))
        return [each for jump in jumps if jump.form.label == op.form.label for each in jump.operands]
    if isinstance(op, host.CallOp) and op.form.routine.startswith("daphne.strings."):
        return list(op.operands)
    return list(op.operands) if isinstance(op, array.ApplyOp) else None


def _parts(value: Value | array.Scalar) -> Iterable[SSAValue]:
    if isinstance(value, Matrix):  # as a literal
        stores = (op for op in users_of(value.view.buffer) if isinstance(op, array.StoreOp))
        return values_in((value.cell, *(op.form.value for op in stores)), {})
    if isinstance(value, Text):
        return values_in(tuple(field.value for field in value.fields), {})
    return values_in(value.value if isinstance(value, Scalar) else value, {})
