"""The layers' unknown tags, costs and tolerance, against the factors that they build."""

import pickle

import numpy as np
import pytest
import torch
from support.annotations import reference_loss
from support.cases import sequence
from torch.testing import assert_close

from sparsemap.nn import MatchingAttention, SegmentTagger, SequenceTagger, TreeAttention, span_rules

COSTS = np.array([[0, 1.0, 2.0], [0.5, 0, 3.0], [4.0, 0.2, 0]])


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def randomised(layer):
    for scores in layer.double().parameters():
        torch.nn.init.normal_(scores)
    return layer


def expected_loss(tagger, emissions, gold, allowed, margin):
    learned = (tagger.start_transitions, tagger.end_transitions, tagger.transitions[None])
    arrays = [array.detach().numpy() for array in (emissions, *learned)]
    return reference_loss(sequence(4, 3, shared=True), arrays, gold, allowed, margin, tagger.temperature)[0]


@pytest.mark.parametrize("margin", [0.5, [1.0, 3.0, 0.5], torch.tensor(COSTS)])
@pytest.mark.parametrize("gold", [[1, 2, 0, 1], [1, -100, -100, 2]])
def test_unknown_tags_and_costs(margin, gold):
    tagger, emissions, gold = (
        randomised(SequenceTagger(3, temperature=2.0, margin=margin)),
        torch.randn(4, 1, 3),
        np.array(gold),
    )
    costs = np.broadcast_to(np.reshape(np.asarray(margin), (3, -1) if np.ndim(margin) else ()), (3, 3))[gold.clip(0)]
    expected = expected_loss(tagger, emissions[:, 0].double(), gold, None, costs)
    for layer in (tagger, pickle.loads(pickle.dumps(tagger))):
        assert layer.loss(emissions.double(), gold[:, None]).item() == pytest.approx(expected)
    assert set(tagger.state_dict()) == {"transitions", "start_transitions", "end_transitions"}


def test_an_unknown_tag_stays_in_the_chain():
    tagger, emissions = SequenceTagger(3, True, rules=span_rules("OBI")), torch.randn(1, 3, 3)
    tags = torch.tensor([[0, -100, 2]])
    assert_close(tagger(emissions, tags), tagger(emissions, torch.tensor([[0, 1, 2]])))  # Only B can stand between.
    with pytest.raises(ValueError, match=r"position 2 may not follow tag 0 \(O\) at position 0"):
        tagger(emissions, tags, tags >= 0)
    with pytest.raises(ValueError, match=r"position 2 may not follow tag 0 \(O\) at position 1"):
        tagger(emissions, torch.tensor([[-100, 0, 2]]))


def test_ambiguous_tags_cost_the_least_of_their_classes():
    tagger, emissions = randomised(SequenceTagger(3, margin=COSTS)), torch.randn(4, 1, 3).double()
    allowed = np.array([[1, 1, 0], [0, 1, 1], [0, 0, 1], [1, 1, 1]], bool)
    costs = np.array([COSTS[row].min(0) for row in allowed])
    expected = expected_loss(tagger, emissions[:, 0], None, allowed, costs)
    for tags in (None, torch.tensor([[-100], [-100], [2], [-100]])):
        assert tagger.loss(emissions, tags, allowed=allowed[:, None]).item() == pytest.approx(expected)


def test_segments_take_unknown_entries_costs_and_allowed_parts():
    layer, scores = randomised(SegmentTagger(3, margin=COSTS)), torch.randn(1, 5, 2, 3).double()
    mask, gold = torch.tensor([[1, 0, 1, 1, 1]]).bool(), torch.tensor([[[2, 1], [9, 9], [2, 0], [-100, 1], [1, -100]]])
    allowed = torch.ones(1, 5, 2, 3, dtype=torch.bool)
    allowed[0, 3, :, 0] = False
    margin = np.array([COSTS[2], COSTS[2], COSTS[1:].min(0), COSTS[1]])
    expected = layer.factor(scores, mask).loss(
        gold[:, mask[0]][:, [0, 1, 2, 3, 3]], allowed=allowed[:, [0, 2, 3, 4, 1]], margin=margin[[0, 1, 2, 3, 3], None]
    )
    assert_close(layer.loss(scores, gold, mask, allowed=allowed), expected)


@pytest.mark.parametrize("margin", [[1.0, 2.0], -COSTS, np.ones((3, 3, 3))])
def test_bad_costs_are_refused(margin):
    with pytest.raises(ValueError, match="margin must be"):
        SequenceTagger(3, margin=margin)


def test_layers_pass_on_tol():
    states, tags = 0.05 * torch.randn(1, 12, 5).double(), torch.randint(5, (1, 12))
    tree, links = TreeAttention(5, projective=True, tol=0.3).double(), MatchingAttention(5, tol=0.3).double()
    tagger = SequenceTagger(5, True, tol=0.3).double()
    other = 2 * torch.randn(1, 12, 5).double()
    for found, factor in (
        (tree(states)[1], tree.factor(states)),
        (links(other, other)[2], links.factor(other, other)),
        (tagger.marginals(states), tagger.factor(states)),
    ):
        assert_close(found, factor.solve(tol=0.3).marginals)
        assert not torch.allclose(found, factor.solve().marginals)
    assert_close(tagger.loss(states, tags), tagger.factor(states).loss(tags, tol=0.3))
    assert "tol=0.3" in repr(tree) and "tol" not in repr(TreeAttention(5))
    with pytest.raises(ValueError, match="tol must be"):
        SequenceTagger(5, tol=-1)
