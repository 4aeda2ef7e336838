"""Partial gold for a case, and its loss by Clarabel over the structures that agree with it."""

import itertools

import numpy as np

from support.reference import solve_qp


def hide(case, rng, structure, share=0.5):
    """The structure with some entries unknown. A Python oracle's real values can be known only at their bounds."""
    unknown = rng.random(np.shape(structure)) < share
    if case.name.startswith("custom"):
        unknown |= (np.array(structure) != 0) & (structure != np.max(case.compact, axis=0))
    return np.where(unknown, -100, structure)


def matches(case, gold):
    """For each structure, which entries of its compact form gold does not contradict."""
    return (np.array(case.compact) == gold) | (gold == -100)


def agreeing(case, gold=None, allowed=None):
    """Which structures agree with the annotation."""
    agree = np.ones(len(case.compact), bool)
    if gold is not None:
        agree &= matches(case, gold).reshape(len(agree), -1).all(1)
    if allowed is not None:
        agree &= ~case.vertices[:, ~allowed.ravel()].any(1)
    return agree


def ruled_out(case, gold=None, allowed=None):
    """1 for each part that an entry of gold contradicts by itself, or that is not allowed."""
    shape = case.parts[0].shape[1:]
    out = np.zeros(shape)
    if gold is not None and not case.zero_one:
        out = np.where(gold == -100, 0, 1.0 - gold)
    elif gold is not None and case.evidence:
        fits = np.pad(matches(case, gold).reshape(len(case.compact), -1), [(0, 0), (0, gold.size)], constant_values=1)
        for part in np.ndindex(shape):
            out[part] = not (fits[:, case.evidence(*part)].all(1) * case.parts[0][(slice(None), *part)]).any()
    elif gold is not None:
        rows = [
            a for a, _ in itertools.takewhile(lambda pair: pair[0] == pair[1], zip(gold.shape, shape, strict=False))
        ]
        fits = matches(case, gold).reshape(len(case.compact), *rows, -1).all(-1)
        out = 1.0 - (case.parts[0].reshape(*fits.shape, -1) * fits[..., None]).any(0).reshape(shape)
    return out if allowed is None else np.where(allowed, out, 1)


def best_among(case, arrays, chosen, temperature):
    """The marginals and the value."""
    polytope = case.polytope(arrays)
    kept = polytope._replace(vertices=polytope.vertices[chosen], scores=polytope.scores[chosen])
    return solve_qp(arrays[0].ravel(), [kept], temperature=temperature)


def reference_loss(case, arrays, gold=None, allowed=None, margin=0.0, temperature=1.0, among=True):
    """The loss and its gradient for the scores. `among` limits both solves to some structures."""
    costed = [arrays[0] + margin * ruled_out(case, gold, allowed), *arrays[1:]]
    first, best = best_among(case, costed, np.ones(len(case.compact), bool) & among, temperature)
    second, value = best_among(case, costed, agreeing(case, gold, allowed) & among, temperature)
    return best - value, (first - second).reshape(arrays[0].shape)
