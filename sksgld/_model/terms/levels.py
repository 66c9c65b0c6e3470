"""Inputs that are sampled: for each level of a category, a few standard normal numbers.

The first layer's weights on them carry the column's scale. So the levels shrink together, and a
level with few rows moves freely, as it would not under a scale that is drawn given the levels.
"""

from collections import Counter
from dataclasses import dataclass
from typing import Self, cast

import numpy as np

from sksgld._model.batches import TrainingData
from sksgld._model.likelihoods.base import Likelihood
from sksgld._model.priors import PER_COLUMN, OwnPrecisions, Precisions
from sksgld._model.sums import sums_by_index
from sksgld._model.terms.base import Binding, Floor, Pass, Request, Term, Weights
from sksgld._model.terms.intercepts import standing_out
from sksgld._table.inputs import Tier, factors_of
from sksgld._table.training_rows import TrainingRows
from sksgld._utils.blocks import Shapes
from sksgld._utils.forks import cached_property
from sksgld._utils.late import Array, Tensor, libraries_of, torch

#: The scale of the Cauchy prior on a level's intercept, in y's standard deviations. So small a one
#: leaves ordinary levels to their embeddings.
_INTERCEPT_SCALE = 0.01


@dataclass(frozen=True, eq=False, kw_only=True)
class Embeddings(Term):
    """The last inputs before the constant hold places, at which each looks up its own numbers.

    An input has one number for each level, and a spare one.

    Normal numbers shrink all levels alike, so one level that lies far from the rest, such as a
    holiday, would be taken for wide noise. Its intercept lets it stand out.
    """

    name, kernel = "embeddings", True

    #: Of each column: its inputs, and its levels.
    columns: tuple[tuple[int, int], ...]
    #: The last so many `columns` hold intercepts, whose prior is Cauchy's of this scale.
    n_heavy_tailed: int = 0
    intercept_scale: float = _INTERCEPT_SCALE
    #: Of each input, if any is a slope: its `factors_of`.
    factors: tuple[int, ...] = ()

    @classmethod
    def of(cls, request: Request) -> Self | None:
        widths = Counter((item.group, item.n_levels) for item in request.inputs if item.n_levels)
        columns = tuple((width, n_levels) for (_, n_levels), width in widths.items())
        heavy_tailed = {item.group for item in request.inputs if item.tier == Tier.INTERCEPT}
        if not columns:
            return None
        factors = tuple(factors_of(request.inputs)[-sum(widths.values()) :])
        return cls(
            columns=columns, n_heavy_tailed=len(heavy_tailed), factors=factors * (min(factors) < -1)
        )

    @cached_property
    def n_places(self) -> np.ndarray:
        """The numbers of each input."""
        widths, n_levels = np.array(self.columns).T
        return (n_levels + 1).repeat(widths)

    @property
    def starts(self) -> np.ndarray:
        """Where each input's numbers begin."""
        return self.n_places.cumsum() - self.n_places

    @property
    def size(self) -> int:
        """How many numbers there are."""
        return int(self.n_places.sum())

    @property
    def shapes(self) -> Shapes:
        """All in one row, so that many columns cost a step no more operations than one."""
        return [(1, self.size)]

    @property
    def intercepts(self) -> slice:
        """Which numbers are intercepts."""
        own = self.columns[len(self.columns) - self.n_heavy_tailed :]
        return slice(self.size - sum(width * (count + 1) for width, count in own), self.size)

    @property
    def rotatable(self) -> bool:
        """An intercept's precision is huge and keeps changing. Mixed in, it heats the others."""
        return not self.n_heavy_tailed

    @property
    def feeds(self) -> slice:
        return slice(-1 - len(self.n_places), -1)

    def start(self, places: list[int], training: TrainingRows, y: Likelihood) -> dict[int, float]:
        starts = places[0] + self.starts
        found = standing_out(training, y, self.feeds) if self.n_heavy_tailed else {}
        return {starts[own] + level: value for (own, level), value in found.items()}

    def precisions(self) -> list[Precisions]:
        """Return those that give the intercepts their heavy tails."""
        own = 0, self.intercepts, PER_COLUMN, 0.5, self.intercept_scale**2
        return [OwnPrecisions("intercept_precision", *own)] if self.n_heavy_tailed else []

    def floor(self, data: TrainingData, batch_size: int, like: Tensor) -> Floor:
        columns = zip(
            np.asarray(data.table)[: data.n_rows].T[: data.n_inputs][self.feeds],
            self.n_places,
            strict=True,
        )
        counts = [np.bincount(places.astype(np.intp), minlength=n) for places, n in columns]
        return _LevelFloor(self.n_places, np.concatenate(counts) / data.n_rows, batch_size, like)

    def evaluate(self, weights: Weights, read: Array) -> Array:
        xp, _ = libraries_of(read)
        places = xp.asarray(read[self.feeds], dtype=xp.int64, device=read.device)
        found = weights[0][:, 0, places + xp.asarray(self.starts[:, None], device=read.device)]
        return found * read[list(self.factors)] if self.factors else found

    def bind(self, binding: Binding) -> Pass:
        return _LookUp(self, binding)

    def center_spares(self, numbers: np.ndarray) -> None:
        """Give each input's spare the mean of its known levels, in (draw, number) `numbers`."""
        for start, end in zip(self.starts, self.starts + self.n_places - 1, strict=True):
            numbers[:, end] = numbers[:, start:end].mean(1)

    def population(self, numbers: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return each draw's a and B, where a + B @ (unit noise) + the spares is a new level.

        It gets the mean and covariance that the known levels have, with the prior as one more.
        Where the data pin the levels down, those stay away from the prior's own for a long time:
        to get there, the levels and the weights on them would have to move as one.
        """
        shape, first = (len(numbers), len(self.n_places)), 0
        offsets, roots = np.empty(shape), np.zeros((*shape, shape[1]))
        for left, (width, count) in zip(range(len(self.columns), 0, -1), self.columns, strict=True):
            prior = np.eye(width) * (self.intercept_scale**2 if left <= self.n_heavy_tailed else 1)
            table, numbers = np.hsplit(numbers, [width * (count + 1)])
            table, own = table.reshape(-1, width, count + 1), slice(first, first := first + width)
            means = table[..., :-1].mean(2, dtype=np.float64)
            known, offsets[:, own] = table[..., :-1] - means[..., None], means - table[..., -1]
            roots[:, own, own] = np.linalg.cholesky((known @ known.mT + prior) / count)
        return offsets, roots


class _LookUp:
    def __init__(self, term: Embeddings, binding: Binding) -> None:
        self._gradient, self._feeds = binding.gradients[0][:, 0], term.feeds
        self._numbers, self._fed = (
            tensor.unflatten(0, (-1, len(self._gradient)))
            for tensor in (
                binding.weights[0].expand(-1, len(term.starts), -1),
                cast(Tensor, binding.fed),
            )
        )
        device = self._gradient.device
        self._starts = torch.as_tensor(term.starts[:, None], device=device)
        self._factors = torch.tensor(term.factors, device=device) if term.factors else None

    def forward(self, read: Tensor) -> Tensor:
        self._index = read[..., self._feeds, :].long().add_(self._starts)
        torch.gather(self._numbers, 3, self._index.expand_as(self._fed), out=self._fed)
        if self._factors is not None:
            self._sizes = read[..., self._factors, :]
            self._fed.mul_(self._sizes)
        return self._fed

    def backward(self, gradient: Tensor) -> None:
        if self._factors is not None:
            gradient.mul_(self._sizes)  # In place, since the floor goes by the numbers' gradients.
        count = self._gradient.shape[1]
        self._gradient.copy_(sums_by_index(gradient.flatten(1), self._index.flatten(-2), count))


class _LevelFloor:
    """Shortens the steps of the numbers that only small `shares` of the rows use.

    A rare level is in few batches. In all the others only the prior acts on it, so at a full step
    it would drift back to the prior before its next row came. Two terms are added to its floor:

    - the squared gradient to expect of its rows, averaged over all levels, because a running mean
      of its own would be near zero most of the time;
    - the mean number of steps from one batch that holds it to the next, less one.
    """

    def __init__(
        self, n_places: np.ndarray, shares: np.ndarray, batch_size: int, like: Tensor
    ) -> None:
        visits = np.where(shares > 0, batch_size * shares, 1).clip(max=1)
        self._shares, self._waits = like.new_tensor(shares), like.new_tensor(1 / visits - 1)
        self._n_places = torch.as_tensor(n_places, device=like.device)
        self._squares = like.new_zeros(len(like), len(n_places))
        self.hyper = {"squared_input_gradients": self._squares}  # They go where the weights go.

    def observe(self, squares: Tensor) -> None:
        self._squares.copy_(squares).nan_to_num_(0, 0)  # A rejected proposal may overflow.

    def add_to(self, floor: Weights) -> None:
        pooled = self._squares.repeat_interleave(self._n_places, 1, output_size=len(self._shares))
        floor[0][:, 0].addcmul_(pooled, self._shares).add_(self._waits)
