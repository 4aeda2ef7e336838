"""Solves with a network's weighted Laplacian, with the last node's potential fixed at zero.

Eliminating a node joins its neighbours by new conductances, and its pivot is the sum of its own. Nothing is subtracted
(Grassmann, Taksar and Heyman, 1985), so the factor is accurate however much the conductances differ in size.
"""


cdef struct Laplacian:
    const Network* network
    double* conductances  # of each arc
    double** rows  # rows[i][j] joins node i to node j, for firsts[i] <= j < i; after elimination, over j's pivot
    double* entries  # of all rows
    double* inverse_pivots  # zero for a node that has no later neighbour
    int* lasts  # for each node, the last row that reaches back to it
    double* potentials  # the right side, and then the solution


cdef int open_laplacian(Laplacian* self, const Network* network, Arena* arena) except -1 nogil:
    cdef Py_ssize_t i, used = 0, n = network.n_nodes
    self[0] = Laplacian(
        network, doubles(arena, network.n_arcs), <double**>take(arena, n * sizeof(double*)),
        doubles(arena, <size_t>network.envelope + 1), doubles(arena, n), ints(arena, n), doubles(arena, n),
    )
    for i in range(n):
        # Each node but the first has an earlier neighbour, so this never points before the entries.
        self.rows[i] = self.entries + (used - network.firsts[i])
        used += i - network.firsts[i]
        self.lasts[i] = self.lasts[network.firsts[i]] = i
    for i in range(1, n):
        self.lasts[i] = max(self.lasts[i], self.lasts[i - 1])
    return 0


cdef vectorised eliminate_nodes(const Laplacian* self, Py_ssize_t first, Py_ssize_t end) noexcept nogil:
    cdef const int* firsts = self.network.firsts
    cdef double* own
    cdef double* row
    cdef double pivot
    cdef Py_ssize_t i, j, start
    for j in range(first, end):
        own, pivot = self.rows[j], 0
        for i in range(firsts[j], j):
            own[i] *= self.inverse_pivots[i]
        for i in range(j + 1, self.lasts[j] + 1):
            if firsts[i] <= j:
                row, start = self.rows[i], max(firsts[i], firsts[j])
                row[j] += dot(row + start, own + start, j - start)
                pivot += row[j]
        self.inverse_pivots[j] = 1 / pivot if pivot > 0 else 0


cdef int factor_laplacian(const Laplacian* self, Workspace* space) except -1 nogil:
    cdef const Network* network = self.network
    cdef double band = network.envelope / network.n_nodes
    cdef Py_ssize_t i, n = network.n_nodes
    fill(self.entries, <size_t>network.envelope, 0)
    for i in range(network.n_arcs):
        self.rows[network.arcs[i].head][network.arcs[i].tail] += self.conductances[i]
    for i in range(0, n, 64):
        eliminate_nodes(self, i, min(i + 64, n))
        spend(space, 64 * (band + 20) * (band + 20))
    return 0


cdef vectorised solve_laplacian(const Laplacian* self) noexcept nogil:
    cdef const int* firsts = self.network.firsts
    cdef double* x = self.potentials
    cdef const double* row
    cdef double potential
    cdef Py_ssize_t i, j, n = self.network.n_nodes
    for i in range(n):
        x[i] += dot(self.rows[i] + firsts[i], x + firsts[i], i - firsts[i])
    for i in range(n):
        x[i] *= self.inverse_pivots[i]
    for i in range(n - 1, 0, -1):
        row, potential = self.rows[i], x[i]
        for j in range(firsts[i], i):
            x[j] += row[j] * potential
