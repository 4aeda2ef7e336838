"""Newton's method on the dual of a program of blocks and rows.

Give each row a multiplier y. The blocks are then independent, with the solution u = project(scores - A'y), and the
gradient of the dual is A u - b. Its largest entry that no bound holds back is the *residual*. The dual is piecewise
quadratic, and its Hessian on the present piece is -A J A', where J is the Jacobian of the blocks' projections. So a
step solves that system and searches along the result. On the right piece one step is exact.

This is a semismooth Newton method (Qi and Sun, A nonsmooth version of Newton's method, 1993). The problem is that of
Niculae and Martins, LP-SparseMAP: Differentiable Relaxed Optimization for Sparse Structured Prediction (2020).

The reduced scores, scores - A'y, are updated step by step rather than recomputed. Rounding then acts as a tiny change
of the scores, and the rows are met to full accuracy however large the multipliers grow.
"""

from libc.math cimport INFINITY, cbrt, fabs, isfinite, rint, sqrt
from libc.string cimport memcmp, memcpy, memset

from sparsemap._ext.base cimport tolerances, tuning
from sparsemap._ext.base.memory cimport Arena, Workspace, doubles, enlarged, ints, reset_arena, spend, take
from sparsemap._ext.base.vectors cimport (
    Bits,
    Lanes,
    clip,
    dot,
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
    Dependence,
    System,
    add_dependence,
    add_variable,
    clear_face,
    close_cell,
    depend_on_bound,
    drop_redundancies,
    face_vector,
    factorise_face,
    find_redundancies,
    largest_hull,
    multiply_normal,
    open_face,
    random_direction,
    solve_normal,
)
from sparsemap._ext.linalg.projections cimport choose, project_count, ranked
from sparsemap._ext.linalg.sparse cimport (
    Entry,
    SparseMatrix,
    add_row_to,
    append,
    close_row,
    open_matrix,
    reserve,
    row_dot,
)
from sparsemap._ext.linalg.sparse_cholesky cimport (
    Columns,
    Factorisation,
    Pattern,
    analyse,
    factorise,
    find_order,
    list_columns,
    open_factorisation,
    substitute,
)
from sparsemap._ext.model.program cimport (
    BOX,
    COUNT,
    SOLVER,
    Block,
    Constraint,
    Tracked,
    TrackedPart,
    blame,
    is_broken,
    is_slack,
    literal_value,
    lower_of,
    release_tracked_bounds,
    rescale,
    row_in_order,
    upper_of,
)
from sparsemap._ext.model.scope cimport INFEASIBLE, SOLVED, STOPPED, Projector, Scope, position_of_literal
from sparsemap._ext.model.structure cimport Structure

include "blocks.pxi"
include "dependences.pxi"
include "elimination.pxi"
include "interior_point.pxi"
include "interior_start.pxi"
include "continuation.pxi"
include "state.pxi"
include "restart.pxi"
include "measures.pxi"
include "direction.pxi"
include "line_search.pxi"
include "coordinate_ascent.pxi"
include "lazy_rows.pxi"
include "infeasibility.pxi"
include "verification.pxi"
include "rounding.pxi"


cdef inline bint is_warm(const State* state) noexcept nogil:
    return state.schedule.temperature > 1


cdef inline double goal_of(const State* state) noexcept nogil:
    if is_warm(state):
        return tuning.WARM_RESIDUAL * state.program.magnitude
    # A variable with a tiny coefficient is pinned down only by a residual that is tinier still.
    cdef double share = clip(100 * state.program.finest, tolerances.FINEST_SHARE, 1)
    return state.limits.tolerance * share * min(state.program.magnitude, 1.0)


cdef int settle_pairs(State* state, const int* pairs, int count) except -1 nogil:
    cdef bint first = state.outcome.iterations == 0
    if count > tuning.SWEPT_PAIRS and (first or state.outcome.residual > tolerances.ACCURACY):
        sweep_pairs(state.program, pairs, count, tuning.FIRST_SWEEPS if first else tuning.LATER_SWEEPS)
        project_all(state)
    return 0


cdef int meets_known_rows(State* state) except -1 nogil:
    state.gradient = doubles(&state.program.space.temp, state.program.matrix.count)
    cdef double residual = measure_residual(state)
    if 0.5 * state.best_residual <= residual <= residual_rounding(state.program):
        state.idle += 1
    else:
        state.idle = 0
    state.outcome.residual, state.best_residual = residual, min(state.best_residual, residual)
    return residual <= goal_of(state) or state.idle > tolerances.STUCK_RESIDUAL_STEPS


cdef int finds_lazy_rows(State* state) except -1 nogil:
    """For marginals that meet the known rows. With `limits.with_face`, finding none leaves the finished face."""
    cdef Program* program = state.program
    cdef double residual = state.outcome.residual
    cdef bint with_face = state.limits.with_face and not is_warm(state)
    # If the first block's marginals are spread thinly, a violation is unlikely, and one search along the face will do.
    cdef bint at_risk = with_face and largest(program.marginals, program.blocks.end) < tuning.THIN_MARGINALS
    state.look_below, state.best_residual = -1, INFINITY
    if not at_risk and add_lazy_rows(program, 4 * max(goal_of(state), residual), &at_risk):
        return 1
    if with_face:
        finish_face(program, state.face, tie_for(program, residual))
    return with_face and at_risk and add_tight_rows(program, state.face, residual)


cdef int finds_lazy_rows_early(State* state) except -1 nogil:
    """Rows found late undo the polishing of earlier ones, so look once as soon as those are roughly met."""
    if state.look_below < 0:
        state.look_below = tuning.EARLY_LOOK * state.outcome.residual
    elif state.outcome.residual < state.look_below:
        state.look_below = 0
        if add_lazy_rows(state.program, 2 * state.outcome.residual):
            state.look_below, state.best_residual = -1, INFINITY
            return 1
    return 0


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


cdef bint gives_up(State* state) noexcept nogil:
    cdef const Program* program = state.program
    state.work += 30.0 * program.size + 70.0 * program.matrix.size
    state.failures += state.blocks_stopped
    if state.limits.may_give_up and not is_warm(state) and state.outcome.iterations % 4 == 1:
        state.patience = active_set_cost(program)
    if state.step_size > tolerances.LARGEST_TERM / program.finest or state.outcome.residual == INFINITY:
        return True
    return state.work > state.patience or state.failures > 3


cdef int cool_down(State* state, bint completely) except -1 nogil:
    cool(&state.schedule, state.program, completely)
    state.radius, state.damping, state.stage_start = 1, 0, state.outcome.iterations
    return project_all(state)


cdef int look_for_conflict(State* state) except -1 nogil:
    """Try the last step as a proof, and then the multipliers themselves."""
    cdef Program* program = state.program
    cdef int row
    if not proves_conflict(program, state.gradient):
        for row in range(program.matrix.count):
            state.gradient[row] = program.constraints[row].multiplier
        proves_conflict(program, state.gradient)
    return 0


cdef int advance(State* state) except -1 nogil:
    """Take a step. Long ones mean that the multipliers have far to go, or that the factors conflict."""
    state.outcome.iterations, state.looks = state.outcome.iterations + 1, 0
    cdef double long_step = tuning.LONG_STEP * max(state.program.magnitude, 1.0)
    cdef bint may_conflict = state.radius > long_step or state.outcome.iterations % tuning.CONFLICT_STEPS == 0
    take_step(state)
    if may_conflict:
        look_for_conflict(state)
    if state.step_size > long_step and not state.program.n_culprits and heat(&state.schedule, state.program):
        state.radius = 8
        project_all(state)
    return 0


cdef int iterate(State* state) except -1 nogil:
    cdef Program* program = state.program
    cdef int* pairs = ints(&program.space.item, program.matrix.count)
    cdef int n_pairs = list_pairs(program, pairs)
    cdef Arena mark = program.space.temp
    cdef Restart restart
    restart.pattern, restart.step = NULL, 0 if state.limits.may_restart and suits_interior(program) else -1
    while not program.n_culprits:
        program.space.temp = mark
        settle_pairs(state, pairs, n_pairs)
        if meets_known_rows(state):
            if finds_lazy_rows(state):
                state.looks += 1
                if state.looks > tuning.IDLE_LOOKS and not program.n_culprits:
                    return STOPPED
                continue
            if not is_warm(state):
                return STOPPED if state.blocks_stopped else SOLVED
            cool_down(state, False)
        elif finds_lazy_rows_early(state):
            continue
        elif gives_up(state):
            return STOPPED
        elif state.outcome.iterations >= state.limits.iterations:
            if is_warm(state):
                cool_down(state, True)
            return STOPPED
        elif not restarts(state, &restart, n_pairs):
            advance(state)
    return INFEASIBLE


cdef int optimise(Program* program, Face* face, Limits limits, Outcome* outcome) except -1 nogil:
    cdef Arena* arena = &program.space.item
    cdef State state
    memset(&state, 0, sizeof(State))
    state.program, state.face, state.limits, state.outcome = program, face, limits, outcome
    state.schedule.temperature, state.radius, state.best_residual, state.patience = 1, 1, INFINITY, INFINITY
    state.push, state.trial = doubles(arena, program.size), doubles(arena, program.size)
    state.previous, state.slots = doubles(arena, program.size), ints(arena, program.size)
    state.touched = ints(arena, program.n_blocks)
    outcome[0] = Outcome(0, 0, 0, 0)
    project_all(&state)
    cdef int status = iterate(&state)
    if status != INFEASIBLE:
        measure_gap(program, outcome)
    return STOPPED if status == SOLVED and has_lost_digits(program, state.longest) else status


include "linear_programs.pxi"
