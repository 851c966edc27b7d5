"""Tells equal kernels from different ones, by their IR."""

import hashlib
from collections.abc import Container

from xdsl.dialects import func
from xdsl.dialects.builtin import StringAttr
from xdsl.ir import Attribute, Block, Operation, SSAValue

from fusile.dialects.walking import walk

_NAMESAKE = "_v"  # before the number of a kernel whose name was taken
_MOST_TEXTS = 1024

_texts: dict[int, tuple[Attribute, str]] = {}  # by `id`, which holding the attribute keeps unique


def _text(attribute: Attribute) -> str:
    """Printing or hashing an attribute is slow, and most are the same few objects."""
    if (known := _texts.get(id(attribute))) is None:
        if len(_texts) >= _MOST_TEXTS:
            _texts.clear()
        _texts[id(attribute)] = known = attribute, str(attribute)
    return known[1]


def fingerprint(root: Operation, anonymous: Container[Operation] = ()) -> str:
    """A hash of all that the text would show but names of values and locations. Printing is slower.

    It leaves out the name or the value of the operations in `anonymous`.
    """
    numbers: dict[SSAValue | Block, int] = {}
    parts: list[object] = []

    def number(thing: SSAValue | Block | None) -> int | None:
        return None if thing is None else numbers.setdefault(thing, len(numbers))

    for op in walk(root):
        blocks = [block for region in op.regions for block in region.blocks]
        defined = (*op.results, *(argument for block in blocks for argument in block.args))
        parts += op.name, op is root or number(op.parent), [number(each) for each in op.operands]
        parts += [(number(block), len(block.args)) for block in blocks]
        parts += [(number(value), _text(value.type)) for value in defined]
        left_out = ("sym_name", "value") if op in anonymous else ()
        attributes = sorted((op.properties | op.attributes).items())
        parts += [(name, _text(each)) for name, each in attributes if name not in left_out]
    return hashlib.blake2b(repr(parts).encode(), digest_size=16).hexdigest()


def enter_kernel(kernel: func.FuncOp, known: dict[str, func.FuncOp]) -> str:
    """Adds the kernel to `known`, unless an equal one is there. Gives its name, which a clash changes."""
    wanted, count = kernel.sym_name.data, 1
    while True:
        earlier = known.setdefault(kernel.sym_name.data, kernel)
        if earlier is kernel or fingerprint(earlier) == fingerprint(kernel):
            return kernel.sym_name.data
        count += 1
        kernel.sym_name = StringAttr(f"{wanted}{_NAMESAKE}{count}")


def base_name(name: str) -> str:
    """A kernel's name without the suffix that `enter_kernel` adds after a clash."""
    return name.partition(_NAMESAKE)[0]
