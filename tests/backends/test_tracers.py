"""A tracer gives a program that is right on new inputs, or an error that says why it cannot."""

import io
import re
import subprocess
import sys
from pathlib import Path

import pytest
import torch
from support.layers import LAYERS
from support.mapping_cases import MAPPINGS_AND_RANKS, each
from torch.export import Dim
from torch.fx.experimental.proxy_tensor import make_fx
from torch.testing import assert_close

import sparsemap as sm
from sparsemap import decoding, nn

pytestmark = pytest.mark.filterwarnings("ignore::torch.jit.TracerWarning", "ignore::DeprecationWarning")


class Call(torch.nn.Module):
    def __init__(self, function, layer=None):
        super().__init__()
        self.function, self.layer = function, layer

    def forward(self, x):
        return self.function(x) if self.layer is None else self.function(self.layer, x)


def saved_trace(module, x):
    if not hasattr(torch.jit, "trace"):
        pytest.skip("this torch has no torch.jit.trace")
    file = io.BytesIO()
    torch.jit.save(torch.jit.trace(module, x, check_trace=False), file)
    return torch.jit.load(io.BytesIO(file.getvalue()))


def exported(module, x):
    return torch.export.export(module, (x,), dynamic_shapes=({0: Dim("batch")},)).module()


TRACERS = {
    "jit": saved_trace,
    "make_fx": lambda module, x: make_fx(module)(x),
    "symbolic": lambda module, x: make_fx(module, tracing_mode="symbolic")(x),
    "export": exported,
}
TRACEABLE = {
    **{
        name: Call(MAPPINGS_AND_RANKS[name])
        for name in ("sparsemax", "sparsegen", "sparsehourglass", "fusedmax", "soft_sort")
    },
    "classes": Call(lambda x: sm.entmax15_loss(x, x.argmin(1))),
    "probabilities": Call(lambda x: sm.sparsemax_loss(x, x.softmax(1), label_smoothing=0.1)),
    "hinge": Call(lambda x: sm.sparsemax_hinge_loss(x, x > 0)),
}
UNTRACEABLE = {
    **{layer.__name__: Call(layer) for layer in LAYERS},
    "argmax": Call(lambda x: sm.DepTree(x).argmax()),
    "tree attention": Call(lambda layer, x: layer(x, scores=x)[0], nn.TreeAttention()),
    "continuous": Call(lambda layer, x: layer(x, x[:, 0, 0].sigmoid(), x[:, 0, 1].exp())[0], nn.ContinuousAttention(3)),
}
ATTENTION = Call(
    lambda layer, x: layer(x, x, x, x[..., 0] > 1, is_causal=True)[0],
    nn.EntmaxMultiheadAttention(4, 2, batch_first=True),
)


def draw(rng, *shape):
    return torch.tensor(rng.normal(size=shape), dtype=torch.float32)


@each("trace", TRACERS)
@each("module", TRACEABLE)
def test_mappings_and_losses_are_traced(rng, trace, module):
    program, x = trace(module, draw(rng, 3, 4, 4)), draw(rng, 3, 4, 4)
    x[0, 0, 1] = -torch.inf  # The input that was traced had no -inf.
    assert_close(program(x), module(x))


@pytest.mark.parametrize("trace", [saved_trace, exported])
@pytest.mark.parametrize("module", [TRACEABLE["sparsehourglass"], TRACEABLE["classes"], ATTENTION])
def test_programs_take_other_batches_and_have_gradients(rng, trace, module):
    program = trace(module, draw(rng, 3, 4, 4))
    for batch in (1, 2, 5):
        x = draw(rng, batch, 4, 4).requires_grad_()
        found, expected = program(x), module(x)
        assert_close(found, expected)
        assert_close(*(torch.autograd.grad(y.square().sum(), x) for y in (found, expected)))


def test_attention_exports_with_a_dynamic_length(rng):
    shapes, x = ({0: Dim("batch"), 1: Dim("length")},), draw(rng, 2, 7, 4)
    program = torch.export.export(ATTENTION, (draw(rng, 3, 5, 4),), dynamic_shapes=shapes)
    assert_close(program.module()(x), ATTENTION(x))


@each("trace", TRACERS)
@each("module", UNTRACEABLE)
def test_solves_refuse_tracers(rng, trace, module):
    with pytest.raises(RuntimeError, match="cannot record it"):
        trace(module, draw(rng, 3, 4, 4))


@pytest.mark.parametrize("name", ["jit", "make_fx"])
def test_what_follows_a_solve_refuses_tracers(rng, name):
    scores = draw(rng, 4, 4).requires_grad_()
    solution = sm.DepTree(scores).solve()
    for function in (
        lambda x: torch.autograd.grad(solution.marginals, scores, x)[0],
        solution.vjp,
        lambda x: x * solution.distribution().entropy(),
        decoding.entmax_sample,
    ):
        with pytest.raises(RuntimeError, match=r"cannot record it|requires grad as a constant"):
            TRACERS[name](Call(function), draw(rng, 4, 4))


@pytest.mark.parametrize(
    "module", [Call(sm.sparsemax), nn.AdaptiveEntmax(), ATTENTION, UNTRACEABLE["argmax"], UNTRACEABLE["tree attention"]]
)
def test_symbolic_trace_names_the_way_out(module):
    with pytest.raises(RuntimeError, match=r"torch\.fx\.wrap"):
        torch.fx.symbolic_trace(module)


@pytest.mark.parametrize("imports", ["torch, sparsemap", "sparsemap.nn, torch"])
def test_an_exported_program_loads_in_a_new_process(tmp_path, imports):
    path = tmp_path / "sparsemax.pt2"
    torch.export.save(torch.export.export(nn.Sparsemax(), (torch.zeros(2),)), path)
    code = f"import {imports}; print(torch.export.load({str(path)!r}).module()(torch.tensor([1, 0.5])).tolist())"
    assert subprocess.check_output([sys.executable, "-c", code], text=True, timeout=120) == "[0.75, 0.25]\n"


def test_subpackages_are_attributes():
    code = "import sys, sparsemap as s; assert 'torch' not in sys.modules; s.nn.Entmax, s.decoding.sample, s.plot.tree"
    assert subprocess.run([sys.executable, "-c", code], timeout=120).returncode == 0
    assert not hasattr(sm, "layers")


def test_only_torchs_public_names_are_used():
    private = re.compile(r"\b(torch|xp|forward_ad)(\.\w+)*\._[a-zA-Z]|from torch[\w.]* import _|super\(torch")
    assert not [path.name for path in Path(sm.__file__).parent.rglob("*.py") if private.search(path.read_text("utf-8"))]
