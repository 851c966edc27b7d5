"""Writes scalar operations in DuckDB's SQL, with DaphneDSL's arithmetic where the two differ."""

from collections.abc import Callable, Sequence

from fusile.library.frames.plan import Aggregate, Const, Fn
from fusile.library.frames.schema import DATE, DURATION, FLOATS, INTEGERS, Timestamp

SQL_TYPES = {
    "bool": "BOOLEAN",
    "si8": "TINYINT",
    "ui8": "UTINYINT",
    "si32": "INTEGER",
    "ui32": "UINTEGER",
    "si64": "BIGINT",
    "ui64": "UBIGINT",
    "f32": "FLOAT",
    "f64": "DOUBLE",
    "str": "VARCHAR",
    DATE: "DATE",
    DURATION: "INTERVAL",
}
_LONGEST_REPEATED_TEXT = 400  # of operands that are written out again, which is faster than naming them


def sql_type(kind: str) -> str:
    if stamp := Timestamp.named(kind):
        return "TIMESTAMP" + "TZ" * bool(stamp.zone) + "_NS" * stamp.nanoseconds
    return SQL_TYPES[kind]


def quoted(text: str) -> str:
    """A string literal."""
    pieces = ["'" + piece.replace("'", "''") + "'" for piece in text.split("\0")]
    return pieces[0] if len(pieces) == 1 else "(" + " || chr(0) || ".join(pieces) + ")"


def identifier(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def constant_text(constant: Const) -> str:
    return _cast("NULL" if constant.text is None else quoted(constant.text), constant.type)


def operation_text(call: Fn, operands: Sequence[str], *, wrapping: bool) -> str:
    """An operation in SQL. Unless it is `wrapping`, which is slower, integer overflow fails the query."""
    name, kind = call.name, call.operands[0].type if call.operands else call.type
    match name, operands:
        case "cast", [value]:
            return _conversion(value, kind, call.type)
        case "/", [left, right] if kind in INTEGERS and not isinstance(call.operands[1], Const):
            return _integer_arithmetic(call, left, _repeating([right], _checked_divisor), wrapping)
        case "+" | "-" | "*" | "/", [left, right] if kind in INTEGERS:
            return _integer_arithmetic(call, left, right, wrapping)
        case "=" | "<>" | "<" | "<=" | ">" | ">=", _ if kind in FLOATS:
            return _float_comparison(call, operands)
        case "or zero", [value]:
            return _cast(f"coalesce({value}, 0)", kind)
        case "decimals", [value]:
            return f"printf('%f', {value})"
        case "trunc", [value]:
            return f"trunc({value})"
    return "(" + f" {name.upper()} ".join(operands) + ")"


def aggregate_text(call: Aggregate, operand: str) -> str:
    if call.name == "sum" and call.type in INTEGERS:
        return _wrapped(f"sum({operand})", call.type)
    skips_nan = call.name == "max" and call.type in FLOATS  # which DuckDB takes for the greatest number
    return _cast(f"-min(-{operand})" if skips_nan else f"{call.name}({operand})", call.type)


def _cast(text: str, kind: str) -> str:
    return f"CAST({text} AS {sql_type(kind)})"


def _repeating(operands: Sequence[str], write: Callable[..., str]) -> str:
    """Writes SQL that uses an operand twice.

    Long operands are named, or the text would double when nested.
    """
    if sum(map(len, operands)) <= _LONGEST_REPEATED_TEXT:
        return write(*operands)
    fields = ", ".join(f"v{number} := {text}" for number, text in enumerate(operands))
    body = write(*(f"named.v{number}" for number in range(len(operands))))
    return f"list_transform([struct_pack({fields})], lambda named: {body})[1]"


def _checked_divisor(text: str) -> str:
    return f"CASE WHEN {text} = 0 THEN error('integer division by zero') ELSE {text} END"


def _checked_date(text: str) -> str:
    """Text as a date. It fails for a time of day, which DuckDB's cast would drop."""
    date, fault = _cast(text, DATE), f"""error('"' || {text} || '" has a time of day, but meets a date')"""
    return f"CASE WHEN CAST({text} AS TIMESTAMP) <> {date} THEN {fault} ELSE {date} END"


def _range(kind: str) -> range:
    size = 1 << int(kind[2:])
    return range(size) if kind.startswith("u") else range(-size // 2, size // 2)


def _wrapped(text: str, kind: str) -> str:
    values = _range(kind)
    low_bits = (
        f"(CAST({text} AS HUGEINT) + {-values.start}) & CAST({values.stop - values.start - 1} AS HUGEINT)"
    )
    return _cast(f"({low_bits}) - {-values.start}", kind)


def _conversion(text: str, source: str, target: str) -> str:
    if source == "bool" and target == "str":
        text = _cast(text, "si8")
    elif source == "str" and target == DATE:
        return _repeating([text], _checked_date)
    elif target in INTEGERS and source in INTEGERS:
        values = _range(source)
        if values[0] not in _range(target) or values[-1] not in _range(target):
            return _wrapped(text, target)
    return _cast(text, target)


def _integer_arithmetic(call: Fn, left: str, right: str, wrapping: bool) -> str:
    symbol = "//" if call.name == "/" else call.name
    if not wrapping:  # `| 0` keeps DuckDB from turning `a - 2 > 5` into `a > 7`, which would hide an overflow
        return f"(({left} {symbol} {right}) | {_cast('0', call.type)})"
    if call.name == "*" and call.type == "ui64":
        product = f"CAST({left} AS UHUGEINT) * CAST({right} AS UHUGEINT)"
        return _cast(f"({product}) & CAST({2**64 - 1} AS UHUGEINT)", "ui64")
    return _wrapped(f"CAST({left} AS HUGEINT) {symbol} {right}", call.type)


def _float_comparison(call: Fn, operands: Sequence[str]) -> str:
    """A comparison with IEEE's rules for NaN. To DuckDB, NaN equals itself and exceeds every number."""
    plain = f"{{0}} {call.name} {{1}}"
    suspects = {">": [0], ">=": [0], "<": [1], "<=": [1]}.get(call.name, [0, 1])
    if any(isinstance(call.operands[side], Const) for side in suspects):
        return f"({plain})".format(*operands)
    connective = "OR" if call.name == "<>" else "AND NOT"
    return _repeating(operands, f"({plain} {connective} isnan({{{suspects[0]}}}))".format)
