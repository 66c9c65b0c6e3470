"""A fitted model, its saved form, its lighter copies and its export."""
