"""The Gibbs step for all of a model's precisions at once."""

import torch
from torch import Tensor

from sksgld._model.likelihoods.base import Hyper
from sksgld._model.model import Model
from sksgld._model.sums import sums_by_index
from sksgld._utils.random import RandomSource


class PriorSampler:
    """A model's prior at work on positions that start at `like`.

    The sampled precisions lie side by side in one tensor, of which `hyper` holds views. So a step
    costs the same few operations for any number of layers.
    """

    def __init__(self, model: Model, like: Tensor) -> None:
        def covered(flat: Tensor) -> list[Tensor]:
            weights = model.split(flat)
            return [weights[term][group.matrix][:, :, group.columns] for term, group in own]

        own = [(n, group) for n, term in enumerate(model.terms) for group in term.precisions()]
        fixed = torch.full_like(like, torch.nan)
        for term, precisions in zip(model.terms, model.split(fixed), strict=True):
            term.fix_precisions(precisions)
        starts = [group.initial(part) for (_, group), part in zip(own, covered(like), strict=True)]
        self._table = torch.cat([*(start.flatten(1) for start in starts), fixed.nan_to_num(1)], 1)
        count = self._table.shape[1] - like.shape[1]
        numbers = torch.arange(self._table.shape[1], device=like.device)
        sampled = numbers[count:].clone()
        self._precisions = self._table[:, :count]
        self._shapes, self._rates = like.new_empty(2, len(like), count)
        self._groups, first = [], 0
        self.hyper: Hyper = {}
        self.unrecorded = {group.name for _, group in own if not group.recorded}
        for (_, group), start, places in zip(own, starts, covered(sampled[None]), strict=True):
            span = slice(first, first := first + start[0].numel())
            places.copy_(numbers[span].view(start.shape[1:]))
            self._shapes[:, span] = group.shape
            rates = like.new_tensor(group.shape * group.variance).expand_as(start)
            self._rates[:, span] = rates.flatten(1)
            self.hyper[group.name] = self._precisions[:, span].unflatten(1, start.shape[1:])
            self._groups.append((group, self._precisions[:, span], self._rates[:, span]))
        #: Of each parameter: the column of `_table` that has its precision. A given one prevails.
        self._places = sampled.where(fixed[0].isnan(), numbers[count:])
        self._owners = self._places.clamp_max(count)
        self._shapes += self._sums(torch.ones_like(like)) / 2

    def _sums(self, values: Tensor) -> Tensor:
        """Add (chain, parameter) values up for each sampled precision."""
        return sums_by_index(values, self._owners, self._shapes.shape[1] + 1)[:, :-1]

    def resample(self, position: Tensor, rng: RandomSource) -> None:
        """Draw `hyper` in place from its conditional."""
        if not self._groups:
            return
        for group, precisions, rates in self._groups:
            group.resample_rates(precisions, rates, rng)
        rates = self._rates.add(self._sums(position.square()), alpha=0.5)
        self._precisions.copy_(rng.gamma(self._shapes, rates))

    def write_precision(self, out: Tensor) -> None:
        """Write each parameter's precision into the (chain, parameter) tensor `out`."""
        torch.gather(self._table, 1, self._places.expand_as(out), out=out)
