"""Segmentations as flows, and labelled trees with their labels eliminated, against the plain active set."""

from functools import partial

import numpy as np
import pytest
from numpy.testing import assert_allclose
from support.stress import best_scores
from support.stress.scores import ROUTE_KINDS as KINDS

import sparsemap as sm


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("steps", [None, "normal", "flat", "whole", "zero"])
def test_flows(kind, steps, rng):
    scores = KINDS[kind](rng, (2, 70, 3, 3))
    factor = sm.Segments(scores, steps and KINDS[steps](rng, (3, 3)), lengths=[70, 25])
    found, expected = factor.solve(), factor.solve(method="active-set")
    assert_allclose(found.marginals, expected.marginals, atol=1e-7)
    assert_allclose(found.value, expected.value, rtol=1e-11)
    grad = rng.normal(size=scores.shape)
    if kind not in ("whole", "zero") and steps != "whole":  # Ties may put the solution at a kink.
        assert_allclose(found.vjp(grad), expected.vjp(grad), atol=1e-6)
    if kind not in ("whole", "zero") and steps in ("normal", "flat"):
        extra_grad = rng.normal(size=(2, 3, 3))
        assert_allclose(found.extra_marginals, expected.extra_marginals, atol=1e-6)
        assert_allclose(found.vjp(grad, extra_grad), expected.vjp(grad, extra_grad), atol=1e-6)
        assert_allclose(found.extra_vjp(grad, extra_grad), expected.extra_vjp(grad, extra_grad), atol=1e-6)


def test_the_steps_do_not_grow_with_the_face(rng):
    scores, steps = rng.normal(size=(512, 16, 40)), 0.1 * rng.normal(size=(40, 40))
    solution = sm.Segments(scores, steps).solve()
    u = solution.marginals
    assert solution.iterations < 150 < np.count_nonzero(u) - 512
    # No segmentation gains on the solution under the objective's gradient.
    assert_allclose(
        sm.Segments(scores - u, steps).solve(temperature=0).value + np.sum(u * u) / 2, solution.value, 1e-12
    )


def test_a_distribution_mixes_to_the_flow(rng):
    solution = sm.Segments(rng.normal(size=(80, 3, 3)), rng.normal(size=(3, 3))).solve()
    mixture = solution.distribution()
    assert_allclose(mixture.expectation(mixture.parts), solution.marginals, atol=1e-7)


LABELLED = {
    "spans": (partial(sm.SpanTree, labelled=True), []),
    "arcs": (partial(sm.DepTree, labelled=True, projective=True), []),
    "siblings": (lambda x, y, **rest: sm.DepTree(x, labelled=True, projective=True, siblings=y, **rest), [(12,) * 3]),
}


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("name", LABELLED)
def test_label_elimination(kind, name, rng):
    (build, shapes), scores = LABELLED[name], KINDS[kind](rng, (3, 12, 12, 5))
    factor = build(scores, *(0.3 * rng.normal(size=shape) for shape in shapes), lengths=[12, 9, 1])
    found, expected = factor.solve(), factor.solve(method="active-set")
    assert_allclose(found.marginals, expected.marginals, atol=1e-7)
    assert_allclose(found.value, expected.value, rtol=1e-11)
    if kind != "whole":
        grads = [rng.normal(size=shape) for shape in (scores.shape, *((3, *shape) for shape in shapes))]
        assert_allclose(found.vjp(*grads), expected.vjp(*grads), atol=1e-6)
    rough = factor.solve(tol=0.01)
    assert (expected.value - rough.value <= rough.gap + 1e-9).all() and (rough.gap <= 0.02).all()


@pytest.mark.parametrize("bad", [np.nan, np.inf])
@pytest.mark.parametrize("others", [0, -np.inf])
def test_pruning_hides_no_bad_score(bad, others):
    for label in range(9):
        scores = np.zeros((3, 3, 9))
        scores[0, 1] = others
        scores[0, 1, label] = bad
        with pytest.raises(ValueError, match=rf"scores\[0, 1, {label}\] is {bad}"):
            sm.SpanTree(scores, labelled=True).solve()


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("n_labels", [8, 13, 32, 35, 70])
def test_pruning_keeps_every_label_that_a_loss_uses(n_labels, dtype, rng):
    tree = sm.SpanTree(rng.normal(size=(4, 4, 4, n_labels)).astype(dtype), labelled=True)
    gold = tree.topk(2)[0][:, 1]
    for options in ({"margin": 1.5}, {"temperature": 2.5}):
        assert_allclose(tree.loss(gold, **options), tree.loss(gold, method="active-set", **options), rtol=1e-6)


def test_a_long_span_tree_is_optimal_despite_its_shortlist(rng):
    scores = rng.normal(size=(64, 64, 3))
    solution = sm.SpanTree(scores, labelled=True).solve()
    u = solution.marginals
    assert_allclose(best_scores.span_tree((scores - u).max(-1)) + np.sum(u * u) / 2, solution.value, 1e-12)
