"""From a model and its rows to draws: the settings, the one loop, and groups of chains."""
