"""What every module must do: be copied, saved and loaded, and work in low precision."""

import copy
import io
import pickle
import subprocess
import sys

import pytest
import torch
from torch.testing import assert_close

import sparsemap as sm
from sparsemap import nn

# Multiples of 1/16, which half precision holds exactly.
X = torch.randint(-16, 16, (3, 4, 4), generator=torch.Generator().manual_seed(0)) / 16
CLASSES, LABELS, LENGTHS = X.argmin(1), X.flip(0) > 0.5, [4, 1, 3]
MASK, ALPHAS = torch.tensor([True, True, True, False]), torch.tensor([1.25, 1.5, 1.75]).view(3, 1, 1)
FY = {"ignore_index": 3, "reduction": "none", "label_smoothing": 0.25}
HINGE = {"dim": 1, "reduction": "sum"}

# For each: its function, the settings and the call's other arguments.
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
    nn.ConstrainedSoftmax: (sm.constrained_softmax, {"dim": 1}, (0.375,)),
    nn.ConstrainedSparsemax: (sm.constrained_sparsemax, {"dim": 1}, (0.375,)),
    nn.EntmaxLoss: (sm.entmax_loss, {"alpha": 1.25, **FY}, (CLASSES,)),
    nn.SparsemaxLoss: (sm.sparsemax_loss, FY, (CLASSES,)),
    nn.Entmax15Loss: (sm.entmax15_loss, FY, (CLASSES,)),
    nn.SparsemaxHingeLoss: (sm.sparsemax_hinge_loss, HINGE, (LABELS,)),
    nn.SparsegenLinHingeLoss: (sm.sparsegen_lin_hinge_loss, {"lam": -1, **HINGE}, (LABELS,)),
    nn.SparsehourglassHingeLoss: (sm.sparsehourglass_hinge_loss, {"q": 0.5, **HINGE}, (LABELS,)),
}
# For each: the settings, and the call's arguments given the input.
MODULES = {
    **{kind: (settings, lambda x, rest=rest: (x, *rest)) for kind, (_, settings, rest) in FORMS.items()},
    nn.TreeAttention: ({"embed_dim": 4, "temperature": 2.0}, lambda x: (x, LENGTHS)),
    nn.MatchingAttention: ({"embed_dim": 4, "partial": True}, lambda x: (x, x.flip(0), (LENGTHS, None))),
    nn.SequenceTagger: ({"num_tags": 4, "rules": nn.span_rules("OBIS")}, lambda x: (x, CLASSES % 2)),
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


def test_every_module_is_listed():
    exported = [getattr(nn, name) for name in nn.__all__]
    assert {kind for kind in exported if isinstance(kind, type) and issubclass(kind, torch.nn.Module)} == MODULES.keys()


def test_the_base_package_does_not_import_torch():
    check = "import sys, sparsemap; sys.exit('torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", check], timeout=120).returncode == 0


@pytest.mark.parametrize("kind", FORMS, ids=lambda kind: kind.__name__)
def test_module_forms_pass_on_their_settings(kind):
    function, settings, rest = FORMS[kind]
    mask = MASK[:, None]
    assert_close(build(kind)(X, *rest, mask=mask), function(X, *rest, mask=mask, **settings))


def test_settings_are_attributes():
    module = nn.Entmax(1.5)
    module.alpha = 2
    assert module(torch.tensor([1, 0.5])).tolist() == [0.75, 0.25]
    assert repr(module) == "Entmax(alpha=2, dim=-1)"


@pytest.mark.parametrize("make", [nn.AdaptiveEntmax, lambda: nn.EntmaxMultiheadAttention(4, 2)])
def test_learned_alphas_follow_the_default_device(make):
    with torch.device("meta"):
        assert all(weights.is_meta for weights in make().parameters())


@every_module
def test_copies_behave_alike(kind):
    module, loaded, file = build(kind), build(kind, seed=1), io.BytesIO()
    for weights in module.parameters():
        torch.nn.init.normal_(weights)
    expected = output(module)
    torch.save(module.state_dict(), file)
    loaded.load_state_dict(torch.load(io.BytesIO(file.getvalue()), weights_only=True))
    for twin in (loaded, copy.deepcopy(module), pickle.loads(pickle.dumps(module))):
        assert_close(output(twin), expected)
        assert repr(twin) == repr(module)


@every_module
@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
@pytest.mark.parametrize("autocast", [False, True])
def test_low_precision(kind, dtype, autocast):
    module = build(kind)
    expected = output(module)
    x = X.to(dtype, copy=True).requires_grad_()
    with torch.autocast("cpu", dtype, enabled=autocast):
        found = output(module if autocast else module.to(dtype), x)
    tolerance = 4 * torch.finfo(dtype).eps
    assert_close(found.float(), expected, rtol=tolerance, atol=tolerance)
    assert autocast or found.dtype == dtype or kind is nn.SequenceTagger or kind.__name__.endswith("Loss")
    found.float().square().sum().backward()
    assert all(tensor.grad.isfinite().all() for tensor in (x, *module.parameters())) and x.grad.any()
