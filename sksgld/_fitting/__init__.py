"""From checked arguments and data to a fitted model, and that model's saved form."""
