"""SparseMAP over a tag sequence, in time linear in its length.

One active set is fastest while the face is small. Past that, the chain is cut into windows. For any guess u,
the best path under scores - u plus |u|^2 / 2 bounds the optimum from above, and each round lowers that bound in
two ways. A sweep solves every window exactly, by its own active set, given Viterbi messages from both sides;
the cuts move by half a window each time. Then a Newton step makes the windows agree on the face that they have
found; its system is banded. Sweeps alone converge, and the step is exact once the face is right.
"""

from libc.math cimport INFINITY, fabs
from libc.string cimport memcpy, memset

from sparsemap._ext.active_set cimport new_active_set
from sparsemap._ext.chain_face cimport Lattice, describe_chain, transitions
from sparsemap._ext.face cimport Face, face_vector, open_face
from sparsemap._ext.normal cimport enforce_rows
from sparsemap._ext.oracle cimport Oracle
from sparsemap._ext.projector cimport INFEASIBLE, SOLVED, STOPPED, Shape
from sparsemap._ext.vectors cimport fill, largest, vectorised
from sparsemap._ext.vertices cimport ActiveSet, Scratch, extras_of
from sparsemap._ext.viterbi cimport pass_message, viterbi, write_path
from sparsemap._ext.workspace cimport Arena, doubles, ints, spend, take

cdef int SMALL_FACE = 64  # iterations that one active set gets
cdef int SHORT = 128  # positions; a longer chain goes to windows at once
cdef int WINDOW_FACE = 32  # vertices that a window should need
cdef int PROBE = 6  # steps in the window that measures this
cdef int LONGEST_WINDOW = 64


cdef class WindowOracle(Oracle):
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


# Positions first..last. Neighbouring windows share one.
cdef struct Window:
    Scope scope
    ActiveSet* solver
    Py_ssize_t first, last


cdef struct Chain:
    Projector base
    Projector* whole  # the one active set; NULL once windows have taken over
    Lattice lattice  # from the last sweep
    double step
    Window* windows[2]  # the two ways to cut the chain
    int[2] n_windows
    int turn  # the one that the last sweep used
    double* unary  # with the start and end scores
    double* transposed  # transitions [next, previous]
    double* guess
    double* accepted  # the marginals of the sweep with the lowest bound
    double* scores  # of one window or position
    double* marginals  # of one window
    double magnitude  # of the terms in the last bound, for its rounding error


cdef inline double add_message(Chain* self, Py_ssize_t t, const double* message, double* out) noexcept nogil:
    """out = unary[t] + message, less its maximum, which is returned."""
    cdef Py_ssize_t j, k = self.lattice.k
    cdef const double* unary = self.unary + t * k
    cdef double top
    for j in range(k):
        out[j] = unary[j] + message[j]
    top = max(largest(out, k), -1e300)
    for j in range(k):
        out[j] -= top
    return top


cdef inline void penalise(const Chain* self, Py_ssize_t t, const double* scores, const double* u) noexcept nogil:
    """Put position t of scores - weights * u in self.scores."""
    cdef Py_ssize_t j, start = t * self.lattice.k
    for j in range(self.lattice.k):
        self.scores[j] = scores[start + j] - self.base.weights[start + j] * u[start + j]


cdef vectorised pass_backward(Chain* self) noexcept nogil:
    """Messages from the right, under the guess."""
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


cdef int solve_window(Chain* self, Window* window) except -1 nogil:
    cdef Py_ssize_t k = self.lattice.k, start = window.first * k, inner = (window.last - window.first) * k
    memcpy(self.scores, self.lattice.forward + start, k * sizeof(double))
    memcpy(self.scores + k, self.unary + start + k, (inner - k) * sizeof(double))
    memcpy(self.scores + inner, self.lattice.backward + start + inner, k * sizeof(double))
    return window.solver.base.project(&window.solver.base, self.scores, self.marginals)


cdef double start_forward(Chain* self) noexcept nogil:
    fill(self.lattice.arriving, self.lattice.k, 0)
    return add_message(self, 0, self.lattice.arriving, self.lattice.forward)


cdef double sweep(Chain* self, double* bound) except -1 nogil:
    """Solve each window from left to right. Returns how far neighbours disagree."""
    cdef Lattice* lattice = &self.lattice
    cdef Py_ssize_t i, k = lattice.k
    cdef double* marginals
    cdef double disagreement = 0
    cdef Window* window
    bound[0], self.magnitude = start_forward(self), 0
    for window in self.windows[self.turn][:self.n_windows[self.turn]]:
        if solve_window(self, window) != SOLVED:
            disagreement = 1
        marginals = lattice.marginals + window.first * k
        for i in range(k if window.first else 0):
            disagreement = max(disagreement, fabs(marginals[i] - self.marginals[i]))
        memcpy(marginals, self.marginals, window.scope.shape.rows * k * sizeof(double))
        pass_forward(self, window, bound)
    penalise(self, lattice.n - 1, lattice.forward, lattice.marginals)
    bound[0] += largest(self.scores, k)
    for i in range(lattice.n * k):
        if lattice.marginals[i] != 0:
            bound[0] += lattice.weights[i] * lattice.marginals[i] * lattice.marginals[i] / 2
    return disagreement


cdef int predict(Chain* self) except -1 nogil:
    """Set the guess to the optimum on the face of the last sweep."""
    cdef Workspace* space = self.base.space
    cdef Arena mark = space.temp
    cdef Py_ssize_t i, size = self.lattice.n * self.lattice.k
    cdef Face face
    cdef double* x
    open_face(&face, &space.temp, size, self.lattice.n)
    describe_chain(&self.lattice, &face, NULL, ints(&space.temp, size), 1e-10, False)
    x = face_vector(&face, &space.temp)
    for i in range(face.size):
        x[i] = self.lattice.marginals[face.positions[i]]
    enforce_rows(&face, space, x)
    fill(self.guess, size, 0)
    for i in range(face.size):
        self.guess[face.positions[i]] = max(x[i], 0.0)
    space.temp = mark
    return 0


cdef int open_window(Chain* self, Window* window, int first, int last, const Scratch* shared) except -1 nogil:
    cdef int rows = last - first + 1, k = self.lattice.k
    memset(window, 0, sizeof(Window))
    window.first, window.last = first, last
    window.scope.oracle, window.scope.extra = <void*>window_oracle, <double*>transitions(&self.lattice, first)
    window.scope.shape = Shape(rows, k, &self.step, rows, rows - 1, rows * k * sizeof(double), self.base.space)
    window.solver = new_active_set(&window.scope, self.base.space, self.base.weights + first * k, shared)
    return 0


cdef int cut_into_windows(Chain* self) except -1 nogil:
    """A window's cost per position grows with its face, so flatter scores get shorter windows."""
    cdef Arena* arena = &self.base.space.item
    cdef Py_ssize_t first, last, length, way, steps = self.lattice.n - 1
    cdef Window* window
    cdef Window probe, longest
    open_window(self, &probe, 0, min(PROBE, steps), NULL)
    probe.solver.base.limit = 2 * WINDOW_FACE
    start_forward(self)
    solve_window(self, &probe)
    length = max(1, min(WINDOW_FACE * probe.last // (probe.solver.hull.factor.size + 2), LONGEST_WINDOW, steps))
    open_window(self, &longest, 0, length, NULL)
    for way in range(2):
        window = self.windows[way] = <Window*>take(arena, (steps // length + 2) * sizeof(Window))
        first = 0
        while first < steps:
            last = min(steps, (length + 1) // 2 if way and first == 0 else first + length)
            open_window(self, window, first, last, &longest.solver.scratch)
            window, first = window + 1, last
        self.n_windows[way] = window - self.windows[way]
    return 0


cdef int allocate(Chain* self) except -1 nogil:
    cdef Arena* arena = &self.base.space.item
    cdef Lattice* lattice = &self.lattice
    cdef Py_ssize_t size = lattice.n * lattice.k, window = (min(lattice.n, LONGEST_WINDOW) + 1) * lattice.k
    lattice.marginals, lattice.arriving = doubles(arena, size), doubles(arena, size)
    lattice.forward, lattice.backward = doubles(arena, size), doubles(arena, size)
    self.unary, self.guess, self.accepted = doubles(arena, size), doubles(arena, size), doubles(arena, size)
    self.scores, self.marginals = doubles(arena, window), doubles(arena, window)
    self.transposed = doubles(arena, self.base.scope.extra_size)
    fill(lattice.marginals, size, 0)
    return 0


cdef void load_scores(Chain* self, const double* scores) noexcept nogil:
    cdef Py_ssize_t t, i, j, n = self.lattice.n, k = self.lattice.k, step = self.lattice.step
    cdef double top
    memcpy(self.unary, scores, n * k * sizeof(double))
    for j in range(k):
        self.unary[j] += self.base.scope.extra[j]
        self.unary[(n - 1) * k + j] += self.base.scope.extra[k + j]
    # Messages are added to these, and would lose digits to a large offset.
    for t in range(n):
        top = max(largest(self.unary + t * k, k), -1e300)
        for j in range(k):
            self.unary[t * k + j] -= top
    for t in range(n - 1 if step else 1):
        for i in range(k):
            for j in range(k):
                self.transposed[t * step + j * k + i] = transitions(&self.lattice, t)[i * k + j]


cdef int project_in_windows(Chain* self, const double* scores) except -1 nogil:
    cdef Projector* base = &self.base
    cdef Py_ssize_t i, size = self.lattice.n * self.lattice.k
    cdef long long limit = base.limit if base.limit >= 0 else 1000
    cdef int idle = 0
    cdef double bound, lowest = INFINITY, smallest_gap = INFINITY, length = 1
    load_scores(self, scores)
    memcpy(self.guess, self.lattice.marginals, size * sizeof(double))
    pass_backward(self)
    if largest(self.lattice.backward, self.lattice.k) == -INFINITY:
        return INFEASIBLE
    if self.windows[0] == NULL:
        cut_into_windows(self)
    while True:
        base.gap = sweep(self, &bound)
        idle += 0.5 * smallest_gap <= base.gap <= 1e-7  # rounding error, which no round removes
        smallest_gap = min(smallest_gap, base.gap)
        if base.gap <= 10 * base.tolerance or idle > 5:
            return SOLVED
        if base.iterations >= limit:
            return STOPPED
        base.iterations += 1
        if bound <= lowest + 1e-15 * self.magnitude or length == 0:
            lowest, length = bound, 1
            memcpy(self.accepted, self.lattice.marginals, size * sizeof(double))
            predict(self)
        else:
            length = 0.3 * length if length > 0.1 else 0
            for i in range(size):
                self.guess[i] = self.accepted[i] + (0.3 if length else 0) * (self.guess[i] - self.accepted[i])
        self.turn = 1 - self.turn if self.n_windows[0] < self.lattice.n - 1 else 0
        pass_backward(self)
        spend(base.space, 100.0 * size)


cdef int project(Projector* base, const double* scores, double* marginals) except -1 nogil:
    cdef Chain* self = <Chain*>base
    cdef size_t size = self.lattice.n * self.lattice.k * sizeof(double)
    cdef int status
    base.iterations = 0
    if self.whole != NULL:
        self.whole.tolerance = base.tolerance
        self.whole.limit = SMALL_FACE if base.limit < 0 else min(base.limit, SMALL_FACE)
        status = self.whole.project(self.whole, scores, marginals)
        base.iterations, base.gap = self.whole.iterations, self.whole.gap
        if status != STOPPED or base.iterations == base.limit:
            return status
        allocate(self)
        memcpy(self.lattice.marginals, marginals, size)
        self.whole = NULL
    status = project_in_windows(self, scores)
    memcpy(marginals, self.lattice.marginals, size)
    return status


cdef int add_face(Projector* base, Face* face, const int* positions, int* slots) except -1 nogil:
    cdef Chain* self = <Chain*>base
    if self.whole != NULL:
        return self.whole.add_face(self.whole, face, positions, slots)
    return describe_chain(&self.lattice, face, positions, slots, 1e-10, False)


cdef int finish(Projector* base, Face* face, const int* positions, int* slots, double tie) except -1 nogil:
    cdef Chain* self = <Chain*>base
    cdef double* extra = base.scope.extra_marginals
    cdef Py_ssize_t j, part, k = self.lattice.k
    cdef const Window* window
    if self.whole != NULL:
        return self.whole.finish(self.whole, face, positions, slots, tie)
    for j in range(k):
        extra[j] += self.lattice.marginals[j]
        extra[k + j] += self.lattice.marginals[(self.lattice.n - 1) * k + j]
    for window in self.windows[self.turn][:self.n_windows[self.turn]]:
        for j in range(window.solver.hull.factor.size):
            for part in extras_of(window.solver, j)[:window.scope.shape.extra_width]:
                extra[2 * k + window.first * self.lattice.step + part] += window.solver.hull.mixture[j]
    return describe_chain(&self.lattice, face, positions, slots, tie, True)


cdef Projector* new_chain(Scope* scope, Workspace* space, const double* weights, Py_ssize_t step) except NULL nogil:
    cdef Chain* self = <Chain*>memset(take(&space.item, sizeof(Chain)), 0, sizeof(Chain))
    self.base, self.step = Projector(project, add_face, finish, scope, space, weights, False, 1e-12, -1, 0, 0, 0), step
    self.lattice = Lattice(scope, scope.shape.rows, scope.shape.cols, step, weights, NULL, NULL, NULL, NULL)
    if scope.shape.rows <= SHORT:
        self.whole = &new_active_set(scope, space, weights, NULL).base
    else:
        allocate(self)
    return &self.base
