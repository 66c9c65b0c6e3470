"""From a user's y to what was observed of each row."""
