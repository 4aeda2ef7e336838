"""What the contract suite cannot say of Transport: real masses, their gradients, and the cause of a failure."""

import pickle

import numpy as np
import piqp
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from support.plans import Plans, random_plans
from support.stress.transport import try_transport

import sparsemap as sm


def by_piqp(problem, temperature=1.0):
    (n, m), solver = problem.scores.shape, piqp.SparseSolver()
    solver.settings.eps_abs = solver.settings.eps_duality_gap_abs = 1e-13
    solver.settings.eps_rel = solver.settings.eps_duality_gap_rel = 1e-13
    by_row, by_col = sparse.kron(sparse.eye(n), np.ones((1, m))), sparse.kron(np.ones((1, n)), sparse.eye(m))
    least = problem.cols if problem.exact else np.full(m, -np.inf)
    gains = np.where(problem.limits > 0, problem.scores, 0).ravel()
    matrices = temperature * sparse.eye(n * m).tocsc(), -gains, by_row.tocsc(), problem.rows, by_col.tocsc()
    solver.setup(*matrices, least, problem.cols, np.zeros(n * m), problem.limits.ravel())
    solver.solve()
    return solver.result.x.reshape(n, m)


def softmaxes(rng, *shapes, scale=1.0, dtype=torch.float64):
    return [torch.tensor(scale * rng.normal(size=shape), dtype=dtype).softmax(-1) for shape in shapes]


def in_a_graph(scores, *arguments, **options):
    """A free variable beside it sends the factor to the general engines."""
    graph = sm.FactorGraph()
    u = graph.variable_from(scores)
    graph.variable_from(np.zeros(1))
    graph.add(sm.Transport(u, *arguments, **options))
    return graph


@pytest.mark.parametrize("first", range(0, 200, 50))
def test_random_problems_have_certificates_and_derivatives(first):
    outcomes = [try_transport(np.random.default_rng([1, seed]), {}) for seed in range(first, first + 50)]
    assert outcomes.count("gradient") >= 10


@pytest.mark.parametrize("exact", [True, False])
@pytest.mark.parametrize("capacity", [None, 0.4])
@pytest.mark.parametrize("scale", [0.05, 1, 30])
def test_plans_are_those_of_an_interior_point_method(rng, exact, capacity, scale):
    plan = 0.2 * rng.random((9, 14))
    problem = Plans(
        scale * rng.normal(size=plan.shape), plan.sum(1), plan.sum(0) * (1.2 - 0.2 * exact), exact, capacity, plan
    )
    assert_allclose(problem.factor().solve().marginals, by_piqp(problem), atol=1e-6)


def test_a_graph_gives_the_same_plans(rng):
    for _ in range(60):
        problem = random_plans(rng, 7)
        found = in_a_graph(*problem[:5]).solve().marginals[0]
        assert_allclose(found, problem.factor().solve().marginals, atol=1e-6)


@pytest.mark.parametrize("mass", [1e-30, 1e-9, 1e-3, 1e6, 1e30])
def test_masses_of_any_size_act_as_a_temperature(rng, mass):
    scores, (rows, cols) = 0.05 * rng.normal(size=(12, 9)), (each.numpy() for each in softmaxes(rng, 12, 9))
    expected = sm.Transport(scores, rows, cols).solve()
    found = sm.Transport(scores, mass * rows, mass * cols).solve(temperature=1 / mass)
    assert_allclose(found.marginals / mass, expected.marginals, atol=1e-10)
    assert_allclose(found.vjp(scores) / mass, expected.vjp(scores), atol=1e-10)


@pytest.mark.parametrize("kind", ["points", "sharp masses", "routing"])
@pytest.mark.parametrize("temperature", [1.0, 0.0])
def test_large_problems_that_are_nearly_linear_stay_on_the_fast_route(rng, kind, temperature):
    x, y = rng.normal(size=(2, 220, 2))
    masses = [each.numpy() for each in softmaxes(rng, 220, 220, scale=6.0 * (kind == "sharp masses"))]
    problem = Plans(-((x[:, None] - y) ** 2).sum(-1), *masses, True, None, None)
    if kind == "routing":
        problem = Plans(
            5 * rng.normal(size=(1000, 8)) + y[:8, 0], np.full(1000, 2.0), np.full(8, 260.0), False, 1, None
        )
    solution = problem.factor().solve(temperature=temperature)
    assert solution.iterations < 300
    assert problem.violation(solution.marginals) < 1e-10
    assert problem.gap(solution.marginals, temperature) < 1e-9


@pytest.mark.parametrize(("temperature", "most_steps"), [(1.0, 1000), (1e-4, 3000), (0.0, 5000)])
def test_histograms_with_thin_tails_stay_on_the_fast_route(temperature, most_steps):
    x = np.linspace(0, 1, 200)
    rows, cols = (np.exp(-((x - mean) ** 2) / width) for mean, width in [(0.2, 0.002), (0.6, 0.008)])
    problem = Plans(-((x[:, None] - x) ** 2), rows / rows.sum(), cols / cols.sum(), True, None, None)
    solution = problem.factor().solve(temperature=temperature)
    assert 100 < solution.iterations < most_steps  # The general engines report only a few steps.
    assert problem.violation(solution.marginals) < 1e-10
    assert problem.gap(solution.marginals, temperature) < 1e-8


def test_ties_at_temperature_zero_give_whole_plans(rng):
    for scores in (np.zeros((30, 7)), rng.integers(2, size=(30, 7)).astype(float)):
        problem = Plans(scores, np.full(30, 3.0), np.array([5.0, 10, 10, 15, 15, 15, 20]), True, 2, None)
        plan = problem.factor().argmax()
        assert_array_equal(plan, np.rint(plan))
        assert problem.violation(plan) == 0
        assert (scores * plan).sum() == pytest.approx((scores * problem.best(scores)).sum())


@pytest.mark.parametrize("shape", [(4, 6), (6, 4)])
@pytest.mark.parametrize("temperature", [0.7, 0.0])
@pytest.mark.parametrize("options", [{}, {"exact": False}, {"capacity": 0.16}])
def test_derivatives_for_scores_and_both_masses(rng, shape, temperature, options):
    inputs = [torch.tensor(0.2 * rng.normal(size=each), requires_grad=True) for each in (shape, *shape)]

    def layer(scores, rows, cols):
        room = 1.1 if "exact" in options else 1
        solution = sm.Transport(scores, rows.softmax(0), room * cols.softmax(0), **options).solve(
            temperature=temperature
        )
        return solution.marginals, solution.value

    assert torch.autograd.gradcheck(layer, inputs, check_forward_ad=True)
    assert torch.autograd.gradgradcheck(layer, inputs)


@pytest.mark.parametrize("exact", [True, False])
def test_a_graph_and_a_learnt_capacity_give_the_same_gradients(rng, exact):
    scores, weights = torch.tensor(0.3 * rng.normal(size=(2, 5, 7)))
    rows, cols = (each.requires_grad_() for each in softmaxes(rng, 5, 7, scale=0.2))
    capacity = torch.tensor(0.09, dtype=torch.float64, requires_grad=True)

    def outputs(capacity, build=sm.Transport):
        solution = build(scores, rows, cols * (1 if exact else 1.1), exact, capacity).solve()
        return (
            weights * (solution.marginals if build is sm.Transport else solution.marginals[0])
        ).sum() + solution.value

    expected = torch.autograd.grad(outputs(0.09), (rows, cols))
    for other in (outputs(capacity), outputs(0.09, in_a_graph)):
        torch.testing.assert_close(torch.autograd.grad(other, (rows, cols)), expected)
    assert torch.autograd.grad(outputs(capacity), capacity)[0] != 0
    for limit in (capacity, torch.tensor(rng.uniform(0.07, 0.1, (5, 7)), requires_grad=True)):
        assert torch.autograd.gradcheck(outputs, [limit], check_forward_ad=True)
        assert torch.autograd.gradgradcheck(outputs, [limit])


@pytest.mark.parametrize("shape", [(4, 6), (6, 4)])
def test_a_mass_of_zero_gets_the_derivative_from_above(rng, shape):
    scores, weights = rng.normal(size=(2, *shape))
    rows, cols = (np.append(0, each) for each in softmaxes(rng, shape[0] - 1, shape[1] - 1))
    solution = sm.Transport(scores, rows, cols).solve()
    assert not solution.marginals[0].any() and not solution.marginals[:, 0].any()
    for i, j in ((0, 1), (1, 0)):
        more = sm.Transport(scores, rows + 1e-6 * np.eye(shape[0])[i], cols + 1e-6 * np.eye(shape[1])[j]).solve()
        for gradient, change in (
            (solution.constraint_vjp(weights), (weights * (more.marginals - solution.marginals)).sum()),
            (solution.constraint_vjp(value_grad=1.0), more.value - solution.value),
        ):
            assert gradient["rows"][i] + gradient["cols"][j] == pytest.approx(change / 1e-6, abs=1e-4)


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
@pytest.mark.parametrize("exact", [True, False])
def test_totals_may_differ_by_rounding(rng, dtype, exact):
    rows, cols = softmaxes(rng, (40, 30), (40, 50), scale=3.0, dtype=dtype)
    scores = torch.tensor(rng.normal(size=(40, 30, 50)), dtype=torch.float32)
    transport = sm.Transport(scores, rows, cols, exact)
    plans = transport.solve().marginals
    torch.testing.assert_close(plans.sum(2), rows.float(), rtol=1e-6, atol=1e-12)
    assert (plans.sum(1) - cols).abs().max() < 4 * torch.finfo(dtype).eps
    assert transport.loss(plans) < 1e-5


def test_blocks_that_bans_keep_apart_may_each_be_off_by_rounding(rng):
    scores = np.full((7, 4), -np.inf)
    scores[:3, :1], scores[3:, 1:] = rng.normal(size=(3, 1)), rng.normal(size=(4, 3))
    rows, cols = np.float32([1 / 3] * 3 + [1 / 4] * 4), np.float32([1, 0.1, 0.2, 0.7])
    plan = sm.Transport(scores, rows, cols).solve().marginals
    assert_allclose(plan.sum(1), rows, atol=1e-12)
    assert_allclose(plan.sum(0), cols, atol=1e-7)


@pytest.mark.parametrize("build", [sm.Transport, in_a_graph])
@pytest.mark.parametrize("shape", [(10, 10), (3, 10), (10, 3)])
def test_whole_masses_fit_capacities_that_were_rounded_down(rng, build, shape):
    solution = build(rng.normal(size=shape), 0.7 * shape[1], 0.7 * shape[0], True, np.float32(0.7)).solve()
    assert_allclose(solution.marginals if build is sm.Transport else solution.marginals[0], 0.7, atol=1e-6)


def test_the_loss_of_a_fractional_plan(rng):
    scores = torch.tensor(rng.normal(size=(3, 5, 4)), requires_grad=True)
    rows, cols = softmaxes(rng, (3, 5), (3, 4))
    gold, solution = rows[..., None] * cols[:, None], sm.Transport(scores, rows, cols).solve(temperature=2.0)
    losses = sm.Transport(scores, rows, cols).loss(gold.float(), temperature=2.0, reduction="none")
    torch.testing.assert_close(losses, solution.value - (gold * (scores - gold)).sum((1, 2)), atol=1e-6, rtol=0)
    torch.testing.assert_close(
        torch.autograd.grad(losses.sum(), scores)[0], solution.marginals - gold, atol=1e-6, rtol=0
    )
    (found,) = torch.autograd.grad(sm.Transport(scores, rows.requires_grad_(), cols).loss(gold, reduction="sum"), rows)
    torch.testing.assert_close(
        found, torch.autograd.grad(sm.Transport(scores, rows, cols).solve().value.sum(), rows)[0]
    )
    with pytest.raises(ValueError, match="item 0: gold is not valid for Transport: it must be a plan"):
        sm.Transport(scores, rows, cols).loss(1.001 * gold)


def test_partial_gold_may_know_any_amounts(rng):
    scores, rows, cols = rng.normal(size=(3, 4)), np.array([2.0, 3, 1]), np.full(4, 1.5)
    gold = np.full((3, 4), -100.0)
    gold[0, 0], gold[1, 2] = 0.25, 0
    rest = sm.Transport(np.where(gold < 0, scores, -np.inf), rows - [0.25, 0, 0], cols - [0.25, 0, 0, 0]).solve()
    transport = sm.Transport(scores, rows, cols)
    assert transport.loss(gold) == pytest.approx(transport.solve().value - rest.value - 0.25 * (scores[0, 0] - 0.125))


def test_padding_may_hold_any_masses(rng):
    scores, rows, cols = rng.normal(size=(2, 4, 3)), np.array([[1, 2, np.nan, -1], [1, 1, 1, 1]]), np.array([1, 2, 1])
    expected = sm.Transport(scores[0, :2, :2], [1, 2], [1, 2]).solve().marginals
    solution = sm.Transport(scores, rows, cols, lengths=([2, 4], [2, 3])).solve()
    assert_array_equal(solution.marginals[0], np.pad(expected, ((0, 2), (0, 1))))
    assert not solution.constraint_vjp(scores, value_grad=np.ones(2))["rows"][0, 2:].any()


def test_nothing_to_move():
    assert_array_equal(sm.Transport(np.ones((2, 3)), 0, 0).solve().marginals, np.zeros((2, 3)))
    assert_array_equal(sm.Transport([[1, 2], [-np.inf] * 2], [1, 0], np.inf, exact=False).argmax(), [[0, 1], [0, 0]])


def test_mass_without_a_partner_is_refused():
    assert not sm.Transport(np.ones((2, 2)), 1, 1, False, lengths=(0, 2)).solve().marginals.any()
    with pytest.raises(sm.InfeasibleError, match=r"item 1: .* the rows have mass, but the other side is empty"):
        sm.Transport(np.ones((2, 2, 2)), 1, 1, lengths=([0, 2], [0, 0])).solve()
    with pytest.raises(sm.InfeasibleError, match="the columns have mass"):
        sm.Transport(np.ones((0, 2)), 1, 1).solve()


def test_a_long_sum_of_equal_masses_stays_on_the_fast_route(rng):
    solution = sm.Transport(rng.normal(size=(1, 100_000)), 1, 1e-5).solve()
    assert solution.iterations == 0
    assert_allclose(solution.marginals, 1e-5, rtol=1e-12)


CORNER = np.array([[0, -np.inf, -np.inf], [0, -np.inf, -np.inf], [0, 0, 0], [0, 0, 0]])


@pytest.mark.parametrize(
    ("scores", "rows", "cols", "options", "message"),
    [
        (0, 1, 1, {}, "add up to 4, but the columns' to 3$"),
        (0, 1, 2, {}, "the columns' to 6; with exact=False"),
        (0, 3e7, [4e7, 4e7, 4e7 - 1], {"exact": False}, "120000000, but the columns' to 119999999"),
        (0, 0.75, [1, 1, 1.0001], {}, "3, but the columns' to 3.0001"),
        (0, [3, 1, 1, 1], 2, {"capacity": 0.9}, "row 0 has a mass of 3, but its cells can hold only 2.7"),
        (CORNER, 1.5, [1.5, 4, 0.5], {}, "column 1 has a mass of 4, but its cells can hold only 3"),
        (CORNER, 1.5, 2, {}, "some rows together have more mass"),
        (CORNER, 1, [1.5, 9, 9], {"exact": False}, "some rows together have more mass"),
    ],
)
@pytest.mark.parametrize("build", [sm.Transport, in_a_graph])
def test_an_infeasible_problem_names_its_cause(scores, rows, cols, options, message, build):
    with pytest.raises(sm.InfeasibleError, match=message):
        build(scores + np.zeros((4, 3)), rows, cols, **options).solve()


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"rows": [[1, 1], [3, -1]]}, r"item 1: Transport's rows\[1\] is -1"),
        ({"cols": [np.nan, 1]}, r"item 0: Transport's cols\[0\] is nan"),
        ({"cols": [np.nan, 1], "exact": False}, r"cols\[0\] is nan"),
        ({"rows": np.inf, "cols": np.inf}, r"rows\[0\] is inf"),
        ({"capacity": [1, -1]}, "capacity must not be negative or NaN, but is -1"),
        ({"capacity": np.nan}, "capacity must not be negative or NaN"),
        ({"capacity": [[np.nan], [1]], "rows": [0, 2]}, "capacity must not be negative or NaN"),
        ({"capacity": -1, "rows": 0, "cols": 0}, "capacity must not be negative or NaN"),
        ({"rows": [1, 1, 1]}, "rows"),
        ({"cols": None}, "both the rows and the columns"),
        ({"scores": [[0, 0], [np.nan, 0]], "rows": [2, 0]}, r"scores\[1, 0\] is nan"),
    ],
)
def test_bad_input(changes, message):
    with pytest.raises(ValueError, match=message):
        sm.Transport(**{"scores": np.zeros((2, 2, 2)), "rows": 1, "cols": 1} | changes).solve()


def test_a_pickle_keeps_every_argument(rng):
    transport = sm.Transport(rng.normal(size=(3, 4)), [1, 2, 0.5], 1.5, False, rng.uniform(0.6, 1, 4), lengths=(2, 4))
    assert_array_equal(pickle.loads(pickle.dumps(transport)).solve().marginals, transport.solve().marginals)


def test_a_peaked_matching_needs_no_newton_step(rng):
    solution = sm.Matching(1e4 * rng.normal(size=(8, 30, 30))).solve()
    assert solution.integral.all() and not solution.iterations.any()


def test_vmap_may_map_over_the_masses(rng):
    scores, (rows, cols) = torch.tensor(rng.normal(size=(3, 4))), softmaxes(rng, (5, 3), 4)
    found = torch.func.vmap(torch.func.grad(lambda rows: sm.Transport(scores, rows, cols).solve().value))(rows)
    value = sm.Transport(scores.expand(5, 3, 4), rows.requires_grad_(), cols).solve().value
    torch.testing.assert_close(found, torch.autograd.grad(value.sum(), rows)[0])
