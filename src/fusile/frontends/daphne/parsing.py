"""Turns text into a syntax tree."""

import math
import re
from collections.abc import Sequence
from typing import Any

import lark
import numpy as np
from lark import Token

from fusile.errors import Position, ScriptError
from fusile.frontends.daphne import syntax
from fusile.frontends.daphne.grammar import parser
from fusile.frontends.daphne.syntax import Node, Statement
from fusile.library.daphne.value_types import BOOL, F32, F64, SI64, STR, UI64, ValueType

_ESCAPES = {"b": "\b", "f": "\f", "n": "\n", "r": "\r", "t": "\t", '"': '"', "\\": "\\"}
_LEVELS = ("||", "&&", "== != < <= > >=", "+ -", "* /", "%", "^", "@")  # loosest first
_PRECEDENCE = {operator: level for level, operators in enumerate(_LEVELS) for operator in operators.split()}
_KINDS = {"NAME": "a name", "LITERAL": "a string", "VALUE_TYPE": "a value type", "DATA_TYPE": "`matrix`"}
_CLOSERS = ("SEMICOLON", "RPAR", "RSQB", "RBRACE", "COMMA", "COLON")
_ADVICE = {
    "!": "there is no `!`; compare with 0",
    '"': "this string is not closed",
    "'": "strings take double quotes",
    "&": "write `&&`",
    "|": "write `||`",
    "[[": "nested brackets need a space between them",
}


def parse_error(message: str, at: Position) -> ScriptError:
    return ScriptError(message, ScriptError.PARSING, at)


def parse(text: str, filename: str) -> list[Statement]:
    try:
        statements: list[Statement] = _Tree(filename).transform(parser().parse(text))
    except lark.UnexpectedCharacters as error:
        advice = "this comment is not closed" if text.startswith("/*", error.pos_in_stream or 0) else ""
        raise _unexpected(error.char, advice, Position(filename, error.line, error.column)) from None
    except lark.UnexpectedToken as error:
        raise _misplaced(error, text, filename) from None
    except lark.exceptions.VisitError as error:
        raise error.orig_exc from None
    return statements


def parse_argument(name: str, text: str, at: Position) -> Node:
    """The literal that the command line gives for `$name`."""
    try:
        tokens = list(parser().lex(text))
    except lark.UnexpectedInput:
        tokens = []
    if not tokens or tokens[-1].type != "LITERAL" or tokens[:-1] not in ([], ["-"]):
        advice = f""", or a string in double quotes: {name}='"{text}"'"""
        raise parse_error(f"the argument {name}={text} must be a number, true, false{advice}", at)
    constant = _constant(tokens[-1], at)
    return constant if len(tokens) == 1 else syntax.Unary(at, "-", constant)


def _unexpected(text: str, otherwise: str, at: Position) -> ScriptError:
    shown = f"`{text}`" if text.isprintable() else repr(text)
    advice = _ADVICE.get(text, otherwise)
    return parse_error(f"unexpected {shown}; {advice}" if advice else f"unexpected {shown}", at)


def _misplaced(error: lark.UnexpectedToken, text: str, filename: str) -> ScriptError:
    token, expected = error.token, _expected(error.accepts or error.expected)
    if token.type == "$END":
        at = Position(filename, token.end_line or 1, token.end_column or 1)
        return parse_error(f"the script ends too soon; expected {expected}", at)
    at = Position(filename, token.line or 1, token.column or 1)
    if token.type != "NAME" and token.isidentifier() and "NAME" in error.expected:
        return parse_error(f"`{token}` is a reserved word, so it cannot be used here", at)
    return _unexpected(token[:40], f"expected {expected}", at)


def _expected(terminals: set[str]) -> str:
    if "IF" in terminals and "OPERATOR" not in terminals:
        return "a statement or `}`" if "RBRACE" in terminals else "a statement"
    if "DOLLAR" in terminals:
        return "an expression"
    if "QUESTION" in terminals:  # any operator would do too
        terminals = terminals.intersection(_CLOSERS[: 1 if "SEMICOLON" in terminals else None]) or terminals
    spellings = {each.name: f"`{each.pattern.value}`" for each in parser().terminals} | _KINDS
    return " or ".join(sorted(spellings[name] for name in terminals if name in spellings))


def _constant(token: Token, at: Position) -> syntax.Constant:
    if token.startswith('"'):
        return syntax.Constant(at, _string(token, at), STR)
    if token in ("true", "false"):
        return syntax.Constant(at, token == "true", BOOL)
    if token.isalpha():
        return syntax.Constant(at, float(token[:3]), F64)
    text = re.sub("[_']", "", token)
    if re.search("[.eE]", text):
        kind = F32 if text.endswith("f") else F64
        with np.errstate(over="ignore"):
            number = kind.dtype.type(text.removesuffix("f"))
        if math.isinf(number):
            raise parse_error(f"this number is too large for {kind}", at)
        return syntax.Constant(at, number, kind)
    digits = text.rstrip("ulz")
    kind = SI64 if text.removeprefix(digits) in ("", "l") else UI64
    if len(digits) > 20 or int(digits) >= 2**64:
        raise parse_error("this integer does not fit 64 bits", at)
    if kind is SI64 and int(digits) > 2**63:
        raise parse_error("this integer is too large for si64; add the suffix `u`", at)
    return syntax.Constant(at, np.uint64(int(digits)), kind)


def _string(token: str, at: Position) -> str:
    if not token.startswith('"'):
        raise _unexpected(token, "expected a string", at)

    def unescaped(found: re.Match[str]) -> str:
        if found[1] not in _ESCAPES:
            advice = f"for a backslash, write `\\{found[0]}`"
            raise parse_error(f"this string holds the unknown escape `{found[0]}`; {advice}", at)
        return _ESCAPES[found[1]]

    return re.sub(r"\\(.)", unescaped, token[1:-1], flags=re.DOTALL)


@lark.v_args(inline=True)
class _Tree(lark.Transformer_NonRecursive[Token, Any]):
    def __init__(self, filename: str) -> None:
        super().__init__(visit_tokens=False)
        self.filename = filename

    def _at(self, token: Token) -> Position:
        return Position(self.filename, token.line or 1, token.column or 1)

    def __default__(self, data: str, children: list[Any], meta: Any) -> list[Any]:
        return children

    # Statements

    def evaluate(self, value: Node) -> Node:
        return syntax.Evaluate(value.at, value)

    def assign(self, written: list[Node], value: Node) -> Node:
        targets: list[syntax.Name | syntax.Index] = []
        for target in written:
            indexed = isinstance(target, syntax.Index) and not target.filters
            if not isinstance(target.source if indexed else target, syntax.Name):  # type: ignore[attr-defined]
                raise parse_error(
                    "only a variable, or a variable with `[rows, columns]`, can be assigned", target.at
                )
            assert isinstance(target, syntax.Name | syntax.Index)
            targets.append(target)
        return syntax.Assign(targets[0].at, targets, value)

    def block(self, brace: Token, *statements: Statement) -> Node:
        return syntax.Block(self._at(brace), list(statements))

    def branch(self, word: Token, condition: Node, body: Statement, otherwise: Statement | None) -> Node:
        arms = [syntax.Arm(self._at(word), condition, body)]
        if isinstance(otherwise, syntax.If):
            return syntax.If(self._at(word), arms + otherwise.arms, otherwise.otherwise)
        return syntax.If(self._at(word), arms, otherwise)

    def while_loop(self, word: Token, condition: Node, body: Statement) -> Node:
        return syntax.While(self._at(word), body, condition, tests_first=True)

    def do_loop(self, word: Token, body: Statement, _: Token, condition: Node) -> Node:
        return syntax.While(self._at(word), body, condition, tests_first=False)

    def for_loop(
        self, word: Token, name: Token, first: Node, last: Node, step: Node | None, body: Statement
    ) -> Node:
        return syntax.For(self._at(word), body, self.name(name), first, last, step)

    def function(
        self, name: Token, parameters: list[syntax.Parameter], types: list[Any], body: syntax.Block
    ) -> Node:
        results = list(map(self._annotation, types)) or None
        return syntax.Function(self._at(name), str(name), parameters, results, body)

    def parameter(self, name: Token, words: list[Token] | None) -> Node:
        return syntax.Parameter(self._at(name), str(name), self._annotation(words) if words else None)

    def _annotation(self, words: Sequence[Token]) -> syntax.Type:
        data_type, value_type = _type(words)
        if data_type not in (None, "matrix"):
            advice = "leave the type out" if data_type == "frame" else "write the value type alone"
            raise parse_error(f"`{data_type}` cannot be a function's type; {advice}", self._at(words[0]))
        return syntax.Type(data_type is not None, value_type)

    def leave(self, word: Token, values: list[Node] | None) -> Node:
        return syntax.Return(self._at(word), values or [])

    def include(self, _: Token, path: Token, __: Token | None, alias: Token | None) -> Node:
        at = self._at(path)
        return syntax.Import(at, _string(path, at), None if alias is None else _string(alias, at))

    # Expressions

    def conditional(self, condition: Node, mark: Token, if_true: Node, if_false: Node) -> Node:
        return syntax.Conditional(self._at(mark), condition, if_true, if_false)

    def operator(self, sign: Token, hint: Token | None) -> tuple[Token, str | None]:
        if hint is not None and sign not in ("+", "-", "*", "/"):
            raise parse_error("only `+`, `-`, `*` and `/` take a kernel hint", self._at(hint))
        return sign, hint and str(hint)

    def operation(self, first: Node, *rest: Any) -> Node:
        operands, waiting = [first], list[tuple[Token, str | None]]()

        def apply_from(level: int) -> None:
            while waiting and _PRECEDENCE[waiting[-1][0]] >= level:
                (sign, hint), right, left = waiting.pop(), operands.pop(), operands.pop()
                chain = left if isinstance(left, syntax.Chain) else syntax.Chain(left.at, left, [])
                chain.steps.append(syntax.Step(self._at(sign), str(sign), hint, right))
                operands.append(chain)

        for operator, operand in zip(rest[::2], rest[1::2]):
            apply_from(_PRECEDENCE[operator[0]])
            waiting.append(operator)
            operands.append(operand)
        apply_from(0)
        return operands[0]

    def unary(self, operator: Token, operand: Node) -> Node:
        return syntax.Unary(self._at(operator), str(operator), operand)

    def index(self, source: Node, bracket: Token, rows: Node | None, columns: Node | None) -> Node:
        return syntax.Index(self._at(bracket), source, rows, columns, bracket == "[[")

    def span(self, low: Node | None, colon: Token, high: Node | None) -> Node:
        return syntax.Range(self._at(colon), low, high)

    def constant(self, token: Token) -> Node:
        return _constant(token, self._at(token))

    def argument(self, dollar: Token, name: Token) -> Node:
        return syntax.Argument(self._at(dollar), str(name))

    def name(self, *parts: Token) -> syntax.Name:
        return syntax.Name(self._at(parts[0]), ".".join(parts))

    def call(self, name: syntax.Name, hint: Token | None, arguments: list[syntax.Passed]) -> Node:
        return syntax.Call(name.at, name.text, hint and str(hint), arguments)

    def passed(self, *parts: Any) -> Node:
        if len(parts) == 1:
            return syntax.Passed(parts[0].at, None, parts[0])
        return syntax.Passed(self._at(parts[0]), str(parts[0]), parts[1])

    def cast(self, word: Token, words: list[Token], operand: Node) -> Node:
        return syntax.Cast(self._at(word), *_type(words), operand)

    def matrix(self, bracket: Token, cells: list[Node] | None, *shape: Node | None) -> Node:
        at = self._at(bracket)
        if not cells:
            raise parse_error("an empty matrix literal has no value type; write `fill(0.0, 0, 1)`", at)
        if shape == (None, None):
            raise parse_error("a matrix literal's shape needs the rows, the columns or both", at)
        return syntax.MatrixLiteral(at, cells, *(shape or (None, None)))

    def frame_by_columns(self, brace: Token, *columns: list[Node]) -> Node:
        return syntax.FrameLiteral(self._at(brace), *map(list, zip(*columns)))

    def frame_by_rows(self, brace: Token, written: list[Node]) -> Node:
        rows: list[list[Node]] = []
        for row in written:
            if not isinstance(row, syntax.MatrixLiteral) or row.rows or row.columns:
                raise parse_error("expected `;`, or a row of a frame in brackets", row.at)
            if rows and len(row.cells) != len(rows[0]):
                raise parse_error(f"this row has {len(row.cells)} cells, for {len(rows[0])} labels", row.at)
            rows.append(row.cells)
        if len(rows) < 2:
            raise parse_error("a frame needs a row of labels and at least one of data", self._at(brace))
        columns: list[Node] = [
            syntax.MatrixLiteral(each[0].at, list(each), None, None) for each in zip(*rows[1:])
        ]
        return syntax.FrameLiteral(self._at(brace), rows[0], columns)


def _type(words: Sequence[Token]) -> tuple[str | None, ValueType | None]:
    data_type = str(words[0]) if words[0].type == "DATA_TYPE" else None
    return data_type, next((ValueType.named(word) for word in words if word.type == "VALUE_TYPE"), None)
