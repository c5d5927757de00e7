"""Joining a config's `data` entry to its data loaders and its head."""

from collections.abc import Mapping
from typing import Any

from mpu_action import datasets  # noqa: F401
from mpu_action.datasets.source import DATA_SOURCES, DataSource
from mpu_action.engine.config import RunConfig
from mpu_action.errors import InputError


def open_data(config: RunConfig) -> DataSource:
    """Also gives the head its number of classes, where the config leaves that as None."""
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


def loader_for(template: Mapping[str, Any], dataset: Mapping[str, Any]) -> dict[str, Any]:
    """A data loader's config, pointed at one set. Of a stock data set only the pipeline is kept."""
    given = dict(template["dataset"])
    if given.get("type", dataset["type"]) != dataset["type"]:
        given = {"pipeline": given["pipeline"]}
    return {**template, "dataset": {**given, **dataset}}


def scoring_loader_for(config: RunConfig, dataset: Mapping[str, Any]) -> dict[str, Any]:
    """Every sample once and in order, whatever the config's sampler."""
    in_order = {"sampler": {"type": "DefaultSampler", "shuffle": False}, "drop_last": False}
    return loader_for({**config.test_dataloader, **in_order, "persistent_workers": False}, dataset)
