"""What the tracer knows of a sparse matrix."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field
from typing import Self

from xdsl.ir import Block, Operation

from fusile.dialects import sparse
from fusile.dialects.array import View
from fusile.dialects.poly import Poly, axis
from fusile.frontends.shared import elementwise, reductions
from fusile.frontends.shared.builder import Builder, Place
from fusile.frontends.shared.joining import Generaliser
from fusile.frontends.shared.patterns import Arrival, Bindings, Pattern
from fusile.frontends.shared.values import Array, Symbolic, Unsupported, Value, narrowed
from fusile.operations import DType

FORMATS = ("csr", "csc", "coo")
CLASSES = tuple(f"{layout}_{flavour}" for layout in FORMATS for flavour in ("array", "matrix"))


def resized(vector: Array, length: Poly) -> View:
    return vector.view.through([length], [axis(0)])


@dataclass(eq=False)
class Structure:
    """Where a matrix stores entries, in the orientation in which it stores them. It never changes.

    It is checked only if something relies on it, but then at `anchor`, where it was made: outside any loop.
    """

    rows: Array  # offsets if `compressed`, or else the row of each entry
    columns: Array
    shape: tuple[Poly, Poly]
    compressed: bool
    anchor: Operation | None  # None is the program's start
    place: Place
    unchecked_data: Array | None = None  # until it is known to be valid: the values that came with it
    # The orientations, as `transposed`, in which entries are known to be in order with none repeated.
    canonical: set[bool] = field(default_factory=set)
    likely_canonical: frozenset[bool] = frozenset()
    is_input: bool = False
    may_be_absent: bool = False  # as one alternative of a union, which cannot be checked at `anchor`
    distinct: bool = False  # no entry is repeated, though they may be out of order

    @property
    def is_distinct(self) -> bool:
        return self.distinct or bool(self.canonical)

    def inherit_order(self, source: Structure) -> None:
        """Copy what is known of the source's order. This must have some of its entries, in the same order."""
        self.canonical |= source.canonical
        self.likely_canonical |= source.likely_canonical
        self.distinct = source.distinct

    @property
    def pattern(self) -> sparse.Pattern:
        length = self.shape[0] + 1 if self.compressed else self.columns.shape[0]
        return sparse.Pattern(resized(self.rows, length), self.columns.view, self.compressed)

    @property
    def index_arrays(self) -> list[Array]:
        return [Array(self.pattern.rows), Array(self.columns.view)]

    def is_in_sight(self, join: Generaliser) -> bool:
        return join.sees(self.pattern, self.shape)

    def compute(self, b: Builder, kind: str, shape: tuple[Poly, ...], *operands: View, **named: str) -> Array:
        result = Array.of(b.allocate(shape, Array(operands[0]).dtype))
        b.add(sparse.compute(kind, result.view, self.pattern, *operands, **named))
        return result

    def row_of_each(self, b: Builder) -> Array:
        if not self.compressed:
            return Array(self.pattern.rows)
        numbers = reductions.positions(b, self.shape[:1], axis(0))
        narrow = elementwise.as_array(b, elementwise.cast(b, numbers, self.columns.dtype))
        return self.compute(b, sparse.REPEAT, self.columns.shape, narrow.view)


@dataclass(eq=False)
class Sparse(Symbolic):
    format: str
    is_matrix: bool  # of a `_matrix` class, whose `*` is a matrix product
    structure: Structure
    transposed: bool  # the structure's rows are this matrix's columns
    data: Array
    # What the object holds: `indices` and `indptr`, or `row` and `col`. Mostly copies that end up unused.
    index_arrays: tuple[Array, Array]
    slot: int | None = None
    home: Block | None = None  # where it was made, if no other object can share its state
    timestamp: int = 0
    is_merged: bool = False  # after a branch or a loop, so it may be the same object as another
    is_shared: bool = False  # another object, or the caller, can see its index arrays
    lends_data: bool = False  # another object, or the caller, can see its values
    pending_sort: Callable[[], None] | None = None  # builds a sort that SciPy would have done by now

    family = "sparse"

    @property
    def class_name(self) -> str:
        return f"{self.format}_{'matrix' if self.is_matrix else 'array'}"

    @property
    def shape(self) -> tuple[Poly, Poly]:
        rows, columns = self.structure.shape
        return (columns, rows) if self.transposed else (rows, columns)

    @property
    def dtype(self) -> DType:
        return self.data.dtype

    @property
    def values(self) -> Array:
        return Array(resized(self.data, self.structure.columns.shape[0]))

    def settle(self) -> Sparse:
        sort, self.pending_sort = self.pending_sort, None
        if sort is not None:
            sort()
        return self

    def lend_data(self) -> Array:
        self.settle().lends_data = True
        return self.data

    def share(self) -> Sparse:
        self.settle().is_shared = self.lends_data = True
        return self

    def is_in_sight(self, join: Generaliser) -> bool:
        return join.sees(self.data, self.index_arrays) and self.structure.is_in_sight(join)

    def kind(self, b: Builder) -> Hashable:
        structure = self.settle().structure
        storage = self.transposed, structure.compressed, *(each.dtype for each in structure.index_arrays)
        return Sparse, self.class_name, self.dtype, storage

    def cover(self, join: Generaliser, samples: Sequence[Sparse]) -> Pattern[Builder, Sparse]:
        from fusile.frontends.python.sparse.joining import SparsePattern

        return SparsePattern.covering(join, samples)


def new_structure(
    b: Builder, rows: Array, columns: Array, shape: tuple[Poly, Poly], *, canonical: bool
) -> Structure:
    """A compressed structure that the program has built, and that is therefore valid."""
    known = {False} if canonical else set[bool]()
    return Structure(rows, columns, shape, True, b.anchor(), b.place, None, known, frozenset(known))


def new_matrix(
    b: Builder,
    layout: str,
    is_matrix: bool,
    structure: Structure,
    transposed: bool,
    data: Array,
    *,
    owns: bool = False,
) -> Sparse:
    """Unless it `owns` the structure, its object gets index arrays of its own, as SciPy's results do."""
    if data.dtype.kind == "f" and data.dtype.itemsize == 2:
        raise Unsupported("a sparse matrix cannot hold float16")

    def own(index: Array) -> Array:
        return index if owns else elementwise.copy(b, index)

    columns = own(structure.columns)
    if layout != "coo":
        arrays = columns, own(Array(structure.pattern.rows))
    else:
        rows = structure.row_of_each(b) if structure.compressed else own(Array(structure.pattern.rows))
        arrays = (columns, rows) if transposed else (rows, columns)
    return Sparse(
        layout, is_matrix, structure, transposed, data, arrays, home=b.block, timestamp=b.facts.tick()
    )


@dataclass(frozen=True, eq=False)
class Dressed(Symbolic):
    """A dense array that Python sees as a `numpy.matrix`, the COO matrix of its non-zeros, or a diagonal."""

    array: Array
    class_name: str = "matrix"

    @property
    def family(self) -> str:
        return {"mat": "matrix", "coo": "extremes", "dia": "diagonal"}[self.class_name[:3]]

    @property
    def is_matrix(self) -> bool:
        return self.class_name.endswith("matrix")

    def is_in_sight(self, join: Generaliser) -> bool:
        return join.sees(self.array)

    def kind(self, b: Builder) -> Hashable:
        return Dressed, self.class_name, self.array.kind(b)

    def cover(self, join: Generaliser, samples: Sequence[Dressed]) -> Pattern[Builder, Dressed]:
        return _DressedPattern(join.pattern([sample.array for sample in samples]), self.class_name)


@dataclass
class _DressedPattern(Pattern[Builder, Dressed]):
    array: Pattern[Builder, Array]
    class_name: str

    def bind(self, value: Dressed, bindings: Bindings[Builder]) -> bool:
        return self.array.bind(value.array, bindings)

    def instantiate(self, arrival: Arrival[Builder]) -> Dressed:
        return Dressed(self.array.instantiate(arrival), self.class_name)


@dataclass(frozen=True, eq=False)
class Line(Symbolic):
    """A sparse array of one axis, held as a CSR matrix with one row."""

    row: Sparse

    family, class_name = "line", "coo_array"

    def is_in_sight(self, join: Generaliser) -> bool:
        return join.sees(self.row)

    def cover(self, join: Generaliser, samples: Sequence[Self]) -> Pattern[Builder, Self]:
        return join.fixed(self, "a sparse array of one axis")


def undressed(value: Value) -> Value:
    """A `numpy.matrix` as a plain array, and anything else as it is."""
    return value.array if isinstance(value, Dressed) and value.family == "matrix" else value


# None of these derives from `Array`, so only the rules of its own `family` take it.
Wrapper = Sparse | Dressed | Line
# Of two operands, the rules of the earlier family apply.
FAMILIES = (
    "diagonal",
    "line",
    "sparse",
    "extremes",
    "matrix",
)


def sparse_first(left: Value, right: Value) -> tuple[Sparse, Value]:
    """The operands of a rule of the `sparse` family, of which one at least is such a matrix."""
    return (left, right) if isinstance(left, Sparse) else (narrowed(right, Sparse), left)
