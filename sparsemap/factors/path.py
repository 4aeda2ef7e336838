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
    """Paths from one node to another, in a directed graph without cycles.

    The parts are the edges, and all items share the graph. For shortest paths, pass minus the costs as scores.

    Nodes are numbers if they are all integers from 0 up. Otherwise they are names, such as strings or coordinates. Then
    give `source` and `target` by name, or as a list with a name for each item. You can leave out the source if only one
    node has no edges in, and the target if only one has no edges out.

    **Compact form.** `(..., E)`, with 1 for the edges of the path and 0 for the others.

    Args:
        scores: `(..., E)`, one score for each edge.
        edges: The start and the end of each edge: an integer array `(E, 2)`, a list of pairs, or a directed networkx
            graph. The scores of a networkx graph follow the order of `graph.edges`, which is not the order in which you
            added them. Edges may come in any order, and several may join the same two nodes.
        source: The node where the path starts, or one for each item. Negative numbers count from the last node.
        target: The node where the path ends, given in the same way. If it is the source, the path is empty.
        mask: `(..., E)`, False for the edges that an item lacks. Items with different graphs can thus share the union
            of their edges. An item with no edge at all is padding, and has a value of 0.

    Raises:
        ValueError: The graph has a cycle. The message lists its nodes.
        InfeasibleError: When the factor is solved, no path reaches the target.

    Examples:
        >>> import numpy as np
        >>> from sparsemap import Path
        >>> edges = [(0, 1), (1, 3), (0, 2), (2, 3), (1, 2)]
        >>> costs = np.array([1.0, 2.0, 2.0, 2.0, 3.0])
        >>> Path(-costs, edges).argmax().tolist()
        [1, 1, 0, 0, 0]
        >>> Path(-costs, edges).solve().marginals.round(2).tolist()
        [0.75, 0.75, 0.25, 0.25, 0.0]

        Nodes may have names.

        >>> roads = [("home", "park"), ("park", "work"), ("home", "work")]
        >>> Path([-1.0, -1.0, -3.0], roads, source="home", target="work").argmax().tolist()
        [1, 1, 0]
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
        """Export one item's best path as a networkx graph. `Solution.to_networkx` does the same for marginals.

        Args:
            labels: The `label` of each node, as a list or dict indexed by node. By default it is the node itself.
            item: The index of the item in the batch, as a tuple if there are several batch axes. It is needed if the
                batch has more than one item.

        Returns:
            A `networkx.DiGraph`, or a `MultiDiGraph` if several of the factor's edges join the same two nodes. It has
            every node that an edge of the item touches, under your own name or number. Each edge of the path has a
            `weight`, and its place in the scores as `index`.

        Examples:
            >>> from sparsemap import Path
            >>> list(Path([-1.0, -1.0, -3.0], [(0, 1), (1, 2), (0, 2)]).to_networkx().edges)
            [(0, 1), (1, 2)]
        """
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
