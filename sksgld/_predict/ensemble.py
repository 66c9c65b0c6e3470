"""A model evaluated at every stored draw."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NamedTuple, Self, cast

import numpy as np

from sksgld._model.likelihoods.base import Caution, NumericLikelihood
from sksgld._model.model import Model
from sksgld._predict.imputations import IMPUTATION, Imputations
from sksgld._predict.mixture import Mixture
from sksgld._table.encoding import Unknowns
from sksgld._table.fills import Changes
from sksgld._table.training_rows import TrainingRows
from sksgld._utils.arrays import Arrays, chunk_size, chunks, quietly
from sksgld._utils.blocks import total_size
from sksgld._utils.forks import cached_property
from sksgld._utils.late import plain_torch, torch

_ROW_MULTIPLE = 16  # Of a chunk: whole vectors on any processor.
_FEW_CHAINS = 32


class Outputs(NamedTuple):
    """(draw, output, row) outputs. The kernels' are float32, and are padded to whole vectors."""

    stored: np.ndarray
    n_rows: int

    def exact(self) -> np.ndarray:
        """Return a float64 copy of the rows' own."""
        return self.stored[..., : self.n_rows].astype(np.float64)


class Shifts(NamedTuple):
    """What copies of some rows add to the input layer's sums, where each changes all rows alike."""

    #: Which inputs are first set to 0, so that no copy's size takes the digits of another's.
    cleared: np.ndarray
    #: (copy, draw, unit)
    sums: np.ndarray


def _checked(outputs: np.ndarray) -> Outputs:
    if not np.abs(outputs).max() < 1e150:
        raise ValueError(
            "The network overflows on these rows of X: they are too far from the scale of the "
            "training data. Check their units."
        )
    return Outputs(outputs, outputs.shape[2])


class Ensemble:
    """A model with its (chain, draw, ...) draws. Results put all draws along their first axis.

    It works in float64, on NumPy. Only a user's module needs torch, and runs on `device`.
    """

    _max_chunk_rows = 512

    def __init__(self, model: Model, draws: Arrays, device: str = "cpu") -> None:
        self.model, self._draws, self._device = model, draws, device
        self.shape, self.dtype = draws["position"].shape[:2], draws["position"].dtype
        flat = {name: array.reshape(-1, *array.shape[2:]) for name, array in draws.items()}
        # joblib hands large arrays to workers read-only, which Numba does not take.
        self._positions = np.require(flat.pop("position"), requirements=["C", "W"])
        self.hyper = {name: a.astype(np.float64) for name, a in flat.items() if name != IMPUTATION}
        self.n_draws = len(self._positions)
        #: Which of the draws of the `whole` ensemble it has.
        self.numbers, self._whole = np.arange(self.n_draws), cast(Ensemble | None, None)
        row_size = max(self.n_draws * model.likelihood.n_outputs, model.n_inputs + 1)
        rows = chunk_size(row_size * _ROW_MULTIPLE) * _ROW_MULTIPLE
        self.chunk_rows = min(rows, self._max_chunk_rows)

    @property
    def threaded(self) -> bool:
        """Whether chunks of rows should be shared out among threads. torch has its own."""
        return not self.model.needs_torch

    @property
    def whole(self) -> "Ensemble":
        """Itself, unless it has `only` some draws of another."""
        return self._whole or self

    def only(self, numbers: np.ndarray) -> Self:
        """Return some draws as one chain. Each predicts just what it does here."""
        chosen = np.unravel_index(numbers[None], self.shape)
        own = type(self)(self.model, {n: a[chosen] for n, a in self._draws.items()}, self._device)
        own.numbers, own._whole = numbers, self
        return own

    @cached_property
    def _imputations(self) -> Imputations:
        if self._whole:
            return self._whole._imputations
        stored = self._draws[IMPUTATION].reshape(self.n_draws, -1)
        return Imputations(stored, self.weights(np.s_[:]), self.model)

    @cached_property
    def cautions(self) -> list[Caution]:
        """What a numeric likelihood has to say of each target's predictions."""
        return cast(NumericLikelihood, self.model.likelihood).cautions(self.hyper)

    def few(self, count: int) -> Self:
        """Take up to `count` evenly spaced draws of each chain, ending with its last.

        Of very many chains, only some.
        """
        every = -(-self.shape[1] // count)
        draws = {name: array[:_FEW_CHAINS, ::-every] for name, array in self._draws.items()}
        return type(self)(self.model, draws)

    def weights(self, draws: slice) -> np.ndarray:
        """Return some draws as they are stored."""
        return self._positions[draws]

    def _of_fed(self, weights: np.ndarray, inputs: np.ndarray) -> np.ndarray:
        if not self.model.needs_torch:
            return self.model.outputs(weights, inputs)
        with plain_torch(self._device):
            tensors = (torch.as_tensor(a, device=self._device) for a in (weights, inputs))
            return self.model.outputs(*tensors).numpy(force=True)

    def _changes(
        self, missingness: np.ndarray | None, unknowns: Unknowns | None, changes: Changes | None
    ) -> list[Changes]:
        """List the `changes`, and what gives each of the `unknowns` an imputation of its own."""
        found = [changes] if changes else []
        if missingness is not None and unknowns:
            rows, inputs = np.nonzero(unknowns.keys)
            amounts = self._imputations.changes(self.numbers, unknowns) * missingness[rows, inputs]
            found.append(Changes(rows, inputs, amounts))
        return found

    def _by_draws(
        self,
        compute: Callable[[np.ndarray, np.ndarray], np.ndarray],
        inputs: np.ndarray,
        missingness: np.ndarray | None = None,
        unknowns: Unknowns | None = None,
        changes: Changes | None = None,
    ) -> np.ndarray:
        """Join what is computed from the weights and the fed inputs of a few draws at a time."""
        model, columns = self.model, inputs.T.astype(np.float64, "C")
        added = self._changes(missingness, unknowns, changes)
        differ = missingness is not None or bool(added) or any(term.feeds for term in model.terms)

        def impute(draws: slice, own: np.ndarray) -> None:
            if missingness is not None:
                own += self._imputations.stored[self.numbers[draws], :, None] * missingness.T
            for rows, places, amounts in added:
                own[:, places, rows] += amounts[draws]

        @quietly
        def at(draws: slice) -> np.ndarray:
            weights = self.weights(draws).astype(np.float64)
            own = model.feed(weights, columns, partial(impute, draws)) if differ else columns
            return compute(weights, own)

        width = model.width + differ * inputs.shape[1]
        size = chunk_size(max(width * len(inputs), total_size(model.layers)))
        return np.concatenate([at(draws) for draws in chunks(self.n_draws, size)])

    def evaluate(
        self,
        inputs: np.ndarray,
        missingness: np.ndarray | None = None,
        unknowns: Unknowns | None = None,
        changes: Changes | None = None,
    ) -> Outputs:
        """Map (row, input) inputs to outputs.

        Those with any `missingness` are imputed, and any `unknowns` each for itself. The
        `changes` are added too.
        """
        return _checked(self._by_draws(self._of_fed, inputs, missingness, unknowns, changes))

    def outputs(self, *given: Any) -> np.ndarray:
        """Return what `evaluate` does, as a float64 array."""
        return self.evaluate(*given).exact()

    def sums(self, *given: Any) -> np.ndarray:
        """Map the arguments of `evaluate` to the input layer's (draw, unit, row) sums."""
        return self._by_draws(lambda weights, own: self.model.matrices(weights)[0] @ own, *given)

    @quietly
    def _of_sums(self, sums: np.ndarray, shifts: np.ndarray, n_rows: int, draws: slice) -> Outputs:
        weights, own = self.weights(draws), sums[..., :n_rows] + shifts[..., None].astype(float)
        parts = chunks(len(own), chunk_size(self.model.width * n_rows))
        return _checked(
            np.concatenate([self.model.outputs(weights[s], None, own[s]) for s in parts])
        )

    def shifts(self, inputs: np.ndarray) -> Shifts:
        """Return what takes the place of those of the (copy, input) inputs that differ."""
        differ = (inputs != inputs[0]).any(0)
        cleared = differ.copy()
        for term in self.model.terms:
            cleared[term.feeds or slice(0)] = False  # A place has no 0.

        def compute(weights: np.ndarray, own: np.ndarray) -> np.ndarray:
            own = own[..., differ, :]
            return self.model.matrices(weights)[0][..., differ] @ (own[..., 1:] - own[..., :1])

        sums = self._by_draws(compute, np.vstack([inputs[0] * ~cleared, inputs]))
        return Shifts(cleared, sums.transpose(2, 0, 1))

    def shifted(self, shifts: Shifts, inputs: np.ndarray, *unknown: Any) -> Iterator[Outputs]:
        """Yield what `evaluate` gives for each copy, from the arguments for the first."""
        sums = self.sums(inputs * ~shifts.cleared, *unknown)
        return (self._of_sums(sums, own, len(inputs), np.s_[:]) for own in shifts.sums)

    def mixtures(self, outputs: Outputs, exposure: np.ndarray | None = None) -> list[Mixture]:
        """Return each target's distributions under a numeric likelihood."""
        likelihood = cast(NumericLikelihood, self.model.likelihood)
        own = likelihood.predicting(outputs.exact(), exposure)
        targets = enumerate(likelihood.components(own, self.hyper))
        return [Mixture(parts, own[:, j]) for j, parts in targets]

    def training_mixtures(self, training: TrainingRows, numbers: np.ndarray) -> list[Mixture]:
        """Return the `mixtures` of some training rows."""
        exposure = training.observed.exposure
        own = None if exposure is None else exposure[numbers]
        return self.mixtures(self.evaluate(training.inputs(numbers)), own)

    def summary_of_sums(self, draw: slice, sums: np.ndarray, targets: np.ndarray) -> np.ndarray:
        """Map the (row, unit) sums of the input layer to one draw's (value, row) summary."""
        outputs = self._of_sums(sums.T[None], np.zeros((1, sums.shape[1])), len(sums), draw)
        return self._summary(draw, outputs, targets)

    def _summary(self, draw: slice, outputs: Outputs, targets: np.ndarray) -> np.ndarray:
        hyper = {name: values[draw] for name, values in self.hyper.items()}
        return self.model.likelihood.summary(outputs.exact(), targets.T, hyper)[0][0]
