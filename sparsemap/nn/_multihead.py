"""Multi-head attention with entmax in place of softmax, and a learned alpha for each head (Correia et al., 2019)."""

from __future__ import annotations

import math
from collections.abc import Iterable
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from sparsemap._base.arrays import refuse_proxy
from sparsemap.nn._mappings import AdaptiveEntmax, Entmax


class EntmaxMultiheadAttention(nn.MultiheadAttention):
    """`torch.nn.MultiheadAttention` with entmax in place of softmax, so that each head learns how sparse to be.

    It takes the arguments of torch's layer, in the constructor and in the call. So **its masks are True where attention
    is not allowed**, unlike those in the rest of this library. It also loads the state dict of torch's layer, which
    leaves the alphas as they are. From Correia et al. (2019).

    You can assign it to the `self_attn` of a `torch.nn.TransformerEncoderLayer`. It turns off that layer's fused
    softmax, so entmax is used in eval mode too. The alphas keep their initial value when `torch.nn.Transformer`
    initialises its weights, and PEFT's LoRA adapts this layer as it does torch's.

    The attention weights are always held in memory, so memory grows with the square of the length.

    Args:
        embed_dim: The number of features of the queries and of the output.
        num_heads: The number of heads. It must divide `embed_dim`.
        dropout: The probability of dropping an attention weight in training.
        bias: Whether the input and output projections have biases.
        add_bias_kv: Whether to append one learned key and value to each sequence.
        add_zero_attn: Whether to append one key and value of zeros to each sequence.
        kdim: The number of features of the keys, by default `embed_dim`.
        vdim: The number of features of the values, by default `embed_dim`.
        batch_first: Whether tensors are `(batch, positions, features)` rather than `(positions, batch, features)`.
        device: The device of the parameters.
        dtype: The dtype of the parameters.
        alpha: Every head's initial alpha. A learned alpha must lie strictly between 1 (softmax) and 2 (sparsemax).
        learn_alpha: False fixes alpha, which may then be any number from 1 up.

    Examples:
        >>> import torch
        >>> from sparsemap import nn
        >>> attention = nn.EntmaxMultiheadAttention(8, num_heads=2, batch_first=True)
        >>> attention.alpha.tolist()
        [1.5, 1.5]
        >>> words = torch.ones(1, 3, 8)  # Equal words get equal weights.
        >>> output, weights = attention(words, words, words, key_padding_mask=torch.tensor([[False, False, True]]))
        >>> output.shape
        torch.Size([1, 3, 8])
        >>> weights[0, 0].detach()
        tensor([0.5000, 0.5000, 0.0000])
    """

    def __init__(
        self,
        embed_dim: int,
        num_heads: int,
        dropout: float = 0.0,
        bias: bool = True,
        add_bias_kv: bool = False,
        add_zero_attn: bool = False,
        kdim: int | None = None,
        vdim: int | None = None,
        batch_first: bool = False,
        device: Any = None,
        dtype: Any = None,
        *,
        alpha: float = 1.5,
        learn_alpha: bool = True,
    ) -> None:
        super().__init__(
            embed_dim, num_heads, dropout, bias, add_bias_kv, add_zero_attn, kdim, vdim, batch_first, device, dtype
        )
        self.entmax: AdaptiveEntmax | Entmax
        if learn_alpha:
            self.entmax = AdaptiveEntmax(np.full((num_heads, 1, 1), float(alpha)), device=device, dtype=dtype)
        else:
            self.entmax = Entmax(alpha)
        self._add_hooks()

    def reset_parameters(self) -> None:
        """Draw new weights as torch's attention does, and give the alphas their initial value."""
        self.out_proj.reset_parameters()
        for weights in (self.in_proj_weight, self.q_proj_weight, self.k_proj_weight, self.v_proj_weight):
            if weights is not None:
                nn.init.xavier_uniform_(weights)
        for bias in (self.in_proj_bias, self.out_proj.bias):
            if bias is not None:
                nn.init.zeros_(bias)
        for position in (self.bias_k, self.bias_v):
            if position is not None:
                nn.init.xavier_normal_(position)
        self.entmax.reset_parameters()

    @property
    def alpha(self) -> Tensor:
        """Each head's current alpha, as a tensor of shape `(num_heads,)`."""
        return torch.as_tensor(self.entmax.alpha).flatten().expand(self.num_heads)

    def forward(
        self,
        query: Tensor,
        key: Tensor,
        value: Tensor,
        key_padding_mask: Tensor | None = None,
        need_weights: bool = True,
        attn_mask: Tensor | None = None,
        average_attn_weights: bool = True,
        is_causal: bool = False,
    ) -> tuple[Tensor, Tensor | None]:
        """Let `n` queries attend to `m` keys.

        A boolean mask is True where attention is *not* allowed, and a floating-point mask is added to the scores. A
        query whose keys are all masked gets weights of zero, not NaN. For a single sequence, leave out the batch axis
        everywhere.

        Args:
            query: `(n, batch, embed_dim)`, or `(batch, n, embed_dim)` with `batch_first`.
            key: `(m, batch, kdim)`, or `(batch, m, kdim)` with `batch_first`.
            value: `(m, batch, vdim)`, or `(batch, m, vdim)` with `batch_first`.
            key_padding_mask: The keys to ignore, `(batch, m)`. Those keys and their values may hold NaN or infinities.
            need_weights: Whether to return the attention weights.
            attn_mask: The pairs of a query and a key to ignore, `(n, m)` or `(batch * num_heads, n, m)`.
            average_attn_weights: Whether the returned weights are averaged over the heads.
            is_causal: Whether to hide from each query the keys that come after it. This needs no `attn_mask`. If you
                give one, it is used instead.

        Returns:
            A tuple `(output, weights)`.

            - `output`: The attended values, shaped like `query`.
            - `weights`: `(batch, n, m)` if averaged, and otherwise `(batch, num_heads, n, m)`. None without
              `need_weights`.
        """
        refuse_proxy(query)
        if query.is_nested:
            if not (query is key is value and self.batch_first and key_padding_mask is None):
                raise ValueError("a nested tensor needs self-attention, batch_first=True and no key_padding_mask")
            return self._forward_nested(query, need_weights, attn_mask, average_attn_weights, is_causal)
        batched = query.ndim == 3
        queries, keys, values = self._project(query, key, value, key_padding_mask)
        blocked = self._masks(key_padding_mask, attn_mask, is_causal, batched, queries, keys)
        keys, values = self._extended(keys, self.bias_k), self._extended(values, self.bias_v)
        scores = _scores(self._heads(queries * self.head_dim**-0.5), self._heads(keys), blocked)
        weights = functional.dropout(self.entmax(scores), self.dropout, self.training)
        attended = (weights @ self._heads(values)).transpose(1, 2).flatten(2)
        output = self.out_proj(attended if self.batch_first or not batched else attended.transpose(0, 1))
        if not batched:
            output, weights = output[0], weights[0]
        if not need_weights:
            return output, None
        return output, weights.mean(-3) if average_attn_weights else weights

    def _forward_nested(self, states: Tensor, *options: Any) -> tuple[Tensor, Tensor | None]:
        """A TransformerEncoder that was built around torch's attention nests padded batches in eval mode."""
        lengths, padded = [len(item) for item in states.unbind()], states.to_padded_tensor(0.0)
        padding = torch.arange(padded.shape[1]) >= torch.tensor(lengths)[:, None]
        output, weights = self.forward(padded, padded, padded, padding.to(padded.device), *options)
        items = [item[:length] for item, length in zip(output, lengths, strict=True)]
        return torch.nested.as_nested_tensor(items, layout=states.layout), weights

    def _project(self, query: Tensor, key: Tensor, value: Tensor, padding: Tensor | None) -> list[Tensor]:
        """The three projections, each as (batch, positions, embed_dim)."""
        inputs, widths = (query, key, value), (self.embed_dim, self.kdim, self.vdim)
        if query.ndim not in (2, 3) or any(
            states.ndim != query.ndim or states.shape[-1] != width for states, width in zip(inputs, widths, strict=True)
        ):
            raise ValueError(f"query, key and value need 2 or 3 axes and {widths} features, but are {_shapes(inputs)}")
        if padding is not None:
            query, key, value = self._without_padding(query, key, value, padding)
        projections = [
            states[None] if query.ndim == 2 else states if self.batch_first else states.transpose(0, 1)
            for states in self._linear(query, key, value)
        ]
        if projections[0].shape[0] != projections[1].shape[0] or projections[1].shape != projections[2].shape:
            raise ValueError(
                f"query, key and value need one batch size, and the last two one length, but are {_shapes(inputs)}"
            )
        return projections

    def _without_padding(self, query: Tensor, key: Tensor, value: Tensor, padding: Tensor) -> tuple[Tensor, ...]:
        """A weight of zero would not cancel a NaN. Padding that is also a query keeps its finite numbers."""
        hidden = padding if padding.dtype == torch.bool else padding == -math.inf
        hidden = hidden if self.batch_first or hidden.ndim != 2 else hidden.T
        if not (hidden.ndim == key.ndim - 1 and hidden.shape == key.shape[:-1] == value.shape[:-1]):
            return query, key, value  # Later checks say what is wrong.
        kept = torch.where(hidden[..., None], key.nan_to_num(0, 0, 0) if key is query else 0, key)
        return kept if key is query else query, kept, kept if value is key else torch.where(hidden[..., None], 0, value)

    def _linear(self, query: Tensor, key: Tensor, value: Tensor) -> Iterable[Tensor]:
        if self.in_proj_weight is None:
            weights: Any = self.q_proj_weight, self.k_proj_weight, self.v_proj_weight
        else:
            weights = self.in_proj_weight.chunk(3)
        biases = (None,) * 3 if self.in_proj_bias is None else self.in_proj_bias.chunk(3)
        return map(functional.linear, (query, key, value), weights, biases)

    def _masks(
        self,
        padding: Tensor | None,
        pairs: Tensor | None,
        is_causal: bool,
        batched: bool,
        queries: Tensor,
        keys: Tensor,
    ) -> Tensor | None:
        """What the masks add to the (batch, heads, n, m) scores."""
        batch, n, m = queries.shape[0], queries.shape[1], keys.shape[1]
        if is_causal and pairs is None:
            pairs = torch.ones(n, m, dtype=torch.bool, device=queries.device).triu(1)
        if pairs is not None:
            pairs = _additive(pairs, "attn_mask", [(n, m), (batch * self.num_heads, n, m)], queries.dtype)
            pairs = pairs if pairs.ndim == 2 else pairs.reshape(batch, self.num_heads, n, m)
        if padding is None:
            return pairs
        padding = _additive(padding, "key_padding_mask", [(batch, m) if batched else (m,)], queries.dtype)
        return padding.reshape(batch, 1, 1, m) if pairs is None else padding.reshape(batch, 1, 1, m) + pairs

    def _extended(self, states: Tensor, learned: Tensor | None) -> Tensor:
        """With the positions that `add_bias_kv` and `add_zero_attn` ask for."""
        if learned is not None:
            states = torch.cat([states, learned.to(states.dtype).expand(states.shape[0], 1, -1)], 1)
        return functional.pad(states, (0, 0, 0, 1)) if self.add_zero_attn else states

    def _heads(self, states: Tensor) -> Tensor:
        return states.reshape(*states.shape[:2], self.num_heads, self.head_dim).transpose(1, 2)

    def _add_hooks(self) -> None:
        self.register_forward_pre_hook(_prevent_fusing)
        self.register_load_state_dict_pre_hook(_keep_missing_alphas)  # type: ignore[no-untyped-call]
        self._hooked = True

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)  # type: ignore[no-untyped-call]
        if "_hooked" not in state:
            # Pickles of format 1 prevented fusing by claiming to have separate projections, which PEFT refuses.
            self._qkv_same_embed_dim = self.kdim == self.vdim == self.embed_dim
            self._add_hooks()


def _prevent_fusing(*_: Any) -> None:
    """In eval mode, TransformerEncoderLayer runs its own fused softmax, unless one of its modules has a hook."""


def _keep_missing_alphas(layer: EntmaxMultiheadAttention, state: dict[str, Any], prefix: str, *_: Any) -> None:
    """The state dict of torch's attention has none."""
    weights = state.get(f"{prefix}out_proj.weight")
    for name, alphas in layer.entmax.state_dict(keep_vars=True).items():
        if alphas.is_meta and weights is not None:
            alphas = torch.empty_like(alphas, device=weights.device)  # A placeholder gives its initial values.
        state.setdefault(f"{prefix}entmax.{name}", alphas.detach())


def _shapes(tensors: Iterable[Tensor]) -> str:
    return ", ".join(str(tuple(tensor.shape)) for tensor in tensors)


def _scores(queries: Tensor, keys: Tensor, blocked: Tensor | None) -> Tensor:
    """The product accumulates onto the masks, since a separate sum would allocate the scores twice."""
    if blocked is None:
        return queries @ keys.mT
    heads, added_keys = queries.shape[:2], keys.shape[2] - blocked.shape[-1]
    blocked = functional.pad(blocked, (0, added_keys)) if added_keys else blocked
    if torch.compiler.is_exporting():  # Some versions of torch cannot merge the axes below at a dynamic length.
        return queries @ keys.mT + blocked
    masks, queries, keys = (part.flatten(0, 1) for part in (blocked.expand(*heads, -1, -1), queries, keys))
    return torch.baddbmm(masks, queries, keys.mT).view(*heads, queries.shape[1], keys.shape[1])


def _additive(mask: Tensor, name: str, shapes: list[tuple[int, ...]], dtype: torch.dtype) -> Tensor:
    # Only shapes of its rank are compared, since a comparison ties a tracer's dynamic sizes.
    if not any(tuple(mask.shape) == shape for shape in shapes if len(shape) == mask.ndim):
        raise ValueError(f"{name} must have shape {' or '.join(map(str, shapes))}, not {tuple(mask.shape)}")
    if mask.dtype == torch.bool:
        return torch.zeros_like(mask, dtype=dtype).masked_fill(mask, -math.inf)
    if not mask.is_floating_point():
        raise ValueError(f"{name} must be boolean or floating point, not {mask.dtype}")
    return mask.to(dtype)
