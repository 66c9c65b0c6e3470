"""SGLD as a torch optimizer."""

import math
from collections.abc import Callable, Iterable
from itertools import chain
from typing import Any

import torch
from torch import Tensor

from sksgld._utils.checks import check_positive
from sksgld.samplers._sgld import langevin_move


def _refuse_16_bits(weights: Iterable[Tensor]) -> None:
    """Raise if a weight is so coarse that a step would be rounded away."""
    for weight in weights:
        if weight.dtype.to_real().itemsize < 4:
            raise TypeError(
                f"The weights are {weight.dtype}, which rounds away SGLD's small steps and the "
                "spread of its draws. Keep them in float32, with model.float(); to compute in 16 "
                "bits, run the forward pass under torch.autocast."
            )


class SGLDOptimizer(torch.optim.Optimizer):
    """Stochastic gradient Langevin dynamics as a torch optimizer.

    Parameters
    ----------
    params : iterable
        Parameters, or groups that may set their own `lr`, `weight_decay` and `n_data`. Those
        that are sampled must be float32 or float64.
    lr : float, default=1e-3
        The step size.
    weight_decay : float, default=0.0
        The precision of the normal prior on each parameter.
    n_data : float, default=1
        The factor on the loss's gradient. If the loss is a mean over a batch, pass the number of
        training rows; leave it at 1 only if the loss already stands for the sum over all of them.
    seed : int or None, default=None
        Seeds a private generator, which `state_dict` saves. None takes the seed from torch's
        global generator, so that `torch.manual_seed` applies.
    """

    def __init__(
        self,
        params: Any,
        lr: float = 1e-3,
        weight_decay: float = 0.0,
        *,
        n_data: float = 1,
        seed: int | None = None,
    ) -> None:
        super().__init__(params, {"lr": lr, "weight_decay": weight_decay, "n_data": n_data})
        self._seed = int(torch.randint(2**62, (), device="cpu")) if seed is None else int(seed)
        self._generators: dict[str, torch.Generator] = {}
        # A loaded state waits here until its device is used, since this machine may lack it.
        self._loaded: dict[str, Tensor] = {}

    def add_param_group(self, param_group: dict[str, Any]) -> None:
        """Check the group's settings, and add it."""
        for name in ("lr", "weight_decay", "n_data"):
            check_positive(name, (self.defaults | param_group)[name], zero=name != "n_data")
        super().add_param_group(param_group)
        group = self.param_groups.pop()  # torch has made a list of whatever held the parameters.
        _refuse_16_bits(p for p in group["params"] if p.requires_grad)
        self.param_groups.append(group)

    def _generator(self, device: str) -> torch.Generator:
        if device not in self._generators:
            seed = self._seed + len(self._generators) + len(self._loaded)
            self._generators[device] = torch.Generator(device).manual_seed(seed)
            if device in self._loaded:
                self._generators[device].set_state(self._loaded.pop(device))
        return self._generators[device]

    @torch.no_grad()
    def step(self, closure: Callable[[], Any] | None = None) -> Any:
        """Take one step, and return what `closure` returns. Parameters with no gradient stay."""
        with torch.enable_grad():
            loss = closure() if closure else None
        moving = [[p for p in group["params"] if p.grad is not None] for group in self.param_groups]
        _refuse_16_bits(chain(*moving))
        for group, weights in zip(self.param_groups, moving, strict=True):
            for weight in weights:
                gradient = weight.grad.to_dense() * group["n_data"] + group["weight_decay"] * weight
                generator = self._generator(str(weight.device))
                noise = torch.empty_like(weight).normal_(generator=generator)
                step_size = weight.new_full((), group["lr"])
                noise_std = weight.new_full((), math.sqrt(2 * group["lr"]))
                langevin_move(weight, gradient, noise, step_size, noise_std)
        return loss

    def _random_state(self) -> dict[str, Any]:
        states = {device: generator.get_state() for device, generator in self._generators.items()}
        return {"seed": self._seed, "generators": self._loaded | states}

    def _set_random_state(self, saved: dict[str, Any]) -> None:
        self._seed, self._generators = saved["seed"], {}
        self._loaded = {device: state.cpu() for device, state in saved["generators"].items()}

    def state_dict(self) -> dict[str, Any]:
        """Return the settings and the state of the noise, so that a chain resumes exactly."""
        return super().state_dict() | {"random": self._random_state()}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        """Restore what `state_dict` returned."""
        super().load_state_dict(state_dict)
        self._set_random_state(state_dict["random"])

    def __getstate__(self) -> dict[str, Any]:
        return super().__getstate__() | {"random": self._random_state()}

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__({name: value for name, value in state.items() if name != "random"})
        if "random" in state:
            self._set_random_state(state["random"])
