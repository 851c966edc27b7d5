"""Puts a user's kernel in the place of a built-in operation."""

import re
from collections.abc import Sequence
from typing import Any

from fusile.dialects import array
from fusile.dialects.array import View
from fusile.errors import ScriptError
from fusile.frontends.shared import hosting, views
from fusile.frontends.shared.builder import Builder
from fusile.frontends.shared.values import Array, Number
from fusile.library.daphne.spelling import nearest
from fusile.library.scripts.extensions import C_TYPES, PYTHON, C, Kernel, Type
from fusile.library.scripts.request import Request

_VALUE_TYPE = "|".join([*C_TYPES, "char", "std_string", "FixedStr16"])
_TYPE = rf"(((Dense|CSR)?Matrix|Column|List)_)*({_VALUE_TYPE}|Frame|Structure|[A-Za-z]+Op[A-Za-z]*)"
_BUILT_IN_TYPES = re.compile(f"(__{_TYPE}(_variadic)?)+")


def user_kernel(
    b: Builder,
    request: Request,
    mnemonic: str,
    hint: str | None,
    arguments: Sequence[Any],
    results: Sequence[Any],
) -> list[Array | Number] | None:
    """The results of the user's kernel, or None to keep the built-in's. Kernels take arrays and numbers."""
    kernels = request.catalog.kernels
    types = tuple(map(_type_of, results)), tuple(map(_type_of, arguments))
    named = [each for each in kernels if each.mnemonic == mnemonic and hint in (None, each.name)]
    fitting = [
        each for each in named if each.backend in (C, PYTHON) and (each.results, each.arguments) == types
    ]
    # Among equals the first wins, and the built-in kernels come first.
    best = max(fitting, key=lambda kernel: kernel.priority, default=None)
    if best is not None and (hint is not None or best.priority > 0):
        if best.library and not request.sources.is_file(best.library):
            raise _error(f"the library {best.library}, which has the kernel `{best.name}`, does not exist")
        return _call(b, kernels.index(best), best, arguments, results)
    if hint is None or (not named and _is_built_in(hint, mnemonic)):
        return None
    if named:
        offered = " or ".join(f"{_listed(each.results, each.arguments)} on {each.backend}" for each in named)
        raise _error(f"the kernel `{hint}` is for {offered}, but this `{mnemonic}` is {_listed(*types)}")
    known = (each.name for each in kernels if each.mnemonic == mnemonic)
    raise _error(f"no kernel `{hint}` is registered for `{mnemonic}`{nearest(hint, known)}")


def _error(message: str) -> ScriptError:
    return ScriptError(message, ScriptError.COMPILATION)


def _type_of(value: Any) -> Type | None:
    return Type(value.dtype, isinstance(value, Array)) if isinstance(value, Array | Number) else None


def _listed(results: Sequence[object], arguments: Sequence[object]) -> str:
    given, made = (", ".join(str(kind or "another type") for kind in kinds) for kinds in (arguments, results))
    return f"({given}) -> ({made})"


def _is_built_in(name: str, mnemonic: str) -> bool:
    """Whether a hint names a built-in kernel. Any well-formed name does, since all types compile."""
    return name.startswith(f"_{mnemonic}__") and bool(_BUILT_IN_TYPES.fullmatch(name, len(mnemonic) + 1))


def _call(
    b: Builder, number: int, kernel: Kernel, arguments: Sequence[Any], results: Sequence[Any]
) -> list[Array | Number]:
    operands = tuple(each.view if isinstance(each, Array) else each.scalar for each in arguments)
    shapes = [each.shape if isinstance(each, Array) else () for each in results]
    if kernel.backend == C:
        targets = [Array.of(b.allocate(shape, each.dtype)) for shape, each in zip(shapes, results)]
        places: tuple[View, ...] = tuple(target.view for target in targets)
        b.add(array.CallOp.of(places, "scripts.extensions.call_c", operands, repr({"kernel": number})))
        return [target if target.ndim else views.load(b, target) for target in targets]
    # Python might keep an operand, which must then not be memory that machine code goes on to reuse.
    kinds = [
        hosting.ArrayOf(each.dtype, shape) if shape else each.dtype for shape, each in zip(shapes, results)
    ]
    extents = (extent for shape in shapes for extent in shape)
    found = hosting.call(
        b, "scripts.extensions.call_python", [*operands, *extents], kinds, {"kernel": number}
    )
    return [each if isinstance(each, Array) else Number(each) for each in found]
