"""What every factor must do with partial gold, array margins and conversions, against enumeration."""

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal
from support.annotations import agreeing, hide, reference_loss
from support.cases import each_case
from support.layers import tensors
from support.padded import PaddedBatch
from support.reference import distance_to_hull

import sparsemap as sm


def draw_gold(case, rng, shares):
    picks = rng.integers(len(case.compact), size=len(shares))
    pairs = zip(picks, shares, strict=True)
    gold = [hide(case, rng, case.compact[pick], share) if share else case.compact[pick] for pick, share in pairs]
    return np.array(gold), picks


def losses_and_gradients(case, arrays, *gold, **options):
    inputs = tensors(arrays)
    losses = case.build(*inputs).loss(*gold, reduction="none", **options)
    return losses.detach().numpy(), torch.autograd.grad(losses.sum(), inputs[0])[0].numpy()


@each_case()
@pytest.mark.parametrize(("margin", "temperature"), [(0.0, 1.0), (0.8, 0.0), ("array", 1.5)])
def test_partial_loss_matches_its_definition(case, rng, margin, temperature):
    arrays, (gold, _) = case.draw(rng, (4,)), draw_gold(case, rng, [0.3, 0, 0.7, 1])
    margin = 2 * rng.random(arrays[0].shape) if margin == "array" else margin
    losses, grads = losses_and_gradients(case, arrays, gold, margin=margin, temperature=temperature)
    for item, own in enumerate(np.broadcast_to(margin, arrays[0].shape)):
        loss, grad = reference_loss(case, [a[item] for a in arrays], gold[item], None, own, temperature)
        assert_allclose(losses[item], loss, atol=1e-7)
        assert_allclose(grads[item], grad, atol=1e-5)
    assert 0 <= losses[3] < 1e-12
    assert_allclose(case.build(*arrays).loss(gold, margin=margin, temperature=temperature), losses.mean())


@each_case()
def test_allowed_parts_alone_and_with_gold(case, rng, method):
    arrays, (gold, picks) = case.draw(rng, (2,)), draw_gold(case, rng, [0.6, 0])
    allowed = (case.parts[0][picks] != 0) | (rng.random(arrays[0].shape) < 0.6)
    for given in (None, gold):
        losses, grads = losses_and_gradients(case, arrays, given, allowed=allowed, margin=0.5, method=method)
        for item in range(2):
            own = None if given is None else gold[item]
            loss, grad = reference_loss(case, [a[item] for a in arrays], own, allowed[item], 0.5)
            assert_allclose(losses[item], loss, atol=1e-7)
            assert_allclose(grads[item], grad, atol=1e-5)


@each_case()
def test_derivatives_of_a_partial_loss(case, rng):
    inputs, gold = tensors(case.draw(rng, (3,), 0.3)), torch.tensor(draw_gold(case, rng, [0.5, 0, 0.8])[0])
    margin = torch.tensor(0.3 * rng.random(inputs[0].shape))

    def loss(gold, margin, *inputs):
        return case.build(*inputs).loss(gold, margin=margin, temperature=0.7, reduction="sum")

    def of_scores(*inputs):
        return loss(gold, margin, *inputs)

    assert torch.autograd.gradcheck(of_scores, inputs, check_forward_ad=True, fast_mode=True)
    assert torch.autograd.gradgradcheck(of_scores, inputs, check_fwd_over_rev=True, fast_mode=True)
    per_item = torch.vmap(torch.func.grad(loss, 2))(gold, margin, *inputs)
    assert_allclose(per_item.detach(), torch.autograd.grad(of_scores(*inputs), inputs[0])[0], atol=1e-12)


@each_case(lambda case: case.has_whole_parts)
@pytest.mark.parametrize("fill", [-1e9, -1e30])
def test_fills_that_both_solves_share_cancel(case, rng, fill):
    for share in (0, 0.4, 0.7):
        arrays, margin = case.draw(rng), rng.random(case.parts[0].shape[1:])
        filled = rng.random(arrays[0].shape) < 0.5
        counts = case.vertices @ filled.ravel()
        gold = np.array(case.compact[rng.choice(np.flatnonzero(counts == counts.min()))])
        gold = hide(case, rng, gold, share) if share else gold
        moderate = [np.where(filled, 0, arrays[0]), *arrays[1:]]
        expected = reference_loss(case, moderate, gold, None, margin, among=counts == counts.min())
        found = losses_and_gradients(case, [np.where(filled, fill, arrays[0]), *arrays[1:]], gold, margin=margin)
        assert_allclose(found[0], expected[0], atol=1e-6)
        assert_allclose(found[1], expected[1], atol=1e-5)


def spoil(case, rng, count):
    """Structures with a few entries from other structures."""
    structures = np.array(case.compact)
    own, other = structures[rng.integers(len(structures), size=(2, count))]
    return np.where(rng.random(own.shape) < 0.3, other, own)


@each_case()
def test_gold_is_valid_exactly_when_a_structure_agrees(case, rng):
    gold = np.array([hide(case, rng, each, 0.3) if i % 2 else each for i, each in enumerate(spoil(case, rng, 24))])
    arrays = [np.where(rng.random(a.shape) < 0.05, -np.inf, a) for a in case.draw(rng, (24,))]
    allowed = rng.random(arrays[0].shape) < 0.95
    for mask in (None, allowed):
        valid = case.build(*arrays).is_valid(gold, allowed=mask)
        for item, answer in enumerate(valid):
            own, own_mask = [array[item] for array in arrays], None if mask is None else mask[item]
            possible = agreeing(case, None, own_mask) & (case.structure_scores(own) > -np.inf)
            if case.zero_one or (gold[item] == -100).any() or not possible.any():
                assert answer == (agreeing(case, gold[item]) & possible).any()
            else:  # Real-valued gold may be a mixture.
                assert answer == (distance_to_hull(gold[item].ravel(), case.vertices[possible]) < 1e-9)
            if answer:
                assert case.build(*own).loss(gold[item], allowed=own_mask) >= 0
            else:
                with pytest.raises(ValueError, match=r"gold.*is_valid|infeasible"):
                    case.build(*own).loss(gold[item], allowed=own_mask)


@each_case()
def test_nearest_shares_most_parts(case, rng):
    factor, gold = case.build(*case.draw(rng, (12,))), spoil(case, rng, 12)
    valid, nearest = factor.is_valid(gold), factor.nearest(gold)
    assert_allclose(nearest[valid], gold[valid])
    shared = factor.to_parts(gold).reshape(12, -1) @ case.vertices.T
    assert_allclose(shared[np.arange(12), case.indices_of(nearest)][~valid], shared.max(1)[~valid])
    partial = draw_gold(case, rng, [0.5] * 12)[0]
    if case.has_whole_parts:
        assert ((factor.nearest(partial) == partial) | (partial == -100)).all()


@each_case()
def test_conversions_are_inverses(case, rng):
    picks = rng.integers(len(case.compact), size=(2, 3))
    inputs = [torch.tensor(array, dtype=torch.float32) for array in case.draw(rng, (3,))]
    factor, structures = case.build(*inputs), torch.tensor(np.array(case.compact)[picks])
    parts = factor.to_parts(structures)
    assert parts.dtype == torch.float32
    assert_allclose(parts, case.parts[0][picks], atol=1e-6)
    assert_allclose(factor.to_compact(parts), structures, atol=1e-6)

    def questions(gold, *inputs):
        own = case.build(*inputs)
        return own.is_valid(gold), own.nearest(gold), own.to_compact(own.to_parts(gold))

    valid, *same = torch.vmap(questions)(structures[0], *inputs)
    assert valid.all()
    assert_allclose(torch.stack(same), structures[:1].expand(2, *structures.shape[1:]), atol=1e-6)


@each_case()
def test_straight_through(case, rng):
    arrays = case.draw(rng, (3,), 0.4)
    inputs, grad = tensors(arrays), torch.tensor(rng.normal(size=arrays[0].shape))
    solution = case.build(*inputs).solve()
    best = [np.argmax(case.structure_scores([array[item] for array in arrays])) for item in range(3)]
    assert_allclose(case.build(*arrays).solve().straight_through(), case.parts[0][best], atol=1e-12)
    choices = [solution.straight_through()]
    if case.has_oracle:
        choices.append(solution.straight_through(sample=True, seed=3))
        drawn = case.indices_of(solution.distribution().sample(seed=3))
        assert_array_equal(choices[1].detach(), case.parts[0][drawn])
    for parts in choices:
        found, expected = (torch.autograd.grad(x, inputs, grad, retain_graph=True) for x in (parts, solution.marginals))
        torch.testing.assert_close(found, expected)


@each_case(lambda case: case.padding)
def test_padding_may_hold_anything(case, rng):
    batch = PaddedBatch(case, rng, gaps=False)
    items = batch.draw(rng)
    arrays, padding = batch.pad(items, np.nan), batch.marked_by("lengths")
    margins = [rng.random(item[0].shape) for item in items]
    factor, real = case.build(*arrays, **padding), ~np.isnan(arrays[0])
    best = case.build(-arrays[0], *arrays[1:], **padding).argmax()
    parts = factor.to_parts(best)
    assert_array_equal(factor.to_compact(np.where(real, parts, np.nan)), best)
    assert not parts[~real].any()

    unknown = rng.random(best.shape) < 0.5
    if not case.has_whole_parts:
        unknown |= best != 0
    gold = np.where(unknown, -100, best)
    gold[~batch.masks[0]] = 77
    losses = factor.loss(gold, margin=batch.pad_one(margins, fill=np.nan), reduction="none")
    for item, (own, margin) in enumerate(zip(items, margins, strict=True)):
        alone = case.build(*own)
        cropped = gold[item][tuple(map(slice, alone.argmax().shape))]
        assert_allclose(losses[item], alone.loss(cropped, margin=margin), atol=1e-9)
    assert losses[-1] == 0
    assert factor.is_valid(gold).all()
    best_or_junk = best.copy()
    best_or_junk[~batch.masks[0]] = -100
    assert_array_equal(factor.nearest(best_or_junk), best)


@each_case()
def test_empty_batch(case, rng):
    arrays = case.draw(rng, (0,))
    factor = case.build(*arrays)
    gold = factor.argmax()
    assert factor.loss(gold, allowed=True, margin=np.ones(arrays[0].shape)) == factor.loss(allowed=True) == 0
    assert factor.is_valid(gold).shape == (0,)
    assert factor.nearest(gold).shape == factor.to_compact(factor.to_parts(gold)).shape == gold.shape


@each_case()
def test_a_graphs_factor_converts_its_values(case, rng):
    arrays, graph = case.draw(rng, (2,)), sm.FactorGraph(batch_dims=1)
    graph.variable(2)
    u = graph.variable_from(arrays[0])
    factor = graph.add(case.build(u, *arrays[1:]))
    graph.solve_map()
    assert_allclose(factor.to_compact(u.value), case.build(*arrays).argmax(), atol=1e-8)
    assert_allclose(factor.to_parts(factor.to_compact(u.value)), u.value, atol=1e-8)
