"""Trees, matchings and factor graphs as networkx graphs."""

from pathlib import Path

import networkx as nx
import numpy as np
import pytest
import torch
from support.reference import arcs_of

import sparsemap as sm


def weights_of(graph):
    return {(one, other): weight for one, other, weight in graph.edges(data="weight")}


def labels_of(graph):
    return dict(graph.nodes(data="label"))


@pytest.mark.parametrize("layout", ["square", "root column"])
@pytest.mark.parametrize("library", [np.asarray, lambda scores: torch.tensor(scores, requires_grad=True)])
def test_arcs_lead_from_head_to_dependent(layout, library):
    # The scores are a mixture of two trees, which is then its own projection.
    scores = 0.75 * np.array(arcs_of((2, 0, 2), layout=layout)) + 0.25 * np.array(arcs_of((2, 0, 1), layout=layout))
    tree = sm.DepTree(library(scores))
    graph = tree.solve().to_networkx(["a", "b", "a"])
    assert weights_of(graph) == pytest.approx({(2, 1): 1, (0, 2): 1, (2, 3): 0.75, (1, 3): 0.25})
    assert labels_of(graph) == {0: "root", 1: "a", 2: "b", 3: "a"}
    assert weights_of(tree.to_networkx()) == {(2, 1): 1, (0, 2): 1, (2, 3): 1}


@pytest.mark.parametrize("words", [["a", "c"], ["a", "pad", "c"]])
def test_padding_words_are_left_out(words):
    scores = np.zeros((2, 2, 3, 3))
    scores[..., 2, 0] = 5
    mask = np.ones((2, 2, 3), bool)
    mask[1, 0, 1] = False
    tree = sm.DepTree(scores, mask=mask)
    for graph in (tree.solve().to_networkx(words, item=(1, 0)), tree.to_networkx(words, item=(-1, 0))):
        assert labels_of(graph) == {0: "root", 1: "a", 3: "c"}
        assert weights_of(graph) == pytest.approx({(0, 1): 1, (1, 3): 1})


def test_the_best_tree_is_the_one_that_networkx_finds(rng):
    scores = rng.normal(size=(7, 8))
    complete = nx.DiGraph()
    complete.add_weighted_edges_from((h, d + 1, scores[d, h]) for d, h in np.ndindex(7, 8) if h != d + 1)
    best = sm.DepTree(scores, single_root=False).to_networkx()
    assert set(best.edges) == set(nx.maximum_spanning_arborescence(complete).edges)


def test_a_matching_keeps_unmatched_columns_but_not_padding():
    scores = np.zeros((2, 3, 4))
    scores[1, 0, 0], scores[1, :, 2] = 1, -9
    matching = sm.Matching(scores, lengths=([3, 2], torch.tensor([4, 3])))
    graph = matching.solve().to_networkx(["a", "b"], ["x", "y", "z"], item=1)
    rows, columns = [("row", i) for i in range(2)], [("column", j) for j in range(3)]
    assert labels_of(graph) == dict(zip(rows + columns, "abxyz", strict=True))
    assert [side for _, side in graph.nodes(data="bipartite")] == [0, 0, 1, 1, 1]
    found = nx.bipartite.biadjacency_matrix(graph, rows, columns).toarray()
    np.testing.assert_allclose(found, [[0.75, 0.25, 0], [0.25, 0.75, 0]], atol=1e-9)
    assert set(matching.to_networkx(item=1).edges) == set(zip(rows, columns[:2], strict=True))


def test_a_labelled_arc_lists_its_relations():
    scores = np.zeros((2, 2, 3))
    scores[0, 0, 0], scores[1, 0, 1:] = 1, (0.75, 0.25)
    tree, relations = sm.DepTree(scores, labelled=True), ["top", "obj", "obl"]
    arc = tree.solve().to_networkx(None, relations).edges[1, 2]
    assert arc == pytest.approx({"weight": 1, "relation": "obj", "weight:obj": 0.75, "weight:obl": 0.25})
    assert tree.to_networkx(None, relations).edges[1, 2] == {"weight": 1, "relation": "obj", "weight:obj": 1}


@pytest.mark.parametrize(
    "labels", [None, ["a", "b"], list(np.array(["a", "b"])), list(torch.arange(2)), [None, Path("b")]]
)
def test_every_graph_survives_graphml(rng, tmp_path, labels):
    scores, graph = rng.normal(0, 0.1, (2, 2, 2)).astype(np.float32), sm.FactorGraph()
    u = graph.variable_from(scores[0, 0])
    graph.add(sm.Imply([u[0], ~u[1]]))
    graph.solve()
    for exported in (
        sm.DepTree(scores, labelled=True).solve().to_networkx(labels, labels),
        sm.DepTree(scores, labelled=True).to_networkx(labels, labels),
        sm.DepTree(scores[0]).solve().to_networkx(labels),
        sm.Matching(scores[0]).solve().to_networkx(labels, labels),
        graph.to_networkx(labels and [labels]),
    ):
        nx.write_graphml(exported, tmp_path / "graph.xml")
        read, expected = nx.read_graphml(tmp_path / "graph.xml"), nx.relabel_nodes(exported, str)
        assert dict(read.nodes) == dict(expected.nodes)
        assert read.adj == expected.adj


def test_the_tree_of_a_graph_is_read_through_its_variables():
    graph = sm.FactorGraph(batch_dims=1)
    graph.variable(2)
    heads_first = graph.variable_from(5 * np.array([arcs_of((0, 1, 2))] * 2).transpose(0, 2, 1))
    graph.add(sm.DepTree(heads_first.T, lengths=[3, 2]))
    graph.add(sm.Budget(heads_first, 3))
    assert weights_of(graph.solve().to_networkx(item=1)) == pytest.approx({(0, 1): 1, (1, 2): 1})


def test_a_factor_graph_has_a_node_for_each_slice_and_pair():
    graph = sm.FactorGraph()
    u, v = graph.variable_from([[1.0, 0.5], [0.0, 3.0]]), graph.variable()
    graph.add(sm.Xor(u, dim=1))
    graph.add(sm.Pair(u[:, 0], ~v, 0.0))
    assert not nx.get_node_attributes(graph.to_networkx(), "value")
    graph.solve()
    network = graph.to_networkx(["tag", "flag"])
    labels = labels_of(network)
    scopes = [
        (labels[node], ["~" * edge["negated"] + labels[variable] for variable, edge in network[node].items()])
        for node in network
        if node[0] == "factor"
    ]
    assert scopes == [
        ("Xor", ["tag[0, 0]", "tag[0, 1]"]),
        ("Xor", ["tag[1, 0]", "tag[1, 1]"]),
        ("Pair", ["tag[0, 0]", "~flag"]),
        ("Pair", ["tag[1, 0]", "~flag"]),
    ]
    assert list(nx.get_node_attributes(network, "value").values()) == pytest.approx([0.75, 0.25, 0, 1, 0])


def test_a_batched_factor_graph_shows_the_chosen_values():
    graph = sm.FactorGraph(batch_dims=1)
    graph.add(sm.Xor(graph.variable_from([[0.0, 0.0], [1.0, 0.5]])))
    with pytest.raises(ValueError, match="not been solved"):
        graph.to_networkx(item=1)
    graph.solve()
    assert graph.to_networkx([["a", "b"]], item=1).nodes["variable", 0, 1] == {
        "label": "b",
        "bipartite": 0,
        "value": 0.25,
    }
    assert "value" not in graph.to_networkx().nodes["variable", 0, 1]


@pytest.mark.parametrize(
    ("words", "item", "message"),
    [
        (None, None, "choose one of its items"),
        (None, 2, "not an index"),
        (None, (0, 0), "not an index"),
        (["a", "b"], 0, "expected 3 words, not 2"),
        ("abc", 0, "not one string"),
    ],
)
def test_bad_arguments(words, item, message):
    with pytest.raises(ValueError, match=message):
        sm.DepTree(np.zeros((2, 3, 3))).solve().to_networkx(words, item=item)


def test_other_factors_do_not_convert():
    with pytest.raises(ValueError, match="one DepTree or Matching"):
        sm.Xor([1.0, 2.0]).solve().to_networkx()
