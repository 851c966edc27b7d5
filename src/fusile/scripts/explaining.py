"""`--explain`."""

import sys

from fusile.scripts.settings import EXPLAINED, Settings


def explains(settings: Settings, stage: str) -> bool:
    return any(EXPLAINED[name] == stage for name in settings.explain)


def explain(settings: Settings, stage: str, result: object, part: str = "") -> None:
    for name in settings.explain:
        if EXPLAINED[name] == stage:
            sys.stdout.flush()
            print(f"IR after {name}:", *[f"// {part}"] * bool(part), result, sep="\n", file=sys.stderr)
