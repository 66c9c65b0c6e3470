"""Each "auto" resolved from the size of the data."""

from collections import Counter
from dataclasses import replace

import numpy as np

from sksgld._model.gains import Gains
from sksgld._model.likelihoods.base import Likelihood
from sksgld._model.posterior import Model
from sksgld._model.priors import BlockPrior, Prior, initial_input_variances, layer_prior
from sksgld._model.terms.levels import Embeddings
from sksgld._model.terms.module import ModuleNetwork
from sksgld._model.terms.network import MLP, Network
from sksgld._sampling.plan import StepPlan, Steps
from sksgld._sampling.settings import Settings
from sksgld._table.columns.base import Input, Tier
from sksgld._table.inputs import SCORES, InputGroup
from sksgld._table.targets.observations import Observations
from sksgld._utils.checks import is_integer
from sksgld._utils.tuning import Tuning

_STORED_WEIGHTS, _MIN_DRAWS = 3_000_000, 64  # A large network keeps fewer draws.
_TARGET_ESS_STRETCH = 8  # With target_ess, sampling may go on this many times longer.


def _choose_layers(settings: Settings, n_rows: int, n_targets: int) -> tuple[int, ...]:
    if not isinstance(sizes := settings.structure.hidden_layer_sizes, str):
        return sizes
    tuning = settings.tuning
    if settings.sampler._exact:
        return (tuning.exact_width,)
    if n_targets >= tuning.many_targets and n_rows >= tuning.many_targets_rows:
        return (tuning.many_targets_width,) * tuning.depth
    large = n_rows >= tuning.large_table_rows
    return (tuning.width,) * (tuning.large_table_depth if large else tuning.depth)


def _prior_group(item: Input, tuning: Tuning) -> InputGroup:
    factor = tuning.derived_variance if item.tier == Tier.DERIVED and item.group != SCORES else 1
    return replace(item.group, start_variance=factor * item.group.start_variance)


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
    """Return the network, the prior and any embeddings."""
    network: Network
    learned: Prior
    scale, tuning = settings.structure.prior_scale, settings.tuning
    groups = tuple(_prior_group(item, tuning) for item in inputs)
    unshrunk = [number for number, item in enumerate(inputs) if item.unshrunk]
    if settings.module is None:
        # Unscaled columns may need gains beyond any ceiling, and a linear model mixes without.
        has_gains, per_unit = settings.scaling == "rich", scale == "per_unit"
        hidden = _choose_layers(settings, n_rows, likelihood.n_targets)
        linear = (has_gains and not per_unit) or (hidden and unshrunk)
        network = MLP(
            n_inputs=len(groups),
            n_outputs=likelihood.n_outputs,
            hidden=hidden,
            activation=settings.structure.activation,
            input_std=np.sqrt(initial_input_variances(groups)).tolist(),
            n_linear=likelihood.n_targets if linear else 0,
        )
        gains = Gains.of(network, inputs, tuning) if has_gains else None
        learned = layer_prior(groups, likelihood.output_gain, gains, tuning, per_unit=per_unit)
    else:
        network = ModuleNetwork.of(settings.module, len(groups), likelihood.n_outputs, seed)
        learned = BlockPrior(weights_per_shape=tuning.weights_per_shape)
    prior = learned if isinstance(scale, str) else Prior(scale=scale)
    if unshrunk and isinstance(network, MLP):
        wide = network.linear_weights(unshrunk, likelihood.n_targets)
        prior = replace(prior, wide_weights=wide, wide_scale=tuning.unshrunk_scale)
    widths = Counter((item.group, item.n_levels) for item in inputs if item.n_levels)
    shapes = tuple((width, n_levels) for (_, n_levels), width in widths.items())
    n_heavy_tailed = len({item.group for item in inputs if item.tier == Tier.INTERCEPT})
    embeddings = Embeddings(shapes, n_heavy_tailed, tuning.intercept_scale) if shapes else None
    return Model(network, likelihood, prior, embeddings)


def choose_chains(settings: Settings) -> int:
    """Return the number of chains."""
    wanted = settings.structure.n_chains
    return settings.tuning.n_chains if isinstance(wanted, str) else wanted


def _usual_batch(tuning: Tuning, n_rows: int) -> float:
    size = tuning.base_batch_size * (n_rows / tuning.base_rows) ** tuning.batch_exponent
    return min(size, tuning.max_usual_batch_size)


def _batch_growth(settings: Settings, model: Model, n_rows: int) -> float:
    """Return by how much an automatic batch is enlarged, so that most levels are in most batches.

    A level that waits long for its next row drifts away from it, and is then shrunk too much.
    """
    if not model.embeddings or settings.batch_size or settings.sampler._exact:
        return 1
    n_levels = max(count for _, count in model.embeddings.shapes)
    wanted = min(n_levels, settings.tuning.max_batch_size)
    return max(1, wanted / _usual_batch(settings.tuning, n_rows))


def choose_batch_size(settings: Settings, model: Model, n_rows: int) -> int:
    """Return the rows in a step."""
    size, sampler, tuning = settings.batch_size, settings.sampler, settings.tuning
    if size is None:
        wanted = _usual_batch(tuning, n_rows) * _batch_growth(settings, model, n_rows)
        if sampler._offsets_batch_noise and model.network.hidden_sizes != ():
            wanted = min(wanted, max(tuning.max_batch_share * n_rows, tuning.min_batch_size))
        return n_rows if sampler._exact else round(min(wanted, n_rows))
    if sampler._exact and size < n_rows:
        raise ValueError(
            f"batch_size={size} is under the {n_rows} rows, but the {sampler._name!r} sampler "
            "needs them all for its accept step. Use batch_size='auto', or sampler='sghmc'."
        )
    return min(size, n_rows)


def choose_plan(
    settings: Settings, model: Model, n_rows: int, n_chains: int, done: Steps | None
) -> StepPlan:
    """Return the steps to take. After those `done` on the same data, none is burn-in."""
    tuning = settings.tuning
    if (n_steps := settings.n_steps) is None:
        base = tuning.base_steps * (n_rows / tuning.base_rows) ** tuning.steps_exponent
        base = np.clip(base, tuning.min_steps, tuning.max_steps)
        base = max(base / np.sqrt(_batch_growth(settings, model, n_rows)), tuning.min_steps)
        n_steps = int(round(base * settings.sampler._effort, -2))
        if is_integer(settings.burn_in):
            n_steps = max(n_steps, int(settings.burn_in) + n_steps // 2)
    if done is None:
        n_draws = int(np.clip(_STORED_WEIGHTS // model.layout.size, _MIN_DRAWS, tuning.n_draws))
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
