"""Tree attention, matching attention and the tagger, against Clarabel over enumerated structures."""

import itertools
import re

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose
from support.reference import Polytope, arcs_of, matchings, one_hot, solve_qp, trees
from torch.testing import assert_close

from sparsemap.nn import MatchingAttention, SequenceTagger, TagRules, TreeAttention, span_rules


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def randn(*shape):
    return torch.randn(*shape, dtype=torch.float64)


def mixture(scores, structures, temperature, extra_scores=None):
    """The marginals and the objective value."""
    vertices = np.array(structures).reshape(len(structures), -1)
    extra_scores = np.zeros(len(vertices)) if extra_scores is None else np.array(extra_scores)
    polytope = Polytope(np.arange(scores.numel()), vertices, extra_scores)
    marginals, value = solve_qp(scores.numpy().ravel(), [polytope], temperature=temperature)
    return marginals.reshape(scores.shape), value


@pytest.mark.parametrize(("projective", "single_root"), list(itertools.product([False, True], repeat=2)))
def test_tree_attention_reads_the_expected_head(projective, single_root):
    layer = TreeAttention(temperature=2.0, projective=projective, single_root=single_root)
    states, scores = randn(2, 4, 3), randn(2, 4, 4)
    attended, marginals = layer(states, [4, 3], scores=scores)
    for item, n in enumerate([4, 3]):
        expected, _ = mixture(scores[item, :n, :n], [arcs_of(tree) for tree in trees(n, projective, single_root)], 2.0)
        assert_allclose(marginals[item, :n, :n], expected, atol=1e-6)
        assert_allclose(attended[item, :n], expected @ states[item, :n].numpy(), atol=1e-5)
    assert_close(layer.factor(states, [4, 3], scores=scores).solve().marginals, marginals)


@pytest.mark.parametrize("partial", [False, True])
def test_matching_attention_reads_in_both_directions(partial):
    layer, left, right, scores = (
        MatchingAttention(temperature=0.5, partial=partial),
        randn(3, 2),
        randn(4, 5),
        randn(3, 4),
    )
    expected, _ = mixture(scores, [one_hot(columns, 4) for columns in matchings(3, 4, partial)], 0.5)
    from_right, from_left, marginals = layer(left, right, scores=scores)
    assert_allclose(marginals, expected, atol=1e-6)
    assert_allclose(from_right, expected @ right.numpy(), atol=1e-5)
    assert_allclose(from_left, expected.T @ left.numpy(), atol=1e-5)
    assert_close(layer.factor(left, right, scores=scores).solve().marginals, marginals)


@pytest.mark.parametrize("kind", [TreeAttention, MatchingAttention])
def test_padding_is_ignored_whatever_it_holds(kind):
    layer, sides = kind(3, 5).double(), 1 if kind is TreeAttention else 2
    mask = torch.tensor([[1, 0, 1, 1], [0, 0, 0, 0]])
    states = randn(sides, 2, 4, 3).masked_fill(mask[..., None] == 0, torch.nan).requires_grad_()
    *attended, marginals = layer(*states, mask=mask if sides == 1 else (mask, mask))
    for found, alone in zip(attended, layer(*states[:, 0, [0, 2, 3]]), strict=False):
        assert_close(found[0, [0, 2, 3]], alone)
        assert not found[mask == 0].any()
    (sum(each.square().sum() for each in attended) + marginals.square().sum()).backward()
    assert not states.grad[:, mask == 0].any()
    assert all(weights.grad.isfinite().all() for weights in layer.parameters())


@pytest.mark.parametrize("kind", [TreeAttention, MatchingAttention])
def test_gradients_pass_through_the_learned_scores(kind):
    layer = kind(3).double()
    states = [randn(2, 4, 3).requires_grad_() for _ in range(1 if kind is TreeAttention else 2)]
    assert torch.autograd.gradcheck(layer, states, fast_mode=True)


def test_lengths_may_differ_under_vmap():
    layer, states, lengths = TreeAttention(3).double(), randn(2, 4, 3), torch.tensor([4, 2])
    assert_close(torch.vmap(layer)(states, lengths), layer(states, lengths))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda x: TreeAttention(temperature=0), "temperature must be positive"),
        (lambda x: TreeAttention(score_dim=3), "score_dim needs embed_dim"),
        (lambda x: TreeAttention()(x), "pass `scores`"),
        (lambda x: TreeAttention(3)(x.long()), "floating point"),
        (lambda x: TreeAttention(5)(x), "5 features, not 3"),
        (lambda x: TreeAttention()(x, scores=x), r"scores must have shape \(2, 4, 4\)"),
        (lambda x: TreeAttention(3)(x, [4, 5]), "batch item 1: lengths .* from 0 to 4, not 5"),
        (lambda x: TreeAttention(3)(x, [4, 1.5]), "whole numbers"),
        (lambda x: TreeAttention(3)(x, mask=torch.full((2, 4), -torch.inf)), "True for real positions"),
        (lambda x: MatchingAttention(3)(x, x, torch.tensor([4, 4])), "tuple of two"),
        (lambda x: MatchingAttention(3)(x, x[:1]), "batch axes"),
        (lambda x: SequenceTagger(4).decode(x), r"\(positions, batch, 4\)"),
        (lambda x: SequenceTagger(3)(x, torch.zeros(4, 2)), r"tags must have shape \(2, 4\)"),
        (lambda x: SequenceTagger(3)(x, torch.zeros(2, 4), reduction="max"), "token_mean"),
        (lambda x: SequenceTagger(3, rules=TagRules(torch.ones(3, 3))), "must be booleans"),
        (lambda x: SequenceTagger(3, rules=span_rules("OBI"))(x, torch.full((2, 4), 2)), "forbid"),
        (lambda x: span_rules(["PER"]), "not 'PER'"),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises(ValueError, match=message):
        call(torch.zeros(2, 4, 3))


def random_tagger(*args, **options):
    tagger = SequenceTagger(*args, **options).double()
    for scores in tagger.parameters():
        torch.nn.init.normal_(scores)
    return tagger


def transition_score(tagger, tags):
    steps = sum(tagger.transitions[pair] for pair in itertools.pairwise(tags))
    return (tagger.start_transitions[tags[0]] + steps + tagger.end_transitions[tags[-1]]).item()


@pytest.mark.parametrize("bio", [False, True])
def test_tagger_equals_enumeration(bio):
    tagger = random_tagger(3, True, temperature=2.0, margin=0.5, rules=span_rules("OBI") if bio else None)
    emissions, gold = randn(1, 4, 3) + torch.tensor([0, 0, 1.0]), (1, 2, 0, 1)
    paths = [
        path
        for path in itertools.product(range(3), repeat=4)
        if not bio or (0, 2) not in itertools.pairwise((0, *path))
    ]
    vertices, extras = [one_hot(path, 3) for path in paths], [transition_score(tagger, path) for path in paths]
    totals = [(vertex * emissions.numpy()).sum() + extra for vertex, extra in zip(vertices, extras, strict=True)]
    assert tagger.decode(emissions) == [list(paths[np.argmax(totals)])]
    assert_allclose(tagger.marginals(emissions).detach(), mixture(emissions, vertices, 2.0, extras)[0], atol=1e-6)
    _, best = mixture(emissions + 0.5 * torch.tensor(1 - one_hot(gold, 3)), vertices, 2.0, extras)
    loss = best - (totals[paths.index(gold)] - 2.0 / 2 * len(gold))
    assert tagger.loss(emissions, torch.tensor([gold])).item() == pytest.approx(loss)
    assert tagger(emissions, torch.tensor([gold])).item() == pytest.approx(-loss)


def test_tagger_layouts_reductions_and_gaps():
    tagger = random_tagger(3, temperature=2.0, rules=span_rules("OBI"))
    mask = torch.tensor([[1, 1, 1, 1], [0, 1, 0, 1]], dtype=torch.uint8).T
    emissions = randn(4, 2, 3).masked_fill(mask[..., None] == 0, torch.nan)
    tags = torch.tensor([[1, 2, 0, 1], [-100, 1, -100, 2]]).T
    items = [(emissions[:, :1], tags[:, :1]), (emissions[1::2, 1:], tags[1::2, 1:])]
    alone = torch.stack([tagger(*item) for item in items])
    for reduction, expected in {
        "none": alone,
        "sum": alone.sum(),
        "mean": alone.mean(),
        "token_mean": alone.sum() / 6,
    }.items():
        assert_close(tagger(emissions, tags, mask, reduction), expected)
    assert tagger.decode(emissions, mask) == [tagger.decode(scores)[0] for scores, _ in items]
    assert tagger.decode(emissions, lengths=[4, 0]) == [tagger.decode(items[0][0])[0], []]
    assert_close(tagger.marginals(emissions, mask)[1::2, 1:], tagger.marginals(items[1][0]))
    tagger(emissions, tags, mask).backward()
    assert tagger.transitions.grad.isfinite().all() and tagger.transitions.grad[0, 2] == 0


@pytest.mark.parametrize("batch_first", [False, True])
def test_tagger_stands_in_for_pytorch_crf(batch_first):
    crf = pytest.importorskip("torchcrf").CRF(4, batch_first).double()
    tagger = SequenceTagger(4, batch_first).double()
    tagger.load_state_dict(crf.state_dict())
    emissions, mask = 0.1 * randn(3, 5, 4), torch.arange(5) < torch.tensor([[5], [1], [3]])
    if not batch_first:
        emissions, mask = emissions.transpose(0, 1), mask.T
    assert tagger.decode(emissions, mask) == crf.decode(emissions, mask)
    # For large scores both losses tend to the perceptron's, so their signs and reductions must agree.
    tags = emissions.argmin(-1)
    for reduction in ("none", "sum", "mean", "token_mean"):
        found, expected = (layer(1e6 * emissions, tags, mask, reduction) for layer in (tagger, crf))
        assert_close(found, expected, rtol=1e-3, atol=0)


@pytest.mark.parametrize(
    ("roles", "pattern"),
    [
        ("BI", "(O|BxIx*|ByIy*)*"),
        ("BIES", "(O|S.|BxIx*Ex|ByIy*Ey)*"),
        ("BILU", "(O|U.|BxIx*Lx|ByIy*Ly)*"),
        ("I", "(O|Ix|Iy)*"),
        ("IE", "(O|Ix*Ex|Iy*Ey)*"),
        ("BMES", "(O|S.|Bx(Mx)*Ex|By(My)*Ey)*"),
    ],
)
def test_span_rules_accept_exactly_the_well_formed_sequences(roles, pattern):
    labels = ["O", *(f"{role}-{kind}" for role in roles for kind in "xy")]
    transitions, start, end = (rule.numpy() for rule in span_rules(labels))
    well_formed = re.compile(re.sub(r"(I.)\*", r"(\1)*", pattern))
    for tags in itertools.product(range(len(labels)), repeat=3):
        allowed = start[tags[0]] and end[tags[-1]] and all(transitions[pair] for pair in itertools.pairwise(tags))
        assert allowed == bool(well_formed.fullmatch("".join(labels[tag].replace("-", "") for tag in tags)))


def test_span_rules_read_dicts():
    labels = ["O", "B-x", "I-x", "I-y"]
    pairs = list(enumerate(labels))[::-1]
    for table in (dict(pairs), {str(tag): label for tag, label in pairs}, {label: tag for tag, label in pairs}):
        assert span_rules(table).start.tolist() == [True, True, False, True]
        assert_close(tuple(span_rules(table)), tuple(span_rules(labels)))
    with pytest.raises(ValueError, match="each tag from 0 to 1 once"):
        span_rules({0: "O", 2: "B"})


@pytest.mark.parametrize(
    ("tags", "message"),
    [
        ([-100, 2, 3, 0], r"tag 2 \(I-x\) at position 1 may not come first"),
        ([0, 0, -100, 3], r"tag 3 \(E-x\) at position 3 may not follow tag 0 \(O\) at position 1"),
        ([0, 0, 1, -100], r"tag 1 \(B-x\) at position 2 may not come last"),
        ([0, 7, 0, 0], "position 1 must have one tag"),
    ],
)
def test_a_broken_rule_is_named(tags, message):
    tagger, tags = SequenceTagger(4, rules=span_rules(["O", "B-x", "I-x", "E-x"])), torch.tensor([[1, 2, 3, 0], tags]).T
    for loss in (tagger, torch.func.grad(tagger)):
        with pytest.raises(ValueError, match=f"batch item 1: .*{message}"):
            loss(torch.zeros(4, 2, 4), tags, tags >= 0)
