"""The terms of f, one a file. `base` says what a term owns."""
