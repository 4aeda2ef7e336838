"""Dual Newton: with multipliers y, u = project(scores - A'y), and the dual's gradient is A u - b.

Reduced scores are updated step by step rather than recomputed. Rounding then acts as a tiny change of the
scores, and the rows are met to full accuracy however large the multipliers grow.
"""

from libc.math cimport INFINITY, fabs

from sparsemap._ext.annealing cimport Annealing, cool, heat
from sparsemap._ext.ascent cimport State, project_all, take_step
from sparsemap._ext.oracle cimport Oracle
from sparsemap._ext.program cimport SOLVER, Block, Constraint, input_score
from sparsemap._ext.projector cimport INFEASIBLE, SOLVED, STOPPED, Scope
from sparsemap._ext.rows cimport row_dot
from sparsemap._ext.sweeps cimport list_pairs, sweep_pairs
from sparsemap._ext.vectors cimport clip
from sparsemap._ext.workspace cimport Arena, doubles, ints

cdef double ROUNDING = 1e-7  # a residual under this that no step improves is rounding error
cdef double WARM_TOLERANCE = 1e-2  # enough for a solution that only starts a colder one
cdef double ROUGHLY = 0.1  # of the first residual after new rows
cdef int MANY_STEPS = 16
cdef double LONG_STEP = 40  # steps longer than this call for a higher temperature


cdef inline bint held(const Constraint* constraint, double gradient) noexcept nogil:
    return constraint.multiplier >= constraint.highest if gradient > 0 else constraint.multiplier <= constraint.lowest


cdef double measure(State* state) noexcept nogil:
    cdef const Program* program = state.program
    cdef double gradient, residual = 0
    cdef int i
    for i in range(program.rows.count):
        gradient = row_dot(&program.rows, i, program.marginals) - program.constraints[i].bound
        state.gradient[i] = 0 if held(program.constraints + i, gradient) else gradient
        residual = max(residual, fabs(state.gradient[i]))
    return residual


cdef int add_violated(Program* program, double slack) except -1 nogil:
    cdef int before = program.rows.count
    cdef Scope* scope
    for scope in program.scopes[:program.n_scopes]:
        if scope.lazy:
            program.factor = scope.factor
            (<Oracle>scope.oracle).add_violated(program, scope, slack)
    return program.rows.count > before or program.n_culprits > 0


cdef void measure_gap(const Program* program, Outcome* outcome) noexcept nogil:
    cdef const Constraint* constraint
    cdef const Block* block
    cdef double gradient, end
    cdef int i
    for i in range(program.rows.count):
        constraint = program.constraints + i
        gradient = row_dot(&program.rows, i, program.marginals) - constraint.bound
        end = constraint.highest if gradient > 0 else constraint.lowest
        if not held(constraint, gradient):
            outcome.overshoot += constraint.multiplier * gradient
        outcome.gap += fabs(gradient) * min(fabs(end - constraint.multiplier), 1 + fabs(constraint.multiplier))
    for block in program.blocks[:program.n_blocks]:
        if block.kind == SOLVER:
            outcome.gap += block.projector.gap


cdef double size_of_objective(const Program* program) noexcept nogil:
    cdef const Scope* scope
    cdef double score, size = program.rows.count + 1
    cdef int i
    for i in range(program.size):
        if program.marginals[i] > 0 and program.positions[i] >= 0:
            size += fabs(input_score(&program.input, program.positions[i]))
    for scope in program.scopes[:program.n_scopes]:
        for score in scope.extra[:scope.extra_size]:
            size += fabs(score) if score > -INFINITY else 0
    return size


cdef double active_set_cost(const Program* program) noexcept nogil:
    """An estimate in operations, from the dimension of the face, which is about that of the present support."""
    cdef double dimension = -program.n_blocks
    cdef int i
    for i in range(program.size):
        dimension += program.marginals[i] > 0
    # Lazy rows cost a search that the work leaves out, and a tree's oracle is one pass over its scores.
    if program.scopes.lazy:
        dimension = 2 + 2 * dimension
        return 5e3 + dimension * (5.0 * program.size + dimension * dimension / 2)
    dimension = 16 + 2 * dimension
    return 1e5 + dimension * (30.0 * program.size + dimension * dimension / 2)


cdef int iterate(State* state, Limits limits, Outcome* outcome) except -1 nogil:
    cdef Program* program = state.program
    cdef Annealing annealing = Annealing(1, 0, NULL)
    cdef int* pairs = ints(&program.space.item, program.rows.count)
    cdef int n_pairs = list_pairs(program, pairs), idle = 0, failures = 0, adrift = 0, n_rows = 0
    cdef double best = INFINITY, look_below = 0, work = 0, patience = INFINITY, goal
    cdef long long stage_start = 0
    # A variable with a tiny coefficient is pinned down only by a residual that is tinier still.
    cdef double tolerance = limits.tolerance * clip(100 * program.finest, 1e-4, 1)
    cdef double rounding = clip(1e-5 * program.finest, 1e-13, ROUNDING)
    cdef Arena mark = program.space.temp
    while not program.n_culprits:
        program.space.temp = mark
        if n_pairs > 16 and (outcome.iterations == 0 or outcome.residual > 1e-6):
            sweep_pairs(program, pairs, n_pairs, 8 if outcome.iterations == 0 else 2)
            project_all(state)
        state.gradient = doubles(&program.space.temp, program.rows.count)
        outcome.residual = measure(state)
        idle = idle + 1 if 0.5 * best <= outcome.residual <= rounding else 0
        best, goal = min(best, outcome.residual), tolerance if annealing.temperature == 1 else WARM_TOLERANCE
        if outcome.residual <= goal or idle > 8:
            look_below, best = -1, INFINITY
            if add_violated(program, 4 * max(goal, outcome.residual)):
                continue
            if annealing.temperature == 1:
                return STOPPED if state.blocks_stopped else SOLVED
            cool(&annealing, program, False)
            state.radius, state.caution, stage_start = 1, 0, outcome.iterations
            project_all(state)
            continue
        # Rows found late undo the polishing of earlier ones, so look once as soon as those are roughly met.
        if look_below < 0:
            look_below = ROUGHLY * outcome.residual
        elif outcome.residual < look_below:
            look_below = 0
            if add_violated(program, 2 * outcome.residual):
                look_below, best = -1, INFINITY
                continue
        work += 30.0 * program.size + 70.0 * program.rows.size
        if limits.may_give_up and annealing.temperature == 1 and outcome.iterations % 4 == 1:
            patience = active_set_cost(program)
        failures += state.blocks_stopped
        if work > patience or failures > 3:
            return STOPPED
        if outcome.iterations >= limits.iterations:
            if annealing.temperature > 1:
                cool(&annealing, program, True)
                project_all(state)
            return STOPPED
        outcome.iterations += 1
        state.careful = outcome.iterations - stage_start > MANY_STEPS
        take_step(state, outcome.residual, state.radius > LONG_STEP or outcome.iterations % 16 == 0)
        # Long steps, or many short ones that get nowhere, both mean that the multipliers have far to go.
        adrift = adrift + 1 if outcome.residual > WARM_TOLERANCE and program.rows.count == n_rows else 0
        n_rows = program.rows.count
        if (state.step_size > LONG_STEP or adrift > 40) and not program.n_culprits and heat(&annealing, program):
            state.radius, adrift = 8, 20 * (adrift > 40)
            project_all(state)
    return INFEASIBLE


cdef int optimise(Program* program, Face* face, Limits limits, Outcome* outcome) except -1 nogil:
    cdef Arena* arena = &program.space.item
    cdef State state
    cdef int status
    state.program, state.face, state.radius, state.caution = program, face, 1, 0
    state.push, state.trial = doubles(arena, program.size), doubles(arena, program.size)
    state.previous, state.slots = doubles(arena, program.size), ints(arena, program.size)
    state.touched = ints(arena, program.n_blocks)
    outcome[0] = Outcome(0, 0, 0, 0)
    project_all(&state)
    status = iterate(&state, limits, outcome)
    if status != INFEASIBLE:
        measure_gap(program, outcome)
    # Under huge multipliers even a small residual can hide a wrong answer.
    if status == SOLVED and program.finest < 1 and program.input.penalised:
        if outcome.gap > 1e3 * max(limits.tolerance, 1e-10) * size_of_objective(program):
            return STOPPED
    return status
