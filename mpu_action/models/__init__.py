"""Importing this package registers the heads and losses with MMAction2: name it in `custom_imports`."""

# ruff: noqa: F401
from mpu_action import compat  # isort: skip
from mpu_action.models import psl_head, stock_defaults, stock_mends, temporal_shift, xclip
from mpu_action.models.losses import EvidentialLoss, register_loss

__all__ = ["EvidentialLoss", "register_loss"]
