"""The Fenchel-Young and hinge losses against their definitions."""

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal
from support import mapping_reference as reference
from support.mapping_cases import HINGES, LOSSES, each
from support.mapping_cases import RUNNING_EXAMPLE as Z
from torch.nn.functional import cross_entropy

import sparsemap as sm

INF = np.inf
both_routes = pytest.mark.usefixtures("route")
both_libraries = pytest.mark.parametrize("convert", [np.array, torch.tensor])


def with_gradient(loss, scores, target, **options):
    scores = torch.tensor(np.array(scores, float), requires_grad=True)
    value = loss(scores, target, **options)
    return value.detach(), torch.autograd.grad(value.sum(), scores)[0]


@both_routes
@both_libraries
@pytest.mark.parametrize(
    ("alpha", "plain", "smoothed"), [(1, 1.130613, 0.834333), (1.5, 0.565956, 0.487116), (2, 0.363333, 0.344583)]
)
def test_worked_examples(alpha, plain, smoothed, convert):
    for target in (1, [0.0, 1, 0, 0]):
        assert_allclose(sm.entmax_loss(convert(Z), target, alpha), plain, atol=1e-6)
        assert_allclose(sm.entmax_loss(convert(Z), target, alpha, label_smoothing=0.1), smoothed, atol=1e-6)


@both_routes
def test_worked_gradients():
    for scores, target, value, gradient in (
        ([1, 0.5, -INF], 0, 0.0625, [-0.25, 0.25, 0]),
        ([1, 0.5, -INF], [1.0, 0, 0], 0.0625, [-0.25, 0.25, 0]),
        ([[1, 0.5], [1, 0.5]], [0, -100], 0.0625, [[-0.25, 0.25], [0, 0]]),
        (Z, [0.5, 0.5, 0, 0], 0.04 / 3, np.array([1, -2, 1, 0]) / 15),
    ):
        results = with_gradient(sm.sparsemax_loss, scores, target)
        assert_allclose(results[0], value)
        assert_allclose(results[1], gradient, atol=1e-15)
    alpha = torch.tensor(1.5, requires_grad=True)
    sm.entmax_loss(torch.tensor(Z), 1, alpha, label_smoothing=0.1).backward()
    assert_allclose(alpha.grad, -0.417980, atol=1e-6)


@both_routes
@pytest.mark.parametrize(("alpha", "n"), [(1, 50), (1.05, 300), (1.3, 50), (1.5, 300), (2, 300), (2, 3), (3, 6)])
@pytest.mark.parametrize("smoothing", [0, 0.3, 1])
def test_against_the_definition(rng, alpha, n, smoothing):
    scores, classes = rng.normal(size=(3, n)) * [[0.01], [0.5], [20]], rng.integers(n, size=3)
    soft = reference.entmax(rng.normal(size=n), 1.5) * np.ones((3, 1))
    for target, q in ((classes, np.eye(n)[classes]), (soft, soft)):
        q = (1 - smoothing) * q + smoothing / n
        expected = [reference.fenchel_young(*row, alpha) for row in zip(scores, q, strict=True)]
        for given in (alpha, np.array(alpha)):
            options = {"alpha": given, "label_smoothing": smoothing, "reduction": "none"}
            value, gradient = with_gradient(sm.entmax_loss, scores, target, **options)
            assert_allclose(value, expected, atol=1e-12)
            assert_allclose(gradient, sm.entmax(scores, alpha) - q, atol=1e-12)
            assert_allclose(sm.entmax_loss(scores.astype("f4"), target, **options), expected, atol=1e-5, rtol=1e-5)


@both_routes
@pytest.mark.parametrize("reduction", ["mean", "sum", "none"])
@pytest.mark.parametrize("shape", [(4,), (6, 4), (2, 4, 3), (2, 4, 3, 2)])
def test_alpha_1_is_cross_entropy(rng, reduction, shape):
    scores = rng.normal(size=shape)
    target = torch.tensor(rng.integers(4, size=shape[:1] + shape[2:]) if len(shape) > 1 else 1)
    options = {"reduction": reduction, "ignore_index": 2}
    results = with_gradient(sm.entmax_loss, scores, target, alpha=1, **options)
    for result, expected in zip(results, with_gradient(cross_entropy, scores, target, **options), strict=True):
        assert_allclose(result.numpy(), expected.numpy(), atol=1e-14, strict=True)
    smoothed = with_gradient(sm.entmax_loss, scores, target, alpha=1, label_smoothing=0.2, **options)[1]
    assert_allclose(smoothed, with_gradient(cross_entropy, scores, target, label_smoothing=0.2, **options)[1])


@both_routes
@pytest.mark.parametrize("alpha", [1, 1 + 1e-9, 1.3, 1.5, 2])
def test_a_targets_mass_weights_its_row(rng, alpha):
    scores, q, masses = rng.normal(size=700), rng.dirichlet(np.full(700, 0.1)), np.array([0, 0.3, 1, 2])
    options = {"alpha": alpha, "reduction": "none"}
    value, gradient = with_gradient(sm.entmax_loss, [scores] * 4, np.outer(masses, q), **options)
    nearby = alpha if alpha > 1.1 else 1  # Near alpha = 1, the reference loses its digits to cancellation.
    assert_allclose(value, masses * reference.fenchel_young(scores, q, nearby), atol=1e-7)
    assert_allclose(gradient, np.outer(masses, reference.entmax(scores, alpha) - q), atol=1e-12)


@both_routes
@each("loss", LOSSES)
@pytest.mark.parametrize("ignored", [0, -1, 2**63 - 1])
def test_ignored_rows_among_many(rng, loss, ignored):
    scores, classes, kept = rng.normal(size=(21, 9)), rng.integers(1, 9, size=21), np.arange(21) % 4 != 0
    value, gradient = with_gradient(loss, scores, np.where(kept, classes, ignored), ignore_index=ignored)
    expected = with_gradient(loss, scores[kept], classes[kept])
    assert_allclose(value, expected[0])
    assert_allclose(gradient[kept], expected[1])
    assert not gradient[~kept].any()


@both_routes
@each("loss", LOSSES)
@pytest.mark.parametrize("smoothing", [0, 0.2])
def test_hidden_classes_and_rows(loss, smoothing):
    options = {"label_smoothing": smoothing, "reduction": "none"}
    value, gradient = with_gradient(loss, [0.3, 0.1, 0.2], 1, **options)
    row, mask = [0.3, 0.1, -INF, 0.2], np.array([[True, True, False, True], [False] * 4])
    for target in ([1, 1], [[0.0, 1, 0, 0]] * 2):
        for scores, hiding in (([row, [-INF] * 4], {}), (np.where(mask, row, np.nan), {"mask": mask})):
            results = with_gradient(loss, scores, target, **options, **hiding)
            assert_allclose(results[0], [value, 0], atol=1e-14)
            assert_allclose(results[1], [np.insert(gradient.numpy(), 2, 0), [0] * 4], atol=1e-14)
            assert_allclose(loss(np.array(scores), target, **options, **hiding), [value, 0], atol=1e-14)
    value, gradient = with_gradient(loss, [[np.nan] * 4, row, [np.nan, 0, 0, 0]], [-100, 2, 1], **options)
    assert_array_equal(value, [0, INF, np.nan])
    assert not gradient[0].any() and gradient[1].isfinite().all()
    assert_array_equal(loss(np.array([row, [np.nan] * 4]), np.full((2, 4), 0.25), **options), [INF, np.nan])


@both_routes
@each("loss", LOSSES)
def test_nothing_to_average(loss):
    for scores, target in ((np.ones((2, 3)), [-100] * 2), (np.ones((0, 3)), []), (np.ones((2, 0)), [-100] * 2)):
        for given in (np.array(target, int), scores * -0.0)[: 1 if scores.size else 2]:
            value, gradient = with_gradient(loss, scores, given, label_smoothing=0.1)
            assert value == 0 and not gradient.any()


@both_routes
@pytest.mark.parametrize("alpha", [1.25, 1.5, 2, 3])
def test_the_margin_gives_zero_at_any_offset(alpha):
    scores = torch.tensor([[0, 1 / (alpha - 1), -1]], dtype=torch.float64) + torch.tensor([[0], [1e15]])
    assert_array_equal(sm.entmax_loss(scores, [1, 1], alpha, reduction="none"), 0)


@each("loss", {**LOSSES, **{f"{name} hinge": hinge for name, hinge in HINGES.items()}})
@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_half_precision(rng, loss, dtype):
    scores, target = torch.tensor(rng.normal(size=(3, 9))).to(dtype), torch.eye(3, 9, dtype=dtype)
    expected = loss(scores.double(), target)
    assert loss(scores, target).dtype == torch.float32
    assert_allclose(loss(scores, target), expected, rtol=1e-5)
    with torch.autocast("cpu", dtype):
        assert_allclose(loss(scores, target), expected, rtol=1e-5)


@each("loss", {**LOSSES, **{f"{name} hinge": hinge for name, hinge in HINGES.items()}})
def test_other_devices_never_read_a_value(loss):
    scores = torch.empty(3, 20, device="meta", requires_grad=True)
    assert torch.autograd.grad(loss(scores, scores.detach()), scores)[0].is_meta
    if loss not in HINGES.values():
        classes = torch.empty(3, dtype=torch.long, device="meta")
        assert torch.autograd.grad(loss(scores, classes, label_smoothing=0.1), scores)[0].is_meta


@pytest.mark.parametrize("route", ["device"], indirect=True)
@both_routes
def test_what_other_devices_cannot_raise_is_nan():
    losses = sm.entmax_loss(torch.zeros(4, 3), [0, 3, -1, 0], [[1.5], [1.5], [1.5], [0.5]], reduction="none")
    assert_array_equal(losses.isnan(), [False, True, True, True])


@both_libraries
@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda x: sm.sparsemax_loss(x, [0, 3]), "below 3"),
        (lambda x: sm.sparsemax_loss(x, [0, -1]), "at least 0"),
        (lambda x: sm.sparsemax_loss(x, [0]), "classes must have shape"),
        (lambda x: sm.sparsemax_loss(x, [0.0, 1.0]), "probabilities must have shape"),
        (lambda x: sm.sparsemax_loss(x[0, 0], 0), "axis of classes"),
        (lambda x: sm.sparsemax_loss(x, [0, 1], reduction="max"), "reduction must be"),
        (lambda x: sm.sparsemax_loss(x, [0, 1], label_smoothing=1.5), "between 0 and 1"),
        (lambda x: sm.sparsemax_loss(x, [0, 1], ignore_index=None), "must be an integer"),
        (lambda x: sm.entmax_loss(x, [0, 1], 0.9), "at least 1"),
        (lambda x: sm.sparsemax_hinge_loss(x, [0, 1]), "shape of input"),
        (lambda x: sm.sparsegen_lin_hinge_loss(x, x, 1), "below 1"),
        (lambda x: sm.sparsehourglass_hinge_loss(x, x, -1), "positive"),
    ],
)
def test_bad_arguments(call, message, convert):
    with pytest.raises(ValueError, match=message):
        call(convert(np.zeros((2, 3))))


@both_routes
@both_libraries
def test_worked_hinges(convert):
    assert_allclose([hinge(convert(Z), [1, 1, 0, 0]) for hinge in HINGES.values()], [0.4, 0.5, 0.45])


@both_routes
@both_libraries
@pytest.mark.parametrize("n", [1, 2, 7, 30])
def test_hinges_against_all_pairs(rng, n, convert):
    scores, gold = np.round(rng.normal(size=(20, n)), 1), rng.random((20, n)) < 0.4
    rows = list(zip(scores, gold, strict=True))
    for name, expected in (
        ("sparsemax", [reference.hinge(z, y, 1) for z, y in rows]),
        ("sparsegen_lin", [reference.hinge(z / 0.4, y, 1) for z, y in rows]),
        ("sparsehourglass", [reference.hinge(z, y, (abs(z.sum()) + n / 4) / (1 + n / 4)) for z, y in rows]),
    ):
        assert_allclose(HINGES[name](convert(scores), gold, reduction="none"), expected, atol=1e-12)
        assert_allclose(HINGES[name](convert(scores.T), gold.T, dim=0), np.mean(expected), atol=1e-12)


@both_routes
@each("hinge", HINGES)
def test_a_hinge_and_its_gradient_vanish_at_the_target(hinge):
    value, gradient = with_gradient(hinge, [2, -2, 2, 2, -3], [1, 0, 1, 1, 0])
    assert value == 0 and not gradient.any()


@both_routes
@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
@pytest.mark.parametrize("n_gold", [4, 128, 512])
def test_hinges_of_long_rows_with_ties(rng, n_gold, dtype):
    scores, gold = rng.integers(-99, 99, size=1101) / 512, rng.permutation(1101) < n_gold
    scores[np.argmin(gold)] = -INF
    values = scores - gold / n_gold
    distances = (values - values[gold, None]).clip(min=0)
    expected = (distances > 0).sum(0)
    expected[gold] -= (distances > 0).sum(1)
    x = torch.tensor(scores, dtype=dtype, requires_grad=True)
    value = sm.sparsemax_hinge_loss(x, gold)
    assert_allclose(value.item(), distances.sum(), rtol=1e-6)
    assert_array_equal(torch.autograd.grad(value, x)[0], expected)


@both_routes
def test_tied_labels_get_the_same_gradient():
    assert_allclose(with_gradient(sm.sparsemax_hinge_loss, np.zeros(5), [1, 0, 1, 0, 0])[1], [-3, 2, -3, 2, 2])


@both_routes
@each("hinge", HINGES)
def test_hinges_with_hidden_labels(hinge):
    value, gradient = with_gradient(hinge, Z, [1, 0, 1, 0])
    mask = [True] * 4 + [False]
    for fill, label, options in ((-INF, 0, {}), (np.nan, 1, {"mask": mask})):
        results = with_gradient(hinge, [*Z, fill], [1, 0, 1, 0, label], **options)
        assert_allclose(results[0], value)
        assert_allclose(results[1], [*gradient, 0])
    scores = np.array([[0, -INF], [-INF, -INF], [np.nan, 0], [0, np.nan]])
    for convert in (np.array, torch.tensor):
        assert_array_equal(hinge(convert(scores), [[0, 1]] * 4, reduction="none"), [INF, 0, np.nan, np.nan])
        assert hinge(convert(np.ones((0, 2))), np.ones((0, 2))) == hinge(convert(scores[:, :0]), np.ones((4, 0))) == 0
