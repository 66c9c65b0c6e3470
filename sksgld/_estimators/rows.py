"""From a table's cells and its y to the rows that the network is to fit."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from sksgld._sampling.defaults import count_intercepts
from sksgld._sampling.settings import Settings
from sksgld._table.encoding import TableEncoder
from sksgld._table.learning import Kinds, learned
from sksgld._table.pilot import Pilot
from sksgld._table.targets.bounds import stated_bounds
from sksgld._table.targets.far_rows import set_aside
from sksgld._table.targets.observations import Observations
from sksgld._table.weighting import Evidence, weigh


class Rows(NamedTuple):
    """All rows as they were listed, a learned encoder, and what they are as evidence."""

    cells: Any
    listed: Observations
    encoder: TableEncoder
    evidence: Evidence
    #: The encoder before it learned anything. None where the rows are those of the last fit.
    kinds: Kinds | None = None

    @property
    def pilot(self) -> Pilot:
        """A rough fit of the distinct rows, on the inputs that follow from X alone."""
        exposure = self.encoder.exposure and replace(self.encoder.exposure, scale=0.0)
        plain = replace(self.encoder.plain, exposure=exposure)
        return Pilot(plain, self.cells, self.evidence.rows)

    def without_far_rows(self, settings: Settings) -> "Rows":
        """Set aside what the wide component holds. Classes have none, and nor has a raw y."""
        asked, nats = settings.structure, settings.tuning.far_nats
        if not (asked.likelihood and asked.standardize):
            return self
        bounds = stated_bounds(asked.bounds, self.listed.values[:0])
        return self._replace(evidence=set_aside(self.evidence, self.pilot, bounds, nats))


def weighed(settings: Settings, encoder: TableEncoder, cells: Any, observed: Observations) -> Rows:
    """Merge equal rows."""
    observed = replace(observed, exposure=encoder.exposures(cells, fitting=True))
    raw, unused = encoder.raw(cells), [e.columns[0] for e in encoder.texts if e.unused]
    if 0 < len(unused) < raw.shape[1]:
        raw = np.delete(raw, unused, 1)
    evidence = weigh(raw, observed, settings.structure.weighting)
    return Rows(cells, observed, encoder, evidence)


def new_rows(settings: Settings, kinds: Kinds, cells: Any, observed: Observations) -> Rows:
    """Learn all from these rows, given only the kinds of their columns."""
    rows = weighed(settings, kinds.encoder, cells, observed)._replace(kinds=kinds)
    distinct = cells, rows.evidence.rows, rows.evidence.observed
    count = count_intercepts(settings, observed)
    encoder, cells = learned(kinds, *distinct, settings.scaling, settings.tuning, count)
    used = {words.source for words in encoder.words}
    idle = [e.columns[0] for e in encoder.texts if not (e.unused or e.category)]
    if idle := [column for column in idle if column not in used]:
        # Start again, or such a column would still decide which rows are equal, and their order.
        encoder.raw(cells)[:, idle] = 0
        return new_rows(settings, kinds.without(idle), encoder.raw(cells), observed)
    rows = rows._replace(encoder=encoder, cells=cells).without_far_rows(settings)
    exposure = encoder.exposure and encoder.exposure.tested(rows.evidence.observed)
    return rows._replace(encoder=replace(encoder, exposure=exposure))
