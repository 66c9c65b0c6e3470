"""Any torch module as a network, with chains batched by `torch.func` where it can."""

import threading
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, fields
from functools import partial
from typing import Any, Self

import numpy as np

from sksgld._model.priors import SHARED, Precisions
from sksgld._model.terms.base import Request, Term, Weights
from sksgld._utils.blocks import Shapes, split_blocks
from sksgld._utils.constants import Constant
from sksgld._utils.forks import cached_property, fork_safe_lock
from sksgld._utils.late import Module, Tensor, torch
from sksgld._utils.random import RandomSource
from sksgld._utils.warn import warn

ModuleFactory = Callable[[int, int], Module]

_TRIAL_ROWS = 64  # On few rows, dropout would often give the same outputs twice.
# The shape of the gamma prior on a tensor's precision is 1, and 1 more for every so many weights.
_WEIGHTS_PER_SHAPE = 10
# Threads share torch's global generator, which modules start from, and the warning filters.
_GLOBAL_STATE_LOCK = fork_safe_lock()


def refuse_batch_norm(module: Module) -> None:
    """Raise if the module normalises over the batch, which leaves a row with no likelihood."""
    for name, layer in module.named_modules():
        if any("BatchNorm" in kind.__name__ for kind in type(layer).__mro__):
            raise ValueError(
                f"The module's layer {name!r} is a {type(layer).__name__}. Batch norm makes a "
                "row's output depend on the other rows, so there is no posterior to sample. "
                "Use LayerNorm or GroupNorm in its place."
            )


@contextmanager
def evaluating(module: Module) -> Iterator[None]:
    """Switch dropout off, and afterwards give each layer its own mode back."""
    modes = [(layer, layer.training) for layer in module.modules()]
    rates = [(layer, layer.dropout) for layer, _ in modes if isinstance(layer, torch.nn.RNNBase)]
    nested: list[Any] = [layer for layer, _ in modes if getattr(layer, "use_nested_tensor", False)]
    module.eval()
    for recurrent, _ in rates:  # cuDNN has no backward pass for one in eval mode.
        recurrent.training, recurrent.dropout = True, 0.0
    for encoder in nested:  # Or it zeroes masked tokens when predicting, and not when sampling.
        encoder.use_nested_tensor = False
    try:
        yield
    finally:
        for layer, mode in modes:
            layer.training = mode
        for recurrent, rate in rates:
            recurrent.dropout = rate
        for encoder in nested:
            encoder.use_nested_tensor = True


@contextmanager
def _seeded(seed: int) -> Iterator[None]:
    """Seed torch's global generator, and afterwards put it back as it was."""
    with (
        _GLOBAL_STATE_LOCK,
        torch.random.fork_rng(devices=[]),
        torch.inference_mode(False),
        torch.device("cpu"),  # Whatever the default, so that the seed holds.
    ):
        torch.default_generator.manual_seed(seed)
        yield


def _build(factory: ModuleFactory, n_inputs: int, n_outputs: int, seed: int) -> Module:
    with _seeded(seed):
        module = factory(n_inputs, n_outputs)
        if not isinstance(module, torch.nn.Module):
            raise TypeError(
                f"module(n_inputs, n_outputs) must return a torch module; got {module!r}."
            )
        refuse_batch_norm(module)
        module.eval()  # Dropout is off: the posterior takes its place.
        tensors = [*module.parameters(), *module.buffers()]
        if any(
            map(torch.nn.parameter.is_lazy, tensors)
        ):  # Lazy layers make their weights in their first call.
            module(torch.zeros(3, n_inputs, dtype=tensors[0].dtype))
    return module


def _trainable(module: Module) -> dict[str, Tensor]:
    return {name: value for name, value in module.named_parameters() if value.requires_grad}


def _constants(
    factory: ModuleFactory, n_inputs: int, n_outputs: int, seed: int
) -> dict[str, np.ndarray]:
    """Check the module, and return the buffers and frozen parameters that all chains share."""
    if isinstance(factory, torch.nn.Module) or not callable(factory):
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
class ModuleNetwork(Term):
    """Each trainable tensor is one matrix, with its first axis as the rows."""

    name, needs_torch = "a module", True

    n_inputs: int
    n_outputs: int
    factory: ModuleFactory
    constants: dict[str, np.ndarray]
    #: The prior standard deviation of every weight, or None if scales are learned.
    scale: float | None

    @classmethod
    def of(cls, request: Request) -> Self | None:
        """Check what the factory makes."""
        if (factory := request.module) is None:
            return None
        n_inputs, n_outputs = len(request.inputs), request.likelihood.n_outputs
        with _seeded(request.seed):
            made = cls(
                n_inputs=n_inputs,
                n_outputs=n_outputs,
                factory=factory,
                constants=_constants(factory, n_inputs, n_outputs, request.seed),
                scale=request.scale,
            )
            made._check_rows()
        return made

    def _trial(self) -> tuple[Weights, Tensor]:
        """Make two positions off the start, where a layer of zeros may hide others, and rows."""
        with _seeded(0):
            start = torch.cat([w.detach().flatten() for w in _trainable(self._module).values()])
            position = start + torch.rand(2, len(start)).to(start) / 10
            rows = torch.rand(2, _TRIAL_ROWS, self.n_inputs).to(start)
            return split_blocks(position, self.shapes), rows

    def _check_rows(self) -> None:
        """A row has a likelihood only if its output follows from it and the weights alone."""
        weights, rows = self._trial()
        others_changed = torch.cat([rows[1, :1], rows[0, 1:2], rows[1, 2:]])
        with torch.no_grad():
            first, again, moved = (
                self._one_by_one(weights, batch) for batch in (rows[0], rows[0], others_changed)
            )
        same = partial(torch.allclose, rtol=1e-4, atol=1e-6, equal_nan=True)
        if not same(first, again):
            raise ValueError(
                "module gave two different outputs for the same input. Its forward must not draw "
                "random numbers or keep state. For dropout use nn.Dropout, which is switched off."
            )
        if not same(first[:, 1], moved[:, 1]):
            warn(
                "module's output for a row depends on the other rows, so its predictions will "
                "change with the batch. Give recurrent and attention layers batch_first=True and "
                "a (n_rows, length, width) input.",
            )

    def __getstate__(self) -> dict[str, object]:
        # A worker builds its own module: the factory may make one that cannot be pickled.
        return {item.name: getattr(self, item.name) for item in fields(self)}

    def __repr__(self) -> str:
        return " ".join(f"{self._module} with weights of shapes {self.shapes}".split())

    def _new_module(self, seed: int) -> Module:
        return _build(self.factory, self.n_inputs, self.n_outputs, seed)

    @cached_property
    def _local(self) -> threading.local:
        return threading.local()

    @property
    def _module(self) -> Module:
        """One for each thread, because `functional_call` swaps a module's weights."""
        if not hasattr(self._local, "module"):
            self._local.module = self._new_module(0)
        return self._local.module

    @cached_property
    def _tensors(self) -> dict[str, Constant]:
        return {name: Constant(value) for name, value in self.constants.items()}

    @cached_property
    def shapes(self) -> Shapes:
        sizes = [value.shape for value in _trainable(self._module).values()]
        return [(size[:1].numel(), size[1:].numel()) for size in sizes]

    def precisions(self) -> list[Precisions]:
        """Unless a scale is given, each tensor has one to learn."""
        tensors = enumerate(self.shapes if self.scale is None else ())
        priors = [(i, 1 + rows * n / _WEIGHTS_PER_SHAPE, 1 / n) for i, (rows, n) in tensors]
        return [Precisions(f"layer_precision_{i}", i, slice(None), SHARED, *p) for i, *p in priors]

    def fix_precisions(self, precisions: Weights) -> None:
        if self.scale is not None:
            for tensor in precisions:
                tensor.fill_(self.scale**-2)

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

    def initialize(self, weights: Weights, rng: RandomSource) -> None:
        """Start each chain from the module's own initialisation."""
        for chain, seed in enumerate(rng.integers(2**31, (len(weights[0]),)).tolist()):
            own = _trainable(self._new_module(seed)).values()
            for matrix, values in zip(weights, own, strict=True):
                matrix[chain].copy_(values.detach().reshape(matrix.shape[1:]))

    def evaluate(self, weights: Weights, read: Tensor) -> Tensor:
        evaluate = self._all_at_once if self._vectorizes else self._one_by_one
        return evaluate(weights, read[..., :-1, :].mT.contiguous()).mT

    @cached_property
    def _vectorizes(self) -> bool:
        """Whether `vmap` has a rule for every operation. Recurrent and attention layers lack one.

        For some it only warns, and then has no backward pass.
        """
        with _GLOBAL_STATE_LOCK, warnings.catch_warnings(record=True, action="always") as caught:
            try:
                self._all_at_once(*self._trial())
            except RuntimeError:
                return False
        return not any("batching rule" in str(warning.message) for warning in caught)

    def _named(self, weights: Weights) -> tuple[dict[str, Tensor], dict[str, Tensor]]:
        """Return the (chain, ...) weights and the constants, by name."""
        like, named = weights[0], zip(_trainable(self._module).items(), weights, strict=True)
        constants = {name: value.like(like) for name, value in self._tensors.items()}
        return {name: part.view(len(part), *own.shape) for (name, own), part in named}, constants

    def _all_at_once(self, weights: Weights, rows: Tensor) -> Tensor:
        named, constants = self._named(weights)

        def call(own: dict[str, Tensor], rows: Tensor) -> Tensor:
            return torch.func.functional_call(self._module, (own, constants), (rows,))

        return torch.func.vmap(call, (0, 0 if rows.ndim == 3 else None))(named, rows)

    def _one_by_one(self, weights: Weights, rows: Tensor) -> Tensor:
        (named, constants), outputs = self._named(weights), []
        with evaluating(self._module):
            for chain, batch in enumerate(rows.expand(len(weights[0]), -1, -1)):
                # Copies, since a layer may change its input in place, and cuDNN moves weights.
                own = {name: value[chain].clone() for name, value in named.items()}
                outputs.append(
                    torch.func.functional_call(self._module, (own, constants), (batch.clone(),))
                )
        return torch.stack(outputs)
