"""Linear and Knapsack: bounds, forms of the matrix, fractional gold, and the interior-point start."""

import itertools

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.optimize import LinearConstraint, linprog, milp
from support.stress.programs import Rows, check_optimality, try_program

import sparsemap as sm

MISSING = -100


def grid_flow(n):
    nodes = np.arange(n * n).reshape(n, n)
    ends = np.r_[nodes[:, :-1].ravel(), nodes[:-1].ravel(), nodes[:, 1:].ravel(), nodes[1:].ravel()]
    count = len(ends) // 2
    matrix = sparse.csr_array((np.repeat([1.0, -1.0], count), (ends, np.tile(np.arange(count), 2))))
    return matrix, np.eye(n * n)[0] - np.eye(n * n)[-1]


@pytest.mark.parametrize("seed", [346, 849, 3267, 4292, 5311, 5782, 7421, 9504, 10810])
def test_rare_programs_of_the_soak(seed):
    """They have fills with tracked bounds, a tiny temperature, large marginals or redundant equations."""
    assert try_program(np.random.default_rng(seed), {}) in ("gradient", "kink", "value", "unbounded")


def test_bounds_alone_clip_the_scores(rng):
    scores, least, most = 3 * rng.normal(size=(4, 3)), rng.normal(size=(4, 1)) - 1, np.array([2, np.inf, 3.5])
    factor = sm.Linear(scores, np.zeros(4), upper=1, bounds=(least, most[None]), dim=0, lengths=[4, 4, 2])
    real = np.arange(4)[:, None] < [4, 4, 2]
    assert_allclose(factor.solve(temperature=0.5).marginals, np.clip(2 * scores, least, most) * real)


def test_bounds_in_a_graph():
    """The first variable is in [0, 1] for the Xor, the second is negated, and the last is touched by nothing."""
    graph = sm.FactorGraph()
    u = graph.variable_from([0.0, -9.0, 9.0, 0.0, 9.0])
    graph.add(sm.Linear([u[0], ~u[1], u[2]], [[0, 1, 1]], upper=7, bounds=([0.8, -5, -5], [5, 3, 5])))
    graph.add(sm.Xor(u[[0, 3]]))
    assert_allclose(graph.solve().marginals, [0.8, -2, 4, 0.2, 1], atol=1e-9)
    assert graph.is_valid({u: [0.9, -1.5, 4.5, 0.1, 0.3]})
    for gold in ([0.7, 0, 0, 0.3, 0], [0.9, 0, 0, 0.3, 0], [1, -2.5, 0, 0, 0], [1, -2, 5, 0, 0], [1, 0, 0, 0, 1.5]):
        assert not graph.is_valid({u: gold})


def test_exact_map_keeps_to_the_bounds():
    graph = sm.FactorGraph()
    graph.add(sm.Linear(graph.variable_from([3, 2, -1]), [[1, 1, 1]], upper=2.5, bounds=([0, 0, 0.2], [0.9, 1, 1])))
    assert_array_equal(graph.solve_map(exact=True).marginals, [0, 1, 1])


@pytest.mark.parametrize("temperature", [0.0, 1.0])
def test_large_scores_without_bounds(temperature):
    """On the line u0 + u1 = 1 the penalty is least where the two differ as their scores do."""
    factor = sm.Linear([3e6, 1e6, -1e30], [[1, 1, 1]], 1, 1, ([-np.inf, -np.inf, 0], None))
    if temperature:
        assert_allclose(factor.solve().marginals, [1e6 + 0.5, 0.5 - 1e6, 0], atol=1e-6, rtol=0)
    else:
        with pytest.raises(ValueError, match="unbounded: at temperature 0"):
            factor.argmax()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"bounds": 1}, "must be a pair"),
        ({"bounds": (1, [2, 0])}, r"no number lies within the bounds \(1, 0\) of variable 1"),
        ({"bounds": (np.nan, 1)}, "no number lies within"),
        ({"bounds": (np.inf, None)}, "no number lies within"),
        ({"bounds": (0, [1, 1, 1])}, "does not broadcast"),
        ({"bounds": (2, 3)}, "infeasible"),
        ({"bounds": (None, None), "lower": np.inf, "upper": None}, "infeasible"),
        ({"bounds": (None, None), "matrix": [[1, 1], [2, 2]], "lower": [1, 3], "upper": [1, 3]}, "infeasible"),
        ({"bounds": (0.1, 1), "scores": [0, -np.inf]}, "infeasible"),
        ({"matrix": np.ones((3, 1, 2))}, "does not broadcast"),
        ({"matrix": torch.ones(3, 1, 2).to_sparse()}, "does not broadcast"),
        ({"matrix": torch.ones(1, 2).to_sparse(1)}, "no dense axes"),
        ({"matrix": [[1, np.nan]]}, "must be finite"),
        ({"matrix": [[1, 1j]]}, "real numbers"),
    ],
)
def test_errors(arguments, message):
    with pytest.raises(ValueError, match=message):
        sm.Linear(**{"scores": [1.0, 2.0], "matrix": [[1, 1]], "upper": 1, **arguments}).solve()


@pytest.mark.parametrize("form", [np.asarray, torch.tensor, lambda array: torch.tensor(array).to_sparse()])
@pytest.mark.parametrize("shape", [(3, 2, 5), (3, 4, 2, 5), (1, 4, 2, 5)])
def test_a_matrix_for_each_item_or_slice(form, shape, rng):
    scores, matrices = rng.normal(size=(3, 4, 5)) + 1, rng.random(shape) * (rng.random(shape) < 0.6)
    graph = sm.FactorGraph(batch_dims=1)
    factor = graph.add(sm.Linear(graph.variable_from(scores), form(matrices), upper=0.4, dim=1))
    solution, each = graph.solve(), np.broadcast_to(matrices.reshape(len(matrices), -1, 2, 5), (3, 4, 2, 5))
    expected = np.zeros(each.shape)
    for place in np.ndindex(3, 4):
        own = sm.Linear(scores[place], each[place], upper=0.4).solve()
        assert_allclose(solution.marginals[place], own.marginals, atol=1e-9)
        expected[place] = own.constraint_vjp(scores[place])["matrix"]
    found = solution.constraint_vjp(scores)[factor]["matrix"]
    expected = expected.sum(1) if len(shape) == 3 else expected.sum(0, keepdims=True) if shape[0] == 1 else expected
    if torch.is_tensor(found):
        found, expected = found.to_dense(), expected * (matrices != 0)
    assert_allclose(found, expected, atol=1e-9)


def test_a_sparse_matrix_gets_gradients_for_its_stored_entries():
    """Both rows are tight at u = (0.25, 0.5, 0), with multipliers of 1.375 and 2.5."""
    matrix = sparse.coo_array(([2.0, 0.0, 1.0], ([0, 0, 1], [0, 1, 1])), (2, 3))
    expected = [[-1.375 * 0.25, -1.375 * 0.5, 0], [0, -2.5 * 0.5, 0]]
    found = sm.Linear([3.0, 3.0, -1.0], matrix, upper=0.5).solve().constraint_vjp(value_grad=1.0)["matrix"]
    assert_allclose(found.toarray(), expected)
    leaf = torch.sparse_coo_tensor([[0, 0, 1], [0, 1, 1]], [2.0, 0, 1], (2, 3), check_invariants=True).requires_grad_()
    graph = sm.FactorGraph()
    graph.add(sm.Linear(graph.variable_from(torch.tensor([3.0, 3.0, -1.0])), leaf, upper=0.5))
    for _ in range(2):
        graph.solve().value.backward()
    assert leaf.grad.is_sparse
    assert_allclose(leaf.grad.to_dense() / 2, expected)


def test_nearly_parallel_rows_get_gradients():
    """They fix u1 = (b1 - b0) / close, and leave the other two to share the rest."""
    close = 2.0**-26
    matrix, scores = np.array([[1, 1, 1], [1, 1 + close, 1]]), np.array([0.9, 0.2, 0.5])
    sides = matrix @ [0.25, 0.5, 0.25]
    solution = sm.Linear(scores, matrix, sides, sides, ([-1], [0.375, 1, 1])).solve()
    assert_allclose(solution.marginals, [0.375, 0.5, 0.125], atol=1e-7)
    found = solution.constraint_vjp([0, 1, 0.5])
    assert_allclose(found["lower"] + found["upper"], [0.5 - 0.5 / close, 0.5 / close], rtol=1e-6)
    assert_allclose(found["upper bounds"], [-0.5, 0, 0], atol=1e-6)
    rows = Rows(matrix, solution.marginals, 0, 0, solution.marginals + 1, [0.375, 1, 1] - solution.marginals)
    check_optimality(scores, 1, solution.marginals, rows.arguments(), solution.constraint_vjp(value_grad=1.0), 1e-6)


@pytest.mark.parametrize("dtype", [torch.float64, torch.float32, torch.bfloat16])
def test_fractional_gold(dtype, rng):
    scores, matrix = rng.normal(size=(6, 8)), rng.normal(size=(3, 8))
    exact = 4 * rng.random((6, 8)) - 1
    sides, gold = exact @ matrix.T, torch.tensor(exact).to(dtype)
    factor, seen = sm.Linear(torch.tensor(scores), matrix, sides, sides, (-1, 3)), gold.double().numpy()
    expected = factor.solve().value.numpy() - (seen * (scores - seen / 2)).sum(1)
    assert_allclose(factor.loss(gold, reduction="none"), expected, atol=1e-9)
    assert factor.is_valid(gold).all()
    off = gold.clone()
    off[:, 0] += max(100 * torch.finfo(dtype).eps, 1e-3)
    assert not factor.is_valid(off).any()
    with pytest.raises(ValueError, match="gold is not valid for Linear"):
        factor.loss(off)
    assert_allclose(factor.nearest(exact + matrix[0]), exact, atol=1e-8)


def test_the_nearest_to_partial_bits_is_whole():
    """With the first on, only the last completes the sum. The relaxation would also allow halves."""
    assert_array_equal(
        sm.Linear(np.zeros(4), [[1, 4, 6, 2]], 3, 3).nearest([1, MISSING, MISSING, MISSING]), [1, 0, 0, 1]
    )


def test_partly_known_fractional_gold():
    """With u0 = 2.5 the others share 0.5, so they are (0.75, -0.25)."""
    factor = sm.Linear([0.0, 2.0, 1.0], [[1, 1, 1]], 3, 3, (-1, 3))
    agreeing = 2 * 0.75 - 0.25 - (2.5**2 + 0.75**2 + 0.25**2) / 2
    assert factor.loss([2.5, MISSING, MISSING]) == pytest.approx(factor.solve().value - agreeing)
    for gold in ([3.5, MISSING, MISSING], [2.5, 2, MISSING]):
        with pytest.raises(sm.InfeasibleError, match="no structure agrees"):
            factor.loss(gold)


@pytest.mark.parametrize("scale", [0.0, 0.05, 5.0, 1e3])
def test_a_flow_takes_few_steps_at_any_scale(scale, rng):
    """Newton's method alone takes over 60 steps at a scale of 5."""
    (matrix, sides), scores = grid_flow(16), scale * rng.normal(size=(3, 480))
    solution = sm.Linear(scores, matrix, sides, sides).solve()
    assert solution.iterations.max() <= 25
    alone = sm.Linear(scores[2], matrix.toarray(), sides, sides, (np.zeros(480), np.ones(480))).solve()
    arguments = matrix.toarray(), sides, sides, 0, 1
    check_optimality(scores[2], 1, solution.marginals[2], arguments, alone.constraint_vjp(value_grad=1.0), 1e-6)
    sm.Linear(scores[0, :180], *grid_flow(10)).solve()  # The worker forgets its plan.
    assert_array_equal(sm.Linear(scores[1], matrix, sides, sides).solve().marginals, solution.marginals[1])


def test_a_linear_program_takes_few_steps(rng):
    (matrix, sides), scores = grid_flow(25), rng.normal(size=1200)
    solution = sm.Linear(scores, matrix, sides, sides).solve(temperature=0.0)
    assert 0 < solution.iterations <= 40
    assert_allclose(solution.marginals, linprog(-scores, A_eq=matrix, b_eq=sides).x, atol=1e-9)


def test_a_restart_keeps_counts_and_pairs(rng):
    """With a limit on its steps, Newton's method works alone."""
    (matrix, sides), graph = grid_flow(8), sm.FactorGraph(batch_dims=1)
    u = graph.variable_from(8 * rng.normal(size=(4, 112)))
    graph.add(sm.Linear(u, matrix, sides, sides))
    graph.add(sm.Budget(u[:56].reshape(8, 7), 2, dim=1))
    graph.add(sm.Or(u[60:70]))
    graph.add(sm.Pair(u[:20], u[80:100], 3 * rng.normal(size=20)))
    restarted, plain = graph.solve(), graph.solve(max_iter=1000)
    assert restarted.iterations.sum() < plain.iterations.sum() / 2
    assert_allclose(restarted.marginals, plain.marginals, atol=1e-8)


def test_whole_knapsacks_against_enumeration(rng):
    """Costs may be negative, zero or beyond the budget, and share a divisor."""
    bits = np.array(list(itertools.product([0, 1], repeat=8)))
    costs = rng.integers(-3, 12, (300, 8)) * rng.choice([1, 7, 10**12], (300, 1))
    budgets = np.abs(costs).max(1) * rng.uniform(0, 4, 300)
    scores = np.where(
        rng.random((300, 8)) < 0.1, -1e3, rng.integers(-2, 9, (300, 8)) + rng.random((300, 8)).round(0) / 3
    )
    totals = np.where(costs @ bits.T <= budgets[:, None], scores @ bits.T, -np.inf)
    factor = sm.Knapsack(scores, costs, budgets, integral=True)
    best = factor.argmax()
    assert best.dtype == np.int64 and ((best * costs).sum(1) <= budgets).all()
    assert_allclose((best * scores).sum(1), totals.max(1))
    assert_allclose(factor.topk(4)[1], -np.sort(-totals)[:, :4])


def test_a_large_whole_knapsack_is_optimal(rng):
    costs = rng.integers(1, 200, 150)
    scores, fits = costs / 100 + 0.3 * rng.normal(size=150), LinearConstraint(costs, ub=4000)
    solution = sm.Knapsack(scores, costs, 4000, integral=True).solve()
    mixture, gradient = solution.distribution(), scores - solution.marginals
    assert (mixture.parts @ costs <= 4000).all()
    assert_allclose(mixture.probabilities @ mixture.parts, solution.marginals, atol=1e-8)
    best = milp(-gradient, constraints=fits, integrality=1, bounds=(0, 1), options={"mip_rel_gap": 0})
    assert -best.fun <= gradient @ solution.marginals + 1e-6


def test_a_whole_knapsack_in_an_exact_search():
    graph = sm.FactorGraph()
    u = graph.variable_from([5.0, 4.0, 3.5, 1.0])
    graph.add(sm.Knapsack(u, [4, 3, 3, 1], np.float32(6.9999995), integral=True))
    graph.add(sm.AtMostOne(u[:2]))
    assert_array_equal(graph.solve_map(exact=True).marginals, [1, 0, 1, 0])


@pytest.mark.parametrize(
    ("costs", "budget", "message"),
    [
        ([[1, 2], [1, 2.5]], 3, "batch item 1: with integral=True the costs must be whole numbers"),
        ([1, 2.0**60], 3, "under 2\\*\\*53"),
        ([10**8, 10**8 + 1], 1.5e8, "may be at most 134217728"),
        (torch.ones(2, requires_grad=True), 1, "no gradient is computed for costs with integral=True"),
        ([1, 2], torch.ones((), requires_grad=True), "no gradient is computed for a budget with integral=True"),
        ([1, -2], -3, "infeasible"),
    ],
)
def test_errors_of_whole_knapsacks(costs, budget, message):
    with pytest.raises(ValueError, match=message):
        sm.Knapsack(np.ones((2, 2)), costs, budget, integral=True).solve()
