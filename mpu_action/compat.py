"""Makes MMAction2 1.2 work with today's packages, without editing its files. Import it before `mmaction`."""

import sys
import types
import warnings
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np
import torch

from mpu_action.errors import require_opencv


def _stand_in_for_missing_localizer() -> None:
    """The wheel imports a sub-package that it does not ship."""
    spec = find_spec("mmaction")
    if spec is None or spec.origin is None or (Path(spec.origin).parent / "models/localizers/drn").is_dir():
        return
    for name in ("mmaction.models.localizers.drn", "mmaction.models.localizers.drn.drn"):
        stand_in = types.ModuleType(name)
        stand_in.DRN = None  # type: ignore[attr-defined]
        sys.modules.setdefault(name, stand_in)


def _skip_multimodal_models() -> None:
    """Their import crashes with current `transformers`."""
    from mmaction.utils import dependency

    dependency.WITH_MULTIMODAL = False


class _Discarded:
    """Takes the place of a pickled object that we do not need."""

    def __init__(self, *args: Any) -> None: ...

    def __setstate__(self, state: Any) -> None: ...


def _allow_mmengine_checkpoints() -> None:
    """Let `weights_only` loading accept what MMEngine stores beside the weights.

    Its log history pickles calls to `getattr`, which would let a file run anything, so neither is rebuilt.
    """
    rebuilders = {"_reconstruct": np.empty(0).__reduce__()[0], "scalar": np.float64(0).__reduce__()[0]}
    allowed: list[Any] = [
        (_Discarded, "mmengine.logging.history_buffer.HistoryBuffer"),
        (_Discarded, "builtins.getattr"),
        np.ndarray,
        np.dtype,
        *(type(np.dtype(name)) for name in ("float32", "float64", "int32", "int64")),
    ]
    for module in ("numpy.core.multiarray", "numpy._core.multiarray"):  # NumPy 1 and 2
        allowed += [(rebuild, f"{module}.{name}") for name, rebuild in rebuilders.items()]
    torch.serialization.add_safe_globals(allowed)


# mmcv-lite lacks the compiled operators, of which we use none.
warnings.filterwarnings("ignore", "Fail to import ``MultiScaleDeformableAttention``")
require_opencv()
_stand_in_for_missing_localizer()
_skip_multimodal_models()
_allow_mmengine_checkpoints()
