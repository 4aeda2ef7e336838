"""What users stored with a release still opens. The files in stored/ never change; a new format adds its own."""

import pickle
from pathlib import Path

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose
from support.cases import CASES, labelled_tree, sequence, tree
from support.reference import Polytope, solve_qp

from sparsemap import nn

STORED = Path(__file__).parent
MODULES = {
    "tree": lambda: nn.TreeAttention(4),
    "matching": lambda: nn.MatchingAttention(4),
    "tagger": lambda: nn.SequenceTagger(3),
    "multihead": lambda: nn.EntmaxMultiheadAttention(4, 2),
    "adaptive": lambda: nn.AdaptiveEntmax(),
    "continuous": lambda: nn.ContinuousAttention(3),
}


@pytest.mark.parametrize("path", sorted(STORED.glob("factors-*.pickle")), ids=lambda path: path.name)
def test_factors_and_graphs(path):
    stored = pickle.loads(path.read_bytes())
    for name, (arrays, factor) in stored["cases"].items():
        case = next(case for case in [*CASES, tree(3, False, False, "unpacked")] if case.name == name)
        expected, _ = solve_qp(arrays[0].ravel(), [case.polytope(arrays)])
        assert_allclose(factor.solve().marginals.ravel(), expected, atol=1e-6)
        assert factor.loss(case.compact[0]) >= 0
    # Custom([2, 0.5, -3], np.sign), whose polytope is a cube; Xor([1, 0.5, 9], lengths=2); a graph of that Xor.
    assert_allclose(stored["custom"].solve().marginals, [1, 0.5, -1])
    for padded in (stored["padded"], stored["graph"]):
        assert_allclose(padded.solve().marginals, np.array([0.75, 0.25, 0]))


@pytest.fixture(params=["as stored", "stored again"])
def spellings(request):
    """What version 0.1.0 built from packed=False, and from flat transitions and weights."""
    stored = pickle.loads((STORED / "lpsmap-spellings-1.pickle").read_bytes())
    return stored if request.param == "as stored" else pickle.loads(pickle.dumps(stored))


@pytest.mark.parametrize(
    ("name", "index", "case"),
    [("tree", 0, tree(4, False, False, "unpacked")), ("labelled", 1, labelled_tree(3, 2, True, "unpacked"))],
)
def test_unpacked_trees_keep_their_layout(spellings, name, index, case):
    factor, scores = spellings[name], spellings["arrays"][index]
    expected, _ = solve_qp(scores.ravel(), [case.polytope([scores])])
    assert_allclose(factor.solve().marginals.ravel(), expected, atol=1e-6)
    totals = case.structure_scores([scores])
    ranked = np.array(case.compact)[np.argsort(-totals)]
    assert_allclose(factor.argmax(), ranked[0])
    assert_allclose(factor.topk(3)[0], ranked[:3])
    assert_allclose(factor.loss(ranked[-1], temperature=0), np.ptp(totals))
    heads = ranked[0].reshape(len(scores), -1)[:, 0]
    assert set(factor.to_networkx().edges) == {(head, word) for word, head in enumerate(heads, 1)}


def test_a_graph_keeps_its_unpacked_tree(spellings):
    (graph, u), scores, case = spellings["tree_graph"], spellings["arrays"][0], tree(4, False, True, "unpacked")
    expected, value = solve_qp(scores.ravel(), [case.polytope([scores])])  # its budget only repeats the single root
    assert_allclose(u.value.ravel(), expected, atol=1e-6)
    assert_allclose(graph.solve().marginals.ravel(), expected, atol=1e-6)
    assert_allclose(graph.loss({u: case.compact[5]}), value - case.structure_scores([scores])[5] + 4 / 2)


def test_a_graph_keeps_its_flat_transitions_and_weights(spellings):
    tags, steps, weights = spellings["arrays"][2:]
    chain = sequence(3, 2, shared=False)
    states = chain.parts[0].argmax(-1)
    totals = steps.reshape(2, 2, 2)[[0, 1], states[:, :-1], states[:, 1:]].sum(1)
    bits = np.array([[0, 0], [0, 1], [1, 0], [1, 1]])
    pairs = [Polytope(np.array([i, i + 2]), bits, weight * bits.prod(1)) for i, weight in enumerate(weights)]
    expected, _ = solve_qp(tags.ravel(), [Polytope(np.arange(6), chain.vertices, totals), *pairs])
    assert_allclose(spellings["flat_graph"].solve().marginals.ravel(), expected, atol=1e-6)


@pytest.mark.parametrize("path", sorted(STORED.glob("modules-*.pt")), ids=lambda path: path.name)
def test_state_dicts(path):
    for name, state in torch.load(path, weights_only=True).items():
        module = MODULES[name]()
        module.load_state_dict(state)
        loaded = module.state_dict()
        assert list(loaded) == list(state)
        for key, stored in state.items():
            torch.testing.assert_close(loaded[key], stored.flatten() if key == "entmax.alpha_logit" else stored)


@pytest.fixture
def layers():
    """Whole modules, and what each gave for the stored input `x`."""
    return pickle.loads((STORED / "layers-1.pickle").read_bytes())


def test_pickled_layers_give_what_they_gave(layers):
    x, modules, outputs = layers["x"], layers["modules"], layers["outputs"]
    for opened in (modules, pickle.loads(pickle.dumps(modules))):
        assert opened["tagger"].decode(x) == outputs["tagger"]
        torch.testing.assert_close(opened["multihead"](x, x, x)[0], outputs["multihead"])
        for name in ("adaptive", "fixed"):
            torch.testing.assert_close(opened[name](x), outputs[name])
        with torch.no_grad():
            torch.testing.assert_close(opened["encoder"].eval()(x), outputs["encoder"])


def test_pickled_layers_can_be_emptied_and_reloaded(layers):
    x, modules, outputs = layers["x"], layers["modules"], layers["outputs"]
    for module in modules.values():
        state = {key: value.clone() for key, value in module.state_dict().items()}
        module.to("meta").to_empty(device="cpu").load_state_dict(state)
    assert modules["tagger"].decode(x) == outputs["tagger"]
    for name in ("adaptive", "fixed"):
        modules[name].reset_parameters()
        torch.testing.assert_close(modules[name](x), outputs[name])


def test_alphas_move_between_old_layers_and_new_ones(layers):
    x, old = layers["x"], layers["modules"]
    attention, adaptive = nn.EntmaxMultiheadAttention(4, 2), nn.AdaptiveEntmax(torch.full((3, 1, 1), 1.5))
    for name, new in (("multihead", attention), ("adaptive", adaptive)):
        new.load_state_dict(old[name].state_dict())
        old[name].load_state_dict(new.state_dict())
        torch.testing.assert_close(new.alpha, old[name].alpha)
    torch.testing.assert_close(attention(x, x, x)[0], layers["outputs"]["multihead"])
    torch.testing.assert_close(adaptive(x), layers["outputs"]["adaptive"])
