"""The sparse mappings as modules. Each takes the settings of its function, and is called with scores and a mask."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from sparsemap._backends.dispatch import to_numpy
from sparsemap._base.arrays import Array, refuse_proxy
from sparsemap._base.precision import widened
from sparsemap.mappings.constrained import constrained_softmax, constrained_sparsemax
from sparsemap.mappings.pooled import fusedmax, oscarmax
from sparsemap.mappings.ranks import soft_rank, soft_sort, soft_topk
from sparsemap.mappings.scaled import sparsegen, sparsegen_lin, sparsehourglass
from sparsemap.mappings.tsallis import entmax, entmax15, sparsemax
from sparsemap.nn._function import FunctionModule
from sparsemap.nn._initial import Start, lost_start, surviving


class _Mapping(FunctionModule):
    def forward(self, x: Tensor, mask: Tensor | None = None) -> Tensor:
        """Apply the mapping.

        Args:
            x: Scores of any shape.
            mask: Booleans that broadcast to `x`, True where a score counts. Masked scores get 0.

        Returns:
            A tensor with the shape and dtype of `x`.
        """
        return self._apply_function(x, mask=mask)


class Sparsemax(_Mapping):
    """`sparsemap.sparsemax` as a module. Call it as `layer(x, mask=None)`.

    Args:
        dim: The axis along which the result sums to 1.
        k: The most non-zeros that a row may have. None sets no limit.

    Examples:
        >>> import torch
        >>> from sparsemap import nn
        >>> nn.Sparsemax()(torch.tensor([1.0, 0.5, -1.0]))
        tensor([0.7500, 0.2500, 0.0000])
    """

    def __init__(self, dim: int = -1, *, k: int | None = None) -> None:
        super().__init__(sparsemax, dim=dim, k=k)


class Entmax15(_Mapping):
    """`sparsemap.entmax15` as a module. Call it as `layer(x, mask=None)`.

    Args:
        dim: The axis along which the result sums to 1.

    Examples:
        >>> import torch
        >>> from sparsemap import nn
        >>> nn.Entmax15()(torch.tensor([1.0, 0.6, -1.0]))
        tensor([0.6400, 0.3600, 0.0000])
    """

    def __init__(self, dim: int = -1) -> None:
        super().__init__(entmax15, dim=dim)


class Entmax(_Mapping):
    """`sparsemap.entmax` as a module, with a fixed alpha. Call it as `layer(x, mask=None)`.

    To learn alpha, use `AdaptiveEntmax`.

    Args:
        alpha: A number from 1 up, or a tensor of them. 1 gives softmax, and 2 gives sparsemax.
        dim: The axis along which the result sums to 1.

    Examples:
        >>> import torch
        >>> from sparsemap import nn
        >>> nn.Entmax(alpha=2.0)(torch.tensor([1.0, 0.6, -1.0]))
        tensor([0.7000, 0.3000, 0.0000])
    """

    def __init__(self, alpha: float | Tensor, dim: int = -1) -> None:
        super().__init__(entmax, alpha=alpha, dim=dim)


class AdaptiveEntmax(_Mapping):
    """`sparsemap.entmax` with a learned alpha, so that the model chooses how sparse to be.

    Alpha is `1 + sigmoid(alpha_logit)`, which keeps it between 1 (softmax) and 2 (sparsemax).

    The parameter `alpha_logit` is stored flat. `load_state_dict` also accepts it in the shape of the alphas, but the
    `from_pretrained` of transformers reports that shape as a mismatch. Load such a checkpoint once with
    `model.load_state_dict(safetensors.torch.load_file(path))`, and save it again.

    Args:
        alpha: The initial value, strictly between 1 and 2. An array gives several alphas. It must broadcast to the
            scores and have length 1 along `dim`, such as `(heads, 1, 1)`.
        dim: The axis along which the result sums to 1.
        device: The device of the parameter.
        dtype: The dtype of the parameter.

    Examples:
        >>> import torch
        >>> from sparsemap import nn
        >>> layer = nn.AdaptiveEntmax(alpha=1.5)
        >>> layer(torch.tensor([1.0, 0.6, -1.0])).detach()
        tensor([0.6400, 0.3600, 0.0000])
        >>> layer.alpha.item(), layer.alpha.requires_grad
        (1.5, True)
    """

    def __init__(self, alpha: float | Array = 1.5, dim: int = -1, *, device: Any = None, dtype: Any = None) -> None:
        super().__init__(entmax, dim=dim)
        if isinstance(alpha, Tensor):
            dtype = dtype or alpha.dtype
            if device is None and torch.get_default_device().type != "meta":
                device = alpha.device
        self._alpha_shape: tuple[int, ...] = tuple(np.shape(alpha))
        self._starts["alpha_logit"] = start = _logit_start(alpha)
        # It has at most one axis, because nn.Transformer and others draw anew every parameter that has more.
        logits = torch.empty(self._alpha_shape, device=device, dtype=dtype)
        self.alpha_logit = surviving(nn.Parameter(logits.flatten() if logits.ndim else logits), start)
        self.register_load_state_dict_pre_hook(_reshape_stored_logits)  # type: ignore[no-untyped-call]
        self.reset_parameters()

    @property
    def alpha(self) -> Tensor:
        """The current alpha, as a differentiable tensor in the shape of its initial value."""
        alpha: Tensor = 1 + widened(self.alpha_logit).sigmoid()
        return alpha.reshape(self._alpha_shape)

    def forward(self, x: Tensor, mask: Tensor | None = None) -> Tensor:
        """Apply entmax with the current alpha.

        Args:
            x: Scores of any shape.
            mask: Booleans that broadcast to `x`, True where a score counts. Masked scores get 0.

        Returns:
            Probabilities with the shape and dtype of `x`.
        """
        refuse_proxy(x)
        return self._apply_function(x, self.alpha, mask=mask)

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        if "_alpha_shape" not in state:  # In pickles of format 1, the logits have the shape of alpha.
            self._alpha_shape = tuple(self.alpha_logit.shape)
            self.register_load_state_dict_pre_hook(_reshape_stored_logits)  # type: ignore[no-untyped-call]


def _logit_start(alpha: Any) -> Start:
    if isinstance(alpha, Tensor) and alpha.is_meta:
        return lost_start("alpha", 0.0, "1.5")
    start = np.asarray(to_numpy(alpha), np.float64)
    if not ((start > 1) & (start < 2)).all():
        raise ValueError(f"a learned alpha must start strictly between 1 and 2, not at {start.flatten().tolist()}")
    return Start(np.asarray(np.log((start - 1) / (2 - start))))


def _reshape_stored_logits(module: AdaptiveEntmax, state: dict[str, Any], prefix: str, *_: Any) -> None:
    """State dicts of format 1 hold the logits in the shape of alpha."""
    stored, shape = state.get(f"{prefix}alpha_logit"), module._alpha_shape
    if stored is not None and len(shape) > 1 and stored.shape in (shape, (math.prod(shape),)):
        logits = module.alpha_logit
        state[f"{prefix}alpha_logit"] = stored if stored.ndim == logits.ndim else stored.reshape(logits.shape)


class Fusedmax(_Mapping):
    """`sparsemap.fusedmax` as a module. Call it as `layer(x, mask=None)`.

    Args:
        penalty: A number from 0 up. More gives longer runs of equal probabilities.
        dim: The axis along which the result sums to 1.

    Examples:
        >>> import torch
        >>> from sparsemap import nn
        >>> nn.Fusedmax(penalty=0.2)(torch.tensor([1.0, 0.9, -1.0]))
        tensor([0.5000, 0.5000, 0.0000])
    """

    def __init__(self, penalty: float, dim: int = -1) -> None:
        super().__init__(fusedmax, penalty=penalty, dim=dim)


class Oscarmax(_Mapping):
    """`sparsemap.oscarmax` as a module. Call it as `layer(x, mask=None)`.

    Args:
        penalty: A number from 0 up. More gives larger groups of equal probabilities.
        dim: The axis along which the result sums to 1.

    Examples:
        >>> import torch
        >>> from sparsemap import nn
        >>> nn.Oscarmax(penalty=0.2)(torch.tensor([1.0, -1.0, 0.9]))
        tensor([0.5000, 0.0000, 0.5000])
    """

    def __init__(self, penalty: float, dim: int = -1) -> None:
        super().__init__(oscarmax, penalty=penalty, dim=dim)


class Sparsegen(_Mapping):
    """`sparsemap.sparsegen` as a module. Call it as `layer(x, mask=None)`.

    Args:
        transform: A function from scores to scores of the same shape. A module is trained and saved with this one.
        lam: A number below 1. A larger one is sparser.
        dim: The axis along which the result sums to 1.

    Examples:
        >>> import torch
        >>> from sparsemap import nn
        >>> nn.Sparsegen(torch.abs)(torch.tensor([0.5, -1.0, 0.0]))
        tensor([0.2500, 0.7500, 0.0000])
    """

    def __init__(self, transform: Callable[[Tensor], Tensor], lam: float = 0.0, dim: int = -1) -> None:
        super().__init__(sparsegen, transform=transform, lam=lam, dim=dim)


class SparsegenLin(_Mapping):
    """`sparsemap.sparsegen_lin` as a module. Call it as `layer(x, mask=None)`.

    Args:
        lam: A number below 1. A larger one is sparser.
        dim: The axis along which the result sums to 1.

    Examples:
        >>> import torch
        >>> from sparsemap import nn
        >>> nn.SparsegenLin(lam=-1.0)(torch.tensor([1.0, 0.5, -1.0]))
        tensor([0.6250, 0.3750, 0.0000])
    """

    def __init__(self, lam: float, dim: int = -1) -> None:
        super().__init__(sparsegen_lin, lam=lam, dim=dim)


class Sparsehourglass(_Mapping):
    """`sparsemap.sparsehourglass` as a module. Call it as `layer(x, mask=None)`.

    Args:
        q: A positive number. As it grows, the result tends to sparsemax.
        dim: The axis along which the result sums to 1.

    Examples:
        >>> import torch
        >>> from sparsemap import nn
        >>> nn.Sparsehourglass()(torch.tensor([3.0, 2.0, 0.0]))
        tensor([0.7500, 0.2500, 0.0000])
    """

    def __init__(self, q: float = 1.0, dim: int = -1) -> None:
        super().__init__(sparsehourglass, q=q, dim=dim)


class SoftRank(_Mapping):
    """`sparsemap.soft_rank` as a module. Call it as `layer(x, mask=None)`.

    Args:
        temperature: Higher is smoother. Zero gives the ordinary ranks.
        dim: The axis along which to rank.

    Examples:
        >>> import torch
        >>> from sparsemap import nn
        >>> nn.SoftRank()(torch.tensor([0.5, 3.0, 0.0]))
        tensor([1.7500, 3.0000, 1.2500])
    """

    def __init__(self, temperature: float = 1.0, dim: int = -1) -> None:
        super().__init__(soft_rank, temperature=temperature, dim=dim)


class SoftSort(_Mapping):
    """`sparsemap.soft_sort` as a module. Call it as `layer(x, mask=None)`.

    Args:
        temperature: Higher is smoother. Zero gives the ordinary sort.
        dim: The axis along which to sort.

    Examples:
        >>> import torch
        >>> from sparsemap import nn
        >>> nn.SoftSort(temperature=0.5)(torch.tensor([0.5, 3.0, 0.25]))
        tensor([0.2500, 0.7500, 2.7500])
    """

    def __init__(self, temperature: float = 1.0, dim: int = -1) -> None:
        super().__init__(soft_sort, temperature=temperature, dim=dim)


class SoftTopK(_Mapping):
    """`sparsemap.soft_topk` as a module. Call it as `layer(x, mask=None)`.

    Args:
        k: How many scores to choose in each row.
        temperature: Higher is smoother. Zero gives the ordinary choice.
        dim: The axis along which to choose.

    Examples:
        >>> import torch
        >>> from sparsemap import nn
        >>> nn.SoftTopK(k=2)(torch.tensor([0.5, 3.0, 0.0, -2.0]))
        tensor([0.7500, 1.0000, 0.2500, 0.0000])
    """

    def __init__(self, k: int, temperature: float = 1.0, dim: int = -1) -> None:
        super().__init__(soft_topk, k=k, temperature=temperature, dim=dim)


class _ConstrainedMapping(FunctionModule):
    def forward(
        self,
        x: Tensor,
        upper: float | Tensor | None = None,
        *,
        lower: float | Tensor | None = None,
        mask: Tensor | None = None,
    ) -> Tensor:
        """Apply the mapping within the given bounds.

        Args:
            x: Scores of any shape.
            upper: The most that each probability may be, as a number or a tensor that broadcasts to `x`.
            lower: The least that each probability may be, given in the same way.
            mask: Booleans that broadcast to `x`, True where a score counts. Masked scores get 0.

        Returns:
            Probabilities with the shape and dtype of `x`.
        """
        return self._apply_function(x, upper, lower=lower, mask=mask)


class ConstrainedSoftmax(_ConstrainedMapping):
    """`sparsemap.constrained_softmax` as a module. Call it as `layer(x, upper, lower=None, mask=None)`.

    Args:
        dim: The axis along which the result sums to 1.

    Examples:
        >>> import torch
        >>> from sparsemap import nn
        >>> nn.ConstrainedSoftmax()(torch.tensor([0.6, 0.3, 0.1]).log(), upper=0.5)
        tensor([0.5000, 0.3750, 0.1250])
    """

    def __init__(self, dim: int = -1) -> None:
        super().__init__(constrained_softmax, dim=dim)


class ConstrainedSparsemax(_ConstrainedMapping):
    """`sparsemap.constrained_sparsemax` as a module. Call it as `layer(x, upper, lower=None, mask=None)`.

    Args:
        dim: The axis along which the result sums to 1.

    Examples:
        >>> import torch
        >>> from sparsemap import nn
        >>> nn.ConstrainedSparsemax()(torch.tensor([1.0, 0.5, -1.0]), upper=0.6)
        tensor([0.6000, 0.4000, 0.0000])
    """

    def __init__(self, dim: int = -1) -> None:
        super().__init__(constrained_sparsemax, dim=dim)
