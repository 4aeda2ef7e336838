"""Every tolerance of the library, with its reason. Changing one of these can change a result.

Numbers that affect only speed are in tuning.py. Python imports both files, and the build makes each number a C literal
for Cython. Scores are measured in units of the temperature.
"""

# The promise.

# Default settings give marginals and gradients within this of the exact ones.
ACCURACY = 1e-6
# An error that is known to move no marginal by more than this leaves room for the others.
HARMLESS_MOVE = 1e-7
# A sum of doubles is off by about this share of the sizes of its terms.
SUM_ROUNDING = 1e-15
# An oracle adds up hundreds of scores, so it may miss a gain of this share of their sizes.
ORACLE_ROUNDING = 1e-13
# A multiplier or a message that moves by less than this has only been rounded.
UNCHANGED = 1e-13

# The range of scores.

# Up to this size, the score of a whole structure has an error near 1e-8 at most. Larger scores are extreme.
MODERATE = 131072.0
# Sums and squares of scores up to this size stay finite, so larger ones are refused.
LARGEST_SCORE = 1e150
# Lower finite scores are raised to this, so that the lowest temperature does not turn them into -inf.
LOWEST_SCORE = -1e200
# This stands for infinity where a difference of two infinities would be NaN.
HUGE = 1e300
# Scores that have drifted this far from zero have lost three digits, so they are shifted back.
REBASE = 1e3

# Ties, which decide the face and so the gradient.

# Marginals and probabilities from a direct projection are exact to this, so smaller ones count as zero.
LEAST_TIE = 1e-12
# Those from an iterative solver are good to this, and vertices whose scores are this close count as tied.
TIE = 1e-9
# A wider tie could change the gradient where finite differences would show no kink.
LARGEST_TIE = 1e-7
# A residual can move a marginal by this many times its size, on a face that passes the checks.
TIE_PER_RESIDUAL = 1e3
# Reduced scores are off by this share of the largest multiplier.
MULTIPLIER_ROUNDING = 1e-14
# A random direction lies in the span of others if less than this of it is left over.
UNEXPLAINED = 1e-8

# The active set.

# The marginals are within the square root of the duality gap, so this gap gives ACCURACY.
DUALITY_GAP = 1e-12
# A gap under this, which that many steps fail to lower, is rounding error.
STUCK_GAP = 1e-8
STUCK_GAP_STEPS = 20
# A vertex is affinely dependent if its squared distance from the others is under this share of its squared norm.
DEPENDENT_VERTEX = 1e-10
# A dependent vertex replaces only one that has this share in it, since a smaller one would spoil the Cholesky factor.
PIVOT = 1e-7
# Real-valued vertices that differ by under this share of their size differ only by the oracle's rounding.
SAME_VERTEX = 1e-9
# A vertex that scores this share less than an earlier one shows a fault in the user's oracle.
WORSE_VERTEX = 1e-5
# Proximal steps stretch scores by no more than this, which leaves them six digits.
LARGEST_STRETCH = 1e10
# Sparse directions may change this many parts on average. Longer ones are too ill-conditioned.
NEIGHBOUR_CHANGES = 6

# Tag sequences.

# A transition joins a step's forest if it gains more than this. It leaves if its flow is under the much smaller second
# number, so that it cannot do both.
STEP_EXCESS = 1e-12
LEAST_FLOW = 1e-14
# Transitions within this of the best count as optimal. Neighbouring steps agree to about a hundredth of it.
PATH_TIE = 1e-10
# Scores over this size times the rounding error of their masses would show in the value, so the masses are refined.
REFINED_SCORE = 100.0

# The prices of a non-projective tree's sets.

# The mass that enters a priced set is this close to 1, which keeps the marginals' error under TIE.
PRICE_RESIDUAL = 1e-11
# A smaller pivot is rounding error, so its set depends on the others.
LEAST_PRICE_PIVOT = 1e-9

# Flows through a chart.

# Up to this size, the rounding of a chart's values stays well under TIE. Larger ones are left to the active set.
LARGEST_CHART_VALUE = 3e4
# Less flow than this on a split is the rounding error of a step that empties it.
EMPTY_SPLIT = 1e-14
# At the optimum, no split in use may have more regret than this many times the rounding error of the gap.
WORST_SPLIT = 4.0
# Swaps with less curvature than this change no marginal, so their advantage is rounding error.
FLAT_SWAP = 1e-12

# Flows.

# Potentials add up a path's scores. If their rounding hides slopes of this size, the active set takes over.
COARSEST_FLOW_TIE = 1e-7
# An arc without a penalty gets at least this much damping, and that much for each unit of a detour's gain. With less,
# rounding in the potentials would move its flow.
LEAST_DAMPING = 1e-13
DAMPING_PER_GAIN = 1e-5

# Transport.

# A column's sum is met to this share of a typical mass, which leaves ACCURACY after it has added up along a long path.
MASS_RESIDUAL = 1e-11
# An error in the columns' sums can leave this many times as much in a cell that should be empty.
TIE_PER_EXCESS = 64.0
# Masses have often been through single precision, so totals that differ by this share count as equal.
MASS_ROUNDING = 2e-6
# Masses are at most this, so that their squares and their products with scores stay finite.
LARGEST_MASS = 1e70
# The solver squares small shares of the masses and of the scores' spread, which would underflow if those were less.
LEAST_SCALE = 1e-100
# Scores and prices up to this size are rounded by less than HARMLESS_MOVE. Others are left to the general engines.
LARGEST_PRICE = 2.0**27
# Conjugate gradients reach this relative residual for the backward pass, although the system is singular.
SUMS_SYSTEM = 1e-12

# Newton's method.

# The rows are met to this, which gives ACCURACY on any face that passes the checks.
RESIDUAL = 1e-10
# For tiny coefficients the residual must be smaller, but no lower than this share of it, which is its rounding error.
FINEST_SHARE = 1e-4
# Where variables have their own bounds, it shrinks with the largest marginal, down to this share.
LEAST_MAGNITUDE = 1e-6
# A residual under this, which that many steps fail to lower, is rounding error.
STUCK_RESIDUAL = 1e-7
STUCK_RESIDUAL_STEPS = 8
# Rows with the caller's coefficients may conflict by very little, so for them it must be under this.
STUCK_WEIGHTED_RESIDUAL = 1e-11
# A multiplier times a coefficient of this size leaves an error of HARMLESS_MOVE in a reduced score.
LARGEST_TERM = 1e9
# A proof that factors conflict needs this margin, relative to its size, to be more than rounding error.
CONFLICT = 1e-10
# In that proof, rows count as cancelling on an unbounded variable if they leave under this share of their size.
CANCELLED_GAIN = 1e-13
# The engines cannot tell bounds apart that are closer than this.
RESOLVED_BOUND = 1e-12

# Linear systems on a face.

# A pivot under this share of its row's squared norm is rounding error, so the row depends on the others.
DEPENDENT_ROW = 1e-11
# A damped pivot is at least this many times the rounding error that earlier ones have shown.
PIVOT_OVER_ERROR = 100.0
# Conjugate gradients can reach these residuals: absolute for a Newton step, and relative for the backward pass.
NEWTON_SYSTEM = 1e-14
BACKWARD_SYSTEM = 1e-13
# A combination of rows that adds up to nothing is refined this many times at most. Rows that need more are too nearly
# dependent to tell.
REDUNDANCY_PASSES = 5
# Rows that magnify a vector by more than this lose enough digits to need a step of iterative refinement.
REFINED = 30.0
# So can a hull of more vertices than this, whose Gram matrix squares their condition number.
REFINED_HULL = 200

# Checks on rows with the caller's coefficients.

# Past this magnification, the normal equations take independent rows for dependent ones.
AMPLIFICATION = 1e5
# A row that is off by this share of its terms holds to rounding.
EXACT_ROW = 1e-13
# A face of vertices has this many times that error, through its Gram matrix.
HULL_ROUNDING = 300.0
# A step along the face removes a residual if it leaves no more than this share.
EXPLAINED_EXCESS = 1e-3

# Lazy rows.

# A step of this length along the face finds the tight rows. A violation that it hides is too small to matter.
PROBE_STEP = 3e-8
# A row that the step violates was tight if it was this close. That is well under the step, and over RESIDUAL.
TIGHT_ROW = 2e-9
# A maximum flow adds up many marginals, and has this error.
FLOW_ROUNDING = 1e-11
# An arc with less capacity than this is empty, but for rounding.
EMPTY_ARC = 1e-14

# Linear programs.

# Scores are divided by a typical one. Those under this share of the largest are lost to rounding, and do not count.
LOST_SCORE = 1e-12
# The typical score is at least these shares of the highest and of the largest in size, which keeps all scores moderate.
UNIT_OF_TOP = 1e-3
UNIT_OF_LARGEST = 1e-5
# Proximal steps then multiply the scores by up to this, which leaves them nine digits.
LINEAR_SCALE = 4096.0
# An edge with this slope, relative to the typical score, counts as level.
LEVEL_SLOPE = 1e-10
# A marginal this close to a whole number has only the solver's error.
NEARLY_WHOLE = 1e-8

# Gold structures.

# Fractional gold may come in single precision, so it may miss its polytope by this share.
GOLD = 1e-6
# The search for gold's extra parts ends this close to gold. It scales the extra scores to the second number, since
# small ones converge in few rounds.
GOLD_COMPLETION = 1e-11
GOLD_EXTRA = 1e-3
# The difference of two objective values up to this size, or such a score plus a cost, keeps eight decimals.
LARGEST_SUBTRACTED = 2.0**24

# Distributions.

# Peeling starts this far along the face, so that no two constraints become tight at once.
PEELING_NUDGE = 1e-10
# Probability under this is left over from the solver's residual.
SPENT_MASS = 1e-8
# A mixture whose probabilities change faster than this with the marginals would give noisy gradients.
PROBABILITY_SLOPE = 1e3
# Sharpening magnifies rounding errors, which scores over this size cannot bear.
SHARPENED_SCORE = 1e4

# Mappings and their losses, in Python.

# Nearer to zero than this, expm1(x) / x and its slope come from their Taylor series, because the closed forms cancel.
EXPREL_SERIES_REACH = 0.5
# This many terms of those series reach single precision there.
EXPREL_TERMS_SINGLE = 8
# This many terms of those series reach double precision there.
EXPREL_TERMS_DOUBLE = 15
# A probability is raised to this before its logarithm is taken, so that the second derivative still fits a float32.
LEAST_PROBABILITY = 1e-18
# A target probability that was computed as 1 - sum(others) may fall this far below zero in float32.
TARGET_ROUNDING = 1e-6
# Bounds such as 1 - spent have gathered rounding errors, which must not make a tight row infeasible. So their sum may
# miss 1 by the machine epsilon of their own dtype, raised to this power.
BOUNDS_ROUNDING_POWER = 2 / 3
# Summing the bounds adds errors too, so their sum may always miss 1 by this many epsilons of the scores' dtype.
BOUNDS_SUM_ULPS = 32
# Sparsehourglass scales huge scores by this so that their sum cannot overflow. A power of two changes no digit.
HOURGLASS_SCALE = 2.0**-32
# Where alpha - 1 is below this, the threshold of entmax is so far from the scores that subtracting it would lose their
# digits. On a device, the powers then go through log1p.
DEVICE_NEAR_SOFTMAX = 0.125
# That many Newton steps then reach single precision, and one more reaches double.
DEVICE_SOFTMAX_STEPS = 4
# On a device, alpha - 1 is raised to this so that it can divide. That gives softmax in either precision.
DEVICE_LEAST_ORDER = 1e-18

# Continuous attention.

# Below this half-width, in deviations of the basis, a parabola's closed form cancels and a series takes over.
NARROW_PARABOLA = 0.05
# This many terms of that series reach double precision.
PARABOLA_TERMS = 4
# Beyond this many deviations, the normal density is below 1e-9 of its peak and is left out of an integral.
NORMAL_REACH = 6.5
# This many Gauss-Legendre nodes integrate a panel that is at most twice that reach across.
GAUSS_NODES = 24
# The midpoint rule's error falls as exp(-2 (chords / radius)^2), so this many chords for each unit give about 1e-12.
CHORDS_PER_RADIUS = 3.7
# That estimate holds only for large ellipses, so every ellipse gets this many more chords.
LEAST_CHORDS = 8

# Decoding.

# A mapping's output may have been rounded up, so a number this far above 1 still counts as a probability.
PROBABILITY_EXCESS = 1e-3
# The search for the best epsilon starts at this share of smoothing, which keeps the slope finite at probability zero.
LEAST_SMOOTHING = 1e-100

# The kernels of the mappings. A name that ends in ULPS counts machine epsilons of the scores' precision.

# Below this alpha - 1, the threshold of entmax is so far away that distances from it would lose the scores' digits.
NEAR_SOFTMAX_ORDER = 0.125
# 1 / (alpha - 1) counts as a whole number within this relative error, which covers the rounding of an alpha like 4 / 3.
WHOLE_DEGREE = 1e-15
# A bound that drops scores is lowered by this relative margin, so that its own rounding never drops one of the support.
SUPPORT_ULPS = 8
# Entmax stops when its probabilities sum to 1 within the rounding of exp and log. It then normalises them.
ENTMAX_MASS_ULPS = 8
# At alpha 1.5 and beyond alpha 2, a Newton step that corrects the sum by less than this would only follow rounding.
LAST_STEP_ULPS = 4
# A total probability is at least this, so that it and its reciprocal are normal numbers in float32.
SMALLEST_MASS = 1e-30
# Fusedmax and oscarmax drop scores by the threshold of sparsemax, lowered by this share to cover its rounding.
POOLING_MARGIN = 1e-9
# Their penalty is capped here, which keeps sums over a row finite.
LARGEST_PENALTY = 1e280
# Soft sorting measures scores that span more than that in this unit, for the same reason.
HUGE_SCORES_UNIT = 2.0**100
# A positive temperature of soft ranks, sorting or top-k is within this factor of 1, so it and its inverse fit float32.
RANK_TEMPERATURE_RANGE = 1e30
# Constrained softmax measures scores from an anchor this close to its threshold, which keeps the height below exp(8).
SOFTMAX_ANCHOR_REACH = 8.0
# In float64, constrained sparsemax rounds its height once for each entry. This caps height times entries.
SPARSEMAX_ANCHOR_REACH = 64.0
# The constrained mappings stop when their probabilities sum to 1 within the larger of these two rounding errors.
BOUNDED_MASS = 1e-14
BOUNDED_MASS_ULPS = 3
# They also stop when the bracket of the height has this relative width, as it then holds only a few doubles.
BOUNDED_BRACKET = 5e-16
# Their periodic bisection alone closes the bracket in about this many steps.
BOUNDED_STEPS = 500
# Free entries that together lie this close to their bounds are off them only by rounding, and count as on them.
BOUNDED_VERTEX_SINGLE = 2e-6
BOUNDED_VERTEX_DOUBLE = 1e-13

# Constraints and vertices that the caller gives.

# A bound that was computed as a sum in double precision is off by about this share.
DOUBLE_ROUNDING = 1e-14
# The entries of a custom vertex are at most this, so that their squares and their products with scores stay finite.
LARGEST_VERTEX = 1e70
# Differences of transition scores up to this size keep eight decimals, so they may be folded into other scores.
LARGEST_FOLDED = 1e7
# A temperature lies between these, so that any allowed score over it stays finite.
LOWEST_TEMPERATURE = 1e-100
HIGHEST_TEMPERATURE = 1e100

# The k best structures, and mixtures.

# Scores are multiplied by this power of two, so that a sum of the lowest floats stays finite.
HEADROOM = 2.0**-16
# A structure that is this far behind the best one has no probability.
HOPELESS = 1e20
# Two solves of the same scores are each within ACCURACY, so marginals that differ by this had other scores.
CHANGED_MARGINALS = 1e-5

# Extreme scores. A unit is the change of a score that moves the marginals by about 1.

# Points that are closer than this differ only by the solver's error.
SAME_POINT = 1e-8
# Newton's method tells scores apart that differ by this share of the largest.
PROGRAM_RESOLUTION = 1e-8
# An oracle notices this share of the largest score, times the number of parts that it adds up.
ORACLE_RESOLUTION = 64 * SUM_ROUNDING
# A coefficient counts as at least this, which bounds how far one variable is taken to move the others.
FINEST_COEFFICIENT = 1e-12
# A sum of scores of up to this many units has a rounding error under ACCURACY.
LARGEST_SUM = 2.0**31
# A number of up to this many units is rounded by much less than the solution needs.
EXACT_ENOUGH = 1e7
# The priority outweighs other scores by at most this, which leaves them eight digits.
LARGEST_PRIORITY = 2.0**24
# A heavy priority may hide this share of the largest score from the oracle.
BLURRIEST = 0.01
# Fractional vertices are taken to differ by at least this, where the oracle is not asked.
SMALLEST_FRACTION = 1e-3
# A difference between vertices is a new direction if this much of it lies outside the span of the others.
NEW_DIRECTION = 1e-6

# Column generation, with PIQP and HiGHS.

# A violation under this is the general solver's own error.
MASTER_VIOLATION = 1e-9
# A row's leeway under this is finer than those solvers resolve, so it gets no slack variable.
NEGLIGIBLE_LEEWAY = 1e-12
# PIQP aims for these absolute and relative errors, which are well under MASTER_VIOLATION.
PIQP_ABSOLUTE = 1e-11
PIQP_RELATIVE = 1e-13
# HiGHS aims for these primal and dual errors. It takes no smaller primal one.
HIGHS_PRIMAL = 1e-10
HIGHS_DUAL = 1e-9
# HiGHS drops coefficients under this, which is the lowest limit that it takes.
HIGHS_ZERO = 1e-12

# The dense dual active set.

# A row's sum is off by this share of the sizes of its terms, which is 16 times the precision of a double.
ROW_ROUNDING = 2.0**-48
# Tight rows with a higher condition number would turn the precision of a double into more than ACCURACY.
LARGEST_CONDITION = ACCURACY * 2.0**52
# A proximal step goes at most this far along the largest score, so that its rounding error is under HARMLESS_MOVE.
LONGEST_PROXIMAL_STEP = 2.0**28
# An edge whose slope is this share of the largest score counts as level, since this method is exact to rounding.
DENSE_LEVEL_SLOPE = 1e-12
# For the same reason, it adds the lazy rows that are violated by as little as this.
DENSE_VIOLATION = 1e-12

# Exact MAP.

# The search tells scores apart that differ by this share of the largest.
SEARCH_RESOLUTION = 1e-7
# A branch must beat the best assignment by this share, so that ties are not searched.
SEARCH_GAIN = 1e-12
# HiGHS has absolute tolerances, which costs of this size dwarf.
TYPICAL_COST = 1e3
# HiGHS meets a row to about 1e-6, so rows of fine numbers are widened by this, and smaller coefficients are left out.
ROW_WIDENING = 1e-5

# check_oracle.

# Two answers of a correct oracle may differ by this share of their size, in their entries or in their scores.
CHECKED_VERTEX = 1e-9
# The duality gap of the solution is at most this share of the gradient's size.
CHECKED_GAP = 1e-7
# Finite differences take a step of this length, and so they turn an error of TIE into this one.
CHECKED_STEP = 1e-6
CHECKED_GRADIENT = 1e-3
