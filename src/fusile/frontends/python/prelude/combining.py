"""Elementwise combinations of several arrays, or of neighbours in one."""

from typing import Any

import numpy as np

from fusile.frontends.python.registry import written_in_numpy
from fusile.frontends.python.rules.arguments import unsupported
from fusile.frontends.python.rules.primitives import (
    axis_number,
    constant,
    flat,
    into,
    is_python_number,
    leave_to_numpy,
    static,
)

_HIGHEST_ORDER = 8


@written_in_numpy("numpy.diff")
def diff(a: Any, n: Any = 1, axis: Any = -1, prepend: Any = ..., append: Any = ...) -> Any:
    order = static(n, "the order of `diff`")
    if order == 0:
        return a
    if order < 0:
        leave_to_numpy()
    if order > _HIGHEST_ORDER:
        unsupported("`diff` of so high an order is not compiled; take it in a loop")
    a = np.asarray(a)
    axis = axis_number(axis, a.ndim)

    def as_slab(end: Any) -> Any:
        end = np.asarray(end)
        return end if end.ndim else np.broadcast_to(end, (*a.shape[:axis], 1, *a.shape[axis + 1 :]))

    if prepend is not ... or append is not ...:
        a = np.concatenate([as_slab(part) for part in (prepend, a, append) if part is not ...], axis)
    outer = (slice(None),) * axis
    for _ in (None,) * order:
        later, earlier = a[(*outer, slice(1, None))], a[(*outer, slice(None, -1))]
        a = later != earlier if a.dtype.kind == "b" else later - earlier
    return a


@written_in_numpy("numpy.append")
def append(arr: Any, values: Any, axis: Any = None) -> Any:
    if axis is None:
        return np.concatenate((flat(arr), flat(values)))
    return np.concatenate((np.asarray(arr), values), axis)


@written_in_numpy("numpy.select")
def select(condlist: Any, choicelist: Any, default: Any = 0) -> Any:
    conditions = [np.asarray(each) for each in condlist]
    *choices, last = [each if is_python_number(each) else np.asarray(each) for each in (*choicelist, default)]
    if len(conditions) != len(choices) or len(conditions) == 0:
        leave_to_numpy()
    dtype = np.result_type(*choices, last)
    result = np.asarray(last).astype(dtype)
    for condition, choice in zip(conditions[::-1], choices[::-1]):
        if condition.dtype.kind != "b":
            leave_to_numpy()
        result = np.where(condition, np.asarray(choice).astype(dtype), result)
    return result.copy()


@written_in_numpy("numpy.cross")
def cross(a: Any, b: Any, axisa: Any = -1, axisb: Any = -1, axisc: Any = -1, axis: Any = None) -> Any:
    if axis is not None:
        axisa = axisb = axisc = axis
    a, b = np.moveaxis(np.asarray(a), axisa, -1), np.moveaxis(np.asarray(b), axisb, -1)
    if (
        static(a.shape[-1], "the length of a vector") != 3
        or static(b.shape[-1], "the length of a vector") != 3
    ):
        unsupported("`cross` is only compiled for vectors of three elements")

    def component(i: Any, j: Any) -> Any:
        return a[..., i] * b[..., j] - a[..., j] * b[..., i]

    parts = component(1, 2), component(2, 0), component(0, 1)
    result = np.empty((*parts[0].shape, 3), parts[0].dtype)
    for place, part in enumerate(parts):
        result[..., place] = part
    return np.moveaxis(result, -1, axisc)


@written_in_numpy("numpy.linalg.matrix_power")
def matrix_power(a: Any, n: Any) -> Any:
    a, power = np.asarray(a), static(n, "the exponent of `matrix_power`")
    if a.ndim < 2 or a.shape[-1] != a.shape[-2]:
        leave_to_numpy()
    if power == 0:
        identity = np.empty_like(a)
        identity[...] = np.eye(a.shape[-1], dtype=a.dtype)
        return identity
    if power < 0:
        a, power = np.linalg.inv(a), -power
    if power == 3:
        return a @ a @ a
    result = None
    for bit in (bit for bit in range(62) if power >> bit):
        a = a @ a if bit else a
        if power >> bit & 1:
            result = a if result is None else result @ a
    return result


def _vectors(first: Any, second: Any, first_axis: Any, second_axis: Any) -> Any:
    """Operands of one dtype. An axis that is summed over does not broadcast."""
    first, second = np.asarray(first), np.asarray(second)
    if (
        first.shape[axis_number(first_axis, first.ndim)]
        != second.shape[axis_number(second_axis, second.ndim)]
    ):
        leave_to_numpy()
    dtype = np.result_type(first, second)
    return first.astype(dtype, copy=False), second.astype(dtype, copy=False)


@written_in_numpy("numpy.vecdot")
def vecdot(x1: Any, x2: Any, /, out: Any = None, *, axis: Any = -1, keepdims: Any = False) -> Any:
    x1, x2 = [np.moveaxis(each, axis, -1) for each in _vectors(x1, x2, axis, axis)]
    working = np.float32 if x1.dtype == np.float16 else x1.dtype
    total = np.sum(np.multiply(x1.conj(), x2, dtype=working), -1, working).astype(x1.dtype, copy=False)
    return into(out, np.expand_dims(total, axis) if constant(keepdims, "keepdims") else total)


@written_in_numpy("numpy.matvec")
def matvec(x1: Any, x2: Any, /, out: Any = None) -> Any:
    x1, x2 = _vectors(x1, x2, -1, -1)
    if x1.ndim < 2:
        leave_to_numpy()
    return into(out, x1 @ x2 if x2.ndim == 1 else (x1 @ x2[..., None])[..., 0])


@written_in_numpy("numpy.vecmat")
def vecmat(x1: Any, x2: Any, /, out: Any = None) -> Any:
    x1, x2 = _vectors(x1, x2, -1, -2)
    return into(out, x1.conj() @ x2 if x1.ndim == 1 else (x1.conj()[..., None, :] @ x2)[..., 0, :])
