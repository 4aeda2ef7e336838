"""distribution() for every factor, against enumeration."""

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal
from support.cases import each_case
from support.layers import tensors

import sparsemap as sm

with_oracle = each_case(lambda case: case.has_oracle)


@with_oracle
@pytest.mark.parametrize("seed", [None, 3])
@pytest.mark.parametrize(("scale", "tied"), [(0, True), (0.2, False), (1, True), (5, False), (1e5, True)])
def test_mixture_is_the_solution(case, rng, method, seed, scale, tied):
    arrays = [scale * (np.round(array) if tied else array) for array in case.draw(rng, (2, 3))]
    solution = case.build(*arrays).solve(method=method, temperature=0.8)
    dist = solution.distribution(seed)
    picks = case.indices_of(dist.structures)
    assert_array_equal(dist.parts, case.parts[0][picks])
    assert (dist.probabilities >= 0).all()
    assert_allclose(dist.expectation(np.ones(len(dist))), 1)
    assert_allclose(dist.expectation(dist.parts), solution.marginals, atol=1e-8)
    for flat, item in enumerate(np.ndindex(2, 3)):
        own = dist.batch_index == flat
        vertices = case.vertices[picks[own]]
        assert np.linalg.matrix_rank(vertices - vertices[0]) == own.sum() - 1
        score = dist.probabilities[own] @ case.structure_scores([array[item] for array in arrays])[picks[own]]
        assert_allclose(score - 0.4 * np.sum(solution.marginals[item] ** 2), solution.value[item], atol=1e-7, rtol=1e-8)


@with_oracle
@pytest.mark.parametrize("seed", [None, 1])
@pytest.mark.parametrize("kind", ["normal", "tied", "centre"])
def test_linear_expectation_has_the_gradient_of_the_marginals(case, rng, method, seed, kind):
    arrays = case.draw(rng, (4,), 0.7)
    if kind != "normal":
        arrays = [np.round(array) * (kind == "tied") for array in arrays]
        arrays[0] += case.parts[0].mean(0) * (kind == "centre")
    inputs, weights = tensors(arrays), torch.tensor(rng.normal(size=arrays[0].shape))
    solution = case.build(*inputs).solve(method=method, temperature=1.0 if kind == "centre" else 2.0)
    dist = solution.distribution(seed)
    values = (dist.parts * weights[dist.batch_index]).flatten(1).sum(1)
    found = torch.autograd.grad(dist.expectation(values).sum(), inputs, retain_graph=True)
    for grad, expected in zip(found, torch.autograd.grad((solution.marginals * weights).sum(), inputs), strict=True):
        assert_allclose(grad, expected, atol=1e-8)


@with_oracle
def test_probabilities_match_differences(case, rng):
    """Nearby scores can choose other structures, so the reference solves for the weights of the same structures."""
    arrays, direction = case.draw(rng, scale=0.5), case.draw(rng)
    dist = case.build(*arrays).solve().distribution()
    moved = case.build(*(array + 1e-6 * step for array, step in zip(arrays, direction, strict=True))).solve()
    matrix = np.vstack([dist.parts.reshape(len(dist), -1).T, np.ones(len(dist))])
    expected = (np.linalg.lstsq(matrix, np.append(moved.marginals, 1), rcond=None)[0] - dist.probabilities) / 1e-6

    def probabilities(*inputs):
        return case.build(*inputs).solve().distribution().probabilities

    inputs, tangents = tuple(map(torch.tensor, arrays)), tuple(map(torch.tensor, direction))
    assert_allclose(torch.func.jvp(probabilities, inputs, tangents)[1], expected, atol=1e-3)
    jacobians = torch.func.jacrev(probabilities, tuple(range(len(inputs))))(*inputs)
    assert_allclose(
        sum((j * t).flatten(1).sum(1) for j, t in zip(jacobians, tangents, strict=True)), expected, atol=1e-3
    )
    hessian = torch.autograd.functional.hessian(lambda x: probabilities(x, *inputs[1:]).square().sum() / 2, inputs[0])
    assert_allclose(hessian, torch.tensordot(jacobians[0], jacobians[0], ([0], [0])), atol=1e-8)


@with_oracle
def test_distribution_is_repeatable_and_ignores_the_batch(case, rng):
    arrays = case.draw(rng, (3,), 0.3)
    for seed in (None, 7):
        together = case.build(*arrays).solve().distribution(seed)
        alone = case.build(*(array[1] for array in arrays)).solve().distribution(seed)
        assert_array_equal(together.structures[together.batch_index == 1], alone.structures)
        assert_array_equal(together.probabilities[together.batch_index == 1], alone.probabilities)


@with_oracle
def test_temperature_zero_gives_the_best_structure(case, rng):
    factor = case.build(*case.draw(rng, (3,)))
    dist = factor.solve(temperature=0).distribution()
    assert_array_equal(dist.structures, factor.argmax())
    assert_array_equal(dist.sample(), factor.argmax())
    assert_array_equal(dist.entropy(), 0)


@with_oracle
def test_changed_scores_never_give_a_wrong_distribution(case, rng, method):
    arrays = case.draw(rng, (3,), 0.3)
    solution = case.build(*arrays).solve(method=method)
    arrays[0][...] = rng.normal(size=arrays[0].shape)
    try:
        dist = solution.distribution()
    except RuntimeError as error:
        assert "changed in place" in str(error)
    else:
        assert_allclose(dist.expectation(dist.parts), solution.marginals, atol=1e-8)


@with_oracle
@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_lower_precisions_and_empty_batches(case, rng, dtype):
    for batch in [(0,), (5,)]:
        solution = case.build(*(torch.tensor(array, dtype=dtype) for array in case.draw(rng, batch))).solve()
        dist = solution.distribution()
        assert dist.probabilities.dtype == dist.entropy().dtype == dtype
        assert_allclose(
            dist.expectation(dist.parts).float(), solution.marginals.float(), atol=8 * torch.finfo(dtype).eps
        )
        assert dist.sample(2).shape == (2, *batch, *np.shape(case.compact[0]))


@pytest.mark.parametrize("seed", [None, 1])
@pytest.mark.parametrize("tied", [False, True])
@pytest.mark.parametrize("kind", ["sequence", "pairs", "highlights", "matching", "tree", "ranking"])
def test_large_faces_that_another_engine_found(rng, kind, tied, seed):
    transitions = 0.1 * rng.normal(size=(8, 8))
    shape, build = {
        "sequence": ((30, 8), lambda x: sm.Sequence(x, transitions)),
        "pairs": ((70, 2), lambda x: sm.Pair(x[:, 0] + 0.2, x[:, 1] + 0.2, 0.1)),
        "highlights": ((120,), lambda x: sm.Highlights(x + 0.2, 0.05)),
        "matching": ((60, 60), lambda x: sm.Matching(0.2 * x)),
        "tree": ((45, 45), lambda x: sm.DepTree(5 * x)),
        "ranking": ((60,), sm.Ranking),
    }[kind]
    scores = torch.tensor(0.2 * (np.round if tied else np.asarray)(rng.normal(size=shape)), requires_grad=True)
    solution, values = build(scores).solve(temperature=0.7), torch.tensor(rng.normal(size=shape))
    dist = solution.distribution(seed)
    mixture = dist.expectation(dist.parts)
    assert dist.probabilities.min() >= 0
    torch.testing.assert_close(mixture, solution.marginals, atol=2e-7, rtol=0)
    ours, expected = (torch.autograd.grad(u, scores, values, retain_graph=True) for u in (mixture, solution.marginals))
    torch.testing.assert_close(ours, expected, atol=1e-6, rtol=0)


@pytest.mark.parametrize("seed", [None, 1])
@pytest.mark.parametrize(("scale", "coupling"), [(0, 0), (0.05, 0), (0, 0.05), (0.05, 0.05), (0.3, 1)])
def test_a_long_flat_sequence_has_moderate_exact_gradients(rng, scale, coupling, seed):
    scores, transitions = scale * rng.normal(size=(120, 9)), coupling * rng.normal(size=(9, 9))
    inputs, direction = torch.tensor(scores), torch.tensor(rng.normal(size=scores.shape))
    solution = sm.Sequence(scores, transitions).solve()
    dist = solution.distribution(seed)
    changes = torch.func.jvp(
        lambda x: sm.Sequence(x, transitions).solve().distribution(seed).probabilities, (inputs,), (direction,)
    )[1].numpy()
    parts = dist.parts.reshape(len(dist), -1)
    assert dist.probabilities.min() >= 0
    assert np.linalg.matrix_rank(parts @ parts.T, hermitian=True) == len(dist)
    assert_allclose(dist.probabilities @ parts, solution.marginals.ravel(), atol=1e-10)
    assert_allclose(changes @ parts, solution.vjp(direction.numpy()).ravel(), atol=1e-8)
    assert np.abs(changes).max() < 1e3
    steps = transitions[dist.structures[:, :-1], dist.structures[:, 1:]].sum(1)
    assert dist.probabilities @ steps == pytest.approx((transitions * solution.extra_marginals).sum(), abs=1e-8)


def test_a_sequence_may_have_more_structures_than_the_active_set():
    dist = sm.Sequence(np.zeros((130, 100)), np.zeros((100, 100))).solve().distribution()
    assert len(dist) == 130 * 99 + 1
    assert_allclose(np.bincount(dist.structures[:, 77], dist.probabilities), 0.01, atol=1e-12)
    with pytest.raises(MemoryError, match="parts in all"):
        sm.Sequence(np.zeros((20_000, 2)), np.zeros((2, 2))).solve().distribution()


def test_worked_mixture():
    dist = sm.Matching([[1.0, 0], [0, 0]]).solve().distribution()
    assert dict(zip(map(tuple, dist.structures), dist.probabilities.round(9), strict=True)) == {
        (0, 1): 0.75,
        (1, 0): 0.25,
    }
    assert_allclose(dist.entropy(), -0.75 * np.log(0.75) - 0.25 * np.log(0.25))
    assert_allclose(dist.expectation(dist.structures), [0.25, 0.75])


@pytest.mark.parametrize("convert", [np.asarray, torch.tensor])
def test_samples_follow_the_probabilities(convert):
    solution = sm.Xor(convert([[1.0, 0.0, 0.2], [0.5, 0.0, 0.6], [-9.0, 5.0, 0.1]]), dim=0).solve(method="active-set")
    dist = solution.distribution()
    samples = dist.sample(20_000, seed=0)
    assert_array_equal(samples, dist.sample(20_000, seed=0))
    assert_allclose(np.asarray(samples).mean(0), solution.marginals, atol=0.015)
    assert not samples[:, solution.marginals == 0].any()


def test_samples_follow_torch_seeds():
    dist = sm.BitVector(torch.full((50, 4), 0.5)).solve().distribution()
    torch.manual_seed(1)
    first, second = dist.sample(), dist.sample()
    assert not torch.equal(first, second)
    assert torch.equal(first, dist.sample(seed=torch.Generator().manual_seed(1)))


def test_seeds_choose_among_mixtures():
    solution = sm.BitVector([0.4, 0.7]).solve()
    assert len({frozenset(map(tuple, solution.distribution(seed).structures)) for seed in range(30)}) == 2


def test_entropy_has_a_finite_gradient_at_probability_zero():
    scores = torch.tensor([0.5, 0.5], dtype=torch.float64, requires_grad=True)
    dist = sm.BitVector(scores).solve().distribution()
    dist.entropy().backward()
    assert sorted(dist.probabilities.tolist()) == pytest.approx([0, 0.5, 0.5], abs=1e-15)
    assert dist.probabilities.count_nonzero() == 2
    assert scores.grad.isfinite().all()


def test_padding(rng, method):
    scores, lengths = rng.normal(size=(4, 5, 5)), [5, 0, 1, 3]
    padded = np.where(np.maximum.outer(np.arange(5), np.arange(5)) < np.reshape(lengths, (4, 1, 1)), scores, np.nan)
    factor = sm.DepTree(padded, lengths)
    dist, (trees, totals) = factor.solve(method=method).distribution(), factor.topk(3)
    for item, n in enumerate(lengths):
        alone = sm.DepTree(scores[item, :n, :n])
        assert_array_equal(trees[item, :, :n], alone.topk(3)[0])
        assert_allclose(totals[item], alone.topk(3)[1])
        structures = dist.structures[dist.batch_index == item]
        assert_array_equal(structures[:, :n], alone.solve(method=method).distribution().structures)
        assert not structures[:, n:].any()
    assert_array_equal(totals[1], [0, -np.inf, -np.inf])


def test_graphs_with_at_most_one_factor(rng):
    scores = torch.tensor(rng.normal(size=(2, 4, 4)), requires_grad=True)
    graph = sm.FactorGraph(batch_dims=1)
    u = graph.variable_from(scores, mask=np.arange(4) < 3)
    dist = graph.solve().distribution()
    assert_allclose(dist.expectation(dist.structures).detach().reshape(2, 4, 4), u.value.detach(), atol=1e-12)
    graph = sm.FactorGraph(batch_dims=1)
    u = graph.variable_from(scores)
    graph.add(sm.DepTree(u.T))
    dist = graph.solve().distribution()
    assert_allclose(dist.expectation(dist.parts).detach(), u.value.detach().mT, atol=1e-9)
    weights = torch.tensor(rng.normal(size=(4, 4)))
    (found,) = torch.autograd.grad((dist.expectation(dist.parts).mT * weights).sum(), scores, retain_graph=True)
    assert_allclose(found, torch.autograd.grad((u.value * weights).sum(), scores)[0], atol=1e-8)
    graph.add(sm.Budget(u[0], 1))
    with pytest.raises(ValueError, match="several factors"):
        graph.solve().distribution()


def test_errors(rng):
    with pytest.raises(ValueError, match="real numbers and not whole parts"):
        sm.Knapsack([1.0, 1], [1, 2], 2).solve().distribution()
    with pytest.raises(ValueError, match="parts that are 0 or 1"):
        sm.Ranking([1.0, 2]).topk(2)
    for k in (0, 1.5, 2**40):
        with pytest.raises(ValueError, match="k"):
            sm.Xor([1.0, 2]).topk(k)
    with pytest.raises(ValueError, match="an entry for each"):
        sm.Xor([1.0, 1]).solve().distribution().expectation([1.0])
    with pytest.raises(MemoryError, match="over 12000 structures"):
        sm.Ranking(np.zeros(13_000)).solve().distribution()
    with pytest.raises(RuntimeError, match="takes a batch"):
        torch.vmap(lambda x: sm.Xor(x).solve().distribution().entropy())(torch.zeros(2, 3))
    with pytest.warns(sm.ConvergenceWarning), pytest.raises(sm.ConvergenceError, match="approximate"):
        sm.Matching(rng.normal(size=(8, 8))).solve(max_iter=0).distribution()


def test_expectation_of_a_list_of_tensors():
    scores = torch.tensor([1.0, 0.5], requires_grad=True)
    dist = sm.Xor(scores).solve().distribution()
    assert_allclose(dist.expectation([structure * scores for structure in dist.structures]).detach(), [0.75, 0.125])
