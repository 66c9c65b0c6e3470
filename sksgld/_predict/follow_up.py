"""Warnings for predictions that depend on what comes after the last follow-up."""

import numpy as np

from sksgld._utils.warn import warn


def warn_of_means(follow_up: np.ndarray | float, mean: np.ndarray, variance: np.ndarray) -> None:
    """Warn if a good part of any distribution lies past its `follow_up`."""
    if (past := mean + np.sqrt(variance) > follow_up).any():
        last = np.broadcast_to(follow_up, past.shape)[past].min()
        warn(
            f"Some predictions reach well past the last follow-up, at {last:.6g}. Their shape "
            "there is a guess, and their mean and variance depend on it. Use predict_dist(X).sf(t) "
            "for a t up to then, or the median, .ppf(0.5), where that is earlier.",
        )


def warn_of_times(follow_up: np.ndarray | float, times: np.ndarray) -> None:
    """Warn if any of the `times` is past its `follow_up`."""
    if (past := times > follow_up).any():
        last = np.broadcast_to(follow_up, past.shape)[past].min()
        warn(
            f"Some of these times are past the last follow-up, at {last:.6g}. No training row was "
            "watched for longer, so the probabilities there are a guess.",
        )
