"""Any torch module as a network, with chains batched by `torch.func`."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, fields
from functools import cached_property
from typing import Self

import numpy as np
import torch
from torch import Tensor, nn
from torch.func import functional_call, vmap

from sksgld._blocks import Block, Layout, Role
from sksgld._model.network import Network, Pass
from sksgld._random import RandomSource

ModuleFactory = Callable[[int, int], nn.Module]

# Modules initialise themselves from torch's global generator, which threads share.
_GLOBAL_SEED_LOCK = threading.Lock()


def refuse_batch_norm(module: nn.Module) -> None:
    """Raise if the module normalises over the batch, which leaves a row with no likelihood."""
    for name, layer in module.named_modules():
        if any("BatchNorm" in kind.__name__ for kind in type(layer).__mro__):
            raise ValueError(
                f"The module's layer {name!r} is a {type(layer).__name__}. Batch norm makes a "
                "row's output depend on the other rows, so there is no posterior to sample. "
                "Use LayerNorm or GroupNorm in its place."
            )


@contextmanager
def evaluating(module: nn.Module) -> Iterator[None]:
    """Switch dropout off, and afterwards give each layer its own mode back."""
    modes = [(layer, layer.training) for layer in module.modules()]
    rates = [(layer, layer.dropout) for layer, _ in modes if isinstance(layer, nn.RNNBase)]
    module.eval()
    for recurrent, _ in rates:  # cuDNN has no backward pass for one in eval mode.
        recurrent.training, recurrent.dropout = True, 0.0
    try:
        yield
    finally:
        for layer, mode in modes:
            layer.training = mode
        for recurrent, rate in rates:
            recurrent.dropout = rate


def _build(factory: ModuleFactory, n_inputs: int, n_outputs: int, seed: int) -> nn.Module:
    with (
        _GLOBAL_SEED_LOCK,
        torch.random.fork_rng(devices=[]),
        torch.inference_mode(False),
        torch.device("cpu"),  # Whatever the default, so that the seed holds.
    ):
        torch.default_generator.manual_seed(seed)
        module = factory(n_inputs, n_outputs)
    if not isinstance(module, nn.Module):
        raise TypeError(f"module(n_inputs, n_outputs) must return a torch module; got {module!r}.")
    refuse_batch_norm(module)
    return module.eval()  # Dropout is off: the posterior takes its place.


def _trainable(module: nn.Module) -> dict[str, Tensor]:
    return {name: value for name, value in module.named_parameters() if value.requires_grad}


def _constants(
    factory: ModuleFactory, n_inputs: int, n_outputs: int, seed: int
) -> dict[str, np.ndarray]:
    """Check the module, and return the buffers and frozen parameters that all chains share."""
    if isinstance(factory, nn.Module) or not callable(factory):
        raise TypeError(
            "module must be a class or function (n_inputs, n_outputs) -> torch.nn.Module, so that "
            f"each chain can start from its own weights; got {factory!r}."
        )
    module = _build(factory, n_inputs, n_outputs, seed)
    sampled = _trainable(module)
    if not sampled:
        raise ValueError("module has no parameter with requires_grad=True: nothing to sample.")
    shape = tuple(module(next(iter(sampled.values())).new_zeros(3, n_inputs)).shape)
    if shape != (3, n_outputs):
        raise ValueError(
            f"module must map (n_rows, {n_inputs}) to (n_rows, {n_outputs}); 3 rows gave {shape}."
        )
    tensors = [*module.named_parameters(), *module.named_buffers()]
    return {name: value.numpy(force=True) for name, value in tensors if name not in sampled}


@dataclass(frozen=True, eq=False, kw_only=True, repr=False)
class ModuleNetwork(Network):
    """Each trainable tensor is one block, with its first axis as the rows."""

    factory: ModuleFactory
    constants: dict[str, np.ndarray]

    @classmethod
    def of(cls, factory: ModuleFactory, n_inputs: int, n_outputs: int, seed: int) -> Self:
        """Check what the factory makes, and return it as a network."""
        constants = _constants(factory, n_inputs, n_outputs, seed)
        return cls(n_inputs=n_inputs, n_outputs=n_outputs, factory=factory, constants=constants)

    def __getstate__(self) -> dict[str, object]:
        # A worker builds its own module: the factory may make one that cannot be pickled.
        return {item.name: getattr(self, item.name) for item in fields(self)}

    def __repr__(self) -> str:
        return " ".join(f"{self._module} with weights of shapes {self.layout.shapes}".split())

    def _new_module(self, seed: int) -> nn.Module:
        return _build(self.factory, self.n_inputs, self.n_outputs, seed)

    @cached_property
    def _local(self) -> threading.local:
        return threading.local()

    @property
    def _module(self) -> nn.Module:
        """One for each thread, because `functional_call` swaps a module's weights."""
        if not hasattr(self._local, "module"):
            self._local.module = self._new_module(0)
        return self._local.module

    @cached_property
    def _tensors(self) -> dict[str, Tensor]:
        return {name: torch.tensor(value, device="cpu") for name, value in self.constants.items()}

    @cached_property
    def _sizes(self) -> list[torch.Size]:
        return [value.shape for value in _trainable(self._module).values()]

    @cached_property
    def layout(self) -> Layout:
        shapes = enumerate((size[:1].numel(), size[1:].numel()) for size in self._sizes)
        return Layout(tuple(Block(str(i), Role.OPAQUE, *shape) for i, shape in shapes))

    @cached_property
    def width(self) -> int:
        sizes = [self.n_inputs]
        hooks = [
            layer.register_forward_hook(
                lambda _layer, _args, out: sizes.append(out.numel() if torch.is_tensor(out) else 0)
            )
            for layer in self._module.modules()
        ]
        self._module(next(self._module.parameters()).new_zeros(1, self.n_inputs))
        for hook in hooks:
            hook.remove()
        return sum(sizes)

    @property
    def needs_autograd(self) -> bool:
        return True

    def initialize(self, out: Tensor, rng: RandomSource) -> None:
        """Start each chain from the module's own initialisation."""
        seeds = torch.randint(2**31, (len(out),), generator=rng.generator, device=rng.device)
        for row, seed in zip(out, seeds.tolist(), strict=True):
            weights = _trainable(self._new_module(seed)).values()
            row.copy_(torch.cat([weight.detach().flatten() for weight in weights]))

    def outputs(self, position: Tensor, inputs: Tensor) -> Tensor:
        """Evaluate the module at each position."""
        rows, module, names = (
            inputs[..., :-1, :].mT.contiguous(),
            self._module,
            _trainable(self._module),
        )
        constants = {
            name: value.to(position if value.is_floating_point() else position.device)
            for name, value in self._tensors.items()
        }

        def call(flat: Tensor, rows: Tensor) -> Tensor:
            parts = flat.split([size.numel() for size in self._sizes])
            named = zip(names, self._sizes, parts, strict=True)
            weights = {name: part.view(size) for name, size, part in named}
            return functional_call(module, (weights, constants), (rows,))

        return vmap(call, (0, 0 if rows.ndim == 3 else None))(position, rows).mT

    def bind(self, position: Tensor, n_rows: int) -> Pass:
        """Prepare passes that autograd differentiates."""
        return _AutogradPass(self, position)


class _AutogradPass:
    def __init__(self, network: ModuleNetwork, position: Tensor) -> None:
        self._network, self._position = network, position

    def forward(self, inputs: Tensor) -> Tensor:
        self._leaves = [self._position.detach().requires_grad_()]
        if inputs.ndim == 3:
            self._leaves.append(inputs := inputs.detach().requires_grad_())
        with torch.enable_grad():
            self._outputs = self._network.outputs(self._leaves[0], inputs)
        return self._outputs.detach()

    def backward(self, output_gradient: Tensor, out: Tensor) -> Tensor:
        self._gradients = torch.autograd.grad(self._outputs, self._leaves, output_gradient)
        return out.copy_(self._gradients[0])

    def input_gradient(self, inputs: slice) -> Tensor:
        return self._gradients[1][:, inputs]
