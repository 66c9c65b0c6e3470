"""Whether a fit can be trusted, and which columns it depends on."""
