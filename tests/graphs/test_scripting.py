"""Building graphs: indexing, slices, padding, updates and errors."""

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal
from support.cases import tree
from support.reference import solve_qp

import sparsemap as sm


def solved(scores, *builders, batch_dims=0, mask=None):
    graph = sm.FactorGraph(batch_dims)
    u = graph.variable_from(scores, mask=mask)
    for build in builders:
        graph.add(build(u))
    return graph.solve().marginals


def test_tree_with_a_budget_for_each_head(rng):
    n, case = 4, tree(4, False, True)
    arc_scores = torch.tensor(rng.normal(size=(n, n)) + 2 * np.eye(n)[1], requires_grad=True)

    def solve(arc_scores):
        fg = sm.TorchFactorGraph()
        u = fg.variable_from(arc_scores)
        fg.add(sm.DepTree(u))
        for k in range(n):
            fg.add(sm.Budget(u[:, k], budget=2))
        fg.solve()
        return u.value

    rows = [(np.tile(np.eye(n), n), np.full(n, 2.0))]
    expected, _ = solve_qp(arc_scores.detach().numpy().ravel(), [case.polytope([None])], rows)
    assert expected.reshape(n, n)[:, 1].sum() == pytest.approx(2)
    assert_allclose(solve(arc_scores).detach().ravel(), expected, atol=1e-6)
    assert torch.autograd.gradcheck(solve, arc_scores)


@pytest.mark.parametrize("library", [np.array, torch.tensor])
def test_values_follow_numpy_indexing(rng, library):
    scores, graph = rng.normal(size=(2, 3, 4)), sm.FactorGraph(batch_dims=1)
    graph.variable(5)
    u, free = graph.variable_from(library(scores)), np.clip(scores, 0, 1)
    graph.solve()
    for pick in (
        lambda x: x[1][:2],
        lambda x: x[1][2],
        lambda x: x[[2, 0], 1:][..., ::-1][None],
        lambda x: x[np.eye(3, 4, dtype=bool)],
        lambda x: x.T.reshape(2, 6),
        lambda x: x.diagonal(),
    ):
        assert_allclose(pick(u).value, [pick(item) for item in free])
        assert_allclose(pick(~u).value, [1 - pick(item) for item in free])
    assert_allclose(u[torch.tensor([1])].value, free[:, [1]])


def test_a_list_of_slices_is_one_scope(rng):
    a, b, graph = rng.normal(size=(2, 3)), rng.normal(size=2), sm.FactorGraph()
    u, v = graph.variable_from(a), graph.variable_from(b)
    graph.add(sm.Xor([u[1][:2], ~v, u[0, 0]]))
    graph.solve()
    expected = sm.Xor([*a[1, :2], *(1 - b), a[0, 0]]).solve().marginals
    assert_allclose([*u.value[1, :2], *(1 - v.value), u.value[0, 0]], expected, atol=1e-9)


def test_dim_gives_one_factor_for_each_slice(rng):
    scores, costs, budgets = rng.normal(size=(3, 4)) + 1, rng.random((3, 4)), rng.random(4)
    loop = [lambda u, k=k: sm.Knapsack(u[:, k], costs[:, k], budgets[k]) for k in range(4)]
    assert_allclose(solved(scores, lambda u: sm.Knapsack(u, costs, budgets, dim=0)), solved(scores, *loop))
    assert_allclose(solved(scores, lambda u: sm.OrOut([u[:, :3], u[:, 3]], dim=1)), sm.OrOut(scores).solve().marginals)
    assert_allclose(solved(scores, lambda u: sm.AndOut(list(u), dim=1)), sm.AndOut(scores, dim=0).solve().marginals)


def test_leading_axes_give_several_structures(rng):
    scores, transitions, start = rng.normal(size=(2, 3, 4, 2)), rng.normal(size=(3, 3, 2, 2)), rng.normal(size=(3, 2))
    lengths = np.array([[4, 2, 0], [1, 3, 4]])
    for shared in (transitions, transitions[:, :1]):

        def build(x, shared=shared):
            return sm.Sequence(x, shared, start=start, lengths=lengths)

        assert_allclose(solved(scores, build, batch_dims=1), build(scores).solve().marginals, atol=1e-12)


def test_settings_per_item_or_per_slice(rng):
    scores = rng.normal(size=(2, 5, 3)) + 5
    per_item = solved(scores, lambda u: sm.Budget(u, [1, 2], dim=0), batch_dims=1)
    assert_allclose(per_item.sum(1), [[1, 1, 1], [2, 2, 2]])
    assert_allclose(solved(scores, lambda u: sm.Budget(u, [[1, 2, 3]], dim=0), batch_dims=1).sum(1), [[1, 2, 3]] * 2)
    with pytest.raises(ValueError, match="read as one for each item"):
        solved(scores, lambda u: sm.Budget(u, [1, 2, 3], dim=0), batch_dims=1)
    # Equal sizes change no meaning.
    square = solved(scores[:, :2, :2], lambda u: sm.Budget(u, [1, 2], dim=0, mask=[[1, 1], [0, 1]]), batch_dims=1)
    assert_allclose(square.sum(1), [[1, 1], [1, 2]])


SCRIPTS = {
    "valency": [sm.DepTree, lambda u: sm.Budget(u, 1, dim=0)],
    "projective valency": [lambda u, **k: sm.DepTree(u, projective=True, **k), lambda u: sm.Budget(u, 1, dim=0)],
    "permutation": [lambda u, **k: sm.Matching(u, **{n: (v, v) for n, v in k.items()}), lambda u: sm.Xor(u, dim=0)],
    "pairs": [sm.DepTree, lambda u: sm.Pair(u[:-1], u[1:], -0.5), lambda u: sm.Or(u, dim=1)],
    "tables": [sm.DepTree, lambda u: sm.Table([u[:-1], u[1:]], 0.8 * np.eye(len(u)))],
}


@pytest.mark.parametrize("script", SCRIPTS.values(), ids=SCRIPTS)
@pytest.mark.parametrize("marked_by", ["factor", "variables"])
def test_padding_is_off_for_all_factors(rng, script, marked_by):
    lengths = np.array([5, 3, 1, 0])
    real = np.maximum(*np.indices((5, 5))) < lengths[:, None, None]
    scores = np.where(real, rng.normal(size=real.shape), np.nan)
    if marked_by == "factor":
        marginals = solved(scores, *script[1:], lambda u: script[0](u, lengths=lengths), batch_dims=1)
    else:
        marginals = solved(scores, *script, batch_dims=1, mask=real)
    assert not marginals[~real].any()
    for item, n in enumerate(lengths[:3]):
        assert_allclose(marginals[item, :n, :n], solved(scores[item, :n, :n], *script), atol=1e-8)


def test_arcs_from_a_word_to_itself_stay_off(rng):
    scores = rng.normal(size=(4, 5)) + 9 * np.eye(4, 5, 1)
    assert_allclose(
        solved(scores, sm.DepTree, lambda u: sm.Budget(u, 9)), sm.DepTree(scores).solve().marginals, atol=1e-9
    )


def test_solving_again_with_new_scores(rng):
    def build(scores, weights, mask=None):
        graph = sm.FactorGraph(batch_dims=1)
        u = graph.variable_from(scores, mask)
        graph.add(sm.Budget(u, 2))
        return graph, u, graph.add(sm.Pair(u[:-1], u[1:], weights))

    graph, u, pair = build(rng.normal(size=(2, 5)), rng.normal(size=4))
    first = graph.solve()
    kept = first.marginals.copy()
    scores, weights, mask = rng.normal(size=(3, 5)), rng.normal(size=(3, 4)), rng.random((3, 5)) < 0.8
    graph.update(u, scores, mask)
    graph.update(pair, weights)
    graph.solve()
    assert_array_equal(u.value, build(scores, weights, mask)[0].solve().marginals)
    assert_array_equal(first.marginals, kept)


def test_variables_without_scores_take_the_library_of_the_weights():
    graph, weight = sm.FactorGraph(), torch.tensor(1.0, requires_grad=True)
    u = graph.variable(2)
    graph.add(sm.Pair(u[0], u[1], weight))
    graph.solve()
    assert_allclose(u.value.detach(), [0.5, 0.5])  # w t - t^2 peaks at w / 2
    assert torch.autograd.grad(u.value[0], weight)[0] == pytest.approx(0.5)


def test_loss_takes_compact_gold(rng):
    scores, heads, graph = rng.normal(size=(2, 3, 3)), np.array([[2, 0, 2], [0, 1, -100]]), sm.FactorGraph(batch_dims=1)
    u = graph.variable_from(scores)
    graph.add(sm.DepTree(u, lengths=[3, 2]))
    graph.add(sm.Budget(u, 3, dim=0))
    assert graph.loss({u: heads}, margin=1) == pytest.approx(sm.DepTree(scores, [3, 2]).loss(heads, margin=1))


def test_a_fractional_relaxation():
    graph = sm.FactorGraph()
    u = graph.variable_from([1.0, 1.1, 1.2])
    graph.add(sm.AtMostOne(u[[[0, 1], [1, 2], [2, 0]]], dim=1))
    assert not graph.solve_map().integral
    assert_allclose(u.value, 0.5)
    assert graph.solve_map(exact=True).integral
    assert_array_equal(u.value, [0, 0, 1])


def test_ties_do_not_hide_an_integral_optimum():
    graph = sm.FactorGraph()
    u = graph.variable((6, 6))
    graph.add(sm.Xor(u, dim=0))
    graph.add(sm.Xor(u, dim=1))
    assert graph.solve_map().integral


@pytest.mark.parametrize("scale", [0, 1, 1e6])
def test_conflicts_name_their_factors(rng, scale):
    graph = sm.FactorGraph(batch_dims=1)
    u = graph.variable_from(scale * rng.normal(size=(2, 3, 2)), mask=np.arange(3)[:, None] < [[[2]], [[3]]])
    graph.add(sm.Or(graph.variable(3)))
    graph.add(sm.Xor(u, dim=1))
    graph.add(sm.AtMostOne(u, dim=0))
    for solve in (graph.solve, graph.solve_map):
        with pytest.raises(sm.InfeasibleError, match=r"batch item 1: .*Xor \(factor 1, slices 0, 1, 2\), At") as error:
            solve()
        assert "Or (" not in str(error.value)


@pytest.mark.parametrize("in_a_loop", [False, True])
def test_many_conflicting_factors_hide_no_other(in_a_loop, method):
    """Each of 40 rows needs one variable, and the budget is 39, so all 41 constraints take part."""
    graph = sm.FactorGraph()
    u = graph.variable((4, 10, 3))
    for factor in [sm.Xor(row) for row in u.reshape(40, 3)] if in_a_loop else [sm.Xor(u, dim=2)]:
        graph.add(factor)
    graph.add(sm.Budget(u, 39))
    listed = "Xor (factor 5) and 34 more Xor factors" if in_a_loop else "(0, 4), (0, 5) and 34 more)"
    with pytest.raises(sm.InfeasibleError) as error:
        graph.solve(method=method)
    assert str(error.value).endswith(f"{listed}, Budget (factor {40 if in_a_loop else 1})")


@pytest.mark.parametrize("gate", [sm.Imply, sm.XorOut, sm.OrOut, sm.AndOut])
@pytest.mark.parametrize("negated", [False, True])
def test_a_padded_chain_of_gates_equals_the_short_chain(rng, gate, negated, method):
    def marginals(scores, mask=None):
        graph = sm.FactorGraph()
        u = graph.variable_from(scores, mask=mask)
        graph.add(gate([u[:-1], ~u[1:] if negated else u[1:]], dim=1))
        return graph.solve(method=method).marginals

    scores = 0.7 + 0.2 * rng.normal(size=6)
    assert_allclose(marginals(scores, np.arange(6) < 3), [*marginals(scores[:3]), 0, 0, 0], atol=1e-7)


@pytest.mark.parametrize(
    ("rule", "expected"),
    [(lambda a, b: sm.Or([a, b], dim=1), [1, 1, 0]), (lambda a, b: sm.Imply([~a, b], dim=1), [1, 0, 0])],
)
def test_padding_leaves_a_count_but_drops_an_implication(rule, expected):
    found = solved(np.array([2.0, -2.0, 0.0]), lambda u: rule(u[:-1], u[1:]), mask=[True, True, False])
    assert_allclose(found, expected, atol=1e-9)


def test_a_tree_that_its_budgets_rule_out(rng, method):
    graph = sm.FactorGraph()
    u = graph.variable_from(rng.normal(size=(15, 15)))
    graph.add(sm.DepTree(u, projective=True))
    graph.add(sm.Budget(u, [0] * 14 + [14], dim=0))
    with pytest.raises(sm.InfeasibleError, match=r"DepTree.*Budget"):
        graph.solve(method=method)


def test_misuse():
    graph, other = sm.FactorGraph(), sm.FactorGraph()
    u, v = graph.variable(3), other.variable(3)
    for call, message in (
        (lambda: graph.add(sm.Xor(v)), "this graph's variables"),
        (lambda: graph.add(sm.Xor(np.zeros(3))), "this graph's variables"),
        (lambda: sm.Xor([u, v]), "one graph"),
        (lambda: sm.Pair(u, np.zeros(3), 1), "one graph"),
        (lambda: sm.Xor(u).solve(), "add it to the graph"),
        (lambda: graph.update(u, np.zeros(4)), "shape"),
        (lambda: graph.update(u[:2], np.zeros(2)), "not a slice"),
        (lambda: graph.update(graph.add(sm.Pair(u[0], u[1], 1.0)), 2.0, mask=[True]), "mask only for variables"),
        (lambda: graph.loss({u[:2]: [0, 1]}), r"cover every variable.* array 0, whose shape is \(3,\)"),
        (lambda: graph.loss({u: [0, 1, 2]}), "only 0, 1 and -100"),
        (lambda: sm.FactorGraph(2).variable_from(np.zeros(3)), "batch axes"),
        (lambda: sm.FactorGraph().solve(), "no variables"),
    ):
        with pytest.raises(ValueError, match=message):
            call()
    with pytest.raises(AttributeError, match="until the graph is solved"):
        _ = u.value


def test_max_iter_on_a_graph_warns(rng):
    graph = sm.FactorGraph()
    u = graph.variable_from(rng.normal(size=(9, 9)))
    graph.add(sm.Xor(u, dim=0))
    graph.add(sm.Xor(u, dim=1))
    with pytest.warns(sm.ConvergenceWarning):
        assert not graph.solve(max_iter=1).converged
