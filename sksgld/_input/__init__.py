"""From a user's table to the network's inputs. What is learned is kept in plain dictionaries."""
