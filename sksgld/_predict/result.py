"""The result of `predict_uq`."""

import reprlib
from collections.abc import Iterable
from dataclasses import dataclass, field, fields, replace
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import entr

from sksgld._utils.html import boxed

_SHOWN_ROWS, _SHOWN_COLUMNS = 5, 12


@dataclass(frozen=True, repr=False, eq=False)
class UQResult:
    """Predictions with their uncertainty. A field that does not apply is None.

    Arrays are float64 of shape (n_samples,), (n_samples, n_targets) or (n_samples, n_classes).
    The functions of `sksgld.torch` fill the same fields with tensors.

    Attributes
    ----------
    mean : ndarray
        The predictive mean; for classification, the mean probabilities.
    epistemic_var : ndarray
        The variance over posterior draws: what more data would reduce.
    aleatoric_var : ndarray or None
        The mean noise variance, for regression with `include_noise=True`.
    total_var : ndarray
        The sum of the two, or `epistemic_var` where there is no `aleatoric_var`.
    probs, probs_var : ndarray or None
        The mean class probabilities and their variance over draws.
    entropy : ndarray of shape (n_samples,) or None
        The entropy of `probs`, in nats.
    mutual_information : ndarray of shape (n_samples,) or None
        The part of `entropy` that comes from draws disagreeing.
    metadata : dict
        `"method"` (the sampler), `"num_samples"` (the draws) and `"task"`; for classification
        also `"classes"`, the labels of the columns. A skorch net adds `"numbered"`: its y holds the
        columns' numbers, which the classes only name.
    index : pandas.Index or None
        The row labels of X, if it was a pandas frame.
    """

    mean: Any
    epistemic_var: Any
    aleatoric_var: Any
    total_var: Any
    probs: Any = None
    probs_var: Any = None
    entropy: Any = None
    mutual_information: Any = None
    metadata: dict[str, Any] = field(default_factory=dict)
    index: pd.Index | None = field(default=None, kw_only=True)

    def _arrays(self) -> dict[str, Any]:
        names = [item.name for item in fields(self) if item.name not in ("metadata", "index")]
        return {name: value for name in names if (value := getattr(self, name)) is not None}

    def _distinct_arrays(self) -> dict[str, Any]:
        repeats = ("mean", "epistemic_var", "total_var") if self.probs is not None else ()
        return {name: value for name, value in self._arrays().items() if name not in repeats}

    def to_frame(self) -> pd.DataFrame:
        """Return a pandas DataFrame with a row for each prediction, under the index of X.

        Fields with a class or target axis get a column each, such as `probs_setosa` or `mean_0`.
        For classification, the fields that only repeat `probs` and `probs_var` are left out.
        """
        columns = {}
        for name, value in self._distinct_arrays().items():
            array = np.asarray(value)
            if array.ndim == 1:
                columns[name] = array
            else:
                parts = array.reshape(len(array), -1).T
                labels = self.metadata.get("classes", range(len(parts)))
                columns |= {f"{name}_{k}": part for k, part in zip(labels, parts, strict=True)}
        return pd.DataFrame(columns, index=self.index)

    @property
    def classes(self) -> list[Any] | None:
        """The labels of the columns of `probs`."""
        return self.metadata.get("classes")

    def _title(self) -> str:
        about = self.metadata
        draws = f"{about['num_samples']} draws " if about.get("num_samples") else ""
        return (
            f"UQResult({about.get('task')}, {len(self.mean)} rows, {draws}by {about.get('method')})"
        )

    def _repr_html_(self) -> str:
        first: Any = {k: np.array(v[:_SHOWN_ROWS].tolist()) for k, v in self._arrays().items()}
        index = None if self.index is None else self.index[:_SHOWN_ROWS]
        frame = replace(self, **first, index=index).to_frame()
        more = len(self.mean) > _SHOWN_ROWS
        table = frame.to_html(max_cols=_SHOWN_COLUMNS, float_format="{:.4g}".format, border=0)
        return boxed(self._title(), table, "<p>to_frame() has all rows.</p>" * more)

    def __repr__(self) -> str:
        lines = [self._title()]
        if self.classes:
            lines.append(f"  {'classes':<19}{reprlib.repr(self.classes)}")
        for name, value in self._distinct_arrays().items():
            first = np.asarray(value[:3].tolist())
            head = np.array2string(first, threshold=12, formatter={"float": "{:.4g}".format})
            more = " ..." if len(value) > 3 else ""
            lines.append(f"  {name:<19}{' '.join(head.split())}{more}")
        return "\n".join(lines)


def index_of(X: Any) -> pd.Index | None:
    """Return the row labels of a pandas table."""
    return X.index.copy() if isinstance(X, pd.DataFrame | pd.Series) else None


def regression_result(
    mean: Any, epistemic_var: Any, aleatoric_var: Any, method: str, n_draws: int
) -> UQResult:
    """Fill the fields that regression has."""
    total_var = epistemic_var if aleatoric_var is None else epistemic_var + aleatoric_var
    metadata = {"method": method, "num_samples": n_draws, "task": "regression"}
    return UQResult(mean, epistemic_var, aleatoric_var, total_var, metadata=metadata)


class DrawMoments:
    """The `mean` and the `variance` over draws that come in (draw, ...) blocks."""

    def __init__(self) -> None:
        self.count, self.mean, self.variance = 0, np.zeros(()), np.zeros(())

    def add(self, block: np.ndarray) -> None:
        """Apply the update of Chan et al. (1983), which is free of cancellation."""
        center = block.mean(0)
        gaps, change = block - center, center - self.mean
        self.count += len(block)
        share, squares = len(block) / self.count, np.einsum("i...,i...->...", gaps, gaps)
        self.variance = (1 - share) * (self.variance + share * change**2) + squares / self.count
        self.mean = self.mean + share * change


def class_moments(blocks: Iterable[np.ndarray]) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Reduce (draw, row, class) blocks of probabilities to the mean, variance and mean entropy."""
    moments, entropy = DrawMoments(), np.zeros(())
    for block in blocks:
        moments.add(block)
        logs = np.log(block.clip(np.finfo(block.dtype).tiny))
        entropy = entropy - np.einsum("i...,i...->...", block, logs).sum(-1)
    return moments.mean, moments.variance, entropy / moments.count


def classification_result(
    probs: np.ndarray,
    probs_var: np.ndarray,
    mean_entropy: np.ndarray,
    classes: list[Any],
    method: str,
    n_draws: int,
) -> UQResult:
    """Fill the fields that classification has, from `class_moments`."""
    entropy = entr(probs).sum(-1)
    metadata = {
        "method": method,
        "num_samples": n_draws,
        "task": "classification",
        "classes": classes,
    }
    information = np.maximum(entropy - mean_entropy, 0)
    return UQResult(
        probs, probs_var, None, probs_var, probs, probs_var, entropy, information, metadata
    )
