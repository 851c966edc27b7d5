"""The `host` dialect: what only Python can do, such as strings, lists, frames and files.

A program that holds these is emitted as Python, which calls the parts between them as machine code.
"""

from typing import NamedTuple

from xdsl.dialects.builtin import FileLineColLoc
from xdsl.ir import Dialect, Operation, ParametrizedAttribute, TypeAttribute
from xdsl.irdl import irdl_attr_definition, irdl_op_definition, traits_def
from xdsl.traits import IsTerminator

from fusile.dialects.array import Scalar, View
from fusile.dialects.forms import FormOp
from fusile.dialects.walking import walk
from fusile.errors import Position

PURE = "pure"  # an attribute of `call`: it has no effect and cannot fail, so an unused one may be dropped
BARRIER = "barrier"  # likewise: it reads the clock, so no work may move across it


@irdl_attr_definition
class ObjectType(ParametrizedAttribute, TypeAttribute):
    """An immutable Python object. Jumps and loops carry it like a scalar."""

    name = "host.object"


OBJECT = ObjectType()


class Call(NamedTuple):
    routine: str  # the dotted name of a function, below `fusile.library`
    operands: tuple[View | Scalar, ...]  # a view is passed as an ndarray, and an object as itself
    options: str  # keyword arguments, as the text of a dict


@irdl_op_definition
class CallOp(FormOp[Call]):
    """Calls a Python function, which writes to no operand.

    Each value that the function returns is one result, except that an ndarray is a C-contiguous buffer
    and an int64 for each extent. The program never writes to such a buffer, nor to an operand that is kept.
    """

    name = "host.call"


class Invoke(NamedTuple):
    function: str
    operands: tuple[Scalar, ...]  # passed as a jump passes them, so a buffer needs a shape again


@irdl_op_definition
class InvokeOp(FormOp[Invoke]):
    """Calls another function of the module. Neither side writes to a buffer that passes between them."""

    name = "host.invoke"


class Return(NamedTuple):
    values: tuple[Scalar, ...]


@irdl_op_definition
class ReturnOp(FormOp[Return]):
    """Ends the function, from any depth."""

    name = "host.return"
    traits = traits_def(IsTerminator())


def needs_python(op: Operation) -> bool:
    """Whether the operation itself needs Python, whatever is nested in it."""
    return isinstance(op, CallOp | InvokeOp | ReturnOp) or any(
        type(value.type) is ObjectType for value in (*op.operands, *op.results)
    )


def is_native(op: Operation) -> bool:
    return not any(map(needs_python, walk(op)))


def holds_barrier(op: Operation) -> bool:
    return any(BARRIER in each.attributes for each in walk(op)) if op.regions else BARRIER in op.attributes


def position_of(op: Operation) -> Position | None:
    place = op.location
    if not isinstance(place, FileLineColLoc):
        return None
    return Position(place.filename.data, place.line.data, place.column.data)


Host = Dialect("host", [CallOp, InvokeOp, ReturnOp], [ObjectType])
