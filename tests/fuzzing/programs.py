"""A generated program, and its twin, which runs each operation through its rule of the contract."""

import hashlib
import linecache
import math
import textwrap
from dataclasses import dataclass

import numpy as np
import scipy.sparse as sp
import scipy.sparse.linalg  # noqa: F401
from numpy.lib.stride_tricks import sliding_window_view
from scipy import special

from fuzzing import contract

LIBRARIES = {"np": np, "sp": sp, "special": special, "math": math, "sliding_window_view": sliding_window_view}


def twin_globals():
    return {**LIBRARIES, "rule": contract}


@dataclass(frozen=True, repr=False)
class Program:
    arguments: dict[str, str]
    extents: list[tuple[int, ...]]  # for each call
    body: str
    twin: str

    def _definition(self, body):
        return f"def program({', '.join(self.arguments)}):\n{textwrap.indent(body, '    ')}\n"

    @property
    def digest(self):
        """Programs that differ only in their arguments count as one."""
        return hashlib.sha256(self.body.encode()).hexdigest()[:12]

    def function(self):
        source, filename = self._definition(self.body), f"<program {self.digest}>"
        linecache.cache[filename] = len(source), None, source.splitlines(keepends=True), filename
        exec(compile(source, filename, "exec"), namespace := dict(LIBRARIES))
        namespace["program"].has_blocks = ":\n" in self.body
        return namespace["program"]

    def run_twin(self, arguments):
        """The results, some of them `Rough`, or None after an error; and the ledger. Raises `Unjudgeable`."""
        exec(self._definition(self.twin), namespace := twin_globals())
        contract.ledger.set(ledger := contract.Ledger())
        try:
            return namespace["program"](*arguments), ledger
        except Exception:
            return None, ledger

    def _repr_pretty_(self, printer, cycle):
        printer.text(repr(self))

    def __repr__(self):
        arguments = "".join(f"{name} = {text}\n" for name, text in self.arguments.items())
        return f"\n# e0, e1, e2 in {self.extents}\n{arguments}{self._definition(self.body)}"
