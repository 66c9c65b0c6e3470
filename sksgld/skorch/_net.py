"""What both nets share: sampling within skorch's loop, and evaluating the draws."""

import zlib
from collections.abc import Iterator, Mapping
from functools import partial
from typing import Any, NotRequired, Self, TypedDict

import numpy as np
import torch
from skorch import NeuralNet
from skorch.dataset import unpack_data
from skorch.utils import to_numpy, to_tensor
from torch import Tensor
from torch.utils.data import IterableDataset

from sksgld._model.terms.module import evaluating, refuse_batch_norm
from sksgld._sampling.plan import StepPlan
from sksgld._utils.checks import check_count, check_option, check_positive, is_integer
from sksgld._utils.warn import warn
from sksgld.skorch._precision import apply_to
from sksgld.torch._optimizer import SGLDOptimizer
from sksgld.torch._predict import outputs_by_draw
from sksgld.torch._sample import count_rows, mean_batch_size, snapshot


def _checksum(y: Any) -> int:
    """Unlike a hash of its pickle, this is the same under any Python and NumPy."""
    parts = [] if y is None else y.values() if isinstance(y, Mapping) else [y]
    arrays = (np.asarray(to_numpy(part) if torch.is_tensor(part) else part) for part in parts)
    return zlib.crc32(b"".join(array.tobytes() for array in arrays))


class _Progress(TypedDict):
    """Where a net's chain stands. It is a plain dictionary when saved, so its keys are a format."""

    epochs: int
    burn_in: int | None
    steps: int
    #: What `thin` has been multiplied by, to keep to `max_draws`.
    stretch: int
    running: bool
    #: Of the first y.
    checksum: NotRequired[int]
    #: The `id` of the data set that is being trained on.
    training_set: NotRequired[int]
    n_data: NotRequired[float]
    batch_size: NotRequired[float | None]
    # The regressor's noise variance, and the epoch's residuals that it is redrawn from.
    variance: NotRequired[float]
    n_targets: NotRequired[int]
    squares: NotRequired[Tensor]
    rows: NotRequired[int]


class SamplingNet(NeuralNet):
    """Records draws while skorch's loop runs, and evaluates them batch by batch."""

    def __init__(
        self,
        module: Any,
        *args: Any,
        optimizer: Any = SGLDOptimizer,
        lr: float = 1e-4,
        train_split: Any = None,
        burn_in: float = 0.5,
        thin: int = 10,
        max_draws: int = 200,
        prior_scale: float = 1.0,
        n_data: float | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(
            module, *args, optimizer=optimizer, lr=lr, train_split=train_split, **kwargs
        )
        self.burn_in = burn_in
        self.thin = thin
        self.max_draws = max_draws
        self.prior_scale = prior_scale
        self.n_data = n_data

    def initialize_module(self, *args: Any, **kwargs: Any) -> Self:
        """Make the module, and discard the draws of the last one."""
        super().initialize_module(*args, **kwargs)
        refuse_batch_norm(self.module_)
        self.samples_: list[dict[str, Tensor]] = []
        self._sampling_: _Progress = {
            "epochs": 0,
            "burn_in": None,
            "steps": 0,
            "stretch": 1,
            "running": False,
        }
        return self

    def get_iterator(self, dataset: Any, training: bool = False) -> Any:
        """Return skorch's loader, which shuffles for training unless told otherwise."""
        if not training:
            return super().get_iterator(dataset, training=False)
        if self.initialized_ and self._sampling_["running"]:
            self._sampling_.setdefault("training_set", id(dataset))
        given = self.get_params_for("iterator_train")
        ordered = isinstance(dataset, IterableDataset) or {"sampler", "batch_sampler"} & set(given)
        if self.iterator_train is not torch.utils.data.DataLoader or ordered:
            return super().get_iterator(dataset, training=True)
        options = {"batch_size": self.batch_size, "shuffle": True} | given
        if options["batch_size"] == -1:
            options["batch_size"] = len(dataset)
        return self.iterator_train(dataset, **options)

    def get_params_for_optimizer(self, prefix: str, named_parameters: Any) -> tuple[Any, Any]:
        """Give the prior to each parameter group that has no `weight_decay` of its own."""
        check_positive("prior_scale", self.prior_scale)
        args, kwargs = super().get_params_for_optimizer(prefix, named_parameters)
        return args, {"weight_decay": self.prior_scale**-2} | kwargs

    def load_params(self, *args: Any, **kwargs: Any) -> None:
        """Load saved parameters. Outside training, the draws of the last weights are discarded."""
        super().load_params(*args, **kwargs)
        loads_weights = args or any(map(kwargs.get, ("f_params", "f_module", "checkpoint")))
        if loads_weights and not self._sampling_["running"]:
            self.samples_ = []

    def trim_for_prediction(self) -> None:
        """Drop what only training needs. The draws stay, and so do the predictions."""
        # skorch tells logits from probabilities by the criterion, which it is about to drop.
        self.predict_nonlinearity = self._get_predict_nonlinearity()
        super().trim_for_prediction()

    def infer(self, x: Any, **fit_params: Any) -> Any:
        """Evaluate the module at its current weights, with x in its precision."""
        infer = partial(super().infer, **fit_params)
        return apply_to(to_tensor(x, device=self.device), infer, self.module_)

    def partial_fit(self, X: Any, y: Any = None, classes: Any = None, **fit_params: Any) -> Self:
        """Continue the chain, and add to its draws."""
        if not self.initialized_:
            self.initialize()
        self._check_sampling()
        checksum = _checksum(y)
        if self._sampling_.setdefault("checksum", checksum) != checksum and self.n_data is None:
            warn(
                "partial_fit got other rows than before, and takes them for the whole data set. "
                "Set n_data to the number of rows in all chunks.",
            )
        self._sampling_["running"] = True
        try:
            return super().partial_fit(X, y, classes, **fit_params)
        finally:
            self._sampling_["running"] = False

    def _check_sampling(self) -> None:
        self.check_training_readiness()
        check_count("thin", self.thin)
        check_count("max_draws", self.max_draws, minimum=2)
        check_positive("prior_scale", self.prior_scale)
        check_positive("n_data", self.n_data, None)
        reduction = getattr(self.criterion_, "reduction", "mean")
        check_option("The criterion's reduction", reduction, ["mean"])
        if not isinstance(self.optimizer_, SGLDOptimizer):
            raise TypeError(
                f"optimizer must be SGLDOptimizer; the steps of {type(self.optimizer_).__name__} "
                "are not draws from a posterior."
            )

    def fit_loop(self, X: Any, y: Any = None, epochs: int | None = None, **fit_params: Any) -> Self:
        """Fix the length of the burn-in on the first call, and run skorch's loop."""
        if self._sampling_["burn_in"] is None:
            # A count may reach beyond this call, for partial_fit.
            total = 2**62 if is_integer(self.burn_in) else epochs or self.max_epochs
            self._sampling_["burn_in"] = StepPlan.of(total, self.burn_in, 1, 1).burn_in
        self._sampling_.pop("training_set", None)
        return super().fit_loop(X, y, epochs, **fit_params)

    def run_single_epoch(self, iterator: Any, training: bool, *args: Any, **kwargs: Any) -> None:
        """Tell the optimizer the number of rows and the prior, and run the epoch."""
        if training:
            self._sampling_["epochs"] += 1
            self._sampling_["n_data"] = self.n_data or count_rows(iterator)
            self._sampling_["batch_size"] = mean_batch_size(iterator)
            for group in self.optimizer_.param_groups:
                group["n_data"] = self._sampling_["n_data"]
            self._set_prior()
        super().run_single_epoch(iterator, training, *args, **kwargs)

    def _set_prior(self) -> None:
        """Follow a `prior_scale` that has changed since the optimizer was made."""
        defaults = self.optimizer_.defaults
        if "weight_decay" not in self.get_params_for("optimizer"):
            for group in [*self.optimizer_.param_groups, defaults]:
                if group["weight_decay"] == defaults["weight_decay"]:
                    group["weight_decay"] = self.prior_scale**-2

    def train_step_single(self, batch: Any, **fit_params: Any) -> dict[str, Any]:
        """Compute the gradient with dropout off; a short last batch counts for less."""
        self._set_training(False)
        Xi, yi = unpack_data(batch)
        with evaluating(self.module_):
            y_pred = self.infer(Xi, **fit_params)
            loss = self.get_loss(y_pred, yi, X=Xi, training=True)
            (loss * (len(yi) / (self._sampling_["batch_size"] or len(yi)))).backward()
        return {"loss": loss, "y_pred": y_pred}

    def train_step(self, batch: Any, **fit_params: Any) -> dict[str, Any]:
        """Take a step, and record a draw if one is due."""
        step, progress = super().train_step(batch, **fit_params), self._sampling_
        if progress["epochs"] > (progress["burn_in"] or 0):
            if progress["steps"] % (self.thin * progress["stretch"]) == 0:
                self.samples_.append(self._draw())
            progress["steps"] += 1
            if len(self.samples_) > self.max_draws:
                del self.samples_[1::2]
                progress["stretch"] *= 2
        return step

    def _draw(self) -> dict[str, Tensor]:
        return snapshot(self.module_, self.optimizer_.param_groups[0]["lr"])

    def _is_cached(self, X: Any) -> bool:
        """Whether a callback is scoring the outputs that it kept from this epoch's steps.

        It has then put them in the place of `forward_iter`, and its targets are in their shuffled
        order, which evaluating the draws on X would not follow.
        """
        return "forward_iter" in vars(self) and id(X) == self._sampling_.get("training_set")

    def _draws(self, X: Any) -> list[dict[str, Tensor]]:
        """Return the draws or, for callbacks during burn-in or with a cache, the current one."""
        self.check_is_fitted()
        if self.samples_ and not self._is_cached(X):
            return self.samples_
        if self._sampling_["running"]:
            return [self._draw()]
        raise ValueError(
            "There is no draw to predict with: the net is unfitted, its module has changed, or it "
            "stopped during burn-in. Fit it for more epochs than burn_in."
        )

    def _weights(self, draw: dict[str, Tensor]) -> dict[str, Tensor]:
        return draw

    def _batches(self, X: Any) -> Iterator[Tensor]:
        """Yield the float64 (draw, row, ...) outputs of each batch."""
        draws = [self._weights(draw) for draw in self._draws(X)]
        if self._is_cached(X):
            cached = list(self.forward_iter(X))
            # skorch's cache can be read only once, and a scorer may predict more often.
            self.__dict__["forward_iter"] = lambda *args, **kwargs: iter(cached)
            for kept in cached:
                yield (kept[0] if isinstance(kept, tuple) else kept)[None].detach().cpu().double()
            return

        def evaluate(x: Any) -> Tensor:
            return torch.stack(list(outputs_by_draw(self.module_, draws, x, self.device or "cpu")))

        for batch in self.get_iterator(self.get_dataset(X), training=False):
            x = to_tensor(unpack_data(batch)[0], device=self.device)
            yield apply_to(x, evaluate, self.module_).cpu().double()
