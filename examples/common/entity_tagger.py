"""A named-entity tagger as a transformers model: any encoder, a linear layer, and a structured head."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Any, ClassVar

import torch
from torch import Tensor, nn
from transformers import (
    AutoConfig,
    AutoModel,
    AutoTokenizer,
    BertConfig,
    BertModel,
    BertTokenizer,
    PreTrainedConfig,
    PreTrainedModel,
)
from transformers.modeling_outputs import TokenClassifierOutput

from common.encoder import to_pieces, to_words
from common.entities import Sentence
from common.entity_heads import HEADS
from common.files import InputError
from common.training import in_groups


class EntityTaggerConfig(PreTrainedConfig):
    model_type = "entity-tagger"
    sub_configs: ClassVar = {"encoder_config": AutoConfig}

    def __init__(
        self, encoder_config: Any = None, head: str = "tagger", longest_entity: int = 8, **settings: Any
    ) -> None:
        if isinstance(encoder_config, dict):
            encoder_config = AutoConfig.for_model(**encoder_config)
        self.encoder_config = encoder_config or BertConfig()
        self.head, self.longest_entity = head, longest_entity
        super().__init__(**settings)


class EntityTagger(PreTrainedModel):
    config_class = EntityTaggerConfig
    _supports_sdpa = True

    def __init__(self, config: EntityTaggerConfig) -> None:
        super().__init__(config)
        self.encoder = AutoModel.from_config(config.encoder_config)
        self.head = HEADS[config.head](config)
        self.dropout = nn.Dropout(0.1)
        self.score_words = nn.Linear(config.encoder_config.hidden_size, self.head.width)
        self.post_init()

    def forward(
        self,
        input_ids: Tensor,
        attention_mask: Tensor,
        word_index: Tensor,
        lengths: Tensor,
        labels: Tensor | None = None,
    ) -> TokenClassifierOutput:
        """Takes the fields of `Pieces`. `labels` has a tag for each word, or -100 where it is unknown."""
        states = self.encoder(input_ids=input_ids, attention_mask=attention_mask).last_hidden_state
        # The head sees words rather than pieces, so -100 can only mean an unknown tag.
        scores = self.score_words(self.dropout(to_words(states, word_index, lengths))).float()
        loss = None if labels is None else self.head.loss(scores, labels, lengths)
        return TokenClassifierOutput(loss=loss, logits=scores)

    @torch.no_grad()
    def tag(self, tokenizer: Any, sentences: Sequence[Sentence]) -> list[Sentence]:
        """The sentences with predicted tags."""
        tagged = list(sentences)
        for group in in_groups(sorted(range(len(sentences)), key=lambda index: len(sentences[index].words)), 32):
            pieces = to_pieces(tokenizer, self.config.encoder_config, [sentences[index].words for index in group])
            inputs = [tensor.to(self.device) for tensor in pieces]
            for index, tags in zip(group, self.head.decode(self(*inputs).logits, inputs[-1]), strict=True):
                tagged[index] = sentences[index]._replace(tags=[self.config.id2label[tag] for tag in tags])
        return tagged


AutoConfig.register(EntityTaggerConfig.model_type, EntityTaggerConfig)


def load_tagger(folder: Path) -> tuple[Any, EntityTagger]:
    """The tokenizer and the model. `from_pretrained` alone would make up a missing vocabulary, or missing weights."""
    try:
        for name in ("config.json", "tokenizer.json"):
            if not (folder / name).is_file():
                raise ValueError(f"it is not a folder with a {name}")
        config = AutoConfig.from_pretrained(folder)
        if not isinstance(config, EntityTaggerConfig):
            raise ValueError(f"it holds a model of type {config.model_type}")
        return AutoTokenizer.from_pretrained(folder), EntityTagger.from_pretrained(folder)
    except (ImportError, OSError, ValueError) as error:
        raise InputError(folder, f"this tagger cannot be loaded: {error}") from None


def untrained_encoder(sentences: Sequence[Sentence]) -> tuple[Any, Any]:
    """A tokenizer and a small BERT that need no download. Words seen once are spelled out, as new ones will be."""
    counts = Counter(word for sentence in sentences for word in sentence.words)
    letters = sorted(set("".join(counts)))
    pieces = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *letters, *(f"##{letter}" for letter in letters)]
    pieces += [word for word, count in counts.items() if count > 1]
    vocabulary = {piece: index for index, piece in enumerate(dict.fromkeys(pieces))}
    config = BertConfig(
        vocab_size=len(vocabulary), hidden_size=64, num_hidden_layers=2, num_attention_heads=4, intermediate_size=128
    )
    return BertTokenizer(vocab=vocabulary, do_lower_case=False), BertModel(config)
