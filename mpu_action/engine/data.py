"""Completing a config: joining its `data` entry to its loaders and head, and its model to its weights."""

from collections.abc import Mapping
from typing import Any

from mmaction.registry import MODELS

from mpu_action import datasets  # noqa: F401
from mpu_action.datasets.source import DATA_SOURCES, DataSource
from mpu_action.engine.checkpoints import Checkpoint
from mpu_action.engine.config import RunConfig
from mpu_action.errors import InputError


def open_data(config: RunConfig) -> DataSource:
    """Open the config's data, and give the head its number of classes where that is left as None."""
    if not (config.get("data") or {}).get("root"):
        raise InputError(
            f"{config.filename} names no data: pass --data with a folder from `mpu-action prepare`"
        )
    source: DataSource = DATA_SOURCES.build({"type": "PreparedVideos", **config.data})
    head, count = config.model.cls_head, len(source.class_names)
    if head.get("num_classes") is None:
        head.num_classes = count
    elif head.num_classes != count:
        raise InputError(
            f"{config.filename}: the head has {head.num_classes} classes, but {config.data.root} has {count}"
        )
    return source


def complete_from_weights(config: RunConfig, start: Checkpoint | None) -> dict[str, Any]:
    """Let the model take settings from the weights that it starts from, and return its scorers' settings.

    Those travel with the weights, unless `open_set.scorer_settings` replaces them.
    """
    for part in (config.model, config.model.get("backbone") or {}):
        if hasattr(part_class := MODELS.module_dict.get(part.get("type")), "complete_config"):
            part_class.complete_config(config, start)
    inherited = {} if start is None else start.record.get("scorer_settings", {})
    return inherited | config.as_json_values().get("open_set", {}).get("scorer_settings", {})


def loader_for(template: Mapping[str, Any], dataset: Mapping[str, Any]) -> dict[str, Any]:
    """A data loader's config, pointed at one set. Of a stock data set only the pipeline is kept."""
    given = dict(template["dataset"])
    if given.get("type", dataset["type"]) != dataset["type"]:
        given = {"pipeline": given["pipeline"]}
    return {**template, "dataset": {**given, **dataset}}


def scoring_loader_for(config: RunConfig, dataset: Mapping[str, Any]) -> dict[str, Any]:
    """A test loader's config that gives every sample once and in order, whatever the config's sampler."""
    in_order = {"sampler": {"type": "DefaultSampler", "shuffle": False}, "drop_last": False}
    return loader_for({**config.test_dataloader, **in_order, "persistent_workers": False}, dataset)
