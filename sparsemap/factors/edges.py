"""Reads a directed graph, from a list of edges or from networkx."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np

from sparsemap._base.arrays import Numbers, as_numpy, is_tensor
from sparsemap._ext.structures.paths.paths import PathOracle

MAX_NODE = 2**53  # The ends of a path are read as float64.


class Edges(NamedTuple):
    """The compiled core numbers the nodes from 0, by their place in `nodes`."""

    ends: Numbers  # As int32 (E, 2).
    nodes: range | Numbers | list[Hashable]  # The caller's numbers in rising order, or else a list of names.

    def oracle(self) -> PathOracle:
        return PathOracle(self.ends, len(self.nodes))

    def name(self, node: int) -> Hashable:
        return int(self.nodes[node]) if isinstance(self.nodes, np.ndarray) else self.nodes[node]

    def unnamed(self, value: Any, role: str) -> Any:
        """Turn a named node, or a list of them, into numbers."""
        if value is None:
            raise ValueError(f"{role} must be a node, not None")
        if not isinstance(self.nodes, list) or isinstance(value, np.ndarray) or is_tensor(value):
            return value
        places = {node: place for place, node in enumerate(self.nodes)}

        def place_of(node: Any) -> Any:
            if isinstance(node, list):
                return [place_of(each) for each in node]
            if node not in places and not isinstance(node, Integral):
                raise ValueError(f"the {role} {node!r} is not a node of the graph")
            return places.get(node, node)

        return place_of(value)

    def find(self, numbers: Numbers, role: str) -> Numbers:
        """The places of the nodes that the caller gave as float64 numbers."""
        count = len(self.nodes)
        places = np.where(numbers < 0, numbers + count, numbers)
        if isinstance(self.nodes, np.ndarray):
            found = np.searchsorted(self.nodes, numbers).clip(max=count - 1)
            places = np.where(numbers < 0, places, np.where(self.nodes[found] == numbers, found, -1))
        valid = (places >= 0) & (places < count) & (places == np.floor(places))
        if not valid.all():
            raise ValueError(f"the {role} {numbers[~valid][0]:.16g} is not a node of the graph")
        return places


def read_edges(edges: Any) -> Edges:
    if not hasattr(edges, "is_directed"):
        return _numbered(as_numpy(edges, "edges"), ())
    if not edges.is_directed():
        raise ValueError("Path needs a directed graph, such as a networkx.DiGraph")
    nodes, pairs = list(edges.nodes), list(edges.edges())
    if all(isinstance(node, Integral) and int(node) >= 0 for node in nodes):
        return _numbered(np.array(pairs), nodes)
    places = {node: place for place, node in enumerate(nodes)}
    return Edges(np.array([(places[tail], places[head]) for tail, head in pairs], np.int32).reshape(-1, 2), nodes)


def _numbered(pairs: Numbers, others: Sequence[int]) -> Edges:
    """`others` are nodes that may have no edge."""
    if not pairs.size:
        pairs = np.zeros((0, 2), np.int64)
    if pairs.ndim != 2 or pairs.shape[1] != 2:
        hint = "; transpose an edge_index" if pairs.ndim == 2 and len(pairs) == 2 else ""
        raise ValueError(f"edges must have the shape (E, 2), not {pairs.shape}{hint}")
    if pairs.dtype.kind not in "iu":
        raise ValueError(f"edges must hold integers, not {pairs.dtype}; nodes with names need a networkx graph")
    lowest, highest = int(pairs.min(initial=0)), max(int(pairs.max(initial=0)), max(others, default=0))
    if lowest < 0 or highest > MAX_NODE:
        raise ValueError(f"nodes are numbered from 0 to at most 2**53, not {lowest if lowest < 0 else highest}")
    if highest <= 2 * pairs.size + len(others):
        return Edges(np.array(pairs, np.int32, order="C"), range(highest + 1))
    nodes = np.union1d(pairs.astype(np.int64), np.array(others, np.int64))
    return Edges(np.ascontiguousarray(np.searchsorted(nodes, pairs.astype(np.int64)), np.int32), nodes)
