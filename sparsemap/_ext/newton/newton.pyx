"""Dual Newton: with multipliers y, u = project(scores - A'y), and the dual's gradient is A u - b.

Reduced scores are updated step by step rather than recomputed. Rounding then acts as a tiny change of the
scores, and the rows are met to full accuracy however large the multipliers grow.
"""

from libc.math cimport INFINITY, fabs, rint, sqrt
from libc.string cimport memcpy, memset

from sparsemap._ext.base.arrays cimport read
from sparsemap._ext.base.memory cimport Arena, doubles, ints, spend, take
from sparsemap._ext.base.vectors cimport (
    Bits,
    Lanes,
    clip,
    fill,
    lane_sum,
    largest,
    largest_size,
    list_above,
    load,
    lowest_bit,
    minus,
    noise,
    plus_product,
    splat,
    vectorised,
)
from sparsemap._ext.linalg.faces cimport (
    FREE,
    GROUP,
    System,
    clear_face,
    close_cell,
    face_vector,
    largest_hull,
    multiply_normal,
    random_direction,
    solve_normal,
)
from sparsemap._ext.linalg.projections cimport choose, project_count, ranked
from sparsemap._ext.linalg.sparse cimport Entry, add_row_to, append, close_row, reserve, row_dot
from sparsemap._ext.model.program cimport BOX, COUNT, SOLVER, Block, Constraint, blame, is_broken, is_slack
from sparsemap._ext.model.scope cimport INFEASIBLE, SOLVED, STOPPED, Projector, Scope
from sparsemap._ext.model.structure cimport Structure

include "blocks.pxi"
include "infeasibility.pxi"
include "direction.pxi"
include "line_search.pxi"
include "coordinate_ascent.pxi"
include "continuation.pxi"
include "lazy_rows.pxi"
include "linear_programs.pxi"
include "verification.pxi"

# The dual Newton method over a program's blocks and rows.


cdef double ROUNDING = 1e-7  # a residual under this that no step improves is rounding error
cdef double MATRIX_ROUNDING = 1e-11  # the same for the caller's rows, where it may also be a conflict
cdef double FARTHEST = 1e9  # a term of this size leaves an error of 1e-7 in a reduced score
cdef double WARM_TOLERANCE = 1e-2  # enough for a solution that only starts a colder one
cdef double ROUGHLY = 0.1  # of the first residual after new rows
cdef double DENSE = 0.25
cdef int MANY_STEPS = 16
cdef double LONG_STEP = 40  # steps longer than this call for a higher temperature


cdef double measure_residual(State* state) noexcept nogil:
    cdef const Program* program = state.program
    cdef double gradient, residual = 0
    cdef int i
    for i in range(program.matrix.count):
        gradient = row_dot(&program.matrix, i, program.marginals) - program.constraints[i].bound
        state.gradient[i] = 0 if is_slack(program.constraints + i, gradient) else gradient
        residual = max(residual, fabs(state.gradient[i]))
    return residual


cdef double largest_multiplier(const Program* program) noexcept nogil:
    cdef const Constraint* constraint
    cdef double size = 0
    for constraint in program.constraints[:program.matrix.count]:
        size = max(size, fabs(constraint.multiplier))
    return size


cdef double tie_for(const Program* program, double residual) noexcept nogil:
    return min(1e-7, 1e-12 + 1e-14 * largest_multiplier(program) + 1e3 * residual) if program.matrix.count else 0


cdef bint has_lost_digits(const Program* program, double longest_step) noexcept nogil:
    """Whether huge multipliers have blurred the reduced score of a variable that is not far beyond its bounds."""
    cdef double term, size = max(longest_step, largest_multiplier(program))
    cdef const Entry* entry
    if size <= FARTHEST:
        return False
    for entry in program.matrix.entries[:program.matrix.size]:
        term = size * fabs(entry.coefficient)
        if term > FARTHEST and (
            program.blocks[program.block_of[entry.index]].kind != BOX or fabs(program.scores[entry.index]) < 1e-6 * term
        ):
            return True
    return False


cdef void measure_gap(const Program* program, Outcome* outcome) noexcept nogil:
    cdef const Constraint* constraint
    cdef const Block* block
    cdef double gradient, end
    cdef int i
    for i in range(program.matrix.count):
        constraint = program.constraints + i
        gradient = row_dot(&program.matrix, i, program.marginals) - constraint.bound
        end = constraint.highest if gradient > 0 else constraint.lowest
        if not is_slack(constraint, gradient):
            outcome.overshoot += constraint.multiplier * gradient
        outcome.gap += fabs(gradient) * min(fabs(end - constraint.multiplier), 1 + fabs(constraint.multiplier))
    for block in program.blocks[:program.n_blocks]:
        if block.kind == SOLVER:
            outcome.gap += block.projector.gap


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


cdef int finds_lazy_rows(State* state, double residual, double goal, bint with_face) except -1 nogil:
    """For marginals that meet the known rows. With `with_face`, finding none leaves the finished face."""
    cdef Program* program = state.program
    # If the first word's marginals are spread thinly, a violation is unlikely, and one search along the face will do.
    cdef bint at_risk = with_face and largest(program.marginals, program.blocks.end) < DENSE
    if not at_risk and add_violated(program, 4 * max(goal, residual), &at_risk):
        return 1
    if with_face:
        finish(program, state.face, tie_for(program, residual))
    return with_face and at_risk and add_tight_rows(program, state.face, residual)


cdef int iterate(State* state, Limits limits, Outcome* outcome) except -1 nogil:
    cdef Program* program = state.program
    cdef Annealing annealing = Annealing(1, 0, NULL)
    cdef int* pairs = ints(&program.space.item, program.matrix.count)
    cdef int n_pairs = list_pairs(program, pairs), idle = 0, failures = 0, adrift = 0, n_rows = 0
    cdef double best = INFINITY, look_below = 0, work = 0, patience = INFINITY, goal
    cdef long long stage_start = 0
    # A variable with a tiny coefficient is pinned down only by a residual that is tinier still.
    cdef double tolerance = limits.tolerance * clip(100 * program.finest, 1e-4, 1)
    cdef double rounding = ROUNDING
    cdef Arena mark = program.space.temp
    while not program.n_culprits:
        program.space.temp = mark
        if n_pairs > 16 and (outcome.iterations == 0 or outcome.residual > 1e-6):
            sweep_pairs(program, pairs, n_pairs, 8 if outcome.iterations == 0 else 2)
            project_all(state)
        state.gradient = doubles(&program.space.temp, program.matrix.count)
        outcome.residual = measure_residual(state)
        # Only an active set's marginals lose accuracy as the multipliers grow.
        if program.has_coefficients and program.blocks.kind != SOLVER:
            rounding = MATRIX_ROUNDING
        elif program.has_coefficients:
            rounding = min(MATRIX_ROUNDING + 1e-14 * largest_multiplier(program), ROUNDING)
        idle = idle + 1 if 0.5 * best <= outcome.residual <= rounding else 0
        best, goal = min(best, outcome.residual), tolerance if annealing.temperature == 1 else WARM_TOLERANCE
        if outcome.residual <= goal or idle > 8:
            look_below, best = -1, INFINITY
            if finds_lazy_rows(state, outcome.residual, goal, limits.with_face and annealing.temperature == 1):
                continue
            if annealing.temperature == 1:
                return STOPPED if state.blocks_stopped else SOLVED
            cool(&annealing, program, False)
            state.radius, state.caution, stage_start = 1, 0, outcome.iterations
            project_all(state)
            continue
        # SparseMatrix found late undo the polishing of earlier ones, so look once as soon as those are roughly met.
        if look_below < 0:
            look_below = ROUGHLY * outcome.residual
        elif outcome.residual < look_below:
            look_below = 0
            if add_violated(program, 2 * outcome.residual):
                look_below, best = -1, INFINITY
                continue
        work += 30.0 * program.size + 70.0 * program.matrix.size
        if limits.may_give_up and annealing.temperature == 1 and outcome.iterations % 4 == 1:
            patience = active_set_cost(program)
        failures += state.blocks_stopped
        if work > patience or failures > 3 or state.step_size > FARTHEST / program.finest:
            return STOPPED
        if outcome.iterations >= limits.iterations:
            if annealing.temperature > 1:
                cool(&annealing, program, True)
                project_all(state)
            return STOPPED
        outcome.iterations += 1
        state.careful = outcome.iterations - stage_start > MANY_STEPS
        take_step(state, outcome.residual, state.radius > LONG_STEP or outcome.iterations % 16 == 0)
        state.longest = max(state.longest, state.step_size)
        # Long steps, or many short ones that get nowhere, both mean that the multipliers have far to go.
        adrift = adrift + 1 if outcome.residual > WARM_TOLERANCE and program.matrix.count == n_rows else 0
        n_rows = program.matrix.count
        if (state.step_size > LONG_STEP or adrift > 40) and not program.n_culprits and heat(&annealing, program):
            state.radius, adrift = 8, 20 * (adrift > 40)
            project_all(state)
    return INFEASIBLE


cdef int optimise(Program* program, Face* face, Limits limits, Outcome* outcome) except -1 nogil:
    cdef Arena* arena = &program.space.item
    cdef State state
    cdef int status
    state.program, state.face, state.radius, state.caution = program, face, 1, 0
    state.step_size = state.longest = 0
    state.push, state.trial = doubles(arena, program.size), doubles(arena, program.size)
    state.previous, state.slots = doubles(arena, program.size), ints(arena, program.size)
    state.touched = ints(arena, program.n_blocks)
    outcome[0] = Outcome(0, 0, 0, 0)
    project_all(&state)
    status = iterate(&state, limits, outcome)
    if status != INFEASIBLE:
        measure_gap(program, outcome)
    return STOPPED if status == SOLVED and has_lost_digits(program, state.longest) else status
