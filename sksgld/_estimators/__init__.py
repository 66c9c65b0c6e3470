"""The estimators' methods. Their constructors are in the package's `__init__`."""
