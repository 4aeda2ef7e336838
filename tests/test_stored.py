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
        torch.testing.assert_close(dict(module.state_dict()), dict(state))
