"""A frame whose rows are on the workers. Library routines take it for a file that has not been read yet."""

import functools
import weakref
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeAlias

import dask.array as da
import pyarrow as pa
from dask.task_spec import Task, TaskRef

from fusile.cluster import graphs
from fusile.cluster.session import Session
from fusile.cluster.values import Blocks
from fusile.cluster.workers.tables import Step, renamed
from fusile.library.frames import tables

Recipe: TypeAlias = Callable[[Sequence[str]], Blocks]  # gives the tasks for just these columns

LIVE: "weakref.WeakSet[SplitFrame]" = weakref.WeakSet()


def layer(kind: str, tasks: Iterable[tuple[Any, ...]], sources: Iterable[Blocks] = ()) -> Blocks:
    """Tasks, each a function and its operands. Their keys are those of a Dask array with whole rows."""
    name, calls = graphs.new_name(kind), list(tasks)
    keys = [(name, number, 0) for number in range(len(calls))]
    nodes = {key: Task(key, Step(call[0], len(keys)), *call[1:]) for key, call in zip(keys, calls)}
    return Blocks(graphs.graph_of(name, nodes, sources), keys)


def mapped(kind: str, function: Callable[..., Any], *sources: Blocks) -> Blocks:
    operands = zip(*(each.keys for each in sources), strict=True)
    return layer(kind, ((function, *map(TaskRef, keys)) for keys in operands), sources)


def computed(session: Session, wanted: Blocks, kept: Blocks | None = None) -> tuple[list[Any], Blocks | None]:
    """The results of the `wanted` tasks, and what stands for the `kept` ones among their sources."""
    assert session.cluster is not None
    stored = kept.keys if kept else []
    results, handles = session.cluster.run(
        da.optimize(wanted.graph, [*wanted.keys, *stored]), wanted.keys, stored
    )
    return results, kept and Blocks(graphs.graph_of(stored[0][0], handles), stored)


@dataclass(eq=False)
class Held:
    """A `Recipe` that picks columns from partitions which have them all, be they computed or still tasks."""

    blocks: Blocks

    def __call__(self, labels: Sequence[str]) -> Blocks:
        return mapped(
            "columns", functools.partial(renamed, names={each: each for each in labels}), self.blocks
        )


@dataclass(eq=False)
class SplitFrame:
    session: Session
    schema: pa.Schema
    counts: tuple[int, ...]  # of each partition's rows
    size: int  # in bytes, roughly
    recipe: Recipe
    file: Any = None  # the scan, if these are all the rows of one
    file_labels: Mapping[str, str] = field(default_factory=dict)  # the scan's, by this frame's own

    def __post_init__(self) -> None:
        LIVE.add(self)

    @property
    def paths(self) -> Sequence[str]:
        return self.file.paths if self.file else ()

    def query(self, labels: Sequence[str]) -> str | None:
        """The file's own query, if any, since DuckDB streams a file in less memory than gathering takes."""
        own = [self.file_labels[label] for label in labels] if self.file else []
        return self.file.query(own) if own and len(set(own)) == len(own) else None

    def size_of(self, labels: Sequence[str]) -> int:
        return self.size * len(labels) // max(1, len(self.schema))

    def table(self, labels: Sequence[str] | None = None) -> pa.Table:
        labels = self.schema.names if labels is None else labels
        self.session.note_gathered("the client needs the frame's rows", self.size_of(labels))
        pieces, _ = computed(self.session, self.recipe(labels))
        return tables.select(*pieces, pieces=[(n, labels) for n in range(len(pieces))], labels=labels)

    def keep(self, blocks: Blocks | None) -> None:
        """Notes that the workers hold these partitions, with all columns."""
        if blocks is not None:
            self.recipe = Held(blocks)
            self.session.held_tables[self.recipe] = self.size

    def store(self) -> None:
        """Has the workers keep it, whether or not there is room, so that it needs no file any more."""
        if not (isinstance(self.recipe, Held) and self.recipe in self.session.held_tables):
            blocks = self.recipe(self.schema.names)
            self.keep(computed(self.session, mapped("count", len, blocks), blocks)[1])
        self.file = None

    def without_empty_partitions(self) -> "SplitFrame":
        """Drops the partitions that have no rows, since a Dask array cannot be lined up with those."""
        if all(self.counts) or not any(self.counts):
            return self
        recipe, filled = self.recipe, [number for number, count in enumerate(self.counts) if count]

        def rest(labels: Sequence[str]) -> Blocks:
            graph, keys, _ = recipe(labels)
            return Blocks(graph, [keys[number] for number in filled])

        self.recipe, self.counts = rest, tuple(filter(None, self.counts))
        return self
