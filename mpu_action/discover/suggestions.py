"""Names to offer for a group, from a backbone that can match videos with text."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from mpu_action.backbones.base import Backbone
from mpu_action.discover.discovery import Discovery
from mpu_action.errors import InputError
from mpu_action.labels.clip_table import clean, folded
from mpu_action.progress import Notes
from mpu_action.text import read_lines

_OFFERED = 3


def read_names(file: Path, encoding: str | None, note: Notes) -> list[str]:
    """The distinct names of a text file that has one on each line."""
    names = (clean(line.strip('"')) for _, line in read_lines(file, encoding, note))
    return list({folded(name): name for name in names}.values())


def with_suggestions(
    discovery: Discovery, backbone: Backbone, names: Sequence[str], note: Notes
) -> Discovery:
    """Offer each numbered group the best few of `names`, which are by default Kinetics-400's actions."""
    if not any(group.number for group in discovery.groups):
        return discovery
    if not backbone.ranks_names():
        if names:
            note(
                "No names are suggested: only a model with X-CLIP, as the default preset has, can rank them."
            )
        return discovery
    offered = names or _kinetics_actions()
    try:
        scores = backbone.name_scores(np.stack([group.vector for group in discovery.groups]), offered)
    except InputError as error:
        note(f"No names are suggested: {error}.")
        return discovery
    groups = (
        replace(group, suggestions=tuple(offered[each] for each in best)) if group.number else group
        for group, best in zip(discovery.groups, np.argsort(-scores)[:, :_OFFERED], strict=True)
    )
    return replace(discovery, groups=tuple(groups))


def _kinetics_actions() -> list[str]:
    from torchvision.models.video import R3D_18_Weights

    return R3D_18_Weights.KINETICS400_V1.meta["categories"]
