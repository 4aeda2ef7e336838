"""PyTorch layers. Unlike `sparsemap` itself, this package imports torch."""

from sparsemap.nn._continuous import ContinuousAttention
from sparsemap.nn._densities import continuous_softmax, continuous_sparsemax
from sparsemap.nn._structured import MatchingAttention, TreeAttention
from sparsemap.nn._tagger import SequenceTagger, TagRules, span_rules

__all__ = [
    "ContinuousAttention",
    "MatchingAttention",
    "SequenceTagger",
    "TagRules",
    "TreeAttention",
    "continuous_softmax",
    "continuous_sparsemax",
    "span_rules",
]
