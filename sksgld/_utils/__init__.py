"""Plumbing that knows nothing of the model: arrays, checks, seeds, threads and constants."""
