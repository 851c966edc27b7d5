"""The names that a host program in Python uses, apart from its memory and its kernels."""

from typing import Any

import numpy as np

from fusile.library import catalog
from fusile.targets.reference import sparse, statements


def wrap(number: int) -> int:
    return number if -(2**63) <= number < 2**63 else (number + 2**63) % 2**64 - 2**63


NAMES: dict[str, Any] = {
    "np": np,
    "BOOLS": (np.False_, np.True_),
    "wrap": wrap,
    "catalog": catalog,
    "sparse": sparse,
    "statements": statements,
}
