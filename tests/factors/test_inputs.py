"""Inputs that could be misread in silence are refused, and lists of variables broadcast."""

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose
from support.reference import Polytope, bit_vectors, solve_qp

import sparsemap as sm
from sparsemap import nn

X = torch.tensor([[0.9, 0.7, 0.1], [0.2, 0.8, 0.4], [0.5, 0.3, 0.6]])
ONES = np.ones(3)


def in_graph(build):
    graph = sm.FactorGraph()
    u = graph.variable_from(X)
    graph.add(build(u))
    return graph, u


def graph_loss(gold):
    graph, u = in_graph(lambda u: sm.Ranking(u, dim=1))
    return graph.loss({u: gold})


COUNTS = {
    "Budget": lambda budget: sm.Budget(X, budget),
    "Budget in a graph": lambda budget: in_graph(lambda u: sm.Budget(u, budget, dim=0))[0],
    "Highlights": lambda budget: sm.Highlights(X, 0.5, budget),
    "Matching": lambda budget: sm.Matching(X, budget=budget),
}
BUDGETS = {
    **COUNTS,
    "Knapsack": lambda budget: sm.Knapsack(X, ONES, budget),
    "lower": lambda bound: sm.Linear(X, [ONES], bound),
    "upper": lambda bound: sm.Linear(X, [ONES], upper=bound),
}
CONSTANTS = {
    **{name: lambda one, build=build: build(one).solve().marginals for name, build in COUNTS.items()},
    "a point": lambda one: sm.Knapsack(X, ONES, 2).loss(one * torch.full((3,), 0.5)),
    "ranks": lambda one: sm.Ranking(X).loss(one * torch.tensor([1.0, 2, 3])),
    "ranks in a graph": lambda one: graph_loss(one * torch.tensor([[1.0, 2, 3]] * 3)),
}
LENGTHS = {
    "DepTree": lambda lengths: sm.DepTree(X, lengths).solve(),
    "SpanTree": lambda lengths: sm.SpanTree(X, lengths).solve(),
    "Matching": lambda lengths: sm.Matching(X, (None, lengths)).solve(),
    "Alignment": lambda lengths: sm.Alignment(X, (lengths, None)).solve(),
    "Sequence": lambda lengths: sm.Sequence(X, X, lengths=lengths).solve(),
    "Xor": lambda lengths: sm.Xor(X, lengths=lengths).solve(),
    "Pair": lambda lengths: sm.Pair(X, X, 1, lengths=lengths).solve(),
    "Custom": lambda lengths: sm.Custom(X, np.sign, lengths=lengths).solve(),
    "layer": lambda lengths: nn.TreeAttention(3)(X, lengths),
}


@pytest.mark.parametrize("name", CONSTANTS)
def test_a_gradient_is_never_dropped(name):
    call, one = CONSTANTS[name], torch.ones((), requires_grad=True)
    for differentiate in (
        lambda: call(one),
        lambda: torch.func.grad(lambda value: call(value).sum())(one.detach()),
        lambda: torch.vmap(call)(one.expand(2)),
        lambda: torch.func.jvp(call, (one.detach(),), (one.detach(),)),
    ):
        with pytest.raises(ValueError, match=r"no gradient is computed for .*detach"):
            differentiate()
    with torch.no_grad():
        evaluated = call(one)
    assert_allclose(evaluated, call(one.detach()))


def test_mapped_budgets_leave_the_scores_their_tangents():
    def values(scores):
        return torch.vmap(lambda x, budget: sm.Knapsack(x, ONES, budget).solve().value)(scores, budgets)

    budgets = torch.tensor([0.1, 0.2, 0.3])
    assert_allclose(torch.func.jvp(values, (X,), (torch.ones(3, 3),))[1], budgets, rtol=1e-6)


def test_a_gradient_is_not_dropped_from_a_list():
    with pytest.raises(ValueError, match="no gradient is computed for costs"):
        sm.Knapsack(X, [1.0, 2.0, torch.ones((), requires_grad=True)], 1)


@pytest.mark.parametrize("flag", [True, False, np.True_, torch.tensor(True)], ids=repr)
def test_booleans_are_not_counts(flag):
    for call in (
        *LENGTHS.values(),
        *BUDGETS.values(),
        lambda dim: sm.Xor(X, dim=dim),
        lambda batch_dims: sm.Custom(X, np.sign, batch_dims=batch_dims),
        sm.FactorGraph,
        sm.FactorGraph().variable,
        sm.DepTree(X).topk,
        sm.DepTree(X).topk_sparsemax,
    ):
        with pytest.raises(ValueError, match="not bool"):
            call(flag)


def test_a_mask_in_the_place_of_lengths_is_refused():
    with pytest.raises(ValueError, match="pass flags and masks by name"):
        sm.DepTree(np.zeros((3, 3, 3)), [True, True, False])


def test_costs_and_matrices_may_be_boolean():
    for factor in (
        sm.Knapsack([0.9, 0.7, 0.5], [True, True, False], 1),
        sm.Linear([0.9, 0.7, 0.5], [[True, True, False]], upper=1),
    ):
        assert_allclose(factor.solve().marginals, [0.6, 0.4, 0.5])


@pytest.mark.parametrize("wrap", [lambda array: array, list], ids=["array", "list of rows"])
@pytest.mark.parametrize(
    "call",
    [
        sm.DepTree,
        sm.sparsemax,
        sm.FactorGraph().variable_from,
        lambda array: sm.Table([array, array], 0),
        lambda array: sm.Sequence(X, array),
        lambda array: sm.Xor(X, mask=array),
        lambda array: sm.Xor(X, lengths=array[0]),
        lambda array: sm.DepTree(X, mask=array[0]),
        lambda array: sm.Budget(X, array[0]),
        lambda array: sm.Knapsack(X, array, 1),
        lambda array: sm.Linear(X, array, upper=1),
        lambda array: sm.Linear(X, X, upper=array),
        lambda array: sm.BitVector(X).loss(array),
        lambda array: sm.DepTree(X[..., None], labelled=True).loss((array[0], array[0])),
        lambda array: sm.Xor(X).solve().vjp(array),
        lambda array: sm.FactorGraph().variable((3, 3), array),
        lambda array: sm.sparsemax(np.eye(3), mask=array),
        lambda array: sm.sparsemax_loss(np.eye(3), array),
        lambda array: nn.TreeAttention(3)(X, mask=array[0]),
        graph_loss,
    ],
)
def test_masked_arrays_are_refused(call, wrap):
    with pytest.raises(ValueError, match=r"numpy\.ma masked array"):
        call(wrap(np.ma.array(np.ones((3, 3)), mask=np.eye(3))))


@pytest.mark.parametrize("columns", [3, 4])
@pytest.mark.parametrize("n_labels", [1, 2])
@pytest.mark.parametrize(
    ("length", "heads", "labels", "message"),
    [
        (3, [0, 1, 1], [0, 2, 0], r"the label of word 2 must be from 0 to [01]\."),
        (3, [0, 1, 1], [0, 0, -1], "the label of word 3"),
        (1, [0, 9, 9], [0.5, 9, 9], "the label of word 1"),
        (1, [7, 9, 9], [0, 9, 9], "the head of word 1"),
        (3, [0, 2, 1], [0, 0, 0], r"the head of word 2 must be 0 or another word of the sentence\."),
        (2, [0, 3, 1], [0, 0, 0], "the head of word 2"),
    ],
)
def test_bad_labels_and_bad_heads_are_told_apart(columns, n_labels, length, heads, labels, message):
    scores, graph = np.zeros((3, columns, n_labels)), sm.FactorGraph()
    u = graph.variable_from(scores)
    graph.add(sm.DepTree(u, length, labelled=True))
    graph.add(sm.Budget(u, 3))
    for loss in (sm.DepTree(scores, length, labelled=True).loss, lambda gold: graph.loss({u: gold})):
        with pytest.raises(ValueError, match=message):
            loss((heads, labels))


@pytest.mark.parametrize(
    ("scope", "dim", "gates"),
    [
        (lambda u: [u[:3], u[5]], 1, [[0, 5], [1, 5], [2, 5]]),
        (lambda u: [u[5:], u[:2]], 1, [[5, 0], [5, 1]]),
        (lambda u: [u[:4].reshape(2, 2), u[5]], -1, [[0, 1, 5], [2, 3, 5]]),
        (lambda u: [u[:4].reshape(2, 2), u[4:, None]], 0, [[0, 2, 4, 5], [1, 3, 4, 5]]),
        (lambda u: [u[:2, None], u[None, 2:4]], 2, [[0, 2], [0, 3], [1, 2], [1, 3]]),
    ],
)
def test_a_list_of_variables_broadcasts(rng, scope, dim, gates):
    scores, graph = np.linspace(1, 0, 6) + rng.normal(0, 0.1, 6), sm.FactorGraph()
    graph.add(sm.Imply(scope(graph.variable_from(scores)), dim=dim))
    vertices = np.array(bit_vectors(len(gates[0]), lambda bits: bits[-1] or not all(bits[:-1])))
    expected, _ = solve_qp(scores, [Polytope(np.array(gate), vertices, np.zeros(len(vertices))) for gate in gates])
    assert_allclose(graph.solve().marginals, expected, atol=1e-6)


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda u: sm.Imply([u[0], u[1, :2]], dim=1), r"shapes \[\(3,\), \(2,\)\] do not broadcast"),
        (lambda u: sm.OrOut([u[0], u[1]], dim=2), "dim 2 is out of range"),
        (lambda u: sm.OrOut([u[0], u[1]], dim=-2), "dim -2 is out of range"),
        (lambda u: sm.Pair(u[0], u[1, :2], 1), "left and right do not broadcast"),
        (lambda u: sm.Imply([np.zeros(3), np.zeros(1)], dim=0), "scores must be rectangular"),
        (lambda u: sm.DepTree(X[..., None], labelled=True).loss(([0, 1, 1], [0])), "heads and labels differ in shape"),
    ],
)
def test_shapes_that_do_not_fit_are_named(build, message):
    with pytest.raises(ValueError, match=message):
        in_graph(build)
