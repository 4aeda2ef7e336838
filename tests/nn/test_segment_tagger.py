"""The semi-Markov layer against its factor, and BIO tags against segments that are written out."""

import numpy as np
import pytest
import torch
from torch.testing import assert_close

import sparsemap as sm
from sparsemap.nn import SegmentTagger, TagScheme

BIO = TagScheme(["O", "B-PER", "I-PER", "B-LOC", "I-LOC"])
BIOES = TagScheme({"0": "B-X", "1": "I-X", "2": "E-X", "3": "S-X", "4": "O"})
IO = TagScheme(["O", "I-X"])
U = -100


@pytest.mark.parametrize("transitions", [False, True])
def test_a_mask_with_gaps_equals_the_closed_items(transitions, rng):
    layer = SegmentTagger(3, transitions=transitions, temperature=0.6, margin=0.5).double()
    scores = torch.tensor(rng.normal(size=(3, 6, 3, 3)))
    mask = torch.tensor([[0, 1, 0, 1, 1, 1], [1, 1, 1, 1, 1, 1], [1, 0, 0, 1, 0, 0]]).bool()
    gold = BIO.to_segments([[U, 1, U, 2, 0, 3], [0, 3, 4, 4, 3, 0], [3, 77, U, 4, U, U]], mask)
    scores = scores.where(mask[..., None, None], np.nan).requires_grad_()
    losses, marginals = layer.loss(scores, gold, mask, "none"), layer.marginals(scores, mask)
    for item, real in enumerate(mask):
        alone = sm.Segments(scores[item, real], layer.transitions)
        assert_close(losses[item], alone.loss(gold[item, real], temperature=0.6, margin=0.5))
        assert_close(marginals[item, real], alone.solve(temperature=0.6).marginals)
        decoded = layer.decode(scores, mask)[item]
        expanded = [[label, int(i == start)] for start, end, label in decoded for i in range(start, end)]
        assert expanded == alone.argmax().tolist()
    assert not marginals[~mask].any()
    assert_close(layer(scores, tuple(gold.unbind(-1)), mask, "token_mean"), -losses.sum() / 12)
    losses.sum().backward()
    assert scores.grad.isfinite().all()


def test_lengths_equal_a_mask(rng):
    layer, scores = SegmentTagger(2), torch.tensor(rng.normal(size=(3, 4, 2, 2))).float()
    mask = torch.arange(4) < torch.tensor([4, 2, 0])[:, None]
    assert layer.decode(scores, lengths=[4, 2, 0]) == layer.decode(scores, mask)
    assert_close(layer.marginals(scores, lengths=[4, 2, 0]), layer.marginals(scores, mask))


def test_it_survives_the_meta_device():
    with torch.device("meta"):
        layer = SegmentTagger(4)
    assert 0 < torch.empty_like(layer.transitions, device="cpu").abs().max() <= 0.1
    layer.to_empty(device="cpu").reset_parameters()
    assert 0 < layer.transitions.abs().max() <= 0.1


@pytest.mark.parametrize(
    ("scheme", "tags", "labels", "starts"),
    [
        (BIO, [0, 0, 1, 2, 1, 3, 4], [0, 0, 1, 1, 1, 2, 2], [1, 1, 1, 0, 1, 1, 0]),
        (BIO, [2, 0, 2, 4], [1, 0, 1, 2], [1, 1, 1, 1]),
        (BIO, [U, 2, U, U, 0, U, 1], [U, 1, U, U, 0, U, 1], [1, 0, U, U, 1, 1, 1]),
        (BIOES, [0, 1, 2, 3, 4, 0, U, U, 2], [0, 0, 0, 0, 1, 0, U, U, 0], [1, 0, 0, 1, 1, 1, 0, U, 0]),
        (IO, [1, 1, 0, U, 1], [1, 1, 0, U, 1], [1, 0, 1, 1, U]),
    ],
)
def test_tags_become_segments(scheme, tags, labels, starts):
    assert scheme.to_segments(tags).T.tolist() == [labels, starts]


def test_segments_become_tags():
    assert BIO.to_tags([(0, 2, 0), (2, 5, 2), (5, 6, 1)]) == [0, 0, 3, 4, 4, 1]
    assert BIOES.to_tags([(0, 3, 0), (3, 4, 0), (4, 6, 1)]) == [0, 1, 2, 3, 4, 4]
    assert IO.to_tags([(0, 2, 1), (2, 3, 0)]) == [1, 1, 0]


def test_errors_name_the_cause():
    layer, scores = SegmentTagger(3), torch.zeros(1, 4, 2, 3)
    with pytest.raises(ValueError, match=r"item 0.*start at position 1.*over 2 wide"):
        layer.loss(scores, BIO.to_segments([[0, 1, 2, 2]]))
    with pytest.raises(ValueError, match="position 2 must have a label from 0 to 2"):
        layer.loss(scores, ([[0, 0, 3, 0]], [[1, 1, 1, 1]]))
    with pytest.raises(ValueError, match=r"gold must have shape \(1, 4, 2\)"):
        layer.loss(scores, [[0, 1, 2, 2]])
    with pytest.raises(ValueError, match=r"\(batch, positions, widths, 3\)"):
        layer.decode(scores[0])
    with pytest.raises(ValueError, match="tags must be from 0 to 4"):
        BIO.to_segments([5])
    for segments in ([(0, 1, 1), (3, 4, 1)], [(0, 2, 1), (1, 3, 1)], [(0, 0, 1)]):
        with pytest.raises(ValueError, match="cover the positions in order"):
            BIO.to_tags(segments)
    with pytest.raises(ValueError, match="give a tag as its index"):
        BIO.to_segments(["O"])
    with pytest.raises(TypeError, match="span_rules"):
        sm.nn.SequenceTagger(2, rules=["O", "I"])
    with pytest.raises(ValueError, match="no gaps"):
        sm.Segments(scores, mask=[1, 0, 1, 1]).solve()


def test_nearest_cuts_a_span_that_is_too_wide():
    gold = BIO.to_segments([0, 3, 4, 4, 4, 1])
    segments = sm.Segments(torch.zeros(6, 2, 3))
    assert not segments.is_valid(gold)
    assert segments.nearest(gold).T.tolist() == [[0, 2, 2, 2, 2, 1], [1, 1, 0, 1, 0, 1]]
