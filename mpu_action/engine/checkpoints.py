"""Reading checkpoints without running code from them, and finding those of a run."""

import hashlib
import pickle
import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from urllib.parse import urlparse

import torch
from safetensors.torch import load_file

from mpu_action.errors import InputError
from mpu_action.files import as_path
from mpu_action.formats import check_version

# We add `meta[RECORD_KEY]` to MMEngine's format, with these JSON values: version, class_names (or None),
# config and, from version 2, scorer_settings and the optional square_pixels, changes and final_fit.
RECORD_KEY = "mpu_action"
BEST_NAME = "best.pth"


def digest_of_tensors(tensors: Iterable[torch.Tensor]) -> str:
    """A hash of the tensors' values, in order."""
    hashed = hashlib.sha256()
    for values in tensors:
        hashed.update(values.detach().cpu().flatten().view(torch.uint8).numpy().data)
    return hashed.hexdigest()


@dataclass(frozen=True)
class Checkpoint:
    source: str
    contents: dict[str, Any]
    weights: dict[str, torch.Tensor]

    @property
    def meta(self) -> dict[str, Any]:
        meta = self.contents.get("meta")
        return meta if isinstance(meta, dict) else {}

    @property
    def record(self) -> dict[str, Any]:
        """What `train` recorded of the run. It is empty for checkpoints from elsewhere."""
        return self.meta.get(RECORD_KEY, {})

    def digest(self) -> str:
        """A hash of the weights alone."""
        return digest_of_tensors(self.weights[key] for key in sorted(self.weights))

    def fits_classes(self, class_names: tuple[str, ...] | None) -> bool:
        """False only if the checkpoint's class names and `class_names` are both known, and differ."""
        stored = self.record.get("class_names")
        return stored is None or class_names is None or tuple(stored) == class_names

    def unfinished_epoch(self) -> int | None:
        """The last epoch that its run reached, if that is short of the planned number."""
        planned = ((self.record.get("config") or {}).get("train_cfg") or {}).get("max_epochs")
        reached, path = self.meta.get("epoch"), Path(self.source)
        if path.name == BEST_NAME:  # it may be an early epoch of a finished run
            reached = max(map(epoch_of, epoch_checkpoints(path.parent)), default=None)
        return reached if planned and reached and reached < planned else None


# Takes a source, and the order of classes that the run has. The command line's also reads a model's folder.
WeightsReader = Callable[[str | Path, tuple[str, ...] | None], Checkpoint]


def read_weights_file(source: str | Path, class_order: tuple[str, ...] | None) -> Checkpoint:
    """The default `WeightsReader`: it reads checkpoint files only, and ignores `class_order`."""
    return read_checkpoint(source)


def read_checkpoint(source: str | Path) -> Checkpoint:
    """Read a path or URL that holds an MMAction2 checkpoint, old or new, a state dict or safetensors."""
    source = str(source)
    path = _downloaded(source) if urlparse(source).scheme in ("http", "https") else as_path(source)
    if not path.is_file():
        raise InputError(f"{source}: no such checkpoint file")
    try:
        if path.suffix == ".safetensors":
            contents = load_file(path)
        else:
            contents = torch.load(path, map_location="cpu", weights_only=True)
    except Exception as error:
        needed = re.search(r"GLOBAL (\S+)", str(error)) if isinstance(error, pickle.UnpicklingError) else None
        cause = f"loading it would run {needed[1]}" if needed else "it is damaged or not a checkpoint"
        raise InputError(f"{path}: {cause}") from None
    state = contents.get("state_dict", contents) if isinstance(contents, dict) else None
    if not (isinstance(state, dict) and state and all(torch.is_tensor(each) for each in state.values())):
        raise InputError(f"{source}: it holds no weights")
    checkpoint = Checkpoint(source, contents, {key.removeprefix("module."): state[key] for key in state})
    check_version(source, "checkpoint", checkpoint.record.get("version", 1))
    return checkpoint


def _downloaded(url: str) -> Path:
    folder = Path(torch.hub.get_dir()) / "checkpoints"
    path = folder / f"{hashlib.sha256(url.encode()).hexdigest()[:8]}-{Path(urlparse(url).path).name}"
    if not path.is_file():
        folder.mkdir(parents=True, exist_ok=True)
        try:
            torch.hub.download_url_to_file(url, str(path))
        except OSError as error:
            raise InputError(
                f"cannot download {url} ({error}). Fetch it another way, and pass the file with --load-from"
            ) from None
    return path


def epoch_checkpoints(work_dir: Path) -> list[Path]:
    """A run's `epoch_N.pth` files, oldest first. A file gets that name only once it is complete."""
    found = [path for path in work_dir.glob("epoch_*.pth") if re.fullmatch(r"epoch_\d+", path.stem)]
    return sorted(found, key=epoch_of)


def epoch_of(path: Path) -> int:
    return int(path.stem.removeprefix("epoch_"))


def checkpoint_to_test(work_dir: Path) -> Path:
    """The checkpoint that was best on the validation set, if the run keeps one, or else the last."""
    if (work_dir / BEST_NAME).is_file():
        return work_dir / BEST_NAME
    if not (found := epoch_checkpoints(work_dir)):
        raise InputError(
            f"{work_dir} has no checkpoint: train first, or name the checkpoint or its --work-dir"
        )
    return found[-1]
