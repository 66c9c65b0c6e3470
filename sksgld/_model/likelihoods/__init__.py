"""Likelihoods, one a file: how y depends on the network's outputs.

Tensors put the chain or draw first and the row last: outputs are (chain, output, row).
"""

from sksgld._model.likelihoods.base import NumericLikelihood
from sksgld._model.likelihoods.flexible.likelihood import Flexible
from sksgld._model.likelihoods.gaussian import Gaussian
from sksgld._model.likelihoods.negative_binomial import NegativeBinomial
from sksgld._model.likelihoods.poisson import Poisson
from sksgld._model.likelihoods.student_t import StudentT

#: By the values of the regressor's `likelihood` argument.
NUMERIC_LIKELIHOODS: dict[str, type[NumericLikelihood]] = {
    kind.name: kind for kind in (Flexible, Gaussian, StudentT, NegativeBinomial, Poisson)
}
