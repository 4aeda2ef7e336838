"""Pretrained Hugging Face encoders on text that is already split into words: words to word pieces, and back."""

import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from tqdm import tqdm

from common.files import InputError
from common.layers import pad
from common.training import in_groups

LONGEST_WINDOW = 512  # In pieces. Some models state no limit of their own.
NO_WORD = -1


class Pieces(NamedTuple):
    """A batch of sentences as an encoder reads it. A sentence that is too long takes several windows."""

    input_ids: Tensor  # (window, piece)
    attention_mask: Tensor  # (window, piece)
    word_index: Tensor  # (window, piece): sentence * longest length + word, or NO_WORD for markers and padding
    lengths: Tensor  # (sentence,), in words


def load_encoder(name: str) -> tuple[Any, Any]:
    """The tokenizer and the model of a name on the Hugging Face Hub, or of a folder."""
    from transformers import AutoModel, AutoTokenizer  # The import is slow, and only --encoder needs it.

    try:
        # Byte-level tokenizers, such as RoBERTa's, know the start of a word by the space before it.
        tokenizer = AutoTokenizer.from_pretrained(name, add_prefix_space=True)
        if len(tokenizer) <= len(tokenizer.all_special_ids):  # It would read every word as unknown.
            raise ValueError("its tokenizer has no vocabulary; save the tokenizer beside the model")
        return tokenizer, AutoModel.from_pretrained(name, dtype=torch.float32)
    except (ImportError, OSError, ValueError) as error:  # Some tokenizers need a further package.
        raise InputError(Path(name), f"this encoder cannot be loaded: {error}") from None


def window_size(tokenizer: Any, config: Any) -> int:
    """The most pieces that the model reads at once. RoBERTa and its kin reserve two of their positions."""
    positions = getattr(config, "max_position_embeddings", LONGEST_WINDOW + 2) - 2
    return int(min(tokenizer.model_max_length, positions, LONGEST_WINDOW))


def to_pieces(tokenizer: Any, config: Any, sentences: Sequence[Sequence[str]]) -> Pieces:
    """Every word gets a piece, and nothing is cut off: the windows of a long sentence overlap by a quarter."""
    # The tokenizer drops some words whole, such as a zero-width space. They are read as unknown.
    alone = {word: tokenizer.tokenize(word) for word in {word for words in sentences for word in words}}
    readable = [[word if alone[word] else tokenizer.unk_token or "?" for word in words] for words in sentences]
    size, longest = window_size(tokenizer, config), max(map(len, sentences))
    windows = tokenizer(
        readable,
        is_split_into_words=True,
        truncation=True,
        max_length=size,
        stride=size // 4,
        return_overflowing_tokens=True,
    )
    word_index = [
        [NO_WORD if word is None else sentence * longest + word for word in windows.word_ids(window)]
        for window, sentence in enumerate(windows["overflow_to_sample_mapping"])
    ]
    return Pieces(
        pad(windows["input_ids"], tokenizer.pad_token_id or 0),
        pad([[1] * len(window) for window in word_index]),
        pad(word_index, NO_WORD),
        torch.tensor([len(words) for words in sentences]),
    )


def to_words(states: Tensor, word_index: Tensor, lengths: Tensor) -> Tensor:
    """Turns (window, piece, feature) into (sentence, word, feature): the mean of each word's pieces. Padding is 0."""
    longest, real = int(lengths.max()), word_index != NO_WORD
    sums = states.new_zeros(len(lengths) * longest, states.shape[-1]).index_add(0, word_index[real], states[real])
    counts = word_index[real].bincount(minlength=len(sums)).clamp(min=1)
    return (sums / counts[:, None]).unflatten(0, (len(lengths), longest))


class FrozenEncoder:
    """Gives each word the states of all the encoder's layers. They never change, so a sentence is encoded once."""

    def __init__(self, name: str) -> None:
        self.name = str(Path(name).resolve()) if Path(name).is_dir() else name  # It loads from any folder.
        self.tokenizer, self.model = load_encoder(name)
        self.layers, self.width = self.model.config.num_hidden_layers + 1, self.model.config.hidden_size
        self.known: dict[tuple[str, ...], Tensor] = {}

    def __deepcopy__(self, memo: dict[int, Any]) -> "FrozenEncoder":
        """Copies of a network share their encoder, and what it has encoded."""
        return self

    @torch.no_grad()
    def remember(self, sentences: Sequence[Sequence[str]]) -> None:
        """Encodes those that are new. Many at once go faster, since sentences of similar length then share a batch."""
        new = sorted(dict.fromkeys(key for key in map(tuple, sentences) if key not in self.known), key=len)
        groups = in_groups(new, 16)
        for group in tqdm(groups, desc="encoding", leave=False, disable=len(groups) < 10 or not sys.stderr.isatty()):
            pieces = to_pieces(self.tokenizer, self.model.config, group)
            output = self.model(pieces.input_ids, attention_mask=pieces.attention_mask, output_hidden_states=True)
            states = to_words(torch.cat(output.hidden_states, -1), pieces.word_index, pieces.lengths)
            # Layers differ in scale. Normalised states can be mixed, and fit in half precision.
            states = nn.functional.layer_norm(states.unflatten(-1, (self.layers, self.width)), [self.width])
            self.known.update((words, own[: len(words)].half()) for words, own in zip(group, states, strict=True))

    def __call__(self, sentences: Sequence[Sequence[str]]) -> Tensor:
        """(sentence, word, layer, feature)"""
        self.remember(sentences)
        return pad([self.known[tuple(words)] for words in sentences]).float()


class LayerMix(nn.Module):
    """A learned mean of a frozen encoder's layers (Peters et al. 2018), as (sentence, word, feature)."""

    def __init__(self, encoder: FrozenEncoder) -> None:
        super().__init__()
        self.encoder = encoder
        self.weights = nn.Parameter(torch.zeros(encoder.layers))

    def forward(self, sentences: Sequence[Sequence[str]]) -> Tensor:
        return self.weights.softmax(0) @ self.encoder(sentences)
