"""Importing this package registers the data sources, data sets and decoding steps with MMAction2."""

# ruff: noqa: F401
from mpu_action import compat  # isort: skip
from mpu_action.datasets import clips, decoding
