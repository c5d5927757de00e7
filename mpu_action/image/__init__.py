"""Importing this package registers the CIFAR data, backbones and heads: name it in `custom_imports`."""

from mpu_action import compat  # isort: skip
from mpu_action.image import backbones, benchmark, classifier, duq, heads, muon, posterior, preprocessor

__all__ = [
    "backbones",
    "benchmark",
    "classifier",
    "compat",
    "duq",
    "heads",
    "muon",
    "posterior",
    "preprocessor",
]
