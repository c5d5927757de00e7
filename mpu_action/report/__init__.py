"""Renders evaluation results as text, HTML and figures."""
