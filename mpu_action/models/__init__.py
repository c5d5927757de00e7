"""Importing this package registers the heads and losses with MMAction2: name it in `custom_imports`."""

from mpu_action import compat  # isort: skip
from mpu_action.models import (
    bayesian_head,
    edl_losses,
    evidential_head,
    losses,
    rpl_head,
    shallow_tsm,
    softmax_head,
)

__all__ = [
    "bayesian_head",
    "compat",
    "edl_losses",
    "evidential_head",
    "losses",
    "rpl_head",
    "shallow_tsm",
    "softmax_head",
]
