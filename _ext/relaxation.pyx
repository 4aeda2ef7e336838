"""Linear programs by the proximal point method: penalise the distance to the last solution until it stays put.

That takes finitely many quadratic solves, each started from the multipliers of the last.
"""

from libc.math cimport INFINITY, fabs

from sparsemap._ext.annealing cimport rescale
from sparsemap._ext.counting cimport ranked
from sparsemap._ext.newton cimport optimise
from sparsemap._ext.projector cimport SOLVED, STOPPED, Scope
from sparsemap._ext.vectors cimport fill, noise
from sparsemap._ext.workspace cimport doubles

cdef double COLDEST = 1e7  # the most that scores of typical size are scaled to


cdef int list_sizes(const double* scores, int n, double* sizes) noexcept nogil:
    cdef int count = 0
    cdef double score
    for score in scores[:n]:
        sizes[count] = fabs(score)
        count += 0 < fabs(score) < INFINITY
    return count


cdef double typical_score(Program* program) except -1 nogil:
    """The lower quartile of the scores' sizes, which fills do not reach."""
    cdef size_t count = program.size
    cdef const Scope* scope
    cdef double* sizes
    for scope in program.scopes[:program.n_scopes]:
        count += scope.extra_size
    sizes = doubles(&program.space.temp, count + 1)
    count = list_sizes(program.scores, program.size, sizes)
    for scope in program.scopes[:program.n_scopes]:
        count += list_sizes(scope.extra, scope.extra_size, sizes + count)
    if count == 0:
        return 1
    return ranked(sizes, count, count - 1 - count // 4, sizes)


cdef int optimise_linear(
    Program* program, Face* face, double tolerance, long long limit, Outcome* outcome
) except -1 nogil:
    cdef double* centre = doubles(&program.space.item, program.size)
    cdef double moved, ratio, scale = 1
    cdef long long iterations = 0
    cdef int i, status, step, shakes = 0, last_fractional = -1, fractional
    rescale(program, 1 / typical_score(program))
    fill(centre, program.size, 0)
    for step in range(300):
        status = optimise(program, face, tolerance, limit, outcome)
        iterations = outcome.iterations = iterations + outcome.iterations
        if status != SOLVED:
            return status
        moved = fractional = 0
        for i in range(program.size):
            moved = max(moved, fabs(program.marginals[i] - centre[i]))
            fractional += 1e-6 < program.marginals[i] < 1 - 1e-6
            program.scores[i] -= program.weights[i] * centre[i]
            centre[i] = program.marginals[i]
        ratio = min(8.0, COLDEST / scale)
        if moved <= 1e-9 + 1e-13 * scale and step:
            if fractional == 0 or (fractional == last_fractional and shakes >= 3):
                return SOLVED
            # Under ties this is the middle of the optimal face. A random push finds a corner, which may be integral.
            shakes, last_fractional, ratio = shakes + 1, fractional, max(1.0, 4096 / scale)
            for i in range(program.size):
                centre[i] += 30 * noise(i, shakes) if 1e-6 < centre[i] < 1 - 1e-6 else 0
        scale *= ratio
        rescale(program, ratio)
        for i in range(program.size):
            program.scores[i] += program.weights[i] * centre[i]
    return STOPPED
