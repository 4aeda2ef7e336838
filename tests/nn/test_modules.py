"""What every module must do: be copied, saved and loaded, and work in low precision."""

import copy
import io
import pickle
import subprocess
import sys

import pytest
import torch
from support.module_cases import FORMS, MASK, MODULES, X, build, every_module, output
from torch.testing import assert_close

from sparsemap import nn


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
    assert autocast or found.dtype == dtype or kind.__name__.endswith(("Tagger", "Loss"))
    found.float().square().sum().backward()
    assert all(tensor.grad.isfinite().all() for tensor in (x, *module.parameters())) and x.grad.any()
