"""The presets of `fit`. This module is plain data, so that `--help` can list them."""

PRESET_NETWORK = "facebook/dinov2-small"
# The share of each frame's patches that the network sees.
PRESETS = {"quality": 1.0, "fast": 1 / 3}
DEFAULT_PRESET = "quality"
