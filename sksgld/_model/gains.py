"""Gains on the weights, sampled with them, by which the prior switches inputs and terms off.

A scale that is drawn given its weights moves only as fast as all of them do. A gain multiplies
weights whose own prior is fixed, so one number takes a whole column, or the network, in or out.
"""

import math
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
import torch
from torch import Tensor

from sksgld._model.sums import GroupSums
from sksgld._model.terms.network import MLP
from sksgld._table.columns.base import Input, Tier
from sksgld._table.inputs import PLAIN, PROPENSITY, SCORES, n_columns
from sksgld._utils.blocks import Block, Layout, Role
from sksgld._utils.saved import Saved
from sksgld._utils.tuning import Tuning

_NO_CEILING = 1e6  # Under it, a gain with no effects is 1.
_OFF = 1e-9  # Under this one it is as good as 0.


class _Effect(NamedTuple):
    name: Hashable
    size: float
    #: Whether the spread scales it.
    spreading: bool = False


def _input_effects(item: Input, term: str, tuning: Tuning) -> list[_Effect]:
    """Return the effects on an input of the "network" or of the "linear" term."""
    derived, scores = item.tier == Tier.DERIVED, item.group == SCORES
    # What is made of a number's ranks goes with it. A missing cell, or a cycle, stands by itself.
    source = item.column, item.tier == Tier.MISSING, PLAIN if item.order or scores else item.group
    in_network = term == "network"
    if item.tier == Tier.INTERCEPT or (item.unshrunk and not in_network):
        return []
    # What tells columns apart cannot switch an unshrunk one off.
    selected = not item.unshrunk or item.group == PROPENSITY
    return [
        _Effect(term, tuning.overall_effect if in_network else tuning.linear_effect),
        _Effect("threshold", tuning.threshold_effect * selected, spreading=True),
        _Effect(source, tuning.source_effect * selected, spreading=True),
        _Effect((term, source), tuning.network_source_effect * in_network),
        _Effect((term, derived, scores), tuning.kind_effect * (item.group != PLAIN) * selected),
        _Effect(("nonlinear", scores, source), tuning.nonlinear_effect * derived),
        _Effect("decay", tuning.decay_effect * math.log(max(item.order, 1))),
    ]


@dataclass(frozen=True, eq=False, kw_only=True)
class Gains(Saved):
    """gain = ceiling * logistic(sum of effects - log ceiling), with standard normal effects.

    The first effect is the logarithm of the spread, a factor on those that tell columns apart.
    Where it is small all columns count alike, and where it is large each is either on or off.
    """

    #: Of each span: the number of a layer, and the first and the end of some of its rows. Those
    #: rows take the next gains in order, one for each column but the biases'.
    spans: tuple[tuple[int, int, int], ...]
    #: (gain, term): which effects a gain has, and their sizes. A term of size 0 is unused.
    terms: np.ndarray
    sizes: np.ndarray
    ceilings: np.ndarray
    #: Of each effect: whether the spread scales it.
    spreading: np.ndarray
    #: The places of weights that are always 1, which add the levels' intercepts to f. The gains on
    #: all weights of those inputs are off.
    ones: tuple[int, ...]

    @classmethod
    def of(cls, network: MLP, inputs: Sequence[Input], tuning: Tuning) -> Self:
        """Return gains on the network's inputs, and on any linear term's and the network's output.

        At an input's ceiling, one column does the work of all.
        """
        hidden, n_linear = network.hidden, network.n_linear
        effects = [_input_effects(item, "network", tuning) for item in inputs]
        usual = math.sqrt(n_columns([item.group for item in inputs]))
        own = [_OFF if item.tier == Tier.INTERCEPT else usual for item in inputs]
        ceilings = list(own)
        spans = [(0, 0, hidden[0])]
        if n_linear:
            effects += [_input_effects(item, "linear", tuning) for item in inputs]
            effects += [[_Effect("output", tuning.network_effect)]] * hidden[-1]
            ceilings += [_NO_CEILING if i.unshrunk else c for i, c in zip(inputs, own, strict=True)]
            ceilings += [tuning.network_ceiling] * hidden[-1]
            spans += [(0, hidden[0], hidden[0] + n_linear), (len(hidden), 0, n_linear)]
        places: dict[Hashable, int] = {"spread": 0}
        sizes = np.zeros((len(effects), max(map(len, effects))))
        terms, spreading = np.zeros(sizes.shape, dtype=np.int64), {0: False}
        for gain, some in enumerate(effects):
            for term, effect in enumerate(some):
                if effect.size:
                    terms[gain, term] = place = places.setdefault(effect.name, len(places))
                    sizes[gain, term], spreading[place] = effect.size, effect.spreading
        return cls(
            spans=tuple(spans),
            terms=terms,
            sizes=sizes,
            ceilings=np.array(ceilings),
            spreading=np.array(list(spreading.values()), dtype=float),
            ones=tuple(
                network.linear_weights([number], n_linear)[item.target]
                for number, item in enumerate(inputs)
                if item.target is not None and item.target < n_linear
            ),
        )

    @property
    def block(self) -> Block:
        """The effects, which come last in a position."""
        return Block("effects", Role.EFFECT, 1, len(self.spreading))

    def places(self, layout: Layout) -> np.ndarray:
        """Return of each span: where its weights start, its rows, and its first and end gain."""
        starts, found, end = np.cumsum([0, *np.prod(layout.shapes, axis=1)]), [], 0
        for layer, first_row, end_row in self.spans:
            n_columns = layout.blocks[layer].columns
            start, rows = starts[layer] + first_row * n_columns, end_row - first_row
            found.append((start, rows, end, end := end + n_columns - 1))
        return np.array(found, dtype=np.int64)


class GainPass:
    """Takes positions to weights of a `layout`, and gradients back."""

    def __init__(self, gains: Gains, layout: Layout, like: Tensor) -> None:
        self._n_effects, self._places = len(gains.spreading), gains.places(layout).tolist()
        self._terms = torch.as_tensor(gains.terms, device=like.device)
        self._by_effect = GroupSums(self._terms.flatten(), self._n_effects)
        self._sizes, self._spreading, self._ceilings = map(
            like.new_tensor, (gains.sizes, gains.spreading, gains.ceilings)
        )
        self._log_ceilings = self._ceilings.log()
        self._ones = self._terms.new_tensor(gains.ones)

    def _spans(self, flat: Tensor) -> list[tuple[Tensor, Tensor]]:
        """Return the (chain, row, column) part of each span, and the gains on it."""
        return [
            (
                flat.narrow(1, start, rows * (end - first + 1)).unflatten(1, (rows, -1))[..., :-1],
                self._gains[:, None, first:end],
            )
            for start, rows, first, end in self._places
        ]

    def forward(self, position: Tensor, weights: Tensor) -> Tensor:
        """Write the `weights` that a position stands for, and return the first span's gains."""
        effects = position[:, -self._n_effects :]
        self._factors = (effects[:, :1] * self._spreading).exp_()
        self._effects = effects * self._factors
        sums = (self._effects[:, self._terms] * self._sizes).sum(2)
        self._shares = sums.sub_(self._log_ceilings).sigmoid_()
        self._gains = self._shares * self._ceilings
        weights.copy_(position[:, : -self._n_effects])
        self._weights = [part.mul_(gains) for part, gains in self._spans(weights)]
        weights.index_fill_(1, self._ones, 1)
        return self._gains[:, : self._weights[0].shape[2]]

    def backward(self, gradient: Tensor) -> None:
        """Turn the gradient in the last weights, which it starts with, into the position's."""
        sums, effects = [], gradient[:, -self._n_effects :]
        for (part, gains), weights in zip(self._spans(gradient), self._weights, strict=True):
            sums.append((part * weights).sum(1))
            part.mul_(gains)
        slopes = torch.cat(sums, dim=1).mul_(1 - self._shares)
        effects.copy_(self._by_effect((slopes[:, :, None] * self._sizes).flatten(1)))
        spread = (effects * self._effects) @ self._spreading
        effects.mul_(self._factors)[:, 0] = spread
