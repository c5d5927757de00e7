"""Dirichlet measures, scorers and calibration, on NumPy and SciPy."""
