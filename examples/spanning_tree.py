"""A structure of your own: undirected spanning trees, from networkx's MAP oracle."""

import networkx as nx
import numpy as np

from sparsemap import Custom, check_oracle

EDGES = list(nx.grid_2d_graph(3, 3).edges)


def best_spanning_tree(scores: np.ndarray) -> list[bool]:
    graph = nx.Graph((*edge, {"weight": score}) for edge, score in zip(EDGES, scores, strict=True))
    tree = nx.maximum_spanning_tree(graph)
    return [tree.has_edge(*edge) for edge in EDGES]


def main() -> None:
    check_oracle(best_spanning_tree, len(EDGES))
    solution = Custom(np.random.default_rng(0).normal(size=len(EDGES)), best_spanning_tree).solve()
    print("marginals", solution.marginals.round(2))
    distribution = solution.distribution()
    for tree, probability in zip(distribution.structures, distribution.probabilities, strict=True):
        print(f"{probability:9.3f}", tree.astype(int))


if __name__ == "__main__":
    main()
