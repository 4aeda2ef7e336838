"""Solves a sequence's windows in turn, each by its own active set, given Viterbi messages from both sides."""

# Positions first..last. Neighbouring windows share one.
cdef struct Window:
    Scope scope
    ActiveSet* solver
    Py_ssize_t first, last
    double* messages  # from the left and from the right, as it was last solved for
    double* ending  # its marginals at the last position and at the first, which neighbours overwrite


cdef struct Chain:
    Projector base
    Projector* whole  # the one active set; NULL once windows have taken over
    Lattice lattice  # from the last sweep
    double step
    Window* windows
    int n_windows
    int width  # of a window, in steps
    double* unary  # with the start and end scores
    double* transposed  # transitions [next, previous]
    double* guess
    double* weighted  # spare
    double* accepted  # the marginals of the sweep with the lowest bound
    double* scores  # of one window or position
    double* marginals  # of one window
    double slack  # how far from the best a path that the last sweep uses may be
    double magnitude  # of the terms in the last bound, for its rounding error


cdef inline void forget_messages(Window* window) noexcept nogil:
    """The next sweep then solves it."""
    window.messages[0] = INFINITY


cdef class WindowOracle(Structure):
    """A sequence with transitions only. The setting is the distance between their matrices."""

    cdef int best(
        self, const Shape* shape, const double* scores, const double* extra, int* vertex, void* scratch
    ) except -1 nogil:
        cdef Py_ssize_t step = <Py_ssize_t>shape.settings[0]
        if not viterbi(scores, NULL, extra, step, shape.rows, shape.cols, vertex, <double*>scratch):
            return 0
        write_path(vertex, shape.rows, shape.cols, step, 0)
        return 1


cdef WindowOracle window_oracle = WindowOracle()


cdef inline double add_message(Chain* self, Py_ssize_t t, const double* message, double* out) noexcept nogil:
    """out = unary[t] + message, less its maximum, which is returned."""
    cdef Py_ssize_t j, k = self.lattice.k
    cdef const double* unary = self.unary + t * k
    cdef double top
    for j in range(k):
        out[j] = unary[j] + message[j]
    top = max(largest(out, k), -tolerances.HUGE)
    for j in range(k):
        out[j] -= top
    return top


cdef inline void penalise(const Chain* self, Py_ssize_t t, const double* scores, const double* u) noexcept nogil:
    """Put position t of scores - weights * u in self.scores."""
    cdef Py_ssize_t j, start = t * self.lattice.k
    for j in range(self.lattice.k):
        self.scores[j] = scores[start + j] - self.base.weights[start + j] * u[start + j]


# Messages from the right, under the guess.
cdef void pass_backward(Chain* self) noexcept nogil:
    send_backward(self)


cdef vectorised send_backward(Chain* self) noexcept nogil:
    cdef Py_ssize_t t, k = self.lattice.k
    cdef double* message = self.marginals
    fill(message, k, 0)
    for t in range(self.lattice.n - 1, -1, -1):
        add_message(self, t, message, self.lattice.backward + t * k)
        if t:
            penalise(self, t, self.lattice.backward, self.guess)
            pass_message(self.scores, self.transposed + (t - 1) * self.lattice.step, k, message)


cdef vectorised pass_forward(Chain* self, const Window* window, double* bound) noexcept nogil:
    cdef Lattice* lattice = &self.lattice
    cdef Py_ssize_t t, k = lattice.k
    cdef double top
    for t in range(window.first + 1, window.last + 1):
        penalise(self, t - 1, lattice.forward, lattice.marginals)
        pass_message(self.scores, transitions(lattice, t - 1), k, lattice.arriving + t * k)
        top = add_message(self, t, lattice.arriving + t * k, lattice.forward + t * k)
        bound[0] += top
        self.magnitude += fabs(top) + 1


cdef vectorised add_penalty(Chain* self, double* bound) noexcept nogil:
    cdef const double* marginals = self.lattice.marginals
    cdef Py_ssize_t i, size = self.lattice.n * self.lattice.k
    for i in range(size):
        self.weighted[i] = self.base.weights[i] * marginals[i]
    bound[0] += dot(self.weighted, marginals, size) / 2


cdef vectorised compare_messages(const Chain* self, const Window* window, int* changed) noexcept nogil:
    cdef Py_ssize_t j, k = self.lattice.k
    cdef const double* left = self.lattice.forward + window.first * k
    cdef const double* right = self.lattice.backward + window.last * k
    cdef int count = 0
    for j in range(k):
        count += fabs(left[j] - window.messages[j]) > tolerances.UNCHANGED
        count += fabs(right[j] - window.messages[k + j]) > tolerances.UNCHANGED
    changed[0] = count


cdef int solve_window(Chain* self, Window* window) except -1 nogil:
    """Leaves its marginals in self.marginals."""
    cdef Py_ssize_t k = self.lattice.k, start = window.first * k, inner = (window.last - window.first) * k
    cdef size_t line = k * sizeof(double)
    cdef int status, changed
    compare_messages(self, window, &changed)
    if not changed:
        memcpy(self.marginals, window.ending + k, line)
        memcpy(self.marginals + k, self.lattice.marginals + start + k, (inner - k) * sizeof(double))
        memcpy(self.marginals + inner, window.ending, line)
        return SOLVED
    memcpy(self.scores, memcpy(window.messages, self.lattice.forward + start, line), line)
    memcpy(self.scores + k, self.unary + start + k, (inner - k) * sizeof(double))
    memcpy(self.scores + inner, memcpy(window.messages + k, self.lattice.backward + start + inner, line), line)
    status = window.solver.base.project(&window.solver.base, self.scores, self.marginals)
    memcpy(window.ending, self.marginals + inner, line)
    memcpy(window.ending + k, self.marginals, line)
    if status != SOLVED:
        forget_messages(window)
    return status


# Solve each window from left to right. Sets the bound on the optimum, and returns how far neighbours disagree.
cdef double sweep(Chain* self, double* bound) except -1 nogil:
    cdef Lattice* lattice = &self.lattice
    cdef Py_ssize_t i, k = lattice.k
    cdef double* marginals
    cdef double disagreement = 0
    cdef Window* window
    fill(lattice.arriving, k, 0)
    bound[0], self.magnitude = add_message(self, 0, lattice.arriving, lattice.forward), 0
    self.slack = 0
    for window in self.windows[:self.n_windows]:
        if solve_window(self, window) != SOLVED:
            disagreement = 1
        self.slack = max(self.slack, window.solver.base.gap)
        marginals = lattice.marginals + window.first * k
        if window.first:
            for i in range(k):
                disagreement = max(disagreement, fabs(marginals[i] - self.marginals[i]))
        memcpy(marginals, self.marginals, window.scope.shape.rows * k * sizeof(double))
        pass_forward(self, window, bound)
    penalise(self, lattice.n - 1, lattice.forward, lattice.marginals)
    bound[0] += largest(self.scores, k)
    add_penalty(self, bound)
    return disagreement


cdef int cut_into_windows(Chain* self, Py_ssize_t length) except -1 nogil:
    cdef Arena* arena = &self.base.space.item
    cdef Py_ssize_t i, rows, k = self.lattice.k, steps = self.lattice.n - 1
    cdef Window* window
    self.width = length = min(length, steps)
    self.n_windows = (steps + length - 1) // length
    self.windows = <Window*>memset(take(arena, self.n_windows * sizeof(Window)), 0, self.n_windows * sizeof(Window))
    self.scores, self.marginals = doubles(arena, (length + 1) * k), doubles(arena, (length + 1) * k)
    for i in range(self.n_windows):
        window, rows = self.windows + i, min(length, steps - i * length) + 1
        window.first, window.last = i * length, i * length + rows - 1
        window.messages, window.ending = doubles(arena, 2 * k), doubles(arena, 2 * k)
        fill(window.messages, 2 * k, INFINITY)  # not yet solved
        window.scope.structure = <void*>window_oracle
        window.scope.extra = <double*>transitions(&self.lattice, i * length)
        window.scope.shape = Shape(rows, k, &self.step, rows, rows - 1, rows * k * sizeof(double), self.base.space)
        window.solver = new_active_set(&window.scope, self.base.space, self.base.weights + window.first * k)
    return 0
