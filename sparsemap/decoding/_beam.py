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
    """What a search proved. Each implies those before it, and only NONE is false."""

    NONE = 0
    OPTIMALITY = 1  # No prefix that was left behind is more probable than the best sequence.
    ENUMERATION = 2  # Nothing of positive probability was left behind, so the hypotheses are the whole support.


class Hypothesis(NamedTuple):
    tokens: list[int]  # They include neither the prompt nor the end token.
    log_probability: float


class SearchResult(NamedTuple):
    hypotheses: list[Hypothesis]  # These are the sequences that ended, best first. There may be none.
    certificate: Certificate


@torch.no_grad()
def beam_search(
    step: Step, start: Any, state: Any = None, *, end: int, width: int = 5, max_length: int, length_penalty: float = 0.0
) -> list[SearchResult]:
    """The most probable sequence for each item of a batch, and whether that is proved.

    Args:
        step: ``step(prefixes, state)`` gives the next token's probabilities, ``(rows, tokens)``, and the new state.
            `prefixes` is ``(rows, length)`` and begins with `start`. Only live prefixes of positive probability are
            passed, so the number of rows varies.
        start: each item's first token, ``(batch,)``, or its prompt, ``(batch, length)``.
        state: tensors with one row for each item, perhaps in tuples, lists or dicts. Rows follow their prefixes.
        end: the token that ends a sequence.
        width: how many extensions each item keeps at each step, those that end included. 1 is greedy search.
        max_length: the most tokens in a sequence, `end` included. Certificates cover longer sequences too.
        length_penalty: rank finished sequences by ``log_probability / length**length_penalty``, with `end` counted.
            Above 0, only enumeration can prove the result.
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
