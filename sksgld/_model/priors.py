"""Zero-mean normal priors on the weights, with scales that are given or drawn by Gibbs steps."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from torch import Tensor

from sksgld._model.gains import Gains
from sksgld._table.inputs import InputGroup, n_columns
from sksgld._utils.arrays import Arrays
from sksgld._utils.blocks import Block, Layout, Role
from sksgld._utils.forks import cached_property
from sksgld._utils.random import RandomSource
from sksgld._utils.saved import Saved
from sksgld._utils.tuning import Tuning

_WEIGHTS, _BIAS, _ALL = slice(-1), slice(-1, None), slice(None)
_PER_COLUMN, _PER_ROW, _SHARED = (1,), (2,), (1, 2)


@dataclass(frozen=True)
class Precisions:
    """Precisions with a Gamma(shape, shape * variance) prior, over some columns of a block.

    One precision is shared along the axes `pooled` of the (chain, row, column) block.
    """

    name: str
    block: Block
    columns: slice
    pooled: tuple[int, ...]
    shape: float
    #: One for all, or a column with one for each row.
    variance: float | np.ndarray
    initial_variance: float | None = None

    def initial(self, weights: Tensor) -> Tensor:
        """Return starting values."""
        like = weights.sum(self.pooled, keepdim=True)
        return like.new_tensor(1 / (self.initial_variance or self.variance)).expand_as(like)

    def resample_rates(self, precisions: Tensor, rates: Tensor, rng: RandomSource) -> None:
        """Redraw the gamma prior's (chain, precision) `rates` in place, if they are sampled."""
        return


class OwnPrecisions(Precisions):
    """One precision for each weight, whose prior is then Student's t."""

    def initial(self, weights: Tensor) -> Tensor:
        """Suit the weights, so that one which starts far out is not thrown back."""
        return (self.shape + 0.5) / (self.shape * self.variance + weights.square() / 2)


@dataclass(frozen=True)
class InputPrecisions(Precisions):
    """One precision for each input (automatic relevance determination; Neal 1996).

    Inputs of one group share the rate of their gamma prior, itself exponential with mean
    shape * variance, so that a group that does not help is switched off as a whole.
    """

    groups: Sequence[InputGroup] = ()

    @cached_property
    def _members(self) -> np.ndarray:
        names = [group.name for group in self.groups]
        return np.equal.outer(names, list(dict.fromkeys(names)))

    def initial(self, weights: Tensor) -> Tensor:
        variances = weights.new_tensor(initial_input_variances(self.groups))
        return variances.reciprocal().expand(len(weights), 1, -1)

    def resample_rates(self, precisions: Tensor, rates: Tensor, rng: RandomSource) -> None:
        members = rates.new_tensor(self._members)
        by_group = rng.gamma(
            1 + self.shape * members.sum(0), 1 / (self.shape * self.variance) + precisions @ members
        )
        rates.copy_(by_group @ members.T)


def initial_input_variances(groups: Sequence[InputGroup]) -> np.ndarray:
    """Give the columns unit total variance."""
    return np.array([group.start_variance for group in groups]) / n_columns(groups)


@dataclass(frozen=True, eq=False, kw_only=True)
class Prior(Saved):
    """Weights that none of its `precisions` covers have the standard deviation `scale`."""

    scale: float = 1.0
    #: The places in a position of the weights that have the `wide_scale`, whatever else holds.
    wide_weights: tuple[int, ...] = ()
    wide_scale: float = 1.0

    def precisions(self, layout: Layout) -> list[Precisions]:
        """Return the precisions that are sampled."""
        return []

    def fixed_input_variances(self) -> np.ndarray | None:
        """Return the variance of each input's weights, if that is neither sampled nor `scale`."""
        return None

    def weight_gains(self) -> Gains | None:
        """Return the gains that multiply the weights, if there are any."""
        return None

    def input_variances(self, draws: Arrays) -> np.ndarray | None:
        """Return the (chain, draw, input) variance of each input's weights, if that is learned."""
        return None

    def active_units(self, draws: Arrays) -> np.ndarray | None:
        """Return the (chain, draw, layer) number of units in use, if units can switch off."""
        return None


@dataclass(frozen=True, eq=False, kw_only=True)
class LayerPrior(Prior):
    """Learns a scale for each input of an MLP, and for each later layer or each hidden unit.

    `Tuning` explains the gains and the shapes.
    """

    groups: tuple[InputGroup, ...]
    output_gain: float | tuple[float, ...]
    per_unit: bool
    hidden_gain: float
    hidden_shape: float
    input_shape: float
    output_shape: float
    bias_shape: float
    unit_shape: float
    unit_off_scale: float
    unit_in_use_scale: float

    def precisions(self, layout: Layout) -> list[Precisions]:
        (first,), (last,) = (layout.having(role) for role in (Role.INPUT, Role.OUTPUT))
        level = 1 / n_columns(self.groups)
        inputs = "input_precision", first, _WEIGHTS, _PER_COLUMN, self.input_shape, level
        found = [
            InputPrecisions(*inputs, groups=self.groups),
            Precisions("bias_precision", last, _BIAS, _PER_ROW, self.bias_shape, self.scale**2),
        ]
        return found + [self._layer(block) for block in layout.blocks if block != first]

    def _layer(self, block: Block) -> Precisions:
        gains = np.array(self.output_gain)[..., None]
        hidden = _SHARED, self.hidden_shape, self.hidden_gain / block.columns
        output = _PER_ROW, self.output_shape, gains / block.columns
        settings = output if Role.OUTPUT in block.role else hidden
        layer = Precisions(f"layer_precision_{block.name}", block, _WEIGHTS, *settings)
        if not self.per_unit:
            return layer
        return replace(
            layer,
            name=f"unit_precision_{block.name}",
            pooled=_PER_COLUMN,
            shape=self.unit_shape,
            variance=self.unit_off_scale**2,
            initial_variance=np.max(layer.variance),
        )

    def input_variances(self, draws: Arrays) -> np.ndarray:
        return 1 / draws["input_precision"][:, :, 0].astype(np.float64)

    def active_units(self, draws: Arrays) -> np.ndarray | None:
        layers = [array for name, array in draws.items() if name.startswith("unit_precision")]
        counts = [(array < self.unit_in_use_scale**-2).sum((2, 3)) for array in layers]
        return np.stack(counts, axis=-1) if self.per_unit else None


@dataclass(frozen=True, eq=False, kw_only=True)
class GainPrior(LayerPrior):
    """Learns the inputs' scales as `gains`, on weights whose own variances are fixed."""

    gains: Gains

    def precisions(self, layout: Layout) -> list[Precisions]:
        return [p for p in super().precisions(layout) if not isinstance(p, InputPrecisions)]

    def fixed_input_variances(self) -> np.ndarray:
        return initial_input_variances(self.groups)

    def weight_gains(self) -> Gains:
        return self.gains

    def input_variances(self, draws: Arrays) -> np.ndarray:
        return self.fixed_input_variances() * draws["input_gain"].astype(np.float64) ** 2


def layer_prior(
    groups: tuple[InputGroup, ...],
    output_gain: float | tuple[float, ...],
    gains: Gains | None,
    tuning: Tuning,
    *,
    per_unit: bool,
) -> LayerPrior:
    """Return the learned prior of an MLP, with or without gains on its inputs."""
    kind = partial(GainPrior, gains=gains) if gains else LayerPrior
    return kind(
        groups=groups,
        output_gain=output_gain,
        per_unit=per_unit,
        hidden_gain=tuning.hidden_gain if gains else tuning.plain_hidden_gain,
        hidden_shape=tuning.hidden_shape,
        input_shape=tuning.input_shape,
        output_shape=tuning.output_shape,
        bias_shape=tuning.bias_shape,
        unit_shape=tuning.unit_shape,
        unit_off_scale=tuning.unit_off_scale,
        unit_in_use_scale=tuning.unit_in_use_scale,
    )


@dataclass(frozen=True, eq=False, kw_only=True)
class BlockPrior(Prior):
    """Learns one scale for each parameter tensor of a network of unknown structure."""

    #: The shape of a precision's gamma prior is 1, and 1 more for every so many weights.
    weights_per_shape: float

    def precisions(self, layout: Layout) -> list[Precisions]:
        return [
            Precisions(
                f"layer_precision_{block.name}",
                block,
                _ALL,
                _SHARED,
                1 + block.rows * block.columns / self.weights_per_shape,
                self.scale**2 / block.columns,
            )
            for block in layout.blocks
        ]
