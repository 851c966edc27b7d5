"""Write docs/operations.md, and the index of rules, from the operation table and the front end's registry.

Run `python tools/list_operations.py` after adding an operation.
"""

import contextlib
import json
import pkgutil
import re
import textwrap
from collections import defaultdict
from pathlib import Path

import numpy as np

from fusile.codegen.math import supports
from fusile.frontends.python import registry
from fusile.frontends.python.registry import all_rules, function_rule
from fusile.frontends.python.rules.scanning import IN_ORDER
from fusile.frontends.python.rules.ufuncs import operation_name
from fusile.frontends.python.sparse.values import FAMILIES
from fusile.frontends.shared.values import Unsupported
from fusile.operations import REDUCTIONS, UFUNCS

PAGE = Path(__file__).parents[1] / "docs" / "operations.md"
INDEX = Path(registry.__file__).with_name(registry.INDEX_FILE)

INTRODUCTION = """\
# Operations

<!-- Written by tools/list_operations.py. Do not edit. -->

These compile. Some do only for the usual arguments: `f.explain(...)` says when a call is left to Python,
and why. [guide.md](guide.md) covers Python's own statements, and says which of these are library calls.

Arrays may have any rank and strides, and hold bool, any integer, float16/32/64 or complex64/128. Indexing
by integers, slices, `None`, `...`, integer arrays and boolean masks compiles, for reading and for writing.
[records.md](records.md) says what compiles for structured arrays and times, and
[objects.md](objects.md#random-numbers) covers the `random` module."""

UFUNC_NOTES = """\
The table gives the kinds of number that each ufunc computes in. Other operands are promoted first, by
NumPy's rules. The operators compile too, as do `numpy.divmod`, `numpy.matmul`, aliases such as `numpy.abs`,
and the arguments `out`, `where` and `dtype`. [math.md](math.md) gives the accuracy."""

KINDS = {"bool": "?", "integer": "bBhHiIlLqQ", "float": "efd", "complex": "FD"}
MODULES = (
    "numpy",
    "scipy",
    "math",
    "operator",
    "builtins",
    "bisect",
    "collections",
    "functools",
    "heapq",
    "itertools",
)
HEAP_OWNERS = {
    **{each: f"`{each}`" for each in ("list", "tuple", "deque", "dict", "set")},
    "text": "`str` and `bytes`",
    **{each: f"`numpy.random.{each}`" for each in ("Generator", "RandomState")},
}
ROW_OWNERS = {".ufunc": "Methods of ufuncs", "": "Methods of arrays"}

REMAINDER = "## Left to Python"
SEARCHED = "numpy", "numpy.fft", "numpy.linalg", "numpy.polynomial.polynomial", "numpy.emath"
# Files, text, settings and NumPy's own workings.
NOT_NUMERIC = re.compile(
    r"(load|save|set_|show_|format_|array2|array_(repr|str)|genfrom|[gs]et(buf|err)|get_|from(file|regex|string|_)).*"
    r"|.*_(repr|string)|info|test|printoptions|typename|mintypecode|einsum_path|nested_iters"
    r"|ctypes|data|device|to_device|dumps?|tofile|[gs]etfield|setflags"
)


def listing(names):
    return ", ".join(f"`{name}`" for name in sorted(set(names)))


def kinds_of(row):
    """Those for which NumPy has a loop and Fusile has code."""
    loops = (loop.partition("->")[0] for loop in row.ufunc.types)
    known = (loop for loop in loops if set(loop) <= set("".join(KINDS.values())))
    compiled = {loop[0] for loop in known if supports(row.name, [np.dtype(code) for code in loop])}
    return ", ".join(kind for kind, codes in KINDS.items() if compiled & set(codes))


def ufunc_table():
    groups = defaultdict(list)
    for row in UFUNCS.values():
        if "._" not in row.module:
            prefix = "" if row.module == "numpy" else f"{row.module}."
            groups[kinds_of(row)].append(prefix + row.ufunc.__name__)
    rows = (f"| {kinds} | {listing(names)} |" for kinds, names in sorted(groups.items()))
    return "\n".join(["| Kinds | Ufuncs |", "|---|---|", *rows])


def rules_by_heading():
    groups = defaultdict(list)
    for name in all_rules():
        if name.startswith(FAMILIES):
            continue
        owner, _, leaf = name.rpartition(".")
        if name.startswith("@"):
            groups["Attributes of arrays"].append(name[1:])
        elif name.startswith("."):
            groups[ROW_OWNERS[owner]].append(leaf)
        elif owner.startswith("scipy.stats."):
            groups["Distributions of `scipy.stats`"].append(owner.rpartition(".")[2])
        elif owner.endswith(" ") and owner.strip() in HEAP_OWNERS:
            groups[f"Methods of {HEAP_OWNERS[owner.strip()]}"].append(leaf)
        elif owner.partition(".")[0] in MODULES:
            groups[f"`{owner}`"].append(leaf)
    return groups


def compiles(function):
    if isinstance(function, np.ufunc):
        with contextlib.suppress(Unsupported):
            return bool(operation_name(function))
    return function is np.isnat or function_rule(function) is not None


def remainder():
    """What the installed NumPy has, and has no rule."""
    groups = {}
    for path in SEARCHED:
        module = pkgutil.resolve_name(path)
        functions = {name: getattr(module, name) for name in module.__all__}
        groups[f"`{path}`"] = [
            name
            for name, each in functions.items()
            if callable(each) and not isinstance(each, type) and not compiles(each)
        ]
    known = {"flat", *(name[1:] for name in all_rules() if name[0] in ".@")}
    groups["Of arrays"] = [name for name in dir(np.ndarray) if name[0] != "_" and name not in known]
    numeric = {owner: [n for n in names if not NOT_NUMERIC.fullmatch(n)] for owner, names in groups.items()}
    rows = (f"| {owner} | {listing(names)} |" for owner, names in numeric.items() if names)
    note = f"Python runs the other numeric functions of NumPy {np.__version__}."
    return "\n".join([REMAINDER, "", note, "", "| Where | Names |", "|---|---|", *rows, ""])


def index():
    modules = defaultdict(list)
    for _, names, module in registry.entries():
        if module.startswith(package := f"{registry.__package__}."):
            modules[module.removeprefix(package)] += names
    lines = (
        f"{json.dumps(module)}: {json.dumps(sorted(names))}" for module, names in sorted(modules.items())
    )
    return "{\n" + ",\n".join(lines) + "\n}\n"


def page():
    """Without the remainder, which depends on NumPy's release."""
    usual, others = (listing(ufunc.__name__ for ufunc in each) for each in (REDUCTIONS.values(), IN_ORDER))
    reductions = f"`reduce`, `reduceat` and `accumulate` compile for {usual}; along one axis for {others}."
    parts = [INTRODUCTION, "## Ufuncs", UFUNC_NOTES, ufunc_table(), textwrap.fill(reductions, 110)]
    for heading, names in sorted(rules_by_heading().items()):
        parts += [f"## {heading}", textwrap.fill(listing(names), 110)]
    return "\n\n".join(parts) + "\n\n"


if __name__ == "__main__":
    INDEX.write_text(index(), encoding="utf-8")
    PAGE.write_text(page() + remainder(), encoding="utf-8")
