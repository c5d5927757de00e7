"""When does VoE fall behind MPU under UCE? Trains variants on CIFAR-10 and scores them against CIFAR-100.

Each model is scored at several epochs and clamps. Run it again to go on where it stopped.
"""

import argparse
import copy
import json
import math
from pathlib import Path
from typing import Any

from mpu_action.engine.config import RunConfig, load_config
from mpu_action.engine.test import score_checkpoint
from mpu_action.engine.train import train
from mpu_action.evaluation.evaluate import evaluate
from mpu_action.evaluation.settings import Settings
from mpu_action.files import write_text
from mpu_action.scoring.scores import Scores

MEASURES = ("voe", "mi", "de", "mpu")
EVERY_RUN: dict[str, Any] = {"data.unknown": ["cifar100"], "data.shifts": False, "val_dataloader": None}
ADAM: dict[str, Any] = {"_delete_": True, "type": "Adam", "lr": 1e-3}
# The full recipe's head, optimiser and constant rate, on few enough images to fit them all.
SMALL = {
    "data.max_train": 2000,
    "model.cls_head.hidden": (512, 512),
    "model.cls_head.dropout_ratio": 0.5,
    "optim_wrapper.optimizer": ADAM,
    "param_scheduler": None,
    "train_dataloader.batch_size": 64,
    "train_cfg.max_epochs": 40,
}
VARIANTS: dict[str, dict[str, Any]] = {
    "clamp-10": SMALL,
    "no-clamp": SMALL | {"model.cls_head.evidence.clamp": None},
    "softplus": SMALL | {"model.cls_head.evidence.function": "softplus"},
    "decay": SMALL | {"optim_wrapper.optimizer": ADAM | {"weight_decay": 5e-4}},
    "relu": SMALL | {"model.cls_head.evidence.function": "relu"},
}
VARIANTS |= {
    f"{name}-long": VARIANTS[name] | {"train_cfg.max_epochs": 280} for name in ("clamp-10", "no-clamp")
}


def figures(scores: Scores, clamp: float | None) -> dict[str, Any]:
    """`clamp` is the one to score with: None for the model's own, infinity for none."""
    evaluation = evaluate(scores, MEASURES, settings=Settings(clamp=clamp))
    evidence, (fitted,) = evaluation.scores.evidence, scores.with_role("train")
    assert evidence is not None
    limit = evidence.clamp if evidence.function == "exp" else None
    top = scores.known.outputs["logits"].max(axis=1)
    by_measure = {method.scorer: method.figures_against("cifar100") for method in evaluation.methods}
    return {
        "clamp": limit,
        "train": 100 * float((fitted.outputs["logits"].argmax(axis=1) == fitted.labels).mean()),
        "test": by_measure["mpu"]["accuracy"],
        "at clamp": 100 * float((top >= (limit or math.inf)).mean()),
        **{f"ood {name}": by_measure[name]["ood_ap"] for name in MEASURES},
        **{f"mis {name}": by_measure[name]["misclassification_ap"] for name in ("voe", "mpu")},
    }


def study(config: RunConfig) -> list[dict[str, Any]]:
    """One row for each saved epoch and clamp."""
    folder = Path(config.work_dir)
    if not (saved := folder / "figures.json").is_file():
        last = config.train_cfg.max_epochs
        config.default_hooks.checkpoint.update(interval=last // 8, max_keep_ckpts=-1)
        train(config, resume=True)
        rows = []
        for epoch in (last // 8, last // 8 * 4, last):
            scores = score_checkpoint(config, folder / f"epoch_{epoch}.pth")
            assert scores is not None and scores.evidence is not None
            rescored = epoch == last and scores.evidence.function == "exp"
            clamps = (math.inf, 10.0, 5.0) if rescored else (None,)
            rows += [{"epoch": epoch, **figures(scores, clamp)} for clamp in clamps]
        write_text(saved, json.dumps(rows, indent=1))
    return json.loads(saved.read_text())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", help="the folder of images")
    parser.add_argument("--work-dir", type=Path, default=Path("work_dirs/voe_gap"))
    parser.add_argument("--variants", nargs="+", choices=VARIANTS, default=list(VARIANTS))
    args = parser.parse_args()
    rows = []
    for name in args.variants:
        places = {"data.root": args.data, "work_dir": str(args.work_dir / name)}
        config = load_config("cifar10_mini_uce", copy.deepcopy(EVERY_RUN | VARIANTS[name] | places))
        rows += [{"variant": name, **row} for row in study(config)]
    cells = [
        [f"{value:.1f}" if isinstance(value, float) else str(value) for value in row.values()] for row in rows
    ]
    for line in (list(rows[0]), ["---"] * len(rows[0]), *cells):
        print(f"| {' | '.join(line)} |")


if __name__ == "__main__":
    main()
