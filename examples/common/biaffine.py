"""A biaffine dependency parser's network (Dozat and Manning 2017), and its saved file."""

import pickle
import re
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import torch
from torch import Tensor, nn

from common.encoder import FrozenEncoder, LayerMix
from common.files import InputError
from common.layers import ArcScorer, BiLSTM, RelationScorer, SharedDropout, pad
from common.treebank import BLANK, UNKNOWN, Sentence, Word

FEATURE_WIDTH = 32


class Settings(NamedTuple):
    """All that a parser is besides its weights and its encoder, as plain data."""

    counts: dict[str, int]  # of each feature in the training set
    root_relations: list[str]
    word_relations: list[str]  # those of arcs between two words
    tags: bool = False  # whether it reads UPOS and XPOS
    projective: bool = False
    width: int = 256
    depth: int = 2
    dropout: float = 0.33


class Batch(NamedTuple):
    forms: list[list[str]]
    features: Tensor  # (sentence, word, feature), as vocabulary indices
    lengths: Tensor
    heads: Tensor
    labels: Tensor


def shape_of(form: str) -> str:
    """Xx for "Paris", and d.d for "3.14". An uncased encoder cannot see capitals."""
    kinds = "".join("X" if c.isupper() else "x" if c.isalpha() else "d" if c.isdigit() else c for c in form)
    return re.sub(r"(.)\1+", r"\1", kinds)


def features_of(word: Word, tags: bool) -> list[str]:
    spelling = [f"form={word.form.lower()}", f"suffix={word.form[-3:].lower()}", f"shape={shape_of(word.form)}"]
    return [*spelling, f"upos={word.upos}", f"xpos={word.xpos}"] if tags else spelling


def settings_for(train: Sequence[Sentence], tags: bool = False, projective: bool = False) -> Settings:
    words = [word for sentence in train for word in sentence.words]
    counts = Counter(feature for word in words for feature in features_of(word, tags))
    labelled = [word for word in words if word.relation != BLANK]
    at_root = {word.relation for word in labelled if word.head == 0} or {"root"}
    others = {word.relation for word in labelled if word.head > 0 or word.relation not in at_root} or {"dep"}
    return Settings(dict(counts), sorted(at_root), sorted(others), tags, projective)


class Parser(nn.Module):
    """Maps a batch to the scores of a labelled DepTree: (sentence, dependent, head, label)."""

    def __init__(self, settings: Settings, encoder: FrozenEncoder | None = None) -> None:
        super().__init__()
        self.settings, self.encoder, width, dropout = settings, encoder, settings.width, settings.dropout
        self.vocabulary = {feature: index for index, feature in enumerate(settings.counts, 1)}  # 0 stands for unknown
        self.relations = sorted({*settings.root_relations, *settings.word_relations})
        # Rare words are hidden most often, which teaches the parser to cope with unknown ones.
        self.hiding_rate = 0.1 + 0.9 / (1 + torch.tensor([0, *settings.counts.values()]))
        self.embed = nn.Embedding(len(self.vocabulary) + 1, FEATURE_WIDTH)
        nn.init.normal_(self.embed.weight, std=0.3)
        self.pretrained = LayerMix(encoder) if encoder else None
        inputs = (5 if settings.tags else 3) * FEATURE_WIDTH + (encoder.width if encoder else 0)
        self.layers = nn.ModuleList(BiLSTM(width if layer else inputs, width) for layer in range(settings.depth))
        self.dropout = SharedDropout(dropout)
        self.score_arcs = ArcScorer(width, 128, dropout)
        self.score_relations = RelationScorer(width, 48, len(self.relations), dropout)

    def encode(self, sentences: Sequence[Sentence]) -> Batch:
        rows, labels = [s.words for s in sentences], {relation: label for label, relation in enumerate(self.relations)}
        return Batch(
            [sentence.forms for sentence in sentences],
            pad([[[self.vocabulary.get(f, 0) for f in features_of(w, self.settings.tags)] for w in r] for r in rows]),
            torch.tensor([len(row) for row in rows]),
            pad([sentence.heads for sentence in sentences]),
            pad([[labels.get(word.relation, UNKNOWN) for word in row] for row in rows]),
        )

    def forward(self, batch: Batch) -> Tensor:
        features = batch.features
        if self.training:
            features = features * (torch.rand(features.shape) > self.hiding_rate[features])
        states = self.embed(features).flatten(2)
        if self.pretrained:
            states = torch.cat([states, self.pretrained(batch.forms)], -1)
        for layer in self.layers:
            states = layer(self.dropout(states), batch.lengths)
        states = self.dropout(states)
        scores: Tensor = self.score_arcs(states)[..., None] + self.score_relations(states)
        return scores

    def well_formed(self, scores: Tensor) -> Tensor:
        """Forbids a word's relations on the root arc, and the root's on other arcs."""
        at_root = torch.tensor([relation in self.settings.root_relations for relation in self.relations])
        others = torch.tensor([relation in self.settings.word_relations for relation in self.relations])
        return scores.where(at_root.where(torch.eye(scores.shape[1], dtype=torch.bool)[..., None], others), -torch.inf)

    def save(self, path: Path) -> None:
        """The encoder is frozen, so only its name is saved."""
        encoder = self.encoder.name if self.encoder else None
        torch.save({"settings": self.settings._asdict(), "encoder": encoder, "weights": self.state_dict()}, path)


def load_parser(path: Path, encoder_name: str | None = None) -> Parser:
    """`encoder_name` says where the parser's own encoder is now, if it has moved."""
    try:
        saved = torch.load(path, weights_only=True)
        settings, saved_name, weights = Settings(**saved["settings"]), saved["encoder"], saved["weights"]
    except (pickle.UnpicklingError, EOFError, RuntimeError, LookupError, TypeError, ValueError):
        raise InputError(path, "this is not a parser that parse.py --save wrote") from None
    if encoder_name and not saved_name:
        raise InputError(path, "this parser was trained without an encoder, so it cannot use one")
    parser = Parser(settings, FrozenEncoder(encoder_name or saved_name) if saved_name else None)
    try:
        parser.load_state_dict(weights)
    except RuntimeError:
        raise InputError(path, f"its weights do not fit; it was trained with the encoder {saved_name}") from None
    return parser.eval()
