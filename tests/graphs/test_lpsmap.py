"""lp-sparsemap's graph API means what it does there, and its spellings do not run in the main API."""

import itertools
import subprocess
import sys

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal
from support.cases import tree
from support.reference import Polytope, bit_vectors, one_hot, solve_qp

import sparsemap as sm
from sparsemap import lpsmap

RULES = {
    lpsmap.Xor: lambda bits: sum(bits) == 1,
    lpsmap.Or: any,
    lpsmap.AtMostOne: lambda bits: sum(bits) <= 1,
    lpsmap.Imply: lambda bits: bits[-1] or not all(bits[:-1]),
    lpsmap.XorOut: lambda bits: bits[-1] == sum(bits[:-1]),
    lpsmap.OrOut: lambda bits: bits[-1] == any(bits[:-1]),
    lpsmap.AndOut: lambda bits: bits[-1] == all(bits[:-1]),
    lambda u: lpsmap.Budget(u, 2): lambda bits: sum(bits) <= 2,
    lambda u: lpsmap.Budget(u, 2.9): lambda bits: sum(bits) <= 2,
    lambda u: lpsmap.Budget(u, torch.tensor(4.0), True): lambda bits: sum(bits) == 4,
    lambda u: lpsmap.Budget(variables=u, budget=1, force_budget=True): lambda bits: sum(bits) == 1,
}


def solved(scores, *builders, method="solve"):
    fg = lpsmap.TorchFactorGraph()
    u = fg.variable_from(torch.as_tensor(scores))
    for build in builders:
        fg.add(build(u))
    # These settings would leave ADMM far from the optimum.
    getattr(fg, method)(1, 1, 0.5, 0.0, False, False, autodetect_acyclic=False)
    return u.value


def hull(vertices, extra=None, literals=None):
    vertices = np.array(vertices, float).reshape(len(vertices), -1)
    literals = np.arange(vertices.shape[1]) if literals is None else np.array(literals)
    return Polytope(literals, vertices, np.zeros(len(vertices)) if extra is None else np.array(extra))


def check(scores, build, polytope):
    assert_allclose(solved(scores, build).ravel(), solve_qp(scores.ravel(), [polytope])[0], atol=1e-6)
    best = polytope.vertices[np.argmax(polytope.vertices @ scores.ravel() + polytope.scores)]
    assert_allclose(solved(scores, build, method="solve_map").ravel(), best, atol=1e-9)


def sequences(n, k, start, steps, end, allowed=lambda count: True):
    paths = [path for path in itertools.product(range(k), repeat=n) if allowed(path.count(0))]
    extra = [start[p[0]] + sum(steps[i, p[i], p[i + 1]] for i in range(n - 1)) + end[p[-1]] for p in paths]
    return hull([one_hot(path, k) for path in paths], extra)


@pytest.mark.parametrize("build", RULES, ids=range(len(RULES)))
def test_logic_and_budgets(rng, build):
    for _ in range(3):
        check(rng.normal(0.4, size=(2, 3)), build, hull(bit_vectors(6, RULES[build])))


@pytest.mark.parametrize("arguments", [(), (False,), (True,), (False, True), (True, True)])
@pytest.mark.parametrize("n", [1, 4])
def test_trees_have_its_layouts_and_root_rules(rng, arguments, n):
    packed, projective = (*arguments, False, False)[:2]
    vertices = tree(n, projective, projective, "square" if packed else "unpacked").vertices
    scores = rng.normal(size=(n, n)) + (np.eye(n) if packed else np.eye(n)[0])  # several words want the root
    check(scores, lambda u: lpsmap.DepTree(u, *arguments), hull(vertices))


def test_a_tree_with_budgets_is_exact(rng):
    scores = rng.normal(size=(4, 4)) + 2 * np.eye(4)[1]
    budgets = [lambda u, k=k: lpsmap.Budget(u[:, k], budget=1) for k in range(4)]
    rows = [(np.tile(np.eye(4), 4), np.ones(4))]
    expected, _ = solve_qp(scores.ravel(), [hull(tree(4, False, False, "unpacked").vertices)], rows)
    assert_allclose(solved(scores, lpsmap.DepTree, *budgets).ravel(), expected, atol=1e-6)


@pytest.mark.parametrize("shape", [(3, 3, 3), (27,), (3, 9)])
def test_sequences_read_their_transitions_flat(rng, shape):
    steps = rng.normal(size=(3, 3, 3))
    polytope = sequences(4, 3, np.zeros(3), steps, np.zeros(3))
    check(rng.normal(size=(4, 3)), lambda u: lpsmap.Sequence(u, torch.tensor(steps).reshape(shape)), polytope)


@pytest.mark.parametrize("given", [torch.tensor, lambda w: torch.tensor(w)[:, None], lambda w: list(torch.tensor(w))])
def test_pairs_are_read_flat(rng, given):
    scores, weights, bits = rng.normal(0.4, 0.3, (3, 2)), rng.normal(size=4), np.array(bit_vectors(2, lambda _: True))
    pairs = [hull(bits, weight * bits.prod(1), [i, i + 2]) for i, weight in enumerate(weights)]
    found = solved(scores, lambda u: lpsmap.Pair(vars_i=u[:-1], vars_j=u[1:].reshape(4, 1), additionals=given(weights)))
    assert_allclose(found.ravel(), solve_qp(scores.ravel(), pairs)[0], atol=1e-6)


@pytest.mark.parametrize("force", [False, True])
@pytest.mark.parametrize("ban", [None, -1e12, -np.inf])
@pytest.mark.parametrize(("n", "k", "budget"), [(6, 2, 2), (5, 2, 0), (4, 2, 4), (1, 2, 1), (4, 3, 2), (1, 3, 0)])
def test_sequence_budgets(rng, n, k, budget, ban, force):
    start, steps, end = rng.normal(size=k), rng.normal(size=(n - 1, k, k)), rng.normal(size=k)
    banned = steps.copy()
    if ban is not None:
        steps[:1, 0, 1], banned[:1, 0, 1] = ban, -np.inf
    polytope = sequences(n, k, start, banned, end, lambda count: count == budget or (count < budget and not force))
    flat = torch.tensor(np.concatenate([start, steps.ravel(), end]))
    scores = rng.normal(size=(n, k)) + np.eye(k)[0]
    check(scores, lambda u: lpsmap.SequenceBudget(u, flat, budget, force), polytope)


@pytest.mark.parametrize("k", [2, 3])
def test_a_sequence_budget_joins_other_factors_and_has_gradients(rng, k):
    scores, flat = rng.normal(0, 0.3, (4, k)) + 0.5 * np.eye(k)[0], rng.normal(0, 0.2, 3 * k * k + 2 * k)
    polytope = sequences(4, k, flat[:k], flat[k:-k].reshape(3, k, k), flat[-k:], lambda count: count <= 2)

    def layer(scores, flat):
        return solved(scores, lambda u: lpsmap.SequenceBudget(u, flat, 2), lambda u: lpsmap.AtMostOne(u[:3, 0]))

    expected, _ = solve_qp(
        scores.ravel(), [polytope, hull(bit_vectors(3, RULES[lpsmap.AtMostOne]), None, [0, k, 2 * k])]
    )
    assert_allclose(layer(scores, flat).ravel(), expected, atol=1e-6)
    inputs = [torch.tensor(array, requires_grad=True) for array in (scores, flat)]
    assert torch.autograd.gradcheck(layer, inputs, eps=1e-4, fast_mode=True)


@pytest.mark.parametrize("scale", [1, 1e5])
def test_rationale_extraction_with_padding_and_spare_additionals(rng, scale):
    scores, additionals = torch.zeros(6, 2), torch.zeros(7, 2, 2)
    scores[:, 0], additionals[:5, 0, 0] = torch.tensor(rng.normal(0.5, size=6)), 0.5
    scores[4:, 0] = -1e12
    flat = additionals.ravel().numpy()
    polytope = sequences(6, 2, flat[:2], flat[2:22].reshape(5, 2, 2), flat[22:24], lambda count: count <= 2)
    with pytest.warns(UserWarning, match="the rest is ignored"):
        found = solved(scale * scores, lambda u: lpsmap.SequenceBudget(u, scale * additionals, torch.tensor(2.0)))
    expected, _ = solve_qp(np.where(scores > -1e9, scores, -np.inf).ravel(), [polytope], temperature=1 / scale)
    assert found.dtype == torch.float32
    assert_allclose(found.ravel(), expected, atol=1e-6)


def test_the_manual_translates_a_sequence_budget_to_highlights(rng):
    scores, bonus, edges = rng.normal(size=(9, 2)), rng.normal(size=8), np.zeros((10, 2, 2))
    edges[1:9, 0, 0] = bonus
    found = solved(scores, lambda u: lpsmap.SequenceBudget(u, edges.reshape(-1)[2:-2], 3))
    expected = sm.Highlights(scores[:, 0] - scores[:, 1] + 1, bonus, 3).solve(temperature=2).marginals
    assert_allclose(found[:, 0], expected, atol=1e-8)


def test_each_solve_reads_the_scores_anew():
    fg, weights = lpsmap.TorchFactorGraph(), torch.tensor([1.0], requires_grad=True)
    u = fg.variable((2,))
    fg.solve()
    assert u.value.equal(torch.zeros(2))
    fg.add(lpsmap.Pair(u[:1], u[1:], weights))
    for expected in (0.5, 0.25):  # w t - t^2 peaks at w / 2
        fg.solve()
        assert_allclose(u.value.detach(), [expected] * 2)
        assert torch.autograd.grad(u.value[0], weights)[0].item() == pytest.approx(0.5)
        with torch.no_grad():
            weights /= 2
    fg.solve_map()
    assert not u.value.requires_grad
    assert_array_equal(u.value, [1, 1])


def test_the_numpy_graph_needs_no_torch():
    script = """
import sys
from sparsemap.lpsmap import FactorGraph, Xor
fg = FactorGraph()
u = fg.variable_from([1.0, 0.5, -1.0])
fg.add(Xor(u))
fg.solve()
print(u.value.round(9).tolist(), "torch" in sys.modules)
"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == "[0.75, 0.25, 0.0] False"


@pytest.mark.parametrize(
    ("build", "error", "message"),
    [
        (lambda u: lpsmap.DepTree(u), ValueError, r"shape \(n, n\)"),
        (lambda u: lpsmap.Sequence(u[0], []), ValueError, "a matrix of variables"),
        (lambda u: lpsmap.Sequence(u, torch.zeros(3, 3)), ValueError, "27 here, but additionals has only 9"),
        (lambda u: lpsmap.SequenceBudget(u, torch.zeros(3, 3, 3), 1), ValueError, "start scores.*33 here"),
        (lambda u: lpsmap.SequenceBudget(u, torch.zeros(33), 5, True), sm.InfeasibleError, "budget of 5"),
        (lambda u: lpsmap.Pair(u, u[0], torch.zeros(12)), ValueError, "vars_j has only 3"),
        (lambda u: lpsmap.Budget(u, True), ValueError, "not boolean"),
        (lambda u: lpsmap.Budget(u, -1), ValueError, "from 0 up"),
        (lambda u: lpsmap.Budget(u, torch.ones((), requires_grad=True)), ValueError, "no gradient"),
        (lambda u: lpsmap.Xor(torch.zeros(3)), TypeError, "a graph's variables"),
        (sm.Xor, TypeError, "factors of sparsemap.lpsmap"),
    ],
)
def test_bad_input(build, error, message):
    with pytest.raises(error, match=message):
        solved(np.zeros((4, 3)), build)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda fg, u: sm.DepTree(u, packed=True), "packed"),
        (lambda fg, u: sm.DepTree(u, True), "not boolean"),
        (lambda fg, u: sm.DepTree(u, False, True), "positional"),
        (lambda fg, u: sm.Budget(u, 1, force_budget=True), "force_budget"),
        (lambda fg, u: sm.Sequence(u, additionals=np.zeros((2, 3, 3))), "additionals"),
        (lambda fg, u: sm.Sequence(u, np.zeros(18)), "transitions has shape"),
        (lambda fg, u: sm.Pair(vars_i=u[0], vars_j=u[1], additionals=np.zeros(3)), "vars_i"),
        (lambda fg, u: sm.Pair(u[:-1], u[1:], np.zeros(6)), "weights has shape"),
        (lambda fg, u: fg.solve(10), "positional"),
        (lambda fg, u: fg.solve_map(10), "positional"),
        (lambda fg, u: fg.solve_map(max_iter=10), "max_iter"),
        (lambda fg, u: fg.solve_map(autodetect_acyclic=True), "autodetect_acyclic"),
        *((lambda fg, u, key=key: fg.solve(**{key: 1}), key) for key in ("max_inner_iter", "step_size", "adapt")),
        (lambda fg, u: fg.solve(verbose=False), "verbose"),
        (lambda fg, u: fg.add(lpsmap.Xor(u)), "sparsemap.lpsmap"),
    ],
)
def test_the_main_api_refuses_its_spellings(call, message):
    fg = sm.TorchFactorGraph()
    with pytest.raises((TypeError, ValueError), match=message):
        call(fg, fg.variable_from(np.zeros((3, 3))))
