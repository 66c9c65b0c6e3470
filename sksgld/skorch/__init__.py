"""skorch nets that sample their weights by SGLD and predict with the average over draws.

They take skorch's arguments, with `lr` as the step size in the convention of `sksgld.torch`, and
these besides:

- `burn_in`: the fraction of the first fit's epochs, or the number of epochs, before the first
  draw (default 0.5).
- `thin`: steps between draws (default 10).
- `max_draws`: when there are more, every other one is dropped and `thin` doubles (default 200).
- `prior_scale`: the prior standard deviation of each parameter (default 1).
- `n_data`: the number of training rows, if they are not the data set given to `fit`: set it for
  `partial_fit` on chunks, and for data sets with no length (default None).

Unlike skorch's own nets they hold no rows out, and they shuffle. Dropout is off, and batch norm
is refused. Real inputs take the module's precision, and so do integers and booleans if it refuses
them as they are. The draws are in `samples_`. Seed them with `torch.manual_seed`.
"""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from skorch import NeuralNetClassifier, NeuralNetRegressor
from skorch.utils import to_tensor
from torch import Tensor

from sksgld._predict.distribution import PredictiveDistribution, from_normals
from sksgld._predict.result import (
    UQResult,
    class_moments,
    classification_result,
    index_of,
    regression_result,
)
from sksgld._utils.checks import check_positive
from sksgld._utils.random import RandomSource
from sksgld.skorch._net import SamplingNet

__all__ = ["SGLDNetClassifier", "SGLDNetRegressor"]

_NOISE_PRIOR = 0.1, 1e-6  # The shape and scale of the noise variance's inverse-gamma prior.
# Criteria by the targets that they take.
_BY_CLASS_NUMBER = torch.nn.CrossEntropyLoss, torch.nn.NLLLoss
_BY_PROBABILITY = torch.nn.CrossEntropyLoss, torch.nn.BCELoss, torch.nn.BCEWithLogitsLoss


class SGLDNetRegressor(SamplingNet, NeuralNetRegressor):
    """A skorch regressor with normal noise, sampled by SGLD.

    Parameters
    ----------
    module : torch.nn.Module, class or instance
        Maps a batch to the mean of y.
    noise : "auto" or float, default="auto"
        The noise's standard deviation, or "auto" to redraw it after each epoch from that epoch's
        residuals. The criterion, a mean squared error, is divided by twice its square.
    **kwargs
        The arguments of `sksgld.skorch` and of `skorch.NeuralNetRegressor`.
    """

    def __init__(self, module: Any, *args: Any, noise: float | str = "auto", **kwargs: Any) -> None:
        super().__init__(module, *args, **kwargs)
        self.noise = noise

    def run_single_epoch(self, iterator: Any, training: bool, *args: Any, **kwargs: Any) -> None:
        """Run the epoch, then redraw the noise variance from its conditional."""
        check_positive("noise", self.noise, "auto")
        state = self._sampling_
        state["squares"], state["rows"] = torch.zeros((), device="cpu"), 0
        super().run_single_epoch(iterator, training, *args, **kwargs)
        if training and state["rows"]:
            count = state["n_data"] * state["n_targets"]
            mean_square = state["squares"] / state["rows"]
            rng = RandomSource(int(torch.randint(2**62, (), device="cpu")), torch.device("cpu"))
            rate = _NOISE_PRIOR[1] + count * mean_square.cpu().double() / 2
            state["variance"] = (1 / rng.gamma(_NOISE_PRIOR[0] + count / 2, rate)).item()

    def _variance(self) -> float:
        return self._sampling_["variance"] if self.noise == "auto" else float(self.noise) ** 2

    def get_loss(self, y_pred: Any, y_true: Any, X: Any = None, training: bool = False) -> Tensor:
        """Return the mean negative log likelihood of a row, less its constant."""
        y_true, state = to_tensor(y_true, device=self.device).to(y_pred), self._sampling_
        error = super().get_loss(y_pred, y_true.reshape(y_pred.shape), X=X, training=training)
        state["n_targets"] = y_pred[0].numel()
        if "variance" not in state:
            state["variance"] = max(error.item(), 1e-6)
        if training:
            state["squares"] = state.get("squares", 0) + error.detach() * len(y_true)
            state["rows"] = state.get("rows", 0) + len(y_true)
        return error * state["n_targets"] / (2 * self._variance())

    def _draw(self) -> dict[str, Tensor]:
        return super()._draw() | {".noise_variance": torch.tensor(self._variance(), device="cpu")}

    def _weights(self, draw: dict[str, Tensor]) -> dict[str, Tensor]:
        return {name: value for name, value in draw.items() if name != ".noise_variance"}

    def _noise_variances(self, X: Any) -> np.ndarray:
        return np.array([draw[".noise_variance"].item() for draw in self._draws(X)])

    def _means(self, X: Any) -> Iterator[np.ndarray]:
        return (o.reshape(*o.shape[:2], -1).squeeze(2).numpy() for o in self._batches(X))

    def predict_proba(self, X: Any) -> np.ndarray:
        """Return the mean over draws, in the module's own shape; `predict` calls this."""
        return torch.cat([outputs.mean(0) for outputs in self._batches(X)]).numpy()

    def predict_uq(self, X: Any, *, include_noise: bool = True) -> UQResult:
        """Return the mean with its variances. A single target has no axis of its own."""
        mean, epistemic = np.hstack([[means.mean(0), means.var(0)] for means in self._means(X)])
        noise = np.full_like(mean, self._noise_variances(X).mean()) if include_noise else None
        uq = regression_result(mean, epistemic, noise, "sgld", len(self._draws(X)))
        return replace(uq, index=index_of(X))

    def predict_dist(self, X: Any) -> PredictiveDistribution:
        """Return the predictive distribution. It holds a number for each row and draw."""
        means = np.hstack(list(self._means(X)))
        return from_normals(
            means, np.sqrt(self._noise_variances(X)).reshape(-1, *[1] * (means.ndim - 1))
        )


class SGLDNetClassifier(SamplingNet, NeuralNetClassifier):
    """A skorch classifier, sampled by SGLD.

    Parameters
    ----------
    module : torch.nn.Module, class or instance
        Maps a batch to logits; or to probabilities, with `criterion=torch.nn.NLLLoss`.
    criterion : torch criterion, default=torch.nn.CrossEntropyLoss
        A mean negative log likelihood.
    **kwargs
        The arguments of `sksgld.skorch` and of `skorch.NeuralNetClassifier`.
    """

    def __init__(
        self, module: Any, *args: Any, criterion: Any = torch.nn.CrossEntropyLoss, **kwargs: Any
    ) -> None:
        super().__init__(module, *args, criterion=criterion, **kwargs)

    def get_loss(self, y_pred: Any, y_true: Any, *args: Any, **kwargs: Any) -> Tensor:
        """Return the criterion. There is a class for each output, even if y lacks some."""
        self.classes_inferred_ = np.arange(max(y_pred.shape[1], 2))
        y_true = to_tensor(y_true, device=self.device)
        if isinstance(self.criterion_, _BY_CLASS_NUMBER) and y_true.ndim < y_pred.ndim:
            if y_true.is_floating_point() and y_true.frac().any():
                raise ValueError("y must hold whole numbers: the classes 0, 1, 2 and so on.")
            y_true = y_true.long()
        elif isinstance(self.criterion_, _BY_PROBABILITY):
            y_true = y_true.to(y_pred.dtype)
        return super().get_loss(y_pred, y_true, *args, **kwargs)

    def _probabilities(self, X: Any) -> Iterator[np.ndarray]:
        for outputs in self._batches(X):
            probs = self._get_predict_nonlinearity()(outputs.flatten(0, 1))
            if probs.min() < 0 or (probs.sum(1) - 1).abs().max() > 1e-3:
                raise ValueError(
                    "The module's outputs are not probabilities. If they are logits, fit with "
                    "criterion=CrossEntropyLoss, or set predict_nonlinearity=torch.nn.Softmax(-1)."
                )
            yield (probs / probs.sum(1, keepdim=True)).unflatten(0, outputs.shape[:2]).numpy()

    def predict_proba(self, X: Any) -> np.ndarray:
        """Return the mean class probabilities over draws; `predict` calls this."""
        return np.concatenate([probs.mean(0) for probs in self._probabilities(X)])

    def predict_uq(self, X: Any) -> UQResult:
        """Return the probabilities with their variance, entropy and mutual information."""
        parts = zip(*(class_moments([probs]) for probs in self._probabilities(X)), strict=True)
        probs, variance, entropy = map(np.concatenate, parts)
        labels, columns = getattr(self, "classes_", ()), range(probs.shape[1])
        classes = np.asarray(labels if len(labels) == len(columns) else columns).tolist()
        uq = classification_result(probs, variance, entropy, classes, "sgld", len(self._draws(X)))
        return replace(uq, index=index_of(X), metadata=uq.metadata | {"numbered": True})
