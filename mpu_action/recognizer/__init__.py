"""The user's model: fit, save, load and predict."""
