"""The columns that arguments single out: categories, text, an exposure, and unshrunk features."""

from dataclasses import replace
from typing import Any

import numpy as np
from scipy import sparse

from sksgld._estimators.monotone import constrained_columns
from sksgld._estimators.time import with_time
from sksgld._sampling.settings import Structure
from sksgld._table.columns.durations import Durations
from sksgld._table.columns.exposure import Exposure
from sksgld._table.columns.numbers import Numbers
from sksgld._table.encoding import TableEncoder
from sksgld._table.frames import as_columns, is_numeric_matrix
from sksgld._table.learning import Kinds
from sksgld._table.marking import marked_column, marked_columns, refuse_two_readings
from sksgld._table.targets.observations import Observations
from sksgld._table.text.corpus import Corpus
from sksgld._table.text.finding import find_keys, find_texts, named_text

Columns = tuple[int, ...]


def _kinds(
    table: Any,
    observed: Observations,
    categories: Columns | None,
    texts: Columns | None,
    unshrunk: Columns,
    named: Columns,
) -> tuple[Kinds, Any]:
    """Where None is marked, the categories are found from dtypes and the texts from cells.

    A column that another argument has `named` is no key.
    """
    if is_numeric_matrix(table) and not (categories or texts):
        encoder, cells = TableEncoder.of_numbers(table)
        return Kinds(encoder), cells
    columns = as_columns(table, categories)
    readings = {number: named_text(columns[number]) for number in texts or ()}
    if texts is None:
        readings = find_texts(columns, observed, unshrunk)
    keys = find_keys(columns, unshrunk + named) if texts is None else {}
    for number, reading in (readings | keys).items():
        columns[number].reading = reading
    encoder, cells = TableEncoder.of(columns)
    corpora = (columns[n].once(Corpus.of, n, own.separators) for n, own in readings.items())
    return Kinds(encoder, tuple(corpora)), cells


def read_columns(
    table: Any, observed: Observations, asked: Structure, names: np.ndarray | None
) -> tuple[Kinds, Any]:
    """Find the kind and the role of each column, and return the cells too."""

    def marked(argument: str) -> Columns | None:
        if isinstance(marks := getattr(asked, argument), str):
            return None
        if argument != "categorical_features":
            refuse_two_readings(argument, marks, table)
        found = marked_columns(argument, marks, table.shape[1], names)
        if found and argument != "unshrunk_features" and sparse.issparse(table):
            raise ValueError(f"{argument} needs a frame or a dense array, but X is sparse.")
        return found

    categories, texts = marked("categorical_features"), marked("text_features")
    unshrunk = marked("unshrunk_features") or ()
    if both := sorted(set(texts or ()) & {*(categories or ()), *unshrunk}):
        raise ValueError(
            f"Column {both[0] if names is None else names[both[0]]!r} is in text_features, so it "
            "cannot be in categorical_features or unshrunk_features too."
        )
    monotone = constrained_columns(asked.monotonic_cst, table, names)
    time = None if asked.time in ("auto", None) else marked_column("time", asked.time, table, names)
    column = None
    if asked.exposure is not None:
        column = marked_column("exposure", asked.exposure, table, names)
    named = (*monotone, *(n for n in (time, column) if n is not None))
    kinds, cells = _kinds(table, observed, categories, texts, unshrunk, named)
    encoder = replace(kinds.encoder, monotone=monotone, unshrunk=unshrunk)
    encoder = with_time(encoder, cells, asked.time, time)
    if asked.exposure is None or column is None:
        return kinds._replace(encoder=encoder), cells
    if type(encoder.encoder_of(column)) not in (Numbers, Durations):
        raise ValueError(
            f"The exposure, column {asked.exposure!r}, must hold numbers or durations, and no "
            "categories, dates or text. Convert it."
        )
    if column in unshrunk:
        raise ValueError(
            f"Column {asked.exposure!r} is the exposure, which has no weight to shrink. Take it "
            "out of unshrunk_features."
        )
    exposure = Exposure(columns=np.array([column]), name=asked.exposure)
    encoder = replace(encoder, ignored=(column,), exposure=exposure)
    return kinds._replace(encoder=encoder), cells


def check_unshrunk(encoder: TableEncoder, names: list[Any]) -> None:
    """Refuse an unshrunk column that the learned encoder has no plain input for."""
    inputs = encoder.describe()
    for column in set(encoder.unshrunk) - {item.column for item in inputs if item.unshrunk}:
        cause = "which does not vary in these rows, so they cannot show its effect."
        if any(item.n_levels and item.column == column for item in inputs):
            cause = (
                "whose many levels are always shrunk together. Merge them, or give the one that "
                "matters a column of its own."
            )
        raise ValueError(f"unshrunk_features has the column {names[column]!r}, {cause}")
