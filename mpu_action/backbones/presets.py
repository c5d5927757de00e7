"""The presets of `fit`. This module is plain data, so that `--help` can list them."""

DINOV2 = "facebook/dinov2-small"
XCLIP = "microsoft/xclip-base-patch32"
PRESETS = ("best", "quality", "fast")
DEFAULT_PRESET = "best"
