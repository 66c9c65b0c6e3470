"""Each "auto" resolved from the size of the data."""

from dataclasses import replace

import numpy as np

from sksgld._model.likelihoods.base import Likelihood, NumericLikelihood
from sksgld._model.model import Model
from sksgld._model.sums import PART_ROWS
from sksgld._model.terms.base import Request
from sksgld._model.terms.curves import Curves
from sksgld._sampling.plan import StepPlan, Steps
from sksgld._sampling.settings import Settings
from sksgld._table.columns.timeline import SHOCKS
from sksgld._table.inputs import Input
from sksgld._table.targets.observations import Observations
from sksgld._table.training_rows import TrainingRows
from sksgld._utils.blocks import total_size
from sksgld._utils.checks import is_integer
from sksgld._utils.tuning import Tuning

_STORED_WEIGHTS, _MIN_DRAWS = 3_000_000, 64  # A large network keeps fewer draws.
_TARGET_ESS_STRETCH = 8  # With target_ess, sampling may go on this many times longer.
# The one hidden layer under a Metropolis sampler, whose steps shrink as weights are added.
_EXACT_WIDTH = 8
_LOOK_UP_COST = 30  # What an input that is looked up adds to a row's cost, in weights.
_LEAST_WORK_SHARE = 0.75
_SHORT_DRAWS = 32  # Of a fit that only serves the model's own.


def _choose_layers(settings: Settings, n_rows: int, n_targets: int) -> tuple[int, ...]:
    if not isinstance(sizes := settings.structure.hidden_layer_sizes, str):
        return sizes
    tuning = settings.tuning
    if settings.sampler._exact:
        return (_EXACT_WIDTH,)
    if n_targets >= tuning.many_targets and n_rows >= tuning.many_targets_rows:
        return (tuning.many_targets_width,) * tuning.depth
    return (tuning.width,) * tuning.depth


def count_intercepts(settings: Settings, observed: Observations) -> int:
    """Return how many intercepts a level has. They need the linear term and its gains.

    Classes have no noise that could take a level which stands out, and so need none.
    """
    asked, count = settings.structure, observed.values.shape[1]
    suits = settings.scaling == "rich" and asked.prior_scale == "auto" and asked.likelihood
    return count if suits and count < settings.tuning.many_targets else 0


def choose_model(
    settings: Settings, inputs: list[Input], n_rows: int, likelihood: Likelihood, seed: int
) -> Model:
    """Return the terms for these inputs, with the likelihood."""
    request = Request(
        inputs=inputs,
        likelihood=likelihood,
        module=settings.module,
        hidden=_choose_layers(settings, n_rows, likelihood.n_targets) if settings.deep else (),
        activation=settings.structure.activation,
        prior_scale=settings.structure.prior_scale,
        # Unscaled columns may need gains beyond any ceiling, and a linear model mixes without.
        gained=settings.scaling == "rich",
        tuning=settings.tuning,
        seed=seed,
    )
    return Model.of(request)


def _affordable_share(tuning: Tuning, model: Model) -> float:
    """Return the share of the usual work that is done where a row costs more than is usual."""
    n_fed = sum(len(range(model.n_inputs + 1)[term.feeds]) for term in model.terms if term.feeds)
    cost = total_size(model.layers) + _LOOK_UP_COST * n_fed
    return np.clip(np.sqrt(tuning.usual_row_cost / cost), _LEAST_WORK_SHARE, 1)


def choose_chains(settings: Settings, model: Model, n_rows: int) -> int:
    """Return the number of chains. Under `max_time`, further ones would only cost steps."""
    if not isinstance(wanted := settings.structure.n_chains, str):
        return wanted
    tuning = settings.tuning
    cheap = settings.scaling == "rich" and not (settings.sampler._exact or settings.max_time)
    if not cheap or n_rows >= tuning.large_table_rows:
        return tuning.n_chains
    affordable = int(tuning.small_table_chains * _affordable_share(tuning, model) + 0.5)
    return max(tuning.n_chains, affordable)


def _usual_batch(tuning: Tuning, n_rows: int) -> float:
    size = tuning.base_batch_size * (n_rows / tuning.base_rows) ** tuning.batch_exponent
    return min(size, tuning.max_usual_batch_size)


def suited_to_device(settings: Settings, n_rows: int) -> Settings:
    """On a GPU, turn the "auto" settings towards what is cheap there: chains, and rows a step."""
    if settings.device.type != "cuda":
        return settings
    usual = settings.tuning
    tuning = replace(
        usual,
        n_chains=usual.gpu_chain_factor * usual.n_chains,
        small_table_chains=usual.gpu_chain_factor * usual.small_table_chains,
        max_usual_batch_size=usual.max_gpu_batch_size,
    )
    if settings.batch_size or settings.sampler._exact:
        return replace(settings, tuning=tuning)
    gain = (_usual_batch(tuning, n_rows) / _usual_batch(usual, n_rows)) ** usual.gpu_gain_exponent
    longer = min(gain, usual.max_gpu_step_factor)
    tuning = replace(
        tuning,
        base_steps=round(usual.base_steps / gain),
        max_steps=max(round(usual.max_steps / longer), usual.min_steps),
        step_size=usual.step_size * longer,
        min_step_share=usual.min_step_share / longer,
        search_rate=usual.search_rate * longer**0.5,
    )
    return replace(settings, tuning=tuning)


def _batch_growth(settings: Settings, training: TrainingRows) -> float:
    """Return by how much an automatic batch is enlarged, so that most levels are in most batches.

    A level that waits long for its next row drifts away from it, and is then shrunk too much.
    """
    if settings.batch_size or settings.sampler._exact:
        return 1
    # The shocks of times are left out: forecasts do not use them.
    n_levels = max(i.n_levels * (i.group.name != SHOCKS) for i in training.encoder.describe())
    wanted = min(n_levels, settings.tuning.max_batch_size)
    return max(1, wanted / _usual_batch(settings.tuning, len(training)))


def choose_batch_size(settings: Settings, model: Model, training: TrainingRows) -> int:
    """Return the rows in a step."""
    size, sampler, tuning = settings.batch_size, settings.sampler, settings.tuning
    n_rows = len(training)
    if size is None:
        wanted = _usual_batch(tuning, n_rows) * _batch_growth(settings, training)
        if sampler._offsets_batch_noise and model.hidden_sizes != ():
            wanted = min(wanted, max(tuning.max_batch_share * n_rows, tuning.min_batch_size))
        if settings.device.type == "cuda" and wanted > 2 * PART_ROWS:
            wanted = PART_ROWS * round(wanted / PART_ROWS)
        return n_rows if sampler._exact else round(min(wanted, n_rows))
    if sampler._exact and size < n_rows:
        raise ValueError(
            f"batch_size={size} is under the {n_rows} rows, but the {sampler._name!r} sampler "
            "needs them all for its accept step. Use batch_size='auto', or sampler='sghmc'."
        )
    return min(size, n_rows)


def _step_factor(tuning: Tuning, model: Model, n_rows: int) -> float:
    """Return what a large table's steps are multiplied by, for what one costs and what it buys."""
    if n_rows < tuning.large_table_rows or not model.gains:
        return 1
    factor = _affordable_share(tuning, model)
    learning = isinstance(model.likelihood, NumericLikelihood) and model.find(Curves)
    return factor * tuning.curve_steps if learning else factor


def choose_plan(
    settings: Settings, model: Model, training: TrainingRows, n_chains: int, done: Steps | None
) -> StepPlan:
    """Return the steps to take. After those `done` on the same data, none is burn-in."""
    tuning = settings.tuning
    if (n_steps := settings.n_steps) is None:
        base = tuning.base_steps * (len(training) / tuning.base_rows) ** tuning.steps_exponent
        base *= _step_factor(tuning, model, len(training))
        base = np.clip(base, tuning.min_steps, tuning.max_steps)
        base = max(base / np.sqrt(_batch_growth(settings, training)), tuning.min_steps)
        n_steps = int(round(base * settings.sampler._effort, -2))
        if is_integer(settings.burn_in):
            n_steps = max(n_steps, int(settings.burn_in) + n_steps // 2)
    if done is None:
        n_draws = int(np.clip(_STORED_WEIGHTS // model.size, _MIN_DRAWS, tuning.n_draws))
        plan = StepPlan.of(
            n_steps, settings.burn_in, settings.thin or "auto", max(8, n_draws // n_chains)
        )
    else:
        thin = settings.thin or done.thin
        lead = (done.n_steps - done.even_since) % thin if thin == done.thin else 0
        plan = StepPlan(max(n_steps, thin - lead), 0, thin, lead=lead)
    if settings.target_ess is not None and settings.n_steps is None:
        reserve = (plan.n_steps - plan.burn_in) * (_TARGET_ESS_STRETCH - 1)
        plan = replace(plan, n_steps=plan.n_steps + reserve, reserve=reserve)
    return plan


def shortened(
    settings: Settings, model: Model, training: TrainingRows, n_chains: int, share: float
) -> Settings:
    """Return those of a fit with a `share` of these steps or of the usual, if fewer."""
    usual = replace(settings, n_steps=None, burn_in=0.5, thin=None, target_ess=None)
    n_steps = choose_plan(usual, model, training, n_chains, None).n_steps
    return replace(
        usual,
        structure=replace(settings.structure, n_chains=n_chains),
        n_steps=max(round(share * min(n_steps, settings.n_steps or n_steps)), 2),
        n_jobs=None,
        verbose=False,
        tuning=replace(settings.tuning, n_draws=_SHORT_DRAWS),
    )
