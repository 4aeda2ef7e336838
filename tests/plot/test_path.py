"""A path's picture and its networkx graph put each marginal on its own edge."""

import itertools
import pickle

import networkx as nx
import numpy as np
import pytest
import torch
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.colors import to_rgb
from matplotlib.figure import Figure
from matplotlib.patches import PathPatch, Polygon
from matplotlib.path import Path

import sparsemap as sm
from sparsemap import plot

# The scores are a mixture of two paths, which is then its own projection. The last edge is far too costly.
EDGES = [(1, 2), (0, 1), (0, 2), (2, 3), (1, 3)]
SCORES = np.array([0.25, 0.25, 0.75, 1.0, -9.0])
SOLUTION = sm.Path(SCORES, EDGES).solve()
NAMED = nx.DiGraph([("s", (0, 1)), ((0, 1), "t"), ("s", "t")])


@pytest.fixture
def ax():
    return FigureCanvasAgg(Figure(figsize=(4, 3))).figure.add_subplot()


def places(ax, labels):
    return {text.get_text(): np.array(text.get_position()) for text in ax.texts if text.get_text() in labels}


def curves(ax):
    """Each edge's three Bézier points, and its patch."""
    lines = [patch for patch in ax.patches if isinstance(patch, PathPatch) and not patch.get_fill()]
    return [(curve, line) for line in lines for curve in line.get_path().vertices.reshape(-1, 3, 2)]


def nearest(nodes, point):
    return min(nodes, key=lambda name: np.hypot(*(nodes[name] - point)))


def drawn_edges(ax, labels):
    nodes = places(ax, labels)
    return {nearest(nodes, curve[0]) + nearest(nodes, curve[2]): line for curve, line in curves(ax)}


@pytest.mark.parametrize("positions", [None, [(0, 0), (1, 1), (1, -1), (2, 0)]])
def test_edges_thicken_with_their_marginals_and_point_to_their_ends(ax, positions):
    scores = torch.tensor(np.stack([-SCORES, SCORES]), requires_grad=True)
    plot.path(sm.Path(scores, EDGES).solve(), list("abcd"), positions=positions, item=1, ax=ax)
    lines = drawn_edges(ax, "abcd")
    widths = {edge: line.get_linewidth() for edge, line in lines.items()}
    assert widths["bd"] < widths["ab"] == pytest.approx(widths["bc"])
    assert widths["ab"] < widths["ac"] < widths["cd"]
    colors = {edge: to_rgb(line.get_edgecolor()) for edge, line in lines.items()}
    assert min(colors["bd"]) > 0.8 and np.argmax(colors["ac"]) == 0 and np.argmax(colors["cd"]) == 2
    tips = [nearest(places(ax, "abcd"), patch.get_xy()[0]) for patch in ax.patches if isinstance(patch, Polygon)]
    assert sorted(tips) == list("bccdd")
    assert sorted(text.get_text() for text in ax.texts) == [".25", ".25", ".75", *"abcd"]


def test_by_default_edges_run_to_the_right_and_around_other_nodes(ax, rng):
    order = rng.permutation(5)
    edges = list(itertools.combinations(order.tolist(), 2))
    plot.path(sm.Path(np.zeros(10), edges, order[0], order[-1]).solve(temperature=0), ax=ax)
    nodes = places(ax, "01234")
    assert sorted(nodes, key=lambda name: nodes[name][0]) == list(map(str, order))
    for curve, _ in curves(ax):
        others = set(nodes) - {nearest(nodes, curve[0]), nearest(nodes, curve[2])}
        t = np.linspace(0, 1, 200)[:, None]
        samples = (1 - t) ** 2 * curve[0] + 2 * t * (1 - t) * curve[1] + t**2 * curve[2]
        assert all(np.hypot(*(samples - nodes[name]).T).min() > 6 for name in others)


def test_the_default_layout_of_a_grid_has_no_crossings(ax, rng):
    edges = rng.permutation(list(nx.convert_node_labels_to_integers(nx.grid_2d_graph(4, 4)).edges))
    plot.path(sm.Path(np.zeros(24), edges).solve(), ax=ax)
    nodes = places(ax, list(map(str, range(16))))
    lines = [(set(edge), Path([nodes[str(node)] for node in edge])) for edge in edges.tolist()]
    for (ends, line), (others, other) in itertools.combinations(lines, 2):
        assert ends & others or not line.intersects_path(other, filled=False)


@pytest.mark.parametrize("unit", [1e-6, 1, 1e6])
def test_positions_keep_their_shape_in_any_unit(ax, unit):
    positions = {"s": (5 * unit, 0), (0, 1): (8 * unit, 0), "t": (8 * unit, 4 * unit), "unused": None}
    plot.path(sm.Path(np.zeros(3), NAMED, "s", "t").solve(), positions=positions, ax=ax)
    nodes = places(ax, ["s", "(0, 1)", "t"])
    right, up = nodes["(0, 1)"] - nodes["s"], nodes["t"] - nodes["(0, 1)"]
    assert 40 < right[0] < 200 and [*right, *up] == pytest.approx([right[0], 0, 0, right[0] * 4 / 3])


def test_edges_with_the_same_ends_lie_apart(ax):
    plot.path(sm.Path(np.zeros(12), [(0, 1)] * 12).solve(), ax=ax)
    assert len({round(curve[1, 1], 3) for curve, _ in curves(ax)}) == 12


def test_masked_edges_are_left_out(ax):
    solution = sm.Path(np.stack([SCORES] * 2), EDGES, mask=[[1] * 5, [0, 0, 1, 1, 0]]).solve()
    assert set(drawn_edges(plot.path(solution, item=1, ax=ax), "0123")) == {"02", "23"}
    assert list(solution.to_networkx(item=1)) == [0, 2, 3]


@pytest.mark.parametrize(("n", "labels", "shown"), [(50, None, 50), (51, None, 0), (5, {}, 0), (60, {0: "start"}, 1)])
def test_which_nodes_have_labels(ax, n, labels, shown):
    plot.path(sm.Path(np.zeros(n - 1), list(itertools.pairwise(range(n)))).solve(), labels, ax=ax)
    assert len(ax.texts) == shown and len(curves(ax)) == n - 1


def test_empty_paths_and_graphs(ax):
    assert not plot.path(sm.Path(np.zeros(0), []).solve(), ax=ax).patches
    plot.path(sm.Path(SCORES, EDGES, 1, 1).solve(), ax=ax).figure.canvas.draw()
    assert len({line.get_linewidth() for _, line in curves(ax)}) == 1 and len(curves(ax)) == 5


def test_a_path_under_a_knapsack(ax):
    graph = sm.FactorGraph()
    graph.variable_from([1.0])
    edges = graph.variable_from(SCORES)
    graph.add(sm.Path(edges, EDGES))
    graph.add(sm.Knapsack(edges, [0, 0, 2, 0, 0], 0.8))
    solution = graph.solve()
    weights = nx.get_edge_attributes(solution.to_networkx(), "weight")
    assert weights == pytest.approx({(0, 1): 0.6, (1, 2): 0.6, (0, 2): 0.4, (2, 3): 1})
    assert {".40", ".60"} < {text.get_text() for text in plot.path(solution, ax=ax).texts}


def test_networkx_gets_the_marginals_and_the_best_path():
    graph = pickle.loads(pickle.dumps(SOLUTION)).to_networkx(np.array(list("abcd")))
    assert type(graph) is nx.DiGraph and dict(graph.nodes(data="label")) == dict(enumerate("abcd"))
    assert nx.get_edge_attributes(graph, "weight") == pytest.approx(dict(zip(EDGES[:4], SCORES[:4], strict=True)))
    assert nx.get_edge_attributes(graph, "index") == {edge: index for index, edge in enumerate(EDGES[:4])}
    assert set(sm.Path(SCORES, EDGES).to_networkx().edges) == {(0, 2), (2, 3)}


def test_networkx_keeps_names_and_parallel_edges(tmp_path):
    graph = sm.Path([1.0, 0.0, 1.0], NAMED, "s", "t").to_networkx({"s": "start"})
    assert nx.shortest_path(graph, "s", "t") == ["s", (0, 1), "t"]
    assert dict(graph.nodes(data="label")) == {"s": "start", (0, 1): "(0, 1)", "t": "t"}
    nx.write_graphml(graph, tmp_path / "path.graphml")
    graph = sm.Path([0.25, 0.75], [(7, 10**9)] * 2, 7).solve().to_networkx()
    assert [edge["weight"] for edge in graph[7][10**9].values()] == pytest.approx([0.25, 0.75])


@pytest.mark.parametrize(
    ("draw", "error", "message"),
    [
        (lambda: plot.path(sm.Path(SCORES, EDGES)), TypeError, "solve a Path"),
        (lambda: plot.path(SOLUTION.marginals), TypeError, "knows the edges"),
        (lambda: plot.path(sm.Xor(SCORES).solve()), ValueError, "one Path"),
        (lambda: plot.path(SOLUTION, "abcd"), ValueError, "labels must be a list or a dict"),
        (lambda: plot.path(SOLUTION, ["a", "b", "c"]), ValueError, "labels has no entry for the node 3"),
        (lambda: plot.path(sm.Path(np.zeros(3), NAMED).solve(), list("abc")), ValueError, "must be a dict"),
        (lambda: plot.path(SOLUTION, positions={0: (0, 0)}), ValueError, "no entry for the node 1"),
        (lambda: plot.path(SOLUTION, positions=np.eye(4)), ValueError, "two finite numbers"),
        (lambda: plot.path(SOLUTION, positions=np.full((4, 2), np.nan)), ValueError, "two finite numbers"),
        (lambda: plot.path(SOLUTION, positions=np.ones((4, 2))), ValueError, "in one place"),
        (lambda: plot.path(sm.Path(np.arange(10_001.0), [(0, 1)] * 10_001).solve()), ValueError, "at most 10000"),
        (lambda: SOLUTION.to_networkx(None, ["a"]), ValueError, "only the labels of its nodes"),
    ],
)
def test_bad_input(draw, error, message):
    with pytest.raises(error, match=message):
        draw()
