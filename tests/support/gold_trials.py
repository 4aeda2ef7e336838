"""Random partial losses with ties, bans and fills, each against Clarabel. They return whether gold was valid."""

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose

from support.annotations import agreeing, best_among, hide, ruled_out
from support.cases import CASES
from support.layers import tensors
from support.random_graphs import RandomGraph
from support.reference import solve_lp, solve_qp

WHOLE = [case for case in CASES if case.has_whole_parts]


def _pick(rng, *options):
    return options[rng.integers(len(options))]


def try_partial_factor(rng):
    case, scale, tied = _pick(rng, *WHOLE), _pick(rng, 0, 0.1, 1, 30), rng.random() < 0.5
    arrays = [scale * (np.round(array) if tied else array) for array in case.draw(rng)]
    arrays[1:] = [_pick(rng, 1, 40) * array for array in arrays[1:]]
    arrays = [np.where(rng.random(a.shape) < _pick(rng, 0, 0.08), -np.inf, a) for a in arrays]
    fill, share = _pick(rng, -1e6, -1e9, -1e15, -3e38), _pick(rng, 0, 0, 0.2, 0.6)
    filled = [(rng.random(a.shape) < share) & (a > -np.inf) for a in arrays]
    moderate = [np.where(mask, 0, array) for mask, array in zip(filled, arrays, strict=True)]
    pick = rng.integers(len(case.compact))
    gold = hide(case, rng, case.compact[pick], _pick(rng, 0, 0.2, 0.5, 0.9))
    allowed = _pick(rng, None, None, (case.parts[0][pick] != 0) | (rng.random(arrays[0].shape) < 0.7))
    margin = _pick(rng, 0.0, 1.0, np.round(2 * rng.random(arrays[0].shape), _pick(rng, 0, 9)))
    options = {"temperature": _pick(rng, 1.0, 0.3, 0.0), "method": _pick(rng, "auto", "active-set")}
    inputs = tensors([np.where(mask, fill, array) for mask, array in zip(filled, arrays, strict=True)])
    factor, possible = case.build(*inputs), case.structure_scores(arrays) > -np.inf
    agree = possible & agreeing(case, gold, allowed)
    assert factor.is_valid(gold, allowed=allowed) == agree.any()
    if not agree.any():
        with pytest.raises(ValueError, match=r"gold|infeasible"):
            factor.loss(gold, allowed=allowed, margin=margin, **options)
        return False
    moderate[0] = moderate[0] + margin * ruled_out(case, gold, allowed)
    counts, solutions = case.structure_scores(filled), []
    for among in (possible, agree):
        least = counts[among].min()
        solutions.append((*best_among(case, moderate, among & (counts == least), options["temperature"]), least))
    (first, best, fewest), (second, value, forced) = solutions
    loss = factor.loss(gold, allowed=allowed, margin=margin, **options)
    assert_allclose(loss.item(), best - value + fill * (fewest - forced), atol=2e-6, rtol=1e-9)
    if options["temperature"]:
        assert_allclose(torch.autograd.grad(loss, inputs[0])[0].ravel(), first - second, atol=1e-3)
    return True


def try_partial_graph(rng):
    """Its factors may repeat and negate variables."""
    problem, scale = RandomGraph.draw(rng, n_factors=_pick(rng, 1, 2, 4)), _pick(rng, 0, 0.3, 1, 20)
    tied = rng.random() < 0.5
    arrays = [scale * (np.round(array) if tied else array) for array in problem.arrays]
    problem = problem._replace(arrays=[np.where(rng.random(a.shape) < 0.03, -np.inf, a) for a in arrays])
    known, bits = rng.random(problem.size) < _pick(rng, 0.15, 0.4), rng.integers(2, size=problem.size)
    known[0], negated = False, rng.random() < 0.3
    inputs, (scores, polytopes, rows) = tensors(problem.arrays), problem.written_out()
    graph, u = problem.build(inputs)
    gold = {~u if negated else u: np.where(known, bits ^ negated, -100)}
    pins = np.eye(problem.size)[known] * (1 - 2 * bits[known, None])
    pinned, margin, temperature = [*rows, (pins, -bits[known])], _pick(rng, 0.0, 1.0), _pick(rng, 1.0, 0.0)
    feasible = solve_lp(scores, polytopes, pinned) is not None
    assert graph.is_valid(gold) == feasible
    if not feasible:
        with pytest.raises(ValueError, match=r"gold|infeasible"):
            graph.loss(gold, margin=margin, temperature=temperature)
        return False
    costed = scores + margin * known * (1 - bits)
    (first, best), (second, value) = (solve_qp(costed, polytopes, each, temperature) for each in (rows, pinned))
    loss = graph.loss(gold, margin=margin, temperature=temperature, method=_pick(rng, "auto", "active-set"))
    assert_allclose(loss.item(), best - value, atol=2e-6)
    if temperature:
        assert_allclose(torch.autograd.grad(loss, inputs[0])[0], first - second, atol=1e-3)
    return True
