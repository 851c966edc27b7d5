"""What the prelude needs that NumPy has no word for. Each is here as plain Python, then as its rule."""

from fusile.dialects.forms import Literal
from fusile.frontends import elementwise, views
from fusile.frontends.python import operators
from fusile.frontends.python.registry import rule
from fusile.frontends.python.rules.reducing import deliver
from fusile.frontends.python.tracer import Tracer
from fusile.frontends.values import Number, Unsupported, Value


def constant(value: Value, name: str) -> Value:
    """The argument `name` as a Python constant, so that tests of it choose what is compiled."""
    return value


@rule(f"{__name__}.constant")
def _constant(t: Tracer, value: Value, name: str) -> Value:
    if operators.is_constant(value):
        return value
    if isinstance(value, Number):
        if value.dtype.kind in "iu":
            return views.static_int(t.b, value, f"`{name}`")
        hint = t.b.hint(value.scalar)
        if hint is not None and t.b.assume(t.b.test("equal", value.scalar, Literal(hint))):
            return hint.item()
    raise Unsupported(f"`{name}` is computed at run time; make it a constant or an argument")


def into(out: Value, result: Value) -> Value:
    """The result, through `out` unless that is None."""
    if out is None:
        return result
    out[...] = result
    return out


@rule(f"{__name__}.into")
def _into(t: Tracer, out: Value, result: Value) -> Value:
    return result if out is None else deliver(t, elementwise.as_array(t.b, result), out)
