"""Entmax attention, against torch's own at alpha 1 and against the definition elsewhere."""

import pytest
import torch
from torch import nn
from torch.testing import assert_close

from sparsemap import entmax
from sparsemap.nn import EntmaxMultiheadAttention


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


@pytest.mark.filterwarnings("ignore:Support for mismatched")
@pytest.mark.parametrize("batched", [True, False])
@pytest.mark.parametrize(
    "options",
    [{}, {"batch_first": True}, {"bias": False, "kdim": 3, "vdim": 5}, {"add_bias_kv": True, "add_zero_attn": True}],
    ids=str,
)
def test_alpha_one_is_torchs_attention(options, batched):
    theirs = nn.MultiheadAttention(8, 2, dtype=torch.float64, **options)
    for weights in theirs.parameters():
        nn.init.normal_(weights, std=0.5)
    ours = EntmaxMultiheadAttention(8, 2, dtype=torch.float64, alpha=1, learn_alpha=False, **options)
    ours.load_state_dict(theirs.state_dict())
    inputs = [torch.randn(3, n, width, dtype=torch.float64) for n, width in ((4, 8), (5, ours.kdim), (5, ours.vdim))]
    padding, causal = torch.arange(5) >= torch.tensor([[4], [5], [2]]), torch.ones(4, 5).bool().triu(1)
    if not batched:
        inputs, padding = [states[0] for states in inputs], padding[0]
    elif not ours.batch_first:
        inputs = [states.transpose(0, 1) for states in inputs]
    per_head = torch.randn(6 if batched else 2, 4, 5, dtype=torch.float64)
    for call in (
        {},
        {"key_padding_mask": padding, "need_weights": False},
        {"key_padding_mask": padding, "attn_mask": per_head, "average_attn_weights": False},
        {"key_padding_mask": -3.0 * padding.double(), "attn_mask": causal, "is_causal": True},
    ):
        found, expected = ours(*inputs, **call), theirs(*inputs, **call)
        assert_close(found, expected)
        assert_close(
            *(
                torch.autograd.grad(out.sin().sum(), layer.parameters())
                for (out, _), layer in ((found, ours), (expected, theirs))
            )
        )
    assert_close(ours(*inputs, is_causal=True), theirs(*inputs, attn_mask=causal))


def test_each_head_has_its_own_alpha():
    layer, states = EntmaxMultiheadAttention(6, 3, dtype=torch.float64, alpha=1.2), 2 * torch.randn(7, 6).double()
    assert layer.alpha.tolist() == pytest.approx([1.2] * 3)
    nn.init.normal_(layer.entmax.alpha_logit, std=2)
    queries, keys, _ = (states @ layer.in_proj_weight.T).view(7, 3, 3, 2).permute(1, 2, 0, 3)
    expected = [
        entmax(q @ k.T / 2**0.5, alpha) for q, k, alpha in zip(queries, keys, layer.alpha.tolist(), strict=True)
    ]
    weights = layer(states, states, states, average_attn_weights=False)[1]
    assert_close(weights, torch.stack(expected))
    assert (weights == 0).any()
    assert torch.autograd.gradcheck(
        lambda logits: torch.func.functional_call(layer, {"entmax.alpha_logit": logits}, (states,) * 3)[0],
        [layer.entmax.alpha_logit],
    )


def test_a_query_with_no_keys_reads_nothing():
    layer, states = EntmaxMultiheadAttention(4, 2, batch_first=True), torch.randn(2, 3, 4)
    output, weights = layer(states, states, states, torch.tensor([[False] * 3, [True] * 3]))
    output.sum().backward()
    assert not weights[1].any() and not output[1].any()
    assert all(parameter.grad.isfinite().all() for parameter in layer.parameters())


def test_dropout_acts_only_in_training():
    layer, states = EntmaxMultiheadAttention(4, 2, 0.5), torch.randn(9, 4)
    dropped, kept = (layer.train(mode)(*[states] * 3, average_attn_weights=False)[1] for mode in (True, False))
    assert_close(dropped[dropped > 0], 2 * kept[dropped > 0])
    assert 0 < dropped.count_nonzero() < kept.count_nonzero()


@pytest.mark.filterwarnings("ignore:.*nested", "ignore:enable_nested_tensor")
@pytest.mark.parametrize("swap_first", [True, False])
def test_an_encoder_in_eval_mode_does_not_fall_back_to_softmax(swap_first):
    def swap(layer):
        attention = EntmaxMultiheadAttention(8, 2, batch_first=True, alpha=1.9)
        attention.load_state_dict(layer.self_attn.state_dict())
        layer.self_attn = attention
        return layer

    layer = nn.TransformerEncoderLayer(8, 2, 16, dropout=0, batch_first=True)
    states, padding = 3 * torch.randn(3, 5, 8), torch.arange(5) >= torch.tensor([[4], [2], [3]])
    with_softmax = nn.TransformerEncoder(layer, 2)(states, src_key_padding_mask=padding)[~padding]
    encoder = nn.TransformerEncoder(swap(layer) if swap_first else layer, 2)
    if not swap_first:
        for each in encoder.layers:
            swap(each)
    in_training = encoder(states, src_key_padding_mask=padding)[~padding], encoder.layers[0](states)
    assert (in_training[0] - with_softmax).abs().max() > 0.01
    with torch.no_grad():
        assert_close(
            (encoder.eval()(states, src_key_padding_mask=padding)[~padding], encoder.layers[0](states)), in_training
        )


def test_a_decoder_layer_does_not_see_the_future():
    layer = nn.TransformerDecoderLayer(8, 2, 16, dropout=0)
    layer.self_attn, layer.multihead_attn = EntmaxMultiheadAttention(8, 2), EntmaxMultiheadAttention(8, 2)
    states, memory = torch.randn(5, 2, 8), torch.randn(3, 2, 8)
    assert_close(layer(states, memory, tgt_is_causal=True)[:3], layer(states[:3], memory, tgt_is_causal=True))


def test_loading_torchs_weights_keeps_the_alphas_and_the_source():
    layer, weights = EntmaxMultiheadAttention(4, 2, alpha=1.25), nn.MultiheadAttention(4, 2).state_dict()
    names = list(weights)
    layer.load_state_dict(weights)
    assert layer.alpha.tolist() == pytest.approx([1.25, 1.25])
    assert list(weights) == names


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda layer, x: EntmaxMultiheadAttention(4, 2, alpha=2), "strictly between 1 and 2"),
        (lambda layer, x: layer(x, x[..., :3], x), "features"),
        (lambda layer, x: layer(x, x, x[:2]), "one length"),
        (lambda layer, x: layer(x[:, :1], x, x), "one batch size"),
        (lambda layer, x: layer(x, x, x, torch.zeros(3, 2).bool()), r"key_padding_mask must have shape \(2, 3\)"),
        (lambda layer, x: layer(x, x, x, attn_mask=torch.zeros(2, 3, 3)), r"\(3, 3\) or \(4, 3, 3\)"),
        (lambda layer, x: layer(x, x, x, torch.zeros(2, 3).long()), "boolean or floating point"),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises(ValueError, match=message):
        call(EntmaxMultiheadAttention(4, 2), torch.zeros(3, 2, 4))


@pytest.mark.parametrize("batch_first", [True, False])
@pytest.mark.parametrize("additive", [True, False])
@pytest.mark.parametrize("fill", [torch.nan, torch.inf])
def test_padding_need_not_be_finite(batch_first, additive, fill):
    layer, states = EntmaxMultiheadAttention(4, 2, batch_first=batch_first), torch.randn(3, 3, 4)
    padding = torch.arange(3) >= torch.tensor([[3], [1], [2]])
    mask = torch.zeros(3, 3).masked_fill(padding, -torch.inf) if additive else padding
    real = ~padding if batch_first else ~padding.T

    def both_passes(x):
        total = layer(x, x, x, mask)[0][real].square().sum() + layer(states.cos(), x, 2 * x, mask)[0].square().sum()
        return total, torch.autograd.grad(total, list(layer.parameters()))

    assert_close(both_passes(torch.where(real[..., None], states, fill)), both_passes(states))
