"""Plots in the style of scikit-learn's displays. They need matplotlib.

Each is made by `from_estimator` or `from_predictions`, keeps its numbers as attributes, and can
be drawn again by `plot`. Pass `ax=` to draw into your own figure or over another display; `ax_`
and `figure_` hold what was drawn on. Estimators may be wrapped as for `sksgld.predict_dist`.
"""

from sksgld.plots._bands import PredictionBandDisplay
from sksgld.plots._effects import EffectDisplay
from sksgld.plots._explanations import ExplanationDisplay
from sksgld.plots._regression_calibration import RegressionCalibrationDisplay
from sksgld.plots._rejection import RejectionDisplay
from sksgld.plots._reliability import ReliabilityDisplay
from sksgld.plots._survival import SurvivalDisplay
from sksgld.plots._traces import TraceDisplay

__all__ = [
    "EffectDisplay",
    "ExplanationDisplay",
    "PredictionBandDisplay",
    "RegressionCalibrationDisplay",
    "RejectionDisplay",
    "ReliabilityDisplay",
    "SurvivalDisplay",
    "TraceDisplay",
]
