"""A column of text or categories. Each level has an embedding, under a scale that they share."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np
from scipy import stats

from sksgld._table.columns.ambiguity import refuse_ambiguous
from sksgld._table.columns.base import Input, Sample, Tier
from sksgld._table.columns.blanks import imputed_share, own_effects
from sksgld._table.columns.levels import BLANK, Levels, label
from sksgld._table.frames import Column
from sksgld._table.inputs import InputGroup, derived
from sksgld._utils.forks import cached_property

MAX_LEVELS = 500_000  # In all columns together.


@dataclass(frozen=True, eq=False, kw_only=True)
class Categories(Levels):
    """With few levels, each has an indicator, whose first-layer weights are its embedding.

    With more, `width` inputs hold the level's place, at which the model looks up sampled numbers.
    """

    needs_every_row = True

    #: Each level's share of the training rows' weight.
    shares: np.ndarray = field(default_factory=lambda: np.ones(0))
    width: int = 0
    #: So many more such inputs look up the level's intercepts, one for each target.
    n_intercepts: int = 0
    #: Whether indicators are 0 or 1, rather than centred.
    raw: bool = False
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
        if np.count_nonzero(totals) > 2 and (blanks := sample.cells == self._blank).any():
            effect = float(own_effects(blanks, sample)[0])
            totals[self._blank] *= effect > 0
        count, width = np.count_nonzero(totals), 0
        most = tuning.max_indicators if sample.scaling == "rich" else tuning.max_plain_indicators
        if count > most:
            limits = tuning.min_embedding_width, tuning.max_embedding_width
            width = int(np.clip(np.log2(sample.n_rows / count), *limits))
        raw = sample.scaling == "none"
        learned = replace(self, shares=totals / totals.sum(), width=width, blank_effect=effect)
        # Beyond so many levels, most batches miss a level, and it has few rows to stand out with.
        n_intercepts = sample.n_intercepts if width and count <= tuning.max_batch_size else 0
        return replace(learned, raw=raw, n_intercepts=n_intercepts)

    @property
    def _blank(self) -> int:
        """The code of a blank, if `fit` had any, and otherwise one that no cell has."""
        return self._codes.get(BLANK, len(self.levels))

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
        count = (self.width + self.n_intercepts) or len(self._seen)
        return count if len(self._seen) > 1 or self.raw else 0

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

    def inputs(self, cells: np.ndarray) -> np.ndarray:
        places = self._place(cells)
        if self.width:
            return places.repeat(self._n_inputs, axis=1)
        count = self._n_inputs
        indicators = np.where(places < count, places == np.arange(count), 1 / max(count, 1))
        if self.blank_effect < 1:
            blank = cells[:, 0] == self._blank
            indicators[blank] += (1 - self.blank_effect) * (1 / count - indicators[blank])
        return indicators if self.raw else indicators - self._seen[:count]

    def missingness(self, cells: np.ndarray) -> np.ndarray:
        factors, count = 1.0 * self.unseen(cells), len(self._seen)
        if self.blank_effect < 1:
            # A blank hides a known level. Those spread less than the `imputations` of new ones,
            # which are moreover measured from the spare embedding, and not from the blank's.
            narrower = 1 / 3 if self.width else (count - 1) / (count + 1)
            own = (cells == self._blank) & (factors == 0)
            factors[own] = imputed_share(self.blank_effect) * narrower
        return factors.repeat(self._n_inputs, axis=1)

    @property
    def common_share(self) -> float:
        """New levels share the error in the mean of the known ones."""
        return 1 / (1 + len(self._seen))

    def imputations(
        self, cells: np.ndarray, shape: tuple[int, ...], rng: np.random.Generator
    ) -> np.ndarray:
        """Draw a new level, in units of the known ones' spread around their mean.

        That spread and mean come from so many levels, which makes the draw a Student's t.
        """
        count, n_levels = self._n_inputs, len(self._seen)
        dof, marks = n_levels + 1, (np.arange(np.prod(shape)) + 0.5) / np.prod(shape)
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
