"""Transport problems of up to 40 points a side, checked by a linear program and by differences."""

import numpy as np

from support.plans import random_plans
from support.stress.checks import TOLERANCE
from support.stress.scores import FILLS, pick


def check_derivatives(rng, problem, solution, temperature):
    """Along a change of the scores, the masses and the capacities. Returns False at a kink."""
    unit, plan = problem.rows.mean(), solution.marginals
    # Scaling the cells of a plan gives masses that have one, unless a capacity is in the way.
    moved = problem.feasible * rng.normal(size=plan.shape) * (problem.feasible * 1.01 < problem.limits)
    changes = {"scores": temperature * unit * rng.normal(size=plan.shape), "rows": moved.sum(1), "cols": moved.sum(0)}
    if np.ndim(problem.capacity):
        # Where both grow by the same share, a cell of that plan may be full.
        shares = rng.normal(size=plan.shape)
        moved = problem.feasible * shares
        changes |= {"rows": moved.sum(1), "cols": moved.sum(0), "capacity": problem.capacity * shares}
    weights = rng.normal(size=plan.shape)
    gradients = [solution.constraint_vjp(weights), solution.constraint_vjp(value_grad=1.0)]
    gradients[0]["scores"], gradients[1]["scores"] = solution.vjp(weights), plan
    found = np.array([sum((each[name] * changes[name]).sum() for name in changes) for each in gradients])
    # Both sides of a kink can agree by symmetry, but then its cells come into use.
    size = np.abs(problem.scores[plan > 0]).max() + temperature * plan.max()
    scales = np.array([unit, size * problem.rows.sum() or 1])
    for step in (1e-5, 1e-7):
        sides = []
        for signed in (step, -step):
            inputs = {name: getattr(problem, name) + signed * change for name, change in changes.items()}
            other = problem.factor(**inputs).solve(temperature=temperature)
            sides.append(np.array([(weights * (other.marginals - plan)).sum(), other.value - solution.value]) / signed)
            if ((other.marginals > 0) != (plan > 0)).any():
                return False
        tolerance = scales * (1e-4 + 1e-9 / step)
        if (np.abs(sides[0] - sides[1]) > tolerance).any():
            return False
        if (np.abs(found - sides[0]) <= 2 * tolerance).all():
            return True
    raise AssertionError(f"the derivatives are {found}, but the differences are {sides[0]}")


def try_transport(rng, log):
    problem, temperature = random_plans(rng, pick(rng, [4, 12, 40])), pick(rng, [1.0, 1.0, 1.0, 0.01, 30.0, 0.0])
    log.update(name="transport", shape=problem.scores.shape, temperature=temperature)
    scores, unit = problem.scores, problem.rows.mean()
    if rng.random() < 0.3:
        scores = np.where(scores == -np.inf, -pick(rng, FILLS), scores)
    solution = problem.factor(scores=scores).solve(temperature=temperature)
    plan = solution.marginals
    assert problem.violation(plan) <= 1e-9 * unit, "infeasible"
    if unit == 0:
        return "value"
    assert problem.gap(plan, temperature) <= 1e-9, "not optimal"
    value = np.where(plan > 0, problem.scores - temperature / 2 * plan, 0) * plan
    assert abs(solution.value - value.sum()) <= TOLERANCE * np.abs(value).sum() + 1e-9 * unit
    # A step of the scores must outweigh their rounding.
    if temperature and np.abs(problem.scores[plan > 0]).max() > 1e5 * temperature * unit:
        return "value"
    return "gradient" if check_derivatives(rng, problem, solution, temperature) else "kink"
