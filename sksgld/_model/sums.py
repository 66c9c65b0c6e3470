"""Sums by group that come out the same each time, on any device."""

from sksgld._utils.late import Tensor, torch


class GroupSums:
    """Adds up the values that have the same one of `n_groups` numbers, in their order.

    On CUDA `scatter_add_` and `index_add_` add in no fixed order, so a seed would not fix a fit.
    """

    def __init__(self, groups: Tensor, n_groups: int) -> None:
        ordered, self._order = groups.sort(stable=True)
        self._starts = torch.searchsorted(ordered, torch.arange(n_groups, device=groups.device))

    def __call__(self, values: Tensor) -> Tensor:
        """Map (chain, value) values to (chain, group) sums."""
        add = torch.nn.functional.embedding_bag
        return add(self._order, values.T.contiguous(), self._starts, mode="sum").T
