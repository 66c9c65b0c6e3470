"""The random paths along which the errors of forecasts move.

Each is a stationary first-order autoregression, read at some position and then scaled: against the
logarithm of the horizon, that makes a random walk. A table holds one such path for each draw. A key
chooses which draw gets which, and their sign. So any number of groups needs no state, and a row
gets the same values in any call.
"""

from dataclasses import dataclass
from functools import lru_cache
from typing import Literal, NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy import special

from sksgld._predict.noise import uniforms
from sksgld._table.rows import row_hashes, scramble
from sksgld._utils.arrays import midpoints
from sksgld._utils.saved import Saved

Shape = Literal["noise", "shock", "swing", "offset", "walk", "slope"]
SHARED_SHAPES: tuple[Shape, ...] = ("shock", "swing", "offset", "walk", "slope")
# These are part of the saved format.
_POINTS, _POINTS_A_UNIT = 512, 32  # Over a unit, the correlation falls by the factor e.
_SWING = 0.02  # The share of the training times that is such a unit for a swing.
_FIRST_LAP = 12  # Puts a walk's horizons from 1e-10 to 1,000 on one lap of the table.
_DEGREES = 5


class Places(NamedTuple):
    """Where some rows lie."""

    cells: np.ndarray
    #: How far beyond the training times, as a share of their span. Before them it is negative.
    horizons: np.ndarray
    #: A different hash for each row, where the rows are to be predicted jointly.
    keys: np.ndarray | None


def group_keys(cells: np.ndarray, columns: tuple[int, ...]) -> np.ndarray:
    """Hash what each row has in some columns. Without any, all rows are one group."""
    if not columns:
        return np.zeros(len(cells), np.uint64)
    return row_hashes(cells[:, columns], np.arange(len(cells)))


@lru_cache(maxsize=8)
def scores(n_draws: int) -> np.ndarray:
    """Return evenly spread quantiles of Student's t, since a few backtests leave a scale unsure."""
    return special.stdtrit(_DEGREES, midpoints(n_draws))


@lru_cache(maxsize=4)
def _table(n_draws: int) -> np.ndarray:
    """Return (point, turn, draw) values. At each point they are the `scores`, in some order."""
    salts = scramble(np.arange(1, n_draws + 1, dtype=np.uint64))[None]
    values = special.ndtri(uniforms(np.arange(_POINTS, dtype=np.uint64), salts, None)[:, 0])
    kept = np.exp(-1 / _POINTS_A_UNIT)
    for point in range(1, _POINTS):
        values[point] = kept * values[point - 1] + np.sqrt(1 - kept**2) * values[point]
    values = scores(n_draws)[values.argsort().argsort()].astype(np.float32)
    return sliding_window_view(np.tile(values, 2), n_draws, axis=1)


def shuffled_scores(salt: int, n_draws: int) -> np.ndarray:
    """Return the `scores` in an order that goes with the `salt`."""
    return _table(n_draws)[salt % _POINTS, salt % n_draws]


@dataclass(frozen=True)
class Path(Saved):
    """One part of the drift. Rows share it if they agree in the `columns`.

    Noise is a row's own, and a shock lasts for one time. A swing dies away, and an offset stays.
    The variance of a walk grows with the horizon, and that of a slope with its square.
    """

    shape: Shape
    columns: tuple[int, ...]

    def sizes(self, horizons: np.ndarray) -> np.ndarray:
        """Return its scale at each horizon."""
        if self.shape == "swing":
            return np.sqrt(-np.expm1(-2 * np.abs(horizons) / _SWING))
        return np.abs(horizons) ** {"walk": 0.5, "slope": 1}.get(self.shape, 0)

    def sample(self, places: Places, salt: int, n_draws: int, scale: float = 1) -> np.ndarray:
        """Return (row, draw) values. Paths with another `salt` are independent."""
        horizons, positions = places.horizons, np.zeros(len(places.cells))
        keys = group_keys(places.cells, self.columns)
        if self.shape == "noise":
            keys = keys + places.keys
        elif self.shape == "shock":
            keys = keys + scramble(horizons.view(np.uint64))
        elif self.shape in ("walk", "swing"):
            far = np.abs(horizons)
            positions = far / _SWING if self.shape == "swing" else np.log(far) / 2 + _FIRST_LAP
        laps, points = np.divmod((positions * _POINTS_A_UNIT).astype(np.int64), _POINTS)
        stretches = (2 * laps + (horizons < 0)).view(np.uint64)
        bits = scramble(scramble(scramble(keys) + stretches) + np.uint64(salt + 1)) >> np.uint64(1)
        bits = bits.view(np.int64)
        if self.shape not in ("walk", "swing"):
            points = (bits >> 40) % _POINTS
        factors = (scale * self.sizes(horizons) * (2 * (bits % 2) - 1)).astype(np.float32)
        return _table(n_draws)[points, (bits >> 1) % n_draws] * factors[:, None]
