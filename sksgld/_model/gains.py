"""A gain on each input's weights, sampled with them, by which the prior switches inputs off.

A scale that is drawn given its weights moves only as fast as all of them do. A gain multiplies
weights whose own prior is fixed, so one number takes a whole column in or out.
"""

import math
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import torch
from torch import Tensor

from sksgld._blocks import Block, Role
from sksgld._config.tuning import Tuning
from sksgld._input.encoders.base import Input, Tier
from sksgld._input.groups import PLAIN, n_columns
from sksgld._model.sums import GroupSums
from sksgld._saved import Saved

_SOURCE_TERM = 2


def _effects(item: Input, tuning: Tuning) -> list[tuple[Hashable, float, bool]]:
    """Return the name and size of each effect on an input, and whether the spread scales it."""
    derived, category = item.tier == Tier.DERIVED, item.tier != Tier.DERIVED and item.group != PLAIN
    # Harmonics go with their number. That a cell is missing, or a date's cycle, stands by itself.
    source = item.column, item.tier == Tier.MISSING, PLAIN if item.order else item.group
    return [
        ("overall", tuning.overall_effect, False),
        ("threshold", tuning.threshold_effect, True),
        (source, tuning.source_effect, True),
        ("derived" if derived else "category", tuning.kind_effect * (derived or category), False),
        (("nonlinear", source), tuning.nonlinear_effect * derived, False),
        ("decay", tuning.decay_effect * math.log(max(item.order, 1)), False),
    ]


@dataclass(frozen=True, eq=False, kw_only=True)
class Gains(Saved):
    """gain = ceiling * logistic(sum of effects - log ceiling), with standard normal effects.

    The first effect is the logarithm of the spread, a factor on those that tell columns apart.
    Where it is small all columns count alike, and where it is large each is either on or off.
    """

    #: (input, term): which effects an input has, and their sizes.
    terms: np.ndarray
    sizes: np.ndarray
    #: Of each effect: whether the spread scales it, and where it starts.
    spreading: np.ndarray
    start: np.ndarray
    ceiling: float

    @classmethod
    def of(cls, inputs: Sequence[Input], links: np.ndarray, n_rows: int, tuning: Tuning) -> Self:
        """Return the gains for these inputs. At the ceiling, one column does the work of all.

        `links` run from 0 to 1, and say how clearly each input goes with y.
        """
        places: dict[Hashable, int] = {"spread": 0}
        effects = [_effects(item, tuning) for item in inputs]
        terms = np.array(
            [
                [places.setdefault(name, len(places)) if size else 0 for name, size, _ in own]
                for own in effects
            ],
            dtype=np.int64,
        )
        sizes, scaled = np.array([[term[1:] for term in own] for own in effects]).transpose(2, 0, 1)
        spreading, start = np.zeros((2, len(places)))
        spreading[terms], sources = scaled, terms[:, _SOURCE_TERM]
        count = n_columns([item.group for item in inputs])

        def start_at(rows: float, between: tuple[float, float], lowest: float) -> float:
            return float(np.interp(np.log(rows), np.log(between), (lowest, tuning.highest_start)))

        typical = start_at(n_rows, tuning.start_rows, tuning.few_rows_start)
        unlinked = start_at(n_rows / count, tuning.unlinked_start_rows, tuning.unlinked_start)
        low = min(typical, unlinked)
        n_linked = np.clip(len(np.unique(sources[links > 0])), 1, count)
        high = min(typical + math.log(count / n_linked) / 2, tuning.highest_start)
        start[places["overall"]] = low / tuning.overall_effect
        np.maximum.at(start, sources, links * (high - low) / tuning.source_effect)
        ceiling = math.sqrt(count)
        return cls(terms=terms, sizes=sizes, spreading=spreading, start=start, ceiling=ceiling)

    @property
    def block(self) -> Block:
        """The effects, which come last in a position."""
        return Block("effects", Role.EFFECT, 1, len(self.start))


class GainPass:
    """Takes positions to weights and gradients back, for a first layer of the shape `first`."""

    def __init__(self, gains: Gains, first: Block, like: Tensor) -> None:
        self._ceiling, self._n_effects, self._first = gains.ceiling, len(gains.start), first
        self._terms = torch.as_tensor(gains.terms, device=like.device)
        self._by_effect = GroupSums(self._terms.flatten(), self._n_effects)
        self._sizes, self._spreading = map(like.new_tensor, (gains.sizes, gains.spreading))

    def _on_inputs(self, flat: Tensor) -> Tensor:
        shape = self._first.rows, self._first.columns
        return flat[:, : math.prod(shape)].unflatten(1, shape)[:, :, :-1]

    def forward(self, position: Tensor, weights: Tensor) -> Tensor:
        """Write the `weights` that a position stands for, and return the (chain, input) gains."""
        effects = position[:, -self._n_effects :]
        self._factors = (effects[:, :1] * self._spreading).exp_()
        self._effects = effects * self._factors
        sums = (self._effects[:, self._terms] * self._sizes).sum(2)
        self._shares = sums.sub_(math.log(self._ceiling)).sigmoid_()
        self._gains = self._shares * self._ceiling
        weights.copy_(position[:, : -self._n_effects])
        self._weights = self._on_inputs(weights).mul_(self._gains[:, None])
        return self._gains

    def backward(self, gradient: Tensor) -> None:
        """Turn the gradient in the last weights, which it starts with, into the position's."""
        inputs, effects = self._on_inputs(gradient), gradient[:, -self._n_effects :]
        slopes = (inputs * self._weights).sum(1).mul_(1 - self._shares)
        inputs.mul_(self._gains[:, None])
        effects.copy_(self._by_effect((slopes[:, :, None] * self._sizes).flatten(1)))
        spread = (effects * self._effects) @ self._spreading
        effects.mul_(self._factors)[:, 0] = spread
