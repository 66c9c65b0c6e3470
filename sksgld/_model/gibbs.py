"""The Gibbs step for all of a prior's precisions at once."""

from collections.abc import Sequence

import torch
from torch import Tensor

from sksgld._model.likelihoods.base import Hyper
from sksgld._model.priors import Precisions, Prior
from sksgld._model.sums import GroupSums
from sksgld._utils.blocks import Layout, Role
from sksgld._utils.random import RandomSource


def _fixed_precisions(prior: Prior, layout: Layout, like: Tensor) -> Tensor:
    """Return the (chain, parameter) precisions that hold where none is sampled."""
    blocks = layout.split(fixed := torch.full_like(like, prior.scale**-2))
    if (variances := prior.fixed_input_variances()) is not None:
        blocks[layout.blocks[0]][:, :, :-1] = like.new_tensor(1 / variances)
    for block in layout.having(Role.EMBEDDING) + layout.having(Role.EFFECT):
        blocks[block].fill_(1)
    fixed[:, list(prior.wide_weights)] = prior.wide_scale**-2
    return fixed


class PriorSampler:
    """A prior at work on positions that start at `like`, with any `further` precisions.

    The sampled precisions lie side by side in one tensor, of which `hyper` holds views. So a step
    costs the same few operations for any number of layers.
    """

    def __init__(
        self, prior: Prior, layout: Layout, like: Tensor, further: Sequence[Precisions] = ()
    ) -> None:
        standard, fixed = Role.EMBEDDING | Role.EFFECT, _fixed_precisions(prior, layout, like)
        own = prior.precisions(Layout(tuple(b for b in layout.blocks if not b.role & standard)))
        own += further
        starts = [g.initial(layout.split(like)[g.block][:, :, g.columns]) for g in own]
        self._table = torch.cat([*(start.flatten(1) for start in starts), fixed], dim=1)
        count = self._table.shape[1] - layout.size
        numbers = torch.arange(self._table.shape[1], device=like.device)
        #: Of each parameter: the column of `_table` that has its precision.
        self._places = numbers[count:].clone()
        self._precisions = self._table[:, :count]
        self._shapes, self._rates = like.new_empty(2, len(like), count)
        self._groups, first = [], 0
        self.hyper: Hyper = {}
        for group, start in zip(own, starts, strict=True):
            span = slice(first, first := first + start[0].numel())
            places = layout.split(self._places[None])[group.block][:, :, group.columns]
            places.copy_(numbers[span].view(start.shape[1:]))
            self._shapes[:, span] = group.shape
            rates = like.new_tensor(group.shape * group.variance).expand_as(start)
            self._rates[:, span] = rates.flatten(1)
            self.hyper[group.name] = self._precisions[:, span].unflatten(1, start.shape[1:])
            self._groups.append((group, self._precisions[:, span], self._rates[:, span]))
        wide = numbers.new_tensor(prior.wide_weights)
        self._places[wide] = count + wide
        self._sums = GroupSums(self._places.clamp_max(count), count + 1)
        self._shapes += self._sums(torch.ones_like(like))[:, :-1] / 2

    def resample(self, position: Tensor, rng: RandomSource) -> None:
        """Draw `hyper` in place from its conditional."""
        if not self._groups:
            return
        for group, precisions, rates in self._groups:
            group.resample_rates(precisions, rates, rng)
        rates = self._rates.add(self._sums(position.square())[:, :-1], alpha=0.5)
        self._precisions.copy_(rng.gamma(self._shapes, rates))

    def write_precision(self, out: Tensor) -> None:
        """Write each parameter's precision into the (chain, parameter) tensor `out`."""
        torch.gather(self._table, 1, self._places.expand_as(out), out=out)
