"""Training and testing with MMEngine's Runner."""

from mpu_action import compat  # noqa: F401
