"""From checked arguments and data to a fitted model."""
