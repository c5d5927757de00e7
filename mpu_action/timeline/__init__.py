"""`predict --timeline`: from a video of any length to its segments."""
