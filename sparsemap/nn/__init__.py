"""PyTorch layers. Unlike `sparsemap` itself, this package imports torch."""

from sparsemap._backends import torch_rows  # noqa: F401  # torch.export.load looks its operators up by name.
from sparsemap.nn._continuous import ContinuousAttention
from sparsemap.nn._densities import continuous_softmax, continuous_sparsemax
from sparsemap.nn._losses import (
    Entmax15Loss,
    EntmaxLoss,
    SparsegenLinHingeLoss,
    SparsehourglassHingeLoss,
    SparsemaxHingeLoss,
    SparsemaxLoss,
)
from sparsemap.nn._mappings import (
    AdaptiveEntmax,
    ConstrainedSoftmax,
    ConstrainedSparsemax,
    Entmax,
    Entmax15,
    Fusedmax,
    Oscarmax,
    SoftRank,
    SoftSort,
    SoftTopK,
    Sparsegen,
    SparsegenLin,
    Sparsehourglass,
    Sparsemax,
)
from sparsemap.nn._multihead import EntmaxMultiheadAttention
from sparsemap.nn._segment_tagger import SegmentTagger
from sparsemap.nn._structured import MatchingAttention, TreeAttention
from sparsemap.nn._tag_rules import TagRules, span_rules
from sparsemap.nn._tag_scheme import TagScheme
from sparsemap.nn._tagger import SequenceTagger

__all__ = [
    "AdaptiveEntmax",
    "ConstrainedSoftmax",
    "ConstrainedSparsemax",
    "ContinuousAttention",
    "Entmax",
    "Entmax15",
    "Entmax15Loss",
    "EntmaxLoss",
    "EntmaxMultiheadAttention",
    "Fusedmax",
    "MatchingAttention",
    "Oscarmax",
    "SegmentTagger",
    "SequenceTagger",
    "SoftRank",
    "SoftSort",
    "SoftTopK",
    "Sparsegen",
    "SparsegenLin",
    "SparsegenLinHingeLoss",
    "Sparsehourglass",
    "SparsehourglassHingeLoss",
    "Sparsemax",
    "SparsemaxHingeLoss",
    "SparsemaxLoss",
    "TagRules",
    "TagScheme",
    "TreeAttention",
    "continuous_softmax",
    "continuous_sparsemax",
    "span_rules",
]
