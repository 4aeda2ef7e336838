"""Padding in particular factors. test_contract_padding.py has what holds for all of them."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import sparsemap as sm

TRANSITIONS = np.random.default_rng(0).normal(size=(3, 3))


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
