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

from sksgld._model.sums import sums_by_index
from sksgld._table.inputs import CURVES, PLAIN, SCORES, Input, Tier, n_columns
from sksgld._utils.late import Tensor, torch
from sksgld._utils.saved import Saved
from sksgld._utils.tuning import Tuning

_OFF = 1e-9  # Under this ceiling, a gain is as good as 0.
_MAX_DENSE = 2**17  # Up to so many effects times gains, one product beats looking effects up.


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
    """Takes positions like `like` to the weights that they stand for, and gradients back."""

    def __init__(self, gains: Gains, like: Tensor) -> None:
        (n_gains, _), self._n_effects = gains.terms.shape, len(gains.spreading)
        # Two more gains have no effects: 1, for the weights that have none, and 0, for the `ones`.
        terms, sizes = (np.pad(array, [(0, 2), (0, 0)]) for array in (gains.terms, gains.sizes))
        owners = np.full(like.shape[1] - self._n_effects, n_gains)
        self._products = like.new_empty(len(like), len(owners))
        self._slopes = like.new_zeros(len(like), len(terms))
        self._spans = []
        for start, rows, first, end in gains.spans.tolist():
            places = slice(start, start + rows * (end - first + 1))
            owners[places].reshape(rows, -1)[:, :-1] = np.arange(first, end)
            products = self._products[:, places].unflatten(1, (rows, -1))[..., :-1]
            self._spans.append((products, self._slopes[:, first:end]))
        owners[list(gains.ones)] = n_gains + 1
        self._terms, self._owners = (
            torch.as_tensor(a, device=like.device) for a in (terms, owners)
        )
        self._sizes, self._spreading, self._ceilings, self._offsets, self._ones = map(
            like.new_tensor,
            (
                sizes,
                gains.spreading,
                np.r_[gains.ceilings, 2, 0],
                np.r_[-np.log(gains.ceilings), 0, 0],
                owners > n_gains,
            ),
        )
        self._matrix = None
        if len(terms) * self._n_effects <= _MAX_DENSE:
            self._matrix = sums_by_index(self._sizes, self._terms, self._n_effects)

    def forward(self, position: Tensor, weights: Tensor) -> Tensor:
        """Write the `weights` that a position stands for, and return the first span's gains.

        Further chains may follow those that are to have a gradient.
        """
        own, effects = position.tensor_split([-self._n_effects], dim=1)
        spreads = (effects[:, :1] * self._spreading).exp_()
        effects = effects * spreads
        if self._matrix is None:
            logits = (effects[:, self._terms] * self._sizes).sum(2).add_(self._offsets)
        else:
            logits = torch.addmm(self._offsets, effects, self._matrix.T)
        gains = logits.sigmoid_() * self._ceilings
        factors = gains.gather(1, self._owners.expand_as(own))
        torch.addcmul(self._ones, own, factors, out=weights)
        self._last = spreads, effects, logits, factors, weights
        return gains[:, : self._spans[0][1].shape[1]]

    def backward(self, gradient: Tensor) -> None:
        """Turn the gradient in the last weights, which it starts with, into the position's."""
        spreads, effects, shares, factors, weights = (a[: len(gradient)] for a in self._last)
        own, out = gradient.tensor_split([-self._n_effects], dim=1)
        torch.mul(own, weights, out=self._products)
        own.mul_(factors)
        for products, slopes in self._spans:
            torch.sum(products, 1, out=slopes)
        slopes = torch.addcmul(self._slopes, self._slopes, shares, value=-1)
        if self._matrix is None:
            parts = (slopes[:, :, None] * self._sizes).flatten(1)
            slopes = sums_by_index(parts, self._terms.flatten(), self._n_effects)
        else:
            slopes = slopes @ self._matrix
        torch.mul(slopes, spreads, out=out)
        torch.mv(slopes.mul_(effects), self._spreading, out=out[:, 0])
