"""What the user can do about an obstacle, where its reason does not say."""

import re

from fusile.driver import takers

_UNKNOWN = r"` is not a function that Fusile compiles"
_TAKERS = "|".join(["vectorize", *sorted(takers.NAMES)])
_REPORTING = r"`(print|[\w.]*\.(write|info|debug|warning))`"
_IN_A_LOOP = {
    _REPORTING: "Do it on fewer trips, as under `if i % 1000 == 0:`.",
    r"Series|DataFrame|`pd\.": "Take the arrays out with `.to_numpy()` before the loop, and work on those.",
    r"array of dtype": "Convert the array to a numeric dtype before the loop.",
    r"cannot be inlined": "Change that helper, or move its call out of the loop.",
    _UNKNOWN: "Call it on whole arrays outside the loop, or write it with what operations.md lists.",
    r"": "Move that out of the loop, or write it with numbers and arrays.",
}


def remedy(reason: str, *, in_loop: bool, strict: bool) -> str | None:
    if "; " in reason:
        return None
    if strict and not in_loop:
        return "Move that to the caller, or leave out strict=True, and the code around it compiles."
    if re.search(rf"[`.]({_TAKERS}){_UNKNOWN}", reason):
        return "The function that it is given is compiled by itself, where that pays."
    if not in_loop:
        return "That runs at most once in a call, so it matters only if it is slow by itself."
    return next(advice for pattern, advice in _IN_A_LOOP.items() if re.search(pattern, reason))
