"""Words reach a pretrained encoder as pieces, and each gets its own states back."""

import copy

import pytest
import torch
from common.encoder import FrozenEncoder, load_encoder, to_pieces, to_words
from common.files import InputError
from support.tiny_encoder import save_tiny_encoder


@pytest.fixture(scope="module")
def name(tmp_path_factory):
    return save_tiny_encoder(tmp_path_factory.mktemp("encoder"), positions=16)


def test_each_word_gets_the_mean_of_its_own_pieces(name):
    tokenizer, model = load_encoder(name)
    sentences = [["ab", "\u200b", "c d", ""], list("abcdefghijklmnopqrstuvwxyz0123456789"), ["e", "f" + " f" * 40, "g"]]
    pieces = to_pieces(tokenizer, model.config, sentences)
    assert pieces.input_ids.shape[1] <= 16 and len(pieces.input_ids) > len(sentences)
    found = to_words(pieces.input_ids[..., None].double(), pieces.word_index, pieces.lengths)[..., 0]
    for words, row in zip(sentences, found.tolist(), strict=True):
        own = [tokenizer.encode(word, add_special_tokens=False) or [tokenizer.unk_token_id] for word in words]
        assert row == [sum(ids) / len(ids) for ids in own] + [0] * (36 - len(words))


def test_frozen_states_do_not_depend_on_the_batch(name):
    short, long = ["a", "bc"], ["word"] * 20
    encoder = FrozenEncoder(name)
    together = encoder([long, short])
    assert together.shape == (2, 20, 2, 32)
    torch.testing.assert_close(together[1, :2], FrozenEncoder(name)([short])[0], atol=5e-3, rtol=0)
    assert copy.deepcopy(encoder) is encoder


def test_a_folder_without_a_model_is_named(tmp_path):
    with pytest.raises(InputError, match=f"{tmp_path.name}: this encoder cannot be loaded"):
        load_encoder(str(tmp_path))


def test_a_folder_without_a_tokenizer_is_refused(name, tmp_path):
    load_encoder(name)[1].save_pretrained(tmp_path)
    with pytest.raises(InputError, match="its tokenizer has no vocabulary"):
        load_encoder(str(tmp_path))
