"""Finds what an operator means when an operand is a container, a string or an instance."""

from typing import cast

from fusile.frontends.python import arithmetic, operators, registry
from fusile.frontends.python.heap import instances
from fusile.frontends.python.heap.values import Character, class_of, family_of, has_own_class
from fusile.frontends.python.limits import FEW_ITEMS, MOST_UNROLLED
from fusile.frontends.python.objects import ListValue, items_of
from fusile.frontends.python.registry import rule
from fusile.frontends.python.tracer import Tracer
from fusile.frontends.shared import elementwise, views
from fusile.frontends.shared.elementwise import COMPARISONS
from fusile.frontends.shared.values import Raises, Unsupported, Value, is_number
from fusile.operations import PYTHON_OPERATORS
from fusile.runtime.finish import UNBOUND


@rule("binary on object", splits=0, lazy=True)
def _binary(t: Tracer, left: Value, right: Value, name: str) -> Value:
    """Gives UNBOUND where the operator is NumPy's, which takes a sequence for an array."""
    pair = instances.plain(t, left), instances.plain(t, right)
    if pair[0] is not left or pair[1] is not right:
        return t.split_outermost(lambda *each: t.binary(name, *each), *pair)
    if any(map(has_own_class, pair)) and (result := instances.binary(t, name, left, right)) is not UNBOUND:
        return result
    families = family_of(left), family_of(right)
    other = right if families[0] else left
    is_scalar = is_number(other) and not elementwise.is_python(other)
    repeats = name == "multiply" and is_number(other) and elementwise.dtype_of(other).kind in "iu"
    if operators.is_array(other) or (is_scalar and not repeats and {"list", "tuple", "deque"} & {*families}):
        return cast(Value, UNBOUND)
    if not (family_of(other) or is_number(other) or other is None):
        raise Unsupported(f"an operator is applied to {operators.describe(other)}")
    if name in COMPARISONS and (
        families[0] != families[1] or {class_of(left), class_of(right)} == {str, bytes}
    ):
        if name not in ("equal", "not_equal"):
            raise Raises
        return name == "not_equal"
    if name in ("equal", "not_equal") and families[0] == "instance":
        same = t.heap.is_identical(left, right)
        return arithmetic.python_number(t.b, same if name == "equal" else t.b.negation(same))
    if (known := _item_by_item(t, name, left, right)) is not None:
        return known
    if "instance" in families or (families[0] is None and name != "multiply"):
        raise Raises
    special = f"__{PYTHON_OPERATORS[name].__name__.strip('_')}__"
    if families[0] is not None and not hasattr(class_of(left), special):
        raise Raises
    return t.call(t.rule_for(left if families[0] else right, name), left, right)


def _item_by_item(t: Tracer, name: str, left: Value, right: Value) -> Value:
    first, second = items_of(left), items_of(right)
    if name == "add" and first is not None and second is not None and family_of(left) == family_of(right):
        items = (*first, *second)
    elif name == "multiply" and (first is None) != (second is None):
        times, once = left if first is None else right, first or second or ()
        if not t.heap.unrolls(views.as_index(t.b, times) * len(once), FEW_ITEMS):
            return None
        if (count := views.static_int(t.b, times, "the length of a sequence")) > MOST_UNROLLED:
            raise Unsupported("a long list is only compiled for the CPU; use an array")
        items = tuple(once) * count
    else:
        return None
    return ListValue(items) if list in (class_of(left), class_of(right)) else items


@rule("update of object", splits=0, lazy=True)
def _update(t: Tracer, left: Value, right: Value, name: str) -> Value:
    """An operator such as `+=`. Gives UNBOUND if it falls back to the plain one, `+`."""
    if has_own_class(left):
        return instances.binary(t, name, left, right, in_place=True)
    if registry.find(f"{family_of(left)} {name}="):
        return t.on(left, f"{name}=", right)
    if family_of(left) in ("dict", "deque"):
        raise Unsupported(f"this operator of {operators.describe(left)} is not compiled")
    return cast(Value, UNBOUND)


@rule("unary on object", splits=0)
def _unary(t: Tracer, value: Value, name: str) -> Value:
    if (number := instances.plain(t, value)) is not value:
        return t.split_outermost(lambda each: operators.unary(t, name, each), number)
    return instances.unary(t, name, value)


@rule("truth of object", splits=0)
def _truth(t: Tracer, value: Value) -> Value:
    if (number := instances.plain(t, value)) is not value:
        return number
    for name in ("bool", "len"):
        if (function := instances.special(t, value, name)) is not None:
            return t.call(function, value)
    return (
        True if isinstance(value, Character) or family_of(value) == "instance" else operators.length(t, value)
    )


@rule("index of object")
def _index(t: Tracer, value: Value) -> Value:
    if (number := instances.plain(t, value)) is value:
        raise Unsupported(f"{operators.describe(value)} is used as an index")
    return number
