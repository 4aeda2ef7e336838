"""Every module of sparsemap.nn, the objects of decoding and the operators of exported programs, as in format 1.

The file was written by version 0.1.0 from the cases in `support.module_cases`, with the results that it gave.
"""

import pickle
from pathlib import Path

import pytest
import torch
from support.module_cases import CLASSES, MODULES, X, build, output
from torch.testing import assert_close

import sparsemap as sm
from sparsemap import decoding, nn

NEWER = nn.SegmentTagger, nn.SoftRank, nn.SoftSort, nn.SoftTopK
RELEASED = [kind for kind in MODULES if kind not in NEWER]
every_module = pytest.mark.parametrize("kind", RELEASED, ids=lambda kind: kind.__name__)


@pytest.fixture(params=["as stored", "stored again"])
def stored(request):
    stored = torch.load(Path(__file__).parent / "every-module-1.pt", weights_only=False)
    return stored if request.param == "as stored" else pickle.loads(pickle.dumps(stored))


def assert_gives_what_it_gave(module, layer):
    x = X.clone().requires_grad_()
    found = output(module, x)
    assert_close(found, layer["output"])
    assert_close(torch.autograd.grad(found.square().sum(), x)[0], layer["gradient"], atol=1e-4, rtol=1e-4)


@every_module
def test_whole_modules(stored, kind):
    layer = stored["layers"][kind.__name__]
    assert type(layer["module"]) is kind
    assert repr(layer["module"]) == repr(build(kind))
    assert_gives_what_it_gave(layer["module"], layer)


@every_module
def test_state_dicts_fit_new_modules_and_reset_old_ones(stored, kind):
    layer = stored["layers"][kind.__name__]
    state = {key: value.clone() for key, value in layer["state"].items()}
    layer["module"].reset_parameters()
    for module in (build(kind), layer["module"]):
        module.load_state_dict(state)
        assert_gives_what_it_gave(module, layer)


def test_tag_rules(stored):
    assert_close(tuple(stored["rules"]), tuple(nn.span_rules("OBIS")))
    with pytest.raises(ValueError, match="may not come first"):
        nn.SequenceTagger(4, rules=stored["rules"]).loss(X, torch.full((3, 4), 2))


def test_metrics_go_on_counting(stored):
    metrics = stored["metrics"]
    for _ in range(2):  # The same batch again leaves every mean as it was.
        found = [metrics.epsilon_perplexity(), metrics.sparsemax_score(), metrics.jensen_shannon()]
        assert found == pytest.approx(stored["metric_values"])
        metrics.update(sm.sparsemax(X), CLASSES)


def test_search_results(stored):
    def step(prefixes, state):
        return stored["table"][prefixes[:, -1]], state

    (found,), (expected,) = decoding.beam_search(step, [0], end=0, width=4, max_length=10), stored["search"]
    assert found.certificate is expected.certificate
    for new, old in zip(found.hypotheses, expected.hypotheses, strict=True):
        assert new.tokens == old.tokens and new.log_probability == pytest.approx(old.log_probability)


def test_the_operators_that_exported_programs_call(stored):
    """The calls are kept in place of a program, whose file format belongs to one version of torch."""
    for name, arguments, results in stored["operator_calls"]:
        assert_close(getattr(torch.ops.sparsemap, name)(*arguments), results)
