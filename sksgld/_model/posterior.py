"""The posterior: network, likelihood, prior and data joined into a sampler's target density."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import cast

import torch
from torch import Tensor

from sksgld._model.batches import Batches, TrainingData
from sksgld._model.gains import GainPass
from sksgld._model.gibbs import PriorSampler
from sksgld._model.likelihoods.base import Batch, Likelihood
from sksgld._model.priors import Prior
from sksgld._model.terms.levels import INTERCEPT_PRECISION, EmbeddedPass, Embeddings, LevelFloor
from sksgld._model.terms.network import MLP, Network, Pass
from sksgld._utils.blocks import Layout
from sksgld._utils.forks import cached_property
from sksgld._utils.random import RandomSource
from sksgld._utils.saved import Saved
from sksgld._utils.tuning import Tuning

# A chain is astray when it fits this many times worse than a model that has learned nothing.
_ASTRAY_FACTOR = 5
_FEW_ROWS = 16  # With less evidence, a sound chain may fit as badly as the prior does.
# In burn-in a sample counts as this share of the rows at least, so that the noise level keeps up.
_BURN_IN_SHARE = 0.1


@dataclass(frozen=True, eq=False)
class Model(Saved):
    """Everything about a posterior but its data."""

    network: Network
    likelihood: Likelihood
    prior: Prior
    embeddings: Embeddings | None = None

    @cached_property
    def layout(self) -> Layout:
        """The network's weights, and then any embeddings. A draw is laid out so."""
        own = self.network.layout
        return Layout((*own.blocks, self.embeddings.block)) if self.embeddings else own

    @cached_property
    def sampled(self) -> Layout:
        """What a sampler moves: those, before any gains on them, and then the gains' effects."""
        gains = self.prior.weight_gains()
        return Layout((*self.layout.blocks, gains.block)) if gains else self.layout

    @property
    def without_kernels(self) -> list[str]:
        """Name the parts that the kernels cannot evaluate."""
        return ["a module"] * (type(self.network) is not MLP)

    def initialize(self, out: Tensor, rng: RandomSource, tuning: Tuning) -> None:
        """Write a starting position for each chain into `out`."""
        n_weights, end = self.network.layout.size, self.layout.size
        self.network.initialize(out[:, :n_weights], rng, tuning)
        if self.embeddings:
            rng.normal_(out[:, n_weights:end]).mul_(tuning.start_embedding_std)
            out[:, n_weights:end][:, self.embeddings.intercepts] = 0
        if self.prior.weight_gains():
            rng.normal_(out[:, end:]).mul_(tuning.start_effect_std)

    def bind(self, position: Tensor, n_rows: int) -> Pass:
        """Prepare for many passes over batches of `n_rows` rows."""
        if self.embeddings:
            return EmbeddedPass(self.embeddings, self.network, position, n_rows)
        return self.network.bind(position, n_rows)


class Posterior:
    """The posterior of the weights given each chain's `hyper`, which `refresh` redraws.

    It allocates for the chains, dtype and device of `like`. `chains` holds their numbers.
    """

    _batches_type: Callable[..., Batches] = Batches

    def __init__(
        self,
        model: Model,
        data: TrainingData,
        batch_size: int,
        like: Tensor,
        chains: Tensor,
        rng: RandomSource,
        tuning: Tuning,
    ) -> None:
        self._likelihood, self._rng, self.tuning = model.likelihood, rng, tuning
        further = model.embeddings.precisions() if model.embeddings else []
        self._prior = PriorSampler(model.prior, model.sampled, like, further)
        self.shapes, self.n_rows = model.sampled.shapes, data.n_rows
        self._batches = self._batches_type(data, batch_size, like, rng)
        self._weights = like.new_empty(len(like), model.layout.size)
        self._gradient, gains = torch.zeros_like(like), model.prior.weight_gains()
        self._gains = gains and GainPass(gains, model.layout, like)
        self._pass = model.bind(self._weights, self._batches.batch_size)
        self._probe_size, self._probe_pass = self._batches.batch_size, self._pass
        if model.likelihood.samples_hyper and self._probe_size < data.n_rows:
            whole = data.n_rows <= max(2 * tuning.noise_rows, batch_size)
            self._probe_size = data.n_rows if whole else tuning.noise_rows
            self._probe_pass = model.bind(self._weights, self._probe_size)
        self.power = like.new_ones(len(like), 1)
        self.hyper = model.likelihood.initial_hyper(like) | self._prior.hyper
        self.fixed = model.likelihood.fixed_hyper(like, chains)
        self.prior_precision = self.gradient_floor = torch.empty_like(like)
        self._levels = model.embeddings and LevelFloor(
            model.embeddings, data, self._batches.batch_size, like
        )
        if self._levels:
            self.hyper["squared_input_gradients"] = (
                self._levels.pooled
            )  # It goes where the weights go.
            self.gradient_floor = torch.empty_like(like)
        self._all_hyper = self.hyper | self.fixed
        self._lateness = like.new_zeros(len(like), 1, 1)
        self._annealed = {name: self._all_hyper[name].clone() for name in model.likelihood.annealed}
        self.reload()

    def next_batch(self) -> None:
        """Move on to the next minibatch."""
        self._batches.advance()

    def gradient(self, position: Tensor, move: Tensor | None = None) -> Tensor:
        """Return the gradient of the energy on the current batch, in a reused buffer.

        Given the last `move`, the friction C move / 2 is added, where C = Σ g gᵀ over the rows'
        weighted gradients g is the covariance of the batch's error. Each g · move follows from
        the change in that row's outputs, so the friction only scales g, by 1 + g · move / 2. That
        stays between 0 and 2, or one wild row would throw the chain back.
        """
        if move is None or self._batches.whole:
            slope = self._slope(self._forward(position))
        else:
            before = self._forward(position - move).clone()
            slope = self._slope(outputs := self._forward(position))
            rise = before.sub_(outputs).mul_(slope).sum(1, keepdim=True).mul_(-0.5)
            slope.mul_(rise.clamp_(-1, 1).add_(1))
        return self._backward(slope).addcmul_(self.prior_precision, position)

    def evaluate(self, position: Tensor, gradient: Tensor | None = None) -> tuple[Tensor, Tensor]:
        """Return the log likelihood and log prior; write the tempered energy's `gradient`.

        The batch must be all the rows.
        """
        batch, outputs = self._batches.current, self._forward(position)
        densities = self._likelihood.log_density(outputs, batch.targets, self._all_hyper)
        prior_gradient = self.prior_precision * position
        if gradient is not None:
            likelihood_gradient = self._backward(self._slope(outputs))
            torch.addcmul(prior_gradient, likelihood_gradient, self.power, out=gradient)
        return densities @ batch.weights, -0.5 * (prior_gradient * position).sum(1)

    def step_effect(self, position: Tensor, move: Tensor) -> Tensor:
        """Return the (chain, 1) mean size of the last `move`'s changes to the rows' log densities.

        A row counts in proportion to its change. So where most rows are beyond doubt, as they are
        between classes that lie far apart, this is the change in the few that hold the chain.
        """
        batch = self._batches.sample(self._probe_size)
        before, after = (
            self._likelihood.log_density(
                self._probe(at, batch.inputs), batch.targets, self._all_hyper
            )
            for at in (position - move, position)
        )
        changes = (after - before).abs_()
        return (changes.square() @ batch.weights / (changes @ batch.weights))[:, None]

    def refresh(self, position: Tensor, burn_in_done: float = 1.0) -> Tensor:
        """Redraw `hyper` given the weights, and return which chains have gone astray."""
        batch = self._batches.sample(self._probe_size)
        if burn_in_done < 1:
            batch = batch._replace(share=max(batch.share, _BURN_IN_SHARE))
        misfit, null_misfit = self._refresh_likelihood(position, batch)
        if self._annealed:
            self._anneal(burn_in_done)
        self._prior.resample(position, self._rng)
        if self._levels:
            self._levels.pooled.copy_(self._squared_input_gradients())
        self.reload()
        total = batch.weights.sum()
        factor = _ASTRAY_FACTOR * (_FEW_ROWS / total).clamp_min(1)
        return ~(misfit <= factor * (null_misfit + total))

    def draw(self, position: Tensor) -> dict[str, Tensor]:
        """Return a position's weights, any gains of the inputs and `hyper`, in reused buffers."""
        gains = self._write_weights(position)
        # Prediction needs no intercept's precision, and there is one for each level.
        hyper = {name: t for name, t in self._all_hyper.items() if name != INTERCEPT_PRECISION}
        own = {} if gains is None else {"input_gain": gains}
        return {"position": self._weights} | own | hyper

    def _write_weights(self, position: Tensor) -> Tensor | None:
        """Put the weights where the passes read them, and return any gains of the inputs."""
        if self._gains:
            return self._gains.forward(position, self._weights)
        self._weights.copy_(position)
        return None

    def reload(self) -> None:
        """Take account of new values in `hyper`."""
        self._prior.write_precision(self.prior_precision)
        if self._levels:
            floor = self.gradient_floor.copy_(self.prior_precision)
            self._levels.add_to(floor[:, : self._weights.shape[1]])

    def _probe(self, position: Tensor, inputs: Tensor) -> Tensor:
        self._write_weights(position)
        return self._probe_pass.forward(inputs)

    def _anneal(self, burn_in_done: float) -> None:
        """Let the noise vary and take its shape: the later, the more of y a chain's f explains."""
        early, late = self.tuning.noise_ramps
        # Until the early ramp starts, the noise is constant and normal.
        if burn_in_done <= early[0] and self.n_rows < self.tuning.large_table_rows:
            little, much = self.tuning.explained_shares
            explained = 1 - self.hyper["inverse_noise"].amax(1, keepdim=True) ** -2
            self._lateness = ((explained - little) / (much - little)).nan_to_num_(0).clamp_(0, 1)
        start, end = (a + (b - a) * self._lateness for a, b in zip(early, late, strict=True))
        freedom = ((burn_in_done - start) / (end - start)).clamp_(0, 1)
        for name, full in self._annealed.items():
            torch.mul(full, freedom, out=self._all_hyper[name])

    def _refresh_likelihood(self, position: Tensor, batch: Batch) -> tuple[Tensor, Tensor]:
        """Move the likelihood's `hyper`, and return the total `misfit` and `null_misfit`."""
        likelihood, outputs = self._likelihood, self._probe(position, batch.inputs)
        likelihood.resample(outputs, batch, self._all_hyper, self.power, self._rng)
        misfits = likelihood.misfit(outputs, batch.targets), likelihood.null_misfit(batch.targets)
        return misfits[0] @ batch.weights, misfits[1] @ batch.weights

    def _squared_input_gradients(self) -> Tensor:
        return cast(EmbeddedPass, self._pass).squared_input_gradients()

    def _forward(self, position: Tensor) -> Tensor:
        self._write_weights(position)
        return self._pass.forward(self._batches.current.inputs)

    def _slope(self, outputs: Tensor) -> Tensor:
        return self._likelihood.gradient(outputs, self._batches.current, self._all_hyper)

    def _backward(self, slope: Tensor) -> Tensor:
        self._pass.backward(slope, self._gradient[:, : self._weights.shape[1]])
        if self._gains:
            self._gains.backward(self._gradient)
        return self._gradient
