"""Bad input gets an error that names the cause, and an approximation is never silent."""

import os

import numpy as np
import pytest
import torch

import sparsemap as sm

SQUARE = np.zeros((2, 3, 3))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: sm.DepTree(np.zeros(3)), "at least 2 axes"),
        (lambda: sm.DepTree(np.zeros((3, 5))), r"\(\.\.\., 3, 5\)"),
        (lambda: sm.DepTree([["a"]]), "real numbers"),
        (lambda: sm.DepTree(torch.zeros(2, 2, dtype=torch.complex64)), "real numbers"),
        (lambda: sm.DepTree(np.broadcast_to(0.0, (5000, 5000))), "at most 4096"),
        (lambda: sm.Budget(np.broadcast_to(0.0, 2**28), 1), "limit"),
        (lambda: sm.Highlights([1.0, 2.0], None), "transitions must be real numbers, not None"),
        (lambda: sm.Table([[1.0, 2.0], [0.0, 1.0]], None), "table must be real numbers, not None"),
        (lambda: sm.DepTree(SQUARE, [1, 2, 3]), "lengths has shape"),
        (lambda: sm.DepTree(SQUARE, [1, 4]).solve(), "batch item 1: lengths .* not 4"),
        (lambda: sm.DepTree(SQUARE, [-1, 2]).argmax(), "batch item 0: lengths .* not -1"),
        (lambda: sm.DepTree(SQUARE, [1.5, 2]).solve(), "whole numbers"),
        (lambda: sm.DepTree(SQUARE, mask=[0, -np.inf, 0]).solve(), "mask must be boolean"),
        (lambda: sm.DepTree(SQUARE).solve(method="newton"), "method"),
        (lambda: sm.DepTree(SQUARE).solve(temperature=-1), "temperature"),
        (lambda: sm.DepTree(SQUARE).solve(temperature=np.nan), "temperature"),
        (lambda: sm.DepTree(SQUARE).solve(temperature=torch.ones((), requires_grad=True)), "no gradient"),
        (lambda: sm.DepTree(SQUARE).solve(tol=-1), "tol"),
        (lambda: sm.DepTree(SQUARE).solve(max_iter=1.5), "max_iter"),
        (lambda: sm.DepTree(SQUARE + 1e200).solve(), "at most 1e150"),
        (lambda: sm.DepTree(SQUARE).solve().vjp(np.zeros(4)), "grad has shape"),
        (lambda: sm.DepTree(SQUARE).loss([0, 1, 1], margin=-1), "margin"),
        (lambda: sm.DepTree(SQUARE).loss([0, 1, 1], reduction="max"), "reduction"),
        (lambda: sm.DepTree(SQUARE).loss([0, 1]), r"gold must have shape \(2, 3\)"),
        (lambda: sm.DepTree(SQUARE).loss([[0, 1, 1], [0, 3, 2]]), "batch item 1: .* is on a cycle"),
        (lambda: sm.DepTree(SQUARE).loss([0, 0, 1]), "2 words hang from the root"),
        (lambda: sm.DepTree(SQUARE).loss([0, 2, 1]), "head of word 2"),
        (lambda: sm.DepTree(SQUARE).loss([0, 1, np.nan]), "gold"),
        (lambda: sm.DepTree(SQUARE, projective=True).loss([3, 0, 2]), "crossing"),
        (lambda: sm.Xor([0, -np.inf]).loss([0, 1]), "forbidden"),
        (lambda: sm.Sequence(np.zeros((2, 2)), [[0, -np.inf], [0, 0]]).loss([0, 1]), "forbidden"),
        (lambda: sm.Sequence(SQUARE, np.zeros((3, 3))).loss([0, 3, 0]), "gold"),
        (lambda: sm.Sequence(SQUARE, np.zeros((2, 2))), "transitions has shape"),
        (lambda: sm.Sequence(SQUARE, np.zeros((3, 3)), start=[0, 0]), "start has shape"),
        (lambda: sm.Sequence(SQUARE, np.diag([0, np.nan, 0])).solve(), r"transitions\[1, 1\] is nan"),
        (lambda: sm.Matching(SQUARE, lengths=np.array([2, 2])), "tuple of two"),
        (lambda: sm.Budget(SQUARE, -1).solve(), "budget"),
        (lambda: sm.Budget(SQUARE, 1.5).solve(), "budget"),
        (lambda: sm.Budget(SQUARE, 1, dim=3), "out of range"),
        (lambda: sm.Knapsack(SQUARE, np.nan, 1).solve(), "finite"),
        (lambda: sm.Linear(SQUARE, np.ones((1, 2)), upper=1), "matrix must have shape"),
        (lambda: sm.Linear(SQUARE, np.ones((1, 3))), "bound"),
        (lambda: sm.Pair([0, 0], [0], 1), "differ in shape"),
        (lambda: sm.Table([[0, 0], [0, 0, 0]], np.zeros((3, 2))), "table has shape"),
        (lambda: sm.set_num_threads(0), "at least 1"),
    ],
)
def test_bad_input(call, message):
    with pytest.raises(ValueError, match=message):
        call()


@pytest.mark.parametrize(
    "factor",
    [
        sm.Matching([[[1, 0], [2, 0]], [[1, -np.inf], [2, -np.inf]]]),
        sm.DepTree([np.zeros((2, 2)), [[-np.inf, 0], [0, -np.inf]]], single_root=False),
        sm.DepTree([np.zeros((2, 2)), [[0, -np.inf], [-np.inf, 0]]]),
        sm.Budget(np.zeros((2, 3)), [3, 4], exact=True),
        sm.Linear(np.zeros((2, 2)), [[1, 1], [1, 1]], lower=[[0, 0], [1.5, 0]], upper=[2, 1]),
    ],
)
def test_infeasible_item_is_named(factor, method):
    with pytest.raises(sm.InfeasibleError, match=f"batch item 1: {type(factor).__name__} is infeasible"):
        factor.solve(method=method)


@pytest.mark.parametrize(
    ("build", "shape", "cause"),
    [
        (lambda x, mask: sm.Sequence(x, np.zeros((3, 3)), mask=mask), (3,), "position 2 has no allowed tag"),
        (lambda x, mask: sm.DepTree(x, mask=mask), (4,), "word 3 has no allowed head"),
        (lambda x, mask: sm.DepTree(x, mask=mask, projective=True), (5,), "word 3 has no allowed head"),
        (lambda x, mask: sm.DepTree(x, mask=mask, labelled=True), (5, 2), "word 3 has no allowed head"),
    ],
)
def test_a_row_without_a_choice_is_named(build, shape, cause):
    """The first row of item 1 has no choice either, but it is padding."""
    allowed, mask = np.ones((2, 4, *shape), bool), [[True] * 4, [False, True, True, True]]
    allowed[1, [0, 2]] = False
    banned = np.where(allowed, 0, -np.inf)
    graph = sm.FactorGraph(batch_dims=1)
    graph.add(build(graph.variable_from(banned), mask))
    for call in (build(banned, mask).solve, build(banned, mask).argmax, graph.solve):
        with pytest.raises(sm.InfeasibleError, match=f"batch item 1: .* is infeasible: {cause}"):
            call()
    with pytest.raises(sm.InfeasibleError, match=f"batch item 1: no structure agrees .*{cause}"):
        build(np.zeros(allowed.shape), mask).loss(allowed=allowed)


@pytest.mark.parametrize("build", [sm.Matching, sm.DepTree, lambda x: sm.Sequence(x, x[0] / 10)])
def test_max_iter_warns_and_says_which_items(rng, method, build):
    scores = np.stack([rng.normal(size=(20, 20)), 100 * np.eye(20, k=-1)])
    scores[1, 0, [0, -1]] = 100, 50
    with pytest.warns(sm.ConvergenceWarning, match="batch item 0"):
        solution = build(scores).solve(method=method, max_iter=1)
    assert not solution.converged[0]
    assert solution.gap[0] > 1e-6
    assert solution.iterations[0] == 1
    assert np.isfinite(solution.vjp(scores)).all()


def test_a_loose_tolerance_stops_sooner(rng):
    factor = sm.DepTree(0.1 * rng.normal(size=(15, 15)), projective=True)
    loose, exact = factor.solve(tol=1e-2), factor.solve()
    assert loose.converged
    assert loose.iterations < exact.iterations
    assert 0 <= exact.value - loose.value <= loose.gap <= 1e-2


@pytest.mark.skipif(not hasattr(os, "sysconf"), reason="the machine's memory is unknown")
def test_a_batch_that_cannot_fit_is_refused_at_once():
    with pytest.raises(MemoryError, match="more than the machine has"):
        sm.DepTree(np.broadcast_to(0.0, (10**10, 40, 40))).solve()
