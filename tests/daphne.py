"""Runs DaphneDSL source for tests, as generated Python and as machine code, which must agree."""

import contextlib
import io
from typing import NamedTuple

import numpy as np
import pytest

import fusile
from fusile.frontends.daphne import script
from fusile.library.scripts.request import Request
from fusile.library.scripts.sources import Sources

MODES = ("python", "native")


def run_in(mode, source, **options):
    """What it prints, and its variables."""
    output = io.StringIO()
    with pytest.MonkeyPatch.context() as patch, contextlib.redirect_stdout(output):
        patch.setenv("FUSILE_SCRIPT_MODE", mode)
        variables = fusile.run(source=source, **options)
    return output.getvalue(), variables


def printed(source, modes=MODES, **options):
    first, *others = (run_in(mode, source, outputs=[], **options)[0] for mode in modes)
    for other in others:
        np.testing.assert_equal(other.split("\n"), first.split("\n"))
    return first


def assert_prints(cases, prelude="", modes=MODES, **options):
    """Each expression prints as its text, in which `|` stands for a line feed."""
    source = prelude + "".join(f'\nprint({expression}); print("--");' for expression in cases)
    texts = printed(source, modes, **options).split("\n--\n")
    np.testing.assert_equal(dict(zip(cases, (text.replace("\n", "|") for text in texts))), cases)


class Summed(NamedTuple):
    """Terms may cancel, so the error of a sum is bounded by their size, and not by its own."""

    value: np.ndarray
    size: np.ndarray

    @staticmethod
    def of(function, *operands):
        return Summed(function(*operands), function(*map(np.abs, operands)))


def assert_computes(cases, prelude="", **inputs):
    """Each expression has the type, the shape and nearly the cells of its NumPy value."""
    source = prelude + "".join(f"\nr{number} = {expression};" for number, expression in enumerate(cases))
    for mode in MODES:
        _, found = run_in(mode, source, inputs=inputs, outputs=[f"r{number}" for number in range(len(cases))])
        for (expression, wanted), actual in zip(cases.items(), found.values(), strict=True):
            note, size = f"{expression} ({mode})", 1
            if isinstance(wanted, Summed):
                wanted, size = wanted.value, np.max(wanted.size)
            if (wanted := np.asarray(wanted)).dtype.kind == "f":
                tolerance = 50 * np.finfo(wanted.dtype).eps
                np.testing.assert_allclose(
                    actual, wanted, tolerance, tolerance * size, err_msg=note, strict=True
                )
            else:
                np.testing.assert_array_equal(actual, wanted, err_msg=note, strict=True)


def error_of(source, mode="python", **options):
    with pytest.raises(fusile.ScriptError) as caught:
        run_in(mode, source, outputs=[], **options)
    return caught.value


def module_of(source, **fields):
    """As the front end builds it."""
    return script.build(Request("test", sources=Sources({"test": source}), **fields))[0]
