"""The bytes that a step must read and write, if it touches each element of each array once."""

import itertools
from collections.abc import Iterator

from xdsl.ir import Operation, SSAValue

from fusile.analysis.aliasing import Aliases, allocation_of
from fusile.analysis.effects import effects
from fusile.analysis.sizes import estimate
from fusile.analysis.structure import argument_note, counted_loop, is_inside, loops_around
from fusile.dialects import array, sparse
from fusile.dialects.array import Access, Table, View, dtype_of
from fusile.dialects.forms import values_in
from fusile.dialects.poly import ONE, ZERO, Poly, product
from fusile.dialects.walking import walk


def bytes_moved(step: Operation, aliases: Aliases) -> Poly:
    """The bytes, in terms of values that exist before the step. A loop's own allocations do not count."""
    touched: dict[tuple[SSAValue, bool], dict[Access, Poly]] = {}
    for op in (each for each in walk(step) if not each.regions):
        for access, is_write, elements in _touches(op):
            if not is_inside(memory := allocation_of(access.buffer), step):
                over_trips = elements if op is step else _over_trips(access, elements, op, step)
                touched.setdefault((memory, is_write), {})[access] = over_trips
    return sum((_union(accesses, step, aliases) for accesses in touched.values()), ZERO)


def is_guessed(value: Poly | None) -> bool:
    """Whether `estimate` has to guess, because the data decides."""

    def has_hint(atom: SSAValue) -> bool:
        if loop := counted_loop(atom):
            return not is_guessed(loop.form.trips)
        op = atom.owner if isinstance(atom.owner, Operation) else atom.owner.parent_op()
        notes = () if op is None else op.attributes
        return argument_note(atom, "hint") is not None or any(name.startswith("hint") for name in notes)

    return value is None or not all(has_hint(atom) for atom in value.atoms() if isinstance(atom, SSAValue))


def _size(buffer: SSAValue, step: Operation) -> Poly | None:
    """The buffer's bytes, if a layout from before the step shows them."""
    while isinstance(buffer.owner, array.StridedOp) and is_inside(buffer, step):
        buffer = buffer.owner.form.memory
    if not isinstance(buffer.owner, array.AllocOp | array.StridedOp):
        return None
    return View.whole(buffer).footprint() * dtype_of(buffer).itemsize


def _touches(op: Operation) -> Iterator[tuple[Access, bool, Poly]]:
    """Each access, whether it writes, and its count of elements. A table has one for each point."""
    writes, reads = effects(op)
    counts = {each: each.footprint() for each in (*writes, *reads) if isinstance(each, View)}
    points = max(counts.values(), key=estimate, default=ONE)
    if isinstance(op, sparse.ComputeOp):
        for view, _ in op.views:
            if view is not op.form.target and op.form.kind != sparse.DENSIFY:
                counts[view] = min(counts[view], op.form.pattern.entries * op.entry_width, key=estimate)
    for accesses, is_write in ((writes, True), (reads, False)):
        for access in accesses:
            yield access, is_write, points if isinstance(access, Table) else counts[access]


def _over_trips(access: Access, elements: Poly, op: Operation, step: Operation) -> Poly:
    inner = [value for value in values_in((access, elements), {}) if is_inside(value, step)]
    is_plain = isinstance(access, View) and all(map(counted_loop, inner))
    trips = [each.form.trips for each in loops_around(op, step) if not is_plain or each.body.args[0] in inner]
    elements *= product(each for each in trips if each is not None)
    varying = (atom for atom in elements.atoms() if isinstance(atom, SSAValue) and is_inside(atom, step))
    elements = elements.substitute({atom: Poly.of(estimate(Poly.of(atom))) for atom in varying})
    # Tiles cover their array, but only the array's own size says so exactly.
    size, itemsize = _size(access.buffer, step), dtype_of(access).itemsize
    if size is not None and (
        None in trips or (not is_plain and 2 * estimate(elements) * itemsize >= estimate(size))
    ):
        return size.divided(Poly.of(itemsize)) or elements
    return elements


def _union(accesses: dict[Access, Poly], step: Operation, aliases: Aliases) -> Poly:
    """Of accesses that may overlap, only the largest counts."""
    sizes = {access: elements * dtype_of(access).itemsize for access, elements in accesses.items()}
    apart: list[Access] = []
    for access in sorted(sizes, key=lambda each: -estimate(sizes[each])):
        if not any(map(aliases.may_overlap, itertools.repeat(access), apart)):
            apart.append(access)
    total, whole = sum((sizes[access] for access in apart), ZERO), _size(apart[0].buffer, step)
    return total if whole is None else min(total, whole, key=estimate)
