"""Which variables may still be read, and which a loop assigns."""

from typing import NamedTuple

from fusile.frontends.daphne import syntax
from fusile.frontends.daphne.definitions import callees
from fusile.frontends.daphne.syntax import Names, Node, Statement

NONE: Names = frozenset()


class _Exits(NamedTuple):
    """What is live where `break` and `continue` lead."""

    left: Names = NONE
    repeated: Names = NONE


def reads(*nodes: Node | None) -> Names:
    inner = (each for node in nodes if node is not None for each in node.walk())
    return frozenset(each.variable for each in inner if isinstance(each, syntax.Name))


def annotate(statement: Statement, after: Names = NONE) -> None:
    """Fill in `live` throughout, and each loop's `carried` and `tested`."""
    _Walk().before(statement, after, _Exits(), record=True)


def before_targets(statement: syntax.Assign, after: Names, first: int = 0) -> Names:
    """What is live once the right side is known and the targets before `first` are assigned."""
    for target in reversed(statement.targets[first:]):
        after = after - {target.variable} if isinstance(target, syntax.Name) else after | reads(target)
    return after


class _Walk:
    def __init__(self) -> None:
        self._exposed: dict[syntax.Loop, Names] = {}  # read by a trip before it assigns them

    def before(self, statement: Statement | None, after: Names, exits: _Exits, *, record: bool) -> Names:
        if record and statement is not None:
            statement.live = after
        match statement:
            case syntax.Evaluate():
                return after | reads(statement.value)
            case syntax.Assign():
                return before_targets(statement, after) | reads(statement.value)
            case syntax.Return():
                return reads(*statement.values)
            case syntax.Jump():
                return exits.left if statement.keyword == "break" else exits.repeated
            case syntax.Block():
                for each in reversed(statement.statements):
                    after = self.before(each, after, exits, record=record)
            case syntax.If():
                bodies = [*(arm.body for arm in statement.arms), statement.otherwise]
                tested = reads(*(arm.condition for arm in statement.arms))
                return tested.union(*(self.before(body, after, exits, record=record) for body in bodies))
            case syntax.Loop():
                if statement not in self._exposed:
                    self._exposed[statement] = self._trip(statement, NONE, NONE, record=False)
                carried = after | self._exposed[statement]
                if record:
                    statement.carried = carried
                    self._trip(statement, carried, after, record=True)
                if isinstance(statement, syntax.For):
                    return carried | reads(statement.first, statement.last, statement.step)
                return carried
        return after

    def _trip(self, loop: syntax.Loop, carried: Names, after: Names, *, record: bool) -> Names:
        test = reads(loop.condition) if isinstance(loop, syntax.While) else NONE
        tests_last = isinstance(loop, syntax.While) and not loop.tests_first
        tested = carried | test if tests_last else carried
        if record:
            loop.tested = tested
        needed = self.before(loop.body, tested, _Exits(after, tested), record=record)
        if isinstance(loop, syntax.For):
            return needed - {loop.counter.variable}
        return needed if tests_last else needed | test


class Assignments(NamedTuple):
    replaced: Names
    updated: Names  # in part, directly or by a function


def assignments(loop: syntax.Loop) -> Assignments:
    replaced, updated, moves = set[str](), set[str](), list[tuple[str, str]]()
    for node in loop.walk():
        if isinstance(node, syntax.For):
            replaced.add(node.counter.variable)
        elif isinstance(node, syntax.Assign):
            whole = {target.variable for target in node.targets if isinstance(target, syntax.Name)}
            replaced |= whole
            updated |= reads(*(target.source for target in node.targets if isinstance(target, syntax.Index)))
            if any(function.updates for function in callees(node.value)):
                updated |= whole & reads(node.value)
            if isinstance(node.value, syntax.Name):
                moves += [(name, node.value.variable) for name in whole]
    # What is passed around to be updated counts too, so that two buffers can swap places with no copy.
    while (
        passed := {source for target, source in moves if target in updated and source in replaced} - updated
    ):
        updated |= passed
    return Assignments(frozenset(replaced), frozenset(updated))
