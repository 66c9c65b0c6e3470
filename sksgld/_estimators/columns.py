"""The columns that arguments single out: categories, an exposure, and unshrunk features."""

from dataclasses import replace
from typing import Any

import numpy as np
from scipy import sparse

from sksgld._estimators.time import with_time
from sksgld._sampling.settings import Structure
from sksgld._table.columns.durations import Durations
from sksgld._table.columns.exposure import Exposure
from sksgld._table.columns.numbers import Numbers
from sksgld._table.encoding import TableEncoder
from sksgld._table.marking import marked_column, marked_columns, refuse_two_readings


def read_columns(
    table: Any, asked: Structure, names: np.ndarray | None
) -> tuple[TableEncoder, Any]:
    """Find the kind and the role of each column, and return the cells too."""

    def marked(argument: str, marks: Any) -> tuple[int, ...]:
        return marked_columns(argument, marks, table.shape[1], names)

    marks = asked.categorical_features
    categories = None if isinstance(marks, str) else marked("categorical_features", marks)
    if categories and sparse.issparse(table):
        raise ValueError("categorical_features needs a frame or a dense array, but X is sparse.")
    refuse_two_readings("unshrunk_features", asked.unshrunk_features, table)
    unshrunk = marked("unshrunk_features", asked.unshrunk_features)
    encoder, cells = TableEncoder.of(table, categories)
    encoder = with_time(encoder, cells, asked.time, table, names)
    if asked.exposure is None:
        return replace(encoder, unshrunk=unshrunk), cells
    column = marked_column("exposure", asked.exposure, table, names)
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
    return replace(encoder, ignored=(column,), exposure=exposure, unshrunk=unshrunk), cells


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
