"""Suggests what a misspelt name was meant to be."""

import difflib
from collections.abc import Iterable


def nearest(name: str, known: Iterable[str], cutoff: float = 0.65) -> str:
    """The end of a message about an unknown name."""
    by_case = {each.lower(): each for each in known}
    found = difflib.get_close_matches(name.lower(), by_case, n=1, cutoff=cutoff)
    found = found or [each for each in by_case if sorted(each) == sorted(name.lower())]  # swapped letters
    return f"; did you mean `{by_case[found[0]]}`?" if found else ""
