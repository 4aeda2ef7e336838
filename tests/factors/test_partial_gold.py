"""Partial gold, margins and conversions: particular layouts, limits and messages, and random problems."""

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal
from support.cases import enumerating_oracle, ranking
from support.gold_trials import try_partial_factor, try_partial_graph
from support.reference import solve_qp

import sparsemap as sm


@pytest.mark.parametrize(("trial", "count"), [(try_partial_factor, 150), (try_partial_graph, 60)])
def test_random_problems(trial, count):
    assert sum(trial(np.random.default_rng(seed)) for seed in range(count)) > count / 4


def test_full_items_do_not_depend_on_partial_ones(rng):
    scores, lengths = rng.normal(size=(7, 5, 5)).astype(np.float32), [5, 3, 5, 4, 2, 5, 4]
    gold = sm.DepTree(-scores, lengths).argmax()
    gold[np.arange(5) >= np.array(lengths)[:, None]] = -100
    gold[5, 1] = -100  # The search for partial items gives up before it gets here, in one of the two orders.
    for order in (np.arange(7), np.arange(7)[::-1]):
        together = sm.DepTree(scores[order], np.array(lengths)[order]).loss(gold[order], margin=1, reduction="none")
        assert_array_equal(together, [sm.DepTree(scores[i], lengths[i]).loss(gold[i], margin=1) for i in order])


def test_long_items_lose_no_digits_to_single_precision(rng):
    scores = (1000 + rng.normal(size=(3000, 3))).astype(np.float32)
    gold = np.full(3000, -100)
    gold[7] = scores[7].argmin()
    loss = sm.Sequence(scores, np.zeros((3, 3), np.float32)).loss(gold)
    assert_allclose(loss, sm.Xor(scores[7].astype(float)).loss(np.eye(3)[gold[7]]), rtol=1e-6)


@pytest.mark.parametrize("weight", [1e2, 1e4, 1e7])
def test_the_bonus_grows_until_gold_holds(weight):
    loss = sm.Pair([0.0], [5.0], [-weight]).loss([[1, 1]])
    assert loss == sm.Pair([0.0, 0.0], [5.0, 0.0], [-weight, 0.0]).loss([[1, 1], [-100, -100]]) == weight + 0.5


@pytest.mark.parametrize("gold", [[2, -100, -100], [2, 0, 1]])
@pytest.mark.parametrize("shape", [None, (3, 3)])
def test_margins_far_above_the_temperature(rng, gold, shape):
    scores, margin = rng.normal(size=(3, 3)) - [0, 0, 5], rng.random(shape)
    limit = sm.Matching(scores, partial=True).loss(gold, margin=margin, temperature=0)
    assert_allclose(sm.Matching(scores, partial=True).loss(gold, margin=margin, temperature=1e-12), limit)
    assert_allclose(sm.Matching(1e12 * scores, partial=True).loss(gold, margin=1e12 * margin), 1e12 * limit)


@pytest.mark.parametrize("limit", [{"tol": 1e-3}, {"max_iter": 1}])
@pytest.mark.filterwarnings("ignore::sparsemap.ConvergenceWarning")
def test_approximate_losses(rng, limit):
    factor, gold = sm.Alignment(rng.normal(size=(6, 6))), np.full((6, 6), -100)
    gold[4, 1] = 1
    assert factor.loss(gold, **limit) == pytest.approx(factor.loss(gold), abs=1e-2 if "tol" in limit else 3)
    gold[1, 4] = 1
    with pytest.raises(sm.InfeasibleError, match="no structure agrees with gold: Alignment needs that"):
        factor.loss(gold, **limit)


def test_a_vector_factor_along_another_axis(rng):
    scores, margin = rng.normal(size=(4, 3)), rng.random((4, 1))
    gold, allowed = np.array([[1, -100, 0], [0, -100, 1], [-100, 1, 1], [0, 0, 1]]), rng.random((4, 3)) < 0.5
    across, along = sm.Budget(scores, 2, dim=0), sm.Budget(scores.T, 2)
    assert_array_equal(across.is_valid(gold), [True, True, False])
    assert_array_equal(across.nearest(gold), along.nearest(gold.T).T)
    assert_array_equal(across.to_parts(gold), gold == 1)
    assert_array_equal(across.to_compact(across.solve().straight_through()), across.argmax())
    assert across.solve().straight_through(sample=True).shape == (4, 3)
    assert across.loss(allowed=allowed, margin=margin) == along.loss(allowed=allowed.T, margin=margin.T)


def test_vmap_maps_over_allowed_and_over_a_number_as_margin(rng):
    scores, allowed = torch.tensor(rng.normal(size=(2, 5))), torch.tensor([[1, 1, 0, 0, 1], [0, 0, 1, 1, 0]]).bool()
    margins = torch.tensor([0.5, 2.0])
    mapped = torch.vmap(lambda mask, margin: sm.Xor(scores).loss(allowed=mask, margin=margin))(allowed, margins)
    assert_allclose(mapped, [sm.Xor(scores).loss(allowed=a, margin=m) for a, m in zip(allowed, margins, strict=True)])


def test_a_projectivised_word_keeps_its_label():
    tree = sm.DepTree(np.zeros((4, 5, 3)), labelled=True, projective=True)
    heads, labels = tree.nearest(([3, 4, 0, 3], [2, 1, 0, 2])).T
    assert (heads != [3, 4, 0, 3]).sum() == 1
    assert_array_equal(labels, [2, 1, 0, 2])


def test_real_values():
    vertices = np.array([[-100.0, 0, 1], [0, 2, 0], [0, 1, 1], [0, 0, 0]])
    factor = sm.Custom(np.zeros(3), enumerating_oracle(vertices))
    assert factor.loss(vertices[0]) == pytest.approx(10001 / 2)
    factor = sm.Custom(np.zeros(2), enumerating_oracle(vertices[1:, 1:]))
    assert factor.loss([2, -100]) == pytest.approx(2)
    assert not factor.is_valid([3, -100])
    for call in (factor.loss, factor.is_valid):
        with pytest.raises(ValueError, match="the largest values that the structures can have"):
            call([1, -100])
    ranks = [[2, -100, -100], [2, 2, -100], [4, -100, -100], [1.5, -100, 3], [np.nan, -100, 1]]
    assert sm.Ranking(np.zeros((5, 3))).is_valid(ranks).tolist() == [True, False, False, False, False]


def test_known_ranks_in_a_graph_with_slices_and_gaps(rng):
    scores, mask = rng.normal(size=(2, 2, 4)), np.array([True, False, True, True])
    gold = np.array([[[2, 9, -100, -100], [-100, -100, 1, -100]], [[1, -100, 3, 2], [-100, 0, -100, 2]]])
    graph = sm.FactorGraph(batch_dims=1)
    u = graph.variable_from(scores, mask=mask)
    graph.add(sm.Ranking(u, dim=1))
    alone = sm.Ranking(scores[..., mask]).loss(gold[..., mask], margin=0.3, reduction="none").sum(1)
    assert_allclose(graph.loss({u: gold}, margin=0.3, reduction="none"), alone)


def test_known_ranks_beside_another_factor(rng):
    case, gold = ranking(5), np.array([-100, 3, -100, -100, -100, -100])
    for _ in range(10):
        scores, graph = rng.normal(size=6), sm.FactorGraph()
        u = graph.variable_from(scores)
        graph.add(sm.Ranking(u[:5])), graph.add(sm.Linear(u[[0, 5]], [[1, 1]], upper=2.2))
        whole, rows = case.polytope([None]), [(np.eye(6)[[0]] + np.eye(6)[[5]], [2.2])]
        kept = case.vertices[:, 1] == 3
        pinned = whole._replace(vertices=whole.vertices[kept], scores=whole.scores[kept])
        assert_allclose(graph.loss({u: gold}), solve_qp(scores, [whole], rows)[1] - solve_qp(scores, [pinned], rows)[1])


def test_a_graphs_pieces(rng):
    graph = sm.FactorGraph(batch_dims=1)
    scores = rng.normal(size=(2, 3, 4))
    arcs, bits = graph.variable_from(scores), graph.variable_from(rng.normal(size=(2, 2, 2)))
    tree, budget = graph.add(sm.DepTree(arcs, [3, 2])), graph.add(sm.Budget(bits, 1))
    heads, unknown = np.array([[2, -100, 2], [-100, 1, -100]]), np.full((2, 2), -100)
    expected = sm.DepTree(scores, [3, 2]).loss(heads, margin=2.0)
    assert graph.loss({arcs: heads, bits: unknown}, margin={arcs: 2.0}) == pytest.approx(expected)
    assert graph.loss({arcs: heads, arcs[0]: [-100] * 4}, allowed={bits: True}, margin=2) == pytest.approx(expected)
    one = np.array([[1, -100], [-100, -100]])
    assert graph.loss({arcs: heads, bits: one}) == graph.loss({arcs: heads}, allowed={~bits: one != 1})
    nearest = graph.nearest({arcs: heads, bits: np.ones((2, 2))})
    assert nearest[arcs].tolist() == [[2, 0, 2], [0, 1, 0]] and nearest[bits].sum((1, 2)).tolist() == [1, 1]

    hard = graph.solve().straight_through()
    graph.solve_map(exact=True)
    assert_array_equal(tree.to_compact(hard[0]), tree.to_compact(arcs.value))
    assert_array_equal(budget.to_compact(bits.value), hard[1])


def test_a_sample_from_a_graph_follows_its_variables(rng):
    graph = sm.FactorGraph()
    first, second = graph.variable_from([0.0, 9.0]), graph.variable_from([-9.0])
    graph.add(sm.Xor([second, first[::-1]]))
    assert [part.tolist() for part in graph.solve().straight_through(sample=True)] == [[0, 1], [0]]


def tree():
    return sm.DepTree(np.zeros((2, 3, 3)), [3, 2])


def in_graph(call):
    graph = sm.FactorGraph()
    u = graph.variable_from(np.zeros(3))
    graph.add(sm.Xor(u[:2])), graph.add(sm.Xor(u[1:]))
    return call(graph, u)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: tree().loss(), "pass gold, allowed or both"),
        (lambda: tree().loss([[0, 1, 1], [2, 1, -100]]), "batch item 1: .*word 1 is on a cycle.*is_valid.*nearest"),
        (lambda: tree().loss([[0, 0, -100], [0, 1, 0]]), "batch item 0: no structure agrees with gold.*single root"),
        (lambda: tree().loss([[0, 1, 1], [3, -100, 0]]), "batch item 1: no structure agrees"),
        (lambda: tree().loss([[0, 7, -100], [0, 1, 0]]), r"batch item 0: .*scores\[1, 0\] is out of range"),
        (lambda: tree().loss([0, 1, 1], allowed=~np.eye(3, dtype=bool)), r"not allowed: .*scores\[0, 0\]"),
        (lambda: tree().loss(allowed=np.eye(3, dtype=bool)), "batch item 0: no structure agrees with"),
        (lambda: tree().loss(allowed=np.ones((3, 3))), "allowed must be boolean"),
        (lambda: tree().loss(allowed=np.ones(4, bool)), r"allowed has shape \(4,\)"),
        (lambda: tree().loss([0, 1, 1], margin=[1, -1, 1]), r"batch item 0: margin .* not -1 for scores\[0, 1\]"),
        (lambda: tree().loss([0, 1, 1], margin=[1, 1, np.nan]), "margin must be finite"),
        (lambda: tree().loss([0, 1, 1], margin=torch.ones(3, requires_grad=True)), "no gradient .* for margin"),
        (lambda: tree().to_parts([[0, 1, 1], [3, 0, 0]]), "batch item 1: .*out of range"),
        (lambda: tree().to_compact(tree().solve().marginals), "not 0 or 1"),
        (lambda: tree().to_compact(np.ones((3, 3))), "too many or too few"),
        (lambda: tree().to_compact(np.zeros((3, 3))), "too many or too few"),
        (lambda: tree().solve().straight_through(seed=1), "seed needs sample=True"),
        (lambda: sm.Ranking(np.zeros(2)).loss([1, np.nan]), "gold must be finite"),
        (lambda: sm.Or([0, -np.inf, 0]).loss([-100, 1, -100]), r"forbidden: scores\[1\] is -inf"),
        (lambda: sm.Matching(np.zeros((2, 3)), (2, 2), partial=True).loss([2, -100]), "which is padding"),
        (lambda: in_graph(lambda graph, u: graph.loss({u: [1, -100, 0]})), "no structure agrees with gold"),
        (lambda: in_graph(lambda graph, u: graph.loss({u[:2]: [1, 0]})), "an array that holds -100"),
        (lambda: in_graph(lambda graph, u: graph.loss({u: [1, 0, 1]}, margin=np.ones(3))), "must be a dict"),
        (lambda: in_graph(lambda graph, u: graph.loss({u: [1, 0, 1]}, margin={~u: 1})), "no negated variables"),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises(ValueError, match=message):
        call()
