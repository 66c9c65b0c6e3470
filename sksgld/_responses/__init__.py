"""Responses, one a file: how y depends on the network's outputs.

Tensors put the chain or draw first and the row last: outputs are (chain, output, row).
"""

from sksgld._responses.base import NumericResponse
from sksgld._responses.flexible import Flexible
from sksgld._responses.gaussian import Gaussian
from sksgld._responses.negative_binomial import NegativeBinomial
from sksgld._responses.poisson import Poisson
from sksgld._responses.student_t import StudentT

#: By the values of the regressor's `likelihood` argument.
NUMERIC_RESPONSES: dict[str, type[NumericResponse]] = {
    kind.name: kind for kind in (Flexible, Gaussian, StudentT, NegativeBinomial, Poisson)
}
