"""Graphs of nothing but pairs, where those that stay off are dropped before the solve."""

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose
from support.reference import Polytope, solve_qp

import sparsemap as sm

N = 9
LEFT, RIGHT = np.triu_indices(N, 1)
CORNERS = np.array([[0, 0], [0, 1], [1, 0], [1, 1]])


def all_pairs(scores, weights):
    graph = sm.FactorGraph()
    u = graph.variable_from(scores)
    graph.add(sm.Pair(u[LEFT], u[RIGHT], weights))
    return graph, u


@pytest.mark.parametrize("margin", [0, 0.7])
@pytest.mark.parametrize("strength", [0, 0.05, 0.5])
@pytest.mark.parametrize("mean", [-5, -0.5, 0.3])
def test_the_loss_and_its_gradients_match_a_general_solver(rng, mean, strength, margin):
    for _ in range(3):
        scores, weights = mean + rng.normal(size=N), strength * rng.normal(size=len(LEFT))
        gold = rng.random(N) < 0.3
        pairs = zip(LEFT, RIGHT, weights, strict=True)
        polytopes = [Polytope(np.array([i, j]), CORNERS, np.array([0, 0, 0, w])) for i, j, w in pairs]
        best, value = solve_qp(scores + margin * ~gold, polytopes, temperature=2)
        inputs = [torch.tensor(array, requires_grad=True) for array in (scores, weights)]
        graph, u = all_pairs(*inputs)
        loss = graph.loss({u: gold}, margin=margin, temperature=2)
        both = np.where(weights < 0, np.maximum(best[LEFT] + best[RIGHT] - 1, 0), np.minimum(best[LEFT], best[RIGHT]))
        gold_both = gold[LEFT] & gold[RIGHT]
        assert loss.item() == pytest.approx(value - (scores - 1) @ gold - weights @ gold_both, abs=1e-6)
        for found, expected in zip(torch.autograd.grad(loss, inputs), (best - gold, both - gold_both), strict=True):
            assert_allclose(found, expected, atol=1e-5)


def test_pairs_can_switch_on_variables_with_low_scores():
    """Together the two gain 2.4 - 2 for each unit of mass, against the penalty's slope of 2 u."""
    scores, weights = np.full(N, -1.0), np.full(len(LEFT), -0.1)
    weights[0] = 2.4
    graph, _ = all_pairs(scores, weights)
    assert_allclose(graph.solve().marginals, [0.2, 0.2, *[0] * (N - 2)], atol=1e-9)


def test_a_pair_that_stays_off_hides_no_error():
    scores, weights = np.full(N, -9.0), np.zeros(len(LEFT))
    weights[0] = -np.inf
    graph, u = all_pairs(scores, weights)
    with pytest.raises(ValueError, match="-inf"):
        graph.loss({u: np.arange(N) < 2})
    for spoilt in (scores, weights):
        spoilt[3] = np.nan
        with pytest.raises(ValueError, match="nan"):
            all_pairs(scores, weights)[0].solve()
        spoilt[3] = 0
