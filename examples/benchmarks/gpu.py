"""Runs the CUDA tests, then times the same fits on the CPU and on the GPU."""

import subprocess
import sys
import time
from pathlib import Path

import torch
from sklearn.datasets import make_friedman1

from sksgld import SGLDRegressor

STEPS = 1000
# Hidden sizes, chains and batch size: from bound by launches to bound by arithmetic.
CASES = [((32, 32, 32), 4, 512), ((32, 32, 32), 64, 512), ((256, 256), 16, 1024)]


def main() -> None:
    if not torch.cuda.is_available():
        sys.exit("torch sees no GPU.")
    root = Path(__file__).parents[2]
    subprocess.run([sys.executable, "-m", "pytest", "-m", "cuda"], cwd=root, check=True)
    X, y = make_friedman1(20_000, noise=1.0, random_state=0)
    print(torch.cuda.get_device_name(), "against", torch.get_num_threads(), "CPU threads")
    for sizes, n_chains, batch_size in CASES:
        rates = {}
        for device in ("cpu", "cuda"):
            model = SGLDRegressor(sizes, n_chains=n_chains, batch_size=batch_size, device=device)
            model.set_params(n_steps=50).fit(X, y)  # Pays for loading the kernels.
            started = time.perf_counter()
            model.set_params(n_steps=STEPS).fit(X, y)
            rates[device] = round(STEPS * n_chains / (time.perf_counter() - started))
        print(f"{sizes}, {n_chains} chains, batch {batch_size}: chain-steps a second {rates}")


if __name__ == "__main__":
    main()
