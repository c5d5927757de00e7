"""From a model's folder to a float32 ONNX graph."""

import contextlib
import io
import logging
import warnings
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import torch
from torch import nn

from mpu_action.errors import InputError
from mpu_action.frames.inputs import ImageSettings, network_inputs
from mpu_action.frames.moments import Clip
from mpu_action.recognizer.backbone import Arrays, under
from mpu_action.recognizer.checkpoint_backbone import TIMM_PREFIX
from mpu_action.recognizer.model_folder import Model
from mpu_action.recognizer.torch_weights import load_arrays
from mpu_action.runtime.views import ViewReader

_OPSET = 18


@dataclass(frozen=True)
class Network:
    module: nn.Module  # gives a dictionary of tensors
    example: Arrays  # its arguments
    free_sides: tuple[str, ...]  # those whose height and width vary with the video
    view_frames: int | None = None


def network_of(model: Model, clip: Clip) -> Network:
    settings, weights = model.backbone.settings, model.backbone.weights
    if settings["kind"] == "image":
        return _of_moments(settings["image"], weights, model.head.arrays, clip)
    if settings["model"]["type"] == "FrameRecognizer":
        head = under("backbone.", weights) | under("cls_head.fc_cls.", weights)
        return _of_moments(settings["model"]["backbone"]["image"], under(TIMM_PREFIX, weights), head, clip)
    return _of_views(model, clip)


def _of_moments(image: dict[str, Any], weights: Arrays, head: Arrays, clip: Clip) -> Network:
    from mpu_action.export.moments_graph import MomentsGraph

    settings = ImageSettings(**image)
    free_sides = ("speed",) if settings.square else ("pictures", "speed")
    return Network(MomentsGraph(settings, weights, head), network_inputs(clip, settings), free_sides)


def _of_views(model: Model, clip: Clip) -> Network:
    from mpu_action.engine.standalone import StandaloneModel
    from mpu_action.export.views_graph import ViewGraph, frames_of_a_view

    settings = model.backbone.settings
    recognizer = StandaloneModel(settings["model"], settings["pipeline"]).module
    load_arrays(recognizer, model.backbone.weights)
    outputs: tuple[str, ...] = ("steps",)
    if settings["whole"]:
        outputs = (
            ("features", "logits")
            if recognizer.cls_head.evidence
            else ("features", "logits", "probabilities")
        )
        outputs += ("pass_probabilities",) * (model.head.settings["scorer"] == "bald")
    module = ViewGraph(recognizer, outputs)
    views = ViewReader(settings["pipeline"], frames_of_a_view(recognizer, settings["pipeline"]))
    example = {"frames": views.read(clip)[0].pixels()}
    return Network(module, example, () if views.has_one_size else ("frames",), views.view_frames)


def to_onnx(network: Network) -> bytes:
    arguments = {name: torch.from_numpy(values) for name, values in network.example.items()}
    free = dict.fromkeys((1, 2), torch.export.Dim.AUTO)
    module = network.module.eval().requires_grad_(False)
    names = list(module(**arguments))
    try:
        with _silenced():
            program: Any = torch.onnx.export(
                module,
                tuple(arguments.values()),
                input_names=list(arguments),
                output_names=names,
                dynamic_shapes=[free if name in network.free_sides else None for name in arguments],
                opset_version=_OPSET,
                dynamo=True,
                verbose=False,
            )
    except torch.onnx.OnnxExporterError as error:
        cause = str(error.__cause__ or error).strip().partition("\n")[0][:300]
        raise InputError(f"torch cannot write its network as ONNX: {cause}") from None
    proto = program.model_proto
    for part in (*proto.graph.node, *proto.graph.value_info, proto.graph):
        del part.metadata_props[:]  # stack traces, with the paths of this computer
    return proto.SerializeToString()


@contextlib.contextmanager
def _silenced() -> Iterator[None]:
    """The exporter talks of its own internals."""
    disabled = logging.root.manager.disable
    logging.disable(logging.ERROR)
    try:
        with warnings.catch_warnings(), contextlib.redirect_stderr(io.StringIO()):
            warnings.simplefilter("ignore")
            yield
    finally:
        logging.disable(disabled)
