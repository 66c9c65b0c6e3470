"""Inputs made from the ranks of a numeric column, and which columns get them."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import special

from sksgld._utils.saved import Saved
from sksgld._utils.tuning import Tuning

_LINK_ORDERS = np.arange(1, 4)[:, None]  # The harmonics that show a slope, a hump and a wave.
_LEAST_SCORE_SCALE = 0.5  # Or a column that is nearly always 0 would get outliers for scores.
_KNOTS = 33  # Of the piecewise linear map from a value to its rank.


@dataclass(frozen=True, eq=False)
class Harmonics(Saved):
    """√(2/k) cos(πkr) for k up to `count`, of the rank r of the scaled input numbered `input`."""

    input: int
    knots: np.ndarray
    count: int

    def ranks(self, scaled: np.ndarray) -> np.ndarray:
        """Return r for (row, input) scaled inputs."""
        return np.interp(scaled[:, self.input], self.knots[0], self.knots[1])


@dataclass(frozen=True, eq=False)
class NormalScores(Saved):
    """The standardised normal quantile at the rank of the scaled input numbered `input`."""

    input: int
    knots: np.ndarray

    def __call__(self, scaled: np.ndarray) -> np.ndarray:
        return np.interp(scaled[:, self.input], self.knots[0], self.knots[1])


def _knots(values: np.ndarray, images: np.ndarray, count: int) -> np.ndarray:
    """Return a (2, knot) table of an increasing map, at about `count` even steps of the images."""
    if len(values) <= 2 * count:
        return np.stack([values, images])
    kept = np.unique(np.searchsorted(images, np.linspace(images[0], images[-1], count)))
    return np.stack([values[kept], images[kept]])


class RankedColumn(NamedTuple):
    """What the scaled input numbered `input` could be given, and how much it needs that."""

    input: int
    #: The knots of its `Harmonics` and of its `NormalScores`.
    rank_knots: np.ndarray
    score_knots: np.ndarray
    #: The share of its normal scores' variance that no straight line in its values explains.
    bend: float
    #: The strongest correlation of y with one of its first harmonics, in standard errors.
    link: float


def rank_column(
    number: int, values: np.ndarray, y_scores: np.ndarray, tuning: Tuning
) -> RankedColumn | None:
    """Describe a column, unless it has only two values, between which nothing can bend."""
    present = ~np.isnan(values)
    distinct, places, counts = np.unique(values[present], return_inverse=True, return_counts=True)
    if len(distinct) <= 2:
        return None
    shares = counts / len(places)
    ranks = np.cumsum(shares) - shares / 2
    position = (distinct - distinct[0]) / np.ptp(distinct)
    softened = ranks + tuning.rank_position_share * (position - ranks)
    shapes = np.vstack([position, special.ndtri(ranks), np.cos(np.pi * _LINK_ORDERS * ranks)])
    shapes -= (shapes @ shares)[:, None]
    sizes = np.sqrt(shapes**2 @ shares).clip(np.finfo(float).eps)
    line, scores, *waves = shapes / sizes[:, None]
    sums = np.array([np.bincount(places, y) / (y.std() or 1) for y in y_scores[present].T])
    return RankedColumn(
        number,
        _knots(distinct, softened, _KNOTS),
        _knots(distinct, shapes[1] / max(sizes[1], _LEAST_SCORE_SCALE), _KNOTS),
        bend=1 - (line * scores @ shares) ** 2,
        link=np.abs(waves @ sums.T).max() / np.sqrt(len(places)),
    )


def _chance(n_columns: int) -> float:
    """Return the link that one of so many useless columns passes in one table of 20.

    That is for one target or class. With several, each is another such chance.
    """
    return -special.ndtri(0.025 / (len(_LINK_ORDERS) * n_columns))


def choose_harmonics(
    columns: Sequence[RankedColumn], room: int, tuning: Tuning
) -> tuple[Harmonics, ...]:
    """Share the room out evenly: in a wide table, among the columns most clearly linked to y."""
    if room < tuning.min_harmonics * len(columns):
        chance = _chance(len(columns))
        linked = [column for column in columns if column.link > chance]
        columns = sorted(linked, key=lambda column: -column.link)[: room // tuning.min_harmonics]
    count = min(room // max(len(columns), 1), tuning.max_harmonics)
    return tuple(
        Harmonics(column.input, column.rank_knots, min(count, column.rank_knots.shape[1] - 2))
        for column in columns
        if column.rank_knots.shape[1] > 2
    )


def choose_scores(
    columns: Sequence[RankedColumn], room: int, tuning: Tuning
) -> tuple[NormalScores, ...]:
    """Give them where they differ from the values: first where there is a link, and then most."""
    bent = [column for column in columns if column.bend > tuning.score_bend]
    chance = _chance(max(len(columns), 1))
    bent.sort(key=lambda column: (column.link <= chance, -column.bend))
    return tuple(NormalScores(column.input, column.score_knots) for column in bent[:room])
