"""topk() and topk_sparsemax() for every factor, against enumeration."""

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal
from support.cases import each_case
from support.layers import tensors
from support.reference import solve_qp

import sparsemap as sm

with_topk = each_case(lambda case: case.has_topk)


@with_topk
@pytest.mark.parametrize("kind", ["normal", "tied", "forbidden", "filled"])
def test_topk_lists_every_structure_in_order(case, rng, kind):
    for _ in range(6):
        arrays = case.draw(rng)
        if kind == "tied":
            arrays = [np.round(array) for array in arrays]
        elif kind != "normal":
            arrays = [np.where(rng.random(a.shape) < 0.15, -np.inf if kind == "forbidden" else -1e3, a) for a in arrays]
        totals = case.structure_scores(arrays)
        expected, count = np.sort(totals)[::-1], np.sum(totals > -np.inf)
        factor = case.build(*(np.where(array == -1e3, -1e15, array) for array in arrays))
        if count == 0:
            with pytest.raises(sm.InfeasibleError):
                factor.topk(2)
            continue
        structures, scores = factor.topk(len(totals) + 2)
        picks = case.indices_of(structures[:count])
        assert len(set(picks)) == count
        assert_allclose(totals[picks], expected[:count], atol=1e-9)
        assert_allclose(scores[:count][expected[:count] > -100], expected[expected > -100], atol=1e-9)
        assert (scores[count:] == -np.inf).all()
        assert (structures[count:] == -1).all()
        assert_array_equal(factor.topk(2)[0], structures[:2])


@with_topk
def test_topk_scores_are_differentiable_and_batched(case, rng):
    inputs = tensors(case.draw(rng, (2, 3)))
    structures, scores = case.build(*inputs).topk(3)
    assert torch.equal(structures[:, :, 0], case.build(*inputs).argmax())
    picks = case.indices_of(structures[:, :, 2].flatten(0, 1).numpy())
    for grad, parts in zip(torch.autograd.grad(scores[..., 2].sum(), inputs), case.parts, strict=True):
        assert_array_equal(grad.flatten(0, 1), parts[picks])
    mapped = torch.vmap(lambda *x: case.build(*x).topk(3))(*inputs)
    assert torch.equal(mapped[0], structures)
    assert torch.equal(mapped[1], scores)
    assert case.build(*case.draw(rng, (0,))).topk(3)[1].shape == (0, 3)


@with_topk
def test_topk_sparsemax(case, rng):
    arrays = case.draw(rng, (2,), 0.3)
    dist = case.build(*arrays).topk_sparsemax(4, temperature=2.0)
    for item in range(2):
        totals, own = case.structure_scores([array[item] for array in arrays]), dist.batch_index == item
        best = np.argsort(-totals)[:4]
        expected, found = np.zeros((2, len(totals)))
        expected[best] = solve_qp(totals[best] / 2, [], [(np.array([[1.0] * 4, [-1] * 4]), [1, -1])])[0]
        found[case.indices_of(dist.structures[own])] = dist.probabilities[own]
        assert_allclose(found, expected, atol=1e-6)
    assert_array_equal(dist.parts, case.parts[0][case.indices_of(dist.structures)])
    assert torch.autograd.gradcheck(
        lambda *x: case.build(*x).topk_sparsemax(4).entropy(), tensors(arrays), fast_mode=True
    )


def test_worked_topk_sparsemax():
    factor = sm.BitVector([1, -0.3, 0.1])
    assert_allclose(factor.topk_sparsemax(2).probabilities, [0.55, 0.45])
    dist = factor.topk_sparsemax(20)
    assert_array_equal(dist.structures, [[1, 0, 1], [1, 0, 0], [1, 1, 1], [1, 1, 0]])
    assert_allclose(dist.probabilities, [0.45, 0.35, 0.15, 0.05])


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float32, torch.float64])
def test_topk_sparsemax_keeps_small_differences_between_large_totals(dtype):
    """The first cell is on every path, and the diagonal one leads by 0.5 and 1."""
    for shared in (1000, -1e9, -1e15, torch.finfo(dtype).min):
        dist = sm.Alignment(torch.tensor([[shared, -0.5], [-1, 0]], dtype=dtype)).topk_sparsemax(3)
        assert dist.probabilities.tolist() == [0.75, 0.25]
