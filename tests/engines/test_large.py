"""Inputs too large to enumerate: independent decoders, duality gaps, and agreement between the engines."""

from functools import partial

import networkx as nx
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.optimize import brentq, linear_sum_assignment
from support.reference import arcs_of, best_path_score, best_projective_score, is_projective, is_tree
from support.stress import best_scores

import sparsemap as sm

KINDS = {
    "zero": lambda x: 0 * x,
    "tiny": lambda x: 1e-3 * x,
    "small": lambda x: 0.1 * x,
    "normal": lambda x: x,
    "peaked": lambda x: 20 * x,
    "huge": lambda x: 1e6 * x,
    "tied": np.round,
    "huge and tied": lambda x: 1e6 * np.round(x),
    "local": lambda x: x - np.abs(np.subtract.outer(*map(np.arange, x.shape))),
    "long cycle": lambda x: x + 10 * np.roll(np.eye(*x.shape), 1, axis=1),
    "mostly forbidden": lambda x: np.where((x > 0.5) | (np.eye(*x.shape) + np.eye(*x.shape, -1) > 0), x, -np.inf),
}


@pytest.fixture(params=KINDS)
def draw(request, rng):
    return lambda *shape: KINDS[request.param](rng.normal(size=shape))


def best_tree_score(scores, single_root):
    """A penalty on root arcs that outweighs everything else leaves one root."""
    n, penalty = len(scores), single_root * (1 + 2 * len(scores) * np.abs(scores[scores > -np.inf]).max())
    graph = nx.DiGraph()
    for word, head in zip(*np.nonzero(scores > -np.inf), strict=True):
        graph.add_edge(n if word == head else head, word, weight=scores[word, head] - penalty * (word == head))
    return sum(
        scores[word, word if head == n else head] for head, word in nx.maximum_spanning_arborescence(graph).edges
    )


def best_matching_score(scores, partial):
    if partial:
        scores = np.hstack([scores, np.zeros((len(scores), len(scores)))])
    return scores[linear_sum_assignment(scores, maximize=True)].sum()


def assert_no_gap(scores, solution, best_score):
    u, scale = solution.marginals, max(1, np.abs(scores[scores > -np.inf]).max())
    assert_allclose(
        solution.value, best_score(scores - u) + (u * u).sum() / 2, rtol=0, atol=1e-8 + 1e-12 * scale * len(u)
    )


def assert_engines_agree(factor, rng):
    fast, general = factor.solve(), factor.solve(method="active-set")
    assert_allclose(fast.marginals, general.marginals, atol=1e-7)
    return fast, general, rng.normal(size=fast.marginals.shape)


@pytest.mark.parametrize("single_root", [False, True])
def test_tree(draw, rng, single_root):
    scores = draw(25, 25)
    factor, best_score = sm.DepTree(scores, single_root=single_root), partial(best_tree_score, single_root=single_root)
    heads = factor.argmax().tolist()
    assert is_tree(heads)
    assert heads.count(0) == 1 or not single_root
    assert scores[arcs_of(heads) > 0].sum() == pytest.approx(best_score(scores))
    assert_no_gap(scores, assert_engines_agree(factor, rng)[0], best_score)


@pytest.mark.parametrize("single_root", [False, True])
def test_projective_tree(draw, single_root):
    scores = draw(22, 22)
    factor = sm.DepTree(scores, projective=True, single_root=single_root)
    best_score, heads = partial(best_projective_score, single_root=single_root), factor.argmax().tolist()
    assert is_tree(heads)
    assert is_projective(heads)
    assert scores[arcs_of(heads) > 0].sum() == pytest.approx(best_score(scores))
    assert_no_gap(scores, factor.solve(), best_score)


@pytest.mark.parametrize("single_root", [False, True])
@pytest.mark.parametrize("scale", [1, 10])
def test_long_projective_tree(rng, single_root, scale):
    scores = scale * rng.normal(size=(90, 90))
    solution = sm.DepTree(scores, projective=True, single_root=single_root).solve()
    assert_no_gap(scores, solution, partial(best_projective_score, single_root=single_root))


@pytest.mark.parametrize("single_root", [False, True])
@pytest.mark.parametrize("kind", ["tied", "huge and tied", "local", "mostly forbidden"])
def test_pruned_chart_on_awkward_scores(rng, single_root, kind):
    scores = KINDS[kind](rng.normal(size=(57, 57)))
    solution = sm.DepTree(scores, projective=True, single_root=single_root).solve()
    assert_no_gap(scores, solution, partial(best_projective_score, single_root=single_root))


@pytest.mark.parametrize("projective", [False, True])
def test_small_scores_on_forty_words(rng, projective):
    scores = 0.1 * rng.normal(size=(40, 40))
    best_score = partial(best_projective_score if projective else best_tree_score, single_root=True)
    assert_no_gap(scores, sm.DepTree(scores, projective=projective).solve(method="active-set"), best_score)


@pytest.mark.parametrize("shape", [(20, 20), (15, 70), (30, 18)])
@pytest.mark.parametrize("is_partial", [False, True])
def test_matching(draw, rng, shape, is_partial):
    scores = draw(*shape)
    factor, best_score = sm.Matching(scores, partial=is_partial), partial(best_matching_score, partial=is_partial)
    columns = factor.argmax()
    assert len(set(columns[columns >= 0])) == np.sum(columns >= 0)
    assert scores[columns >= 0, columns[columns >= 0]].sum() == pytest.approx(best_score(scores))
    assert_no_gap(scores, assert_engines_agree(factor, rng)[0], best_score)


@pytest.mark.parametrize("scale", [0.01, 1, 100])
def test_large_matching(rng, scale):
    scores = scale * rng.normal(size=(200, 200))
    solution = sm.Matching(scores).solve()
    assert_allclose([solution.marginals.sum(0), solution.marginals.sum(1)], 1, atol=1e-9)
    assert_no_gap(scores, solution, partial(best_matching_score, partial=False))
    direction = rng.normal(size=scores.shape)
    moved = (
        sm.Matching(scores + 1e-8 * direction).solve(tol=1e-14).marginals
        - sm.Matching(scores).solve(tol=1e-14).marginals
    )
    assert_allclose(solution.vjp(direction), moved / 1e-8, atol=1e-4)


@pytest.mark.parametrize("n", [40, 400])
@pytest.mark.parametrize("shared", [False, True])
@pytest.mark.parametrize("coupling", [0, 0.05, 1])
def test_sequence(draw, rng, n, shared, coupling):
    scores = draw(5, 5)[rng.integers(5, size=n)] if coupling == 0 else np.vstack([draw(5, 5) for _ in range(n // 5)])
    transitions = coupling * rng.normal(size=(5, 5) if shared else (n - 1, 5, 5))
    solution = sm.Sequence(scores, transitions).solve()
    assert_no_gap(scores, solution, partial(best_path_score, transitions=transitions))
    u, flows = solution.marginals, solution.extra_marginals
    assert flows.min() >= 0
    assert_allclose(flows.sum(-1), u[:-1].sum(0) if shared else u[:-1], atol=1e-8)
    assert_allclose(flows.sum(-2), u[1:].sum(0) if shared else u[1:], atol=1e-8)


@pytest.mark.parametrize(("scale", "stay"), [(0.1, 2), (1, 2), (0.02, 1)])
def test_long_sequence_that_prefers_to_keep_its_tag(rng, scale, stay):
    """A change then reaches far along the chain, which sweeps alone would need thousands of rounds for."""
    scores, transitions = scale * rng.normal(size=(500, 9)), stay * np.eye(9) + 0.1 * rng.normal(size=(9, 9))
    solution = sm.Sequence(scores, transitions).solve()
    assert_no_gap(scores, solution, lambda x: best_path_score(x, np.broadcast_to(transitions, (499, 9, 9))))


@pytest.mark.parametrize("coupling", [0.06, 0.5, 20])
@pytest.mark.parametrize("scale", [0, 0.05, 0.5, 4])
@pytest.mark.parametrize(("n", "k"), [(300, 9), (60, 30), (50, 140)])
def test_a_long_sequence_takes_few_rounds(rng, n, k, scale, coupling):
    """The active set, which takes over if the rounds fail, needs a step for each dimension of the face."""
    scores, transitions = scale * rng.normal(size=(n, k)), coupling * rng.normal(size=(k, k))
    solution = sm.Sequence(scores, transitions).solve()
    assert_no_gap(scores, solution, partial(best_path_score, transitions=transitions))
    assert solution.iterations < 80


@pytest.mark.parametrize(("n", "k", "temperature"), [(1000, 5, 3.0), (2000, 5, 3.0), (1500, 8, 1.0)])
def test_smooth_scores_under_sticky_tags_need_no_active_set(n, k, temperature):
    """The best place to change tags is very nearly a tie over hundreds of positions."""
    scores = -((np.linspace(0, 1, n)[:, None] - np.arange(k) / k) ** 2) / 10 / temperature
    transitions = np.eye(k) / temperature
    solution = sm.Sequence(scores, transitions).solve(max_iter=600)
    assert solution.converged
    assert_no_gap(scores, solution, partial(best_path_score, transitions=transitions))


@pytest.mark.parametrize("coupling", [20, 1000])
def test_a_sequence_ends_exactly_after_shortened_newton_steps(rng, coupling):
    """Huge transitions make whole steps cycle, and they magnify any flow that is left unbalanced."""
    for _ in range(20):
        scores, transitions = 2 * rng.normal(size=(400, 12)), coupling * rng.normal(size=(12, 12))
        solution = sm.Sequence(scores, transitions).solve()
        u, flows = solution.marginals, solution.extra_marginals
        assert_allclose(flows.sum(0), u[1:].sum(0), atol=1e-9, rtol=0)
        assert solution.value == pytest.approx(best_path_score(scores - u, transitions) + (u * u).sum() / 2, abs=1e-7)


def test_a_loose_tolerance_gives_a_sequence_close_marginals_and_a_gap(rng):
    scores, transitions = 0.1 * rng.normal(size=(200, 9)), 0.06 * rng.normal(size=(9, 9))
    exact, rough = (sm.Sequence(scores, transitions).solve(tol=tol) for tol in (None, 0.01))
    assert_no_gap(scores, exact, partial(best_path_score, transitions=transitions))
    assert_allclose(rough.marginals, exact.marginals, atol=0.02)
    assert exact.gap < 1e-10 < rough.gap <= 0.01
    assert rough.iterations < exact.iterations


@pytest.mark.parametrize("offset", [-1e5, 1e5])
def test_an_offset_in_the_transitions_only_adds_to_the_value(rng, offset):
    scores, transitions = rng.normal(size=(100, 6)), np.round(0.3 * rng.normal(size=(6, 6)) * 2**20) / 2**20
    plain, shifted = (sm.Sequence(scores, transitions + shift).solve() for shift in (0, offset))
    assert_allclose(shifted.marginals, plain.marginals, atol=1e-9)
    assert shifted.value - 99 * offset == pytest.approx(plain.value, abs=1e-7)


@pytest.mark.parametrize("size", [1e-10, 1e-9, 1e-8])
@pytest.mark.parametrize("shape", [(3, 150), (10, 50), (140, 17)])
def test_gradient_under_transitions_near_the_tolerance(rng, shape, size):
    scores, grad = 0.03 * rng.normal(size=shape), rng.normal(size=shape)
    transitions = size * rng.normal(size=(shape[1], shape[1]))
    solution = sm.Sequence(scores, transitions).solve()
    moved = sm.Sequence(scores + 1e-6 * grad, transitions).solve().marginals
    assert np.median(np.abs((moved - solution.marginals) / 1e-6 - solution.vjp(grad)).max(-1)) < 0.05


@pytest.mark.parametrize("k", [*range(1, 26), 33, 45, 70, 130])
def test_any_number_of_tags(rng, k):
    scores, transitions = 0.5 * rng.normal(size=(30, k)), 0.2 * rng.normal(size=(29, k, k))
    fast, general, grad = assert_engines_agree(sm.Sequence(scores, transitions), rng)
    assert_no_gap(scores, fast, lambda x: best_path_score(x, transitions))
    assert_allclose(fast.vjp(grad), general.vjp(grad), atol=1e-6)
    assert_allclose(fast.extra_vjp(grad), general.extra_vjp(grad), atol=1e-6)


@pytest.mark.parametrize("fill", [-np.inf, -1e15])
def test_long_sequence_with_forbidden_transitions(rng, fill):
    scores, transitions = rng.normal(size=(600, 7)), rng.normal(size=(7, 7))
    transitions[(rng.random((7, 7)) < 0.5) & (np.eye(7) == 0)] = -np.inf
    transitions[6] = -np.inf
    solution = sm.Sequence(scores, np.maximum(transitions, fill)).solve()
    assert_no_gap(scores, solution, partial(best_path_score, transitions=transitions))
    scores[300, :6] = -np.inf
    with pytest.raises(sm.InfeasibleError):
        sm.Sequence(scores, transitions).solve()


@pytest.mark.parametrize("scale", [0, 0.01, 1])
@pytest.mark.parametrize(
    "build",
    [
        sm.DepTree,
        partial(sm.DepTree, single_root=False),
        sm.Matching,
        lambda scores: sm.Budget(scores.ravel(), 40, exact=True),
        lambda scores: sm.Sequence(scores.reshape(-1, 4), np.zeros((4, 4))),
    ],
)
def test_engines_agree_in_gradients(rng, build, scale):
    fast, general, grad = assert_engines_agree(build(scale * rng.normal(size=(26, 26))), rng)
    if scale or build is sm.DepTree or build is sm.Matching:  # The others can have a kink at zero scores.
        assert_allclose(fast.vjp(grad), general.vjp(grad), atol=1e-6)


@pytest.mark.parametrize("shared", [False, True])
def test_engines_agree_in_gradients_of_transitions(rng, shared):
    transitions = 0.3 * rng.normal(size=(6, 6) if shared else (149, 6, 6))
    factor = sm.Sequence(rng.normal(size=(150, 6)), transitions, start=rng.normal(size=6), end=rng.normal(size=6))
    fast, general, grad = assert_engines_agree(factor, rng)
    extra_grad = rng.normal(size=transitions.shape)
    assert_allclose(fast.extra_marginals, general.extra_marginals, atol=1e-7)
    assert_allclose(fast.vjp(grad, extra_grad), general.vjp(grad, extra_grad), atol=1e-6)
    assert_allclose(fast.extra_vjp(grad, extra_grad), general.extra_vjp(grad, extra_grad), atol=1e-6)


@pytest.mark.parametrize("budget", [1, 7, 1500, 2999])
@pytest.mark.parametrize("scale", [0, 1e-3, 1, 1e3])
@pytest.mark.parametrize("tied", [False, True])
def test_budget(rng, budget, scale, tied):
    scores = scale * np.round(rng.normal(size=3000), 0 if tied else 15)
    threshold = brentq(lambda t: np.clip(scores - t, 0, 1).sum() - budget, scores.min() - 1, scores.max(), xtol=1e-14)
    factor = sm.Budget(scores, budget, exact=True)
    assert_allclose(factor.solve().marginals, np.clip(scores - threshold, 0, 1), atol=1e-9)
    assert factor.argmax().sum() == budget
    assert scores @ factor.argmax() == pytest.approx(np.sort(scores)[-budget:].sum())


@pytest.mark.parametrize("scale", [1e-6, 1e-4])
def test_tiny_transitions_do_not_stall_the_active_set(rng, scale):
    """Tiny transitions make the problem nearly a linear program. The marginals stay about that close to uniform."""
    tagger = sm.Sequence(scale * rng.normal(size=(42, 5)), scale * rng.normal(size=(5, 5)))
    assert_allclose(tagger.solve(method="active-set").marginals, tagger.solve().marginals, atol=1e-7)
    selection = sm.Highlights(scale * rng.normal(size=130), scale * rng.normal(size=129), 78, exact=True)
    assert_allclose(selection.solve().marginals, 0.6, atol=20 * scale)


@pytest.mark.parametrize("single_root", [False, True])
def test_gradients_under_ties_stay_in_the_tree_polytope(rng, single_root):
    """A set of words can be tight by coincidence. The active set's structures span all the directions that exist."""
    scores = 1000 * np.round(rng.normal(size=(2000, 12, 12)))
    solution = sm.DepTree(scores, single_root=single_root).solve()
    products = solution.vjp(rng.normal(size=scores.shape)).reshape(len(scores), -1)
    dist = sm.DepTree(scores, single_root=single_root).solve(method="active-set").distribution(seed=0)
    parts = np.split(dist.parts.reshape(len(dist), -1), np.flatnonzero(np.diff(dist.batch_index)) + 1)
    for trees, product in zip(parts, products, strict=True):
        directions = (trees - trees[0]).T
        assert_allclose(directions @ np.linalg.lstsq(directions, product, rcond=None)[0], product, atol=1e-6)


@pytest.mark.parametrize("budget", [None, 60])
def test_the_active_set_stops_at_the_rounding_error_of_a_large_face(rng, budget):
    """It takes about one oracle call for each dimension to span the face, and few beyond those."""
    scores, calls = 0.1 * rng.normal(size=600) + 0.3, []

    def oracle(x):
        calls.append(None)
        return x > 0 if budget is None else np.isin(np.arange(len(x)), np.argsort(x)[-budget:])

    threshold = 0 if budget is None else brentq(lambda t: np.clip(scores - t, 0, 1).sum() - budget, -2, 2, xtol=1e-15)
    solution = sm.Custom(scores, oracle).solve()
    assert_allclose(solution.marginals, np.clip(scores - threshold, 0, 1), atol=1e-9)
    assert len(calls) < 1.25 * len(scores)


def test_flat_highlights_stop_soon_after_the_optimum():
    scores = 0.1 * np.random.default_rng(0).normal(size=1000) + 0.3
    solution = sm.Highlights(scores, 0.05, 200).solve()
    u = solution.marginals
    bound = best_scores.highlights(scores - u, np.full(999, 0.05), budget=200, exact=False) + u @ u / 2
    assert_allclose(solution.value, bound, atol=1e-8, rtol=0)
    assert solution.iterations < 1800
