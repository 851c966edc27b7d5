"""Makes one kernel of those that differ only in some numbers, so that it is scheduled and compiled once.

launch @k1(a)  # a * 0.3          launch @k1(a, 0.3)
launch @k2(b)  # b * 0.7    ->    launch @k1(b, 0.7)
"""

from collections import defaultdict

from xdsl.dialects import arith, func
from xdsl.dialects.builtin import DenseArrayBase, ModuleOp, f32, f64
from xdsl.dialects.linalg import ops as linalg

from fusile.dialects import kernel, scalar
from fusile.dialects.array import LaunchOp
from fusile.dialects.forms import Literal
from fusile.dialects.identity import fingerprint
from fusile.dialects.walking import walk

_FEWEST_KERNELS = 8  # a short program keeps the kernels, and so the names, that `explain` shows
# Knowing the number makes none of these faster, as it can a division, a power or a maximum.
_INDIFFERENT = (arith.AddfOp, arith.SubfOp, arith.MulfOp, linalg.YieldOp)


def share_kernels(module: ModuleOp) -> None:
    if len(kernel.kernels_of(module)) < _FEWEST_KERNELS:
        return
    launches = [op for op in walk(module) if isinstance(op, LaunchOp)]
    launched = {op.form.kernel for op in launches}
    kernels = [each for each in kernel.kernels_of(module) if each.sym_name.data in launched]
    alike = defaultdict[str, dict[func.FuncOp, list[arith.ConstantOp]]](dict)
    for each in kernels:
        if numbers := _numbers_in(each):
            alike[fingerprint(each, anonymous={each, *numbers})][each] = numbers
    replacements: dict[str, tuple[str, list[Literal]]] = {}
    for group in alike.values():
        if len(group) > 1:
            replacements |= _merge(group)
    for op in launches:
        if op.form.kernel in replacements:
            name, passed = replacements[op.form.kernel]
            op.form = op.form._replace(kernel=name, arguments=(*op.form.arguments, *passed))


def _numbers_in(function: func.FuncOp) -> list[arith.ConstantOp]:
    return [
        op
        for generic in function.body.block.ops
        if isinstance(generic, linalg.GenericOp) and generic.library_call is None
        for op in generic.body.block.ops
        if isinstance(op, arith.ConstantOp) and op.result.type in (f32, f64)
        if all(isinstance(use.operation, _INDIFFERENT) for use in op.result.uses)
    ]


def _merge(group: dict[func.FuncOp, list[arith.ConstantOp]]) -> dict[str, tuple[str, list[Literal]]]:
    """Keeps the first kernel. Gives, for each old name, that kernel's name and the numbers to pass to it."""
    (kept, *others), passed = group, {each: list[Literal]() for each in group}
    block = kept.body.block
    for constants in zip(*group.values()):
        values = [scalar.constant_value(op.result) for op in constants]
        if len({value.tobytes() for value in values}) > 1:
            for own, value in zip(passed.values(), values):
                own.append(Literal(value))
            first = constants[0]
            first.result.replace_all_uses_with(block.insert_arg(first.result.type, len(block.args)))
            first.detach()
    kept.update_function_type()
    if isinstance(sizes := kept.attributes.get(kernel.LIKELY_SIZES), DenseArrayBase):
        kept.attributes[kernel.LIKELY_SIZES] = kernel.integers(*sizes.get_values(), *[0] * len(passed[kept]))
    for each in others:
        each.detach()
    return {each.sym_name.data: (kept.sym_name.data, own) for each, own in passed.items()}
