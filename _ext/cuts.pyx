"""Finds the violated set constraints of the tree polytope, by maximum flow on the support.

Each word in turn draws a unit of flow from the source, and then joins it. The source grows, so most paths
are an arc or two long. When a word cannot draw enough, the words that can still reach it are a violated set.
"""

from libc.math cimport INFINITY

from sparsemap._ext.program cimport add_row, literal_value
from sparsemap._ext.vectors cimport largest, position_of, vectorised
from sparsemap._ext.workspace cimport Arena, doubles, ints, spend, take

cdef double NEGLIGIBLE = 1e-14


# Links come in pairs 2a and 2a + 1, an arc and its reverse. A word's list holds the links into it.
cdef struct Link:
    int origin
    int next
    double capacity


cdef struct Network:
    int n
    Link* links
    int* first
    double* supply  # capacity straight from the source; -inf for words that have joined it
    int* queue
    int n_reached
    int* visit  # the last search that reached each word
    int n_searches
    int* toward  # the link by which a reached word passes flow on


cdef int build(Network* network, Program* program, const int* literals, int n) except -1 nogil:
    cdef Arena* arena = &program.space.temp
    cdef int* support = ints(arena, <size_t>n * n + 1)
    cdef int part, word, head, count = 0, link = 0
    for part in range(n * n):
        support[count] = part
        count += literal_value(program, literals[part]) > 0
    network.n, network.n_searches = n, 0
    network.links, network.supply = <Link*>take(arena, 2 * <size_t>count * sizeof(Link)), doubles(arena, n)
    network.first = ints(arena, 4 * n)
    network.queue, network.visit, network.toward = network.first + n, network.first + 2 * n, network.first + 3 * n
    for word in range(n):
        network.first[word], network.supply[word], network.visit[word] = -1, 0, 0
    word = 0
    for part in support[:count]:
        while part >= (word + 1) * n:
            word += 1
        head = part - word * n
        if head == word:
            network.supply[word] = literal_value(program, literals[part])
            continue
        network.links[link] = Link(head, network.first[word], literal_value(program, literals[part]))
        network.links[link + 1] = Link(word, network.first[head], 0)
        network.first[word], network.first[head] = link, link + 1
        link += 2
    return 0


cdef double augment(Network* network, int word, int sink, double wanted) noexcept nogil:
    cdef double amount = min(wanted, network.supply[word])
    cdef int link, at = word
    while at != sink and amount > 0:
        link = network.toward[at]
        amount, at = min(amount, network.links[link].capacity), network.links[link ^ 1].origin
    network.supply[word] -= amount
    at = word
    while at != sink and amount > 0:
        link = network.toward[at]
        network.links[link].capacity -= amount
        network.links[link ^ 1].capacity += amount
        at = network.links[link ^ 1].origin
    return amount


cdef double draw(Network* network, int sink, double wanted) noexcept nogil:
    """One breadth-first search back from the sink, augmenting at each word that has supply."""
    cdef int link, word, done = 0
    cdef double drawn = 0
    network.n_searches += 1
    network.queue[0], network.visit[sink], network.n_reached = sink, network.n_searches, 1
    while done < network.n_reached:
        link = network.first[network.queue[done]]
        done += 1
        while link >= 0:
            word = network.links[link].origin
            if (
                network.links[link].capacity > NEGLIGIBLE
                and network.visit[word] != network.n_searches
                and network.supply[word] >= 0
            ):
                network.visit[word], network.toward[word] = network.n_searches, link
                network.queue[network.n_reached] = word
                network.n_reached += 1
                if network.supply[word] > NEGLIGIBLE:
                    drawn += augment(network, word, sink, wanted - drawn)
                    if drawn >= wanted - NEGLIGIBLE:
                        return wanted
            link = network.links[link].next
    return drawn


cdef int add_set(Program* program, const Network* network, const int* literals) except -1 nogil:
    """Either the arcs inside the set sum to at most its size less one, or those into it to at least one."""
    cdef int word, head, count = 0, n = network.n, size = network.n_reached
    cdef bint inside = size - 1 <= n - size + 1
    cdef int* row = ints(&program.space.temp, <size_t>size * (size if inside else n - size + 1) + 1)
    for word in network.queue[:size]:
        if inside:
            for head in network.queue[:size]:
                row[count] = literals[word * n + head]
                count += head != word
        else:
            for head in range(n):
                row[count] = literals[word * n + head]
                count += head == word or network.visit[head] != network.n_searches
    if inside:
        return add_row(program, row, NULL, count, -INFINITY, size - 1, INFINITY)
    return add_row(program, row, NULL, count, 1, INFINITY, INFINITY)


cdef vectorised best_supplied(const Network* network, int* word) noexcept nogil:
    word[0] = position_of(network.supply, network.n, largest(network.supply, network.n))


cdef int add_violated_sets(Program* program, const int* literals, int n, double slack) except -1 nogil:
    cdef Arena mark = program.space.temp
    cdef Network network
    cdef int sink, link, _word
    cdef double missing, drawn
    build(&network, program, literals, n)
    for _word in range(n):
        best_supplied(&network, &sink)
        missing = 1 - network.supply[sink]
        while missing > slack:
            drawn = draw(&network, sink, missing)
            spend(program.space, 100.0 * network.n_reached)
            if drawn == 0:
                add_set(program, &network, literals)
                break
            missing -= drawn
        network.supply[sink], link = -INFINITY, network.first[sink]
        while link >= 0:
            network.supply[network.links[link].origin] += network.links[link ^ 1].capacity
            link = network.links[link].next
    program.space.temp = mark
    return 0
