"""Prediction by the kernels. Importing its modules compiles those, or loads them."""
