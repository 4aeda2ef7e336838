"""Chooses an engine for one item, and another if that gives up."""

from libc.math cimport INFINITY

from sparsemap._ext.annealing cimport rescale
from sparsemap._ext.assembly cimport assemble
from sparsemap._ext.blocks cimport finish
from sparsemap._ext.export cimport Answer, consult
from sparsemap._ext.face cimport open_face
from sparsemap._ext.newton cimport Limits, optimise, tie_for
from sparsemap._ext.peeling cimport peel
from sparsemap._ext.problem cimport Problem
from sparsemap._ext.program cimport close_program
from sparsemap._ext.projector cimport ILL_CONDITIONED, SOLVED, STOPPED, Projector, Scope
from sparsemap._ext.relaxation cimport normalise, optimise_linear
from sparsemap._ext.ties cimport add_tight_rows, has_tied_scores
from sparsemap._ext.vectors cimport largest_size
from sparsemap._ext.verification cimport is_well_conditioned, round_solution
from sparsemap._ext.vertices cimport MAX_VERTICES
from sparsemap._ext.workspace cimport doubles

cdef double NEWTON_TOLERANCE = 1e-10
cdef long long NEWTON_STEPS = 300  # by then an interior-point method would have finished
cdef double SHARPER = 50  # see list_by_active_set


cdef void sharpen(Program* program, const double* known) noexcept nogil:
    cdef const Scope* scope = program.scopes
    cdef int i
    if max(largest_size(program.scores, program.size), largest_size(scope.extra, scope.extra_size)) > 1e4:
        return
    rescale(program, SHARPER)
    for i in range(program.size):
        program.scores[i] -= (SHARPER - 1) * known[program.positions[i]] if program.positions[i] >= 0 else 0


cdef Projector* prepare(const Request* request, Program* program, Face* face) except? NULL nogil:
    """Make room for the face. Returns a lone factor's own solver, if it has one, with the caller's limits."""
    cdef size_t variables = program.size, cells = program.n_blocks
    cdef Projector* lone = NULL
    cdef const Scope* scope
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
    return lone


cdef int attempt(
    const Request* request, Program* program, Face* face, bint oracles_only, Outcome* outcome, const double* known=NULL
) except -1 nogil:
    """Assemble the program and solve it. It gets its face too, unless the engine gave up by itself."""
    cdef int status = assemble(program, <Problem>request.problem, request.item, request.extra, oracles_only)
    cdef Limits limits = Limits(
        NEWTON_TOLERANCE if request.tolerance < 0 else request.tolerance,
        NEWTON_STEPS if request.limit < 0 else request.limit,
        request.has_oracle and request.limit < 0,
        False,
    )
    cdef const Scope* scope
    cdef Answer answer = Answer(1, NULL, False)
    cdef bint linear = not program.input.penalised and not oracles_only
    if status != SOLVED or program.size == 0:
        return status
    if known != NULL:
        sharpen(program, known)
    cdef Projector* lone = prepare(request, program, face)
    cdef bint lazy = False, only_rows = True
    for scope in program.scopes[:program.n_scopes]:
        lazy, only_rows = lazy or scope.lazy, only_rows and scope.projector == NULL and scope.extra_size == 0
    # Other factors' faces can be finished only once.
    limits.with_face = lazy and only_rows and not linear and request.tolerance < 0
    answer.unit = normalise(program) if linear else 1
    if request.solver != NULL:
        status = consult(request.solver, program, face, &answer)
        if status != SOLVED or answer.complete:
            if linear and answer.complete:
                round_solution(program)
            return status
    if linear:
        status = optimise_linear(program, face, limits, answer.unit, answer.start, outcome)
    else:
        status = optimise(program, face, limits, outcome)
        outcome.iterations += 0 if lone == NULL else lone.iterations
    if status > STOPPED or (status == STOPPED and request.limit < 0):
        return status
    if status == STOPPED or not limits.with_face:
        finish(program, face, tie_for(program, outcome.residual))
    if status == STOPPED or (request.tolerance >= 0 and outcome.residual > NEWTON_TOLERANCE):
        return status
    if lazy and not linear and not limits.with_face:
        add_tight_rows(program, face, outcome.residual)
    # A search needs only a bound from its relaxations, and rounding checks their whole solutions exactly.
    if program.finest < 1 and not program.input.lenient:
        if not is_well_conditioned(program, face, outcome.residual):
            return ILL_CONDITIONED
    if linear:
        round_solution(program)
    return SOLVED


cdef int suits_peeling(const Program* program, const Face* face) except -1 nogil:
    """On a sparse face of a long sentence, peeling keeps running into lazy rows, and the active set is cheap.

    Under ties an earlier solve may have found fewer tight rows, and only the active set covers any such face.
    """
    cdef const Scope* scope = program.scopes
    if scope.projector != NULL or scope.extra_size:
        return False
    if not scope.lazy or face.size > max(500, 8 * scope.shape.rows):
        return True
    return scope.shape.rows <= 36 and not has_tied_scores(program, face)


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


cdef int solve_item(const Request* request, Program* program, Face* face, Outcome* outcome) except -1 nogil:
    cdef int status = attempt(request, program, face, request.has_oracle and not program.input.penalised, outcome)
    cdef int dimension
    if status == STOPPED and request.limit < 0 and request.has_oracle and program.scopes.projector == NULL:
        close_program(program)
        status = attempt(request, program, face, True, outcome)
    if status == SOLVED and program.size and request.listing and program.scopes.described:
        dimension = face.size - face.n_cells - face.rows.count
        if suits_peeling(program, face) and peel(program, face, tie_for(program, outcome.residual), request.listing):
            return SOLVED
        if dimension > MAX_VERTICES:
            with gil:
                raise MemoryError(f"the mixture needs over {MAX_VERTICES} structures, the active set's limit")
        status = list_by_active_set(request, program, face, outcome)
    return status
