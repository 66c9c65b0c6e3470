"""The constants that affect the quality of a fit. This module imports no other of the package."""

from dataclasses import dataclass


@dataclass(frozen=True, kw_only=True)
class Tuning:
    """What a search for better defaults may vary, through an estimator class's `_tuning`.

    Only `fit` reads it. Whatever a prediction depends on is copied into the fitted model, so new
    values never reach a saved one. A constant that is particular to one term, likelihood or
    kind of column stands beside its code, unless a benchmark varies it.
    """

    # The size of the network.

    #: Wider networks do slightly worse, and take longer.
    width: int = 24
    depth: int = 3
    #: Many classes or targets need more features, where there are the rows to learn them from.
    many_targets: int = 8
    many_targets_rows: int = 1000
    many_targets_width: int = 48

    # The size of the run.

    #: From so many rows a table is large.
    large_table_rows: int = 4000
    n_chains: int = 4
    #: On any other, chains cost little beside the rest of a fit, and each finds other weights.
    small_table_chains: int = 6
    #: Where whole clusters are treated. A chain is slow to trade the treatment's effect for theirs,
    #: so much of the doubt about it lies between chains.
    cluster_chains: int = 16
    #: Over all chains. Prediction takes time in proportion.
    n_draws: int = 200
    #: Steps and the batch are each `base * (rows / base_rows) ** exponent`, within their limits.
    base_rows: int = 1500
    base_steps: int = 2200
    steps_exponent: float = 0.33
    min_steps: int = 2000
    max_steps: int = 10_000
    #: A row that costs more than so many weights makes a large table's steps fewer, and a small
    #: one's further chains.
    usual_row_cost: int = 2700
    #: There a numeric y goes on teaching the curves, when a label has told all that it can.
    curve_steps: float = 1.2
    #: Smaller batches allow more steps in the same time, but each step is then shorter.
    base_batch_size: int = 700
    batch_exponent: float = 0.45
    max_usual_batch_size: int = 1536
    #: SGHMC takes even a small table in batches, of this share of it. Their friction also takes out
    #: the heat that steps of finite length put into a network with hidden layers.
    max_batch_share: float = 0.5
    min_batch_size: int = 16
    #: A batch grows up to this, so that most levels of a large category are in most batches.
    max_batch_size: int = 4096

    # The inputs.

    #: Values are clipped so many 5-to-95% ranges beyond that range, before their scale is taken.
    outlier_fence: float = 3
    #: A scale is at least this share of the range. Otherwise a column that is nearly always 0
    #: would turn its few other values into outliers.
    min_scale_share: float = 0.2
    #: Beyond so many scales a value grows only logarithmically, so that one cell cannot rule a fit.
    linear_range: float = 8.0
    #: The room for curves and for dates' waves. Each input costs about as much time as a column.
    max_derived: int = 120
    #: Among more numeric columns, only those that y goes with get curves.
    max_curved: int = 40
    #: One that has none gets normal scores, if a line in its values misses this share of those.
    score_bend: float = 0.2
    #: The cosines of a date's rank, which make its trend.
    max_harmonics: int = 12
    #: A rank is mixed with the position in the range, or a gap in the data would have no width.
    rank_position_share: float = 0.3
    #: A place along a curve is that, mixed with the normal score and with the rank among distinct
    #: values. So the tails get knots too, and so does a rare value between two common ones.
    place_shares: tuple[float, float] = (0.25, 0.5)
    #: With so many blanks in its column, the network learns what they mean. Where they are not
    #: filled in from their rows, that begins at the first number.
    blank_rows: tuple[float, float] = (5, 600)
    #: A category of more levels gets embeddings in place of indicators.
    max_indicators: int = 16
    #: An embedding gains a number each time that the rows of a level double: few rows fix few.
    min_embedding_width: int = 2
    max_embedding_width: int = 4

    # The prior. A layer's gain is the variance to expect of its weights, times their fan-in.

    #: A derived input's variance relative to a plain one's, but for normal scores: nearly off.
    derived_variance: float = 0.03
    #: That of a curve. With more, a table that has almost no noise is slow to smooth them out.
    curve_variance: float = 0.05
    #: The logit of a curve's smoothness: its mean, and its standard deviation by column and in all.
    smoothness: tuple[float, float, float] = (-1.1, 0.9, 0.9)
    #: Well above the 2 of He et al., because a smooth activation is nearly linear on small inputs.
    hidden_gain: float = 16
    #: The last layer's gain for a scaled target's mean and noise.
    output_gain: float = 12
    #: For K classes it is this times K², up to a limit: a logit has more rivals to stand out from.
    class_gain: float = 2
    max_class_gain: float = 200
    #: Tiny, so that the flexible shape varies with X only where the data insist.
    shape_gain: float = 0.005

    # The prior standard deviation that each effect gives the logarithm of a gain.

    #: Of all inputs of the network.
    overall_effect: float = 1.1
    #: Of all inputs of the linear term.
    linear_effect: float = 1.0
    #: Of all inputs, times the spread. It sets how many columns are on.
    threshold_effect: float = 1.5
    #: Of each column, cycle or indicator of missing cells, times the spread.
    source_effect: float = 0.8
    #: Of each such source in the network alone, so that it can act through the linear term only.
    network_source_effect: float = 1.0
    #: Of all normal scores, all curves and other derived inputs, and all categories, in each of the
    #: two terms.
    kind_effect: float = 1.8
    #: Of each source's normal scores, and of its other derived inputs.
    nonlinear_effect: float = 0.7
    #: Of all dates' harmonics, times the logarithm of their order.
    decay_effect: float = 0.5
    #: Of the network's output. A larger size suits linear truths slightly better, but chains then
    #: agree less.
    network_effect: float = 1.5
    #: The most that this gain can be. Without it, chains diverge where y hardly bounds f.
    network_ceiling: float = 3
    #: The effects start this far from zero, so that each chain favours other inputs at first.
    start_effect_std: float = 0.3

    # The noise.

    #: Up to here the noise is "mixed". More rows pin it down, and a constant chain only widens
    #: intervals.
    max_mixed_rows: int = 2000
    #: With fewer rows the bounds shrink, or a few draws' huge variances would rule the mean one.
    full_bound_rows: int = 200
    #: Slows the output for the noise down, so that a chain fits the mean first.
    noise_damping: float = 0.2
    #: The prior on the noise variance holds it above (this / rows)² of y's variance: a few rows
    #: cannot show that the noise is tiny.
    noise_prior_rows: float = 6
    #: The factors on the outputs for their offsets, log scales and logits.
    shape_damping: tuple[float, float, float] = (0.7, 0.4, 0.7)
    #: How far a normal's log scale may move.
    normal_scale_bound: float = 2.0

    # What is read from y. Evidence is in nats. Given two numbers, it counts gradually between them.

    #: What a log scale must gain over a straight one, in all and for each row. A few rows may
    #: favour it by chance, and the flexible shape makes up for a mild skew by itself.
    log_scale_nats: float = 4
    log_scale_row_nats: float = 0.08
    #: A log scale turns straight no sooner than at this quantile of y, or at its largest value over
    #: this ratio: the noise could not reach a value that lay further out.
    knee_level: float = 0.9
    max_straight_ratio: float = 15
    #: For a tie at the least or greatest value to be an end. The last step of a trend gets under
    #: 2, and the end of a rating scale of 200 rows gets 3 to 12.
    end_nats: tuple[float, float] = (2, 8)
    #: For a gap to set far values apart. With more, a small table believes a y ten times too large.
    far_nats: float = 6

    # The samplers that have no accept step.

    #: SGHMC's step. The preconditioner makes the curvature about 1, so one size suits any table.
    step_size: float = 0.005
    #: The step shrinks until it changes a row's log density by no more than this. That binds where
    #: few rows hold the chain: the curvature then changes within a step, which heats the chain.
    max_step_effect: float = 0.3
    #: The least share of its step that either sampler is held to.
    min_step_share: float = 1 / 8
    #: The scale 1/|g| is right near the mode, but makes a distant chain crawl. So for most of
    #: burn-in, a term of this size times 1/|g| joins the squared scale, as in Adam.
    search_rate: float = 0.03
    #: The kernels measure the batch's friction on at most this share of its rows. That adds a few
    #: percent to the variance of the gradient's error.
    friction_share: float = 3 / 8
    #: Shares of burn-in in which the noise is let vary with X and take its shape. Too soon, it
    #: takes the rows that are only hard to fit, and they never are; too late, its shape is not
    #: learned. So the ramp is the later as the mean explains more of y's variance, between the
    #: `explained_shares`. A large table keeps the early one, and learns faster by it.
    noise_ramps: tuple[tuple[float, float], ...] = ((0.25, 0.6), (0.7, 0.9))
    explained_shares: tuple[float, float] = (0.5, 0.8)
    #: Steps between two Gibbs steps for the noise and the prior, which cost several steps' time.
    refresh_interval: int = 25
    #: Steps between two changes of the preconditioner's bases.
    rebase_interval: int = 50
    #: What is kept of the gradients' covariances each time that a gradient is added.
    covariance_memory: float = 0.97
    #: A longer side of a matrix is not rotated: that would cost more than it saves.
    max_rotated_side: int = 128

    # On a GPU.

    #: There are so many times the chains: a step's time is mostly that of starting its operations.
    gpu_chain_factor: int = 2
    #: A batch grows with the rows up to this, in place of `max_usual_batch_size`.
    max_gpu_batch_size: int = 16384
    #: A larger batch's gradient has less error, and a step gains this power of its growth. The
    #: steps are that much fewer and, up to a limit, longer.
    gpu_gain_exponent: float = 1.1
    max_gpu_step_factor: float = 4
    #: Whether steps are replayed as CUDA graphs. The draws are the same either way.
    cuda_graphs: bool = True
