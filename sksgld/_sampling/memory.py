"""The limit on the memory of a fit."""

import os
import sys
from collections.abc import Iterator
from pathlib import Path, PurePosixPath

import psutil

from sksgld._model.model import Model
from sksgld._sampling.settings import Settings

_STATE_COPIES = 30  # Arrays the size of a position that a sampler works with.
_MEMBERSHIP, _GROUPS = Path("/proc/self/cgroup"), Path("/sys/fs/cgroup")
# By the controller's name, which is empty in version 2 of Linux's control groups.
_LIMIT_FILES = {"": "memory.max", "memory": "memory.limit_in_bytes"}


def _group_limits() -> Iterator[int]:
    """Yield the limits of this process's control groups, and of those that contain them."""
    for line in _MEMBERSHIP.read_text().splitlines() if _MEMBERSHIP.exists() else ():
        _, controller, name = line.split(":", 2)
        if controller in _LIMIT_FILES:
            group = PurePosixPath(name.lstrip("/"))
            for folder in (group, *group.parents):
                file = _GROUPS / controller / folder / _LIMIT_FILES[controller]
                if os.access(file, os.R_OK) and (text := file.read_text().strip()).isdigit():
                    yield int(text)


def _room() -> tuple[int, str]:
    """Return the bytes that this process may have, and what sets them."""
    process = psutil.Process()
    used = process.memory_info()
    rooms = [(psutil.virtual_memory().total, "this machine's memory")]
    rooms += [(n - used.rss, "what the container's limit leaves") for n in _group_limits()]
    if sys.platform == "linux":
        for kind, taken in ((psutil.RLIMIT_AS, used.vms), (psutil.RLIMIT_DATA, used.data)):
            if (limit := process.rlimit(kind)[0]) != psutil.RLIM_INFINITY:
                rooms.append((limit - taken, "what this process's ulimit leaves"))
    return min(rooms)


def check_memory(
    settings: Settings, model: Model, n_draws: int, n_chains: int, batch_size: int
) -> None:
    """Refuse a run whose draws and buffers would take over half of the room."""
    n_weights, item = model.size, settings.dtype.itemsize
    # Twice, because the recorded draws are copied once when they are stacked.
    draws = 2 * n_chains * n_draws * n_weights * item
    row = sum(3 * rows for rows, _ in model.layers) + model.width
    n_positions = n_chains * settings.sampler._replicas
    work = n_positions * (_STATE_COPIES * n_weights + row * batch_size)
    n_batches = 1 if settings.sampler._exact else n_positions
    work = (work + 2 * n_batches * batch_size * (model.n_inputs + 1)) * item
    work *= settings.device.type == "cpu"  # A GPU says itself when its memory runs out.
    room, cause = _room()
    if draws + work > room / 2:
        raise ValueError(
            f"These settings need {draws / 1e9:.3g} GB of memory for {n_chains} chains of "
            f"{n_draws} draws of {n_weights} weights, and {work / 1e9:.3g} GB to step them on "
            f"{batch_size} rows; the limit is {max(room, 0) / 2e9:.3g} GB, half of {cause}. Raise "
            "thin, or lower n_steps, n_chains, hidden_layer_sizes or (with sampler='sghmc' or "
            "'sgld') batch_size."
        )
