"""Writes `transform` scripts for tests, adding the types that each step's syntax asks for."""

import re

HANDLE = "!transform.any_op"
_STRUCTURED = (
    "match",
    "tile_using_for",
    "tile_using_forall",
    "split_reduction",
    "fuse_into_containing_op",
    "vectorize",
)


def _step(line):
    results, _, rest = line.partition(" = ") if line.startswith("%") else ("", "", line)
    name, _, arguments = rest.partition(" ")
    if name == "}":
        return line
    if name == "sequence":
        handle, mode = arguments.split(" ", 1)
        return f"transform.sequence {handle} : {HANDLE} {mode}\n^bb0(%inner: {HANDLE}):"
    if name == "patterns":
        inside = " ".join(f"transform.apply_patterns.{each}" for each in arguments.split())
        return f"transform.apply_patterns to %kernel {{ {inside} }} : {HANDLE}"
    if name == "match":
        arguments = (
            f"ops{{[{', '.join(f'{chr(34)}{each}{chr(34)}' for each in arguments.split())}]}} in %kernel"
        )
    prefix = (
        "structured." if name in _STRUCTURED else "bufferization." if name == "one_shot_bufferize" else ""
    )
    text = f"{results}{' = ' * bool(results)}transform.{prefix}{name} {arguments}"
    if name in ("vectorize", "merge_handles", "print"):
        return f"{text} : {HANDLE}"
    inputs, outputs = (", ".join([HANDLE] * len(re.findall("%", part))) for part in (arguments, results))
    return f"{text} : ({inputs}) -> ({outputs})"


def script(steps):
    """For every kernel, whose handle is `%kernel`. Steps go without their dialect and their types."""
    lines = [_step(line.strip()) for line in steps.splitlines() if line.strip()]
    return "\n".join(
        [
            f"transform.named_sequence @__transform_main(%kernel: {HANDLE}) {{",
            *lines,
            "transform.yield",
            "}\n",
        ]
    )
