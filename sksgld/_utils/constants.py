"""Arrays that a formula needs at every step, on whichever device it runs."""

from typing import Any

import numpy as np

from sksgld._utils.late import Array, is_tensor, torch


class Constant:
    """An array with a copy for each device and precision, made once.

    A copy from the host makes a GPU wait, and a CUDA graph keeps only the address of what it reads.
    So it must live as long as the model does.
    """

    def __init__(self, values: Any) -> None:
        self._values = np.asarray(values)
        self._copies: dict[Any, Array] = {}

    def like(self, other: Array) -> Array:
        """Return it as an array of the `other`'s kind. Integers and flags keep their type."""
        dtype = other.dtype if self._values.dtype.kind == "f" else None
        if not is_tensor(other):
            return np.asarray(self._values, dtype)
        if (key := (dtype, other.device)) not in self._copies:
            with torch.inference_mode(False):  # Autograd may need it later.
                made = torch.tensor(self._values, dtype=dtype, device=other.device)
            self._copies.setdefault(key, made)
        return self._copies[key]
