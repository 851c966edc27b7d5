"""The variables of one call of a host function, and the IR's operands in terms of them."""

import functools
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from xdsl.ir import SSAValue

from fusile.cluster.session import Session
from fusile.cluster.splitting import localise
from fusile.cluster.values import Memory
from fusile.cluster.windows import Number, Ramp, Window
from fusile.dialects import array
from fusile.dialects.array import Table, View, dtype_of
from fusile.dialects.forms import Literal
from fusile.dialects.poly import Poly
from fusile.targets.reference.namespace import wrap


class Pointer(NamedTuple):
    memory: Memory
    start: int = 0  # in bytes


@functools.lru_cache(maxsize=1 << 12)
def _addressing(view: View) -> tuple[Poly, array.Shape]:
    return view.address().origin(), view.strides()


class Frame:
    """A variable holds a `Pointer`, a Python object or a NumPy scalar; a `Memory` is a scalar to come."""

    def __init__(self, session: Session) -> None:
        self.session = session
        self.values: dict[SSAValue, Any] = {}

    def item(self, scalar: array.Scalar | None) -> Any:
        if scalar is None or isinstance(scalar, Literal):
            return scalar and scalar.value
        if isinstance(scalar, Poly):
            atom = scalar.atom
            return self.item(atom) if isinstance(atom, SSAValue) else np.int64(wrap(self.integer(scalar)))
        if isinstance(op := scalar.owner, array.StridedOp):
            if (pointer := self.item(op.form.memory)) is None:
                return None
            return Pointer(
                pointer.memory, pointer.start + self.integer(op.form.offset) * dtype_of(scalar).itemsize
            )
        found = self.values[scalar]
        if isinstance(found, Memory) and found.is_local:
            found = self.values[scalar] = found.readable()[0]
        return found

    def known(self, scalar: array.Scalar) -> Any:
        return self.resolved(self.item(scalar))

    def resolved(self, item: Any) -> Any:
        if not isinstance(item, Memory):
            return item
        localise(self.session, [item])
        return item.readable()[0]

    def integer(self, value: Poly) -> int:
        return value.evaluate(lambda atom: int(self.known(atom)))  # type: ignore[arg-type]

    def integers(self, values: array.Shape) -> tuple[int, ...]:
        return tuple(map(self.integer, values))

    def window(self, access: View | Table) -> Window:
        (memory, start), dtype = self.item(access.buffer), dtype_of(access)
        first, skew = divmod(start, dtype.itemsize)
        if isinstance(access, Table):
            return Window(memory, first, (), (), dtype, is_table=True, skew=skew)
        origin, strides = _addressing(access)
        layout = first + self.integer(origin), self.integers(access.shape), self.integers(strides)
        return Window(memory, *layout, dtype, skew=skew)

    def form(self, form: Any, shape: tuple[int, ...]) -> Any:
        """With windows for views. A scalar that is not known is one too, over the statement's `shape`."""
        if isinstance(form, View | Table):
            return self.window(form)
        if isinstance(form, tuple):
            return tuple(self.form(part, shape) for part in form)
        if isinstance(form, Poly) and form.axes():
            slopes = self.integers(tuple(map(form.slope, range(len(shape)))))
            return Ramp(self.integer(form.origin()), shape, slopes)
        if not isinstance(form, Poly | SSAValue | Literal):
            return form
        item = self.item(form)
        if isinstance(item, Memory):
            return replace(Window.dense(item, ()), shape=shape, strides=(0,) * len(shape))
        return (
            item
            if isinstance(form, Literal) or (isinstance(form, Poly) and not form.atoms())
            else Number(item)
        )

    def statement(self, op: Any) -> tuple[Any, ...]:
        extents = op.form.offsets.shape if isinstance(op, array.ScatterOp) else op.form.target.shape
        form: tuple[Any, ...] = self.form(op.form, self.integers(extents))
        return (*form, ()) if isinstance(op, array.MatmulOp) else form
