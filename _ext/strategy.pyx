"""Chooses an engine for one item, and another if that gives up."""

from libc.math cimport INFINITY, fabs

from sparsemap._ext.annealing cimport rescale
from sparsemap._ext.arrays cimport read
from sparsemap._ext.assembly cimport assemble
from sparsemap._ext.blocks cimport finish, tie_for
from sparsemap._ext.face cimport open_face
from sparsemap._ext.fills cimport guess_softening, mass_on_fills
from sparsemap._ext.newton cimport Limits, optimise
from sparsemap._ext.peeling cimport peel
from sparsemap._ext.problem cimport Problem
from sparsemap._ext.program cimport Softening, close_program
from sparsemap._ext.projector cimport SOLVED, STOPPED, Projector, Scope
from sparsemap._ext.relaxation cimport optimise_linear
from sparsemap._ext.ties cimport add_tight_rows, has_tied_scores
from sparsemap._ext.vectors cimport largest_size
from sparsemap._ext.workspace cimport doubles

cdef double NEWTON_TOLERANCE = 1e-10
cdef long long NEWTON_STEPS = 3000
cdef double SHARPER = 50  # see list_by_active_set
cdef double WARM = 1e6  # a size of scores, over the temperature, that the engines handle well


cdef inline void widen(double score, double* least, double* most) noexcept nogil:
    if score != 0 and fabs(score) < INFINITY:
        least[0], most[0] = min(least[0], fabs(score)), max(most[0], fabs(score))


cdef double common_magnitude(const Program* program, Numbers extra) noexcept nogil:
    """The size of the largest score, or 0 if some are negligible beside it."""
    cdef double least = INFINITY, most = 0
    cdef const Scope* scope
    cdef int position
    for position in program.positions[:program.size]:
        widen(read(program.input.scores, position) if position >= 0 else 0, &least, &most)
    for scope in program.scopes[:program.n_scopes]:
        for position in scope.extra_positions[:scope.extra_size]:
            widen(read(extra, position - program.n_positions), &least, &most)
    return most if least > 1e-5 * most else 0


cdef void sharpen(Program* program, const double* known) noexcept nogil:
    cdef const Scope* scope = program.scopes
    cdef int i
    if max(largest_size(program.scores, program.size), largest_size(scope.extra, scope.extra_size)) > 1e4:
        return
    rescale(program, SHARPER)
    for i in range(program.size):
        program.scores[i] -= (SHARPER - 1) * known[program.positions[i]] if program.positions[i] >= 0 else 0


cdef int attempt(
    const Request* request, Program* program, Face* face, bint oracles_only, Outcome* outcome, const double* known=NULL
) except -1 nogil:
    cdef int status = assemble(program, <Problem>request.problem, request.item, request.extra, oracles_only)
    cdef size_t variables, cells
    cdef Limits limits = Limits(
        NEWTON_TOLERANCE if request.tolerance < 0 else request.tolerance,
        NEWTON_STEPS if request.limit < 0 else request.limit,
        request.has_oracle and request.limit < 0,
    )
    cdef Projector* lone = NULL
    cdef const Scope* scope
    if status == SOLVED and program.has_fills and not request.has_stand_in and program.input.softening.stand_in == 0:
        guess_softening(program, request.extra)
        close_program(program)
        status = assemble(program, <Problem>request.problem, request.item, request.extra, oracles_only)
    if status != SOLVED or program.size == 0:
        return status
    if known != NULL:
        sharpen(program, known)
    variables, cells = program.size, program.n_blocks
    for scope in program.scopes[:program.n_scopes]:
        if scope.projector != NULL:
            variables += scope.extra_size
            cells += scope.shape.rows + scope.shape.cols
            lone = scope.projector if (<Problem>request.problem).alone else NULL
    if lone != NULL:
        lone.limit, lone.alone, lone.listing = request.limit, True, request.listing
        if not program.input.penalised or request.tolerance >= 0:
            lone.tolerance = request.tolerance if program.input.penalised else INFINITY
    open_face(face, &program.space.item, variables, cells)
    if not program.input.penalised and not oracles_only:
        return optimise_linear(program, face, limits, outcome)
    status = optimise(program, face, limits, outcome)
    outcome.iterations += 0 if lone == NULL else lone.iterations
    return status


cdef bint suits_peeling(const Scope* scope, const Face* face, bint tied) noexcept nogil:
    """On a sparse face of a long sentence, peeling keeps running into lazy rows, and the active set is cheap.

    Under ties an earlier solve may have found fewer tight rows, and only the active set covers any such face.
    """
    if scope.projector != NULL or scope.extra_size:
        return False
    if not scope.lazy or face.size > max(500, 8 * scope.shape.rows):
        return True
    return scope.shape.rows <= 36 and not tied


cdef int list_by_active_set(const Request* request, Program* program, Face* face, Outcome* outcome) except -1 nogil:
    """Solve a solved item again, for its structures.

    With u known, scores of u + c (scores - u) have the same solution for any c. A large one keeps the active set from
    trying structures that are off the face. It also magnifies the error of u, which ties and large scores cannot bear.
    """
    cdef double* known = NULL
    cdef int i
    cdef bint precise = outcome.residual + outcome.gap < 1e-10 and not program.n_valued
    if face.size > 50 and precise and not has_tied_scores(program, face):
        known = doubles(&program.space.item, program.n_positions)
        for i in range(program.size):
            if program.positions[i] >= 0:
                known[program.positions[i]] = program.marginals[i]
    close_program(program)
    return attempt(request, program, face, True, outcome, known)


cdef int solve(const Request* request, Program* program, Face* face, Outcome* outcome) except -1 nogil:
    cdef bint oracles_only = request.has_oracle and not program.input.penalised
    cdef int status = attempt(request, program, face, oracles_only, outcome)
    cdef Softening* softening = &program.input.softening
    cdef bint tied
    cdef double mass, last_mass = 0
    if status == STOPPED and request.limit < 0 and request.has_oracle and program.scopes.projector == NULL:
        close_program(program)
        status = attempt(request, program, face, True, outcome)
    while status <= STOPPED and program.size:
        finish(program, face, outcome.residual)
        tied = status == SOLVED and program.input.penalised and outcome.residual <= NEWTON_TOLERANCE
        tied = tied and add_tight_rows(program, face)
        if request.listing and program.scopes.described:
            if suits_peeling(program.scopes, face, tied) and peel(
                program, face, tie_for(program, outcome.residual), request.listing
            ):
                break
            status = list_by_active_set(request, program, face, outcome)
            continue
        if softening.fill == -INFINITY or status == STOPPED:
            break
        # Fills that stay in use when their price rises steeply are those that cannot be avoided.
        mass = mass_on_fills(program, request.extra)
        if fabs(mass - last_mass) <= 1e-7 * min(mass, 1.0):
            break
        last_mass, softening.stand_in = mass, max(32 * softening.stand_in, softening.fill)
        close_program(program)
        status = attempt(request, program, face, oracles_only, outcome)
    return status

cdef int solve_at(
    const Request* request, Program* program, Face* face, double coldness, Outcome* outcome
) except -1 nogil:
    close_program(program)
    program.input.coldness, program.input.softening = coldness, Softening(-INFINITY, 0)
    return solve(request, program, face, outcome) == SOLVED


cdef int solve_warmer(const Request* request, Program* program, Face* face, Outcome* outcome) except -1 nogil:
    """Where huge scores defeat the engine, their solution has mostly stopped moving with the temperature.

    Two warmer solves show that, if they differ by no more than the last digit of the scores would explain.
    """
    cdef double* warmer = doubles(&program.space.item, program.n_positions + 1) + 1
    cdef double magnitude = common_magnitude(program, request.extra)
    cdef int i
    if magnitude * program.input.coldness <= WARM:
        return False
    if not solve_at(request, program, face, 0.01 * WARM / magnitude, outcome):
        return False
    for i in range(program.size):
        warmer[program.positions[i]] = program.marginals[i]
    if not solve_at(request, program, face, WARM / magnitude, outcome):
        return False
    for i in range(program.size):
        if program.positions[i] >= 0 and fabs(warmer[program.positions[i]] - program.marginals[i]) > 1e-14 * WARM:
            return False
    return True


cdef int solve_item(const Request* request, Program* program, Face* face, Outcome* outcome) except -1 nogil:
    cdef int status = solve(request, program, face, outcome)
    if status == STOPPED and request.limit < 0 and program.input.penalised:
        return SOLVED if solve_warmer(request, program, face, outcome) else STOPPED
    return status
