"""Graphs against their local polytopes, and invariances that any exact solver has."""

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose
from scipy import sparse
from support.layers import tensors
from support.random_graphs import BOTH, RandomGraph
from support.reference import Polytope, solve_lp, solve_qp

import sparsemap as sm

SEEDS = pytest.mark.parametrize("seed", range(60))


def draw(seed, scale=1.0):
    return RandomGraph.draw(np.random.default_rng(seed), scale, n_factors=2 + seed % 5)


def draw_feasible(seed, scale=1.0):
    while solve_lp(*draw(seed).written_out()) is None:
        seed += 1000
    return draw(seed, scale)


@SEEDS
@pytest.mark.parametrize("forbidden", [0, 0.1])
def test_random_graph_matches_clarabel(seed, forbidden, rng, method):
    case = draw(seed)
    case = case._replace(arrays=[np.where(rng.random(a.shape) < forbidden, -np.inf, a) for a in case.arrays])
    graph, u = case.build()
    if solve_lp(*case.written_out()) is None:
        with pytest.raises(sm.InfeasibleError):
            graph.solve(method=method)
        return
    solution = graph.solve(method=method, temperature=0.8)
    marginals, value = solve_qp(*case.written_out(), temperature=0.8)
    assert_allclose(u.value, marginals, atol=1e-6)
    assert_allclose(solution.value, value, atol=1e-7)
    assert solution.gap < 1e-8


@SEEDS
@pytest.mark.parametrize("scale", [0, 1e-3, 1e3, 1e6])
@pytest.mark.parametrize("tied", [False, True])
def test_random_graph_is_optimal_at_every_scale(seed, scale, tied):
    case = draw_feasible(seed)
    case = case._replace(arrays=[scale * (np.round(a) if tied else a) for a in case.arrays])
    solution, (scores, polytopes, rows) = case.build()[0].solve(), case.written_out()
    u = solution.marginals
    bound = solve_lp(scores - u, polytopes, rows) + u @ u / 2
    assert_allclose(solution.value, bound, rtol=0, atol=1e-6 + 1e-9 * scale)


@SEEDS
@pytest.mark.parametrize("fill", [-1e9, -1e15, np.finfo(float).min])
def test_fills_cost_no_accuracy(seed, rng, fill):
    """Even where some fills cannot be avoided, the result is as with any other overwhelming penalty."""
    case = draw_feasible(seed)
    masks = [rng.random(array.shape) < 0.3 for array in case.arrays]
    filled, penalised = ([np.where(m, x, a) for m, a in zip(masks, case.arrays, strict=True)] for x in (fill, -1e5))
    assert_allclose(case.build(filled)[0].solve().marginals, case.build(penalised)[0].solve().marginals, atol=1e-6)


@pytest.mark.parametrize("fill", [-1e12, -1e15, np.finfo(np.float32).min])
@pytest.mark.parametrize("budget", [None, 1, 100])
@pytest.mark.parametrize("build", [lambda u: sm.DepTree(u, projective=True), lambda u: sm.Sequence(u, np.eye(12))])
def test_whole_rows_with_a_fill_added(rng, fill, budget, build):
    """Each row sums to 1, so a constant added to it changes nothing, even if it is added twice."""
    scores, solutions = rng.normal(size=(12, 12)), []
    scores[10:] = np.round(scores[10:]) * (fill > -1e16)  # Only these digits survive adding the fill.
    for given in (scores, scores + float(fill) * np.array([0] * 10 + [1, 2])[:, None]):
        graph = sm.FactorGraph()
        u = graph.variable_from(given)
        graph.add(build(u))
        if budget:
            graph.add(sm.Budget(u, budget, dim=0))
        solutions.append(graph.solve())
    assert_same(*solutions, rng)


@pytest.mark.parametrize("seed", range(40))
@pytest.mark.parametrize("temperature", [0, 1])
def test_linear_rows_with_entries_of_many_sizes(seed, temperature):
    rng = np.random.default_rng(seed)
    matrix = rng.normal(size=(20, 50)) * 10 ** rng.uniform(-2, 2, (20, 50)) * (rng.random((20, 50)) < 0.3)
    scores, upper = rng.normal(size=50), matrix @ rng.random(50)
    solution = sm.Linear(scores, matrix, np.where(np.arange(20) < 8, upper, -np.inf), upper).solve(
        temperature=temperature
    )
    u = solution.marginals
    bound = (
        solve_lp(scores - temperature * u, [], [(matrix, upper), (-matrix[:8], -upper[:8])]) + temperature * u @ u / 2
    )
    assert (matrix @ u <= upper + 1e-4).all()
    assert_allclose(solution.value, bound, atol=1e-5)


@pytest.mark.parametrize("seed", range(30))
def test_matching_under_a_knapsack_with_huge_tied_scores(seed):
    rng, graph = np.random.default_rng(seed), sm.FactorGraph()
    scores, costs = 1e6 * np.round(rng.normal(size=(10, 11))), rng.random((10, 11))
    u = graph.variable_from(scores)
    graph.add(sm.Matching(u, partial=True))
    graph.add(sm.Knapsack(u, costs, 2))
    solution, sides = graph.solve(), np.vstack([np.repeat(np.eye(10), 11, axis=1), np.tile(np.eye(11), 10)])
    rows = [(sides, np.ones(21)), (costs.reshape(1, -1), [2])]
    bound = solve_lp((scores - u.value).ravel(), [], rows) + np.sum(u.value**2) / 2
    assert_allclose(solution.value, bound, rtol=1e-9)


def test_a_fill_outweighs_any_leverage():
    # A millionth of the filled variable would let the other be fully on.
    assert_allclose(sm.Linear([-1e15, 1], [[1, -1e-5]], lower=0).solve().marginals, 0, atol=1e-9)


@SEEDS
def test_gradients_match_differences(seed, method):
    case = draw_feasible(seed)

    def solve(*inputs):
        solution = case.build(inputs)[0].solve(method=method, temperature=1.3, tol=1e-13)
        return solution.marginals, solution.value, *solution.extra_marginals.values()

    inputs = tensors(case.arrays)
    assert torch.autograd.gradcheck(solve, inputs, check_forward_ad=True, fast_mode=True)


@SEEDS
def test_order_and_repetition_change_nothing(seed, rng):
    case = draw_feasible(seed)
    expected = case.build()[0].solve()
    constraints = [
        i for i, (kind, *_) in enumerate(case.factors) if kind == "rows" or len(getattr(kind, "parts", "")) == 1
    ]
    solution = case.build(order=rng.permutation([*range(len(case.factors)), *constraints]))[0].solve()
    grad = rng.normal(size=case.size)
    assert_allclose(solution.marginals, expected.marginals, atol=1e-7)
    assert_allclose(solution.vjp(grad), expected.vjp(grad), atol=1e-7)


@SEEDS
def test_a_batch_equals_its_items(seed, rng):
    case = draw_feasible(seed)
    scores = rng.normal(size=(2, 3, case.size))
    together = case.build([scores, *case.arrays[1:]], batch_dims=2)[0].solve()
    for item in np.ndindex(2, 3):
        assert_allclose(together.marginals[item], case.build([scores[item], *case.arrays[1:]])[0].solve().marginals)


@SEEDS
@pytest.mark.parametrize("tied", [False, True])
def test_map(seed, tied):
    case = draw_feasible(seed)
    case = case._replace(arrays=[np.round(a) for a in case.arrays]) if tied else case
    (graph, u), (assignments, totals) = case.build(), case.assignments()
    relaxed = graph.solve_map()
    assert_allclose(relaxed.value, solve_lp(*case.written_out()), atol=1e-7)
    assert relaxed.integral == np.isin(u.value, (0, 1)).all()
    if totals.max() == -np.inf:
        with pytest.raises(sm.InfeasibleError, match="no 0/1 assignment"):
            graph.solve_map(exact=True)
        return
    best = graph.solve_map(exact=True)
    assert best.integral
    assert_allclose([best.value, totals[(assignments == u.value).all(1)][0]], totals.max(), atol=1e-9)


@SEEDS
def test_map_with_many_scores_near_zero(seed, rng):
    case = draw_feasible(seed)
    case = case._replace(arrays=[array * np.where(rng.random(array.shape) < 0.5, 1e-17, 1) for array in case.arrays])
    graph, best = case.build()[0], case.assignments()[1].max()
    assert_allclose(graph.solve_map().value, solve_lp(*case.written_out()), atol=1e-7)
    if best > -np.inf:
        assert_allclose(graph.solve_map(exact=True).value, best, atol=1e-7)


@SEEDS
@pytest.mark.parametrize(("margin", "temperature"), [(0, 1), (0.7, 2), (1, 0)])
def test_loss(seed, rng, margin, temperature):
    case = draw_feasible(seed)
    (graph, u), (assignments, totals) = case.build(), case.assignments()
    for invalid in assignments[totals == -np.inf][:: len(totals) // 5]:
        with pytest.raises(ValueError, match="gold is not valid"):
            graph.loss({u: invalid})
    for pick in rng.permutation(np.flatnonzero(totals > -np.inf))[:1]:
        gold, (scores, *rest) = assignments[pick], case.written_out()
        scores = scores + margin * (1 - gold)
        best = solve_qp(scores, *rest, temperature)[1] if temperature else solve_lp(scores, *rest)
        expected = best - totals[pick] + temperature / 2 * gold.sum()
        assert_allclose(graph.loss({u: gold}, margin=margin, temperature=temperature), expected, atol=1e-7)

        def loss(*inputs, gold=gold):
            graph, u = case.build(inputs)
            return graph.loss({u: gold}, margin=margin, temperature=temperature)

        inputs = tensors(case.arrays)
        assert torch.autograd.gradcheck(loss, inputs, fast_mode=True)


def assert_same(solution, expected, rng):
    grad = rng.normal(size=expected.marginals.shape)
    assert_allclose(solution.marginals, expected.marginals, atol=1e-7)
    assert_allclose(solution.vjp(grad), expected.vjp(grad), atol=1e-6)


@pytest.mark.parametrize("projective", [False, True])
@pytest.mark.parametrize("budget", [100, 11])
def test_a_constraint_that_cannot_bind_changes_nothing(rng, method, projective, budget):
    scores, graph = rng.normal(size=(12, 12)), sm.FactorGraph()
    u = graph.variable_from(scores)
    graph.add(sm.DepTree(u, projective=projective))
    for k in range(12):
        graph.add(sm.Budget(u[:, k], budget=budget))
    assert_same(graph.solve(method=method), sm.DepTree(scores, projective=projective).solve(), rng)


@pytest.mark.parametrize("shape", [(20, 20), (6, 9)])
@pytest.mark.parametrize("scale", [0, 0.1, 1, 1e4])
def test_logic_equals_matching(rng, shape, scale):
    scores, graph = scale * rng.normal(size=shape), sm.FactorGraph()
    u = graph.variable_from(scores)
    graph.add(sm.AtMostOne(u, dim=0))
    graph.add(sm.Xor(u, dim=1))
    assert_same(graph.solve(), sm.Matching(scores).solve(method="active-set"), rng)


@pytest.mark.parametrize("scale", [0, 0.1, 1, 100])
def test_two_oracles_on_the_same_variables(rng, method, scale):
    """Projective trees are trees, so only the smaller polytope counts."""
    scores, graph = scale * rng.normal(size=(9, 9)), sm.FactorGraph()
    u = graph.variable_from(scores)
    graph.add(sm.DepTree(u, single_root=False))
    graph.add(sm.DepTree(u, projective=True, single_root=False))
    graph.add(sm.DepTree(u, projective=True))
    solution, expected = graph.solve(method=method), sm.DepTree(scores, projective=True).solve()
    assert_allclose(solution.marginals, expected.marginals, atol=1e-7)
    if scale:  # zeros are a kink, where the two may take the gradients of different faces
        assert_same(solution, expected, rng)


@pytest.mark.parametrize("n", [8, 200])
def test_a_chain_of_tables_and_two_half_sequences_equal_a_sequence(rng, n):
    scores, transitions = rng.normal(size=(n, 4)), rng.normal(size=(n - 1, 4, 4))
    tables, halves = sm.FactorGraph(), sm.FactorGraph()
    u, v = tables.variable_from(scores), halves.variable_from(scores)
    tables.add(sm.Table([u[:-1], u[1:]], transitions))
    halves.add(sm.Sequence(v, transitions / 2))
    halves.add(sm.Sequence(v, transitions / 2))
    for graph in (tables, halves):
        assert_same(graph.solve(), sm.Sequence(scores, transitions).solve(), rng)


@pytest.mark.parametrize("n", [30, 150])
def test_engines_agree_on_a_sequence_with_budgets(rng, n):
    graph = sm.FactorGraph()
    u = graph.variable_from(rng.normal(size=(n, 5)) + np.arange(5) / 2)
    graph.add(sm.Sequence(u, 0.3 * rng.normal(size=(5, 5))))
    graph.add(sm.Budget(u, n // 4, dim=0))
    assert_same(graph.solve(), graph.solve(method="active-set"), rng)
    assert u.value.sum(0).max() == pytest.approx(n // 4)


@pytest.mark.parametrize("coupling", [0.02, 0.3, 30])
@pytest.mark.parametrize("attraction", [0, 1])
def test_all_pairs(rng, coupling, attraction):
    left, right = np.triu_indices(14, 1)
    scores, weights = rng.normal(size=14), coupling * rng.normal(attraction, 1, len(left))
    scores -= attraction * coupling * 6.5

    def solve(scores, weights):
        graph = sm.FactorGraph()
        u = graph.variable_from(scores)
        pair = graph.add(sm.Pair(u[left], u[right], weights))
        solution = graph.solve(tol=1e-13)
        return solution.marginals, solution.extra_marginals[pair]

    pairs = [
        Polytope(np.array([i, j]), BOTH, np.array([0, 0, 0, w])) for i, j, w in zip(left, right, weights, strict=True)
    ]
    assert_allclose(solve(scores, weights)[0], solve_qp(scores, pairs)[0], atol=1e-6)
    assert torch.autograd.gradcheck(
        solve, [torch.tensor(x, requires_grad=True) for x in (scores, weights)], fast_mode=True
    )


@pytest.mark.parametrize(("mean", "spread"), [(0, 1), (0.5, 0), (50, 0)])
def test_grid_of_pairs(rng, mean, spread):
    cells = np.arange(100 * 100).reshape(100, 100)
    left, right = np.append(cells[:-1], cells[:, :-1]), np.append(cells[1:], cells[:, 1:])
    weights = rng.normal(mean, spread, len(left))
    # Each variable pays for half of its pairs' mean, so attraction smooths the scores rather than raising them.
    scores = rng.normal(0.5, 1, cells.size) - mean / 2 * np.bincount(np.append(left, right))
    graph = sm.FactorGraph()
    u = graph.variable_from(scores)
    graph.add(sm.Pair(u[left], u[right], weights))
    solution, direction = graph.solve(), rng.normal(size=cells.size)
    assert solution.gap < 1e-8 * len(left)
    if mean == 50:
        assert_allclose(u.value, np.mean(scores + mean / 2 * np.bincount(np.append(left, right))), atol=1e-7)
    graph.update(u, scores + 1e-6 * direction)
    moved = (graph.solve().marginals - solution.marginals) / 1e-6
    assert np.mean(np.abs(moved - solution.vjp(direction)) < 1e-2) > 0.999


def test_sparse_linear_constraints_give_isotonic_regression(rng):
    from scipy.optimize import isotonic_regression

    n = 3000
    scores, steps = np.linspace(0, 1, n) + rng.normal(size=n), sparse.eye(n - 1, n, 1) - sparse.eye(n - 1, n)
    expected = np.clip(isotonic_regression(scores).x, 0, 1)
    assert_allclose(sm.Linear(scores, steps, lower=0).solve().marginals, expected, atol=1e-7)
