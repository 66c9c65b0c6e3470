"""Inputs made from the ranks of a numeric column, and which columns get them."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import special

from sksgld._utils.saved import Saved
from sksgld._utils.tuning import Tuning

_LINK_ORDERS = np.arange(1, 4)[:, None]  # The cosines that show a slope, a hump and a wave.
_LEAST_SCORE_SCALE = 0.5  # Or a column that is nearly always 0 would get outliers for scores.
_KNOTS = 33  # Of the piecewise linear map from a value to its rank.
_RAMPS, _RAMP_HEIGHT = 8, 0.5  # More or higher ones make a straight line harder to learn.


@dataclass(frozen=True, eq=False)
class Ranking(Saved):
    """An increasing function of the scaled input numbered `input`, linear between its `knots`."""

    input: int
    knots: np.ndarray

    def __call__(self, scaled: np.ndarray) -> np.ndarray:
        """Map (row, input) scaled inputs to a value for each row."""
        return np.interp(scaled[:, self.input], self.knots[0], self.knots[1])


@dataclass(frozen=True, eq=False)
class Harmonics(Ranking):
    """Stands for √(2/k) cos(πkr) of its value r, for k up to `count`."""

    count: int


def cosines(angles: np.ndarray, count: int) -> np.ndarray:
    """Return those of 1 to `count` times the angles. Complex products cost less than `cos`."""
    powers, done = np.empty((count, *angles.shape), complex), 1
    np.exp(1j * angles, out=powers[0])
    while done < count:
        more = min(done, count - done)
        np.multiply(powers[:more], powers[done - 1], out=powers[done : done + more])
        done += more
    return powers.real


def _ranking(number: int, values: np.ndarray, images: np.ndarray) -> Ranking:
    """Put the knots at about even steps of the images."""
    if len(values) <= 2 * _KNOTS:
        return Ranking(number, np.stack([values, images]))
    kept = np.unique(np.searchsorted(images, np.linspace(images[0], images[-1], _KNOTS)))
    return Ranking(number, np.stack([values[kept], images[kept]]))


class RankedColumn(NamedTuple):
    """What a scaled input could be given, and how much it needs that."""

    #: From 0 to 1, and nearly even over the rows.
    ranks: Ranking
    #: Along its curves, from 0 to 1. They give tails and rare values more room than ranks do.
    places: Ranking
    #: The standardised normal quantile at each rank.
    scores: Ranking
    #: The share of its normal scores' variance that no straight line in its values explains.
    bend: float
    #: The strongest correlation of y with one of the first cosines of its rank, in standard errors.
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
    position, normal = (distinct - distinct[0]) / np.ptp(distinct), special.ndtri(ranks)
    softened = ranks + tuning.rank_position_share * (position - ranks)
    scales = np.array([(normal - normal[0]) / np.ptp(normal), np.linspace(0, 1, len(distinct))])
    spread = softened + np.array(tuning.place_shares) @ (scales - softened)
    shapes = np.vstack([position, normal, np.cos(np.pi * _LINK_ORDERS * ranks)])
    shapes -= (shapes @ shares)[:, None]
    sizes = np.sqrt(shapes**2 @ shares).clip(np.finfo(float).eps)
    line, scores, *waves = shapes / sizes[:, None]
    sums = np.array([np.bincount(places, y) / (y.std() or 1) for y in y_scores[present].T])
    return RankedColumn(
        _ranking(number, distinct, softened),
        _ranking(number, distinct, spread),
        _ranking(number, distinct, shapes[1] / max(sizes[1], _LEAST_SCORE_SCALE)),
        bend=1 - (line * scores @ shares) ** 2,
        link=np.abs(waves @ sums.T).max() / np.sqrt(len(places)),
    )


def share_out(
    columns: Sequence[RankedColumn], room: int, tuning: Tuning
) -> tuple[tuple[Ranking, ...], tuple[Ranking, ...]]:
    """Return the places of the columns that get curves, and the normal scores of others.

    If there is no `room` for curves of all, they go to those most clearly linked to y. Of the
    rest, a heavy-tailed one may be useless without its scores.
    """
    if len(columns) <= (most := min(room // 2, tuning.max_curved)):
        return tuple(column.places for column in columns), ()
    # What one of so many useless columns passes in one table of 20, for each target or class.
    chance = -special.ndtri(0.025 / (len(_LINK_ORDERS) * len(columns)))
    linked = sorted((c for c in columns if c.link > chance), key=lambda c: -c.link)
    others = sorted((c for c in columns if c.link <= chance), key=lambda c: -c.bend)
    bent = [c.scores for c in linked[most:] + others if c.bend > tuning.score_bend]
    return tuple(column.places for column in linked[:most]), tuple(bent[: 2 * room])


def ramps_of(columns: Sequence[RankedColumn], room: int) -> tuple[Ranking, ...]:
    """Return inputs that each rise over one part of a column's places.

    They stand in for the curves of a monotone column, as positive weights keep their sum rising.
    """
    found = []
    for column in columns:
        values, places = column.places.knots
        count = min(_RAMPS, room // len(columns), len(values) - 1)
        for start in range(count):
            ramp = (count * (places - places[0]) / np.ptp(places) - start).clip(0, 1)
            knots = np.stack([values, _RAMP_HEIGHT * (ramp - ramp.mean())])
            found.append(Ranking(column.places.input, knots))
    return tuple(found)
