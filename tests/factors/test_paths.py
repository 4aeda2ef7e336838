"""What `Path` and `Alignment` take, beyond the contract of every factor."""

import itertools
import pickle

import networkx as nx
import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal
from support.reference import alignments, graph_paths, grid_edges, in_band
from support.stress.factors import random_dag

import sparsemap as sm

DIAMOND = [(0, 1), (1, 3), (0, 2), (2, 3)]


@pytest.mark.parametrize("seed", range(10))
def test_all_paths_in_order_between_any_ends(seed):
    rng = np.random.default_rng(seed)
    names = rng.permutation(8)
    edges = names[rng.permutation(random_dag(rng, 8, 12, 8))]
    source, target = names[np.sort(rng.integers(0, 8, 2))]
    scores, paths = rng.normal(size=len(edges)), np.array(graph_paths(edges, source, target))
    found, totals = sm.Path(scores, edges, source, target).topk(len(paths) + 1)
    assert_array_equal(found[:-1], paths[np.argsort(-paths @ scores)])
    assert totals[-1] == -np.inf


def test_each_item_has_its_own_ends_and_edges(rng):
    edges, scores = grid_edges(3, 4), rng.normal(size=(4, 17))
    sources, targets, mask = [0, 1, 4, 6], [11, -2, 7, 6], rng.random((4, 17)) < 2
    mask[0, 0] = mask[1, 1] = False
    scores[~mask] = np.nan
    found = sm.Path(torch.tensor(scores), torch.tensor(edges), torch.tensor(sources), targets, mask=mask).solve()
    for item, (source, target) in enumerate(zip(sources, targets, strict=True)):
        paths = np.array([p for p in graph_paths(edges, source, target % 12) if mask[item, p == 1].all()], float)
        expected = sm.Custom(np.nan_to_num(scores[item]), lambda x, paths=paths: paths[np.argmax(paths @ x)]).solve()
        assert_allclose(found.marginals[item], expected.marginals, atol=1e-9)


@pytest.mark.parametrize(
    ("nodes", "ends"),
    [
        (["a", "b", "c", "d"], {"source": "a", "target": "d"}),
        ([(0, 0), (0, 1), (1, 0), (1, 1)], {"source": (0, 0), "target": (1, 1)}),
        ([7, 10**12, 9, 2**53], {"source": 7}),
        ([3, 2, 1, 0], {"source": 3, "target": 0}),
        ([-1, -2, -3, -4], {"source": -1, "target": -4}),
    ],
)
def test_networkx_graphs_with_any_nodes(nodes, ends):
    graph = nx.DiGraph([(nodes[tail], nodes[head]) for tail, head in DIAMOND])
    scores = np.array([1.0 * (nodes[1] in edge) for edge in graph.edges])
    factor = pickle.loads(pickle.dumps(sm.Path(scores, graph, **ends)))
    # The upper path has the share p that maximises 2 p - (p^2 + (1 - p)^2) at temperature 1, and half that at 2.
    assert_allclose(factor.solve(temperature=2).marginals, 0.25 + scores / 2)


def test_named_ends_for_each_item_and_repeated_edges():
    graph = nx.MultiDiGraph([("a", "b"), ("a", "b"), ("b", "c")])
    found = sm.Path(np.zeros((2, 3)), graph, ["a", "b"]).solve().marginals
    assert_allclose(found, [[0.5, 0.5, 1], [0, 0, 1]])


def test_pairs_of_names():
    pairs = [("home", "a"), ("a", "work"), ("home", "work")]
    for edges in (pairs, nx.DiGraph(pairs).edges):
        path = sm.Path(np.zeros((2, 3)), edges, np.array(["home", "a"]), "work")
        assert path.edges == list(edges)
        assert path.argmax()[1].tolist() == [edge == ("a", "work") for edge in edges]


def test_named_nodes_have_default_ends_only_where_there_is_no_doubt():
    pairs = [("park", "work"), ("home", "work"), ("home", "park")]
    assert sm.Path([-1.0, -3.0, -1.0], pairs).argmax().tolist() == [1, 0, 1]
    with pytest.raises(ValueError, match="give the target by name, since 2 nodes"):
        sm.Path(np.zeros(4), [*pairs, ("home", "pub")])
    with pytest.raises(ValueError, match="give the source by name"):
        sm.Path(np.zeros(4), [*pairs, ("pub", "work")])


def test_a_graph_without_edges():
    graph = nx.empty_graph(2, nx.DiGraph)
    assert sm.Path(np.zeros(0), graph, 1).solve().value == 0
    with pytest.raises(sm.InfeasibleError, match="the target 1 cannot be reached"):
        sm.Path(np.zeros(0), graph).solve()


def test_a_tensor_of_edges_inside_a_transform():
    edges, gold = torch.tensor(DIAMOND), torch.tensor([1, 1, 0, 0])
    for given in (lambda: edges, lambda: edges + 0):
        found = torch.func.grad(lambda x, given=given: sm.Path(x, given()).loss(gold))(torch.zeros(4))
        assert_allclose(found, 0.5 - gold)


def test_the_edges_are_copied():
    edges = np.array(DIAMOND, np.int32)
    factor = sm.Path(np.arange(4.0), edges)
    edges[:] = 99
    assert factor.argmax().tolist() == [0, 0, 1, 1]


@pytest.mark.parametrize(
    ("edges", "ends", "message"),
    [
        ([(0, 1), (1, 2), (2, 1), (2, 3)], {}, r"has (1 -> 2 -> 1|2 -> 1 -> 2)$"),
        ([(0, 1), (1, 1), (1, 2), (2, 3)], {}, "has 1 -> 1$"),
        ([(0, 4), (1, 2), (2, 3), (3, 1)], {}, "1 -> 2|3 -> 1"),
        (nx.DiGraph(["ab", "bc", "ca", "cd"]), {}, "'a' -> 'b'"),
        (nx.Graph(DIAMOND), {}, "directed"),
        (DIAMOND, {"source": 1, "target": 2}, "the target 2 cannot be reached from the source 1"),
        (DIAMOND, {"source": [0, 3], "target": 1}, "item 1.*the target 1 cannot be reached from the source 3"),
        (nx.DiGraph(["ab", "ac", "bd", "cd"]), {"source": "b", "target": "c"}, "'c' cannot be reached from .* 'b'"),
        (nx.DiGraph(["ab", "ac", "bd", "cd"]), {"source": "x"}, "the source 'x' is not a node"),
        (DIAMOND, {"target": 4}, "the target 4 is not a node"),
        (DIAMOND, {"target": -5}, "the target -5 is not a node"),
        (DIAMOND, {"source": 0.5}, "the source 0.5 is not a node"),
        (DIAMOND, {"source": np.nan}, "not a node"),
        (DIAMOND, {"source": None}, "the source None is not a node"),
        (DIAMOND, {"source": "home"}, "the source 'home' is not a node"),
        (np.array(DIAMOND) + 1, {}, "the source 0 is not a node"),
        (nx.DiGraph(np.add(DIAMOND, 1).tolist()), {}, "the source 0 is not a node"),
        (nx.DiGraph(["ab", "ac", "bd", "cd"]), {"source": [0, 0]}, "the source 0 is not a node"),
        (nx.DiGraph(["ab", "ac", "bd", "cd"]), {"target": 2}, "the target 2 is not a node"),
        (np.transpose(DIAMOND).tolist(), {}, "transpose"),
        (DIAMOND, {"source": True}, "boolean"),
        (1000 * np.array(DIAMOND), {"target": 1500}, "the target 1500 is not a node"),
        (DIAMOND, {"mask": [True, False, False, True]}, "target 3 cannot be reached .* neither masked"),
        (DIAMOND[:3], {}, "3 edges"),
        (np.transpose(DIAMOND), {}, "transpose"),
        (np.array(DIAMOND) - 1, {}, "numbered from 0"),
        (np.array(DIAMOND, float), {}, "integers"),
    ],
)
def test_a_bad_graph_is_named(edges, ends, message):
    for call in (lambda path: path.solve(), lambda path: path.argmax()):
        with pytest.raises(ValueError, match=message):
            call(sm.Path(np.zeros((2, 4)), edges, **ends))


def test_a_long_cycle_is_cut_short():
    with pytest.raises(ValueError, match=r"^.{,150}\.\.\. -> \d+$"):
        sm.Path(np.zeros(500), [(i, (i + 1) % 500) for i in range(500)])


@pytest.mark.parametrize("steps", ["dtw", "monotonic"])
@pytest.mark.parametrize("band", [0, 1, 2, 10**30])
def test_alignments_in_a_band_of_any_shape(steps, band, rng):
    for n, m in itertools.product([1, 2, 3, 5, 6], [1, 2, 4, 5]):
        scores, paths = rng.normal(size=(n, m)), np.array(alignments(n, m, steps, band))
        factor = sm.Alignment(scores, steps=steps, band=band)
        if not len(paths):
            assert n < m
            assert steps == "monotonic"
            with pytest.raises(sm.InfeasibleError, match="at least as many rows as columns"):
                factor.solve()
            continue
        totals = np.sort(np.tensordot(paths, scores))[::-1]
        assert_allclose(factor.topk(6)[1][: len(paths)], totals[:6])
        u = factor.solve().marginals
        assert_allclose(np.tensordot(paths, scores - u).max(), np.sum((scores - u) * u), atol=1e-9)
        assert not u[paths.sum(0) == 0].any()


@pytest.mark.parametrize("steps", ["dtw", "monotonic"])
def test_a_narrow_band_is_a_ban_outside_each_item_s_own_band(steps, rng):
    scores, rows, cols = 0.3 * rng.normal(size=(3, 50, 40)), [50, 31, 40], [40, 12, 40]
    banned = scores.copy()
    for item, n, m in zip(banned, rows, cols, strict=True):
        item[:n, :m][~in_band(n, m, 2)] = -np.inf
    found, expected = (
        sm.Alignment(scores, (rows, cols), steps=steps, band=2),
        sm.Alignment(banned, (rows, cols), steps=steps),
    )
    gold, grad = sm.Alignment(banned + rng.normal(size=scores.shape), (rows, cols), steps=steps).argmax(), scores[::-1]
    assert_array_equal(found.argmax(), expected.argmax())
    assert_allclose(found.solve().marginals, expected.solve().marginals, atol=1e-8)
    assert_allclose(found.solve().vjp(grad), expected.solve().vjp(grad), atol=1e-7)
    assert_allclose(found.loss(gold, margin=0.5), expected.loss(gold, margin=0.5))
    mixture = found.solve().distribution()
    assert_allclose(mixture.expectation(mixture.parts), expected.solve().marginals, atol=1e-7)


def test_an_alignment_shows_its_options():
    assert repr(sm.Alignment(np.zeros((3, 2)))) == "Alignment(scores of shape (3, 2))"
    found = repr(sm.Alignment(np.zeros((3, 2)), steps="monotonic", band=0))
    assert found == "Alignment(scores of shape (3, 2), steps='monotonic', band=0)"


def test_what_lies_outside_a_band_is_still_checked():
    scores, gold = np.zeros((20, 20)), np.eye(20)
    gold[0, 19] = 1
    with pytest.raises(ValueError, match="within 1 of the diagonal"):
        sm.Alignment(scores, band=1).loss(gold)
    scores[19, 0] = np.nan
    with pytest.raises(ValueError, match=r"scores\[19, 0\] is nan"):
        sm.Alignment(scores, band=1).solve()


@pytest.mark.parametrize("options", [{"steps": "soft"}, {"steps": None}, {"band": -1}, {"band": 1.5}, {"band": True}])
def test_bad_options_of_an_alignment(options):
    with pytest.raises(ValueError, match=f"{next(iter(options))} must be"):
        sm.Alignment(np.zeros((3, 3)), **options)
