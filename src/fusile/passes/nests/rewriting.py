"""What the steps share: writing loops and index arithmetic, and copying a loop's body."""

from __future__ import annotations

import functools
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any, NamedTuple, Self, TypeAlias

from xdsl.dialects import func
from xdsl.dialects.builtin import IntegerAttr, UnitAttr
from xdsl.ir import Block, Operation, SSAValue

from fusile.analysis.aliasing import Aliases
from fusile.analysis.sizes import FOLDS, estimate
from fusile.analysis.structure import new_labels
from fusile.dialects import array
from fusile.dialects.array import Scalar, ScalarType
from fusile.dialects.forms import FormOp, Literal, rewritten
from fusile.dialects.poly import Atom, Poly
from fusile.dialects.walking import walk
from fusile.lowlevel.machines import Machine
from fusile.operations import INT64
from fusile.passes.writing import integer_op

# A step's attributes. None asks it to choose them, and to decline unless it pays.
Numbers: TypeAlias = Mapping[str, int] | None

LEFT_ALONE = frozenset({array.PARALLEL, array.INDEPENDENT, array.QUIET})  # a loop with any is not reordered
_LIKELY_THREADS = 4


class Program:
    """The host function whose loops the steps change, with its analyses."""

    def __init__(self, function: func.FuncOp, machine: Machine) -> None:
        self.function, self.machine, self.labels = function, machine, new_labels(function)

    @functools.cached_property
    def aliases(self) -> Aliases:
        return Aliases(self.function)

    def note_change(self) -> None:
        vars(self).pop("aliases", None)


def trips_of(loop: array.LoopOp) -> Poly:
    assert loop.form.trips is not None
    return loop.form.trips


class Nesting:
    """Writes operations before `origin`, at its source line, and in loops of their own."""

    def __init__(self, origin: Operation, labels: Iterator[int]) -> None:
        self.origin, self.labels = origin, labels
        self.latest = origin  # the loop that was finished last
        self._block: Block | None = None
        self._folded: dict[tuple[str, Poly, Poly], Poly] = {}

    def add(self, op: Operation) -> Operation:
        op.location = self.origin.location
        return self.move(op)

    def move(self, op: Operation) -> Operation:
        """As `add`, but the operation keeps its source line."""
        if op.parent is not None:
            op.detach()
        if self._block is None:
            assert self.origin.parent is not None
            self.origin.parent.insert_op_before(op, self.origin)
        else:
            self._block.add_op(op)
        return op

    def fold(self, name: str, left: Poly | int, right: Poly | int, likely: int | None = None) -> Poly:
        """An integer operation. It is simplified where that is plain, and equal ones are written once."""
        left, right = Poly.of(left), Poly.of(right)
        if left.constant is not None and right.constant is not None:
            return Poly.of(FOLDS[name](left.constant, right.constant))
        if name in ("minimum", "maximum") and (gap := (left - right).constant) is not None:
            return right + FOLDS[name](gap, 0)
        if name == "floor_divide" and right == 1:
            return left
        if (key := (name, left, right)) not in self._folded:
            likely = FOLDS[name](estimate(left), estimate(right)) if likely is None else likely
            self._folded[key] = Poly.of(self.add(integer_op(name, left, right, likely=likely)).results[0])
        return self._folded[key]

    def least(self, *values: Poly | int) -> Poly:
        return functools.reduce(functools.partial(self.fold, "minimum"), map(Poly.of, values))

    def most(self, *values: Poly | int) -> Poly:
        return functools.reduce(functools.partial(self.fold, "maximum"), map(Poly.of, values))

    def clamp(self, value: Poly | int, low: Poly | int, high: Poly | int) -> Poly:
        return self.least(self.most(value, low), high)

    def quotient(self, value: Poly | int, divisor: Poly | int, *, up: bool = False) -> Poly:
        return self.fold("floor_divide", Poly.of(value) + (divisor - 1) * up, divisor)

    def count(self, first: Poly, stop: Poly, limit: Poly, likely: int | None = None) -> Poly:
        """`stop - first`, but at least 0. It is known to be at most `limit`, which lets work be estimated."""
        return self.fold("minimum", limit, self.most(stop - first, 0), likely or estimate(limit))

    def threads(self) -> Poly:
        op = self.add(array.QueryOp.of("threads", results=[ScalarType.of(INT64)]))
        op.attributes["hint0"] = IntegerAttr(_LIKELY_THREADS, 64)
        return Poly.of(op.results[0])

    @contextmanager
    def loop(self, trips: Poly | int, *attributes: str) -> Iterator[Poly]:
        """Gives the counter. What is written meanwhile is the body."""
        label, body = next(self.labels), Block(arg_types=[ScalarType.of(INT64)])
        loop = self.add(array.LoopOp.of(label, Poly.of(trips), (), body=body))
        loop.attributes |= dict.fromkeys(attributes, UnitAttr())
        outer, self._block = (self._block, dict(self._folded)), body
        yield Poly.of(body.args[0])
        self.add(array.JumpOp.of(label, ()))
        (self._block, self._folded), self.latest = outer, loop


class Renaming(NamedTuple):
    """Replacements for values and labels, to apply to operations or to copies of them."""

    values: dict[SSAValue, Scalar]
    labels: dict[int, int]

    @classmethod
    def of(cls, values: Iterable[tuple[SSAValue, Scalar]]) -> Self:
        return cls(dict(values), {})

    def applied(self, form: Any) -> Any:
        def leaf(part: Any) -> Any:
            if isinstance(part, Poly):
                atoms = (atom for atom in part.atoms() if isinstance(atom, SSAValue) and atom in self.values)
                places: dict[Atom, Poly] = {atom: _as_poly(self.values[atom]) for atom in atoms}
                return part.substitute(places)
            return self.values.get(part, part) if isinstance(part, SSAValue) else part

        return rewritten(form, leaf)

    def in_place(self, root: Operation) -> None:
        for op in walk(root):
            if isinstance(op, FormOp) and not self.values.keys().isdisjoint(op.operands):
                op.form = self.applied(op.form)

    def copy(self, op: Operation, labels: Iterator[int]) -> Operation:
        """A renamed copy, with new labels. Later copies use its results in place of the original's."""
        assert isinstance(op, FormOp)
        form, body = self.applied(op.form), None
        if isinstance(op, array.ScopeOp | array.LoopOp):
            self.labels[form.label] = next(labels)
        if isinstance(op, array.ScopeOp | array.LoopOp | array.JumpOp):
            form = form._replace(label=self.labels[form.label])
        if op.regions:
            body = Block(arg_types=op.body.arg_types)
            self.values.update(zip(op.body.args, body.args))
            body.add_ops([self.copy(each, labels) for each in op.body.ops])
        made: Operation = type(op).of(*form, results=op.result_types, body=body)
        made.attributes, made.location = dict(op.attributes), op.location
        self.values.update(zip(op.results, made.results))
        return made


def _as_poly(value: Scalar) -> Poly:
    return Poly.of(int(value.value) if isinstance(value, Literal) else value)


def shift(loop: array.LoopOp, first: Poly, trips: Poly) -> None:
    """Narrows the loop to `trips` of its trips, from `first` on."""
    counter = loop.body.args[0]
    Renaming.of([(counter, first + Poly.of(counter))]).in_place(loop)
    loop.form = loop.form._replace(trips=trips)


def leave_the_rest(loop: array.LoopOp, done: Poly) -> None:
    """Narrows the loop to the trips that are left after a new loop before it has made `done` of them."""
    shift(loop, done, trips_of(loop) - done)
    loop.attributes[array.REMAINDER] = UnitAttr()


def erase(op: Operation) -> None:
    op.detach()
    op.drop_all_references()
