"""Importing this package registers the CIFAR data, backbones and heads: name it in `custom_imports`."""

# ruff: noqa: F401
from mpu_action import compat  # isort: skip
from mpu_action.image import backbones, benchmark, classifier, duq, heads, muon, posterior, preprocessor
