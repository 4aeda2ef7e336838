"""One batch item's marginals, or a factor graph, as a labelled networkx graph. The plots draw from these too."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np

from sparsemap._base.arrays import Numbers
from sparsemap._engine.description import Description
from sparsemap._items import Index, Item, Labels, batch_index, by_node, flat_values
from sparsemap._store import VariableStore

try:
    import networkx as nx
except ImportError as error:
    raise ImportError("to_networkx() and sparsemap.plot need networkx: pip install networkx") from error

Graph: TypeAlias = Any


def tree_graph(item: Item, words: Labels, relations: Labels = None) -> Graph:
    n, columns, *labelled = item.marginals.shape
    if columns not in (n, n + 1):
        raise ValueError(f"a tree's marginals have the shape (n, n) or (n, n + 1), not ({n}, {columns})")
    if relations is not None and not labelled:
        raise ValueError("only the solution of a labelled DepTree has relations to name")
    names = item.labels(2, relations, "relations") if labelled else {}
    heads = _heads(item)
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


def path_graph(item: Item, labels: Labels, columns: Labels) -> Graph:
    if columns is not None:
        raise ValueError("a Path takes only the labels of its nodes")
    edges = item.edges()
    # The type depends on the edges alone, so that all items of a batch share it.
    assert item.factor is not None and item.factor.edges is not None
    graph = nx.DiGraph() if len(set(item.factor.edges())) == len(item.marginals) else nx.MultiDiGraph()
    graph.add_nodes_from(node for edge in edges.values() for node in edge)
    names = by_node({} if labels is None else labels, graph, "labels")
    nx.set_node_attributes(graph, {node: names.get(node, node) for node in graph}, "label")
    for index, weight in item.entries():
        if index in edges:
            graph.add_edge(*edges[index], weight=weight, index=index)
    return graph


def _heads(item: Item) -> Numbers:
    """The CoNLL-U head that each row and column stands for."""
    n, columns, n_labels = (*item.marginals.shape, 1)[:3]
    labels = None if item.factor is None else item.factor.form.labels()
    if labels is not None:
        return labels[:, ::n_labels] // n_labels
    heads = np.tile(np.arange(columns), (n, 1))
    return np.where(np.eye(n, dtype=bool), 0, heads + 1) if columns == n else heads


def structure_graph(item: Item, words: Labels, columns: Labels) -> Graph:
    build = {"DepTree": tree_graph, "Path": path_graph}.get(item.family, matching_graph)
    return _portable(build(item, words, columns))


def _portable(graph: Graph) -> Graph:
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


def factor_graph(store: VariableStore, factors: Sequence[Description], names: Labels, item: Index) -> Graph:
    graph, shapes = nx.Graph(), store.shapes
    if names is None:
        names = "uvwxyz"[: len(shapes)] if len(shapes) <= 6 else [f"u{number}" for number in range(len(shapes))]
    elif isinstance(names, str) or len(names) != len(shapes):
        raise ValueError(f"names must be a list with one entry for each of the {len(shapes)} variable arrays")
    for number, (shape, name) in enumerate(zip(shapes, names, strict=True)):
        labels = None if isinstance(name, str) else np.array(name, object)
        if labels is not None and labels.shape != shape:
            raise ValueError(f"names[{number}] must be a string, or labels of shape {shape}, not {labels.shape}")
        for index in np.ndindex(shape):
            label = f"{name}{list(index) or ''}" if labels is None else labels[index]
            graph.add_node(("variable", number, *index), label=label, bipartite=0)
    variables = list(graph)
    if shapes and store.is_solved:
        batch = tuple(store.values[0].shape[: store.batch_dims])
        if item is not None or math.prod(batch) == 1:
            values = flat_values(store.values, batch_index(batch, item)).tolist()
            nx.set_node_attributes(graph, dict(zip(variables, values, strict=True)), "value")
    elif item is not None:
        raise ValueError("item= chooses whose values to show, but the graph has not been solved")
    for number, factor in enumerate(factors):
        scopes = factor.literals.reshape(-1, 2) if factor.family == "Pair" else factor.literals
        for piece, scope in enumerate(scopes):
            graph.add_node(("factor", number, piece), label=factor.name, bipartite=1)
            for literal in scope.ravel().tolist():
                graph.add_edge(("factor", number, piece), variables[max(literal, ~literal)], negated=literal < 0)
    return _portable(graph)


def distances(graph: Graph) -> Numbers:
    """The number of edges between every two nodes, which may be infinite."""
    return np.asarray(nx.floyd_warshall_numpy(graph))


def layers(edges: Sequence[tuple[int, int]]) -> list[dict[int, list[int]]]:
    """An acyclic graph's nodes, by the longest path that leads to them. Each comes with its predecessors."""
    graph = nx.DiGraph(edges)
    return [{node: list(graph.pred[node]) for node in layer} for layer in nx.topological_generations(graph)]
