"""Numbers that choose between routes to the same result, and so affect only speed.

Each section names the benchmark that shows their effect. Work is counted in operations, about five to the nanosecond.
"""

# Threads: benchmarks/growth.py.

# The caller works alone for about as long as waking helpers takes.
BEFORE_HELPERS = 2e5
# A thread takes the GIL this often, to let Ctrl-C through.
BETWEEN_CHECKPOINTS = 1e8

# The active set: the projective trees of benchmarks/structures.py, and the flat items of benchmarks/wide.py.

# Candidates come in blocks from twice as many vertices as a vertex has places, but within these limits.
BLOCKS_EARLIEST = 24
BLOCKS_LATEST = 80
# The full oracle runs again once the shortlist's gains fall to this share of its last.
STALE_SHORTLIST = 0.12
# The shortlist is made anew if the full oracle then gains this many times more.
SHORTLIST_RENEWAL = 1.2
# No shortlist holds a face with more than this many vertices for each place in one.
SHORTLIST_VERTICES = 4
# Dual smoothing starts after this many steps, and goes this far from the centre towards the marginals.
STALL_STEPS = 50
STALL_STEPS_PER_VERTEX = 2
SMOOTHING_STEP = 0.1
# Proximal steps start after this many. The first has this gap for each part, and each is this much less stretched.
PROXIMAL_STEPS = 200
PROXIMAL_STEPS_PER_VERTEX = 6
PROXIMAL_GAP = 4.0
PROXIMAL_SHRINK = 3.0
# Sparse directions may miss this many dimensions of a face. Each costs a linear solve.
MISSING_DIRECTIONS = 3
# Facial reduction first steps this far from the centre, over the number of vertices in use.
FACIAL_STEP = 0.02

# Newton's method: the trees and matchings of benchmarks/structures.py, and benchmarks/graphs.py.

# By this many steps an interior-point method would have finished.
NEWTON_STEPS = 300
# A step must gain this share of what its slope promises. After that many steps, the search finds the maximum.
SUFFICIENT_RISE = 1e-3
EXACT_SEARCH_STEPS = 16
# A direction is solved for this many times as rows reach their bounds, with that many lengths tried for each.
DIRECTION_PASSES = 10
DIRECTION_ATTEMPTS = 5
# A step longer than this calls for a higher temperature, and for a look for a conflict.
LONG_STEP = 40.0
# Otherwise that look comes once in this many steps.
CONFLICT_STEPS = 16
# Scores over this size can be heated. The temperature rises and falls by these powers of two.
HEATED_SCORE = 32.0
HEATING = 16.0
COOLING = 8.0
# This residual is enough for a solution that only starts a colder one.
WARM_RESIDUAL = 1e-2
# Lazy rows are looked for early, at this share of the first residual after new rows.
EARLY_LOOK = 0.1
# New rows that call for no step are violated only by rounding. After this many such looks, another solver takes over.
IDLE_LOOKS = 20
# Marginals under this are spread too thinly for a lazy row to be likely.
THIN_MARGINALS = 0.25
# More pair rows than this are swept, that many times before the first step and before each later one.
SWEPT_PAIRS = 16
FIRST_SWEEPS = 8
LATER_SWEEPS = 2
# In a graph of nothing but pairs, this many rounds bound the marginals, so that idle pairs can be dropped.
PAIR_BOUND_ROUNDS = 2
# The exact step of a sweep is 0.5. Going past it converges faster.
SWEEP_STEP = 0.75
# This many rows are factored as a full triangle, with no look at their pattern.
FEW_ROWS = 16
# Conjugate gradients are tried only if factoring would cost more than this many of their steps.
FEWEST_ITERATIONS = 8.0
# With a good order of elimination, they are tried only if factoring would cost more than this many.
FEWEST_SPARSE_ITERATIONS = 25.0
# Conjugate gradients get this many steps before an order of elimination is looked for.
UNORDERED_STEPS = 100.0
# A factorisation in the envelope takes this many times its estimate, beside a sparse one.
SPARSE_GAIN = 3.0
# Finding a sparse factor's pattern costs this for each row and entry, and finding an order that many times as much.
ANALYSIS_COST = 150.0
ORDERING_COST = 8.0
# A column with entries in over this share of the rows is multiplied as a dense vector.
DENSE_COLUMN = 0.15
# A face's factor serves several solves, and is kept if it costs under this many of their steps.
KEPT_FACTOR_STEPS = 250.0
# Conjugate gradients cannot tell which rows are dependent, so all get this share of a dependent row's damping.
SHARED_DAMPING = 0.1
# About this many parts change when a graph avoids a fill. If it takes more, the scores are reduced instead.
TYPICAL_EXCHANGE = 32.0

# The interior-point start: benchmarks/constraints.py.

# Newton's method takes about this times the cube root of its rows in steps, times that power of the scores' size.
STEPS_PER_ROWS = 1.8
STEPS_PER_REACH = 0.65
# A linear program takes about this many over all of its proximal steps.
LINEAR_NEWTON_STEPS = 150.0
# If fewer are expected than this, it takes that many before a restart is even considered.
FEWEST_PLANNED_STEPS = 8.0
UNPLANNED_STEPS = 24
# A Newton step costs about this many products with the rows, and an interior step that many beside its factor.
NEWTON_PRODUCTS = 35.0
INTERIOR_PRODUCTS = 12.0
USUAL_INTERIOR_STEPS = 9.0
# Newton's method restarts once it has spent this many times what a restart costs.
RESTART_PATIENCE = 1.2
# There is no restart if a factor costs more than this for each row, variable and entry.
COSTLIEST_FACTOR = 2e4
# The first reactions are the usual score plus this much, in units of the marginals.
LEAST_FIRST_FORCE = 0.15
# A step goes this share of the way to the nearest bound.
INTERIOR_SHARE = 0.995
# The method ends at this mean product of gap and reaction, and that imbalance, in the same units.
ROUGH_PRODUCT = 3e-8
ROUGH_IMBALANCE = 1e-2
# It is abandoned after this many steps, as it is when the rows conflict.
MOST_INTERIOR_STEPS = 40
# A linear program gets this much of a penalty, so that variables without bounds have some curvature.
LINEAR_WEIGHT = 1e-7

# Linear programs: the MAP rows of benchmarks/graphs.py.

# A solution that still creeps along a nearly level edge after this many steps is left to the simplex method.
LINEAR_STEPS = 60
# A fractional optimum is pushed this many times, first lightly and then strongly.
PUSHES = 8
LIGHT_PUSH = 1e-3
STRONG_PUSH = 4.0

# Structures: benchmarks/structures.py and benchmarks/growth.py.

# From this many words a projective chart is pruned, to that many splits for each word.
PRUNED_WORDS = 56
SPLITS_PER_WORD = 96
# The pruned chart keeps trees within a limit of the best one, which is lowered in this range until they fit.
WIDEST_REGRET = 1.25
NARROWEST_REGRET = 1e-3
# The same for the chart of a span tree, which is much faster to fill.
PRUNED_SPAN_WORDS = 48
SPAN_SPLITS_PER_WORD = 40
WIDEST_SPAN_REGRET = 0.5
# On the shortlist of highlights, a path's count may stray this far from that of the last best path.
COUNT_REACH = 12

# Tag sequences: benchmarks/tag_losses.py.

# A sequence of up to this length first gets the active set, if its transitions are stronger than that.
SHORT_CHAIN = 48
WEAK_COUPLING = 0.3
# Their strength is judged by this many tags.
COUPLING_TAGS = 6
# The active set gets this many steps, and up to that many if its gap is then under this share of the strength.
CHAIN_TRIAL = 12
CHAIN_STEPS = 80
CHAIN_GAP_PER_COUPLING = 0.45
# Up to this many tags, a message looks at them all.
FEW_TAGS = 20
# If more than this many could matter, those within that share of the transitions' range of the best go first.
MANY_SENDERS = 96
LEADING_SPREAD = 0.15
# The first guess of a position's marginals takes at most this many steps, or ends when they sum to within that of 1.
THRESHOLD_STEPS = 8
THRESHOLD_EXCESS = 0.1
# A first forest has no transition that is worse than its tag's best by this, plus that for each unit of mass.
FIRST_REGRET = 0.02
FIRST_REGRET_PER_MASS = 2.0
# A pass over a step's tags admits the transitions that have this share of the largest excess.
LARGE_EXCESS = 0.5
# If one of the first passes finds no more than this many with an excess, it is likely to be the last.
LAST_TRANSITIONS = 1
HASTY_PASSES = 8
# A step has failed after this many passes plus eight for each tag, and the sweeps after that many rounds.
STEP_PASSES = 50
CHAIN_ROUNDS = 300
# They get this many more for each position, since under smooth scores a change of tag moves only a little in a round.
CHAIN_ROUNDS_PER_POSITION = 1
# After a bad Newton step the next is this much shorter. All later ones are that much shorter, down to a limit.
CHAIN_DAMPING = 0.3
CHAIN_CAUTION = 0.85
SHORTEST_CHAIN_STEP = 0.05
# A good step doubles the next. Once all are under this length it grows only that much, or else the cycle would go on.
WARY_CHAIN_STEP = 0.3
WARY_CHAIN_GROWTH = 1.15

# The prices of a non-projective tree's sets: benchmarks/tree_losses.py.

# A word first lists the arcs this close to its best, or with labels that close. Later lists go this many times as deep
# as they must.
FIRST_CUTOFF = 0.7
FIRST_LABELLED_CUTOFF = 0.4
CUTOFF_GROWTH = 1.25
# Sets are looked for from this residual down, if the words use fewer than that many arcs each.
EARLY_SET_LOOK = 0.1
CONCENTRATED_ARCS = 4
# A search ends at a set of this many words, and that share of all.
LARGE_SET = 8
LARGE_SET_SHARE = 0.15
# A set without a price is forgotten once this much mass enters it.
FORGOTTEN_SET_MASS = 1.1
# A price without curvature first moves this far in one step.
PRICE_RADIUS = 2.0
# After this many rounds the item goes to the Newton engine.
PRICE_ROUNDS = 200
# A step is shortened to no less than this.
SHORTEST_PRICE_STEP = 1e-6

# Flows through a chart: benchmarks/tree_losses.py.

# A structure with this many parts goes straight to a flow. One with at least that many gets a trial of the active set,
# for so many steps, and goes to a flow if the gap is still above the last number.
FLOW_WIDTH = 56
NARROWEST_FLOW = 26
FLOW_TRIAL = 24
FLOW_GAP = 0.65
# A cell gets up to this many new splits at a time, each with at most that share of the regret of its best old one.
NEW_SPLITS = 16
NEW_SPLIT_REGRET = 0.3
# While cells with new splits are over this share of the edges, a round has that many steps, each of which lowers the
# advantages to the third number's share. Later rounds have the last two.
FEW_NEW_SPLITS = 0.003
ROUGH_STEPS = 2
ROUGH_STEP_SHARE = 0.3
FINE_STEPS = 4
FINE_STEP_SHARE = 1e-3
# A step that loses is shortened by this factor, to no less than that.
FLOW_BACKTRACKING = 0.4
SHORTEST_CHART_STEP = 0.01
# The active set takes over after this many rounds, and that many more for each place in a vertex.
CHART_ROUNDS = 100
CHART_ROUNDS_PER_PLACE = 10
# Conjugate gradients start afresh after this many steps for each edge. A backward pass may do so that many times.
CONJUGATE_STEPS_PER_EDGE = 4
CIRCULATION_ROUNDS = 8

# Labelled trees: benchmarks/richer.py.

# A part's first piece has only its best label, but if most labels are near that one, it is the piece of this mass.
FIRST_MASS = 0.05
# A first piece is taken to be wrong by this much.
FIRST_PIECE_ERROR = 0.1
# The active set stops at this share of the pieces' error, until that is under the second number.
PIECE_GAP_SHARE = 0.1
LAST_PIECE_ERROR = 1e-3
# After this many rounds the steps are shortened, to no less than that. After the last, labels join the active set.
FULL_PIECE_STEPS = 8
SHORTEST_PIECE_STEP = 0.01
PIECE_ROUNDS = 60

# Flows: benchmarks/paths.py, and the segments of benchmarks/richer.py. "Mean" is the mean flow of the arcs in use.

# The active set goes first if it should need under this many steps, and may take that many times as many.
FEW_PATH_STEPS = 40.0
FEW_ALIGNMENT_STEPS = 140.0
FEW_SEGMENT_STEPS = 60.0
FEW_STEPS_OVERRUN = 4.0
# It is expected to need this many steps for each unit of the best path's doubt.
STEPS_PER_DOUBT = 4.0
# Those counts shrink for a dynamic program of more operations than this.
CHEAP_NETWORK = 3e4
# After this many rounds the active set takes over.
FLOW_ROUNDS = 500
# A detour brings along its variants that lose up to this many means.
ALLOWANCE = 0.25
# The first toll is at most this, and at most that many times the best path's lead. It halves for a path of this length.
FIRST_TOLL = 0.9
TOLL_PER_LEAD = 1.5
TOLLED_LENGTH = 40.0
# The toll falls by this ratio at first, and its ceiling by that one. Under this many means it becomes zero.
TOLL_RATIO = 0.72
TOLL_CEILING_RATIO = 0.9
LEAST_TOLL = 0.1
# A step of over this quality makes the toll fall faster. One under that raises it, if a detour gained this many means.
GOOD_STEP = 0.5
POOR_STEP = 0.15
LONG_DETOUR = 30.0
# The damping starts at this, and falls by that ratio, or by the last once the arcs in use seem to be settled.
FIRST_DAMPING = 0.02
DAMPING_RATIO = 0.4
LAST_DAMPING_RATIO = 1e-4
# A negative slope adds this share of itself to the damping, which is divided by the flow plus that many means.
SLOPE_DAMPING = 0.3
DAMPED_FLOW = 0.07
# A flow of over this many means keeps at least that share of itself in one step.
LARGE_FLOW = 0.2
KEPT_FLOW = 0.12
SHORTEST_FLOW_STEP = 0.01
# Under this damping, each poor step lowers the resolution by that ratio, down to the last number.
LOW_DAMPING = 1e-5
RESOLUTION_RATIO = 0.1
FINEST_RESOLUTION = 1e-6
# Past this caution, which two failed steps reach, every detour gets some flow.
SEEDING_CAUTION = 20.0

# Transport and matchings: benchmarks/transport.py.

# The masses grow until there are this many free cells for each column, besides the first of each row, or
# until that share of all cells is.
WARM_CELLS = 1.5
WARM_SHARE = 0.03
# Up to this many rows of equal mass start from the best assignment instead, if at most that share has split its mass.
LARGEST_ASSIGNMENT = 128
SPLIT_ROWS = 0.3
# A typical mass first becomes at least this share of the scores' spread.
FIRST_HEAT = 1e-4
# They shrink by this power of two at a time, and by up to that one once a stage needs no step.
MASS_COOLING = 4.0
FASTEST_COOLING = 1024.0
# A stage that only starts a colder one ends with each column's sum this near, relative to a typical mass.
ROUGH_MASS = 0.1
# A linear program with a mass under this share solves each stage in full, or else all its thin tails wait for the last.
THIN_MASS = 1e-9
# The general engines take over after this many steps, and that many more for each column. They are far slower, and
# the thin tails of two histograms can take dozens of steps for each column.
PRICE_STEPS = 600
PRICE_STEPS_PER_COLUMN = 200
# After this many steps, a first stage that is still not roughly solved is warmed by that factor. In any other, the
# damping of a column with little mass shrinks with it, down to the last share.
LONG_STAGE = 32
REHEATING = 16.0
LEAST_DAMPING_SHARE = 1e-3
# A step's linear system is solved to at least this share of the residual, and that many lengths are tried.
PRICE_FORCING = 0.1
PRICE_ATTEMPTS = 30
# The damping is at least this, so that rounding errors do not move a component far.
LEAST_DAMPING = 1e-10
# A step's radius starts at this many typical masses, and grows to that many. Components with further to go move whole.
FIRST_RADIUS = 2.0
LARGEST_RADIUS = 64.0
# It grows at least this much after a step that ends with that share of its slope left.
RADIUS_GROWTH = 2.3
SHORT_STEP_SLOPE = 0.15
# It shrinks by up to this after a step that was cut short, or that ends with that share of its slope reversed.
RADIUS_SHRINK = 0.4
LONG_STEP_SLOPE = 0.6
# After this many steps in a stage, components move first, if their excess is over that share of the worst column's.
STEPS_BEFORE_BALANCING = 8
BALANCED_SHARE = 0.01
# From then on, cells that are within the worst excess of being free count as free, up to this share of a typical mass.
WIDEST_MARGIN = 0.03
# Rows of this length get a shortlist. It reaches that many typical masses of the first stage under the row's price.
SHORTLISTED_COLUMNS = 200
SHORTLIST_WIDTH = 2.0
# It may hold one cell in this many.
SHORTLIST_SHARE = 8
# Leaves are looked for in a graph with up to this many edges for each node.
LEAFY_GRAPH = 3
# Tied scores get noise up to this many times, and the masses then shrink by that factor.
TIE_BREAKS = 8
TIE_COOLING = 65536.0

# Distributions: benchmarks/structures.py.

# A tree is peeled if its face has more variables than these, or if it has no more than that many words.
PEELED_FACE = 500
PEELED_FACE_PER_WORD = 8
PEELED_WORDS = 36
# Peeling gets this many tries before the active set takes over.
PEELINGS = 3
# A face with more variables than this is listed under scores that are stretched by that factor.
SHARPENED_FACE = 50
SHARPENING = 50.0
# A random mixture starts from this many random vertices.
RANDOM_STARTS = 4

# Layers and decoding, timed by benchmarks/modules.py.

# Up to this radius of an ellipse, the midpoint rule costs no more than Gauss's rule near the origin.
MIDPOINT_RULE_RADIUS = 12.0
# A large vocabulary is read in blocks of this many tokens, so that only the chosen blocks need slow operations.
TOKEN_BLOCK = 128
# Up to this many blocks, sampling from the whole vocabulary at once is faster.
SAMPLE_DIRECT_BLOCKS = 4
# Up to this many blocks for each token that beam search wants, topk over the whole vocabulary is faster.
BEAM_DIRECT_BLOCKS = 3

# The kernels of the mappings. benchmarks/mappings.py has the batches that these suit.

# A thread takes rows worth this many operations at a time, so that taking them costs little beside the work.
ROW_ITEM_OPERATIONS = 2e5
# Less work than this does not repay waking another thread.
ROW_THREAD_OPERATIONS = 1e6
# Sparsemax and 1.5-entmax solve several rows at once up to this length. Longer ones gain more from dropping scores.
LONGEST_TRANSPOSED_ROW = 512
# Entmax stops max-pooling a row at this many vectors, where another layer would cost more than it saves.
COARSEST_LAYER = 32
# A coarse layer only gives a starting point, so its probabilities may sum to this much more than 1.
ENTMAX_ROUGH_MASS = 0.3
# With the sum this close to 1, a Newton step on the sum itself does as well as one on its norm, and needs no logarithm.
ENTMAX_LINEAR_MASS = 1e-4
# Gathering the candidates for the support pays if they are at most this share of the row. The share is larger where
# each probability costs a logarithm and an exponential.
ENTMAX_CHEAP_SHARE = 1 / 16
ENTMAX_COSTLY_SHARE = 0.6
# The same holds for gathering the support in the backward pass.
JACOBIAN_CHEAP_SHARE = 1 / 32
JACOBIAN_COSTLY_SHARE = 0.4
# Up to this length, a backward pass without logarithms is faster than looking for the support.
JACOBIAN_SHORT_ROW = 256
# Oscarmax tightens its bound on the support again only if the last round left less than this share of the scores.
OSCARMAX_SHRINKAGE = 0.75
# Up to this many scores are sorted by insertion.
LONGEST_INSERTION_SORT = 12
# A digit of the radix sort has at most this many bits, so that its counts stay in the cache.
RADIX_BITS = 11
# The constrained mappings bisect once in this many steps, in case Newton's method and the secant both crawl.
BOUNDED_BISECTION_PERIOD = 8
# Beyond this many gold labels for each SIMD lane, sorting them beats a pass over the row for each.
HINGE_FEW_GOLD = 32

# Python's overhead: the argmax rows of benchmarks/wide.py.

# A table of indices is cached if it has at most this many entries.
LARGEST_CACHED_TABLE = 2**14
# Outputs of this many bytes are recycled. Smaller ones are cheap to allocate, and NumPy puts larger ones on huge pages.
SMALLEST_RECYCLED = 2**17
LARGEST_RECYCLED = 2**24

# Partial gold: benchmarks/losses.py.

# If this many items have full gold, the rest of the batch goes to the core unchecked.
PARTIAL_PROBES = 4
# The parts that must be on first get this many times the largest score. It is no round number, so that whole scores do
# not tie with it. The bonus then grows by this factor, for this many solves in all, before the slow exact route.
FIRST_BONUS = 4.3
BONUS_GROWTH = 8.0
BONUS_ROUNDS = 3
