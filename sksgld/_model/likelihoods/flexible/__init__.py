"""The likelihood that learns its shape and its scale, and where y ends."""
