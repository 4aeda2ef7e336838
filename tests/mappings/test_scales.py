"""Mappings and losses on rows that mix fills, bonuses and shifts, and losses on bad targets."""

import itertools
from fractions import Fraction

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal
from support.mapping_cases import HINGES, LOSSES, MAPPINGS, each
from support.mapping_reference import entmax, fusedmax

import sparsemap as sm

both_routes = pytest.mark.usefixtures("route")
both_precisions = pytest.mark.parametrize("dtype", [np.float32, np.float64])


def exact_shift(dtype):
    """A huge shift that this dtype can still add to multiples of 1/64 without rounding."""
    return 2.0**40 if dtype == np.float64 else 2.0**16


def loss_and_gradient(loss, scores, *arguments, **options):
    scores = torch.tensor(scores, requires_grad=True)
    value = loss(scores, *arguments, **options)
    return value.detach().numpy(), torch.autograd.grad(value.sum(), scores)[0].numpy()


@both_routes
@both_precisions
@each("mapping", {name: case for name, case in MAPPINGS.items() if name != "sparsehourglass"})
def test_only_the_best_level_of_scores_matters(rng, mapping, dtype):
    """Scores far below the best all get their least probability, so -100 stands for any of them."""
    small, lower = rng.integers(-32, 32, size=(8, 40)) / 64, rng.random((8, 40)) < 0.6
    fills = rng.choice([-1e6, -1e9, -1e30, np.finfo(dtype).min / 2], size=small.shape)
    expected = mapping(np.where(lower, -100, small))
    for shift in (0, exact_shift(dtype), -exact_shift(dtype)):
        scores = np.where(lower, fills + small + min(shift, 0), small + shift).astype(dtype)
        assert_allclose(mapping(torch.tensor(scores)), expected, atol=1e-6)


@both_routes
@pytest.mark.parametrize("temperature", [2.0**-30, 2.0**30])
def test_a_shift_at_any_temperature(rng, temperature):
    small = rng.integers(-32, 32, size=9) / 64
    scores = np.append((small + 2.0**40) * temperature, [0, -1e30, np.finfo(float).min])
    assert_allclose(sm.sparsegen_lin(torch.tensor(scores), 1 - temperature), [*entmax(small, 2), 0, 0, 0], atol=1e-12)


@both_routes
@both_precisions
def test_a_bonus_and_a_fill_cancel_in_the_sum_of_sparsehourglass(dtype):
    shift = exact_shift(dtype)
    scores = np.array([shift + 19 / 64, shift + 1 / 64, shift, -3 * shift, 3 / 64], dtype)
    expected = entmax(np.array([19, 1, 0]) / 64 * 6 / (23 / 64 + 5), 2)
    assert_allclose(sm.sparsehourglass(torch.tensor(scores)), [*expected, 0, 0], atol=1e-6)


def test_the_lowest_score_still_separates_two_of_the_highest():
    largest = np.finfo(float).max
    expected = fusedmax(np.array([0.0, -9, 0, 0]), 0.1)
    assert_allclose(sm.fusedmax(np.array([1, -1, 1, 1]) * largest, 0.1), expected, atol=1e-7)


def exact_hinge(scores, gold, margin):
    scores, total, gradient = [Fraction(float(x)) for x in scores], 0, np.zeros(len(scores))
    for i, j in itertools.product(np.flatnonzero(gold), range(len(scores))):
        excess = scores[j] - scores[i] + (0 if gold[j] else Fraction(margin) / int(gold.sum()))
        if excess > 0:
            total += excess
            gradient[[i, j]] += -1, 1
    return float(total), gradient


@both_routes
@both_precisions
@pytest.mark.parametrize(("n", "n_gold"), [(7, 4), (300, 280)])
@pytest.mark.parametrize("level", [0, 1e13, -1e30])
@pytest.mark.parametrize("margin", [1.0, 2.0**40])
def test_hinges_keep_small_differences_beside_large_ones(rng, dtype, n, n_gold, level, margin):
    gold, scores = np.arange(n) < n_gold, rng.integers(-64, 64, size=n) / 64 + exact_shift(dtype)
    scores[-2:] += level
    if level < 0:
        scores[~gold] = level  # This leaves only the differences between gold labels.
    total, gradient = exact_hinge(scores := scores.astype(dtype), gold, margin)
    found = loss_and_gradient(sm.sparsegen_lin_hinge_loss, scores, gold, 1 - margin)
    assert_allclose(found[0] * margin, total, rtol=1e-5)
    assert_array_equal(found[1] * margin, gradient)


@both_routes
@both_precisions
def test_a_fill_leaves_the_hourglass_hinge_between_gold_labels(dtype):
    scores = np.array([0.25, 0.75, -1e30], dtype)
    assert_allclose(sm.sparsehourglass_hinge_loss(torch.tensor(scores), [1, 1, 0]), 0.5)


@both_routes
@both_precisions
@each("loss", LOSSES)
def test_smoothing_over_several_of_the_largest_fills(loss, dtype):
    scores = np.array([0] * 20 + [np.finfo(dtype).min] * 20, dtype)
    assert_allclose(loss(torch.tensor(scores), 0, label_smoothing=0.25), np.finfo(dtype).max / 8, rtol=1e-5)


@both_routes
@both_precisions
@each("loss", LOSSES)
def test_a_gap_that_overflows_costs_nothing_without_target_mass(loss, dtype):
    scores = torch.tensor(np.array([1, 1, -1], dtype) * np.finfo(dtype).max)
    assert_allclose(loss(scores, [0.5, 0.5, 0]), 0, atol=1e-6)


BAD_TARGETS = {
    **{f"{name} {bad}": (loss, bad) for name, loss in LOSSES.items() for bad in (-1, -1e-3, np.nan)},
    "smoothed": (lambda *arrays, **options: sm.sparsemax_loss(*arrays, label_smoothing=0.5, **options), -1e-3),
    **{f"{name} hinge": (loss, np.nan) for name, loss in HINGES.items()},
}


@each("case", BAD_TARGETS)
def test_bad_targets(rng, case, monkeypatch):
    (loss, bad), scores, target = case, rng.normal(size=(2, 4)), np.eye(2, 4)
    mask, good = np.arange(4) != 2, loss(scores, target, reduction="none")
    hidden = loss(scores, target, mask=mask)
    target[1, 2] = bad
    for convert in (np.array, torch.tensor, lambda x: torch.tensor(x, dtype=torch.float32)):
        with pytest.raises(ValueError, match=rf"target\[1, 2\] is {bad:g}, but"):
            loss(convert(scores), convert(target))
        assert_allclose(loss(convert(scores), target, mask=mask), hidden, atol=1e-5)
    mapped = torch.vmap(lambda y: loss(torch.tensor(scores), y, reduction="none"))(torch.tensor(target)[None])
    assert_allclose(mapped, [[good[0], np.nan]])
    monkeypatch.setattr("sparsemap._backends.torch_rows.on_host", lambda tensor: False)
    losses, gradient = loss_and_gradient(loss, scores, target, reduction="none")
    assert_allclose(losses, [good[0], np.nan])
    assert np.isnan(gradient).any(1).tolist() == [False, True]
    assert_allclose(loss(torch.tensor(scores), target, mask=mask), hidden)


@both_routes
@each("loss", LOSSES)
def test_a_target_that_was_rounded_below_zero(rng, loss):
    scores = torch.tensor(rng.normal(size=3))
    assert_allclose(loss(scores, [0.5, 0.5, -1e-8]), loss(scores, [0.5, 0.5, 0]), atol=1e-6)


@pytest.mark.parametrize(
    "call",
    [
        sm.sparsemax,
        lambda masked: sm.sparsemax(masked.data, mask=masked > 0),
        lambda masked: sm.entmax(masked.data, 1 + masked[:, :1]),
        lambda masked: sm.constrained_softmax(torch.eye(2), masked),
        lambda masked: sm.sparsegen(masked.data, lambda _: masked),
        lambda masked: sm.sparsemax_loss(masked.data, masked),
        lambda masked: sm.sparsemax_hinge_loss(masked.data, masked),
        lambda masked: sm.nn.SequenceTagger(2)(torch.zeros(2, 2, 2), masked),
    ],
)
def test_masked_arrays_are_refused(call):
    with pytest.raises(ValueError, match="masked array"):
        call(np.ma.masked_equal(np.eye(2), 0))
