"""Scores of very different sizes, in every factor. The references add them up exactly, as fractions."""

from fractions import Fraction

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose
from scipy.optimize import linear_sum_assignment
from support.cases import CASES
from support.reference import distance_to_hull

import sparsemap as sm

LOWEST = np.finfo(float).min


def scattered(rng, array, values, share):
    return np.where(rng.random(array.shape) < share, rng.choice(values, array.shape), array)


SPOILERS = {
    "fills": lambda rng, x: scattered(rng, x, [-1e9, -1e15, -3.4e38, LOWEST], 0.5),
    "close fills": lambda rng, x: scattered(rng, x, [-1e9, -(2.0**31), -1e10], 0.7),
    "many fills": lambda rng, x: scattered(rng, x, -(10 ** rng.uniform(6, 300, 50)), 0.6),
    "added fills": lambda rng, x: x - 1e9 * rng.integers(0, 3, x.shape),
    "bonuses": lambda rng, x: scattered(rng, x, [1e13, 1e13, 3.7e12, 1e30], 0.2),
    "fills and bonuses": lambda rng, x: scattered(rng, x, [1e12, -1e12, -1e20], 0.4),
    "shift": lambda rng, x: x + 2.0**45,
    "shifted rows": lambda rng, x: x + 1e13 * rng.normal(size=(*x.shape[:1], *[1] * (x.ndim - 1))),
    "huge": lambda rng, x: 1e17 * x,
    "huge and tied": lambda rng, x: 1e14 * np.round(x) + rng.normal(size=x.shape),
}
spoilers = pytest.mark.parametrize("spoil", SPOILERS.values(), ids=SPOILERS)


@pytest.fixture(params=[case for case in CASES if case.has_whole_parts], ids=lambda case: case.name)
def case(request):
    return request.param


def draw(rng, case, spoil):
    """The arrays, and each structure's exact score."""
    arrays = [spoil(rng, array) for array in case.draw(rng)]
    scores = [Fraction(score) for array in arrays for score in array.ravel()]
    vertices = np.concatenate([part.reshape(len(part), -1) for part in case.parts], axis=1).astype(int)
    return arrays, np.array([sum(scores[i] * int(row[i]) for i in np.flatnonzero(row)) for row in vertices], object)


def behind(totals):
    return np.minimum(totals.max() - totals, 10**300).astype(float)


def assert_optimal(case, totals, marginals, temperature):
    """The marginals mix structures that are the best under the objective's gradient. Returns the optimal value."""
    u = marginals.ravel()
    slopes = -behind(totals) - temperature * case.vertices @ u
    best = slopes >= slopes.max() - 1e-6 * (temperature or 1)
    assert distance_to_hull(u, case.vertices[best]) <= 1e-6
    return totals.max() + Fraction(slopes.max() + temperature * u @ u / 2)


def assert_near(found, exact):
    if abs(exact) < 1e308:
        assert found == pytest.approx(float(exact), rel=1e-9, abs=1e-6)


@spoilers
def test_marginals_and_values(case, rng, spoil):
    for temperature, method in ((1, "auto"), (0.3, "active-set"), (0, "auto"), (1e-9, "auto")):
        arrays, totals = draw(rng, case, spoil)
        solution = case.build(*arrays).solve(temperature=temperature, method=method)
        assert_near(solution.value, assert_optimal(case, totals, solution.marginals, temperature))
        if case.has_oracle:
            mixture = solution.distribution()
            assert_allclose(mixture.expectation(mixture.parts), solution.marginals, atol=1e-6)


@spoilers
def test_losses(case, rng, spoil):
    for temperature, margin, index in ((1, 0, 0), (0.7, 0.5, 0), (1, 1, 3)):
        arrays, totals = draw(rng, case, spoil)
        gold = np.argsort(-totals)[index]
        costs = margin * (1 - case.vertices[gold])
        # The margin adds a bonus to each structure. A problem with the same gaps but moderate scores has the marginals.
        bonused = totals + [Fraction(cost) for cost in case.vertices @ costs]
        moderate = sm.Custom(np.zeros(len(costs)), picking(case.vertices), -np.minimum(behind(bonused), 1e4))
        best = assert_optimal(case, bonused, moderate.solve(temperature=temperature).marginals, temperature)
        own = bonused[gold] - Fraction(temperature * case.vertices[gold] @ case.vertices[gold] / 2)
        assert_near(case.build(*arrays).loss(case.compact[gold], margin=margin, temperature=temperature), best - own)


def picking(vertices):
    def oracle(scores, bonuses):
        best = np.argmax(vertices @ scores + bonuses)
        return vertices[best], np.arange(len(vertices)) == best

    return oracle


@spoilers
def test_best_structures(case, rng, spoil):
    arrays, totals = draw(rng, case, spoil)
    factor, compact = case.build(*arrays), np.array(case.compact).reshape(len(totals), -1)

    def regret(structure):
        return behind(totals)[(compact == np.ravel(structure)).all(1)][0]

    assert regret(factor.argmax()) <= 1e-6
    if case.has_topk:
        k = min(5, len(totals))
        expected = np.sort(behind(totals))[:k]
        assert_allclose([regret(each) for each in factor.topk(k)[0]], expected, rtol=1e-14, atol=1e-6)
        mixture = factor.topk_sparsemax(k)
        probabilities = sm.sparsemax(-expected)
        assert_allclose(mixture.probabilities, probabilities[probabilities > 0], atol=1e-6)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("temperature", [1, 0.1, 0])
def test_bans_and_padding_of_different_sizes(rng, dtype, temperature):
    scores, transitions = rng.normal(size=(30, 9)).astype(dtype), rng.normal(size=(9, 9)).astype(dtype)
    for inside in range(2, 9, 2):
        transitions[np.setdiff1d(np.arange(9), [inside - 1, inside]), inside] = -1e9
    scores[20:], padded = 0, np.where(np.arange(30)[:, None] < 20, scores, np.finfo(dtype).min)
    found, expected = (sm.Sequence(x, transitions).solve(temperature=temperature) for x in (padded, scores))
    grad = rng.normal(size=scores.shape)
    assert_allclose(found.marginals, expected.marginals, atol=1e-6)
    assert_allclose(found.vjp(grad), expected.vjp(grad), atol=1e-5)


@pytest.mark.parametrize(
    ("build", "shape"),
    [
        (lambda x: sm.DepTree(x, projective=True), (40, 40)),
        (sm.DepTree, (40, 40)),
        (sm.SpanTree, (40, 40)),
        (lambda x: sm.Highlights(x, 0.25, 40, exact=True), (200,)),
    ],
)
@pytest.mark.parametrize("temperature", [1, 0.3])
def test_a_large_shift_changes_nothing(rng, build, shape, temperature):
    """It does not change the other items of the batch either."""
    scores, grad = np.round(64 * rng.normal(size=(3, *shape))) / 64, rng.normal(size=(3, *shape))
    shifted = scores + np.reshape([2.0**40, 0, -(2.0**44)], (3, *[1] * len(shape)))
    found, expected = (build(x).solve(temperature=temperature) for x in (shifted, scores))
    assert_allclose(found.marginals, expected.marginals, atol=1e-9)
    assert_allclose(found.vjp(grad), expected.vjp(grad), atol=1e-7)
    mixture = found.distribution()
    assert_allclose(mixture.expectation(mixture.parts), expected.marginals, atol=1e-7)


def test_a_negative_shift_does_not_flatten_a_long_sentence(rng):
    """With equal scores, this face would pass the active set's limit."""
    scores = np.round(256 * rng.normal(size=(170, 170))) / 64
    assert_allclose(sm.SpanTree(scores - 2.0**36).solve().marginals, sm.SpanTree(scores).solve().marginals, atol=1e-8)


@pytest.mark.parametrize("exact", [False, True])
def test_one_bonus_leaves_the_other_scores_their_say(rng, exact):
    scores, graph = rng.normal(size=(12, 12)), sm.FactorGraph()
    scores[0, 0] = 1e13
    u = graph.variable_from(scores)
    graph.add(sm.Xor(u, dim=0))
    graph.add(sm.Xor(u, dim=1))
    rest = linear_sum_assignment(scores[1:, 1:], maximize=True)[1]
    assert (graph.solve_map(exact=exact).marginals == np.eye(12)[[0, *rest + 1]]).all()


def test_padding_is_ignored_beside_extreme_scores(rng):
    scores = rng.normal(size=(2, 6, 6))
    scores[1, 2, 3], scores[1, 4:], scores[1, :, 4:] = 1e20, np.nan, np.inf
    expected = sm.DepTree(np.minimum(scores[1, :4, :4], 100))
    assert_allclose(sm.DepTree(scores, [6, 4]).solve().marginals[1, :4, :4], expected.solve().marginals, atol=1e-9)
    assert (sm.DepTree(scores, [6, 4]).argmax()[1, :4] == expected.argmax()).all()


def test_the_lowest_float_is_no_ban_at_a_low_temperature():
    assert_allclose(sm.Xor(np.full(2, LOWEST)).solve(temperature=0.5).marginals, 0.5)


def test_an_extreme_item_can_be_infeasible():
    factor = sm.Matching([[[1, 0], [0, 1]], [[1e20, -np.inf], [3e19, -np.inf]]])
    for call in (factor.solve, factor.argmax, lambda: factor.topk(2)):
        with pytest.raises(sm.InfeasibleError, match="batch item 1"):
            call()


def test_what_cannot_be_certified_raises(rng):
    """Every matching has the same score but for rounding errors, which are huge themselves."""
    scores = 1e40 * (rng.normal(size=(40, 1)) + rng.normal(size=40))
    with pytest.raises(sm.ConvergenceError, match="tie or nearly tie"):
        sm.Matching(scores).solve()


@pytest.mark.parametrize("temperature", [0.0, 1e-5, 1.0])
def test_tiny_entries_of_fractional_gold_count_under_a_shift(rng, temperature):
    """The total mass is fixed, so a shift changes no loss."""
    for _ in range(4):
        gold, scores = 1e-8 * rng.random((6, 30)), np.round(rng.standard_cauchy((6, 30)) * 64) / 64
        factors = [sm.Transport(scores + shift, gold.sum(1), gold.sum(0)) for shift in (0, -1e9)]
        assert_allclose(*(factor.loss(gold, temperature=temperature) for factor in factors), atol=1e-8)


@pytest.mark.filterwarnings("ignore::sparsemap.ConvergenceWarning")
def test_an_early_stop_does_not_make_huge_scores_too_close(rng):
    """The scores are so far apart that the solution is the best sequence."""
    scores, transitions = rng.normal(size=(70, 9)), 3 * rng.normal(size=(69, 9, 9)) * (rng.random((69, 9, 9)) < 0.1)
    best = sm.Sequence(scores, transitions).argmax()
    solution = sm.Sequence(scores + 1e7, transitions).solve(temperature=1e-5, max_iter=1)
    assert not solution.converged or (solution.marginals.argmax(1) == best).all()


@pytest.mark.parametrize("limit", [{"tol": 0.01}, {"max_iter": 1}])
def test_learnt_masses_get_gradients_under_huge_scores_and_an_early_stop(rng, limit):
    scores = np.round(rng.normal(size=(2, 30)) * 64) / 64
    rows, found = np.array([10.0, 20.0]), []
    for shift, options in [(0, {}), (-1e9, limit)]:
        masses = torch.tensor(rows, requires_grad=True)
        plan = sm.Transport(torch.tensor(scores + shift), masses, 1).solve(**options).marginals
        plan.square().sum().backward()
        found.append(np.append(plan.detach(), masses.grad))
    assert_allclose(*found, atol=1e-6)
