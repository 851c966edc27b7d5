"""Users' own kernels."""

from typing import NamedTuple


class Catalog(NamedTuple):
    kernels: tuple[object, ...] = ()
