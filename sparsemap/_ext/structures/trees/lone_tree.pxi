"""Takes a lone non-projective tree from its scores and gold to its marginals and face, without a program."""


cdef inline bint has_code(const char* codes, Py_ssize_t n) noexcept nogil:
    cdef Bits bits, found = 0
    cdef Py_ssize_t i
    if n < 8:
        for i in range(n):
            found |= codes[i]
        return found != 0
    memcpy(&found, codes + n - 8, 8)
    for i in range(0, n - 8, 8):
        memcpy(&bits, codes + i, 8)
        found |= bits
    return found != 0


cdef inline int find_gold_head(const char* gold, const int* row, int n, int n_labels) noexcept nogil:
    """The only arc of the word that gold marks in any way, or -1."""
    cdef int head, found = 0, count = 0
    cdef bint marked
    for head in range(n):
        marked = gold[row[head]] != 0 if n_labels == 1 else has_code(gold + row[head * n_labels], n_labels)
        found, count = found + head * marked, count + marked
    return found if count == 1 else -1


cdef bint is_tree(const int* heads, int n, bint single_root, int* visits) noexcept nogil:
    """The root's dependents head themselves."""
    cdef int word, above, n_roots = 0
    memset(visits, -1, n * sizeof(int))
    for word in range(n):
        above, n_roots = word, n_roots + (heads[word] == word)
        while visits[above] < 0:
            visits[above], above = word, heads[above]
        if visits[above] == word and heads[above] != above:
            return False
    return n_roots == 1 or not single_root


cdef int read_gold_tree(const Scope* scope, const Input* source, bint single_root, int* literals) except -1 nogil:
    """Write each word's literal. Returns 0 unless gold is a whole tree with moderate scores."""
    cdef int word, literal, count, n = scope.shape.rows, n_labels = scope.shape.cols // n
    cdef int* heads = ints(&scope.shape.space.item, 2 * n)
    cdef const int* row
    for word in range(n):
        row, count = scope.literals + <Py_ssize_t>word * scope.shape.cols, 0
        heads[word] = find_gold_head(source.gold, row, n, n_labels)
        if heads[word] < 0:
            return 0
        for literal in row[heads[word] * n_labels:(heads[word] + 1) * n_labels]:
            if source.gold[literal]:
                literals[word], count = literal, count + 1
        if count > 1 or source.gold[literals[word]] != 1:
            return 0
        if not fabs(input_score(source, literals[word])) < tolerances.MODERATE:
            return 0
    return is_tree(heads, n, single_root, heads + n)


cdef int write_tree(const Prices* dual, const int* gold, Program* program, Face* face) except -1 nogil:
    """The program gets the parts that the solution or gold has on, and the face a cell for each word in doubt."""
    cdef const Word* word
    cdef const Arc* arc
    cdef Py_ssize_t index, count = dual.n
    cdef bint lacks_gold
    for word in dual.words[:dual.n]:
        count += word.n_used
    open_program(program, count, 0)
    open_face(face, &program.space.item, count, dual.n)
    count = 0
    for index in range(dual.n):
        word, lacks_gold = dual.words + index, gold != NULL
        for arc in word.used[:word.n_used]:
            program.positions[count], program.marginals[count] = arc.literal, arc.priced - word.threshold
            count, lacks_gold = count + 1, lacks_gold and arc.literal != gold[index]
        if word.n_used == 1:
            program.marginals[count - 1] = 1
        else:
            for arc in word.used[:word.n_used]:
                add_variable(face, 1, arc.literal)
            close_cell(face, GROUP, face.size - word.n_used)
        if lacks_gold:
            program.positions[count], program.marginals[count], count = gold[index], 0, count + 1
    program.size = count
    return 0


cdef int add_set_row(const Prices* dual, int bit, Face* face) except -1 nogil:
    cdef const Word* word
    cdef const Arc* arc
    cdef int index, variable = 0
    reserve(&face.matrix, face.size)
    for index in range(dual.n):
        word = dual.words + index
        if word.n_used > 1 and dual.sets_of[index] >> bit & 1:
            for arc in word.used[:word.n_used]:
                if not dual.sets_of[arc.head] >> bit & 1:
                    append(&face.matrix, variable, 1)
                variable += 1
        elif word.n_used > 1:
            variable += word.n_used
    if face.matrix.size > face.matrix.starts[face.matrix.count]:
        close_row(&face.matrix, -1)
    return 0


cdef int solve_lone_tree(Program* program, Scope* scope, bint single_root, Face* face, Effort* effort) except -1 nogil:
    cdef Arena* arena = &program.space.item
    cdef int* gold = NULL
    cdef TreeSolver solver
    scope.shape.space = program.space
    if program.input.gold != NULL:
        gold = ints(arena, scope.shape.rows)
        if not read_gold_tree(scope, &program.input, single_root, gold):
            return STOPPED
    solver.dual, solver.radius, solver.iterations = <Prices*>take(arena, sizeof(Prices)), tuning.PRICE_RADIUS, 0
    open_network(&solver.network, scope.shape.rows, arena)
    if not (open_prices(solver.dual, scope, &program.input, single_root) and find_prices(&solver)):
        return STOPPED
    write_tree(solver.dual, gold, program, face)
    cdef Bits rest = solver.dual.sets
    cdef int bit
    while rest:
        bit = pop_bit(&rest)
        if is_tight(solver.dual, bit):
            add_set_row(solver.dual, bit, face)
    effort.iterations = solver.iterations
    return SOLVED
