"""The predictive distribution that users hold."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import psutil
from numpy.typing import ArrayLike
from sklearn.base import TransformerMixin
from sklearn.utils import check_random_state

from sksgld._predict.follow_up import warn_of_means, warn_of_times
from sksgld._predict.marginal import Marginal
from sksgld._predict.mixture import Mixture
from sksgld._predict.noise import uniforms
from sksgld._predict.sources import Normals, Source, TransformedSource
from sksgld._table.rows import told_apart
from sksgld._table.targets.censoring import read_ranges, refuse_censored
from sksgld._table.targets.labels import as_floats, is_censored
from sksgld._utils.arrays import chunk_size, chunks, midpoints, quietly
from sksgld._utils.checks import check_count, check_fraction
from sksgld._utils.threads import for_each
from sksgld._utils.warn import warn

_AtValues = Callable[[Marginal, np.ndarray], np.ndarray]
_MAX_SAMPLES = 10**7
_MANY_ROWS = 128  # So many take longer to predict than a few draws take to copy.


@dataclass(frozen=True, repr=False, eq=False)
class PredictiveDistribution:
    """The distribution of y for each row: the exact mixture over posterior draws.

    `predict_dist` returns it; it is not constructed directly. Index it like an array to select
    rows. It holds the rows and the draws, and computes in chunks whenever it is asked. For
    multi-output regression every result has a trailing target axis, and all but `sample` describe
    each target on its own. Out of fold, every result is NaN for a row that no fold tested.
    """

    _sources: tuple[Source, ...]
    #: For each row, the number of its source and its number there; -1 if it has none.
    _index: np.ndarray
    _target_shape: tuple[int, ...]

    def __len__(self) -> int:
        return len(self._index)

    def __getitem__(self, rows: Any) -> "PredictiveDistribution":
        chosen = np.atleast_1d(np.arange(len(self))[rows])
        return replace(self, _index=self._index[chosen])

    def __repr__(self) -> str:
        targets = f", {self._target_shape[0]} targets" if self._target_shape else ""
        return f"PredictiveDistribution({len(self)} rows{targets})"

    def mean(self) -> np.ndarray:
        """Return the mean, of shape (n_samples,)."""
        if any(source.follow_up < np.inf for source in self._sources):
            return self._moments()[0]  # Its warning goes by the variance too.
        means = self._map(1, lambda part, _: part.mean()[:, None])[:, 0]
        self._warn_of_infinity(means, "mean")
        return means

    def std(self) -> np.ndarray:
        """Return the standard deviation, noise included, of shape (n_samples,)."""
        _, epistemic, aleatoric = self._moments()
        return np.sqrt(epistemic + aleatoric)

    def cdf(self, y: ArrayLike) -> np.ndarray:
        """Return P(Y ≤ y), for one y or one for each row."""
        return self._tail(y, lambda part, values: part.cdf(values), "cdf")

    def sf(self, y: ArrayLike) -> np.ndarray:
        """Return P(Y > y), the survival function, for one y or one for each row."""
        return self._tail(y, lambda part, values: part.sf(values), "sf")

    def logpdf(self, y: ArrayLike) -> np.ndarray:
        """Return the log density, at one y or one for each row.

        Where y has a probability of its own, as a count or a pile of zeros has, it is the logarithm
        of that probability. So it is for the range of a row that is censored.
        """
        return self._observed(
            y,
            lambda part, values: part.logpdf(values),
            lambda part, ranges: np.log(part.range_levels(ranges)[1]),
        )

    def crps(self, y: ArrayLike) -> np.ndarray:
        """Return the continuous ranked probability score of each row; lower is better."""
        refuse_censored(y, "The CRPS")
        scores = self._at(y, lambda part, values: part.crps(values))
        self._warn_of_infinity(scores, "CRPS")
        return scores

    def ppf(self, q: ArrayLike) -> np.ndarray:
        """Return quantiles: of shape (n_samples,) for one level, (n_samples, n_levels) for more."""
        levels = np.asarray(q, dtype=np.float64)
        if levels.ndim > 1 or not levels.size or not ((levels >= 0) & (levels <= 1)).all():
            raise ValueError(f"q must be a level between 0 and 1, or a list of them; got {q!r}.")
        quantiles = self._map(levels.size, lambda part, _: part.ppf(levels.ravel()))
        return quantiles if levels.ndim else quantiles[:, 0]

    def interval(self, coverage: float = 0.9) -> np.ndarray:
        """Return the central interval of probability `coverage`, of shape (n_samples, 2).

        An end that has a probability of its own belongs to it, so it may hold more than that.
        """
        check_fraction("coverage", coverage)
        return self.ppf([(1 - coverage) / 2, (1 + coverage) / 2])

    def sample(self, n: int = 1, random_state: Any = None) -> np.ndarray:
        """Return `n` joint samples of y, of shape (n_samples, n), as `sample_y` does."""
        return self._sample(n, random_state, include_noise=True)

    def _interval_of_means(self, coverage: float) -> np.ndarray:
        """Return the central interval of the draws' means."""
        levels = [(1 - coverage) / 2, (1 + coverage) / 2]

        def ends(part: Marginal, _: None) -> np.ndarray:
            return np.quantile(part.component_means(), levels, axis=1, method="hazen").T

        return self._map(2, ends)

    def _pit(self, y: ArrayLike, random_state: Any) -> np.ndarray:
        """Return `cdf`, less a uniform share of any probability that y or its range has."""
        levels = self._observed(
            y,
            lambda part, values: part.cdf(values),
            lambda part, ranges: np.add(*part.range_levels(ranges)),
        )
        masses = self._observed(
            y,
            lambda part, values: part.mass(values),
            lambda part, ranges: part.range_levels(ranges)[1],
        )
        # A stream of its own: data made with the same seed would otherwise depend on these numbers.
        rng = np.random.default_rng([check_random_state(random_state).randint(2**31), 1])
        return np.maximum(levels - masses * rng.random(levels.shape), 0)

    def _draw_sf(self, times: np.ndarray, count: int) -> np.ndarray:
        """Return the (row, time, draw) survival functions of `count` draws, jointly over rows.

        One more, the last, is the mean of all draws.
        """

        def curves(part: Marginal, zeros: np.ndarray) -> np.ndarray:
            if not isinstance(part, Mixture):
                raise TypeError("Survival curves need a model of y itself, with no transformer.")
            draws = (midpoints(count) * part.parts.n_draws).astype(np.intp)
            found = (part.draw_sf(zeros + t) for t in times)
            return np.hstack([np.c_[own[:, draws], own.mean(1)] for own in found])

        if times.ndim != 1 or not len(times) or not np.isfinite(times).all():
            raise ValueError(f"times must be a list of finite numbers; got {times!r}.")
        warn_of_times(self._follow_up.min(), times)
        found = self._map(
            len(times) * (count + 1),
            curves,
            lambda _, rows: np.zeros((len(rows), 1, 1)),
            joint=True,
        )
        return found.reshape(len(self), len(times), -1)

    def _sample(self, n: int, random_state: Any, *, include_noise: bool) -> np.ndarray:
        check_count("The number of samples", n)
        size, room = 8 * n * len(self) * self._n_targets, psutil.virtual_memory().total / 2
        if n > _MAX_SAMPLES or size > room:
            raise ValueError(
                f"{n:,} samples of {len(self):,} row(s) take {size / 1e9:.3g} GB. The limits are "
                f"{_MAX_SAMPLES:,} samples, and half the memory, {room / 1e9:.3g} GB. Ask for "
                "fewer samples or rows at a time; predict_dist and predict_total need none."
            )
        rng = check_random_state(random_state)
        dist, picks = self, rng.random_sample(n)
        if len(self._sources) == 1 and len(self) >= _MANY_ROWS:
            source, picks = self._sources[0].narrowed(picks)
            dist = replace(self, _sources=(source,))
        return dist._sample_at(picks, rng if include_noise else None)

    def _sample_at(self, picks: np.ndarray, rng: np.random.RandomState | None) -> np.ndarray:
        """Sample from the draws at the shares `picks`. With no `rng`, there is no noise."""

        def function(part: Marginal, _: None) -> np.ndarray:
            means = part.component_means()
            return means[:, (picks * means.shape[1]).astype(np.intp)]

        if rng is None:
            return self._map(len(picks), function, joint=True)
        salts = rng.randint(2**64, size=(self._n_targets, len(picks)), dtype=np.uint64)
        keys = np.zeros(len(self), dtype=np.uint64)
        for source, rows in self._members():
            keys[rows] = source.keys[self._index[rows, 1]]
        keys = told_apart(keys)  # A row may have been selected twice.
        return self._map(
            len(picks),
            lambda part, own: part.sample(picks, own),
            lambda source, rows: uniforms(keys[rows], salts, source.correlation),
            joint=True,
        )

    def _members(self) -> Iterator[tuple[Source, np.ndarray]]:
        """Yield each source, with the numbers of the rows that come from it."""
        for number, source in enumerate(self._sources):
            yield source, np.flatnonzero(self._index[:, 0] == number)

    @property
    def _predicted(self) -> np.ndarray:
        return self._index[:, 0] >= 0

    @property
    def _follow_up(self) -> np.ndarray:
        """That of each row's source."""
        return np.array([*(source.follow_up for source in self._sources), np.inf])[
            self._index[:, 0]
        ]

    @property
    def _n_targets(self) -> int:
        return int(np.prod(self._target_shape))

    def _moments(self) -> list[np.ndarray]:
        """Return the mean, the epistemic variance and the noise variance."""
        moments = self._map(3, lambda part, _: np.stack(part.moments(), axis=-1))
        self._warn_of_infinity(moments, "variance")
        if any(source.follow_up < np.inf for source in self._sources):
            warn_of_means(self._follow_up, moments[:, 0], moments[:, 1:].sum(1))
        return [moments[:, column].copy() for column in range(3)]

    def _warn_of_infinity(self, values: np.ndarray, what: str) -> None:
        if count := np.isinf(values).any(axis=tuple(range(1, values.ndim))).sum():
            warn(
                f"Through the target's transformer, {count} of {len(self)} rows have an infinite "
                f"{what}, or one too large to integrate: their predictions reach far beyond the "
                "data, or past the transformer's range. Use the quantiles of predict_dist, or fit "
                "y as it is.",
                RuntimeWarning,
            )

    def _tail(self, y: Any, compute: _AtValues, name: str) -> np.ndarray:
        refuse_censored(y, name)
        levels = self._at(y, compute)
        if not self._target_shape:
            warn_of_times(self._follow_up, as_floats("y", y).ravel())
        return levels

    def _observed(self, y: Any, at_values: _AtValues, at_ranges: _AtValues) -> np.ndarray:
        """Compute one thing for rows whose y is exact, and another for those that are censored."""
        if not is_censored(y):
            return self._at(y, at_values)
        if len(ranges := read_ranges(y)) != len(self) or self._target_shape:
            raise ValueError(
                f"A censored y is one target, for {len(self)} rows; got {len(y)} rows."
            )
        found, exact = np.empty(len(self)), np.equal(*ranges.T)
        found[exact], others = self[exact]._at(ranges[exact, 0], at_values), ranges[~exact, None]
        found[~exact] = self[~exact]._map(1, at_ranges, lambda _, rows: others[rows])[:, 0]
        return found

    def _at(self, y: ArrayLike, compute: _AtValues) -> np.ndarray:
        values, shape = as_floats("y", y), (len(self), *self._target_shape)
        if values.shape not in [(), shape, self._target_shape, (*shape, 1)]:
            raise ValueError(
                f"y must be a number or have the shape {shape}; got {values.shape}. To ask all "
                "rows about several values, make one call for each value."
            )
        if not np.isfinite(values).all():
            raise ValueError("y contains NaN or infinity.")
        values = np.broadcast_to(values[..., 0] if values.ndim > len(shape) else values, shape)
        values = values.reshape(len(self), self._n_targets, 1)
        return self._map(1, compute, lambda _, rows: values[rows])[:, 0]

    def _map(
        self,
        size: int,
        compute: Callable[[Marginal, Any], np.ndarray],
        given: Callable[[Source, np.ndarray], np.ndarray] | None = None,
        *,
        joint: bool = False,
    ) -> np.ndarray:
        """Collect each target's (row, size) results, as (row, size[, target]).

        `given` maps a chunk's source and row numbers to (row, target, ...) arguments for `compute`.
        """
        result = np.full((len(self), size, self._n_targets), np.nan)

        @quietly
        def fill(source: Source, rows: np.ndarray) -> None:
            arguments = given(source, rows) if given else None
            for j, target in enumerate(source.chunk(self._index[rows, 1], joint=joint)):
                result[rows, :, j] = compute(target, None if arguments is None else arguments[:, j])

        for source, members in self._members():
            n_rows = min(source.chunk_rows, chunk_size(size))
            parts = [members[part] for part in chunks(len(members), n_rows)]
            for_each(partial(fill, source), parts, len(parts) if source.threaded else 1)
        return result.reshape(len(self), size, *self._target_shape)


def from_source(
    source: Source, n_rows: int, target_shape: tuple[int, ...]
) -> PredictiveDistribution:
    """Return the distribution of all rows of a source."""
    index = np.column_stack([np.zeros(n_rows, dtype=np.intp), np.arange(n_rows)])
    return PredictiveDistribution((source,), index, target_shape)


def from_normals(loc: ArrayLike, scale: ArrayLike) -> PredictiveDistribution:
    """Return the mixture of (draw, row[, target]) normal components."""
    means, stds = np.broadcast_arrays(np.asarray(loc, float), np.asarray(scale, float))
    if not (np.isfinite(means).all() and np.isfinite(stds).all() and (stds >= 0).all()):
        raise ValueError("Predicted means must be finite, and standard deviations at least 0.")
    # A Gaussian process reports a standard deviation of exactly 0 at its training rows.
    stds = np.maximum(stds, np.maximum(np.spacing(np.abs(means)), 1e-100))
    arrays = [a.reshape(*a.shape[:2], -1).T for a in (means, stds)]
    return from_source(Normals(arrays[0], arrays[1]), means.shape[1], means.shape[2:])


def from_mean_and_std(mean: ArrayLike, std: ArrayLike) -> PredictiveDistribution:
    """Return one normal for each row and target. A single column counts as a single target."""
    means, stds = (a[:, 0] if a.shape[1:] == (1,) else a for a in map(np.asarray, (mean, std)))
    if means.ndim not in (1, 2) or stds.shape not in [(), means.shape]:
        raise ValueError(
            "The means must have the shape (n_samples[, n_targets]), and the standard deviations "
            f"the same; got {np.shape(mean)} and {np.shape(std)}."
        )
    return from_normals(means[None], stds[None])


def transform_back(
    dist: PredictiveDistribution, transformer: TransformerMixin
) -> PredictiveDistribution:
    """Return the distribution of y, given `dist` of `transformer.transform(y)`."""
    sources = tuple(TransformedSource(source, transformer) for source in dist._sources)
    return replace(dist, _sources=sources)


def gather(dists: Sequence[PredictiveDistribution], places: np.ndarray) -> PredictiveDistribution:
    """Join distributions, and take their rows at `places`. At -1 there is no prediction."""
    offsets = np.cumsum([0] + [len(dist._sources) for dist in dists[:-1]])
    index = [dist._index + np.array([n, 0]) for dist, n in zip(dists, offsets, strict=True)]
    sources = tuple(source for dist in dists for source in dist._sources)
    chosen = np.vstack([*index, [-1, -1]])[places]
    return PredictiveDistribution(sources, chosen, dists[0]._target_shape)
