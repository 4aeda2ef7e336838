"""The mappings' losses as modules. Each takes the settings of its function, and is called like torch's losses."""

from __future__ import annotations

from torch import Tensor

from sparsemap.mappings.hinges import sparsegen_lin_hinge_loss, sparsehourglass_hinge_loss, sparsemax_hinge_loss
from sparsemap.mappings.losses import entmax_loss
from sparsemap.nn._function import FunctionModule


class _Loss(FunctionModule):
    def forward(self, input: Tensor, target: Tensor, mask: Tensor | None = None) -> Tensor:
        return self._apply_function(input, target, mask=mask)


class EntmaxLoss(_Loss):
    """`sparsemap.entmax_loss` as a module."""

    def __init__(
        self, alpha: float | Tensor, *, ignore_index: int = -100, reduction: str = "mean", label_smoothing: float = 0.0
    ) -> None:
        super().__init__(
            entmax_loss,
            alpha=alpha,
            ignore_index=ignore_index,
            reduction=reduction,
            label_smoothing=label_smoothing,
        )


class SparsemaxLoss(EntmaxLoss):
    """`sparsemap.sparsemax_loss` as a module."""

    def __init__(self, *, ignore_index: int = -100, reduction: str = "mean", label_smoothing: float = 0.0) -> None:
        super().__init__(2.0, ignore_index=ignore_index, reduction=reduction, label_smoothing=label_smoothing)


class Entmax15Loss(EntmaxLoss):
    """`sparsemap.entmax15_loss` as a module."""

    def __init__(self, *, ignore_index: int = -100, reduction: str = "mean", label_smoothing: float = 0.0) -> None:
        super().__init__(1.5, ignore_index=ignore_index, reduction=reduction, label_smoothing=label_smoothing)


class SparsemaxHingeLoss(_Loss):
    """`sparsemap.sparsemax_hinge_loss` as a module."""

    def __init__(self, *, dim: int = -1, reduction: str = "mean") -> None:
        super().__init__(sparsemax_hinge_loss, dim=dim, reduction=reduction)


class SparsegenLinHingeLoss(_Loss):
    """`sparsemap.sparsegen_lin_hinge_loss` as a module."""

    def __init__(self, lam: float, *, dim: int = -1, reduction: str = "mean") -> None:
        super().__init__(sparsegen_lin_hinge_loss, lam=lam, dim=dim, reduction=reduction)


class SparsehourglassHingeLoss(_Loss):
    """`sparsemap.sparsehourglass_hinge_loss` as a module."""

    def __init__(self, q: float = 1.0, *, dim: int = -1, reduction: str = "mean") -> None:
        super().__init__(sparsehourglass_hinge_loss, q=q, dim=dim, reduction=reduction)
