"""Derivatives of the mappings and losses against differences, and under torch's transforms and compiler."""

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose
from support.mapping_cases import HINGES, LOSSES, MAPPINGS_AND_RANKS, RUNNING_EXAMPLE, each
from torch.autograd import gradcheck, gradgradcheck
from torch.func import grad, hessian, jacfwd, jacrev, jvp, vmap

import sparsemap as sm

both_routes = pytest.mark.usefixtures("route")
CLASSES = torch.tensor([1, -100, 3])
LABELS = torch.tensor([[1, 0, 0, 1, 0], [0, 0, 0, 0, 0], [1, 1, 0, 1, 0]])
MASK = torch.tensor([True, True, False, True, True])

# Functions of scores of shape (3, 5).
FUNCTIONS = {
    **{name: lambda x, mapping=mapping: mapping(x, mask=MASK) for name, mapping in MAPPINGS_AND_RANKS.items()},
    **{
        f"{name} loss": lambda x, loss=loss: loss(x, CLASSES, reduction="none", label_smoothing=0.1, mask=MASK)
        for name, loss in LOSSES.items()
    },
    "mean loss": lambda x: sm.entmax15_loss(x, CLASSES, mask=MASK),
    "plain sparsemax loss": lambda x: sm.sparsemax_loss(x, CLASSES, reduction="none", mask=MASK),
    "soft loss": lambda x: sm.entmax15_loss(x, LABELS.double() / 2, reduction="none", label_smoothing=0.1, mask=MASK),
    **{f"{name} hinge": lambda x, loss=loss: loss(x, LABELS, reduction="none") for name, loss in HINGES.items()},
}


def leaf(array):
    return torch.tensor(np.array(array, float), requires_grad=True)


def check_derivatives(function, *inputs):
    assert gradcheck(function, inputs, check_forward_ad=True, check_batched_grad=True, fast_mode=True)
    assert gradgradcheck(function, inputs, check_fwd_over_rev=True, fast_mode=True)


@each("function", FUNCTIONS)
def test_first_and_second_derivatives(rng, function):
    check_derivatives(function, leaf(0.5 * rng.normal(size=(3, 5))))


@each("mapping", MAPPINGS_AND_RANKS)
@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
@pytest.mark.parametrize("n", [9, 64, 901])
def test_the_kernels_gradient_is_the_differentiable_one(rng, mapping, dtype, n):
    scores = torch.tensor(rng.normal(size=(4, n)) * [[1e-3], [0.03], [0.5], [5]], dtype=dtype, requires_grad=True)
    p, upstream = mapping(scores), torch.tensor(rng.normal(size=(4, n)), dtype=dtype)
    expected = torch.autograd.grad(p, scores, upstream, create_graph=True)[0].detach()
    scale = expected.abs().amax(1, keepdim=True).clamp(min=1)
    result = torch.autograd.grad(p, scores, upstream)[0]
    assert_allclose(result / scale, expected / scale, atol=100 * torch.finfo(dtype).eps)


@both_routes
@pytest.mark.parametrize(
    ("alpha", "expected"),
    [
        (1, [0.158870, 0.063528, -0.044819, -0.177580]),
        (1 + 1e-7, [0.158870, 0.063528, -0.044819, -0.177580]),
        (1.25, [0.153553, 0.042073, -0.094735, -0.100892]),
        (1.5, [0.145636, 0.017823, -0.163460, 0]),
        (2, [0.265100, 0.111120, -0.376221, 0]),
        (3, [0.133207, -0.133207, 0, 0]),
    ],
)
@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
def test_worked_derivatives_in_alpha(alpha, expected, dtype):
    scores, alpha = torch.tensor(RUNNING_EXAMPLE, dtype=dtype), torch.tensor(alpha, dtype=torch.float64)
    assert_allclose(torch.autograd.functional.jacobian(lambda a: sm.entmax(scores, a), alpha), expected, atol=3e-6)
    assert_allclose(jacfwd(lambda a: sm.entmax(scores, a))(alpha), expected, atol=3e-6)


@both_routes
def test_alpha_for_each_head(rng):
    alphas = leaf([1.001, 1.3, 1.5, 2, 2.6]).reshape(5, 1, 1)
    check_derivatives(sm.entmax, leaf(0.4 * rng.normal(size=(2, 5, 2, 11))), alphas)


@both_routes
@pytest.mark.parametrize("smoothing", [0, 0.2])
def test_losses_in_alpha_and_in_the_target(rng, smoothing):
    scores, alphas = leaf(0.5 * rng.normal(size=(3, 5))), leaf([[1.001], [1.5], [2.4]])
    options = {"label_smoothing": smoothing, "mask": MASK}
    check_derivatives(lambda x, alpha: sm.entmax_loss(x, CLASSES, alpha, **options), scores, alphas)
    target = leaf(rng.dirichlet(np.full(5, 4), 3))
    check_derivatives(lambda x, q, alpha: sm.entmax_loss(x, q, alpha, **options), scores, target, alphas)


@pytest.mark.parametrize("route", ["device"], indirect=True)
@both_routes
@pytest.mark.parametrize(
    "name", ["sparsehourglass", "sparsehourglass hinge", "entmax15", "soft_topk", "mean loss", "plain sparsemax loss"]
)
def test_derivatives_on_the_device_route(rng, name):
    test_function_transforms(rng, FUNCTIONS[name])
    check_derivatives(FUNCTIONS[name], leaf(0.5 * rng.normal(size=(3, 5))))


@pytest.mark.parametrize("mapping", [sm.constrained_softmax, sm.constrained_sparsemax])
def test_derivatives_in_the_bounds(rng, mapping):
    scores = leaf(np.linspace(-1, 1, 7) + 0.05 * rng.normal(size=(3, 7)))
    lower, upper = leaf(rng.uniform(0.06, 0.07, 7)), leaf(rng.uniform(0.22, 0.24, (3, 1)))
    p = mapping(scores, upper, lower=lower)
    assert (p == lower).any() and (p == upper).any()
    check_derivatives(lambda x, lower, upper: mapping(x, upper, lower=lower), scores, lower, upper)


def test_bounds_that_leave_nothing_free():
    for mapping, expected in ((sm.constrained_softmax, [1, 2]), (sm.constrained_sparsemax, [0, 0])):
        scores, upper = leaf([3, 1]), leaf([0.25, 0.75])
        mapping(scores, upper).backward(torch.tensor([1.0, 2.0]))
        assert_allclose([scores.grad, upper.grad], [[0, 0], expected])


@both_routes
@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
def test_a_dominant_weight_does_not_swamp_the_gradient(dtype):
    """With two scores, the slope of p[0] in their difference is 1 / sum(p ** (alpha - 2))."""
    scores = torch.tensor([0.999**19 / 19, 0], dtype=dtype, requires_grad=True)
    sm.entmax(scores, 20)[0].backward()
    assert_allclose(scores.grad, np.array([1, -1]) / 0.999**18, rtol=1e-5)


@pytest.mark.parametrize("alpha", [1.2, 1.5, 2, 3, torch.tensor(1.5)])
def test_second_derivatives_are_finite_at_zeros(alpha):
    scores = torch.tensor([1, 0.8, -9, -np.inf])
    assert torch.autograd.functional.hessian(lambda x: sm.entmax(x, alpha).square().sum(), scores).isfinite().all()


@each("function", FUNCTIONS)
def test_function_transforms(rng, function):
    batch = torch.tensor(0.5 * rng.normal(size=(3, 2, 5)))
    items, weights = batch.unbind(1), torch.tensor(rng.normal(size=function(batch[:, 0]).shape))

    def scalar(x):
        return (function(x) * weights).sum()

    assert_allclose(vmap(function, 1)(batch), torch.stack([function(x) for x in items]), atol=1e-14)
    gradients = torch.stack([torch.autograd.functional.jacobian(scalar, x) for x in items])
    assert_allclose(vmap(grad(scalar), 1)(batch), gradients, atol=1e-12)
    assert_allclose(jvp(scalar, items[:1], items[1:])[1], (gradients[0] * items[1]).sum(), atol=1e-12)
    step = 1e-6 * items[1]
    differences = (grad(scalar)(items[0] + step) - grad(scalar)(items[0] - step)) / 2e-6
    for second in (hessian(scalar), jacrev(jacfwd(scalar)), jacfwd(jacfwd(scalar))):
        assert_allclose(torch.tensordot(second(items[0]), items[1]), differences, atol=1e-6, rtol=1e-5)


@both_routes
def test_vmap_over_the_other_arguments(rng):
    scores = torch.tensor(rng.normal(size=(3, 5)))
    for function, batch in (
        (lambda alpha: sm.entmax(scores, alpha), torch.tensor([1.0, 1.5, 2.5])),
        (lambda mask: sm.sparsemax(scores, mask=mask), torch.tensor(rng.random((4, 5)) < 0.6)),
        (lambda upper: sm.constrained_softmax(scores, upper, 0), torch.tensor([0.4, 0.5])),
        (lambda labels: grad(sm.sparsemax_hinge_loss)(scores, labels), torch.stack([LABELS, 1 - LABELS])),
        (lambda target: grad(sm.entmax15_loss)(scores, target), torch.tensor([[0, 1, 2], [4, -100, 3]])),
    ):
        assert_allclose(vmap(function)(batch), torch.stack([function(item) for item in batch]), atol=1e-14)


def test_modes(rng):
    scores = leaf(rng.normal(size=5))
    expected = sm.entmax15(scores.detach().numpy())
    with torch.inference_mode():
        assert_allclose(sm.entmax15(scores), expected)
    scores.register_hook(sm.entmax15)
    (scores * scores.detach()).sum().backward()
    assert_allclose(scores.grad, expected)


def everything(x, alpha, upper):
    """Takes each path through the Python code only once, because compiling is slow."""
    names = ("top-2", "sparsegen", "oscarmax", "constrained_sparsemax", "entmax15 loss", "sparsehourglass hinge")
    results = [FUNCTIONS[name](x) for name in (*names, "sparsehourglass", "soft_rank", "soft_topk")]
    results += [sm.entmax(x, alpha, 0), sm.sparsemax_loss(x, x.softmax(1)), sm.constrained_softmax(x, upper)]
    return torch.cat([result.flatten() for result in results])


def test_compiles_without_graph_breaks(rng):
    inputs = leaf(0.5 * rng.normal(size=(3, 5))), leaf(1.4), leaf(0.25)
    expected, result = everything(*inputs), torch.compile(everything, fullgraph=True, backend="aot_eager")(*inputs)
    assert_allclose(result.detach(), expected.detach(), atol=1e-13)
    upstream = torch.tensor(rng.normal(size=len(result)))
    for a, b in zip(*(torch.autograd.grad(output, inputs, upstream) for output in (result, expected)), strict=True):
        assert_allclose(a, b, atol=1e-11)


@pytest.mark.parametrize("route", ["device"], indirect=True)
@both_routes
def test_the_device_route_compiles():
    compiled = torch.compile(sm.sparsemax_loss, fullgraph=True, backend="aot_eager")
    assert_allclose(compiled(torch.tensor([1, 0.5]), torch.tensor(0)), 0.0625)


def test_compiles_for_changing_shapes_and_alphas(rng):
    torch.compiler.reset()
    compiled = torch.compile(lambda x, alpha: sm.entmax(x, alpha), fullgraph=True, backend="aot_eager")
    for n, alpha in ((4, 1.5), (6, 2.0), (7, 2.0)):
        scores = torch.tensor(rng.normal(size=(2, n)))
        assert_allclose(compiled(scores, alpha), sm.entmax(scores.numpy(), alpha), atol=1e-13)
