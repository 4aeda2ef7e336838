"""The route for other devices launches few operations, passes over its input few times, and never waits."""

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose
from operations import WORKS, count
from support.mapping_reference import entmax

import sparsemap as sm
from sparsemap._backends import rows, torch_rows

on_the_device_route = pytest.mark.parametrize("route", ["device"], indirect=True)

# The operations and passes of the entmax package, version 1.3, as benchmarks/operations.py counts them.
BISECTION = 625, 374
LIMITS = {
    "sparsemax": (25, 36),
    "entmax15": (32, 58),
    **{f"entmax, alpha {alpha}": BISECTION for alpha in (1.05, 1.3, 1.9, 3)},
    "entmax, learned alpha": (645, 411),
    "soft_topk": (421, 277),
    "sparsemax_loss": (24, 32),
    "sparsemax_loss, mean with ignore_index": (32, 32),
    "entmax15_loss": (35, 61),
    "entmax15_loss, mean with ignore_index": (43, 61),
    "entmax_loss, alpha 1.3": (623, 368),
    "entmax_loss, alpha 1.3, mean with ignore_index": (631, 368),
}
# These losses may launch this many more, to deal with ignored rows, bad classes, hidden classes and empty rows.
CHECKS = {name: 8 if "mean" in name else 10 for name in LIMITS if name.startswith(("sparsemax_loss", "entmax15_loss"))}


def test_the_counter():
    """Forward, the product reads and writes a pass and the sum reads one. Backward, the product does the same."""
    assert count(lambda x: (2 * x.mT).sum(), 1000) == (3, 5, 0)
    assert count(lambda x: x * x.sum().item(), 1000).waits == count(sm.soft_rank, 1000).waits == 1


@pytest.mark.parametrize("name", WORKS)
@pytest.mark.parametrize("n", [2000, 128_000])
def test_counts(name, n):
    found, (operations, passes) = count(WORKS[name].ours, n), LIMITS[name]
    assert found.operations <= operations + CHECKS.get(name, 0)
    assert found.passes <= passes
    assert found.waits == 0


@on_the_device_route
@pytest.mark.parametrize("alpha", [1.124, 1.3, 1.49, 1.5, 1.9, 2, 3, 7])
@pytest.mark.parametrize(("dtype", "tolerance"), [(torch.float32, 1e-5), (torch.float64, 1e-12)])
def test_the_steps_suffice_for_large_clusters_near_the_threshold(rng, route, alpha, dtype, tolerance):
    """The scores are made from their probabilities. The errors of a row are summed."""
    sizes = np.array([1, 1, 30, 4000])
    masses = 10 ** rng.uniform([-1, -9, -6, -6], 0, size=(40, 4))
    p = np.repeat(masses / masses.sum(1, keepdims=True) / sizes, sizes, 1)
    scores = torch.tensor(p ** (alpha - 1) / (alpha - 1), dtype=dtype)
    for given in (alpha, torch.tensor(alpha, dtype=torch.float64)):
        assert np.abs(sm.entmax(scores, given).numpy() - p).sum(1).max() < tolerance


@on_the_device_route
def test_rounding_lifts_no_cluster_at_the_threshold(rng, route):
    best = rng.uniform(0.7, 1, size=(300, 3))
    scores = np.concatenate([best, np.repeat((best.sum(1, keepdims=True) - 1) / 3, 1000, 1)], 1)
    assert_allclose(sm.sparsemax(torch.tensor(scores, dtype=torch.float32)).double().sum(1), 1, atol=5e-7)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
def test_subnormal_gaps_beyond_sparsemax(route, dtype):
    scores = torch.tensor([1, 0, 0], dtype=dtype) * torch.finfo(dtype).tiny / 64
    assert_allclose(sm.entmax(scores, 4), 1 / 3, atol=1e-6)


@pytest.mark.parametrize("alpha", [1.5, 2])
def test_a_loss_that_was_traced_on_a_device_runs_on_the_host(rng, alpha, monkeypatch):
    scores, gold = rng.normal(size=(5, 7)), np.array([[0], [-100], [2], [3], [4]])
    scores[1, 0], scores[2], scores[3, 3] = np.nan, -np.inf, -np.inf
    on_host = rows.forward("quadratic_loss", (alpha, -100), scores, None, None, gold, 1)
    monkeypatch.setattr(torch_rows, "on_host", lambda tensor: False)
    on_device = torch_rows.MapRows.apply(
        "quadratic_loss", (alpha, -100), torch.tensor(scores), None, None, torch.tensor(gold)
    )
    for p, losses, idle, gradient in (on_host, on_device):
        assert idle.ravel().tolist() == [False, True, True, False, False]
        assert_allclose(p[0], entmax(scores[0], alpha), atol=1e-12)
        assert not p[1:3].any() and not gradient[1:3].any() and gradient[3, 3] == 0 and losses[3] == np.inf
    assert_allclose(on_host[3], on_device[3], atol=1e-12)


@pytest.mark.parametrize("loss", [sm.sparsemax_loss, sm.entmax15_loss])
def test_rows_without_a_loss_ignore_an_infinite_gradient(route, loss):
    scores = torch.tensor([[0.5, 0.0], [np.nan, 0], [-np.inf, -np.inf]], requires_grad=True)
    gradient = torch.autograd.grad(loss(scores, [1, -100, 0], reduction="none").sqrt().sum(), scores)[0]
    assert gradient[0].isfinite().all() and not gradient[1:].any()
