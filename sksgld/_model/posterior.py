"""The posterior: a model and its data, joined into a sampler's target density."""

import sys
from collections.abc import Callable
from functools import cache, partial

import torch
from torch import Tensor

from sksgld._model.batches import Batches, TrainingData
from sksgld._model.completions import Completions
from sksgld._model.gains import GainPass
from sksgld._model.gibbs import PriorSampler
from sksgld._model.likelihoods.base import Batch
from sksgld._model.model import Model
from sksgld._model.passes import ModelPass
from sksgld._model.signs import SignPass
from sksgld._utils.random import RandomSource
from sksgld._utils.tuning import Tuning

# A chain has diverged when it fits this many times worse than a model that has learned nothing.
_DIVERGED_FACTOR = 5
_FEW_ROWS = 16  # With less evidence, a sound chain may fit as badly as the prior does.
# In burn-in a sample counts as this share of the rows at least, so that the noise level keeps up.
_BURN_IN_SHARE = 0.1
_NOISE_ROWS = 1024  # A minibatch run redraws the noise level from so many, in any table.


def _bind(model: Model, both: Tensor, gradient: Tensor, n_chains: int, n_rows: int) -> ModelPass:
    return ModelPass(model, both[:n_chains], gradient, n_rows)


class Posterior:
    """The posterior of the weights given each chain's `hyper`, which `refresh` redraws.

    It allocates for the chains, dtype and device of `like`. `chains` holds their numbers.
    """

    _batches_type: Callable[..., Batches] = Batches
    #: The one that the last gradient came by.
    _pass: ModelPass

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
        self._prior = PriorSampler(model, like)
        self.shapes, self.n_rows = model.sampled_shapes, data.n_rows
        self.unrotated = model.unrotated
        self._batches = self._batches_type(data, batch_size, like, rng)
        #: Rows that are made on demand come from the host, and may be very wide.
        self.longest_stretch = 1 if callable(data.table) else sys.maxsize
        # The weights now, and those before the last move.
        self._both = like.new_empty(2 * len(like), model.size)
        self._gradient = torch.zeros_like(like)
        self._weights, self._back = self._both[: len(like)], like.new_tensor([[[0]], [[-1]]])
        self._gains = model.gains and GainPass(model.gains, like)
        self._signs = model.signs and SignPass(model.signs, like)
        self._pass_of = cache(partial(_bind, model, self._both, self._gradient))
        self._probe_size = self._batches.batch_size
        if model.likelihood.samples_hyper and self._probe_size < data.n_rows:
            whole = data.n_rows <= max(2 * _NOISE_ROWS, batch_size)
            self._probe_size = data.n_rows if whole else _NOISE_ROWS
        self.power = like.new_ones(len(like), 1)
        self.hyper = model.likelihood.initial_hyper(like) | self._prior.hyper
        self.fixed = model.likelihood.fixed_hyper(like, chains)
        self.prior_precision = self.gradient_floor = torch.empty_like(like)
        floors = [term.floor(data, self._batches.batch_size, like) for term in model.terms]
        self._floors = {number: floor for number, floor in enumerate(floors) if floor}
        if self._floors:
            self.gradient_floor = torch.empty_like(like)
        self._floor_by_term = model.split(self.gradient_floor)
        for floor in self._floors.values():
            self.hyper |= floor.hyper
        self._all_hyper = self.hyper | self.fixed
        self._completions = None
        if data.versions is not None:
            self._completions = Completions(data.versions, self._batches, like, rng)
            self.hyper |= self._completions.hyper
        self._lateness = like.new_zeros(len(like), 1, 1)
        self._annealed = {name: self._all_hyper[name].clone() for name in model.likelihood.annealed}
        self.reload()

    @property
    def last_gradient(self) -> Tensor:
        """The buffer that `gradient` writes to."""
        return self._gradient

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
            both = torch.addcmul(position, move, self._back).flatten(0, 1)
            outputs, before = self._forward(both).chunk(2)
            slope = self._slope(outputs)
            fall = before.sub_(outputs).mul_(slope).sum(1, keepdim=True)
            slope.mul_(torch.rsub(fall, 1, alpha=0.5).clamp_(0, 2))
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
        before, after = (self._log_densities(at, batch) for at in (position - move, position))
        changes = (after - before).abs_()
        return (changes.square() @ batch.weights / (changes @ batch.weights))[:, None]

    def refresh(self, position: Tensor, burn_in_done: float = 1.0) -> Tensor:
        """Redraw `hyper` given the weights, and return which chains have diverged."""
        batch = self._batches.sample(self._probe_size)
        if burn_in_done < 1:
            batch = batch._replace(share=max(batch.share, _BURN_IN_SHARE))
        misfit, null_misfit = self._refresh_likelihood(position, batch)
        if self._annealed:
            self._anneal(burn_in_done)
        self._prior.resample(position, self._rng)
        if self._completions:
            self._completions.move(partial(self._log_densities, position), self.power)
        for number, floor in self._floors.items():
            floor.observe(self._squared_input_gradients(number))
        self.reload()
        total = batch.weights.sum()
        factor = _DIVERGED_FACTOR * (_FEW_ROWS / total).clamp_min(1)
        return ~(misfit <= factor * (null_misfit + total))

    def draw(self, position: Tensor) -> dict[str, Tensor]:
        """Return a position's weights, any gains of the inputs and `hyper`, in reused buffers."""
        gains = self._write_weights(position)
        hyper = {n: t for n, t in self._all_hyper.items() if n not in self._prior.unrecorded}
        own = {} if gains is None else {"input_gain": gains}
        return {"position": self._weights} | own | hyper

    def _write_weights(self, position: Tensor) -> Tensor | None:
        """Put the weights where the passes read them, and return any gains of the inputs."""
        weights = self._both[: len(position)]
        if self._signs:
            position = self._signs.forward(position)
        if self._gains:
            return self._gains.forward(position, weights)
        weights.copy_(position)
        return None

    def reload(self) -> None:
        """Take account of new values in `hyper`."""
        self._prior.write_precision(self.prior_precision)
        if self._completions:
            self._completions.reload()
        if self._floors:
            self.gradient_floor.copy_(self.prior_precision)
        for number, floor in self._floors.items():
            floor.add_to(self._floor_by_term[number])

    def _probe(self, position: Tensor, inputs: Tensor) -> Tensor:
        self._write_weights(position)
        return self._pass_of(len(position), inputs.shape[-1]).forward(inputs)

    def _log_densities(self, position: Tensor, batch: Batch) -> Tensor:
        outputs = self._probe(position, batch.inputs)
        return self._likelihood.log_density(outputs, batch.targets, self._all_hyper)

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

    def _squared_input_gradients(self, term: int) -> Tensor:
        return self._pass.fed_gradients[term].square().sum(2)

    def _forward(self, position: Tensor) -> Tensor:
        self._write_weights(position)
        self._pass = self._pass_of(len(position), self._batches.batch_size)
        return self._pass.forward(self._batches.current.inputs)

    def _slope(self, outputs: Tensor) -> Tensor:
        return self._likelihood.gradient(outputs, self._batches.current, self._all_hyper)

    def _backward(self, slope: Tensor) -> Tensor:
        self._pass.backward(slope)
        if self._gains:
            self._gains.backward(self._gradient)
        if self._signs:
            self._signs.backward(self._gradient)
        return self._gradient
