"""The CRF baseline for parsing: a softmax over single-root dependency trees, by the Matrix-Tree theorem.

Scores are finite and in DepTree's square layout: (batch, dependent, head), with the root arc on the diagonal.
"""

import torch
from torch import Tensor

IMPOSSIBLE = -1e9  # It is finite because logsumexp has no gradient where all its terms are -inf.


def log_partition(scores: Tensor, lengths: Tensor) -> Tensor:
    """The log of the sum of exp(score) over each sentence's trees.

    That sum is a determinant of the graph's Laplacian, which `logdet` loses to cancellation once the best arcs form
    a confident cycle. Gaussian elimination needs no subtraction if each pivot is recomputed as the sum of its row
    (the Grassmann-Taksar-Heyman method), so it can run on logarithms and is accurate at any scale.
    """
    n = scores.shape[-1]
    real = torch.arange(n) < lengths[:, None]
    arcs = scores.double().masked_fill(~(real[:, :, None] & real[:, None, :]), IMPOSSIBLE)
    roots, total = arcs.diagonal(dim1=1, dim2=2), arcs.new_zeros(len(arcs))
    for word in range(n - 1, 0, -1):
        # Leaving the root arc out of the pivot keeps only the trees that have one root.
        pivot = arcs[:, word, :word].logsumexp(-1).where(real[:, word], 0.0)
        total = total + pivot
        # The word's dependents inherit its heads.
        through = arcs[:, :word, word] - pivot[:, None]
        roots = torch.logaddexp(roots[:, :word], through + roots[:, word, None])
        arcs = torch.logaddexp(arcs[:, :word, :word], through[:, :, None] + arcs[:, None, word, :word])
    return (total + roots[:, 0]).to(scores.dtype)


def crf_loss(scores: Tensor, lengths: Tensor, heads: Tensor, labels: Tensor) -> Tensor:
    """The mean negative log-probability of the trees that agree with CoNLL-U heads and labels, negative if unknown.

    Here the scores have a last axis of labels.
    """
    words, arcs = torch.arange(scores.shape[1]), scores.logsumexp(-1)
    real, columns = words < lengths[:, None], torch.where(heads > 0, heads - 1, words)
    labelled = scores.gather(-1, labels.clamp(min=0)[..., None, None].expand(*arcs.shape, 1))[..., 0]
    agreeing = labelled.where(labels[..., None] >= 0, arcs)
    if (heads[real] >= 0).all():
        gold = agreeing.gather(-1, columns[..., None])[..., 0].where(real, 0.0).sum(-1)
    else:
        gold = log_partition(
            agreeing.where((heads[..., None] < 0) | (columns[..., None] == words), IMPOSSIBLE), lengths
        )
    return (log_partition(arcs, lengths) - gold).mean()
