"""Each item of a padded batch equals its unpadded solve, whatever the padding holds."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal
from support.cases import VECTOR_RULES

import sparsemap as sm

N = 5
TRANSITIONS = np.random.default_rng(0).normal(size=(3, 3))


class Padded(NamedTuple):
    build: Callable
    shape: tuple
    index: Callable  # from the real positions to the index of an item's real scores


def vector(name):
    return Padded(VECTOR_RULES[name][0], (N,), np.ix_)


def square(kept):
    return np.ix_(kept, kept)


def both_sides(scores, partial=False, **padding):
    return sm.Matching(scores, partial=partial, **{name: (value, value) for name, value in padding.items()})


KINDS = {
    "tree": Padded(sm.DepTree, (N, N), square),
    "projective": Padded(lambda x, **padding: sm.DepTree(x, projective=True, **padding), (N, N), square),
    "root column": Padded(sm.DepTree, (N, N + 1), lambda kept: np.ix_(kept, np.append(0, kept + 1))),
    "matching": Padded(both_sides, (N, N), square),
    "partial matching": Padded(lambda x, **padding: both_sides(x, True, **padding), (N, N), square),
    "sequence": Padded(
        lambda x, **padding: sm.Sequence(x, TRANSITIONS, start=TRANSITIONS[0], end=TRANSITIONS[1], **padding),
        (N, 3),
        np.ix_,
    ),
    "pair": Padded(lambda x, **padding: sm.Pair(x[..., 0], x[..., 1], 0.7, **padding), (N, 2), np.ix_),
    **{name: vector(name) for name in VECTOR_RULES if name not in ("linear", "budget-exact")},
}
PREFIXES = np.arange(N) < np.array([5, 2, 1, 0])[:, None]
HOLES = np.array([[0, 1, 1, 0, 1], [0, 0, 1, 1, 1], [0, 0, 0, 1, 0], [0, 0, 0, 0, 0]], bool)


@pytest.mark.parametrize("kind", KINDS.values(), ids=KINDS)
@pytest.mark.parametrize("padding", [{"lengths": PREFIXES.sum(1)}, {"mask": HOLES}], ids=["lengths", "mask"])
@pytest.mark.parametrize("junk", [np.nan, np.inf, 1e30])
def test_items_equal_their_unpadded_solves(kind, padding, junk, rng, method):
    kept = [np.flatnonzero(row) for row in padding.get("mask", PREFIXES)]
    scores, grad = np.full((2, 4, *kind.shape), junk)
    expected, expected_grad, losses = *np.zeros((2, *scores.shape)), np.zeros(4)
    for item, index in enumerate(map(kind.index, kept[:3])):
        scores[item][index], grad[item][index] = rng.normal(size=(2, *scores[item][index].shape))
        alone = kind.build(scores[item][index])
        solution = alone.solve(method=method)
        expected[item][index], expected_grad[item][index] = solution.marginals, solution.vjp(grad[item][index])
        losses[item] = alone.loss(alone.argmax(), margin=1)

    factor = kind.build(scores, **padding)
    solution, gold = factor.solve(method=method), factor.argmax()
    assert_allclose(solution.marginals, expected, atol=1e-10)
    assert_allclose(solution.vjp(grad), expected_grad, atol=1e-10)
    padded = ~padding.get("mask", PREFIXES)
    assert_array_equal(gold[padded], -1 if isinstance(factor, sm.Matching) else 0)
    gold[padded] = -100
    assert_allclose(factor.loss(gold, margin=1, reduction="none"), losses, atol=1e-10)

    tensor = torch.tensor(scores, requires_grad=True)
    factor = kind.build(tensor, **{name: torch.tensor(value) for name, value in padding.items()})
    (factor.loss(torch.tensor(gold)) + factor.solve().value.sum()).backward()
    assert tensor.grad.isfinite().all()
    assert not tensor.grad[3].any()


def test_each_matching_fills_its_own_shorter_side(rng):
    rows, cols = np.array([2, 4, 3, 0]), np.array([4, 2, 3, 2])
    marginals = sm.Matching(rng.normal(size=(4, 4, 4)), lengths=(rows, cols)).solve().marginals
    assert_allclose(marginals.sum((1, 2)), np.minimum(rows, cols))


def test_transitions_in_the_padding_are_ignored(rng, method):
    scores, transitions = rng.normal(size=(5, 2)), rng.normal(size=(4, 2, 2))
    transitions[[0, 3]] = np.nan
    solution = sm.Sequence(scores, transitions, mask=[1, 0, 1, 1, 0]).solve(method=method)
    expected = sm.Sequence(scores[[0, 2, 3]], transitions[1:3]).solve(method=method)
    assert_allclose(solution.marginals[[0, 2, 3]], expected.marginals)
    assert_allclose(solution.extra_marginals, np.pad(expected.extra_marginals, ((1, 1), (0, 0), (0, 0))))


def test_messages_count_the_padding():
    with pytest.raises(ValueError, match="head of word 3"):
        sm.DepTree(np.zeros((3, 3)), mask=[1, 0, 1]).loss([0, 0, 2])
    with pytest.raises(ValueError, match="position 2"):
        sm.Sequence(np.zeros((3, 3)), TRANSITIONS, mask=[1, 0, 1]).loss([0, 0, 9])


def test_gold_may_not_point_into_the_padding():
    with pytest.raises(ValueError, match="real column"):
        sm.Matching(np.zeros((2, 3)), lengths=(2, 2), partial=True).loss([0, 2])
    with pytest.raises(ValueError, match="head of word 2"):
        sm.DepTree(np.zeros((3, 3)), lengths=2).loss([0, 3, -100])


@pytest.mark.parametrize(
    "factor",
    [
        sm.DepTree(np.zeros((2, 0, 0))),
        sm.DepTree(np.zeros((2, 0, 1))),
        sm.Matching(np.zeros((2, 3, 0))),
        sm.Sequence(np.zeros((2, 0, 3)), TRANSITIONS),
        sm.Budget(np.zeros((2, 0)), 1),
    ],
)
def test_items_with_no_parts(factor):
    assert_array_equal(factor.solve().value, [0, 0])
    assert factor.loss(factor.argmax()) == 0


@pytest.mark.parametrize("junk", [1, -100])
@pytest.mark.parametrize("kind", [sm.Alignment, sm.Matching])
def test_dense_gold_in_padded_columns_is_ignored(kind, junk):
    graph = sm.FactorGraph()
    u = graph.variable_from(np.zeros((1, 2)))
    graph.add(kind(u, (1, 1)))
    assert graph.loss({u: [[1, junk]]}) == 0


def test_labelled_gold_may_be_a_pair_in_a_graph(rng):
    scores, heads, labels = rng.normal(size=(2, 2, 2, 3)), np.array([[0, 1], [2, 0]]), np.array([[1, 2], [0, 0]])
    graph = sm.FactorGraph(batch_dims=1)
    u = graph.variable_from(scores)
    graph.add(sm.DepTree(u, labelled=True))
    assert graph.loss({u: (heads, labels)}) == sm.DepTree(scores, labelled=True).loss(np.stack([heads, labels], -1))


def test_a_list_of_lengths_is_not_taken_for_rows_and_columns():
    with pytest.raises(ValueError, match="tuple of two"):
        sm.Matching(np.zeros((2, 3, 4)), lengths=[3, 2])
