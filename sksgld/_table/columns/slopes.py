"""A treatment's effect in each level of a category, as a mixed model's random slopes are."""

from dataclasses import dataclass, fields, replace
from typing import Self

from sksgld._table.columns.categories import Categories
from sksgld._table.inputs import Input, Tier, derived


@dataclass(frozen=True, eq=False, kw_only=True)
class Slopes(Categories):
    """Further inputs of a category. Each is a level's own number, times another input."""

    #: Those other inputs, by their places among the unshrunk ones.
    factors: tuple[int, ...]

    @classmethod
    def of(cls, category: Categories, factors: tuple[int, ...]) -> Self:
        """Take the levels of a learned category."""
        own = {item.name: getattr(category, item.name) for item in fields(Categories)}
        return replace(cls(**own, factors=factors), width=len(factors), n_intercepts=0)

    def describe(self) -> list[Input]:
        column = int(self.columns[0])
        item = Input(Tier.SLOPE, column, derived(f"column {column} slopes"), len(self._seen))
        return [item._replace(factor=factor) for factor in self.factors]
