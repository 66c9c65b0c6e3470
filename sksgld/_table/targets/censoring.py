"""A target that is known only as a range for some rows."""

from dataclasses import dataclass, replace
from typing import Any, Self

import narwhals.stable.v2 as nw
import numpy as np
from numpy.typing import ArrayLike

from sksgld._table.scaling import has_spread, normal_scores
from sksgld._table.targets.labels import MAX_TARGET, as_floats, is_censored, refuse_rows
from sksgld._table.targets.observations import Observations
from sksgld._utils.warn import warn

_RANGE = np.dtype([("lower", np.float64), ("upper", np.float64)])
_RECIPE = "For times to an event, pass censored(time, numpy.where(event, time, numpy.inf))."
_FEW_ENDS = 4  # True ranges from only two lower ends have few upper ones too.


def censored(lower: ArrayLike, upper: ArrayLike) -> np.ndarray:
    """Return a target for `SGLDRegressor` that is known only as a range for some rows.

    Equal ends are an exact value. Otherwise y is above `lower`, and at most `upper`; but a closed
    range from 0 includes 0.

    Parameters
    ----------
    lower, upper : array-like of shape (n_samples,), or float
        The ends. `numpy.inf` is an open upper end, as for a row that has had no event yet, and
        `-numpy.inf` an open lower one.

    Returns
    -------
    ndarray of shape (n_samples,)
        A structured array with the fields `lower` and `upper`, which can be split like any y.

    Examples
    --------
    >>> y = censored(time, np.where(event, time, np.inf))  # survival times
    >>> y = censored(np.where(detected, reading, 0), np.where(detected, reading, limit))
    """
    if any(np.asarray(end).dtype == bool for end in (lower, upper)):
        raise ValueError(f"lower and upper are ends, and not flags. {_RECIPE}")
    ends = as_floats("lower", lower), as_floats("upper", upper)
    if len(shapes := {end.shape for end in ends} - {()}) != 1 or len(shape := shapes.pop()) != 1:
        raise ValueError(
            "lower and upper must be columns of one length, or one of them a number; got the "
            f"shapes {ends[0].shape} and {ends[1].shape}."
        )
    if _are_flags(ends[0]) and len(np.unique(ends[1])) > _FEW_ENDS and np.isfinite(ends[1]).all():
        raise ValueError(f"lower holds flags, but it is an end, as upper is. {_RECIPE}")
    y = np.empty(shape, _RANGE)
    y["lower"], y["upper"] = ends
    _check_ends(y["lower"], y["upper"])
    return y


def _are_flags(values: np.ndarray) -> bool:
    """Tell whether they are events of 0 and 1, or of 1 and 2 as R writes them."""
    return values.ndim == 1 and set(np.unique(values)[:3]) in ({1}, {0, 1}, {1, 2})


def _check_ends(low: np.ndarray, high: np.ndarray) -> None:
    refuse_rows(
        np.isnan(low) | np.isnan(high), "has NaN", "An open end is -numpy.inf or numpy.inf."
    )
    refuse_rows(low > high, "has a lower end above its upper end", f"Repair them. {_RECIPE}")
    refuse_rows(
        (low == high) & np.isinf(low), "has the same infinity at both ends", "Give a finite end."
    )
    sizes = np.abs([low, high])
    huge = ((sizes > MAX_TARGET) & (sizes < np.inf)).any(0)
    refuse_rows(huge, f"has an end beyond {MAX_TARGET:g}", "Rescale it.")


def refuse_censored(y: Any, what: str) -> None:
    """Say so if `what` is asked of a censored y."""
    if is_censored(y):
        raise ValueError(
            f"{what} is undefined for a censored y. The regressor's score, "
            "negative_log_likelihood, pit_values and regression_calibration_error take one."
        )


def warn_of_censored_frame(y: Any) -> None:
    """Speak up about a frame that looks like a censored y, and would be fitted as two targets."""
    frame = nw.from_native(y, eager_only=True, pass_through=True)
    if not isinstance(frame, nw.DataFrame) or frame.shape[1] != 2:
        return
    flags = [dtype == nw.Boolean for dtype in frame.schema.dtypes()]
    if tuple(frame.columns) == _RANGE.names or sum(flags) == 1:
        warn(
            f"The columns {frame.columns} of y are taken as two targets. If they are one that is "
            f"censored, pass sksgld.censored(lower, upper). {_RECIPE}",
        )


def read_ranges(y: Any) -> np.ndarray:
    """Return the (row, 2) ends of what `censored` gave, or of scikit-survival's (event, time)."""
    names = (y := np.asarray(y)).dtype.names or ()
    pair = y.ndim == 1 and len(names) == 2 and names != _RANGE.names
    if pair and y.dtype[0].kind in "biuf" and np.isin(y[names[0]], (0, 1)).all():
        time = as_floats("The survival time", y[names[1]])
        refuse_rows(
            ~np.isfinite(time), "has a survival time of NaN or infinity", "Drop those rows."
        )
        refuse_rows(time < 0, "has a negative survival time", "Repair or drop those rows.")
        return np.column_stack([time, np.where(y[names[0]], time, np.inf)])
    if y.ndim != 1 or names != _RANGE.names:
        raise ValueError(
            "A structured y must come from sksgld.censored, or be a column of scikit-survival's "
            "(event, time) with events of True and False, or 1 and 0; got "
            f"{y.dtype} of shape {y.shape}."
        )
    ends = [as_floats(name, y[name]) for name in names]
    _check_ends(*ends)
    return np.column_stack(ends)


@dataclass(frozen=True, eq=False, kw_only=True)
class Censored(Observations):
    """One target with (row, 2) `ranges`. Its `values` are points in those, for rough work alone."""

    ranges: np.ndarray

    @classmethod
    def of(cls, ranges: np.ndarray, weights: np.ndarray, bounds: np.ndarray) -> Self:
        """Check the rows that count, within any stated `bounds`, which may be NaN."""
        (lower, upper), (low, high), exact = ranges.T, bounds, ranges[:, 0] == ranges[:, 1]
        outside = (upper < low) | (lower > high) | ((lower == high) & ~exact)
        refuse_rows(
            outside,
            f"has a range outside bounds={tuple(bounds.tolist())}",
            "Repair them, or widen bounds.",
        )
        lower = np.where(lower < low, -np.inf, lower)
        upper = np.where((upper >= high) & ~exact, np.inf, upper)
        for ends, side in ((upper, "upper"), (lower, "lower")):
            if np.isinf(ends[weights > 0]).all():
                raise ValueError(
                    f"Every row of y has an open {side} end, so nothing shows how far y goes. At "
                    "least one event or reading is needed."
                )
        # From 0 up to a limit, a range is most likely a reading that was too small to detect.
        values = np.where(np.isinf(lower) | (lower == 0), upper, lower)
        between = np.isfinite(lower) & np.isfinite(upper) & (lower != 0)
        values[between] = lower[between] / 2 + upper[between] / 2
        known = values[np.isfinite(values) & (weights > 0)]
        if not has_spread(known.min(), known.max()):
            raise ValueError(
                f"All that y tells is on which side of {known[0]:.6g} each row lies, and not how "
                "far. Predict that with SGLDClassifier."
            )
        values = np.where(np.isfinite(values), values, np.median(known).clip(lower))
        return cls(values[:, None], weights, ranges=np.column_stack([lower, upper]))

    def take(self, rows: np.ndarray, weights: np.ndarray) -> Self:
        return replace(super().take(rows, weights), ranges=self.ranges[rows])

    @property
    def exact(self) -> np.ndarray:
        return self.ranges[:, 0] == self.ranges[:, 1]

    @property
    def target_ranges(self) -> np.ndarray:
        return self.ranges[None]

    @property
    def sides(self) -> np.ndarray:
        lower, upper = self.ranges.T
        return np.where(
            np.isinf(upper), 1.0, -1.0 * ((upper > lower) & (self.values[:, 0] == upper))
        )

    @property
    def follow_up(self) -> float:
        """The greatest finite end, if any row's upper one is open. Beyond, nothing was seen."""
        finite = np.isfinite(self.ranges)
        return np.inf if finite[:, 1].all() else float(self.ranges[finite].max())

    @property
    def identity(self) -> np.ndarray:
        finite = np.isfinite(self.ranges)
        return np.hstack([np.where(finite, self.ranges, self.values), finite])

    def scores(self) -> np.ndarray:
        """Rank each row by how many are surely below it, less those surely above (Gehan 1965)."""
        lower, upper = self.ranges.T
        below = np.searchsorted(np.sort(upper), lower)
        not_above = np.searchsorted(np.sort(lower), upper, "right")
        return normal_scores(np.reshape(below + not_above, (-1, 1)))
