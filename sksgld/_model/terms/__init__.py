"""The terms of f, one a file. `base` says what a term owns."""

from sksgld._model.terms.base import Term
from sksgld._model.terms.curves import Curves
from sksgld._model.terms.levels import Embeddings
from sksgld._model.terms.linear import Linear
from sksgld._model.terms.module import ModuleNetwork
from sksgld._model.terms.network import MLP

#: A model has those that want to be in it, in this order.
TERMS: list[type[Term]] = [ModuleNetwork, MLP, Linear, Curves, Embeddings]
