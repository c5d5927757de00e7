"""Describing a clip by what an image network sees in its moving parts. No mm* package is imported."""
