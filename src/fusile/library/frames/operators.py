"""The relational built-ins, as plans. The compiler calls these if it knows the schemas, else `late`."""

from collections.abc import Callable, Sequence

from fusile.library.frames import arithmetic, plan
from fusile.library.frames.plan import Const, Fn, Key, Named, Relation
from fusile.library.frames.schema import (
    INTEGERS,
    Column,
    FrameError,
    LateFrameError,
    Schema,
    check_distinct,
    column_at,
    default_label,
    is_temporal,
    labels_of,
    suggestion,
    without_prefix,
)

ColumnKey = str | int  # a label or a position


def converted(source: Relation, target: Schema) -> Relation:
    """The relation with the labels and types of `target`."""
    columns = plan.schema(source)
    if columns == target:
        return source
    return plan.Project(
        source,
        tuple(Named(label, arithmetic.cast(value, kind)) for (label, kind), value in zip(target, columns)),
    )


# Columns


def _picked(source: Relation, columns: Sequence[Column], labels: Sequence[str]) -> Relation:
    check_distinct(labels)
    return plan.Project(source, tuple(map(Named, labels, columns)))


def relabel(source: Relation, *labels: str) -> Relation:
    columns = plan.schema(source)
    if len(labels) != len(columns):
        raise FrameError(f"the frame has {len(columns)} columns, but {len(labels)} labels are given")
    return _picked(source, columns, labels)


def prefix(source: Relation, text: str) -> Relation:
    return relabel(source, *(f"{text}.{without_prefix(label)}" for label, _ in plan.schema(source)))


def labelled(source: Relation, label: str) -> Relation:
    schema = plan.schema(source)
    if label.endswith(".*") and label not in labels_of(schema):
        columns = [column for column in schema if column.label.startswith(label[:-1])]
        if not columns:
            prefixes = [f"{each.split('.')[0]}.*" for each in labels_of(schema) if "." in each]
            raise FrameError(f"the frame has no columns `{label}`{suggestion(label, prefixes)}")
    else:
        columns = [column_at(schema, label)]
    return plan.Project(source, plan.kept(tuple(columns)))


def column_range(source: Relation, start: int, count: int) -> Relation:
    return plan.Project(source, plan.kept(plan.schema(source)[start : start + count]))


def columns_labelled(source: Relation, *labels: str) -> Relation:
    return _picked(source, [column_at(plan.schema(source), label) for label in labels], labels)


def columns_at(source: Relation, *positions: int) -> Relation:
    schema, seen, labels = plan.schema(source), set(), []
    columns = [column_at(schema, position) for position in positions]
    for place, position in enumerate(positions):
        labels.append(default_label(place) if position in seen else schema[position].label)
        seen.add(position)
    return _picked(source, columns, labels)


# Rows


def append(top: Relation, bottom: Relation) -> Relation:
    first, second = plan.schema(top), plan.schema(bottom)
    if len(first) != len(second):
        raise LateFrameError(
            f"`rbind` needs equal columns, but the frames have {len(first)} and {len(second)}"
        )
    for above, below in zip(first, second):
        are_times = is_temporal(above.type) or is_temporal(below.type)  # which meet in a common type
        if above.label != below.label or (above.type != below.type and not are_times):
            pair = " and ".join(f"`{label}` ({kind})" for label, kind in (above, below))
            raise LateFrameError(f"`rbind` needs equal labels and types, but would join {pair}")
    return combine(top, bottom, kind="UNION ALL")


def combine(left: Relation, right: Relation, *, kind: str) -> Relation:
    """A union, intersection or difference. Columns are matched by position, and take the left labels."""
    first, second = plan.schema(left), plan.schema(right)
    if len(first) != len(second):
        raise FrameError(
            f"both sides of {kind} need as many columns, but have {len(first)} and {len(second)}"
        )
    kinds = (arithmetic.common_type([a.type, b.type], "combine") for a, b in zip(first, second))
    target = tuple(map(Column, labels_of(first), kinds))
    return plan.Combine(kind, converted(left, target), converted(right, target))


def sort(source: Relation, *arguments: ColumnKey) -> Relation:
    """Sorts the rows. The arguments are the columns, and then whether each ascends."""
    schema, half = plan.schema(source), len(arguments) // 2
    keys = zip(arguments[:half], arguments[half:])
    return plan.Sort(source, tuple(Key(column_at(schema, key), bool(ascends)) for key, ascends in keys))


def _with_positions(source: Relation) -> tuple[Relation, Column]:
    position = Column(plan.unused("position", labels_of(plan.schema(source))), "si64")
    counted = Fn("-", (plan.ROW_NUMBER, Const("si64", "1")), "si64")
    return plan.Project(source, (*plan.kept(plan.schema(source)), Named(position.label, counted))), position


def sorted_positions(source: Relation, *arguments: ColumnKey) -> Relation:
    numbered, position = _with_positions(source)
    return plan.Project(sort(source, *arguments)._replace(source=numbered), plan.kept((position,)))


# Joins and groups


def join(left: Relation, right: Relation, *keys: ColumnKey, kind: str) -> Relation:
    """Joins on equal keys. `keys` has the left ones, and then the right ones."""
    first, second, half = plan.schema(left), plan.schema(right), len(keys) // 2
    left_keys = [column_at(first, key) for key in keys[:half]]
    right_keys = [column_at(second, key) for key in keys[half:]]
    if kind in ("semi", "anti"):
        right, right_keys = _apart(right, right_keys, left)
    else:
        check_distinct(labels_of(first + second))
    tests = [arithmetic.holds("=", *pair) for pair in zip(left_keys, right_keys)]
    return plan.Join(kind, left, right, arithmetic.all_of(tests) if tests else None)


def _apart(source: Relation, columns: Sequence[Column], other: Relation) -> tuple[Relation, list[Column]]:
    """Just these columns, under labels that the other relation does not have."""
    labels = plan.distinct(labels_of(tuple(columns)), labels_of(plan.schema(other)))
    relation = _picked(source, columns, labels)
    return relation, list(plan.schema(relation))


def semi_join(left: Relation, right: Relation, left_on: str, right_on: str) -> Relation:
    """The key and the position of each row that has a partner."""
    key = column_at(plan.schema(left), left_on)
    numbered, position = _with_positions(left)
    return plan.Project(join(numbered, right, left_on, right_on, kind="semi"), plan.kept((key, position)))


def _sum(column: Column, widens: bool) -> Named:
    is_narrow = column.type in INTEGERS and not column.type.endswith("64")
    addend = arithmetic.cast(column, "si64") if widens and is_narrow else column
    return Named(f"SUM({column.label})", arithmetic.aggregate("sum", addend))


def group_join(
    left: Relation, right: Relation, left_on: str, right_on: str, summed: str, *, widens: bool = False
) -> Relation:
    """The key, the sum and the position of each left row that has partners."""
    key, schema = column_at(plan.schema(left), left_on), plan.schema(right)
    numbered, position = _with_positions(left)
    right, (partner, addend) = _apart(
        right, [column_at(schema, right_on), column_at(schema, summed)], numbered
    )
    total = _sum(addend, widens)._replace(label=f"SUM({summed})")
    check_distinct([key.label, total.label])
    joined = plan.Join("inner", numbered, right, arithmetic.holds("=", key, partner))
    groups = plan.Group(joined, plan.kept((position, key)), (total,))
    return plan.Project(groups, plan.kept((key, plan.schema(groups)[2], position)))


def group_sum(source: Relation, *labels: str, widens: bool = False) -> Relation:
    *keys, summed = (column_at(plan.schema(source), label) for label in labels)
    groups = plan.Group(source, plan.kept(tuple(keys)), (_sum(summed, widens),))
    check_distinct(labels_of(plan.schema(groups)))
    return groups


Operator = Callable[..., Relation]
