"""Vectorised float32 kernels for the CPU, compiled by Numba.

They take arrays and numbers, and import nothing of the package but a few numerical constants.
Importing a module with an `entry` compiles it or loads it from the cache, so only `_fused` does.
Rows of a table lie along the lanes of a vector: a row gets the same arithmetic wherever it stands.
"""
