"""The saved form of a fitted model."""

from sksgld._storage.fitted import FittedModel
from sksgld._storage.migrations import MIGRATIONS
from sksgld._utils.saved import Plain, from_plain, to_plain

#: This format is released: raise it with any change to a `Saved` type's fields or meaning.
FORMAT = 4


def write(fitted: FittedModel) -> Plain:
    """Return built-in types and NumPy arrays (and the user's `module`, if any)."""
    return {"format": FORMAT, "fitted": to_plain(fitted)}


def read(saved: Plain) -> FittedModel:
    """Undo `write` of this or any earlier release."""
    if saved["format"] > FORMAT:
        raise ValueError(
            f"This model was saved in format {saved['format']}, and this version of sksgld reads "
            f"formats up to {FORMAT}. Upgrade sksgld to load it."
        )
    while saved["format"] < FORMAT:
        saved = MIGRATIONS[saved["format"]](saved)
    return from_plain(saved["fitted"])
