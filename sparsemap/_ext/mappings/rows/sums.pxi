# Blocked summation. Vectors are added up in their own precision, and each chunk's sum moves to a double.
# The rounding error of a sum of floats then does not grow with the length of the row.

cdef enum:
    CHUNK = 64  # A chunk has this many vectors.


cdef struct Sum:
    Doubles chunk  # These bytes hold floats if the terms do.
    double total  # of the finished chunks


cdef inline Sum empty_sum() noexcept nogil:
    return Sum(splat_as(<Doubles*>NULL, 0), 0)


cdef inline void accumulate(Sum* running, Py_ssize_t i, Vector term) noexcept nogil:
    """Add the terms of a row up to its vector i."""
    cdef Vector* chunk = <Vector*>&running.chunk
    chunk[0] += term
    if i & (CHUNK - 1) == CHUNK - 1:
        running.total += lane_sum(chunk[0])
        chunk[0] = splat_as(chunk, 0)


cdef inline double total_of(const Vector* like, Sum running) noexcept nogil:
    return running.total + lane_sum((<Vector*>&running.chunk)[0])


cdef inline double sum_numbers(const Vector* row, Py_ssize_t n) noexcept nogil:
    cdef Sum running = empty_sum()
    cdef Py_ssize_t i
    for i in range(n // width(row)):
        accumulate(&running, i, row[i])
    for i in range(n - n % width(row), n):
        running.total += get(row, i)
    return total_of(row, running)


cdef inline Vector weighted_gaps(const Vector* scores, const Vector* p, double top) noexcept nogil:
    return if_above(p[0], splat_as(p, 0), p[0] * (scores[0] - splat_as(p, top)))


cdef inline double expected_gap(const Vector* scores, const Vector* p, Py_ssize_t n, double top) noexcept nogil:
    """The mean of score - top under p, for at least a vector of numbers."""
    cdef Py_ssize_t i, tail = n - width(p)
    cdef Vector last = weighted_gaps(starting_at(scores, tail), starting_at(p, tail), top)
    cdef Sum gaps = empty_sum()
    accumulate(&gaps, 0, only_last(n % width(p), last))
    for i in range(n // width(p)):
        accumulate(&gaps, i, weighted_gaps(scores + i, p + i, top))
    return total_of(p, gaps)
