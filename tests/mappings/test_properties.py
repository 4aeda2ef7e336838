"""Generated rows through every mapping, checked by the optimality conditions of its problem."""

import numpy as np
import pytest
import torch
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from support import mapping_reference as reference
from support.mapping_cases import MAPPINGS_AND_RANKS, each

import sparsemap as sm

seeded = settings(
    max_examples=100,
    derandomize=True,
    database=None,
    deadline=None,
    suppress_health_check=[HealthCheck.function_scoped_fixture, HealthCheck.too_slow],
)
both_routes = pytest.mark.usefixtures("route")
scales = st.sampled_from([1e-6, 1e-3, 0.05, 1, 30, 1e15])
alphas = st.sampled_from([1, 1.2, 1.25, 4 / 3, 1.5, 2]) | st.floats(1, 2) | st.floats(2, 6)


@st.composite
def rows(draw):
    """Scores with ties, outliers and at least one that is finite. Lengths straddle the kernels' boundaries."""
    n = draw(st.integers(1, 70) | st.sampled_from([255, 257, 512, 513, 2100]))
    rng = np.random.default_rng(draw(st.integers(0, 2**16)))
    z = draw(st.sampled_from([rng.normal, rng.standard_cauchy, rng.random]))(size=n)
    z = np.round(z * 2) if draw(st.booleans()) else z
    z = (np.sort(z) if draw(st.booleans()) else z) * draw(scales) + draw(st.sampled_from([0, -1e3, 1e6]))
    for index, value in draw(st.dictionaries(st.integers(0, n - 1), st.floats(-3, 3), max_size=3)).items():
        z[index] = value
    z[rng.permutation(n)[: draw(st.just(0) | st.integers(0, n - 1))]] = -np.inf
    return z


def finite_part(z, p, tolerance=1e-11):
    """Checks that p is a distribution over the finite scores, and returns z and p at those entries."""
    z, p = np.asarray(z, float), np.asarray(p, float)
    assert p.min() >= 0 and abs(p.sum() - 1) < tolerance and not p[z == -np.inf].any()
    return z[z > -np.inf], p[z > -np.inf]


@both_routes
@seeded
@given(rows(), alphas, st.booleans(), st.sampled_from([(torch.float32, 2e-5), (torch.float64, 1e-12)]))
def test_entmax(z, alpha, as_array, precision):
    dtype, tolerance = precision
    z = torch.tensor(z, dtype=dtype)
    p = sm.entmax(z, np.array(alpha) if as_array else alpha)
    assert reference.entmax_violation(*finite_part(z, p, tolerance), alpha, tiny=1e-35) < 5 * tolerance


@both_routes
@seeded
@given(rows(), st.integers(1, 20))
def test_top_k(z, k):
    best = np.argsort(-z, kind="stable")[:k]
    p = sm.sparsemax(torch.tensor(z), k=k).numpy()
    assert not np.delete(p, best).any()
    assert reference.entmax_violation(*finite_part(z[best], p[best]), 2) < 1e-12


@pytest.mark.parametrize("name", ["fusedmax", "oscarmax"])
@seeded
@given(rows(), st.sampled_from([1e-12, 1e-7, 0.25, 1]) | st.floats(1e-4, 2))
def test_pooling(name, z, penalty):
    z, p = finite_part(z, getattr(sm, name)(z, penalty), 1e-9)
    assert getattr(reference, f"{name}_violation")(z, p, penalty) < 1e-10 + 1e-7 * penalty


@pytest.mark.parametrize(("mapping", "alpha"), [(sm.constrained_softmax, 1), (sm.constrained_sparsemax, 2)])
@seeded
@given(rows(), st.integers(0, 2**16), st.floats(0, 1), st.sampled_from([0, 1e-9, 0.1, 5, np.inf]))
def test_bounds(mapping, alpha, z, seed, lower_share, slack):
    rng, visible = np.random.default_rng(seed), z > -np.inf
    inside = np.zeros(len(z))
    inside[visible] = rng.dirichlet(np.full(visible.sum(), rng.choice([0.1, 100])))
    lower = lower_share * inside * rng.integers(2, size=len(z))
    upper = inside + np.where(rng.random(len(z)) < 0.7, slack / len(z), 0)
    z, p = finite_part(z, mapping(z, upper, lower=lower))
    lower, upper = lower[visible], upper[visible]
    assert (lower <= p).all() and (p <= upper).all()
    assert reference.entmax_violation(z, p, alpha, lower, upper) < 1e-10


@seeded
@given(rows(), st.floats(-50, 0.999), st.floats(1e-3, 100))
def test_sparsegen_family(z, lam, q):
    finite = z[z > -np.inf]
    scale = (1 + len(finite) * q) / (abs(finite.sum()) + len(finite) * q)
    for p, scores in (
        (sm.sparsegen_lin(z, lam), (finite - finite.max()) / (1 - lam)),
        (sm.sparsegen(z, np.tanh, lam), np.tanh(finite) / (1 - lam)),
        (sm.sparsehourglass(z, q), (finite - finite.max()) * scale),
    ):
        assert reference.entmax_violation(scores, finite_part(z, p)[1], 2) < 1e-9


@seeded
@given(rows(), alphas)
def test_a_loss_vanishes_at_its_mapping(z, alpha):
    z = torch.tensor(z, requires_grad=True)
    loss = sm.entmax_loss(z, sm.entmax(z.detach(), alpha), alpha)
    assert 0 <= loss < 1e-12
    assert_allclose(torch.autograd.grad(loss, z)[0], 0, atol=1e-12)


@each("mapping", MAPPINGS_AND_RANKS)
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_a_row_does_not_depend_on_its_batch(rng, mapping, dtype):
    for n in (8, 21, 100):
        scores = (rng.normal(size=(19, n)) * 10 ** rng.uniform(-4, 1, size=(19, 1))).astype(dtype)
        scores[3, 1], scores[9] = np.nan, -np.inf
        assert_array_equal(mapping(scores), [mapping(row) for row in scores])
