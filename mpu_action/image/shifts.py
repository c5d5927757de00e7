"""Noise, blur and brightness at five levels, for testing how uncertainty follows a shift."""

import numpy as np
from scipy import ndimage

# Noise: σ of a Gaussian, for values in [0, 1]. Blur: σ of a Gaussian, in pixels. Brightness: what is added.
_STRENGTHS = {
    "noise": (0.02, 0.04, 0.06, 0.08, 0.10),
    "blur": (0.4, 0.6, 0.8, 1.0, 1.2),
    "brightness": (0.1, 0.2, 0.3, 0.4, 0.5),
}
SHIFTS = {
    f"{kind}-{level}": (kind, strength)
    for kind, strengths in _STRENGTHS.items()
    for level, strength in enumerate(strengths, start=1)
}


def shifted(images: np.ndarray, name: str) -> np.ndarray:
    """uint8 (N, H, W, 3) after the shift `name`. Every model meets the same noise."""
    kind, strength = SHIFTS[name]
    pixels = images.astype(np.float32) / 255
    if kind == "noise":
        pixels += strength * np.random.default_rng(0).standard_normal(pixels.shape, dtype=np.float32)
    elif kind == "blur":
        pixels = ndimage.gaussian_filter(pixels, sigma=(0, strength, strength, 0))
    else:
        pixels += strength
    return np.rint(255 * pixels.clip(0, 1)).astype(np.uint8)
