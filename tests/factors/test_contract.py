"""What every factor must do. A new factor joins by one line in support/cases.py."""

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal
from support.cases import each_case
from support.layers import tensors
from support.reference import distance_to_hull, solve_qp

import sparsemap as sm

pytestmark = each_case()


def assert_optimal(case, arrays, solution):
    """The marginals are a mixture of structures, and no structure improves on them."""
    u, value = solution.marginals.ravel(), solution.value
    scores = case.structure_scores(arrays)
    assert distance_to_hull(u, case.vertices[scores > -np.inf]) < 1e-7
    bound = np.max(scores - case.vertices @ u) + u @ u / 2
    assert_allclose(value, bound, rtol=1e-10, atol=1e-9)
    assert solution.converged
    assert solution.gap <= 1e-9 * max(1, np.abs(scores[scores > -np.inf]).max())


def best_among(case, arrays, allowed):
    polytope = case.polytope(arrays)
    return solve_qp(arrays[0].ravel(), [polytope._replace(scores=np.where(allowed, polytope.scores, -np.inf))])[0]


def forbid(rng, arrays, fill, share=0.25):
    return [np.where(rng.random(array.shape) < share, fill, array) for array in arrays]


def test_argmax_is_the_best_structure(case, rng):
    arrays = case.draw(rng, (30,))
    for item, best in enumerate(case.build(*arrays).argmax()):
        assert_array_equal(best, case.compact[np.argmax(case.structure_scores([a[item] for a in arrays]))])


def test_argmax_under_ties_is_a_best_structure(case, rng):
    for _ in range(20):
        arrays = [np.round(array) for array in case.draw(rng, scale=0.6)]
        best, scores = case.build(*arrays).argmax(), case.structure_scores(arrays)
        assert any(np.array_equal(best, case.compact[i]) for i in np.flatnonzero(scores == scores.max()))


@pytest.mark.parametrize(("scale", "temperature"), [(0.1, 1), (1, 1), (3, 2.5)])
def test_marginals_match_clarabel(case, rng, method, scale, temperature):
    for _ in range(4):
        arrays = case.draw(rng, scale=scale)
        solution = case.build(*arrays).solve(method=method, temperature=temperature)
        marginals, value = solve_qp(arrays[0].ravel(), [case.polytope(arrays)], temperature=temperature)
        assert_allclose(solution.marginals.ravel(), marginals, atol=1e-6)
        assert_allclose(solution.value, value, atol=1e-8)


@pytest.mark.parametrize("scale", [0, 1e-3, 1, 30, 1e3, 1e6])
@pytest.mark.parametrize("tied", [False, True])
def test_optimal_at_every_scale(case, rng, method, scale, tied):
    for _ in range(5):
        arrays = [scale * (np.round(array) if tied else array) for array in case.draw(rng)]
        assert_optimal(case, arrays, case.build(*arrays).solve(method=method))


def test_forbidden_parts(case, rng, method):
    for _ in range(30):
        arrays = forbid(rng, case.draw(rng), -np.inf, rng.uniform(0.1, 0.6))
        factor = case.build(*arrays)
        if case.structure_scores(arrays).max() == -np.inf:
            with pytest.raises(sm.InfeasibleError):
                factor.solve(method=method)
            with pytest.raises(sm.InfeasibleError):
                factor.argmax()
            continue
        solution = factor.solve(method=method)
        assert_optimal(case, arrays, solution)
        assert np.isfinite(solution.vjp(np.ones_like(arrays[0]))).all()


@pytest.mark.parametrize("fill", [-1e9, -1e15, np.finfo(float).min])
def test_fills_cost_no_accuracy(case, rng, method, fill):
    """Even where some fills cannot be avoided, the result is as with any other overwhelming penalty."""
    for _ in range(10):
        filled = forbid(rng, case.draw(rng), fill, 0.4)
        counts = case.structure_scores([array == fill for array in filled])
        expected = best_among(case, [np.where(array == fill, 0, array) for array in filled], counts == counts.min())
        assert_allclose(case.build(*filled).solve(method=method).marginals.ravel(), expected, atol=1e-6)


def test_huge_bonus_acts_as_a_constraint(case, rng, method):
    for _ in range(10):
        arrays = case.draw(rng)
        bonuses = [rng.random(array.shape) < 0.3 for array in arrays]
        counts = case.structure_scores(bonuses)
        expected = best_among(case, arrays, counts == counts.max())
        solution = case.build(*(a + 1e8 * bonus for a, bonus in zip(arrays, bonuses, strict=True))).solve(method=method)
        assert_allclose(solution.marginals.ravel(), expected, atol=1e-6)


def test_gradients_match_differences(case, rng, method):
    def solve(*inputs):
        solution = case.build(*inputs).solve(method=method, temperature=0.7)
        extra = () if solution.extra_marginals is None else (solution.extra_marginals,)
        return solution.marginals, solution.value, *extra

    inputs = tensors(case.draw(rng, (2,), 0.4))
    assert torch.autograd.gradcheck(solve, inputs, check_forward_ad=True, fast_mode=True)
    assert torch.autograd.gradgradcheck(solve, inputs, check_fwd_over_rev=True, fast_mode=True)


def test_gradient_at_the_centre_spans_the_polytope(case, rng, method):
    """A few structures mix to the centre, but the Jacobian there is the projector onto all directions."""
    centre = case.parts[0].mean(0)
    solution = case.build(centre, *(np.zeros(part.shape[1:]) for part in case.parts[1:])).solve(method=method)
    directions, grad = (case.vertices - centre.ravel()).T, rng.normal(size=centre.shape)
    assert_allclose(solution.marginals, centre, atol=1e-9)
    assert_allclose(solution.vjp(grad).ravel(), directions @ np.linalg.pinv(directions, 1e-9) @ grad.ravel(), atol=1e-8)


def test_numpy_vjp_matches_autograd(case, rng):
    arrays = case.draw(rng, (3,), 0.4)
    inputs, solution = tensors(arrays), case.build(*arrays).solve()
    traced, grad = case.build(*inputs).solve(), rng.normal(size=arrays[0].shape)
    extra_grad = rng.normal(size=arrays[-1].shape) if len(arrays) > 1 else None
    total = (traced.marginals * torch.tensor(grad)).sum()
    if extra_grad is not None:
        total = total + (traced.extra_marginals * torch.tensor(extra_grad)).sum()
    total.backward()
    assert_allclose(solution.vjp(grad, extra_grad), inputs[0].grad, atol=1e-12)
    if extra_grad is not None:
        assert_allclose(solution.extra_vjp(grad, extra_grad), inputs[-1].grad, atol=1e-12)


@pytest.mark.parametrize("margin", [0, 0.8])
@pytest.mark.parametrize("temperature", [0, 1.5])
def test_loss_matches_its_definition(case, rng, margin, temperature):
    arrays, picks = case.draw(rng, (4,)), rng.integers(len(case.compact), size=4)
    gold = np.array([case.compact[pick] for pick in picks])
    losses = case.build(*arrays).loss(gold, margin=margin, temperature=temperature, reduction="none")
    for item, pick in enumerate(picks):
        own, target = [array[item] for array in arrays], case.vertices[pick]
        _, best = solve_qp(own[0].ravel() + margin * (1 - target), [case.polytope(own)], temperature=temperature)
        expected = best - case.structure_scores(own)[pick] - margin * (1 - target) @ target
        expected += temperature / 2 * target @ target
        assert_allclose(losses[item], expected, atol=1e-8)

    def loss(*inputs):
        return case.build(*inputs).loss(torch.tensor(gold), margin=margin, temperature=temperature)

    assert_allclose(loss(*tensors(arrays)).item(), losses.mean())
    assert torch.autograd.gradcheck(loss, tensors(arrays), check_forward_ad=True, fast_mode=True)
    assert torch.autograd.gradgradcheck(loss, tensors(arrays), fast_mode=True)


def test_gold_is_accepted_exactly_when_it_is_a_structure(case, rng):
    factor, structures = case.build(*case.draw(rng)), np.array(case.compact)
    for _ in range(60):
        gold = structures[rng.integers(len(structures))].copy()
        gold.flat[rng.integers(gold.size)] = rng.integers(int(structures.min()) - 1, int(structures.max()) + 2)
        read = case.read_gold(gold)
        if any(np.array_equal(read, structure) for structure in structures):
            assert factor.loss(gold) >= 0
        else:
            with pytest.raises(ValueError, match="gold"):
                factor.loss(gold)


def test_items_are_independent(case, rng, method):
    arrays = case.draw(rng, (2, 3))
    together = case.build(*arrays).solve(method=method)
    for item in np.ndindex(2, 3):
        alone = case.build(*(array[item] for array in arrays)).solve(method=method)
        assert_array_equal(together.marginals[item], alone.marginals)
        assert together.value[item] == alone.value


def test_empty_batch(case, rng):
    arrays = case.draw(rng, (0,))
    factor = case.build(*arrays)
    assert factor.solve().marginals.shape == factor.solve().vjp(arrays[0]).shape == arrays[0].shape
    assert factor.argmax().shape == (0, *np.shape(case.compact[0]))
    assert factor.loss(factor.argmax()) == 0


def test_strides_do_not_matter(case, rng):
    arrays = case.draw(rng, (3,))
    expected = case.build(*arrays).solve().marginals
    transposed = [np.asfortranarray(array) for array in arrays]
    for array in transposed:
        array.flags.writeable = False
    assert_array_equal(case.build(*transposed).solve().marginals, expected)
    assert_array_equal(case.build(*(a[::-1].astype(">f8") for a in arrays)).solve().marginals, expected[::-1])
    expanded = [torch.tensor(array[:1]).expand(array.shape) for array in arrays]
    assert_array_equal(case.build(*expanded).solve().marginals[2], expected[0])


@pytest.mark.parametrize("dtype", [torch.float32, torch.float16, torch.bfloat16])
def test_precision_follows_the_input(case, rng, dtype):
    inputs = [torch.tensor(array, dtype=dtype, requires_grad=True) for array in case.draw(rng, (2,))]
    solution = case.build(*inputs).solve()
    exact = case.build(*(tensor.double() for tensor in inputs)).solve()
    assert (solution.marginals.dtype, solution.value.dtype) == (dtype, torch.float32)
    assert_allclose(solution.marginals.detach().double(), exact.marginals.detach(), atol=torch.finfo(dtype).eps)
    (solution.marginals.square().sum() + solution.value.sum()).backward()
    assert all(tensor.grad.dtype == dtype and tensor.grad.isfinite().all() for tensor in inputs)


@pytest.mark.parametrize("bad", [np.nan, np.inf])
def test_bad_scores_name_the_item(case, rng, bad):
    for which in range(len(case.parts)):
        arrays = case.draw(rng, (3,))
        arrays[which][1].flat[case.parts[which].any(0).argmax()] = bad
        factor = case.build(*arrays)
        for call in (factor.solve, factor.argmax, lambda factor=factor: factor.loss(case.compact[0])):
            with pytest.raises(ValueError, match=rf"batch item 1: .* is {bad}"):
                call()


def test_vmap_equals_a_batch(case, rng):
    inputs = [torch.tensor(array) for array in case.draw(rng, (3,), 0.4)]
    gold = torch.tensor(np.array(case.compact)[rng.integers(len(case.compact), size=3)])
    factor = case.build(*inputs)
    assert_array_equal(torch.vmap(lambda *x: case.build(*x).solve().marginals)(*inputs), factor.solve().marginals)
    assert_array_equal(torch.vmap(lambda *x: case.build(*x).argmax())(*inputs), factor.argmax())
    per_item = torch.vmap(torch.func.grad(lambda x, y, *rest: case.build(x, *rest).loss(y)))(
        inputs[0], gold, *inputs[1:]
    )
    targets = np.array([case.parts[0][[np.array_equal(c, g) for c in case.compact].index(True)] for g in gold])
    assert_allclose(per_item, factor.solve().marginals - torch.tensor(targets), atol=1e-12)


def test_one_factor_graph_equals_the_factor(case, rng, method):
    arrays = case.draw(rng, (2,))
    graph = sm.FactorGraph(batch_dims=1)
    u = graph.variable_from(arrays[0])
    graph.add(case.build(u, *arrays[1:]))
    graph.solve(max_iter=1, method=method)
    assert_array_equal(u.value, case.build(*arrays).solve(method=method).marginals)
