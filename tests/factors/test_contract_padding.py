"""For every factor, each item of a padded batch equals its unpadded solve, whatever the padding holds."""

import inspect

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal
from support.cases import CASES, POSITIONS, each_case, pairs, sequence
from support.layers import tensors
from support.padded import PaddedBatch

import sparsemap as sm


def with_fixed_extras(case, *extras):
    """The same factor, with extra scores that broadcast over the batch and the positions."""
    return case._replace(
        name=f"{case.name}-broadcast",
        build=lambda scores, **options: case.build(scores, *extras, **options),
        parts=case.parts[:1],
        padding=POSITIONS,
    )


TRANSITIONS = np.random.default_rng(0).normal(size=(3, 3))
PADDED = [
    *(case for case in CASES if case.padding),
    with_fixed_extras(sequence(3, 3, shared=True), TRANSITIONS[0], TRANSITIONS[1], TRANSITIONS),
    with_fixed_extras(pairs(3), 0.7),
]


def each_marking(where=lambda case: True):
    """Runs a test on the padded cases with `lengths`, and with a `mask` that has gaps where the factor takes one."""
    chosen = [(case, "lengths") for case in PADDED] + [(case, "mask") for case in PADDED if case.padding.gaps]
    return pytest.mark.parametrize(
        ("case", "marking"),
        [pytest.param(case, marking, id=f"{case.name}-{marking}") for case, marking in chosen if where(case)],
    )


@each_case()
def test_a_factor_that_takes_lengths_declares_its_padding(case, rng):
    takes_lengths = "lengths" in inspect.signature(type(case.build(*case.draw(rng)))).parameters
    assert takes_lengths == (case.padding is not None)


@each_marking()
@pytest.mark.parametrize("junk", [np.nan, np.inf, 1e30])
def test_items_equal_their_unpadded_solves(case, marking, junk, rng, method):
    batch = PaddedBatch(case, rng, gaps=marking == "mask")
    items, grads = batch.draw(rng), batch.draw(rng)
    arrays, grad = batch.pad(items, junk), batch.pad(grads, junk)
    alone = [case.build(*item) for item in items]
    solutions = [each.solve(method=method) for each in alone]

    factor = case.build(*arrays, **batch.marked_by(marking))
    solution, gold = factor.solve(method=method), factor.argmax()
    assert_allclose(solution.marginals, batch.pad_one([each.marginals for each in solutions]), atol=1e-10)
    assert_allclose(solution.value, [*(each.value for each in solutions), 0], atol=1e-10)
    products = [each.vjp(own[0]) for each, own in zip(solutions, grads, strict=True)]
    assert_allclose(solution.vjp(grad[0]), batch.pad_one(products), atol=1e-10)
    if len(arrays) > 1:
        extras = [each.extra_marginals for each in solutions]
        assert_allclose(solution.extra_marginals, batch.pad_one(extras, which=-1), atol=1e-10)

    padded = ~batch.masks[0]
    assert_array_equal(gold[padded], case.padding.blank)
    gold[padded] = -100
    losses = [*(each.loss(each.argmax(), margin=1) for each in alone), 0]
    assert_allclose(factor.loss(gold, margin=1, reduction="none"), losses, atol=1e-10)

    inputs = tensors(arrays)
    factor = case.build(*inputs, **batch.marked_by(marking, torch.tensor))
    (factor.loss(torch.tensor(gold)) + factor.solve().value.sum()).backward()
    for tensor in inputs:
        assert tensor.grad.isfinite().all()
        assert not tensor.grad[-1].any()


@each_marking()
def test_gradients_equal_those_of_the_unpadded_items(case, marking, rng, method):
    def gradients(arrays, incoming, **padding):
        inputs = tensors(arrays)
        solution = case.build(*inputs, **padding).solve(method=method)
        outputs, grads = [solution.marginals, solution.value.sum()], [torch.tensor(incoming[0]), None]
        if len(arrays) > 1:
            outputs.append(solution.extra_marginals)
            grads.append(torch.tensor(incoming[-1]))
        return [grad.numpy() for grad in torch.autograd.grad(outputs, inputs, grads)]

    batch = PaddedBatch(case, rng, gaps=marking == "mask")
    items, grads = batch.draw(rng), batch.draw(rng)
    found = gradients(batch.pad(items, np.nan), batch.pad(grads, np.nan), **batch.marked_by(marking))
    for grad, expected in zip(found, batch.pad(list(map(gradients, items, grads)), 0), strict=True):
        assert_allclose(grad, expected, atol=1e-9)


@each_marking(lambda case: case.has_oracle)
def test_listed_structures_leave_the_padding_out(case, marking, rng):
    batch = PaddedBatch(case, rng, gaps=marking == "mask")
    items = batch.draw(rng)
    factor = case.build(*batch.pad(items, np.nan), **batch.marked_by(marking))
    alone, mixture = [case.build(*item) for item in items], factor.solve().distribution()
    assert_allclose(
        mixture.expectation(mixture.parts), batch.pad_one([each.solve().marginals for each in alone]), atol=1e-8
    )
    assert_array_equal(mixture.structures[~batch.masks[0][mixture.batch_index]], case.padding.blank)
    if case.has_topk:
        structures, totals = factor.topk(3)
        assert_allclose(totals, [*(each.topk(3)[1] for each in alone), [0, -np.inf, -np.inf]], atol=1e-10)
        assert_array_equal(structures[:, 0], factor.argmax())


def under_a_knapsack(case, arrays, costs, budget, variable_mask=None, **padding):
    graph = sm.FactorGraph(batch_dims=np.ndim(budget))
    u = graph.variable_from(arrays[0], mask=variable_mask)
    graph.add(case.build(u, *arrays[1:], **padding))
    graph.add(sm.Knapsack(u, costs, budget))
    return graph


@each_marking()
@pytest.mark.parametrize("marked_on", ["factor", "variables"])
def test_padding_in_a_graph_is_off_for_every_factor(case, marking, marked_on, rng, method):
    batch = PaddedBatch(case, rng, gaps=marking == "mask")
    items = batch.draw(rng)
    costs = [rng.random(item[0].shape) for item in items]
    arrays, padded_costs = batch.pad(items, np.nan), batch.pad_one(costs, fill=1)
    real = ~np.isnan(arrays[0])
    stays_whole = marked_on == "variables" and not case.padding.sheds
    if stays_whole:
        whole = batch.pad(items, -np.inf)
        items, costs = [[array[i] for array in whole] for i in range(len(items))], padded_costs[:-1]

    # Each budget lies halfway between the costs of the factor's own solution and of a cheap structure.
    budgets = []
    for (scores, *extras), cost in zip(items, costs, strict=True):
        cheap = case.build(scores - 100 * cost, *extras).solve(temperature=0).marginals
        budgets.append(np.sum(cost * (case.build(scores, *extras).solve().marginals + cheap)) / 2)
    alone = [under_a_knapsack(case, *own).solve(method=method) for own in zip(items, costs, budgets, strict=True)]
    marginals = [each.marginals for each in alone]
    expected = np.array([*marginals, np.zeros(real.shape[1:])]) if stays_whole else batch.pad_one(marginals)

    padding = {"variable_mask": real} if marked_on == "variables" else batch.marked_by(marking)
    solution = under_a_knapsack(case, arrays, padded_costs, [*budgets, 0], **padding).solve(method=method)
    assert_allclose(solution.marginals, expected, atol=1e-6)
    assert_allclose(solution.value, [*(each.value for each in alone), 0], atol=1e-6)
    assert not solution.vjp(np.where(real, 1, np.nan))[~real].any()
