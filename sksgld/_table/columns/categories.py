"""A column of text or categories. Each level has an embedding, under a scale that they share."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np
from scipy import stats

from sksgld._table.columns.ambiguity import refuse_ambiguous
from sksgld._table.columns.base import Sample, imputed_share
from sksgld._table.columns.levels import BLANK, Levels, label
from sksgld._table.frames import Column
from sksgld._table.inputs import Input, InputGroup, Tier, derived
from sksgld._table.scaling import Scaler
from sksgld._utils.arrays import midpoints
from sksgld._utils.forks import cached_property

MAX_LEVELS = 500_000  # In all columns together.
# Without hidden layers or learned scales. A linear model stays linear while it can.
_MAX_PLAIN_INDICATORS = 255


@dataclass(frozen=True, eq=False, kw_only=True)
class Categories(Levels):
    """With few levels, each has an indicator, which the `scaler` takes as its columns.

    With more, `width` inputs hold the level's place, at which the model looks up sampled numbers.
    """

    kind = "category"
    needs_every_row = coded = True
    ordered = False
    #: Each level's share of the training rows' weight.
    shares: np.ndarray = field(default_factory=lambda: np.ones(0))
    width: int = 0
    #: So many more such inputs look up the level's intercepts, one for each target.
    n_intercepts: int = 0
    #: How far a blank has an effect of its own. For the rest it is an unknown level.
    blank_effect: float = 1.0

    @classmethod
    def claim(cls, columns: Mapping[int, Column]) -> list[Self]:
        found, total = [], 0
        for number, column in columns.items():
            if column.values.dtype != object or not column.distinct[0]:
                continue
            values, places = column.distinct
            levels, n_filled = sorted(set(map(label, values))), int(np.count_nonzero(places >= 0))
            refuse_ambiguous(column.name, levels, n_filled, declared=column.declared)
            if (total := total + len(levels)) > MAX_LEVELS:
                raise ValueError(
                    f"Column {column.name!r} has {len(levels):,} levels, which makes {total:,} in "
                    f"the table; the limit is {MAX_LEVELS:,}. Merge the rarest, or drop a column."
                )
            levels += [BLANK] * (n_filled < len(places))
            found.append(cls(columns=np.array([number]), levels=tuple(levels)))
            found[-1].warn_of_twins(column.name)
        return found

    def learn(self, sample: Sample) -> Self:
        totals = np.bincount(sample.cells[:, 0].astype(np.intp), sample.weights, len(self.levels))
        tuning, effect = sample.tuning, 1.0
        # Beside a single other level, all that a column tells is which cells are blank.
        if np.count_nonzero(totals) > 2 and (sample.cells == self._blank).any():
            effect = float(np.max(sample.blank_effects))
            totals[self._blank] *= effect > 0
        count, width = np.count_nonzero(totals), 0
        most = tuning.max_indicators if sample.scaling == "rich" else _MAX_PLAIN_INDICATORS
        if count > most:
            limits = tuning.min_embedding_width, tuning.max_embedding_width
            width = int(np.clip(np.log2(sample.n_rows / count), *limits))
        shares, raw = totals / totals.sum(), sample.scaling == "none"
        used = np.arange(count if not width and (count > 1 or raw) else 0)
        ones = np.ones(len(used))
        return replace(
            self,
            scaler=Scaler(used, ones / count, shares[shares > 0][used] * (not raw), ones, None),
            # New levels share the error in the mean of the known ones.
            common_share=float(1 / (1 + count)),
            shares=shares,
            width=width,
            # Beyond so many levels, most batches miss a level, which has few rows to stand out
            # with.
            n_intercepts=sample.n_intercepts if width and count <= tuning.max_batch_size else 0,
            blank_effect=effect,
        )

    @property
    def _blank(self) -> int:
        """The code of a blank, if `fit` had any, and otherwise one that no cell has."""
        return self._codes.get(BLANK, len(self.levels))

    @property
    def blanks(self) -> np.ndarray:
        return np.array([self._blank] * (BLANK in self._codes), dtype=np.float64)

    @property
    def embedded(self) -> bool:
        return bool(self.width)

    @cached_property
    def _seen(self) -> np.ndarray:
        """The shares of the levels that are not only in rows of no weight."""
        return self.shares[self.shares > 0]

    @cached_property
    def _places(self) -> np.ndarray:
        """Each level's place among those seen. The others, and new ones, come last."""
        seen = np.append(self.shares > 0, False)
        return np.where(seen, seen.cumsum() - 1, len(self._seen))

    def _place(self, cells: np.ndarray) -> np.ndarray:
        return self._places[np.fmax(cells, -1).astype(np.intp)]

    def unseen(self, cells: np.ndarray) -> np.ndarray:
        return self._place(cells) == len(self._seen)

    @property
    def _n_inputs(self) -> int:
        return (self.width + self.n_intercepts) or len(self.scaler.used)

    def describe(self) -> list[Input]:
        column, count = int(self.columns[0]), self.width or self._n_inputs
        # Two levels then start as far apart as two rows of a plain column.
        start = 1 / self.width if self.width else 2.0
        group = InputGroup(f"column {column}", start, 1 / max(count, 1))
        if self.width:
            item = Input(Tier.EMBEDDED, column, group, len(self._seen))
            own = item._replace(tier=Tier.INTERCEPT, group=derived(f"{group.name} intercepts"))
            return [item] * count + [own._replace(target=j) for j in range(self.n_intercepts)]
        return [Input(Tier.PLAIN, column, group)] * count

    @cached_property
    def _indicators(self) -> np.ndarray:
        """The inputs at each place. An unknown level is a little of each."""
        count = len(self._seen)
        table = np.vstack([np.eye(count), np.full(count, np.nan)])
        blank = table[self._places[self._blank]]
        blank += (1 - self.blank_effect) * (1 / count - blank)
        return self.scaler(table)

    def inputs(self, cells: np.ndarray) -> np.ndarray:
        places = self._place(cells)
        return (
            places.repeat(self._n_inputs, axis=1) if self.width else self._indicators[places[:, 0]]
        )

    def missingness(self, cells: np.ndarray) -> np.ndarray:
        factors, count = 1.0 * self.unseen(cells), len(self._seen)
        if self.blank_effect < 1:
            # A blank hides a known level. Those spread less than the `imputations` of new ones,
            # which are moreover measured from the spare embedding, and not from the blank's.
            narrower = 1 / 3 if self.width else (count - 1) / (count + 1)
            own = (cells == self._blank) & (factors == 0)
            factors[own] = imputed_share(self.blank_effect) * narrower
        return factors.repeat(self._n_inputs, axis=1)

    def imputations(
        self, cells: np.ndarray, shape: tuple[int, ...], rng: np.random.Generator
    ) -> np.ndarray:
        """Draw a new level, in units of the known ones' spread around their mean.

        That spread and mean come from so many levels, which makes the draw a Student's t.
        """
        count, n_levels = self._n_inputs, len(self._seen)
        dof, marks = n_levels + 1, midpoints(shape[0] * shape[1])
        variances = (1 + 1 / n_levels) * dof / stats.chi2.ppf(rng.permutation(marks), dof)
        noise = _balanced_normals(shape, count, rng) * np.sqrt(variances).reshape(*shape, 1)
        if self.width:
            return noise
        # On indicators, a random contrast has the covariance of the levels' own weights.
        return (noise - noise.sum(-1, keepdims=True) / n_levels) / np.sqrt(max(n_levels - 1, 1))


def _balanced_normals(shape: tuple[int, ...], count: int, rng: np.random.Generator) -> np.ndarray:
    """Return (chain, draw, `count`) normal numbers, with exact means and covariance in each chain.

    All new levels are made of the same few draws, so their chance errors would not average out.
    """
    normals = rng.standard_normal((*shape, count))
    if shape[1] <= count:
        return normals
    left, _, right = np.linalg.svd(normals - normals.mean(1, keepdims=True), full_matrices=False)
    return left @ right * np.sqrt(shape[1])
