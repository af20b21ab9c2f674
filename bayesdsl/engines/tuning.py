"""Every number that tunes the search and the samplers.

"Work" is a count of arithmetic, and never a time, so a seed gives the same draws on any machine. Heights and gains are
in units of the log density. Distances in a bounded parameter are on its log or logit scale.
"""

import numpy as np

# ---- Evaluating a density

# Arithmetic that NumPy does in the time that compiling would take.
WORTH_COMPILING = 3e8
# Below this much arithmetic in all, threads do not pay.
WORTH_THREADS = 2e7
# With less arithmetic than this, rewriting the graph would take longer than it saves.
WORTH_FUSING = 3000
# BLAS starts no threads for so few coordinates and so little work, or for a model with so few parameters and rows.
SERIAL_SIZE, SERIAL_WORK = 25, 2e6
TINY_PARAMETERS, TINY_ROWS = 10, 1000
# The elements in the largest array of one call to NumPy, which keeps it in the cache; and of one compiled call.
CALL_ELEMENTS, COMPILED_CALL_ELEMENTS = 1 << 17, 1 << 21
# The same for a density with loops in Python, where the calls cost more than the cache saves.
SERIAL_CALL_ELEMENTS = 1 << 19
# NumPy's inner loops run over the points, and are slow with few. With very many, they only take fresh memory.
FEWEST_TOGETHER, MOST_TOGETHER = 16, 2048
# The elements of any array of points or of Hessians.
MOST_ELEMENTS_AT_ONCE = 20_000_000
# How many shapes of density keep their compiled code.
CACHED_STRUCTURES = 32

# ---- The Hessian

# The most coordinates that are factorised densely, and the most work to measure the Hessian.
MOST_SHARED, MOST_HESSIAN_WORK = 2500, 5e9
# Above this much work for a dense Hessian, blocks that are only nearly uncoupled will do.
DEAR_HESSIAN = 5e7
# The coupling of blocks to shared coordinates is kept sparse from so many entries, if under this share are filled.
SPARSE_FROM, SPARSE_SHARE = 200_000, 0.1
# From this size a Cholesky factor, where there is one, is much quicker than eigenvectors.
FACTORISED_FROM = 60
# Each element of a variable up to this size is probed apart, and counts as a parameter in its own right.
SMALL_VARIABLE = 6
# With more shared coordinates than this, links are sought. The border beside the links has at most twice as many.
MOST_BORDER = 100
# The most links of one coordinate, and the most sums over many coordinates, with which a Hessian counts as sparse.
MOST_LINKS, MOST_HELD_SUMS = 300, 24
# A solve with a sparse factor may take the work of so many densities. So may one with the shared coordinates of blocks.
DEAREST_SOLVE, DEAR_CORNER = 4, 0.1
# Each round eliminates from this share of the coordinates, those with the fewest links.
ELIMINATED_SHARE, MOST_ROUNDS = 0.7, 200
# What is left is dense when it has this few coordinates, or this share of its entries filled.
FEWEST_SPARSE, FULLEST_SPARSE = 64, 0.15
# The work of a sparse factorisation, for each entry of the factor.
FACTORISING_WORK = 500
# A diagonal is corrected by so many rounds of products, wherever the log of a curvature is off by this much.
KRYLOV_DEPTH, LEAST_CORRECTION = 3, 1e-3


def dense_work(size: int) -> float:
    """The work of one product with a dense matrix, at which BLAS is far quicker for each entry than SciPy is."""
    return size**2 / 16


def hessian_is_cheap(size: int, work: float) -> bool:
    """Whether Newton's method is quicker than L-BFGS."""
    return size <= 12 or size * work < 3e4


# ---- One climb

# A climb stops when a step would gain less than this: for quap, for a sampler's start, on a sample of the rows, and
# with some coordinates held.
QUAP_TOLERANCE, SAMPLING_TOLERANCE, ROUGH_TOLERANCE, HELD_TOLERANCE = 1e-10, 1e-4, 1e-3, 0.1
LONGEST_BOUNDED_STEP = 1.5
# A climb that is this far below another, and gains little, is given up.
FAR_BELOW = 20
# Newton's method: its most steps, those in which it may ignore how scales and locations interact, and those before
# any climb is given up.
MOST_NEWTON_STEPS, UNCOUPLED_STEPS, PATIENT_STEPS = 200, 10, 30
# It takes at most so many with coordinates held.
MOST_HELD_STEPS = 8
# The tolerance and the most steps with which it finishes the climbs of L-BFGS.
POLISH = 1e-2, 12
LBFGS_MEMORY, LBFGS_TOLERANCE, DIAGONAL_CAUTION = 12, 0.1, 0.01
# L-BFGS measures the curvature at most so many times, and takes so many steps with each.
MOST_MEASUREMENTS, FEWEST_LBFGS_STEPS, MOST_SPARSE_STEPS, MOST_DIAGONAL_STEPS = 40, 5, 20, 50
# It measures again after gaining so much, or after cutting a step back to this share.
STALE_GAIN, MISLED_STEP = 1.0, 0.05
# It has stalled if it gains under this share of the tolerance, or has to cut a step back to this share.
STALLED, SHORTEST_STEP = 0.01, 1e-10

# ---- The starts

FEWEST_STARTS, FEWEST_QUAP_STARTS, MOST_STARTS = 6, 4, 24
# How far from the centre the prior's draws are tried: beyond it for a mode in the prior's tail, and far within it for
# a prior that is much too wide for the units of the data.
REACHES = (20, 4, 1, 0.3, 3e-2, 1e-3, 1e-6)
SCREENED_REACHES = (1, 1, 0.3, 1, 3e-2, 1, 1e-3, 1e-6)
BOUNDED_REACH = 6
# With more than twice so many rows in a term, a sample of them serves: for the climbs of a linear model, for those of
# any other, and for scans. A sample is not worth trying below so much work for each of its rows.
LINEAR_SEARCH_ROWS, SEARCH_ROWS, SCANNED_ROWS, WORK_OF_A_ROW = 4000, 500, 20_000, 40
# How many of the ends on a sample are climbed from on more rows.
MOST_CARRIED = 6
# A scale leans on the other parameters if they explain this share of its variance. It is then narrowed by so much.
LEANING, NARROWING = 0.02, 8
# A parameter is in its prior's tail at this many times the median distance of the prior's draws from its middle.
SURPRISE = 3


def prior_draws(is_linear: bool, work: float, size: int) -> int:
    """How many draws of the prior are screened for starts."""
    return 16 if is_linear else int(np.clip(3e7 / (work + 20 * size), 32, 1024))


def start_count(is_linear: bool, fewest: int, work: float, size: int, uses_newton: bool) -> int:
    """A linear model seldom needs a second start, and gets fewer where they are dear. Any other gets more if it can."""
    cost = work * (size if uses_newton else 10)
    return int(np.clip(2e8 / cost, 2, fewest) if is_linear else np.clip(4e5 / cost, fewest, MOST_STARTS))


# ---- Scans

# A scan across a prior begins with so many places. One along the log of a scale has these to either side.
PRIOR_KNOTS = 28
SCALE_OFFSETS = (*np.arange(0.75, 6.1, 0.75), *range(8, 30, 2), *range(30, 61, 3))
# A smaller change between neighbouring places is level, with this share of their depth allowed for rounding.
LEVEL_CHANGE, LEVEL_SHARE = 0.01, 1e-4
# Steps are halved until each wave has so many points, and then so many times beside the highest peaks.
POINTS_FOR_A_WAVE, PEAK_HALVINGS = 6, 2
# A scan has failed if it runs out of places with more than this share of the prior still zigzagging.
MOST_UNRESOLVED = 0.1
# How many times a search scans again from a new best end.
MOST_SCANS = 4


def most_lines(work: float) -> int:
    """How many coordinates are scanned."""
    return int(np.clip(1e7 / work, 12, 100))


def most_scanned(work: float) -> int:
    """The most places on one line."""
    return int(np.clip(4e9 / work, 4096, 65_536))


# ---- The search of a multilevel or large model

# Up to this many parameters, a model that is not multilevel is described by its mode.
MOST_PLAIN = 100
# The few parameters that remain are those in variables of up to this size; the most of them, and of scales among them.
MOST_IN_A_HYPERPARAMETER, MOST_FEW, MOST_SCALES = 8, 32, 8
# The most climbs from the prior's draws and from one scan; and the most scales that are widened one by one.
PRIOR_DRAWS_CLIMBED, MOST_PEAKS_CLIMBED, MOST_SCALES_ALONE = 2, 3, 4
# A peak on a line is climbed from if it is within this much of the highest, since the other parameters have yet to
# follow it.
DEEPEST_SCANNED_PEAK = 100
# A start is passed over if so many points on the way from it to a known end show no deeper dip than this.
WAY_POINTS, SHALLOW_DIP = 12, 1.0
# The pooled and unpooled fits hold the sd of the effects this many times narrower or wider than the data can tell.
POOLING_FACTOR = 100
# A coordinate sets that sd if a step of this length changes its log at this rate at least.
POOLING_STEP, LEAST_POOLING_RATE = 3.0, 0.05
# The form of the effects and the mode take so many turns, until the precisions change by less than this share.
MOST_MARGINAL_TURNS, PSEUDO_DATA_TOLERANCE, MARGINAL_TOLERANCE = 8, 0.25, 0.05
# The random directions in which the pseudo-data are measured, and the most products whose signs are changed in turn.
PSEUDO_DATA_PROBES, MOST_MIRRORED = 2, 16
# The data see only a product, so what they say of one factor changes with the other's scale, which the non-centred form
# follows exactly. That form suits n effects unless their precision is more than this many times n times their prior's.
WEAK_FACTOR = 0.25
# A climb with coordinates held uses a diagonal Hessian if the sparse one would take more products than this.
MOST_HELD_PRODUCTS = 40
# A hidden sequence with more steps than this gets a diagonal Hessian.
MOST_DENSE_STEPS = 100
# The offsets are cut to these shares until the density falls by under so much for each coordinate that is moved.
SPREAD_SHARES, STEEPEST_FALL = (1, 0.3, 0.05, 1e-3, 0), 10
# They are set again when the sds have changed by this share.
SPREADS_MOVED = 0.15
# The offsets of tied effects are set again until what is left of their whitened change has this length. A single turn
# may make as little as this share of that change. Its climb has this share of the usual tolerance.
TIED_OFFSETS_LEFT, LEAST_TURN, TIED_CAUTION = 1.0, 0.04, 0.1
# Such a climb is given up when it is heading for a known mode, and is within so many of that mode's sds.
TIED_ARRIVAL = 15
# They are extrapolated from so many turns, by up to this share of their size. Directions below the cutoff are noise.
ANDERSON_MEMORY, LONGEST_EXTRAPOLATION, ANDERSON_CUTOFF = 4, 0.3, 1e-2


# Each group's effect is scanned to so many sds of its prior.
GROUP_REACH = 5


def group_scan_points(work: float, size: int) -> int:
    return int(np.clip(min(3e7 / work, MOST_ELEMENTS_AT_ONCE / size), 41, 401))


def held_tolerance(latent: int) -> float:
    """The tolerance for a climb in which some coordinates are held.

    It grows with the latent coordinates, so that effects which the data do not bound are not followed far.
    """
    return HELD_TOLERANCE + 0.02 * latent


def offset_pairs(hessian_work: float) -> int:
    """More offsets make a better average, where they cost next to nothing."""
    return 4 if hessian_work < 1e5 else 1


# A corner is rounded in at most so many turns, until its widths change by less than this share.
MOST_ROUNDINGS, WIDTHS_SETTLED = 6, 0.5

# ---- The budget

# The work that importing JAX and compiling NUTS take the time of, and the iterations of all its chains.
COMPILING_NUTS, NUTS_ITERATIONS = 3e9, 5000
# The work of a gradient, in densities.
GRADIENT_WORK = 3
# The shares of the work of NUTS for the first climb of a search, for all of it, and for short chains that fail.
FIRST_CLIMB_SHARE, SEARCH_SHARE, ROUGH_RUNS_SHARE = 0.05, 0.1, 0.25
# Each later climb may take so many times the work of the first, within these shares.
LATER_CLIMB, LATER_CLIMB_SHARES = 1.5, (0.003, 0.015)
# There is no search if the first climb could not pay for so many gradients.
FEWEST_GRADIENTS = 40
# Each kind of start gets the work of so many climbs.
CLIMBS_FOR_A_KIND = 4
# A climb in a model with up to so many coordinates may always take this much work.
SMALL_SEARCH, SMALL_CLIMB = 200, 1e9


def share_of_nuts(share: float, size: int, work: float, steps: int = 0) -> float:
    """That share of the work that NUTS would need, or what compiling it takes if that is more.

    Its trajectories grow with the fourth root of the size, and are several times as long as `steps` of short chains.
    """
    return max(COMPILING_NUTS, share * _nuts_work(size, work, steps))


def _nuts_work(size: int, work: float, steps: int = 0) -> float:
    return float(NUTS_ITERATIONS * 4 * max(size**0.25, steps) * GRADIENT_WORK * work)


def later_climb_work(size: int, work: float, first: float) -> float:
    """The work that a climb may take, if the first one took so much."""
    least = max(LATER_CLIMB_SHARES[0] * _nuts_work(size, work), SMALL_CLIMB * (size <= SMALL_SEARCH))
    return min(max(LATER_CLIMB * first, least), share_of_nuts(LATER_CLIMB_SHARES[1], size, work))


# ---- Weighing the modes

# A mode with less than this share of the mass changes no summary.
NEGLIGIBLE_SHARE = 1e-3
# A wider Gaussian than this in a bounded parameter is a plateau or a funnel's neck, and not a mode.
WIDEST_BOUNDED = 5.0
# Two ends are one mode unless a parameter differs by so many sds, or more than this share of a long vector does.
SAME_MODE, MOST_APART = 3.0, 0.25
# They are also distinct if any one element differs by so many sds. One is clearly the better by so much log mass.
FAR_APART, CLEARLY_MORE = 10, 2
# Climbs that fail to converge have met one corner if those within this height of the best are within so many sds of it.
RIVAL_CORNER, SAME_CORNER = 10, 2.0
# Modes whose log masses agree this closely may be images of each other. They are separate at so many sds of each.
SYMMETRY, SEPARATE = 0.2, 5
# For quap, this sd in a bounded parameter means that the mode is within a hundredth of an sd of the bound.
ON_BOUND = 100.0
# quap warns if so many pairs of draws of the effects show that its mode misplaces a scale by so many sds.
LAPLACE_PAIRS, MISPLACED_SDS = 32, 2.0
# The fewest rows that are worth merging for quap.
QUAP_MERGES_FROM = 2000

# A bounded coordinate is on a ridge if the others make its variance this many times what it would be. The ridge is
# straightened if that raises the density by so much, in all, at these many sds along it.
RIDGE_INFLATION, STRAIGHTER_BY, RIDGE_TRIALS = 10, 2.0, (-2, -1, 1, 2)

# ---- Importance sampling

# The checks: Pareto k, the number and the share of the proposals that are effective, and the share of distinct draws.
LARGEST_PARETO_K, LEAST_EFFECTIVE, LEAST_EFFECTIVE_SHARE, LEAST_DISTINCT = 0.5, 1000, 0.4, 0.95
# Earlier proposals may show no more mass than this where the last ones did not reach.
MOST_UNREACHED = 1e-3
PILOT_SIZE, LEAST_PROPOSALS, MOST_ATTEMPTS = 1000, 5000, 3
# With this share of its draws effective, a proposal is not worth refitting.
GOOD_SHARE = 0.75
# Up to this many coordinates a mixture is fitted, and so a much poorer pilot is worth going on from.
MOST_FOR_A_MIXTURE, HOPELESS_SHARE, HOPELESS_FOR_A_MIXTURE = 10, 0.2, 0.02
# So many of the largest weights are capped in a refit, where they would pull the proposal onto themselves.
CAPPED_WEIGHTS = 10
# Unless this share of a pilot is effective, the ridges are followed until the density has fallen by about so much.
NEARLY_GAUSSIAN, PLAUSIBLE_FALL = 0.87, 8
# They are followed from so many sds out, by strides that grow, with slopes and curvatures from steps of this length.
FIRST_RIDGE_POINT, RIDGE_STRIDE, RIDGE_STRIDE_GROWTH, DIFFERENCE_STEP = 2.0, 0.9, 1.1, 0.05
# A point that is this far below the ridge goes back to it before it goes on.
OFF_THE_RIDGE, LONGEST_RIDGE_STEP, MOST_RIDGE_STEPS = 3, 3.0, 20
# Where the posterior on a ridge is this many times the proposal, so many points are tried.
THIN_RIDGE, SCOUTS = 2, 40
# A point gets a part of its own if the posterior there is this many times the proposal, and it has this much weight.
THINLY_COVERED, LEAST_THIN_WEIGHT = 3, 1e-5
# There are at most so many such parts. Each is fitted within this many sds of its point, and has at least this share.
MOST_ADDED_PARTS, NEIGHBOURHOOD, LEAST_ADDED_SHARE = 12, 1.0, 0.004
# The share, degrees of freedom and scale of the part of a proposal that reaches mass which the others would never see.
GUARD_SHARE, GUARD_DF, GUARD_SCALE = 0.1, 2.0, 1.3
BODY_SCALE = 1.02
# A mixture has at most so many parts, each with so many effective draws for each number that describes it.
MOST_PARTS, DRAWS_PER_NUMBER, EM_ROUNDS = 8, 8, 10
# Every mode gets at least this share of the proposals.
LEAST_MODE_SHARE = 0.03
# The weights must not grow at so many sds out.
FAR_PROPOSALS = (20, 100, 1000)


def most_ridges(work: float, size: int, stencil: int) -> int:
    """How many directions are followed, if each step takes so many values. A single coordinate has no ridge."""
    if size == 1:
        return 0
    is_affordable = size <= MOST_FOR_A_MIXTURE or (size <= MOST_BESIDE_SCORES and work * stencil < 2e7)
    return int(np.clip(2e7 / (work * stencil), 3, max(4, 1000 // stencil))) if is_affordable else 0


def most_pilots(is_mixture: bool, work: float) -> int:
    return 3 if not is_mixture else 7 if work < 2e5 else 4


# ---- Integrating out Gaussian effects

# The most coordinates left to propose: in general, and beside standard scores.
MOST_LEFT, MOST_BESIDE_SCORES = 32, 24
# The form is tried at so many points beforehand, and at so many draws afterwards, and must be this exact.
GAUSSIAN_TRIALS, CHECKED_DRAWS, GAUSSIAN_WITHIN = 4, 400, 1e-4
# The work for one point up to which integrating comes first in any model, and up to which it comes before NUTS.
CHEAP_COLLAPSE, DEAREST_COLLAPSE = 4e4, 3e7
# Effects whose prior ties more than so many together are hard for chains, so integrating them comes first.
MOST_TIED = 8
# The accuracy of their factor is tried at so many draws of each other parameter's prior.
PIVOT_TRIALS = 24
# Integrating takes at least the first of these for each effect. Scores are sampled if each takes at most the second.
LEAST_WORK_OF_AN_EFFECT, MOST_WORK_OF_A_SCORE = 20, 400
# If the typical score has a smaller sd than this, the terms that are not Gaussian say more than those that are.
NARROWEST_SCORES = 0.6

# ---- The choice of method

# Chains also jump to the draws of a fitted proposal if there are several modes, or if under this share of the draws of
# one Student-t would be effective. The proposal has so many pilot runs, and is of no use below this effective share.
NEEDS_NO_JUMPS, SURVEY_PILOTS, LEAST_JUMPING_SHARE = 0.5, 2, 0.03
# NUTS tries a jump after so many draws, and evaluates so many of them at a time.
DRAWS_BETWEEN_JUMPS, JUMPS_AT_ONCE = 2, 128
# The search is taken up again after a refusal only while there are fewer modes than this.
MOST_MODES = 8
# Chains move between modes if they enter or leave each one so many times, for each chain.
LEAST_CROSSINGS = 2
# Short chains must give this many times the effective draws that would get a warning. They make at least so many.
SHORT_CHAINS_MARGIN, FEWEST_SHORT_DRAWS = 2, 750
# Chains of NUTS that mix slowly may run up to this many times as long.
MOST_THINNING = 4
# Draws that would take more bytes than this are kept in 32 bits, if the positions are within so many sds of 0, and the
# long parameters within so many. Those are nearer, since their sums will be taken in 32 bits too.
MOST_DOUBLE_BYTES, SINGLE_POSITION_SDS, SINGLE_DRAW_SDS = 1e9, 1e4, 300


def fewest_draws(size: int) -> int:
    """The checks need chains of some length. Among more than a few elements, some R-hat would be high by chance."""
    return 250 if size <= 20 else 500


# ---- Short chains

# Up to this size one dense product is quicker than the several calls of a sparse one.
DENSE_FRAME = 200
# The error in a whitened 32-bit gradient, summed in squares, that costs no acceptance worth having.
SINGLE_ERROR = 0.01
# Each iteration's trajectory is longer or shorter by up to this share, so that none returns to where it began.
JITTER = 0.2
# The shares of a run after which it is looked at.
LOOKS = (0.08, 0.2, 0.4, 1)
# The iterations of each stage of warm-up, and what is then done to the coordinates.
SHORT_WARM_UP = ((2, ""), (4, "unskew"), (3, "refit"), (5, "refit"), (3, ""))
# The acceptance rate to aim for. It is lower where the gradients are nearly all of the cost.
SHORT_ACCEPTANCE, SHORT_ACCEPTANCE_IF_DEAR, DEAR_GRADIENT = 0.94, 0.87, 1e5
# At corners the error falls only in proportion to the step, so a high rate would be very dear.
SHORT_ACCEPTANCE_AT_CORNERS = 0.8
# The steps in a trajectory.
FIRST_STEPS, MOST_STEPS = 3, 40
# A little more than the quarter turn that makes a Gaussian's draws independent, which makes up for those rejected.
TURN = 1.85
# A posterior with long tails gets a trajectory up to this many times as long.
LONGEST_TURN = 2.0
# Errors in the energy: Stan's mark of a divergence, and one that shows a place which the steps cannot enter.
DIVERGENCE, LARGE_ERROR = 1000.0, 10.0
# As many trajectories try to enter such a place as it has mass, so this bounds the mass that can be missed.
MOST_LARGE_ERRORS = 0.002
# A chain is stuck if it stays put so many times. Chains have drifted if they move together by so many standard errors.
LONGEST_STAY = 12
MOST_DRIFT = 4.5
# So many sds out, the log density must have fallen by so much. That of a Student-t with 4 df just passes.
FAR_TAIL, LEAST_FALL, PROBED_TAILS = np.array([40.0, 150.0]), np.array([10.0, 21.0]), 12
MOST_RUNS, MOST_FALSE_STARTS = 4, 3
# The arithmetic that NumPy does in the time that Python takes to call it for each step of a plan.
CALL_WORK = 2500
# With less arithmetic than this in each call, for all the chains, two threads would mostly wait for each other.
THREADED_CALL = 25_000
# The map keeps this share of its slope however far out, so that it makes no tail heavier than exponential.
WARP_FLOOR = 0.3
# The bends that are tried, for each sd of the coordinate, and the skew that is worth one.
BENDS = np.array([-0.45, -0.3, -0.15, 0.15, 0.3, 0.45])
LEAST_SKEW = 0.3
# The pairs of draws of tied effects that show how they pin the other parameters.
TRANSPORT_PAIRS = 16
# Their factor follows a direction in which they give this share of the curvature, and follows at most so many.
LEAST_PINNED, MOST_FOLLOWED = 0.3, 6
# It follows until the log of a typical sd has changed by this much. A direction widens by at most this factor.
TRANSPORT_REACH, MOST_WIDENING = 1.0, 10

# ---- NUTS

# The target acceptance rate, unless the user sets one.
ADAPT_DELTA = 0.85
# Dual averaging: its gain, the iterations by which it damps the first, and the power by which it forgets them.
STEP_GAIN, STEP_DELAY, STEP_FORGETTING, LOG_STEP_RANGE = 8.0, 10, 0.75, (-40, 5)
# A step is cut in halves, into at most so many pieces, until the energy varies by less than this along it.
MOST_PIECES, ENERGY_TOLERANCE = 1024, 2.0
# If a coordinate has this many times the sd that the metric gives it, trajectories last so long for each such sd.
WIDE_COORDINATE, CROSSING_TIME, MOST_LEAST_DEPTH = 1.5, 3.0, 9
# The usual iterations for four chains, and each window's share of them, with a mode to start from and without.
WARM_UP_FROM_MODE = 250, (0.1, 0.2, 0.45)
WARM_UP_FROM_AFAR = 600, (0.03, 0.04, 0.06, 0.12, 0.2, 0.4)
LONGEST_WARM_UP = 1500
# Until the metric is worth trusting, a longer trajectory than this would only waste time.
EARLY_DEPTH = 7
FEWEST_TO_REFIT = 8
# While a whitened scale is off by more than this factor, there is another window, this many times as long.
UNSETTLED, WINDOW_GROWTH = 1.6, 1.5
# A chain keeps its own step size if that is this much shorter than the others', on the log scale.
MUCH_SHORTER = 0.7
# Chains whose means vary this many times as much as their own draws do have hardly moved.
CHAINS_APART = 2.0
# From this much trouble, a warm-up has failed.
FAILED_WARM_UP = 0.3
# A call into compiled code does about this much arithmetic, so that progress shows and Ctrl-C is heard.
SLICE_WORK = 1e8
# The metric is dense up to this size, and beyond it diagonal but for so many directions.
DENSE_METRIC_UP_TO = 48
METRIC_RANK = 12
# Those are found from at most so many draws, or from the Hessian if it is no larger than this.
MOST_METRIC_DRAWS = 300
MOST_DECOMPOSED = 400

# ---- Diagnostics

# Elements are examined in blocks of this many values, which stay in the cache.
BLOCK_ELEMENTS = 1 << 17
# The lags of the autocorrelation that are tried first, and the batches of each chain in the quick screen.
FIRST_LAGS = 16
SCREEN_BATCHES = 10
# At an R-hat of 1.01, about 1.4% of the variance of "is it below the median?" lies between the half chains.
HALVES_APART = 0.008

# ---- Bridge sampling

# The most coordinates whose correlations are estimated, and the most weight that the estimate gets.
MOST_BRIDGE_CORRELATED, MOST_BRIDGE_TRUST = 1000, 0.999
# A mode with fewer draws than this gets no Gaussian of its own.
FEWEST_FOR_A_BRIDGE = 50
MOST_BRIDGE_ROUNDS, BRIDGE_TOLERANCE = 1000, 1e-8

# ---- Grids

# So many points are evaluated at a time.
GRID_CHUNK = 1 << 16
# A box is grown until the marginal density at its edge is this small a share of the largest.
FADED = 1e-7
MOST_GRID_ROUNDS = 40
# Distances from the end of a range, in steps of the grid: where a density that may be undefined there is taken,
# and the two at which its power of that distance is measured.
INSET, NEAR_END, NEARER_END = 1 / 8, 1e-4, 1e-7
# A normal curve whose sd is 0.55 of a step has this share at its highest point. A narrower one is summed wrongly.
UNRESOLVED_SHARE = 0.64
# The points along each parameter, by their number; and the most work in all.
GRID_POINTS = {1: 1000, 2: 200, 3: 60, 4: 30}
MOST_GRID_WORK = 1e11
# The density at the edge of the user's bounds, as a share of the largest, that is refused and that is warned of.
REFUSED_EDGE, WARNED_EDGE = 0.05, 0.01

# ---- Gaussian processes

# The knots of a first rough fit, for one coordinate and for more; and the draws of such a fit.
FIRST_KNOTS, PILOT_DRAWS = (40, 100), 200
# One process that can be integrated out keeps a knot at each place, up to so many.
EXACT_PLACES = 300
# A rough fit can say that up to this many times its knots are enough. Otherwise the next has so many times as many.
KNOTS_TRUSTED, KNOTS_GROWTH = 8, 3
# Knots are chosen to lose this share of what they may. A refit, which keeps them, warns at so many times that limit.
KNOTS_MARGIN, KNOTS_WARNED = 0.4, 4
# quap finds how a process moves with the other parameters by steps of this many sds.
QUAP_STEP = 1e-3
# How many ranges of a length are tried; and before sampling, the share of its errors' limits that one may use.
MOST_RANGES, RANGE_MARGIN = 12, 0.25

# ---- Quadrature

# The most parabolas that are fitted to find each peak.
MOST_CLIMBS = 15
# The trapezoid rule runs over t from -4 to 4, which a map stretches to 1,300 widths of the peak.
QUADRATURE_REACH, QUADRATURE_STEP, MOST_HALVINGS = 4.0, 0.5, 5
# It is refined until the mean relative error is this small.
QUADRATURE_ERROR = 0.02

# The unknowns of new rows and groups, given their measurements.

UNIT_NEWTON_STEPS = 60
# A chain runs until its units have moved this often, on average.
UNIT_MOVES, MOST_UNIT_ROUNDS = 12, 200
# Of the Student t from which it proposes.
UNIT_DEGREES = 5.0
# The values of one discrete unknown that are tried.
MOST_UNIT_VALUES = 1000
# Draws that are reweighted for new outcomes must be worth this share of their number.
LEAST_UPDATED_SHARE = 0.05
