"""Ties, degenerate polytopes, and rows that are badly scaled or nearly dependent."""

from itertools import permutations

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose
from scipy.optimize import linprog
from support.soak import try_seed
from support.stress import best_scores
from support.stress.graphs import Sketch, maximise

import sparsemap as sm
from sparsemap._engine.fallback import highs


def jacobian(solution):
    shape = solution.marginals.shape
    return np.array([solution.vjp(row.reshape(shape)).ravel() for row in np.eye(np.prod(shape))])


def assert_is_derivative(solve, scores, rng):
    direction, solution = rng.normal(size=scores.shape), solve(scores)
    for step in (1e-6, -1e-6):
        difference = (solve(scores + step * direction).marginals - solution.marginals) / step
        assert_allclose(solution.vjp(direction), difference, atol=1e-4)


def solver_of(*builders):
    def solve(scores, **options):
        graph = sm.FactorGraph()
        u = graph.variable_from(scores)
        for build in builders:
            graph.add(build(u))
        return graph.solve(**options)

    return solve


@pytest.mark.parametrize("first", range(0, 1000, 50))
def test_a_slice_of_the_soak(first):
    outcomes = {try_seed(seed, {}) for seed in range(first, first + 50)}
    assert "gradient" in outcomes


@pytest.mark.parametrize("seed", [4028, 8134, 11747, 13623, 19261, 120182, 203648, 212383])
def test_rare_cases_of_the_soak(seed):
    assert try_seed(seed, {}) in ("gradient", "kink", "value", "refused")


@pytest.mark.parametrize("seed", [88999, 92161])
def test_ties_among_real_coefficients_at_a_tiny_temperature(seed):
    """The first has a heavy priority, and the second a level edge whose length is no simple fraction."""
    assert try_seed(seed, {}) == "value"


@pytest.mark.parametrize("size", [1e6, 1e7, 1e8, 1e9])
def test_badly_scaled_rows(size):
    matrix = [[1, 0, -size, 0], [0, 1, 0, -size], [0, 0, 1, 1]]
    factor = sm.Linear([0.9, 0.7, 0, 0], matrix, upper=[0, 0, 1 / size])
    assert_allclose(factor.solve().marginals, [0.6, 0.4, 0, 0], atol=1e-6)
    assert_allclose(factor.solve().vjp([1, 0, 0, 0]), [0.5, -0.5, 0, 0], atol=1e-6)
    assert_allclose(factor.argmax(), [1, 0, 0, 0], atol=2e-6)


@pytest.mark.parametrize("close", [1e-3, 1e-4, 1e-5, 1e-6, 1e-7, 1e-8])
@pytest.mark.parametrize("as_slabs", [False, True])
def test_nearly_parallel_rows(close, as_slabs):
    """The difference between the two rows fixes the second variable."""
    matrix = np.array([[1, 1, 1, 1], [1, 1 + close, 1, 1]])
    bounds = matrix @ [0.4, 0.3, 0.2, 0.1]
    sides = ([bounds[0], -np.inf], [np.inf, bounds[1]]) if as_slabs else (bounds, bounds)
    solution = sm.Linear([0.3, 0.6, 0.2, 0.1], matrix, *sides).solve()
    assert_allclose(solution.marginals, [1 / 3, 0.3, 7 / 30, 4 / 30], atol=1e-6)
    assert_allclose(solution.vjp([1, 1, 0, 0]), [2 / 3, 0, -1 / 3, -1 / 3], atol=1e-6)


def test_rows_too_close_to_tell_apart_raise():
    matrix = np.array([[1, 1, 1, 1], [1, 1 + 1e-11, 1, 1]])
    with pytest.raises(sm.ConvergenceError, match="nearly dependent"):
        sm.Linear([0.3, 0.6, 0.2, 0.1], matrix, *[matrix @ [0.4, 0.3, 0.2, 0.1]] * 2).solve()


def test_ties_between_a_sequence_and_budgets(rng, method):
    scores = np.array([[2, -1, 0], [-1, -1, 0], [0, -2, -2], [-1, 2, -1], [-1, 0, -1], [-1, 1, 2]], float)
    solve = solver_of(lambda u: sm.Sequence(u, 2 * np.eye(3)), lambda u: sm.Budget(u, 2, dim=0))
    assert_allclose(jacobian(solve(scores, method=method)), 0, atol=1e-9)
    assert_is_derivative(solve, scores, rng)


def test_ties_in_a_grid_of_tables(rng):
    scores = np.array([[[1.5, 0, 0.5], [1, 1, 0.5]], [[-0.5, -1, 0.5], [-0.5, 1, 0]]])
    solve = solver_of(lambda u: sm.Table([u[0], u[1]], np.eye(3)), lambda u: sm.Table([u[:, 0], u[:, 1]], np.eye(3)))
    assert np.linalg.matrix_rank(jacobian(solve(scores)), 1e-6) == 2
    assert_is_derivative(solve, scores, rng)


def test_ties_between_a_ranking_and_rows(rng):
    """The rows leave one point, where the two lowest ranks only just pool."""
    solve = solver_of(
        sm.Ranking, lambda u: sm.Linear(u, [[1, 0, 0]], upper=1), lambda u: sm.Linear(u, [[0, 1, 0]], upper=2)
    )
    assert_is_derivative(solve, np.array([3.0, 2, -1]), rng)


def duplicated(rng, count, n):
    return np.take_along_axis(4 * rng.normal(size=(count, 6)), rng.integers(6, size=(count, n)), 1)


def assert_is_derivative_where_smooth(solve, scores, direction, found):
    ahead, behind = ((solve(scores + step * direction) - solve(scores)) / step for step in (1e-7, -1e-7))
    smooth = np.abs(ahead - behind).max(1) < 1e-4
    assert smooth.mean() > 0.5
    assert_allclose(found[smooth], ahead[smooth], atol=1e-4)


@pytest.mark.parametrize("exact", [False, True])
def test_tied_scores_that_just_fill_a_budget(rng, exact):
    scores, direction, budgets = duplicated(rng, 5000, 40), rng.normal(size=(5000, 40)), rng.integers(1, 20, 5000)

    def solve(scores):
        return sm.Budget(scores, budgets, exact=exact).solve()

    assert_is_derivative_where_smooth(lambda s: solve(s).marginals, scores, direction, solve(scores).vjp(direction))


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
@pytest.mark.parametrize("mapping", [sm.constrained_sparsemax, sm.constrained_softmax])
@pytest.mark.parametrize(("lower", "upper"), [(None, 0.25), (None, 1 / 3), (0.05, 0.2), (0.1, 0.2)])
def test_tied_scores_that_just_fill_their_bounds(rng, mapping, lower, upper, dtype):
    # Softmax gives every entry a share, which must be large enough for the differences to show it.
    scores = duplicated(rng, 2000, 8) / (4 if mapping is sm.constrained_softmax else 1)
    scores, direction = torch.tensor(scores, dtype=dtype, requires_grad=True), rng.normal(size=(2000, 8))
    mapping(scores, upper, lower=lower).backward(torch.tensor(direction, dtype=dtype))
    exact = scores.detach().double().numpy()
    assert_is_derivative_where_smooth(lambda s: mapping(s, upper, lower=lower), exact, direction, scores.grad.numpy())


def test_late_ties_have_the_gradient_of_early_ones(rng):
    scores, grad = 0.5 * rng.normal(size=(2, 200, 70, 70))
    scores[:, -4:] = np.where(np.arange(70) < 66, -9, rng.integers(0, 3, (200, 4, 70)))
    scores[:, -4:, 0] = rng.integers(0, 2, (200, 4))
    late, early = (sm.DepTree(scores[:, ::way, ::way], single_root=False).solve() for way in (1, -1))
    ahead, behind = (
        (sm.DepTree(scores + h * grad, single_root=False).solve().marginals - late.marginals) / h for h in (1e-7, -1e-7)
    )
    smooth = np.abs(ahead - behind).max((1, 2)) < 1e-4
    assert smooth.sum() > 10
    assert_allclose(late.vjp(grad)[smooth], ahead[smooth], atol=1e-4)
    assert_allclose(early.vjp(grad[:, ::-1, ::-1])[smooth, ::-1, ::-1], ahead[smooth], atol=1e-4)


@pytest.mark.parametrize("seed", range(4))
def test_sudoku_with_17_clues(seed):
    clues = "000000010400000000020000000000050407008000300001090000300400200050100000000806000"
    digits = np.array(list(clues), int).reshape(9, 9, 1)
    scores = np.random.default_rng(seed).normal(size=(9, 9, 9))
    scores[(digits > 0) & (digits != np.arange(1, 10))] = -np.inf

    def boxes(u):
        return u.reshape(3, 3, 3, 3, 9).transpose(0, 2, 4, 1, 3).reshape(81, 9)

    solve = solver_of(*(lambda u, dim=dim: sm.Xor(u, dim=dim) for dim in range(3)), lambda u: sm.Xor(boxes(u), dim=1))
    solution, cells = solve(scores), np.eye(729).reshape(9, 9, 9, 729)
    u, rows = solution.marginals.ravel(), [cells.sum(axis).reshape(81, 729) for axis in range(3)]
    rows.append(np.eye(729)[boxes(np.arange(729))].sum(1))
    slopes, bounds = np.nan_to_num(scores.ravel(), neginf=0) - u, [(0, int(s > -np.inf)) for s in scores.flat]
    assert_allclose(np.vstack(rows) @ u, 1, atol=1e-9)
    assert -linprog(-slopes, A_eq=np.vstack(rows), b_eq=np.ones(324), bounds=bounds).fun <= slopes @ u + 1e-7
    assert_allclose(solution.vjp(np.cos(np.arange(729)).reshape(9, 9, 9)), 0, atol=1e-9)


@pytest.mark.parametrize("temperature", [0, 1e-3])
def test_a_frustrated_grid_of_tables(rng, temperature):
    sketch = Sketch((10, 10, 5))
    sketch.add_tables(np.s_[:-1], np.s_[1:])
    sketch.add_tables(np.s_[:, :-1], np.s_[:, 1:])
    scores = rng.normal(size=sketch.size) * np.where(np.arange(sketch.size) < 500, 1, 3)
    graph, factors = sketch.build(scores)
    solution, (matrix, lower, upper) = graph.solve(temperature=temperature), sketch.rows()
    point = np.concatenate([solution.marginals.ravel(), *(solution.extra_marginals[f].ravel() for f in factors)])
    scores[:500] -= temperature * point[:500]
    assert_allclose(matrix @ point, lower, atol=1e-8)
    assert maximise(scores, (matrix, lower, upper), np.zeros(len(point)), np.ones(len(point))) <= scores @ point + 1e-6


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
@pytest.mark.parametrize("seed", range(10))
def test_sums_that_agree_only_within_their_rounding(seed, dtype):
    rng = np.random.default_rng(seed)
    n, m = rng.integers(3, 20, 2)
    exact = torch.cat([torch.tensor(rng.normal(size=size)).softmax(0) for size in (n, m)])
    sums, matrix = exact.to(dtype), np.vstack([np.repeat(np.eye(n), m, 1), np.tile(np.eye(m), n)])
    scores, grad = rng.normal(size=(2, n * m))
    found, expected = (sm.Linear(scores, matrix, bounds, bounds).solve() for bounds in (sums, exact))
    eps = torch.finfo(dtype).eps
    assert_allclose(matrix @ found.marginals, sums.double(), rtol=5 * eps)
    assert_allclose(found.marginals, expected.marginals, atol=5 * eps)
    if dtype == torch.float32:
        assert_allclose(found.vjp(grad), expected.vjp(grad), atol=1e-7)


@pytest.mark.parametrize("sums", [np.float32([0.5, 0.5, 0.5, 0.50001]), [0.5, 0.5, 0.5, 0.5 + 1e-8]])
def test_sums_that_differ_by_more_than_their_rounding(sums):
    with pytest.raises(sm.InfeasibleError):
        sm.Linear(np.zeros(4), [[1, 1, 0, 0], [0, 0, 1, 1], [1, 0, 1, 0], [0, 1, 0, 1]], sums, sums).solve()


def test_highlights_with_tiny_scores(rng):
    scores, bonuses = 1e-6 * rng.normal(size=512), 1e-6 * rng.normal(size=511)
    solution = sm.Highlights(scores, bonuses, 102, exact=True).solve()
    u = solution.marginals
    assert u.sum() == pytest.approx(102)
    gap = best_scores.highlights(scores - u, bonuses, 102, True) - (scores - u) @ u - bonuses @ solution.extra_marginals
    assert abs(gap) < 1e-10


def test_the_distribution_of_a_tree_of_zeros():
    """The solution's face has a direction for nearly every arc, and by symmetry each arc has the same marginal."""
    mixture = sm.DepTree(np.zeros((120, 120))).solve().distribution()
    assert len(mixture) == 120 * 119
    heads = np.zeros((120, 121))
    np.add.at(heads, (np.arange(120), mixture.structures), mixture.probabilities[:, None])
    assert_allclose(heads, (1 - np.eye(120, 121, 1)) / 120, atol=1e-7)


@pytest.mark.parametrize("size", [1e3, 1e6, 1e8])
@pytest.mark.parametrize("fill", [-1e9, -1e15])
def test_a_fill_against_a_large_coefficient(size, fill):
    """The first variable needs 1 / size of the second, so it pays fill / size."""
    solution = sm.Linear([12.3, fill], [[1, -size]], upper=0).solve(temperature=4.0)
    assert solution.marginals[0] == pytest.approx(np.clip((12.3 + fill / size) / 4, 0, 1), abs=1e-6)


@pytest.mark.parametrize("n", [50, 500, 5000])
@pytest.mark.parametrize("seed", range(3))
def test_a_knapsack_with_costs_of_all_sizes(seed, n):
    """A fractional knapsack is solved by taking the items greedily, in order of score for each unit of cost."""
    rng = np.random.default_rng(seed)
    scores, costs = rng.normal(size=n), 10 ** rng.uniform(-6, 6, n)
    order, expected = np.argsort(-scores / costs)[: np.sum(scores > 0)], np.zeros(n)
    expected[order] = np.clip((1e3 - np.append(0, np.cumsum(costs[order])[:-1])) / costs[order], 0, 1)
    assert_allclose(sm.Knapsack(scores, costs, 1e3).argmax(), expected, atol=1e-6)


def test_a_linear_program_that_runs_out_of_pivots_is_solved_again(rng, monkeypatch):
    """Seed 33778 of the soak needs this, but takes a minute. Here the first try gets no pivot at all."""
    monkeypatch.setattr(highs, "PIVOTS_PER_DIMENSION", (0, 100))
    costs, ones = rng.random((6, 6)), np.ones(12)
    sums = np.vstack([np.kron(np.eye(6), np.ones(6)), np.kron(np.ones(6), np.eye(6))])
    solver = highs.run_linear(costs.ravel(), (np.zeros(36), np.ones(36)), sums, (ones, ones))
    best = min(permutations(range(6)), key=lambda columns: costs[range(6), columns].sum())
    assert_allclose(np.reshape(solver.getSolution().col_value, (6, 6)), np.eye(6)[list(best)], atol=1e-9)
