"""`map`, `filter`, `itertools` and their kin, which are generators in `runtime/equivalents.py`."""

import ast
from collections.abc import Callable

from fusile.frontends.python import iteration, operators
from fusile.frontends.python.heap import sequences
from fusile.frontends.python.heap.values import family_of, is_on_heap
from fusile.frontends.python.limits import FEW_ITEMS
from fusile.frontends.python.objects import Delegated, Generator, Iteration, Method, Range, items_of
from fusile.frontends.python.registry import ABSENT, Rule, prelude_function, rule
from fusile.frontends.python.rules.python_numbers import exact_index
from fusile.frontends.python.tracer import Tracer
from fusile.frontends.shared import views
from fusile.frontends.shared.values import Unsupported, Value
from fusile.operations import PYTHON_OPERATORS
from fusile.runtime.heap import Tag

_INDEXED = Tag.LIST, Tag.TUPLE, Tag.STR, Tag.BYTES, Tag.ARRAY


def _fold(t: Tracer, name: str, iterable: Value, *rest: Value) -> Value:
    items = iteration.source_of_items(t, iterable)
    return (
        Delegated(name, items, *rest)
        if isinstance(items, Generator)
        else t.call(prelude_function(name), items, *rest)
    )


@rule("builtins.map", splits=0)
def _map(t: Tracer, function: Value, items: Value, /, *others: Value) -> Value:
    if others:
        return Delegated("starmap", function, t.call(zip, items, *others))
    if (known := items_of(items)) is not None and not t.frame.is_prelude and _is_taken_whole(t):
        return iteration.over_items([t.call(function, each) for each in known])
    return Delegated("mapped", function, items)


def _is_taken_whole(t: Tracer) -> bool:
    """Whether the current expression is unpacked at once."""
    *_, holder, node = t.path
    is_unpacked = isinstance(holder, ast.Assign) and all(
        isinstance(each, ast.Tuple) for each in holder.targets
    )
    is_argument = (
        isinstance(holder, ast.Call)
        and getattr(holder.func, "id", "") == "tuple"
        and t.name("tuple") is tuple
    )
    return is_argument or (is_unpacked and node is getattr(holder, "value", None))


@rule("transposed", splits=1, collects=True)
def _transposed(t: Tracer, rows: Value) -> Value:
    """`zip(*rows)`"""
    if not is_on_heap(rows):
        return t.call(zip, *iteration.unpack(t, rows))
    listed = sequences.listed(t, rows)
    if any(each.tag not in _INDEXED for each in t.heap.knowledge.kinds_in(listed.items)):
        raise Unsupported("`zip(*rows)` is only compiled for rows that are sequences")
    t.call(prelude_function("read each"), listed)  # Python could not go on with a row of another kind
    return Delegated("columns", listed)


@rule("functools.reduce", splits=0)
def _reduce(t: Tracer, function: Value, items: Value, start: Value = ABSENT, /) -> Value:
    return (
        Delegated("reduce_from_first", function, items)
        if start is ABSENT
        else Delegated("reduce", function, items, start)
    )


@rule("builtins.next", splits=1)
def _next(t: Tracer, items: Value, /, *default: Value) -> Value:
    if not isinstance(items, Generator | Iteration):
        raise Unsupported(f"`next` of {operators.describe(items)} is not compiled")
    return Delegated("first", items, *default)


_DIRECT: dict[str, Callable[..., Value]] = {
    "builtins.any": lambda t, items, /: _fold(t, "any_of", items),
    "builtins.all": lambda t, items, /: _fold(t, "all_of", items),
    "math.prod": lambda t, items, /, *, start=1: _fold(t, "product_of", items, start),
    "builtins.iter": lambda t, items, /: items if isinstance(items, Generator) else Delegated("each", items),
    "builtins.filter": lambda t, test, items, /: Delegated("filtered", test, items, True),
    "itertools.filterfalse": lambda t, test, items, /: Delegated("filtered", test, items, False),
    "itertools.starmap": lambda t, function, items, /: Delegated("starmap", function, items),
    "itertools.takewhile": lambda t, test, items, /: Delegated("takewhile", test, items),
    "itertools.dropwhile": lambda t, test, items, /: Delegated("dropwhile", test, items),
    "itertools.compress": lambda t, data, selectors: Delegated("compress", t.call(zip, data, selectors)),
    "itertools.count": lambda t, start=0, step=1: Delegated("counting", start, step),
    "itertools.chain": lambda t, *iterables: Delegated("chain", iterables),
    "chain.from_iterable": lambda t, iterables, /: Delegated("chain", iterables),
    "itertools.pairwise": lambda t, items, /: Delegated("pairwise", items),
    "itertools.accumulate": lambda t, iterable, func=None, *, initial=None: Delegated(
        "accumulate", iterable, func, initial
    ),
    "numpy.ndenumerate": lambda t, arr: Delegated("ndenumerate", operators.as_array(t, arr)),
}
for _name, _build in _DIRECT.items():
    rule(_name, splits=1)(_build)


@rule("itertools.repeat", splits=2)
def _repeat(t: Tracer, object: Value, times: Value = ABSENT) -> Value:
    return Delegated("repeat", object, None if times is ABSENT else exact_index(t, times))


@rule("itertools.islice", splits=4)
def _islice(t: Tracer, items: Value, /, *bounds: Value) -> Value:
    given = operators.fold(slice, *bounds)
    assert isinstance(given, slice)
    start, stop, step = (
        None if each is None else exact_index(t, each) for each in (given.start, given.stop, given.step)
    )
    for each, least in ((start, 0), (stop, 0), (step, 1)):
        if each is not None:
            t.b.exit_unless(t.b.at_least(views.as_index(t.b, each), least))
    return Delegated("islice", items, 0 if start is None else start, stop, 1 if step is None else step)


def _pool(t: Tracer, items: Value) -> Value:
    """A snapshot of the items, in a form that can be indexed and looped over with no unrolling."""
    if isinstance(items, Range):
        return items
    known = items_of(items)
    if known is not None and operators.is_constant(tuple(known)):
        return t.heap.constant(tuple(known))
    return t.heap.ref(items) if family_of(items) == "text" else sequences.listed(t, items)


@rule("itertools.cycle", splits=1)
def _cycle(t: Tracer, items: Value, /) -> Value:
    if family_of(items) not in ("tuple", "text") and not isinstance(items, Range) and items_of(items) is None:
        raise Unsupported("`cycle` is not compiled for what may change meanwhile")
    return Delegated("cycle", _pool(t, items))


@rule("itertools.product", splits=4)
def _product(t: Tracer, *iterables: Value, repeat: Value = 1) -> Value:
    times = views.static_int(t.b, repeat, "`repeat`")
    if not 0 <= times * len(iterables) <= FEW_ITEMS:
        raise Unsupported(f"`product` is only compiled for up to {FEW_ITEMS} factors")
    return Delegated("product", *[_pool(t, each) for each in iterables] * times)


@rule("numpy.ndindex")
def _ndindex(t: Tracer, *shape: Value) -> Value:
    extents = shape[0] if len(shape) == 1 and isinstance(shape[0], tuple) else shape
    for each in extents:
        t.b.exit_unless(t.b.at_least(views.as_index(t.b, each), 0))
    return Delegated("product", *(t.call(range, each) for each in extents))


def _choosing(gap: int) -> Callable[..., Value]:
    """The rule for combinations whose positions rise by at least `gap`: 1, or 0 with replacement."""

    def build(t: Tracer, iterable: Value, r: Value) -> Value:
        if not 0 <= (size := views.static_int(t.b, r, "the size of a combination")) <= FEW_ITEMS:
            raise Unsupported(f"combinations are only compiled for up to {FEW_ITEMS} items")
        return Delegated("combinations", _pool(t, iterable), size, 0, gap)

    return build


rule("itertools.combinations", splits=2)(_choosing(1))
rule("itertools.combinations_with_replacement", splits=2)(_choosing(0))


@rule("itertools.permutations", splits=2)
def _permutations(t: Tracer, iterable: Value, r: Value = None) -> Value:
    pool = _pool(t, iterable)
    size = t.call(len, pool) if r is None else exact_index(t, r)
    t.b.exit_unless(t.b.at_least(views.as_index(t.b, size), 0))
    return Delegated("permutations", pool, size)


# `operator` and `functools.partial`, whose functions are mostly passed to those above


def _operator(name: str) -> Callable[..., Value]:
    return lambda t, left, right, /: t.binary(name, left, right)


for _name in PYTHON_OPERATORS.keys() - {"negative", "positive", "invert", "absolute"}:
    rule(f"operator.{PYTHON_OPERATORS[_name].__name__}", splits=2)(_operator(_name))
rule("operator.neg")(lambda t, value, /: operators.unary(t, "negative", value))


def _getter(get: Callable[[Tracer, Value, Value], Value]) -> Callable[..., Value]:
    def apply(t: Tracer, keys: tuple[Value, ...], owner: Value, /) -> Value:
        found = tuple(get(t, owner, key) for key in keys)
        return found if len(found) > 1 else found[0]

    return lambda t, first, /, *others: Method(Rule(apply, splits=2), (first, *others))


rule("operator.itemgetter")(_getter(lambda t, owner, key: t.item(owner, key)))
rule("operator.attrgetter")(_getter(lambda t, owner, name: t.call(getattr, owner, name)))


@rule("functools.partial", splits=0)
def _partial(t: Tracer, function: Value, /, *first: Value, **named: Value) -> Value:
    def apply(t: Tracer, given: tuple[Value, ...], /, *more: Value, **others: Value) -> Value:
        callee, *values = given
        return t.call(callee, *values[: len(first)], *more, **dict(zip(named, values[len(first) :])) | others)

    return Method(Rule(apply, splits=0), (function, *first, *named.values()))
