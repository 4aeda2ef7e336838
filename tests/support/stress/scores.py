"""Scores with ties, fills, bonuses and shifts, kept in pieces so that the right answer is known."""

from typing import NamedTuple

import numpy as np

KINDS = ["normal", "normal", "whole", "whole", "halves", "duplicated", "bfloat16", "zeros", "late ties"]
FILLS = [1e9, 2.0**40, 1e16, 1e20, 1e30, float(np.finfo(np.float32).max), 1e100, float(np.finfo(float).max)]
BONUSES = [1e9, 3.7e12, 1e16, 2.0**70, 1e30]

# For comparing two routes to one answer. Each takes a generator and a shape.
ROUTE_KINDS = {
    "normal": lambda rng, shape: rng.normal(size=shape),
    "flat": lambda rng, shape: 0.1 * rng.normal(size=shape),
    "whole": lambda rng, shape: np.round(0.7 * rng.normal(size=shape)),
    "zero": lambda rng, shape: np.zeros(shape),
    "shifted": lambda rng, shape: rng.normal(size=shape) + 1e3,
    "banned": lambda rng, shape: np.where(rng.random(shape) < 0.1, -np.inf, rng.normal(size=shape)),
    "filled": lambda rng, shape: np.where(rng.random(shape) < 0.1, -1e9, rng.normal(size=shape)),
}


def pick(rng, options):
    return options[rng.integers(len(options))]


def ordinary(rng, shape, kind, scale):
    scores = rng.normal(size=shape)
    if kind in ("whole", "halves"):
        return np.round(scores * max(scale, 1)) / (1 if kind == "whole" else 2)
    if kind == "duplicated":
        return scale * rng.choice(rng.normal(size=rng.integers(2, 30)), shape)
    if kind == "bfloat16":
        fractions, exponents = np.frexp(scale * scores)
        return np.ldexp(np.round(256 * fractions), exponents - 8)
    if kind == "late ties":
        scores[len(scores) * 4 // 5 :] = np.round(scores[len(scores) * 4 // 5 :])
    return scale * scores * (kind != "zeros")


class Scores(NamedTuple):
    """Flat scores: moderate + shift + the sum of each level's size times its signs. Levels go from the largest down."""

    moderate: np.ndarray
    shift: np.ndarray  # It adds the same to the score of every structure.
    sizes: list
    signs: list

    def unshifted(self):
        return self.moderate + sum(size * signs for size, signs in zip(self.sizes, self.signs, strict=True))

    def whole(self):
        return self.unshifted() + self.shift

    @property
    def plain(self):
        """Which scores are moderate."""
        return (np.abs(self.signs).sum(0) == 0) & (self.moderate > -np.inf)


def spoil(rng, moderate, n_parts, groups, may_ban=True):
    """Add extremes. `groups` numbers sets of scores whose marginals have a fixed sum, with -1 for no set."""
    size, trouble = len(moderate), pick(rng, ["none"] * 5 + ["bans", "fills", "fills", "bonuses", "shifts", "all"])
    shift, levels = np.zeros(size), {}
    if trouble == "bans" and may_ban:
        moderate = np.where(rng.random(size) < pick(rng, [0.02, 0.2]), -np.inf, moderate)
    free = np.ones(size, bool)
    for _ in range(rng.integers(1, 4 if trouble == "fills" else 2) if trouble in ("fills", "all") else 0):
        if groups.max() > 0 and rng.random() < 0.4:
            chosen = groups >= groups.max() * rng.uniform(0.6, 1)
        else:
            chosen = rng.random(size) < pick(rng, [0.02, 0.2, 0.6])
        levels.setdefault(pick(rng, FILLS), np.zeros(size))[chosen & free] = -1
        free &= ~chosen
    for _ in range(rng.integers(1, 3) if trouble in ("bonuses", "all") else 0):
        bonus = pick(rng, [each for each in BONUSES if all(each == s or not 1e-3 < each / s < 1e3 for s in levels)])
        chosen = np.isin(np.arange(size), rng.integers(n_parts, size=pick(rng, [1, 3, 10])))
        levels.setdefault(bonus, np.zeros(size))[chosen & free] = 1
        free &= ~chosen
    moderate = np.where(free, moderate, 0)
    if trouble in ("shifts", "all") and groups.max() >= 0:
        # Whole shifts of up to 2^44 leave 64ths exact.
        moderate = np.round(64 * moderate) / 64
        count, power = groups.max() + 1, 2.0 ** pick(rng, [20, 30, 40, 42])
        amounts = pick(rng, [np.ones(count), rng.integers(-3, 4, count), rng.normal(size=count).clip(-4, 4)])
        whole_groups = np.bincount(groups[~free & (groups >= 0)], minlength=count) == 0
        shift = np.append(np.round(power * amounts) * whole_groups, 0)[groups]
    sizes = sorted(levels, reverse=True)
    return Scores(moderate, shift, sizes, [levels[each] for each in sizes])
