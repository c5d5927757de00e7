"""Argument parsing and printing. Heavy packages are imported only once a command runs."""
