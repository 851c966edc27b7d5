"""Shows the result of each stage to `--explain` and to `--report`."""

import sys

from fusile.scripts.settings import EXPLAINED, Settings


def explains(settings: Settings, stage: str) -> bool:
    return settings.recorder is not None or any(EXPLAINED[name] == stage for name in settings.explain)


def explain(settings: Settings, stage: str, result: object, part: str = "") -> None:
    if settings.recorder is not None:
        settings.recorder.after(stage, result, part)
    for name in settings.explain:
        if EXPLAINED[name] == stage:
            sys.stdout.flush()
            print(f"IR after {name}:", *[f"// {part}"] * bool(part), result, sep="\n", file=sys.stderr)
