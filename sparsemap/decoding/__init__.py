"""Sampling, search and evaluation for models with a sparse output layer. This package imports torch."""

from sparsemap.decoding._beam import Certificate, Hypothesis, SearchResult, beam_search
from sparsemap.decoding._metrics import SparseMetrics
from sparsemap.decoding._sampling import entmax_sample, sample, sample_sequences

__all__ = [
    "Certificate",
    "Hypothesis",
    "SearchResult",
    "SparseMetrics",
    "beam_search",
    "entmax_sample",
    "sample",
    "sample_sequences",
]
