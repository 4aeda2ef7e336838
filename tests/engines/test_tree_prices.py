"""Lone non-projective trees, whose own solver prices sets of words, against the plain active set."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from support.stress import best_scores
from support.stress.scores import ROUTE_KINDS

import sparsemap as sm


def symmetric(rng, shape):
    scores = 3 * rng.normal(size=shape)
    return scores + scores.swapaxes(1, 2)


KINDS = {
    **ROUTE_KINDS,
    "peaked": lambda rng, shape: 4 * rng.normal(size=shape),
    "steep": lambda rng, shape: 300 * rng.normal(size=shape),
    "symmetric": symmetric,
}


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("single_root", [False, True])
@pytest.mark.parametrize("labels", [(), (3,)])
def test_prices_agree_with_the_active_set(labels, single_root, kind, rng):
    scores = KINDS[kind](rng, (6, 13, 13, *labels))
    tree = sm.DepTree(scores, [13, 13, 13, 9, 7, 5], single_root=single_root, labelled=bool(labels))
    found, expected = tree.solve(), tree.solve(method="active-set")
    assert_allclose(found.marginals, expected.marginals, atol=1e-8)
    assert_allclose(found.value, expected.value, rtol=1e-10)
    # Ties may put the solution at a kink. Zeros do if the root may have more than its uniform share.
    if kind not in ("whole", "symmetric") and (single_root or kind != "zero"):
        grad = rng.normal(size=scores.shape)
        assert_allclose(found.vjp(grad), expected.vjp(grad), atol=1e-7)


def test_more_sets_than_bits(rng):
    """Each of 70 pairs of words would rather be a cycle."""
    scores, words = rng.normal(size=(140, 140)), np.arange(140)
    scores[words, words ^ 1] += 8
    solution = sm.DepTree(scores).solve()
    u = solution.marginals
    assert_allclose(u[words, words ^ 1].reshape(70, 2).sum(1), 1, atol=1e-9)
    assert_allclose(best_scores.tree(scores - u, True) + np.sum(u * u) / 2, solution.value, rtol=1e-10)
