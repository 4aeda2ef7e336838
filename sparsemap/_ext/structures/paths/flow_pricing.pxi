"""Finds detours, by the structure's dynamic program with the flow's nodes pinned to their potentials.

An arc into a pinned node then ends a detour if its reach exceeds that potential, and the best arcs lead from there back
to where the detour left the flow. One sweep from the target to the source lists the flow and all detours in order.

Flat scores would widen the flow by one layer of arcs in each round. So a detour has an *allowance*, and brings along
all its variants that lose no more than that.
"""


cdef inline Arc* best_arc(Arc* arcs, int count) noexcept nogil:
    cdef Arc* best = arcs
    cdef int i
    for i in range(1, count):
        best = arcs + i if arcs[i].reach > best.reach else best
    return best


cdef double best_total(Solver* self) noexcept nogil:
    """The target's value."""
    if self.network.source == self.network.target:
        return 0
    cdef int count = self.network.list_arcs(self.network, self.network.target, self.arcs)
    return best_arc(self.arcs, count).reach if count else -INFINITY


cdef int open_pricing(Solver* self) except -1 nogil:
    cdef const Network* network = self.network
    cdef Arena* arena = &self.base.space.item
    cdef size_t size = ((network.target - network.source) // 64 + 1) * sizeof(Bits)
    self.marks = <Bits*>memset(take(arena, size), 0, size)
    self.visits = <Visit*>take(arena, (<size_t>network.target + 1) * sizeof(Visit))
    self.arcs = <Arc*>take(arena, network.most_arcs * sizeof(Arc))
    return 0


cdef int grow(Support* support, Py_ssize_t links, Arena* arena) except -1 nogil:
    if support.n_links + links >= support.link_room:
        support.link_room = 2 * (support.n_links + links) + 256
        support.links = <Link*>enlarged(
            arena, support.links, support.n_links * sizeof(Link), support.link_room * sizeof(Link)
        )
    if support.n_nodes == support.node_room:
        support.node_room = 2 * support.n_nodes + 256
        support.nodes = <Pin*>enlarged(
            arena, support.nodes, support.n_nodes * sizeof(Pin), support.node_room * sizeof(Pin)
        )
    return 0


cdef inline int make_room(Support* support, Py_ssize_t links, Arena* arena) except -1 nogil:
    """For one more node with that many links, and for a link that marks the end."""
    if support.n_links + links >= support.link_room or support.n_nodes == support.node_room:
        grow(support, links, arena)
    return 0


# How clearly the best path wins. The solution's face grows as choices * (1 - lead) / lead.
cdef struct Doubt:
    int choices  # its nodes that have several arcs
    double lead  # the mean lead of its arcs there over the next best ones, each counted up to 1


cdef int start_on_best_path(Solver* self, Doubt* doubt) except -1 nogil:
    cdef const Network* network = self.network
    cdef Support* support = &self.support
    cdef Arc* best
    cdef int i, count, node = network.target, choices = 0
    cdef double leads = 0, penalty = 0
    while True:
        make_room(support, 1, &self.base.space.item)
        i, support.n_nodes = support.n_nodes, support.n_nodes + 1
        support.nodes[i] = Pin(node, 0, 0)
        if node == network.source:
            break
        count = network.list_arcs(network, node, self.arcs)
        best, support.n_links = best_arc(self.arcs, count), i + 1
        support.links[i] = Link(i + 1, i, best.part, best - self.arcs, 1, 0)
        support.nodes[i] = Pin(node, count, best.reach)
        node, best.reach = best.tail, -INFINITY
        if count > 1:
            leads, choices = leads + min(support.nodes[i].value - best_arc(self.arcs, count).reach, 1.0), choices + 1
    for i in range(support.n_links - 1, -1, -1):
        penalty += support.links[i].part >= 0
        support.nodes[i].value -= penalty
    self.mean_flow, doubt[0] = 1, Doubt(choices, leads / max(choices, 1))
    return 0


# The state of a sweep. Until it ends, a link's tail is a node of the network, and a link without flow has its score in
# place of its slope.
cdef struct Sweep:
    Support new
    Bits* marks
    Visit* visits
    int target
    double allowance  # the most that a detour gets


cdef inline bint mark_node(const Sweep* sweep, int node) noexcept nogil:
    """Returns whether it was marked before."""
    cdef unsigned int bit = sweep.target - node
    cdef Bits word = sweep.marks[bit // 64]
    sweep.marks[bit // 64] = word | <Bits>1 << bit % 64
    return word >> bit % 64 & 1


cdef inline void add_link(Sweep* sweep, Link link) noexcept nogil:
    link.head = sweep.new.n_nodes
    sweep.new.links[sweep.new.n_links] = link
    sweep.new.n_links += 1


cdef inline void add_unused(Sweep* sweep, const Arc* arcs, int place, double allowance) noexcept nogil:
    cdef const Arc* arc = arcs + place
    cdef Visit* visit = sweep.visits + arc.tail
    visit.allowance = max(<float>allowance, visit.allowance if mark_node(sweep, arc.tail) else 0)
    add_link(sweep, Link(arc.tail, 0, arc.part, place, 0, arc.score))


cdef inline void add_all_from(Sweep* sweep, const Arc* arcs, int count, double least) noexcept nogil:
    """Add the arcs that reach at least that far. Each passes on what it has to spare."""
    cdef int place
    for place in range(count):
        if arcs[place].reach >= least:
            add_unused(sweep, arcs, place, arcs[place].reach - least)


cdef inline double add_flowless(
    const Solver* self, Sweep* sweep, Pin* node, const Link* link, const Link* end
) noexcept nogil:
    """Add the node's old links that stay without flow, and its detours. Returns the largest gain of those."""
    cdef Arc* arcs = self.arcs
    cdef bint is_pinned = False
    node.n_arcs = self.network.list_arcs(self.network, node.node, arcs)
    for link in link[:end - link]:
        if link.flow == 0:
            add_unused(sweep, arcs, link.place, 0)
        if link.flow != DROPPED:
            arcs[link.place].reach, is_pinned = -INFINITY, True
    cdef double reach = best_arc(arcs, node.n_arcs).reach
    if not is_pinned:
        node.value = reach
        add_all_from(sweep, arcs, node.n_arcs, reach - sweep.visits[node.node].allowance)
    elif reach - node.value > self.tie:
        add_all_from(sweep, arcs, node.n_arcs, reach - min(0.9 * (reach - node.value), sweep.allowance))
    return reach - node.value


cdef double list_support(Solver* self) except -1 nogil:
    """List the links that were not dropped, and the detours. Returns the largest gain."""
    cdef Support old = self.support
    cdef double gain = 0, allowance = tuning.ALLOWANCE * self.mean_flow / (1 + self.caution)
    cdef Sweep sweep = Sweep(self.spare, self.marks, self.visits, self.network.target, allowance)
    cdef const Link* link = old.links
    cdef const Link* first
    cdef Py_ssize_t word = 0
    cdef int used, known = 0, source = self.network.source, most_arcs = self.network.most_arcs
    cdef Pin node
    sweep.new.n_links = sweep.new.n_nodes = 0
    old.links[old.n_links].head = old.n_nodes
    mark_node(&sweep, sweep.target)
    while True:
        while not sweep.marks[word]:
            word += 1
        node, used = Pin(sweep.target - (64 * word + lowest_bit(sweep.marks[word])), -1, 0), 0
        sweep.marks[word] &= sweep.marks[word] - 1
        make_room(&sweep.new, most_arcs, &self.base.space.item)
        while old.nodes[known].node > node.node:
            known += 1
        while link.head < known:
            link += 1
        first = link
        if old.nodes[known].node == node.node:
            node = old.nodes[known]
            while link.head == known:
                if link.flow > 0:
                    mark_node(&sweep, old.nodes[link.tail].node)
                    add_link(&sweep, Link(old.nodes[link.tail].node, 0, link.part, link.place, link.flow, link.slope))
                    used += 1
                link += 1
        if used != node.n_arcs:
            gain = max(gain, add_flowless(self, &sweep, &node, first, link))
        sweep.visits[node.node].place, sweep.new.nodes[sweep.new.n_nodes] = sweep.new.n_nodes, node
        sweep.new.n_nodes += 1
        if node.node == source:
            self.support, self.spare = sweep.new, old
            return gain


cdef int relax_around_flow(Solver* self, double toll) except -1 nogil:
    cdef const Support* support = &self.support
    cdef Arena mark = self.base.space.temp
    cdef Pin* pins = <Pin*>take(&self.base.space.temp, (support.n_nodes + 1) * sizeof(Pin))
    cdef const Link* link
    cdef int i, last = -1, count = 1
    cdef double size = 0
    pins[0] = support.nodes[support.n_nodes - 1]
    for i in range(support.n_links - 1, -1, -1):
        link = support.links + i
        pins[count], size = support.nodes[link.head], max(size, fabs(support.nodes[link.head].value) * (link.flow > 0))
        count += (link.flow >= 0) & (link.head != last)
        last = link.head if link.flow >= 0 else last
    pins[count].node, self.network.toll = self.network.target + 1, toll
    self.network.relax(self.network, pins)
    self.tie, self.base.space.temp = tolerances.PATH_TIE + 8 * tolerances.SUM_ROUNDING * size, mark
    return spend(self.base.space, self.network.cost + 200.0 * support.n_links)


cdef double add_detours(Solver* self, double toll) except -1 nogil:
    """Returns the largest gain, after the toll."""
    relax_around_flow(self, toll)
    cdef double gain = list_support(self)
    cdef const Pin* nodes = self.support.nodes
    cdef Link* link
    for link in self.support.links[:self.support.n_links]:
        link.tail = self.visits[link.tail].place
        link.slope += (nodes[link.tail].value - nodes[link.head].value) * (link.flow == 0)
    return gain
