"""The mappings' values: worked examples, and independent solutions."""

import itertools

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import softmax
from support import mapping_reference as reference
from support.mapping_cases import RUNNING_EXAMPLE as Z

import sparsemap as sm

INF = np.inf
TOLERANCES = {torch.float32: 3e-6, torch.float64: 1e-13}
both_precisions = pytest.mark.parametrize("dtype", TOLERANCES, ids=["single", "double"])
both_routes = pytest.mark.usefixtures("route")


@both_routes
@pytest.mark.parametrize("convert", [np.array, torch.tensor])
@pytest.mark.parametrize(
    ("mapping", "scores", "expected"),
    [
        (sm.sparsemax, Z, np.array([17, 11, 2, 0]) / 30),
        (sm.sparsemax, [[-INF, -INF], [1, 0.5]], [[0, 0], [0.75, 0.25]]),
        (sm.sparsemax, [1, 0.5, -INF], [0.75, 0.25, 0]),
        (lambda z: sm.sparsemax(z, k=2), Z, [0.6, 0.4, 0, 0]),
        (lambda z: sm.sparsemax(z, k=2), [0, 0.5, 0, 0], [0.25, 0.75, 0, 0]),
        (sm.entmax15, Z, [0.468954, 0.341993, 0.189053, 0]),
        (lambda z: sm.entmax(z, 1), Z, [0.394312, 0.322835, 0.239162, 0.043691]),
        (lambda z: sm.entmax(z, 1.25), Z, [0.434999, 0.337366, 0.222915, 0.004721]),
        (lambda z: sm.entmax(z, 3), Z, [0.7, 0.3, 0, 0]),
        (lambda z: sm.entmax(z, 1), [0, 0, 1], [0.211942, 0.211942, 0.576117]),
        (lambda z: sm.entmax(z, 1 + 1e-6), [0, 0, 1], [0.211942, 0.211942, 0.576117]),
        (lambda z: sm.entmax(z, 1e30), [0.1, 0, 0.1], [0.5, 0, 0.5]),
        (lambda z: sm.fusedmax(z, 0.1), [0.6, 0.9, 1, -1.2, 0.7], [0.2, 0.35, 0.35, 0, 0.1]),
        (lambda z: sm.fusedmax(z, 1), [1, 2, 2], [1 / 3] * 3),
        (lambda z: sm.fusedmax(z, 0.5), [1, 2, 2], [1 / 6, 5 / 12, 5 / 12]),
        (lambda z: sm.fusedmax(z, 0.1), [1, 2, 2], [0, 0.5, 0.5]),
        (lambda z: sm.fusedmax(z, 0), Z, np.array([17, 11, 2, 0]) / 30),
        (lambda z: sm.fusedmax(z, 1e300), Z, [0.25] * 4),
        (lambda z: sm.oscarmax(z, 0.25), Z, [0.341667, 0.341667, 0.316667, 0]),
        (lambda z: sm.oscarmax(z, 1e300), Z, [0.25] * 4),
        (lambda z: sm.constrained_softmax(z, [0.3, 1, 1, 1]), Z, [0.3, 0.373104, 0.276402, 0.050494]),
        (lambda z: sm.constrained_softmax(z, 0.25), Z, [0.25] * 4),
        (lambda z: sm.constrained_softmax(z, lower=0.25), Z, [0.25] * 4),
        (lambda z: sm.constrained_softmax(z, 0.4), [1e15, 0, -1e15, -2e15], [0.4, 0.4, 0.2, 0]),
        (lambda z: sm.constrained_sparsemax(z, 0.4), [1e15, 0.1, 0, -1e15], [0.4, 0.35, 0.25, 0]),
        (lambda z: sm.constrained_sparsemax(z, [0.4, 1, 1, 1], lower=[0, 0, 0, 0.1]), Z, [0.4, 0.4, 0.1, 0.1]),
        (lambda z: sm.constrained_sparsemax(z, [0, 0.25, INF]), [3, 2, -9], [0, 0.25, 0.75]),
        (lambda z: sm.sparsegen_lin(z, 0.6), Z, [0.75, 0.25, 0, 0]),
        (lambda z: sm.sparsegen_lin(z, -1), Z, [0.45, 0.35, 0.2, 0]),
        (lambda z: sm.sparsegen(z, lambda x: x * x, -8), [1, -2, 2], np.array([1, 4, 4]) / 9),
        (lambda z: sm.sparsehourglass(z, 0.25), Z, [0.555556, 0.365079, 0.079365, 0]),
        (lambda z: sm.sparsehourglass(z, 0.25), Z - 1, [0.452991, 0.350427, 0.196581, 0]),
        (lambda z: sm.sparsehourglass(z, 1e-12), [1, 2, 5], [0.125, 0.25, 0.625]),
        (sm.sparsehourglass, [0, -1e308, -1e308], [1, 0, 0]),
        (lambda z: sm.sparsehourglass(z, 1e12), Z, np.array([17, 11, 2, 0]) / 30),
    ],
)
def test_worked_examples(mapping, scores, expected, convert):
    p = mapping(convert(np.array(scores, float)))
    assert_allclose(p, expected, atol=1e-6)
    assert_array_equal(p == 0, np.array(expected) == 0)


def awkward_rows(rng, n):
    """Rows that range from flat to peaked, and rows that slow the search for a threshold or test its rounding."""
    ramp, leader = np.linspace(0, 1, n), np.eye(1, n)[0]
    rows = [scale * rng.normal(size=n) for scale in (0, 1e-6, 1e-3, 0.1, 1, 10, 1e15)]
    rows += [0.9 * leader, 1.9 * leader + 1e-4 * rng.normal(size=n), rng.integers(3, size=n) / 4, 1e6 + rows[4]]
    rows += [ramp, -(ramp**0.1), -(ramp**8), -(2 ** (-30 * ramp)), np.log(ramp + 1 / n) / -20]
    return np.array([*rows, np.where(rng.random(n) < 0.5, -1e15, rows[3])])


@both_routes
@both_precisions
@pytest.mark.parametrize("alpha", [1, 1 + 1e-9, 1.01, 1.12, 1.125, 1.13, 1.25, 4 / 3, 1.5, 1.9, 2])
@pytest.mark.parametrize("n", [1, 3, 8, 37, 300])
def test_entmax_against_bisection(rng, n, alpha, dtype):
    scores = torch.tensor(awkward_rows(rng, n), dtype=dtype)
    expected = [reference.entmax(row, alpha) for row in scores.numpy()]
    assert_allclose(sm.entmax(scores, alpha), expected, atol=TOLERANCES[dtype])
    assert_allclose(sm.entmax(scores, np.array([alpha])), expected, atol=TOLERANCES[dtype])


@both_routes
@both_precisions
@pytest.mark.parametrize("alpha", [1, 1.1, 1.2, 1.5, 1.9, 2, 2.5])
def test_entmax_of_long_rows(rng, alpha, dtype):
    scores = torch.tensor(awkward_rows(rng, 20_011), dtype=dtype)
    for z, p in zip(scores.double().numpy(), sm.entmax(scores, alpha).double().numpy(), strict=True):
        assert abs(p.sum() - 1) < 10 * TOLERANCES[dtype]
        assert reference.entmax_violation(z, p, alpha, tiny=1e-35) < 30 * TOLERANCES[dtype]


@both_routes
@both_precisions
@pytest.mark.parametrize("n", [16, 100, 3000])
def test_rows_that_give_up_one_cluster_to_each_newton_step(n, dtype):
    scores = []
    for growth, gap in itertools.product((0.2, 0.35, 0.6, 1), np.logspace(-13, -3, 11)):
        z = [0.5, 0.5, -gap]
        while len(z) < n:
            size = min(max(1, int(growth * len(z))), n - len(z))
            z += [z[-1] - 1.001 * (sum(z) - 1 - len(z) * z[-1]) / size] * size
        scores.append(z)
    expected = np.tile(np.where(np.arange(n) < 2, 0.5, 0), (len(scores), 1))
    assert_allclose(sm.sparsemax(torch.tensor(scores, dtype=dtype)), expected, atol=10 * TOLERANCES[dtype])


@both_routes
@both_precisions
@pytest.mark.parametrize("alpha", [2.001, 3, 10])
def test_steep_entmax_against_long_decimals(rng, alpha, dtype):
    scores = torch.tensor(awkward_rows(rng, 5) / (alpha - 1), dtype=dtype)
    scores[0] = torch.tensor([0.99 ** (alpha - 1) / (alpha - 1), 0, 0, -1e-9, -1])
    expected = [reference.entmax_in_decimals(row, alpha) for row in scores.numpy()]
    assert_allclose(sm.entmax(scores, alpha), expected, atol=TOLERANCES[dtype])


@both_routes
@pytest.mark.parametrize("alpha", [1.1, 1.5, 1.75, 2, 4])
def test_a_lead_of_the_margin_is_exactly_one_hot(rng, alpha):
    scores = torch.tensor(rng.normal(size=(50, 40)), dtype=torch.float32)
    scores[:, 7] = scores.amax(1) + 1.001 / (alpha - 1)
    assert_array_equal(sm.entmax(scores, alpha), np.eye(40)[[7] * 50])


def test_softmax_keeps_the_digits_of_small_probabilities():
    scores = np.linspace(-600, 0, 1000)
    assert_allclose(sm.entmax(scores, 1), softmax(scores), rtol=1e-14)


@both_routes
def test_alpha_for_each_head(rng):
    scores, alphas = torch.tensor(rng.normal(size=(2, 5, 3, 9))), [1, 1.2, 1.5, 2, 2.5]
    expected = torch.stack([sm.entmax(scores[:, head], alpha) for head, alpha in enumerate(alphas)], 1)
    assert_allclose(sm.entmax(scores, np.reshape(alphas, (5, 1, 1))), expected, atol=1e-13)
    assert_allclose(sm.entmax(scores.mT, np.reshape(alphas, (5, 1, 1)), -2).mT, expected, atol=1e-13)


@both_routes
@pytest.mark.parametrize("k", [1, 2, 4, 6, 10**30])
def test_top_k_against_enumeration(rng, k):
    scores = 0.3 * rng.normal(size=(4, 6))
    assert_allclose(sm.sparsemax(torch.tensor(scores), k=k), [reference.top_k(z, k) for z in scores], atol=1e-13)


@pytest.mark.parametrize("name", ["fusedmax", "oscarmax"])
@pytest.mark.parametrize("penalty", [1e-3, 0.03, 0.4])
def test_pooling_against_clarabel(rng, name, penalty):
    for scale in (0.01, 0.2, 1, 4):
        z = scale * rng.normal(size=rng.integers(2, 16))
        assert_allclose(getattr(sm, name)(z, penalty), getattr(reference, name)(z, penalty), atol=1e-6)


@pytest.mark.parametrize("name", ["fusedmax", "oscarmax"])
@pytest.mark.parametrize("penalty", [1e-9, 1e-5, 0.01, 3])
def test_pooling_of_long_rows(rng, name, penalty):
    scores = awkward_rows(rng, 1500)
    for z, p in zip(scores, getattr(sm, name)(scores, penalty), strict=True):
        assert abs(p.sum() - 1) < 1e-9
        assert getattr(reference, f"{name}_violation")(z, p, penalty) < 1e-10 + 1e-7 * penalty


@pytest.mark.parametrize("name", ["fusedmax", "oscarmax"])
def test_pooling_of_rows_that_nearly_form_one_group(rng, name):
    scores = 0.01 * np.concatenate([rng.normal(size=(6, 40)), rng.exponential(size=(6, 40)), rng.random((6, 40)) < 0.3])
    for penalty in np.geomspace(0.01, 0.1, 12) / (1 if name == "fusedmax" else 30):
        for z, p in zip(scores, getattr(sm, name)(scores, penalty), strict=True):
            assert getattr(reference, f"{name}_violation")(z, p, penalty) < 1e-12


@both_precisions
@pytest.mark.parametrize("name", ["softmax", "sparsemax"])
@pytest.mark.parametrize("n", [2, 9, 700])
@pytest.mark.parametrize("room", [1.01, 3, 30])
def test_bounds_against_bisection(rng, name, n, room, dtype):
    scores = torch.tensor(np.clip(awkward_rows(rng, n), -1e5, 1e7), dtype=dtype).numpy()
    lower = rng.dirichlet(np.ones(n), len(scores)) * rng.integers(2, size=scores.shape) / 2
    upper = lower + room * rng.dirichlet(np.ones(n), len(scores))
    expected = [reference.bounded(*row, name == "softmax") for row in zip(scores, lower, upper, strict=True)]
    assert_allclose(
        getattr(sm, f"constrained_{name}")(scores, upper, lower=lower), expected, atol=max(TOLERANCES[dtype], 1e-11)
    )


@both_precisions
@pytest.mark.parametrize("mapping", [sm.constrained_softmax, sm.constrained_sparsemax])
def test_a_capped_leader_costs_a_long_row_no_accuracy(mapping, dtype):
    scores = 0.9 * torch.eye(1, 50_001, dtype=dtype)[0]
    p = mapping(scores, 3e-5).double()
    assert_allclose(p[1:], (1 - 3e-5) / 50_000, rtol=TOLERANCES[dtype])


@both_precisions
@pytest.mark.parametrize("mapping", [sm.constrained_softmax, sm.constrained_sparsemax])
def test_tight_bounds_are_feasible(rng, mapping, dtype):
    for n in (3, 49, 511, 20_011):
        scores = torch.tensor(rng.normal(size=n), dtype=dtype)
        assert_allclose([mapping(scores, 1 / n), mapping(scores, lower=1 / n)], 1 / n, atol=TOLERANCES[dtype])


@pytest.mark.parametrize("mapping", [sm.constrained_softmax, sm.constrained_sparsemax])
@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float32, torch.float64])
def test_spending_a_whole_budget_survives_rounding(rng, mapping, dtype):
    spent = torch.zeros(30, 6, dtype=dtype)
    for scores in torch.tensor(rng.normal(size=(6, 30, 6)), dtype=dtype):
        spent += mapping(scores, 1 - spent)
    assert_allclose(spent.double(), 1, atol=200 * torch.finfo(dtype).eps)
