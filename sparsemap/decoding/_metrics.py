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
    """Measures of a language model that stay finite when a gold token has probability zero.

    One such token makes ordinary perplexity infinite. This class gives three other measures, from Martins, Marinho and
    Martins (2020). Feed it a corpus in batches with `update`, and then read them. It keeps one number for each token
    that it has seen. Reading a measure before any token was added raises `ValueError`.

    Args:
        ignore_index: A target that marks positions to skip, such as padding.

    Examples:
        This model is always sure of token 0, and is right three times out of four.

        >>> import torch
        >>> from sparsemap.decoding import SparseMetrics
        >>> metrics = SparseMetrics()
        >>> metrics.update(torch.tensor([[1.0, 0.0]] * 4), torch.tensor([0, 0, 0, 1]))
        >>> metrics.sparsemax_score()
        0.75
        >>> round(metrics.jensen_shannon(), 3)  # log(2) / 4
        0.173
        >>> round(metrics.best_epsilon(), 3)  # It smooths the probabilities to 0.75 and 0.25.
        0.5
        >>> round(metrics.epsilon_perplexity(), 3)
        1.755
    """

    def __init__(self, ignore_index: int = -100) -> None:
        self.ignore_index = ignore_index
        self._gold_batches: list[Tensor] = []
        self._squared_norms = 0.0
        self._vocabulary = 0

    @torch.no_grad()
    def update(self, probabilities: Tensor, targets: Tensor) -> None:
        """Add a batch of predictions.

        Args:
            probabilities: The model's distributions, `(..., vocabulary)`. The vocabulary must be the same in every
                call.
            targets: The gold tokens, as integers of shape `(...)`.
        """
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
        """Measure how near the predictions are to the gold tokens, by squared distance.

        A prediction `p` scores `1 - sum((p - gold) ** 2) / 2`, where `gold` is one-hot.

        Returns:
            The mean score, from 0 to 1. Higher is better.
        """
        gold = self._gold()
        return gold.mean().item() + (1 - self._squared_norms / len(gold)) / 2

    def jensen_shannon(self) -> float:
        """Measure the Jensen-Shannon divergence between each prediction and its one-hot gold token.

        Returns:
            The mean divergence in nats, from 0 to `log(2)`. Lower is better.
        """
        gold = self._gold()
        return (_binary_entropy((1 + gold) / 2) - _binary_entropy(gold) / 2).mean().item()

    def epsilon_perplexity(self, epsilon: float | None = None) -> float:
        """Measure the perplexity after adding `epsilon` to every probability and renormalising.

        Args:
            epsilon: A number from 0 up, by default `best_epsilon()`. For a test set, pass the best epsilon of the
                development set, so that nothing is tuned on the test set.

        Returns:
            The perplexity, from 1 up. Lower is better.
        """
        if epsilon is None:
            epsilon = self.best_epsilon()
        if not epsilon >= 0:
            raise ValueError(f"epsilon must be at least 0, not {epsilon}")
        gold = self._gold()
        if epsilon == math.inf:
            return float(self._vocabulary)
        return (math.log1p(epsilon * self._vocabulary) - (gold + epsilon).log().mean()).exp().item()

    def best_epsilon(self) -> float:
        """Find the epsilon that gives the lowest `epsilon_perplexity` on the tokens seen so far.

        Returns:
            That epsilon. It is 0 if smoothing does not help, and infinite if uniform guessing is best.
        """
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
