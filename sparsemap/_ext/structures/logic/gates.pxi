"""Logic gates. For either value of the output, a gate is a constraint on how many inputs are on."""


cpdef enum Gate:
    IMPLY
    XOR_OUT
    OR_OUT
    AND_OUT


cdef class GateOracle(Structure):
    """The last variable is the output."""

    cdef Gate gate

    def __init__(self, Gate gate):
        self.gate = gate

    cdef void measure(self, Shape* shape) noexcept nogil:
        shape.width, shape.scratch = shape.cols, 2 * shape.cols * sizeof(double)

    cdef bint is_padding(self, const Scope* scope) noexcept nogil:
        """An item without the output has no such gate. To hold the output at 0 would constrain its real inputs."""
        return scope.shape.cols == 0 or all_padding(scope.literals + scope.shape.cols - 1, 1)

    cdef inline (int, int) inputs_on(self, int n, bint output) noexcept nogil:
        """The least and the most of n inputs that may be on."""
        if self.gate == XOR_OUT:
            return output, output
        if self.gate == OR_OUT:
            return output, n if output else 0
        if not output:
            return 0, n - 1
        return n if self.gate == AND_OUT else 0, n

    cdef double best_with(self, const double* scores, int n, bint output, int* vertex, void* scratch) noexcept nogil:
        """The best structure with this output, and its score."""
        cdef int i, lower, upper
        cdef double total = scores[n] if output else 0
        lower, upper = self.inputs_on(n, output)
        if lower > upper or not choose(scores, n, lower, upper, vertex, <double*>scratch):
            return -INFINITY
        for i in vertex[:upper]:
            total += scores[i] if i >= 0 else 0
        memset(vertex + upper, -1, (n - upper) * sizeof(int))
        vertex[n] = n if output else -1
        return total

    cdef int best(
        self, const Shape* shape, const double* scores, const double* extra, int* vertex, void* scratch
    ) except -1 nogil:
        cdef int n = shape.cols - 1
        cdef int* other = <int*>(<double*>scratch + n + 1)
        cdef double off = self.best_with(scores, n, False, vertex, scratch)
        cdef double on = self.best_with(scores, n, True, other, scratch)
        if on > off:
            memcpy(vertex, other, (n + 1) * sizeof(int))
        (<double*>scratch)[0] = fabs(on - off)
        return max(on, off) > -INFINITY

    cdef int bound_regrets(
        self, const Shape* shape, const double* scores, const double* extra, const int* vertex, void* scratch,
        double* regrets, Arena* arena,
    ) except -1 nogil:
        """A change either keeps the output, or loses at least what `best` found the other output to lose."""
        cdef int i, n = shape.cols - 1
        bound_count_regrets(scores, n, self.inputs_on(n, vertex[n] >= 0)[0], vertex, n, regrets)
        regrets[n] = INFINITY
        for i in range(n + 1):
            regrets[i] = min(regrets[i], (<double*>scratch)[0])
        return 0

    cdef int describe(self, Program* program, Scope* scope) except -1 nogil:
        cdef int i, n = scope.shape.cols - 1
        cdef double* signs = doubles(&program.space.item, n + 1)  # of inputs less output
        cdef double lower = 0 if self.gate == XOR_OUT or self.gate == OR_OUT else -INFINITY
        cdef double upper = 0 if self.gate == XOR_OUT else INFINITY if self.gate == OR_OUT else n - 1
        cdef int[2] pair
        fill(signs, n, 1)
        signs[n] = -1
        add_free(program, scope.literals, n + 1)
        add_row(program, scope.literals, signs, n + 1, lower, upper, INFINITY)
        if self.gate == OR_OUT or self.gate == AND_OUT:
            for i in range(n):
                if self.gate == OR_OUT:
                    pair = [scope.literals[i], scope.literals[n]]
                else:
                    pair = [scope.literals[n], scope.literals[i]]
                add_row(program, pair, signs + n - 1, 2, -INFINITY, 0, INFINITY)
        return 1
