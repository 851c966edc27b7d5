"""How a sparse matrix passes through a branch or a loop."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

from fusile.frontends.python.sparse import checking
from fusile.frontends.python.sparse.values import Sparse, Structure, new_matrix
from fusile.frontends.shared.builder import Builder
from fusile.frontends.shared.joining import Generaliser
from fusile.frontends.shared.patterns import Arrival, Bindings, Pattern, Size
from fusile.frontends.shared.values import Array


@dataclass
class _StructurePattern(Pattern[Builder, Structure]):
    indices: list[Pattern[Builder, Array]]
    shape: list[Size]
    compressed: bool
    canonical: frozenset[bool]
    likely_canonical: frozenset[bool]
    may_be_absent: bool

    @staticmethod
    def covering(join: Generaliser, samples: Sequence[Structure]) -> _StructurePattern:
        return _StructurePattern(
            [join.pattern(arrays) for arrays in zip(*(each.index_arrays for each in samples))],
            [join.size(extents) for extents in zip(*(each.shape for each in samples))],
            samples[0].compressed,
            frozenset(set.intersection(*(each.canonical for each in samples))),
            frozenset.intersection(*(each.likely_canonical for each in samples)),
            join.in_union,
        )

    def admits_order_of(self, value: Structure) -> bool:
        return self.canonical <= value.canonical and self.likely_canonical <= value.likely_canonical

    def bind(self, value: Structure, bindings: Bindings[Builder]) -> bool:
        fits = all(part.bind(each, bindings) for part, each in zip(self.indices, value.index_arrays))
        return fits and bindings.bind_sizes(self.shape, value.shape)

    def instantiate(self, arrival: Arrival[Builder]) -> Structure:
        rows, columns = (each.instantiate(arrival) for each in self.indices)
        height, width = map(arrival.size, self.shape)
        structure = Structure(
            rows, columns, (height, width), self.compressed, arrival.b.anchor(), arrival.b.place
        )
        structure.canonical, structure.likely_canonical = set(self.canonical), self.likely_canonical
        structure.may_be_absent = self.may_be_absent
        return structure


@dataclass
class SparsePattern(Pattern[Builder, Sparse]):
    sample: Sparse
    data: Pattern[Builder, Array]
    # In a union the structure may be absent, so SciPy's index arrays cannot be derived from it: pass them.
    held: Pattern[Builder, tuple[Array, Array]] | None
    structure: _StructurePattern | None  # None if every edge brings the sample's

    @staticmethod
    def covering(join: Generaliser, samples: Sequence[Sparse]) -> SparsePattern:
        structures = [checking.observed(join.b, sample).structure for sample in samples]
        values = [sample.data for sample in samples]
        data = join.passed(values) if join.in_union else join.pattern(values)
        held = join.pattern([sample.index_arrays for sample in samples]) if join.in_union else None
        stays = all(each is structures[0] for each in structures) and structures[0].is_in_sight(join)
        structure = None if stays else _StructurePattern.covering(join, structures)
        return SparsePattern(samples[0], data, held, structure)

    def bind(self, value: Sparse, bindings: Bindings[Builder]) -> bool:
        structure = checking.observed(bindings.b, value).share().structure
        value.home = None  # the merged value is another name for it
        if self.held is not None and not self.held.bind(value.index_arrays, bindings):
            return False
        if self.structure is None:
            return structure is self.sample.structure and self.data.bind(value.data, bindings)
        return (
            self.structure.admits_order_of(structure)
            and self.data.bind(value.data, bindings)
            and self.structure.bind(structure, bindings)
        )

    def instantiate(self, arrival: Arrival[Builder]) -> Sparse:
        sample = self.sample
        structure = sample.structure if self.structure is None else self.structure.instantiate(arrival)
        parts = sample.format, sample.is_matrix, structure, sample.transposed, self.data.instantiate(arrival)
        matrix = (
            new_matrix(arrival.b, *parts)
            if self.held is None
            else Sparse(*parts, self.held.instantiate(arrival))
        )
        return replace(matrix.share(), home=None, is_merged=True)
