# A sequence's extra scores are k start scores, k end scores, and then [previous, next] transition matrices:
# one for all steps, or one for each.

# message[next] = max over previous of scores[previous] + matrix[previous, next]
cdef void pass_message(const double* scores, const double* matrix, int k, double* message) noexcept nogil

# Writes the best tags, or returns False. `ends` is the start and then the end scores, or NULL. `step` is the
# distance between transition matrices, and `table` holds n * k numbers.
cdef bint viterbi(
    const double* scores, const double* ends, const double* transitions, Py_ssize_t step, int n, int k, int* tags,
    double* table,
) noexcept nogil

# After that: turn the table into the best score of a path through each tag, up to a constant for each position.
# `spare` holds 3 k numbers.
cdef void add_futures(
    const double* scores, const double* ends, const double* transitions, Py_ssize_t step, int n, int k, double* table,
    double* spare,
) noexcept nogil


cdef inline void write_path(int* vertex, int n, int k, Py_ssize_t step, int first_transition) noexcept nogil:
    """Turn n tags into their parts, followed by their n - 1 transitions."""
    cdef int t
    for t in range(n - 1):
        vertex[n + t] = first_transition + t * step + vertex[t] * k + vertex[t + 1]
    for t in range(n):
        vertex[t] += t * k
