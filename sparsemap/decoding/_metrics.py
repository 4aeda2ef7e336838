"""Measures of a language model that stay finite when a gold token has probability zero.

All three are from Martins, Marinho and Martins (2020).
"""

from __future__ import annotations

import math

import torch
from scipy.optimize import brentq
from torch import Tensor

from sparsemap._base.precision import widened
from sparsemap._ext.base.tolerances import LEAST_SMOOTHING
from sparsemap.decoding._vocabulary import check_probabilities


class SparseMetrics:
    """Epsilon-perplexity, the sparsemax score and the Jensen-Shannon divergence, over all tokens given to `update`.

    It keeps one number for each token, so a corpus can be fed in batches.
    """

    def __init__(self, ignore_index: int = -100) -> None:
        self.ignore_index = ignore_index
        self._gold_batches: list[Tensor] = []
        self._squared_norms = 0.0
        self._vocabulary = 0

    @torch.no_grad()
    def update(self, probabilities: Tensor, targets: Tensor) -> None:
        """Add ``(..., tokens)`` probabilities and their ``(...)`` gold tokens."""
        if probabilities.shape[:-1] != targets.shape or targets.is_floating_point():
            raise ValueError(f"targets must be integers of shape {tuple(probabilities.shape[:-1])}")
        targets = targets.to(probabilities.device)
        scored = targets != self.ignore_index
        if not scored.all():
            probabilities, targets = probabilities[scored], targets[scored]
        check_probabilities(probabilities)
        vocabulary = probabilities.shape[-1]
        if self._vocabulary not in (0, vocabulary):
            raise ValueError(f"the vocabulary changed from {self._vocabulary} tokens to {vocabulary}")
        if ((targets < 0) | (targets >= vocabulary)).any():
            raise ValueError(f"targets must be from 0 to {vocabulary - 1}, or {self.ignore_index} to be ignored")
        self._vocabulary = vocabulary
        self._squared_norms += widened(probabilities).square().sum().item()
        gold = probabilities.gather(-1, targets.long()[..., None]).flatten()
        self._gold_batches.append(gold.cpu().double().clamp(max=1))

    def sparsemax_score(self) -> float:
        """The mean of ``1 - |p - gold|^2 / 2``. It lies in [0, 1], and higher is better."""
        gold = self._gold()
        return gold.mean().item() + (1 - self._squared_norms / len(gold)) / 2

    def jensen_shannon(self) -> float:
        """The mean divergence from the gold token, in nats. It lies in [0, log 2], and lower is better."""
        gold = self._gold()
        return (_binary_entropy((1 + gold) / 2) - _binary_entropy(gold) / 2).mean().item()

    def epsilon_perplexity(self, epsilon: float | None = None) -> float:
        """The perplexity after adding `epsilon` to every probability and renormalising; by default `best_epsilon`."""
        if epsilon is None:
            epsilon = self.best_epsilon()
        if not epsilon >= 0:
            raise ValueError(f"epsilon must be at least 0, not {epsilon}")
        gold = self._gold()
        if epsilon == math.inf:
            return float(self._vocabulary)
        return (math.log1p(epsilon * self._vocabulary) - (gold + epsilon).log().mean()).exp().item()

    def best_epsilon(self) -> float:
        """The epsilon with the lowest perplexity: 0 if smoothing does not help, infinite if uniform guessing wins."""
        gold, uniform = self._gold(), 1 / self._vocabulary

        def slope(share: float) -> float:
            """Of the log-perplexity, which is convex in the uniform distribution's share of the mixture."""
            return ((gold - uniform) / ((1 - share) * gold + share * uniform)).mean().item()

        if slope(LEAST_SMOOTHING) >= 0:
            return 0.0
        if slope(1) <= 0:
            return math.inf
        share = math.exp(
            brentq(lambda log_share: slope(math.exp(log_share)), math.log(LEAST_SMOOTHING), 0, maxiter=500)
        )
        return uniform * share / (1 - share) if share < 1 else math.inf

    def _gold(self) -> Tensor:
        if not any(map(len, self._gold_batches)):
            raise ValueError("no token has been scored: call update() first")
        return torch.cat(self._gold_batches)


def _binary_entropy(p: Tensor) -> Tensor:
    return -torch.xlogy(p, p) - torch.xlogy(1 - p, 1 - p)
