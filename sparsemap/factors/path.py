"""Paths in an acyclic graph."""

from __future__ import annotations

from collections.abc import Hashable
from typing import Any, ClassVar

import numpy as np

from sparsemap._base.arrays import Numbers, item_name
from sparsemap._base.eager import eager
from sparsemap._engine.description import Description, OracleInputs
from sparsemap._engine.settings import SettingValues
from sparsemap._ext.structures.paths.paths import PathOracle
from sparsemap.errors import InfeasibleError
from sparsemap.factors.base import Factor
from sparsemap.factors.edges import Edges, read_edges

MAX_NAMED = 10  # An error names this many nodes of a cycle.


class Path(Factor):
    """Paths from one node to another, in a directed graph without cycles. For shortest paths, score minus the costs.

    Args:
        scores: ``(..., E)``, one for each edge.
        edges: ``(E, 2)`` integers, each edge's start and end, in any order and with repeats allowed. Or a directed
            networkx graph, whose edges count in the order of ``graph.edges``.
        source: the node where paths start, or one for each item.
        target: the node where they end, or one for each item. Negative numbers count from the last node.
        mask: ``(..., E)``, False for the edges that an item lacks.

    If the nodes of a networkx graph are not all integers from 0 up, an end is one of those nodes, or a list of them.
    Numbers then count in the order of ``graph.nodes``.

    The compact form is 0/1, shaped like the scores.

    >>> Path([1.0, 0.5, 0.5], [(0, 2), (0, 1), (1, 2)]).solve().marginals.round(3)
    array([0.667, 0.333, 0.333])
    """

    _options: ClassVar = {"edges": "_ends", "nodes": "_nodes"}

    @eager
    def __init__(self, scores: Any, edges: Any, source: Any = 0, target: Any = -1, *, mask: Any = None) -> None:
        (count,) = self._attach(scores, 1)
        self._ends, self._nodes = graph = read_edges(edges)
        if len(graph.ends) != count:
            raise ValueError(f"there are {len(graph.ends)} edges, but the last axis of the scores has length {count}")
        cycle = [repr(graph.name(node)) for node in graph.oracle().cycle]
        if cycle:
            shown = cycle if len(cycle) <= MAX_NAMED else [*cycle[:MAX_NAMED], "..."]
            raise ValueError(f"Path needs a graph without cycles, but this one has {' -> '.join([*shown, cycle[0]])}")
        self._set("source", graph.unnamed(source, "source"))
        self._set("target", graph.unnamed(target, "target"))
        self._set("mask", mask, (count,), batch_first=False)

    def to_networkx(self, labels: Any = None, *, item: int | tuple[int, ...] | None = None) -> Any:
        """One item's best path, as a directed networkx graph. `labels` is a list or dict, indexed by node."""
        return self.solve(temperature=0.0).to_networkx(labels, item=item)

    def describe(self) -> Description:
        rule = "the edges form one path from the source to the target"
        return self._description(rule, self._oracle_inputs, family="Path", edges=self._named_edges)

    def _named_edges(self) -> list[tuple[Hashable, Hashable]]:
        graph = Edges(self._ends, self._nodes)
        return [(graph.name(tail), graph.name(head)) for tail, head in graph.ends.tolist()]

    def _oracle_inputs(self, settings: SettingValues) -> OracleInputs:
        graph = Edges(self._ends, self._nodes)
        oracle, given = graph.oracle(), [graph.find(settings.numbers(name), name) for name in ("source", "target")]
        ends = np.concatenate(np.broadcast_arrays(*given), axis=-1)
        _check_reach(graph, oracle, ends, settings)
        mask = settings.mask("mask", self._item) if "mask" in settings else None
        return OracleInputs(oracle, part_mask=mask, settings=ends)


def _check_reach(graph: Edges, oracle: PathOracle, ends: Numbers, settings: SettingValues) -> None:
    place = oracle.first_unreached(ends.reshape(-1, 2))
    if place >= 0:
        source, target = (graph.name(int(node)) for node in ends.reshape(-1, 2)[place])
        where = item_name(place // ends.shape[1], settings.batch) if len(ends) > 1 else ""
        raise InfeasibleError(f"{where}the target {target!r} cannot be reached from the source {source!r}")
