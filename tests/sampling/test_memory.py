"""A fit that is too large for a container, or for a ulimit, is refused before it samples."""

import sys

import psutil
import pytest
from helpers import quick, short_runs

from sksgld._sampling import memory

pytestmark = short_runs

OVERSIZED = {
    "hidden_layer_sizes": (100, 100),
    "n_steps": 20_000,
    "thin": 1,
    "n_chains": 2,
}  # 1.7 GB


@pytest.mark.parametrize(
    ("membership", "file"),
    [
        ("0::/", "memory.max"),
        ("0::/pod/job", "pod/memory.max"),
        ("3:cpu:/\n2:memory:/docker/abc\n0::/", "memory/memory.limit_in_bytes"),
    ],
)
def test_a_container(membership, file, data, tmp_path, monkeypatch):
    for name, text in {
        "cgroup": membership,
        "pod/job/memory.max": "max\n",
        file: f"{psutil.Process().memory_info().rss + 10**9}\n",
    }.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    monkeypatch.setattr(memory, "_MEMBERSHIP", tmp_path / "cgroup")
    monkeypatch.setattr(memory, "_GROUPS", tmp_path)
    with pytest.raises(ValueError, match="container's limit"):
        quick(**OVERSIZED).fit(*data)
    assert quick(n_steps=20).fit(*data).n_steps_ == 20


@pytest.mark.skipif(sys.platform != "linux", reason="ulimit is read on Linux")
def test_a_ulimit(data):
    quick(n_steps=20).fit(*data)  # Loads the kernels.
    process = psutil.Process()
    soft, hard = process.rlimit(psutil.RLIMIT_AS)
    process.rlimit(psutil.RLIMIT_AS, (process.memory_info().vms + 10**9, hard))
    try:
        with pytest.raises(ValueError, match="ulimit"):
            quick(**OVERSIZED).fit(*data)
    finally:
        process.rlimit(psutil.RLIMIT_AS, (soft, hard))
