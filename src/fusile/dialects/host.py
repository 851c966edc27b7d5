"""The `host` dialect: what only Python can do, such as strings, lists, frames and files.

A program that holds these operations is emitted as Python, which calls the parts between them as machine code.
"""

from typing import NamedTuple

from xdsl.ir import Dialect, ParametrizedAttribute, TypeAttribute
from xdsl.irdl import irdl_attr_definition, irdl_op_definition, traits_def
from xdsl.traits import IsTerminator

from fusile.dialects.array import Scalar, View
from fusile.dialects.forms import FormOp

PURE = "pure"  # an attribute of `call`: it has no effect and cannot fail, so an unused one may be dropped


@irdl_attr_definition
class ObjectType(ParametrizedAttribute, TypeAttribute):
    """An immutable Python object. Jumps and loops carry it like a scalar."""

    name = "host.object"


OBJECT = ObjectType()


class Call(NamedTuple):
    routine: str  # the dotted name of a function, below `fusile.runtime`
    operands: tuple[View | Scalar, ...]  # a view is passed as an ndarray, and an object as itself
    options: str  # keyword arguments, as the text of a dict


@irdl_op_definition
class CallOp(FormOp[Call]):
    """Calls a Python function, which writes to no operand.

    Each value that the function returns is one result, except that a C-contiguous ndarray is a buffer followed
    by an int64 for each extent. The program never writes to such a buffer, nor to an operand that is kept.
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
    values: tuple[Scalar | None, ...]  # None where the caller will not look


@irdl_op_definition
class ReturnOp(FormOp[Return]):
    """Ends the function, from any depth."""

    name = "host.return"
    traits = traits_def(IsTerminator())


Host = Dialect("host", [CallOp, InvokeOp, ReturnOp], [ObjectType])
