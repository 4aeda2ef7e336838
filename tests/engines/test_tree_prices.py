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


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("n_labels", [1, 3, 8, 13])
def test_losses_with_the_root_in_its_own_column(n_labels, dtype, rng):
    scores = 2 * rng.normal(size=(5, 9, 10, n_labels))
    mask = np.arange(9) != np.array([9, 8, 4, 0, 9])[:, None]
    gold = sm.DepTree(rng.normal(size=scores.shape), mask=mask, labelled=True).argmax()
    tree = sm.DepTree(scores.astype(dtype), mask=mask, labelled=True)
    for options in ({}, {"margin": 2.5}, {"temperature": 0.3, "margin": 0.5}, {"temperature": 7.0}):
        found, expected = (tree.loss(gold, reduction="none", method=m, **options) for m in ("auto", "active-set"))
        assert_allclose(found, expected, rtol=1e-6)


@pytest.mark.parametrize("bad", [np.nan, np.inf])
@pytest.mark.parametrize("others", [0, -np.inf])
@pytest.mark.parametrize("n_labels", [1, 3, 9])
def test_the_bounds_hide_no_bad_score(n_labels, bad, others):
    for label in range(n_labels):
        scores = np.zeros((3, 3, n_labels), np.float32)
        scores[0, 1] = others
        scores[0, 1, label] = bad
        with pytest.raises(ValueError, match=rf"scores\[0, 1, {label}\] is {bad}"):
            sm.DepTree(scores, labelled=True).solve()


def test_a_trace_of_flow_hides_no_path_from_the_search_for_sets():
    """Here a word lacks only a rounding error of its unit. The search for violated sets must still end."""
    heads = [
        [9, 25], [14], [14], [18, 19, 22, 28], [1, 5, 10, 12, 15, 22, 29], [11], [27], [2, 3, 4, 18, 19, 23, 24], [21],
        [10], [1], [29], [14], [13, 14, 15], [4, 7, 13], [6, 22], [4, 8, 14, 29], [22], [6, 14, 17, 19, 21],
        [4, 5, 6, 7, 17, 18, 22], [7], [15, 24], [2, 4, 11], [2, 4, 5, 6, 16, 21, 23, 25, 29], [14, 18], [17, 21], [23],
        [22, 23, 28], [0, 2, 5, 6, 7, 8, 14, 15, 17, 19, 20, 22, 24, 29], [9],
    ]  # fmt: skip
    scores = np.array([np.where(np.isin(np.arange(30), own), 0, -np.inf) for own in heads])
    # A limit on the steps chooses dual Newton, and keeps the active set from taking over.
    solution = sm.DepTree(scores).solve(max_iter=50)
    u, mixture = solution.marginals, solution.distribution()
    assert solution.converged
    assert_allclose(np.tensordot(mixture.probabilities, mixture.parts, 1), u, atol=1e-9)
    assert_allclose(best_scores.tree(scores - u, True), -np.sum(u * u), atol=1e-9)
