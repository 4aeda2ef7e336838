"""What users stored with a release still opens. The files in stored/ never change; a new format adds its own."""

import pickle
from pathlib import Path

import numpy as np
import pytest
import torch
from cases import CASES
from numpy.testing import assert_allclose
from reference import solve_qp

from sparsemap import nn

STORED = Path(__file__).parent / "stored"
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
        case = next(case for case in CASES if case.name == name)
        expected, _ = solve_qp(arrays[0].ravel(), [case.polytope(arrays)])
        assert_allclose(factor.solve().marginals.ravel(), expected, atol=1e-6)
        assert factor.loss(case.compact[0]) >= 0
    # Custom([2, 0.5, -3], np.sign), whose polytope is a cube; Xor([1, 0.5, 9], lengths=2); a graph of that Xor.
    assert_allclose(stored["custom"].solve().marginals, [1, 0.5, -1])
    for padded in (stored["padded"], stored["graph"]):
        assert_allclose(padded.solve().marginals, np.array([0.75, 0.25, 0]))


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
