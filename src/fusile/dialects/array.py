"""The `array` dialect: whole programs over buffers, views and scalars.

Every array lives in a buffer, as in NumPy, and each *statement* (`map`, `reduce`, `scatter`, `matmul`)
writes one view from others. A temporary is just a buffer that is written once and does not escape;
fusion removes it. No statement reads memory that it writes, except at the element being written.

Control flow is structured, with labelled exits that may leave several levels at once, so that `break`,
`continue` and an early `return` need no flags.
"""

from __future__ import annotations

import functools
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple, Self, TypeAlias, TypeGuard, cast

import numpy as np
from xdsl.ir import Data, Dialect, Operation, SSAValue, TypeAttribute
from xdsl.irdl import irdl_attr_definition, irdl_op_definition, traits_def
from xdsl.parser import AttrParser
from xdsl.printer import Printer
from xdsl.traits import IsTerminator, Pure
from xdsl.utils.exceptions import VerifyException

from fusile.dialects.forms import FormAttr, FormOp, Literal, record
from fusile.dialects.poly import ONE, ZERO, Poly, at_axes, axis, product
from fusile.operations import INT64, DType
from fusile.runtime import constants


class _OfDType(Data[DType], TypeAttribute):
    @classmethod
    @functools.cache
    def of(cls, dtype: DType) -> Self:
        return cls(dtype)

    @classmethod
    def parse_parameter(cls, parser: AttrParser) -> DType:
        with parser.in_angle_brackets():
            return np.dtype(parser.parse_identifier())

    def print_parameter(self, printer: Printer) -> None:
        printer.print_string(f"<{self.data}>")


@irdl_attr_definition
class ScalarType(_OfDType):
    name = "array.scalar"


@irdl_attr_definition
class BufferType(_OfDType):
    """A pointer into reference-counted memory. `alloc` and `strided` give it a shape."""

    name = "array.buffer"


STACK, PARALLEL = "stack", "parallel"  # attributes of `alloc` and of `loop`
PLACED = "placed"  # an attribute of `strided`: it was an allocation, and has this place in an arena
INDEPENDENT = "independent"  # an attribute of `loop`: the user promises that its trips may run in any order
ATOMIC = "atomic"  # an attribute of `loop`: it reorders writes, so no signal may stop it halfway
JAMMED = "jammed"  # an attribute of `loop`: it runs several independent recurrences side by side
REMAINDER = "remainder"  # an attribute of `loop`: it makes the few trips that an unrolled copy leaves over
LOOSE = "loose"  # an attribute of `apply`: the user lets it be reassociated, as fast math does
TRIP_WORK = "trip_work"  # an attribute of `loop`: the cycles of one trip, where its body cannot show them
LIKELY = "likely"  # an attribute of `apply` of "where": the condition nearly always holds
UFUNC = "ufunc"  # an attribute of `apply`: Python would call a ufunc for it
ROLLED = "rolled"  # an attribute of `reduce`: it stays a loop, however short
PRODUCT = "product"  # an attribute of `reduce`: it was written as a product, so a microkernel may compute it
RAISES = "raises"  # an attribute of `leave`: its exit raises, and a checkpoint is to catch that
QUIET = "quiet"  # an attribute of `loop`: it makes the trips of a user's loop that lie between callouts
BOOKKEEPING = "bookkeeping"  # an attribute of `load` and `store`: the user's program has no such access
WORLD = "world"  # a note on an argument: it stands for all the memory that Python can reach
# A note on an argument that never changes. Its number is the count of all input words: folded arrays follow.
CONSTANT = "constant"
SUSPENDS = "suspends"  # an attribute of `check` and `leave`: Python goes on from its exit
HEAD = "head"  # an attribute of `checkpoint`: it holds the state at the start of a trip
FRESH = "fresh"  # an attribute of `invoke`: the buffers that it gives are newly allocated
SHARES = "shares"  # an attribute of `invoke`: arrays may pass through the heap; its last operand is `WORLD`
IN_ORDER = "in_order"  # an attribute of `reduce`: its loops nest as its axes are listed

Shape: TypeAlias = tuple[Poly, ...]
Scalar: TypeAlias = SSAValue | Literal | Poly  # a polynomial is an int64


@record
class View(NamedTuple):
    """Element (d0, d1, ...) of the view is `buffer[indices]`, which are linear in the axes."""

    buffer: SSAValue
    shape: Shape
    indices: Shape

    @staticmethod
    def whole(buffer: SSAValue) -> View:
        shape = layout(buffer).shape
        return View(buffer, shape, tuple(map(axis, range(len(shape)))))

    def through(self, shape: Iterable[Poly], positions: Iterable[Poly]) -> View:
        """A view of this view: `positions` gives each old axis in terms of the new ones."""
        places = at_axes(positions)
        return View(self.buffer, tuple(shape), tuple(index.substitute(places) for index in self.indices))

    def address(self) -> Poly:
        """The distance from the buffer's pointer, in elements."""
        return sum((index * stride for index, stride in zip(self.indices, layout(self.buffer).strides)), ZERO)

    def strides(self) -> Shape:
        address = self.address()
        return tuple(address.slope(number) for number in range(len(self.shape)))

    def footprint(self) -> Poly:
        """How many elements it touches. An axis along which it is broadcast does not count."""
        return product(extent for extent, stride in zip(self.shape, self.strides()) if stride.terms)


@record
class Table(NamedTuple):
    """Any elements of a buffer, addressed by their distance from its pointer."""

    buffer: SSAValue


Access: TypeAlias = View | Table
Operand: TypeAlias = Scalar | View | Table  # in a statement, a polynomial may use the axes


def dtype_of(operand: Operand) -> DType:
    if isinstance(operand, Poly):
        return INT64
    if isinstance(operand, Literal):
        return operand.dtype
    return cast(_OfDType, (operand.buffer if isinstance(operand, tuple) else operand).type).data


def accesses_in(form: Any) -> list[Access]:
    if not isinstance(form, tuple):
        return []
    if type(form) is View or type(form) is Table:
        return [form]
    return [access for part in form if isinstance(part, tuple) for access in accesses_in(part)]


class Layout(NamedTuple):
    shape: Shape
    strides: Shape


def dense_strides(shape: Shape, order: Sequence[int]) -> Shape:
    strides, stride = [ZERO] * len(shape), ONE
    for number in reversed(order):
        strides[number], stride = stride, stride * shape[number]
    return tuple(strides)


@functools.lru_cache(maxsize=256)
def _dense_layout(shape: Shape, order: tuple[int, ...]) -> Layout:
    return Layout(shape, dense_strides(shape, order))


def layout(buffer: SSAValue) -> Layout:
    op = buffer.owner
    if isinstance(op, AllocOp):
        return _dense_layout(*op.form)
    assert isinstance(op, StridedOp), "a buffer needs a shape before it is indexed"
    return Layout(op.form.shape, op.form.strides)


# Buffers


class Alloc(NamedTuple):
    shape: Shape
    order: tuple[int, ...]  # the axes, outermost first


@irdl_op_definition
class AllocOp(FormOp[Alloc]):
    """With the attribute `stack`, the buffer is tiny, does not escape and is not counted."""

    name = "array.alloc"
    traits = traits_def(Pure())


class Strided(NamedTuple):
    memory: SSAValue
    offset: Poly
    shape: Shape
    strides: Shape
    same_array: bool  # the Python object is `memory`'s own, not a view of it
    view_id: tuple[Poly, ...] = ()  # of a view: those with equal ids are one Python object


@irdl_op_definition
class StridedOp(FormOp[Strided]):
    name = "array.strided"
    traits = traits_def(Pure())


class Counted(NamedTuple):
    buffer: SSAValue


@irdl_op_definition
class RetainOp(FormOp[Counted]):
    name = "array.retain"


@irdl_op_definition
class ReleaseOp(FormOp[Counted]):
    name = "array.release"


# Scalars


class Apply(NamedTuple):
    operation: str
    operands: tuple[Scalar, ...]


@irdl_op_definition
class ApplyOp(FormOp[Apply]):
    """One row of `fusile.operations`, or "convert", on scalars. It never traps."""

    name = "array.apply"
    traits = traits_def(Pure())


class Load(NamedTuple):
    source: View


@irdl_op_definition
class LoadOp(FormOp[Load]):
    name = "array.load"


class Store(NamedTuple):
    target: View
    value: Scalar


@irdl_op_definition
class StoreOp(FormOp[Store]):
    name = "array.store"


# Statements. Their views all have the statement's shape, so broadcasting is explicit.


class Map(NamedTuple):
    target: View
    operation: str  # as for `apply`, or "gather" of a table and offsets
    operands: tuple[Operand, ...]


@irdl_op_definition
class MapOp(FormOp[Map]):
    name = "array.map"

    def verify_(self) -> None:
        target, _, operands = self.form
        if any(isinstance(operand, View) and len(operand.shape) != len(target.shape) for operand in operands):
            raise VerifyException("operands must be broadcast to the target's shape")


class Reduce(NamedTuple):
    target: View  # does not move along `axes`
    operation: str
    source: View
    axes: tuple[int, ...]


@irdl_op_definition
class ReduceOp(FormOp[Reduce]):
    """Overwrites the target, and may combine in any order."""

    name = "array.reduce"

    def verify_(self) -> None:
        if any(index.axes() & set(self.form.axes) for index in self.form.target.indices):
            raise VerifyException("the target must not move along a reduced axis")


class Scatter(NamedTuple):
    target: Table
    operation: str | None  # combines the old element with the value; None overwrites it
    offsets: View
    values: Operand


@irdl_op_definition
class ScatterOp(FormOp[Scatter]):
    """Visits the offsets in C order."""

    name = "array.scatter"


class Matmul(NamedTuple):
    target: View  # [batch..., m, n], with contiguous rows
    left: View  # [batch..., m, k]
    right: View  # [batch..., k, n]


@irdl_op_definition
class MatmulOp(FormOp[Matmul]):
    """Operands may be narrower than the target. Of a float32 target, uint16 operands hold bfloat16."""

    name = "array.matmul"


class MatmulReduce(NamedTuple):
    target: View  # as for `matmul`, but it does not move along `axes`
    left: View  # with contiguous rows, like `right`
    right: View
    axes: tuple[int, ...]  # of the batch; none of them is empty


@irdl_op_definition
class MatmulReduceOp(FormOp[MatmulReduce]):
    """Sums a batch of products. Unlike one long product, it needs no copy of axes that cannot be merged."""

    name = "array.matmul_reduce"


MOST_TAPS = 512  # of a contraction, whose kernel keeps their addresses on its stack


@record
class Inside(NamedTuple):
    """`0 <= position < extent`"""

    position: Poly
    extent: Poly


class Contract(NamedTuple):
    target: View  # [batch..., rows..., n], contiguous along n
    left: View  # [batch..., rows..., taps..., k], contiguous along k
    right: View | None  # [batch..., taps..., k, n]; by lane, [batch..., taps..., n] or none
    batch: int  # how many axes
    by_lane: str | None  # how the taps combine, if k is n and so is not summed
    inside: tuple[Inside, ...]  # over the axes of `left`. Where one fails, the element is `padding`.
    padding: Scalar


@irdl_op_definition
class ContractOp(FormOp[Contract]):
    """A product, a convolution or a pooling, in a CPU's program only.

    *Taps* are the axes of a window, and have constant extents. It reads windows where they lie, and has no
    need of a padded copy. Integer operands may be narrower than the target.
    """

    name = "array.contract"


@irdl_op_definition
class ConstantOp(FormOp[constants.Recipe]):
    """In a module: an array that is computed from constants when the program loads."""

    name = "array.constant"


for _kind in (constants.Elements, constants.Formula, constants.Bits):
    record(_kind)


class Pack(NamedTuple):
    target: View  # [batch..., elements]
    source: View  # [batch..., k, n]


@irdl_op_definition
class PackOp(FormOp[Pack]):
    """Lays out a product's right operand as microkernels read it. Only `fuse` makes and removes this."""

    name = "array.pack"


class Panels(NamedTuple):
    target: View
    left: View
    right: View
    packed: View


@irdl_op_definition
class PanelsOp(FormOp[Panels]):
    """A `matmul` that can be computed a few rows at a time. Only `fuse` makes and removes this."""

    name = "array.panels"


class Call(NamedTuple):
    targets: tuple[View, ...]
    routine: str
    operands: tuple[View | Scalar, ...]
    options: str  # the other arguments, as the text of a dict


# As a routine: the first operand is a function's address, and the first target takes its result. Tables among
# the targets are memory that it may touch, and the last of them is the `WORLD`.
C_FUNCTION = "ctypes"


@irdl_op_definition
class CallOp(FormOp[Call]):
    """A routine of the kernel catalog. It may raise, unless it `is_native_call`."""

    name = "array.call"


SORTING, MASKING = "sorting.", "masks."


def is_sorting(op: Operation) -> TypeGuard[CallOp]:
    return isinstance(op, CallOp) and op.form.routine.startswith(SORTING)


def is_masking(op: Operation) -> TypeGuard[CallOp]:
    """Whether it selects by a mask. Its views are vectors, and the target and the mask are contiguous."""
    return isinstance(op, CallOp) and op.form.routine.startswith(MASKING)


def is_native_call(op: Operation) -> bool:
    """Whether it is machine code on a CPU: it needs no Python, and fails only for lack of memory."""
    return is_sorting(op) or is_masking(op)


@record
class Pointer(NamedTuple):
    buffer: SSAValue
    offset: Poly

    @staticmethod
    def to(view: View) -> Pointer:
        """To the view's first element."""
        return Pointer(view.buffer, view.address().origin())


class Launch(NamedTuple):
    kernel: str
    arguments: tuple[Scalar | Pointer, ...]
    writes: tuple[Access, ...]
    reads: tuple[Access, ...]
    points: Poly  # how many elements the kernel visits


@irdl_op_definition
class LaunchOp(FormOp[Launch]):
    name = "array.launch"


# Control flow


UNREACHABLE = -9  # as an exit: ends a block whose end control never reaches


class Check(NamedTuple):
    condition: Scalar
    exit: int  # an index into the program's exits, or a negative `Status`
    words: tuple[Scalar, ...]


@irdl_op_definition
class CheckOp(FormOp[Check]):
    """Leaves the program unless the condition holds."""

    name = "array.check"


class Leave(NamedTuple):
    exit: int
    words: tuple[Scalar, ...]  # a buffer gives three: owner, whole, pointer


@irdl_op_definition
class LeaveOp(FormOp[Leave]):
    name = "array.leave"
    traits = traits_def(IsTerminator())


class Scope(NamedTuple):
    label: int


@irdl_op_definition
class ScopeOp(FormOp[Scope]):
    """Runs its body, which ends by a `jump`; its values are the results."""

    name = "array.scope"


class If(NamedTuple):
    condition: Scalar


@irdl_op_definition
class IfOp(FormOp[If]):
    """The body never falls through, so what follows the operation is the else branch."""

    name = "array.if"


class Loop(NamedTuple):
    label: int
    trips: Poly | None  # None repeats until an exit
    initial: tuple[Scalar | None, ...]


@irdl_op_definition
class LoopOp(FormOp[Loop]):
    """The body takes a counter from zero and the carried values; the last of those are the results.

    With the attribute `parallel`, the trips are independent and cannot fail.
    """

    name = "array.loop"


class Jump(NamedTuple):
    label: int
    values: tuple[Scalar | None, ...]  # None for a value that the target does not read


@irdl_op_definition
class JumpOp(FormOp[Jump]):
    """Ends the enclosing scope, or the current trip of the enclosing loop, that has this label."""

    name = "array.jump"
    traits = traits_def(IsTerminator())


# The boundary with Python


class Checkpoint(NamedTuple):
    exit: int | None  # None where nothing would catch the exception
    words: tuple[Scalar, ...]


@irdl_op_definition
class CheckpointOp(FormOp[Checkpoint]):
    """Names the exit by which an error leaves, with its exception pending.

    It covers the operations that follow it in its block, up to the next checkpoint. With the attribute
    `head`, it holds the state at the start of a trip, and the loop polls just after it.
    """

    name = "array.checkpoint"


class Callout(NamedTuple):
    exit: int  # whose `finish` runs the statement
    words: tuple[Scalar, ...]
    world: Table  # stands for all the memory that Python can reach


@irdl_op_definition
class CalloutOp(FormOp[Callout]):
    """Lets Python run a statement, and gives whether that answered True. It may raise."""

    name = "array.callout"


class Probe(NamedTuple):
    number: int  # among the signature's probes


@irdl_op_definition
class ProbeOp(FormOp[Probe]):
    """Gives whether a source now passes its guard, and if so its number, or its own buffer and extents."""

    name = "array.probe"


class Query(NamedTuple):
    what: str


@irdl_op_definition
class QueryOp(FormOp[Query]):
    """Asks the run time one of five things.

    "threads": how many a parallel loop would use.
    "unchanged": whether all that was tested on entry still held when Python last ran.
    "levels": how many more calls Python's recursion limit allows.
    "stack": whether the stack has room for more calls.
    "ticket": a number that this call has not been given before.
    """

    name = "array.query"


# Calls


class Invoke(NamedTuple):
    function: str
    operands: tuple[Scalar | None, ...]  # as a jump passes them
    writes: tuple[Table, ...]


@irdl_op_definition
class InvokeOp(FormOp[Invoke]):
    """Calls the host function of the inner module of that name. It may raise.

    The first result is false if the function took an exit, whose suspension is then pending. With the
    attribute `fresh`, the buffers among the others are allocated by the call.
    """

    name = "array.invoke"


class Return(NamedTuple):
    values: tuple[Scalar, ...]


@irdl_op_definition
class ReturnOp(FormOp[Return]):
    """Ends a function that was called."""

    name = "array.return"
    traits = traits_def(IsTerminator())


STATEMENTS = (MapOp, ReduceOp, ScatterOp, MatmulOp, MatmulReduceOp)
LEAVING = (CheckOp, LeaveOp, CheckpointOp, CalloutOp)  # they hand their words to Python


Array = Dialect(
    "array",
    [
        *(AllocOp, StridedOp, RetainOp, ReleaseOp, ApplyOp, LoadOp, StoreOp),
        *(MapOp, ReduceOp, ScatterOp, MatmulOp, MatmulReduceOp, PackOp, PanelsOp, CallOp, LaunchOp),
        *(ContractOp, ConstantOp),
        *(CheckOp, LeaveOp, ScopeOp, IfOp, LoopOp, JumpOp),
        *(CheckpointOp, CalloutOp, ProbeOp, QueryOp, InvokeOp, ReturnOp),
    ],
    [ScalarType, BufferType, FormAttr],
)
