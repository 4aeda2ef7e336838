"""Small inputs whose answers are derived by hand."""

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal
from support.reference import arcs_of, trees

import sparsemap as sm

INF = np.inf


@pytest.mark.parametrize("projective", [False, True])
def test_root_rule(method, projective):
    scores = [[5, 0], [0, 5]]
    assert_allclose(sm.DepTree(scores, projective=projective).solve(method=method).marginals, 0.5)
    several = sm.DepTree(scores, projective=projective, single_root=False)
    assert_allclose(several.solve(method=method).marginals, np.eye(2))


@pytest.mark.parametrize(
    ("projective", "single_root", "count"), [(False, False, 16), (False, True, 9), (True, False, 12), (True, True, 7)]
)
def test_number_of_trees_over_three_words(projective, single_root, count):
    rewards = np.array([arcs_of(heads) for heads in trees(3, False, False)])
    best = sm.DepTree(rewards, projective=projective, single_root=single_root).argmax()
    assert len(np.unique(best, axis=0)) == len(trees(3, projective, single_root)) == count


@pytest.mark.parametrize(
    ("scores", "budget", "exact", "expected"),
    [
        ([0.9, 0.6, -0.2, 0.1], 2, False, [0.9, 0.6, 0, 0.1]),
        ([0.9, 0.6, -0.2, 0.1], 2, True, [1, 0.75, 0, 0.25]),
        ([0.9, 0.6, -0.2, 0.1], 1, False, [0.65, 0.35, 0, 0]),
        ([1, 0.5, 0.2, -INF], 2, True, [1, 0.65, 0.35, 0]),
        ([1, 0.5, 0.2], 0, False, [0, 0, 0]),
        ([-1, 0.5, 0.2], 3, True, [1, 1, 1]),
        ([-1, 0.5, 2], 10**30, False, [0, 0.5, 1]),
    ],
)
def test_budget(method, scores, budget, exact, expected):
    assert_allclose(sm.Budget(scores, budget, exact).solve(method=method).marginals, expected, atol=1e-12)


def test_matching_mixture(method):
    assert_allclose(sm.Matching([[1, 0], [0, 0]]).solve(method=method).marginals, [[0.75, 0.25], [0.25, 0.75]])


def test_forbidden_part_has_no_gradient(method):
    scores = torch.tensor([1, 0.5, -INF], requires_grad=True)
    marginals = sm.Xor(scores).solve(method=method).marginals
    assert_allclose(marginals.detach(), [0.75, 0.25, 0])
    assert_allclose(torch.autograd.grad(marginals[0], scores)[0], [0.5, -0.5, 0])
    loss = sm.Xor(scores).loss([1, 0, 0], method=method)
    assert loss.item() == pytest.approx(0.0625)
    assert_allclose(torch.autograd.grad(loss, scores)[0], [-0.25, 0.25, 0])


@pytest.mark.parametrize(
    ("margin", "temperature", "expected"), [(0, 0, 0.2), (1, 0, 2.2), (0, 1, 0.613333), (1, 1, 2.541667)]
)
def test_losses_of_a_matching(margin, temperature, expected):
    matching = sm.Matching([[1, 0.8, 0], [0.9, 0.5, 0.1], [0, 0.2, 1]])
    assert matching.loss([0, 1, 2], margin=margin, temperature=temperature) == pytest.approx(expected, abs=1e-6)


def test_transitions_broadcast(rng, method):
    scores, transitions = rng.normal(size=(2, 3, 2)), rng.normal(size=(2, 1, 2, 2))
    for shared in (transitions, transitions[0], transitions[0, 0]):
        once = sm.Sequence(scores, shared).solve(method=method)
        repeated = sm.Sequence(scores, np.broadcast_to(shared, (2, 2, 2, 2))).solve(method=method)
        assert_allclose(once.marginals, repeated.marginals, atol=1e-12)
        assert_allclose(once.extra_marginals.reshape(2, 2, 2), repeated.extra_marginals.sum(1), atol=1e-12)
        assert once.extra_vjp(scores).shape == shared.shape


def test_one_budget_for_each_item_along_any_axis(rng):
    scores, budgets = rng.normal(size=(5, 3)) + 1, np.array([0, 2, 4])
    factor = sm.Budget(scores, budgets, exact=True, dim=0)
    assert_allclose(factor.solve().marginals.sum(0), budgets, atol=1e-12)
    assert_array_equal(factor.argmax(), np.argsort(np.argsort(-scores, axis=0), axis=0) < budgets)
    transposed = sm.Budget(scores.T, budgets, exact=True)
    assert_array_equal(factor.solve().vjp(scores), transposed.solve().vjp(scores.T).T)
    assert factor.loss(factor.argmax()) == transposed.loss(transposed.argmax())


def test_fractional_knapsack():
    # By value for cost, the first item fits whole and then half of the second.
    assert_allclose(sm.Knapsack([3, 4, 1], costs=[1, 2, 1], budget=2).argmax(), [1, 0.5, 0], atol=1e-9)


def test_reprs():
    tree = sm.DepTree([[5.0, 0], [0, 5]], lengths=2)
    assert repr(tree) == (
        "DepTree(scores of shape (2, 2), labelled=False, projective=False, single_root=True, lengths=...)"
    )
    assert repr(tree.solve()) == "Solution(marginals of shape (2, 2), 4 non-zero, converged)"
    assert repr(tree.solve().distribution()) == "Distribution(2 structures of DepTree)"


@pytest.mark.parametrize("fill", [-1e9, -1e15, -1e30])
def test_fills_that_gold_shares_cancel_in_the_loss(fill):
    ranking = sm.Ranking(np.array([0.3, 0.1, fill, fill, fill]))
    assert ranking.loss([4, 5, 3, 2, 1], temperature=0) == pytest.approx(0.2, abs=1e-12)
    # Of two equal scores each gets a half: the penalty falls from 1 / 2 to 1 / 4.
    assert sm.Xor(np.full(2, fill)).loss([1, 0]) == pytest.approx(0.25, abs=1e-12)
    graph = sm.FactorGraph()
    u = graph.variable_from(np.full(3, fill))
    graph.add(sm.Or(u))
    graph.add(sm.AtMostOne(u))
    assert graph.loss({u: [1, 0, 0]}) == pytest.approx(1 / 2 - 1 / 6, abs=1e-8)
    # Gold with a fill that the solution avoids pays for it.
    assert sm.Xor(np.array([fill, 0])).loss([1, 0]) == pytest.approx(-fill)


def test_top_k_sparsemax_of_the_lowest_scores():
    assert sm.sparsemax(np.full(3, np.finfo(float).min), k=2).tolist() == [0.5, 0.5, 0]
