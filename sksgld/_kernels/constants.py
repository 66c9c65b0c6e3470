"""What the kernels share with their twins in torch. Importing it compiles nothing."""

import numpy as np
from scipy.special import bernoulli, factorial

#: The values of `Likelihood.kernel`.
CATEGORICAL, GAUSSIAN, STUDENT_T, FLEXIBLE, NEGATIVE_BINOMIAL, POISSON = CODES = range(6)
MAX_LOG_MEAN = 30  # Far from the data, a count's mean stops at 1e13.
#: In scaled units: the reach of an exact value among rows that have cells.
POINT = 1e-7

# A rounded normal is summed over this many points each way while its standard deviation is under
# 1. From there on, as many terms of the Euler-Maclaurin series are right to 1e-6 of a step.
TERMS = 6
ORDERS = range(2, 2 * TERMS + 1, 2)
MIDPOINT_TERMS = tuple((1 - 2 ** (1 - n)) * bernoulli(n)[n] / factorial(n) for n in ORDERS)

_NODES, _WEIGHTS = np.polynomial.legendre.leggauss(12)
#: Gauss-Legendre's nodes and weights for the range from 0 to 1. They serve one side of a normal.
RULE = tuple(zip(((1 + _NODES) / 2).tolist(), (_WEIGHTS / 2).tolist(), strict=True))
#: In standard deviations.
REACH = 6.5

#: Of a curve. A whole number of vectors on any processor.
N_KNOTS = 32
#: Where z logistic(z) stops falling.
SILU_MINIMUM = -1.278464542761074
