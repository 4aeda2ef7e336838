"""Factors, solutions and modules that hold a graph can be copied and pickled."""

import copy
import pickle

import pytest
import torch
from numpy.testing import assert_array_equal
from support.cases import each_case
from support.layers import (
    custom,
    one_hot_of_best,
    weighted_sum,
)
from torch import nn
from torch.testing import assert_close

import sparsemap as sm

COPIERS = pytest.mark.parametrize(
    "copier", [copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))], ids=["deep", "pickle"]
)


@COPIERS
@each_case()
def test_copies_of_factors_and_solutions(case, copier, rng):
    factor = case.build(*map(torch.tensor, case.draw(rng, (2,))))
    solution = factor.solve()
    assert_array_equal(copier(factor).solve().marginals, solution.marginals)
    assert_array_equal(copier(solution).vjp(solution.marginals), solution.vjp(solution.marginals))


@COPIERS
def test_copies_of_a_custom_factor_and_its_distribution(copier, scores):
    factor = sm.Custom(scores, one_hot_of_best, batch_dims=1)
    assert_close(copier(factor).solve().marginals, custom(scores))
    distribution = copier(factor.solve().distribution())
    assert_close(distribution.expectation(distribution.parts), custom(scores))


class Constrained(nn.Module):
    """Keeps one graph, on a parameter, and solves it in each call."""

    def __init__(self, scores):
        super().__init__()
        self.scores = nn.Parameter(scores)
        self.graph = sm.FactorGraph(batch_dims=1)
        self.arcs = self.graph.variable_from(self.scores)
        self.graph.add(sm.DepTree(self.arcs))
        self.graph.add(sm.Budget(self.arcs, 1, dim=0))

    def forward(self):
        self.graph.solve()
        return self.arcs.value


@COPIERS
def test_the_copy_of_a_module_solves_its_own_graph(scores, copier):
    module = Constrained(scores.clone())
    twin = copier(module)
    for each in (module, twin):
        weighted_sum(each()).backward()
    assert_close(twin.scores.grad, module.scores.grad)
    twin.load_state_dict({"scores": -scores})
    assert_close(twin(), Constrained(-scores)())
    assert_close(module(), Constrained(scores)())
