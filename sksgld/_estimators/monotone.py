"""Which columns `monotonic_cst` constrains, and where that has no meaning."""

from typing import Any

import numpy as np

from sksgld._table.columns.dates import Dates
from sksgld._table.columns.grades import Grades
from sksgld._table.columns.numbers import Numbers
from sksgld._table.encoding import TableEncoder
from sksgld._table.marking import Directions, marked_columns, refuse_two_readings


def constrained_columns(asked: Directions, table: Any, names: np.ndarray | None) -> dict[int, int]:
    """Return the direction of each, by its number."""
    if not isinstance(asked, dict):
        if asked and len(asked) != table.shape[1]:
            raise ValueError(
                f"monotonic_cst has {len(asked)} entries, but X has {table.shape[1]} columns."
            )
        return {column: direction for column, direction in enumerate(asked) if direction}
    refuse_two_readings("monotonic_cst", asked, table)
    numbers = [marked_columns("monotonic_cst", (key,), table.shape[1], names)[0] for key in asked]
    if len(set(numbers)) < len(numbers):
        raise ValueError(f"monotonic_cst gives a column by both its name and number: {asked}.")
    return {n: direction for n, direction in zip(numbers, asked.values(), strict=True) if direction}


def _obstacle(encoder: TableEncoder, column: int, *, standardize: bool) -> str | None:
    own = encoder.encoder_of(column)
    if isinstance(own, Dates):
        return "holds dates, which have seasons. Give a number in their place, such as an age"
    if isinstance(own, Grades):
        return None if standardize else "is an ordered category, whose ranks need standardize=True"
    if not isinstance(own, Numbers):
        return (
            "holds text or a category with no order. If its levels have one, make it numbers, "
            "booleans or an ordered pandas.Categorical"
        )
    if encoder.time and column in encoder.time.columns:
        return "is the time, whose drift may go either way. Use time=None"
    if encoder.exposure and column in encoder.exposure.columns:
        return "is the exposure, which the mean is in proportion to already. Leave it out"
    return None


def check_constraints(encoder: TableEncoder, names: list[Any], *, standardize: bool) -> None:
    """Refuse any that could not be kept."""
    for column in encoder.monotone:
        obstacle = _obstacle(encoder, column, standardize=standardize)
        if encoder.unshrunk and column not in encoder.unshrunk:
            obstacle = obstacle or (
                "also acts through the propensity of unshrunk_features, in either direction. "
                "Constrain only unshrunk columns, or fit one model for each purpose"
            )
        if obstacle:
            raise ValueError(f"monotonic_cst has the column {names[column]!r}, which {obstacle}.")
