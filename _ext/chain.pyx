"""SparseMAP over a tag sequence, in time linear in its length.

One active set is fastest while the face is small. Past that, the chain is cut into windows. For any guess u,
the best path under scores - u plus |u|^2 / 2 bounds the optimum from above, and each round lowers that bound in
two ways. A sweep solves every window exactly, by its own active set, given Viterbi messages from both sides.
Then a Newton step makes the windows agree on the face that they have found; its system is banded, and it is exact
once the face is right. Short windows are cheap, and longer ones take over if those need many rounds.
"""

from libc.math cimport INFINITY, fabs
from libc.string cimport memcpy, memset

from sparsemap._ext.active_set cimport new_active_set
from sparsemap._ext.chain_face cimport Lattice, describe_chain, transitions
from sparsemap._ext.face cimport Face, face_vector, open_face
from sparsemap._ext.normal cimport enforce_rows
from sparsemap._ext.oracle cimport Oracle
from sparsemap._ext.projector cimport INFEASIBLE, SOLVED, STOPPED, Shape
from sparsemap._ext.vectors cimport best_other, dot, fill, largest, position_of, vectorised
from sparsemap._ext.vertices cimport ActiveSet, extras_of
from sparsemap._ext.viterbi cimport pass_message, viterbi, write_path
from sparsemap._ext.workspace cimport Arena, doubles, ints, spend, take

cdef int TRIAL = 12  # iterations of one active set, after which its gap shows how many more it needs
cdef int SMALL_FACE = 80  # the most that it gets
cdef int SHORT = 128  # positions; a longer chain goes to windows at once
cdef int ROUNDS = 12  # and more for long windows, before they grow
cdef double UNCHANGED = 1e-13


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
    double* messages  # from the left and from the right, as it was last solved for
    double* ending  # its marginals at the last position and at the first, which neighbours overwrite


cdef struct Chain:
    Projector base
    Projector* whole  # the one active set; NULL once windows have taken over
    Lattice lattice  # from the last sweep
    double step
    Window* windows
    int n_windows
    int length  # of a window, in steps
    double* unary  # with the start and end scores
    double* transposed  # transitions [next, previous]
    double* guess
    double* weighted  # spare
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
        count += fabs(left[j] - window.messages[j]) > UNCHANGED
        count += fabs(right[j] - window.messages[k + j]) > UNCHANGED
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
        forget_messages(self, window)
    return status


cdef inline void forget_messages(const Chain* self, Window* window) noexcept nogil:
    window.messages[0] = INFINITY


cdef double sweep(Chain* self, double* bound) except -1 nogil:
    """Solve each window from left to right. Returns how far neighbours disagree."""
    cdef Lattice* lattice = &self.lattice
    cdef Py_ssize_t i, k = lattice.k
    cdef double* marginals
    cdef double disagreement = 0
    cdef Window* window
    fill(lattice.arriving, k, 0)
    bound[0], self.magnitude = add_message(self, 0, lattice.arriving, lattice.forward), 0
    for window in self.windows[:self.n_windows]:
        if solve_window(self, window) != SOLVED:
            disagreement = 1
        marginals = lattice.marginals + window.first * k
        for i in range(k if window.first else 0):
            disagreement = max(disagreement, fabs(marginals[i] - self.marginals[i]))
        memcpy(marginals, self.marginals, window.scope.shape.rows * k * sizeof(double))
        pass_forward(self, window, bound)
    penalise(self, lattice.n - 1, lattice.forward, lattice.marginals)
    bound[0] += largest(self.scores, k)
    add_penalty(self, bound)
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


cdef double coupling_of(const Lattice* lattice) noexcept nogil:
    """How far a tag's best transition stands out, from all others and from the next best.

    Strong transitions carry a change far along the chain, and leave few paths to mix.
    """
    cdef Py_ssize_t i, k = lattice.k
    cdef const double* line
    cdef double score, top, total = 0, count = 1e-9, lead = 0
    for i in range(k):
        line = transitions(lattice, 0) + i * k
        top = max(largest(line, k), -1e300)
        lead += min(top - best_other(line, k, position_of(line, k, top)), 4.0)
        for score in line[:k]:
            if score > -INFINITY:
                total, count = total + min(top - score, 4.0), count + 1
    return total / count + (lead / k) ** 2


cdef int cut_into_windows(Chain* self, Py_ssize_t length) except -1 nogil:
    cdef Arena* arena = &self.base.space.item
    cdef Py_ssize_t i, rows, k = self.lattice.k, steps = self.lattice.n - 1
    cdef Window* window
    self.length = length = min(length, steps)
    self.n_windows = (steps + length - 1) // length
    self.windows = <Window*>memset(take(arena, self.n_windows * sizeof(Window)), 0, self.n_windows * sizeof(Window))
    self.scores, self.marginals = doubles(arena, (length + 1) * k), doubles(arena, (length + 1) * k)
    for i in range(self.n_windows):
        window, rows = self.windows + i, min(length, steps - i * length) + 1
        window.first, window.last = i * length, i * length + rows - 1
        window.messages, window.ending = doubles(arena, 2 * k), doubles(arena, 2 * k)
        fill(window.messages, 2 * k, INFINITY)
        window.scope.oracle, window.scope.extra = <void*>window_oracle, <double*>transitions(&self.lattice, i * length)
        window.scope.shape = Shape(rows, k, &self.step, rows, rows - 1, rows * k * sizeof(double), self.base.space)
        window.solver = new_active_set(
            &window.scope, self.base.space, self.base.weights + window.first * k,
            &self.windows.solver.scratch if i else NULL,
        )
    return 0


cdef int allocate(Chain* self) except -1 nogil:
    cdef Arena* arena = &self.base.space.item
    cdef Lattice* lattice = &self.lattice
    cdef Py_ssize_t size = lattice.n * lattice.k
    lattice.marginals, lattice.arriving = doubles(arena, size), doubles(arena, size)
    lattice.forward, lattice.backward = doubles(arena, size), doubles(arena, size)
    self.unary, self.guess, self.accepted = doubles(arena, size), doubles(arena, size), doubles(arena, size)
    self.transposed, self.weighted = doubles(arena, self.base.scope.extra_size), doubles(arena, size)
    fill(lattice.marginals, size, 0)
    return cut_into_windows(self, <int>(2.5 + 3 * coupling_of(lattice)))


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
    cdef int idle = 0, rounds = 0
    cdef double bound, lowest = INFINITY, smallest_gap = INFINITY, length = 1
    load_scores(self, scores)
    memcpy(self.guess, self.lattice.marginals, size * sizeof(double))
    pass_backward(self)
    if largest(self.lattice.backward, self.lattice.k) == -INFINITY:
        return INFEASIBLE
    for i in range(self.n_windows):
        forget_messages(self, self.windows + i)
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
        rounds += 1
        if rounds > ROUNDS + self.length // 2:
            rounds = cut_into_windows(self, 3 * self.length + 1)
        pass_backward(self)
        spend(base.space, 100.0 * size)


cdef int project_whole(Chain* self, const double* scores, double* marginals, int most) except -1 nogil:
    cdef Projector* base = &self.base
    self.whole.tolerance = base.tolerance
    self.whole.limit = (most if base.limit < 0 else min(base.limit, most)) - base.iterations
    cdef int status = self.whole.project(self.whole, scores, marginals)
    base.iterations, base.gap = base.iterations + self.whole.iterations, self.whole.gap
    return status


cdef int project(Projector* base, const double* scores, double* marginals) except -1 nogil:
    cdef Chain* self = <Chain*>base
    cdef size_t size = self.lattice.n * self.lattice.k * sizeof(double)
    cdef int status
    base.iterations = 0
    if self.whole != NULL:
        status = project_whole(self, scores, marginals, TRIAL)
        if status == STOPPED and base.gap < 0.02 + 0.45 * coupling_of(&self.lattice):
            status = project_whole(self, scores, marginals, SMALL_FACE)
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
    for window in self.windows[:self.n_windows]:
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
