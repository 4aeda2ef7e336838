"""Reads a directed graph, from a list of edges or from networkx."""

from __future__ import annotations

from collections.abc import Hashable, Iterable
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np

from sparsemap._backends.dispatch import backend_of
from sparsemap._base.arrays import Numbers, as_numpy, is_tensor

MAX_NODE = 2**53  # The ends of a path are read as float64.
DEFAULTS = {"source": 0, "target": -1}


class Edges(NamedTuple):
    """The compiled core numbers the nodes from 0, by their place in `nodes`."""

    ends: Numbers  # As int32 (E, 2).
    nodes: range | Numbers | list[Hashable]  # The caller's numbers in rising order, or else a list of names.

    def name(self, node: int) -> Hashable:
        return int(self.nodes[node]) if isinstance(self.nodes, np.ndarray) else self.nodes[node]

    def unnamed(self, value: Any, role: str) -> Any:
        """Turn a named node, or a list of them, into numbers."""
        if not isinstance(self.nodes, list):
            if not is_tensor(value) and as_numpy(value, role).dtype.kind not in "biuf":
                raise ValueError(f"the {role} {value!r} is not a node of the graph, whose nodes are integers")
            return value
        places = {node: place for place, node in enumerate(self.nodes)}
        if isinstance(value, Integral) and value == DEFAULTS[role] and DEFAULTS[role] not in places:
            return self._only_end(role)

        def place_of(node: Any) -> Any:
            if isinstance(node, list):
                return [place_of(each) for each in node]
            if node not in places:
                raise ValueError(f"the {role} {node!r} is not a node of the graph")
            return places[node]

        return place_of(value.tolist() if is_tensor(value) or isinstance(value, np.ndarray) else value)

    def _only_end(self, role: str) -> int:
        """Names have no order, so the default source is the one node without edges in, and likewise for the target."""
        found = np.setdiff1d(np.arange(len(self.nodes)), self.ends[:, int(role == "source")])
        if len(found) != 1:
            raise ValueError(f"give the {role} by name, since {len(found)} nodes of this graph could be it")
        return int(found[0])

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
    if is_tensor(edges):
        # Inside a transform of torch.func, a tensor has no memory to share.
        return _numbered(edges.numpy() if backend_of(edges).can_read(edges) else np.array(edges.tolist()), ())
    if isinstance(edges, np.ndarray):
        return _numbered(as_numpy(edges, "edges"), ())
    if not hasattr(edges, "is_directed"):
        return _listed(list(edges), ())
    if not edges.is_directed():
        raise ValueError("Path needs a directed graph, such as a networkx.DiGraph")
    return _listed(list(edges.edges()), edges.nodes)


def _listed(pairs: list[Any], nodes: Iterable[Hashable]) -> Edges:
    if not all(isinstance(pair, (tuple, list, np.ndarray)) and len(pair) == 2 for pair in pairs):
        raise ValueError("edges must be pairs, each of a start and an end; transpose an edge_index")
    names = list(dict.fromkeys([*nodes, *(end for pair in pairs for end in pair)]))
    if all(isinstance(name, Integral) and int(name) >= 0 for name in names):
        return _numbered(np.array(pairs), names)
    places = {name: place for place, name in enumerate(names)}
    return Edges(np.array([(places[tail], places[head]) for tail, head in pairs], np.int32).reshape(-1, 2), names)


def _numbered(pairs: Numbers, others: Any) -> Edges:
    """`others` are nodes that may have no edge."""
    if not pairs.size:
        pairs, others = np.zeros((0, 2), np.int64), others or [0]
    if pairs.ndim != 2 or pairs.shape[1] != 2:
        hint = "; transpose an edge_index" if pairs.ndim == 2 and len(pairs) == 2 else ""
        raise ValueError(f"edges must have the shape (E, 2), not {pairs.shape}{hint}")
    if pairs.dtype.kind not in "iu":
        raise ValueError(f"an array of edges must hold integers, not {pairs.dtype}; give names as a list of pairs")
    lowest, highest = int(pairs.min(initial=0)), max(int(pairs.max(initial=0)), max(others, default=0))
    if lowest < 0 or highest > MAX_NODE:
        raise ValueError(f"nodes are numbered from 0 to at most 2**53, not {lowest if lowest < 0 else highest}")
    numbers = np.concatenate([pairs.ravel(), np.array(others, np.int64)], dtype=np.int64)
    if highest < len(numbers) and np.bincount(numbers).all():
        return Edges(np.array(pairs, np.int32, order="C"), range(highest + 1))
    nodes, places = np.unique(numbers, return_inverse=True)
    return Edges(places[: pairs.size].astype(np.int32).reshape(-1, 2), nodes)
