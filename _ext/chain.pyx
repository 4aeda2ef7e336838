"""SparseMAP over a long tag sequence.

For any guess u, the best path under scores - u plus |u|^2 / 2 bounds the optimum from above. Each round
lowers that bound in two ways. A sweep solves every pair of neighbours exactly, by the active set, given
Viterbi messages from both sides. Then a Newton step makes the pairs agree on the face that they have found;
its system is banded. Sweeps alone converge, and the step is exact once the face is right.
"""

from libc.math cimport INFINITY, fabs
from libc.string cimport memcpy, memset

from sparsemap._ext.active_set cimport new_active_set
from sparsemap._ext.face cimport GROUP, Face, add_variable, close_cell, face_vector, open_face
from sparsemap._ext.normal cimport enforce_rows
from sparsemap._ext.oracle cimport Oracle
from sparsemap._ext.projector cimport INFEASIBLE, SOLVED, STOPPED, Shape
from sparsemap._ext.rows cimport Rows, append, close_row, reserve
from sparsemap._ext.vectors cimport fill, largest, position_of
from sparsemap._ext.vertices cimport ActiveSet
from sparsemap._ext.viterbi cimport best_previous, pass_message
from sparsemap._ext.workspace cimport Arena, doubles, ints, spend, take

cdef double NEGLIGIBLE = 1e-12


cdef class NeighboursOracle(Oracle):
    """Two positions and their transitions. The scratch keeps the message to the second."""

    cdef int best(
        self, const Shape* shape, const double* scores, const double* extra, int* vertex, void* scratch
    ) except -1 nogil:
        cdef int j, k = shape.cols
        cdef double* totals = <double*>scratch + k
        pass_message(scores, extra, k, <double*>scratch)
        for j in range(k):
            totals[j] = (<double*>scratch)[j] + scores[k + j]
        j = position_of(totals, k, largest(totals, k))
        vertex[0], vertex[1] = best_previous(scores, extra, k, j), k + j
        vertex[2] = vertex[0] * k + j
        return totals[j] > -INFINITY


cdef NeighboursOracle neighbours_oracle = NeighboursOracle()


# All vectors are [position, tag].
cdef struct Chain:
    Projector base
    Py_ssize_t n, k, step
    ActiveSet** pairs
    double* unary  # with the start and end scores
    double* transposed  # transitions [next, previous]
    double* forward  # unary plus the message from the left, less a constant
    double* arriving  # that message
    double* backward
    double* swept  # marginals from the last sweep
    double* guess
    double* pair_scores
    double* pair_marginals
    double magnitude  # of the terms in the last bound, for its rounding error


cdef inline const double* transitions(const Chain* self, Py_ssize_t t) noexcept nogil:
    return self.base.scope.extra + 2 * self.k + t * self.step


cdef double add_message(Chain* self, Py_ssize_t t, const double* message, double* out) noexcept nogil:
    """out = unary[t] + message, less its maximum, which is returned."""
    cdef Py_ssize_t j
    cdef double top
    for j in range(self.k):
        out[j] = self.unary[t * self.k + j] + message[j]
    top = max(largest(out, self.k), -1e300)
    for j in range(self.k):
        out[j] -= top
    self.magnitude += fabs(top) + 1
    return top


cdef double penalise(const Chain* self, Py_ssize_t t, const double* scores, const double* u) noexcept nogil:
    """Put position t of scores - weights u in pair_scores, and return its penalty."""
    cdef Py_ssize_t i, start = t * self.k
    cdef double penalty = 0
    for i in range(start, start + self.k):
        self.pair_scores[i - start] = scores[i] - self.base.weights[i] * u[i]
        penalty += self.base.weights[i] * u[i] * u[i]
    return penalty / 2


cdef double pass_backward(Chain* self) noexcept nogil:
    """Messages from the right under the guess. Returns the guess's bound."""
    cdef Py_ssize_t t, k = self.k
    cdef double bound = 0
    cdef double* message = self.pair_marginals
    self.magnitude = 0
    fill(message, k, 0)
    for t in range(self.n - 1, -1, -1):
        bound += add_message(self, t, message, self.backward + t * k) + penalise(self, t, self.backward, self.guess)
        if t:
            pass_message(self.pair_scores, self.transposed + (t - 1) * self.step, k, message)
    return bound + largest(self.pair_scores, k)


cdef double sweep(Chain* self, double* bound) except -1 nogil:
    """Solve each pair from left to right. Returns how far neighbouring pairs disagree."""
    cdef Py_ssize_t t, j, k = self.k
    cdef double* swept = self.swept
    cdef double disagreement = 0
    cdef ActiveSet* pair
    fill(self.arriving, k, 0)
    bound[0] = add_message(self, 0, self.arriving, self.forward)
    for t in range(self.n - 1):
        pair = self.pairs[t]
        memcpy(self.pair_scores, self.forward + t * k, k * sizeof(double))
        memcpy(self.pair_scores + k, self.backward + (t + 1) * k, k * sizeof(double))
        pair.base.project(&pair.base, self.pair_scores, self.pair_marginals)
        for j in range(k if t else 0):
            disagreement = max(disagreement, fabs(swept[t * k + j] - self.pair_marginals[j]))
        memcpy(swept + t * k, self.pair_marginals, 2 * k * sizeof(double))
        memcpy(self.arriving + (t + 1) * k, pair.scratch.oracle, k * sizeof(double))
        bound[0] += add_message(self, t + 1, self.arriving + (t + 1) * k, self.forward + (t + 1) * k)
        bound[0] += penalise(self, t, self.forward, swept)
    bound[0] += penalise(self, self.n - 1, self.forward, swept)
    bound[0] += largest(self.pair_scores, k)
    return disagreement


# A walk over the transitions of one step that lie on best paths. Nodes under k are the tags before the step.
cdef struct Walk:
    const Chain* chain
    Face* face
    Py_ssize_t t
    const int* slots  # of the 2 k nodes
    int* active  # the nodes with mass
    int n_before, n_active
    int* order  # nodes as visited, so that a subtree is a range
    int n_visited
    char* visited
    double tie
    bint with_lifts


cdef inline bint on_best_path(const Walk* walk, Py_ssize_t i, Py_ssize_t j) noexcept nogil:
    cdef const Chain* chain = walk.chain
    cdef Py_ssize_t at = walk.t * chain.k + i
    cdef double leaving = chain.forward[at] - chain.base.weights[at] * chain.swept[at]
    cdef double arriving = chain.arriving[(walk.t + 1) * chain.k + j]
    cdef double rounding = 1e-15 * (fabs(leaving) + fabs(arriving) + fabs(chain.backward[(walk.t + 1) * chain.k + j]))
    return leaving + transitions(chain, walk.t)[i * chain.k + j] >= arriving - walk.tie - rounding


cdef int add_balance(const Walk* walk, Rows* rows, int start, double sign, int tag) except -1 nogil:
    """A row for the mass before the step, less the mass after it, over the nodes visited since `start`."""
    cdef int node
    reserve(rows, walk.n_visited - start)
    for node in walk.order[start:walk.n_visited]:
        append(rows, walk.slots[node], sign if node < walk.chain.k else -sign)
    return close_row(rows, tag)


cdef int visit(Walk* walk, int node) except -1 nogil:
    cdef int other, start, before, after, k = walk.chain.k
    cdef int first = walk.n_before if node < k else 0, last = walk.n_active if node < k else walk.n_before
    walk.visited[node], walk.order[walk.n_visited] = True, node
    walk.n_visited += 1
    for other in walk.active[first:last]:
        before, after = min(node, other), max(node, other) - k
        if not walk.visited[other] and on_best_path(walk, before, after):
            start = walk.n_visited
            visit(walk, other)
            if walk.with_lifts:
                # The transition carries whatever the subtree behind it does not balance.
                add_balance(
                    walk, &walk.face.lifts, start, 1 if other < k else -1,
                    walk.chain.base.scope.extra_positions[2 * k + walk.t * walk.chain.step + before * k + after],
                )
    return 0


cdef int describe(Chain* self, Face* face, const int* positions, int* slots, double tie, bint lifts) except -1 nogil:
    """A group for each position, and a row for each set of tags that exchanges mass only within itself."""
    cdef Arena* arena = &self.base.space.temp
    cdef Py_ssize_t i, t, k = self.k
    cdef int node, start
    cdef Walk walk
    for t in range(self.n):
        start = face.size
        for i in range(t * k, (t + 1) * k):
            slots[i] = -1
            if self.swept[i] > NEGLIGIBLE:
                slots[i] = add_variable(face, self.base.weights[i], i if positions == NULL else positions[i])
        close_cell(face, GROUP, start)
    walk.chain, walk.face, walk.tie, walk.with_lifts = self, face, tie, lifts
    walk.active, walk.order, walk.visited = ints(arena, 2 * k), ints(arena, 2 * k), <char*>take(arena, 2 * k)
    for t in range(self.n - 1):
        walk.t, walk.slots, walk.n_active, walk.n_visited = t, slots + t * k, 0, 0
        for node in range(2 * k):
            walk.n_before = walk.n_active if node == k else walk.n_before
            walk.active[walk.n_active], walk.visited[node] = node, False
            walk.n_active += walk.slots[node] >= 0
        for node in walk.active[:walk.n_active]:
            if not walk.visited[node]:
                start = walk.n_visited
                visit(&walk, node)
                if start:  # the first set's row follows from the others
                    add_balance(&walk, &face.rows, start, 1, -1)
    return 0


cdef int predict(Chain* self) except -1 nogil:
    """Set the guess to the optimum on the face of the last sweep."""
    cdef Workspace* space = self.base.space
    cdef Arena mark = space.temp
    cdef Py_ssize_t i, size = self.n * self.k
    cdef Face face
    cdef double* x
    open_face(&face, &space.temp, size, self.n)
    describe(self, &face, NULL, ints(&space.temp, size), 1e-10, False)
    x = face_vector(&face, &space.temp)
    for i in range(face.size):
        x[i] = self.swept[face.positions[i]]
    enforce_rows(&face, space, x)
    fill(self.guess, size, 0)
    for i in range(face.size):
        self.guess[face.positions[i]] = max(x[i], 0.0)
    space.temp = mark
    return 0


cdef void load_scores(Chain* self, const double* scores) noexcept nogil:
    cdef Py_ssize_t t, i, j, n = self.n, k = self.k
    memcpy(self.unary, scores, n * k * sizeof(double))
    for j in range(k):
        self.unary[j] += self.base.scope.extra[j]
        self.unary[(n - 1) * k + j] += self.base.scope.extra[k + j]
    for t in range(n - 1 if self.step else 1):
        for i in range(k):
            for j in range(k):
                self.transposed[t * self.step + j * k + i] = transitions(self, t)[i * k + j]


cdef int project(Projector* base, const double* scores, double* marginals) except -1 nogil:
    cdef Chain* self = <Chain*>base
    cdef Py_ssize_t i, size = self.n * self.k
    cdef long long limit = base.limit if base.limit >= 0 else 5000
    cdef int attempt, idle = 0, status = STOPPED
    cdef double bound, smallest = INFINITY
    load_scores(self, scores)
    memcpy(self.guess, self.swept, size * sizeof(double))
    if pass_backward(self) == -INFINITY:
        return INFEASIBLE
    base.iterations = 0
    while True:
        base.gap = sweep(self, &bound)
        idle = idle + 1 if 0.5 * smallest <= base.gap <= 1e-7 else 0
        smallest = min(smallest, base.gap)
        if base.gap <= 10 * base.tolerance or idle > 5:
            status = SOLVED
            break
        if base.iterations >= limit:
            break
        base.iterations += 1
        predict(self)
        for attempt in range(5):
            if pass_backward(self) <= bound + 1e-15 * self.magnitude:
                break
            for i in range(size if attempt < 4 else 0):
                self.guess[i] = self.swept[i] + (0.4 if attempt < 3 else 0) * (self.guess[i] - self.swept[i])
        spend(base.space, 100.0 * size)
    memcpy(marginals, self.swept, size * sizeof(double))
    return status


cdef int add_face(Projector* base, Face* face, const int* positions, int* slots) except -1 nogil:
    return describe(<Chain*>base, face, positions, slots, 1e-10, False)


cdef int finish(Projector* base, Face* face, const int* positions, int* slots, double tie) except -1 nogil:
    cdef Chain* self = <Chain*>base
    cdef double* extra = base.scope.extra_marginals
    cdef Py_ssize_t t, j, at, k = self.k
    describe(self, face, positions, slots, tie, True)
    reserve(&face.lifts, 2 * k)
    for j in range(2 * k):
        at = j if j < k else (self.n - 2) * k + j
        extra[j] += self.swept[at]
        if slots[at] >= 0:
            append(&face.lifts, slots[at], 1)
            close_row(&face.lifts, base.scope.extra_positions[j])
    for t in range(self.n - 1):
        for j in range(self.pairs[t].hull.factor.size):
            extra[2 * k + t * self.step + self.pairs[t].extras[j]] += self.pairs[t].mixture[j]
    return 0


cdef Projector* new_chain(Scope* scope, Workspace* space, const double* weights, Py_ssize_t step) except NULL nogil:
    cdef Arena* arena = &space.item
    cdef Chain* self = <Chain*>take(arena, sizeof(Chain))
    cdef Py_ssize_t t, n = scope.shape.rows, k = scope.shape.cols, size = n * k
    cdef Scope* scopes = <Scope*>memset(take(arena, n * sizeof(Scope)), 0, n * sizeof(Scope))
    self.base = Projector(project, add_face, finish, scope, space, weights, False, 1e-12, -1, 0, 0)
    self.n, self.k, self.step = n, k, step
    self.unary, self.forward, self.arriving = doubles(arena, size), doubles(arena, size), doubles(arena, size)
    self.backward, self.swept, self.guess = doubles(arena, size), doubles(arena, size), doubles(arena, size)
    self.pair_scores, self.pair_marginals = doubles(arena, 2 * k), doubles(arena, 2 * k)
    self.transposed = doubles(arena, scope.extra_size)
    self.pairs = <ActiveSet**>take(arena, n * sizeof(ActiveSet*))
    fill(self.swept, size, 0)
    for t in range(n - 1):
        scopes[t].oracle, scopes[t].extra = <void*>neighbours_oracle, <double*>transitions(self, t)
        scopes[t].shape = Shape(2, k, NULL, 2, 1, 2 * k * sizeof(double))
        self.pairs[t] = new_active_set(scopes + t, space, weights + t * k, &self.pairs[0].scratch if t else NULL)
    return &self.base
