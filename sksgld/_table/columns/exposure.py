"""The column that a count is in proportion to, unless the data show otherwise."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from sksgld._table.columns.base import ColumnEncoder
from sksgld._table.inputs import PLAIN, Input, Tier
from sksgld._table.rows import dense
from sksgld._table.targets.observations import Observations

_SCORE = 2.5  # The standard errors by which the rate must go with it.


@dataclass(frozen=True, eq=False, kw_only=True)
class Exposure(ColumnEncoder):
    """An argument names it. A kind for numbers or for durations reads it, and gives it no input."""

    #: What the user called it.
    name: str | int
    #: Those of its logarithm, as an input of the network. With a scale of 0 it is no input.
    center: float = 0.0
    scale: float = 0.0

    def values(self, cells: Any, *, fitting: bool = False) -> np.ndarray:
        """Return it for each row, or refuse the rows."""
        values = dense(cells[:, self.columns])[:, 0]
        if len(odd := np.flatnonzero(~(values > 0 if fitting else values >= 0))):
            found = "missing" if np.isnan(values[odd[0]]) else f"{values[odd[0]]:g}"
            raise ValueError(
                f"The exposure, column {self.name!r}, must be {'above' if fitting else 'at least'} "
                f"0, but is not in {len(odd)} row(s): at position {odd[0]} it is {found}. Fill it "
                "in, or drop those rows; one with no exposure has a count of 0. In a pipeline, "
                "pass the column on unscaled."
            )
        return values

    def tested(self, observed: Observations) -> Self:
        """Make it an input if the rate goes with it: a score test, for counts of any scatter."""
        weights, exposure = observed.weights, np.asarray(observed.exposure)
        center = np.average(logs := np.log(exposure), weights=weights * exposure)
        expected = np.outer(exposure, weights @ observed.values / (weights @ exposure))
        errors, gaps = observed.values - expected, (logs - center)[:, None]
        variances = weights @ (gaps**2 * np.maximum(errors**2, expected))
        if ((weights @ (gaps * errors)) ** 2 <= _SCORE**2 * variances).all():
            return self
        return replace(self, center=float(center), scale=float(logs.std()))

    def describe(self) -> list[Input]:
        return [Input(Tier.PLAIN, int(self.columns[0]), PLAIN)] * bool(self.scale)

    def inputs(self, cells: np.ndarray) -> np.ndarray:
        values = cells[:, : bool(self.scale)]
        logs = np.log(values, out=np.full(values.shape, self.center), where=values > 0)
        return (logs - self.center) / self.scale
