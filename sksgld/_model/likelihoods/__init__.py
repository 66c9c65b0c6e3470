"""Likelihoods, one a file. The regressor's `likelihood` argument is a key of `NOISE_FAMILIES`."""

from sksgld._model.likelihoods.base import Likelihood
from sksgld._model.likelihoods.categorical import Categorical
from sksgld._model.likelihoods.gaussian import Gaussian
from sksgld._model.likelihoods.location_scale import LocationScale, NoiseFamily
from sksgld._model.likelihoods.student_t import StudentT

NOISE_FAMILIES: dict[str, NoiseFamily] = {"gaussian": Gaussian(), "student_t": StudentT()}

__all__ = ["NOISE_FAMILIES", "Categorical", "Likelihood", "LocationScale", "NoiseFamily"]
