"""Makes MMAction2 1.2 work with today's packages, without editing its files. Import it before `mmaction`."""

import pkgutil
import sys
import types
import warnings
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np
import torch

from mpu_action.errors import InputError, require_opencv


def _require_mmaction2() -> None:
    if find_spec("mmaction") is None:
        raise InputError(
            "this needs MMAction2, which pip adds only on x86-64, because it asks for decord. "
            "These commands work without decord, so add it alone:\n"
            f"  {sys.executable} -m pip install --no-deps 'mmaction2>=1.2,<1.3' einops"
        )


def _restore_find_loader() -> None:
    """MMEngine calls it, and Python 3.14 has removed it."""
    vars(pkgutil).setdefault("find_loader", lambda name: getattr(find_spec(name), "loader", None))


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
    NumPy's numbers and strings are plain data, unlike its arrays of objects.
    """
    rebuilders = {"_reconstruct": np.empty(0).__reduce__()[0], "scalar": np.float64(0).__reduce__()[0]}
    allowed: list[Any] = [
        (_Discarded, "mmengine.logging.history_buffer.HistoryBuffer"),
        (_Discarded, "mmengine.logging.message_hub.MessageHub"),
        (_Discarded, "builtins.getattr"),
        (dict, "mmengine.config.config.ConfigDict"),
        np.ndarray,
        np.dtype,
        *(type(np.dtype(code)) for code in "?SU" + np.typecodes["AllInteger"] + np.typecodes["Float"]),
    ]
    for module in ("numpy.core.multiarray", "numpy._core.multiarray"):  # NumPy 1 and 2
        allowed += [(rebuild, f"{module}.{name}") for name, rebuild in rebuilders.items()]
    torch.serialization.add_safe_globals(allowed)


# mmcv-lite lacks the compiled operators, of which we use none.
warnings.filterwarnings("ignore", "Fail to import ``MultiScaleDeformableAttention``")
_require_mmaction2()
require_opencv()
_restore_find_loader()
_stand_in_for_missing_localizer()
_skip_multimodal_models()
_allow_mmengine_checkpoints()
