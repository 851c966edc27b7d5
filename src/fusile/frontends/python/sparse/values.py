"""What the tracer knows of a sparse matrix."""

from __future__ import annotations

from dataclasses import dataclass, field

from xdsl.ir import Block, Operation

from fusile.dialects import sparse
from fusile.dialects.array import View
from fusile.dialects.poly import Poly, axis
from fusile.frontends import elementwise, reductions
from fusile.frontends.builder import Builder, Place
from fusile.frontends.values import Array, Unsupported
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

    @property
    def pattern(self) -> sparse.Pattern:
        length = self.shape[0] + 1 if self.compressed else self.columns.shape[0]
        return sparse.Pattern(resized(self.rows, length), self.columns.view, self.compressed)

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
class Sparse:
    format: str
    is_matrix: bool  # of a `_matrix` class, whose `*` is a matrix product
    structure: Structure
    transposed: bool  # the structure's rows are this matrix's columns
    data: Array
    # What the object holds: `indices` and `indptr`, or `row` and `col`. Mostly copies that end up unused.
    index_arrays: tuple[Array, Array]
    slot: int | None = None
    home: Block | None = None  # where it was made, if no other object can share its state
    birth: int = 0
    is_shared: bool = False  # another object, or the caller, can see its arrays
    was_sorted: bool = False  # SciPy has put it in order in place by now, which may not show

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


def new_structure(
    b: Builder, rows: Array, columns: Array, shape: tuple[Poly, Poly], *, canonical: bool
) -> Structure:
    """A compressed one that the program has built, and that is therefore valid."""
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
    return Sparse(layout, is_matrix, structure, transposed, data, arrays, home=b.block, birth=b.facts.tick())


@dataclass(frozen=True, eq=False)
class Dressed:
    """A dense array that Python sees as a `numpy.matrix`, or as the COO matrix of its non-zeros."""

    array: Array
    class_name: str = "matrix"

    @property
    def family(self) -> str:
        return "matrix" if self.class_name == "matrix" else "extremes"


# They are no `Array`, so that only the rules of their own `family` take them.
Wrapper = Sparse | Dressed
