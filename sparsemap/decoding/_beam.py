"""Beam search for the most probable sequence, which reports when its answer is provably the best.

A sparse model gives most tokens probability zero, so a beam can hold every possible prefix, and the search is then
exact (Peters et al., 2019). Extending a prefix never raises its probability, so the search is also exact if the best
finished sequence is at least as probable as every prefix that it dropped.
"""

from __future__ import annotations

import math
from enum import IntEnum
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from sparsemap._base.arrays import Numbers
from sparsemap._ext.base.tuning import BEAM_DIRECT_BLOCKS, TOKEN_BLOCK
from sparsemap.decoding._steps import Prefixes, Step
from sparsemap.decoding._vocabulary import check_probabilities, in_blocks


class Certificate(IntEnum):
    """What `beam_search` proved about its result.

    Each level implies those below it, so you can compare them. Only `NONE` is false in an `if`. The proofs are about
    the probabilities as your model rounds them.

    Attributes:
        NONE: Nothing is proved. A more probable sequence may exist.
        OPTIMALITY: The first hypothesis is a most probable sequence. It is at least as probable as every prefix that
            the search dropped or left unfinished.
        ENUMERATION: The hypotheses are all the sequences of positive probability. The search dropped none, whether for
            its width or for its length limit.

    Examples:
        >>> from sparsemap.decoding import Certificate
        >>> Certificate.ENUMERATION >= Certificate.OPTIMALITY
        True
        >>> bool(Certificate.NONE)
        False
    """

    NONE = 0
    OPTIMALITY = 1
    ENUMERATION = 2


class Hypothesis(NamedTuple):
    """One finished sequence that `beam_search` found, as a named tuple.

    Attributes:
        tokens: The sequence's tokens, without the prompt and without the end token.
        log_probability: The natural logarithm of its probability, including that of the end token. No length penalty is
            applied to it.

    Examples:
        >>> from sparsemap.decoding import Hypothesis
        >>> tokens, log_probability = Hypothesis([4, 2], -0.5)
        >>> tokens
        [4, 2]
    """

    tokens: list[int]
    log_probability: float


class SearchResult(NamedTuple):
    """What `beam_search` found for one item, as a named tuple.

    Attributes:
        hypotheses: The sequences that ended, each a `Hypothesis`, best first. The list is empty if none ended within
            `max_length`.
        certificate: What the search proved about them, as a `Certificate`.

    Examples:
        This model always ends at once.

        >>> import torch
        >>> from sparsemap.decoding import beam_search
        >>> def step(prefixes, state):
        ...     return torch.tensor([[1.0, 0.0]]), state
        >>> (result,) = beam_search(step, start=[1], end=0, max_length=5)
        >>> result.hypotheses, result.certificate.name
        ([Hypothesis(tokens=[], log_probability=0.0)], 'ENUMERATION')
    """

    hypotheses: list[Hypothesis]
    certificate: Certificate


@torch.no_grad()
def beam_search(
    step: Step, start: Any, state: Any = None, *, end: int, width: int = 5, max_length: int, length_penalty: float = 0.0
) -> list[SearchResult]:
    """Search for each item's most probable sequence, and report whether it is proved to be the best.

    A sparse model gives most tokens probability zero, so the beam can often hold every possible prefix. The search is
    then exact (Peters et al., 2019). It is also exact if its best sequence is at least as probable as every prefix that
    it dropped. The result's `Certificate` says which of these happened.

    An item's search stops once nothing in the beam can beat its best sequence. But as long as it has dropped nothing,
    it goes on to list all possible sequences. If the model allows a loop, that can take until `max_length`.

    Args:
        step: The model. `step(prefixes, state)` takes tokens `(rows, length)`, and returns the next token's
            probabilities `(rows, vocabulary)` and the new state. `sparsemap.decoding` has the details.
        start: Each item's first token, `(batch,)`, or its prompt, `(batch, length)`.
        state: The model's initial state. It is None, or tensors with one row for each item, which may be nested in
            tuples, lists or dicts.
        end: The token that ends a sequence.
        width: How many extensions each item keeps at each step, including those that end. 1 gives greedy search.
        max_length: The most tokens to generate, including `end`. A certificate covers longer sequences too.
        length_penalty: Finished sequences are ranked by `log_probability / length ** length_penalty`, where the length
            includes `end`. Above 0, the certificate is never `OPTIMALITY`, but it can be `ENUMERATION`.

    Returns:
        One `SearchResult` for each item.

    Examples:
        In this model, each token depends only on the one before, and token 0 both starts and ends a sequence. Three
        sequences are possible, with probabilities 0.4, 0.33 and 0.27. Greedy search misses the best.

        >>> import torch
        >>> from sparsemap.decoding import beam_search
        >>> table = torch.tensor([[0.0, 0.6, 0.4], [0.55, 0.0, 0.45], [1.0, 0.0, 0.0]])  # [previous, next]
        >>> def step(prefixes, state):
        ...     return table[prefixes[:, -1]], state
        >>> for width in (1, 2, 3):
        ...     (result,) = beam_search(step, start=[0], end=0, width=width, max_length=10)
        ...     print([found.tokens for found in result.hypotheses], result.certificate.name)
        [[1]] NONE
        [[2], [1]] OPTIMALITY
        [[2], [1], [1, 2]] ENUMERATION
    """
    if width < 1:
        raise ValueError(f"width must be at least 1, not {width}")
    if not 0 <= length_penalty < math.inf:
        raise ValueError(f"length_penalty must be at least 0 and finite, not {length_penalty}")
    prefixes = Prefixes(step, start, state, end, max_length)
    batch = len(prefixes)
    finished: list[list[Hypothesis]] = [[] for _ in range(batch)]
    # These are log-probabilities: of each slot of the beam, the best prefix left behind and the best sequence.
    beam, left_behind, best_score = np.zeros((batch, 1)), np.full(batch, -math.inf), np.full(batch, -math.inf)
    for length in range(1, max_length + 1):
        if not len(prefixes):
            break
        beam, rows, tokens = _best_extensions(beam, prefixes.next_probabilities(), width + 1)
        if beam.shape[1] > width:
            left_behind = np.maximum(left_behind, beam[:, width])
            beam, rows, tokens = beam[:, :width], rows[:, :width], tokens[:, :width]
        ended = (tokens == end) & (beam > -math.inf)
        items = ended.nonzero()[0]
        hypotheses = map(Hypothesis, prefixes.generated(rows[ended]), beam[ended].tolist())
        for item, hypothesis in zip(items.tolist(), hypotheses, strict=True):
            finished[item].append(hypothesis)
        np.maximum.at(best_score, items, beam[ended] / length**length_penalty)
        beam[ended] = -math.inf
        # An item goes on while it could still find a better sequence, or still list its whole support.
        beam[(left_behind > -math.inf) & (beam.max(1) / max_length**length_penalty <= best_score)] = -math.inf
        live = beam > -math.inf
        prefixes.extend(rows[live], tokens[live])
    left_behind = np.maximum(left_behind, beam.max(1))
    return [_result(*item, length_penalty) for item in zip(finished, left_behind.tolist(), strict=True)]


def _best_extensions(beam: Numbers, probabilities: Tensor, count: int) -> tuple[Numbers, Numbers, Numbers]:
    """For each item, best first: the log-probability, the row that is extended and the token. Empty slots are -inf."""
    check_probabilities(probabilities)
    top, top_tokens = _likeliest(probabilities, count)
    live, items = beam > -math.inf, np.arange(len(beam))[:, None]
    candidates = np.full((*beam.shape, top.shape[1]), -math.inf)
    with np.errstate(divide="ignore"):
        candidates[live] = beam[live][:, None] + np.log(np.minimum(top.cpu().double().numpy(), 1))
    # A stable sort breaks ties alike whatever else is in the batch.
    slots, ranks = np.divmod(np.argsort(-candidates.reshape(len(beam), -1), kind="stable")[:, :count], top.shape[1])
    rows = (live.cumsum() - 1).reshape(live.shape)[items, slots]
    return candidates[items, slots, ranks], rows, top_tokens.numpy(force=True)[rows, ranks]


def _likeliest(probabilities: Tensor, count: int) -> tuple[Tensor, Tensor]:
    """The probabilities and tokens of each row's best `count`, or of all if there are fewer."""
    size = probabilities.shape[1]
    if size <= BEAM_DIRECT_BLOCKS * count * TOKEN_BLOCK:
        return probabilities.topk(min(count, size))
    # They lie in the blocks with the highest maxima, or after the last block. A maximum is much faster than topk.
    whole, rest = in_blocks(probabilities)
    blocks = whole.amax(2).topk(count).indices
    kept = whole[torch.arange(len(blocks), device=blocks.device)[:, None], blocks]
    top, places = torch.cat([kept.flatten(1), rest], 1).topk(count)
    blocks = torch.nn.functional.pad(blocks, (0, 1), value=whole.shape[1])
    return top, TOKEN_BLOCK * blocks.gather(1, places // TOKEN_BLOCK) + places % TOKEN_BLOCK


def _result(finished: list[Hypothesis], left_behind: float, length_penalty: float) -> SearchResult:
    finished.sort(key=lambda found: -found.log_probability / (len(found.tokens) + 1) ** length_penalty)
    if not finished:
        return SearchResult(finished, Certificate.NONE)
    if left_behind == -math.inf:
        return SearchResult(finished, Certificate.ENUMERATION)
    optimal = length_penalty == 0 and finished[0].log_probability >= left_behind
    return SearchResult(finished, Certificate.OPTIMALITY if optimal else Certificate.NONE)
