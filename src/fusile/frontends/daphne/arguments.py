"""Matches the arguments of a call with parameters, by position and by keyword."""

from collections.abc import Sequence

from fusile.frontends.daphne import synonyms, syntax
from fusile.frontends.daphne.parsing import parse_error
from fusile.frontends.daphne.registry import Builtin
from fusile.library.daphne.spelling import nearest


def counted(number: int, noun: str) -> str:
    return f"{number} {noun}{'s' * (number != 1)}"


def keywords_of(call: syntax.Call) -> list[str]:
    """The keywords in a call, after checking that they come last and once each."""
    keywords: list[str] = []
    for argument in call.arguments:
        if argument.keyword in keywords:
            raise parse_error(f"`{argument.keyword}` is given twice", argument.at)
        if argument.keyword is not None:
            keywords.append(argument.keyword)
        elif keywords:
            raise parse_error("a positional argument cannot follow a keyword argument", argument.at)
    return keywords


def in_order(call: syntax.Call, parameters: Sequence[str], options: Sequence[str] = ()) -> list[int]:
    """The place of the argument for each of the leading parameters. Those for `options` are left out."""
    places: dict[int, int] = {}
    for place, argument in enumerate(call.arguments):
        keyword = argument.keyword
        if keyword is None:
            places[place] = place
        elif keyword in parameters:
            if places.setdefault(parameters.index(keyword), place) != place:
                raise parse_error(f"`{keyword}` is given twice", argument.at)
        elif keyword not in options:
            known = [*parameters, *options]
            advice = nearest(keyword, known) or f"; it has {', '.join(known) or 'none'}"
            raise parse_error(f"`{call.name}` has no parameter `{keyword}`{advice}", argument.at)
    if skipped := [number for number in range(len(places)) if number not in places]:
        raise parse_error(f"`{call.name}` needs its parameter `{parameters[skipped[0]]}`", call.at)
    return [places[number] for number in range(len(places))]


def for_builtin(call: syntax.Call, builtin: Builtin) -> list[int]:
    keywords, least = builtin.keywords, builtin.required
    if any(each.kind is each.POSITIONAL_ONLY for each in builtin.parameters) and keywords_of(call):
        raise parse_error(f"`{call.name}` takes no keyword arguments", call.at)
    places = in_order(call, keywords, list(builtin.options))
    if len(places) < least or (len(places) > len(keywords) and not builtin.is_variadic):
        wanted = counted(least, "argument")
        if builtin.is_variadic:
            wanted = f"at least {wanted}"
        elif least < len(keywords):
            wanted = f"{least} to {len(keywords)} arguments"
        listed = "" if builtin.is_variadic or not keywords else f" ({', '.join(keywords)})"
        given = f"{len(places)}{synonyms.for_one_operand(call.name) * (len(places) == 1)}"
        raise parse_error(f"`{call.name}` takes {wanted}{listed}, but is given {given}", call.at)
    return places


def for_function(call: syntax.Call, function: syntax.Function) -> list[int]:
    return in_order(call, [parameter.name for parameter in function.parameters])
