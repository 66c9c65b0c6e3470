"""What a table's encoder learns from the training rows."""

from collections.abc import Collection
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from sksgld._table.blanks import own_effects, with_hidden_values
from sksgld._table.columns.base import ColumnEncoder, Sample
from sksgld._table.columns.texts import Text
from sksgld._table.copula import Copula
from sksgld._table.encoding import TableEncoder
from sksgld._table.rows import column_ranges
from sksgld._table.scaling import Scaling
from sksgld._table.targets.observations import Observations
from sksgld._table.text.corpus import Corpus
from sksgld._table.text.learning import with_texts
from sksgld._utils.tuning import Tuning

# Centres, scales and ranks come from an evenly spread sample of at most this many rows.
_SAMPLE_ROWS, _SAMPLE_CELLS = 50_000, 2**22
_MAX_CELLS = 2**27  # Of the training table. Near it, the room for derived inputs shrinks.


class Kinds(NamedTuple):
    """An encoder that knows only the kinds of the columns, and the texts of those with words."""

    encoder: TableEncoder
    corpora: tuple[Corpus, ...] = ()

    def without(self, columns: Collection[int]) -> "Kinds":
        """Return them with those columns of text unused."""
        encoders = tuple(
            replace(own, unused=True)
            if isinstance(own, Text) and own.columns[0] in columns
            else own
            for own in self.encoder.encoders
        )
        corpora = tuple(corpus for corpus in self.corpora if corpus.column not in columns)
        return Kinds(replace(self.encoder, encoders=encoders), corpora)


def _enriched(
    encoders: list[ColumnEncoder], samples: list[Sample], n_rows: int, tuning: Tuning
) -> list[ColumnEncoder]:
    """Let the encoders add derived inputs in turn, from one room that the dates share."""
    n_plain = sum(len(encoder.describe()) for encoder in encoders)
    room = whole = max(0, min(tuning.max_derived, _MAX_CELLS // n_rows - n_plain))
    found = []
    for plain, sample in zip(encoders, samples, strict=True):
        found.append(plain.enrich(replace(sample, whole_room=whole), max(room, 0)))
        room -= len(found[-1].describe()) - len(plain.describe())
    return found


def _copula(
    table: TableEncoder, cells: Any, rows: np.ndarray, weights: np.ndarray, holed: np.ndarray
) -> Copula | None:
    """Where there is no room for all, the unshrunk columns come first, then any with blanks."""
    used = {item.column for item in table.describe()} - set(table.ignored)
    columns = [(n, e) for e in table.encoders for n in e.columns.tolist() if n in used]
    columns.sort(
        key=lambda c: (c[0] not in table.unshrunk, not (holed[c[0]] or c[1].blanks.size), c[0])
    )
    return Copula.learn(columns, cells, rows, weights, table.unshrunk, table.monotone)


def learned(
    kinds: Kinds,
    cells: Any,
    rows: np.ndarray,
    observed: Observations,
    scaling: Scaling,
    tuning: Tuning,
    n_intercepts: int = 0,
) -> tuple[TableEncoder, Any]:
    """Return the encoder with scales and derived inputs from the distinct training `rows`.

    Return the cells too: the raw columns' own, and those that it adds for words.
    """
    table, n_rows, scores = kinds.encoder, len(rows), observed.scores()
    ranges = column_ranges(cells := table.raw(cells), rows)

    def sample_of(encoder: ColumnEncoder) -> Sample:
        low, high, missing = (values[encoder.columns] for values in ranges)
        most = np.clip(_SAMPLE_CELLS // len(low), 1000, _SAMPLE_ROWS)
        every = 1 if encoder.needs_every_row else -(-n_rows // most)
        some = table.own_cells(encoder, cells, rows[::every])
        own = some, observed.weights[::every], scores[::every]
        return Sample(
            *own, n_rows, low, high, missing, scaling, tuning, n_intercepts, table.monotone
        )

    samples = [sample_of(encoder) for encoder in table.encoders]
    time = table.time and table.time.learn(sample_of(table.time))
    encoders = [e.learn(sample) for e, sample in zip(table.encoders, samples, strict=True)]
    plain = replace(table, encoders=tuple(encoders), time=time)
    if copula := _copula(plain, cells, rows, observed.weights, ranges[2]):
        width = len(plain.describe()) + tuning.max_derived * (scaling == "rich")
        # From many blanks the network learns more than the copula knows. But only drawn values
        # keep a confounder's blanks from widening an effect.
        most = np.inf if table.unshrunk else tuning.blank_rows[1]
        copula = with_hidden_values(copula, cells, rows, observed, width, most)
    for number, (encoder, sample) in enumerate(zip(encoders, samples, strict=True)):
        if sample.missing.any() or encoder.blanks.size:  # So far, all blanks are marked.
            marked = replace(sample, blank_effects=own_effects(encoder, sample, copula))
            encoders[number] = table.encoders[number].learn(marked)
    if scaling == "rich":
        encoders = _enriched(encoders, samples, n_rows, tuning)
    found = replace(plain, encoders=tuple(encoders), copula=copula)
    texts = {corpus: sample_of(table.encoder_of(corpus.column)) for corpus in kinds.corpora}
    return with_texts(found, texts, cells, rows) if texts else (found, cells)
