"""One batch item's marginals, or a factor graph, as a labelled networkx graph. The plots draw from these too."""

from __future__ import annotations

import math
from collections.abc import Collection, Iterable
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from sparsemap._backends.dispatch import to_numpy
from sparsemap._base.arrays import Numbers, Shape, as_scores
from sparsemap.factors.base import Factor
from sparsemap.factors.custom import Custom
from sparsemap.factors.grid import GridFactor
from sparsemap.factors.matching import Matching
from sparsemap.factors.pair import Pair
from sparsemap.factors.sequence import Sequence
from sparsemap.factors.tree import DepTree
from sparsemap.graph import FactorGraph
from sparsemap.solution import Solution
from sparsemap.variables import Variables

try:
    import networkx as nx
except ImportError as error:
    raise ImportError("to_networkx() and sparsemap.plot need networkx: pip install networkx") from error

Graph: TypeAlias = Any
Index: TypeAlias = int | tuple[int, ...] | None
Labels: TypeAlias = Collection[Any] | None

SLACK = 1e-6  # the solvers' accuracy


class Item(NamedTuple):
    """One batch item's marginals, with its place in the batch and, if known, the factor that they came from."""

    marginals: Numbers
    batch: Shape
    place: tuple[int, ...]
    kind: type[Factor]
    factor: Factor | None = None

    def labels(self, axis: int, given: Labels, name: str) -> dict[int, Any]:
        """The label of each position of an axis that is not padding. By default that is the position."""
        size, others = self.marginals.shape[axis], tuple(np.delete(np.arange(self.marginals.ndim), axis))
        used = np.count_nonzero(self.marginals, axis=others) > 0
        # Each real word has a head or a tag.
        real = used if axis == 0 and issubclass(self.kind, DepTree | Sequence) else self._unpadded(axis)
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
        side = f"axis {axis} " if isinstance(factor, Custom) else "" if axis == 0 else None
        side = ("row ", "column ")[axis] if isinstance(factor, GridFactor) else side
        if factor is not None and side is not None:
            settings = {key: to_numpy(setting.array) for key, setting in factor._settings.items()}
            if (masks := factor._real(self.batch, size, settings, side)) is not None:
                return np.asarray(masks[np.ravel_multi_index(self.place, self.batch) if len(masks) > 1 else 0, 0])
        return np.ones(size, bool)

    def sides(self, rows: Labels, columns: Labels) -> tuple[dict[int, Any], dict[int, Any]]:
        return self.labels(0, rows, "row labels"), self.labels(1, columns, "column labels")

    def entries(self) -> list[tuple[Any, ...]]:
        """The position and the value of each marginal that is not zero."""
        positions = np.nonzero(self.marginals)
        return list(zip(*(axis.tolist() for axis in positions), self.marginals[positions].tolist(), strict=True))


def batch_index(batch: Shape, item: Index) -> tuple[int, ...]:
    if item is None and math.prod(batch) == 1:
        return (0,) * len(batch)
    if item is None:
        raise ValueError(f"this is a batch of shape {batch}; choose one of its items with item=")
    index = item if isinstance(item, tuple) else (item,)
    if len(index) != len(batch) or not all(-n <= i < n and i == int(i) for i, n in zip(index, batch, strict=False)):
        raise ValueError(f"item={item} is not an index into a batch of shape {batch}")
    return tuple(int(i) % n for i, n in zip(index, batch, strict=True))


def read_item(source: Any, item: Index, kind: Any) -> Item:
    """From marginals or a Solution. Of a graph's solution, those under its only factor of this kind or union."""
    if isinstance(source, Factor | FactorGraph | Variables):
        raise TypeError(f"expected marginals or a Solution, not a {type(source).__name__}; solve it first")
    if isinstance(source, Solution):
        return _read_solution(source, item, kind)
    marginals = as_scores(source, "marginals")
    if marginals.ndim < 2:
        raise ValueError(f"marginals need at least 2 axes, not the shape {tuple(marginals.shape)}")
    batch = tuple(marginals.shape[:-2])
    index = batch_index(batch, item)
    values = to_numpy(marginals[index]).astype(np.float64)
    if not (np.isfinite(values) & (values >= -SLACK)).all():
        raise ValueError("marginals must be finite and not negative; if these are scores, solve them first")
    return Item(values.clip(0), batch, index, kind)


def _read_solution(solution: Solution, item: Index, kind: Any) -> Item:
    factors = [factor for factor in solution._factors if isinstance(factor, kind) and not factor._slices]
    if len(factors) != 1:
        if kind is GridFactor:  # any matrix can be read as an attention map
            if solution._layout.n_scores != 1:
                raise ValueError("the graph has several variable arrays; pass the value of one")
            return read_item(solution.marginals, item, kind)
        names = " or ".join(each.__name__ for each in getattr(kind, "__args__", [kind]))
        raise ValueError(f"expected the solution of one {names}, or of a graph that has exactly one")
    batch, literals = tuple(solution.value.shape), factors[0]._given
    index = batch_index(batch, item)
    flat = _joined(solution._marginals[: solution._layout.n_scores], index)
    values = flat[np.maximum(literals, ~literals)]
    return Item(np.where(literals < 0, 1 - values, values), batch, index, type(factors[0]), factors[0])


def _joined(arrays: Iterable[Any], index: tuple[int, ...]) -> Numbers:
    """One item's variables, in the order of their literals."""
    return np.concatenate([to_numpy(array[index]).ravel() for array in arrays], dtype=np.float64)


def tree_graph(item: Item, words: Labels, relations: Labels = None) -> Graph:
    n, columns, *labelled = item.marginals.shape
    if columns not in (n, n + 1):
        raise ValueError(f"a tree's marginals have the shape (n, n) or (n, n + 1), not ({n}, {columns})")
    if relations is not None and not labelled:
        raise ValueError("only the solution of a labelled DepTree has relations to name")
    names = item.labels(2, relations, "relations") if labelled else {}
    heads = (item.factor if isinstance(item.factor, DepTree) else DepTree(np.empty((n, columns))))._heads
    graph = nx.DiGraph()
    graph.add_node(0, label="root")
    for row, word in item.labels(0, words, "words").items():
        graph.add_node(row + 1, label=row + 1 if words is None else word)
    for row, column, *relation, weight in item.entries():
        head = int(heads[row, column])
        if head not in graph or head == row + 1:
            raise ValueError(f"these are not a tree's marginals: word {row + 1} hangs from itself or from padding")
        graph.add_edge(head, row + 1)
        arc = graph.edges[head, row + 1]
        arc["weight"] = arc.get("weight", 0.0) + weight
        if relation:
            shares, name = arc.setdefault("relations", {}), names[relation[0]]
            shares[name] = shares.get(name, 0.0) + weight
    return graph


def matching_graph(item: Item, rows: Labels, columns: Labels) -> Graph:
    graph = nx.Graph()
    for axis, labels in enumerate(item.sides(rows, columns)):
        for position, label in labels.items():
            graph.add_node(("column" if axis else "row", position), label=label, bipartite=axis)
    graph.add_weighted_edges_from((("row", i), ("column", j), weight) for i, j, weight in item.entries())
    return graph


def solution_graph(solution: Solution, words: Labels, columns: Labels, item: Index) -> Graph:
    chosen = read_item(solution, item, DepTree | Matching)
    return portable((matching_graph if isinstance(chosen.factor, Matching) else tree_graph)(chosen, words, columns))


def portable(graph: Graph) -> Graph:
    """Leave only strings and numbers in the graph's attributes, as GraphML and the other file formats require."""
    for node in graph.nodes.values():
        node["label"] = _plain(node["label"])
    for edge in graph.edges.values():
        if shares := edge.pop("relations", None):
            edge["relation"] = _plain(max(shares, key=shares.get))
            edge.update({f"weight:{_plain(name)}": share for name, share in shares.items()})
    return graph


def _plain(label: Any) -> Any:
    label = label.tolist() if hasattr(label, "tolist") else label
    return label if type(label) in (str, int, float, bool) else str(label)


def factor_graph(source: FactorGraph, names: Labels, item: Index) -> Graph:
    graph, arrays = nx.Graph(), source._variables
    if names is None:
        names = "uvwxyz"[: len(arrays)] if len(arrays) <= 6 else [f"u{number}" for number in range(len(arrays))]
    elif isinstance(names, str) or len(names) != len(arrays):
        raise ValueError(f"names must be a list with one entry for each of the {len(arrays)} variable arrays")
    for number, (array, name) in enumerate(zip(arrays, names, strict=True)):
        labels = None if isinstance(name, str) else np.array(name, object)
        if labels is not None and labels.shape != array.shape:
            raise ValueError(f"names[{number}] must be a string, or labels of shape {array.shape}, not {labels.shape}")
        for index in np.ndindex(array.shape):
            label = f"{name}{list(index) or ''}" if labels is None else labels[index]
            graph.add_node(("variable", number, *index), label=label, bipartite=0)
    variables = list(graph)
    if arrays and len(source._values) == len(arrays):
        batch = tuple(source._values[0].shape[: source.batch_dims])
        if item is not None or math.prod(batch) == 1:
            values = _joined(source._values, batch_index(batch, item)).tolist()
            nx.set_node_attributes(graph, dict(zip(variables, values, strict=True)), "value")
    elif item is not None:
        raise ValueError("item= chooses whose values to show, but the graph has not been solved")
    for number, factor in enumerate(source._factors):
        scopes = factor._literals.reshape(-1, 2) if isinstance(factor, Pair) else factor._literals
        for piece, scope in enumerate(scopes):
            graph.add_node(("factor", number, piece), label=type(factor).__name__, bipartite=1)
            for literal in scope.ravel().tolist():
                graph.add_edge(("factor", number, piece), variables[max(literal, ~literal)], negated=literal < 0)
    return graph


def distances(graph: Graph) -> Numbers:
    """The number of edges between every two nodes, which may be infinite."""
    return np.asarray(nx.floyd_warshall_numpy(graph))
