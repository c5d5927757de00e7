"""What TSM's shift does to ImageNet features that cannot adapt to it.

python benchmarks/frozen_shift.py data/far
"""

import argparse
from pathlib import Path

import numpy as np
import torch
from sklearn.metrics import roc_auc_score

from mpu_action.engine.config import load_config  # isort: skip
from mmaction.registry import MODELS
from mmaction.utils import register_all_modules

from mpu_action.engine.weights import load_for_fine_tuning
from mpu_action.evidential import Evidence, uce_loss
from mpu_action.labels.prepared import ClipList, load_prepared
from mpu_action.scoring.dirichlet import MEASURES
from mpu_action.video.reader import VideoReader

SIDE, FRAMES, SEEDS = 160, 4, 3
NO_SHIFT = 10_000  # a divisor so large that no channel moves


def frozen_features(listing: ClipList, shift_div: int) -> torch.Tensor:
    config = load_config(
        "tsm_mini_uce", {"model.cls_head.num_classes": 2, "model.backbone.shift_div": shift_div}
    )
    model = MODELS.build(config.model)
    load_for_fine_tuning(model, config.load_from, None)
    model.eval()
    features = []
    for clip in listing.clips:
        with VideoReader(listing.root / clip.path) as video:
            frames = video.read([int((i + 0.5) * video.frame_count / FRAMES) for i in range(FRAMES)], SIDE)
        left = (frames.shape[2] - SIDE) // 2
        pixels = torch.tensor(frames[:, :SIDE, left : left + SIDE]).permute(0, 3, 1, 2)
        with torch.no_grad():
            normalised = (pixels - model.data_preprocessor.mean) / model.data_preprocessor.std
            features.append(model.backbone(normalised).mean((0, 2, 3)))
    return torch.stack(features)


def linear_head(features: torch.Tensor, labels: torch.Tensor, seed: int) -> torch.nn.Linear:
    torch.manual_seed(seed)
    head = torch.nn.Linear(features.shape[1], int(labels.max()) + 1)
    optimizer = torch.optim.AdamW(head.parameters(), 5e-3, weight_decay=0.05)
    for _ in range(300):
        optimizer.zero_grad()
        uce_loss(head(features), labels).mean().backward()
        optimizer.step()
    return head.requires_grad_(False)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("prepared", type=Path)
    lists = load_prepared(parser.parse_args().prepared).lists
    register_all_modules()
    labels = {role: torch.tensor([clip.label for clip in lists[role].clips]) for role in ("train", "known")}
    for name, shift_div in (("with the shift", 8), ("without", NO_SHIFT)):
        train, known, unknown = (
            frozen_features(lists[role], shift_div) for role in ("train", "known", "unknown")
        )
        figures = []
        for seed in range(SEEDS):
            head = linear_head(train, labels["train"], seed)
            uncertainty = MEASURES["mpu"](Evidence().log_alpha(head(torch.cat([known, unknown])).numpy()))
            accuracy = (head(known).argmax(1) == labels["known"]).float().mean().item()
            figures.append((accuracy, roc_auc_score([0] * len(known) + [1] * len(unknown), uncertainty)))
        print("{}: accuracy {:.1f}, AUROC {:.1f}".format(name, *100 * np.mean(figures, axis=0)))


if __name__ == "__main__":
    main()
