"""Models described in built-in types and NumPy arrays, as saved estimators hold them."""

from typing import Any

import numpy as np

from sksgld._model.likelihoods import NOISE_FAMILIES, Categorical, Likelihood, LocationScale
from sksgld._model.module import ModuleFactory, ModuleNetwork, module_constants
from sksgld._model.network import MLP
from sksgld._model.posterior import Model
from sksgld._model.priors import (
    Prior,
    initial_input_variances,
    learned_block_prior,
    learned_mlp_prior,
)

Spec = dict[str, Any]


def build_likelihood(spec: Spec) -> Likelihood:
    """Return the likelihood that `spec` describes."""
    if spec["family"] == "categorical":
        return Categorical(spec["n_classes"])
    family = NOISE_FAMILIES[spec["family"]]
    return LocationScale(family, spec["variance"], spec["prior"], spec["bounds"])


def describe_model(
    likelihood: Spec,
    input_kinds: np.ndarray,
    hidden_layer_sizes: tuple[int, ...] | None,
    activation: str,
    prior_scale: str | float,
    module: ModuleFactory | None,
    seed: int,
) -> Spec:
    """Describe an MLP, or the network that `module` makes."""
    sizes = len(input_kinds), build_likelihood(likelihood).n_outputs
    return {
        "likelihood": likelihood,
        "input_kinds": input_kinds,
        "hidden_layer_sizes": hidden_layer_sizes,
        "activation": activation,
        "prior_scale": prior_scale,
        "module": module,
        "module_constants": {} if module is None else module_constants(module, *sizes, seed),
    }


def build_model(spec: Spec) -> Model:
    """Return the model that `spec` describes."""
    likelihood, kinds = build_likelihood(spec["likelihood"]), spec["input_kinds"]
    scale = spec["prior_scale"]
    network: MLP | ModuleNetwork
    if spec["module"] is None:
        sizes = [len(kinds), *spec["hidden_layer_sizes"], likelihood.n_outputs]
        network = MLP(sizes, spec["activation"], np.sqrt(initial_input_variances(kinds)).tolist())
        learned = learned_mlp_prior(
            network.shapes, kinds, likelihood.output_gain, per_unit=scale == "per_unit"
        )
    else:
        constants = spec["module_constants"]
        network = ModuleNetwork(spec["module"], len(kinds), likelihood.n_outputs, constants)
        learned = learned_block_prior(network.shapes)
    prior = learned if isinstance(scale, str) else Prior(network.shapes, scale)
    return Model(network, likelihood, prior)
