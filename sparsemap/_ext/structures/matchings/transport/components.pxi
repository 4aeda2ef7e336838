"""Moves the prices of whole components of the free cells, as in the Hungarian method (Kuhn, 1955).

A component's flows stay the same when its columns' prices rise and its rows' prices fall by one *shift*. If its masses
do not balance, the dual is linear in the shift, and Newton's method cannot tell how far to go. Here it moves until a
cell to another component is about to become free. The two then move on as one, until they balance.

One more node, the *ground*, stands for the prices that sit at their floors. What reaches it stops.
"""


cdef struct Components:
    int ground
    int* parents  # a forest whose roots name the components
    int* next  # each component's nodes form a ring
    double* excess  # at each root: by how much the columns' sums are over their masses


# A component on the move.
cdef struct Move:
    double* prices  # of the nodes that stay, and NaN for those that move
    double* joined  # the shift at which each of those joined
    double* lowest  # for each node that stays, the shift at which a falling one reaches it
    double* highest  # the same for a rising one, but negated, so that the nearest node has the largest entry in both


cdef inline int root_of(const Components* self, int node) noexcept nogil:
    cdef int* parents = self.parents
    while parents[node] != node:
        parents[node] = parents[parents[node]]
        node = parents[node]
    return node


cdef inline int unite(const Components* self, int a, int b) noexcept nogil:
    """For two roots. The later one stays a root, so the ground always does."""
    if a != b:
        a, b = min(a, b), max(a, b)
        self.parents[a], self.next[a], self.next[b] = b, self.next[b], self.next[a]
        self.excess[b] += self.excess[a]
    return b


cdef int find_components(Components* self, const Bipartite* graph, const double* excess, Arena* arena) except -1 nogil:
    """The graph's fixed nodes join the ground. `excess` is that of each column, or NULL."""
    cdef int i, j, root, m = graph.n_cols, n = graph.n_rows + m + 1
    self[0] = Components(n - 1, ints(arena, n), ints(arena, n), doubles(arena, n))
    for i in range(n):
        self.parents[i], self.next[i], self.excess[i] = i, i, excess[i] if i < m and excess != NULL else 0
    for i in range(n - 1):
        if graph.diagonal[i] == INFINITY:
            unite(self, i, self.ground)
    for i in range(graph.n_rows):
        root = root_of(self, m + i)
        for j in graph.columns[graph.starts[i]:graph.ends[i]]:
            root = unite(self, root, root_of(self, j))
    return 0


cdef int ground_largest(const Components* self, Arena* arena) except -1 nogil:
    """Where all sums must be met, one component can stay. It balances once the others do."""
    cdef int* sizes = <int*>memset(ints(arena, self.ground), 0, self.ground * sizeof(int))
    cdef int node, root, best = root_of(self, 0)
    for node in range(self.ground):
        root = root_of(self, node)
        sizes[root] += 1
        best = root if sizes[root] > sizes[best] else best
    return unite(self, best, self.ground)


cdef inline void note_empty(
    const double* scores, Py_ssize_t stride, const double* prices, Py_ssize_t n, double offset, double* reach
) noexcept nogil:
    cdef Py_ssize_t k
    cdef double found
    for k in range(n):
        found = (scores[k * stride] - prices[k]) + offset
        reach[k] = found if found > reach[k] else reach[k]


cdef inline void note_cells(
    const Transport* problem, const Plan* plan, const Move* move, Py_ssize_t node, double shift
) noexcept nogil:
    """For a node that joins at this shift. Its empty cells gain as its price falls, and its full ones as it rises."""
    cdef Py_ssize_t k, m = problem.n_cols, ground = m + problem.n_rows
    cdef bint is_row = node >= m
    cdef Py_ssize_t first = 0 if is_row else m, n = m if is_row else problem.n_rows, stride = 1 if is_row else m
    cdef const double* scores = problem.scores + ((node - m) * m if is_row else node)
    cdef const double* capacities
    cdef double* falling = move.highest if is_row else move.lowest
    cdef double* rising = move.lowest if is_row else move.highest
    cdef double gain, over, price = plan.prices[node], start = -shift if is_row else shift
    falling[ground] = max(falling[ground], start - (price - plan.floors[node]))
    if problem.capacities == NULL and is_row:
        note_empty(scores, 1, move.prices, n, start - price, falling)
    elif problem.capacities == NULL:
        note_empty(scores, m, move.prices + m, n, start - price, falling + m)
    else:
        capacities = problem.capacities + ((node - m) * problem.capacity_stride if is_row else node)
        for k in range(n):
            gain = (scores[k * stride] - move.prices[first + k]) - price
            over = gain - plan.heat * capacities[k if is_row else k * problem.capacity_stride]
            if gain + over > 0:
                rising[first + k] = max(rising[first + k], -start - over)
            elif gain + over <= 0:
                falling[first + k] = max(falling[first + k], start + gain)


cdef vectorised join(
    const Components* self, const Transport* problem, const Plan* plan, const Move* move, int root, double shift
) noexcept nogil:
    cdef int node = root
    while move.prices[node] == move.prices[node]:
        move.prices[node], move.joined[node], move.highest[node], move.lowest[node] = NAN, shift, -INFINITY, -INFINITY
        node = self.next[node]
    while True:
        note_cells(problem, plan, move, node, shift)
        node = self.next[node]
        if node == root:
            return


cdef vectorised find_nearest(const double* reach, int n, int* node) noexcept nogil:
    node[0] = position_of(reach, n, largest(reach, n))


cdef double mass_of(const Components* self, const Transport* problem, int root) noexcept nogil:
    """Of the component's columns."""
    cdef int node = self.next[root]
    cdef double mass = problem.masses[root] if root < problem.n_cols else 0
    while node != root:
        mass, node = mass + (problem.masses[node] if node < problem.n_cols else 0), self.next[node]
    return mass


cdef void add_mass(const Components* self, const Transport* problem, int root, double share) noexcept nogil:
    cdef int node
    for node in range(problem.n_cols):
        if root_of(self, node) == root:
            problem.masses[node] += share * problem.masses[node]


cdef bint absorb_excess(const Components* self, const Transport* problem, int root, double heat) noexcept nogil:
    """For a component that only bans and fills join to others. Returns whether rounded masses explain its excess."""
    cdef double excess = self.excess[root] / heat, mass = mass_of(self, problem, root)
    if fabs(excess) > problem.leeway * mass:
        return False
    add_mass(self, problem, root, excess / mass)
    if not problem.open_cols:
        add_mass(self, problem, self.ground, -excess / mass_of(self, problem, self.ground))
    self.excess[root] = 0
    return True


cdef int move_component(
    const Components* self, const Transport* problem, Plan* plan, const Move* move, int root, double least
) except -1 nogil:
    """Until its excess is under `least`. Returns 0 if that proves impossible."""
    cdef int node, other = root, m = problem.n_cols
    cdef const double* reach
    cdef double moved, shift = 0
    fill(move.highest, self.ground + 1, -INFINITY)
    fill(move.lowest, self.ground + 1, -INFINITY)
    join(self, problem, plan, move, root, 0)
    while fabs(self.excess[root]) > least:
        spend(problem.space, 4.0 * self.ground)
        reach = move.highest if self.excess[root] > 0 else move.lowest
        find_nearest(reach, self.ground + 1, &node)
        if reach[node] < -tolerances.LARGEST_PRICE and absorb_excess(self, problem, root, plan.heat):
            break
        if reach[node] == -INFINITY:
            return 0
        shift, other = -reach[node] if self.excess[root] > 0 else reach[node], root_of(self, node)
        if other == self.ground:
            break
        join(self, problem, plan, move, other, shift)
        root = other = unite(self, root, other)
    node = root
    while move.prices[node] != move.prices[node]:
        moved = shift - move.joined[node] if node < m else move.joined[node] - shift
        move.prices[node] = plan.prices[node] = max(plan.prices[node] + moved, plan.floors[node])
        node = self.next[node]
    unite(self, root, other)
    return 1


cdef int balance_components(
    const Transport* problem, Plan* plan, const Bipartite* graph, const double* excess, double least
) except -2 nogil:
    """Move those whose excess is over `least`. Returns their number, or -1 if there is no plan."""
    cdef Arena* arena = &problem.space.temp
    cdef Arena mark = arena[0]
    cdef Components self
    cdef int j, root, count = 0, n = problem.n_cols + problem.n_rows + 1
    cdef Move move = Move(doubles(arena, n), doubles(arena, n), doubles(arena, n), doubles(arena, n))
    memcpy(move.prices, plan.prices, (n - 1) * sizeof(double))
    find_components(&self, graph, excess, arena)
    if not problem.open_cols:
        ground_largest(&self, arena)
    for j in range(problem.n_cols):
        root = root_of(&self, j)
        if root != self.ground and fabs(self.excess[root]) > least:
            if not move_component(&self, problem, plan, &move, root, least):
                count = -1
                break
            count += 1
    arena[0] = mark
    return count
