"""PyTorch layers. Unlike `sparsemap` itself, this package imports torch."""

from sparsemap.nn._structured import MatchingAttention, TreeAttention
from sparsemap.nn._tagger import SequenceTagger, TagRules, span_rules

__all__ = [
    "MatchingAttention",
    "SequenceTagger",
    "TagRules",
    "TreeAttention",
    "span_rules",
]
