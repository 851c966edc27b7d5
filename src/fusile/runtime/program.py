"""What compiling one piece of code for one kind of call gives. Both forms are stored in the code cache."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, TypeAlias

from fusile.runtime.signature import Exit, Signature

# The `shapes` of each program that some code has already; None where a call fails its guards.
Earlier: TypeAlias = Sequence[dict[str, Any] | None]


class Program(NamedTuple):
    signature: Signature
    exits: tuple[Exit, ...]
    code: Any  # in its back end's own form
    shapes: dict[str, Any]  # of the arrays that it was compiled for
    notes: dict[tuple[str, int], list[str]]  # for `explain`: what runs each source line
    traced: bytes = b""  # likewise: a snapshot of a region's IR, whose types may show only in a real call
    threads: int | None = None  # the fewest that it or a decorated helper asks for
    has_traps: bool = False  # it exits at helpers' statements that do not compile, hoping that they are rare
    callouts: Mapping[int, tuple[str, int]] = {}  # for `explain`: the line of each exit that is a callout
    compile_time: int = 0  # by the model, for code in a loop
    saving: int = 0  # likewise: of a run of a region, or of a trip


class Counts(NamedTuple):
    """How often one program has done each thing, in this process."""

    runs: int
    restarts: int  # after which Python ran the code from its start
    callouts: Sequence[int]  # by exit


class Declined(NamedTuple):
    """Python runs the code, for every call that passes the signature."""

    signature: Signature
    reason: str
    place: tuple[str, int]
    elements: int | None = None  # in the input arrays, if the work was too small to be worth compiling
