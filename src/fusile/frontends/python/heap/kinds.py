"""Works out what containers and fields are likely to hold, from stores and from samples of the inputs.

Every cell has a tag, which each read tests. So a kind missed here costs an exit, never a wrong answer.
A read is built for the kinds that are known by then. If another turns up later, the attempt is *stale*.
"""

from __future__ import annotations

import enum
import gc
import itertools
import math
import random
import sys
import types
from collections import Counter
from collections.abc import Collection, Hashable, Iterable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from fusile.runtime import matching
from fusile.runtime.heap import LARGEST_INT, SCALARS, Tag
from fusile.runtime.heap_library import TYPES
from fusile.runtime.signature import TINY_EXTENT

LONGEST_TUPLE = 8  # whose items each have kinds of their own
MAPPINGS = (Tag.DICT, Tag.DEFAULTDICT, Tag.COUNTER)
PYTHON_TAGS: dict[type, int] = {type(None): Tag.NONE, bool: Tag.BOOL, int: Tag.INT, float: Tag.FLOAT}
TAGS: dict[type, int] = {
    **PYTHON_TAGS,
    **{dtype.type: tag for tag, dtype in enumerate(SCALARS, Tag.SCALAR)},
    **{kind: tag for tag, kind in TYPES.items() if kind is not object},
}
_NAN_TAGS = {float: Tag.NAN, np.float64: Tag.NAN64}
_SEARCHED_DEPTH, _MOST_SEARCHED = 4, 200_000  # for a NaN; the second is at each depth
_SAMPLES_OF_A_TYPE, _MOST_SCANNED, _MOST_LENGTHS = 24, 1_000_000, 3
_WRITTEN_IN_PYTHON, _IMMUTABLE_TYPE = 1 << 9, 1 << 8  # flags of a type
_LIBRARIES = ("numpy", "scipy", "pandas", *sys.stdlib_module_names - {"__main__", "abc", "typing"})


@dataclass(eq=False)
class Kind:
    """One type of value that a cell may hold.

    `detail` is an instance's class, a tuple's length, an array's form, or a known function or class.

    `parts` are a sequence's items; a dict's keys, values and factory; or each position of a short tuple.
    """

    tag: int
    detail: Any = None
    parts: tuple[Holds, ...] = ()
    extents: tuple[int | None, ...] = ()  # of an array, where they are tiny and always the same
    likely: tuple[int, ...] = ()  # estimates of an array's extents
    is_dense: bool = True

    @property
    def key(self) -> Hashable:
        return self.tag, id(self.detail) if self.tag == Tag.OPAQUE else self.detail


@dataclass(eq=False)
class _Contents:
    kinds: dict[Hashable, Kind] = field(default_factory=dict)
    samples: list[Any] = field(default_factory=list)  # that have not been looked at
    sampled: Counter[Hashable] = field(default_factory=Counter)
    owners: set[int] = field(default_factory=set)  # the identities of Python's containers of these items
    read_in: int = -1  # the latest attempt that has built a read


class Holds:
    """The kinds that some cells may hold. A union-find node: containers that meet share their kinds."""

    def __init__(self) -> None:
        self._parent: Holds | None = None
        self._contents = _Contents()

    @property
    def root(self) -> Holds:
        found = self
        while found._parent is not None:
            found = found._parent
        return found

    @property
    def contents(self) -> _Contents:
        return self.root._contents

    def join(self, other: Holds) -> None:
        other.root._parent = self.root


@dataclass
class Class:
    """All that is known of the instances of one class."""

    fields: dict[str, Holds] = field(default_factory=dict)
    methods: set[str] = field(default_factory=set)
    samples: dict[int, Any] = field(default_factory=dict)


def is_named_tuple(kind: type) -> bool:
    return issubclass(kind, tuple) and hasattr(kind, "_fields") and kind.__dictoffset__ == 0


def is_plain_class(kind: type) -> bool:
    """Whether its instances are no more than their attributes."""
    if kind in (types.SimpleNamespace, random.Random) or (
        issubclass(kind, enum.Enum) and not issubclass(kind, enum.Flag)
    ):
        return True
    bases = kind.__mro__[:-1]
    return (
        bool(bases)
        and all(
            each.__flags__ & (_WRITTEN_IN_PYTHON | _IMMUTABLE_TYPE) == _WRITTEN_IN_PYTHON for each in bases
        )
        and not any(each.__module__.partition(".")[0] in _LIBRARIES for each in bases)
        and matching.inherited(kind, "__getattribute__") is object.__getattribute__
    )


def some_of(items: Collection[Any]) -> list[Any]:
    """A sample of the items: one of each type, and some that are spread evenly."""
    listed = list(itertools.islice(items, _MOST_SCANNED))
    return [*dict(zip(map(type, listed), listed)).values(), *listed[:: 1 + len(listed) // _SAMPLES_OF_A_TYPE]]


def _holds_nan(thing: Any) -> bool:
    holders = [thing]
    for _ in range(_SEARCHED_DEPTH):
        found = gc.get_referents(*holders)[-_MOST_SEARCHED:]
        kinds = set(map(type, found))
        if not kinds.isdisjoint(_NAN_TAGS) and any(
            type(each) in _NAN_TAGS and each != each for each in found
        ):
            return True
        kinds = {
            each
            for each in kinds
            if TAGS.get(each, 0) >= Tag.TUPLE or is_plain_class(each) or is_named_tuple(each)
        }
        holders = [each for each in found if type(each) in kinds] if kinds else []
    return False


def _sample_key(thing: Any) -> Hashable:
    if type(thing) is np.ndarray:
        return thing.dtype, thing.ndim
    kind: Any = type(thing)
    return kind, kind is tuple and len(thing), kind is int and abs(thing) < LARGEST_INT


class Knowledge:
    """What has been learnt about the heap's contents. It lasts from one attempt at a trace to the next."""

    def __init__(self, *, is_eager: bool = True) -> None:
        self.attempt, self.is_stale = 0, False
        self.promoted: set[Hashable] = set()  # the sites, and the identities of inputs, that are on the heap
        self.assigned: set[Hashable] = set()  # attributes, globals and cells that the program assigns
        self.classes: dict[type, Class] = {}
        self.is_eager = is_eager  # what could be a constant may go on the heap, to save compiling again
        self.is_used = False
        self.searches_floats = False  # in containers, which find a NaN by its identity
        self._has_nans = False  # so that any of Python's floats is taken to be one, perhaps
        self._searched: set[int] = set()
        self.large_ints: dict[int, int] = {}  # one object for each value, since kinds go by identity
        self._kinds: dict[Hashable, Kind] = {}
        self._sampled: list[Any] = []  # kept alive, so that their ids are not reused

    def begin_attempt(self) -> None:
        self.attempt, self.is_stale = self.attempt + 1, False

    def at(self, site: Hashable, tag: int) -> Kind:
        """The kind of the containers with this tag that are made at `site`."""
        parts = tuple(Holds() for _ in range(3 if tag in MAPPINGS else 1))
        return self._kinds.setdefault((site, tag), Kind(tag, parts=parts))

    def field(self, kind: type, name: str) -> Holds:
        known = self.classes.setdefault(kind, Class())
        if name not in known.fields:
            known.fields[name] = Holds()
            self._sample_field(kind, name, known.samples.values())
        return known.fields[name]

    def kinds_in(self, holds: Holds) -> list[Kind]:
        """The kinds to build a read for. Any that is added later makes this attempt stale."""
        kinds = self.classified(holds)
        holds.contents.read_in = self.attempt
        return kinds

    def classified(self, holds: Holds) -> list[Kind]:
        self._classify(holds)
        return list(holds.contents.kinds.values())

    def is_read(self, holds: Holds) -> bool:
        return holds.contents.read_in == self.attempt

    # Adding

    def holding(self, kind: Kind) -> Holds:
        self.add(holds := Holds(), kind)
        return holds

    def add(self, holds: Holds, kind: Kind) -> None:
        kinds = holds.contents.kinds
        if (known := kinds.get(kind.key)) is not None:
            self._merge(holds, known, kind)
        elif kind.tag == Tag.TUPLE and (any_length := kinds.get((Tag.TUPLE, None))) is not None:
            self._fold(any_length, kind)
        else:
            kinds[kind.key] = Kind(**vars(kind))
            self.is_stale |= self.is_read(holds)
            lengths = [each for each in kinds.values() if each.tag == Tag.TUPLE and each.detail is not None]
            if lengths and (len(lengths) > _MOST_LENGTHS or (Tag.TUPLE, None) in kinds):
                any_length = kinds.setdefault((Tag.TUPLE, None), Kind(Tag.TUPLE, parts=(Holds(),)))
                for each in [kinds.pop(each.key) for each in lengths]:
                    self._fold(any_length, each)

    def _fold(self, any_length: Kind, short: Kind) -> None:
        for part in short.parts:
            self.unite(any_length.parts[0], part)

    def _merge(self, holds: Holds, known: Kind, other: Kind) -> None:
        extents = tuple(
            mine if mine == theirs else None for mine, theirs in zip(known.extents, other.extents)
        )
        general = extents, known.is_dense and other.is_dense
        self.is_stale |= general != (known.extents, known.is_dense) and self.is_read(holds)
        (known.extents, known.is_dense), known.likely = general, tuple(map(max, known.likely, other.likely))
        self.unite_parts(known, other)

    def unite_parts(self, first: Kind, second: Kind) -> None:
        for pair in zip(first.parts, second.parts):
            self.unite(*pair)

    def unite(self, first: Holds, second: Holds) -> None:
        if first.root is second.root:
            return
        theirs, was_read = second.contents, self.is_read(second)
        first.join(second)
        first.contents.owners |= theirs.owners
        self.sample(first, theirs.samples)
        for kind in list(theirs.kinds.values()):
            self.add(first, kind)
        if was_read:
            self.is_stale |= _summary(self.kinds_in(first)) != _summary(theirs.kinds.values())

    def include(self, target: Holds, source: Holds) -> None:
        """Note that items are copied from the source to the target."""
        for kind in self.kinds_in(source):
            self.add(target, kind)

    def apart(self, kind: Kind) -> Kind:
        """The kind for a store. A tuple cannot change, so its old container need not learn of the new."""
        if kind.tag != Tag.TUPLE or kind.detail is None:
            return kind
        copy = Kind(kind.tag, kind.detail, tuple(Holds() for _ in kind.parts))
        for target, source in zip(copy.parts, kind.parts):
            for each in self.classified(source):
                self.add(target, self.apart(each))
        return copy

    # Samples

    def look_for_nans(self, thing: Any) -> None:
        """Missing values may be too rare for the samples, and each would then cost an exit."""
        if not self._has_nans and id(thing) not in self._searched:
            self._searched.add(id(thing))
            self._has_nans = _holds_nan(thing)

    def sample(self, holds: Holds, things: Iterable[Any]) -> None:
        contents = holds.contents
        for thing in things:
            contents.sampled[key := _sample_key(thing)] += 1
            if contents.sampled[key] <= _SAMPLES_OF_A_TYPE:
                contents.samples.append(thing)
        if self.is_read(holds):
            self._classify(holds)

    def _classify(self, holds: Holds) -> None:
        while holds.contents.samples:
            self.add(holds, self.kind_of(thing := holds.contents.samples.pop(0)))
            if type(thing) in _NAN_TAGS and (self._has_nans or math.isnan(thing)):
                self.add(holds, Kind(_NAN_TAGS[type(thing)]))

    def _sample_field(self, kind: type, name: str, instances: Iterable[Any]) -> None:
        values = [matching.plain_attribute(each, name) for each in instances]
        values += [None] * any(type(each) is kind for each in values)  # a long chain ends somewhere
        self.sample(
            self.classes[kind].fields[name], [each for each in values if each is not matching.MISSING]
        )

    def kind_of(self, thing: Any) -> Kind:
        """The kind of a live Python object, as the run time would tag it."""
        kind = type(thing)
        tag = TAGS.get(kind, Tag.CLASS if is_plain_class(kind) or is_named_tuple(kind) else Tag.OPAQUE)
        if tag == Tag.CLASS:
            known = self.classes.setdefault(kind, Class())
            if id(thing) not in known.samples and len(known.samples) < 2 * _SAMPLES_OF_A_TYPE:
                known.samples[id(thing)] = thing
                for name in list(known.fields):
                    self._sample_field(kind, name, [thing])
            return Kind(tag, kind)
        if tag == Tag.ARRAY:
            return _of_array(thing)
        if tag == Tag.OPAQUE or (tag == Tag.INT and abs(thing) >= LARGEST_INT):
            is_known = isinstance(thing, type | types.FunctionType | types.BuiltinFunctionType | np.ufunc)
            return Kind(Tag.OPAQUE, thing if is_known else None)
        return self._of_container(tag, thing) if tag >= Tag.TUPLE else Kind(tag)

    def _of_container(self, tag: int, thing: Any) -> Kind:
        if tag == Tag.TUPLE and len(thing) <= LONGEST_TUPLE:
            short = Kind(tag, len(thing), tuple(Holds() for _ in thing))
            for part, item in zip(short.parts, thing):
                self.sample(part, [item])
            return short
        return self.of_any_length(tag, thing)

    def of_any_length(self, tag: int, thing: Any) -> Kind:
        """The kind of a live container, with one part for all its items."""
        is_new, found = (id(thing), tag) not in self._kinds, self.at(id(thing), tag)
        if is_new:
            self._sampled.append(thing)
            found.parts[0].contents.owners.add(id(thing))
            factories = [getattr(thing, "default_factory", None)]
            for part, items in zip(
                found.parts, (thing, thing.values(), factories) if tag in MAPPINGS else [thing]
            ):
                self.sample(part, some_of(items))
        return found


def _summary(kinds: Iterable[Kind]) -> set[Hashable]:
    return {(each.key, each.extents, each.is_dense) for each in kinds}


def _of_array(thing: Any) -> Kind:
    is_apart = thing.flags.forc or not thing.flags.writeable or (thing.ndim == 1 and thing.strides[0])
    if not (matching.is_compilable(thing) and thing.dtype in matching.DTYPES and is_apart):
        return Kind(Tag.OPAQUE)
    order, _ = matching.layout_of(thing)
    extents = tuple(each if 0 < each <= TINY_EXTENT else None for each in thing.shape)
    return Kind(
        Tag.ARRAY, (thing.dtype, order, thing.flags.writeable), (), extents, thing.shape, thing.flags.forc
    )
