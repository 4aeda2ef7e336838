"""Changing an input or an output in place never gives a wrong gradient."""

import pytest
import torch
from numpy.testing import assert_array_equal
from support.layers import (
    both_passes,
)
from torch.testing import assert_close

import sparsemap as sm


def test_changing_the_scores_after_the_solve_leaves_the_gradient(layer, scores):
    def overwriting(x):
        inner = x.clone()
        output = layer(inner)
        inner.detach().numpy()[:] = 7  # Autograd cannot see this write.
        return output

    assert_close(both_passes(overwriting, scores), both_passes(layer, scores))


def test_changing_lengths_and_gold_after_the_solve_leaves_the_gradient(scores):
    def overwriting(x, fill):
        lengths, gold = torch.tensor([4, 3, 2]), torch.arange(4)
        factor = sm.DepTree(x, lengths)
        output = factor.solve().marginals + factor.loss(gold)
        fill(lengths), fill(gold)
        return output

    assert_close(*(both_passes(lambda x, f=fill: overwriting(x, f), scores) for fill in (torch.zero_, torch.clone)))


def test_changing_the_marginals_in_place_gives_their_right_gradient(layer, scores):
    assert_close(both_passes(lambda x: layer(x).mul_(3), scores), both_passes(lambda x: 3 * layer(x), scores))


def test_changing_the_marginals_in_place_stops_the_gradient_of_the_value(scores):
    solution = sm.DepTree(scores.requires_grad_()).solve()
    solution.marginals.mul_(3)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        solution.value.sum().backward()


@pytest.mark.parametrize("library", [torch.Tensor.numpy, torch.Tensor.clone])
def test_changing_the_status_leaves_the_face(scores, library):
    solution = sm.DepTree(library(scores)).solve()
    expected = solution.vjp(scores)
    for array in (solution.marginals, solution.value, solution.gap, solution.iterations, solution.converged):
        array[...] = 0
    assert_array_equal(solution.vjp(scores), expected)
