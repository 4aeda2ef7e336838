"""Sparse relatives of softmax, their losses, and soft ranks."""

from sparsemap.mappings.constrained import constrained_softmax, constrained_sparsemax
from sparsemap.mappings.hinges import sparsegen_lin_hinge_loss, sparsehourglass_hinge_loss, sparsemax_hinge_loss
from sparsemap.mappings.losses import entmax15_loss, entmax_loss, sparsemax_loss
from sparsemap.mappings.pooled import fusedmax, oscarmax
from sparsemap.mappings.ranks import soft_rank, soft_sort, soft_topk
from sparsemap.mappings.scaled import sparsegen, sparsegen_lin, sparsehourglass
from sparsemap.mappings.tsallis import entmax, entmax15, sparsemax

__all__ = [
    "constrained_softmax",
    "constrained_sparsemax",
    "entmax",
    "entmax15",
    "entmax15_loss",
    "entmax_loss",
    "fusedmax",
    "oscarmax",
    "soft_rank",
    "soft_sort",
    "soft_topk",
    "sparsegen",
    "sparsegen_lin",
    "sparsegen_lin_hinge_loss",
    "sparsehourglass",
    "sparsehourglass_hinge_loss",
    "sparsemax",
    "sparsemax_hinge_loss",
    "sparsemax_loss",
]
