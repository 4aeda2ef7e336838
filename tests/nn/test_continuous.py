"""Continuous attention, against worked values and generic quadrature of the definitions."""

import math

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose
from scipy import integrate, stats
from torch.testing import assert_close

from sparsemap.nn import ContinuousAttention, continuous_softmax, continuous_sparsemax

LINE = 0.5, 0.04, [0.6], [0.01]
PLANE = [0.5, 0.5], [[0.04, 0.01], [0.01, 0.02]], [[0.6, 0.4]], 0.01 * np.eye(2)
DENSITIES = [continuous_softmax, continuous_sparsemax]
FINE_RULE = np.polynomial.legendre.leggauss(300)


def tensors(*values):
    return [torch.tensor(np.array(value), dtype=torch.float64, requires_grad=True) for value in values]


def tilted(angle, *variances):
    rotation = np.array([[math.cos(angle), -math.sin(angle)], [math.sin(angle), math.cos(angle)]])
    return rotation @ np.diag(variances) @ rotation.T


@pytest.mark.parametrize(
    ("density", "arguments", "response", "mean_grad", "covariance_grad"),
    [
        (continuous_softmax, LINE, 1.614342, 3.228685, -12.914738),
        (continuous_sparsemax, LINE, 1.666312, 2.481305, -9.785069),
        (continuous_softmax, PLANE, 2.976123, [8.503210, -12.754815], [-19.739594, -7.592152, -7.592152, -25.813316]),
        (continuous_sparsemax, PLANE, 2.491920, [4.009939, -6.593126], [-11.301832, -6.593486, -6.593486, -11.030796]),
    ],
)
def test_worked_values(density, arguments, response, mean_grad, covariance_grad):
    mean, covariance, *bases = tensors(*arguments)
    found = density(mean, covariance, *bases)
    found.backward()
    assert found.item() == pytest.approx(response, abs=1e-6)
    assert_allclose(mean.grad, mean_grad, atol=1e-6)
    assert_allclose(covariance.grad.flatten(), covariance_grad, atol=1e-6)


@pytest.mark.parametrize("half_width", [1e-9, 1e-3, 0.049, 0.051, 1, 30, 1e4])
def test_parabolas_of_any_width(half_width):
    """The basis has unit variance."""
    for centre in (0, 0.6 * half_width, -half_width - 0.5, half_width + 8):
        ends = np.clip([(centre - 12) / half_width, (centre + 12) / half_width], -1, 1)

        def integral(weight, centre=centre, ends=ends):
            def integrand(x):
                return weight(x, half_width * x - centre) * math.exp(-((half_width * x - centre) ** 2) / 2)

            return integrate.quad(integrand, *ends, epsabs=0, epsrel=1e-9)[0] * 0.75 / math.sqrt(2 * math.pi)

        mean, variance = tensors(0, half_width**3 / 1.5)
        found = continuous_sparsemax(mean, variance, [centre], [1])
        found.backward()
        assert found.item() == pytest.approx(integral(lambda x, u: 1 - x * x), rel=1e-8, abs=0)
        if centre:
            assert mean.grad.item() == pytest.approx(integral(lambda x, u: (x * x - 1) * u), rel=1e-6, abs=0)


def paraboloid_response(ellipse, centre):
    """Integrates a standard normal basis against the paraboloid on {t: t' inv(ellipse) t < 1}, on a fine polar grid."""
    axes = np.linalg.cholesky(ellipse)
    seen = np.linalg.solve(axes, centre)
    radius, margin = np.hypot(*seen), 8 / math.sqrt(np.linalg.eigvalsh(ellipse)[0])
    spread = math.asin(margin / radius) if margin < radius else math.pi
    nodes, weights = FINE_RULE
    inner, outer = np.clip([radius - margin, radius + margin], 0, 1)
    radii, angles = inner + (outer - inner) * (nodes + 1) / 2, math.atan2(seen[1], seen[0]) + spread * nodes
    points = radii[:, None, None] * (np.stack([np.cos(angles), np.sin(angles)], -1) @ axes.T)
    heights = np.exp(-np.square(points - centre).sum(-1) / 2) / (2 * math.pi)
    return 2 / math.pi * (weights * radii * (1 - radii**2)) @ heights @ weights * spread * (outer - inner) / 2


@pytest.mark.parametrize(
    "semi_axes", [(1e-5, 1e-6), (0.1, 0.02), (3, 3), (7, 5), (20, 0.01), (25, 9), (300, 300), (3e3, 800)]
)
def test_paraboloids_of_any_size(semi_axes):
    """The bases have unit covariance, and lie inside, on and outside the rim, near its tip and away from it."""
    ellipse, rim = tilted(0.7, *np.square(semi_axes)), np.array([0, 0.02, 0.1, 0.3, 0.9, 1.57, 3, 4.5])
    rotation = np.linalg.eigh(ellipse)[1][:, ::-1]
    on_rim = np.stack([np.cos(rim), np.sin(rim)], -1) * semi_axes @ rotation.T
    centres = np.concatenate([0.5 * on_rim[::3], on_rim, on_rim[::2] + np.array([1, -1.5])])
    peak = 2 / (math.pi * math.prod(semi_axes))
    found = continuous_sparsemax(*tensors([0, 0], ellipse / (2 * peak), centres, np.eye(2))).detach()
    expected = [paraboloid_response(ellipse, centre) for centre in centres]
    assert_allclose(found, expected, rtol=0, atol=1e-7 * max(expected))


@pytest.mark.parametrize("semi_axes", [(13, 7), (14, 10), (18, 14)])
def test_bases_that_just_reach_the_rim_of_a_large_ellipse(semi_axes):
    """Such a basis overlaps the widest range of the ellipse's chords, which is hardest for the quadrature."""
    ellipse, centres = np.diag(semi_axes) ** 2, [[6.5, semi_axes[1] - 6.5], [0, 0]]
    covariance = ellipse * math.pi * math.prod(semi_axes) / 4
    found = continuous_sparsemax(*tensors([0, 0], covariance, centres, np.eye(2))).detach()
    expected = [paraboloid_response(ellipse, centre) for centre in centres]
    assert_allclose(found, expected, rtol=0, atol=1e-7 * max(expected))


def test_tilted_bases():
    mean, covariance, centre, basis = np.array([0.4, 0.5]), tilted(1, 0.05, 0.01), [0.5, 0.3], tilted(-0.4, 0.03, 0.002)
    arguments = tensors(mean, covariance, [centre], [basis])
    normal = stats.multivariate_normal(mean, covariance + basis).pdf(centre)
    assert continuous_softmax(*arguments).item() == pytest.approx(normal)
    whiten, peak = np.linalg.inv(np.linalg.cholesky(basis)), (math.pi * np.linalg.det(covariance) ** 0.5) ** -0.5
    expected = paraboloid_response(whiten @ (2 * peak * covariance) @ whiten.T, whiten @ (centre - mean))
    assert continuous_sparsemax(*arguments).item() == pytest.approx(expected * np.linalg.det(whiten))


@pytest.mark.parametrize("density", DENSITIES)
@pytest.mark.parametrize(
    "arguments",
    [
        ([0.5, 0.2], [0.04, 0.001], [0.5, 0.9, 0.1], [0.01, 0.1, 25]),
        ([[0.5, 0.5]] * 2, [0.02 * np.eye(2), tilted(1, 0.1, 0.01)], [[0.5, 0.5], [0.2, 0.7]], 0.05 * np.eye(2)),
        ([0.5, 0.5], tilted(1, 0.5, 0.4), [[0.5, 0.5], [0.9, 1.2]], 0.003 * np.eye(2)),
    ],
    ids=["line", "plane", "large"],
)
def test_two_derivatives_also_for_a_circle_on_a_basis(density, arguments):
    assert torch.autograd.gradcheck(density, tensors(*arguments), eps=1e-7, check_forward_ad=True)
    assert torch.autograd.gradgradcheck(density, tensors(*arguments), eps=1e-7, fast_mode=True)


@pytest.mark.parametrize("density", DENSITIES)
def test_context_is_the_mean_of_the_ridge_fit(density, rng):
    layer = ContinuousAttention(4, (0.1, 0.3), density=density.__name__.split("_")[1], ridge=0.5)
    centres, deviations = np.tile([1, 3, 5, 7], 2) / 8, np.repeat([0.1, 0.3], 4)
    states, mean, variance = tensors(rng.normal(size=(6, 3)), [0.3, 0.8], [0.01, 0.02])
    design = stats.norm(centres[:, None], deviations[:, None]).pdf((np.arange(6) + 0.5) / 6)
    coefficients = np.linalg.solve(design @ design.T + 0.5 * np.eye(8), design @ states.detach().numpy())
    context, weights = layer(states, mean, variance)
    assert_close(context, density(mean, variance, centres, deviations**2) @ torch.tensor(coefficients))
    assert_close(context, weights @ states)


def test_an_images_weights_follow_the_ridge_fit():
    """In one batch: a narrow ellipse, two of middling size, and one too large for the bases to share its chords."""
    layer, mean = ContinuousAttention((2, 3), (0.05, 0.3)), torch.tensor([0.3, 0.6], dtype=torch.float64)
    covariances = torch.tensor(np.array([tilted(1, scale, scale / 3) for scale in (1e-12, 0.05, 1, 1e3)]))
    cells = [(np.indices(shape).reshape(2, -1).T + 0.5) / shape for shape in ((2, 3), (4, 5))]
    centres, bases = np.tile(cells[0], (2, 1)), np.repeat([0.05, 0.3], 6)[:, None, None] ** 2 * np.eye(2)
    design = np.array([stats.multivariate_normal(*basis).pdf(cells[1]) for basis in zip(centres, bases, strict=True)])
    regression = np.linalg.solve(design @ design.T + 0.1 * np.eye(12), design)
    _, weights = layer(torch.zeros(4, 5, 1, dtype=torch.float64), mean.expand(4, 2), covariances)
    for found, covariance in zip(weights, covariances, strict=True):
        expected = continuous_sparsemax(mean, covariance, centres, bases).numpy() @ regression
        assert_allclose(found.flatten(), expected, rtol=0, atol=1e-7 * abs(expected).max())


@pytest.mark.parametrize("density", ["softmax", "sparsemax"])
@pytest.mark.parametrize("rank", [1, 2])
def test_gradients_for_each_item_under_vmap(density, rank, rng):
    layer, lengths = ContinuousAttention((3,) * rank, density=density), torch.tensor([4, 2, 3])
    scales = np.array([1e-12, 0.05, 1e4])
    spreads = scales if rank == 1 else scales[:, None, None] * tilted(1, 1, 0.5)
    inputs = tensors(rng.normal(size=(3, *[4] * rank, 2)), rng.random((3, 2)[:rank]), spreads)

    def total(states, mean, covariance, length):
        return layer(states, mean, covariance, length if rank == 1 else (length, None))[0].sum()

    found = torch.vmap(torch.func.grad(total, (0, 1, 2)))(*inputs, lengths)
    assert_close(found, torch.autograd.grad(total(*inputs, lengths), inputs))
    with pytest.raises(ValueError, match="covariance must be positive"):
        torch.vmap(total)(*inputs[:2], -inputs[2], lengths)


def test_a_narrow_density_reads_an_image_at_its_mean():
    rows, columns = torch.meshgrid((torch.arange(20) + 0.5) / 20, (torch.arange(30) + 0.5) / 30, indexing="ij")
    layer, mean = ContinuousAttention((6, 6), (0.2,), ridge=1e-4), torch.tensor([0.3, 0.6])
    context, weights = layer(torch.stack([rows, columns], -1), mean, 1e-6 * torch.eye(2))
    assert_close(context, mean, atol=0.01, rtol=0)
    assert weights.shape == (20, 30)


@pytest.mark.parametrize("fill", [np.nan, 1e308])
def test_padded_sequences_equal_their_items(fill, rng):
    layer, mask = ContinuousAttention(np.int64(5)), torch.tensor([[1, 1, 1, 1], [0, 1, 0, 1], [0, 0, 0, 0]]).bool()
    states = np.where(mask[..., None], rng.normal(size=(3, 4, 2)), fill)
    states, mean, variance = tensors(states, [0.2, 0.5, 0.7], [0.01, 0.02, 0.03])
    context, weights = layer(states, mean, variance, mask=mask)
    for item, real in enumerate(mask):
        assert_close((context[item], weights[item, real]), layer(states[item, real], mean[item], variance[item]))
    context.sum().backward()
    assert not weights[~mask].any() and not states.grad[~mask].any() and mean.grad.isfinite().all()


def test_padded_images_equal_their_items(rng):
    layer = ContinuousAttention((2, 3))
    states, mean, covariance = tensors(rng.normal(size=(2, 4, 5, 3)), rng.random((2, 2)), tilted(1, 0.1, 0.01))
    context, _ = layer(states, mean, covariance, ([4, 2], [3, 5]))
    assert_close(context[0], layer(states[0, :, :3], mean[0], covariance)[0])
    assert_close(context[1], layer(states[1, :2], mean[1], covariance)[0])
    assert_close(context[1], layer(states, mean, covariance, ([4, 2], None))[0][1])


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: continuous_sparsemax(*tensors(0.5, 0, [0.5], [1])), "covariance must be positive"),
        (lambda: continuous_softmax(*tensors([0, 0], [[1, 2], [2, 1]], *PLANE[2:])), "positive definite"),
        (lambda: continuous_softmax(*tensors([0, 0], [1, 1], *PLANE[2:])), r"covariance must have shape \(2, 2\)"),
        (lambda: continuous_softmax(*tensors(*LINE[:2], *PLANE[2:])), r"mean must have shape \(..., 2\)"),
        (lambda: continuous_softmax(*tensors(0, 1, [[0, 0, 0]], 1)), "centres must have shape"),
        (lambda: ContinuousAttention(4)(torch.zeros(2, 5, 3), torch.zeros(3), torch.ones(3)), "batch axes"),
        (lambda: ContinuousAttention(4, density="entmax"), "density must be"),
        (lambda: ContinuousAttention((4, 2.5)), "centres must be"),
        (lambda: ContinuousAttention((4, 4, 4)), "centres must be"),
        (lambda: ContinuousAttention(4, [0.1, 0]), "each width"),
        (lambda: ContinuousAttention(4, ridge=0), "ridge"),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises(ValueError, match=message):
        call()
