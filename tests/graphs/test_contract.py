"""Every factor in graphs beside other factors, against the local polytope written out."""

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose
from support.cases import each_case
from support.layers import tensors
from support.neighbours import NEIGHBOURS, beside
from support.reference import solve_lp, solve_qp

pytestmark = [each_case(), pytest.mark.parametrize("neighbours", NEIGHBOURS.values(), ids=NEIGHBOURS)]


def test_solution_matches_clarabel(case, neighbours, rng):
    problem, _, _ = beside(case, neighbours, rng)
    marginals, value = solve_qp(*problem.written_out(), temperature=0.8)
    for method in ("auto", "active-set"):
        solution = problem.build()[0].solve(method=method, temperature=0.8)
        assert_allclose(solution.marginals, marginals, atol=1e-6)
        assert_allclose(solution.value, value, atol=1e-7)


def test_gradients_match_differences(case, neighbours, rng, method):
    problem, _, _ = beside(case, neighbours, rng)

    def solve(*inputs):
        solution = problem.build(inputs)[0].solve(method=method, temperature=1.3, tol=1e-13)
        return torch.cat(
            [x.flatten() for x in (solution.marginals, solution.value, *solution.extra_marginals.values())]
        )

    inputs = tensors(problem.arrays)
    steps = [torch.tensor(1e-6 * rng.normal(size=array.shape)) for array in problem.arrays]
    outputs = solve(*inputs)
    weights = torch.tensor(rng.normal(size=len(outputs)))
    change = sum(
        (grad * step).sum() for grad, step in zip(torch.autograd.grad(outputs, inputs, weights), steps, strict=True)
    )
    with torch.no_grad():
        ahead, behind = (solve(*(x + sign * step for x, step in zip(inputs, steps, strict=True))) for sign in (1, -1))
    assert_allclose(change / 1e-6, weights @ (ahead - behind) / 2e-6, atol=1e-5)


def test_loss_matches_its_definition(case, neighbours, rng):
    problem, gold, _ = beside(case, neighbours, rng)
    (scores, *constraints), (_, (gold_score,)) = problem.written_out(), problem.assignments(gold[None])
    costs = 0.7 * (1 - gold)
    marginals, best = solve_qp(scores + costs, *constraints, temperature=2)
    inputs = tensors(problem.arrays)
    graph, u = problem.build(inputs)
    loss = graph.loss({u: gold}, margin=0.7, temperature=2)
    assert_allclose(loss.item(), best - (gold_score + costs @ gold - gold @ gold), atol=1e-7)
    assert_allclose(torch.autograd.grad(loss, inputs[0])[0], marginals - gold, atol=1e-6)


def test_map_matches_a_linear_program_and_enumeration(case, neighbours, rng):
    problem, _, candidates = beside(case, neighbours, rng)
    graph, u = problem.build()
    assert_allclose(graph.solve_map().value, solve_lp(*problem.written_out()), atol=1e-7)
    if not np.isin(candidates, (0, 1)).all():
        with pytest.raises(ValueError, match=r"\[0, 1\]|no 0/1 assignment"):
            graph.solve_map(exact=True)
        return
    _, totals = problem.assignments(candidates)
    best = graph.solve_map(exact=True)
    assert best.integral
    assert_allclose([best.value, totals[(candidates == u.value).all(1)][0]], totals.max(), atol=1e-9)


def test_partial_loss_matches_its_definition(case, neighbours, rng):
    problem, witness, candidates = beside(case, neighbours, rng)
    pinnable = (witness == 0) | ((witness == 1) & np.isin(candidates, (0, 1)).all(0))
    known, allowed = pinnable & (rng.random(len(witness)) < 0.4), (witness != 0) | (rng.random(len(witness)) < 0.8)
    known |= ~allowed
    margin, (scores, polytopes, rows) = rng.random(len(witness)), problem.written_out()
    costed, pins = scores + margin * known * (1 - witness), np.eye(len(witness))[known]
    first, best = solve_qp(costed, polytopes, rows, temperature=2)
    pinned = [*rows, (np.where(witness[known, None], -pins, pins), -witness[known])]
    second, value = solve_qp(costed, polytopes, pinned, temperature=2)
    inputs = tensors(problem.arrays)
    graph, u = problem.build(inputs)
    gold = np.where(known & allowed, witness, -100)
    loss = graph.loss({u: gold}, allowed={u: allowed}, margin={u: margin}, temperature=2)
    assert_allclose(loss.item(), best - value, atol=1e-6)
    assert_allclose(torch.autograd.grad(loss, inputs[0])[0], first - second, atol=1e-4)
    assert graph.is_valid({u: gold}, allowed={u: allowed})


def test_validity_nearest_and_straight_through_match_enumeration(case, neighbours, rng):
    problem, witness, candidates = beside(case, neighbours, rng)
    (graph, u), (_, totals) = problem.build(), problem.assignments(candidates)
    assert graph.is_valid({u: witness})
    assert_allclose(graph.nearest({u: witness})[u], witness, atol=1e-9)
    if not np.isin(candidates, (0, 1)).all():
        return
    gold, feasible = rng.integers(2, size=len(witness)), candidates[totals > -np.inf]
    assert graph.is_valid({u: gold}) == (feasible == gold).all(1).any()
    nearest = graph.nearest({u: gold})[u]
    assert (feasible == nearest).all(1).any()
    assert nearest @ gold == (feasible @ gold).max()
    assert_allclose(graph.solve().straight_through(), candidates[totals.argmax()])
