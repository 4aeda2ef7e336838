"""Every module of sparsemap.nn with its settings and inputs, for the tests of what they have in common."""

import copy

import pytest
import torch

import sparsemap as sm
from sparsemap import nn

# Multiples of 1/16, which half precision holds exactly.
X = torch.randint(-16, 16, (3, 4, 4), generator=torch.Generator().manual_seed(0)) / 16
CLASSES, LABELS, LENGTHS = X.argmin(1), X.flip(0) > 0.5, [4, 1, 3]
MASK, ALPHAS = torch.tensor([True, True, True, False]), torch.tensor([1.25, 1.5, 1.75]).view(3, 1, 1)
FY = {"ignore_index": 3, "reduction": "none", "label_smoothing": 0.25}
HINGE = {"dim": 1, "reduction": "sum"}

# Each module comes with the function that it wraps, its settings, and the other arguments of a call.
FORMS = {
    nn.Sparsemax: (sm.sparsemax, {"dim": 1, "k": 2}, ()),
    nn.Entmax15: (sm.entmax15, {"dim": 1}, ()),
    nn.Entmax: (sm.entmax, {"alpha": ALPHAS, "dim": 1}, ()),
    nn.AdaptiveEntmax: (sm.entmax, {"alpha": ALPHAS, "dim": 1}, ()),
    nn.Fusedmax: (sm.fusedmax, {"penalty": 0.1, "dim": 1}, ()),
    nn.Oscarmax: (sm.oscarmax, {"penalty": 0.1, "dim": 1}, ()),
    nn.Sparsegen: (sm.sparsegen, {"transform": torch.nn.PReLU(), "lam": -1, "dim": 1}, ()),
    nn.SparsegenLin: (sm.sparsegen_lin, {"lam": -1, "dim": 1}, ()),
    nn.Sparsehourglass: (sm.sparsehourglass, {"q": 0.5, "dim": 1}, ()),
    nn.SoftRank: (sm.soft_rank, {"temperature": 0.5, "dim": 1}, ()),
    nn.SoftSort: (sm.soft_sort, {"temperature": 2.0, "dim": 1}, ()),
    nn.SoftTopK: (sm.soft_topk, {"k": 2, "temperature": 0.5, "dim": 1}, ()),
    nn.ConstrainedSoftmax: (sm.constrained_softmax, {"dim": 1}, (0.375,)),
    nn.ConstrainedSparsemax: (sm.constrained_sparsemax, {"dim": 1}, (0.375,)),
    nn.EntmaxLoss: (sm.entmax_loss, {"alpha": 1.25, **FY}, (CLASSES,)),
    nn.SparsemaxLoss: (sm.sparsemax_loss, FY, (CLASSES,)),
    nn.Entmax15Loss: (sm.entmax15_loss, FY, (CLASSES,)),
    nn.SparsemaxHingeLoss: (sm.sparsemax_hinge_loss, HINGE, (LABELS,)),
    nn.SparsegenLinHingeLoss: (sm.sparsegen_lin_hinge_loss, {"lam": -1, **HINGE}, (LABELS,)),
    nn.SparsehourglassHingeLoss: (sm.sparsehourglass_hinge_loss, {"q": 0.5, **HINGE}, (LABELS,)),
}
# Each module comes with its settings, and a function from the input to the arguments of a call.
MODULES = {
    **{kind: (settings, lambda x, rest=rest: (x, *rest)) for kind, (_, settings, rest) in FORMS.items()},
    nn.TreeAttention: ({"embed_dim": 4, "temperature": 2.0}, lambda x: (x, LENGTHS)),
    nn.MatchingAttention: ({"embed_dim": 4, "partial": True}, lambda x: (x, x.flip(0), (LENGTHS, None))),
    nn.SequenceTagger: ({"num_tags": 4, "rules": nn.span_rules("OBIS")}, lambda x: (x, CLASSES % 2)),
    nn.SegmentTagger: ({"num_labels": 2}, lambda x: (x.unflatten(-1, (2, 2)), (CLASSES % 2, CLASSES * 0 + 1))),
    nn.ContinuousAttention: ({"centres": 3}, lambda x: (x, x[:, 0, 0].sigmoid(), x[:, 0, 1].exp() / 50, LENGTHS)),
    nn.EntmaxMultiheadAttention: (
        {"embed_dim": 4, "num_heads": 2, "add_bias_kv": True},
        lambda x: (x, x, x, ~MASK[1:].expand(4, 3)),
    ),
}
every_module = pytest.mark.parametrize("kind", MODULES, ids=lambda kind: kind.__name__)


def build(kind, seed=0):
    torch.manual_seed(seed)
    return kind(**copy.deepcopy(MODULES[kind][0]))


def output(module, x=X):
    result = module(*MODULES[type(module)][1](x))
    return result[0] if isinstance(result, tuple) else result
