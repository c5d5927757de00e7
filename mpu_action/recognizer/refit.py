"""The `fit` command that makes a model again, with discovered actions added."""

import itertools
import os
import re
import shlex
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field, fields
from pathlib import Path

from mpu_action.errors import InputError, some
from mpu_action.files import as_path, write_text
from mpu_action.recognizer.backbone import DEFAULT_PRESET, PRESET_NETWORK, PRESETS
from mpu_action.recognizer.heads import FIT_SCORERS
from mpu_action.recognizer.model_folder import REPORT, Model
from mpu_action.recognizer.notes import Notes
from mpu_action.recognizer.stored import read_versioned, versioned_text

# Beside the report, and not in the manifest: a model may be passed on without the names of its videos.
_RECORD = Path(REPORT, "fit.json")
_KIND = "fit record"
_VERSION = 1
_PLACEHOLDER = "TRAINING_VIDEOS"


@dataclass(frozen=True)
class FitRecord:
    """The arguments of `fit` that the model itself does not tell, with absolute paths."""

    videos: list[str] = field(default_factory=list)
    backbone: str | None = None
    group_pattern: str | None = None
    cache: str | None = None


def record_fit(
    folder: Path, videos: Sequence[Path], backbone: str | None, group_pattern: str | None, cache: Path | None
) -> None:
    if backbone is not None and as_path(backbone).exists():
        backbone = _absolute(backbone)
    cache_folder = None if cache is None else _absolute(cache)
    record = FitRecord(list(map(_absolute, videos)), backbone, group_pattern, cache_folder)
    write_text(folder / _RECORD, versioned_text(_KIND, _VERSION, asdict(record)))


def read_record(folder: Path) -> FitRecord:
    """Empty for a model that the `fit` command did not make, or whose report is gone or damaged."""
    try:
        values = read_versioned(folder / _RECORD, _KIND, _VERSION)
    except InputError:
        return FitRecord()
    videos, *options = (values.get(each.name) for each in fields(FitRecord))
    if isinstance(videos, list) and all(isinstance(each, str) for each in (*videos, *filter(None, options))):
        return FitRecord(videos, *options)
    return FitRecord()


def next_command(
    model: Model, folder: Path, record: FitRecord, sheet: Path, cache: Path | None, note: Notes
) -> str:
    """It works from any folder, and leaves the model in `folder` as it is."""
    if not record.videos:
        note(
            f"The model does not say what it learnt from: put that folder or CSV in place of {_PLACEHOLDER}."
        )
    elif gone := [each for each in record.videos if not os.path.exists(each)]:  # noqa: PTH110
        note(f"The model learnt from {some(gone)}, which is no longer there: mend that in the fit command.")
    sources = dict.fromkeys([*(record.videos or [_PLACEHOLDER]), _absolute(sheet)])
    words = ["mpu-action", "fit", *sources, "--out", str(_successor(folder)), *_network(model, record, note)]
    if model.head.settings["kind"] == "fitted" and model.head.settings["scorer"] != FIT_SCORERS[0]:
        words += ["--scorer", model.head.settings["scorer"]]
    if model.keep != 0.95:
        words += ["--keep", str(model.keep)]
    if record.group_pattern is not None:
        words += [f"--group-pattern={record.group_pattern}"]  # it may begin with a dash
    if cache is not None:
        words += ["--cache", _absolute(cache)]
    return shlex.join(words)


def _network(model: Model, record: FitRecord, note: Notes) -> list[str]:
    settings = model.backbone.settings
    if settings["name"] == PRESET_NETWORK:
        for preset, share in PRESETS.items():
            if settings["image"]["patch_share"] == share:
                return [] if preset == DEFAULT_PRESET else ["--preset", preset]
    name = record.backbone or settings["name"]
    if model.head.settings["kind"] != "fitted":
        name = model.training.get("run", {}).get("checkpoint", name)
        name = _absolute(name) if Path(name).exists() else name
        note(
            "This model comes from `test`. `fit` puts a new head on its checkpoint's backbone, and has to "
            "compute features of its own first."
        )
    if (settings["kind"] == "checkpoint" or name.endswith(".pth")) and not Path(name).exists():
        note(f"The checkpoint {name} is not there: give its path after --backbone in the fit command.")
    return ["--backbone", name]


def _successor(folder: Path) -> Path:
    """my_model is followed by my_model_v2, and that by my_model_v3."""
    folder = Path(os.path.abspath(folder))  # noqa: PTH100 (links keep their own names)
    numbered = re.fullmatch(r"(.*)_v([0-9]+)", folder.name)
    stem, number = (numbered[1], int(numbered[2])) if numbered else (folder.name, 1)
    candidates = (folder.parent / f"{stem}_v{each}" for each in itertools.count(number + 1))
    return next(each for each in candidates if not each.exists())


def _absolute(path: str | Path) -> str:
    return str(as_path(path).resolve())
