"""Soft ranks, sorting and top-k against SciPy, enumeration and their definitions. They share the tests of habits."""

import itertools

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal
from scipy.optimize import isotonic_regression
from scipy.stats import rankdata
from support.mapping_cases import RANKS, each
from support.mapping_reference import bisect

import sparsemap as sm

both_routes = pytest.mark.usefixtures("route")

DRAWS = {
    "normal": lambda rng, n: rng.normal(size=n),
    "tied": lambda rng, n: np.round(3 * rng.normal(size=n)) / 3,
    "heavy tails": lambda rng, n: rng.standard_cauchy(n),
    "clusters": lambda rng, n: rng.integers(3, size=n) + 1e-7 * rng.normal(size=n),
    "falling": lambda rng, n: np.linspace(1, -1, n),
    "equal": lambda rng, n: np.zeros(n),
}


def project(point, vertex):
    """The nearest point in the hull of the vertex's permutations, by SciPy's isotonic regression."""
    order, result = np.argsort(point), np.empty(len(point))
    result[order] = point[order] - isotonic_regression(point[order] - np.sort(vertex)).x
    return result


@each("draw", DRAWS)
@pytest.mark.parametrize("n", [2, 12, 13, 100, 5000])
def test_values_against_isotonic_regression(rng, draw, n):
    scores, places = draw(rng, n), np.arange(1.0, n + 1)
    for spacing in (0.1 / n, 1 / n, 3 / n, 5 / n, 1):
        assert_allclose(sm.soft_rank(scores, spacing), project(scores / spacing, places), atol=1e-7, rtol=0)
        assert_allclose(sm.soft_sort(scores, 1 / spacing), project(places * spacing, scores), atol=1e-9, rtol=0)


@both_routes
@each("draw", DRAWS)
@pytest.mark.parametrize("n", [2, 13, 3000])
@pytest.mark.parametrize(("dtype", "tolerance"), [(np.float32, 2e-7), (np.float64, 1e-12)])
def test_top_k_against_bisection(rng, draw, n, dtype, tolerance):
    scores = draw(rng, n).astype(dtype)
    for k, temperature in itertools.product({1, n // 3 + 1, n - 1}, (1 / 64, 1, 32)):
        gaps = (scores.astype(float) - np.sort(scores)[-k]) / temperature
        threshold = bisect(lambda level, gaps=gaps, k=k: np.clip(gaps - level, 0, 1).sum() / k, -1, 0)
        found = sm.soft_topk(torch.tensor(scores), k, temperature)
        assert_allclose(found, np.clip(gaps - threshold, 0, 1), atol=tolerance, rtol=0)


@pytest.mark.parametrize("temperature", [0.2, 1, 4])
def test_no_vertex_improves_on_the_result(rng, temperature):
    """The result u is the projection of a point z if it is in the hull, and <z - u, v - u> <= 0 for each vertex v."""
    places = np.arange(1.0, 6)
    for scores in rng.normal(size=(10, 5)):
        for found, point, vertex in (
            (sm.soft_rank(scores, temperature), scores, places),
            (sm.soft_sort(scores, temperature), places, scores),
            (sm.soft_topk(scores, 2, temperature), scores, 1.0 * (places > 3)),
        ):
            slack = np.cumsum(np.sort(found) - np.sort(vertex))
            assert slack.min() > -1e-12 and abs(slack[-1]) < 1e-12
            assert ((list(itertools.permutations(vertex)) - found) @ (point / temperature - found)).max() < 1e-12


@both_routes
@each("draw", DRAWS)
def test_temperature_zero(rng, draw):
    scores, upstream = torch.tensor(draw(rng, 300), requires_grad=True), torch.tensor(rng.normal(size=300))
    lowest, highest = (rankdata(scores.detach(), method) for method in ("min", "max"))
    chosen = np.clip((highest - 260) / (highest - lowest + 1), 0, 1)
    for found, expected in ((sm.soft_rank(scores, 0), (lowest + highest) / 2), (sm.soft_topk(scores, 40, 0), chosen)):
        assert_allclose(found.detach(), expected, atol=1e-14, rtol=0)
        for create_graph in (False, True):
            assert not torch.autograd.grad(found, scores, upstream, True, create_graph)[0].any()
    found, expected = sm.soft_sort(scores, 0), scores.sort(stable=True).values
    assert torch.equal(found, expected)
    assert torch.equal(*(torch.autograd.grad(result, scores, upstream)[0] for result in (found, expected)))


def test_sorting_scores_of_every_size(rng):
    """Each round of the sort splits off only the few largest scores."""
    largest, sizes = np.finfo(float).max, 2.0 ** np.arange(-1074, 1024)
    scores = rng.permutation([*sizes, *-sizes, 0.0, -0.0, largest, -largest, largest])
    assert_array_equal(sm.soft_sort(scores, 0), np.sort(scores))
    assert_array_equal(sm.soft_rank(scores, 0), rankdata(scores))
    scores = scores[abs(scores) < 1e4].repeat(2)
    assert_array_equal(sm.Ranking(scores).argmax(), rankdata(scores, "ordinal"))


@both_routes
@pytest.mark.parametrize(("dtype", "shift"), [(np.float32, 2.0**16), (np.float64, 2.0**45)])
def test_levels_far_apart_keep_their_small_differences(rng, dtype, shift):
    small, places = rng.integers(-32, 32, size=(3, 20)) / 64, np.arange(1.0, 21)
    largest = np.finfo(dtype).max
    scores = torch.tensor(np.array([-largest, *(small + np.array([[-shift], [0], [shift]])).flat, largest], dtype))
    expected = np.concatenate([project(16 * level, places) + 1 + 20 * i for i, level in enumerate(small)])
    assert_allclose(sm.soft_rank(scores, 1 / 16), [1, *expected, 62], rtol=4 * np.finfo(dtype).eps)
    for i, level in enumerate(small):
        expected = [0] * (1 + 20 * i) + [*project(level, 1.0 * (places > 15))] + [1] * (41 - 20 * i)
        assert_allclose(sm.soft_topk(scores, 46 - 20 * i), expected, atol=4 * np.finfo(dtype).eps)


def test_sorting_the_largest_numbers_does_not_overflow():
    largest = np.finfo(float).max
    assert_allclose(sm.soft_sort([largest, -largest, largest, largest]), [largest / 2] * 4)
    assert_allclose(sm.soft_sort([largest / 2, -largest / 2, 0]), [-1, 0, 1])


@both_routes
@pytest.mark.parametrize("temperature", [0, 1])
def test_k_from_zero_to_more_than_there_are(temperature):
    scores = torch.tensor([[0.5, -np.inf, 0.25, 0], [0.5, 0.1, 0.25, 0]], requires_grad=True)
    for k, rows in ((0, 2), (3, 1), (4, 2), (10**30, 2)):
        found = sm.soft_topk(scores[:rows], k, temperature)
        assert_array_equal(found.detach(), (scores[:rows] > -np.inf) * (k > 0))
        assert not torch.autograd.grad(found[0, 0], scores)[0].any()


def test_they_agree_with_the_factors_and_with_sparsemax(rng):
    scores = rng.normal(size=(4, 30))
    assert_allclose(sm.soft_rank(scores, 0.1), sm.Ranking(scores).solve(temperature=0.1).marginals)
    assert_allclose(sm.soft_topk(scores, 7), sm.Budget(scores, 7, exact=True).solve().marginals, atol=1e-12)
    assert_allclose(sm.soft_topk(scores, 1), sm.sparsemax(scores), atol=1e-12)


@both_routes
@pytest.mark.parametrize("shape", [(), (1,), (3, 1), (0,), (0, 5), (5, 0), (2, 0, 3)])
@pytest.mark.parametrize(("name", "value", "slope"), [("soft_rank", 1, 0), ("soft_sort", -3, 1), ("soft_topk", 1, 0)])
@pytest.mark.parametrize("create_graph", [False, True])
def test_degenerate_shapes(shape, name, value, slope, create_graph):
    scores = torch.full(shape, -3.0, requires_grad=True)
    found = RANKS[name](scores)
    assert torch.equal(found, torch.full_like(scores, value))
    gradient = torch.autograd.grad(found.sum(), scores, create_graph=create_graph)[0]
    assert torch.equal(gradient, torch.full_like(scores, slope))


@each("mapping", RANKS)
@pytest.mark.parametrize("temperature", [-1, np.nan, np.inf, 1e-40, 1e40, None, torch.tensor(1.0)])
def test_bad_temperatures(mapping, temperature):
    with pytest.raises(ValueError, match="temperature must be"):
        mapping([1, 2], temperature=temperature)


@pytest.mark.parametrize("k", [-1, 1.5, None])
def test_bad_k(k):
    with pytest.raises(ValueError, match="k must be"):
        sm.soft_topk([1, 2], k)
