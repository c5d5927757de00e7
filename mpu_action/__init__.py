"""Open-set action recognition with evidential deep learning."""

__version__ = "0.1.0"
