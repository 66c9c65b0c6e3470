"""The fused CPU back end: subclasses that hand the heavy parts of their work to `kernels`.

They work on the memory of the same tensors as their torch parents, and leave the rest to them.
Importing `backend` compiles the kernels or loads them, so `_fitting.backends` does that late, and
only for what `coverage` supports.
"""
