"""Finding and reading configs, and applying the command line to them."""

import difflib
import hashlib
import json
import pprint
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from importlib import resources
from pathlib import Path
from typing import IO, Any
from unittest.mock import patch

from mmengine.config import Config, DictAction

from mpu_action.errors import InputError

_PACKAGE = Path(__file__).resolve().parents[1]
# A wheel has the configs inside the package; a checkout has them beside it.
CONFIG_FOLDER = _PACKAGE / "configs" if (_PACKAGE / "configs").is_dir() else _PACKAGE.parent / "configs"


class RunConfig(Config):
    """A `Config` that prints without yapf, which MMEngine runs several times a run and at each checkpoint."""

    @property
    def pretty_text(self) -> str:
        entries = self.to_dict().items()
        return "".join(f"{key} = {pprint.pformat(value, sort_dicts=False)}\n" for key, value in entries)

    @property
    def name(self) -> str:
        return Path(self.filename).stem

    def as_json_values(self) -> dict[str, Any]:
        return json.loads(json.dumps(self.to_dict(), default=str))


LOADERS = ("train_dataloader", "val_dataloader", "test_dataloader")


def pipeline_of(config: Config | Mapping[str, Any], loader: str) -> list[Any] | None:
    """The data pipeline of `loader`, one of `LOADERS`, or None if the config has none."""
    return ((config.get(loader) or {}).get("dataset") or {}).get("pipeline")


def digest_of(json_values: Any) -> str:
    return hashlib.sha256(json.dumps(json_values, sort_keys=True).encode()).hexdigest()[:16]


def shipped_configs() -> dict[str, Path]:
    return {path.stem: path for path in sorted(CONFIG_FOLDER.rglob("*.py")) if "_base_" not in path.parts}


def find_config(name_or_path: str | Path) -> Path:
    """A file, or a shipped config by its name or by its path in a checkout."""
    path = Path(name_or_path)
    if path.is_file():
        return path
    shipped = shipped_configs()
    if path.stem in shipped and (len(path.parts) == 1 or path.parts[0] == "configs"):
        return shipped[path.stem]
    similar = difflib.get_close_matches(path.stem, shipped, n=5, cutoff=0.5) or list(shipped)
    raise InputError(f"{path}: no such config file. Shipped configs include: {', '.join(similar)}")


def parse_options(options: Sequence[str]) -> dict[str, Any]:
    """Parse the KEY=VALUE pairs of `--cfg-options` as MMAction2 does."""
    parsed = {}
    for option in options:
        key, equals, value = option.partition("=")
        if not (key and equals):
            raise InputError(f"--cfg-options takes KEY=VALUE, not {option!r}")
        try:
            parsed[key] = DictAction._parse_iterable(value)
        except AssertionError:
            raise InputError(f"--cfg-options {option}: the brackets do not match") from None
    return parsed


@contextmanager
def _friendlier_config_files() -> Iterator[None]:
    """Let MMEngine read past a BOM, find our configs, and find MMAction2's without `pkg_resources`."""

    def open_past_bom(file: str, mode: str = "r", encoding: str | None = None) -> IO[Any]:
        return Path(file).open(mode, encoding="utf-8-sig" if mode == "r" else encoding)

    def locate_base(base: str, inheritor: str) -> tuple[str, None]:
        if base.startswith("mmaction::"):
            return str(resources.files("mmaction") / ".mim/configs" / base.removeprefix("mmaction::")), None
        beside = Path(inheritor).parent / base
        return str(beside if beside.is_file() else find_config(base)), None

    with (
        patch("mmengine.config.config.open", open_past_bom, create=True),
        patch.object(Config, "_get_cfg_path", staticmethod(locate_base)),
    ):
        yield


def load_config(name_or_path: str | Path, options: Mapping[str, Any] | None = None) -> RunConfig:
    """Run a config's Python file, as MMAction2 does, and merge in `options`, which has dotted keys."""
    path = find_config(name_or_path)
    try:
        with _friendlier_config_files():
            config = RunConfig(Config.fromfile(path).to_dict(), filename=str(path))
        config.merge_from_dict(dict(options or {}))
    except InputError:
        raise
    except Exception as error:
        raise InputError(f"{path}: cannot read this config: {type(error).__name__}: {error}") from None
    if "model" not in config:
        raise InputError(f"{path}: this config has no `model`")
    config.setdefault("default_scope", "mmaction")
    config["work_dir"] = str(config.get("work_dir") or Path("work_dirs") / path.stem)
    return config
