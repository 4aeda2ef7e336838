"""The flow engine on problems too large to enumerate, by certificates of optimality and by differences."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from scipy.sparse.linalg import lsqr
from support.reference import grid_edges
from support.stress import best_scores
from support.stress.factors import random_dag

import sparsemap as sm


def with_hubs(n):
    """A grid in which the source leads to every node, and every node to the target."""
    inner = np.arange(1, n * n - 1)
    return np.vstack([grid_edges(n, n), np.c_[0 * inner, inner], np.c_[inner, 0 * inner + n * n - 1]])


# The wide ones need the minimum-degree order, and the others the frontal method.
GRAPHS = {
    "narrow grid": lambda rng: grid_edges(60, 7),
    "wide grid": lambda rng: grid_edges(75, 70),
    "hubs": lambda rng: with_hubs(25),
    "short edges": lambda rng: random_dag(rng, 400, 1500, 10),
    "long edges": lambda rng: random_dag(rng, 300, 2500, 300),
}


@pytest.mark.parametrize("scale", [0, 0.003, 0.2, 3])
@pytest.mark.parametrize("name", GRAPHS)
def test_paths_are_optimal_and_their_gradient_is_the_projection_on_circulations(name, scale, rng):
    edges = GRAPHS[name](rng)
    scores, count = scale * rng.normal(size=len(edges)), len(edges)
    solution = sm.Path(scores, edges).solve()
    u = solution.marginals
    incidence = sparse.csc_array((np.repeat([1.0, -1], count), (edges.T.ravel(), np.tile(np.arange(count), 2))))
    outflows = incidence @ u
    assert u.min() >= 0
    assert_allclose([outflows[0], np.abs(outflows[1:-1]).max(), outflows[-1]], [1, 0, -1], atol=1e-9)
    assert best_scores.path(scores - u, edges) - (scores - u) @ u < 1e-8
    assert solution.iterations < 60
    if scale:
        grad, used = rng.normal(size=count), u > 0
        moving = incidence[:, used].T
        expected = grad[used] - moving @ lsqr(moving, grad[used], atol=1e-13, btol=1e-13, iter_lim=10**5)[0]
        assert_allclose(solution.vjp(grad)[used], expected, atol=1e-6)
        assert not solution.vjp(grad)[~used].any()


def check_difference(solve, scores, direction, found):
    """Returns whether the two one-sided differences agree. If they do, `found` must equal them."""
    behind, centre, ahead = (solve(scores + step * direction).marginals for step in (-1e-6, 0, 1e-6))
    smooth = np.abs(ahead - 2 * centre + behind).max() < 1e-10
    if smooth:
        assert_allclose(found, (ahead - behind) / 2e-6, atol=2e-4)
    return smooth


def test_an_alignment_whose_face_is_past_the_limit_of_the_active_set(rng):
    # Each cell of a large interior keeps its own score, so it moves freely.
    inside = sm.Alignment(np.zeros((125, 125))).solve().marginals
    scores = inside + 1e-4 * rng.random(inside.shape)
    solution = sm.Alignment(scores).solve()
    u, direction = solution.marginals, rng.normal(size=scores.shape)
    assert best_scores.alignment(scores - u) - np.sum((scores - u) * u) < 1e-8
    assert solution.iterations < 60
    # The Jacobian is a projection, so this estimates its rank.
    found = solution.vjp(direction)
    assert np.sum(found * direction) > 12_500
    assert_allclose(solution.vjp(found), found, atol=1e-8)


@pytest.mark.parametrize("options", [{}, {"steps": "monotonic"}, {"band": 3}], ids=str)
@pytest.mark.parametrize("scale", [0, 0.01, 0.3, 5])
def test_alignments_agree_with_the_active_set(options, scale, rng):
    factor = sm.Alignment(scale * rng.normal(size=(3, 26, 20)), ([26, 20, 9], [20, 20, 1]), **options)
    found, expected = factor.solve(), factor.solve(method="active-set")
    assert_allclose(found.marginals, expected.marginals, atol=1e-7)
    if scale:
        grad = rng.normal(size=found.marginals.shape)
        assert_allclose(found.vjp(grad), expected.vjp(grad), atol=1e-6)


def with_flat_end(scores):
    """Nearly flat scores after these make the face too large for the active set to be tried."""
    noise = 0.01 * np.random.default_rng(0).normal(size=(30, 12) if scores.ndim == 2 else (30, *scores.shape[1:]))
    if scores.ndim == 3:
        return np.concatenate([scores, noise])
    whole = np.full(np.add(scores.shape, noise.shape), -np.inf)
    whole[: len(scores), : scores.shape[1]], whole[len(scores) :, scores.shape[1] :] = scores, noise
    return whole


@pytest.mark.parametrize(
    ("build", "shape"),
    [
        (sm.Alignment, (5, 6)),
        (lambda x: sm.Alignment(x, steps="monotonic"), (9, 4)),
        (lambda x: sm.Segments(x, np.zeros((3, 3))), (6, 2, 3)),
        (lambda x: sm.Segments(x, np.eye(3)), (6, 1, 3)),
    ],
)
def test_gradients_under_ties(build, shape, rng):
    smooth = 0
    for _ in range(100):
        scores = with_flat_end(rng.choice([0, 0.25, 0.5, -3], size=shape, p=[0.3, 0.2, 0.2, 0.3]))
        direction = rng.normal(size=scores.shape)
        found = build(scores).solve().vjp(direction)
        smooth += check_difference(lambda x: build(x).solve(), scores, direction, found)
    assert smooth >= 10


@pytest.mark.parametrize(
    ("build", "scores"),
    [
        (sm.Alignment, [[0, 0.5, 0.25], [0.25, 0.5, 1], [-3, 1, 1]]),
        (lambda x: sm.Segments(x, np.zeros((3, 3))), [[[1, 0, 0.25]], [[0.25, 0, 1]], [[0.25, 0, 1]]]),
        (lambda x: sm.Segments(x, np.zeros((3, 3))), [[[1, 0, 0.25]], [[1, 0.25, 0]], [[0.25, -3, 1]]]),
    ],
)
def test_steps_count_that_only_an_equally_good_flow_uses(build, scores, rng):
    scores = with_flat_end(np.array(scores))
    direction = rng.normal(size=scores.shape)
    assert check_difference(lambda x: build(x).solve(), scores, direction, build(scores).solve().vjp(direction))


@pytest.mark.parametrize(("scale", "steps"), [(1e-6, 1e-6), (0.05, 1e-5), (0.1, 1), (0.05, 3)])
@pytest.mark.parametrize("widths", [1, 3])
def test_nearly_linear_segmentations_take_few_rounds(scale, steps, widths, rng):
    scores, transitions = scale * rng.normal(size=(4, 60, widths, 10)), steps * rng.normal(size=(10, 10))
    solution = sm.Segments(scores, transitions).solve()
    assert solution.iterations.max() < 150
    for item, u, used in zip(scores, solution.marginals, solution.extra_marginals, strict=True):
        gap = best_scores.segments(item - u, transitions) - np.sum((item - u) * u) - np.sum(transitions * used)
        assert abs(gap) < 1e-8


def test_a_tolerance_stops_sooner_and_reports_the_true_gap(rng):
    scores = 0.05 * rng.normal(size=(50, 40))
    rough, exact = sm.Alignment(scores).solve(tol=0.5), sm.Alignment(scores).solve()
    u = rough.marginals
    assert rough.iterations < exact.iterations
    assert 1e-6 < rough.gap <= 0.5
    assert_allclose(rough.gap, best_scores.alignment(scores - u) - np.sum((scores - u) * u), atol=1e-9)


@pytest.mark.parametrize("shift", [1e3, -1e5])
def test_a_shift_of_all_scores_changes_no_monotonic_alignment(shift, rng):
    scores = np.round(rng.normal(size=(300, 20)) * 2**20) / 2**20
    expected = sm.Alignment(scores, steps="monotonic").solve().marginals
    assert_allclose(sm.Alignment(scores + shift, steps="monotonic").solve().marginals, expected, atol=1e-6)
