"""A labelled SpanTree with a null label, against the enumeration of its binary trees."""

import pickle

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal
from support.reference import Polytope, label_charts, solve_qp

import sparsemap as sm

N, K, NULL = 4, 2, 1
BINARY = np.array(label_charts(N, K))
PARTS = (BINARY[..., None] == np.arange(K)).reshape(len(BINARY), -1).astype(float)
BRACKETS = np.where(BINARY == NULL, -1, BINARY)


def build(scores, *lengths, **padding):
    return sm.SpanTree(scores, *lengths, labelled=True, null_label=NULL, **padding)


def best_among(scores, chosen):
    return solve_qp(scores.ravel(), [Polytope(np.arange(scores.size), PARTS[chosen], np.zeros(chosen.sum()))])


@pytest.mark.parametrize("hidden", [0, 0.3])
def test_gold_stands_for_all_its_binarisations(hidden, rng):
    for pick in rng.integers(len(BINARY), size=6):
        scores = rng.normal(size=(N, N, K))
        gold = np.where(rng.random((N, N)) < hidden, -100, BRACKETS[pick])
        agrees = ((gold == BRACKETS) | (gold == -100)).all((1, 2))
        (free, best), (bound, value) = best_among(scores, np.ones(len(BINARY), bool)), best_among(scores, agrees)
        inputs = torch.tensor(scores, requires_grad=True)
        loss = build(inputs).loss(gold)
        assert_allclose(loss.item(), best - value, atol=1e-7)
        assert_allclose(torch.autograd.grad(loss, inputs)[0].ravel(), free - bound, atol=1e-5)


def test_the_margin_is_on_what_no_binarisation_has(rng):
    scores, gold = rng.normal(size=(N, N, K)), np.full((N, N), -1)
    gold[0, 3] = gold[1, 2] = 0
    agrees = (gold == BRACKETS).all((1, 2))
    costed = scores + 0.7 * ~PARTS[agrees].any(0).reshape(scores.shape)
    expected = best_among(costed, np.ones(len(BINARY), bool))[1] - best_among(scores, agrees)[1]
    assert_allclose(build(scores).loss(gold, margin=0.7), expected, atol=1e-7)


@pytest.mark.parametrize("rounded", [False, True])
def test_topk_lists_each_bracketing_once_with_its_best_binarisation(rounded, rng):
    scores = rng.normal(size=(N, N, K)).round(0 if rounded else 15)
    best = {}
    for chart, total in zip(BRACKETS, PARTS @ scores.ravel(), strict=True):
        best[chart.tobytes()] = max(total, best.get(chart.tobytes(), -np.inf))
    charts, totals = build(scores).topk(len(best) + 1)
    assert_allclose(totals, [*sorted(best.values(), reverse=True), -np.inf], atol=1e-12)
    assert_allclose([best.pop(chart.tobytes()) for chart in charts[:-1]], totals[:-1], atol=1e-12)
    assert_array_equal(charts[0], build(scores).argmax())


def test_gold_is_valid_exactly_when_no_spans_cross(rng):
    charts = np.triu(1 * (rng.random((60, 6, 6)) < 0.15)) - 1
    factor = build(rng.normal(size=(60, 6, 6, K)))
    spans = [np.argwhere(chart == 0).tolist() for chart in charts]
    expected = [not any(a < c <= b < d for a, b in own for c, d in own) for own in spans]
    assert factor.is_valid(charts).tolist() == expected
    nearest = factor.nearest(charts)
    assert factor.is_valid(nearest).all() and (nearest <= charts).all()
    assert_array_equal(nearest[expected], charts[expected])
    assert_array_equal(factor.to_parts(charts)[..., 0], charts == 0)
    with pytest.raises(ValueError, match=rf"item {expected.index(False)}: .*span \[\d, \d\] crosses another"):
        factor.loss(charts)


def test_padding_is_ignored_whatever_gold_holds_there(rng):
    scores, gold = rng.normal(size=(N, N, K)), BRACKETS[77]
    real = np.array([True, False, True, True, False, True])
    padded, junk = np.full((6, 6, K), np.nan), np.zeros((6, 6), int)
    padded[np.ix_(real, real)], junk[np.ix_(real, real)] = scores, gold
    expected = build(scores).loss(gold, margin=1)
    assert_allclose(pickle.loads(pickle.dumps(build(padded, mask=real))).loss(junk, margin=1), expected)
    graph = sm.FactorGraph()
    u = graph.variable_from(padded, mask=~np.isnan(padded))
    factor = graph.add(build(u))
    graph.add(sm.Budget(u[..., 0].reshape(-1), 2 * N))  # It cannot bind.
    assert_allclose(graph.loss({u: junk}, margin=1), expected, atol=1e-7)
    graph.solve_map()
    assert_array_equal(factor.to_compact(u.value)[np.ix_(real, real)], build(scores).argmax())


def test_errors_name_the_cause():
    scores, flat = np.zeros((N, N, K)), np.full((N, N), -1)
    with pytest.raises(ValueError, match="pass null_label"):
        sm.SpanTree(scores, labelled=True).loss(flat)
    flat[1, 2] = 5
    with pytest.raises(ValueError, match=r"label of span \[1, 2\] must be from 0 to 1"):
        sm.SpanTree(scores, labelled=True).loss(flat)
    with pytest.raises(ValueError, match=r"scores\[1, 2, 0\] is out of range"):
        build(scores).loss(flat)
    with pytest.raises(ValueError, match="pass labelled=True"):
        sm.SpanTree(scores)
    with pytest.raises(ValueError, match="null_label needs labelled=True"):
        sm.SpanTree(scores[..., 0], null_label=0)
    for bad in (-1, 2, 0.0, True):
        with pytest.raises(ValueError, match="null_label must be a label from 0 to 1"):
            sm.SpanTree(scores, labelled=True, null_label=bad)


@pytest.mark.parametrize("null_label", [None, 0])
def test_one_label_is_the_plain_tree(null_label, rng):
    scores = rng.normal(size=(2, 5, 5))
    factor = sm.SpanTree(scores[..., None], [5, 3], labelled=True, null_label=null_label)
    assert_allclose(factor.solve().marginals[..., 0], sm.SpanTree(scores, [5, 3]).solve().marginals, atol=1e-9)
    assert factor.is_valid(factor.argmax()).all()
