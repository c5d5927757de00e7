"""Each clip's features on disk, by its content, the backbone's weights and the preprocessing."""

import os
from pathlib import Path

import numpy as np

from mpu_action.arrays import Arrays, read_arrays
from mpu_action.backbones.base import Backbone
from mpu_action.errors import InputError
from mpu_action.files import atomic_path

# Raise it with any change to how features are computed.
_VERSION = 2


def default_cache() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "mpu-action"


class FeatureCache:
    def __init__(self, root: Path, backbone: Backbone) -> None:
        self.folder = root / f"features-{_VERSION}" / backbone.fingerprint()[:32]
        self.folder.mkdir(parents=True, exist_ok=True)

    def has(self, digest: str) -> bool:
        return self._path(digest).is_file()

    def get(self, digest: str) -> Arrays | None:
        """A clip's features, or None if its entry is absent or fails its checksum."""
        try:
            stored = read_arrays(self._path(digest))
        except (OSError, InputError):
            return None
        return stored if "duration_s" in stored else None

    def put(self, digest: str, features: Arrays) -> None:
        with atomic_path(self._path(digest)) as scratch:
            np.savez(scratch, **features)  # type: ignore[arg-type]

    def _path(self, digest: str) -> Path:
        return self.folder / f"{digest}.npz"
