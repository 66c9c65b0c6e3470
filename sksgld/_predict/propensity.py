"""What the other columns predict of the unshrunk ones, as further inputs.

A prior that shrinks many confounders a little each leaves their joint effect to a treatment that
goes with them. Beside its propensity, a treatment is told only by where it departs from that
(Hahn, Murray & Carvalho 2020).
"""

from collections.abc import Collection
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from sksgld._model.model import Model
from sksgld._predict.backends import ensemble_of
from sksgld._predict.ensemble import Ensemble
from sksgld._table.encoding import TableEncoder, Unknowns
from sksgld._table.fills import Changes, Fills
from sksgld._table.inputs import Input, derived
from sksgld._utils.arrays import Arrays
from sksgld._utils.forks import cached_property

_GROUP = derived("propensity")


class Others(TableEncoder):
    """The encoder of the regression."""

    @classmethod
    def without(cls, encoder: TableEncoder, hidden: Collection[int]) -> Self:
        """Return it for all columns but the `hidden` ones."""
        ignored = (*encoder.ignored, *hidden)
        return replace(cls(*encoder.parts), ignored=ignored, unshrunk=(), slopes=())

    def inputs(self, cells: Any, fills: Fills | None = None) -> np.ndarray:
        return super().inputs(cells, fills and fills.only_drawn)


@dataclass(frozen=True, eq=False, kw_only=True)
class WithPropensities(TableEncoder):
    """Its first inputs are the means, over a few draws, of a regression of the unshrunk inputs.

    A training row's own treatment counts, as it must: that too tells of the row's confounders.
    Leaving it out would bring back nearly all of the bias.
    """

    model: Model
    draws: Arrays
    #: Which of the columns' own inputs that takes. The last is the constant.
    taken: np.ndarray

    @property
    def count(self) -> int:
        """How many propensities there are."""
        return self.model.likelihood.n_targets

    @property
    def others(self) -> Others:
        """What gives the inputs that are `taken`."""
        pairs = zip(super().describe(), self.taken[:-1], strict=True)
        used = {item.column for item, taken in pairs if taken}
        return Others.without(self, set(range(self.n_columns)) - used)

    @cached_property
    def ensemble(self) -> Ensemble:
        """That of the regression."""
        return Ensemble(self.model, self.draws)

    def on(self, backend: str) -> Self:
        """Return a copy whose regression is evaluated by that back end."""
        vars(own := replace(self))["ensemble"] = ensemble_of(backend, self.model, self.draws)
        return own

    def separates(self, columns: Collection[int]) -> bool:
        return super().separates(columns) and set(columns) <= set(self.unshrunk)

    def describe(self) -> list[Input]:
        own = super().describe()
        return [
            *(i._replace(group=_GROUP, selected=True, direction=0) for i in own if i.unshrunk),
            *own,
        ]

    def inputs(self, cells: Any, fills: Fills | None = None) -> np.ndarray:
        own = given = super().inputs(cells, fills)
        if fills and not fills.copula.drawn.all():  # A mean given the treatment would give it away.
            given = super().inputs(cells, fills.only_drawn)
        return np.hstack([self.ensemble.outputs(given[:, self.taken]).mean(0).T, own])

    def changes(
        self, inputs: np.ndarray, fills: Fills, draws: np.ndarray, versions: np.ndarray
    ) -> Changes | None:
        """Each version moves a propensity as far as it moves one of the regression's draws."""
        if (own := super().changes(inputs, fills, draws, versions)) is None:
            return None
        rows, kept, count = fills.drawn_rows, self.taken[own.inputs], self.count
        places = rows.searchsorted(own.rows[kept]), (self.taken.cumsum() - 1)[own.inputs[kept]]
        means, draws = inputs[rows, count:][:, self.taken], draws % self.ensemble.n_draws
        moved = self.ensemble.only(draws).outputs(
            means, None, None, Changes(*places, own.amounts[:, kept])
        )
        moved -= self.ensemble.outputs(means)[draws]
        firsts = np.tile(rows, count), np.arange(count).repeat(len(rows))
        moves = Changes(*firsts, moved.reshape(len(draws), -1).astype(np.float32))
        return Changes.joined([moves, own._replace(inputs=own.inputs + count)])

    def missingness(
        self, cells: np.ndarray, inputs: np.ndarray, fills: Fills | None = None
    ) -> np.ndarray | None:
        """A propensity's is the standard deviation that the unknown inputs give it."""
        if (factors := super().missingness(cells, inputs, fills)) is None:
            return None
        found = np.zeros((len(inputs), self.count))
        if (rows := factors[:, self.taken].any(1)).any():
            own, unsure = inputs[rows, self.count :][:, self.taken], factors[rows][:, self.taken]
            changes = self.ensemble.outputs(own, unsure) - self.ensemble.outputs(own)
            found[rows] = np.sqrt(np.square(changes).mean(0)).T
        return np.hstack([found, factors])

    def unknowns(
        self, cells: np.ndarray, missingness: np.ndarray, row_keys: np.ndarray | None
    ) -> Unknowns:
        keys, shares = super().unknowns(cells, missingness, row_keys)
        keys[:, : self.count], shares[: self.count] = keys[:, self.count :].sum(1, keepdims=True), 0
        return Unknowns(keys, shares)

    def imputations(
        self, cells: Any, shape: tuple[int, ...], rng: np.random.Generator
    ) -> np.ndarray:
        own = super().imputations(cells, shape, rng)
        return np.concatenate([rng.standard_normal((*shape, self.count)), own], axis=-1)
