"""Projective trees and span trees that are long enough to be solved as flows through their charts."""

from functools import partial

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose
from support.stress import best_scores
from support.stress.scores import ROUTE_KINDS as KINDS

import sparsemap as sm

# How each is built, its best score, and the fewest words that go straight to a flow.
TREES = {
    "spans": (sm.SpanTree, best_scores.span_tree, 29),
    "one-root": (partial(sm.DepTree, projective=True), partial(best_scores.projective_tree, single_root=True), 56),
    "many-roots": (
        partial(sm.DepTree, projective=True, single_root=False),
        partial(best_scores.projective_tree, single_root=False),
        56,
    ),
}


@pytest.mark.parametrize("kind", [kind for kind in KINDS if kind != "zero"])
@pytest.mark.parametrize("name", TREES)
def test_flows_agree_with_the_active_set(name, kind, rng):
    build, _, n = TREES[name]
    scores = KINDS[kind](rng, (2, n + 3, n + 3))
    if name == "spans":  # Every tree has these.
        scores[:, 0, -1] = scores[:, 0, n - 1] = scores[:, range(n + 3), range(n + 3)] = 0
    factor = build(scores, lengths=[n + 3, n])
    found, expected = factor.solve(), factor.solve(method="active-set")
    assert_allclose(found.marginals, expected.marginals, atol=1e-8)
    assert_allclose(found.value, expected.value, rtol=1e-11)
    if kind != "whole":  # Ties may put the solution at a kink.
        grad = rng.normal(size=scores.shape)
        assert_allclose(found.vjp(grad), expected.vjp(grad), atol=1e-7)
        assert_allclose(found.vjp(1e-200 * grad) * 1e200, expected.vjp(grad), atol=1e-7)
    rough = factor.solve(tol=0.01)
    assert (expected.value - rough.value <= rough.gap + 1e-9).all() and (rough.gap <= 0.01).all()


@pytest.mark.parametrize("deviation", [0, 1e-6, 0.003, 0.03])
@pytest.mark.parametrize("name", ["spans", "one-root"])
def test_flat_scores_take_few_oracle_calls(name, deviation, rng):
    """An iteration is one call. The active set alone needs many thousands, which looks like a hang."""
    (build, best_score, _), scores = TREES[name], deviation * rng.normal(size=(80, 80))
    solution = build(scores).solve()
    u = solution.marginals
    assert solution.iterations < 1000
    assert_allclose(best_score(scores - u) + np.sum(u * u) / 2, solution.value, atol=1e-10)
    if deviation == 0:  # Stars mix to uniform arcs, and zigzags to uniform spans.
        uniform = np.full((80, 80), 1 / 80)
        if name == "spans":
            uniform = np.triu(np.full((80, 80), 2 / 81), 1) + np.eye(80)
            uniform[0, -1] = 1
        assert_allclose(u, uniform, atol=1e-10)


def test_tied_splits_without_flow_belong_to_the_face():
    """Each block of three words is in doubt between two equal spans. Two trees mix to that, but ten blocks can move."""
    scores = np.zeros((30, 30))
    for first in range(0, 30, 3):
        scores[first, first + 2] = scores[0, first + 2] = 10
    grad, expected = np.zeros((2, 30, 30))
    for first in range(0, 30, 3):
        grad[first, first + 1] = first + 1
        expected[first, first + 1], expected[first + 1, first + 2] = (first + 1) / 2, -(first + 1) / 2
    assert_allclose(sm.SpanTree(scores).solve().vjp(grad), expected, atol=1e-9)


@pytest.mark.parametrize("name", TREES)
def test_labelled_flows(name, rng):
    build, _, n = TREES[name]
    scores, grad = rng.normal(size=(2, n, n, 3))
    found, expected = (build(scores, labelled=True).solve(method=method) for method in ("auto", "active-set"))
    assert_allclose(found.marginals, expected.marginals, atol=1e-7)
    assert_allclose(found.vjp(grad), expected.vjp(grad), atol=1e-6)


def test_a_short_flat_sentence_moves_on_to_a_flow_and_its_loss_has_second_derivatives(rng):
    scores, grad = torch.tensor(0.01 * rng.normal(size=(34, 34)), requires_grad=True), torch.randn(34, 34).double()
    tree = sm.DepTree(scores, projective=True)
    (first,) = torch.autograd.grad(tree.loss(torch.arange(34)), scores, create_graph=True)
    expected = tree.solve(method="active-set")
    assert 5 * tree.solve().iterations < expected.iterations
    assert_allclose(*(torch.autograd.grad(each, scores, grad)[0] for each in (first, expected.marginals)), atol=1e-7)


def test_a_gradient_that_is_not_finite_stays_so(rng):
    solution = sm.SpanTree(rng.normal(size=(30, 30))).solve()
    assert np.isnan(solution.vjp(np.full((30, 30), np.nan))).any()
    assert not solution.vjp(np.zeros((30, 30))).any()


def test_the_derivative_on_a_large_tied_face_is_its_projection(rng):
    """The active set's vertices are nearly dependent here."""
    words, heads = np.indices((45, 45))
    scores = 3.0 * (words // 5 == heads // 5) - 3 * (words == heads)
    solution = sm.DepTree(scores, projective=True).solve(temperature=0.01, method="active-set")
    found = 0.01 * solution.vjp(rng.normal(size=scores.shape))
    assert np.abs(found).max() > 1
    assert_allclose(0.01 * solution.vjp(found), found, atol=1e-8)
