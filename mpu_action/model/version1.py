"""Reading the model folders of format version 1, so that they answer as they always did."""

from collections.abc import Callable
from dataclasses import replace
from statistics import fmean
from typing import Any

import numpy as np

from mpu_action.arrays import Arrays, add_prefix, strip_prefix
from mpu_action.backbones.base import Backbone
from mpu_action.backbones.catalogue import restore_backbone
from mpu_action.backbones.parts import columns_of
from mpu_action.model.convert import fitted_parts
from mpu_action.model.head import Head, LinearLayer
from mpu_action.scoring.evidence import Evidence
from mpu_action.scoring.scorer import Scorer, scorer_named
from mpu_action.scoring.scores import ScoredSet, Scores

_PRESETS = {("facebook/dinov2-small", 1.0): "quality", ("facebook/dinov2-small", 1 / 3): "fast"}


def parts_of_version_1(
    manifest: dict[str, Any], read: Callable[[str], Arrays], with_weights: bool
) -> tuple[Backbone, Head, Scorer]:
    """`read` gives the arrays of "backbone" or "head". The manifest's `training` gains the newer keys."""
    old, layer = manifest["backbone"], None
    if old["kind"] == "image":
        record = {"kind": "motion", "name": old["name"], "settings": old["image"]}
        backbone = restore_backbone(record, add_prefix("timm.", read("backbone")) if with_weights else {})
        manifest["training"]["preset"] = _PRESETS.get((old["name"], old["image"]["patch_share"]))
    elif old["model"]["type"] == "FrameRecognizer":  # its layer lies among the backbone's weights
        fitted = fitted_parts(old["model"], read("backbone"))
        assert fitted is not None
        backbone, layer = fitted
        backbone.name, backbone.settings = old["name"], replace(backbone.settings, shares_moments=False)
    else:
        kind = "checkpoint" if old["whole"] else "headless checkpoint"
        record = {
            "kind": kind,
            "name": old["name"],
            "settings": {key: old[key] for key in ("model", "pipeline")},
        }
        backbone = restore_backbone(record, read("backbone") if with_weights else {})
    if estimate := manifest["training"].get("estimate"):
        estimate["mean_class_accuracy"] = fmean(each["accuracy"] for each in estimate["classes"].values())
    if manifest["head"]["kind"] == "fitted":
        return backbone, *_fitted(manifest["head"], read("head"), backbone)
    return backbone, *_tested(manifest["head"], read("head"), layer)


def _fitted(settings: dict[str, Any], arrays: Arrays, backbone: Backbone) -> tuple[Head, Scorer]:
    parts = backbone.parts(len(arrays["centre"]))
    layer = LinearLayer(parts, arrays["centre"], arrays["scale"], arrays["weight"], arrays["bias"])
    distance = {"columns": [0, columns_of(parts)["change"].stop], "constant_coordinate": 30.0}
    terms = [{"scorer": "mpu", "weight": 1.0}, {"scorer": "mahalanobis", "weight": 0.5, **distance}]
    head = Head(Evidence("exp", clamp=None), layer, {"fusion": {"terms": terms}})
    state = add_prefix("1.", strip_prefix("distance.", arrays))
    if settings["scorer"] != ("fusion" if state else "mpu"):
        raise ValueError(f"the head was not fitted for the scorer {settings['scorer']!r}")
    if state:
        state |= {"means": arrays["term_means"], "deviations": np.array([1.0, 0.5]) / arrays["term_weights"]}
    return head, replace(scorer_named(settings["scorer"], head.scorer_settings), state=state)


def _tested(settings: dict[str, Any], arrays: Arrays, layer: LinearLayer | None) -> tuple[Head, Scorer]:
    """Version 1 stored the outputs that a scorer learns from, and not what it learnt."""
    sets = []
    for role in ("train", "calibration"):
        if part := strip_prefix(f"{role}.", arrays):
            groups, outputs = part["groups"], strip_prefix("outputs.", part)
            sets.append(ScoredSet(role, role, groups, groups, part["labels"], outputs))
    evidence = settings["evidence"] and Evidence(**settings["evidence"])
    names, last_layer = tuple(map(str, range(settings["classes"]))), strip_prefix("last_layer.", arrays)
    scores = Scores(names, tuple(sets), settings["scorer"], {}, evidence, last_layer)
    return Head(evidence, layer), scorer_named(settings["scorer"]).fit(scores)
