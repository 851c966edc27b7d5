"""What a front end is asked to build."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from fusile.errors import ScriptError
from fusile.library.scripts.extensions import Catalog
from fusile.library.scripts.sources import Sources


class MatrixInput(NamedTuple):
    dtype: np.dtype[Any]
    layout: str  # "C", "F", "strided", "csr" or "csc"
    extents: tuple[int, int]  # a tiny one as it is; else a negative number, which equal extents share
    index_dtype: np.dtype[Any] | None = None  # of a sparse one
    sparsity: float | None = None  # rounded, so that similar matrices share a program


class ScalarInput(NamedTuple):
    dtype: np.dtype[Any]


class ObjectInput(NamedTuple):
    kind: str  # "str", "strings" (a 2-D array of objects) or "frame"
    schema: Any = None


Input: TypeAlias = MatrixInput | ScalarInput | ObjectInput


@dataclass(frozen=True)
class Request:
    """A script, and all that its code depends on.

    The `repr` is part of the key under which that is stored.
    """

    path: str
    arguments: Mapping[str, str] = field(default_factory=dict)  # the text of each `$name`
    inputs: Mapping[str, Input] = field(default_factory=dict)  # variables that exist from the start
    outputs: tuple[str, ...] | None = ()  # variables to hand back; None is all those of the top level
    import_paths: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    select_matrix_repr: bool = False
    sparsity_threshold: float = 0.25
    propagate_constants: bool = True  # into functions
    on_cluster: bool = False
    catalog: Catalog = field(default_factory=Catalog)
    sources: Sources = field(default_factory=Sources, repr=False)
    warnings: list[ScriptError] = field(default_factory=list, repr=False)  # the front end appends to it
