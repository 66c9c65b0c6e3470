"""What is added to f in rows that lie beyond the training times, or in a long gap among them."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from sksgld._predict.ensemble import Ensemble
from sksgld._predict.paths import Path, Places, group_keys, shuffled_scores
from sksgld._table.encoding import TableEncoder
from sksgld._table.inputs import PLAIN, Tier
from sksgld._utils.arrays import places_in
from sksgld._utils.saved import Saved

_MAX_HORIZON = 100  # A mistyped year must not overflow.
_GAP_SHARE, _GAP_STEPS = 0.05, 3  # A long gap is over this share of the span, and so many steps.
_GAP_SCALE = 0.5  # The backtest's errors are of forecasts, but in a gap the trend is known.


@dataclass(frozen=True)
class Span(Saved):
    """The training times, in the cells of that `column`. A horizon is a share of their `length`."""

    column: int
    first: float
    last: float
    #: The usual horizon from one time to the next.
    step: float
    #: The times on either side of each long gap.
    gaps: tuple[tuple[float, float], ...]

    @classmethod
    def of(cls, column: int, times: np.ndarray) -> Self:
        """Describe distinct, sorted times."""
        step = np.median(np.diff(times)) / np.ptp(times) if len(times) > 1 else 1
        long = np.diff(times) > max(_GAP_SHARE, _GAP_STEPS * step) * np.ptp(times)
        gaps = zip(times[:-1][long].tolist(), times[1:][long].tolist(), strict=True)
        return cls(column, float(times[0]), float(times[-1]), float(step), tuple(gaps))

    @property
    def length(self) -> float:
        """From the first to the last, if they differ."""
        return self.last - self.first or 1

    def horizons(self, times: np.ndarray) -> np.ndarray:
        """Return how far each time lies beyond them, and 0 for a blank.

        In a gap it is negative, as before them, and as far as a walk must go to vary as much as
        one that is tied at both ends.
        """
        beyond = times - times.clip(self.first, self.last)
        for start, end in self.gaps:
            inside = times.clip(start, end)
            beyond -= (inside - start) / (end - start) * (end - inside)
        beyond = np.nan_to_num(beyond)
        most = _MAX_HORIZON if self.last > self.first else 1
        return beyond.clip(-most * self.length, most * self.length) / self.length


@dataclass(frozen=True)
class Trend(Saved):
    """Past its `last` value, the input that is the time itself goes on at a `share` of its pace."""

    inputs: tuple[int, ...]
    last: tuple[float, ...]
    share: float

    @classmethod
    def of(cls, encoder: TableEncoder, last_row: np.ndarray, column: int, share: float) -> Self:
        """Find that input, if the column has one, and its value in the cells of the last row."""
        own = [
            n
            for n, i in enumerate(encoder.describe())
            if i.column == column and i.group == PLAIN and i.tier == Tier.PLAIN
        ]
        return cls(tuple(own), tuple(encoder.inputs(last_row)[0, own].tolist()), share)

    def damp(self, inputs: np.ndarray) -> None:
        """Change (row, input) inputs in place."""
        inputs[:, self.inputs] -= (1 - self.share) * (inputs[:, self.inputs] - self.last).clip(0)


@dataclass(frozen=True, eq=False, kw_only=True)
class Anchors(Saved):
    """Ties a forecast to the latest level of its series: f becomes `kept` f + an offset.

    Both are known at two `horizons`, and go from the one to the other with the logarithm.
    """

    #: The columns that tell series apart, and the sorted hashes of those that are known.
    columns: tuple[int, ...]
    keys: np.ndarray
    horizons: np.ndarray
    #: (horizon, series, target). The last series stands for all that are not known.
    kept: np.ndarray
    offsets: np.ndarray
    #: Of each series: how much it changes from time to time, relative to the others.
    units: np.ndarray

    def numbers(self, cells: np.ndarray) -> np.ndarray:
        """Return each row's series."""
        return places_in(self.keys, group_keys(cells, self.columns))

    def at(self, numbers: np.ndarray, horizons: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return (row, target) shares of f, and offsets. Earlier rows get none."""
        far = np.interp(np.log(np.abs(horizons)), np.log(self.horizons), [0, 1])
        shares = (np.array([1 - far, far]) * (horizons > 0))[..., None]
        kept = 1 - (shares * (1 - self.kept[:, numbers])).sum(0)
        return kept, (shares * self.offsets[:, numbers]).sum(0)


@dataclass(frozen=True, eq=False, kw_only=True)
class Drift(Saved):
    """A correction of the mean, and random paths around that."""

    span: Span
    trend: Trend
    anchors: Anchors
    paths: tuple[Path, ...]
    #: (target, path)
    variances: np.ndarray
    #: Keeps the chance errors of the paths from being the same in every model.
    seed: int
    #: What a forecast is to warn of, if the drift could not be measured.
    caution: str

    @property
    def columns(self) -> set[int]:
        """Those on which it depends."""
        return {self.span.column, *self.anchors.columns}.union(*(p.columns for p in self.paths))

    def _noise(self, target: int, places: Places, n_draws: int) -> np.ndarray:
        """Return the (row, draw) sum of the paths. Without keys, each row is right only alone."""
        variances, first = self.variances[target], self.seed + target * len(self.paths)
        if places.keys is None:
            total = variances @ [path.sizes(places.horizons) ** 2 for path in self.paths]
            return np.sqrt(total, dtype=np.float32)[:, None] * shuffled_scores(first, n_draws)
        found = np.zeros((len(places.cells), n_draws), np.float32)
        for salt, (path, variance) in enumerate(zip(self.paths, variances, strict=True), first):
            found += path.sample(places, salt, n_draws, float(np.sqrt(variance)))
        return found

    def added(self, f: np.ndarray, places: Places, ensemble: Ensemble) -> np.ndarray:
        """Return the (draw, target, row) f of an ensemble with its drift."""
        series, count = self.anchors.numbers(places.cells), ensemble.whole.n_draws
        kept, offsets = (a.T.astype(f.dtype) for a in self.anchors.at(series, places.horizons))
        noises = [self._noise(j, places, count).T[ensemble.numbers] for j in range(len(offsets))]
        times = places.cells[:, self.span.column]
        scales = np.where((times > self.span.first) & (times < self.span.last), _GAP_SCALE, 1)
        units = (scales * self.anchors.units[series]).astype(f.dtype)
        return f * kept + offsets + np.stack(noises, axis=1) * units
