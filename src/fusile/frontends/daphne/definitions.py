"""What the text of a function tells: how many results it has, how large it is, and whether it updates."""

from collections.abc import Sequence

from fusile.frontends.daphne import registry, syntax
from fusile.frontends.daphne.arguments import counted
from fusile.frontends.daphne.parsing import parse_error
from fusile.frontends.daphne.syntax import Node, Statement


def check_returns(function: syntax.Function) -> None:
    returns = sorted(
        (node for node in function.body.walk() if isinstance(node, syntax.Return)), key=lambda node: node.at
    )
    if function.result_types is None and returns:
        function.results = len(returns[0].values)
    results = counted(function.results, "result")
    for statement in returns:
        if len(statement.values) != function.results:
            message = f"`{function.name}` has {results}, but this returns {len(statement.values)}"
            raise parse_error(message, statement.at)
    if function.results and not _always_leaves(function.body):
        raise parse_error(f"`{function.name}` has {results}, but can end without a `return`", function.at)


def _always_leaves(statement: Statement | None) -> bool:
    match statement:
        case syntax.Block():
            return any(map(_always_leaves, statement.statements))
        case syntax.If():
            return all(map(_always_leaves, [*(arm.body for arm in statement.arms), statement.otherwise]))
        case syntax.Evaluate(value=syntax.Call(callee=registry.Builtin(name="stop"))):
            return True
    return isinstance(statement, syntax.Return)


def callees(node: Node) -> Sequence[syntax.Function]:
    return node.callee if isinstance(node, syntax.Call | syntax.Map) and isinstance(node.callee, list) else ()


def size_of(nodes: Sequence[Node]) -> int:
    """With every call inlined."""
    return sum(1 + max((each.size for each in callees(node)), default=0) for node in nodes)


def measure(function: syntax.Function) -> None:
    nodes = list(function.body.walk())
    function.size = size_of(nodes)
    function.updates = any(
        any(isinstance(target, syntax.Index) for target in node.targets)
        if isinstance(node, syntax.Assign)
        else any(each.updates for each in callees(node))
        for node in nodes
    )
