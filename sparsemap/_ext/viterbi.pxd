# A sequence's extra scores are k start scores, k end scores, and then [previous, next] transition matrices:
# one for all steps, or one for each.

# message[next] = max over previous of scores[previous] + matrix[previous, next]
cdef void pass_message(const double* scores, const double* matrix, int k, double* message) noexcept nogil

# The previous state that attains message[state].
cdef int best_previous(const double* scores, const double* matrix, int k, int state) noexcept nogil

# Writes the best tags. `step` is the distance between transition matrices; `table` holds n * k numbers.
cdef bint viterbi(
    const double* scores, const double* extra, Py_ssize_t step, int n, int k, int* tags, double* table
) noexcept nogil
