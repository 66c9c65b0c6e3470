"""Days of the month or the year on which y stands out each time that they come round.

As levels of a category, all days shrink alike. So the chains would often take one that lies far
from the rest for a day of wide noise. An input that holds its rough effect leads them to it.
"""

from dataclasses import replace

import numpy as np
import pandas as pd

from sksgld._config.tuning import Tuning
from sksgld._input.encoders.calendar import Days
from sksgld._input.encoders.dates import Dates
from sksgld._input.encoding import TableEncoder
from sksgld._input.pilot import Pilot
from sksgld._input.scaling import normal_scores


def _marked(days: Days, seconds: np.ndarray, errors: np.ndarray, tuning: Tuning) -> Days:
    """By normal scores of each date's mean error, one wild date cannot make a day stand out."""
    frame = pd.DataFrame({"code": days.codes(seconds), "date": seconds // 86400, "error": errors})
    dates = frame.groupby("date").mean()
    dates["score"] = normal_scores(dates["error"].to_numpy())
    by_day, effects = dates.groupby("code"), np.zeros(len(days.levels))
    beliefs = np.interp(
        np.abs(by_day["score"].sum()) / by_day.size() ** 0.5, tuning.holiday_scores, (0, 1)
    )
    found = by_day["error"].median() * beliefs
    effects[found.index.astype(int)] = found
    return replace(days, effects=(*days.effects, effects)) if effects.any() else days


def without_holidays(encoder: TableEncoder) -> TableEncoder:
    """Undo `mark_holidays`."""
    encoders = tuple(
        replace(e, days=tuple(replace(days, effects=()) for days in e.days))
        if isinstance(e, Dates)
        else e
        for e in encoder.encoders
    )
    return replace(encoder, encoders=encoders)


def mark_holidays(pilot: Pilot, targets: np.ndarray, tuning: Tuning) -> TableEncoder:
    """Return the pilot's encoder with such inputs, given the rows' scaled (row, target) y."""
    encoders = list(pilot.encoder.encoders)
    for place, dates in enumerate(encoders):
        if not (isinstance(dates, Dates) and dates.days):
            continue
        others = (*encoders[:place], replace(dates, days=()), *encoders[place + 1 :])
        numbers, days = pilot.sample(), dates.days
        rough = replace(pilot, encoder=replace(pilot.encoder, encoders=others))
        seconds = dates.known(pilot.cells[pilot.rows[numbers], dates.columns[0]])
        for y in targets[numbers].T.astype(np.float64):
            errors = y - rough.predict(numbers, y)
            days = tuple(_marked(item, seconds, errors, tuning) for item in days)
        encoders[place] = replace(dates, days=days)
    return replace(pilot.encoder, encoders=tuple(encoders))
