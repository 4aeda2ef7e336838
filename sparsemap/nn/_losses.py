"""The mappings' losses as modules. Each takes the settings of its function, and is called like torch's losses."""

from __future__ import annotations

from torch import Tensor

from sparsemap.mappings.hinges import sparsegen_lin_hinge_loss, sparsehourglass_hinge_loss, sparsemax_hinge_loss
from sparsemap.mappings.losses import entmax_loss
from sparsemap.nn._function import FunctionModule


class _Loss(FunctionModule):
    def forward(self, input: Tensor, target: Tensor, mask: Tensor | None = None) -> Tensor:
        """Compute the loss.

        Args:
            input: Scores, shaped as the loss function takes them.
            target: The gold classes, probabilities or labels, as the loss function takes them.
            mask: Booleans that broadcast to `input`, True where a score counts.

        Returns:
            A scalar, or with `reduction="none"` one loss for each row.
        """
        return self._apply_function(input, target, mask=mask)


class EntmaxLoss(_Loss):
    """`sparsemap.entmax_loss` as a module. Call it as `loss(input, target, mask=None)`.

    Args:
        alpha: A number from 1 up, or a tensor of them. 1 goes with softmax, and 2 with sparsemax.
        ignore_index: A class that marks rows to skip.
        reduction: `"mean"`, `"sum"` or `"none"`.
        label_smoothing: The share of the target, from 0 to 1, that is spread evenly over the classes.

    Examples:
        >>> import torch
        >>> from sparsemap import nn
        >>> nn.EntmaxLoss(alpha=2.0)(torch.tensor([[1.0, 0.5, -1.0]]), torch.tensor([0]))
        tensor(0.0625)
    """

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
    """`sparsemap.sparsemax_loss` as a module. Call it as `loss(input, target, mask=None)`.

    Args:
        ignore_index: A class that marks rows to skip.
        reduction: `"mean"`, `"sum"` or `"none"`.
        label_smoothing: The share of the target, from 0 to 1, that is spread evenly over the classes.

    Examples:
        >>> import torch
        >>> from sparsemap import nn
        >>> nn.SparsemaxLoss()(torch.tensor([[1.0, 0.5, -1.0]]), torch.tensor([0]))
        tensor(0.0625)
    """

    def __init__(self, *, ignore_index: int = -100, reduction: str = "mean", label_smoothing: float = 0.0) -> None:
        super().__init__(2.0, ignore_index=ignore_index, reduction=reduction, label_smoothing=label_smoothing)


class Entmax15Loss(EntmaxLoss):
    """`sparsemap.entmax15_loss` as a module. Call it as `loss(input, target, mask=None)`.

    Args:
        ignore_index: A class that marks rows to skip.
        reduction: `"mean"`, `"sum"` or `"none"`.
        label_smoothing: The share of the target, from 0 to 1, that is spread evenly over the classes.

    Examples:
        >>> import torch
        >>> from sparsemap import nn
        >>> nn.Entmax15Loss()(torch.tensor([[1.0, 0.6, -1.0]]), torch.tensor([0]))
        tensor(0.2187)
    """

    def __init__(self, *, ignore_index: int = -100, reduction: str = "mean", label_smoothing: float = 0.0) -> None:
        super().__init__(1.5, ignore_index=ignore_index, reduction=reduction, label_smoothing=label_smoothing)


class SparsemaxHingeLoss(_Loss):
    """`sparsemap.sparsemax_hinge_loss` as a module. Call it as `loss(input, target, mask=None)`.

    Args:
        dim: The axis of the labels.
        reduction: `"mean"`, `"sum"` or `"none"`.

    Examples:
        >>> import torch
        >>> from sparsemap import nn
        >>> nn.SparsemaxHingeLoss()(torch.tensor([1.0, 0.5, 0.25]), torch.tensor([1, 1, 0]))
        tensor(0.7500)
    """

    def __init__(self, *, dim: int = -1, reduction: str = "mean") -> None:
        super().__init__(sparsemax_hinge_loss, dim=dim, reduction=reduction)


class SparsegenLinHingeLoss(_Loss):
    """`sparsemap.sparsegen_lin_hinge_loss` as a module. Call it as `loss(input, target, mask=None)`.

    Args:
        lam: A number below 1. The scores are divided by `1 - lam`.
        dim: The axis of the labels.
        reduction: `"mean"`, `"sum"` or `"none"`.

    Examples:
        >>> import torch
        >>> from sparsemap import nn
        >>> nn.SparsegenLinHingeLoss(lam=0.5)(torch.tensor([1.0, 0.5, 0.25]), torch.tensor([1, 1, 0]))
        tensor(1.)
    """

    def __init__(self, lam: float, *, dim: int = -1, reduction: str = "mean") -> None:
        super().__init__(sparsegen_lin_hinge_loss, lam=lam, dim=dim, reduction=reduction)


class SparsehourglassHingeLoss(_Loss):
    """`sparsemap.sparsehourglass_hinge_loss` as a module. Call it as `loss(input, target, mask=None)`.

    Args:
        q: A positive number, as in `sparsemap.sparsehourglass`.
        dim: The axis of the labels.
        reduction: `"mean"`, `"sum"` or `"none"`.

    Examples:
        >>> import torch
        >>> from sparsemap import nn
        >>> nn.SparsehourglassHingeLoss()(torch.tensor([2.75, 2.25, 0.0]), torch.tensor([1, 0, 0]))
        tensor(1.5000)
    """

    def __init__(self, q: float = 1.0, *, dim: int = -1, reduction: str = "mean") -> None:
        super().__init__(sparsehourglass_hinge_loss, q=q, dim=dim, reduction=reduction)
