"""Modules after a build on the meta device, in a transformers model, in nn.Transformer and under LoRA."""

import copy

import accelerate
import numpy as np
import peft
import pytest
import torch
import transformers
from safetensors.torch import load_file, save_file
from support.module_cases import MODULES, X, build, every_module, output
from torch.testing import assert_close

from sparsemap import nn

LABELS = {0: "O", 1: "B-PER", 2: "I-PER", 3: "I-LOC"}
HEAD_ALPHAS = [[[1.125]], [[1.875]]]
CONFIG = {"vocab_size": 9, "hidden_size": 4, "num_hidden_layers": 1, "num_attention_heads": 2, "intermediate_size": 4}


@pytest.fixture(autouse=True)
def uninitialised_memory_is_nan():
    torch.use_deterministic_algorithms(True)
    yield
    torch.use_deterministic_algorithms(False)


class Model(transformers.BertPreTrainedModel):
    """One of each module on a tiny encoder, with no `_init_weights` of its own."""

    def __init__(self, config):
        super().__init__(config)
        self.bert = transformers.BertModel(config)
        # transformers does not initialise torch's PReLU, so this transform has no parameters.
        settings = {kind: given for kind, (given, _) in MODULES.items()} | {nn.Sparsegen: {"transform": torch.sin}}
        self.layers = torch.nn.ModuleList(kind(**copy.deepcopy(given)) for kind, given in settings.items())
        self.tagger = nn.SequenceTagger(4, batch_first=True, rules=nn.span_rules(config.id2label))
        self.adaptive = nn.AdaptiveEntmax(HEAD_ALPHAS)
        layer = torch.nn.TransformerEncoderLayer(4, 2, 4)
        layer.self_attn = nn.EntmaxMultiheadAttention(4, 2, alpha=1.75)
        self.encoder = torch.nn.TransformerEncoder(layer, 2, enable_nested_tensor=False)
        self.post_init()

    def results(self):
        return [*map(output, self.layers), self.encoder(X), torch.tensor(self.tagger.decode(20 * X))]


def trained(model):
    torch.manual_seed(0)
    for weights in model.parameters():
        torch.nn.init.normal_(weights, std=0.5)
    return model.eval()


@pytest.fixture
def config():
    return transformers.BertConfig(**CONFIG, id2label=LABELS)


@pytest.fixture
def base(config, tmp_path):
    transformers.BertModel(config).save_pretrained(tmp_path)
    return tmp_path


def test_from_its_own_checkpoint(config, tmp_path):
    model = trained(Model(config))
    model.save_pretrained(tmp_path)
    loaded = Model.from_pretrained(tmp_path)
    assert_close(loaded.state_dict(), model.state_dict(), atol=0, rtol=0)
    assert_close(loaded.results(), model.results())
    assert loaded.tagger.decode(torch.tensor([[[0.0, 50, 99, 0]]])) == [[1]]  # I-PER may not come first


def test_resetting_in_init_weights_spares_what_was_loaded(config, tmp_path):
    class Resetting(Model):
        def _init_weights(self, module):
            super()._init_weights(module)
            if type(module) in MODULES:
                module.reset_parameters()

    model = trained(Resetting(config))
    model.save_pretrained(tmp_path)
    assert_close(Resetting.from_pretrained(tmp_path).state_dict(), model.state_dict(), atol=0, rtol=0)


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_from_a_base_checkpoint(base, config, dtype):
    model = Model.from_pretrained(base, dtype=dtype)
    assert all(type(weights) is torch.nn.Parameter and weights.isfinite().all() for weights in model.parameters())
    assert all(type(buffer) is torch.Tensor for buffer in model.buffers())
    for scores in model.tagger.parameters():
        assert 0 < scores.abs().max() < 0.101 and scores.requires_grad
    tolerance = {"atol": torch.finfo(dtype).eps, "rtol": 0}
    assert_close(model.adaptive.alpha, torch.tensor(HEAD_ALPHAS), **tolerance)
    for layer in model.encoder.layers:
        assert_close(layer.self_attn.alpha, torch.full((2,), 1.75), **tolerance)
    for found, fresh in zip(model.float().layers, Model(config).layers, strict=True):
        if hasattr(fresh, "alpha"):
            assert_close(found.alpha, fresh.alpha, **tolerance)
        assert output(found).isfinite().all()


def test_a_checkpoint_whose_alphas_have_the_older_shape(config, tmp_path):
    model = trained(Model(config))
    state = model.state_dict()
    older = {key: value.reshape(-1, 1, 1) if "alpha_logit" in key else value for key, value in state.items()}
    save_file(older, tmp_path / "model.safetensors")
    loaded = Model(config).eval()
    loaded.load_state_dict(load_file(tmp_path / "model.safetensors"))
    assert_close(loaded.results(), model.results())


@every_module
@pytest.mark.parametrize("born_there", [True, False])
def test_from_the_meta_device(kind, born_there):
    with torch.device("meta" if born_there else "cpu"):
        module = build(kind).to("meta")
    module.to_empty(device="cpu")
    fresh = build(kind)
    for each in (module, fresh):
        torch.manual_seed(1)
        each.reset_parameters()
    assert_close(output(module), output(fresh))
    if hasattr(module, "alpha"):
        assert_close(module.alpha, build(kind).alpha)


def test_accelerate_loads_ordinary_parameters(config, tmp_path):
    model = trained(Model(config))
    model.save_pretrained(tmp_path)
    with torch.device("meta"):
        loaded = Model(config).eval()
    accelerate.load_checkpoint_in_model(loaded, str(tmp_path), device_map={"": "cpu"})
    assert all(type(weights) is torch.nn.Parameter for weights in loaded.parameters())
    assert_close(loaded.results(), model.results())


def test_resetting_attention_draws_as_torchs_constructor_does():
    layer = trained(nn.EntmaxMultiheadAttention(4, 2, add_bias_kv=True, kdim=3))
    torch.manual_seed(0)
    layer.reset_parameters()
    torch.manual_seed(0)
    for name, weights in torch.nn.MultiheadAttention(4, 2, add_bias_kv=True, kdim=3).named_parameters():
        assert_close(layer.get_parameter(name), weights)


def test_torchs_weights_can_be_assigned_to_attention_on_the_meta_device():
    layer = nn.EntmaxMultiheadAttention(4, 2, alpha=1.25, device="meta")
    layer.load_state_dict(torch.nn.MultiheadAttention(4, 2).state_dict(), assign=True)
    assert layer.alpha.tolist() == pytest.approx([1.25, 1.25])


def test_settings_whose_values_the_meta_device_lost():
    with torch.device("meta"):
        learned, fixed = nn.AdaptiveEntmax(torch.tensor([[1.25]])), nn.Entmax(torch.tensor([[1.25]]))
        with pytest.raises(ValueError, match=r"rules\.start is on the meta device"):
            nn.SequenceTagger(2, rules=nn.TagRules(start=torch.tensor([True, False])))
    for module in (learned, fixed):
        with pytest.warns(UserWarning, match="alpha was made on the meta device"):
            module.to_empty(device="cpu")
    assert learned.alpha == 1.5
    with pytest.raises(ValueError, match="alpha must be finite"):
        fixed(X)


def encoder_with_entmax(**options):
    layer = torch.nn.TransformerEncoderLayer(4, 2, 4, dropout=0, batch_first=True)
    layer.self_attn = nn.EntmaxMultiheadAttention(4, 2, batch_first=True, alpha=1.9)
    return torch.nn.TransformerEncoder(layer, 2, **options)


def test_nn_transformer_leaves_the_alphas():
    encoder = encoder_with_entmax()
    encoder.extra = nn.AdaptiveEntmax(HEAD_ALPHAS)
    torch.nn.Transformer(4, 2, num_decoder_layers=1, dim_feedforward=4, custom_encoder=encoder, batch_first=True)
    assert_close(encoder.extra.alpha, torch.tensor(HEAD_ALPHAS))
    for layer in encoder.layers:
        assert_close(layer.self_attn.alpha, torch.full((2,), 1.9))


@pytest.mark.filterwarnings("ignore:.*nested")
def test_lora_adds_its_product_to_both_projections():
    pytest.importorskip("peft", minversion="0.22")  # Earlier ones fail this with torch's own attention too.
    plain, padding = encoder_with_entmax(), torch.arange(4) >= torch.tensor([[4], [2], [3]])
    options = peft.LoraConfig(r=2, lora_alpha=2, target_modules=["self_attn"], init_lora_weights=False)
    adapted = peft.get_peft_model(copy.deepcopy(plain), options)
    with torch.no_grad():
        for layer, twin in zip(plain.layers, adapted.layers, strict=True):
            inner, outer = twin.self_attn, twin.self_attn.base_layer.out_proj
            for weights, lora in ((layer.self_attn.in_proj_weight, inner), (layer.self_attn.out_proj.weight, outer)):
                weights += lora.lora_B["default"].weight @ lora.lora_A["default"].weight

    def run(model):
        return model(3 * X, src_key_padding_mask=padding)[~padding]

    expected = run(plain)
    run(adapted)[:, 0].sum().backward()
    gradients = [weights.grad for name, weights in adapted.named_parameters() if "lora" in name]
    assert len(gradients) == 8 and all(gradient.any() for gradient in gradients)
    with torch.no_grad():
        for model in (adapted, copy.deepcopy(adapted).eval(), copy.deepcopy(adapted).merge_and_unload().eval()):
            assert_close(run(model), expected, atol=1e-4, rtol=0)


def test_rules_are_copied():
    start = np.array([True, False])
    tagger = nn.SequenceTagger(2, rules=nn.TagRules(start=start))
    start[:] = True
    assert tagger.decode(torch.tensor([[[0.0, 9.0]]])) == [[0]]
