"""The mappings in torch operations, for devices other than the CPU.

Nothing here reads a tensor's values, so the host never waits, and the number of steps depends only on the rows' length
and precision, and on alpha if it is a number. For the same reason a bad alpha gives NaN, not an error. Each operation
costs a launch, and each one on whole rows a pass over memory, so tests/mappings/test_operations.py counts both.

`order` is alpha - 1: a number, or a tensor with one for each row. The pivot is the lowest score of the support. Scores
are measured from it, so that a threshold is never rounded to the precision of a larger number.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import pad

from sparsemap._backends.rows import Call
from sparsemap._ext.base.tolerances import DEVICE_LEAST_ORDER, DEVICE_NEAR_SOFTMAX, DEVICE_SOFTMAX_STEPS
from sparsemap.mappings._jacobians import row_sum


class Solved(NamedTuple):
    p: Tensor
    heights: Tensor  # These are the scores less the threshold.
    top: Tensor  # This is each row's best score.
    zero: Tensor  # This holds one 0. Making another would cost a launch.


def masked_scores(call: Call) -> Tensor:
    scores: Tensor = call.scores
    return scores if call.mask is None else torch.where(call.mask, scores, -math.inf)


def entmax(scores: Tensor, order: Any) -> Tensor:
    if not isinstance(order, Tensor) and order in (0.5, 1):
        return (sorted_sparsemax(scores) if order == 1 else sorted_entmax15(scores)).p
    top = scores.amax(-1, keepdim=True)
    valid = top < math.inf
    if isinstance(order, Tensor):
        valid = valid & (order >= 0) & (order < math.inf)
        near = _from_top(scores - top, order.clamp(DEVICE_LEAST_ORDER, DEVICE_NEAR_SOFTMAX))
        p = torch.where(order < DEVICE_NEAR_SOFTMAX, near, _from_pivot(scores, order.clamp(min=DEVICE_NEAR_SOFTMAX)))
    elif order > 0.5:
        p = _from_pivot(scores, torch.full_like(top, min(order, torch.finfo(top.dtype).max)))
    else:
        p = _from_top(scores - top, order) if order > 0 else (scores - top).exp()
    mass: Tensor = row_sum(p)
    return (p / mass.where(valid, math.nan)).masked_fill(top == -math.inf, 0)


def _pivots(ranked: Tensor, places: Tensor) -> Tensor:
    """Measured from these, a row that holds +inf is all NaN, and a row of -inf stays so."""
    return ranked.gather(-1, places).nan_to_num(math.nan, math.nan, 0.0)


def sorted_sparsemax(scores: Tensor, temperature: Any = None) -> Solved:
    """Lowering the pivot by a step gives that much to each score above it. The rest of the mass is shared equally."""
    ranked, n = scores.sort(-1, descending=True).values, scores.shape[-1]
    steps = ranked[..., :-1] - ranked[..., 1:]
    steps = steps if temperature is None else steps / temperature
    sizes = torch.arange(1, n + 1, dtype=scores.dtype, device=scores.device)
    negated = torch.arange(0, -n, -1, dtype=scores.dtype, device=scores.device)
    shares = pad(steps * negated[1:], (1, 0), value=1).cumsum(-1) / sizes
    # Comparing the very numbers that are added below keeps rounding from lifting the next score above zero.
    places = row_sum(shares[..., :-1] > steps)
    gaps = scores - _pivots(ranked, places)
    heights = (gaps if temperature is None else gaps / temperature) + shares.gather(-1, places)
    return Solved(heights.clamp(min=0), heights, ranked[..., :1], negated[:1])


def sorted_entmax15(scores: Tensor) -> Solved:
    """The squares of the positive heights must sum to 4, which is a quadratic equation in the pivot's height."""
    ranked, n = scores.sort(-1, descending=True).values, scores.shape[-1]
    falls = ranked[..., 1:] - ranked[..., :-1]
    negated = torch.arange(0, -n, -1, dtype=scores.dtype, device=scores.device)
    # With each score as the pivot: the sum of the others' leads over it, and 4 less the sum of their squares.
    leads = pad(falls * negated[1:], (1, 0)).cumsum(-1)
    spares = pad(falls * (leads[..., 1:] + leads[..., :-1]), (1, 0), value=4).cumsum(-1)
    places = row_sum(spares[..., 1:] > 0)
    lead, spare = leads.gather(-1, places), spares.gather(-1, places)
    root = spare.addcmul(lead, lead).addcmul(places, spare).sqrt()
    heights = (scores - _pivots(ranked, places)).addcdiv(spare, lead + root)
    positive, zero = heights.clamp(min=0), negated[:1]
    return Solved(zero.addcmul(positive, positive, value=0.25), heights, ranked[..., :1], zero)


def _lack(mass: Tensor, whole: Any, power: Any) -> Tensor:
    """Divided by the slope of the mass, this is Newton's step toward ``mass ** power = whole ** power``."""
    lack: Tensor = mass * (power * (whole / mass).log()).expm1()
    return lack


def _from_top(gaps: Tensor, order: Any) -> Tensor:
    """A multiple of entmax below alpha 1.5, from the scores less their best. A tensor of orders must be near softmax.

    The mass raised to the order is convex in the threshold, so Newton's steps cannot overshoot. A probability is a
    power of a rise, which is order * (score - threshold). Near softmax, the rises lack 1.
    """
    near, double = isinstance(order, Tensor) or order < DEVICE_NEAR_SOFTMAX, gaps.dtype == torch.float64
    rises, exponent = gaps * order, 1 / order
    lift: Any = 0.0 if near else 1.0
    # These steps suffice for the slowest rows known.
    n_steps = DEVICE_SOFTMAX_STEPS + double
    if not near:
        n_steps = 3 + math.ceil(order * (1.25 * math.log2(gaps.shape[-1]) + (8 if double else 1)))

    def powers(bases: Tensor, exponent: Any) -> Tensor:
        """Near softmax, NaN stands for 0."""
        return torch.exp(torch.special.xlog1py(exponent, bases)) if near else bases.clamp(min=0) ** exponent

    for step in range(n_steps):
        lifted = rises + lift
        if step == n_steps - 2:  # Measuring from the threshold so far lets the last steps be finer than its rounding.
            rises, lift = lifted, 0.0
        slopes = powers(lifted, exponent - 1)
        slope, mass = _sum_of_numbers(slopes), _sum_of_numbers(slopes * lifted)
        lift = lift + _lack(mass + slope if near else mass, 1, order) / slope
    p = powers(rises + lift, exponent)
    return p.nan_to_num(0.0) if near else p


def _sum_of_numbers(x: Tensor) -> Tensor:
    return x.nansum(-1, keepdim=True)


def _last_accepted(ranked: Tensor, accepts: Callable[[Tensor], Tensor]) -> Tensor:
    """A binary search in each sorted row, whose first entry counts as accepted."""
    places, size = torch.zeros_like(ranked[..., :1], dtype=torch.long), ranked.shape[-1]
    while size > 1:
        half = size // 2
        places, size = places.add(accepts(ranked[..., half:].gather(-1, places)), alpha=half), size - half
    return ranked.gather(-1, places)


def _find_pivot(scores: Tensor, order: Tensor, exponent: Tensor) -> Tensor:
    """The lowest score at which a threshold would leave the better ones a mass below 1.

    A fractional power of a finite negative number is NaN, so the lower scores drop out of the sum at no cost.
    """
    exponent = torch.where(exponent.frac() == 0, exponent * (1 + torch.finfo(scores.dtype).eps), exponent)
    ranked, limit = scores.sort(-1, descending=True).values, order**-exponent
    finite = ranked.nan_to_num(math.nan, neginf=math.nan)
    return _last_accepted(ranked, lambda trial: _sum_of_numbers((finite - trial) ** exponent) < limit)


def _from_pivot(scores: Tensor, order: Tensor) -> Tensor:
    """A multiple of entmax. A binary search finds the pivot, and Newton's method then finds its probability.

    Newton's steps cannot overshoot on a convex function. Up to alpha 2, the mass raised to the order is convex in the
    pivot's height. Beyond that, the mass itself is convex in the pivot's probability. Either unknown is that
    probability raised to `power`.
    """
    info = torch.finfo(scores.dtype)
    exponent, power, steepness = order.reciprocal().clamp(min=info.tiny), order.clamp(max=1), order.clamp(min=1)
    pivot, root = _find_pivot(scores, order, exponent), power.reciprocal()
    # Larger units keep the slopes at subnormal gaps finite. NaN marks the scores that are not above the pivot.
    gaps, unit = scores - pivot, info.max ** (power / 2) / steepness
    rises, tied, whole = (gaps * (order * unit)).masked_fill(gaps <= 0, math.nan), gaps == 0, unit**exponent
    ties = row_sum(tied)
    unknown = ((whole - _sum_of_numbers(rises**exponent)).maximum(whole * info.eps) / ties) ** power
    # These steps suffice for the slowest rows known, in which a large cluster lies just above the pivot.
    for _ in range(3 + (scores.shape[-1].bit_length() + 1) // 2 + 2 * (scores.dtype == torch.float64)):
        height, tied_mass = unknown**steepness, ties * unknown**root
        bases = rises + height
        p = bases**exponent
        mass, slope = tied_mass + _sum_of_numbers(p), tied_mass.addcmul(height, _sum_of_numbers(p / bases))
        growth = _lack(mass, whole, power) / slope
        # The limits matter only where the pivot's share of the mass is lost to rounding.
        unknown = unknown.addcmul(unknown, growth.clamp(info.eps - 1, 1)).clamp(min=info.eps**2)
    return torch.where(tied, unknown**root, ((rises + unknown**steepness) ** exponent).nan_to_num(0.0))


def keep_best(scores: Tensor, k: int) -> Tensor:
    """The scores with -inf for all but each row's k best. Ties go to the first."""
    least = scores.topk(min(k, scores.shape[-1]), -1).values[..., -1:]
    tied = scores == least
    surplus = tied & (tied.cumsum(-1) + row_sum(scores > least) > k)
    return scores.masked_fill((scores < least) | surplus, -math.inf)


def soft_top_k(scores: Tensor, k: int, temperature: float) -> Tensor:
    """Here the pivot is the best score outside the top k, and its height above the threshold lies from 0 to 1.

    As that height grows, each score passes one bend: better ones reach 1 there, and the others leave 0. A binary search
    finds the last bend before the sum is k. From there on the sum is linear.
    """
    best = scores.topk(min(k + 1, scores.shape[-1]), -1).values
    pivot = best[..., -1:] if k < scores.shape[-1] else torch.full_like(best[..., :1], -math.inf)
    gaps = (scores - pivot) / temperature if temperature else (scores - pivot).sign()
    gaps = gaps.clamp(-1, 1).masked_fill(scores == -math.inf, -1)
    better = (gaps > 0).to(scores.dtype)
    bends, lowest, highest = better - gaps, -better, 1 - better
    missing = (k - row_sum(gaps > 0)).masked_fill(pivot == -math.inf, 0)

    def shortfall(height: Tensor) -> Tensor:
        """Scores at 0 or 1 add nothing to this sum, so a large k costs no accuracy."""
        return torch.sub(missing, row_sum((height - bends).clamp(lowest, highest)))

    bend = _last_accepted(bends.sort(-1).values, lambda trial: shortfall(trial) >= 0)
    slope = row_sum((bends > bend) == (gaps > 0)).clamp(min=1)
    p: Tensor = (((bend - bends) + shortfall(bend) / slope) + better).clamp(0, 1)
    return p.masked_fill(~(scores.amax(-1, keepdim=True) < math.inf), math.nan)
