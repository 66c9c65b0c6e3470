"""Gains on the weights, sampled with them, by which the prior switches inputs and terms off.

A scale that is drawn given its weights moves only as fast as all of them do. A gain multiplies
weights whose own prior is fixed, so one number takes a whole column, or the network, in or out.
"""

import math
from collections.abc import Hashable
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple, Self

import numpy as np

from sksgld._model.sums import GroupSums
from sksgld._table.inputs import CURVES, PLAIN, SCORES, Input, Tier, n_columns
from sksgld._utils.late import Tensor, torch
from sksgld._utils.saved import Saved
from sksgld._utils.tuning import Tuning

_OFF = 1e-9  # Under this ceiling, a gain is as good as 0.


class Effect(NamedTuple):
    """A standard normal number, times a size. Gains that name the same one share it."""

    name: Hashable
    size: float
    #: Whether the spread scales it.
    spreading: bool = False


class Span(NamedTuple):
    """Some rows of a layer, with a gain on each of their columns but the biases'."""

    #: Where they begin in a position.
    start: int
    n_rows: int
    effects: list[list[Effect]]
    ceilings: list[float]
    #: The places of weights that are always 1.
    ones: tuple[int, ...] = ()


def input_span(
    start: int,
    n_rows: int,
    inputs: list[Input],
    term: str,
    overall: float,
    own: float,
    tuning: Tuning,
) -> Span:
    """Return the gains on a `term`'s inputs. At its ceiling, one column does the work of all.

    The term has an effect of the size `overall` on all of them, and one of its `own` on each
    source. A level's intercept or slope goes straight to f, so its gains are off.
    """

    def effects(item: Input) -> list[Effect]:
        derived, scores = item.tier in (Tier.DERIVED, Tier.CURVE), item.group == SCORES
        # What is made of a number's ranks goes with it. A missing cell or a cycle stands by itself.
        kind = PLAIN if item.order or item.group in (SCORES, CURVES) else item.group
        source, selected = (item.column, item.tier == Tier.MISSING, kind), item.selected
        return [
            Effect(term, overall),
            Effect("threshold", tuning.threshold_effect * selected, spreading=True),
            Effect(source, tuning.source_effect * selected, spreading=True),
            Effect((term, source), own),
            Effect((term, derived, scores), tuning.kind_effect * (item.group != PLAIN) * selected),
            Effect(("nonlinear", scores, source), tuning.nonlinear_effect * derived),
            Effect("decay", tuning.decay_effect * math.log(max(item.order, 1))),
        ]

    ceiling = math.sqrt(n_columns([item.group for item in inputs]))
    pairs = [([], _OFF) if i.tier >= Tier.SLOPE else (effects(i), ceiling) for i in inputs]
    return Span(start, n_rows, [found for found, _ in pairs], [most for _, most in pairs])


@dataclass(frozen=True, eq=False, kw_only=True)
class Gains(Saved):
    """gain = ceiling * logistic(sum of effects - log ceiling), with standard normal effects.

    The first effect is the logarithm of the spread, a factor on those that tell columns apart.
    Where it is small all columns count alike, and where it is large each is either on or off.
    """

    #: Of each `Span`: where its weights start, its rows, and its first and its end gain.
    spans: np.ndarray
    #: (gain, term): which effects a gain has, and their sizes. A term of size 0 is unused.
    terms: np.ndarray
    sizes: np.ndarray
    ceilings: np.ndarray
    #: Of each effect: whether the spread scales it.
    spreading: np.ndarray
    #: Those of all spans.
    ones: tuple[int, ...]

    @classmethod
    def of(cls, spans: list[Span]) -> Self:
        """Join the spans of all terms, and number the effects that they name."""
        spans = sorted(spans, key=lambda span: span.start)
        effects = [some for span in spans for some in span.effects]
        places: dict[Hashable, int] = {"spread": 0}
        sizes = np.zeros((len(effects), max(map(len, effects))))
        terms, spreading = np.zeros(sizes.shape, dtype=np.int64), {0: False}
        for gain, some in enumerate(effects):
            for term, effect in enumerate(some):
                if effect.size:
                    terms[gain, term] = place = places.setdefault(effect.name, len(places))
                    sizes[gain, term], spreading[place] = effect.size, effect.spreading
        edges = pairwise(np.cumsum([0, *(len(span.effects) for span in spans)]))
        rows = [(span.start, span.n_rows) for span in spans]
        return cls(
            spans=np.hstack([rows, list(edges)]).astype(np.int64),
            terms=terms,
            sizes=sizes,
            ceilings=np.concatenate([span.ceilings for span in spans]),
            spreading=np.array(list(spreading.values()), dtype=float),
            ones=tuple(place for span in spans for place in span.ones),
        )


class GainPass:
    """Takes positions to the weights that they stand for, and gradients back."""

    def __init__(self, gains: Gains, like: Tensor) -> None:
        self._n_effects, self._places = len(gains.spreading), gains.spans.tolist()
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
