"""Many configs and seeds, trained, tested and compared in one resumable go."""

import copy
import fnmatch
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from mpu_action.engine.checkpoints import epoch_checkpoints, read_checkpoint
from mpu_action.engine.config import RunConfig, digest_of, find_config, load_config, shipped_configs
from mpu_action.engine.data import open_data
from mpu_action.engine.runner import config_errors
from mpu_action.engine.test import SCORES_NAME, save_results, score_checkpoint
from mpu_action.engine.train import train
from mpu_action.errors import InputError
from mpu_action.evaluation.score_file import load_scores
from mpu_action.report.results import RESULT_NAMES, write_comparison, write_results


def run_suite(
    names: Sequence[str], seeds: Sequence[int], work_dir: Path, options: Mapping[str, Any], amp: bool = False
) -> str:
    """Returns the comparison as text."""
    runs = [
        _planned_run(path, seed, work_dir, options)
        for path in _config_files(names)
        for seed in dict.fromkeys(seeds)
    ]
    # All runs are checked first, so that a fault in the last does not wait for hours of training.
    pending = [config for config in runs if not _is_finished(config)]
    for config in {config.name: config for config in pending}.values():
        with config_errors(config):
            open_data(copy.deepcopy(config)).sets_to_score()
    print(f"{len(runs) - len(pending)} of {len(runs)} runs are already done.", flush=True)
    for number, config in enumerate(pending, start=len(runs) - len(pending) + 1):
        print(f"\nRun {number} of {len(runs)}: {config.name}, seed {config.randomness.seed}", flush=True)
        scores = score_checkpoint(config, train(config, resume=True, amp=amp), amp=amp)
        assert scores is not None  # there is one process
        save_results(scores, Path(config.work_dir))
    return write_comparison([Path(config.work_dir) for config in runs], work_dir / "comparison")


def _config_files(names: Sequence[str]) -> list[Path]:
    shipped = shipped_configs()
    files: dict[str, Path] = {}
    for name in names:
        matches = [] if Path(name).is_file() else [shipped[each] for each in fnmatch.filter(shipped, name)]
        for path in matches or [find_config(name)]:
            if files.setdefault(path.stem, path).resolve() != path.resolve():
                raise InputError(f"{path} and {files[path.stem]} would share a folder: rename one")
    return list(files.values())


def _planned_run(path: Path, seed: int, work_dir: Path, options: Mapping[str, Any]) -> RunConfig:
    folder = work_dir / path.stem / f"seed-{seed}"
    config = load_config(path, {**options, "randomness.seed": seed, "work_dir": str(folder)})
    digest = digest_of({**config.as_json_values(), "work_dir": None})
    # Lands in the checkpoints and the score file, so that results of other settings are never reused.
    config.merge_from_dict({"open_set.run.digest": digest})
    return config


def _is_finished(config: RunConfig) -> bool:
    folder = Path(config.work_dir)
    scores = load_scores(folder / SCORES_NAME) if (folder / SCORES_NAME).is_file() else None
    if scores is not None:
        notes = scores.run
    elif checkpoints := epoch_checkpoints(folder):
        stored = read_checkpoint(checkpoints[-1]).record.get("config", {})
        notes = stored.get("open_set", {}).get("run", {})
    else:
        return False
    if notes.get("digest") != config.open_set.run.digest:
        raise InputError(
            f"{folder} holds a run with other settings: move it away, or choose another --work-dir"
        )
    if scores is not None and not all((folder / name).exists() for name in RESULT_NAMES):
        write_results(scores, folder)  # the run was stopped just after scoring
    return scores is not None
