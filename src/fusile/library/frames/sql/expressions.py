"""Turns the expressions of a query into typed ones."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from sqlglot import exp

from fusile.library.frames import arithmetic, functions, plan
from fusile.library.frames.arithmetic import cast, condition
from fusile.library.frames.plan import Const, Expression, Fn, Key
from fusile.library.frames.schema import FLOATS, NULL, FrameError, suggestion
from fusile.library.frames.sql import syntax
from fusile.library.frames.sql.scopes import Scope, Table
from fusile.library.frames.sql.syntax import Node, Query, allow, error_at, located_at, name_of, unsupported

# Records beyond twice the query's length. Each alias, BETWEEN or CASE can double them.
_MOST_REPEATED = 10_000
_ARITHMETIC = {exp.Add: "+", exp.Sub: "-", exp.Mul: "*", exp.Div: "/", exp.Mod: "%"}
_COMPARISONS = {exp.EQ: "=", exp.NEQ: "<>", exp.LT: "<", exp.LTE: "<=", exp.GT: ">", exp.GTE: ">="}
_CAST_TYPES = {
    spelling: kind
    for kind, spellings in {
        "bool": "BOOLEAN",
        "si8": "TINYINT SI8",
        "ui8": "UTINYINT UI8",
        "si32": "SI32",
        "ui32": "UINT UI32",
        "si64": "SMALLINT INT BIGINT SI64",
        "ui64": "UBIGINT UI64",
        "f32": "F32",
        "f64": "FLOAT DOUBLE DECIMAL F64",
        "str": "CHAR VARCHAR TEXT STR",
    }.items()
    for spelling in spellings.split()
}


@dataclass
class Binder:
    query: Query
    scope: Scope
    subquery: Callable[[Node, Scope], Table]
    windows: Mapping[str, Node]
    _sizes: dict[int, tuple[Any, int]] = field(default_factory=dict)

    def value(self, node: Node) -> Expression:
        with located_at(node):
            value = self._value(node)
            if plan.size(value, self._sizes) > _MOST_REPEATED + 2 * len(self.query.text):
                raise FrameError("this expression is too large once its aliases and operands are written out")
            return value

    def condition(self, node: Node) -> Expression:
        with located_at(node):
            return condition(self._value(node))

    def key(self, node: Node, value: Expression) -> Key:
        allow(node, "this", "desc", "nulls_first")
        return Key(arithmetic.typed(value), not node.args.get("desc"), bool(node.args.get("nulls_first")))

    def _values(self, *nodes: Node) -> list[Expression]:
        return [self.value(node) for node in nodes]

    def _value(self, node: Node) -> Expression:
        kind = type(node)
        if kind in _ARITHMETIC:
            return arithmetic.calculate(_ARITHMETIC[kind], *self._values(node.this, node.expression))
        if kind in _COMPARISONS:
            if isinstance(quantifier := node.expression, exp.Any | exp.All):
                symbol = f"{_COMPARISONS[kind]} {quantifier.key.upper()}"
                return self._quantified(symbol, node.this, quantifier.this)
            return arithmetic.compare(_COMPARISONS[kind], *self._values(node.this, node.expression))
        match node:
            case exp.Paren():
                return self.value(node.this)
            case exp.Column() if not node.is_star:
                return self._column(node)
            case exp.Literal():
                return Const("str", node.this) if node.is_string else _number(node.this)
            case exp.Neg() if isinstance(node.this, exp.Literal) and not node.this.is_string:
                return _number("-" + node.this.this)
            case exp.Null():
                return Const(NULL, None)
            case exp.Boolean():
                return Const("bool", str(int(node.this)))
            case exp.Neg():
                value = arithmetic.number(self.value(node.this), "-")
                if value.type in FLOATS:
                    return Fn("negate", (value,), value.type)
                return arithmetic.calculate("-", Const("bool", "0"), value)
            case exp.And() | exp.Or():
                return arithmetic.logical(node.key, self._values(*node.flatten(unnest=False)))
            case exp.Between():
                return arithmetic.between(*self._values(node.this, node.args["low"], node.args["high"]))
            case exp.DPipe():
                return Fn(
                    "||", tuple(cast(each, "str") for each in self._values(node.this, node.expression)), "str"
                )
            case exp.Pow():
                return _call("pow", self._values(node.this, node.expression))
            case exp.Substring():
                arguments = (node.this, node.args.get("start"), node.args.get("length"))
                return _call("substr", self._values(*filter(None, arguments)))
            case exp.StrPosition():
                allow(node, "this", "substr")
                return _call("instr", self._values(node.this, node.args["substr"]))
            case exp.Extract() if node.name.lower() in functions.SCALARS:
                return _call(node.name.lower(), [self.value(node.expression)])
            case exp.Case():
                return self._case(node)
            case exp.TryCast():
                value = self._cast(node)
                return Fn("try", (value,), value.type)
            case exp.Cast():
                return self._cast(node)
            case exp.Subquery() | exp.Select():
                relation = self._single_column(node)
                return plan.Subquery("VALUE", relation, None, plan.schema(relation)[0].type)
            case exp.Window():
                return self._window(node)
            case exp.Anonymous() if syntax.function_name(node) == "mod" and len(node.expressions) == 2:
                return arithmetic.calculate("%", *self._values(*node.expressions))
            case exp.Anonymous() if syntax.function_name(node) in functions.SCALARS:
                return _call(syntax.function_name(node), self._values(*node.expressions))
            case exp.Anonymous() | exp.Filter():
                return self._aggregate(node, over=False)
        test = self._test(node)
        return cast(Fn("not", (test,), "bool") if node.args.get("negate") else test, "si64")

    def _test(self, node: Node) -> Expression:
        """The predicates that DAPHNE lacks."""
        match node:
            case exp.Not():
                return Fn("not", (self.condition(node.this),), "bool")
            case exp.Is() if isinstance(node.expression, exp.Null):
                return Fn("missing", (arithmetic.typed(self.value(node.this)),), "bool")
            case exp.Is() if isinstance(node.expression, exp.Boolean):
                return Fn(
                    "is not distinct from", (self.condition(node.this), self.value(node.expression)), "bool"
                )
            case exp.NullSafeEQ() | exp.NullSafeNEQ():
                name = "is not distinct from" if isinstance(node, exp.NullSafeEQ) else "is distinct from"
                return arithmetic.holds(name, *self._values(node.this, node.expression))
            case exp.In() if node.args.get("query"):
                return condition(self._quantified("= ANY", node.this, node.args["query"]))
            case exp.In() if node.expressions:
                values = self._values(node.this, *node.expressions)
                return Fn("in", tuple(arithmetic.unified(values, "compare")), "bool")
            case exp.Like() | exp.ILike():
                return self._like(node, Const("str", ""))
            case exp.Escape() if isinstance(node.this, exp.Like | exp.ILike):
                test = self._like(node.this, self.value(node.expression))
                return Fn("not", (test,), "bool") if node.this.args.get("negate") else test
            case exp.Exists():
                return plan.Subquery("EXISTS", self.subquery(node.this, self.scope).relation, None, "bool")
        raise unsupported(node)

    def _column(self, node: Node) -> Expression:
        name, may_be_text = name_of(node.this), self.query.is_double_quoted(node)
        if may_be_text and self.query.is_daphne:
            return Const("str", name)
        found = self.scope.find(node)
        if not node.table and name in self.scope.aliases and (found is None or isinstance(found, plan.Outer)):
            others = {alias: item for alias, item in self.scope.aliases.items() if alias != name}
            return replace(self, scope=replace(self.scope, aliases=others)).value(self.scope.aliases[name])
        if found is None and not may_be_text:
            raise self.scope.not_found(node)
        return found or Const("str", name)

    def _like(self, node: Node, escape: Expression) -> Expression:
        operands = (*self._values(node.this, node.expression), escape)
        return Fn(node.key, tuple(cast(each, "str") for each in operands), "bool")

    def _case(self, node: Node) -> Expression:
        arms, default = node.args["ifs"], node.args.get("default")
        tests = [
            arithmetic.holds("=", *self._values(node.this, arm.this))
            if node.this
            else self.condition(arm.this)
            for arm in arms
        ]
        results = self._values(*(arm.args["true"] for arm in arms), default or exp.Null())
        *results, otherwise = arithmetic.unified(results, "mix")
        return Fn("case", (*(each for arm in zip(tests, results) for each in arm), otherwise), otherwise.type)

    def _cast(self, node: Node) -> Expression:
        allow(node, "this", "to", "safe", "requires_string")
        value, target = self.value(node.this), node.args["to"]
        spelling = target.text("kind").upper() or target.this.name
        if spelling == "DATE":
            return _call("date", [value])
        if spelling not in _CAST_TYPES:
            raise FrameError(
                f"there is no type {spelling}; use BIGINT, DOUBLE, VARCHAR, BOOLEAN or a value type"
            )
        value = cast(value, _CAST_TYPES[spelling])
        if spelling == "DECIMAL" and target.expressions:
            digits = target.expressions[1].name if target.expressions[1:] else "0"
            return _call("round", [value, _number(digits)])
        return value

    def _single_column(self, node: Node) -> plan.Relation:
        table = self.subquery(node, self.scope)
        if len(table.names) != 1:
            raise FrameError(f"this subquery must have one column, not {len(table.names)}")
        return table.relation

    def _quantified(self, test: str, operand: Node, subquery: Node) -> Expression:
        relation = self._single_column(subquery)
        (column,) = plan.schema(relation)
        value, converted = arithmetic.unified([self.value(operand), column], "compare")
        if value.type in FLOATS:  # DuckDB would find NaN equal to itself
            value, converted = (_call("coalesce", [each, Const(NULL, None)]) for each in (value, converted))
        if converted is not column:
            relation = plan.Project(relation, (plan.Named(column.label, converted),))
        return cast(plan.Subquery(test, relation, value, "bool"), "si64")

    def _aggregate(self, node: Node, *, over: bool) -> plan.Aggregate:
        where = None
        if isinstance(node, exp.Filter):
            node, where = node.this, self.condition(node.expression.this)
        if not isinstance(node, exp.Anonymous):
            raise unsupported(node)
        name, arguments = syntax.function_name(node), list(node.expressions)
        if name not in functions.FUNCTIONS:
            known = [*functions.FUNCTIONS, *functions.SYNONYMS]
            raise error_at(node, f"there is no function `{name}`{suggestion(name, known)}")
        if name in functions.SCALARS or (name in functions.WINDOWS and not over):
            problem = "is not an aggregate" if name in functions.SCALARS else "needs OVER (...)"
            raise error_at(node, f"`{name}` {problem}")
        keys = []
        if arguments and isinstance(arguments[-1], exp.Order) and arguments[-1].this:
            keys = [self.key(each, self.value(each.this)) for each in arguments[-1].expressions]
            arguments[-1] = arguments[-1].this
        if is_distinct := any(isinstance(each, exp.Distinct) for each in arguments[:1]):
            arguments[:1] = arguments[0].expressions
        elif name == "count" and len(arguments) == 1 and isinstance(arguments[0], exp.Star):
            arguments = []
        call = plan.Aggregate(
            name, *functions.checked(name, self._values(*arguments)), is_distinct, where, tuple(keys)
        )
        if keys and name in functions.WINDOWS:
            raise error_at(node, f"the ORDER BY of `{name}` belongs in OVER (...)")
        nested = plan.Window if over else plan.Window | plan.Aggregate
        if any(isinstance(part, nested) for part in list(plan.within(call))[1:]):
            raise error_at(node, f"{'windows' if over else 'aggregates'} cannot be nested")
        if not over and not plan.labels_read(call) and any(plan.outer_columns(call)):
            raise error_at(node, "an aggregate in a subquery must use a column of that subquery")
        return call

    def _window(self, node: Node) -> plan.Window:
        function, clauses, seen = self._aggregate(node.this, over=True), dict[str, Node](), set()
        while True:
            allow(node, "this", "partition_by", "order", "spec", "alias", "over")
            clauses = {name: clause for name, clause in node.args.items() if clause} | clauses
            if not node.args.get("alias"):
                break
            if (name := node.alias) not in self.windows or name in seen:
                raise error_at(node.args["alias"], f"there is no window `{name}`")
            seen.add(name)
            node = self.windows[name]
        order = clauses["order"].expressions if "order" in clauses else []
        return plan.Window(
            function,
            tuple(map(arithmetic.typed, self._values(*clauses.get("partition_by", [])))),
            tuple(self.key(each, self.value(each.this)) for each in order),
            _extent(clauses["spec"]) if "spec" in clauses else "",
        )


def _number(text: str) -> Const:
    try:
        if not text.lstrip("-").isdecimal() or len(text) > 21 or not -(2**63) <= int(text) < 2**64:
            return Const("f64", repr(float(text)))
    except ValueError:
        raise FrameError(f"`{text}` is not a number") from None
    return Const("si64" if int(text) < 2**63 else "ui64", str(int(text)))


def _call(name: str, arguments: Sequence[Expression]) -> Fn:
    return Fn(name, *functions.checked(name, arguments))


def _extent(spec: Node) -> str:
    """Made of keywords and numbers only."""

    def bound(name: str) -> str:
        place, side = spec.args.get(name) or "CURRENT ROW", spec.text(f"{name}_side").upper()
        if isinstance(place, exp.Literal) and not place.is_string and side in ("PRECEDING", "FOLLOWING"):
            return f"{_number(place.this).text} {side}"
        text = f"{place} {side}".upper().strip()
        if text not in ("CURRENT ROW", "UNBOUNDED PRECEDING", "UNBOUNDED FOLLOWING"):
            raise error_at(spec, "a window's bounds must be numbers, UNBOUNDED or CURRENT ROW")
        return text

    allow(spec, "kind", "start", "start_side", "end", "end_side")
    if (unit := spec.text("kind").upper()) not in ("ROWS", "RANGE", "GROUPS"):
        raise unsupported(spec)
    return f"{unit} BETWEEN {bound('start')} AND {bound('end')}"
