"""The functions that a query may call: their types, and how DuckDB spells them. No others reach DuckDB."""

from collections.abc import Sequence
from typing import NamedTuple

from fusile.library.frames import arithmetic
from fusile.library.frames.arithmetic import cast
from fusile.library.frames.plan import Expression
from fusile.library.frames.schema import FLOATS, NULL, FrameError


class Function(NamedTuple):
    """`parameters` has a letter for each. Those after `|` are optional, and one before `*` repeats.

    `a` is any value and `n` any number; all of these get one type, which is also the default for the result.
    `f`, `i`, `s` and `b` are converted to f64, si64, str and bool. `x` is any value, and is left alone.
    """

    parameters: str
    result: str | None = None
    template: str = "{name}({all}){over}"
    for_floats: str | None = None  # the template if the first operand is a float
    ordered: bool = False  # the result depends on the order of the rows


def _each(names: str, function: Function) -> dict[str, Function]:
    return dict.fromkeys(names.split(), function)


_TIME = "CAST({0} AS TIMESTAMP)"
SCALARS = {
    **_each("sqrt cbrt exp ln log2 log10 sin cos tan asin acos atan degrees radians", Function("f", "f64")),
    **_each("sinh cosh tanh", Function("f", "f64")),
    **_each("pow atan2", Function("ff", "f64")),
    **_each("floor ceil trunc", Function("n", None, "{0}", "{name}({0})")),
    **_each("isnan isinf isfinite", Function("f", "si64")),
    **_each("greatest least", Function("aa*")),
    "abs": Function("n"),
    "sign": Function("n", for_floats="CASE WHEN isnan({0}) THEN {0} ELSE sign({0}) END"),
    "round": Function("n|i", None, "round({0}, CAST({1} AS INTEGER))"),
    "log": Function("f|f", "f64"),
    "pi": Function("", "f64"),
    "coalesce": Function("a*", for_floats="coalesce({without_nan})"),
    "nullif": Function("aa"),
    "if": Function("baa"),
    **_each("lower upper reverse", Function("s", "str")),
    **_each("trim ltrim rtrim", Function("s|s", "str")),
    **_each("left right repeat", Function("si", "str")),
    **_each("lpad rpad", Function("sis", "str", "{name}({0}, CAST({1} AS INTEGER), {2})")),
    **_each("instr contains starts_with ends_with regexp_matches", Function("ss", "si64")),
    "length": Function("s", "si64"),
    "substr": Function("si|i", "str"),
    "replace": Function("sss", "str"),
    "concat": Function("s*", "str"),
    "concat_ws": Function("ss*", "str"),
    "split_part": Function("ssi", "str"),
    "regexp_replace": Function("sss|s", "str"),
    "regexp_extract": Function("ss|i", "str", "regexp_extract({0}, {1}, CAST({2} AS INTEGER))"),
    **_each("year quarter month week day dayofweek dayofyear", Function("s", "si64", f"{{name}}({_TIME})")),
    **_each("hour minute second", Function("s", "si64", f"{{name}}({_TIME})")),
    "date": Function("s", "str", f"CAST({_TIME} AS DATE)"),
    "strftime": Function("ss", "str", f"strftime({_TIME}, {{1}})"),
    "date_diff": Function("sss", "si64", "date_diff({0}, CAST({1} AS TIMESTAMP), CAST({2} AS TIMESTAMP))"),
}

# DuckDB takes NaN for the greatest number.
_NAN_IF_ANY = "CASE WHEN isnan(max({0}){over}) THEN 'nan'::DOUBLE ELSE {name}({all}){over} END"
_IN_ORDER = "{name}({all}{order}){over}"
AGGREGATES = {
    "count": Function("|x", "si64"),
    "count_if": Function("b", "si64", "count(nullif({0}, false)){over}"),
    "sum": Function("n"),
    "min": Function("a"),
    "max": Function("a", for_floats="-min(-{0}){over}"),
    **_each("avg product stddev_samp stddev_pop var_samp var_pop", Function("f", "f64")),
    **_each("corr covar_samp covar_pop", Function("ff", "f64")),
    **_each("bool_and bool_or", Function("b", "si64")),
    "median": Function("f", "f64", _NAN_IF_ANY),
    "quantile_cont": Function("ff", "f64", _NAN_IF_ANY),
    "string_agg": Function("s|s", "str", _IN_ORDER, ordered=True),
    **_each("first last any_value", Function("a", None, _IN_ORDER, ordered=True)),
    **_each("arg_min arg_max", Function("ax", None, _IN_ORDER, ordered=True)),
}

WINDOWS = {
    **_each("rank dense_rank", Function("", "si64")),
    **_each("percent_rank cume_dist", Function("", "f64")),
    "row_number": Function("", "si64", ordered=True),
    "ntile": Function("i", "si64", ordered=True),
    **_each("lag lead", Function("a|ia", ordered=True)),
    **_each("first_value last_value", Function("a", None, _IN_ORDER, ordered=True)),
    "nth_value": Function("ai", None, _IN_ORDER, ordered=True),
}

FUNCTIONS = SCALARS | AGGREGATES | WINDOWS
SYNONYMS = {
    "ceiling": "ceil",
    "power": "pow",
    "ifnull": "coalesce",
    "iif": "if",
    "strpos": "instr",
    "mean": "avg",
    "stddev": "stddev_samp",
    "variance": "var_samp",
    "group_concat": "string_agg",
}
_CONVERSIONS = {"f": "f64", "i": "si64", "s": "str", "b": "bool"}


def checked(name: str, arguments: Sequence[Expression]) -> tuple[tuple[Expression, ...], str]:
    """The converted operands of a call, and the type of its result."""
    function = FUNCTIONS[name]
    letters = _letters(name, function.parameters, len(arguments))
    for letter, argument in zip(letters, arguments):
        if letter in "nfib":
            arithmetic.number(argument, name)
        if letter == "i" and argument.type in FLOATS:
            raise FrameError(f"`{name}` needs an integer, not {argument.type}")
    shared = [argument.type for letter, argument in zip(letters, arguments) if letter in "an"]
    kind = arithmetic.common_type([NULL, *shared], "mix")
    kind = "f64" if kind == NULL else "si64" if kind == "bool" and "n" in letters else kind
    operands = tuple(
        arithmetic.typed(argument) if letter == "x" else cast(argument, _CONVERSIONS.get(letter, kind))
        for letter, argument in zip(letters, arguments)
    )
    return operands, function.result or kind


def _letters(name: str, parameters: str, count: int) -> str:
    required, _, optional = parameters.removesuffix("*").partition("|")
    repeats = parameters.endswith("*")
    letters = required + (required[-1] * count if repeats else optional)
    if not len(required) <= count <= len(letters):
        more = " or more" if repeats else f" to {len(letters)}" if optional else ""
        raise FrameError(f"`{name}` takes {len(required)}{more} arguments, not {count}")
    return letters[:count]
