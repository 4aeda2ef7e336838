"""Reads the face of a tag sequence from the transitions that lie on best paths."""

from libc.math cimport fabs

from sparsemap._ext.face cimport GROUP, add_variable, close_cell
from sparsemap._ext.rows cimport Rows, append, close_row, reserve
from sparsemap._ext.workspace cimport Arena, ints, take

cdef double NEGLIGIBLE = 1e-12


# A walk over the transitions of one step that lie on best paths. Nodes under k are the tags before the step.
cdef struct Walk:
    const Lattice* lattice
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
    cdef const Lattice* lattice = walk.lattice
    cdef Py_ssize_t at = walk.t * lattice.k + i
    cdef double leaving = lattice.forward[at] - lattice.weights[at] * lattice.marginals[at]
    cdef double arriving = lattice.arriving[(walk.t + 1) * lattice.k + j]
    cdef double ahead = lattice.backward[(walk.t + 1) * lattice.k + j]
    cdef double rounding = 1e-15 * (fabs(leaving) + fabs(arriving) + fabs(ahead))
    return leaving + transitions(lattice, walk.t)[i * lattice.k + j] >= arriving - walk.tie - rounding


cdef int add_balance(const Walk* walk, Rows* rows, int start, double sign, int tag) except -1 nogil:
    """A row for the mass before the step, less the mass after it, over the nodes visited since `start`."""
    cdef int node
    reserve(rows, walk.n_visited - start)
    for node in walk.order[start:walk.n_visited]:
        append(rows, walk.slots[node], sign if node < walk.lattice.k else -sign)
    return close_row(rows, tag)


cdef int visit(Walk* walk, int node) except -1 nogil:
    cdef int other, start, before, after, part, k = walk.lattice.k
    cdef const int* extra_positions = walk.lattice.scope.extra_positions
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
                part = 2 * k + walk.t * walk.lattice.step + before * k + after
                add_balance(walk, &walk.face.lifts, start, 1 if other < k else -1, extra_positions[part])
    return 0


cdef int lift_ends(const Lattice* lattice, Face* face, const int* slots) except -1 nogil:
    cdef Py_ssize_t j, slot, k = lattice.k
    reserve(&face.lifts, 2 * k)
    for j in range(2 * k):
        slot = slots[j if j < k else (lattice.n - 2) * k + j]
        if slot >= 0:
            append(&face.lifts, slot, 1)
            close_row(&face.lifts, lattice.scope.extra_positions[j])
    return 0


cdef int describe_chain(
    const Lattice* lattice, Face* face, const int* positions, int* slots, double tie, bint with_lifts
) except -1 nogil:
    cdef Arena* arena = face.rows.arena
    cdef Py_ssize_t i, t, k = lattice.k
    cdef int node, start
    cdef Walk walk
    for t in range(lattice.n):
        start = face.size
        for i in range(t * k, (t + 1) * k):
            slots[i] = -1
            if lattice.marginals[i] > NEGLIGIBLE:
                slots[i] = add_variable(face, lattice.weights[i], i if positions == NULL else positions[i])
        close_cell(face, GROUP, start)
    walk.lattice, walk.face, walk.tie, walk.with_lifts = lattice, face, tie, with_lifts
    walk.active, walk.order, walk.visited = ints(arena, 2 * k), ints(arena, 2 * k), <char*>take(arena, 2 * k)
    for t in range(lattice.n - 1):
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
    if with_lifts:
        lift_ends(lattice, face, slots)
    return 0
