"""Sampler settings for the estimators' `sampler` argument.

They are scikit-learn parameter objects, so a search can reach `sampler__friction` and the like.
"""

from sksgld.samplers._langevin import Langevin
from sksgld.samplers._random_walk import RandomWalk
from sksgld.samplers._sghmc import SGHMC
from sksgld.samplers._sgld import SGLD
from sksgld.samplers._tempering import ParallelTempering

__all__ = ["SGHMC", "SGLD", "Langevin", "ParallelTempering", "RandomWalk"]
