"""Binds names to variables and functions, runs imports, and finds the errors that need no types."""

from __future__ import annotations

import itertools
import os
from collections.abc import Iterator
from contextlib import contextmanager

from fusile.errors import Position, ScriptError
from fusile.frontends.daphne import arguments, definitions, imports, registry, synonyms, syntax
from fusile.frontends.daphne.arguments import counted
from fusile.frontends.daphne.parsing import parse, parse_argument, parse_error
from fusile.frontends.daphne.syntax import Node, Statement
from fusile.library.daphne.spelling import nearest
from fusile.library.scripts.request import Request

DEEPEST_NESTING = 100
MOST_IMPORTS = 1000

_NOT_EXECUTABLE = (
    "outerXor",
    "outerConcat",
    "openFile",
    "openDevice",
    "openFileOnTarget",
    "close",
    "readCsv",
)


class File:
    """One reading of a file. Each import reads its file anew."""

    def __init__(self, request: Request, path: str, importer: File | None = None) -> None:
        self.request, self.path, self.importer = request, path, importer
        self.numbers: Iterator[int] = importer.numbers if importer else itertools.count()
        self.number = next(self.numbers)
        self.scopes: list[dict[str, str]] = [{} if importer else {name: name for name in request.inputs}]
        self.functions: dict[str, list[syntax.Function]] = {}
        self.defined: list[syntax.Function] = importer.defined if importer else []  # in any file
        self._imported: set[str] = set()
        self._function: syntax.Function | None = None
        self._globals: dict[str, str] = {}  # which a function cannot see
        self._loops: list[str | None] = []  # each one's counter
        self._depth: int = importer._depth if importer else 0
        self.block = syntax.Block(Position(path, 1, 1), [])
        statements = parse(request.sources.text(path), path)
        self.block.statements = [self._top_level(statement) for statement in statements]

    @contextmanager
    def _nested(self, node: Node) -> Iterator[None]:
        self._depth += 1
        if self._depth > DEEPEST_NESTING:
            raise parse_error(f"this is nested more than {DEEPEST_NESTING} levels deep", node.at)
        yield
        self._depth -= 1

    # The top level

    def _top_level(self, statement: Statement) -> Statement:
        if isinstance(statement, syntax.Import):
            try:
                blocks = [
                    self._import(statement, found) for found in imports.files_of(statement, self.request)
                ]
            except OSError as error:
                raise parse_error(f"cannot read {error.filename}: {error.strerror}", statement.at) from None
            return syntax.Block(statement.at, blocks)
        if isinstance(statement, syntax.Function):
            self._define(statement)
            return syntax.Block(statement.at, [])
        return self._statement(statement)

    def _import(self, statement: syntax.Import, found: imports.Found) -> Statement:
        real_path, (path, prefix) = self.request.sources.real_path, found
        if real_path(path) in self._imported:
            raise parse_error(f"{path} is imported twice", statement.at)
        self._imported.add(real_path(path))
        reader: File | None = self
        while reader is not None:
            if real_path(reader.path) == real_path(path):
                raise parse_error(f"{path} imports itself", statement.at)
            reader = reader.importer
        if any(name.startswith(f"{prefix}.") for name in self.scopes[0]):
            if statement.alias is not None:
                raise parse_error(f"the alias `{statement.alias}` is in use already", statement.at)
            prefix = f"{os.path.basename(os.path.dirname(real_path(path)))}.{prefix}"
        if self.number > MOST_IMPORTS:
            raise parse_error(f"a script can import at most {MOST_IMPORTS} files in all", statement.at)
        with self._nested(statement):
            file = File(self.request, path, self)
        self.scopes[0] |= {
            f"{prefix}.{name}": each for name, each in file.scopes[0].items() if "." not in name
        }
        for name, overloads in file.functions.items():
            if "." not in name:
                self.functions[f"{prefix}.{name}"] = [*self.functions.get(f"{prefix}.{name}", []), *overloads]
        return file.block

    def _define(self, function: syntax.Function) -> None:
        names = [parameter.name for parameter in function.parameters]
        for place, parameter in enumerate(function.parameters):
            if parameter.name in names[:place]:
                raise parse_error(f"there are two parameters named `{parameter.name}`", parameter.at)
        earlier = self.functions.get(function.name, [])
        for other in earlier:
            if len(other.parameters) == len(names) and [each.name for each in other.parameters] != names:
                raise parse_error(f"this must have the parameter names of {other.signature()}", function.at)
        if function.result_types is not None:
            function.results = len(function.result_types)
            self.functions[function.name] = [*earlier, function]
        outside, self.scopes = self.scopes, [{name: name for name in names}]
        self._function, self._globals = function, outside[0]
        self._statement(function.body)
        self._function, self._globals, self.scopes = None, {}, outside
        self.functions[function.name] = [*earlier, function]
        definitions.check_returns(function)
        definitions.measure(function)
        self.defined.append(function)

    # Statements

    def _scoped(self, statement: Statement) -> Statement:
        self.scopes.append({})
        if isinstance(statement, syntax.Block):
            self._sequence(statement)
        else:
            statement = self._statement(statement)
        self.scopes.pop()
        return statement

    def _sequence(self, block: syntax.Block) -> None:
        block.statements = statements = [self._statement(each) for each in block.statements]
        for place, (statement, following) in enumerate(itertools.pairwise(statements), 1):
            if isinstance(statement, syntax.Return):
                self.request.warnings.append(parse_error("this code follows a `return`", following.at))
                del statements[place:]
                break

    def _statement(self, statement: Statement) -> Statement:
        match statement:
            case syntax.Evaluate(value=syntax.Name(text="break" | "continue" as word)) if not self._find(
                word
            ):
                if not self._loops:
                    raise parse_error(f"`{word}` is outside any loop", statement.at)
                return syntax.Jump(statement.at, word)
            case syntax.Evaluate():
                statement.value = self._expression(statement.value, None)
            case syntax.Assign():
                statement.value = self._expression(statement.value, len(statement.targets))
                for target in statement.targets:
                    self._target(target)
            case syntax.Return():
                if self._function is None or self._loops:
                    where = "inside a loop; use `break`" if self._function else "outside any function"
                    raise parse_error(f"`return` is {where}", statement.at)
                statement.values = [self._expression(value) for value in statement.values]
            case syntax.Function() | syntax.Import():
                keyword = "import" if isinstance(statement, syntax.Import) else "def"
                raise parse_error(f"`{keyword}` is allowed only at the top level", statement.at)
            case _:
                with self._nested(statement):
                    self._compound(statement)
        return statement

    def _compound(self, statement: Statement) -> None:
        match statement:
            case syntax.Block():
                self._scoped(statement)
            case syntax.If():
                for arm in statement.arms:
                    arm.condition, arm.body = self._expression(arm.condition), self._scoped(arm.body)
                statement.otherwise = statement.otherwise and self._scoped(statement.otherwise)
            case syntax.While():
                statement.condition = self._expression(statement.condition)
                self._loop(statement, None)
            case syntax.For():
                statement.first, statement.last = map(self._expression, (statement.first, statement.last))
                statement.step = statement.step and self._expression(statement.step)
                self.scopes.append({})
                self._bind(statement.counter)
                self._loop(statement, statement.counter.text)
                self.scopes.pop()

    def _loop(self, loop: syntax.Loop, counter: str | None) -> None:
        self._loops.append(counter)
        loop.body = self._scoped(loop.body)
        self._loops.pop()

    def _target(self, target: syntax.Name | syntax.Index) -> None:
        name = target if isinstance(target, syntax.Name) else target.source
        assert isinstance(name, syntax.Name)
        if "." in name.text:
            raise parse_error(f"`{name.text}` is a name in an imported file, and cannot be assigned", name.at)
        if name.text in self._loops:
            raise parse_error(f"`{name.text}` is a loop's counter, and cannot be assigned", name.at)
        if target is name:
            self._bind(name)
        else:
            self._expression(target)

    def _find(self, text: str) -> str | None:
        return next((scope[text] for scope in self.scopes if text in scope), None)

    def _bind(self, name: syntax.Name) -> None:
        fresh = f"{name.text}#{self.number}" if self.importer and not self._function else name.text
        name.variable = self._find(name.text) or self.scopes[-1].setdefault(name.text, fresh)

    # Expressions

    def _expression(self, node: Node, wanted: int | None = 1) -> Node:
        """Resolves an expression. `wanted` is the number of values that the context takes, if it cares."""
        if isinstance(node, syntax.Call) and (node.name != "map" or "map" in self.functions):
            with self._nested(node):
                self._call(node, wanted)
            return node
        if wanted not in (None, 1):
            raise parse_error(f"this gives 1 value, for {wanted} targets", node.at)
        if isinstance(node, syntax.Name):
            node.variable = self._find(node.text) or self._unknown(node)
        elif isinstance(node, syntax.Argument):
            return self._argument(node)
        elif isinstance(node, syntax.Call):
            with self._nested(node):
                return self._map(node)
        elif not isinstance(node, syntax.Constant):
            with self._nested(node):
                self._operands(node)
        return node

    def _operands(self, node: Node) -> None:
        for name, value in list(vars(node).items()):
            if isinstance(value, Node):
                setattr(node, name, self._expression(value))
            elif isinstance(value, list):
                for place, item in enumerate(value):
                    if isinstance(item, syntax.Step | syntax.Passed):
                        self._operands(item)
                    else:
                        value[place] = self._expression(item)

    def _unknown(self, name: syntax.Name) -> str:
        if name.text in self._globals:
            advice = "; a function cannot see global variables, so pass it as an argument"
        elif name.text in self.functions:
            advice = "; only `map` takes a function, as its second argument"
        else:
            advice = nearest(name.text, itertools.chain(*self.scopes, ("true", "false", "nan", "inf")))
        raise parse_error(f"there is no variable `{name.text}` in this scope{advice}", name.at)

    def _argument(self, node: syntax.Argument) -> Node:
        given = self.request.arguments
        if node.name not in given:
            advice = nearest(node.name, given) or f"; add {node.name}=... to the command line"
            raise parse_error(f"the script argument `{node.name}` is not given{advice}", node.at)
        node.literal = parse_argument(node.name, given[node.name], node.at)
        return node

    def _call(self, call: syntax.Call, wanted: int | None) -> None:
        arguments.keywords_of(call)
        if call.name in self.functions:
            if call.hint is not None:
                raise parse_error(f"`{call.name}` is not a built-in, so it takes no kernel hint", call.at)
            overloads = self._overloads(call.name, len(call.arguments), call.at)
            arguments.for_function(call, overloads[0])
            results = [function.results for function in overloads]
            self._operands(call)
            call.callee = overloads
        else:
            builtin = registry.lookup(call.name) or self._unknown_function(call.name, call.at)
            arguments.for_builtin(call, builtin)
            results = [builtin.results]
            self._operands(call)
            call.callee = builtin
        if wanted is not None and wanted not in results:
            raise wrong_count(call, results[0], wanted)

    def _overloads(self, name: str, count: int, at: Position) -> list[syntax.Function]:
        overloads = [function for function in self.functions[name] if len(function.parameters) == count]
        if not overloads:
            known = " and ".join(function.signature() for function in self.functions[name])
            raise parse_error(f"`{name}` does not take {counted(count, 'argument')}; there is {known}", at)
        return overloads

    def _unknown_function(self, name: str, at: Position) -> registry.Builtin:
        if name in _NOT_EXECUTABLE:
            raise ScriptError(f"`{name}` is reserved, but not implemented", ScriptError.COMPILATION, at)
        if self._function is not None and name == self._function.name:
            raise parse_error(f"`{name}` calls itself, so it must declare its result types with `->`", at)
        advice = synonyms.for_unknown(name, [*registry.NAMES, "map", *self.functions])
        raise parse_error(f"there is no function `{name}` at this point{advice}", at)

    def _map(self, call: syntax.Call) -> Node:
        arguments.keywords_of(call)
        given = [call.arguments[place].value for place in arguments.in_order(call, ("arg", "udf"))]
        if len(given) != 2 or call.hint is not None:
            raise parse_error("`map` takes a matrix and the name of a function, and no kernel hint", call.at)
        source, udf = given
        if not isinstance(udf, syntax.Name) or udf.text not in self.functions:
            advice = nearest(udf.text, self.functions) if isinstance(udf, syntax.Name) else ""
            raise parse_error(f"`udf` of `map` must be the name of a user's function{advice}", udf.at)
        overloads = [function for function in self._overloads(udf.text, 1, udf.at) if function.results == 1]
        if not overloads:
            raise parse_error(f"`{udf.text}` must give exactly one result to be mapped", udf.at)
        return syntax.Map(call.at, self._expression(source), overloads)


def wrong_count(call: syntax.Call, results: int, wanted: int) -> ScriptError:
    return parse_error(f"`{call.name}` gives {counted(results, 'result')}, but this needs {wanted}", call.at)
