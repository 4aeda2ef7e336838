"""Sampling, search and evaluation for models whose output layer gives many tokens probability zero.

This package imports torch. Nothing in it has a gradient, and it cannot be traced or exported.

`beam_search` and `sample_sequences` see your model as a function `step(prefixes, state)`, which returns
`(probabilities, new_state)`:

- `prefixes` holds the tokens so far, `(rows, length)`, including the start token or prompt. A prefix that has ended or
  has probability zero is never passed, so the number of rows changes from call to call.
- `probabilities` is the next token's distribution for each prefix, `(rows, vocabulary)`. Scores or logarithms outside
  the range from 0 to 1 raise `ValueError`.
- `state` is whatever else the model needs, such as a hidden state or a cache, or None. It consists of tensors with one
  row for each prefix, which may be nested in tuples, lists or dicts. The decoder selects and repeats their rows to
  follow the prefixes. Numbers and strings pass through unchanged.
"""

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
