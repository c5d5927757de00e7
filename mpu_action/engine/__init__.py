"""All that touches MMEngine's Runner."""

from mpu_action import compat

__all__ = ["compat"]
