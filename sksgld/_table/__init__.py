"""From a user's table and target to the numbers that the model takes."""
