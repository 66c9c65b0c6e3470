"""The one sampling loop: burn-in, thinning, recording, recovery, stopping and progress."""
