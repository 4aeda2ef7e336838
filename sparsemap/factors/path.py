"""Paths in an acyclic graph."""

from __future__ import annotations

from collections.abc import Hashable
from typing import Any, ClassVar

import numpy as np

from sparsemap._base.arrays import Numbers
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
        edges: each edge's start and end, in any order and with repeats allowed. They are ``(E, 2)`` integers, a list of
            pairs of names, or a directed networkx graph, whose edges count in the order of ``graph.edges``.
        source: the node where paths start, or one for each item.
        target: the node where they end, or one for each item. Negative numbers count from the last node.
        mask: ``(..., E)``, False for the edges that an item lacks.

    Unless all nodes are integers from 0 up, they are names, and an end is one of them or a list of them. The defaults
    then stand for the first and the last node that the graph lists.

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
        cycle = [repr(graph.name(node)) for node in PathOracle(graph.ends, len(graph.nodes)).cycle]
        if cycle:
            shown = cycle if len(cycle) <= MAX_NAMED else [*cycle[:MAX_NAMED], "..."]
            raise ValueError(f"Path needs a graph without cycles, but this one has {' -> '.join([*shown, cycle[0]])}")
        self._set("source", graph.unnamed(source, "source"))
        self._set("target", graph.unnamed(target, "target"))
        self._set("mask", mask, (count,), batch_first=False)

    @property
    def edges(self) -> list[tuple[Hashable, Hashable]]:
        """The start and the end of each edge, in the order of the scores."""
        return self._named_edges()

    def to_networkx(self, labels: Any = None, *, item: int | tuple[int, ...] | None = None) -> Any:
        """One item's best path, as a directed networkx graph. `labels` is a list or dict, indexed by node."""
        return self.solve(temperature=0.0).to_networkx(labels, item=item)

    def describe(self) -> Description:
        rule = "the edges form one path from the source to the target"
        rule += ", and none is masked" if "mask" in self._settings else ""
        return self._description(rule, self._oracle_inputs, family="Path", edges=self._named_edges)

    def _named_edges(self) -> list[tuple[Hashable, Hashable]]:
        graph = Edges(self._ends, self._nodes)
        return [(graph.name(tail), graph.name(head)) for tail, head in graph.ends.tolist()]

    def _oracle_inputs(self, settings: SettingValues) -> OracleInputs:
        graph = Edges(self._ends, self._nodes)
        given = [graph.find(settings.numbers(name), name) for name in ("source", "target")]
        oracle = ExplainedPaths(graph, np.concatenate(np.broadcast_arrays(*given), axis=-1))
        if not len(graph.ends) and (apart := np.argwhere(given[0] != given[1])).size:  # The core sees only padding.
            raise oracle.unreached(*apart[0, :2])
        mask = settings.mask("mask", self._item) if "mask" in settings else None
        return OracleInputs(oracle, part_mask=mask, settings=oracle.ends)


class ExplainedPaths(PathOracle):
    """An oracle that names the ends of a path. `ends` has their places, as (items, slices, 2) or broadcast to that."""

    def __init__(self, graph: Edges, ends: Numbers) -> None:
        super().__init__(graph.ends, len(graph.nodes))
        self.graph, self.ends = graph, ends

    def unreached(self, item: int, piece: int, condition: str = "") -> InfeasibleError:
        items, pieces, _ = self.ends.shape
        source, target = (self.graph.name(int(end)) for end in self.ends[item % items, piece % pieces])
        return InfeasibleError(f"the target {target!r} cannot be reached from the source {source!r}{condition}")

    def explain_infeasible(self, item: int, piece: int, rows: Numbers, cols: Numbers, allowed: Numbers) -> Exception:
        return self.unreached(item, piece, "" if allowed.all() else " by edges that are neither masked nor -inf")
