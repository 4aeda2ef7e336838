"""solve_map(exact=True) against enumeration in exact arithmetic, and its limits."""

import os
import signal
import threading
from fractions import Fraction

import numpy as np
import pytest
from numpy.testing import assert_allclose
from support.reference import bit_vectors

import sparsemap as sm

BITS = np.array(bit_vectors(10, lambda _: True))


def graph_of(scores, *builders, batch_dims=0):
    graph = sm.FactorGraph(batch_dims)
    u = graph.variable_from(scores)
    for build in builders:
        graph.add(build(u))
    return graph


def idle_oracle(u):
    """A factor that rules nothing out, but has no rows, so the search is by branch and bound."""
    return sm.Custom(u, lambda scores: scores > 0)


routes = pytest.mark.parametrize("more", [[], [idle_oracle]], ids=["rows", "branching"])


@routes
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize(
    ("scores", "build", "expected"),
    [
        ([3, 2, 0.5], lambda u: sm.Knapsack(u, [6e7, 4e7 + 1, 5e7], 1e8), [1, 0, 0]),
        ([3, 2, 0.5], lambda u: sm.Knapsack(u, [6e14, 4e14 + 1, 5e14], 1e15), [1, 0, 0]),
        ([2, -1], lambda u: sm.Linear(u, [[70, -1e8]], upper=[0]), [1, 1]),
        ([2, 2, 3], lambda u: sm.Knapsack(u, np.float32([3.13, 4.27, 5]), 7.4), [1, 1, 0]),
        ([2, 2, 3], lambda u: sm.Knapsack(u, [0.1, 0.2, 0.25], 0.3), [1, 1, 0]),
        ([2, 2, 3], lambda u: sm.Knapsack(u, np.float32([3.13, 4.27, 5]), 7.3999), [0, 0, 1]),
    ],
)
def test_rows_hold_within_their_rounding(scores, build, expected, dtype, more):
    solution = graph_of(np.array(scores, dtype), build, *more).solve_map(exact=True)
    assert solution.marginals.tolist() == expected
    assert solution.value == np.dot(scores, expected)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_a_relaxation_that_is_nearly_whole_does_not_pass_for_an_assignment(dtype):
    graph = graph_of(np.array([3, 2, 1], dtype), lambda u: sm.Knapsack(u, [6e11, 4e11 + 1, 5e11], 1e12))
    assert not graph.solve_map().integral


@routes
@pytest.mark.parametrize("seed", range(25))
def test_whole_rows_of_many_sizes(seed, more):
    rng = np.random.default_rng(seed)
    matrix = rng.integers(-3, 6, (3, 10)) * 10 ** rng.choice([0, 4, 8, 12], (3, 1)) + rng.integers(-3, 4, (3, 10))
    upper, scores = matrix @ rng.integers(0, 2, 10), rng.normal(1, 1, 10)
    lower = np.where(np.arange(3) < seed % 2, upper, -np.inf)
    scores[: seed % 3] *= 1e13
    feasible = BITS[((upper >= BITS @ matrix.T) & (lower <= BITS @ matrix.T)).all(1)]
    best = max(feasible, key=lambda bits: sum(map(Fraction, scores[bits == 1])))
    solution = graph_of(scores, lambda u: sm.Linear(u, matrix, lower, upper), *more).solve_map(exact=True)
    assert solution.marginals.tolist() == best.tolist()
    assert solution.converged
    assert solution.gap == 0


def test_gold_must_keep_whole_rows_exactly():
    with pytest.raises(ValueError, match="gold is not valid"):
        sm.Knapsack([3, 2, 1], [6e7, 4e7 + 1, 5e7], 1e8).loss([1, 1, 0])
    assert sm.Knapsack([2, 2, -1], np.float32([3.13, 4.27, 5]), 7.4).loss([1, 1, 0]) == pytest.approx(0, abs=1e-6)


def hard_graph(rng, *more, n=70):
    """A dense spin glass, whose relaxation says nothing."""
    left, right = np.triu_indices(n, 1)
    weights = rng.normal(size=len(left))
    scores = -np.bincount(np.append(left, right), np.tile(weights, 2)) / 2
    return graph_of(scores, lambda u: sm.Pair(u[left], u[right], weights), *more), scores, weights, left, right


@routes
def test_the_time_limit_gives_the_best_so_far(rng, more):
    graph, scores, weights, left, right = hard_graph(rng, *more, n=40 if more else 70)
    with pytest.warns(sm.ConvergenceWarning, match="time limit"):
        solution = graph.solve_map(exact=True, time_limit=0.3)
    bits = solution.marginals
    assert solution.integral
    assert not solution.converged
    assert_allclose(solution.value, scores @ bits + weights @ (bits[left] * bits[right]))
    assert 0 < solution.gap <= graph.solve_map().value - solution.value + 1e-6


def test_a_time_limit_that_is_not_reached_changes_nothing(rng):
    graph = graph_of(rng.random((4, 10)), lambda u: sm.Knapsack(u, np.arange(3, 13), 20), batch_dims=1)
    solution = graph.solve_map(exact=True, time_limit=600)
    assert solution.converged.all()
    assert_allclose(solution.value, graph.solve_map(exact=True).value)


@pytest.mark.parametrize("options", [{"time_limit": 1}, {"exact": True, "time_limit": 0}])
def test_bad_time_limits(options):
    with pytest.raises(ValueError, match="time_limit"):
        graph_of(np.zeros(2), sm.Xor).solve_map(**options)


@routes
@pytest.mark.skipif(os.name != "posix", reason="it sends a POSIX signal")
@pytest.mark.usefixtures("interruptible")
def test_ctrl_c_stops_the_search(rng, more):
    graph = hard_graph(rng, *more)[0]
    timer = threading.Timer(1, os.kill, (os.getpid(), signal.SIGINT))
    try:
        with pytest.raises(KeyboardInterrupt):
            timer.start()
            graph.solve_map(exact=True, time_limit=120)
    finally:
        timer.cancel()


@routes
@pytest.mark.parametrize("seed", range(10))
def test_an_equation_in_single_precision(seed, more):
    rng = np.random.default_rng(seed)
    cents, scores = rng.integers(1, 300, 10), rng.normal(size=10)
    total = cents @ rng.integers(0, 2, 10)
    costs, bound = np.float32(cents / 100), np.float32(total / 100)
    solution = graph_of(scores, lambda u: sm.Linear(u, costs, bound, bound), *more).solve_map(exact=True)
    assert solution.value == pytest.approx((BITS[BITS @ cents == total] @ scores).max())
