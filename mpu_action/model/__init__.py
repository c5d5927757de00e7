"""The saved model: its parts, its folder and its answers."""
