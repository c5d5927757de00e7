"""`discover`: grouping the clips that a model rejects, for the user to name."""
