"""What the terms that have rows of the input layer share: the prior of those rows."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from sksgld._model.priors import PER_COLUMN, PER_ROW, WEIGHTS, Precisions
from sksgld._model.terms.base import Request, Term, Weights
from sksgld._table.inputs import SCORES, Input, InputGroup, Tier, n_columns
from sksgld._utils.arrays import Arrays
from sksgld._utils.constants import Constant
from sksgld._utils.forks import cached_property
from sksgld._utils.late import Tensor
from sksgld._utils.random import RandomSource

_INPUT_SHAPE = _BIAS_SHAPE = 1
# Later layers' weights times the root of their fan-in. From smaller ones, SGLD's early steps are
# too long for the curvature that follows.
_START_LAYER = 2
_START_OUTPUT = 0.05  # From larger outputs, the chains of a model with a log link stay apart.


@dataclass(frozen=True)
class InputPrecisions(Precisions):
    """One precision for each input (automatic relevance determination; Neal 1996).

    Inputs of one group share the rate of their gamma prior, itself exponential with mean
    shape * variance, so that a group that does not help is switched off as a whole.
    """

    groups: Sequence[InputGroup] = ()

    @cached_property
    def _members(self) -> Constant:
        names = [group.name for group in self.groups]
        return Constant(np.equal.outer(names, list(dict.fromkeys(names))).astype(float))

    def initial(self, weights: Tensor) -> Tensor:
        variances = weights.new_tensor(initial_input_variances(self.groups))
        return variances.reciprocal().expand(len(weights), 1, -1)

    def resample_rates(self, precisions: Tensor, rates: Tensor, rng: RandomSource) -> None:
        members = self._members.like(rates)
        by_group = rng.gamma(
            1 + self.shape * members.sum(0), 1 / (self.shape * self.variance) + precisions @ members
        )
        rates.copy_(by_group @ members.T)


def initial_input_variances(groups: Sequence[InputGroup]) -> np.ndarray:
    """Give the columns unit total variance."""
    return np.array([group.start_variance for group in groups]) / n_columns(groups)


@dataclass(frozen=True, eq=False, kw_only=True)
class InputLayerTerm(Term):
    """Its layers are (units, inputs + 1) matrices, with their biases in the last column."""

    #: Of each input.
    groups: tuple[InputGroup, ...]
    #: The prior standard deviation of every weight, or None if scales are learned.
    scale: float | None
    #: Whether an input's scale is learned as a gain, on weights of a fixed variance. Otherwise it
    #: is drawn given those weights.
    gained: bool
    n_outputs: int

    @staticmethod
    def _fields(request: Request) -> dict[str, Any]:
        tuning = request.tuning
        factors = {Tier.DERIVED: tuning.derived_variance, Tier.CURVE: tuning.curve_variance}

        def group(item: Input) -> InputGroup:
            factor = factors.get(item.tier, 1) if item.group != SCORES else 1
            return replace(item.group, start_variance=factor * item.group.start_variance)

        groups = tuple(map(group, request.inputs))
        return {"groups": groups, "scale": request.scale, "gained": request.gained}

    def initialize(self, weights: Weights, rng: RandomSource) -> None:
        """Start with sums of order one and outputs near zero."""
        first, *later = map(rng.normal_, weights)
        first.mul_(first.new_tensor([*np.sqrt(initial_input_variances(self.groups)), 0]))
        for layer in later:
            layer.mul_(_START_LAYER * layer.shape[2] ** -0.5)
        weights[-1].mul_(_START_OUTPUT)

    def precisions(self) -> list[Precisions]:
        if self.scale is not None:
            return []
        biases = Precisions("bias_precision", -1, slice(-1, None), PER_ROW, _BIAS_SHAPE, 1.0)
        prior = _INPUT_SHAPE, 1 / n_columns(self.groups)
        own = InputPrecisions("input_precision", 0, WEIGHTS, PER_COLUMN, *prior, groups=self.groups)
        return [biases] if self.gained else [own, biases]

    def fix_precisions(self, precisions: Weights) -> None:
        if self.scale is not None:
            for layer in precisions:
                layer.fill_(self.scale**-2)
        elif self.gained:
            variances = initial_input_variances(self.groups)
            precisions[0][:, :, :-1] = precisions[0].new_tensor(1 / variances)

    def exported(self, draws: Arrays) -> Arrays:
        if self.scale is not None:
            return {}
        if self.gained:
            variances = initial_input_variances(self.groups) * np.float64(draws["input_gain"]) ** 2
        else:
            variances = 1 / np.float64(draws["input_precision"][:, :, 0])
        return {"input_scale": np.sqrt(variances)}
