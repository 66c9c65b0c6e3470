"""The estimators: validation, units, defaults, and the fitted state."""
