"""Importing this package registers the heads and losses with MMAction2: name it in `custom_imports`."""

# ruff: noqa: F401
from mpu_action import compat  # isort: skip
from mpu_action.models import bayesian_head, evidential_head, losses, rpl_head, softmax_head, temporal_shift
