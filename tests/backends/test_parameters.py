"""Derivatives for the numbers of constraints, in every mode, against finite differences."""

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose
from torch.autograd import gradcheck, gradgradcheck

import sparsemap as sm


def draw(seed, *shapes):
    rng = np.random.default_rng(seed)
    return [torch.tensor(rng.normal(size=shape), requires_grad=True) for shape in shapes]


def both(solution):
    return solution.marginals, solution.value


def in_graph(scores, matrix, sides, weight):
    graph = sm.FactorGraph(batch_dims=1)
    u = graph.variable_from(scores.reshape(2, 2, 4), mask=np.arange(16).reshape(2, 2, 4) != 7)
    graph.add(sm.Xor(u[0]))
    graph.add(sm.Pair(u[0, 1], u[1, 0], weight))
    graph.add(sm.Linear(~u, matrix, upper=sides, dim=1))
    return graph


def sparse(entries, leading=()):
    places = [[0, 0, 1, 1, 1, 0, 1, 1], [0, 3, 1, 2, 4, 2, 0, 4]]
    places = [[0] * 5 + [1] * 3, *places] if leading else places
    return torch.sparse_coo_tensor(places, entries, (*leading, 2, 5), check_invariants=True)


PARTIAL = np.array([[0.1, -100, -100, 0, -100], [-100, -100, 0.05, -100, -100]])
SHAPES = (2, 5), (2, 5), (2,)
# Each has the shapes of its inputs, and a function of them.
CASES = {
    "one side": (SHAPES, lambda s, a, b: both(sm.Linear(s + 1, a.abs(), upper=b.abs()).solve(temperature=2.0))),
    "equations": (SHAPES, lambda s, a, b: both(sm.Linear(s, a, b, b, (None, None)).solve())),
    "matrix for each item": (
        ((2, 5), (2, 2, 5), (2, 2)),
        lambda s, a, b: both(sm.Linear(s, a, b / 9 - 0.1, b / 9 + 0.1, (-1, 2), lengths=[5, 4]).solve()),
    ),
    "bounds": (
        (*SHAPES, (5,), (2, 5)),
        lambda s, a, b, x, y: both(sm.Linear(s, a, upper=b.abs(), bounds=(-x.abs() / 2, y.abs() / 2)).solve()),
    ),
    "linear program": (SHAPES, lambda s, a, b: both(sm.Linear(s + 1, a.abs(), upper=b.abs()).solve(temperature=0.0))),
    "cold": (SHAPES, lambda s, a, b: both(sm.Linear(s + 1, a.abs(), upper=b.abs()).solve(temperature=1e-7))),
    "knapsack": (((5, 2), (5, 1), ()), lambda s, c, b: both(sm.Knapsack(s + 2, c.abs(), b.abs(), dim=0).solve())),
    "loss": (SHAPES, lambda s, a, b: sm.Linear(s + 1, a.abs(), upper=b.abs() + 0.2).loss([0.02] * 5, margin=0.3)),
    "partial loss": (SHAPES, lambda s, a, b: sm.Linear(s + 1, a.abs(), upper=b.abs() + 0.3).loss(PARTIAL)),
    "graph": (
        ((2, 8), (2, 1, 4), (2, 1), ()),
        lambda s, a, b, w: both(in_graph(s / 4, a.abs() / 3 + 0.5, a.abs().sum(-1) / 4 + 1.5 + b / 50, w / 9).solve()),
    ),
}
SPARSE = {
    "sparse": (((2, 5), (8,)), lambda s, a: both(sm.Linear(s + 1, sparse(a.abs()), upper=0.5).solve())),
    "compressed": (
        ((2, 5), (8,)),
        lambda s, a: both(sm.Linear(s + 1, sparse(a.abs()).to_sparse_csr(), upper=0.5).solve()),
    ),
    "sparse for each item": (
        ((2, 5), (8,)),
        lambda s, a: both(sm.Linear(s + 1, sparse(a.abs(), (2,)), upper=0.5).solve()),
    ),
}


@pytest.mark.parametrize("name", CASES)
def test_first_and_second_derivatives(name):
    shapes, call = CASES[name]
    inputs = draw(0, *shapes)
    assert gradcheck(call, inputs, check_forward_ad=True, fast_mode=True)
    assert gradgradcheck(call, inputs, check_fwd_over_rev=True, fast_mode=True)
    outputs = call(*inputs)
    total = outputs[1].sum() if isinstance(outputs, tuple) else outputs
    assert all(gradient.abs().max() > 1e-3 for gradient in torch.autograd.grad(total, inputs[:3]))


@pytest.mark.filterwarnings("ignore:Sparse CSR")
@pytest.mark.parametrize("name", SPARSE)
def test_sparse_matrices(name):
    shapes, call = SPARSE[name]
    assert gradcheck(call, draw(1, *shapes))


def test_third_derivatives():
    def gradient(*inputs):
        return torch.autograd.grad(CASES["equations"][1](*inputs)[0].sin().sum(), inputs, create_graph=True)

    assert gradgradcheck(gradient, draw(2, *SHAPES), fast_mode=True)


@pytest.mark.parametrize("name", ["one side", "knapsack", "partial loss", "graph"])
def test_transforms(name):
    shapes, call = CASES[name]
    inputs = [tensor.detach() for tensor in draw(0, *shapes)]

    def total(scores, matrix):
        outputs = call(scores, matrix, *inputs[2:])
        return outputs[0].square().sum() + outputs[1].sum() if isinstance(outputs, tuple) else outputs

    func, scores, matrix = torch.func, *inputs[:2]
    expected = torch.autograd.functional.hessian(lambda a: total(scores, a), matrix)
    for outer in (func.jacfwd, func.jacrev):
        for inner in (func.jacfwd, func.jacrev):
            assert_allclose(outer(inner(total, 1), 1)(scores, matrix), expected, atol=1e-9)
    matrices = torch.stack([matrix, 0.9 * matrix]).requires_grad_()
    expected = torch.stack([func.grad(total, 1)(scores, each) for each in matrices.detach()])
    assert_allclose(torch.vmap(func.grad(total, 1), (None, 0))(scores, matrices.detach()), expected, atol=1e-9)
    torch.vmap(total, (None, 0))(scores, matrices).sum().backward()
    assert_allclose(matrices.grad, expected, atol=1e-9)


def test_compiled_and_numpy_scores_and_half_precision():
    scores, matrix, sides = draw(0, *SHAPES)

    def gradients(call, scores):
        return torch.autograd.grad(call(scores, matrix, sides)[1].sum(), (matrix, sides))

    call = CASES["one side"][1]
    expected = gradients(call, scores)
    torch.testing.assert_close(gradients(torch.compile(call, backend="eager"), scores), expected)
    torch.testing.assert_close(gradients(call, scores.detach().numpy()), expected)
    torch.testing.assert_close(gradients(call, scores.bfloat16()), expected, atol=0.02, rtol=0.02)


@pytest.mark.parametrize("temperature", [0.0, 0.7])
def test_numpy_gets_the_same_gradients(temperature):
    scores, matrix, sides, least, grad, value_grad = draw(3, (5, 2), (2, 5), (2,), (5, 1), (5, 2), (2,))
    given = {"matrix": matrix, "upper": sides.abs(), "lower bounds": -least.abs()}

    def solve(scores, matrix, upper, least):
        return sm.Linear(scores, matrix, upper=upper, bounds=(least, 1), dim=0).solve(temperature=temperature)

    expected = torch.autograd.grad(both(solve(scores, *given.values())), list(given.values()), (grad, value_grad))
    solution = solve(*(tensor.detach().numpy() for tensor in (scores, *given.values())))
    found = solution.constraint_vjp(grad.detach().numpy(), value_grad=value_grad.detach().numpy())
    for name, gradient in zip(given, expected, strict=True):
        assert found[name].shape == gradient.shape
        assert_allclose(found[name], gradient, atol=1e-9)


def test_redundant_rows_get_the_least_gradients():
    """The sums of a plan's rows and columns, in units that differ by row."""
    scores, grad = (tensor.detach() for tensor in draw(4, (12,), (12,)))
    units = np.array([1, 3, 0.2, 1, 50, 1, 1])[:, None]
    matrix = units * np.vstack([np.kron(np.eye(3), np.ones(4)), np.kron(np.ones(3), np.eye(4))])
    sums = torch.tensor(matrix @ np.linspace(0.2, 0.9, 12), requires_grad=True)
    solution = sm.Linear(scores, matrix, sums, sums, (0, None)).solve()
    free = solution.marginals.detach().numpy() > 0
    assert np.linalg.matrix_rank(matrix[:, free]) == 6 and not free.all()
    for output, vector in ((solution.value, scores - solution.marginals), (solution.marginals @ grad, grad)):
        expected = np.linalg.pinv(matrix[:, free].T) @ vector.detach().numpy()[free]
        assert_allclose(torch.autograd.grad(output, sums, retain_graph=True)[0], expected, atol=1e-9)


@pytest.mark.parametrize("temperature", [0.0, 1e-8, 0.1])
def test_a_kink_gets_a_subgradient(temperature):
    """The budget is spent on whole items. A unit more buys a score of 2, and a unit less loses 3."""
    budget = torch.tensor(2.0, dtype=torch.float64, requires_grad=True)
    sm.Knapsack(torch.tensor([5.0, 3, 2, 1]).double(), 1, budget).solve(temperature=temperature).value.backward()
    assert 2 - 1e-6 <= budget.grad <= 3 - temperature + 1e-6


@pytest.mark.parametrize("temperature", [0.0, 1e-7, 1.0])
@pytest.mark.parametrize("fill", [1e9, 1e30, np.finfo(float).max])
def test_fills_leave_the_gradients_right(fill, temperature):
    """The first variable is avoided, or forced to 0.25 by a lower bound. The second takes the rest of the budget."""
    for forced in (0.0, 0.25):
        factor = sm.Linear([-fill, 3.0], [[1, 1]], upper=0.75, bounds=(np.array([forced, 0]), 1))
        found = factor.solve(temperature=temperature).constraint_vjp(value_grad=1.0)
        assert_allclose(found["lower bounds"][0], -fill, rtol=1e-6)
        assert_allclose(found["upper"], 3 - temperature * (0.75 - forced), atol=1e-9 + 1e-14 * fill * forced)


def test_a_sparse_matrix_under_transforms():
    scores, entries = (tensor.detach() for tensor in draw(1, (2, 5), (8,)))

    def value(scores, matrix):
        return sm.Linear(scores + 1, matrix, upper=0.5).solve().value.sum()

    matrix = sparse(entries.abs())
    assert_allclose(torch.func.grad(value)(scores, matrix), torch.func.grad(value)(scores, matrix.to_dense()))
    assert (
        not sm.Linear(scores, torch.zeros(0, 5).to_sparse(), upper=1).solve().constraint_vjp(scores)["matrix"].numel()
    )


def test_a_tangent_for_padding_may_hold_anything():
    """Raising the first coefficient of u0 + u1 <= 1, at u = (0.5, 0.5) and a multiplier of 2.5."""

    def solve(matrix):
        return both(sm.Linear(torch.full((3,), 3.0), matrix, upper=1, lengths=2).solve())

    marginals, value = torch.func.jvp(solve, (torch.tensor([[1, 1, np.nan]]),), (torch.tensor([[1, 0, np.nan]]),))[1]
    assert_allclose(marginals, [-1.5, 1, 0])
    assert_allclose(value, -1.25)
