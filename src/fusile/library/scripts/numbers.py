"""The script arguments that are numbers. A compiled script takes them as it runs, like inputs."""

import contextlib
import re
from collections.abc import Mapping
from typing import Any

import numpy as np

_WHOLE = r"(?:0|[1-9][0-9]*)"
_FLOAT = rf"-?{_WHOLE}(?:\.[0-9]+(?:[eE][-+]?[0-9]+)?|[eE][-+]?[0-9]+)"
_SPELLINGS: dict[str, Any] = {
    f"(-?{_WHOLE})": np.int64,
    f"({_WHOLE})u": np.uint64,
    f"({_FLOAT})": np.float64,
    f"({_FLOAT})f": np.float32,
}


def numbers_in(arguments: Mapping[str, str]) -> dict[str, Any]:
    """The arguments that are numbers, by name. A rarer spelling, such as `1_000`, stays a constant."""
    numbers = {}
    for name, text in arguments.items():
        for spelling, kind in _SPELLINGS.items():
            with contextlib.suppress(OverflowError, ValueError), np.errstate(over="ignore"):
                if (found := re.fullmatch(spelling, text)) and np.isfinite(number := kind(found[1])):
                    numbers[name] = number
    return numbers


def input_name(argument: str) -> str:
    """The name of the input for a script argument, which no variable can have."""
    return f"${argument}"
