"""Describes a `ukernel.tiles` by plain data, so that equal layers share one kernel."""

import functools
import hashlib
import itertools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, TypeAlias

from fusile.analysis.sizes import estimate
from fusile.dialects import ukernel
from fusile.dialects.array import Inside, Pointer, Scalar, View, dtype_of
from fusile.dialects.forms import Literal
from fusile.dialects.poly import ZERO, Poly, axis, product
from fusile.dialects.ukernel import Earlier


class Argument(NamedTuple):
    """A value that the kernel reads from this word of its arguments."""

    word: int
    dtype: str = "int64"


Size: TypeAlias = int | Argument


class Walk(NamedTuple):
    """How an address or a position changes along each axis."""

    start: Size
    batch: tuple[Size, ...]
    rows: tuple[Size, ...]
    row: Size | None  # along all the rows, if they are evenly spaced
    inner: tuple[Size, ...]  # along the taps, or along the columns
    dtype: str


class Step(NamedTuple):
    operation: str
    operands: tuple[Earlier | Walk | Argument | Literal, ...]
    dtype: str


@dataclass(frozen=True)
class Kernel:
    kind: str
    batch: tuple[Size, ...]
    rows: tuple[Size, ...]
    taps: tuple[int, ...]
    depth: Size
    columns: Size
    likely: tuple[int, int, int]  # rows, depth and columns, as powers of two
    left: Walk
    packed: Walk | None
    tile: tuple[int, int]  # N0 and K0
    by_lane: str | None
    inside: tuple[tuple[Walk, Size], ...]
    padding: Argument | Literal
    dtype: str
    epilogue: tuple[Step, ...]
    targets: tuple[tuple[int, Walk], ...]
    winograd: int

    @functools.cached_property
    def symbol(self) -> str:
        return f"{self.kind}_{hashlib.blake2b(repr(self).encode(), digest_size=10).hexdigest()}"


class _Describer:
    def __init__(self, op: ukernel.TilesOp) -> None:
        self.arguments: dict[Scalar | Pointer, int] = {}
        self.shape = op.form.targets[0].shape
        moving = [number for number, extent in enumerate(self.shape[:-1]) if extent != 1]
        self.batch = [number for number in moving if number < op.form.batch]
        self.rows = [number for number in moving if number >= op.form.batch]

    def argument(self, value: Scalar | Pointer) -> Argument:
        word = self.arguments.setdefault(value, len(self.arguments))
        return Argument(word, "pointer" if isinstance(value, Pointer) else dtype_of(value).name)

    def size(self, value: Poly) -> Size:
        return self.argument(value) if value.constant is None else value.constant

    def scalar(self, value: Scalar) -> Argument | Literal:
        """A few simple numbers stay constants, which LLVM can use. Others differ from layer to layer."""
        is_simple = isinstance(value, Literal) and value.value in (0, 1, -1, 2, 0.5)
        return value if isinstance(value, Literal) and is_simple else self.argument(value)

    def walk(
        self, start: Size, formula: Poly, inner: Sequence[int], dtype: str, *, has_rows: bool = True
    ) -> Walk:
        slopes = [formula.slope(number) if has_rows else ZERO for number in self.rows]
        pairs = zip(itertools.pairwise(slopes), self.rows[1:])
        is_even = all(outer == following * self.shape[number] for (outer, following), number in pairs)
        return Walk(
            start,
            tuple(self.size(formula.slope(number)) for number in self.batch),
            () if is_even else tuple(map(self.size, slopes)),
            self.size(slopes[-1] if slopes else ZERO) if is_even else None,
            tuple(self.size(formula.slope(number)) for number in inner),
            dtype,
        )

    def view(self, view: View, inner: Sequence[int], *, has_rows: bool = True) -> Walk:
        start = self.argument(Pointer.to(view))
        return self.walk(start, view.address(), inner, dtype_of(view).name, has_rows=has_rows)


def _roughly(extent: Poly) -> int:
    return extent.constant or 1 << max(1, estimate(extent)).bit_length() - 1


def kernel_for(op: ukernel.TilesOp) -> tuple[Kernel, list[Scalar | Pointer]]:
    """The operation's kernel and its arguments, which take a word each."""
    form, own = op.form, _Describer(op)
    column = len(own.shape) - 1
    taps = [number for number, extent in enumerate(op.taps, column) if extent != 1]

    def operand(given: Earlier | View | Scalar) -> Earlier | Walk | Argument | Literal:
        return (
            given
            if isinstance(given, Earlier)
            else own.view(given, [column])
            if isinstance(given, View)
            else own.scalar(given)
        )

    inside, window = form.inside, tuple(form.left.shape[number].constant or 0 for number in taps)
    if form.winograd:  # a window covers a square of outputs, and the last ones overhang
        window = (form.winograd + 2,) * 2
        inside += tuple(Inside(axis(tap - 2) + axis(tap), own.shape[tap - 2] + 2) for tap in taps)
    kernel = Kernel(
        op.kind,
        tuple(own.size(own.shape[number]) for number in own.batch),
        tuple(own.size(own.shape[number]) for number in own.rows),
        window,
        own.size(form.left.shape[-1]),
        own.size(own.shape[-1]),
        (
            _roughly(product(own.shape[number] for number in own.rows)),
            _roughly(form.left.shape[-1]),
            _roughly(own.shape[-1]),
        ),
        own.view(form.left, taps),
        form.packed and own.view(form.packed, (), has_rows=False),
        (form.packed.shape[-2].constant or 0, form.packed.shape[-1].constant or 0) if form.packed else (0, 1),
        form.by_lane,
        tuple(
            (own.walk(own.size(at.origin()), at, taps, "int64"), own.size(extent)) for at, extent in inside
        ),
        own.scalar(form.padding),
        form.dtype,
        tuple(Step(step.operation, tuple(map(operand, step.operands)), step.dtype) for step in form.epilogue),
        tuple((number, own.view(target, [column])) for number, target in zip(form.kept, form.targets)),
        form.winograd,
    )
    return kernel, list(own.arguments)
