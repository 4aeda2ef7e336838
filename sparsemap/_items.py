"""One batch item's marginals, with the labels of their axes. The plots and the networkx exports start from these."""

from __future__ import annotations

import math
from collections.abc import Collection, Hashable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from sparsemap._backends.dispatch import to_numpy
from sparsemap._base.arrays import Array, Numbers, Shape, positions_of
from sparsemap._engine.description import Description
from sparsemap._engine.settings import SettingValues

Index: TypeAlias = int | tuple[int, ...] | None
Labels: TypeAlias = Collection[Any] | None


class Item(NamedTuple):
    marginals: Numbers
    batch: Shape
    place: tuple[int, ...]  # Its index in the batch.
    family: str  # As in `Description`.
    factor: Description | None = None  # None for a bare array of marginals.

    def labels(self, axis: int, given: Labels, name: str) -> dict[int, Any]:
        """The label of each position of an axis that is not padding. By default that is the position."""
        size, others = self.marginals.shape[axis], tuple(np.delete(np.arange(self.marginals.ndim), axis))
        used = np.count_nonzero(self.marginals, axis=others) > 0
        if axis == 0 and self.family == "Segments":
            for first, width in np.argwhere(self.marginals.any(-1)):
                used[first : first + width + 1] = True
        # Each real word has a head, a tag or a span.
        covered = axis == 0 and self.family in ("DepTree", "Sequence", "SpanTree", "Segments")
        real = used if covered else self._unpadded(axis)
        positions = np.flatnonzero(real).tolist()
        if given is None:
            return {position: position for position in positions}
        if isinstance(given, str):
            raise ValueError(f"{name} must be a list with one entry for each, not one string")
        labels = list(given.tolist() if hasattr(given, "tolist") else given)
        if len(labels) == len(positions):
            return dict(zip(positions, labels, strict=True))
        # Labels may cover the padding too. In a bare array, they are what tells where the padding starts.
        if len(labels) == size or (self.factor is None and len(labels) < size and not used[len(labels) :].any()):
            return {position: labels[position] for position in positions if position < len(labels)}
        raise ValueError(f"expected {len(positions)} {name}, not {len(labels)}")

    def _unpadded(self, axis: int) -> Numbers:
        size, factor = self.marginals.shape[axis], self.factor
        if factor is not None and axis < len(factor.padded_axes):
            values = {name: to_numpy(setting.array) for name, setting in factor.settings.items()}
            masks = SettingValues(self.batch, factor.slices, values).real(size, factor.padded_axes[axis])
            if masks is not None:
                return np.asarray(masks[np.ravel_multi_index(self.place, self.batch) if len(masks) > 1 else 0, 0])
        return np.ones(size, bool)

    def sides(self, rows: Labels, columns: Labels) -> tuple[dict[int, Any], dict[int, Any]]:
        return self.labels(0, rows, "row labels"), self.labels(1, columns, "column labels")

    def edges(self) -> dict[int, tuple[Hashable, Hashable]]:
        """The start and end of each edge of a path's graph, but for those that the item's mask rules out."""
        assert self.factor is not None and self.factor.edges is not None
        real = self._unpadded(0)
        return {index: edge for index, edge in enumerate(self.factor.edges()) if real[index]}

    def entries(self) -> list[tuple[Any, ...]]:
        """The position and the value of each marginal that is not zero."""
        positions = np.nonzero(self.marginals)
        return list(zip(*(axis.tolist() for axis in positions), self.marginals[positions].tolist(), strict=True))


def by_node(given: Any, nodes: Collection[Hashable], name: str) -> dict[Hashable, Any]:
    """The entries that `given` has for these nodes. A dict may lack some, but a list may not."""
    if isinstance(given, Mapping):
        return {node: given[node] for node in nodes if node in given}
    entries = given.tolist() if hasattr(given, "tolist") else given
    if isinstance(entries, str) or not isinstance(entries, Sequence):
        raise ValueError(f"{name} must be a list or a dict, indexed by node, not a {type(given).__name__}")
    found: dict[Hashable, Any] = {}
    for node in nodes:
        if not isinstance(node, int) or node < 0:
            raise ValueError(f"{name} must be a dict, since nodes have names such as {node!r}")
        if node >= len(entries):
            raise ValueError(f"{name} has no entry for the node {node}")
        found[node] = entries[node]
    return found


def batch_index(batch: Shape, item: Index) -> tuple[int, ...]:
    if item is None and math.prod(batch) == 1:
        return (0,) * len(batch)
    if item is None:
        raise ValueError(f"this is a batch of shape {batch}; choose one of its items with item=")
    index = item if isinstance(item, tuple) else (item,)
    if len(index) != len(batch) or not all(-n <= i < n and i == int(i) for i, n in zip(index, batch, strict=False)):
        raise ValueError(f"item={item} is not an index into a batch of shape {batch}")
    return tuple(int(i) % n for i, n in zip(index, batch, strict=True))


def item_of(factors: Sequence[Description], marginals: Any, batch: Shape, item: Index, *families: str) -> Item:
    """The part of a solution's `marginals` that its only factor of these families covers."""
    found = factors_of(factors, families)
    if len(found) != 1:
        raise ValueError(f"expected the solution of one {' or '.join(families)}, or of a graph that has exactly one")
    place, literals = batch_index(batch, item), found[0].variables
    values = flat_values(marginals if isinstance(marginals, tuple) else [marginals], place)[positions_of(literals)]
    return Item(np.where(literals < 0, 1 - values, values), batch, place, found[0].family, found[0])


def factors_of(factors: Sequence[Description], families: Sequence[str]) -> list[Description]:
    return [factor for factor in factors if factor.family in families and not factor.slices]


def flat_values(arrays: Iterable[Array], place: tuple[int, ...]) -> Numbers:
    """One item's variables, in the order of their literals."""
    return np.concatenate([to_numpy(array[place]).ravel() for array in arrays], dtype=np.float64)
