"""Visits operations in the order of their text."""

from collections.abc import Iterator

from xdsl.ir import Block, Operation


def walk(root: Operation | Block) -> Iterator[Operation]:
    """As xDSL's `walk`, which takes six times as long: it passes each operation up through nested generators.

    The operation in hand may be erased, or moved.
    """
    if isinstance(root, Block):
        pending = [root.first_op]
    else:
        yield root
        pending = _first_inside(root)
    while pending:
        op = pending.pop()
        while op is not None:
            following = op._next_op
            yield op
            if op.regions:
                pending += following, *_first_inside(op)
                break
            op = following


def _first_inside(op: Operation) -> list[Operation | None]:
    """The first operation of each block, the last block's first."""
    firsts = []
    for region in op.regions:
        block = region._first_block
        while block is not None:
            firsts.append(block._first_op)
            block = block._next_block
    return firsts[::-1]
