"""Vectorised float32 kernels for the CPU, compiled by Numba.

They take arrays and numbers, and import nothing else of the package.
Importing a module with an `entry` compiles it or loads it from the cache, so that is done late.
Rows of a table lie along the lanes of a vector: a row gets the same arithmetic wherever it stands.
"""
