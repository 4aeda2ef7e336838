"""Finds and softens fills."""

from libc.math cimport INFINITY, fabs

from sparsemap._ext.arrays cimport read
from sparsemap._ext.oracle cimport Oracle
from sparsemap._ext.program cimport FILL_SIZE, Softening, softened
from sparsemap._ext.vectors cimport largest, vectorised
from sparsemap._ext.workspace cimport doubles


cdef vectorised find_highest_fill(const double* scores, Py_ssize_t n, double temperature, double* fill) noexcept nogil:
    cdef double[256] fills  # a maximum becomes vector code only over numbers that are in memory
    cdef double level = -temperature * <double>FILL_SIZE
    cdef Py_ssize_t i, start, count
    for start in range(0, n, 256):
        count = min(n - start, 256)
        for i in range(count):
            fills[i] = scores[start + i] if scores[start + i] < level else -INFINITY
        fill[0] = max(fill[0], largest(fills, count))


cdef vectorised find_largest_remainder(const double* scores, Py_ssize_t n, double fill, double* size) noexcept nogil:
    cdef double[256] sizes
    cdef Py_ssize_t i, start, count
    for start in range(0, n, 256):
        count = min(n - start, 256)
        for i in range(count):
            sizes[i] = fabs(softened(scores[start + i], Softening(fill, 0)))
            sizes[i] = sizes[i] if sizes[i] < INFINITY else 0
        size[0] = max(size[0], largest(sizes, count))


cdef vectorised soften(double* scores, Py_ssize_t n, Softening softening) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(n):
        scores[i] = softened(scores[i], softening)


cdef inline Softening outweighing(double fill, double per_part, double parts) noexcept nogil:
    """A stand-in larger than two structures with this many parts can differ by, fills aside."""
    cdef double stand_in = -4 * per_part * (parts + 1)
    return Softening(fill if stand_in > fill else -INFINITY, stand_in)


cdef void soften_fills(Scope* scope, double* scores, Py_ssize_t n) noexcept nogil:
    cdef Py_ssize_t parts = n if (<Oracle>scope.oracle).ranks else scope.shape.width + scope.shape.extra_width
    cdef double fill = -INFINITY, size = 0
    find_highest_fill(scores, n, 1, &fill)
    find_highest_fill(scope.extra, scope.extra_size, 1, &fill)
    find_largest_remainder(scores, n, fill, &size)
    find_largest_remainder(scope.extra, scope.extra_size, fill, &size)
    soften(scores, n, outweighing(fill, size + 1, parts))
    soften(scope.extra, scope.extra_size, outweighing(fill, size + 1, parts))


cdef Py_ssize_t list_raw_scores(Program* program, Numbers extra, double** found) except -1 nogil:
    cdef const Scope* scope
    cdef double* scores
    cdef Py_ssize_t i, n = program.size
    for scope in program.scopes[:program.n_scopes]:
        n += scope.extra_size
    scores = found[0] = doubles(&program.space.temp, n)
    n = program.size
    for i in range(n):
        scores[i] = read(program.input.scores, program.positions[i]) if program.positions[i] >= 0 else 0
    for scope in program.scopes[:program.n_scopes]:
        for i in range(scope.extra_size):
            scores[n] = read(extra, scope.extra_positions[i] - program.n_positions) if scope.extra[i] > -INFINITY else 0
            n += 1
    return n


cdef double raw_fill(Program* program, Numbers extra) except? -1 nogil:
    cdef double* scores
    cdef double fill = -INFINITY
    cdef Py_ssize_t n = list_raw_scores(program, extra, &scores)
    find_highest_fill(scores, n, 1 / program.input.coldness, &fill)
    return fill


cdef int guess_softening(Program* program, Numbers extra) except -1 nogil:
    cdef double* scores
    cdef double fill = -INFINITY, size = 0, temperature = 1 / program.input.coldness
    cdef Py_ssize_t n = list_raw_scores(program, extra, &scores)
    find_highest_fill(scores, n, temperature, &fill)
    find_largest_remainder(scores, n, fill, &size)
    size += program.input.margin
    size += temperature if program.input.penalised or size == 0 else 0
    program.input.softening = outweighing(fill, size, program.size / max(program.finest, 1e-6))
    return 0


cdef double mass_on_fills(const Program* program, Numbers extra) noexcept nogil:
    cdef const Scope* scope
    cdef double mass = 0, level = program.input.softening.fill / 2
    cdef int i
    for i in range(program.size):
        if program.positions[i] >= 0 and read(program.input.scores, program.positions[i]) < level:
            mass += fabs(program.marginals[i])
    for scope in program.scopes[:program.n_scopes]:
        for i in range(scope.extra_size):
            if read(extra, scope.extra_positions[i] - program.n_positions) < level:
                mass += fabs(scope.extra_marginals[i])
    return mass
