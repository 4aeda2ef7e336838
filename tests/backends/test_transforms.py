"""The bridge under torch's transforms and modes."""

import copy
import subprocess
import sys

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose
from torch.testing import assert_close
from torch.utils.checkpoint import checkpoint

import sparsemap as sm


def tree(scores):
    return sm.DepTree(scores, lengths=torch.tensor(3)).solve().marginals


def sequence(scores):
    return sm.Sequence(scores[1:, :2], scores[:2, 2:].sin()).solve().marginals


def graph(scores):
    fg = sm.FactorGraph()
    u, v = fg.variable_from(scores[:3, :3]), fg.variable_from(scores[3])
    fg.add(sm.DepTree(u))
    fg.add(sm.Budget(u, torch.tensor([1, 1, 2]), dim=0))
    fg.add(sm.Pair(u[0], ~v[:3], scores[:3, 3]))
    fg.solve()
    return u.value + (~v[1:]).value


@pytest.fixture(params=[tree, sequence, graph])
def layer(request):
    return request.param


@pytest.fixture
def scores(rng):
    return torch.tensor(0.5 * rng.normal(size=(4, 4)))


def differences(function, x):
    steps = 1e-6 * torch.eye(x.numel(), dtype=x.dtype).reshape(-1, *x.shape)
    columns = torch.stack([function(x + step) - function(x - step) for step in steps], -1) / 2e-6
    return columns.unflatten(-1, x.shape)


@pytest.mark.parametrize("transform", [torch.func.jacrev, torch.func.jacfwd])
def test_jacobians(layer, scores, transform):
    assert_close(transform(layer)(scores), differences(layer, scores), atol=1e-5, rtol=0)


@pytest.mark.parametrize("outer", [torch.func.jacrev, torch.func.jacfwd])
def test_hessians(layer, scores, outer):
    gradient = torch.func.grad(lambda x: layer(x).pow(3).sum())
    assert_close(outer(gradient)(scores), differences(gradient, scores), atol=1e-4, rtol=0)


def test_hessian_of_the_loss_is_the_jacobian(scores):
    hessian = torch.func.hessian(lambda x: sm.DepTree(x).loss(torch.tensor([0, 1, 1, 3])))(scores)
    assert_close(hessian, differences(lambda x: sm.DepTree(x).solve().marginals, scores), atol=1e-6, rtol=0)


def test_nested_vmap_over_an_inner_axis(layer, rng):
    scores = torch.tensor(rng.normal(size=(4, 2, 4, 3)))
    for function in (layer, torch.func.jacrev(layer)):
        expected = torch.stack([torch.stack([function(scores[:, i, :, j]) for j in range(3)]) for i in range(2)])
        assert_close(torch.vmap(torch.vmap(function, in_dims=2), in_dims=1)(scores), expected)


def test_vmap_over_lengths_alone(rng):
    scores, lengths = torch.tensor(rng.normal(size=(2, 4, 4))), torch.tensor([4, 1, 3])
    mapped = torch.vmap(lambda length: sm.DepTree(scores, length).solve().marginals)(lengths)
    assert_close(mapped, torch.stack([sm.DepTree(scores, length).solve().marginals for length in lengths]))


def test_argmax_inside_transforms_and_inference_mode(scores):
    expected = torch.tensor(sm.DepTree(scores.numpy()).argmax())
    with torch.inference_mode():
        assert_close(sm.DepTree(scores.clone()).argmax(), expected)
        assert_close(tree(scores.clone()), tree(scores))
    for transform in (torch.func.jacrev, torch.func.jacfwd):
        assert_close(transform(lambda x: x[0] @ sm.DepTree(x).argmax().double())(scores)[0], expected.double())
        assert_close(
            transform(lambda x: x[0] @ sm.Xor(x[1]).argmax().double())(scores)[0],
            1.0 * (scores[1] == scores[1].max()).double(),
        )


def test_solve_inside_another_backward(scores):
    class Projected(torch.autograd.Function):
        @staticmethod
        def forward(ctx, x):
            return x.clone()

        @staticmethod
        def backward(ctx, grad):
            return tree(grad)

    x = torch.zeros_like(scores, requires_grad=True)
    Projected.apply(x).backward(scores)
    assert_close(x.grad, tree(scores))


def test_checkpointing_and_repeated_backward(layer, scores):
    scores.requires_grad_()
    total = layer(scores).square().sum()
    (expected,) = torch.autograd.grad(total, scores, retain_graph=True)
    assert_close(torch.autograd.grad(total, scores)[0], expected)
    assert_close(
        torch.autograd.grad(checkpoint(layer, scores, use_reentrant=False).square().sum(), scores)[0], expected
    )


def test_changing_the_scores_later_leaves_the_gradient(scores):
    x = scores.clone().requires_grad_()
    inner = 1 * x
    marginals = tree(inner)
    inner.mul_(0)
    assert_close(torch.autograd.grad(marginals, x, scores)[0], torch.func.vjp(tree, scores)[1](scores)[0])


def test_the_older_vectorised_jacobian_points_to_torch_func(scores):
    with pytest.raises(RuntimeError, match=r"use torch\.func"):
        torch.autograd.functional.jacobian(tree, scores, vectorize=True)


def test_tensors_and_arrays_mix(rng):
    scores, transitions = rng.normal(size=(4, 3)), rng.normal(size=(3, 3))
    expected = sm.Sequence(scores, transitions, lengths=torch.tensor(3)).solve()
    assert isinstance(expected.marginals, np.ndarray)
    weights = torch.tensor(transitions, requires_grad=True)
    solution = sm.Sequence(scores, weights, lengths=3).solve()
    solution.value.backward()
    assert_allclose(weights.grad, expected.extra_marginals)
    assert (solution.converged.dtype, solution.iterations.dtype) == (torch.bool, torch.int64)
    assert sm.Sequence(torch.tensor(scores).float(), weights).solve().marginals.dtype == torch.float32


def test_numpy_use_does_not_import_torch():
    code = "import sys, sparsemap; sparsemap.DepTree([[1.0]]).loss([0]); sys.exit('torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0


def test_vmap_along_another_axis():
    scores, mask = torch.randn(2, 3, 4), torch.rand(2, 3, 4) < 0.8
    mapped = torch.vmap(lambda x, real: sm.Budget(x, 1, dim=0, mask=real).solve().marginals)(scores, mask)
    assert torch.equal(mapped, sm.Budget(scores, 1, dim=1, mask=mask).solve().marginals)


def test_a_solved_graph_can_be_copied():
    graph = sm.FactorGraph()
    u = graph.variable_from(torch.tensor([1.0, 0.5], requires_grad=True))
    graph.add(sm.Xor(u))
    graph.solve()
    assert copy.deepcopy(u).value.tolist() == [0.75, 0.25]


@pytest.mark.parametrize("inner", [torch.func.jacrev, torch.func.jacfwd])
@pytest.mark.parametrize("outer", [torch.func.jacrev, torch.func.jacfwd])
def test_every_order_of_modes_gives_the_hessian_of_the_value(scores, inner, outer):
    hessian = outer(inner(lambda x: sm.DepTree(x).solve().value))(scores)
    assert_close(hessian, differences(lambda x: sm.DepTree(x).solve().marginals, scores), atol=1e-6, rtol=0)


def test_constant_scores_inside_a_transform(scores):
    def constants():
        return sm.sparsemax_loss(scores, torch.arange(4)) + sm.sparsehourglass(scores)[0, 0] + tree(scores).sum()

    ones = torch.ones(2, dtype=torch.float64)
    for transform in (torch.vmap, torch.func.jacrev, torch.func.jacfwd):
        assert_close(transform(lambda x: x * constants())(ones).sum(), 2 * constants())
